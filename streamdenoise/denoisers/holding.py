"""Where the input stands exactly still, so does the output.

An encoder freezes the noise in the blocks that it skips. A network slowly comes to believe that
noise, lets it back in, and takes it out again at the next keyframe, which would be seen as a pulse.
"""

import functools
from collections import deque

import cv2
import torch
from torch import Tensor

from streamdenoise.denoisers import Denoiser
from streamdenoise.frames import FrameFormat, Planes, chosen

TILE = 8
# Frames that a tile gets to settle first, so that no trace of what has just left it is held.
SETTLING_FRAMES = 2


class HoldingDenoiser:
    def __init__(self, inner: Denoiser, frame_format: FrameFormat, device: torch.device) -> None:
        self._inner, self.delay = inner, inner.delay
        down, across = frame_format.chroma_step
        shapes = [(TILE, TILE), *[(TILE // down, TILE // across)] * 2]
        self._tiles = shapes[: len(frame_format.plane_shapes)]
        rows, columns = (-(-side // TILE) for side in (frame_format.height, frame_format.width))
        self._ages = torch.zeros(rows, columns, dtype=torch.uint8, device=device)
        # This frame and the one before, padded to whole tiles.
        self._inputs = [
            [
                torch.zeros(rows * h, columns * w, dtype=frame_format.dtype, device=device)
                for h, w in self._tiles
            ]
            for _ in range(2)
        ]
        self._has_begun = False
        self._output: Planes = ()
        self._held: deque[Tensor | None] = deque()

    def push(self, frame: Planes) -> list[Planes]:
        self._inputs.reverse()
        still = torch.full_like(self._ages, self._has_begun, dtype=torch.bool)
        for plane, new, old in zip(frame, *self._inputs, strict=True):
            new[: len(plane), : plane.shape[1]] = plane
            if _may_hold(still):
                still &= self._unchanged(old, new)
        self._ages.add_(1).mul_(still).clamp_(max=SETTLING_FRAMES + 1)
        held = (self._ages > SETTLING_FRAMES) | still.all()
        self._held.append(held if self._has_begun and _may_hold(held) else None)
        self._has_begun = True
        return list(map(self._hold, self._inner.push(frame)))

    def flush(self) -> list[Planes]:
        results = list(map(self._hold, self._inner.flush()))
        self._has_begun, self._output = False, ()
        return results

    def _unchanged(self, old: Tensor, new: Tensor) -> Tensor:
        rows, columns = self._ages.shape
        # A tile's line is read as one number, or as few as will do.
        word = torch.int32 if old.shape[1] * old.itemsize == 4 * columns else torch.int64
        changed = (
            old.view(word).bitwise_xor_(new.view(word)).view(rows, -1, old.view(word).shape[1])
        )
        return ~functools.reduce(torch.bitwise_or, changed.unbind(1)).view(rows, columns, -1).any(2)

    def _hold(self, planes: Planes) -> Planes:
        if (held := self._held.popleft()) is not None:
            parts = zip(planes, self._output, self._tiles, strict=True)
            planes = tuple(_mixed(held, *part) for part in parts)
        self._output = planes
        return planes


def _may_hold(tiles: Tensor) -> bool:
    """Asking a GPU would mean waiting for it."""
    return not tiles.is_cpu or bool(tiles.numpy().any())


def _mixed(held: Tensor, new: Tensor, old: Tensor, tile: tuple[int, int]) -> Tensor:
    (height, width), (down, across) = new.shape, tile
    if not new.is_cpu:
        mask = held[:, None, :, None].expand(-1, down, -1, across).flatten(2).flatten(0, 1)
        return chosen(mask[:height, :width], old, new)
    marks = held.numpy().view("u1").repeat(across, 1).repeat(down, 0)[:height, :width]
    cv2.copyTo(old.numpy(), marks, new.numpy())
    return new

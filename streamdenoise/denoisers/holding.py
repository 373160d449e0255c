"""Where the input stands exactly still, so does the output.

An encoder freezes the noise in the blocks that it skips. A network slowly comes to believe that
noise, lets it back in, and takes it out again at the next keyframe, which would be seen as a pulse.
"""

from collections import deque
from typing import Any

import cv2
import torch
from torch import Tensor

from streamdenoise.denoisers import Denoiser
from streamdenoise.frames import FrameFormat, Planes, chosen

TILE = 8
# Frames that a tile gets to settle first, so that no trace of what has just left it is held.
SETTLING_FRAMES = 2

# A NumPy array, or a tensor on a GPU.
Array = Any


class HoldingDenoiser:
    def __init__(self, inner: Denoiser, frame_format: FrameFormat, device: torch.device) -> None:
        self._inner, self.delay, self._is_on_cpu = inner, inner.delay, device.type == "cpu"
        down, across = frame_format.chroma_step
        shapes = [(TILE, TILE), *[(TILE // down, TILE // across)] * 2]
        self._tiles = shapes[: len(frame_format.plane_shapes)]
        rows, columns = (-(-side // TILE) for side in (frame_format.height, frame_format.width))
        self._ages = _array(torch.zeros(rows, columns, dtype=torch.int32, device=device))
        padded = [(rows * height, columns * width) for height, width in self._tiles]
        # This frame and the one before.
        self._inputs = [
            [
                _Tiled(torch.zeros(x, dtype=frame_format.dtype, device=device), rows, columns)
                for x in padded
            ]
            for _ in range(2)
        ]
        self._has_begun = False
        self._output: Planes = ()
        self._held: deque[Array | None] = deque()

    def push(self, frame: Planes) -> list[Planes]:
        self._inputs.reverse()
        still = (self._ages >= 0) & self._has_begun
        for plane, new, old in zip(frame, *self._inputs, strict=True):
            new.samples[: plane.shape[0], : plane.shape[1]] = _array(plane)
            if self._may_be_any(still):
                still &= new.equals(old)
        self._ages = ((self._ages + 1) * still).clip(max=SETTLING_FRAMES + 1)
        held = (self._ages > SETTLING_FRAMES) | still.all()
        self._held.append(held if self._has_begun and self._may_be_any(held) else None)
        self._has_begun = True
        return list(map(self._hold, self._inner.push(frame)))

    def flush(self) -> list[Planes]:
        results = list(map(self._hold, self._inner.flush()))
        self._has_begun, self._output = False, ()
        return results

    def _may_be_any(self, tiles: Array) -> bool:
        """Asking a GPU would mean waiting for it."""
        return not self._is_on_cpu or bool(tiles.any())

    def _hold(self, planes: Planes) -> Planes:
        if (held := self._held.popleft()) is not None:
            parts = zip(planes, self._output, self._tiles, strict=True)
            planes = tuple(_mixed(held, *part) for part in parts)
        self._output = planes
        return planes


class _Tiled:
    """A plane of whole tiles. Each line of a tile is read as one number, or as few as will do."""

    def __init__(self, plane: Tensor, rows: int, columns: int) -> None:
        lines = plane.view(rows, len(plane) // rows, columns, -1)
        word = torch.int32 if lines.shape[3] * lines.itemsize == 4 else torch.int64
        self.samples, self._words = _array(plane), _array(lines.view(word))

    def equals(self, other: "_Tiled") -> Array:
        return (self._words == other._words).all(1).all(2)


def _array(tensor: Tensor) -> Array:
    """On a CPU, NumPy does these small jobs sooner, and wakes no threads for them."""
    return tensor.numpy() if tensor.is_cpu else tensor


def _mixed(held: Array, new: Tensor, old: Tensor, tile: tuple[int, int]) -> Tensor:
    (height, width), (down, across) = new.shape, tile
    if not new.is_cpu:
        mask = held[:, None, :, None].expand(-1, down, -1, across).flatten(2).flatten(0, 1)
        return chosen(mask[:height, :width], old, new)
    # A number with every bit set marks a tile's whole line.
    marks = (-held.astype(f"i{across}")).view("u1").repeat(down, 0)
    cv2.copyTo(old.numpy(), marks[:height, :width], new.numpy())
    return new

"""Where the input stands exactly still, so does the output.

An encoder freezes the noise in the blocks that it skips. A network slowly comes to believe that
noise, lets it back in, and takes it out again at the next keyframe, which would be seen as a pulse.
"""

from collections import deque

import numpy as np
import torch

from streamdenoise.denoisers import Denoiser
from streamdenoise.devices import upload
from streamdenoise.frames import FrameFormat, Planes

TILE = 8
# Frames that a tile gets to settle first, so that no trace of what has just left it is held.
SETTLING_FRAMES = 2


class HoldingDenoiser:
    def __init__(self, inner: Denoiser, frame_format: FrameFormat) -> None:
        self._inner, self.delay = inner, inner.delay
        self._steps = [(1, 1), frame_format.chroma_step, frame_format.chroma_step]
        self._ages = np.zeros(
            (-(-frame_format.height // TILE), -(-frame_format.width // TILE)), int
        )
        self._input: list[np.ndarray] = []
        self._output: Planes = ()
        self._held: deque[np.ndarray] = deque()

    def push(self, frame: Planes) -> list[Planes]:
        before, self._input = self._input, [plane.cpu().numpy().copy() for plane in frame]
        still = np.full(self._ages.shape, bool(before))
        for old, new, step in zip(before, self._input, self._steps, strict=False):
            if still.any():
                still &= self._unchanged(old, new, step)
        self._ages = (self._ages + 1) * still
        self._held.append(still if still.all() else self._ages > SETTLING_FRAMES)
        return list(map(self._hold, self._inner.push(frame)))

    def flush(self) -> list[Planes]:
        results = list(map(self._hold, self._inner.flush()))
        self._input, self._output = [], ()
        return results

    def _unchanged(self, old: np.ndarray, new: np.ndarray, step: tuple[int, int]) -> np.ndarray:
        changed, (down, across) = old != new, step
        rows, columns = self._ages.shape
        below, beside = rows * TILE // down - len(new), columns * TILE // across - new.shape[1]
        if below or beside:
            changed = np.pad(changed, [(0, below), (0, beside)])
        # A tile's row is read as one number.
        tiles = changed.view(f"u{TILE // across}").reshape(rows, -1, columns)
        return np.bitwise_or.reduce(tiles, 1) == 0

    def _hold(self, planes: Planes) -> Planes:
        held = self._held.popleft()
        if held.any():
            parts = zip(planes, self._output, self._steps, strict=False)
            planes = tuple(_mixed(held, *part) for part in parts)
        self._output = planes
        return planes


def _mixed(
    held: np.ndarray, new: torch.Tensor, old: torch.Tensor, step: tuple[int, int]
) -> torch.Tensor:
    mask = held.repeat(TILE // step[1], 1).repeat(TILE // step[0], 0)[: len(new), : new.shape[1]]
    if new.is_cpu:
        np.copyto(new.numpy(), old.numpy(), where=mask)
        return new
    # `where` does not take unsigned 16-bit samples.
    kind = torch.int16 if new.dtype == torch.uint16 else new.dtype
    return torch.where(upload(mask, new.device), old.view(kind), new.view(kind)).view(new.dtype)

"""A picture with mirrored margins, at the size that a network needs."""

import numpy as np
import torch
from torch import Tensor


class Canvas:
    """Float32 (1, channels, height, width), allocated once. Write to `inside`, then `mirror`."""

    def __init__(
        self,
        channels: int,
        picture: tuple[int, int],
        margin: int,
        multiple: int,
        device: torch.device,
    ) -> None:
        height, width = (-(-(side + 2 * margin) // multiple) * multiple for side in picture)
        self.whole = torch.full((1, height, width, channels), 128.0, device=device).permute(
            0, 3, 1, 2
        )
        self._area = (..., slice(margin, margin + picture[0]), slice(margin, margin + picture[1]))
        self.inside = self.crop(self.whole)
        self._mirrors = []
        for dimension, side in zip((2, 3), picture, strict=True):
            after = self.whole.shape[dimension] - side - margin
            origins = np.pad(np.arange(side) + margin, (margin, after), "symmetric")
            for start, length in ((0, margin), (margin + side, after)):
                indices = torch.tensor(origins[start : start + length], device=device)
                self._mirrors.append((dimension, start, indices))

    def crop(self, whole: Tensor) -> Tensor:
        return whole[self._area]

    def mirror(self, other: Tensor | None = None) -> Tensor:
        """Fills the margins of the canvas, or of an `other` tensor like it."""
        whole = self.whole if other is None else other
        for dimension, start, origins in self._mirrors:
            margin = whole.narrow(dimension, start, len(origins))
            margin.copy_(whole[:, :, origins] if dimension == 2 else whole[..., origins])
        return whole

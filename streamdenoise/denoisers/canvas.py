"""A picture with mirrored margins, at the size that a network needs."""

import cv2
import numpy as np
import torch
from torch import Tensor


class Canvas:
    """Float32 (1, channels, height, width), allocated once. Write to `inside`, then `mirror`."""

    def __init__(
        self,
        channels: int,
        picture: tuple[int, int],
        size: tuple[int, int],
        margin: int,
        device: torch.device,
    ) -> None:
        self.whole = torch.full((1, *size, channels), 128.0, device=device).permute(0, 3, 1, 2)
        self._area = (..., slice(margin, margin + picture[0]), slice(margin, margin + picture[1]))
        self.inside = self.crop(self.whole)
        self._margins = [(margin, b - a - margin) for a, b in zip(picture, size, strict=True)]
        self._rows, self._columns = (
            torch.tensor(np.pad(np.arange(side) + margin, margins, "symmetric"), device=device)
            for side, margins in zip(picture, self._margins, strict=True)
        )

    def crop(self, whole: Tensor) -> Tensor:
        return whole[self._area]

    def mirror(self, other: Tensor | None = None) -> Tensor:
        """Fills the margins of the canvas, or of an `other` tensor like it."""
        whole = self.whole if other is None else other
        if not whole.is_cpu:
            return whole.copy_(whole[:, :, self._rows[:, None], self._columns])
        inside, target = (x[0].permute(1, 2, 0).numpy() for x in (self.crop(whole), whole))
        cv2.copyMakeBorder(inside, *self._margins[0], *self._margins[1], cv2.BORDER_REFLECT, target)
        return whole

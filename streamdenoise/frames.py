"""Frames as planar tensors, and the arithmetic between their samples and 8-bit levels."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
import torch
from torch import Tensor

from streamdenoise.colour import BT709

# Two-dimensional planes: grey; or Y, U and V; or R, G and B.
Planes = tuple[Tensor, ...]


@dataclass(frozen=True)
class FrameFormat:
    width: int
    height: int
    layout: Literal["grey", "yuv", "rgb"]
    # None means float32 samples in 8-bit levels, which are neither rounded nor clipped.
    depth: int | None = 8
    # Luma samples to each chroma sample, down and across: 1 or 2.
    chroma_step: tuple[int, int] = (1, 1)
    full_range: bool = True
    luma_shares: tuple[float, float] = BT709
    interlaced: bool = False

    @property
    def plane_shapes(self) -> list[tuple[int, int]]:
        down, across = self.chroma_step
        chroma = (-(-self.height // down), -(-self.width // across))
        return [(self.height, self.width), *[chroma] * (0 if self.layout == "grey" else 2)]

    @property
    def dtype(self) -> torch.dtype:
        return {None: torch.float32, 8: torch.uint8}.get(self.depth, torch.uint16)

    @property
    def samples_per_level(self) -> int:
        return 1 << ((self.depth or 8) - 8)

    def to_levels(self, plane: Tensor, out: Tensor | None = None) -> Tensor:
        """A float32 copy of `plane`, in 8-bit levels."""
        levels = plane.to(torch.float32, copy=True) if out is None else out.copy_(plane)
        return levels if self.samples_per_level == 1 else levels.div_(self.samples_per_level)

    def to_samples(self, levels: Tensor) -> Tensor:
        """A new plane of this format's type."""
        if self.depth is None:
            return levels.clone()
        if levels.is_cpu and levels.ndim == 2 and levels.stride(1) == 1:
            return torch.from_numpy(self._rounded(levels.numpy()))
        if levels.is_cpu and levels.shape[0] == levels.stride(-1) == 2 and levels.ndim == 3:
            return torch.from_numpy(
                np.stack(cv2.split(self._rounded(levels.permute(1, 2, 0).numpy())))
            )
        if self.samples_per_level > 1:
            levels = levels * self.samples_per_level
        return levels.clamp(0, (1 << self.depth) - 1).round_().to(self.dtype)

    def _rounded(self, levels: np.ndarray) -> np.ndarray:
        """In one pass, where torch takes three."""
        kind, largest = cv2.CV_8U if self.depth == 8 else cv2.CV_16U, (1 << (self.depth or 8)) - 1
        samples = cv2.addWeighted(levels, self.samples_per_level, levels, 0, 0, dtype=kind)
        return samples if self.depth in (8, 16) else samples.clip(max=largest, out=samples)


def chosen(mask: Tensor, first: Tensor, otherwise: Tensor) -> Tensor:
    """As `torch.where`, which does not take unsigned 16-bit samples."""
    return torch.where(mask, signed(first), signed(otherwise)).view(first.dtype)


def signed(plane: Tensor) -> Tensor:
    return plane.view(torch.int16) if plane.dtype == torch.uint16 else plane


def transform(planes: Tensor, affine: np.ndarray) -> Tensor:
    """(channels, height, width) through a colour matrix whose last column is an offset."""
    result = planes.new_empty(len(affine), *planes.shape[1:])
    for target, (*weights, offset) in zip(result, affine.tolist(), strict=True):
        target.fill_(offset)
        for plane, weight in zip(planes, weights, strict=True):
            target.add_(plane, alpha=weight)
    return result

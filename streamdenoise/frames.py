"""Frames as planar tensors, and the arithmetic between their samples and 8-bit levels."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from streamdenoise.colour import BT709
from streamdenoise.kernels.planes import join_planes, split_planes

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

    def to_levels(self, planes: Planes, out: Tensor | None = None) -> Tensor:
        """Planes of one size as a float32 (1, channels, height, width) picture, in 8-bit levels."""
        if out is None:
            out = planes[0].new_empty(1, len(planes), *planes[0].shape, dtype=torch.float32)
        join_planes(planes, out[0], 1 / self.samples_per_level)
        return out

    def to_samples(self, levels: Tensor) -> Planes:
        """The reverse, as new planes."""
        largest = math.inf if self.depth is None else 2**self.depth - 1
        return split_planes(levels[0], self.dtype, self.samples_per_level, largest)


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

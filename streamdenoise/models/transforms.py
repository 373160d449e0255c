"""Cosine transforms of blocks: the fixed one, and the start of the learned one."""

import math
from itertools import product

import torch
from torch import Tensor

from streamdenoise.models.blocks import BLOCK_CHANNELS, pack


def block_dct() -> Tensor:
    """An orthonormal 24x24 matrix whose first three rows are the means of Y, U and V."""
    luma, chroma = cosines(4, lapped=False), cosines(2, lapped=False)
    patterns = _as_kernels(luma, chroma)
    means = [0, len(luma), len(luma) + len(chroma)]
    order = means + [row for row in range(BLOCK_CHANNELS) if row not in means]
    return patterns[order].flatten(1)


def dct_along_rows() -> Tensor:
    """An orthonormal 24x24 matrix that transforms each row of a block by itself."""
    return torch.block_diag(*[_waves(4)] * 4, *[_waves(2).kron(torch.eye(2))] * 2)


def lapped_dct(bands: int) -> Tensor:
    """(bands, 24, 2, 2): windowed 8x8 cosines. Low frequencies are kept, high ones thinned out."""
    chroma_bands = bands // 6
    luma_bands = bands - 2 * chroma_bands
    skipped = torch.linspace(0, 1, luma_bands) ** 1.5 * (63 - luma_bands)
    chosen = 1 + torch.arange(luma_bands) + skipped.round().long()
    chroma = cosines(4, lapped=True)[1 : 1 + chroma_bands]
    return _as_kernels(cosines(8, lapped=True)[chosen], chroma).contiguous()


def plane_masks() -> Tensor:
    """(3, 24): which channels of a block belong to Y, to U and to V."""
    return (block_dct()[:3] > 0).float()


def cosines(side: int, *, lapped: bool) -> Tensor:
    """(side * side, side, side), from low frequency to high."""
    waves = _waves(side) * (_positions(side).sin() if lapped else 1)
    frequencies = sorted(product(range(side), repeat=2), key=lambda pair: math.hypot(*pair))
    return torch.stack([waves[down].outer(waves[across]) for down, across in frequencies])


def _positions(side: int) -> Tensor:
    return (torch.arange(side) + 0.5) * math.pi / side


def _waves(side: int) -> Tensor:
    waves = torch.cos(torch.arange(side)[:, None] * _positions(side))
    return waves / waves.norm(dim=1, keepdim=True)


def _as_kernels(luma: Tensor, chroma: Tensor) -> Tensor:
    """One kernel over blocks for each luma pattern, then for each chroma pattern in U and in V."""
    count = len(luma) + 2 * len(chroma)
    in_luma = torch.zeros(count, 1, *luma.shape[1:])
    in_chroma = torch.zeros(count, 2, *chroma.shape[1:])
    in_luma[: len(luma), 0] = luma
    in_chroma[len(luma) : -len(chroma), 0] = chroma
    in_chroma[-len(chroma) :, 1] = chroma
    return pack(in_luma, in_chroma)

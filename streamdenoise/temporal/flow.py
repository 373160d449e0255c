"""What happened between two frames: movement, or a cut. No step reads a value back from a GPU."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from streamdenoise.temporal.refining import refined
from streamdenoise.temporal.resampling import resized, resized_flow
from streamdenoise.temporal.searching import borrowed, searched
from streamdenoise.temporal.warp import warp

# Shifts are searched on at most this many pixels: 360p at a quarter, 1080p at an eighth.
SEARCH_PIXELS = 40_000
# Halving stops at this width, the least that the kernels take.
NARROWEST = 64
# Cuts are judged at this height and width, where noise has averaged out.
GLANCE_SIZE = (18, 32)
# A cut leaves a mismatch of at least so many levels, and such a share of the picture's contrast.
CUT_LEVELS, CUT_CONTRAST_SHARE = 5, 0.4


class Motion(NamedTuple):
    # For each block of 4x4 pixels, as `warp` takes it.
    flow: Tensor
    # For each picture of the batch.
    cut: Tensor


def pyramid_of(luma: Tensor) -> list[Tensor]:
    """Float32 (batch, 1, height, width) in 8-bit levels, and then ever smaller copies."""
    pyramid = [luma]
    while len(pyramid) < 2 or pyramid[-1][0].numel() > SEARCH_PIXELS:
        height, width = (-(-side // 8) * 4 for side in pyramid[-1].shape[2:])
        pyramid.append(resized(pyramid[-1], height, max(width, NARROWEST)))
    return pyramid


def motion_between(pyramid: list[Tensor], other: list[Tensor], *, thorough: bool = False) -> Motion:
    """From one picture to the `other`, both with sides that are multiples of 4.

    `thorough` is several times slower, which pays where flows are chained.
    """
    flow = searched(pyramid[-1], other[-1])
    cut = _is_cut(pyramid[-1], warp(other[-1], flow))
    return Motion(_carried_up(flow, pyramid, other, thorough=thorough), cut)


def flows_both_ways(luma: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """Thorough ones, there and back, between pictures known to show one scene."""
    pyramids = pyramid_of(luma), pyramid_of(other)
    there, back = (
        _carried_up(searched(one[-1], two[-1]), one, two, thorough=True)
        for one, two in (pyramids, pyramids[::-1])
    )
    return there, back


def _carried_up(
    flow: Tensor, pyramid: list[Tensor], other: list[Tensor], *, thorough: bool
) -> Tensor:
    """From the smallest size to the full one, and made more exact at each."""
    for level in reversed(range(len(pyramid))):
        one, two = pyramid[level], other[level]
        if level < len(pyramid) - 1:
            flow = resized_flow(flow, one.shape[2] // 4, one.shape[3] // 4)
            if level or thorough:
                flow = borrowed(flow, one, two)
        for _ in range(2 if thorough else 1):
            flow = refined(flow, one, two)
    return flow


def _is_cut(luma: Tensor, moved: Tensor) -> Tensor:
    glances = functional.adaptive_avg_pool2d(torch.cat([luma, moved], 1), GLANCE_SIZE)
    contrast = (glances - glances.mean((2, 3), keepdim=True)).abs().mean((2, 3)).amax(1)
    mismatch = (glances[:, 0] - glances[:, 1]).abs().mean((1, 2))
    return mismatch > (CUT_CONTRAST_SHARE * contrast).clamp(min=CUT_LEVELS)

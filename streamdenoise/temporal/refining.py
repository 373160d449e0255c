"""Coarse flow made exact, by Lucas-Kanade steps on blocks of 4x4 pixels."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from streamdenoise.kernels.fitting import measure_fit, solve_fit
from streamdenoise.kernels.running import array_of
from streamdenoise.temporal.resampling import pooled, resized_flow
from streamdenoise.temporal.warp import warp_with_kornia

# A block's flow is held where it was by this share of its squared mismatch, plus this much.
CAUTION = tuple(np.array([0.05, 0.16], np.float32))
# Neighbouring blocks pool what they know, with these weights each way.
WINDOW = tuple(np.array([1, 2, 3, 3, 3, 2, 1], np.float32) / 15)


def refined(flow: Tensor, luma: Tensor, other: Tensor) -> Tensor:
    """A better flow for each block of `luma` to `other`, which is best the cleaner picture.

    It mends an error of about a pixel. Shapes and units are those of `warp`.
    """
    if not flow.is_cpu:
        return refined_in_torch(flow, luma, other)
    result = torch.empty(flow.shape)
    fits = np.empty((*flow.shape[1:3], 16), np.float32)
    for start, one, two, target in zip(flow.contiguous(), luma, other, result, strict=True):
        measure_fit(len(fits), array_of(one), array_of(two), start.numpy(), CAUTION, fits)
        solve_fit(len(fits), fits, WINDOW, target.numpy())
    return result


def refined_by_half(flow: Tensor, luma: Tensor, other: Tensor) -> Tensor:
    """As `refined`, for one picture at half its size: cheaper, and it reaches twice as far."""
    rows, columns = flow.shape[1:3]
    coarse = refined(resized_flow(flow, rows // 2, columns // 2), pooled(luma), pooled(other))
    return resized_flow(coarse, rows, columns)


@torch.no_grad()
def refined_in_torch(flow: Tensor, luma: Tensor, other: Tensor) -> Tensor:
    def blocks(plane: Tensor) -> Tensor:
        return plane[:, 0].unfold(1, 4, 4).unfold(2, 4, 4)

    moved = blocks(warp_with_kornia(other, flow, bicubic=True, in_blocks=True))
    error, (down, across) = blocks(luma) - moved, torch.gradient(moved, dim=(3, 4))
    pairs = [(across, across), (across, down), (down, down)]
    pairs += [(across, error), (down, error), (error, error)]
    xx, xy, yy, to_x, to_y, square = ((first * second).sum((3, 4)) for first, second in pairs)
    stay, (height, width) = square * CAUTION[0] + CAUTION[1], luma.shape[2:]
    xx, yy, x, y = xx + stay, yy + stay, flow[..., 0] * width, flow[..., 1] * height
    fits = torch.stack([xx, xy, yy, to_x + xx * x + xy * y, to_y + xy * x + yy * y], 1)
    fits = functional.pad(fits, [len(WINDOW) // 2] * 4, "replicate")
    for side in (2, 3):
        length = flow.shape[side - 1]
        fits = torch.stack([fits.narrow(side, i, length) * w for i, w in enumerate(WINDOW)]).sum(0)
    xx, xy, yy, to_x, to_y = fits.unbind(1)
    solved = [(yy * to_x - xy * to_y) / width, (xx * to_y - xy * to_x) / height]
    return torch.stack(solved, 3) / (xx * yy - xy * xy)[..., None]

"""Flow and cuts in torch alone, so that a GPU never waits for the host.

Searching every shift stands in for DIS, whose patches must be visited in turn.
"""

import torch
from torch import Tensor
from torch.nn import functional

from streamdenoise.temporal.motion import CUT_CONTRAST_SHARE, CUT_LEVELS, GLANCE_SIZE
from streamdenoise.temporal.refining import refined
from streamdenoise.temporal.warp import warp

# Shifts are searched on at most about this many pixels, and this far each way.
SEARCH_PIXELS, REACH = 70_000, 10
# Of two shifts that match alike, the shorter wins: by this share of the mismatch for each pixel.
SHIFT_COST = 0.004
# The mismatch is averaged over so many pairs of pixels each way.
WINDOW = 7


def matched_flow(luma: Tensor, other: Tensor, steps: int = 2) -> tuple[Tensor, Tensor]:
    """Each block's flow to `other`, and for each picture of the batch whether it follows a cut.

    `steps` is the number of refinements at each size.
    """
    pyramid = [(luma, other)]
    while len(pyramid) < 2 or pyramid[-1][0][0].numel() > SEARCH_PIXELS:
        size = [-(-side // 8) * 4 for side in pyramid[-1][0].shape[2:]]
        one, two = (functional.interpolate(x, size, mode="bilinear") for x in pyramid[-1])
        pyramid.append((one, two))
    flow = _searched(*pyramid[-1])
    cut = _is_cut(pyramid[-1][0], warp(pyramid[-1][1], flow))
    for one, two in reversed(pyramid[:-1]):
        blocks = [side // 4 for side in one.shape[2:]]
        flow = functional.interpolate(flow.permute(0, 3, 1, 2), blocks, mode="bilinear")
        flow = flow.permute(0, 2, 3, 1)
        for _ in range(steps):
            flow = refined(flow, one, two)
    return flow, cut


def _searched(luma: Tensor, other: Tensor) -> Tensor:
    (height, width), side = luma.shape[2:], 2 * REACH + 1
    padded = functional.pad(other, [REACH] * 4, "replicate")[:, 0]
    shifted = padded.unfold(1, height, 1).unfold(2, width, 1)
    mismatch = functional.avg_pool2d((shifted - luma[:, None]).abs_().flatten(1, 2), 2)
    mismatch = functional.avg_pool2d(mismatch, WINDOW, 1, WINDOW // 2)
    places = torch.arange(side**2, device=luma.device)
    shifts = torch.stack([places % side, places // side], 1).float() - REACH
    penalty = 1 + SHIFT_COST * shifts.norm(dim=1)
    best = shifts[((mismatch + SHIFT_COST) * penalty[:, None, None]).argmin(1)]
    return torch.stack([best[..., 0] / width, best[..., 1] / height], 3)


def _is_cut(luma: Tensor, moved: Tensor) -> Tensor:
    glances = functional.adaptive_avg_pool2d(torch.cat([luma, moved], 1), GLANCE_SIZE[::-1])
    contrast = (glances - glances.mean((2, 3), keepdim=True)).abs().mean((2, 3)).amax(1)
    mismatch = (glances[:, 0] - glances[:, 1]).abs().mean((1, 2))
    return mismatch > (CUT_CONTRAST_SHARE * contrast).clamp(min=CUT_LEVELS)

"""Each sample's mean square error, in 8-bit levels, and from that a loss or a score."""

from torch import Tensor

from streamdenoise.models.blocks import unpack, warp_and_pack
from streamdenoise.models.stream import MARGIN
from streamdenoise.training.config import TrainConfig

ROUNDING_ERROR = 1 / 12
# Ghosts are worse than noise: errors count extra where the clean picture changes this much.
MOVING_LEVELS = 12
INSIDE = (..., slice(MARGIN, -MARGIN), slice(MARGIN, -MARGIN))
INSIDE_CHROMA = (..., slice(MARGIN // 2, -MARGIN // 2), slice(MARGIN // 2, -MARGIN // 2))


def stream_errors(
    result: tuple[Tensor, Tensor],
    clean: tuple[Tensor, Tensor],
    before: tuple[Tensor, Tensor],
    flow: Tensor,
    follows_on: Tensor,
    config: TrainConfig,
) -> tuple[Tensor, Tensor]:
    """Weighted and plain, from luma and chroma. `flow` leads to the clean frame `before`."""
    error, moved = result[0] - clean[0], unpack(warp_and_pack(*before, flow))[0]
    moving = (clean[0] - before[0]).abs_() > MOVING_LEVELS
    # A ghost is an error towards something that flow cannot explain away.
    ghostly = (moved - clean[0]) * error.detach().sign() > MOVING_LEVELS
    weights = (config.moving_weight * moving + config.ghost_weight * ghostly)[INSIDE] * follows_on
    luma_error = error[INSIDE].square()
    chroma_error = (result[1] - clean[1])[INSIDE_CHROMA].square().mean((1, 2, 3))
    plain = (2 * luma_error.mean((1, 2, 3)) + chroma_error) / 3
    extra = (luma_error * weights).mean((1, 2, 3)) * (2 / 3)
    return plain + extra, plain


def loss_of(errors: Tensor, config: TrainConfig) -> Tensor:
    # With the logarithm, faint noise counts as much as strong noise.
    if config.loss == "psnr":
        return (errors + config.error_floor).log().mean()
    return errors.mean() / 255**2


def decibels(errors: Tensor) -> Tensor:
    return 10 * (255**2 / (errors + ROUNDING_ERROR)).log10()

"""From each sample's mean square error, in 8-bit levels, to a loss or a score."""

from torch import Tensor

# The loss stops caring about errors below this, about 52 dB.
ERROR_FLOOR = 0.4
ROUNDING_ERROR = 1 / 12


def loss_of(errors: Tensor, kind: str) -> Tensor:
    # With the logarithm, faint noise counts as much as strong noise.
    return (errors + ERROR_FLOOR).log().mean() if kind == "psnr" else errors.mean() / 255**2


def decibels(errors: Tensor) -> Tensor:
    return 10 * (255**2 / (errors + ROUNDING_ERROR)).log10()

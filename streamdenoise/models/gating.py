"""The parts from which the stream models are built.

Their networks never paint pixels. They look at how much energy each frequency band holds and set
gates, from 0 to 1, on linear filters. Multiplying by gates is what lets a small network cope with
every noise level, and it leaves the network no way to invent detail.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from streamdenoise.models.transforms import block_dct, cosines, lapped_dct, plane_masks

# 8-bit levels in one unit of a band or a coefficient, which keeps them near unit size.
LEVELS_PER_UNIT = 16
# The same for a block's mean.
MEAN_UNIT = 64
# Every signal is bounded, so that it fits a byte in steps of this size.
STEP = 1 / 32
LOWEST_FEATURE = -0.5
FEATURE_RANGE = (LOWEST_FEATURE, LOWEST_FEATURE + 255 * STEP)
LARGEST_BAND = 127 * STEP
# Keeps the root's slope finite at zero.
ENERGY_FLOOR = 0.015
# A gate goes from shut to open over six units of its score.
BOLDEST_SHIFT = 0.75
COARSE_BANDS, COARSE_SIDE = 24, 5


def energy_of(values: Tensor, largest: float = math.inf) -> Tensor:
    """A feature. The root lets one set of weights serve faint noise and strong."""
    energy: Tensor = _Energy.apply(values, largest)  # type: ignore[no-untyped-call]
    return energy


class _Energy(torch.autograd.Function):
    """Written out, it takes fewer passes over memory than autograd's own would."""

    @staticmethod
    def forward(context: Any, values: Tensor, largest: float) -> Tensor:
        size = values.abs() if largest == math.inf else values.abs().clamp_(max=largest)
        root = size.add_(ENERGY_FLOOR).sqrt_()
        if context.needs_input_grad[0]:
            context.save_for_backward(root.copysign(values).mul_(2**0.5))
        offset = root.new_full((), LOWEST_FEATURE - (2 * ENERGY_FLOOR) ** 0.5)
        return torch.add(offset, root, alpha=2**0.5, out=root)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0] / context.saved_tensors[0], None


def bounded(features: Tensor) -> Tensor:
    return functional.hardtanh(features, *FEATURE_RANGE, inplace=not features.requires_grad)


def _within_band_range(bands: Tensor) -> Tensor:
    return functional.hardtanh(bands, -LARGEST_BAND, LARGEST_BAND, inplace=not bands.requires_grad)


def gate(scores: Tensor) -> Tensor:
    return functional.hardsigmoid(scores, inplace=not scores.requires_grad)


def blend(start: Tensor, end: Tensor, gates: Tensor) -> Tensor:
    in_place = not start.requires_grad and start.is_contiguous(memory_format=torch.channels_last)
    return start.lerp_(end, gates) if in_place else start.lerp(end, gates)


def head(inputs: int, outputs: int, bias: float = 0) -> nn.Conv2d:
    """A last layer, which starts by saying little."""
    layer = nn.Conv2d(inputs, outputs, 1)
    layer.weight.data *= 0.1
    nn.init.constant_(layer.bias, bias)  # type: ignore[arg-type]
    return layer


class Context(nn.Module):
    """A U-Net with additive skips. Its finest level only passes through, to save time."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        outer, width = widths[:2]
        self.down = nn.Conv2d(outer, width, 2, stride=2)
        self.before = nn.Conv2d(width, width, 3, padding=1)
        self.inner = Context(widths[1:]) if len(widths) > 2 else None
        self.after = nn.Conv2d(width, width, 3, padding=1)
        self.up = nn.ConvTranspose2d(width, outer, 2, stride=2)

    def forward(self, features: Tensor) -> Tensor:
        coarse = bounded(self.down(features))
        coarse = bounded(self.before(coarse).add_(coarse))
        coarse = self.inner(coarse) if self.inner else coarse
        coarse = bounded(self.after(coarse).add_(coarse))
        return bounded(self.up(coarse).add_(features))


class Filters(nn.Module):
    """A fixed DCT of each block, and a learned 8x8 lapped transform into bands."""

    dct: Tensor
    inverse_dct: Tensor
    masks: Tensor
    averages: Tensor

    def __init__(self, bands: int) -> None:
        super().__init__()
        self.analysis = nn.Parameter(lapped_dct(bands))
        # The synthesis starts as the analysis reversed, and answers in the block DCT's basis.
        reverse = torch.einsum("kc,bcyx->kbyx", block_dct(), lapped_dct(bands).flip(2, 3))
        self.synthesis = nn.Parameter(-0.5 * reverse.contiguous())
        self.register_buffer("masks", plane_masks(), persistent=False)
        for name, matrix in {
            "dct": block_dct() / LEVELS_PER_UNIT,
            "inverse_dct": block_dct().T * LEVELS_PER_UNIT,
            "averages": self.masks / self.masks.sum(1, keepdim=True),
        }.items():
            self.register_buffer(name, matrix.contiguous()[..., None, None], persistent=False)

    def band_kernels(self) -> Tensor:
        """The analysis with no response to a flat picture of any colour."""
        means = self.analysis.mean((2, 3)) @ self.averages.flatten(1).T @ self.masks
        return (self.analysis - means[..., None, None]) / LEVELS_PER_UNIT

    def bands(self, blocks: Tensor, precision: torch.dtype) -> Tensor:
        """Each block's, with its neighbours to the right and below."""
        # Half precision cannot hold pixel values exactly, so whatever reads them stays float32.
        with torch.autocast(blocks.device.type, enabled=False):
            bands = functional.conv2d(blocks, self.band_kernels())
        return functional.pad(_within_band_range(bands.to(precision)), [0, 1, 0, 1])

    def means(self, blocks: Tensor) -> Tensor:
        """Each block's Y, U and V, from -2 to 2."""
        with torch.autocast(blocks.device.type, enabled=False):
            return functional.conv2d(blocks, self.averages / MEAN_UNIT) - 2

    def correction(self, noise: Tensor) -> Tensor:
        """The DCT coefficients that take these bands out of the picture."""
        return functional.conv2d(noise, self.synthesis, padding=1)[..., :-1, :-1]

    def to_dct(self, levels: Tensor) -> Tensor:
        return functional.conv2d(levels, self.dct)

    def correct(self, blocks: Tensor, coefficients: Tensor) -> Tensor:
        with torch.autocast(blocks.device.type, enabled=False):
            return functional.conv2d(coefficients.float(), self.inverse_dct).add_(blocks)


class CoarseFilters(nn.Module):
    """Bands of the blocks' means, for blotches too wide for `Filters`."""

    def __init__(self) -> None:
        super().__init__()
        waves = cosines(COARSE_SIDE, lapped=True)[1 : 1 + COARSE_BANDS // 3]
        kernels = torch.einsum("pq,kyx->pkqyx", torch.eye(3), waves).flatten(0, 1)
        self.analysis = nn.Parameter(kernels.contiguous())
        self.synthesis = nn.Parameter(-0.1 * kernels.flip(2, 3).transpose(0, 1).contiguous())

    def band_kernels(self) -> Tensor:
        return (self.analysis - self.analysis.mean((2, 3), keepdim=True)) * LEVELS_PER_UNIT

    def bands(self, means: Tensor) -> Tensor:
        with torch.autocast(means.device.type, enabled=False):
            bands = functional.conv2d(means, self.band_kernels())
        return functional.pad(_within_band_range(bands), [COARSE_SIDE // 2] * 4)

    def correction(self, noise: Tensor) -> Tensor:
        """What to add to the first three DCT coefficients."""
        return functional.conv2d(noise, self.synthesis, padding=COARSE_SIDE // 2)

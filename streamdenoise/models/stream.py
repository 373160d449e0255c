"""The real-time stream model: a small U-Net steers a spatial and a temporal filter.

It sets two kinds of gate: how much of each band of the frame is noise, and how much of each DCT
coefficient to take from the previous output instead. The temporal gates blend in an orthonormal
basis and lie in [0, 1], so the recursion cannot amplify anything, however long it runs.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from streamdenoise.models.blocks import BLOCK_CHANNELS, BLOCK_SIDE, unpack, warp_and_pack
from streamdenoise.models.gating import (
    BOLDEST_SHIFT,
    LEVELS_PER_UNIT,
    STEP,
    Context,
    Filters,
    blend,
    bounded,
    energy_of,
    gate,
    head,
)
from streamdenoise.models.strips import in_strips
from streamdenoise.models.transforms import block_dct, plane_masks
from streamdenoise.temporal.warp import warp

# The outermost blocks lack neighbours and come out wrong: callers pad by this many pixels.
MARGIN = BLOCK_SIDE
HIDDEN_CHANNELS = 4
# The hidden channels, the signed mismatch in Y, U and V, and how much the input changed.
CLUE_CHANNELS, LARGEST_CLUE = HIDDEN_CHANNELS + 4, 127 * STEP
LARGEST_COEFFICIENT = 255 * STEP
# The network may also shift a block's mean, by at most this many units of the DCT.
LARGEST_SHIFT = 0.5


class State(NamedTuple):
    """One frame's result, and all that the next frame needs. Pictures are in 8-bit levels."""

    luma: Tensor
    chroma: Tensor
    hidden: Tensor
    noisy: Tensor


def pilot_dct() -> Tensor:
    """The previous output shows what is picture. Its means are scaled to fit beside the rest."""
    masks = plane_masks()
    return torch.cat([masks / masks.sum(1, keepdim=True) * STEP, block_dct()[3:] / LEVELS_PER_UNIT])


class StreamNet(nn.Module):
    pilot_dct: Tensor

    def __init__(self, bands: int = 48, widths: Sequence[int] = (32, 32, 48)) -> None:
        super().__init__()
        self.shape: dict[str, Any] = {"bands": bands, "widths": list(widths)}
        self.size_multiple = BLOCK_SIDE * 2 ** (len(widths) - 1)
        self.filters = Filters(bands)
        self.from_bands = nn.Conv2d(bands, widths[0], 1)
        self.from_mismatch = nn.Conv2d(BLOCK_CHANNELS, widths[0], 1, bias=False)
        self.from_pilot = nn.Conv2d(BLOCK_CHANNELS, widths[0], 1, bias=False)
        self.from_clues = nn.Conv2d(CLUE_CHANNELS, widths[0], 1, bias=False)
        self.context = Context(widths)
        self.spatial_gates = head(widths[0], bands, -1)
        self.temporal_gates = head(widths[0], BLOCK_CHANNELS)
        self.extras = head(widths[0], HIDDEN_CHANNELS + 3)
        self.own_weight = nn.Parameter(torch.full((1,), -2.0))
        self.register_buffer("pilot_dct", pilot_dct()[..., None, None], persistent=False)

    def forward(
        self,
        noisy: Tensor,
        state: State | None,
        flow: Tensor,
        known: Tensor | None = None,
        boldness: float = 0,
        strips: int = 1,
    ) -> State:
        """Denoise packed frames, helped by the `state` of the frames before, if there are any.

        `known` marks the samples of a batch whose state counts.
        `boldness`, from 0 to 1, has more of what is doubtful taken for noise.
        """
        warped, hidden, previous = recall(noisy, state, flow)
        if known is not None:
            warped, previous = (torch.where(known, x, noisy) for x in (warped, previous))
            hidden = hidden * known
        work = functools.partial(self._filter, boldness=boldness)
        blocks = (noisy, warped, hidden, previous)
        result, hidden = in_strips(work, blocks, strips, self.size_multiple // BLOCK_SIDE)
        return State(*unpack(result), hidden, noisy)

    def _filter(
        self, noisy: Tensor, warped: Tensor, hidden: Tensor, previous: Tensor, boldness: float
    ) -> tuple[Tensor, Tensor]:
        filters = self.filters
        with torch.autocast(noisy.device.type, enabled=False):
            pilot = functional.conv2d(warped, self.pilot_dct)
        # An encoder that skips a block repeats its noise, which averaging cannot then remove.
        change = functional.conv2d(
            (noisy - previous).abs_(), filters.averages[:1] / LEVELS_PER_UNIT
        )
        mismatch = filters.to_dct(warped - noisy)
        bands = filters.bands(noisy, mismatch.dtype)
        energy = energy_of(bands)
        features = self.from_bands(energy)
        for layer, coefficients in ((self.from_mismatch, mismatch), (self.from_pilot, pilot)):
            features += layer(energy_of(coefficients, LARGEST_COEFFICIENT))
        features += self.from_clues(clues_of(hidden, mismatch, change))
        features = self.context(bounded(features))

        bias = cast(Tensor, self.spatial_gates.bias) + boldness * BOLDEST_SHIFT
        scores = functional.conv2d(features, self.spatial_gates.weight, bias)
        is_noise = gate(scores.addcmul_(energy, self.own_weight.to(energy.dtype)))
        spatial = filters.correction(is_noise.mul_(bands))
        extras = functional.hardtanh(self.extras(features))
        from_past = gate(self.temporal_gates(features))
        spatial[:, :3].add_(extras[:, HIDDEN_CHANNELS:], alpha=LARGEST_SHIFT)
        result = filters.correct(noisy, blend(spatial, mismatch, from_past))
        hidden = extras[:, :HIDDEN_CHANNELS].float().contiguous(memory_format=torch.channels_last)
        return result, hidden


def recall(noisy: Tensor, state: State | None, flow: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The previous output and hidden channels, moved to match `noisy`, and the previous input."""
    if state is None:
        hidden = noisy.new_zeros(len(noisy), *noisy.shape[2:], HIDDEN_CHANNELS)
        return noisy, hidden.permute(0, 3, 1, 2), noisy
    return warp_and_pack(state.luma, state.chroma, flow), warp(state.hidden, flow), state.noisy


def clues_of(hidden: Tensor, mismatch: Tensor, change: Tensor) -> Tensor:
    parts = (hidden, mismatch[:, :3], change.sqrt())
    clues = torch.cat([part.permute(0, 2, 3, 1) for part in parts], 3).permute(0, 3, 1, 2)
    return functional.hardtanh(clues, -LARGEST_CLUE, LARGEST_CLUE)

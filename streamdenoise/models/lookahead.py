"""The stream model for archives: a second look at each frame, with neighbours on both sides.

A `StreamNet`, which is not trained further, makes a first estimate, the pilot. Against that it is
easy to see where a noisy neighbour matches. The neighbours are averaged where they do, frequency by
frequency, and a larger U-Net gates what noise is left. Nothing feeds back, so nothing builds up.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from streamdenoise.models.blocks import BLOCK_CHANNELS, BLOCK_SIDE
from streamdenoise.models.gating import (
    BOLDEST_SHIFT,
    COARSE_BANDS,
    CoarseFilters,
    Context,
    Filters,
    blend,
    bounded,
    energy_of,
    gate,
    head,
)
from streamdenoise.models.stream import StreamNet

# The pilot already holds the past, so fewer frames are taken from there.
BEHIND, AHEAD = 2, 5
OFFSETS = (*range(-BEHIND, 0), *range(1, AHEAD + 1))
MATCH_WIDTH = 16
# A neighbour may count for more than the frame itself, whose noise an encoder can have made worse.
HEAVIEST_WEIGHT = 1.5


class Neighbour(NamedTuple):
    """A noisy frame, how far off in time it is, and the flow to it."""

    offset: int
    luma: Tensor
    chroma: Tensor
    flow: Tensor


class LookaheadNet(nn.Module):
    def __init__(
        self,
        bands: int = 80,
        widths: Sequence[int] = (64, 96, 96, 96),
        pilot: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.pilot = StreamNet(**pilot or {}).requires_grad_(False)
        self.shape: dict[str, Any] = {"bands": bands, "widths": list(widths)}
        self.shape["pilot"] = self.pilot.shape
        self.size_multiple = max(BLOCK_SIDE * 2 ** (len(widths) - 1), self.pilot.size_multiple)
        self.filters, width = Filters(bands), widths[0]

        def reading(inputs: int, outputs: int) -> nn.Conv2d:
            return nn.Conv2d(inputs, outputs, 1, bias=False)

        self.expect_from_pilot = reading(bands, MATCH_WIDTH)
        self.expect_from_removed = reading(BLOCK_CHANNELS, MATCH_WIDTH)
        self.match_from_pilot = reading(BLOCK_CHANNELS, MATCH_WIDTH)
        self.match_from_frame = reading(BLOCK_CHANNELS, MATCH_WIDTH)
        self.match_biases = nn.ParameterList(torch.zeros(MATCH_WIDTH) for _ in OFFSETS)
        self.match_around = nn.Conv2d(MATCH_WIDTH, MATCH_WIDTH, 3, padding=1)
        self.weights = head(MATCH_WIDTH, BLOCK_CHANNELS)

        self.from_bands = nn.Conv2d(bands, width, 1)
        self.from_pilot = reading(bands, width)
        self.from_removed = reading(BLOCK_CHANNELS, width)
        self.from_mismatch = reading(BLOCK_CHANNELS, width)
        self.from_share = reading(BLOCK_CHANNELS, width)
        self.from_means = reading(3, width)
        self.from_mean_mismatch = reading(3, width)
        self.coarse = CoarseFilters()
        self.from_coarse = reading(COARSE_BANDS, width)
        self.coarse_gates = head(width, COARSE_BANDS, -2)
        self.before = nn.Conv2d(width, width, 3, padding=1)
        self.context = Context(widths)
        self.after = nn.Conv2d(width, width, 3, padding=1)
        self.spatial_gates = head(width, bands, -1)
        self.pilot_gates = head(width, BLOCK_CHANNELS)
        self.own_weight = nn.Parameter(torch.full((bands,), -1.0))
        self.pilot_weight = nn.Parameter(torch.full((bands,), -1.0))

    def forward(
        self,
        noisy: Tensor,
        pilot: Tensor,
        neighbours: Iterable[tuple[int, Tensor]],
        known: dict[int, Tensor] | None = None,
        boldness: float = 0,
    ) -> Tensor:
        """All are packed. `neighbours` are noisy and warped, by their offset in time.

        `known` marks the samples of a batch that do have each neighbour.
        """
        filters = self.filters
        removed = filters.to_dct(noisy - pilot)
        precision = removed.dtype
        removed_energy = energy_of(removed)
        pilot_energy = energy_of(filters.bands(pilot, precision))
        expected = self.expect_from_pilot(pilot_energy)
        expected += self.expect_from_removed(removed_energy)
        total, shift = torch.ones_like(removed), torch.zeros_like(removed)
        for offset, neighbour in neighbours:
            difference = filters.to_dct(neighbour - noisy)
            weight = self._weight(offset, difference, removed, expected)
            weight = weight if known is None else weight * known[offset]
            total.add_(weight, alpha=HEAVIEST_WEIGHT)
            shift.addcmul_(weight, difference, value=HEAVIEST_WEIGHT)
        share = total.reciprocal()
        shift = shift * share
        fused = filters.correct(noisy, shift)

        bands, mismatch = filters.bands(fused, precision), shift.add(removed).neg_()
        means = filters.means(fused)
        coarse = self.coarse.bands(means).to(precision)
        energy = energy_of(bands)
        features = self.from_bands(energy)
        for layer, values in (
            (self.from_pilot, pilot_energy),
            (self.from_removed, removed_energy),
            (self.from_mismatch, energy_of(mismatch)),
            (self.from_share, share),
            (self.from_means, means),
            (self.from_coarse, energy_of(coarse)),
            (
                self.from_mean_mismatch,
                mismatch[:, :3].contiguous(memory_format=torch.channels_last),
            ),
        ):
            features += layer(values)
        features = bounded(features)
        features = self.context(bounded(self.before(features).add_(features)))
        features = bounded(self.after(features).add_(features))

        bias = cast(Tensor, self.spatial_gates.bias) + boldness * BOLDEST_SHIFT
        scores = functional.conv2d(features, self.spatial_gates.weight, bias)
        scores.addcmul_(energy, self.own_weight[:, None, None].to(precision))
        scores.addcmul_(pilot_energy, self.pilot_weight[:, None, None].to(precision))
        spatial = filters.correction(gate(scores).mul_(bands))
        is_blotch = gate(self.coarse_gates(features))
        spatial[:, :3].add_(self.coarse.correction(is_blotch.mul_(coarse)))
        from_pilot = gate(self.pilot_gates(features))
        return filters.correct(fused, blend(spatial, mismatch, from_pilot))

    def _weight(self, offset: int, difference: Tensor, removed: Tensor, expected: Tensor) -> Tensor:
        bias = self.match_biases[OFFSETS.index(offset)]
        match = functional.conv2d(energy_of(difference), self.match_from_frame.weight, bias)
        match += self.match_from_pilot(energy_of(difference + removed))
        match = bounded(match.add_(expected))
        match = bounded(self.match_around(match).add_(match))
        return gate(self.weights(match))

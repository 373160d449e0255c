"""The first half of `LookaheadNet`, compiled: a frame averaged with its neighbours."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from streamdenoise.kernels.memory import Buffer, one_of, span
from streamdenoise.kernels.moving import flow_at
from streamdenoise.kernels.processor import LANES
from streamdenoise.kernels.running import flow_rows, kernel
from streamdenoise.kernels.values import Value, clamped, constant, total
from streamdenoise.models.blocks import BLOCK_CHANNELS
from streamdenoise.models.compiled.context import with_surroundings
from streamdenoise.models.compiled.convolution import (
    FEATURE,
    GATE,
    IN_STEPS,
    Layer,
    Scale,
    float_layer,
    layer_of,
    outputs_of,
    stem_of,
)
from streamdenoise.models.compiled.gating import Picture, analyse, corrected, energies, mismatch_of
from streamdenoise.models.compiled.grids import Run, grid_of, runs_of
from streamdenoise.models.gating import MEAN_UNIT, STEP
from streamdenoise.models.lookahead import (
    HEAVIEST_WEIGHT,
    MATCH_WIDTH,
    OFFSETS,
    LookaheadNet,
    Neighbour,
)
from streamdenoise.models.transforms import plane_masks

# The frame's own share of the average, from 0 to 1.
SHARE = Scale(STEP / 2, 0)
MATCH_CHANNELS = MATCH_WIDTH * len(OFFSETS)


class Fused(NamedTuple):
    """Grids. `inputs` has the energies of the pilot and of what it removed, then the share."""

    pilot: Any
    blocks: Any
    means: Any
    inputs: Any


class _Neighbours(NamedTuple):
    """The sequences are padded to their full length. There is a bias for each real neighbour."""

    biases: Any
    lumas: Sequence[Any]
    chromas: Sequence[Any]
    flows: Sequence[Any]
    matches: Sequence[Any]

    def each(
        self, noisy: Run, row: Value, column: Value
    ) -> Iterator[tuple[Value, Run, list[Value]]]:
        """A loop: the neighbour's number, its match, and its difference from the frame."""
        for number in span(0, self.biases.shape[0]):
            luma, chroma, flow, match = (one_of(buffers, number) for buffers in self[1:])
            picture = Picture(luma, chroma)
            picture.prefetch(row + 1, column)
            moved = picture.moved_blocks(flow_at(flow, row, column), row, column)
            yield number, Run(match, row, column), mismatch_of(moved, noisy.get(0, BLOCK_CHANNELS))


class CompiledFusion:
    def __init__(self, network: LookaheadNet, room: Tensor) -> None:
        """`room` is a grid of features, `MATCH_CHANNELS` or more, that it may overwrite."""
        rows, _, columns = room.shape
        self._bands = bands = network.shape["bands"]
        # In floats, because rounding the pilot would add noise where it has none.
        self.analysis = float_layer(network.filters.band_kernels(), IN_STEPS)
        expecting = (network.expect_from_pilot, network.expect_from_removed)
        self._expect = stem_of(dict.fromkeys(expecting, FEATURE), IN_STEPS)
        matching = (network.match_from_frame, network.match_from_pilot)
        self._match = stem_of(dict.fromkeys(matching, FEATURE), FEATURE)
        self._biases = torch.stack(list(network.match_biases)) / STEP
        self._weighing = layer_of(network.match_around, IN_STEPS), layer_of(network.weights, GATE)
        self._matches = room.split(MATCH_WIDTH // 4, 1)[: len(OFFSETS)]
        pilot, blocks = (grid_of(rows, BLOCK_CHANNELS, columns) for _ in range(2))
        inputs = grid_of(rows, bands + 2 * BLOCK_CHANNELS, columns, 0)
        self._fused = Fused(pilot, blocks, grid_of(rows, 3, columns), inputs)

    def __call__(self, noisy: Picture, pilot: Picture, given: Sequence[Neighbour]) -> Fused:
        fused, spare = self._fused, len(OFFSETS) - len(given)
        pictures = [Picture.of(other.luma, other.chroma) for other in given] + [noisy] * spare
        flows = [flow_rows(other.flow[0]) for other in given] + [pilot.luma] * spare
        biases = self._biases[[OFFSETS.index(other.offset) for other in given]]
        lumas, chromas = zip(*pictures, strict=True)
        neighbours = _Neighbours(biases, lumas, chromas, tuple(flows), self._matches)
        rows = len(fused.pilot)
        _to_grids(rows, (pilot, noisy), (fused.pilot, fused.blocks))
        _compare(rows, self.analysis, self._expect, self._match, self._bands, neighbours, fused)
        _average(rows, *self._weighing, self._bands, neighbours, fused)
        return fused


@kernel
def _to_grids(
    first: Value, end: Value, pictures: Sequence[Picture], grids: Sequence[Buffer]
) -> None:
    for picture, grid in zip(pictures, grids, strict=True):
        for place in runs_of(grid, first, end):
            picture.prefetch(*place)
            Run(grid, *place).prefetch()
            Run(grid, *place).put(0, picture.blocks(*place))


@kernel
def _compare(
    first: Value,
    end: Value,
    analysis: Layer,
    expect: Layer,
    match: Layer,
    bands: int,
    neighbours: _Neighbours,
    fused: Fused,
) -> None:
    """Fills the energies and the matches. `fused.blocks` is still the noisy frame."""
    for place in runs_of(fused.pilot, first, end):
        pilot, noisy, _, inputs = (Run(grid, *place) for grid in fused)
        pilot.prefetch(2)
        noisy.prefetch()
        inputs.prefetch()
        analyse(analysis, pilot, (0, 1), None, inputs, 0)
        removed = mismatch_of(noisy.get(0, BLOCK_CHANNELS), pilot.get(0, BLOCK_CHANNELS))
        inputs.put(bands, energies(removed))
        expected = outputs_of(expect, inputs.window())
        errors = Run.spare(match.inputs, in_bytes=True)
        for number, out, difference in neighbours.each(noisy, *place):
            out.prefetch()
            errors.put(0, energies(difference))
            from_pilot = [a + b for a, b in zip(difference, removed, strict=True)]
            errors.put(BLOCK_CHANNELS, energies(from_pilot))
            bias, found = neighbours.biases.at(number).number, outputs_of(match, errors.window())
            out.put(0, [found[n] + expected[n] + bias(n) for n in range(MATCH_WIDTH)])


@kernel
def _average(
    first: Value,
    end: Value,
    around: Layer,
    weighing: Layer,
    bands: int,
    neighbours: _Neighbours,
    fused: Fused,
) -> None:
    """Fills the rest."""
    for place in runs_of(fused.pilot, first, end):
        _, blocks, means, inputs = (Run(grid, *place) for grid in fused)
        blocks.prefetch()
        totals, shifts = Run.spare(BLOCK_CHANNELS), Run.spare(BLOCK_CHANNELS)
        totals.put(0, [constant([1 / HEAVIEST_WEIGHT] * LANES)] * BLOCK_CHANNELS)
        shifts.put(0, [constant([0.0] * LANES)] * BLOCK_CHANNELS)
        for _, match, difference in neighbours.each(blocks, *place):
            match.prefetch(2)
            wider = Run.spare(MATCH_WIDTH, in_bytes=True)
            for channel, values in with_surroundings(around, match):
                wider.put(channel, values)
            for n, gate in enumerate(outputs_of(weighing, wider.window())):
                weight = clamped(gate, 0, 1)
                totals.put(n, [totals.get(n, 1)[0] + weight])
                shifts.put(n, [shifts.get(n, 1)[0] + weight * difference[n]])
        shares = [1 / x for x in totals.get(0, BLOCK_CHANNELS)]
        inputs.put(bands + BLOCK_CHANNELS, [x * (1 / HEAVIEST_WEIGHT / SHARE.step) for x in shares])
        shift = [a * b for a, b in zip(shifts.get(0, BLOCK_CHANNELS), shares, strict=True)]
        result = corrected(blocks.get(0, BLOCK_CHANNELS), shift)
        blocks.put(0, result)
        planes = ([result[n] for n in mask.nonzero()] for mask in plane_masks())
        means.put(0, [total(plane) * (1 / len(plane) / MEAN_UNIT) - 2 for plane in planes])

"""`StreamNet`, compiled."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from streamdenoise.kernels.memory import Buffer, span
from streamdenoise.kernels.moving import (
    CHROMA,
    FOUR_CHANNELS,
    LUMA,
    flow_at,
    move_into,
    moved_blocks,
    prefetch_below,
)
from streamdenoise.kernels.processor import LANES
from streamdenoise.kernels.running import flow_rows, kernel, picture_of, rows_of
from streamdenoise.kernels.values import Value, clamped, total, where
from streamdenoise.models.blocks import BLOCK_CHANNELS, BLOCK_SIDE
from streamdenoise.models.compiled.context import CompiledContext
from streamdenoise.models.compiled.convolution import (
    FEATURE,
    GATE,
    IN_STEPS,
    PLAIN,
    SIGNED,
    Layer,
    byte_layer,
    convolve,
    layer_of,
    outputs_of,
    stem_of,
)
from streamdenoise.models.compiled.gating import (
    Picture,
    analyse,
    blended,
    corrected,
    energies,
    keep_noise,
    mismatch_of,
    sway_of,
    transformed,
)
from streamdenoise.models.compiled.grids import FEATURE_ZERO, SIGNED_ZERO, Run, grid_of, runs_of
from streamdenoise.models.gating import BOLDEST_SHIFT, LEVELS_PER_UNIT, STEP
from streamdenoise.models.stream import (
    CLUE_CHANNELS,
    HIDDEN_CHANNELS,
    LARGEST_COEFFICIENT,
    LARGEST_SHIFT,
    State,
    StreamNet,
    pilot_dct,
)

# Where each of the stem's inputs begins.
MISMATCH, PILOT, CLUES = range(0, 3 * BLOCK_CHANNELS, BLOCK_CHANNELS)
BANDS = CLUES + CLUE_CHANNELS


class _Memory(NamedTuple):
    """What one frame leaves for the next. `pixels` is the input, as a grid of bytes."""

    picture: Picture
    hidden: Any
    pixels: Any


class CompiledStreamNet:
    """For one video, of one size. A state's `noisy` is in a form of its own."""

    def __init__(self, network: StreamNet, boldness: float, height: int, width: int) -> None:
        filters, bands = network.filters, network.shape["bands"]
        analysis = byte_layer(filters.band_kernels(), 0, PLAIN, IN_STEPS, filters.masks.bool())
        parts = {network.from_mismatch: FEATURE, network.from_pilot: FEATURE}
        parts |= {network.from_clues: SIGNED, network.from_bands: FEATURE}
        self._first_layers = analysis, stem_of(parts, FEATURE)
        self._gates = layer_of(network.spatial_gates, GATE, boldness * BOLDEST_SHIFT)
        self._sway = sway_of(network.own_weight, bands)
        synthesis = byte_layer(filters.synthesis, 0, SIGNED, IN_STEPS)
        heads = layer_of(network.temporal_gates, GATE), layer_of(network.extras, PLAIN)
        self._last_layers = synthesis, *heads

        rows, columns = height // BLOCK_SIDE, width // BLOCK_SIDE
        self._context = CompiledContext(network.context, rows, columns)
        self._features = grid_of(rows, network.shape["widths"][0], columns, FEATURE_ZERO)
        self._bands = grid_of(rows, bands, columns, SIGNED_ZERO)
        self._pixels = [grid_of(rows, BLOCK_CHANNELS, columns, 0) for _ in range(2)]

    def __call__(self, luma: Tensor, chroma: Tensor, state: State | None, flow: Tensor) -> State:
        features, bands, (rows, _, columns) = self._features, self._bands, self._features.shape
        noisy, hidden = Picture.of(luma, chroma), torch.empty(rows, HIDDEN_CHANNELS * columns)
        self._pixels.reverse()
        new = _Memory(noisy.another(), hidden, self._pixels[0])
        if state is None:
            past = _Memory(noisy, hidden.zero_(), new.pixels)
        else:
            past = _Memory(Picture.of(*state[:2]), rows_of(state.hidden[0]), state.noisy)
        _perceive(rows, *self._first_layers, noisy, past, flow_rows(flow[0]), new, bands, features)
        self._context(features)
        keep_noise(rows, self._gates, features, bands, self._sway, ())
        _conclude(rows, *self._last_layers, features, bands, noisy, new)
        return State(*new.picture.tensors(), picture_of(hidden, HIDDEN_CHANNELS), new.pixels)


@kernel
def _perceive(
    first: Value,
    end: Value,
    analysis: Layer,
    stem: Layer,
    noisy: Picture,
    past: _Memory,
    flow: Buffer,
    new: _Memory,
    bands: Buffer,
    features: Buffer,
) -> None:
    """Fills the last two and the new pixels, and leaves the moved past as the new picture."""
    (rows, _, columns), inputs = features.shape, Run.spare(stem.inputs, in_bytes=True)
    # A block's bands reach into the row below, so pixels are packed a row ahead.
    for row in span(first - 1, end):
        for column in span(0, where(row < rows - 1, columns, 0), LANES):
            Run(new.pixels, row + 1, column).put(0, noisy.blocks(row + 1, column))
        width = where(row < first, 0, columns)
        for column in span(0, width, LANES):
            for planes in zip(new.picture, past.picture, (LUMA, CHROMA), strict=True):
                move_into(*planes, flow_at(flow, row, column), row, column)
        for column in span(0, width, LANES):
            place = row, column
            pixels, earlier, own_bands, seen = (
                Run(x, *place) for x in (new.pixels, past.pixels, bands, features)
            )
            for picture in (noisy, past.picture):
                picture.prefetch(row + 1, column)
            pixels.prefetch(2)
            hidden = moved_blocks(past.hidden, FOUR_CHANNELS, flow_at(flow, *place), *place)
            moved = new.picture.blocks(*place)
            pilot = transformed(moved, pilot_dct().numpy() / STEP)
            inputs.put(PILOT, energies(pilot, LARGEST_COEFFICIENT))
            mismatch = mismatch_of(moved, noisy.blocks(*place))
            inputs.put(MISMATCH, energies(mismatch, LARGEST_COEFFICIENT))
            clues = [*(x * (1 / STEP) for x in hidden), *mismatch[:3], _change(pixels, earlier)]
            inputs.put(CLUES, [x + SIGNED_ZERO for x in clues])
            new.picture.prefetch(*place)
            prefetch_below(past.hidden, FOUR_CHANNELS, row + 1, column)
            for run in (earlier, own_bands, seen):
                run.prefetch()
            analyse(analysis, pixels, (0, 1), own_bands, inputs, BANDS)
            convolve(stem, inputs.window(), seen)


def _change(pixels: Run, earlier: Run) -> Value:
    count = BLOCK_SIDE**2
    pairs = zip(pixels.get(0, count), earlier.get(0, count), strict=True)
    return (total(abs(a - b) for a, b in pairs) * (1 / count / LEVELS_PER_UNIT / STEP**2)).sqrt()


@kernel
def _conclude(
    first: Value,
    end: Value,
    synthesis: Layer,
    temporal_gates: Layer,
    extras: Layer,
    features: Buffer,
    noise: Buffer,
    noisy: Picture,
    new: _Memory,
) -> None:
    for row, column in runs_of(features, first, end):
        seen, bands = Run(features, row, column), Run(noise, row, column)
        for picture in (noisy, new.picture):
            picture.prefetch(row, column)
        for run in (seen, bands):
            run.prefetch()
        spatial = outputs_of(synthesis, bands.window(-1, 0))
        from_past, others = (outputs_of(layer, seen.window()) for layer in (temporal_gates, extras))
        others = [clamped(x, -1, 1) for x in others]
        new.hidden.put_dealt(row, HIDDEN_CHANNELS * column, others[:HIDDEN_CHANNELS])
        for plane in range(3):
            spatial[plane] += others[HIDDEN_CHANNELS + plane] * (LARGEST_SHIFT / STEP)
        blocks = noisy.blocks(row, column)
        mismatch = mismatch_of(new.picture.blocks(row, column), blocks)
        new.picture.put(row, column, corrected(blocks, blended(spatial, mismatch, from_past)))

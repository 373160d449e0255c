"""All that `ByteStreamNet` does between its convolutions. `StreamNet.forward` is the reference.

The stem's inputs are the energies of the mismatch and of the pilot, the clues, and the energies of
the bands. The decisions are the temporal gates, the extras, and the spatial scores. `bands` has one
row and one column too many, at the start.
"""

import math
from typing import Any

from streamdenoise.kernels.lanes import (
    clamped,
    lanes_of,
    load,
    magnitude,
    multiplier,
    picker,
    root,
    store,
    totals,
)
from streamdenoise.kernels.moving import Array, block_at, join8, moved_block, moved_four, put_luma
from streamdenoise.kernels.running import kernel, part
from streamdenoise.models.blocks import BLOCK_CHANNELS
from streamdenoise.models.gating import ENERGY_FLOOR, LEVELS_PER_UNIT, LOWEST_FEATURE, STEP
from streamdenoise.models.stream import (
    CLUE_CHANNELS,
    HIDDEN_CHANNELS,
    LARGEST_COEFFICIENT,
    LARGEST_SHIFT,
    pilot_dct,
)
from streamdenoise.models.transforms import block_dct, dct_along_rows

# The bytes that stand for zero, in features and in signed values.
FEATURE_ZERO, SIGNED_ZERO = round(-LOWEST_FEATURE / STEP), 128
SCORE_STEP = 1 / 12
CLUES = 2 * BLOCK_CHANNELS
ENERGIES = CLUES + CLUE_CHANNELS
SHIFTS = BLOCK_CHANNELS + HIDDEN_CHANNELS
SCORES = SHIFTS + 3

# The block DCT as two sparse steps, along the rows and then down the columns.
ACROSS = dct_along_rows().numpy()
DOWN, PILOT_DOWN = (m.numpy() @ ACROSS.T for m in (block_dct() / LEVELS_PER_UNIT, pilot_dct()))
dct_across, dct_down, pilot_down = map(multiplier, (ACROSS, DOWN, PILOT_DOWN))
undo_across, undo_down = map(multiplier, (ACROSS.T, DOWN.T * LEVELS_PER_UNIT**2))
upper_chroma, lower_chroma = picker(range(16, 20)), picker(range(20, 24))
first_three_and = picker([0, 1, 2, 4])
padded_three = picker([0, 1, 2, *[4] * (BLOCK_CHANNELS - 3)])


@part
def _energy(values: Any) -> Any:
    """As a feature's byte."""
    size = clamped(magnitude(values), 0, LARGEST_COEFFICIENT)
    return (root(size + ENERGY_FLOOR) - math.sqrt(ENERGY_FLOOR)) * (math.sqrt(2) / STEP)


@kernel
def compare(
    first: int,
    end: int,
    luma: Array,
    chroma: Array,
    past_luma: Array,
    past_chroma: Array,
    hidden: Array,
    past_pixels: Array,
    flow: Array,
    pixels: Array,
    mismatches: Array,
    inputs: Array,
) -> None:
    """Fills the last three, except for the energies of the bands."""
    for row in range(first, end):
        # A processor overlaps the turns of short loops, but not those of one long one.
        for column in range(pixels.shape[1]):
            moved = moved_block(past_luma, past_chroma, flow, row, column)
            store(mismatches, (row, column, 0), moved)
        for column in range(pixels.shape[1]):
            here, noisy = (row, column, 0), block_at(luma, chroma, row, column)
            moved = load(mismatches, here, BLOCK_CHANNELS)
            mismatch = dct_down(dct_across(moved - noisy))
            store(pixels, here, noisy)
            store(mismatches, here, mismatch)
            store(inputs, here, _energy(mismatch))
            store(inputs, (row, column, BLOCK_CHANNELS), _energy(pilot_down(dct_across(moved))))
        for column in range(pixels.shape[1]):
            here = (row, column, 0)
            c = magnitude(load(pixels, here, 16) - load(past_pixels, here, 16))
            change = root(totals((c, c, c, c, c, c, c, c)) * (1 / 16 / LEVELS_PER_UNIT))
            seen = join8(
                (
                    moved_four(hidden, flow, row, column),
                    first_three_and((load(mismatches, here, 4), change)),
                )
            )
            store(inputs, (row, column, CLUES), seen * (1 / STEP) + SIGNED_ZERO)


@kernel
def add_energies(first: int, end: int, bands: Array, inputs: Array) -> None:
    """The last row and column of bands reach past the picture, and are cleared."""
    rows, columns, _ = inputs.shape
    for row in range(first, end):
        bands[row + 1, columns] = SIGNED_ZERO
        if row == rows - 1:
            bands[rows] = SIGNED_ZERO
        for column in range(columns):
            for band in range(0, bands.shape[2], 16):
                values = (load(bands, (row + 1, column + 1, band), 16) - SIGNED_ZERO) * STEP
                store(inputs, (row, column, ENERGIES + band), _energy(values))


@kernel
def keep_noise(
    first: int, end: int, decisions: Array, inputs: Array, own_weight: Any, bands: Array
) -> None:
    for row in range(first, end):
        for column in range(inputs.shape[1]):
            for band in range(0, bands.shape[2], 16):
                energy = (load(inputs, (row, column, ENERGIES + band), 16) - FEATURE_ZERO) * STEP
                score = (load(decisions, (row, column, SCORES + band), 16) - 128) * SCORE_STEP
                gate = clamped((score + energy * own_weight) * (1 / 6) + 0.5, 0, 1)
                here = (row + 1, column + 1, band)
                store(bands, here, (load(bands, here, 16) - SIGNED_ZERO) * gate + SIGNED_ZERO)


@kernel
def add_detail(first: int, end: int, details: Array, features: Array) -> None:
    """Each coarse place holds the details of four fine ones, in steps of twice the size."""
    width = features.shape[2]
    for row in range(2 * first, 2 * end):
        for column in range(details.shape[1]):
            for channel in range(0, 2 * width, 16):
                detail = load(details, (row // 2, column, row % 2 * 2 * width + channel), 16)
                here = (row, 2 * column, channel)
                store(features, here, load(features, here, 16) + (detail - SIGNED_ZERO) * 2)


@kernel
def conclude(
    first: int,
    end: int,
    luma: Array,
    chroma: Array,
    spatials: Array,
    mismatches: Array,
    decisions: Array,
    new_luma: Array,
    new_chroma: Array,
    hidden: Array,
) -> None:
    for row in range(first, end):
        for column in range(hidden.shape[1]):
            here = (row, column, 0)
            memory = load(decisions, (row, column, BLOCK_CHANNELS), HIDDEN_CHANNELS)
            store(hidden, here, (memory - 128) * (1 / 127))
            shifts = (load(decisions, (row, column, SHIFTS), 4) - 128) * (LARGEST_SHIFT / 127)
            spatial = load(spatials, here, BLOCK_CHANNELS) + padded_three((shifts, lanes_of((0,))))
            from_past = load(decisions, here, BLOCK_CHANNELS) * (1 / 255)
            change = spatial + (load(mismatches, here, BLOCK_CHANNELS) - spatial) * from_past
            block = block_at(luma, chroma, row, column) + undo_across(undo_down(change))
            put_luma(new_luma, row, column, block)
            store(new_chroma, (2 * row, 2 * column, 0), upper_chroma(block))
            store(new_chroma, (2 * row + 1, 2 * column, 0), lower_chroma(block))

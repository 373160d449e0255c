"""All that `ByteStreamNet` does before and after its U-Net. `StreamNet.forward` is the reference.

The stem's inputs are the energies of the mismatch and of the pilot, the clues, and the energies of
the bands. Planes are rows of interleaved samples, a whole number of runs wide.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from streamdenoise.kernels.memory import Buffer, Index, scratch, span
from streamdenoise.kernels.moving import (
    CHROMA,
    FOUR_CHANNELS,
    LUMA,
    blocks_at,
    flow_at,
    move_into,
    moved_blocks,
    prefetch_below,
)
from streamdenoise.kernels.processor import LANES
from streamdenoise.kernels.running import kernel
from streamdenoise.kernels.values import Value, at_most, clamped, constant, total, where
from streamdenoise.models.blocks import BLOCK_CHANNELS
from streamdenoise.models.byte_context import FEATURE_ZERO
from streamdenoise.models.byte_conv import (
    Layer,
    groups_of,
    packed,
    prefetch_words,
    rough_root,
    unpacked,
    window,
)
from streamdenoise.models.gating import ENERGY_FLOOR, LEVELS_PER_UNIT, STEP
from streamdenoise.models.stream import CLUE_CHANNELS, HIDDEN_CHANNELS, LARGEST_SHIFT, pilot_dct
from streamdenoise.models.transforms import block_dct, dct_along_rows

# The byte that stands for zero in a signed value.
SIGNED_ZERO = 128
CLUES = 2 * BLOCK_CHANNELS
ENERGIES = CLUES + CLUE_CHANNELS

# The block DCT as two sparse steps, along the rows and then down the columns.
ACROSS = dct_along_rows().numpy()
DOWN, PILOT_DOWN = (m.numpy() @ ACROSS.T for m in (block_dct() / LEVELS_PER_UNIT, pilot_dct()))


class Picture(NamedTuple):
    luma: Any
    chroma: Any


class Memory(NamedTuple):
    """What one frame leaves for the next. `pixels` is the input, as a grid of bytes."""

    picture: Picture
    hidden: Any
    pixels: Any


def _product(matrix: np.ndarray, values: Sequence[Value]) -> list[Value]:
    least = 1e-5 * np.abs(matrix).max()
    return [
        total(x * w for x, w in zip(values, line, strict=True) if abs(w) > least) for line in matrix
    ]


def _blocks(picture: Picture, row: Index, column: Index) -> list[Value]:
    return blocks_at(picture.luma, LUMA, row, column) + blocks_at(
        picture.chroma, CHROMA, row, column
    )


def _prefetch(
    pictures: Sequence[Picture], grids: Sequence[Buffer], row: Value, column: Value
) -> None:
    for picture in pictures:
        prefetch_below(picture.luma, LUMA, row, column)
        prefetch_below(picture.chroma, CHROMA, row, column)
    for grid in grids:
        prefetch_words(grid, row + 1, column)


def _mismatch(moved: Sequence[Value], noisy: Sequence[Value], unit: float = 1) -> list[Value]:
    return _product(
        DOWN / unit, _product(ACROSS, [a - b for a, b in zip(moved, noisy, strict=True)])
    )


def _energy(steps: Value, largest: float) -> Value:
    """As a feature's byte, from a value in units of `STEP`."""
    root = rough_root(at_most(abs(steps), largest) + ENERGY_FLOOR / STEP)
    return root * math.sqrt(2 / STEP) - math.sqrt(2 * ENERGY_FLOOR) / STEP


def _put(words: Buffer, first: Index, channels: Sequence[Value]) -> None:
    for number, word in enumerate(packed(channels)):
        words[first + number, 0] = word


@kernel
def perceive(
    first: Value,
    end: Value,
    noisy: Picture,
    past: Memory,
    flow: Buffer,
    analysis: Layer,
    stem: Layer,
    inputs_count: int,
    new: Memory,
    bands: Buffer,
    features: Buffer,
) -> None:
    """Fills the last two and the new pixels, and leaves the moved past as the new picture."""
    rows, _, columns = features.shape
    inputs = scratch(inputs_count // 4, LANES, dtype=torch.int32)
    # A block's bands reach into the row below, so its pixels are packed a row ahead.
    for row in span(first - 1, end):
        for column in span(0, where(row < rows - 1, columns, 0), LANES):
            _put(new.pixels.at(row + 1).moved_to(0, column), 0, _blocks(noisy, row + 1, column))
        width = where(row < first, 0, columns)
        for column in span(0, width, LANES):
            vectors = flow_at(flow, row, column)
            for target, plane, layout in zip(
                new.picture, past.picture, (LUMA, CHROMA), strict=True
            ):
                move_into(target, plane, layout, vectors, row, column)
        for column in span(0, width, LANES):
            _prefetch([noisy, past.picture], [new.pixels], row + 1, column)
            hidden = moved_blocks(
                past.hidden, FOUR_CHANNELS, flow_at(flow, row, column), row, column
            )
            moved, pixels = _blocks(new.picture, row, column), new.pixels.moved_to(row, 0, column)
            pilot = _product(PILOT_DOWN / STEP, _product(ACROSS, moved))
            _put(inputs, BLOCK_CHANNELS // 4, [_energy(x, 255) for x in pilot])
            mismatch = _mismatch(moved, _blocks(noisy, row, column), STEP)
            _put(inputs, 0, [_energy(x, 255) for x in mismatch])
            now, before = (
                unpacked([x[row, n, column] for n in range(4)]) for x in (new.pixels, past.pixels)
            )
            change = total(abs(a - b) for a, b in zip(now, before, strict=True))
            change = (change * (1 / 16 / LEVELS_PER_UNIT / STEP**2)).sqrt()
            clues = [*(x * (1 / STEP) for x in hidden), *mismatch[:3], change]
            _put(inputs, CLUES // 4, [x + SIGNED_ZERO for x in clues])
            _prefetch([new.picture], [past.pixels, bands, features], row, column)
            prefetch_below(past.hidden, FOUR_CHANNELS, row + 1, column)
            # The last row and column have no neighbours, and so no bands.
            has_bands = (column + constant(range(LANES)) < columns - 1) & (row < rows - 1)
            for word, values in groups_of(analysis, window(pixels, (0, 1))):
                values = [where(has_bands, x, 0) for x in values]
                _put(bands.at(row).moved_to(0, column), word, [x + SIGNED_ZERO for x in values])
                _put(inputs, ENERGIES // 4 + word, [_energy(x, 127) for x in values])
            for word, values in groups_of(stem, lambda word: [inputs[word, 0]]):
                _put(features.at(row).moved_to(0, column), word, values)


@kernel
def keep_noise(
    first: Value, end: Value, gates: Layer, own_weight: Buffer, features: Buffer, bands: Buffer
) -> None:
    """`gates` gives them before each band's own energy counts, by `own_weight` for each step."""
    weight = own_weight.number(0)
    for row in span(first, end):
        for column in span(0, features.shape[2], LANES):
            _prefetch([], [features, bands], row, column)
            here = bands.at(row).moved_to(0, column)
            for word, opening in groups_of(gates, window(features.moved_to(row, 0, column), (0,))):
                words = [here[word + n, 0] for n in range(len(opening) // 4)]
                values = [x - SIGNED_ZERO for x in unpacked(words)]
                shares = (
                    clamped((_energy(x, 127) - FEATURE_ZERO) * weight + gate, 0, 1)
                    for x, gate in zip(values, opening, strict=True)
                )
                _put(
                    here,
                    word,
                    [x * share + SIGNED_ZERO for x, share in zip(values, shares, strict=True)],
                )


@kernel
def conclude(
    first: Value,
    end: Value,
    synthesis: Layer,
    heads: Layer,
    features: Buffer,
    noise: Buffer,
    noisy: Picture,
    new: Memory,
) -> None:
    """`heads` gives the temporal gates, the hidden channels and the shifts of the means."""
    spatial, decisions = scratch(BLOCK_CHANNELS, LANES), scratch(BLOCK_CHANNELS + 8, LANES)
    for row in span(first, end):
        for column in span(0, features.shape[2], LANES):
            _prefetch([noisy, new.picture], [features, noise], row, column)
            for layer, grid, steps, out in (
                (synthesis, noise, (-1, 0), spatial),
                (heads, features, (0,), decisions),
            ):
                for word, values in groups_of(layer, window(grid.moved_to(row, 0, column), steps)):
                    for number, value in enumerate(values):
                        out[4 * word + number, 0] = value
            extras = [
                clamped(decisions[BLOCK_CHANNELS + n, 0], -1, 1) for n in range(HIDDEN_CHANNELS + 3)
            ]
            new.hidden.put_dealt(row, HIDDEN_CHANNELS * column, extras[:HIDDEN_CHANNELS])
            blocks, changes = _blocks(noisy, row, column), []
            for number, mismatch in enumerate(_mismatch(_blocks(new.picture, row, column), blocks)):
                own = spatial[number, 0]
                if number < 3:
                    own += extras[HIDDEN_CHANNELS + number] * LARGEST_SHIFT
                changes.append(own + (mismatch - own) * clamped(decisions[number, 0], 0, 1))
            changes = _product(ACROSS.T, _product(DOWN.T * LEVELS_PER_UNIT**2, changes))
            blocks = [a + b for a, b in zip(blocks, changes, strict=True)]
            for line in range(4):
                new.picture.luma.put_dealt(4 * row + line, 4 * column, blocks[4 * line :][:4])
            for line in range(2):
                new.picture.chroma.put_dealt(
                    2 * row + line, 4 * column, blocks[16 + 4 * line :][:4]
                )

"""`Context`, the U-Net, on grids of bytes."""

from collections.abc import Callable
from itertools import product

import torch
from torch import Tensor

from streamdenoise.kernels.memory import Buffer, span
from streamdenoise.kernels.processor import LANES
from streamdenoise.kernels.running import kernel
from streamdenoise.kernels.values import Value, constant, where
from streamdenoise.models.byte_conv import (
    Layer,
    groups_of,
    layer_of,
    packed,
    prefetch_words,
    unpacked,
    window,
)
from streamdenoise.models.gating import LOWEST_FEATURE, STEP, Context

# The byte that stands for zero in a feature.
FEATURE_ZERO = round(-LOWEST_FEATURE / STEP)
FEATURE = (STEP, FEATURE_ZERO)


def grid_of(rows: int, channels: int, columns: int, zero: int) -> Tensor:
    """Inside a border of the byte `zero`, wide enough for kernels to run on into."""
    # An odd number of cache lines to a row keeps neighbouring words from evicting each other.
    width = (columns // 16 + 4 | 1) * 16
    whole = torch.full((rows + 2, channels // 4, 4 * width), zero, dtype=torch.uint8)
    return whole.view(torch.int32)[1:-1, :, 16 : 16 + columns]


class ByteContext:
    def __init__(self, context: Context, rows: int, columns: int) -> None:
        rows, columns, up = rows // 2, columns // 2, context.up
        self._down = layer_of(context.down.weight, context.down.bias, FEATURE, FEATURE)
        self._before, self._after = (
            layer_of(layer.weight, layer.bias, FEATURE, (STEP, 0))
            for layer in (context.before, context.after)
        )
        self._inner = ByteContext(context.inner, rows, columns) if context.inner else None
        self._grids = [grid_of(rows, up.in_channels, columns, FEATURE_ZERO) for _ in range(2)]
        # A 1x1 layer for each line of the result, whose words go to the left and right in turn.
        weight = up.weight.unflatten(1, (-1, 4)).permute(3, 1, 4, 2, 0).flatten(1, 3)
        bias = torch.as_tensor(up.bias).view(-1, 1, 4).expand(-1, 2, -1).flatten()
        self._up = [layer_of(line[..., None, None], bias, FEATURE, (STEP, 0)) for line in weight]

    def __call__(self, features: Tensor) -> None:
        """In place."""
        one, two = self._grids
        _halve(len(one), self._down, features, one)
        _add_surroundings(len(one), self._before, one, two)
        if self._inner:
            self._inner(two)
        _add_surroundings(len(one), self._after, two, one)
        for line, layer in enumerate(self._up):
            _add_detail(len(one), layer, one, features[line::2])


def _words(channels: list[Value], column: Value, columns: Value) -> list[Value]:
    """Those past the last column are zero, as the border must stay."""
    is_inside = column + constant(range(LANES)) < columns
    return [where(is_inside, word, FEATURE_ZERO * 0x01010101) for word in packed(channels)]


def _put(grid: Buffer, row: Value, first_word: Value, column: Value, channels: list[Value]) -> None:
    for number, word in enumerate(_words(channels, column, grid.shape[2])):
        grid[row, first_word + number, column] = word


def _pairs(here: Buffer) -> Callable[[Value], list[Value]]:
    """The taps of a 2x2 window that moves two places at a time."""
    return lambda word: [*here.at(0).dealt(word, 0, 2), *here.at(1).dealt(word, 0, 2)]


@kernel
def _halve(first: Value, end: Value, layer: Layer, fine: Buffer, out: Buffer) -> None:
    for row in span(first, end):
        for column in span(0, out.shape[2], LANES):
            for below, beside in product((2, 3), (0, LANES)):
                prefetch_words(fine, 2 * row + below, 2 * column + beside)
            for word, values in groups_of(layer, _pairs(fine.moved_to(2 * row, 0, 2 * column))):
                _put(out, row, word, column, values)


@kernel
def _add_surroundings(first: Value, end: Value, layer: Layer, grid: Buffer, out: Buffer) -> None:
    for row in span(first, end):
        for column in span(0, out.shape[2], LANES):
            here = grid.moved_to(row, 0, column)
            for word, values in groups_of(layer, window(here, (-1, 0, 1))):
                own = unpacked([here[0, word + n] for n in range(len(values) // 4)])
                _put(out, row, word, column, [a + b for a, b in zip(values, own, strict=True)])


@kernel
def _add_detail(first: Value, end: Value, layer: Layer, coarse: Buffer, fine: Buffer) -> None:
    for row in span(first, end):
        for column in span(0, coarse.shape[2], LANES):
            for beside in (0, LANES):
                prefetch_words(fine, row + 1, 2 * column + beside)
            for word, values in groups_of(layer, window(coarse.moved_to(row, 0, column), (0,))):
                for pair in range(len(values) // 8):
                    place, line = ((word >> 1) + pair, 2 * column), fine.at(row)
                    own = unpacked(line.dealt(*place, 2))
                    sums = [a + b for a, b in zip(values[8 * pair :], own, strict=False)]
                    line.put_dealt(*place, _words(sums, column, coarse.shape[2]))

"""Channels of blocks, laid out for kernels: a vector holds the same thing for a run of blocks.

A grid is (rows, channels, columns) of float32, or (rows, words, columns) with four channels of
bytes to a word. It has a border of zeros, which windows reach into.
"""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from streamdenoise.kernels.memory import Buffer, Index, scratch, span
from streamdenoise.kernels.processor import LANES
from streamdenoise.kernels.values import Value, constant, where
from streamdenoise.models.compiled.instructions import packed, unpacked
from streamdenoise.models.gating import LOWEST_FEATURE, STEP

# The bytes that stand for zero, in features and in signed values.
FEATURE_ZERO, SIGNED_ZERO = round(-LOWEST_FEATURE / STEP), 128
BORDER_ROWS, BORDER_COLUMNS = 2, 16

# Gives one word, or one channel of floats, at each place of a window, row by row.
Taps = Callable[[Value], Sequence[Value]]


def grid_of(rows: int, channels: int, columns: int, zero: int | None = None) -> Tensor:
    """Of bytes in which `zero` stands for that, or else of floats."""
    # An odd number of cache lines to a row keeps neighbouring words from evicting each other.
    height, width = rows + 2 * BORDER_ROWS, (columns // 16 + 4 | 1) * 16
    if zero is None:
        whole = torch.zeros(height, channels, width)
    else:
        whole = torch.full((height, channels // 4, 4 * width), zero, dtype=torch.uint8)
        whole = whole.view(torch.int32)
    return whole[BORDER_ROWS:-BORDER_ROWS, :, BORDER_COLUMNS : BORDER_COLUMNS + columns]


def runs_of(grid: Buffer, first: Value, end: Value) -> Iterator[tuple[Value, Value]]:
    """A loop over the row and column of each run in these rows."""
    for row in span(first, end):
        for column in span(0, grid.shape[2], LANES):
            yield row, column


class Run:
    """One run of a grid's blocks. Bytes are read and written as floats from 0 to 255."""

    def __init__(self, grid: Buffer, row: Index = 0, column: Index = 0) -> None:
        self._here, self._row, self._column = grid.moved_to(row, 0, column), row, column
        self._in_bytes = grid.dtype == torch.int32

    @classmethod
    def spare(cls, channels: int, *, in_bytes: bool = False) -> "Run":
        if in_bytes:
            return cls(scratch(1, channels // 4, LANES, dtype=torch.int32))
        return cls(scratch(1, channels, LANES))

    def get(self, first: Index, count: int) -> list[Value]:
        if self._in_bytes:
            return unpacked([self._here[0, (first >> 2) + n] for n in range(count // 4)])
        return [self._here[0, first + n] for n in range(count)]

    def put(self, first: Index, channels: Sequence[Value]) -> None:
        for number, vector in enumerate(packed(channels) if self._in_bytes else channels):
            self._here[0, (first >> 2 if self._in_bytes else first) + number] = vector

    def copy(self, other: "Run", channels: int) -> None:
        """Its first ones, which are bytes."""
        for word in range(channels // 4):
            self._here[0, word] = other._here[0, word]

    def put_features(self, first: Index, channels: Sequence[Value]) -> None:
        """As `put`, for a run that may pass the last column."""
        for number, word in enumerate(self.feature_words(channels)):
            self._here[0, (first >> 2) + number] = word

    def feature_words(self, channels: Sequence[Value]) -> list[Value]:
        """Those past the last column are zero, as the border must stay."""
        return [self.inside(word, FEATURE_ZERO * 0x01010101) for word in packed(channels)]

    def inside(self, value: Value, otherwise: int = 0, before: int = 0, after: int = 0) -> Value:
        """`value` for the blocks that have so many others before them and after, each way."""
        (rows, _, columns), x = self._here.shape, constant(range(LANES)) + self._column
        y = constant(0) + self._row
        is_inside = (x >= before) & (x < columns - after) & (y >= before) & (y < rows - after)
        return where(is_inside, value, otherwise)

    def window(self, *steps: int) -> Taps:
        """A square one, whose places lie these steps off each way."""
        places = [(y, x) for y in steps or [0] for x in steps or [0]]
        return lambda word: [self._here.moved_to(y, word)[0, 0, x] for y, x in places]

    def prefetch(self, below: int = 1) -> None:
        """The run so many rows down. A processor does not foresee so many short streams."""
        for word in span(0, self._here.shape[1]):
            self._here.prefetch(below, word)

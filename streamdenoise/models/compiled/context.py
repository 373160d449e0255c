"""`Context`, the U-Net, on grids of bytes."""

from collections.abc import Iterator
from itertools import product

import torch
from torch import Tensor

from streamdenoise.kernels.memory import Buffer
from streamdenoise.kernels.processor import LANES
from streamdenoise.kernels.running import kernel
from streamdenoise.kernels.values import Value
from streamdenoise.models.compiled.convolution import (
    FEATURE,
    IN_STEPS,
    Layer,
    byte_layer,
    groups_of,
    layer_of,
)
from streamdenoise.models.compiled.grids import FEATURE_ZERO, Run, Taps, grid_of, runs_of
from streamdenoise.models.compiled.instructions import unpacked
from streamdenoise.models.gating import Context


class CompiledContext:
    def __init__(self, context: Context, rows: int, columns: int) -> None:
        rows, columns, up = rows // 2, columns // 2, context.up
        self._down = layer_of(context.down, FEATURE)
        self._before, self._after = (layer_of(x, IN_STEPS) for x in (context.before, context.after))
        self._inner = CompiledContext(context.inner, rows, columns) if context.inner else None
        self._grids = [grid_of(rows, up.in_channels, columns, FEATURE_ZERO) for _ in range(2)]
        # A 1x1 layer for each line of the result, whose words go to the left and right in turn.
        weight = up.weight.unflatten(1, (-1, 4)).permute(3, 1, 4, 2, 0).flatten(1, 3)
        bias = torch.as_tensor(up.bias).view(-1, 1, 4).expand(-1, 2, -1).flatten()
        self._up = [byte_layer(line[..., None, None], bias, FEATURE, IN_STEPS) for line in weight]

    def __call__(self, features: Tensor) -> None:
        """In place."""
        one, two = self._grids
        _halve(len(one), self._down, features, one)
        add_surroundings(len(one), self._before, one, two)
        if self._inner:
            self._inner(two)
        add_surroundings(len(one), self._after, two, one)
        for line, layer in enumerate(self._up):
            _add_detail(len(one), layer, one, features[line::2])


def with_surroundings(layer: Layer, run: Run) -> Iterator[tuple[Value, list[Value]]]:
    """As `groups_of`, for a 3x3 layer that adds to its input."""
    for channel, values in groups_of(layer, run.window(-1, 0, 1)):
        yield channel, [a + b for a, b in zip(values, run.get(channel, layer.size), strict=True)]


@kernel
def add_surroundings(first: Value, end: Value, layer: Layer, grid: Buffer, out: Buffer) -> None:
    for place in runs_of(out, first, end):
        for channel, values in with_surroundings(layer, Run(grid, *place)):
            Run(out, *place).put_features(channel, values)


def _pairs(here: Buffer) -> Taps:
    """A 2x2 window that moves two places at a time."""
    return lambda word: [*here.at(0).dealt(word, 0, 2), *here.at(1).dealt(word, 0, 2)]


@kernel
def _halve(first: Value, end: Value, layer: Layer, fine: Buffer, out: Buffer) -> None:
    for row, column in runs_of(out, first, end):
        for below, beside in product((2, 3), (0, LANES)):
            Run(fine, 2 * row, 2 * column + beside).prefetch(below)
        for channel, values in groups_of(layer, _pairs(fine.moved_to(2 * row, 0, 2 * column))):
            Run(out, row, column).put_features(channel, values)


@kernel
def _add_detail(first: Value, end: Value, layer: Layer, coarse: Buffer, fine: Buffer) -> None:
    for row, column in runs_of(coarse, first, end):
        for beside in (0, LANES):
            Run(fine, row, 2 * column + beside).prefetch()
        run, line = Run(coarse, row, column), fine.at(row)
        for channel, values in groups_of(layer, run.window()):
            for start in range(0, layer.size, 8):
                place = ((channel + start) >> 3, 2 * column)
                pairs = zip(values[start : start + 8], unpacked(line.dealt(*place, 2)), strict=True)
                line.put_dealt(*place, run.feature_words([a + b for a, b in pairs]))

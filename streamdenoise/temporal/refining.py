"""Rough flow made exact, by Lucas-Kanade steps on blocks of 4x4 pixels.

Each block states what it knows as five numbers, its fit, and pools them with its neighbours'.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from streamdenoise.kernels.memory import Buffer, runs, span
from streamdenoise.kernels.moving import (
    LUMA,
    blocks_at,
    flow_at,
    moved_blocks,
    prefetch_below,
    suits_kernels,
)
from streamdenoise.kernels.processor import LANES
from streamdenoise.kernels.running import flow_rows, kernel, rows_of
from streamdenoise.kernels.values import Value, clamped, constant, total, where
from streamdenoise.temporal.warp import warp_with_kornia

# A block's flow is held where it was by this share of its squared mismatch, plus this much.
CAUTION, LEAST_CAUTION = 0.05, 0.16
# A block counts for less the worse it matches, once its squared mismatch is past about this.
SLIGHT_MISMATCH = 256
# Neighbours count by these weights each way, and half as much if their flow is this far off.
WINDOW, DOUBTFUL_PIXELS = (1, 2, 3, 4, 3, 2, 1), 0.7
REACH = len(WINDOW) // 2
# The fit, and then the flow in pixels.
FIT, FIT_AND_FLOW = 5, 7

Number = TypeVar("Number", Tensor, Value)


def refined(flow: Tensor, luma: Tensor, other: Tensor) -> Tensor:
    """A better flow for each block of `luma` to `other`, which is best the cleaner picture.

    It mends an error of about a pixel. Shapes and units are those of `warp`.
    """
    if not suits_kernels(flow):
        return refined_in_torch(flow, luma, other)
    result, (rows, columns) = torch.empty(flow.shape), flow.shape[1:3]
    assert luma.shape[2:] == (4 * rows, 4 * columns)
    fits, spare = (torch.empty(rows, FIT_AND_FLOW, columns + more) for more in (0, 2 * LANES))
    for start, one, two, target in zip(flow_rows(flow), luma, other, result, strict=True):
        _fit_across(rows, rows_of(one), rows_of(two), start, spare, fits)
        _solve_down(rows, fits, target.flatten(1))
    return result


@torch.no_grad()
def refined_in_torch(flow: Tensor, luma: Tensor, other: Tensor) -> Tensor:
    def blocks(plane: Tensor) -> Tensor:
        return plane[:, 0].unfold(1, 4, 4).unfold(2, 4, 4)

    moved = blocks(warp_with_kornia(other, flow, bicubic=True, in_blocks=True))
    down, across = torch.gradient(moved, dim=(3, 4))
    sums = [(a * b).sum((3, 4)) for a, b in _factors(across, down, blocks(luma) - moved)]
    height, width = luma.shape[2:]
    fits = torch.stack(_fit(sums, flow[..., 0] * width, flow[..., 1] * height))
    for side, padding in ((3, [REACH] * 2), (2, [0, 0, REACH, REACH])):
        around = functional.pad(fits, padding).unfold(side, len(WINDOW), 1)
        likeness = _likeness(around.unbind(), fits[..., None].unbind())
        weights = torch.stack([likeness[..., n] * share for n, share in enumerate(WINDOW)], -1)
        fits = torch.cat([(around[:FIT] * weights).sum(-1), fits[FIT:]])
    return torch.stack(_solved(fits.unbind(), width, height), 3)


def _factors(across: Any, down: Any, error: Any) -> list[tuple[Any, Any]]:
    return [
        (across, across),
        (across, down),
        (down, down),
        (across, error),
        (down, error),
        (error, error),
    ]


def _fit(sums: Sequence[Number], x: Number, y: Number) -> list[Number]:
    xx, xy, yy, to_x, to_y, square = sums
    stay, doubt = square * CAUTION + LEAST_CAUTION, (square + SLIGHT_MISMATCH).sqrt()
    xx, yy = xx + stay, yy + stay
    to_x, to_y = to_x + xx * x + xy * y, to_y + xy * x + yy * y
    return [xx / doubt, xy / doubt, yy / doubt, to_x / doubt, to_y / doubt, x, y]


def _likeness(theirs: Sequence[Number], own: Sequence[Number]) -> Number:
    """It keeps the edge of a moving thing sharp."""
    x, y = theirs[FIT] - own[FIT], theirs[FIT + 1] - own[FIT + 1]
    return 1 / (x * x + y * y + DOUBTFUL_PIXELS**2)


def _solved(fit: Sequence[Number], width: Any, height: Any) -> list[Number]:
    xx, xy, yy, to_x, to_y = fit[:FIT]
    size = xx * yy - xy * xy
    return [(yy * to_x - xy * to_y) / (size * width), (xx * to_y - xy * to_x) / (size * height)]


def _slopes(values: Sequence[Value]) -> list[Value]:
    a, b, c, d = values
    return [b - a, (c - a) * 0.5, (d - b) * 0.5, d - c]


def _pooled(around: Sequence[Sequence[Value]], shares: Sequence[Any]) -> list[Value]:
    own = around[REACH]
    weights = [_likeness(fit, own) * share for fit, share in zip(around, shares, strict=True)]
    sums = (total(fit[n] * w for fit, w in zip(around, weights, strict=True)) for n in range(FIT))
    return [*sums, *own[FIT:]]


@kernel
def _fit_across(
    first: Value, end: Value, luma: Buffer, other: Buffer, flow: Buffer, spare: Buffer, fits: Buffer
) -> None:
    columns, own = fits.shape[2], spare.at(first).moved_to(0, LANES)
    for part in range(FIT_AND_FLOW):
        own[part, -LANES] = own[part, columns] = constant([0.0] * LANES)
    for row in span(first, end):
        for column in runs(columns):
            prefetch_below(luma, LUMA, row, column)
            prefetch_below(other, LUMA, row + 1, column)
            x, y = flow_at(flow, row, column)
            moved = moved_blocks(other, LUMA, (x, y), row, column)
            error = [a - b for a, b in zip(blocks_at(luma, LUMA, row, column), moved, strict=True)]
            across = [slope for top in range(0, 16, 4) for slope in _slopes(moved[top : top + 4])]
            downs = zip(*(_slopes(moved[left::4]) for left in range(4)), strict=True)
            factors = _factors(across, [slope for line in downs for slope in line], error)
            sums = [total(a * b for a, b in zip(*pair, strict=True)) for pair in factors]
            for part, value in enumerate(_fit(sums, x * luma.shape[1], y * luma.shape[0])):
                own[part, column] = value
        for column in runs(columns):
            here, steps = own.moved_to(0, column), range(-REACH, REACH + 1)
            around = [[here[part, step] for part in range(FIT_AND_FLOW)] for step in steps]
            for part, value in enumerate(_pooled(around, WINDOW)):
                fits[row, part, column] = value


@kernel
def _solve_down(first: Value, end: Value, fits: Buffer, out: Buffer) -> None:
    rows, _, columns = fits.shape
    for row in span(first, end):
        places = [row + step for step in range(-REACH, REACH + 1)]
        shares = [
            where((y >= 0) & (y < rows), float(w), 0) for y, w in zip(places, WINDOW, strict=True)
        ]
        for column in runs(columns):
            lines = (fits.at(clamped(y, 0, rows - 1)).moved_to(0, column) for y in places)
            around = [[line[part, 0] for part in range(FIT_AND_FLOW)] for line in lines]
            out.put_dealt(row, 2 * column, _solved(_pooled(around, shares), 4 * columns, 4 * rows))

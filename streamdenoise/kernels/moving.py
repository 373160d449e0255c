"""Blocks fetched from where their flow points, as `temporal.warp` does it for whole planes.

Planes and flows are rows of interleaved samples. Flow is in fractions of the picture. Blocks go in
runs of `LANES`, so a plane must be that many blocks wide.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from streamdenoise.kernels.memory import Buffer, Index, Variable, branches, runs, scratch, span
from streamdenoise.kernels.processor import LANES
from streamdenoise.kernels.running import kernel
from streamdenoise.kernels.values import Value, clamped, constant, picked, total

# Keeps any flow, even NaN, to whole numbers that cannot overflow.
FURTHEST = 1e6
# So many values are read from each row that a block comes from.
PATCH_WIDTH = 8
# In float32 values.
CACHE_LINE = 16


class Layout(NamedTuple):
    """A block's side in samples, and the channels of each."""

    side: int
    channels: int

    @property
    def width(self) -> int:
        return self.side * self.channels


LUMA, CHROMA, FOUR_CHANNELS = Layout(4, 1), Layout(2, 2), Layout(1, 4)


def suits_kernels(flow: Tensor) -> bool:
    """`flow` is (batch, rows, columns, 2)."""
    return flow.is_cpu and flow.shape[2] >= LANES


def blocks_at(plane: Buffer, layout: Layout, row: Index, column: Index) -> list[Value]:
    """A run of blocks, with a vector for each of a block's values."""
    lines = (layout.side * row + line for line in range(layout.side))
    return [x for line in lines for x in plane.dealt(line, layout.width * column, layout.width)]


def prefetch_below(plane: Buffer, layout: Layout, row: Value, column: Value) -> None:
    """The run in the next row of blocks. A processor does not foresee so many short streams."""
    corner = plane.moved_to(layout.side * (row + 1), layout.width * column)
    for line, start in product(range(layout.side), range(0, layout.width * LANES, CACHE_LINE)):
        corner.prefetch(line, start)


def flow_at(flow: Buffer, row: Index, column: Index) -> list[Value]:
    return flow.dealt(row, 2 * column, 2)


def moved_blocks(
    plane: Buffer, layout: Layout, flow: Sequence[Value], row: Value, column: Value
) -> list[Value]:
    """As `blocks_at`, from where the flow points."""
    lines = scratch(layout.side, 4 * LANES)
    for block, line, values in moved_lines(plane, layout, flow, row, column):
        lines[line, 4 * block] = values
    return blocks_at(lines, layout, 0, 0)


def move_into(
    target: Buffer, plane: Buffer, layout: Layout, flow: Sequence[Value], row: Value, column: Value
) -> None:
    corner = target.moved_to(layout.side * row, 4 * column)
    for block, line, values in moved_lines(plane, layout, flow, row, column):
        corner[line, 4 * block] = values


def moved_lines(
    plane: Buffer, layout: Layout, flow: Sequence[Value], row: Value, column: Value
) -> Iterator[tuple[Value, int, Value]]:
    """Each line of each block of a run. Luma is bicubic, and the rest bilinear."""
    taps, shift = 4 if layout == LUMA else 2, layout.channels.bit_length() - 1
    sizes = plane.shape[1] >> shift, plane.shape[0]
    corners, weights = scratch(2, LANES, dtype=torch.int32), scratch(2, taps, LANES)
    for axis, own in enumerate((column + constant(range(LANES)), row)):
        offset = clamped(flow[axis] * sizes[axis], -FURTHEST, FURTHEST)
        whole = offset.floor()
        corners[axis, 0] = whole.rounded() + own * layout.side - (taps // 2 - 1)
        for tap, weight in enumerate(_weights(offset - whole, taps)):
            weights[axis, tap, 0] = weight
    for block in span(0, LANES):
        x, y = corners.number(0, block), corners.number(1, block)
        across, down = ([weights.number(n, tap, block) for tap in range(taps)] for n in (0, 1))
        lines = _patch(plane, shift, x, y, layout.side + taps - 1)
        moved = _interpolated(lines, layout, across, down)
        for line in range(layout.side):
            yield block, line, picked(range(4 * line, 4 * line + 4), moved)


def _interpolated(
    lines: list[Value], layout: Layout, across: list[Value], down: list[Value]
) -> Value:
    """Down with two lines to a vector, and then across with the whole block in one."""
    count = min(layout.side, 2)
    tops = range(len(lines) - count + 1)
    joined = [picked(range(count * PATCH_WIDTH), *lines[top : top + count]) for top in tops]
    parts = [
        total(joined[top + tap] * weight for tap, weight in enumerate(down))
        for top in range(0, layout.side, count)
    ]
    places = [PATCH_WIDTH * line + x for line in range(layout.side) for x in range(4)]
    return total(
        picked([x + tap * layout.channels for x in places], *parts) * weight
        for tap, weight in enumerate(across)
    )


def _weights(past: Value, taps: int) -> list[Value]:
    """For four taps, Keys's kernel with a = -0.75, which OpenCV and torch use too."""
    short = 1 - past
    if taps == 2:
        return [short, past]
    outer = past * short * -0.75
    near, far = ((x * 1.25 - 2.25) * x * x + 1 for x in (past, short))
    return [outer * short, near, far, outer * past]


def _patch(plane: Buffer, shift: int, x: Value, y: Value, height: int) -> list[Value]:
    """Lines of a plane with 2**shift channels, whose edges repeat."""
    rows, width = plane.shape
    left = x * (1 << shift)
    is_outside = (x < 0) | (y < 0) | (left > width - PATCH_WIDTH) | (y > rows - height)
    lines = [Variable(constant([0.0] * PATCH_WIDTH)) for _ in range(height)]
    with branches(is_outside) as (seldom, usually):
        with seldom:
            patch = scratch(height, PATCH_WIDTH)
            for line in span(0, height):
                source = plane.at(clamped(y + line, 0, rows - 1))
                for index in span(0, PATCH_WIDTH):
                    sample = clamped(x + (index >> shift), 0, (width >> shift) - 1)
                    channel = index & (1 << shift) - 1
                    patch[line, index] = source.number(sample * (1 << shift) + channel)
            for number, kept in enumerate(lines):
                kept.value = patch.load((number, 0), PATCH_WIDTH)
        with usually:
            corner = plane.moved_to(y, left)
            for number, kept in enumerate(lines):
                kept.value = corner.load((number, 0), PATCH_WIDTH)
    return [kept.value for kept in lines]


@kernel
def move_blocks(
    first: Value, end: Value, luma: Buffer, chroma: Buffer, flow: Buffer, out: Buffer
) -> None:
    """`out` is (rows, columns, 24)."""
    for row in span(first, end):
        for column in runs(out.shape[1]):
            vectors = flow_at(flow, row, column)
            for plane, layout, start in ((luma, LUMA, 0), (chroma, CHROMA, 16)):
                for block, line, values in moved_lines(plane, layout, vectors, row, column):
                    out.at(row, column + block)[start + 4 * line] = values


@kernel
def move_plane(first: Value, end: Value, plane: Buffer, flow: Buffer, out: Buffer) -> None:
    for row in span(first, end):
        for column in runs(flow.shape[1] >> 1):
            move_into(out, plane, LUMA, flow_at(flow, row, column), row, column)

"""Blocks fetched from where their flow points, as `temporal.warp` does it for whole planes.

A block is addressed by its row and column, and its flow is in fractions of the picture.
"""

from typing import Any

import numpy as np
from numba import float32

from streamdenoise.kernels.lanes import lane, lanes_of, load, picker, store
from streamdenoise.kernels.running import kernel, part

Array = np.ndarray

join16, join24 = picker(range(16)), picker(range(24))
# From four rows of eight samples, the 4x4 that starts at each of the first four columns.
from0, from1, from2, from3 = (
    picker(8 * row + column + start for row in range(4) for column in range(4))
    for start in range(4)
)
row0, row1, row2, row3 = (picker(range(4 * row, 4 * row + 4)) for row in range(4))
front4, middle4, back4 = (picker(range(start, start + 4)) for start in (0, 2, 4))
join8, shifted_in = picker(range(8)), picker(range(1, 9))
# Keeps any flow, even NaN, to whole numbers that cannot overflow.
FURTHEST = np.float32(1e6)
NOTHING = (0.0,) * 8


@part
def luma_at(luma: Array, row: int, column: int) -> Any:
    top, left = 4 * row, 4 * column
    return join16(
        (
            load(luma, (top, left, 0), 4),
            load(luma, (top + 1, left, 0), 4),
            load(luma, (top + 2, left, 0), 4),
            load(luma, (top + 3, left, 0), 4),
        )
    )


@part
def put_luma(luma: Array, row: int, column: int, block: Any) -> None:
    store(luma, (4 * row, 4 * column, 0), row0(block))
    store(luma, (4 * row + 1, 4 * column, 0), row1(block))
    store(luma, (4 * row + 2, 4 * column, 0), row2(block))
    store(luma, (4 * row + 3, 4 * column, 0), row3(block))


@part
def block_at(luma: Array, chroma: Array, row: int, column: int) -> Any:
    upper, lower = (2 * row, 2 * column, 0), (2 * row + 1, 2 * column, 0)
    return join24((luma_at(luma, row, column), load(chroma, upper, 4), load(chroma, lower, 4)))


@part
def _source(plane: Array, flow: Array, row: int, column: int, side: int) -> Any:
    """The sample at the top left of where the block comes from, and how far past it that lies."""
    down = min(FURTHEST, max(-FURTHEST, flow[row, column, 1] * float32(plane.shape[0])))
    across = min(FURTHEST, max(-FURTHEST, flow[row, column, 0] * float32(plane.shape[1])))
    y, x = np.floor(down), np.floor(across)
    return side * row + int(y), side * column + int(x), down - y, across - x


@part
def _sample(plane: Array, y: int, x: int, index: int, shift: int) -> Any:
    return plane[y, min(max(x + (index >> shift), 0), plane.shape[1] - 1), index % (1 << shift)]


@part
def _run(plane: Array, y: int, x: int, shift: int) -> Any:
    """Eight values along a row of a plane with 2**shift channels, whose edges repeat."""
    y = min(max(y, 0), plane.shape[0] - 1)
    if 0 <= x <= plane.shape[1] - (8 >> shift):
        return load(plane, (y, x, 0), 8)
    values = lanes_of(NOTHING)
    for index in range(8):
        values = shifted_in((values, lanes_of((_sample(plane, y, x, index, shift),))))
    return values


@part
def _cubic_weights(past: Any) -> Any:
    """Keys's kernel with a = -0.75, which OpenCV and torch use too."""
    weights = lanes_of((-0.75, 1.25, -1.25, 0.75)) * past + lanes_of((1.5, -2.25, 1.5, -0.75))
    weights = (weights * past + lanes_of((-0.75, 0.0, 0.75, 0.0))) * past
    return lane(weights, 0), lane(weights, 1) + float32(1), lane(weights, 2), lane(weights, 3)


@part
def moved_luma(luma: Array, flow: Array, row: int, column: int) -> Any:
    y, x, down, across = _source(luma, flow, row, column, 4)
    a, b, c, d = _cubic_weights(down)
    r0, r1, r2 = _run(luma, y - 1, x - 1, 0), _run(luma, y, x - 1, 0), _run(luma, y + 1, x - 1, 0)
    r3, r4 = _run(luma, y + 2, x - 1, 0), _run(luma, y + 3, x - 1, 0)
    r5, r6 = _run(luma, y + 4, x - 1, 0), _run(luma, y + 5, x - 1, 0)
    rows = (
        a * r0 + b * r1 + c * r2 + d * r3,
        a * r1 + b * r2 + c * r3 + d * r4,
        a * r2 + b * r3 + c * r4 + d * r5,
        a * r3 + b * r4 + c * r5 + d * r6,
    )
    a, b, c, d = _cubic_weights(across)
    return a * from0(rows) + b * from1(rows) + c * from2(rows) + d * from3(rows)


@part
def moved_block(luma: Array, chroma: Array, flow: Array, row: int, column: int) -> Any:
    y, x, down, across = _source(chroma, flow, row, column, 2)
    r0, r1, r2 = _run(chroma, y, x, 1), _run(chroma, y + 1, x, 1), _run(chroma, y + 2, x, 1)
    upper, lower = r0 + (r1 - r0) * down, r1 + (r2 - r1) * down
    left, right = join8((front4(upper), front4(lower))), join8((middle4(upper), middle4(lower)))
    return join24((moved_luma(luma, flow, row, column), left + (right - left) * across))


@part
def moved_four(plane: Array, flow: Array, row: int, column: int) -> Any:
    """From a plane with four channels for each block."""
    y, x, down, across = _source(plane, flow, row, column, 1)
    upper = _run(plane, y, x, 2)
    pair = upper + (_run(plane, y + 1, x, 2) - upper) * down
    return front4(pair) + (back4(pair) - front4(pair)) * across


@kernel
def move_blocks(first: int, end: int, luma: Array, chroma: Array, flow: Array, out: Array) -> None:
    for row in range(first, end):
        for column in range(flow.shape[1]):
            store(out, (row, column, 0), moved_block(luma, chroma, flow, row, column))


@kernel
def move_plane(first: int, end: int, plane: Array, flow: Array, out: Array) -> None:
    for row in range(first, end):
        for column in range(flow.shape[1]):
            put_luma(out, row, column, moved_luma(plane, flow, row, column))

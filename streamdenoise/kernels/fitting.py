"""The two halves of a Lucas-Kanade step, as `temporal.refining` does them in torch."""

from typing import Any

from numba import float32

from streamdenoise.kernels.lanes import lane, lanes_of, load, picker, store, totals
from streamdenoise.kernels.moving import NOTHING, Array, luma_at, moved_luma
from streamdenoise.kernels.running import kernel

# Each sample's neighbour within the block, or itself at the edge.
to_left, to_right, above, below = (
    picker(
        4 * min(max(row + down, 0), 3) + min(max(column + across, 0), 3)
        for row in range(4)
        for column in range(4)
    )
    for down, across in ((0, -1), (0, 1), (-1, 0), (1, 0))
)
SLOPES_ACROSS, SLOPES_DOWN = (1.0, 0.5, 0.5, 1.0) * 4, (1.0,) * 4 + (0.5,) * 8 + (1.0,) * 4


@kernel
def measure_fit(
    first: int, end: int, luma: Array, other: Array, flow: Array, caution: Any, out: Array
) -> None:
    """`out` has sixteen channels, which first hold the moved block and then its five numbers."""
    for row in range(first, end):
        for column in range(flow.shape[1]):
            store(out, (row, column, 0), moved_luma(other, flow, row, column))
        for column in range(flow.shape[1]):
            moved = load(out, (row, column, 0), 16)
            error = luma_at(luma, row, column) - moved
            across = (to_right(moved) - to_left(moved)) * lanes_of(SLOPES_ACROSS)
            down = (below(moved) - above(moved)) * lanes_of(SLOPES_DOWN)
            x = flow[row, column, 0] * float32(luma.shape[1])
            y = flow[row, column, 1] * float32(luma.shape[0])
            whole, square = error + across * x + down * y, error * error
            slopes = (across * across, across * down, down * down)
            fit = totals(slopes + (across * whole, down * whole, square, square, square))  # noqa: RUF005
            stay = lane(fit, 5) * caution[0] + caution[1]
            store(out, (row, column, 0), fit + lanes_of((1, 0, 1, x, y, 0, 0, 0)) * stay)


@kernel
def solve_fit(first: int, end: int, fits: Array, window: Any, out: Array) -> None:
    rows, columns, _ = fits.shape
    for row in range(first, end):
        # The sums down the columns go in the spare half of each block.
        for column in range(columns):
            fit = lanes_of(NOTHING)
            for step in range(len(window)):
                y = min(max(row + step - len(window) // 2, 0), rows - 1)
                fit = fit + load(fits, (y, column, 0), 8) * window[step]
            store(fits, (row, column, 8), fit)
        for column in range(columns):
            fit = lanes_of(NOTHING)
            for step in range(len(window)):
                x = min(max(column + step - len(window) // 2, 0), columns - 1)
                fit = fit + load(fits, (row, x, 8), 8) * window[step]
            xx, xy, yy = lane(fit, 0), lane(fit, 1), lane(fit, 2)
            to_x, to_y, size = lane(fit, 3), lane(fit, 4), float32(4) * (xx * yy - xy * xy)
            out[row, column, 0] = (yy * to_x - xy * to_y) / (size * float32(columns))
            out[row, column, 1] = (xx * to_y - xy * to_x) / (size * float32(rows))

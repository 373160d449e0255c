"""RGB to the canvases and back in a few passes, as `View` and `with_fine_detail` do it in torch.

Kernels take two rows and sixteen columns at a time. Chroma is held as pairs of U and V, one vector
for the even columns and one for the odd.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from streamdenoise.denoisers.chroma import (
    DETAIL_WINDOW,
    FAINTEST_DETAIL,
    NOISE_MARGIN,
    NOISE_WINDOW,
)
from streamdenoise.frames import FrameFormat, Planes
from streamdenoise.kernels.lanes import clamped, load, picker, store
from streamdenoise.kernels.moving import Array
from streamdenoise.kernels.running import array_of, kernel, part, tensor_of
from streamdenoise.models.stream import MARGIN
from streamdenoise.temporal.resampling import local_mean

RUN = 16
even_pairs, odd_pairs = (
    picker(column + plane for column in range(parity, RUN, 2) for plane in (0, RUN))
    for parity in (0, 1)
)
u_of, v_of = (picker(x // 2 * 2 + x % 2 * RUN + which for x in range(RUN)) for which in (0, 1))


def suits_kernels(frame_format: FrameFormat, device: torch.device) -> bool:
    width, height = frame_format.width, frame_format.height
    is_even = width >= RUN and not width % 2 and not height % 2
    fills_its_type = frame_format.depth in (None, 8, 16)
    return device.type == "cpu" and frame_format.layout == "rgb" and is_even and fills_its_type


def fill_canvases(planes: Planes, to_yuv: np.ndarray, luma: Tensor, chroma: Tensor) -> None:
    """`to_yuv` goes from the planes' own samples to levels. The margins are left alone."""
    canvases = array_of(luma[0]), array_of(chroma[0])
    _fill(len(planes[0]) // 2, _arrays(planes), to_yuv.astype(np.float32), *canvases)


def restored(
    planes: Planes, matrices: tuple[np.ndarray, ...], coarse: Tensor, luma: Tensor, chroma: Tensor
) -> Planes:
    """From the whole canvases of the `coarse` chroma and of the result."""
    rgb, (to_yuv, to_rgb) = _arrays(planes), (matrix.astype(np.float32) for matrix in matrices)
    before, after = array_of(coarse[0]), array_of(chroma[0])
    rows, columns = (side // 2 for side in planes[0].shape)
    noise, detail = np.empty((2, rows, columns, 2), np.float32)
    _measure(rows, rgb, to_yuv, before, after, noise, detail)
    powers = (
        array_of(local_mean(tensor_of(power), window)[0])
        for power, window in ((noise, NOISE_WINDOW), (detail, DETAIL_WINDOW))
    )
    result = tuple(map(np.empty_like, rgb))
    _restore(rows, rgb, to_yuv, to_rgb, before, after, array_of(luma[0]), *powers, result)
    return tuple(torch.from_numpy(plane[..., 0]) for plane in result)


def _arrays(planes: Planes) -> tuple[np.ndarray, ...]:
    return tuple(array_of(plane[None]) for plane in planes)


@part
def _mixed(matrix: Array, row: int, first: Any, second: Any, third: Any) -> Any:
    return (
        first * matrix[row, 0] + second * matrix[row, 1] + third * matrix[row, 2] + matrix[row, 3]
    )


@part
def _yuv(rgb: Any, to_yuv: Array, y: int, x: int) -> Any:
    r, g, b = (
        load(rgb[0], (y, x, 0), RUN),
        load(rgb[1], (y, x, 0), RUN),
        load(rgb[2], (y, x, 0), RUN),
    )
    chroma = _mixed(to_yuv, 1, r, g, b), _mixed(to_yuv, 2, r, g, b)
    return _mixed(to_yuv, 0, r, g, b), even_pairs(chroma), odd_pairs(chroma)


@part
def _in_canvas(y: int, x: int) -> Any:
    return (y + MARGIN) // 2, (x + MARGIN) // 2, 0


@part
def _between_rows(canvas: Array, y: int, x: int) -> Any:
    nearest, other = _in_canvas(y, x), _in_canvas(y - 1 + y % 2 * 2, x)
    return load(canvas, nearest, RUN) * 0.75 + load(canvas, other, RUN) * 0.25


@part
def _doubled(canvas: Array, y: int, x: int) -> Any:
    own = _between_rows(canvas, y, x) * 0.75
    left, right = _between_rows(canvas, y, x - 2), _between_rows(canvas, y, x + 2)
    return own + left * 0.25, own + right * 0.25


@part
def _detail(rgb: Any, to_yuv: Array, coarse: Array, y: int, x: int) -> Any:
    (_, even, odd), smooth = _yuv(rgb, to_yuv, y, x), _doubled(coarse, y, x)
    return even - smooth[0], odd - smooth[1]


@kernel
def _fill(first: int, end: int, rgb: Any, to_yuv: Array, luma: Array, chroma: Array) -> None:
    width = rgb[0].shape[1]
    for y in range(2 * first, 2 * end, 2):
        for start in range(0, width, RUN):
            x = min(start, width - RUN)
            upper, lower = _yuv(rgb, to_yuv, y, x), _yuv(rgb, to_yuv, y + 1, x)
            store(luma, (y + MARGIN, x + MARGIN, 0), upper[0])
            store(luma, (y + MARGIN + 1, x + MARGIN, 0), lower[0])
            store(chroma, _in_canvas(y, x), (upper[1] + upper[2] + lower[1] + lower[2]) * 0.25)


@kernel
def _measure(
    first: int,
    end: int,
    rgb: Any,
    to_yuv: Array,
    coarse: Array,
    cleaned: Array,
    noise: Array,
    detail: Array,
) -> None:
    width = rgb[0].shape[1]
    for y in range(2 * first, 2 * end, 2):
        for start in range(0, width, RUN):
            x = min(start, width - RUN)
            removed = load(coarse, _in_canvas(y, x), RUN) - load(cleaned, _in_canvas(y, x), RUN)
            store(noise, (y // 2, x // 2, 0), removed * removed * (3 * NOISE_MARGIN))
            (a, b), (c, d) = (
                _detail(rgb, to_yuv, coarse, y, x),
                _detail(rgb, to_yuv, coarse, y + 1, x),
            )
            store(detail, (y // 2, x // 2, 0), (a * a + b * b + c * c + d * d) * 0.25)


@kernel
def _restore(
    first: int,
    end: int,
    rgb: Any,
    to_yuv: Array,
    to_rgb: Array,
    coarse: Array,
    cleaned: Array,
    luma: Array,
    noise: Array,
    detail: Array,
    result: Any,
) -> None:
    width = rgb[0].shape[1]
    for y in range(2 * first, 2 * end):
        for start in range(0, width, RUN):
            x = min(start, width - RUN)
            half = (y // 2, x // 2, 0)
            share = load(noise, half, RUN) / (load(detail, half, RUN) + FAINTEST_DETAIL)
            kept, smooth = clamped(1 - share, 0, 1), _doubled(cleaned, y, x)
            even, odd = _detail(rgb, to_yuv, coarse, y, x)
            chroma = smooth[0] + even * kept, smooth[1] + odd * kept
            grey = load(luma, (y + MARGIN, x + MARGIN, 0), RUN)
            for row in range(3):
                store(result[row], (y, x, 0), _mixed(to_rgb, row, grey, u_of(chroma), v_of(chroma)))

"""RGB to the canvases and back in a few passes, as `View` and `with_fine_detail` do it in torch.

Kernels take two rows and a run of columns at a time. Chroma is held as pairs of U and V, one vector
for the even columns and one for the odd.
"""

from collections.abc import Sequence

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
from streamdenoise.kernels.memory import Buffer, runs, span
from streamdenoise.kernels.processor import LANES
from streamdenoise.kernels.running import kernel, picture_of, rows_of
from streamdenoise.kernels.values import Value, clamped, picked, total
from streamdenoise.models.stream import MARGIN
from streamdenoise.temporal.resampling import local_mean

Matrix = tuple[tuple[float, ...], ...]
Three = Sequence[Buffer]


def suits_kernels(frame_format: FrameFormat, device: torch.device) -> bool:
    width, height = frame_format.width, frame_format.height
    is_even = width >= LANES and not width % 2 and not height % 2
    fills_its_type = frame_format.depth in (None, 8, 16)
    return device.type == "cpu" and frame_format.layout == "rgb" and is_even and fills_its_type


def fill_canvases(planes: Planes, to_yuv: np.ndarray, luma: Tensor, chroma: Tensor) -> None:
    """`to_yuv` goes from the planes' own samples to levels. The margins are left alone."""
    _fill(len(planes[0]) // 2, planes, _matrix(to_yuv), _inside(luma), _inside(chroma))


def restored(
    planes: Planes, matrices: tuple[np.ndarray, ...], coarse: Tensor, luma: Tensor, chroma: Tensor
) -> Planes:
    """From the whole canvases of the `coarse` chroma and of the result."""
    (to_yuv, to_rgb), (height, width) = map(_matrix, matrices), planes[0].shape
    given = (planes, to_yuv, _inside(coarse), _inside(chroma))
    noise, detail = torch.empty(2, height // 2, width)
    _measure(height // 2, *given, noise, detail)
    powers = (
        rows_of(local_mean(picture_of(power, 2), window)[0])
        for power, window in ((noise, NOISE_WINDOW), (detail, DETAIL_WINDOW))
    )
    result = tuple(plane.new_empty(plane.shape) for plane in planes)
    _restore(height // 2, *given, to_rgb, _inside(luma), *powers, result)
    return result


def _matrix(matrix: np.ndarray) -> Matrix:
    return tuple(map(tuple, matrix.tolist()))


def _inside(canvas: Tensor) -> Tensor:
    return rows_of(canvas[0])[MARGIN // canvas.shape[1] :, MARGIN:]


def _mixed(matrix: Matrix, values: Sequence[Value]) -> list[Value]:
    return [total(x * w for x, w in zip(values, line, strict=False)) + line[3] for line in matrix]


def _crossed(first: Value, second: Value) -> list[Value]:
    """From U and V to even and odd pairs, or back."""
    return [
        picked((n // 2 * 2 + odd + n % 2 * LANES for n in range(LANES)), first, second)
        for odd in (0, 1)
    ]


def _yuv(rgb: Three, to_yuv: Matrix, y: Value, x: Value) -> tuple[Value, list[Value]]:
    luma, u, v = _mixed(to_yuv, [plane[y, x] for plane in rgb])
    return luma, _crossed(u, v)


def _doubled(canvas: Buffer, row: Value, line: int, x: Value) -> list[Value]:
    here = canvas.moved_to(row, x)
    left, own, right = (here[0, n] * 0.75 + here[2 * line - 1, n] * 0.25 for n in (-2, 0, 2))
    return [own * 0.75 + side * 0.25 for side in (left, right)]


def _detail(
    rgb: Three, to_yuv: Matrix, coarse: Buffer, row: Value, line: int, x: Value
) -> list[Value]:
    _, full = _yuv(rgb, to_yuv, 2 * row + line, x)
    return [a - b for a, b in zip(full, _doubled(coarse, row, line, x), strict=True)]


@kernel
def _fill(
    first: Value, end: Value, rgb: Three, to_yuv: Matrix, luma: Buffer, chroma: Buffer
) -> None:
    for row in span(first, end):
        for x in runs(rgb[0].shape[1]):
            pairs = []
            for y in (2 * row, 2 * row + 1):
                luma[y, x], more = _yuv(rgb, to_yuv, y, x)
                pairs += more
            chroma[row, x] = total(pairs) * 0.25


@kernel
def _measure(
    first: Value,
    end: Value,
    rgb: Three,
    to_yuv: Matrix,
    coarse: Buffer,
    cleaned: Buffer,
    noise: Buffer,
    detail: Buffer,
) -> None:
    for row in span(first, end):
        for x in runs(rgb[0].shape[1]):
            removed = coarse[row, x] - cleaned[row, x]
            noise[row, x] = removed * removed * (3 * NOISE_MARGIN)
            parts = (part for line in (0, 1) for part in _detail(rgb, to_yuv, coarse, row, line, x))
            detail[row, x] = total(part * part for part in parts) * 0.25


@kernel
def _restore(
    first: Value,
    end: Value,
    rgb: Three,
    to_yuv: Matrix,
    coarse: Buffer,
    cleaned: Buffer,
    to_rgb: Matrix,
    luma: Buffer,
    noise: Buffer,
    detail: Buffer,
    result: Three,
) -> None:
    for row in span(first, end):
        for x in runs(rgb[0].shape[1]):
            kept = clamped(1 - noise[row, x] / (detail[row, x] + FAINTEST_DETAIL), 0, 1)
            for line in (0, 1):
                y, fine = 2 * row + line, _detail(rgb, to_yuv, coarse, row, line, x)
                pairs = zip(_doubled(cleaned, row, line, x), fine, strict=True)
                chroma = _crossed(*(smooth + part * kept for smooth, part in pairs))
                for plane, samples in zip(
                    result, _mixed(to_rgb, [luma[y, x], *chroma]), strict=True
                ):
                    plane[y, x] = samples

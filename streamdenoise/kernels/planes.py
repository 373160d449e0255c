"""Between separate planes and a (channels, height, width) picture, in one pass where that can be.

Both ways scale the values. Into integers they are rounded, and limited to the `largest`.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from streamdenoise.kernels.memory import ELEMENTS, Buffer, runs, span
from streamdenoise.kernels.processor import LANES
from streamdenoise.kernels.running import kernel
from streamdenoise.kernels.values import Value, at_most, picked

# A kernel's row is this many lines, as much work as makes a thread worth it elsewhere.
LINES = 16


def join_planes(planes: Sequence[Tensor], picture: Tensor, scale: float = 1) -> None:
    if (rows := _interleaved_rows(picture, planes)) is not None:
        return _join(-(-len(rows) // LINES), tuple(planes), scale, rows)
    for plane, target in zip(planes, picture, strict=True):
        _copy(plane, target, scale, math.inf)


def split_planes(
    picture: Tensor, dtype: torch.dtype, scale: float = 1, largest: float = math.inf
) -> tuple[Tensor, ...]:
    planes = tuple(picture.new_empty(picture.shape[1:], dtype=dtype) for _ in range(len(picture)))
    if (rows := _interleaved_rows(picture, planes)) is not None:
        _split(-(-len(rows) // LINES), rows, scale, largest, planes)
    else:
        for source, plane in zip(picture, planes, strict=True):
            _copy(source, plane, scale, largest)
    return planes


def _interleaved_rows(picture: Tensor, planes: Sequence[Tensor]) -> Tensor | None:
    """None unless the kernels can take these."""
    (channels, height, width), (between, down, across) = picture.shape, picture.stride()
    assert len(planes) == channels and all(x.shape == (height, width) for x in planes)
    is_interleaved = across == channels and (between == 1 or channels == 1)
    is_plain = all(x.is_cpu and x.dtype in ELEMENTS for x in (picture, *planes))
    if is_interleaved and is_plain and width >= LANES and all(x.stride(1) == 1 for x in planes):
        return picture.as_strided((height, width * channels), (down, 1))
    return None


def _copy(source: Tensor, target: Tensor, scale: float, largest: float) -> None:
    if source.is_floating_point() and not target.is_floating_point():
        source = (source * scale).clamp_(0, largest).round_()
    elif scale != 1:
        source = source.float() * scale
    target.copy_(source)


@kernel
def _join(first: Value, end: Value, planes: Sequence[Buffer], scale: float, out: Buffer) -> None:
    order = [channel * LANES + lane for lane in range(LANES) for channel in range(len(planes))]
    for y in span(first * LINES, at_most(end * LINES, out.shape[0])):
        for x in runs(planes[0].shape[1]):
            a, b, c = ([plane[y, x] * scale for plane in planes] * 3)[:3]
            halves = picked(range(2 * LANES), a, b), picked(range(2 * LANES), c)
            out[y, x * len(planes)] = picked(order, *halves)


@kernel
def _split(
    first: Value, end: Value, rows: Buffer, scale: float, largest: float, planes: Sequence[Buffer]
) -> None:
    count = len(planes)
    for y in span(first * LINES, at_most(end * LINES, rows.shape[0])):
        for x in runs(planes[0].shape[1]):
            values = at_most(rows.load((y, x * count), LANES * count) * scale, float(largest))
            for channel, plane in enumerate(planes):
                plane[y, x] = picked(range(channel, LANES * count, count), values)

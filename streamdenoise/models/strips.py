"""Running a network on part of a picture at a time, where memory demands it."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from streamdenoise.errors import DenoiseError

# In blocks. What lies further off than this hardly sways a stream model.
OVERLAP = 16
MOST_PARTS = 64

Result = TypeVar("Result")


class Parts:
    """How many parts a picture is cut into. It grows whenever a GPU runs out of memory."""

    def __init__(self, count: int = 1) -> None:
        self.count = count

    def attempt(self, work: Callable[[int], Result]) -> Result:
        while self.count <= MOST_PARTS:
            try:
                return work(self.count)
            except torch.OutOfMemoryError:
                self.count *= 2
            torch.cuda.empty_cache()
        self.count = MOST_PARTS
        raise DenoiseError("the GPU has too little free memory, even for tiles; try --device cpu")


def in_strips(
    work: Callable[..., Sequence[Tensor]], blocks: Sequence[Tensor], count: int, multiple: int
) -> Sequence[Tensor]:
    """`work` on overlapping strips of the `blocks`, each a `multiple` of rows high."""
    if count == 1:
        return work(*blocks)
    rows, kept_parts = blocks[0].shape[2], []
    overlap = -(-OVERLAP // multiple) * multiple
    for _, seen, kept in spans_of(rows, -(-rows // count), overlap, multiple):
        strips = (whole[:, :, seen].clone(memory_format=torch.channels_last) for whole in blocks)
        kept_parts.append([result[:, :, kept] for result in work(*strips)])
    return [torch.cat(parts, 2) for parts in zip(*kept_parts, strict=True)]


def spans_of(
    length: int, most: int, overlap: int, multiple: int
) -> list[tuple[slice, slice, slice]]:
    """For each tile along one axis: what it yields, what it sees, and the former in the latter."""
    step = math.ceil(length / math.ceil(length / most) / multiple) * multiple
    spans = []
    for start in range(0, length, step):
        first = max(start - overlap, 0)
        kept = slice(start - first, start - first + step)
        spans.append((slice(start, start + step), slice(first, start + step + overlap), kept))
    return spans

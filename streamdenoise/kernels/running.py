"""Running kernels over the rows of a picture."""

import array
import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor

from streamdenoise.kernels.compiling import TensorForm, compiled

# With fewer rows of blocks than this, a thread costs more than it saves.
FEWEST_ROWS = 64
_is_alone = ContextVar("is_alone", default=False)


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """`function` takes its first row and the one past its last. The result takes their number.

    Tensors, also inside tuples, reach it as `Buffer`s. Anything else is compiled in.
    """

    def run(rows: int, *arguments: Any) -> None:
        numbers = array.array("q")
        entry, table = compiled(function, _form(arguments, numbers)), numbers.tobytes()
        threads = 1 if _is_alone.get() else torch.get_num_threads()
        strips = max(min(threads, rows // FEWEST_ROWS), 1)
        edges = [rows * strip // strips for strip in range(strips + 1)]
        others = [_workers().submit(entry, *edges[n : n + 2], table) for n in range(1, strips)]
        try:
            entry(*edges[:2], table)
        finally:
            # Even after Ctrl-C, the tensors must outlive the threads that write to them.
            for other in others:
                other.result()

    return run


@contextmanager
def on_one_thread(is_wanted: bool) -> Iterator[None]:
    """Kernels then take longer, but less of the processor's time in all."""
    token = _is_alone.set(is_wanted)
    try:
        yield
    finally:
        _is_alone.reset(token)


def rows_of(picture: Tensor) -> Tensor:
    """(channels, height, width) as rows of interleaved samples. Channels-last needs no copy."""
    return picture.permute(1, 2, 0).contiguous().flatten(1)


def flow_rows(flow: Tensor) -> Tensor:
    return flow.contiguous().flatten(-2)


def picture_of(rows: Tensor, channels: int) -> Tensor:
    """The reverse, as a batch of one."""
    return rows.view(1, len(rows), -1, channels).permute(0, 3, 1, 2)


def _form(argument: Any, numbers: "array.array[int]") -> Any:
    if isinstance(argument, Tensor):
        shape, strides = argument.shape, argument.stride()
        assert argument.is_cpu and (strides[-1] == 1 or shape[-1] == 1)
        numbers.extend((argument.data_ptr(), *shape, *strides))
        return TensorForm(argument.dtype, len(shape))
    if isinstance(argument, tuple):
        return tuple.__new__(type(argument), [_form(part, numbers) for part in argument])
    return argument


@functools.cache
def _workers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor()

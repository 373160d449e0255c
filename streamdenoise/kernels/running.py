"""Compiling kernels, and running them over the rows of a picture."""

import functools
import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

# With fewer rows of blocks than this, a thread costs more than it saves.
FEWEST_ROWS = 64
# Reference counts on the arrays would cost more than the arithmetic.
OPTIONS: Any = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def part(function: Callable[..., Any]) -> Any:
    """A function for kernels to call."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, **OPTIONS)


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """`function` takes its first row and the one past its last. The result takes their number."""
    # Numba would notice a change only in the kernel's own file, and not in what it calls.
    function.__qualname__ += _sources_digest()
    compiled = numba.njit(function, nogil=True, **OPTIONS)
    # With no folder to write to, each run compiles it afresh.
    with suppress(RuntimeError):
        compiled.enable_caching()

    def run(rows: int, *arguments: Any) -> None:
        strips = max(min(torch.get_num_threads(), rows // FEWEST_ROWS), 1)
        edges = [rows * strip // strips for strip in range(strips + 1)]
        others = [
            _workers().submit(compiled, *edges[strip : strip + 2], *arguments)
            for strip in range(1, strips)
        ]
        compiled(*edges[:2], *arguments)
        for other in others:
            other.result()

    return run


def array_of(picture: Tensor) -> np.ndarray:
    """One (channels, height, width) picture as kernels take it. Channels-last needs no copy."""
    return np.ascontiguousarray(picture.detach().permute(1, 2, 0).numpy())


def tensor_of(array: np.ndarray) -> Tensor:
    """As a batch of one."""
    return torch.from_numpy(array)[None].permute(0, 3, 1, 2)


@functools.cache
def _sources_digest() -> str:
    package = Path(__file__).parents[1]
    folders = ("denoisers", "kernels", "models")
    paths = sorted(path for folder in folders for path in (package / folder).glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:8]


@functools.cache
def _workers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor()

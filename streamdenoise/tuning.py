"""Settings of the whole process that decide much of the speed on a CPU."""

import ctypes
import gc
import os
import platform
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

# From glibc's malloc.h.
TRIM_THRESHOLD, MMAP_MAX = -1, -4
ENCODER_NICENESS = 8


def share_cores_politely() -> None:
    """Spinning threads would take the cores that the decoder and the encoder need.

    It has effect only before torch and OpenCV start their threads.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    for role in ("MAIN", "WORKER"):
        os.environ.setdefault(f"OPENCV_THREAD_POOL_ACTIVE_WAIT_{role}", "0")


@contextmanager
def importing_for_good() -> Iterator[None]:
    """Modules are never garbage, and searching torch's for some takes a fifth of the start-up."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def keep_freed_memory() -> None:
    """Or glibc hands each frame's tensors back to the system, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(MMAP_MAX, 0)
        libc.mallopt(TRIM_THRESHOLD, 2**31 - 1)


def start_encoder(start: Callable[[], object]) -> None:
    """Its threads give way to the denoiser's, which set the pace and would otherwise queue."""

    def at_lower_priority() -> None:
        # Only on Linux is niceness a thread's own, which the threads that it starts inherit.
        if sys.platform == "linux":
            os.nice(ENCODER_NICENESS)
        start()

    with ThreadPoolExecutor(1) as thread:
        thread.submit(at_lower_priority).result()

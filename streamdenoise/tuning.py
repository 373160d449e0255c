"""Settings of the whole process that decide much of the speed on a CPU."""

import ctypes
import os
import platform

# From glibc's malloc.h.
TRIM_THRESHOLD, MMAP_MAX = -1, -4


def share_cores_politely() -> None:
    """Spinning threads would take the cores that the decoder and the encoder need.

    It has effect only before torch and OpenCV start their threads.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    for role in ("MAIN", "WORKER"):
        os.environ.setdefault(f"OPENCV_THREAD_POOL_ACTIVE_WAIT_{role}", "0")


def keep_freed_memory() -> None:
    """Or glibc hands each frame's tensors back to the system, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(MMAP_MAX, 0)
        libc.mallopt(TRIM_THRESHOLD, 2**31 - 1)

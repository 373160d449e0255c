"""Choosing where, and in what precision, networks run."""

from contextlib import AbstractContextManager

import cv2
import torch

from streamdenoise.errors import DenoiseError
from streamdenoise.kernels.processor import IS_HELD_BACK
from streamdenoise.tuning import keep_freed_memory


def find_device(name: str) -> torch.device:
    """`name` is auto, cpu, cuda or cuda:N."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        keep_freed_memory()
        # OpenCV counts the cores that a container is really allowed, and torch does not.
        torch.set_num_threads(min(torch.get_num_threads(), cv2.getNumberOfCPUs()))
        return torch.device(name)
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    index = int(name.partition(":")[2] or (torch.cuda.current_device() if count else 0))
    if index >= count:
        found = f"only {count} CUDA device(s)" if count else "no CUDA device"
        raise DenoiseError(f"cannot use {name}: PyTorch finds {found}; try --device cpu")
    return torch.device("cuda", index)


def replays_steps(device: torch.device) -> bool:
    """Whether the stream models' work goes through a `Dispatcher`."""
    return device.type == "cuda"


def fastest_precision(device: torch.device, *, wide_range: bool = False) -> torch.dtype:
    """`wide_range` rules out float16, whose small exponent some networks overflow."""
    if device.type == "cuda":
        if not wide_range:
            return torch.float16
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        # Without these instructions oneDNN emulates bfloat16, more slowly than float32.
        native = torch.cpu._is_avx512_bf16_supported() and not IS_HELD_BACK
    return torch.bfloat16 if native else torch.float32


def running_in(precision: torch.dtype, device: torch.device) -> AbstractContextManager[object]:
    if precision == torch.float32:
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, precision, cache_enabled=torch.is_grad_enabled())

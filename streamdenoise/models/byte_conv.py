"""Convolutions in 8-bit arithmetic, on (height, width, channels) arrays."""

import platform
from typing import Any

import numpy as np
import torch
from torch import Tensor

from streamdenoise.kernels.running import array_of, tensor_of

# Without VNNI, two products are summed in 16 bits, which larger weights would overflow.
LARGEST_WEIGHT = 63


def has_byte_arithmetic() -> bool:
    return (
        platform.machine().lower() in ("x86_64", "amd64")
        and torch.backends.mkldnn.is_available()
        and torch.__version__ >= "2.8"
    )


class ByteConv:
    """`source` and `target` are each a step and a zero. With no target, results are float32."""

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None,
        source: tuple[float, Any],
        target: tuple[float, int] | None,
        *,
        stride: int = 1,
        padding: int = 0,
        balanced: Tensor | None = None,
    ) -> None:
        self._scales = weight.flatten(1).abs().amax(1).clamp(min=1e-9) / (LARGEST_WEIGHT - 1)
        exact = weight / self._scales[:, None, None, None]
        whole = exact.round() if balanced is None else _rounded_in_balance(exact, balanced)
        self._bias = torch.zeros(len(weight)) if bias is None else bias
        step, zero = source
        if not padding:
            # It costs nothing here, and lets each channel have a zero of its own.
            offsets = (whole.sum((2, 3)) * zero).sum(1)
            self._bias, zero = self._bias - offsets * self._scales * step, 0
        self._source = (step, zero)
        self._geometry = ([stride] * 2, [padding] * 2, [1, 1], 1)
        self._target = (*target, None) if target else (1.0, 0, torch.float32)
        self._weight = torch.ops.onednn.qconv_prepack(
            whole.to(torch.int8).contiguous(), self._scales, step, zero, *self._geometry, None
        )
        self._zeros = torch.zeros(len(weight), dtype=torch.long)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        rest = (self._bias, *self._geometry, *self._target, "none", [], None)
        return array_of(torch.ops.onednn.qconv2d_pointwise(*self._operands(values), *rest)[0])

    def plus_input(self, values: np.ndarray) -> np.ndarray:
        """For a padded layer whose source and target are alike."""
        adding: Any = (*self._source, "sum", None, None, [], None)
        rest = (tensor_of(values.copy()), self._bias, *self._geometry, *self._target, *adding)
        return array_of(
            torch.ops.onednn.qconv2d_pointwise.binary(*self._operands(values), *rest)[0]
        )

    def _operands(self, values: np.ndarray) -> tuple[Any, ...]:
        return tensor_of(values), *self._source, self._weight, self._scales, self._zeros


def _rounded_in_balance(exact: Tensor, masks: Tensor) -> Tensor:
    """Whole numbers that still sum to zero over each plane, so that flat areas give no band."""
    whole = exact.floor()
    for mask in masks:
        remainders = (exact - whole)[:, mask]
        ranks = remainders.flatten(1).argsort(descending=True).argsort()
        rounded_up = ranks < remainders.flatten(1).sum(1, keepdim=True).round()
        whole[:, mask] += rounded_up.reshape(remainders.shape)
    return whole

"""Convolutions together with the sum after them, which saves a pass over memory on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def conv(
    layer: nn.Conv2d | tuple[Tensor, Tensor | None], features: Tensor, plus: Tensor | None = None
) -> Tensor:
    """`layer` may be the weight and bias of a 1x1 one. `plus` is spent, unless it is `features`."""
    weight, bias = layer if isinstance(layer, tuple) else (layer.weight, layer.bias)
    padding, stride = (
        ((0, 0), (1, 1)) if isinstance(layer, tuple) else (layer.padding, layer.stride)
    )
    if torch.is_autocast_enabled("cpu") and features.is_cpu:
        precision = torch.get_autocast_dtype("cpu")
        features, weight = features.to(precision), weight.to(precision)
        bias = None if bias is None else bias.to(precision)
    if not _can_fuse(features):
        result = functional.conv2d(features, weight, bias, stride, padding)
        return result if plus is None else result.add_(plus)
    # Left to choose, torch takes a path several times slower for 1x1 layers on one thread.
    onednn, layout = torch.ops.mkldnn, (weight, bias, padding, stride, (1, 1), 1)
    if plus is None:
        return onednn._convolution_pointwise(features, *layout, "none", [], None)
    adding: Any = (*layout, "add", None, None, [], None)
    if plus is features:
        return onednn._convolution_pointwise.binary(features, plus, *adding)
    return onednn._convolution_pointwise_.binary(plus, features, *adding)


def _can_fuse(features: Tensor) -> bool:
    return (
        features.is_cpu
        and not torch.is_grad_enabled()
        and torch.backends.mkldnn.is_available()
        and (features.dtype == torch.float32 or _has_bfloat16(features))
    )


def _has_bfloat16(features: Tensor) -> bool:
    return features.dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()

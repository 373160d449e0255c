"""Convolutions together with the step after them, which saves a pass over memory on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn


def add_conv(total: Tensor, layer: nn.Conv2d, features: Tensor, *, relu: bool = False) -> Tensor:
    """`total` plus the layer's output. It may change `total`, unless that is `features` itself."""
    if not _can_fuse(features):
        result = layer(features).add_(total)
        return result.relu_() if relu else result
    onednn = torch.ops.mkldnn
    geometry = (layer.padding, layer.stride, layer.dilation, 1)
    rest: Any = (
        layer.weight,
        layer.bias,
        *geometry,
        "add",
        None,
        "relu" if relu else None,
        [],
        None,
    )
    if total is features:
        return onednn._convolution_pointwise.binary(features, total, *rest)
    return onednn._convolution_pointwise_.binary(total, features, *rest)


def _can_fuse(features: Tensor) -> bool:
    return (
        features.is_cpu
        and not torch.is_grad_enabled()
        and not torch.is_autocast_enabled("cpu")
        and torch.backends.mkldnn.is_available()
    )

"""Convolutions of grids, in 8-bit arithmetic or in floats."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from streamdenoise.kernels.memory import Variable, span
from streamdenoise.kernels.processor import LANES
from streamdenoise.kernels.values import Value, constant, spread
from streamdenoise.models.compiled.grids import FEATURE_ZERO, SIGNED_ZERO, Run, Taps
from streamdenoise.models.compiled.instructions import LARGEST_WEIGHT, plus_products
from streamdenoise.models.gating import STEP


class Scale(NamedTuple):
    """A value is held as `value / step + zero`. Either may differ from channel to channel."""

    step: Any
    zero: Any


PLAIN, IN_STEPS = Scale(1, 0), Scale(STEP, 0)
FEATURE, SIGNED = Scale(STEP, FEATURE_ZERO), Scale(STEP, SIGNED_ZERO)
# From a gate's score to how far it is open.
GATE = Scale(6, 0.5)


class Layer(NamedTuple):
    # Outputs are made in groups: (groups, words, taps * size), and (groups, 2 * size).
    weights: Any
    scales_and_offsets: Any
    size: int
    inputs: int
    outputs: int


def byte_layer(
    weight: Tensor, bias: Any, source: Scale, target: Scale, balanced: Tensor | None = None
) -> Layer:
    """`balanced` has masks of input channels, over each of which the weights sum to zero."""
    weight = weight * torch.as_tensor(source.step).view(-1, 1, 1)
    scales = weight.flatten(1).abs().amax(1).clamp(min=1e-12) / (LARGEST_WEIGHT - 1)
    exact = weight / scales[:, None, None, None]
    whole = exact.round() if balanced is None else _rounded_in_balance(exact, balanced)
    offsets = bias - (whole.sum((2, 3)) * source.zero).sum(1) * scales
    words = whole.to(torch.int8).permute(0, 2, 3, 1).flatten().view(torch.int32)
    return _layer(
        words.view(len(weight), *weight.shape[2:], -1), scales, offsets, target, weight.shape[1]
    )


def float_layer(weight: Tensor, target: Scale) -> Layer:
    ones = torch.ones(len(weight))
    return _layer(weight.permute(0, 2, 3, 1), ones, 0 * ones, target, weight.shape[1])


def layer_of(layer: nn.Conv2d, target: Scale, more_bias: float = 0) -> Layer:
    """One that reads features."""
    return byte_layer(layer.weight, torch.as_tensor(layer.bias) + more_bias, FEATURE, target)


def stem_of(parts: dict[nn.Conv2d, Scale], target: Scale) -> Layer:
    """The sum of 1x1 layers, whose inputs lie one after another, padded to whole words."""
    weight = torch.cat([layer.weight for layer in parts], 1)
    scales = [scale for layer, scale in parts.items() for _ in range(layer.in_channels)]
    spare = -len(scales) % 4
    weight = torch.cat([weight, 0 * weight[:, :spare]], 1)
    bias = sum(layer.bias for layer in parts if layer.bias is not None)
    return byte_layer(weight, bias, Scale(*torch.tensor(scales + [PLAIN] * spare).T), target)


def groups_of(layer: Layer, taps: Taps) -> Iterator[tuple[Value, list[Value]]]:
    """A loop over the outputs: the number of each group's first channel, and the group."""
    in_bytes = layer.weights.dtype == torch.int32
    for group in span(0, layer.weights.shape[0]):
        sums = [Variable(constant([0 if in_bytes else 0.0] * LANES)) for _ in range(layer.size)]
        for word in span(0, layer.weights.shape[1]):
            weights = layer.weights.at(group, word)
            for tap, values in enumerate(taps(word)):
                for output, kept in enumerate(sums):
                    weight = spread(weights.number(tap * layer.size + output), LANES)
                    so_far = kept.value
                    kept.value = (
                        plus_products(so_far, values, weight)
                        if in_bytes
                        else so_far + values * weight
                    )
        affine = layer.scales_and_offsets.at(group).number
        outputs = [kept.value * affine(2 * n) + affine(2 * n + 1) for n, kept in enumerate(sums)]
        yield group * layer.size, outputs


def convolve(layer: Layer, taps: Taps, out: Run) -> Run:
    for channel, values in groups_of(layer, taps):
        out.put(channel, values)
    return out


def outputs_of(layer: Layer, taps: Taps) -> list[Value]:
    """All of them, for a layer with few."""
    return convolve(layer, taps, Run.spare(layer.outputs)).get(0, layer.outputs)


def _layer(weights: Tensor, scales: Tensor, offsets: Tensor, target: Scale, inputs: int) -> Layer:
    """`weights` is (outputs, height, width, words)."""
    # As many sums at once as there are registers for. Very few outputs make one group.
    sizes, outputs = (16, 24, 8) if LANES == 16 else (8,), len(weights)
    size = next((size for size in sizes if not outputs % size), outputs)
    weights = weights.unflatten(0, (-1, size)).permute(0, 4, 2, 3, 1).flatten(2).contiguous()
    affine = torch.stack([scales / target.step, offsets / target.step + target.zero], 1)
    return Layer(weights, affine.view(-1, 2 * size), size, inputs, outputs)


def _rounded_in_balance(exact: Tensor, masks: Tensor) -> Tensor:
    """Whole numbers that still sum to zero over each plane, so that flat areas give no band."""
    whole = exact.floor()
    for mask in masks:
        remainders = (exact - whole)[:, mask]
        ranks = remainders.flatten(1).argsort(descending=True).argsort()
        rounded_up = ranks < remainders.flatten(1).sum(1, keepdim=True).round()
        whole[:, mask] += rounded_up.reshape(remainders.shape)
    return whole

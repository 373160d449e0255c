"""Convolutions in 8-bit arithmetic, for kernels on x86 processors.

Four channels of one block make a word, and a vector holds that word for a run of blocks. A grid of
them is (rows, words, columns). One instruction multiplies a vector by four weights and sums.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from llvmlite import ir
from torch import Tensor

from streamdenoise.kernels.memory import Buffer, Variable, span
from streamdenoise.kernels.processor import HAS_VNNI, LANES
from streamdenoise.kernels.values import FLOAT, INTEGER, Value, call, constant, picked, spread

# Without VNNI, two products are summed in 16 bits, which larger weights would overflow.
LARGEST_WEIGHT = 63
BYTE, SHORT = ir.IntType(8), ir.IntType(16)


class Layer(NamedTuple):
    # (groups, words, taps * outputs in a group), and (groups, 2 * outputs in a group).
    weights: Any
    scales_and_offsets: Any
    outputs_in_group: int


def layer_of(
    weight: Tensor,
    bias: Any,
    source: tuple[float, Any],
    target: tuple[Any, Any],
    balanced: Tensor | None = None,
) -> Layer:
    """`source` and `target` are each a step and a zero, for all channels or for each."""
    scales = weight.flatten(1).abs().amax(1).clamp(min=1e-9) / (LARGEST_WEIGHT - 1)
    exact = weight / scales[:, None, None, None]
    whole = exact.round() if balanced is None else _rounded_in_balance(exact, balanced)
    scales = scales * source[0]
    offsets = bias - (whole.sum((2, 3)) * source[1]).sum(1) * scales
    # As many sums at once as there are registers for.
    size = next(n for n in ((16, 24, 8) if LANES == 16 else (8,)) if not len(weight) % n)
    words = whole.to(torch.int8).view(-1, size, weight.shape[1] // 4, 4, weight[0, 0].numel())
    words = words.permute(0, 2, 4, 1, 3).contiguous().view(torch.int32).flatten(2)
    affine = torch.stack([scales / target[0], offsets / target[0] + target[1]], 1)
    return Layer(words, affine.view(-1, 2 * size), size)


def convolved(
    layer: Layer, group: Value | int, taps: Callable[[Value], Sequence[Value]]
) -> list[Value]:
    """One group of outputs. `taps` gives a word at each place of the layer's window, row by row."""
    size = layer.outputs_in_group
    sums = [Variable(constant([0] * LANES)) for _ in range(size)]
    for word in span(0, layer.weights.shape[1]):
        weights = layer.weights.at(group, word)
        for tap, values in enumerate(taps(word)):
            for output, kept in enumerate(sums):
                kept.value = _dot(
                    kept.value, values, spread(weights.number(tap * size + output), LANES)
                )
    affine = layer.scales_and_offsets.at(group)
    return [
        kept.value * affine.number(2 * n) + affine.number(2 * n + 1) for n, kept in enumerate(sums)
    ]


def groups_of(
    layer: Layer, taps: Callable[[Value], Sequence[Value]]
) -> Iterator[tuple[Value, list[Value]]]:
    """A loop over all of the outputs: each group, and the number of its first word."""
    for group in span(0, layer.weights.shape[0]):
        yield group * (layer.outputs_in_group // 4), convolved(layer, group, taps)


def window(here: Buffer, steps: Sequence[int]) -> Callable[[Value], list[Value]]:
    """The `taps` of a square window on a grid, which lie these `steps` from `here` each way."""
    return lambda word: [here.moved_to(y, word)[0, 0, x] for y in steps for x in steps]


def prefetch_words(grid: Buffer, row: Value, column: Value) -> None:
    for word in span(0, grid.shape[1]):
        grid.prefetch(row, word, column)


def packed(channels: Sequence[Value]) -> list[Value]:
    """As words, rounded and saturated."""
    words = []
    for start in range(0, len(channels), 4):
        a, b, c, d = (channel.rounded() for channel in channels[start : start + 4])
        halves = (_x86("packssdw", SHORT, *pair) for pair in ((a, b), (c, d)))
        # Packing works within each 16 bytes, and leaves them channel by channel.
        order = [n // 16 * 16 + n % 4 * 4 + n % 16 // 4 for n in range(4 * LANES)]
        words.append(picked(order, _x86("packuswb", BYTE, *halves)).seen_as(INTEGER, LANES))
    return words


def unpacked(words: Sequence[Value]) -> list[Value]:
    return [
        ((word >> shift) & 255).cast("sitofp", FLOAT) for word in words for shift in (0, 8, 16, 24)
    ]


def rough_root(value: Value) -> Value:
    """Of a number above zero, to about 11 bits."""
    if LANES == 8:
        return value * call("llvm.x86.avx.rsqrt.ps.256", value.code.type, value)
    everywhere = Value(SHORT(-1))
    return value * call("llvm.x86.avx512.rsqrt14.ps.512", value.code.type, value, value, everywhere)


def _dot(sums: Value, unsigned: Value, signed: Value) -> Value:
    operands = [words.seen_as(BYTE, 4 * LANES) for words in (unsigned, signed)]
    if HAS_VNNI:
        return call(f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", sums.code.type, sums, *operands)
    pairs = _x86("pmaddubs.w" if LANES == 16 else "pmadd.ub.sw", SHORT, *operands)
    ones = constant([1] * 2 * LANES).cast("trunc", SHORT)
    return sums + _x86("pmaddw.d" if LANES == 16 else "pmadd.wd", INTEGER, pairs, ones)


def _x86(name: str, element: Any, *operands: Value) -> Value:
    full_name = f"llvm.x86.avx512.{name}.512" if LANES == 16 else f"llvm.x86.avx2.{name}"
    return call(full_name, ir.VectorType(element, 32 * LANES // element.width), *operands)


def _rounded_in_balance(exact: Tensor, masks: Tensor) -> Tensor:
    """Whole numbers that still sum to zero over each plane, so that flat areas give no band."""
    whole = exact.floor()
    for mask in masks:
        remainders = (exact - whole)[:, mask]
        ranks = remainders.flatten(1).argsort(descending=True).argsort()
        rounded_up = ranks < remainders.flatten(1).sum(1, keepdim=True).round()
        whole[:, mask] += rounded_up.reshape(remainders.shape)
    return whole

"""The x86 instructions that LLVM does not find by itself. A word is four bytes in one lane."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from streamdenoise.kernels.processor import HAS_VNNI, LANES
from streamdenoise.kernels.values import FLOAT, INTEGER, Value, call, constant, picked

BYTE, SHORT = ir.IntType(8), ir.IntType(16)
# Without VNNI, two products are summed in 16 bits, which larger weights would overflow.
LARGEST_WEIGHT = 63


def plus_products(sums: Value, unsigned: Value, signed: Value) -> Value:
    """Of the four bytes of one word with those of the other."""
    operands = [words.seen_as(BYTE, 4 * LANES) for words in (unsigned, signed)]
    if HAS_VNNI:
        return call(f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", sums.code.type, sums, *operands)
    pairs = _x86("pmaddubs.w" if LANES == 16 else "pmadd.ub.sw", SHORT, *operands)
    ones = constant([1] * 2 * LANES).cast("trunc", SHORT)
    return sums + _x86("pmaddw.d" if LANES == 16 else "pmadd.wd", INTEGER, pairs, ones)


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


def _x86(name: str, element: Any, *operands: Value) -> Value:
    full_name = f"llvm.x86.avx512.{name}.512" if LANES == 16 else f"llvm.x86.avx2.{name}"
    return call(full_name, ir.VectorType(element, 32 * LANES // element.width), *operands)

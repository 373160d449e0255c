"""Arrays, variables, loops and branches inside a kernel. Nothing here checks bounds."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from llvmlite import ir

from streamdenoise.kernels.processor import LANES
from streamdenoise.kernels.values import (
    FLOAT,
    INTEGER,
    Value,
    builder,
    call,
    clamped,
    constant,
    element_of,
    kind_of,
    unzipped,
    zipped,
)

ADDRESS = ir.IntType(64)
ELEMENTS = {torch.float32: FLOAT, torch.int32: INTEGER}
ELEMENTS |= {torch.uint8: ir.IntType(8), torch.uint16: ir.IntType(16)}

Index = Value | int


class Buffer:
    """A tensor as a kernel sees it. Indexing reads or writes a whole vector from that place on.

    Samples of 8 and 16 bits are read as float32, and rounded and saturated when written.
    """

    def __init__(
        self, start: Any, dtype: torch.dtype, shape: Sequence[Any], strides: Sequence[Any]
    ) -> None:
        self._start, self.dtype, self.shape, self._strides = start, dtype, shape, strides
        self._element = ELEMENTS[dtype]

    def at(self, *place: Index) -> "Buffer":
        """What lies under these first indices."""
        rest = len(place)
        return Buffer(self._pointer(place), self.dtype, self.shape[rest:], self._strides[rest:])

    def moved_to(self, *place: Index) -> "Buffer":
        """The same, indexed from this place. Plain numbers as indices then cost nothing."""
        return Buffer(self._pointer(place), self.dtype, self.shape, self._strides)

    def __getitem__(self, place: Any) -> Value:
        return self.load(place, LANES)

    def number(self, *place: Index) -> Value:
        return self.load(place, 0)

    def load(self, place: Any, lanes: int) -> Value:
        kind = kind_of(self._element, lanes)
        pointer = builder.get().bitcast(self._pointer(place), kind.as_pointer())
        value = Value(builder.get().load(pointer, align=1))
        return value.cast("uitofp", FLOAT) if self.dtype.itemsize < 4 else value

    def __setitem__(self, place: Any, value: Value) -> None:
        if self.dtype.itemsize < 4:
            value = (
                clamped(value, 0, 2**self._element.width - 1).rounded().cast("trunc", self._element)
            )
        assert element_of(value.code) == self._element
        pointer = builder.get().bitcast(self._pointer(place), value.code.type.as_pointer())
        builder.get().store(value.code, pointer, align=1)

    def dealt(self, row: Index, start: Index, ways: int) -> list[Value]:
        """So many vectors of a row, `unzipped`."""
        here = self.moved_to(row, start)
        return unzipped([here[0, LANES * way] for way in range(ways)], ways)

    def put_dealt(self, row: Index, start: Index, vectors: Sequence[Value]) -> None:
        here = self.moved_to(row, start)
        for way, vector in enumerate(zipped(vectors)):
            here[0, LANES * way] = vector

    def prefetch(self, *place: Index) -> None:
        """Starts bringing a vector into the cache. Any place is safe, even one outside."""
        pointer = Value(builder.get().bitcast(self._pointer(place), FLOAT.as_pointer()))
        call("llvm.prefetch.p0", ir.VoidType(), pointer, *map(constant, (0, 2, 1)))

    def _pointer(self, place: Any) -> Any:
        code, pointer = builder.get(), self._start
        for index, stride in zip(
            place if isinstance(place, tuple) else (place,), self._strides, strict=False
        ):
            if isinstance(index, Value) or index:
                pointer = code.gep(pointer, [(constant(0) + index * stride).code])
        return pointer


def one_of(buffers: Sequence[Buffer], index: Value) -> Buffer:
    """They must be alike in shape and strides."""
    chosen = copy.copy(buffers[0])
    for number, buffer in enumerate(buffers):
        chosen._start = builder.get().select((index >= number).code, buffer._start, chosen._start)
    return chosen


def scratch(*shape: int, dtype: torch.dtype = torch.float32) -> Buffer:
    """A small array on the stack."""
    start = _allocated(ir.ArrayType(ELEMENTS[dtype], math.prod(shape)))
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return Buffer(builder.get().bitcast(start, ELEMENTS[dtype].as_pointer()), dtype, shape, strides)


class Variable:
    """A value that the turns of a `span`, or the arms of a branch, can change."""

    def __init__(self, first: Value) -> None:
        self._place = _allocated(first.code.type)
        self.value = first

    @property
    def value(self) -> Value:
        return Value(builder.get().load(self._place))

    @value.setter
    def value(self, new: Value) -> None:
        builder.get().store(new.code, self._place)


def span(start: Index, stop: Index, step: int = 1) -> Iterator[Value]:
    """As `range`, when the kernel runs. There is no `break` or `continue`."""
    code, counter = builder.get(), Variable(constant(0) + start)
    test, body, after = (code.append_basic_block() for _ in range(3))
    code.branch(test)
    code.position_at_end(test)
    index = counter.value
    code.cbranch((index < stop).code, body, after)
    code.position_at_end(body)
    yield index
    counter.value = index + step
    code.branch(test)
    code.position_at_end(after)


def runs(length: Value, size: int = LANES) -> Iterator[Value]:
    """Where each run of `size` starts. The last overlaps the one before, to end at `length`."""
    for start in span(0, length, size):
        yield clamped(start, 0, length - size)


def branches(condition: Value) -> Any:
    """A context that gives two more: for when it holds, which is seldom, and for otherwise."""
    return builder.get().if_else(condition.code, likely=False)


def _allocated(kind: Any) -> Any:
    with builder.get().goto_entry_block():
        place = builder.get().alloca(kind)
    place.align = 64
    return place

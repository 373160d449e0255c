"""Short float32 vectors for Numba, which does not vectorise the work on one block by itself.

They are LLVM's own, so each processor gets the widest instructions that it has. Arithmetic
works lane by lane, also with plain numbers. Arrays are contiguous (height, width, channels) of
float32, uint8 or uint16, and a count of lanes must be a constant.
"""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

FLOAT, INTEGER = ir.FloatType(), ir.IntType(32)
# Lets a multiplication and an addition become one instruction.
FUSED = ("contract",)


class Lanes(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"lanes{count}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(FLOAT, lanes.count))


class _Emitter:
    """Writes LLVM instructions."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
        self.context, self.builder, self.kinds = context, builder, signature.args

    def shuffle(self, vector: Any, places: Iterable[int], other: Any = None) -> Any:
        order = list(places)
        mask = ir.Constant(ir.VectorType(INTEGER, len(order)), order)
        return self.builder.shuffle_vector(vector, other or vector, mask)

    def joined(self, parts: list[Any]) -> Any:
        if len(parts) == 1:
            return parts[0]
        halves = self.joined(parts[: len(parts) // 2]), self.joined(parts[len(parts) // 2 :])
        counts = [half.type.count for half in halves]
        first, second = (
            self.shuffle(half, [min(lane, count - 1) for lane in range(max(counts))])
            for half, count in zip(halves, counts, strict=True)
        )
        places = [*range(counts[0]), *range(max(counts), max(counts) + counts[1])]
        return self.shuffle(first, places, second)

    def gather(self, numbers: list[Any]) -> Any:
        vector = ir.VectorType(FLOAT, len(numbers))(None)
        for lane, number in enumerate(numbers):
            vector = self.builder.insert_element(vector, number, INTEGER(lane))
        return vector

    def vector(self, value: Any, kind: Any, count: int) -> Any:
        if isinstance(kind, Lanes):
            return value
        number = self.context.cast(self.builder, value, kind, types.float32)
        return self.shuffle(self.gather([number]), [0] * count)

    def call(self, name: str, vector: Any) -> Any:
        form, full_name = ir.FunctionType(vector.type, [vector.type]), f"v{vector.type.count}f32"
        function = cgutils.get_or_insert_function(
            self.builder.module, form, f"llvm.{name}.{full_name}"
        )
        return self.builder.call(function, [vector])

    def clamp(self, value: Any, low: Any, high: Any) -> Any:
        compare = self.builder.fcmp_ordered
        value = self.builder.select(compare(">", value, low), value, low)
        return self.builder.select(compare("<", value, high), value, high)

    def pointer(self, array: Any, place: Any, count: int) -> Any:
        """To so many values of the first argument, at a (row, column, channel)."""
        builder, kind = self.builder, self.kinds[0]
        struct = self.context.make_array(kind)(self.context, builder, array)
        indices = [
            self.context.cast(builder, index, index_kind, types.intp)
            for index, index_kind in zip(
                cgutils.unpack_tuple(builder, place), self.kinds[1], strict=True
            )
        ]
        first = cgutils.get_item_pointer(self.context, builder, kind, struct, indices)
        element = self.context.get_data_type(kind.dtype)
        return builder.bitcast(first, ir.VectorType(element, count).as_pointer())


def _emitting(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, values: emit(
        _Emitter(context, builder, signature), *values
    )


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    def result(first: Any, second: Any) -> Lanes | None:
        lanes = {kind for kind in (first, second) if isinstance(kind, Lanes)}
        return lanes.pop() if len(lanes) == 1 else None

    def emit(to: _Emitter, *values: Any) -> Any:
        count = next(kind.count for kind in to.kinds if isinstance(kind, Lanes))
        operands = (to.vector(*pair, count) for pair in zip(values, to.kinds, strict=True))
        return getattr(to.builder, instruction)(*operands, flags=FUSED)

    type_callable(function)(lambda _: result)
    for kinds in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *kinds)(_emitting(emit))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, place: Any, count: Any) -> Any:
    """It may run on into the next columns, and checks no bounds."""

    def emit(to: _Emitter, data: Any, start: Any, _: Any) -> Any:
        values = to.builder.load(to.pointer(data, start, count.literal_value), align=1)
        return to.builder.uitofp(values, ir.VectorType(FLOAT, count.literal_value))

    return Lanes(count.literal_value)(array, place, count), _emitting(emit)


@intrinsic
def store(_: Any, array: Any, place: Any, lanes: Any) -> Any:
    """Integers are rounded and saturated."""

    def emit(to: _Emitter, data: Any, start: Any, values: Any) -> Any:
        if isinstance(array.dtype, types.Integer):
            bits = array.dtype.bitwidth
            half, low, high = (values.type([float(x)] * lanes.count) for x in (0.5, 0, 2**bits - 1))
            values = to.clamp(to.builder.fadd(values, half, flags=FUSED), low, high)
            values = to.builder.fptosi(values, ir.VectorType(INTEGER, lanes.count))
            values = to.builder.trunc(values, ir.VectorType(ir.IntType(bits), lanes.count))
        to.builder.store(values, to.pointer(data, start, lanes.count), align=1)

    return types.void(array, place, lanes), _emitting(emit)


@intrinsic
def lanes_of(_: Any, numbers: Any) -> Any:
    def emit(to: _Emitter, values: Any) -> Any:
        pairs = zip(cgutils.unpack_tuple(to.builder, values), numbers, strict=True)
        return to.gather([to.context.cast(to.builder, *pair, types.float32) for pair in pairs])

    return Lanes(len(numbers))(numbers), _emitting(emit)


@intrinsic
def lane(_: Any, lanes: Any, index: Any) -> Any:
    return types.float32(lanes, index), _emitting(lambda to, *x: to.builder.extract_element(*x))


@intrinsic
def totals(_: Any, vectors: Any) -> Any:
    """The sum of each of eight vectors of sixteen lanes."""

    def emit(to: _Emitter, values: Any) -> Any:
        def folded(width: int, first: Any, second: Any, lanes: int = 32) -> Any:
            fronts = [place for place in range(lanes) if place % (2 * width) < width]
            halves = (to.shuffle(first, [x + by for x in fronts], second) for by in (0, width))
            return to.builder.fadd(*halves)

        parts = cgutils.unpack_tuple(to.builder, values)
        for width in (8, 4, 2):
            parts = [folded(width, *pair) for pair in zip(parts[::2], parts[1::2], strict=True)]
        return folded(1, parts[0], parts[0], 16)

    return Lanes(8)(vectors), _emitting(emit)


@intrinsic
def magnitude(_: Any, lanes: Any) -> Any:
    return lanes(lanes), _emitting(lambda to, values: to.call("fabs", values))


@intrinsic
def root(_: Any, lanes: Any) -> Any:
    return lanes(lanes), _emitting(lambda to, values: to.call("sqrt", values))


@intrinsic
def clamped(_: Any, lanes: Any, low: Any, high: Any) -> Any:
    def emit(to: _Emitter, *values: Any) -> Any:
        pairs = zip(values, to.kinds, strict=True)
        return to.clamp(*(to.vector(*pair, lanes.count) for pair in pairs))

    return lanes(lanes, low, high), _emitting(emit)


def multiplier(matrix: np.ndarray) -> Any:
    """A function that applies this square matrix, which should be mostly zeros."""
    used = np.abs(matrix) > 1e-5 * np.abs(matrix).max()
    places = np.argsort(~used, axis=1, kind="stable")[:, : used.sum(1).max()]
    weights = np.take_along_axis(matrix * used, places, 1)

    @intrinsic
    def multiply(_: Any, lanes: Any) -> Any:
        def emit(to: _Emitter, values: Any) -> Any:
            terms = [
                to.builder.fmul(to.shuffle(values, order), values.type(factors), flags=FUSED)
                for order, factors in zip(places.T.tolist(), weights.T.tolist(), strict=True)
            ]
            return functools.reduce(functools.partial(to.builder.fadd, flags=FUSED), terms)

        return lanes(lanes), _emitting(emit)

    return multiply


def picker(places: Iterable[int]) -> Any:
    """A function that takes the lanes at these places from one vector, or from a tuple joined."""
    order = list(places)

    @intrinsic
    def pick(_: Any, source: Any) -> Any:
        def emit(to: _Emitter, value: Any) -> Any:
            is_tuple = isinstance(source, types.BaseTuple)
            parts = cgutils.unpack_tuple(to.builder, value) if is_tuple else [value]
            return to.shuffle(to.joined(parts), order)

        return Lanes(len(order))(source), _emitting(emit)

    return pick

"""Numbers inside a kernel: float32, integers or truths, alone or as the lanes of a vector."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
from llvmlite import ir

FLOAT, INTEGER = ir.FloatType(), ir.IntType(32)
builder: ContextVar[Any] = ContextVar("builder")


def _operator(for_floats: str, for_integers: str, *, reflected: bool = False) -> Callable[..., Any]:
    def apply(*operands: Any) -> "Value":
        first, second = _alike(operands[::-1] if reflected else operands)
        if element_of(first) != FLOAT:
            # Promises no overflow, so that sums can become parts of addresses.
            flags = ["nsw"] if for_integers in ("add", "sub", "mul") else []
            return Value(getattr(builder.get(), for_integers)(first, second, flags=flags))
        # Lets a multiplication and an addition become one instruction.
        return Value(getattr(builder.get(), for_floats)(first, second, flags=["contract"]))

    return apply


def _comparison(sign: str) -> Callable[..., Any]:
    def apply(*operands: Any) -> "Value":
        first, second = _alike(operands)
        compare = "fcmp_ordered" if element_of(first) == FLOAT else "icmp_signed"
        return Value(getattr(builder.get(), compare)(sign, first, second))

    return apply


class Value:
    """Arithmetic works lane by lane. A lone number, or a plain one, counts for every lane."""

    __array_ufunc__ = None
    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", reflected=True)
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", reflected=True)
    __and__, __or__, __rshift__ = _operator("", "and_"), _operator("", "or_"), _operator("", "ashr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))

    def __init__(self, code: Any) -> None:
        self.code, self.lanes = code, getattr(code.type, "count", 0)

    def __bool__(self) -> bool:
        raise TypeError("a kernel's values are not known yet: use `where` or `branches`")

    def __abs__(self) -> "Value":
        return self._through("fabs")

    def floor(self) -> "Value":
        return self._through("floor")

    def sqrt(self) -> "Value":
        return self._through("sqrt")

    def rounded(self) -> "Value":
        """As an integer."""
        return self._through("rint").cast("fptosi", INTEGER)

    def cast(self, instruction: str, element: Any) -> "Value":
        return Value(getattr(builder.get(), instruction)(self.code, kind_of(element, self.lanes)))

    def seen_as(self, element: Any, lanes: int) -> "Value":
        """The same bits."""
        return Value(builder.get().bitcast(self.code, kind_of(element, lanes)))

    def _through(self, name: str) -> "Value":
        suffix = f"v{self.lanes}f32" if self.lanes else "f32"
        return call(f"llvm.{name}.{suffix}", self.code.type, self)


def kind_of(element: Any, lanes: int) -> Any:
    return ir.VectorType(element, lanes) if lanes else element


def element_of(code: Any) -> Any:
    return getattr(code.type, "element", code.type)


def constant(numbers: Any) -> Value:
    """From one number, or from one for each lane."""
    given = np.asarray(numbers)
    return Value(
        kind_of(FLOAT if given.dtype.kind == "f" else INTEGER, given.ndim and len(given))(
            given.tolist()
        )
    )


def call(name: str, result: Any, *operands: Value) -> Value:
    """One of LLVM's intrinsic functions."""
    module, codes = builder.get().module, [operand.code for operand in operands]
    form = ir.FunctionType(result, [code.type for code in codes])
    function = module.globals.get(name) or ir.Function(module, form, name)
    return Value(builder.get().call(function, codes))


def where(condition: Value, chosen: Any, otherwise: Any) -> Value:
    return Value(
        builder.get().select(condition.code, *_alike([chosen, otherwise], condition.lanes))
    )


def at_least(value: Value, low: Any) -> Value:
    """NaN becomes `low`."""
    return where(value > low, value, low)


def at_most(value: Value, high: Any) -> Value:
    return where(value < high, value, high)


def clamped(value: Value, low: Any, high: Any) -> Value:
    return at_most(at_least(value, low), high)


def total(values: Iterable[Value]) -> Value:
    first, *others = values
    return sum(others, first)


def picked(places: Iterable[int], first: Value, second: Value | None = None) -> Value:
    """The lanes at these places, counted through one vector and on into the next."""
    order = constant(list(places)).code
    return Value(
        builder.get().shuffle_vector(first.code, (first if second is None else second).code, order)
    )


def unzipped(vectors: Sequence[Value], ways: int) -> list[Value]:
    """Consecutive values dealt out in turn to so many `ways`, a power of two."""
    if ways == 1:
        return list(vectors)
    pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
    halves = ([picked(range(odd, 2 * a.lanes, 2), a, b) for a, b in pairs] for odd in (0, 1))
    return [
        x
        for pair in zip(*(unzipped(half, ways // 2) for half in halves), strict=True)
        for x in pair
    ]


def zipped(vectors: Sequence[Value]) -> list[Value]:
    """The reverse of `unzipped`."""
    if len(vectors) == 1:
        return list(vectors)
    order = np.arange(2 * vectors[0].lanes).reshape(2, -1).T.reshape(2, -1)
    pairs = zip(zipped(vectors[::2]), zipped(vectors[1::2]), strict=True)
    return [picked(half, *pair) for pair in pairs for half in order]


def spread(value: Value, lanes: int) -> Value:
    """A lone number in every lane."""
    if value.lanes == lanes:
        return value
    one = builder.get().insert_element(kind_of(value.code.type, 1)(None), value.code, INTEGER(0))
    return picked([0] * lanes, Value(one))


def _alike(operands: Sequence[Any], lanes: int = 0) -> list[Any]:
    """Their code, in the widest kind among them."""
    values = [x for x in operands if isinstance(x, Value)]
    lanes = max([lanes, *(value.lanes for value in values)])
    elements = [element_of(value.code) for value in values] or [INTEGER]
    is_float = FLOAT in elements or any(isinstance(x, float | np.floating) for x in operands)
    element = FLOAT if is_float else elements[0]

    def converted(operand: Any) -> Any:
        if not isinstance(operand, Value):
            operand = Value(element((float if is_float else int)(operand)))
        elif is_float and element_of(operand.code) != FLOAT:
            operand = operand.cast("sitofp", FLOAT)
        return spread(operand, lanes).code

    return list(map(converted, operands))

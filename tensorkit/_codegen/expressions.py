"""Scalar expressions: what an op does to one element, apart from any backend.

An op declares one with `op.expression(...)`, a function whose parameters name those of the op.
Operands and float options arrive as `Expr`s in the compute dtype, with half precision widened.
A Python number beside an `Expr` takes its dtype. Nothing is reordered or contracted, so `a * b + c`
rounds twice, as NumPy does. The function may raise `Inexpressible` to leave a call to NumPy.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple, TypeAlias

from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType

Shape: TypeAlias = tuple[int, ...]
Term: TypeAlias = "Expr | float"
# The only values of a scalar that may shape a kernel, so that other values share one.
NOTABLE = frozenset((1, 2, 3, 0.5, -0.5, -1, -2))
# These work along dimensions. Their detail is an `Along`.
ALONG = ("reduce", "scan")


class Inexpressible(Exception):
    """No loop can be generated for this call."""


class Memory(NamedTuple):
    slot: int
    strides: tuple[int, ...]


class Number(NamedTuple):
    """A scalar that a kernel gets at run time: from a slot, or else the count along `axes`."""

    value: float
    slot: int | None
    axes: Shape = ()


class Along(NamedTuple):
    kind: str  # "add", "mul", "max" or "min".
    axes: Shape


def _operator(op: str, is_reflected: bool = False) -> Callable[[Expr, Term], Expr]:
    return lambda a, b: _binary(op, b, a) if is_reflected else _binary(op, a, b)


class Expr:
    """A node. `==` is identity: compare values with `eq` and `ne`."""

    __slots__ = ("depth", "detail", "dtype", "op", "operands", "shape")

    def __init__(
        self,
        op: str,
        dtype: DType,
        operands: tuple[Expr, ...] = (),
        detail: Any = None,  # Each `op` has its own sort.
        shape: Shape | None = None,
    ) -> None:
        self.op, self.dtype, self.operands, self.detail = op, dtype, operands, detail
        depth, common = 0, shape or ()
        for operand in operands:
            depth = max(depth, operand.depth)
            if shape is None and operand.shape and operand.shape != common:
                sizes = zip_longest(common[::-1], operand.shape[::-1], fillvalue=1)
                common = tuple([b if a == 1 else a for a, b in sizes][::-1])
        self.depth: int = depth + 1
        self.shape: Shape = common

    @property
    def is_float(self) -> bool:
        return self.dtype.is_floating_point

    @property
    def width(self) -> int:
        return 8 * self.dtype.itemsize

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    # By less than the width. `>>` keeps the sign.
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")
    __lt__, __gt__ = _operator("lt"), _operator("lt", True)
    __le__, __ge__ = _operator("le"), _operator("le", True)
    eq, ne = _operator("eq"), _operator("ne")

    def __neg__(self) -> Expr:
        return Expr("neg", self.dtype, (self,)) if self.is_float else 0 - self

    def __invert__(self) -> Expr:
        return self ^ -1

    def __abs__(self) -> Expr:
        if self.is_float:
            return Expr("abs", self.dtype, (self,))
        return where(self < 0, -self, self) if self.dtype.is_signed else self

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value; use where")


def constant(value: Term, dtype: DType) -> Expr:
    if isinstance(value, Expr):
        assert value.dtype is dtype, (value.dtype, dtype)
        return value
    # As text, since 0.0 equals -0.0 and NaN equals nothing.
    text = repr(float(value)) if dtype.is_floating_point else str(int(value))
    return Expr("constant", dtype, (), str(int(bool(value))) if dtype is d.bool_ else text)


def _alike(*terms: Term) -> tuple[Expr, ...]:
    dtype = next(term.dtype for term in terms if isinstance(term, Expr))
    return tuple([constant(term, dtype) for term in terms])


_ON_BOOLS = {"add": "or", "mul": "and", "sub": "xor"}
COMPARISONS = ("lt", "le", "eq", "ne")


def _binary(op: str, a: Term, b: Term) -> Expr:
    operands = _alike(a, b)
    dtype = operands[0].dtype
    if op == "div" and not dtype.is_floating_point:
        raise Inexpressible
    op = _ON_BOOLS.get(op, op) if dtype is d.bool_ else op
    return Expr(op, d.bool_ if op in COMPARISONS else dtype, operands)


def notable(x: Expr) -> float | None:
    """The value of a scalar, if it is one of `NOTABLE`."""
    value = float(x.detail.value) if x.op == "scalar" else 0
    return value if value in NOTABLE else None


def scale_by(x: Expr, factor: Expr) -> Expr:
    return x if notable(factor) == 1 else factor * x


def where(condition: Expr, a: Term, b: Term) -> Expr:
    operands = _alike(a, b)
    return Expr("where", operands[0].dtype, (condition, *operands))


def fma(a: Term, b: Term, c: Term) -> Expr:
    """`a * b + c`, rounded once."""
    operands = _alike(a, b, c)
    return Expr("fma", operands[0].dtype, operands)


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """The constant comes first."""
    result = constant(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        result = fma(result, x, coefficient)
    return result


def call(name: str, *operands: Term) -> Expr:
    """The function of this name in C's math.h, or on the CPU in `llvm/approximations.py`."""
    alike = _alike(*operands)
    if not alike[0].is_float:
        raise Inexpressible
    return Expr("call", alike[0].dtype, alike, name)


def whole(name: str, x: Expr) -> Expr:
    """`floor`, `ceil`, `trunc` or `rint`."""
    return call(name, x) if x.is_float else x


def truncated_quotient(a: Expr, b: Expr) -> Expr:
    """Of integers, wrapping around. With a divisor of 0 it is some number."""
    if a.width < 64:  # A float holds these exactly, and has a vector instruction.
        exact = d.float64 if a.width == 32 else d.float32
        quotient = cast(cast(cast(a, exact) / cast(b, exact), d.int32), a.dtype)
    else:  # The instruction would trap.
        quotient = Expr("div", a.dtype, (a, where(b.eq(0) | b.eq(-1), 1, b)))
    return where(b.eq(-1), -a, quotient) if a.dtype.is_signed else quotient


def is_nan(x: Expr) -> Expr:
    return x.ne(x)


def is_finite(x: Expr) -> Expr:
    return abs(x) < math.inf if x.is_float else x.eq(x)


def maximum(a: Expr, b: Term) -> Expr:
    """NaN wins."""
    larger = where(a < b, b, a)
    return where(is_nan(b), b, larger) if isinstance(b, Expr) and b.is_float else larger


def larger(a: Expr, b: Expr) -> Expr:
    """One instruction, which passes over a NaN in `b`."""
    return where(b > a, b, a)


def minimum(a: Expr, b: Term) -> Expr:
    smaller = where(a > b, b, a)
    return where(is_nan(b), b, smaller) if isinstance(b, Expr) and b.is_float else smaller


def sign(x: Expr) -> Expr:
    return cast(x > 0, x.dtype) - cast(x < 0, x.dtype)


def sigmoid(x: Expr) -> Expr:
    small = call("exp", -abs(x))  # It cannot overflow, so tiny results keep their digits.
    return where(x < 0, small, 1) / (1 + small)


def bits(x: Expr, dtype: DType) -> Expr:
    """The same bits, as another dtype of the same width."""
    return Expr("bits", dtype, (x,))


def raw_bits(x: Expr) -> Expr:
    """Those of a float32 or a float64, as an integer."""
    return bits(x, d.int32 if x.width == 32 else d.int64)


def _to_bfloat16(x: Expr) -> Expr:
    raw = bits(x, d.int32)
    nearest_even = raw + 0x7FFF + ((raw >> 16) & 1)
    return bits(cast(where(is_nan(x), 0x7FC00000, nearest_even) >> 16, d.int16), d.bfloat16)


def cast(x: Expr, dtype: DType) -> Expr:
    """As NumPy converts. Emitters meet half precision only to and from float32."""
    source = x.dtype
    if source in d.STORAGE or dtype in d.STORAGE:
        raise Inexpressible
    if source is dtype:
        return x
    if dtype.is_complex or (source is d.float64 and dtype is d.float16):
        raise Inexpressible  # Going through float32 would round twice, and NumPy does not.
    if source is d.bfloat16:
        return cast(bits(cast(bits(x, d.int16), d.int32) << 16, d.float32), dtype)
    if source is d.float16:
        return cast(Expr("cast", d.float32, (x,)), dtype)
    if dtype is d.bfloat16:
        return _to_bfloat16(cast(x, d.float32))
    if dtype is d.bool_:
        return x.ne(0)
    if dtype is d.float16:
        x = cast(x, d.float32)
    elif x.is_float and dtype.itemsize < 4:
        x = cast(x, d.int64 if dtype is d.uint8 else d.int32)
    return Expr("cast", dtype, (x,))


def view(x: Expr, shape: Shape, places: Sequence[int | None]) -> Expr:
    """`x` with each dimension at a place in `shape`. None takes its first element."""
    return Expr("view", x.dtype, (x,), tuple(places), shape)


def reshape_to(x: Expr, shape: Shape) -> Expr:
    """`x` with dimensions of length 1 added or removed."""
    if [n for n in x.shape if n != 1] != [n for n in shape if n != 1]:
        raise Inexpressible
    places = iter([axis for axis, size in enumerate(shape) if size != 1])
    return (
        x
        if x.shape == shape
        else view(x, shape, [None if n == 1 else next(places) for n in x.shape])
    )


def broadcast_to(x: Expr, shape: Shape) -> Expr:
    places = enumerate(x.shape, len(shape) - len(x.shape))
    return (
        x if x.shape == shape else view(x, shape, [a if n == shape[a] else None for a, n in places])
    )


def _keepdim_shape(x: Expr, axes: Shape) -> Shape:
    return tuple([1 if axis in axes else size for axis, size in enumerate(x.shape)])


def first(x: Expr, axes: Shape) -> Expr:
    """The first element of each lane."""
    return view(x, _keepdim_shape(x, axes), [None if a in axes else a for a in range(len(x.shape))])


def reduce_axes(kind: str, x: Expr, axes: Shape) -> Expr:
    """Each lane combined, in any order, keeping its dimensions. Long sums stay accurate."""
    return Expr("reduce", x.dtype, (x,), Along(kind, axes), _keepdim_shape(x, axes))


def total(x: Expr, axes: Shape) -> Expr:
    return reduce_axes("add", x, axes)


def largest(x: Expr, axes: Shape) -> Expr:
    return reduce_axes("max", x, axes)


def running_total(x: Expr, axis: int) -> Expr:
    return Expr("scan", x.dtype, (x,), Along("add", (axis,)))


def count(x: Expr, axes: Shape) -> Expr:
    """The length of a lane, in the dtype of `x`."""
    return Expr("count", x.dtype, (), Number(math.prod([x.shape[a] for a in axes]), None, axes))


def combine_pair(kind: str, a: Expr, b: Expr) -> Expr:
    """One step of a reduction."""
    if kind in ("max", "min"):
        return maximum(a, b) if kind == "max" else minimum(a, b)
    return _binary(kind, a, b)


def identity(kind: str, dtype: DType) -> Expr:
    if kind in ("add", "mul"):
        return constant(kind == "mul", dtype)
    if dtype.is_floating_point:
        return constant(-math.inf if kind == "max" else math.inf, dtype)
    lowest = -(1 << 8 * dtype.itemsize - 1) if dtype.is_signed else 0
    return constant(lowest if kind == "max" else ~lowest, dtype)

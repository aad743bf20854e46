"""Applies the scalar expression that an op declares to the operands of one call."""

from __future__ import annotations

import math
from typing import NamedTuple

from tensorkit._backends.arrays import WIDENED, Storage, dtype_of
from tensorkit._codegen.expressions import (
    Expr,
    Inexpressible,
    Shape,
    broadcast_to,
    cast,
    reshape_to,
)
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.op import Arguments, Op
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.rule import Resolution


class Element(NamedTuple):
    """A tensor operand."""

    expr: Expr
    dtype: DType


def wide(dtype: DType) -> DType:
    return WIDENED.get(dtype, dtype)


def stored_dtype(storage: Storage) -> DType:
    dtype = dtype_of(storage)
    assert dtype is not None
    return dtype


def is_number(op: Op, name: str, value: object) -> bool:
    """Whether an argument reaches the loop at run time, and so does not shape it."""
    return value is not None and not isinstance(value, Tensor) and name in op.numeric_names


def _load_operand(operand: Element, compute: DType) -> Expr:
    if operand.dtype is not compute and compute in WIDENED:
        return cast(cast(operand.expr, compute), wide(compute))
    return cast(operand.expr, wide(compute))


def lower_call(op: Op, given: Arguments, resolution: Resolution) -> list[Expr]:
    """The results, with half precision still widened.

    `given` is what `op.expression_values` returns, with an `Element` for each tensor and an `Expr`
    for each number.
    """
    compute, results = resolution
    operands = [value.dtype for value in given.values() if isinstance(value, Element)]
    if op.scalar_form is None or any(x.is_complex for x in (compute, *results, *operands)):
        raise Inexpressible
    values = []
    for name in op.scalar_form.names:
        value = given[name]
        if isinstance(value, Element):
            value = value.expr if name in op.selectors else _load_operand(value, compute)
        values.append(value)
    found = op.scalar_form.function(*values)
    pairs = zip(found if isinstance(found, tuple) else (found,), results, strict=True)
    return [cast(expr, wide(dtype)) for expr, dtype in pairs]


def fit_to_shape(result: Expr, shape: Shape) -> Expr:
    """A result in its tensor's shape. A reduction's comes with its dimensions kept."""
    is_whole = math.prod(result.shape) == math.prod(shape)
    return reshape_to(result, shape) if is_whole else broadcast_to(result, shape)

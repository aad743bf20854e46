"""The rules that an op declares for the transforms: its derivatives and how it batches.

Each is a function of tensor ops, which gives higher orders for free. Its parameters name what it
needs, and only those are saved for the backward pass. Besides the op's own parameters there are:

    grad, second_grad    the gradients of the first and second results
    grads                those of all the results, with None for any that has none
    result, second       those results, and `third` the next
    input_shape          the shape of the operand whose gradient is wanted
    strides              those of each operand, by its name
    shapes               those of a list of operands, whose formula gives a gradient for each

A pointwise derivative that does not name `grad` is a partial derivative, to be conjugated and
multiplied by it. A bool one lets `grad` through where it is true. A pointwise op or a reduction
sees its operands in the compute dtype, with half precision widened, and a reduction sees `grad`
and `result` with the reduced dimensions kept, `dim` counted from the front, and `count`.
The gradient may keep its broadcast shape and the compute dtype: the engine undoes both.

Forward mode needs no more than these. It runs a view, or an op that is marked `linear`, on the
tangents, applies a pointwise derivative to them, and transposes any other. Where that would be
slow, an op with one result declares a `tangent` rule, which names `tangent` in place of `grad`.

A batching rule is needed only by a structural op. It gets every tensor with a leading dimension
for the batch, and gives its results with one. It may also name:

    size       the length of that dimension
    example    has the `shape` and `ndim` of one example's result; naming it checks the arguments
    narrow     named and never used: a tensor outside the batch then has a leading length of 1
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple


class Formula(NamedTuple):
    function: Callable[..., Any]
    names: tuple[str, ...]
    is_partial: bool


class Example(NamedTuple):
    """The shape of an op's result for one example."""

    shape: tuple[int, ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)


def formula_of(function: Callable[..., Any]) -> Formula:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return Formula(function, names, {"grad", "second_grad", "grads"}.isdisjoint(names))


def flat() -> int:
    """The derivative of an op that is constant between its jumps."""
    return 0


def conj_value(value: Any) -> Any:
    """Of a tensor or a Python scalar."""
    return value.conj() if hasattr(value, "conj") else value.conjugate()


def behind_batch(dim: int) -> int:
    """An example's dimension, as one of the batch. Name `example`, so that it has been checked."""
    return dim + (dim >= 0)

"""What several distributions compute alike."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeAlias

from typing_extensions import TypeVar

import tensorkit as tk
from tensorkit import Bool, DType, Exact, Floating, Tensor, TensorOf
from tensorkit._errors import ArgumentValueError, DTypeError, TransformError
from tensorkit.distributions.utils import broadcast_all

# The dtype of the parameters, and that of the samples.
F = TypeVar("F", bound=Floating, default=Any)
V = TypeVar("V", bound=DType, default=F)
_D = TypeVar("_D", bound=DType)

# A parameter that has no floating dtype of its own.
Plain: TypeAlias = float | TensorOf[Exact]

LOG_TWO_PI = math.log(2 * math.pi)


def floating(subject: object, *tensors: Tensor[Any]) -> list[Tensor[Any]]:
    """Parameters in the one floating dtype that they promote to."""
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            complaint = f"needs tensors, got {type(tensor).__name__}; convert it with tk.tensor"
            raise ArgumentValueError(complaint, type(subject).__name__)
    dtype = reduce(tk.promote_types, [tensor.dtype for tensor in tensors])
    if dtype.is_complex:
        raise DTypeError("needs real parameters, got complex ones", type(subject).__name__)
    return [tensor.to(dtype if dtype.is_floating_point else tk.float32) for tensor in tensors]


def parameters(subject: object, *values: Any) -> list[Tensor[Any]]:
    """Parameters of one shape and one floating dtype, from tensors and numbers."""
    return floating(subject, *broadcast_all(*values))


def only_one(subject: object, **choices: Any) -> tuple[str, Any]:
    """The name and the value of the argument that was given."""
    given = [item for item in choices.items() if item[1] is not None]
    if len(given) != 1:
        complaint = f"needs exactly one of {' and '.join(choices)}, got {len(given)}"
        raise ArgumentValueError(complaint, type(subject).__name__)
    return given[0]


class _WholeBatch(tk.autograd.Function):
    """Whether a mask holds for every example of a `vmap`."""

    @staticmethod
    def forward(mask: Tensor[Bool]) -> Tensor[Bool]:
        return mask.all()

    @staticmethod
    def setup_context(ctx: object, inputs: object, output: object) -> None:
        """It has no derivative to save anything for."""

    @staticmethod
    def vmap(info: object, in_dims: object, mask: Tensor[Bool]) -> tuple[Tensor[Bool], None]:
        return _WholeBatch.apply(mask), None


def holds(mask: Tensor[Bool]) -> bool:
    try:
        return bool(mask.all())
    except TransformError:
        return bool(_WholeBatch.apply(mask))


def weighted(weights: Tensor[F], logs: Tensor[F]) -> Tensor[F]:
    """A product in which a weight of 0 overrules an infinity, for the gradients too."""
    return weights * logs.where((weights != 0) | ~logs.isinf(), 0)


def beside(parameter: Tensor[F], value: Tensor[F]) -> Tensor[F]:
    """A value that may be a number, or a tensor of bools or integers, as a floating tensor."""
    if isinstance(value, Tensor) and value.is_floating_point():
        return value
    return tk.as_tensor(value, parameter.dtype, parameter.device)


def listed(values: Tensor[_D], batch_shape: Sequence[int], expand: bool) -> Tensor[_D]:
    """A support, along a new first dimension."""
    column = values.view((-1, *[1] * len(batch_shape)))
    return column.expand((-1, *batch_shape)) if expand else column


def sum_last(tensor: Tensor[F], count: int) -> Tensor[F]:
    return tensor.sum(tuple(range(-count, 0))) if count else tensor


def uniforms(shape: Sequence[int], like: TensorOf[DType]) -> Tensor[tk.Float64]:
    """In double precision, as float32 has no chance below 2**-24."""
    return tk.rand(shape, dtype=tk.float64, device=like.device)


def exponentials(shape: Sequence[int], like: TensorOf[DType]) -> Tensor[tk.Float64]:
    return -(-uniforms(shape, like)).log1p()


def on_rows(
    function: Callable[[Tensor[Any], Tensor[Any]], Tensor[Any]],
    parameter: Tensor[Any],
    event_dim: int,
    vectors: Tensor[Any],
) -> Tensor[Any]:
    """Apply `function` to each event of `parameter` and a matrix of all the vectors that meet it.

    Broadcasting the parameter instead would repeat it, and its gradient, for every vector.
    """
    batch, event = parameter.shape[:-event_dim], parameter.shape[-event_dim:]
    shape, width = tk.broadcast_shapes(vectors.shape[:-1], batch), vectors.shape[-1]
    own = [dim for dim, size in enumerate(batch, len(shape) - len(batch)) if size != 1]
    order = own + [dim for dim in range(len(shape)) if dim not in own]
    sizes = [shape[dim] for dim in order]
    outer, count = sizes[: len(own)], math.prod(sizes[len(own) :])
    rows = vectors.expand((*shape, width)).permute((*order, -1)).reshape((*outer, count, width))
    result = function(parameter.reshape((*outer, *event)), rows)
    return result.reshape((*sizes, width)).permute((*map(order.index, range(len(shape))), -1))

"""Sizes, copies and questions about dtypes."""

from __future__ import annotations

from typing import Any, TypeGuard, overload

import numpy as np
from typing_extensions import TypeIs

from tensorkit._backends.layout import row_major
from tensorkit._backends.placement import device_of
from tensorkit._backends.scalars import converter
from tensorkit._core.dims import axis_of
from tensorkit._core.flags import JAGGED, ON_GPU, TRACKED, state
from tensorkit._core.promotion import kinds_of, promoted_by_mode
from tensorkit._core.size import Size
from tensorkit._core.tensor import D, E, Tensor, wrap
from tensorkit._dispatch.annotations import Array, DTypeOperand, Operand, Result, Scalar, TensorFill
from tensorkit._dispatch.kinds.composite import composite, direct
from tensorkit._dispatch.kinds.structural import structural, view_op
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_dtype
from tensorkit._dispatch.plans.launch import launch, number
from tensorkit._dispatch.writes import assign
from tensorkit._dtypes import terms
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.rules import ANY
from tensorkit._errors import DTypeError, OutOfRangeError
from tensorkit._kernels.elementwise import copy_as
from tensorkit._shapes.checks import like_input, no_tensor
from tensorkit._shapes.rules import creation as creation_shapes

_FUNCTION = Public(Form.FUNCTION)
_METHOD = Public(Form.METHOD)


def _one_of(values: tuple[int, ...], dim: int) -> int:
    if not values:
        raise OutOfRangeError(f"got dim={dim} for a tensor with no dimensions")
    return values[axis_of(dim, len(values))]


@overload
def size(input: Tensor[Any], dim: None = None) -> Size: ...
@overload
def size(input: Tensor[Any], dim: int) -> int: ...
@shape_rule(creation_shapes.size)
@composite(None, _METHOD)
def size(input: Tensor[Any], dim: int | None = None) -> Size | int:
    """The shape, or the length of one dimension.

    :param dim: The dimension to measure.

    >>> tk.zeros(2, 3).size(-1)
    3
    """
    return input.shape if dim is None else _one_of(input.shape, dim)


@overload
def stride(input: Tensor[Any], dim: None = None) -> tuple[int, ...]: ...
@overload
def stride(input: Tensor[Any], dim: int) -> int: ...
@shape_rule(creation_shapes.stride)
@composite(None, _METHOD)
def stride(input: Tensor[Any], dim: int | None = None) -> tuple[int, ...] | int:
    """How many elements apart neighbours lie in memory, along each dimension or along one.

    :param dim: The dimension to measure.

    >>> tk.zeros(2, 3).T.stride()
    (1, 3)
    """
    strides = tuple(step // input._data.itemsize for step in input._data.strides)
    return strides if dim is None else _one_of(strides, dim)


@shape_rule(creation_shapes.dim)
@direct(None, _METHOD)
def dim(input: Tensor[Any]) -> int:
    """The number of dimensions.

    >>> tk.zeros(2, 3).dim()
    2
    """
    return input.ndim


@shape_rule(creation_shapes.numel)
@direct(None)
def numel(input: Tensor[Any]) -> int:
    """The number of elements.

    >>> tk.zeros(2, 3).numel()
    6
    """
    return input._data.size


@shape_rule(no_tensor)
@direct(None, _METHOD)
def element_size(input: Tensor[Any]) -> int:
    """The number of bytes in one element.

    >>> tk.zeros(1, dtype=tk.bfloat16).element_size()
    2
    """
    return input._data.itemsize


@shape_rule(no_tensor)
@direct(None, _METHOD)
def is_contiguous(input: Tensor[Any]) -> bool:
    """Whether the elements lie in row-major order with no gaps.

    >>> tk.zeros(2, 3).T.is_contiguous()
    False
    """
    return input._data.flags.c_contiguous


@shape_rule(like_input)
@structural(_METHOD)
def contiguous(input: Array) -> Array:
    """The tensor itself if it :func:`is_contiguous`, and otherwise a copy that is.

    >>> tk.zeros(2, 3).T.contiguous().stride()
    (2, 1)
    """
    return row_major(input)


contiguous.derivative(input=lambda grad: grad).batching(lambda input: contiguous(input))
contiguous.linear()


def _if_contiguous(input: Any) -> Any:
    is_plain = input.__class__ is Tensor and input._key & ~TRACKED < ON_GPU and not state.mode
    return input if is_plain and input._data.flags.c_contiguous else NotImplemented


contiguous.shortcut = _if_contiguous


@shape_rule(like_input)
@structural()
def clone(input: Array) -> Array:
    """A copy in new memory, with the dimensions laid out in the same order.

    >>> tk.tensor([1, 2]).clone()
    tensor([1, 2], dtype=int64)
    """
    return copy_as(input, input.dtype, device_of(input))


clone.expression(lambda input: input)
clone.derivative(input=lambda grad: grad).batching(lambda input: clone(input))
clone.linear()


@shape_rule(like_input)
@view_op()
def detach(input: Array) -> Array:
    """A new tensor over the same memory.

    >>> tk.tensor([1.0]).detach()
    tensor([1.], dtype=float32)
    """
    return input.view()


detach.expression(lambda input, result_shape: input)
detach.batching(lambda input: detach(input)).detaches = True


@shape_rule(creation_shapes.filled_from)
@composite(None, _METHOD, mutates=True)
def copy_(input: Tensor[D], src: Tensor[Any], non_blocking: bool = False) -> Tensor[D]:
    """Overwrite the elements with those of another tensor.

    :param src: A tensor of any dtype, on any device, that broadcasts to this one's shape.

    >>> tk.zeros(2, 2).copy_(tk.tensor([1, 2]))
    tensor([[1., 2.],
            [1., 2.]], dtype=float32)
    """
    assign(input, src)
    return input


def stored_scalar(name: str, value: complex, dtype: DType) -> Any:
    """A number that is to be stored as `dtype`, for a kernel."""
    if isinstance(value, complex) and not dtype.is_complex:
        raise DTypeError(f"cannot store the complex number {value} as {dtype._name}")
    return number(name, value, converter(dtype, "fit"))


@shape_rule(creation_shapes.fill)
@composite(ANY, varying={"value": True}, mutates=True)
def fill_(input: Operand, value: TensorFill) -> Tensor[Result]:
    """Overwrite every element with one value.

    :param value: A scalar or a 0-dim tensor. It is converted to the dtype of ``input``.

    >>> tk.empty(2).fill_(7)
    tensor([7., 7.], dtype=float32)
    """
    if not isinstance(value, Tensor):
        value = wrap(launch(np.asarray, stored_scalar("value", value, input.dtype)))
    assign(input, value)
    return input


@shape_rule(like_input)
@composite(None, mutates=True)
def zero_(input: Tensor[D]) -> Tensor[D]:
    """Overwrite every element with zero.

    >>> tk.ones(2).zero_()
    tensor([0., 0.], dtype=float32)
    """
    return fill_(input, 0)


@shape_rule(no_tensor)
@composite(None, _FUNCTION)
def is_tensor(obj: object) -> TypeIs[Tensor[Any]]:
    """Whether an object is a tensor. Checkers narrow its type in both branches.

    :param obj: Any object.

    >>> tk.is_tensor([1, 2])
    False
    """
    return isinstance(obj, Tensor)


@shape_rule(no_tensor)
@direct(None)
def is_floating_point(input: Tensor[Any]) -> bool:
    """Whether the dtype is floating.

    >>> tk.ones(1).is_floating_point()
    True
    """
    return bool(input.dtype.is_floating_point)


@shape_rule(no_tensor)
@direct(ANY, Public(Form.PROPERTY))
def is_nested(input: Operand) -> bool:
    """Whether its rows may differ in length, as those of a jagged tensor do.

    >>> tk.ones(1).is_nested
    False
    """
    return input._key & JAGGED != 0


@shape_rule(no_tensor)
@direct(None)
def is_complex(input: Tensor[Any]) -> bool:
    """Whether the dtype is complex.

    >>> tk.ones(1).is_complex()
    False
    """
    return bool(input.dtype.is_complex)


@shape_rule(no_tensor)
@composite(None, _FUNCTION)
def has_dtype(input: Tensor[Any], dtype: E) -> TypeGuard[Tensor[E]]:
    """Whether a tensor has this dtype. Where it is true, checkers narrow the tensor's type.

    :param dtype: The dtype to test for.

    >>> tk.has_dtype(tk.ones(1), tk.float32)
    True
    """
    return input.dtype is as_dtype("dtype", dtype)


@shape_rule(like_input)
@composite(None, _METHOD)
def expect(input: Tensor[Any], dtype: E) -> Tensor[E]:
    """The tensor itself, typed by this dtype. Any other dtype is an error, never converted.

    :param dtype: The dtype that the tensor must have.

    >>> tk.ones(1).expect(tk.float32)
    tensor([1.], dtype=float32)
    """
    if not has_dtype(input, dtype):
        wanted = as_dtype("dtype", dtype)._name
        raise DTypeError(f"wanted {wanted}, got {input.dtype._name}; convert with .to()")
    return input


@shape_rule(no_tensor)
@composite(ANY, _FUNCTION)
def promote_types(type1: DTypeOperand, type2: DTypeOperand) -> Result:
    """The dtype that tensors of two dtypes promote to.

    :param type1: One dtype.
    :param type2: The other.

    >>> tk.promote_types(tk.uint8, tk.int8)
    tensorkit.int16
    """
    return terms.promote(type1, type2)


@shape_rule(no_tensor)
@composite(ANY, _FUNCTION)
def result_type(tensor: Operand | Scalar, other: Operand | Scalar) -> Result:
    """The dtype that two tensors or scalars promote to, in the current :func:`promotion` mode.

    :param tensor: One operand.
    :param other: The other.

    >>> tk.result_type(tk.tensor([1, 2]), 0.5)
    tensorkit.float32
    """
    return promoted_by_mode([tensor, other]) or terms.common_dtype(kinds_of([tensor, other]))


@shape_rule(no_tensor)
@composite(None, _FUNCTION)
def can_cast(from_: DType, to: DType) -> bool:
    """Whether a result of one dtype may be written in place, or by ``out=``, to another.

    A write may lose width, but never move down from complex to floating to integer to bool.

    :param from_: The dtype of the result.
    :param to: The dtype of the tensor that is written to.

    >>> tk.can_cast(tk.float32, tk.int64)
    False
    """
    return terms.can_cast(from_, to)

"""Making tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from tensorkit._backends import placement
from tensorkit._backends.arrays import dtype_of, quiet, storage_of
from tensorkit._backends.devices import CPU, Device, DeviceLike
from tensorkit._backends.dlpack import Exporter
from tensorkit._backends.layout import memory_order
from tensorkit._backends.ownership import share
from tensorkit._backends.placement import device_of, resolve_device, to_device
from tensorkit._core import foreign, nested_data
from tensorkit._core.batched import levels_of, rebatch, unbatch
from tensorkit._core.flags import BATCHED, state
from tensorkit._core.tensor import D, E, Tensor, wrap
from tensorkit._core.tensor import new_tensor as tensor_over
from tensorkit._dispatch.annotations import (
    Data,
    Fill,
    NumPyData,
    Operand,
    Result,
    Shape,
    Sizes,
    Value,
)
from tensorkit._dispatch.kinds.composite import composite, direct
from tensorkit._dispatch.op import Form, Public, op_of, shape_rule
from tensorkit._dispatch.overrides import overridable
from tensorkit._dispatch.parameters import as_dtype, wrong_type
from tensorkit._dispatch.plans.launch import launch
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.rule import Rule
from tensorkit._dtypes.rules import ANY
from tensorkit._errors import ArgumentValueError, DTypeError
from tensorkit._kernels.elementwise import full_array
from tensorkit._ops.creation.basics import fill_, stored_scalar
from tensorkit._ops.creation.conversion import to
from tensorkit._shapes.checks import like_input
from tensorkit._shapes.rules import creation as creation_shapes

_FUNCTION = Public(Form.FUNCTION)
_FACTORY = Public(Form.FUNCTION | Form.OUT)
_METHOD = Public(Form.METHOD)
_DEFAULT_FLOAT = Rule(d.float32)


@shape_rule(creation_shapes.of_data)
@direct(None, _FUNCTION)
def tensor(
    data: Data, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor[Result]:
    """A new tensor that holds a copy of some data.

    :param data: A number, nested lists or tuples of numbers, a tensor, a NumPy array, or anything
        with ``__array__``, such as a column or frame of pandas.
    :param dtype: The dtype. By default, Python's bools give bool, ints int64, floats float32 and
        complex numbers complex64, and NumPy's data keeps its dtype. Empty lists give float32.

    >>> tk.tensor([[1, 2], [3, 4.5]])
    tensor([[1.0, 2.0],
            [3.0, 4.5]], dtype=float32)
    """
    if (device is None or device is CPU) and (
        quick := nested_data.read_quickly(data, dtype)
    ) is not None:
        return quick
    if isinstance(data, Tensor):
        return to(data.detach(), device, dtype or data.dtype, copy=True)
    if foreign.is_foreign_array(data):
        data = foreign.array_of(data)
        if not isinstance(data, np.ndarray):
            device = device_of(data) if device is None else device
            data = wrap(data) if dtype_of(data.dtype) else to_device(data, CPU)
            return tensor(data, dtype=dtype, device=device)
    place = resolve_device(device)
    return wrap(to_device(quiet().run(nested_data.read, data, dtype), place))


@shape_rule(creation_shapes.of_data)
@direct(None, _FUNCTION)
def as_tensor(
    data: Data, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor[Result]:
    """As :func:`tensor`, but it shares the memory of a tensor or array that needs no conversion.

    :param data: A number, nested lists or tuples of numbers, a NumPy array or a tensor.
    :param dtype: The dtype. By default, as for :func:`tensor`.

    >>> tk.as_tensor(np.arange(3, dtype=np.int16))
    tensor([0, 1, 2], dtype=int16)
    """
    if data.__class__ is list:
        return tensor(data, dtype=dtype, device=device)
    if isinstance(data, np.ndarray) and nested_data.is_shareable(data):
        data = from_numpy(data)
    elif foreign.is_foreign_array(data) and dtype_of((array := foreign.array_of(data)).dtype):
        data = foreign.standing_for(data, array)
    if isinstance(data, Tensor):
        return to(data, device, dtype or data.dtype)
    return tensor(data, dtype=dtype, device=device)


def _same_tensor(data: object, dtype: object, device: object, requires_grad: object = False) -> Any:
    is_ordinary = isinstance(data, Tensor) and data._key < BATCHED and not state.mode
    is_unchanged = dtype is None and device is None and requires_grad is False
    return data if is_ordinary and is_unchanged else NotImplemented


op_of(as_tensor).shortcut = _same_tensor


def _check_dtype(found: DType, wanted: DType | None) -> None:
    if wanted is not None and as_dtype("dtype", wanted) is not found:
        raise DTypeError(
            f"wanted {wanted._name}, but the array holds {found._name}; "
            "leave out dtype= and convert with .to()"
        )


@shape_rule(creation_shapes.of_data)
@direct(None, _FUNCTION)
def from_numpy(ndarray: NumPyData, *, dtype: DType | None = None) -> Tensor[Result]:
    """A tensor over the memory of a NumPy array, so that a write to either shows in both.

    :param ndarray: The array. If it is read-only, so is the tensor.
    :param dtype: What its dtype must be. It is checked, not converted, and types the result.

    >>> tk.from_numpy(np.array([1, 2], dtype=np.uint8))
    tensor([1, 2], dtype=uint8)
    """
    if not isinstance(ndarray, np.ndarray):
        raise wrong_type("its argument", "a NumPy array", ndarray)
    _check_dtype(found := nested_data.dtype_of_array(ndarray), dtype)
    if not nested_data.is_shareable(ndarray):
        raise ArgumentValueError(
            "cannot share an array that is byte-swapped, masked or not aligned to its elements; "
            "copy it with tk.tensor"
        )
    return tensor_over(share(ndarray.view(np.ndarray)), found._index)


@overload
def from_dlpack(ext_tensor: NumPyData, *, dtype: DType | None = None) -> Tensor[Result]: ...
@overload
def from_dlpack(ext_tensor: Exporter, *, dtype: E) -> Tensor[E]: ...
@overload
def from_dlpack(ext_tensor: Tensor[D], *, dtype: None = None) -> Tensor[D]: ...
@overload
def from_dlpack(ext_tensor: Exporter, *, dtype: None = None) -> Tensor[DType]: ...
@shape_rule(creation_shapes.of_data)
@direct(None, _FUNCTION)
def from_dlpack(ext_tensor: object, *, dtype: DType | None = None) -> Tensor[Any]:
    """A tensor over the memory of another library's array, such as PyTorch's, JAX's or CuPy's.

    :param ext_tensor: Anything that has ``__dlpack__``. If it is read-only, so is the result.
    :param dtype: What its dtype must be. It is checked, not converted, and types the result.

    >>> tk.from_dlpack(np.arange(2))
    tensor([0, 1], dtype=int64)
    """
    if isinstance(ext_tensor, Tensor):
        result = ext_tensor if ext_tensor.requires_grad else ext_tensor.detach()
    elif isinstance(ext_tensor, np.ndarray):
        return from_numpy(ext_tensor, dtype=dtype)
    elif foreign.is_foreign_array(ext_tensor):
        result = foreign.from_foreign(ext_tensor)
    else:
        raise wrong_type("its argument", "an array that has __dlpack__", ext_tensor)
    _check_dtype(result.dtype, dtype)
    return result


@shape_rule(creation_shapes.of_size)
@composite(_DEFAULT_FLOAT, _FACTORY)
def empty(
    size: Sizes, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor[Result]:
    """A tensor whose elements are whatever the memory held.

    >>> tk.empty(2, 3).shape
    tensorkit.Size([2, 3])
    """
    return wrap(
        launch(placement.empty, size, storage_of(dtype or d.float32), resolve_device(device))
    )


def _constant(
    size: Sequence[int], dtype: DType | None, device: DeviceLike | None, fill_value: complex
) -> Tensor[Any]:
    dtype, place = dtype or d.float32, resolve_device(device)
    value = stored_scalar("fill_value", fill_value, dtype)
    with placement.working_on(place):
        return wrap(launch(full_array, tuple(size), storage_of(dtype), place, value))


def positions(count: int, device: Device) -> Tensor[Any]:
    """0, 1, ... `count` - 1, as int64."""
    return wrap(launch(placement.positions, count, device))


@shape_rule(creation_shapes.of_size)
@composite(_DEFAULT_FLOAT, _FACTORY)
def zeros(
    size: Sizes, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor[Result]:
    """A tensor of zeros.

    >>> tk.zeros(2, 3)
    tensor([[0., 0., 0.],
            [0., 0., 0.]], dtype=float32)
    """
    return _constant(size, dtype, device, 0)


@shape_rule(creation_shapes.of_size)
@composite(_DEFAULT_FLOAT, _FACTORY)
def ones(
    size: Sizes, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor[Result]:
    """A tensor of ones.

    >>> tk.ones(3, dtype=tk.int8)
    tensor([1, 1, 1], dtype=int8)
    """
    return _constant(size, dtype, device, 1)


@shape_rule(creation_shapes.of_size)
@composite(ANY._replace(stores_scalars=True), _FACTORY, varying={"fill_value": True})
def full(
    size: Shape, fill_value: Value, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor[Result]:
    """A tensor of one repeated value, whose Python type gives the default dtype.

    :param size: The shape of the result.

    >>> tk.full((2, 2), 7)
    tensor([[7, 7],
            [7, 7]], dtype=int64)
    """
    return _constant(size, dtype, device, fill_value)


@overridable
def fill_new(new: Operand, value: complex) -> Tensor[Any]:
    return fill_(new, value)


@overridable
def allocate_like(input: Operand, dtype: DType, device: DeviceLike | None) -> Tensor[Any]:
    place, model = resolve_device(input.device if device is None else device), input._data
    return wrap(launch(placement.empty, model.shape, storage_of(dtype), place, memory_order(model)))


@overridable
def allocate_beside(
    input: Operand, size: tuple[int, ...], dtype: DType | None, device: DeviceLike | None
) -> Tensor[Any]:
    levels = levels_of(input)
    shape = (*[level.size for level in levels], *size)
    return rebatch(
        empty(shape, dtype=dtype, device=input.device if device is None else device), levels
    )


@shape_rule(like_input)
@composite(ANY, _FUNCTION)
def empty_like(
    input: Operand, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor[Result]:
    """As :func:`empty`, with the shape, layout, dtype and device of a tensor.

    >>> tk.empty_like(tk.tensor([1, 2])).dtype
    tensorkit.int64
    """
    if levels := levels_of(input):
        return rebatch(empty_like(unbatch(input, levels), dtype=dtype, device=device), levels)
    return allocate_like(input, dtype or input.dtype, device)


@shape_rule(like_input)
@composite(ANY, _FUNCTION)
def zeros_like(
    input: Operand, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor[Result]:
    """As :func:`zeros`, with the shape, layout, dtype and device of a tensor.

    >>> tk.zeros_like(tk.tensor([1, 2]))
    tensor([0, 0], dtype=int64)
    """
    return fill_new(empty_like(input, dtype=dtype, device=device), 0)


@shape_rule(like_input)
@composite(ANY, _FUNCTION)
def ones_like(
    input: Operand, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor[Result]:
    """As :func:`ones`, with the shape, layout, dtype and device of a tensor.

    >>> tk.ones_like(tk.tensor([1, 2]))
    tensor([1, 1], dtype=int64)
    """
    return fill_new(empty_like(input, dtype=dtype, device=device), 1)


@shape_rule(like_input)
@composite(ANY, _FUNCTION)
def full_like(
    input: Operand,
    fill_value: Fill,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor[Result]:
    """As :func:`full`, with the shape, layout, dtype and device of a tensor.

    >>> tk.full_like(tk.tensor([1, 2]), 7.9)
    tensor([7, 7], dtype=int64)
    """
    return fill_new(empty_like(input, dtype=dtype, device=device), fill_value)


@shape_rule(creation_shapes.of_size)
@composite(ANY, _METHOD)
def new_empty(
    input: Operand, size: Sizes, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor[Result]:
    """As :func:`empty`, with this tensor's dtype and device.

    >>> tk.tensor([1]).new_empty(2, 3).dtype
    tensorkit.int64
    """
    return allocate_beside(input, size, dtype, device)


@shape_rule(creation_shapes.of_size)
@composite(ANY, _METHOD)
def new_zeros(
    input: Operand, size: Sizes, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor[Result]:
    """As :func:`zeros`, with this tensor's dtype and device.

    >>> tk.tensor([1]).new_zeros(3)
    tensor([0, 0, 0], dtype=int64)
    """
    return fill_new(new_empty(input, size, dtype=dtype, device=device), 0)


@shape_rule(creation_shapes.of_size)
@composite(ANY, _METHOD)
def new_ones(
    input: Operand, size: Sizes, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor[Result]:
    """As :func:`ones`, with this tensor's dtype and device.

    >>> tk.tensor([1]).new_ones(3)
    tensor([1, 1, 1], dtype=int64)
    """
    return fill_new(new_empty(input, size, dtype=dtype, device=device), 1)


@shape_rule(creation_shapes.of_size)
@composite(ANY, _METHOD)
def new_full(
    input: Operand,
    size: Shape,
    fill_value: Fill,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor[Result]:
    """As :func:`full`, with this tensor's dtype and device.

    :param size: The shape of the result.

    >>> tk.tensor([1.0]).new_full((2,), 7)
    tensor([7., 7.], dtype=float32)
    """
    return fill_new(new_empty(input, size, dtype=dtype, device=device), fill_value)


@shape_rule(creation_shapes.of_data)
@direct(ANY, _METHOD)
def new_tensor(
    input: Operand, data: object, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor[Result]:
    """As :func:`tensor`, with this tensor's dtype and device.

    :param data: A number, nested lists or tuples of numbers, a NumPy array or a tensor.

    >>> tk.tensor([1.0]).new_tensor([3, 4])
    tensor([3., 4.], dtype=float32)
    """
    return tensor(
        data, dtype=dtype or input.dtype, device=input.device if device is None else device
    )


@shape_rule(creation_shapes.eye)
@composite(_DEFAULT_FLOAT, _FACTORY)
def eye(
    n: int, m: int | None = None, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor[Result]:
    """A matrix with ones on its diagonal and zeros elsewhere.

    :param n: The number of rows.
    :param m: The number of columns. By default, ``n``.

    >>> tk.eye(2, 3)
    tensor([[1., 0., 0.],
            [0., 1., 0.]], dtype=float32)
    """
    columns = n if m is None else m
    result = zeros((n, columns), dtype=dtype, device=device)
    fill_(result[:columns].view(-1)[:: columns + 1], 1)
    return result

"""Converting to another dtype or device, and to Python and NumPy."""

from __future__ import annotations

from typing import Any, overload

from tensorkit._backends.arrays import storage_of, upcast_half
from tensorkit._backends.devices import CPU, Device, DeviceLike
from tensorkit._backends.placement import casts_at_source, resolve_device, to_device
from tensorkit._codegen import expressions as e
from tensorkit._core.foreign import from_torch
from tensorkit._core.record import values_of
from tensorkit._core.tensor import D, E, Tensor, only_element, shared_array
from tensorkit._dispatch import loops
from tensorkit._dispatch.annotations import Array, Element, NumPyArray, Operand, Result
from tensorkit._dispatch.kinds.composite import composite, direct
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_dtype
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.defaults import from_python_type
from tensorkit._dtypes.rule import Rule
from tensorkit._dtypes.rules import ANY
from tensorkit._errors import ArgumentTypeError, DeviceError
from tensorkit._kernels.elementwise import copy_as
from tensorkit._shapes.checks import like_input, no_tensor
from tensorkit._shapes.rules import creation as creation_shapes

_METHOD = Public(Form.METHOD)


@structural()
def _converted(input: Array, dtype: DType, device: Device, copy: bool, source: Device) -> Array:
    storage = storage_of(dtype)
    must_copy = input.dtype != storage or (copy and source is device)
    if must_copy and casts_at_source(source, device):
        # Half precision is cheaper to send once converted.
        is_large = input.size >= loops.WORTH_A_LOOP and input.dtype != storage
        quick = loops.converted_by_loop(input, dtype, source) if is_large else None
        input = copy_as(input, storage, source) if quick is None else quick
    input = to_device(input, device)
    return input if input.dtype == storage else copy_as(input, storage, device)


_converted.derivative(input=lambda grad, source: grad.to(source)).batching(
    lambda input, dtype, device, copy: _converted(input, dtype, device, copy, input.device)
)
_converted.linear()


def _converted_element(input: e.Expr, dtype: DType, device: Device, source: Device) -> e.Expr:
    if device is not source:
        raise e.Inexpressible
    return e.cast(input, dtype)


_converted.expression(_converted_element)


@overload
def to(
    input: Tensor[Any], dtype: E, non_blocking: bool = False, copy: bool = False
) -> Tensor[E]: ...
@overload
def to(
    input: Tensor[Any], other: Tensor[E], /, non_blocking: bool = False, copy: bool = False
) -> Tensor[E]: ...
@overload
def to(
    input: Tensor[D],
    device: DeviceLike | None = None,
    dtype: None = None,
    non_blocking: bool = False,
    copy: bool = False,
) -> Tensor[D]: ...
@overload
def to(
    input: Tensor[Any],
    device: DeviceLike | None,
    dtype: E,
    non_blocking: bool = False,
    copy: bool = False,
) -> Tensor[E]: ...
@shape_rule(like_input)  # type: ignore[misc]  # `dtype` has no one position in PyTorch's overloads.
@composite(None, _METHOD)
def to(
    input: Tensor[Any],
    device: DeviceLike | DType | Tensor[Any] | None = None,
    dtype: DType | bool | None = None,
    non_blocking: bool = False,
    copy: bool = False,
) -> Tensor[Any]:
    """The tensor in another dtype, on another device, or both. With no change it is itself.

    Floats truncate to integers, integers wrap around, and complex numbers keep their real part.

    :param device: The device. In this place, a dtype is taken as ``dtype``, and a tensor as its
        device and dtype.
    :param dtype: The dtype.
    :param copy: Whether to copy even if nothing changes.

    >>> tk.tensor([-2.7, 2.7]).to(tk.int32)
    tensor([-2,  2], dtype=int32)
    """
    if device is input.dtype and dtype is None and not copy:
        return input
    device = from_torch(from_python_type(device))
    if not isinstance(device, DeviceLike | DType | Tensor | None):
        raise ArgumentTypeError(
            f'needs a dtype such as tk.float32 or a device such as "cpu", got {device!r}'
        )
    if isinstance(device, DType | Tensor) and isinstance(dtype, bool):
        dtype, copy = None, non_blocking or copy  # With no device, the flags come a place earlier.
    dtype = None if dtype is None else as_dtype("dtype", dtype)
    if isinstance(device, DType | Tensor) and dtype is not None:
        raise ArgumentTypeError("got two dtypes")
    if isinstance(device, Tensor):
        dtype, device = device.dtype, device.device
    elif isinstance(device, DType):
        device, dtype = None, device
    place = input.device if device is None else resolve_device(device)
    if dtype in (None, input.dtype) and place is input.device and not copy:
        return input
    return _converted(input, dtype or input.dtype, place, copy, input.device)


@shape_rule(like_input)
@composite(None, _METHOD)
def type_as(input: Tensor[Any], other: Tensor[E]) -> Tensor[E]:
    """The tensor with the dtype and device of another.

    :param other: The tensor to match.

    >>> tk.tensor([1, 2]).type_as(tk.ones(1))
    tensor([1., 2.], dtype=float32)
    """
    return to(input, other)


@shape_rule(like_input)
@composite(None, _METHOD)
def cpu(input: Tensor[D]) -> Tensor[D]:
    """The tensor on the CPU: itself if it is there, and otherwise a copy.

    >>> tk.ones(1).cpu().device
    device(type='cpu')
    """
    return to(input, CPU)


@shape_rule(like_input)
@composite(None, _METHOD)
def cuda(
    input: Tensor[D], device: DeviceLike | None = None, non_blocking: bool = False
) -> Tensor[D]:
    """The tensor on a GPU: itself if it is there, and otherwise a copy.

    :param device: Which GPU. By default, the current one.

    >>> x = tk.ones(2)
    >>> (x.cuda() if tk.cuda.is_available() else x).sum().item()
    2.0
    """
    if device is not None and Device(device).type != "cuda":
        raise DeviceError(f"needs a CUDA device, got {device!r}")
    return to(input, "cuda" if device is None else device)


@shape_rule(creation_shapes.item)
@direct(ANY, _METHOD)
def item(input: Operand) -> Element[Result]:
    """The only element, as a Python bool, int, float or complex.

    >>> tk.tensor([3]).item()
    3
    """
    return only_element(input)


@shape_rule(no_tensor)
@direct(None, _METHOD)
def tolist(input: Tensor[Any]) -> list[Any]:
    """The elements as nested Python lists. A 0-dim tensor gives its element.

    >>> tk.tensor([[1, 2], [3, 4]]).tolist()
    [[1, 2], [3, 4]]
    """
    nested: list[Any] = upcast_half(to_device(values_of(input), CPU)).tolist()
    return nested


@shape_rule(no_tensor)
@direct(ANY, _METHOD)
def numpy(input: Operand, *, force: bool = False) -> NumPyArray[Result]:
    """A NumPy array over the same memory. bfloat16, float8 and complex32 use ml_dtypes' types.

    :param force: Whether to copy from a GPU, which is otherwise an error.

    >>> tk.tensor([1.0, 2.0]).numpy()
    array([1., 2.], dtype=float32)
    """
    if input.is_cuda and not force:
        raise ArgumentTypeError(f"cannot share memory on {input.device}; call .cpu() first")
    return shared_array(input.detach().cpu() if force else input).view()


@shape_rule(like_input)
@composite(Rule(d.bool_), Public(Form.METHOD, name="bool"))
def bool_(input: Operand) -> Tensor[Result]:
    """The tensor as bool, by :func:`to`.

    >>> tk.tensor([0.0, 2.5]).bool()
    tensor([False,  True], dtype=bool)
    """
    return to(input, d.bool_)


@shape_rule(like_input)
@composite(Rule(d.uint8), _METHOD)
def byte(input: Operand) -> Tensor[Result]:
    """The tensor as uint8, by :func:`to`.

    >>> tk.tensor([0.0, 2.5]).byte()
    tensor([0, 2], dtype=uint8)
    """
    return to(input, d.uint8)


@shape_rule(like_input)
@composite(Rule(d.int8), _METHOD)
def char(input: Operand) -> Tensor[Result]:
    """The tensor as int8, by :func:`to`.

    >>> tk.tensor([0.0, 2.5]).char()
    tensor([0, 2], dtype=int8)
    """
    return to(input, d.int8)


@shape_rule(like_input)
@composite(Rule(d.int16), _METHOD)
def short(input: Operand) -> Tensor[Result]:
    """The tensor as int16, by :func:`to`.

    >>> tk.tensor([0.0, 2.5]).short()
    tensor([0, 2], dtype=int16)
    """
    return to(input, d.int16)


@shape_rule(like_input)
@composite(Rule(d.int32), Public(Form.METHOD, name="int"))
def int_(input: Operand) -> Tensor[Result]:
    """The tensor as int32, by :func:`to`.

    >>> tk.tensor([0.0, 2.5]).int()
    tensor([0, 2], dtype=int32)
    """
    return to(input, d.int32)


@shape_rule(like_input)
@composite(Rule(d.int64), _METHOD)
def long(input: Operand) -> Tensor[Result]:
    """The tensor as int64, by :func:`to`.

    >>> tk.tensor([0.0, 2.5]).long()
    tensor([0, 2], dtype=int64)
    """
    return to(input, d.int64)


@shape_rule(like_input)
@composite(Rule(d.float16), _METHOD)
def half(input: Operand) -> Tensor[Result]:
    """The tensor as float16, by :func:`to`.

    >>> tk.tensor([0.0, 2.5]).half()
    tensor([0.0, 2.5], dtype=float16)
    """
    return to(input, d.float16)


@shape_rule(like_input)
@composite(Rule(d.bfloat16), _METHOD)
def bfloat16(input: Operand) -> Tensor[Result]:
    """The tensor as bfloat16, by :func:`to`.

    >>> tk.tensor([0.0, 2.5]).bfloat16()
    tensor([0.0, 2.5], dtype=bfloat16)
    """
    return to(input, d.bfloat16)


@shape_rule(like_input)
@composite(Rule(d.float32), Public(Form.METHOD, name="float"))
def float_(input: Operand) -> Tensor[Result]:
    """The tensor as float32, by :func:`to`.

    >>> tk.tensor([0.0, 2.5]).float()
    tensor([0.0, 2.5], dtype=float32)
    """
    return to(input, d.float32)


@shape_rule(like_input)
@composite(Rule(d.float64), _METHOD)
def double(input: Operand) -> Tensor[Result]:
    """The tensor as float64, by :func:`to`.

    >>> tk.tensor([0.0, 2.5]).double()
    tensor([0.0, 2.5], dtype=float64)
    """
    return to(input, d.float64)


@shape_rule(like_input)
@composite(Rule(d.complex32), _METHOD)
def chalf(input: Operand) -> Tensor[Result]:
    """The tensor as complex32, by :func:`to`.

    >>> tk.tensor([0.0, 2.5]).chalf()
    tensor([0.0+0.j, 2.5+0.j], dtype=complex32)
    """
    return to(input, d.complex32)


@shape_rule(like_input)
@composite(Rule(d.complex64), _METHOD)
def cfloat(input: Operand) -> Tensor[Result]:
    """The tensor as complex64, by :func:`to`.

    >>> tk.tensor([0.0, 2.5]).cfloat()
    tensor([0.0+0.j, 2.5+0.j], dtype=complex64)
    """
    return to(input, d.complex64)


@shape_rule(like_input)
@composite(Rule(d.complex128), _METHOD)
def cdouble(input: Operand) -> Tensor[Result]:
    """The tensor as complex128, by :func:`to`.

    >>> tk.tensor([0.0, 2.5]).cdouble()
    tensor([0.0+0.j, 2.5+0.j], dtype=complex128)
    """
    return to(input, d.complex128)

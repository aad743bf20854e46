"""Making tensors."""

from __future__ import annotations

import array
from typing import Any, Literal, overload

import numpy as np

import tensorkit as tk
from tensorkit import AnyDType, Bool, Complex64, Float32, Int64, Tensor
from tensorkit._errors import ArgumentValueError
from tensorkit.array_api._dtypes import result_type
from tensorkit.array_api._types import D, Device, Factory, S, Shape, typed_by


def _holds_tensors(data: object) -> bool:
    if not isinstance(data, list | tuple) or not data:
        return False
    return any(isinstance(item, Tensor) for item in data) or _holds_tensors(data[0])


def _moved(
    x: Tensor[Any], dtype: AnyDType | None, device: Device, copy: bool | None
) -> Tensor[Any]:
    result = x.to(device, dtype or x.dtype, copy=bool(copy))
    if copy is False and result is not x:
        raise ArgumentValueError("cannot change the dtype or the device with copy=False", "asarray")
    return result


@overload
def asarray(
    obj: object, /, *, dtype: S, device: Device = None, copy: bool | None = None
) -> Tensor[S]: ...
@overload
def asarray(
    obj: Tensor[S], /, *, dtype: None = None, device: Device = None, copy: bool | None = None
) -> Tensor[S]: ...
@overload
def asarray(
    obj: object, /, *, dtype: None = None, device: Device = None, copy: bool | None = None
) -> Tensor[Any]: ...
def asarray(
    obj: Any, /, *, dtype: AnyDType | None = None, device: Device = None, copy: bool | None = None
) -> Tensor[Any]:
    """A tensor of any data. It shares memory if it can, and a tensor stays in the graph."""
    if isinstance(obj, memoryview | bytes | bytearray | array.array):
        obj = np.asarray(memoryview(obj))
    if copy is False and hasattr(obj, "__dlpack__") and not isinstance(obj, Tensor):
        obj = tk.from_dlpack(obj)
    if isinstance(obj, Tensor):
        return _moved(obj, dtype, device, copy)
    if copy is False:
        raise ArgumentValueError(f"cannot share the memory of a {type(obj).__name__}", "asarray")
    if _holds_tensors(obj):
        device = device or next((x.device for x in obj if isinstance(x, Tensor)), None)
        # A number among tensors yields to their dtype, and keeps its digits in it.
        items: list[Any] = [x if isinstance(x, int | float | complex) else asarray(x) for x in obj]
        dtype = dtype or result_type(*items)
        return tk.stack([asarray(item, dtype=dtype, device=device) for item in items])
    if copy:
        return tk.tensor(obj, dtype=dtype, device=device)
    return tk.as_tensor(obj, dtype, device)


@overload
def from_dlpack(
    x: Tensor[S], /, *, device: Device = None, copy: bool | None = None
) -> Tensor[S]: ...
@overload
def from_dlpack(
    x: object, /, *, device: Device = None, copy: bool | None = None
) -> Tensor[Any]: ...
def from_dlpack(x: Any, /, *, device: Device = None, copy: bool | None = None) -> Tensor[Any]:
    """A tensor of another library's array."""
    return _moved(tk.from_dlpack(x), None, device, copy)


@typed_by(Factory)
def empty(shape: Shape, *, dtype: Any = None, device: Device = None) -> object:
    """A tensor whose elements are whatever the memory held."""
    return tk.empty(shape, dtype=dtype, device=device)


@typed_by(Factory)
def zeros(shape: Shape, *, dtype: Any = None, device: Device = None) -> object:
    """A tensor of zeros."""
    return tk.zeros(shape, dtype=dtype, device=device)


@typed_by(Factory)
def ones(shape: Shape, *, dtype: Any = None, device: Device = None) -> object:
    """A tensor of ones."""
    return tk.ones(shape, dtype=dtype, device=device)


@overload
def full(shape: Shape, fill_value: complex, *, dtype: S, device: Device = None) -> Tensor[S]: ...
@overload
def full(  # type: ignore[overload-overlap]  # A bool is an int.
    shape: Shape, fill_value: bool, *, dtype: None = None, device: Device = None
) -> Tensor[Bool]: ...
@overload
def full(
    shape: Shape, fill_value: int, *, dtype: None = None, device: Device = None
) -> Tensor[Int64]: ...
@overload
def full(
    shape: Shape, fill_value: float, *, dtype: None = None, device: Device = None
) -> Tensor[Float32]: ...
@overload
def full(
    shape: Shape, fill_value: complex, *, dtype: None = None, device: Device = None
) -> Tensor[Complex64]: ...
def full(shape: Any, fill_value: Any, *, dtype: Any = None, device: Device = None) -> Any:
    """A tensor of one value."""
    if isinstance(fill_value, Tensor):
        return asarray(fill_value, dtype=dtype, device=device).expand(shape).clone().contiguous()
    return tk.full(shape, fill_value, dtype=dtype, device=device)


@overload
def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: None = None,
    device: Device = None,
) -> Tensor[Float32]: ...
@overload
def eye(
    n_rows: int, n_cols: int | None = None, /, *, k: int = 0, dtype: D, device: Device = None
) -> Tensor[D]: ...
def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: Any = None,
    device: Device = None,
) -> Any:
    """A matrix with ones on the diagonal `k`."""
    matrix = tk.zeros(n_rows, n_rows if n_cols is None else n_cols, dtype=dtype, device=device)
    matrix.diagonal(k).fill_(1)
    return matrix


@overload
def arange(
    start: float, /, stop: float | None = None, step: float = 1, *, dtype: D, device: Device = None
) -> Tensor[D]: ...
@overload
def arange(
    start: int,
    /,
    stop: int | None = None,
    step: int = 1,
    *,
    dtype: None = None,
    device: Device = None,
) -> Tensor[Int64]: ...
@overload
def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: None = None,
    device: Device = None,
) -> Tensor[Float32]: ...
def arange(
    start: Any, /, stop: Any = None, step: Any = 1, *, dtype: Any = None, device: Device = None
) -> Any:
    """Values a fixed step apart, up to an end that is left out."""
    start, stop = (0, start) if stop is None else (start, stop)
    if (step > 0 and stop <= start) or (step < 0 and stop >= start):
        return tk.empty(0, dtype=dtype or result_type(start, stop, step), device=device)
    return tk.arange(start, stop, step, dtype=dtype, device=device)


@overload
def linspace(
    start: complex,
    stop: complex,
    /,
    num: int,
    *,
    dtype: D,
    device: Device = None,
    endpoint: bool = True,
) -> Tensor[D]: ...
@overload
def linspace(
    start: float,
    stop: float,
    /,
    num: int,
    *,
    dtype: None = None,
    device: Device = None,
    endpoint: bool = True,
) -> Tensor[Float32]: ...
@overload
def linspace(
    start: complex,
    stop: complex,
    /,
    num: int,
    *,
    dtype: None = None,
    device: Device = None,
    endpoint: bool = True,
) -> Tensor[Complex64]: ...
def linspace(
    start: Any,
    stop: Any,
    /,
    num: int,
    *,
    dtype: Any = None,
    device: Device = None,
    endpoint: bool = True,
) -> Any:
    """A given number of evenly spaced values."""
    if endpoint or num < 1:
        return tk.linspace(start, stop, num, dtype=dtype, device=device)
    return tk.linspace(start, stop, num + 1, dtype=dtype, device=device)[:-1]


def meshgrid(*arrays: Tensor[D], indexing: Literal["xy", "ij"] = "xy") -> tuple[Tensor[D], ...]:
    """The coordinates of a grid, from those along each of its axes."""
    return tuple(grid.clone() for grid in tk.meshgrid(*arrays, indexing=indexing)) if arrays else ()


def tril(x: Tensor[D], /, *, k: int = 0) -> Tensor[D]:
    """Matrices with zeros above the diagonal `k`."""
    return x.tril(k)


def triu(x: Tensor[D], /, *, k: int = 0) -> Tensor[D]:
    """Matrices with zeros below the diagonal `k`."""
    return x.triu(k)

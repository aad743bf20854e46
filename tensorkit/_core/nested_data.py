"""Reads Python data (scalars, nested lists and NumPy arrays) into one host array."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import chain, combinations
from typing import Any

import numpy as np

from tensorkit._backends.arrays import WIDENED, Array, cast, dtype_of, quiet, storage_of
from tensorkit._backends.devices import CPU
from tensorkit._backends.placement import MAX_DIMS, check_shape, empty
from tensorkit._backends.scalars import converter, scalar_kind
from tensorkit._core.tensor import Tensor, new_tensor, only_element
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.terms import common_dtype
from tensorkit._errors import ArgumentTypeError, ArgumentValueError, DTypeError

_ROWS = frozenset([list, tuple])
_OWN_DTYPES: dict[type, DType] = {
    bool: d.bool_,
    int: d.int64,
    float: d.float32,
    complex: d.complex64,
}
# The default dtype, by the classes of the numbers.
_DEFAULTS: dict[frozenset[type], DType] = {
    frozenset(kinds): _OWN_DTYPES[kinds[-1]] if kinds else d.float32
    for count in range(5)
    for kinds in combinations(_OWN_DTYPES, count)
}
_MOST_QUICK, _DEEPEST_QUICK = 4096, 4


def dtype_of_array(array: Array) -> DType:
    dtype = dtype_of(array.dtype)
    if dtype is None:
        cure = "; convert it with tk.tensor(data, dtype=...)" if array.dtype.kind in "uf" else ""
        raise ArgumentTypeError(f"has no dtype for NumPy's {array.dtype}{cure}")
    return dtype


def is_shareable(array: Array) -> bool:
    """Whether a tensor can use this array's memory as it is."""
    return (
        dtype_of(array.dtype) is not None
        and array.dtype.isnative
        and not math.gcd(*array.strides) % array.itemsize
        and not hasattr(array, "mask")
    )


def _is_array_like(item: object) -> bool:
    """Whether it can give NumPy an array, as a column of pandas or an image of Pillow can."""
    kind = type(item)
    is_array = hasattr(kind, "__array__") or hasattr(kind, "__array_interface__")
    return is_array and not isinstance(item, Tensor | np.ndarray | np.generic)


def _array_from(data: object, dtype: DType | None) -> Any:
    """The array of an array-like, or its numbers as lists if it holds them as objects."""
    array = np.asarray(data, order="C")
    if array.dtype.kind != "O":
        return array
    if dtype is None:
        raise ArgumentTypeError(
            f"found no one dtype for this {type(data).__name__}, which holds mixed types, text or "
            "missing values; pass dtype=, or select the numbers"
        )
    return array.tolist()


def _is_row(item: Any) -> bool:
    if isinstance(item, np.ndarray):
        return item.ndim > 0
    return isinstance(item, Sequence) and not isinstance(item, str | bytes)


def _leading_shape(data: Any) -> tuple[int, ...]:
    """The shape that the first item at each depth implies."""
    shape: list[int] = []
    ancestors: list[object] = []
    while _is_row(data):
        if any(data is ancestor for ancestor in ancestors):
            raise ArgumentValueError("cannot read a list that contains itself")
        if isinstance(data, np.ndarray):
            return (*shape, *data.shape)
        try:
            shape.append(len(data))
        except OverflowError:
            raise ArgumentValueError(f"cannot read {data!r}: it is too long") from None
        if not shape[-1] or len(shape) > MAX_DIMS:
            break
        ancestors.append(data)
        data = data[0]
    return tuple(shape)


def _ragged_error(shape: Sequence[int], depth: int, position: int, item: Any) -> ArgumentValueError:
    path = "".join(f"[{i}]" for i in np.unravel_index(position, shape[:depth]))
    found = f"has length {len(item)}" if _is_row(item) else f"is a {type(item).__name__}"
    wanted = f"has length {shape[depth]}" if depth < len(shape) else "is a number"
    return ArgumentValueError(
        f"needs rows of equal length and depth, but data{path} {found} "
        f"where data{'[0]' * depth} {wanted}"
    )


def _leaves(data: object, shape: tuple[int, ...]) -> list[Any]:
    """The numbers in row-major order, or the arrays if a whole level is made of them."""
    level: list[Any] = [data]
    for depth, length in enumerate(shape):
        types = set(map(type, level))
        if types == {np.ndarray} and {item.shape for item in level} == {shape[depth:]}:
            return level
        if not types <= {list, tuple} or set(map(len, level)) != {length}:
            for position, item in enumerate(level):
                if not _is_row(item) or len(item) != length:
                    raise _ragged_error(shape, depth, position, item)
        level = list(chain.from_iterable(level))
    if not set(map(type, level)) <= {bool, int, float, complex}:
        for position, item in enumerate(level):
            if _is_row(item):
                raise _ragged_error(shape, len(shape), position, item)
    return level


def _leaf_dtype(leaf: object) -> DType:
    if isinstance(leaf, Tensor):
        if leaf._data.size != 1:
            raise ArgumentValueError(
                f"needs one element in each tensor of a list, got shape {leaf._data.shape}"
            )
        dtype: DType = leaf.dtype
        return dtype
    if isinstance(leaf, np.generic | np.ndarray):
        return dtype_of_array(leaf)
    kind = scalar_kind(type(leaf))
    if kind is None:
        raise DTypeError(f"needs numbers, got {type(leaf).__name__}")
    return common_dtype([kind])


def _read_array(array: Array, dtype: DType | None) -> Array:
    if dtype is None or array.dtype.kind not in "biufc":
        own = dtype_of_array(array)
        dtype = dtype or own
    result = cast(array, storage_of(dtype))
    return result.copy(order="K") if result is array else result


def _read_numbers(numbers: list[Any], dtype: DType) -> Array:
    types = set(map(type, numbers))
    if complex in types and not dtype.is_complex and dtype is not d.bool_:
        raise ArgumentTypeError(f"cannot store a complex number as {dtype._name}")
    try:
        return cast(np.array(numbers, storage_of(WIDENED.get(dtype, dtype))), storage_of(dtype))
    except (OverflowError, ValueError):
        # Go one by one, to wrap what PyTorch wraps and to name the number that does not fit.
        convert = converter(dtype, "fit integers")
        return np.array([convert(number) for number in numbers], storage_of(dtype))


def _number(leaf: Any) -> object:
    if isinstance(leaf, Tensor):
        return only_element(leaf)
    return leaf.item() if isinstance(leaf, np.generic | np.ndarray) else leaf


def read_quickly(data: object, dtype: DType | None) -> Tensor[Any] | None:
    """A few of Python's own numbers in even lists, or None for whatever needs `read`."""
    level: Any = data if data.__class__ in _ROWS else (data,)
    for _ in range(_DEEPEST_QUICK):
        kinds = frozenset(map(type, level))
        if (default := _DEFAULTS.get(kinds)) is not None:
            break
        if not kinds <= _ROWS or sum(map(len, level)) > _MOST_QUICK:
            return None
        level = [*chain.from_iterable(level)]
    dtype = dtype or default
    if default is None or dtype is None or dtype in WIDENED:
        return None
    try:
        return new_tensor(quiet().run(np.array, data, storage_of(dtype)), dtype._index)
    except (OverflowError, TypeError, ValueError):
        return None


def read(data: object, dtype: DType | None) -> Array:
    """A new array that holds `data`. Call it under `quiet`."""
    if _is_array_like(data):
        data = _array_from(data, dtype)
    elif isinstance(data, list | tuple) and data and _is_array_like(data[0]):
        data = [_array_from(item, dtype) if _is_array_like(item) else item for item in data]
    if isinstance(data, np.ndarray | np.generic):
        if np.any(getattr(data, "mask", False)):
            raise ArgumentValueError("cannot hold masked elements; call .filled() on the array")
        return _read_array(np.asarray(data), dtype)
    shape = _leading_shape(data)
    check_shape(shape, 8)
    # Lists that share rows can describe more than memory holds. Find that out before walking them.
    empty((math.prod(filter(None, shape)),), np.dtype(np.intp), CPU)
    leaves = _leaves(data, shape)
    samples = list({type(leaf): leaf for leaf in leaves}.values())
    if any(isinstance(sample, Tensor | np.ndarray) for sample in samples):
        samples = leaves
    if dtype is None:
        dtype = common_dtype(list({*map(_leaf_dtype, samples)})) if samples else d.float32
    else:
        for sample in samples:
            if scalar_kind(type(sample)) is None and not isinstance(sample, np.ndarray):
                _leaf_dtype(sample)
    if samples and _is_row(samples[0]):
        return np.stack([_read_array(leaf, dtype) for leaf in leaves]).reshape(shape)
    if any(type(sample) not in (bool, int, float, complex) for sample in samples):
        leaves = list(map(_number, leaves))
    return _read_numbers(leaves, dtype).reshape(shape)

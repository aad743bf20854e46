"""Turns items into a batch of tensors with the same nesting."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from contextlib import suppress
from typing import Any, TypeVar, overload

import numpy as np

import tensorkit as tk
from tensorkit import Tensor
from tensorkit._errors import ArgumentTypeError, ArgumentValueError

# The items whose batch has their own type.
Stackable = TypeVar(
    "Stackable", bound=Tensor | tuple[Tensor, ...] | list[Tensor] | Mapping[Any, Tensor]
)
_TEXT = (str, bytes)
_NUMBERS = "biufcV"  # NumPy's kinds. That of bfloat16 is V.


def _mapping_like(model: Mapping[Any, Any], entries: dict[Any, Any]) -> Any:
    with suppress(TypeError):
        if isinstance(model, MutableMapping):
            twin = copy.copy(model)  # It may have attributes.
            twin.update(entries)
            return twin
        kind: Any = type(model)
        return kind(entries)
    return entries


def _sequence_like(model: Sequence[Any], entries: list[Any]) -> Any:
    kind: Any = type(model)
    if isinstance(model, tuple):
        return kind(*entries) if hasattr(model, "_fields") else entries
    with suppress(TypeError):
        if not isinstance(model, MutableSequence):
            return kind(entries)
        twin = copy.copy(model)
        for place, entry in enumerate(entries):
            twin[place] = entry
        return twin
    return entries


def map_leaves(function: Callable[[Any], Any], data: Any) -> Any:
    if isinstance(data, Mapping):
        return _mapping_like(data, {key: map_leaves(function, data[key]) for key in data})
    if isinstance(data, Sequence) and not isinstance(data, _TEXT):
        return _sequence_like(data, [map_leaves(function, entry) for entry in data])
    return function(data)


def _is_array(value: object) -> bool:
    """Whether it is another library's array of numbers, or one of NumPy's scalars."""
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in _NUMBERS and value.dtype.names is None
    return hasattr(value, "__dlpack__") and not isinstance(value, Tensor)


def default_convert(data: Any) -> Any:
    """Turn the NumPy arrays within an item into tensors. A loader that makes no batches uses it.

    :param data: An array, or any nest of sequences and mappings. Its tuples become lists.

    >>> tk.utils.data.default_convert({"x": np.ones(2, np.int8), "name": "a"})
    {'x': tensor([1, 1], dtype=int8), 'name': 'a'}
    """
    return map_leaves(lambda leaf: tk.as_tensor(leaf) if _is_array(leaf) else leaf, data)


@overload
def default_collate(batch: Sequence[Stackable]) -> Stackable: ...
@overload
def default_collate(batch: Sequence[Any]) -> Any: ...
def default_collate(batch: Sequence[Any]) -> Any:
    """Make a batch of a list of items, by stacking their tensors along a new first dimension.

    Arrays and numbers become tensors too: ints are int64, and floats float64. Strings stay as they
    are. Mappings and sequences keep their structure, and a plain tuple becomes a list.

    :param batch: The items, all of one structure.

    >>> tk.utils.data.default_collate([(tk.zeros(1), 3), (tk.ones(1), 4)])
    [tensor([[0.],
            [1.]], dtype=float32), tensor([3, 4], dtype=int64)]
    """
    first = batch[0]
    if isinstance(first, _TEXT):
        return batch
    if isinstance(first, np.generic) and _is_array(first):
        return tk.as_tensor(list(batch))
    if isinstance(first, Tensor):
        return _stack(batch)
    if isinstance(first, float):
        return tk.tensor(list(batch), dtype=tk.float64)
    if isinstance(first, int):
        return tk.tensor(list(batch))
    if _is_array(first):
        return _stack([tk.as_tensor(array) for array in batch])
    if isinstance(first, Mapping):
        columns = {key: default_collate([item[key] for item in batch]) for key in first}
        return _mapping_like(first, columns)
    if isinstance(first, Sequence):
        if len(lengths := {len(item) for item in batch}) > 1:
            raise _uneven("length", sorted(lengths))
        return _sequence_like(first, [*map(default_collate, zip(*batch, strict=True))])
    found = f"an array of {first.dtype}" if isinstance(first, np.ndarray) else type(first).__name__
    raise ArgumentTypeError(
        f"needs tensors, arrays, numbers, strings or nests of them, got {found}; give the loader "
        "a collate_fn",
        "default_collate",
    )


def _uneven(what: str, found: Sequence[object]) -> ArgumentValueError:
    return ArgumentValueError(
        f"needs items of one {what}, got {found[0]} and {found[-1]}; give the loader a collate_fn "
        "that pads them",
        "default_collate",
    )


def _stack(tensors: Sequence[Any]) -> Tensor:
    try:
        return tk.stack(tensors)
    except tk.TensorkitError:
        shapes = {tuple(x.shape) for x in tensors if isinstance(x, Tensor) and not x.is_nested}
        if len(shapes) > 1:
            raise _uneven("shape", sorted(shapes)) from None
        raise

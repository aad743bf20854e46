"""A call's signature, and the stand-ins that a recorded function gets for its tensors.

A stand-in has the memory and the history of an argument, but an array of its own. So a recording
can tell a use of the argument from a use of the same tensor that the function has also captured.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Hashable
from types import NoneType
from typing import Any

import numpy as np

from tensorkit._autograd.nodes import edge_of
from tensorkit._backends.arrays import Array
from tensorkit._core.flags import BATCHED, ON_GPU, TRACKED
from tensorkit._core.graph import Leaf, attach, is_leaf
from tensorkit._core.record import (
    FIELDS,
    NO_SPEC,
    add_view,
    history_of,
    mirror_of,
    spec_of,
    version_of,
    views_of,
)
from tensorkit._core.tensor import Tensor
from tensorkit._static.memory import layout_of, view_from

_PLAIN = frozenset([int, str, bytes, NoneType])
_NUMBERS = (bool, float, complex, np.generic, range, slice)


class Unrecordable(Exception):
    """The call must run in Python. The message completes "because"."""


def check_recordable(tensor: Tensor[Any]) -> None:
    if tensor._key >= BATCHED or mirror_of(tensor) is not None:
        raise Unrecordable("it has a tensor that is jagged, conjugated, transformed or on Dask")


def facts_of(tensor: Tensor[Any]) -> Hashable:
    """All that a recording relies on in a tensor that it is given."""
    spec = tensor._spec or spec_of(tensor)
    if spec is None:
        check_recordable(tensor)
        if not tensor._key & ON_GPU:
            edge_of(tensor)  # A view whose base has been written to has none yet.
            return spec_of(tensor)
        return tensor._key, tensor.shape, tensor._data.strides, tensor.device
    return spec


class Identity:
    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.value is self.value


def _is_record(value: object) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type) and not callable(value)


def signature_of(value: Any, tensors: list[Tensor[Any]], objects: list[object]) -> Hashable:
    """Equal for arguments that one recording serves. It fills the two lists from them."""
    kind: Any = type(value)
    if isinstance(value, Tensor):
        tensors.append(value)
        if kind is Tensor and not value._key & TRACKED:
            return facts_of(value)
        if value._edge is not None and value._edge[0].hooks:
            raise Unrecordable("an argument has a hook")
        return facts_of(value), kind, is_leaf(value)
    if kind in _PLAIN:
        return value  # type: ignore[no-any-return]
    if isinstance(value, tuple | list):
        return kind, *[signature_of(item, tensors, objects) for item in value]
    if isinstance(value, dict):
        return kind, *[(name, signature_of(x, tensors, objects)) for name, x in value.items()]
    if isinstance(value, _NUMBERS):
        return kind, value.tobytes() if isinstance(value, np.generic) else repr(value)
    if isinstance(value, np.ndarray):
        raise Unrecordable("it is given a NumPy array; pass tk.from_numpy of that")
    if _is_record(value):
        fields = [getattr(value, field.name) for field in dataclasses.fields(value)]
        return kind, signature_of(fields, tensors, objects)
    objects.append(value)
    return Identity(value)


def map_tensors(change: Callable[[Any], Any], value: Any, kind: type = Tensor) -> Any:
    """Arguments or results with each item of `kind` changed, in the order of `signature_of`."""
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, tuple | list):
        items = [map_tensors(change, item, kind) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if isinstance(value, dict):
        twin = copy.copy(value)
        for name, item in value.items():
            twin[name] = map_tensors(change, item, kind)
        return twin
    if _is_record(value):
        twin = copy.copy(value)
        for field in dataclasses.fields(value):
            item = map_tensors(change, getattr(value, field.name), kind)
            object.__setattr__(twin, field.name, item)
        return twin
    return value


class _Alias:
    """Ends the chain of an array's bases for NumPy, which would skip the array itself."""

    def __init__(self, array: Array) -> None:
        self.base = array
        self.__array_interface__ = array.view(f"V{array.itemsize}").__array_interface__


class StandIn:
    def __init__(self, argument: Tensor[Any]) -> None:
        array, self.argument = argument._data, argument
        # The array that every view of the stand-in leads back to.
        self.root = self.array = array.view()
        if array.size and not argument._key & ON_GPU:
            self.root = np.asarray(_Alias(array))
            self.array = view_from(self.root, 0, layout_of(array))
        self.edge = (*edge_of(argument),) if argument._key & TRACKED else None
        tensor = self.tensor = object.__new__(type(argument))
        tensor._data, tensor._key, tensor._spec = self.array, argument._key, NO_SPEC
        tensor._version, tensor._history = version_of(argument), history_of(argument)
        tensor._base, tensor._edge = argument._base, self.edge
        vars(tensor).update(vars(argument))
        self._key = argument._key
        if tensor._base is not None:
            add_view(tensor)

    @property
    def is_changed(self) -> bool:
        """Whether the function has done more to it than write elements."""
        tensor = self.tensor
        is_same = tensor._data is self.array and tensor._edge is self.edge
        return not is_same or tensor._key != self._key

    def hand_back(self) -> None:
        """Have the argument be all that its stand-in has become."""
        tensor, argument = self.tensor, self.argument
        if self.is_changed:
            array = argument._data if tensor._data is self.array else tensor._data
            for name in FIELDS:
                setattr(argument, name, getattr(tensor, name))
            argument._data, argument._spec = array, NO_SPEC
            if tensor._edge is not None and isinstance(tensor._edge[0], Leaf):
                attach(argument, tensor._edge[0])
        for view in views_of(tensor):
            view._base = argument

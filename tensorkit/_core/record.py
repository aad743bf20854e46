"""What a tensor is made of: its array, its key, its aliases and its place in the graph."""

from __future__ import annotations

import weakref
from typing import Any, Protocol, TypeAlias

import numpy as np

from tensorkit._backends import caches
from tensorkit._backends.arrays import Array, dtype_of
from tensorkit._backends.mirrors import Mirror
from tensorkit._backends.registry import HOST, backend_of
from tensorkit._core.exclusive import exclusively
from tensorkit._core.flags import (
    BATCHED,
    DEFERRED,
    DUAL,
    JAGGED,
    ON_DASK,
    ON_GPU,
    TRACKED,
    grad_mode,
    state,
)
from tensorkit._core.size import Size
from tensorkit._errors import NotOnDaskError, TransformError, not_dense

# A node of the graph, which of its outputs, and that output's shape and key without TRACKED.
# A plain tuple, as one is made for every tracked op.
Edge: TypeAlias = tuple[Any, int, tuple[int, ...], int]
# A cell that all aliases share: the number of writes so far, and None or a list of `Observer`s.
Version: TypeAlias = list[Any]

FIELDS = ("_data", "_key", "_spec", "_version", "_base", "_edge", "_history")
# Not None, which stands for an absent tensor in the key of a plan.
NO_SPEC: Any = ()
_MOST_SPECS = 1 << 14


class TensorRecord:
    __slots__ = (*FIELDS, "__dict__", "__weakref__")
    _data: Array
    _key: int
    # Whoever changes the array or the key resets it.
    _spec: Spec
    # None until something else can see its memory, or a graph has saved it.
    _version: Version | None
    # For a view: the tensor that it is a part of. Their arrays tell which part.
    _base: Any
    # None for a tracked view whose base has been written to since the view was taken.
    _edge: Edge | None
    _history: History | None


class Spec:
    """All that a plan relies on in a tensor. There is one object for each, so they hash quickly."""

    __slots__ = ("family", "is_frozen", "shape")

    def __init__(self, array: Array, key: int, is_frozen: bool) -> None:
        self.shape, self.is_frozen = Size(array.shape), is_frozen
        # What a plan for any shape relies on.
        self.family = key, not self.shape, array.flags.carray, is_frozen


class History:
    """What few tensors need. Class attributes serve as defaults, so making one costs little."""

    grad: Any = None
    retains_grad = False
    # Its node as a leaf, which outlasts `requires_grad_(False)`.
    leaf: Any = None
    has_leaf_view = False
    # Whether it is a view that was taken under `no_grad` from a tensor that requires grad.
    is_frozen = False
    # A write with gradients on must reach them all. Beyond `room`, the dead ones are dropped.
    views: list[weakref.ref[Any]] | None = None
    room = 64
    # Under `vmap`: the whole batch, with a leading dimension for each level.
    physical: Any = None
    levels: tuple[Any, ...] = ()
    # Under `jvp`: its `Tangents`.
    tangents: Any = None
    # For a view that `compile` has yet to take: the tensor to take it from.
    viewed: Any = None
    # For a conjugated view, or a view of one: what holds its elements.
    mirror: Mirror | None = None


class Observer(Protocol):
    """Follows the changes to some memory, through whichever alias they come."""

    def before_change(self, tensor: Any) -> None: ...
    def after_write(self, tensor: Any) -> None: ...


_specs: dict[tuple[object, ...], Spec] = {}
caches.register(_specs.clear)


def spec_of(tensor: TensorRecord) -> Spec | None:
    """None if no plan can take the tensor."""
    array, key, history = tensor._data, tensor._key, tensor._history
    if key & ~TRACKED >= ON_GPU or (key & TRACKED and tensor._edge is None):
        return None
    if array.__class__ is not np.ndarray or (history is not None and history.mirror is not None):
        return None
    is_frozen = history is not None and history.is_frozen
    facts = key, array.shape, array.strides, array.flags.writeable, is_frozen
    spec = _specs.get(facts)
    if spec is None:
        if len(_specs) >= _MOST_SPECS:
            _specs.clear()
        spec = _specs[facts] = Spec(array, key, is_frozen)
    tensor._spec = spec
    return spec


def key_for(array: Array) -> int:
    """The key of a plain tensor over the array."""
    dtype, backend = dtype_of(array.dtype), backend_of(array)
    assert dtype is not None, array.dtype
    return dtype._index + (0 if backend is HOST else ON_GPU if backend.is_strided else ON_DASK)


def take_over(tensor: TensorRecord, other: TensorRecord) -> None:
    """Make `tensor` all that `other` is. The caller drops `other`."""
    tensor._spec, tensor._version, tensor._history = NO_SPEC, other._version, other._history
    tensor._base, tensor._edge = other._base, other._edge
    tensor._data, tensor._key = other._data, other._key
    if tensor._key & DUAL:
        history_of(tensor).tangents.owner = weakref.ref(tensor)
    if tensor._base is not None:
        add_view(tensor)


def history_of(tensor: TensorRecord) -> History:
    history = tensor._history
    if history is None:
        fresh = History()
        # Threads take turns at calls, and there is none between this test and the store.
        history = tensor._history = tensor._history or fresh
    return history


def version_of(tensor: TensorRecord) -> Version:
    version = tensor._version = tensor._version or [0, None]
    return version


def observers_of(tensor: TensorRecord) -> list[Observer]:
    version = version_of(tensor)
    if version[1] is None:
        version[1] = []
    observers: list[Observer] = version[1]
    return observers


def mirror_of(tensor: TensorRecord) -> Mirror | None:
    return None if tensor._history is None else tensor._history.mirror


def readable(tensor: TensorRecord) -> Array:
    """The array, with its elements computed and up to date."""
    if tensor._key & DEFERRED:
        pending: Any = tensor._data
        pending.materialize()
    elif tensor._history is not None and tensor._history.mirror is not None and tensor._data.size:
        exclusively(tensor._history.mirror.refresh, tensor._data)
    return tensor._data


def values_of(tensor: TensorRecord, caller: str = "") -> Array:
    """The array, for a use outside any op."""
    if state.tape is not None:
        state.tape.note_read(tensor._data)
    return dense_array(tensor, caller)


def dense_array(tensor: TensorRecord, caller: str) -> Array:
    if tensor._key & JAGGED:
        raise not_dense(caller)
    if tensor._key & BATCHED:
        raise TransformError(
            "cannot read a tensor's values under vmap, where it stands for a whole batch; use "
            "tk.where instead of a branch",
            caller,
        )
    if tensor._key & ON_DASK:
        raise NotOnDaskError(subject=caller)
    return readable(tensor)


def writable(tensor: TensorRecord) -> Array:
    """The array, once nothing is left that must see its elements or its history as they are."""
    if tensor._key & BATCHED:
        writable(history_of(tensor).physical)
    array, version = readable(tensor), tensor._version
    if version is not None and version[1]:
        for observer in version[1].copy():
            observer.before_change(tensor)
    return array


def bump_version(tensor: TensorRecord) -> None:
    """Note a write that has happened."""
    version = tensor._version
    if version is not None:
        version[0] += 1
        if version[1]:
            for observer in version[1].copy():
                observer.after_write(tensor)


def _drop_dead(history: History, views: list[weakref.ref[Any]]) -> None:
    known = views.copy()  # Other threads may append meanwhile.
    views[: len(known)] = [reference for reference in known if reference() is not None]
    history.room = 2 * len(views) + History.room


def add_view(view: TensorRecord) -> None:
    history = view._base._history or history_of(view._base)
    views = history.views
    if views is None:
        views = history.views = []
    elif len(views) > history.room:
        exclusively(_drop_dead, history, views)
    views.append(weakref.ref(view))


def views_of(base: TensorRecord) -> list[Any]:
    references = (base._history and base._history.views) or []
    views = [reference() for reference in references.copy()]
    return [view for view in views if view is not None and view._base is base]


def note_view(view: TensorRecord, source: TensorRecord, detaches: bool = False) -> None:
    """Remember any view, as a later write may bring its base into the graph."""
    view._version, earlier = version_of(source), source._history
    if earlier is not None and earlier.mirror is not None:
        history_of(view).mirror = earlier.mirror
    if detaches:
        return
    view._base = source if source._base is None else source._base
    if (earlier and earlier.is_frozen) or (source._key & TRACKED and not grad_mode.enabled):
        history_of(view).is_frozen = True
    add_view(view)


def leave_base(view: TensorRecord) -> None:
    """Keep the memory, but stop following the base's history."""
    view._base, view._spec = None, NO_SPEC
    if view._history is not None and view._history.is_frozen:
        del view._history.is_frozen


def flags_of(tensor: TensorRecord) -> int:
    """The flags that matter to a write, which a view takes from its base too."""
    return tensor._key if tensor._base is None else tensor._key | tensor._base._key

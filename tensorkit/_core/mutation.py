"""Every write to an existing tensor. All checks come first, so a refused call changes nothing."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

from tensorkit._backends.arrays import Array, cast, on_host, quiet, storage_of
from tensorkit._backends.devices import CPU, Device
from tensorkit._backends.elementwise import copy_elements
from tensorkit._backends.layout import is_read_only, overlap, repeats_elements
from tensorkit._backends.placement import moved, working_on
from tensorkit._core.batched import levels_of, lowered, physical_of
from tensorkit._core.dims import broadcast_shape
from tensorkit._core.history import (
    BATCHED,
    ON_DASK,
    TRACKED,
    add_view,
    flags_of,
    grad_mode,
    history_of,
    hooks,
    needs_care,
    settle,
    touch,
)
from tensorkit._core.parameters import as_tensor
from tensorkit._core.tensor import D, Tensor, wrap
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.terms import can_cast
from tensorkit._errors import (
    ArgumentTypeError,
    DeviceError,
    DTypeError,
    GradientError,
    NotOnDaskError,
    OpError,
    TransformError,
)


class Destination(NamedTuple):
    """Where the caller wants the result: the `out=` argument, or the tensor of an in-place op."""

    target: Any
    in_place: bool

    def tensors(self, count: int) -> Sequence[Tensor[Any]]:
        if count == 1:
            return [as_tensor("out", self.target)]
        if not isinstance(self.target, tuple | list) or len(self.target) != count:
            raise ArgumentTypeError(f"needs a tuple of {count} tensors for out")
        return [as_tensor("out", item) for item in self.target]

    def claim(
        self, target: Tensor[Any], dtype: DType, shape: tuple[int, ...], device: Device, exact: bool
    ) -> Array | None:
        """The array to write a result into, or None if `target` is empty and must be replaced."""
        place = "in place into a tensor" if self.in_place else "into an out tensor"
        if target.dtype is not dtype and (exact or not can_cast(dtype, target.dtype)):
            cure = "use the form that returns a new tensor" if self.in_place else "change out"
            raise DTypeError(
                f"cannot write a result of {dtype._name} {place} of {target.dtype._name}; {cure}"
            )
        if target.device is not device:
            raise DeviceError(f"cannot write a result on {device} {place} on {target.device}")
        array = target._data
        if array.shape != shape:
            if array.size == 0 and not self.in_place:
                return None
            raise OpError(f"cannot write a result of shape {shape} {place} of shape {array.shape}")
        check_writable(array)
        return array

    def flags(self) -> int:
        targets = self.target if isinstance(self.target, tuple | list) else [self.target]
        return reduce(or_, [flags_of(item) for item in targets if isinstance(item, Tensor)], 0)

    def deliver(
        self, results: Sequence[Tensor[Any]], exact: bool, is_update: bool = False
    ) -> Sequence[Tensor[Any]]:
        """Copy finished results to their targets, and return the targets."""
        targets = self.tensors(len(results))
        for target, result in zip(targets, results, strict=True):
            settle(result)
            settle(target, changes=True)
        if (
            not self.in_place
            and grad_mode.enabled
            and any(t.requires_grad for t in (*results, *targets))
        ):
            raise GradientError(
                "cannot record gradients through out=; leave it out, or use no_grad"
            )
        claims = [
            self.claim(target, result.dtype, result._data.shape, result.device, exact)
            for target, result in zip(targets, results, strict=True)
        ]
        if len(targets) == 2 and overlap(targets[0]._data, targets[1]._data) in ("same", "partial"):
            raise OpError("needs out tensors that do not share memory")
        for target, result, array in zip(targets, results, claims, strict=True):
            if needs_care(flags_of(target) | result._key):
                assign(target, result, is_update)
                continue
            with working_on(result.device):
                if array is None:
                    target._data = quiet().run(cast, result._data, storage_of(target.dtype))
                    target._history = None
                else:
                    quiet().run(copy_elements, result._data, array, result.device)
                    touch(target)
        return targets


def become(target: Tensor[D], view: Tensor[D]) -> Tensor[D]:
    """Give `target` the shape, strides and history of a view of it."""
    settle(view)
    settle(target, changes=True)
    if target._key & BATCHED:
        become(physical_of(target), physical_of(view))
    elif view is not target and view._history is not None and view._history.base is not None:
        if target._key & TRACKED and not grad_mode.enabled:
            raise GradientError(
                "cannot change the shape of a tensor that requires grad under no_grad"
            )
        if needs_care(flags_of(target)):
            hooks.check_write(target)
        if view._history.base is target:
            _hand_over(target)
        target._history, target._key = view._history, view._key
        assert view._history.base is not None
        add_view(history_of(view._history.base), target)
    target._data = view._data
    touch(target)
    return target


def _hand_over(base: Tensor[Any]) -> None:
    """Let a twin take the place of a base that is about to become a view."""
    twin = wrap(base._data)
    twin._key, twin._history = base._key, base._history
    for reference in history_of(base).views or ():
        if (view := reference()) is not None and history_of(view).base is base:
            history_of(view).base = twin


def check_writable(array: Array, repeats_allowed: bool = False) -> None:
    if is_read_only(array):
        raise OpError("cannot write to a tensor over a read-only array; clone() it first")
    if not repeats_allowed and repeats_elements(array):
        raise OpError(
            "cannot write to a tensor whose elements share memory, as after expand() or "
            "unfold(); clone() it first"
        )


def safe_to_read(source: Array, target: Array) -> Array:
    """`source`, or a copy of it, that can be read while `target` is written element by element."""
    relation = overlap(source, target)
    if relation == "partial":
        raise OpError(
            "cannot write to a tensor that partly overlaps an input in memory; "
            "clone() the input first"
        )
    return source.copy() if relation == "possible" else source


def assign(target: Tensor[Any], source: Tensor[Any], is_update: bool = False) -> None:
    """Broadcast `source` into `target`, from any dtype and device.

    `is_update` says that `source` was computed from `target`, so its history replaces the old one.
    """
    settle(source)
    settle(target, changes=True)
    array, values, device = target._data, source._data, target.device
    if broadcast_shape([values.shape, array.shape]) != array.shape:
        raise OpError(f"cannot write shape {values.shape} into a tensor of shape {array.shape}")
    flags = flags_of(target) | source._key
    if flags & ON_DASK:
        raise NotOnDaskError(writes=True)
    if flags & BATCHED:
        levels = levels_of(target)
        if not set(levels_of(source)) <= set(levels):
            raise TransformError(
                "cannot write a whole batch into one tensor under vmap; make the target from a "
                "mapped argument, as x.new_zeros(...) does"
            )
        whole = lowered(source.expand(target.shape), levels) if levels_of(source) else source
        assign(physical_of(target), whole, is_update)
        return
    # A value written several times to one place would get its gradient several times.
    check_writable(array, repeats_allowed=values.ndim == 0 and not needs_care(source._key))
    is_tracked = needs_care(flags)
    if is_tracked:
        hooks.check_write(target)
    with working_on(device):
        if on_host(values) and device is not CPU:
            values = quiet().run(cast, values, array.dtype)  # A GPU cannot hold every dtype.
        values = moved(values, device)
        values = values.copy() if values.ndim == 0 else safe_to_read(values, array)
        if is_tracked:
            hooks.record_write(
                target, source.to(device) if source._key & TRACKED else source, is_update
            )
        quiet().run(copy_elements, values, array, device)
    touch(target)

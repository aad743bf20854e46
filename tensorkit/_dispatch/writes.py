"""Every write to an existing tensor. All checks come first, so a refused call changes nothing."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from tensorkit._backends.arrays import Array, cast, on_host
from tensorkit._backends.cpu.copies import LEAST_MOVED
from tensorkit._backends.devices import CPU, Device
from tensorkit._backends.layout import is_read_only, overlap, repeats_elements
from tensorkit._backends.placement import to_device, working_on
from tensorkit._backends.registry import backend_of
from tensorkit._core.batched import physical_of
from tensorkit._core.dims import broadcast_shape
from tensorkit._core.flags import BATCHED, RECORDING, TRACKED, abandon_tape, grad_mode, state
from tensorkit._core.graph import check_write
from tensorkit._core.record import (
    NO_SPEC,
    bump_version,
    flags_of,
    readable,
    take_over,
    writable,
)
from tensorkit._core.tensor import D, Tensor, hand_over_views, set_memory
from tensorkit._dispatch.handlers import active, first_of, is_transformed
from tensorkit._dispatch.parameters import as_tensor
from tensorkit._dispatch.plans.launch import launch, launch_write
from tensorkit._dtypes.classes import STORAGE, DType
from tensorkit._dtypes.terms import can_cast
from tensorkit._errors import (
    ArgumentTypeError,
    DeviceError,
    DTypeError,
    GradientError,
    OpError,
)
from tensorkit._kernels.elementwise import copy_elements, is_one_block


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
        exact = exact or dtype in STORAGE or target.dtype in STORAGE
        if target.dtype is not dtype and (exact or not can_cast(dtype, target.dtype)):
            cure = "use the form that returns a new tensor" if self.in_place else "change out"
            raise DTypeError(
                f"cannot write a result of {dtype._name} {place} of {target.dtype._name}; {cure}"
            )
        if target.device is not device:
            raise DeviceError(f"cannot write a result on {device} {place} on {target.device}")
        array = writable(target)
        if array.shape != shape:
            if array.size == 0 and not self.in_place:
                return None
            raise OpError(f"cannot write a result of shape {shape} {place} of shape {array.shape}")
        check_writable(array)
        return array

    def flags(self) -> int:
        targets = self.target if isinstance(self.target, tuple | list) else [self.target]
        return reduce(
            operator.or_, [flags_of(item) for item in targets if isinstance(item, Tensor)], 0
        )

    def deliver(
        self, results: Sequence[Tensor[Any]], exact: bool, is_update: bool = False
    ) -> Sequence[Tensor[Any]]:
        """Copy finished results to their targets, and return the targets."""
        targets = self.tensors(len(results))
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
        if any(
            overlap(a._data, b._data) in ("same", "partial") for a, b in combinations(targets, 2)
        ):
            raise OpError("needs out tensors that do not share memory")
        for target, result, array in zip(targets, results, claims, strict=True):
            if array is None and not is_transformed(flags_of(target) | result._key):
                abandon_tape()
                set_memory(target, result.to(target.dtype, copy=True))
            else:
                assign(target, result, is_update)
        return targets


def become(target: Tensor[D], view: Tensor[D]) -> Tensor[D]:
    """Give `target` the shape, strides and history of a view of it."""
    abandon_tape()
    readable(view)
    writable(target)
    if target._key & BATCHED:
        become(physical_of(target), physical_of(view))
    elif view is not target and view._base is not None:
        if target._key & TRACKED and not grad_mode.enabled:
            raise GradientError(
                "cannot change the shape of a tensor that requires grad under no_grad"
            )
        if is_transformed(flags_of(target)):
            check_write(target)
        hand_over_views(target)
        take_over(target, view)
    target._data, target._spec = view._data, NO_SPEC
    bump_version(target)
    return target


def check_writable(array: Array, repeats_allowed: bool = False) -> None:
    if array.__class__ is not np.ndarray and not backend_of(array).is_strided:
        raise backend_of(array).refusal(writes=True)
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
    return launch(_copy_of, source) if relation == "possible" else source


def _copy_of(array: Array) -> Array:
    return array.copy()


def assign(target: Tensor[Any], source: Tensor[Any], is_update: bool = False) -> None:
    """Broadcast `source` into `target`, from any dtype and device.

    `is_update` says that `source` was computed from `target`, so its history replaces the old one.
    """
    shape, given = target._data.shape, source._data.shape
    if given != shape and broadcast_shape([given, shape]) != shape:
        raise OpError(f"cannot write shape {given} into a tensor of shape {shape}")
    dispatch_write(target, source, is_update, active(flags_of(target) | source._key))


def dispatch_write(target: Tensor[Any], source: Tensor[Any], is_update: bool, flags: int) -> None:
    if flags:
        handler, below = first_of(flags)
        handler.write(target, source, is_update, below)
        return
    if state.mode & RECORDING:
        state.tape.note_tensors(target, source)
    values, array, device = readable(source), writable(target), target.device
    check_writable(array, repeats_allowed=values.ndim == 0)
    with working_on(device):
        if source.device is not device:
            if on_host(values):
                values = launch(cast, values, array.dtype)  # A GPU cannot hold every dtype.
            values = launch(to_device, values, device)
        if values.ndim:
            values = safe_to_read(values, array)
        is_strided = array.size >= LEAST_MOVED and values.strides != array.strides and values.ndim
        if device is CPU and is_one_block(array.size) and not is_strided:
            values = values if values.dtype is array.dtype else launch(cast, values, array.dtype)
            launch_write(target, operator.setitem, array, ..., values)
        else:
            launch_write(target, _copy, values, array, device)


def _copy(values: Array, array: Array, device: Device) -> None:
    # A 0-dim source may be one of the elements that are written.
    copy_elements(values if values.ndim else values.copy(), array, device)

"""Every write to an existing tensor. All checks come first, so a refused call changes nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tensorkit._backends.arrays import Array, cast, on_host, quiet, storage_of
from tensorkit._backends.devices import CPU, Device
from tensorkit._backends.elementwise import copy_elements
from tensorkit._backends.layout import is_read_only, overlap, repeats_elements
from tensorkit._backends.placement import moved, working_on
from tensorkit._core.dims import broadcast_shape
from tensorkit._core.parameters import as_tensor
from tensorkit._core.tensor import D, Tensor
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.terms import can_cast
from tensorkit._errors import ArgumentTypeError, DeviceError, DTypeError, OpError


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

    def deliver(self, results: Sequence[Tensor[Any]], exact: bool) -> Sequence[Tensor[Any]]:
        """Copy finished results to their targets, and return the targets."""
        targets = self.tensors(len(results))
        claims = [
            self.claim(target, result.dtype, result._data.shape, result.device, exact)
            for target, result in zip(targets, results, strict=True)
        ]
        if len(targets) == 2 and overlap(targets[0]._data, targets[1]._data) in ("same", "partial"):
            raise OpError("needs out tensors that do not share memory")
        for target, result, array in zip(targets, results, claims, strict=True):
            with working_on(result.device):
                if array is None:
                    target._data = quiet().run(cast, result._data, storage_of(target.dtype))
                else:
                    quiet().run(copy_elements, result._data, array, result.device)
        return targets


def become(target: Tensor[D], view: Tensor[D]) -> Tensor[D]:
    """Give `target` the shape and strides of a view of it."""
    target._data = view._data
    return target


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


def assign(target: Tensor[Any], source: Array) -> None:
    """Broadcast `source` into `target`, from any dtype and device."""
    array, device = target._data, target.device
    if broadcast_shape([source.shape, array.shape]) != array.shape:
        raise OpError(f"cannot write shape {source.shape} into a tensor of shape {array.shape}")
    check_writable(array, repeats_allowed=source.ndim == 0)
    with working_on(device):
        if on_host(source) and device is not CPU:
            source = quiet().run(cast, source, array.dtype)  # A GPU cannot hold every dtype.
        source = moved(source, device)
        source = source.copy() if source.ndim == 0 else safe_to_read(source, array)
        quiet().run(copy_elements, source, array, device)

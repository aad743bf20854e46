"""Rearranging, joining and indexing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

import tensorkit as tk
from tensorkit import Integer, Tensor, TensorOf
from tensorkit._errors import ArgumentValueError, DTypeError, OpError, OutOfRangeError
from tensorkit.array_api._types import Axes, S, Shape, Stored


def _as_tuple(axes: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(axes) if isinstance(axes, Sequence) else (axes,)


def _from_front(axis: int, ndim: int, subject: str) -> int:
    if not -ndim <= axis < ndim:
        raise OutOfRangeError(f"needs an axis from {-ndim} to {ndim - 1}, got {axis}", subject)
    return axis % ndim


def _as_long(indices: TensorOf[Integer], subject: str) -> Tensor[tk.Int64]:
    """The standard allows any integer dtype, where the ops want int64."""
    given: Tensor[Any] = tk.as_tensor(indices)
    if given.numel() and (given.is_floating_point() or given.is_complex()):
        raise DTypeError(f"needs an integer tensor, got {given.dtype}", subject)
    return given.long()


def only_axis(x: Stored, axis: int | None, subject: str) -> int:
    """The axis, which may be left out for a vector."""
    if axis is None and x.ndim != 1:
        raise ArgumentValueError(f"needs an axis for a tensor of shape {tuple(x.shape)}", subject)
    return _from_front(axis or 0, x.ndim, subject)


@overload
def broadcast_arrays(*arrays: Tensor[S]) -> tuple[Tensor[S], ...]: ...
@overload
def broadcast_arrays(*arrays: Stored) -> tuple[Tensor[Any], ...]: ...
def broadcast_arrays(*arrays: Any) -> tuple[Tensor[Any], ...]:
    """Views of the tensors with one shape."""
    return tuple(tk.broadcast_tensors(*arrays))


def broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that these broadcast to."""
    try:
        return tuple(tk.broadcast_shapes(*shapes))
    except OpError:
        raise ArgumentValueError(f"cannot broadcast {shapes}", "broadcast_shapes") from None


def broadcast_to(x: Tensor[S], /, shape: Shape) -> Tensor[S]:
    """A view with a larger shape."""
    return x.broadcast_to(_as_tuple(shape))


@overload
def concat(arrays: Sequence[Tensor[S]], /, *, axis: int | None = 0) -> Tensor[S]: ...
@overload
def concat(arrays: Sequence[Stored], /, *, axis: int | None = 0) -> Tensor[Any]: ...
def concat(arrays: Sequence[Any], /, *, axis: int | None = 0) -> Any:
    """Tensors joined along an axis that they have. With None, they are flattened first."""
    return tk.cat([x.flatten() for x in arrays] if axis is None else list(arrays), axis or 0)


@overload
def stack(arrays: Sequence[Tensor[S]], /, *, axis: int = 0) -> Tensor[S]: ...
@overload
def stack(arrays: Sequence[Stored], /, *, axis: int = 0) -> Tensor[Any]: ...
def stack(arrays: Sequence[Any], /, *, axis: int = 0) -> Any:
    """Tensors joined along a new axis."""
    return tk.stack(list(arrays), axis)


def unstack(x: Tensor[S], /, *, axis: int = 0) -> tuple[Tensor[S], ...]:
    """A view of each position along an axis."""
    return x.unbind(axis)


def expand_dims(x: Tensor[S], /, axis: int | tuple[int, ...] = 0) -> Tensor[S]:
    """A view with new axes of length 1, at these places in the result."""
    given = _as_tuple(axis)
    axes = {_from_front(each, x.ndim + len(given), "expand_dims") for each in given}
    if len(axes) < len(given):
        raise ArgumentValueError(f"needs distinct axes, got {axis}", "expand_dims")
    for each in sorted(axes):
        x = x.unsqueeze(each)
    return x


def squeeze(x: Tensor[S], /, axis: int | tuple[int, ...]) -> Tensor[S]:
    """A view without these axes, which must have length 1."""
    axes = [_from_front(each, x.ndim, "squeeze") for each in _as_tuple(axis)]
    if any(x.shape[each] != 1 for each in axes):
        complaint = f"needs axes of length 1, got {axis} of shape {tuple(x.shape)}"
        raise ArgumentValueError(complaint, "squeeze")
    return x.squeeze(axes) if axes else x[...]


def flip(x: Tensor[S], /, *, axis: Axes = None) -> Tensor[S]:
    """A copy with the order reversed along some axes, or all."""
    return x.flip(tuple(range(x.ndim)) if axis is None else _as_tuple(axis))


def moveaxis(
    x: Tensor[S], source: int | tuple[int, ...], destination: int | tuple[int, ...], /
) -> Tensor[S]:
    """A view with some axes moved."""
    return x.movedim(_as_tuple(source), _as_tuple(destination))


def permute_dims(x: Tensor[S], /, axes: tuple[int, ...]) -> Tensor[S]:
    """A view with the axes in another order."""
    return x.permute(tuple(axes))


def repeat(
    x: Tensor[S], repeats: int | TensorOf[Integer], /, *, axis: int | None = None
) -> Tensor[S]:
    """Each position repeated, with its copies next to it."""
    counts = _as_long(repeats, "repeat") if isinstance(repeats, TensorOf) else repeats
    return x.repeat_interleave(counts, axis)


def reshape(x: Tensor[S], /, shape: Shape, *, copy: bool | None = None) -> Tensor[S]:
    """The same elements in another shape: a view, unless `copy` or the layout rules that out."""
    result = x.reshape(shape)
    if copy is False:
        try:
            return x.view(shape)
        except OpError:
            raise ArgumentValueError("needs a copy for this layout", "reshape") from None
    return result.clone() if copy else result


def roll(x: Tensor[S], /, shift: int | tuple[int, ...], *, axis: Axes = None) -> Tensor[S]:
    """A copy with the elements shifted. Those that leave at one end come back at the other."""
    if axis == ():
        return x.clone()
    is_shared = isinstance(axis, tuple) and not isinstance(shift, Sequence)
    return x.roll(_as_tuple(shift) * (len(_as_tuple(axis or 0)) if is_shared else 1), axis)


def tile(x: Tensor[S], repetitions: tuple[int, ...], /) -> Tensor[S]:
    """The whole tensor repeated along each axis."""
    return x.tile(repetitions)


def take(x: Tensor[S], indices: TensorOf[Integer], /, *, axis: int | None = None) -> Tensor[S]:
    """The given positions along an axis. Negative ones count from the end."""
    positions = _as_long(indices, "take").to(x.device)
    index: list[slice | Tensor[tk.Int64]] = [slice(None)] * only_axis(x, axis, "take")
    taken = x[(*index, positions)]
    return taken if positions.ndim else taken.clone()


def take_along_axis(x: Tensor[S], indices: TensorOf[Integer], /, *, axis: int = -1) -> Tensor[S]:
    """From each lane along an axis, the positions in that lane of `indices`."""
    positions = _as_long(indices, "take_along_axis")
    length = x.shape[_from_front(axis, x.ndim, "take_along_axis")]
    is_from_end = (positions < 0) & (positions >= -length)
    return x.take_along_dim(positions.where(~is_from_end, positions + length), axis)

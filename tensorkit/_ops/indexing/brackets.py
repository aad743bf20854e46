"""Indexing with square brackets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple, SupportsIndex, overload

import numpy as np

from tensorkit._backends.placement import check_shape
from tensorkit._core.batched import levels_of
from tensorkit._core.dims import broadcast_shape
from tensorkit._core.flags import ON_GPU, TRACKED
from tensorkit._core.foreign import from_torch
from tensorkit._core.tensor import D, Tensor
from tensorkit._dispatch.annotations import Fill, Index, IndexTensors, Operand, Result, Scalar
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_tensor_or_scalar, as_tensors, as_unbounded_int
from tensorkit._dispatch.plans.tape import SMALL
from tensorkit._dispatch.writes import Destination, assign
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rule import check_storage
from tensorkit._dtypes.rules import ANY
from tensorkit._errors import (
    ArgumentValueError,
    DTypeError,
    IndexTypeError,
    OpError,
    OutOfRangeError,
)
from tensorkit._ops.creation.basics import fill_
from tensorkit._ops.creation.factories import tensor
from tensorkit._ops.indexing.gathering import nonzero_positions, select_by_mask
from tensorkit._ops.indexing.positions import (
    are_ordinary,
    broadcast_values,
    check_index,
    put_,
    take_at,
    target_of,
)
from tensorkit._ops.indexing.scattering import scalar_like
from tensorkit._ops.pointwise.selection import masked_fill
from tensorkit._ops.shape.slices import WHOLE, slice_view
from tensorkit._shapes.rules import indexing as indexing_shapes

_NOT_NUMBERS = (Tensor, Sequence, np.ndarray, slice, type(None), type(...))
_SAME = ANY._replace(same=True)


class _Selection(NamedTuple):
    """An index in two parts. As in PyTorch, and unlike in NumPy, ints and slices apply first."""

    view: Tensor[Any]
    # Checked index tensors, by the axis of the view that each stands for.
    indices: dict[int, Tensor[Any]]

    def arranged(self) -> tuple[Tensor[Any], int]:
        """The view with the indexed axes side by side, and the first of them.

        If other axes lie between them, they move to the front.
        """
        axes = list(self.indices)
        if axes[-1] - axes[0] < len(axes):
            return self.view, axes[0]
        return self.view.permute(axes + [a for a in range(self.view.ndim) if a not in axes]), 0


def _plain_slice(step: slice) -> slice:
    parts = (step.start, step.stop, step.step)
    start, stop, stride = (None if p is None else as_unbounded_int("a slice", p) for p in parts)
    if stride is not None and stride < 1:
        raise ArgumentValueError(f"needs a positive step in a slice, got {stride}; use flip")
    return slice(start, stop, stride)


def _plain_step(step: object) -> int | slice | Tensor[Any]:
    if type(step) is int:
        return step
    if isinstance(step, slice):
        return _plain_slice(step)
    step = from_torch(step)
    if isinstance(step, bool | np.bool_ | np.ndarray | list | tuple | range):
        is_unsigned = isinstance(step, np.ndarray) and step.dtype.kind in "iu"
        step = tensor(step, dtype=d.int64 if is_unsigned else None)
        step = step.long() if step.numel() == 0 and step.dtype is not d.bool_ else step
    if not isinstance(step, Tensor):
        if not isinstance(step, SupportsIndex):
            raise IndexTypeError(
                f"takes ints, slices, None, ..., lists and tensors, got {type(step).__name__}"
            )
        return as_unbounded_int("an index", step)
    is_int = step.ndim == 0 and isinstance(step.dtype, d.Integer) and step.dtype.is_signed
    if is_int and not levels_of(step):
        return step.__index__()
    if step.dtype not in (d.int64, d.int32, d.bool_):
        raise IndexTypeError(
            f"needs an int64, int32 or bool tensor, got {step.dtype._name}; call .long() or .bool()"
        )
    return step


def _is_mask(step: object) -> bool:
    return isinstance(step, Tensor) and step.dtype is d.bool_


def _expanded_steps(index: object, shape: Sequence[int]) -> list[Any]:
    """The steps in plain form, with any ellipsis written out."""
    # PyTorch reads a short list of anything but numbers as a tuple.
    if (
        isinstance(index, list)
        and len(index) < 32
        and any(isinstance(s, _NOT_NUMBERS) for s in index)
    ):
        index = tuple(index)
    given = index if isinstance(index, tuple) else (index,)
    steps: list[Any] = [s if s is None or s is ... else _plain_step(s) for s in given]
    ellipses = [place for place, step in enumerate(steps) if step is ...]
    consumed = sum(s.ndim if _is_mask(s) else s is not None for s in steps) - len(ellipses)
    if len(ellipses) > 1:
        raise OutOfRangeError("allows at most one ellipsis")
    if consumed > len(shape):
        raise OutOfRangeError(f"got {consumed} indices for a tensor of shape {tuple(shape)}")
    if ellipses:
        steps[ellipses[0] : ellipses[0] + 1] = [WHOLE] * (len(shape) - consumed)
    return steps


def _select(input: Tensor[Any], index: object) -> _Selection:
    shape, axis, kept = input.shape, 0, 0
    basic: list[int | slice | None] = []
    indices: dict[int, Tensor[Any]] = {}
    for step in _expanded_steps(index, shape):
        if isinstance(step, int):
            if not -shape[axis] <= step < shape[axis]:
                raise OutOfRangeError(
                    f"got index {step} for dimension {axis}, whose length is {shape[axis]}"
                )
            basic.append(step)
            axis += 1
            continue
        if not isinstance(step, Tensor):
            basic.append(step)
            axis, kept = axis + (step is not None), kept + 1
            continue
        step = step.to(input.device) if not step.is_cuda else step
        if not _is_mask(step):
            found: Sequence[Tensor[Any]] = [check_index(step, input, axis, wraps=True)]
        elif step.shape == shape[axis : axis + step.ndim]:
            found = nonzero_positions(step)
        else:
            raise OutOfRangeError(
                f"got a mask of shape {tuple(step.shape)} for dimensions of shape "
                f"{tuple(shape[axis : axis + step.ndim])}"
            )
        # A 0-dim mask selects all or none of a new dimension of length 1.
        is_new = step.ndim == 0 and _is_mask(step)
        basic += [None if is_new else WHOLE] * len(found)
        indices.update(enumerate(found, kept))
        axis, kept = axis + len(found) * (not is_new), kept + len(found)
    check_shape([1] * (kept + len(shape) - axis), 1)
    try:
        broadcast_shape([tuple(index.shape) for index in indices.values()])
    except OpError:
        shapes = " and ".join(str(tuple(index.shape)) for index in indices.values())
        raise OutOfRangeError(f"cannot broadcast index tensors of shapes {shapes}") from None
    is_whole = indices and all(step == WHOLE for step in basic)  # A view would cost a gradient.
    return _Selection(input if is_whole else slice_view(input, tuple(basic)), indices)


def _lone_mask(input: Tensor[Any], index: object) -> tuple[Tensor[Any], int] | None:
    """An ordinary mask that fits, if the index is that after whole slices, and its first axis."""
    *before, mask = index if type(index) is tuple and index else (index,)
    if not _is_mask(mask) or not are_ordinary(mask) or input._key & ~TRACKED >= ON_GPU:
        return None
    if not all(
        type(step) is slice and step.start is step.stop is step.step is None for step in before
    ):
        return None
    fits = mask.ndim and mask.shape == input.shape[len(before) : len(before) + mask.ndim]
    return (mask, len(before)) if fits else None


def _write(selection: _Selection, values: Tensor[Any], combine: np.ufunc | None = None) -> None:
    (view, first), indices = selection.arranged(), list(selection.indices.values())
    middle = broadcast_shape([tuple(index.shape) for index in indices])
    shape = (*view.shape[:first], *middle, *view.shape[first + len(indices) :])

    def to_front(tensor: Tensor[Any], count: int) -> Tensor[Any]:
        if not first:
            return tensor
        rest = range(first + count, tensor.ndim)
        return tensor.permute([*range(first, first + count), *range(first), *rest])

    values = to_front(broadcast_values(values, shape), len(middle))
    put_(to_front(view, len(indices)), indices, values, combine)


@shape_rule(indexing_shapes.getitem)
@composite(None, Public(Form.METHOD))
def __getitem__(input: Tensor[D], index: Index) -> Tensor[D]:
    """Part of the tensor: ``x[index]``.

    Ints, slices, ``None`` and ``...`` give a view, even of a single element. Lists, index tensors
    and masks give a copy.

    :param index: Any of those, or a tuple of them. A slice needs a positive step.

    >>> x = tk.arange(6).reshape(2, 3)
    >>> x[:, 1:]
    tensor([[1, 2],
            [4, 5]], dtype=int64)
    >>> x[1, [2, 0]], x[x > 3]
    (tensor([5, 3], dtype=int64), tensor([4, 5], dtype=int64))
    """
    if are_ordinary(input) and (lone := _lone_mask(input, index)):
        return select_by_mask(input, *lone)
    selection = _select(input, index)
    if not selection.indices:
        return selection.view
    view, first = selection.arranged()
    return take_at(view, tuple(selection.indices.values()), first)


@overload
def __setitem__(input: Tensor[D], index: Index, value: Tensor[Any]) -> None: ...
@overload
def __setitem__(input: Operand, index: Index, value: Fill) -> Annotated[None, ANY]: ...
@shape_rule(indexing_shapes.setitem)
@composite(None, Public(Form.METHOD), mutates=True)
def __setitem__(input: Tensor[D], index: Index, value: Tensor[Any] | Scalar) -> None:
    """Overwrite part of the tensor: ``x[index] = value``.

    :param index: As for :func:`__getitem__`.
    :param value: A scalar, or a tensor that broadcasts to the part. It is converted to the dtype.

    >>> x = tk.zeros(3)
    >>> x[1:] = 5
    >>> x[x == 0] = -1
    >>> x
    tensor([-1.,  5.,  5.], dtype=float32)
    """
    if type(value) in (float, int, bool) and (lone := _lone_mask(input, index)):
        mask, axis = lone
        # That visits every element, where a few rows may be all that is selected.
        if mask.ndim == input.ndim or input.numel() <= SMALL:
            mask = mask.reshape((*mask.shape, *[1] * (input.ndim - axis - mask.ndim)))
            masked_fill(input, mask, value, out=Destination(input, True))
            return
    selection, source = _select(input, index), as_tensor_or_scalar("the value", value)
    if selection.indices:
        if isinstance(source, Tensor) and source.is_complex() and not input.is_complex():
            raise DTypeError(
                f"cannot put {source.dtype._name} in {input.dtype._name}; take .real or .abs()"
            )
        values = source.to(input) if isinstance(source, Tensor) else scalar_like(input, source)
        _write(selection, values)
    elif isinstance(source, Tensor):
        while source.ndim > selection.view.ndim and source.shape[0] == 1:
            source = source[0]
        assign(selection.view, source)
    else:
        fill_(selection.view, source)


@shape_rule(indexing_shapes.index_put)
@composite(_SAME, Public(Form.PLAIN | Form.IN_PLACE | Form.IN_PLACE_FUNCTION))
def index_put(
    input: Operand,
    indices: IndexTensors,
    values: Operand,
    accumulate: bool = False,
    *,
    out: Destination | None = None,
) -> Tensor[Result]:
    """A copy after ``x[indices] = values``.

    :param indices: An index tensor or a mask for each leading dimension.
    :param values: They broadcast to the selection.
    :param accumulate: Whether to add to what is there, once for each time a position is listed.

    >>> tk.zeros(3).index_put((tk.tensor([1, 1]),), tk.tensor(2.0), accumulate=True)
    tensor([0., 4., 0.], dtype=float32)
    """
    steps = as_tensors("indices", indices)
    if not steps:
        raise OpError("needs at least one index tensor")
    if accumulate:
        check_storage([input.dtype], None)
    result = target_of(input, out, keep_order=True)
    selection = _select(result, steps)
    if not selection.indices:  # They were all 0-dim.
        selection = _select(selection.view, True)
    _write(selection, values, np.add if accumulate else None)
    return result

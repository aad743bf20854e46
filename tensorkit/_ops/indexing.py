"""Indexing with ints, slices, ``None`` and ``...``."""

from __future__ import annotations

from typing import Any, SupportsIndex

import numpy as np

from tensorkit._backends.placement import check_shape
from tensorkit._backends.scalars import Scalar
from tensorkit._core.annotations import Array, Index
from tensorkit._core.composite import composite
from tensorkit._core.mutation import assign
from tensorkit._core.op import Form, Public
from tensorkit._core.parameters import as_int, as_tensor_or_scalar, as_unbounded_int
from tensorkit._core.structural import structural
from tensorkit._core.tensor import D, Tensor
from tensorkit._dtypes.classes import Integer
from tensorkit._errors import ArgumentValueError, OutOfRangeError
from tensorkit._ops.basics import fill_


def _is_position(step: object) -> bool:
    if isinstance(step, Tensor):
        return step.ndim == 0 and isinstance(step.dtype, Integer) and step.dtype.is_signed
    return isinstance(step, SupportsIndex) and not isinstance(step, bool | np.ndarray)


def _plain_slice(step: slice) -> slice:
    parts = (step.start, step.stop, step.step)
    start, stop, stride = (None if p is None else as_unbounded_int("a slice", p) for p in parts)
    if stride is not None and stride < 1:
        raise ArgumentValueError(f"needs a positive step in a slice, got {stride}")
    return slice(start, stop, stride)


def _plain_index(index: object, shape: tuple[int, ...]) -> tuple[Any, ...]:
    """The index in checked Python values. It has an ellipsis, so that it always gives a view."""
    steps = list(index) if isinstance(index, tuple) else [index]
    ellipses = sum(step is ... for step in steps)
    consumed = sum(step is not None for step in steps) - ellipses
    if ellipses > 1:
        raise OutOfRangeError("allows at most one ellipsis")
    if consumed > len(shape):
        raise OutOfRangeError(f"got {consumed} indices for a tensor of shape {shape}")
    axis = dropped = 0
    for place, step in enumerate(steps):
        if step is ...:
            axis += len(shape) - consumed
        elif isinstance(step, slice):
            steps[place], axis = _plain_slice(step), axis + 1
        elif _is_position(step):
            steps[place] = position = as_int("an index", step)
            if not -shape[axis] <= position < shape[axis]:
                raise OutOfRangeError(
                    f"got index {position} for dimension {axis}, whose length is {shape[axis]}"
                )
            axis, dropped = axis + 1, dropped + 1
        elif step is not None:
            raise OutOfRangeError(
                "takes ints, slices, None, ... and 0-dim integer tensors, got "
                f"{type(step).__name__}; use where or masked_fill to select by a mask"
            )
    check_shape([1] * (len(shape) - dropped + sum(step is None for step in steps)), 1)
    return tuple(steps) if ellipses else (*steps, ...)


@structural(Public(Form.METHOD))
def __getitem__(input: Array, index: Index) -> Array:
    """A view of part of the tensor: ``x[index]``. Even a single element is a view.

    :param index: An int, a slice with a positive step, ``None``, ``...``, or a tuple of these.

    >>> tk.arange(6).reshape(2, 3)[:, 1:]
    tensor([[1, 2],
            [4, 5]], dtype=int64)
    """
    return input[_plain_index(index, input.shape)]


@composite(None, Public(Form.METHOD))
def __setitem__(input: Tensor[D], index: Index, value: Tensor[Any] | Scalar) -> None:
    """Overwrite part of the tensor: ``x[index] = value``.

    :param index: As for :func:`__getitem__`.
    :param value: A scalar, or a tensor that broadcasts to the part. It is converted to the dtype.

    >>> x = tk.zeros(3)
    >>> x[1:] = 5
    >>> x
    tensor([0., 5., 5.], dtype=float32)
    """
    part, source = __getitem__(input, index), as_tensor_or_scalar("the value", value)
    if not isinstance(source, Tensor):
        fill_(part, source)
        return
    array = source._data
    while array.ndim > part.ndim and array.shape[0] == 1:
        array = array[0, ...]
    assign(part, array)

"""The coordinates of triangles, and of positions in a flattened tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorkit._backends.arrays import Array, cast, storage_of
from tensorkit._backends.cpu.native import can_run
from tensorkit._backends.devices import DeviceLike
from tensorkit._backends.placement import check_shape, resolve_device, to_device
from tensorkit._core.flags import abandon_tape
from tensorkit._core.size import Size
from tensorkit._core.tensor import Tensor, wrap
from tensorkit._dispatch.annotations import Operand, Result
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_ints
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.rule import Rule
from tensorkit._errors import ArgumentValueError
from tensorkit._kernels.native.ranges import fill_runs
from tensorkit._shapes.rules import creation as creation_shapes

_FUNCTION = Public(Form.FUNCTION)
_COORDINATES = Rule(d.int64, requested=(d.Int32, d.Int64))
_WORTH_A_KERNEL = 1 << 16


def from_host(places: Array, device: DeviceLike | None) -> Tensor[Any]:
    abandon_tape()
    return wrap(to_device(np.ascontiguousarray(places), resolve_device(device)))


def triangle_places(rows: int, columns: int, offset: int, upper: bool = True) -> Array:
    """The rows and the columns of its elements. NumPy's would first make a mask of the matrix."""
    offset = max(-rows, min(offset, columns))
    first, last = (0, min(rows, columns - offset)) if upper else (max(0, -offset), rows)
    each = np.arange(first, last if columns else first, dtype=np.int64)
    edges = (each + (offset + (not upper))).clip(0, columns)
    counts = columns - edges if upper else edges
    check_shape((2, int(counts.sum(dtype=np.float64))), 8)
    places, starts = np.empty((2, counts.sum()), np.int64), counts.cumsum() - counts
    if places.size >= _WORTH_A_KERNEL and can_run():
        fill_runs(places.size, places, starts, counts, edges * upper, first)
        return places
    places[0], places[1] = each.repeat(counts), np.arange(places.shape[1])
    places[1] -= (starts - edges * upper).repeat(counts)
    return places


def _triangle(
    row: int, col: int, offset: int, upper: bool, dtype: DType | None, device: DeviceLike | None
) -> Tensor[Any]:
    dtype = dtype or d.int64
    if not 0 <= min(row, col) <= max(row, col) <= (2**31 if dtype is d.int32 else 2**59):
        raise ArgumentValueError(f"cannot count {row} rows and {col} columns in {dtype._name}")
    return from_host(cast(triangle_places(row, col, offset, upper), storage_of(dtype)), device)


@shape_rule(creation_shapes.triangle_indices(upper=False))
@composite(_COORDINATES, _FUNCTION)
def tril_indices(
    row: int,
    col: int,
    offset: int = 0,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor[Result]:
    """The rows, and below them the columns, of the elements that :func:`tril` keeps.

    :param row: The number of rows of the matrix.
    :param col: Its number of columns.
    :param offset: The highest diagonal to keep: 0 is the main one, and positive ones lie above.

    >>> tk.tril_indices(2, 2)
    tensor([[0, 1, 1],
            [0, 0, 1]], dtype=int64)
    """
    return _triangle(row, col, offset, False, dtype, device)


@shape_rule(creation_shapes.triangle_indices(upper=True))
@composite(_COORDINATES, _FUNCTION)
def triu_indices(
    row: int,
    col: int,
    offset: int = 0,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor[Result]:
    """The rows, and below them the columns, of the elements that :func:`triu` keeps.

    :param row: The number of rows of the matrix.
    :param col: Its number of columns.
    :param offset: The lowest diagonal to keep: 0 is the main one, and positive ones lie above.

    >>> tk.triu_indices(3, 3, 1)
    tensor([[0, 0, 1],
            [1, 2, 2]], dtype=int64)
    """
    return _triangle(row, col, offset, True, dtype, device)


@shape_rule(creation_shapes.unravel_index)
@composite(Rule(d.int64, common=d.Integer), _FUNCTION)
def unravel_index(
    indices: Operand, shape: int | Sequence[int] | Size
) -> tuple[Tensor[Result], ...]:
    """The coordinates, a tensor for each dimension, of positions in a flattened tensor.

    :param indices: The positions. Those out of range wrap around.
    :param shape: The shape of that tensor.

    >>> tk.unravel_index(tk.tensor([1, 5]), (2, 3))
    (tensor([0, 1], dtype=int64), tensor([1, 2], dtype=int64))
    """
    lengths = as_ints("shape", shape)
    if min(lengths, default=1) < (indices.numel() > 0) or math.prod(lengths) >= 2**63:
        raise ArgumentValueError(f"needs a shape with from 1 to 2**63 - 1 elements, got {lengths}")
    rest, found = indices.long(), []
    for length in lengths[::-1]:
        found.append(rest % max(length, 1))
        rest = rest // max(length, 1)
    return tuple(found[::-1])

"""Writing elements by index or by mask."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, overload

import numpy as np

from tensorkit._backends.arrays import WIDENED
from tensorkit._core.batched import batched_like
from tensorkit._core.dims import axis_of, broadcast_shape
from tensorkit._core.flags import TRACKED
from tensorkit._core.record import readable
from tensorkit._core.tensor import D, Tensor
from tensorkit._dispatch.annotations import (
    Array,
    Constant,
    Factor,
    Indices,
    LongIndices,
    Mask,
    Operand,
    Result,
    Scalar,
    TensorFill,
)
from tensorkit._dispatch.handlers import is_transformed
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_number
from tensorkit._dispatch.plans.launch import launch_write
from tensorkit._dispatch.writes import Destination
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rule import check_storage
from tensorkit._dtypes.rules import ANY
from tensorkit._errors import ArgumentTypeError, OpError, OutOfRangeError
from tensorkit._kernels.native.masks import counted
from tensorkit._ops.creation.basics import clone, copy_, fill_
from tensorkit._ops.indexing.gathering import (
    at_least_1d,
    check_index_fits,
    check_vector,
    nonzero_positions,
)
from tensorkit._ops.indexing.positions import (
    are_ordinary,
    check_index,
    deliver_result,
    grid_around,
    put_,
    put_at,
    target_of,
)
from tensorkit._ops.pointwise.selection import masked_fill
from tensorkit._shapes.rules import indexing as indexing_shapes

_SAME = ANY._replace(same=True)
_SAME_REAL = _SAME._replace(common=d.Real)
_SAME_NUMBER = _SAME._replace(common=d.Number)
_IN_PLACE = Public(Form.PLAIN | Form.IN_PLACE)
_WITH_OUT = Public(Form.WITH_IN_PLACE | Form.EXACT_TARGET)
_COMBINE: dict[str | None, np.ufunc | None] = {
    None: None,
    **dict.fromkeys(["add", "sum", "mean"], np.add),
    **dict.fromkeys(["multiply", "prod"], np.multiply),
    "amax": np.maximum,
    "amin": np.minimum,
}


def scalar_like(input: Tensor[Any], value: complex) -> Tensor[Any]:
    return fill_(input.new_empty(()), value)


def _with_axis_first(tensor: Tensor[Any], axis: int) -> Tensor[Any]:
    return tensor.transpose(0, axis) if axis else at_least_1d(tensor)


def _after_put(
    input: Operand,
    places: Sequence[Tensor[Any]],
    values: Operand,
    combine: np.ufunc | None,
    out: Destination | None,
    axis: int = 0,
    keep_order: bool = False,
) -> Tensor[Any]:
    """The answer of an op that does one `put_`, once `axis` has changed places with the first."""
    is_tracked = is_transformed((input._key | values._key) & TRACKED)
    if is_tracked and out is None and input.ndim and combine in (None, np.add):
        # A write to a copy would take two more, and as many again in the backward pass.
        start = _with_axis_first(input if keep_order else input.contiguous(), axis)
        placed = put_at(start, tuple(places), values, combine)
        return clone(placed.transpose(0, axis)) if axis else placed  # The result is no view.
    result = target_of(input, out, keep_order)
    put_(_with_axis_first(result, axis), places, values, combine)
    return deliver_result(result, out)


def _scatter_plan(
    input: Operand, dim: int, index: Indices, src: Operand | None
) -> tuple[tuple[Tensor[Any], ...], tuple[slice, ...]]:
    """Where a scatter writes, and the part of `src` that it reads."""
    axis = axis_of(dim, input.ndim)
    if index.numel() == 0:
        index = index.new_empty([0] * max(input.ndim, 1))
    else:
        check_index_fits(index, input, "input", axis)
        if src is not None:
            check_index_fits(index, src, "src", None)
    index = at_least_1d(check_index(index, input, axis))
    return grid_around(index, axis), tuple(map(slice, index.shape))


def _used_part(src: Operand, part: tuple[slice, ...]) -> Tensor[Any]:
    if part[0].stop and part == tuple(map(slice, src.shape)):
        return src
    return at_least_1d(src)[part] if part[0].stop else src.new_empty([0] * len(part))


@overload
def scatter(
    input: Operand,
    dim: int,
    index: Indices,
    src: Operand,
    *,
    reduce: Literal["add", "multiply"] | None = None,
) -> Annotated[Tensor[Result], _SAME]: ...
@overload
def scatter(
    input: Operand,
    dim: int,
    index: Indices,
    value: Constant,
    *,
    reduce: Literal["add", "multiply"] | None = None,
) -> Annotated[Tensor[Result], ANY]: ...
@shape_rule(indexing_shapes.scatter)  # type: ignore[misc]  # `value` may stand in the place of `src`.
@composite(None, _WITH_OUT)
def scatter(
    input: Operand,
    dim: int,
    index: Indices,
    src: Operand | Scalar | None = None,
    *,
    value: Scalar | None = None,
    reduce: Literal["add", "multiply"] | None = None,
    out: Destination | None = None,
) -> Tensor[Result]:
    r"""A copy with values written where ``index`` says along ``dim``: :func:`gather` reversed.

    .. math:: y_{i,\,\text{index}_{ij}} = \text{src}_{ij} \quad (\text{dim} = 1)

    :param index: Positions from 0, with the rank of ``input``. If one repeats, one value wins.
    :param src: The values, in a tensor at least as large as ``index``.
    :param value: One scalar to write, instead of ``src``.
    :param reduce: How to combine the values with what is there, instead of replacing it.

    >>> tk.zeros(2, 3).scatter(1, tk.tensor([[2], [0]]), 1)
    tensor([[0., 0., 1.],
            [1., 0., 0.]], dtype=float32)
    """
    if (src is None) == (value is None):
        raise ArgumentTypeError("needs either src or value")
    if reduce is not None:
        check_storage([input.dtype], None)
    if isinstance(src, Tensor):
        _SAME.resolve([input.dtype, src.dtype], storage=d.StorageDType)
        places, part = _scatter_plan(input, dim, index, src)
        values = _used_part(src, part)
    else:
        places, _ = _scatter_plan(input, dim, index, None)
        values = scalar_like(input, as_number("value", src if value is None else value))
    return _after_put(input, places, values, _COMBINE[reduce], out)


@shape_rule(indexing_shapes.scatter)
@composite(_SAME, _WITH_OUT)
def scatter_add(
    input: Operand, dim: int, index: Indices, src: Operand, *, out: Destination | None = None
) -> Tensor[Result]:
    """As :func:`scatter`, but every value is added to what is there.

    :param index: Positions from 0, with the rank of ``input``. They may repeat.
    :param src: The values, in a tensor at least as large as ``index``.

    >>> tk.zeros(3).scatter_add(0, tk.tensor([0, 2, 2]), tk.tensor([1.0, 2.0, 3.0]))
    tensor([1., 0., 5.], dtype=float32)
    """
    places, part = _scatter_plan(input, dim, index, src)
    return _after_put(input, places, _used_part(src, part), np.add, out)


@overload
def scatter_reduce(
    input: Operand,
    dim: int,
    index: Indices,
    src: Operand,
    reduce: Literal["sum", "prod"],
    *,
    include_self: bool = True,
) -> Annotated[Tensor[Result], _SAME]: ...
@overload
def scatter_reduce(
    input: Operand,
    dim: int,
    index: Indices,
    src: Operand,
    reduce: Literal["mean"],
    *,
    include_self: bool = True,
) -> Annotated[Tensor[Result], _SAME_NUMBER]: ...
@overload
def scatter_reduce(
    input: Operand,
    dim: int,
    index: Indices,
    src: Operand,
    reduce: Literal["amax", "amin"],
    *,
    include_self: bool = True,
) -> Annotated[Tensor[Result], _SAME_REAL]: ...
@shape_rule(indexing_shapes.scatter)
@composite(None, _WITH_OUT)
def scatter_reduce(
    input: Operand,
    dim: int,
    index: Indices,
    src: Operand,
    reduce: Literal["sum", "prod", "mean", "amax", "amin"],
    *,
    include_self: bool = True,
) -> Tensor[Result]:
    """As :func:`scatter`, but the values that meet at a position are reduced.

    :param index: Positions from 0, with the rank of ``input``. They may repeat.
    :param src: The values, in a tensor at least as large as ``index``.
    :param reduce: The reduction. The mean of integers is rounded down.
    :param include_self: Whether the element that is already there takes part.

    >>> src, index = tk.tensor([1.0, 2.0, 6.0]), tk.tensor([0, 1, 1])
    >>> tk.zeros(3).scatter_reduce(0, index, src, "mean", include_self=False)
    tensor([1., 4., 0.], dtype=float32)
    """
    rule = {"mean": _SAME_NUMBER, "amax": _SAME_REAL, "amin": _SAME_REAL}.get(reduce, _SAME)
    rule.resolve([input.dtype, src.dtype])
    places, part = _scatter_plan(input, dim, index, src)
    wide = WIDENED.get(input.dtype, input.dtype)
    result: Tensor[Any] = target_of(at_least_1d(input), None).to(wide)
    values = _used_part(src, part).to(result)
    if not include_self:
        start = {"prod": 1, "amax": -math.inf, "amin": math.inf}.get(reduce, 0)
        # Integers have no infinity. Any of the values is as good, with no gradient to share out.
        lacks_start = math.isinf(start) and isinstance(wide, d.Exact)
        put_(result, places, values if lacks_start else scalar_like(result, start))
    put_(result, places, values, _COMBINE[reduce])
    if reduce == "mean":
        counts = result.new_full(result.shape, int(include_self), dtype=d.int64)
        put_(counts, places, scalar_like(counts, 1), np.add)
        counts, is_exact = counts.clamp(min=1), isinstance(input.dtype, d.Exact)
        result = result.long() // counts if is_exact else result / counts.to(wide)
    return result.to(input.dtype).reshape(tuple(input.shape))


def _put_slices(
    input: Operand,
    dim: int,
    index: Indices,
    source: Operand,
    combine: np.ufunc | None,
    out: Destination | None,
) -> Tensor[Result]:
    axis = axis_of(dim, input.ndim)
    check_vector(index)
    wanted = list(at_least_1d(input).shape)
    wanted[axis] = index.numel()
    if list(at_least_1d(source).shape) != wanted:
        raise OutOfRangeError(
            f"needs a source of shape {tuple(wanted)}, a slice for each index, got "
            f"{tuple(source.shape)}"
        )
    places = check_index(index, input, axis).reshape(-1)
    return _after_put(input, [places], _with_axis_first(source, axis), combine, out, axis)


@shape_rule(indexing_shapes.index_add)
@composite(_SAME, _WITH_OUT)
def index_add(
    input: Operand,
    dim: int,
    index: Indices,
    source: Operand,
    *,
    alpha: Factor = 1,
    out: Destination | None = None,
) -> Tensor[Result]:
    r"""A copy with the slices of ``source`` added to those that ``index`` lists.

    .. math:: y_{\text{index}_i} \mathrel{+}= \text{alpha} \cdot \text{source}_i

    :param index: A vector of positions from 0. They may repeat.
    :param source: One slice along ``dim`` for each index.
    :param alpha: What ``source`` is multiplied by first.

    >>> tk.zeros(3).index_add(0, tk.tensor([2, 2]), tk.tensor([1.0, 2.0]))
    tensor([0., 0., 3.], dtype=float32)
    """
    scaled = source if alpha == 1 else source.mul(alpha).to(source.dtype)
    return _put_slices(input, dim, index, scaled, np.add, out)


@shape_rule(indexing_shapes.index_add)
@composite(_SAME, _WITH_OUT)
def index_copy(
    input: Operand,
    dim: int,
    index: LongIndices,
    source: Operand,
    *,
    out: Destination | None = None,
) -> Tensor[Result]:
    """A copy with the slices that ``index`` lists replaced by those of ``source``.

    :param index: A vector of positions from 0.
    :param source: One slice along ``dim`` for each index.

    >>> tk.zeros(3).index_copy(0, tk.tensor([2, 0]), tk.tensor([1.0, 2.0]))
    tensor([2., 0., 1.], dtype=float32)
    """
    return _put_slices(input, dim, index, source, None, out)


@shape_rule(indexing_shapes.index_fill)
@composite(ANY, _IN_PLACE, varying={"value": True})
def index_fill(
    input: Operand,
    dim: int,
    index: LongIndices,
    value: TensorFill,
    *,
    out: Destination | None = None,
) -> Tensor[Result]:
    """A copy with the slices that ``index`` lists filled with one value.

    :param index: A vector of positions. Negative ones count from the end.
    :param value: A scalar, or a 0-dim tensor.

    >>> tk.zeros(3).index_fill(0, tk.tensor([-1]), 7)
    tensor([0., 0., 7.], dtype=float32)
    """
    axis = axis_of(dim, input.ndim)
    check_vector(index)
    places = check_index(index, input, axis, wraps=True).reshape(-1)
    if isinstance(value, Tensor):
        # With a mask, a slice that is listed twice still counts once in the value's gradient.
        listed = places.new_zeros((input.shape[axis] if input.ndim else 1,)).bool()
        shape = [-1 if a == axis else 1 for a in range(input.ndim)]
        return masked_fill(
            input, index_fill(listed, 0, places, True).reshape(shape), value, out=out
        )
    return _after_put(input, [places], scalar_like(input, value), None, out, axis, keep_order=True)


def _check_enough(wanted: int, given: int) -> None:
    if given < wanted:
        raise OpError(f"needs {wanted} elements in source, got {given}")


def _write_by_mask(array: Array, mask: Array, source: Array) -> None:
    flags = counted(mask, array, source)
    count = flags.total if flags else int(np.count_nonzero(mask))
    _check_enough(count, source.size)
    if flags:
        flags.unpack(source[:count], array)
    else:
        array[mask] = source[:count]


@shape_rule(indexing_shapes.masked)
@composite(_SAME, _IN_PLACE)
def masked_scatter(input: Operand, mask: Mask, source: Operand) -> Tensor[Result]:
    """A copy with the first elements of ``source`` written, in order, where ``mask`` is true.

    :param mask: A bool tensor that broadcasts with ``input``.
    :param source: At least as many elements as ``mask`` has true ones.

    >>> tk.zeros(3).masked_scatter(tk.tensor([True, False, True]), tk.tensor([5.0, 6.0]))
    tensor([5., 0., 6.], dtype=float32)
    """
    shape = broadcast_shape([tuple(input.shape), tuple(mask.shape)])
    if are_ordinary(input, mask, source):  # One kernel, in which the count can vary under a plan.
        result = target_of(input.expand(shape), None)
        given = map(readable, (result, mask.expand(shape), source.flatten()))
        launch_write(result, _write_by_mask, *given)
        return result
    places = nonzero_positions(mask.expand(shape).reshape(-1))
    _check_enough(len(places[0]), source.numel())
    result = target_of(input.expand(shape), None)
    put_(result.view(-1), places, source.flatten()[: len(places[0])])
    return result


def _with_part(input: Tensor[D], src: Tensor[Any], axis: int, step: int | slice) -> Tensor[D]:
    result: Tensor[D] = clone(batched_like(input, [src]))
    part = result[(*[slice(None)] * axis, step)]
    if part.shape != src.shape:
        raise OpError(f"needs src of the part's shape {tuple(part.shape)}, got {tuple(src.shape)}")
    copy_(part, src)
    return result


@shape_rule(indexing_shapes.select_scatter)
@composite(ANY)
def select_scatter(input: Operand, src: Tensor[Any], dim: int, index: int) -> Tensor[Result]:
    """A copy with one slice replaced.

    :param src: The new slice, without ``dim``. It is converted to the dtype of ``input``.
    :param index: Its position.

    >>> tk.zeros(2, 2).select_scatter(tk.ones(2), 0, 1)
    tensor([[0., 0.],
            [1., 1.]], dtype=float32)
    """
    return _with_part(input, src, axis_of(dim, input.ndim), index)


@shape_rule(indexing_shapes.slice_scatter)
@composite(ANY, Public(Form.WITH_EXACT_OUT))
def slice_scatter(
    input: Operand,
    src: Tensor[Any],
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor[Result]:
    """A copy with a range of slices replaced.

    :param src: The new slices. They are converted to the dtype of ``input``.
    :param start: The first position.
    :param end: The position to stop before.
    :param step: The gap between positions.

    >>> tk.zeros(4).slice_scatter(tk.ones(2), step=2)
    tensor([1., 0., 1., 0.], dtype=float32)
    """
    return _with_part(input, src, axis_of(dim, input.ndim), slice(start, end, step))

"""Ops that work along dimensions: reductions, scans and the like."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorkit._core.dims import axes_of
from tensorkit._core.jagged import Packed
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.op import Arguments, Op, ops_of
from tensorkit._dispatch.parameters import as_ints
from tensorkit._errors import OutOfRangeError, UnsupportedError, not_dense
from tensorkit._jagged.batches import Masks, Tensors, by_rows
from tensorkit._jagged.elementwise import elementwise
from tensorkit._jagged.neutral import fill_for, on_padded
from tensorkit._jagged.rules import as_sequence, needs_dense, only_first, restructure_like, rule
from tensorkit._ops.indexing import sorting
from tensorkit._ops.nn import layer_activation, normalization
from tensorkit._ops.reductions import extrema, order_statistics, scan, statistics, sums
from tensorkit._ops.shape import rearranging

# These say where they found a value, and a place among the packed values would mean nothing.
_GIVE_POSITIONS = ops_of(extrema.argmax, extrema.argmin)
# To these, an empty tuple of dimensions means none, and to the others all.
_TAKE_NO_DIMS = ops_of(sums.all, sums.any, rearranging.flip)


def as_one_row(op: Op, arguments: Arguments, packed: Packed, dims: Sequence[int]) -> Any:
    """Run an op on dense dimensions. The values stand in as a batch of one, of the same rank."""
    for dim in dims:
        if dim in (0, packed.dim):
            raise needs_dense(packed, dim)
    result = op.run(arguments | {op.parameters[0].name: packed.values.unsqueeze(0)}, None)
    earlier = sum(dim < packed.dim for dim in dims)

    def restored(tensor: Tensor[Any]) -> Tensor[Any]:
        added = tensor.ndim - packed.ndim
        shift = added if earlier == len(dims) else -earlier * bool(added)
        return Packed(tensor.squeeze(0), packed.rows, packed.dim + shift).tensor()

    return restructure_like(result, list(map(restored, as_sequence(result))))


def _row_by_row(op: Op, arguments: Arguments, packed: Packed, keeps_rows: bool) -> Any:
    name, samples = op.parameters[0].name, list[Any]()
    is_alone = _dims_of(op, arguments, packed.ndim) == (packed.dim,)

    def on_batch(batches: Tensors, masks: Masks) -> Tensors:
        (batch,), (padding,) = batches, masks
        own = arguments | {name: batch}
        try:
            result = (
                op.run(own, None) if padding is None else on_padded(op, own, packed.dim, padding)
            )
        except OutOfRangeError:
            if batch.shape[packed.dim]:
                raise
            row = int(np.argmin(packed.rows.lengths))
            raise OutOfRangeError(f"has no answer for row {row}, which is empty") from None
        samples[:] = [result]
        return as_sequence(result)

    fill = fill_for(op, arguments, packed) if is_alone else None
    has_loop = op.scalar_form is not None and not packed.values.is_complex()
    results = by_rows(on_batch, [arguments[name]], packed if keeps_rows else None, fill, has_loop)
    return restructure_like(samples[0], results)


def _dims_of(op: Op, arguments: Arguments, ndim: int) -> tuple[int, ...]:
    given = arguments["dims" if "dims" in arguments else "dim"]
    if given is None or isinstance(given, bool):  # `x.var(False)` means `unbiased`.
        return tuple(range(ndim))
    dims = axes_of(as_ints("dim", given), ndim)
    return dims if dims or op in _TAKE_NO_DIMS else tuple(range(ndim))


@rule(
    sums.sum, sums.nansum, sums.prod, sums.mean, sums.nanmean, sums.logsumexp, sums.count_nonzero,
    sums.all, sums.any, extrema.amax, extrema.amin, extrema.aminmax, extrema.argmax, extrema.argmin,
    statistics.var, statistics.std, statistics.var_mean, statistics.std_mean, statistics.norm,
    statistics.vector_norm, order_statistics.median, order_statistics.nanmedian,
    order_statistics.mode, sorting.kthvalue,
)  # fmt: skip
def _reduction_rule(op: Op, arguments: Arguments) -> Any:
    name, packed = only_first(op, arguments)
    dims = _dims_of(op, arguments, packed.ndim)
    if packed.dim not in dims:
        return as_one_row(op, arguments, packed, dims)
    if 0 not in dims:
        return _row_by_row(op, arguments, packed, keeps_rows=False)
    if op in _GIVE_POSITIONS:
        raise UnsupportedError("needs a dim for a jagged tensor, which has no flat positions")
    if arguments.get("p") == "nuc":
        raise not_dense()
    return op.run(arguments | {name: packed.values.unsqueeze(0)}, None)


@rule(extrema.max, extrema.min)
def _extreme(op: Op, arguments: Arguments) -> Any:
    dim, other = arguments["dim"], arguments["other"]
    if other is None and not isinstance(dim, Tensor):
        return _reduction_rule(op, arguments)
    return elementwise(op, arguments)


@rule(
    scan.cumsum, scan.cumprod, scan.cummax, scan.cummin, scan.logcumsumexp, scan.softmax,
    scan.log_softmax, sorting.sort, sorting.argsort, rearranging.flip, rearranging.roll,
    layer_activation.softmax, layer_activation.log_softmax, layer_activation.softmin,
    normalization.normalize,
)  # fmt: skip
def _lane_by_lane(op: Op, arguments: Arguments) -> Any:
    _, packed = only_first(op, arguments)
    dims = _dims_of(op, arguments, packed.ndim)
    if packed.dim in dims and 0 not in dims:
        return _row_by_row(op, arguments, packed, keeps_rows=True)
    return as_one_row(op, arguments, packed, dims)

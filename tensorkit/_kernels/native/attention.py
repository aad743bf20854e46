"""Attention and its gradients, by blocks of scores that never leave the cache.

The forward pass keeps a running maximum and total for each query. With those two, the backward pass
makes each block of weights again.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tensorkit._backends.arrays import Array
from tensorkit._backends.cpu.buffers import allocate
from tensorkit._backends.cpu.native import NativeKernel
from tensorkit._backends.devices import CPU
from tensorkit._backends.layout import broadcast_view, memory_order
from tensorkit._backends.placement import empty
from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr
from tensorkit._dtypes import classes as d
from tensorkit._kernels.native import gemm
from tensorkit._kernels.native.gemm import Matrix, matrix_at
from tensorkit._kernels.native.sums import dot, with_contiguous_rows

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Lanes, Pointer, Strided
    from tensorkit._codegen.llvm.writer import Writer

_QUERIES, _KEYS = 96, 256


class _Block(NamedTuple):
    """Some queries of one head against some keys. Rows of scores are padded to whole vectors."""

    top: Expr
    rows: Expr
    left: Expr
    columns: Expr
    pitch: Expr
    mask: Matrix | None
    scale: Expr
    is_causal: bool

    def seen_by(self, row: Expr) -> Expr:
        """How many of its keys are not in the future."""
        past = e.maximum(self.top + row + 1 - self.left, 0)
        return e.minimum(past, self.columns) if self.is_causal else self.columns

    def scores(self, products: Expr, row: Expr, lanes: Lanes) -> Expr:
        scores = products * self.scale
        if self.mask is not None:
            given = self.mask.at(self.top + row, self.left).start[lanes]
            hidden = e.constant(-math.inf, scores.dtype)
            scores += e.where(given, 0, hidden) if given.dtype is d.bool_ else given
        return lanes.where(scores, -math.inf)

    def clear_unseen(self, k: Writer, row: Expr, *lines: Pointer) -> None:
        width = k.width(lines[0].dtype)
        if self.is_causal:
            for start in k.range((self.seen_by(row) + (width - 1)) & -width, self.pitch, width):
                for line in lines:
                    line[k.lanes(start, width)] = 0


def _mask_at(mask: Strided | None, head: list[Expr]) -> Matrix | None:
    return None if mask is None else matrix_at(mask, head)


def _blocks(
    k: Writer, top: Expr, rows: Expr, keys: Expr, mask: Matrix | None, scale: Expr, is_causal: bool
) -> Iterator[_Block]:
    end = k.now(e.minimum(keys, top + rows) if is_causal else keys)
    for left in k.range(0, end, _KEYS):
        columns = k.now(e.minimum(end - left, _KEYS))
        yield _Block(top, rows, left, columns, k.now((columns + 15) & -16), mask, scale, is_causal)


@NativeKernel
def _forward(
    k: Writer,
    query: Strided,
    key: Strided,
    value: Strided,
    mask: Strided | None,
    result: Strided,
    statistics: Strided,
    scale: Expr,
    *,
    is_causal: bool,
) -> None:
    dtype, width = query.dtype, k.width(query.dtype)
    *batch, queries, depth = query.shape
    keys, features = value.shape[-2:]
    scratch, scores = gemm.scratch_for(k, dtype), k.scratch(dtype, _QUERIES * _KEYS)
    zero, scale = gemm.zeros(k, dtype), k.now(e.cast(scale, dtype))
    counts = [*batch, k.ceil_divide(queries, _QUERIES)]
    for task in k.tasks(math.prod(counts[1:], start=counts[0])):
        *head, band = k.unravel(task, counts)
        top = k.now(band * _QUERIES)
        rows = k.now(e.minimum(queries - top, _QUERIES))
        asking, target = matrix_at(query, head).at(top), matrix_at(result, head).at(top)
        kept = statistics.at(*head, top)  # For each query, the largest score and the total.
        for row in k.range(rows):
            kept[2 * row], kept[2 * row + 1] = -math.inf, 0
        for block in _blocks(k, top, rows, keys, _mask_at(mask, head), scale, is_causal):
            weights, is_first = Matrix(scores, block.pitch), block.left.eq(0)
            keyed = matrix_at(key, head).at(block.left).T
            gemm.multiply(k, (rows, block.columns, depth), asking, keyed, weights, zero, scratch)
            for row in k.range(rows):
                line, seen = weights.at(row).start, k.now(block.seen_by(row))
                before, largest = kept[2 * row], k.variable(-math.inf, dtype, width)
                for lanes in k.vectors(seen, width):
                    whole = k.lanes(lanes.start, width)
                    line[whole] = found = block.scores(line[whole], row, lanes)
                    largest.value = e.larger(largest.value, found)  # The total catches a NaN.
                kept[2 * row] = peak = e.larger(before, k.fold(e.larger, largest.value))
                shift, total = k.now(_shift_for(peak)), k.variable(0, dtype, width)
                for start in k.range(0, seen, width):
                    lanes = k.lanes(start, width)
                    line[lanes] = weight = e.call("exp_of_negative", line[lanes] - shift)
                    total.value += weight
                block.clear_unseen(k, row, line)
                earlier = k.variable(kept[2 * row + 1])
                with k.when(~is_first & before.ne(peak)):  # It was on the scale of a lower peak.
                    factor = k.now(e.call("exp_of_negative", before - shift))
                    earlier.value *= factor
                    for lanes in k.vectors(features, width):
                        target.at(row).start[lanes] *= factor
                kept[2 * row + 1] = earlier.value + k.fold("add", total.value)
            added = gemm.either(is_first, zero, target)
            valued = matrix_at(value, head).at(block.left)
            gemm.multiply(
                k, (rows, features, block.columns), weights, valued, target, added, scratch
            )
        for row in k.range(rows):
            weighed, line = kept[2 * row + 1], target.at(row).start
            kept[2 * row] = _shift_for(kept[2 * row])
            kept[2 * row + 1] = share = k.now(e.where(weighed.eq(0), 0, 1 / weighed))
            for lanes in k.vectors(features, width):
                line[lanes] *= share


def _shift_for(peak: Expr) -> Expr:
    """A query that sees no key has weights of 0, and not NaN."""
    return e.where(peak.eq(-math.inf), 0, peak)


@NativeKernel
def _backward(
    k: Writer,
    grad: Strided,
    statistics: Strided,
    result: Strided,
    query: Strided,
    key: Strided,
    value: Strided,
    mask: Strided | None,
    by_query: Strided,
    by_key: Strided,
    by_value: Strided,
    scale: Expr,
    *,
    is_causal: bool,
) -> None:
    dtype, width = query.dtype, k.width(query.dtype)
    *batch, queries, depth = query.shape
    keys, features = value.shape[-2:]
    scratch, scores = gemm.scratch_for(k, dtype), k.scratch(dtype, 2 * _QUERIES * _KEYS)
    zero, scale = gemm.zeros(k, dtype), k.now(e.cast(scale, dtype))
    averages = k.stack(dtype, _QUERIES)
    for task in k.tasks(math.prod(batch, start=1)):
        head = k.unravel(task, batch)
        for row in k.range(keys):
            for array in (by_key, by_value):
                for lanes in k.vectors(array.shape[-1], width):
                    array.at(*head, row)[lanes] = 0
        for top in k.range(0, queries, _QUERIES):
            rows, kept = k.now(e.minimum(queries - top, _QUERIES)), statistics.at(*head, top)
            asking, seeds, given, target = (
                matrix_at(array, head).at(top) for array in (query, grad, result, by_query)
            )
            for row in k.range(rows):
                averages[row] = dot(k, seeds.at(row).start, given.at(row).start, features)
            for block in _blocks(k, top, rows, keys, _mask_at(mask, head), scale, is_causal):
                weights = Matrix(scores, block.pitch)
                slopes, columns = weights.at(rows), block.columns
                keyed, valued, of_key, of_value = (
                    matrix_at(array, head).at(block.left)
                    for array in (key, value, by_key, by_value)
                )
                gemm.multiply(k, (rows, columns, depth), asking, keyed.T, weights, zero, scratch)
                gemm.multiply(k, (rows, columns, features), seeds, valued.T, slopes, zero, scratch)
                for row in k.range(rows):
                    line, slope = weights.at(row).start, slopes.at(row).start
                    shift, share, average = kept[2 * row], kept[2 * row + 1], averages[row]
                    for lanes in k.vectors(block.seen_by(row), width):
                        whole = k.lanes(lanes.start, width)
                        found = block.scores(line[whole], row, lanes)
                        line[whole] = weight = e.call("exp_of_negative", found - shift) * share
                        slope[whole] = lanes.where(weight * (slope[whole] - average) * scale, 0)
                    block.clear_unseen(k, row, line, slope)
                added = gemm.either(block.left.eq(0), zero, target)
                gemm.multiply(k, (rows, depth, columns), slopes, keyed, target, added, scratch)
                gemm.multiply(k, (columns, depth, rows), slopes.T, asking, of_key, of_key, scratch)
                sizes = columns, features, rows
                gemm.multiply(k, sizes, weights.T, seeds, of_value, of_value, scratch)


def _laid_like(model: Array, features: int) -> Array:
    """With contiguous rows, in the model's order, so that its heads are joined again by a view."""
    last = model.ndim - 1
    order = [*[axis for axis in memory_order(model) if axis != last], last]
    return empty((*model.shape[:-1], features), model.dtype, CPU, order)


def _whole_mask(mask: Array | None, query: Array, key: Array) -> Array | None:
    if mask is None:
        return None
    rows = with_contiguous_rows(np.broadcast_to(mask, (*mask.shape[:-1], key.shape[-2])))
    return broadcast_view(rows, (*query.shape[:-1], key.shape[-2]))


def _nanoseconds(query: Array, value: Array) -> float:
    scores = query.size // query.shape[-1] * value.shape[-2]
    return float(scores * (1 + (query.shape[-1] + value.shape[-1]) / 30))


def forward(
    query: Array, key: Array, value: Array, mask: Array | None, is_causal: bool, scale: float
) -> tuple[Array, Array]:
    """All three have the whole batch shape."""
    result = _laid_like(query, value.shape[-1])
    statistics = allocate((*query.shape[:-1], 2), query.dtype)
    arrays = query, key, value, _whole_mask(mask, query, key), result, statistics
    _forward(_nanoseconds(query, value), *arrays, float(scale), is_causal=is_causal)
    return result, statistics


def backward(
    wanted: tuple[bool, ...],
    grad: Array,
    statistics: Array,
    result: Array,
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    is_causal: bool,
    scale: float,
) -> tuple[Array, ...]:
    grads = [_laid_like(array, array.shape[-1]) for array in (query, key, value)]
    given = with_contiguous_rows(grad), statistics, result, query, key, value
    arrays = *given, _whole_mask(mask, query, key), *grads
    _backward(2 * _nanoseconds(query, value), *arrays, float(scale), is_causal=is_causal)
    return tuple([each for each, is_wanted in zip(grads, wanted, strict=True) if is_wanted])

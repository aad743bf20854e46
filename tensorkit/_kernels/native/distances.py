"""The distances between two batches of points, and their gradients, from the differences.

A task lays a strip of one set's points side by side, so that any number of coordinates fills the
vectors, and runs through points of the other set.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from tensorkit._backends.arrays import Array
from tensorkit._backends.cpu.buffers import allocate
from tensorkit._backends.cpu.native import NativeKernel
from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr, Term

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Pointer, Strided
    from tensorkit._codegen.llvm.writer import Writer

# The sums that run at once, and the most terms in each before it is added to a total.
_SUMS, _RUN = 4, 256
# The other set's points in a task of the forward pass.
_POINTS = 256


def _pack(
    k: Writer,
    points: Strided,
    batch: Expr,
    first: Expr,
    strip: Pointer,
    width: int,
    start: Term,
    length: Expr,
) -> None:
    """Some coordinates of `width` points. The last point stands in for those past the end."""
    for lane in k.range(width):
        point = points.at(batch, e.minimum(first + lane, points.shape[1] - 1), start)
        for axis in k.range(length):
            strip[axis * width + lane] = point[axis * points.strides[2]]


def _power(size: Expr, exponent: Expr) -> Expr:
    return e.call("exp", exponent * e.call("log", size))


def _with_term(total: Expr, gap: Expr, p: Expr, order: float | None) -> Expr:
    if order == 2:
        return e.fma(gap, gap, total)
    if order == math.inf:
        return e.maximum(total, abs(gap))
    if order == 0:
        return total + e.cast(gap.ne(0), gap.dtype)
    return total + (abs(gap) if order == 1 else _power(abs(gap), p))


@NativeKernel
def _forward(
    k: Writer,
    x1: Strided,
    x2: Strided,
    y: Strided,
    largest: Strided | None,
    p: Expr,
    *,
    order: float | None,
) -> None:
    """Given the `largest` differences, it counts those that are as large instead."""
    (batches, rows, columns), depth = y.shape, x1.shape[2]
    dtype, width, p = y.dtype, 2 * k.width(y.dtype), k.now(e.cast(p, y.dtype))
    counts = [batches, k.now(k.ceil_divide(rows, _POINTS)), k.now(k.ceil_divide(columns, width))]
    strip, sums = k.scratch(dtype, depth * width), 1 if order is None else _SUMS
    join = "max" if order == math.inf and largest is None else "add"
    for task in k.tasks(counts[0] * counts[1] * counts[2]):
        batch, part, place = k.unravel(task, counts)
        _pack(k, x2, batch, place * width, strip, width, 0, depth)
        lanes = k.lanes(place * width, width, columns - place * width)
        for top in k.range(part * _POINTS, e.minimum(part * _POINTS + _POINTS, rows), sums):
            group = [k.now(e.minimum(top + step, rows - 1)) for step in range(sums)]
            points = [x1.at(batch, row) for row in group]
            totals = [k.variable(0, dtype, width) for _ in group]
            peaks = [largest.at(batch, row)[lanes] for row in group] if largest else []
            for start in k.range(0, depth, _RUN):
                parts = [k.variable(0, dtype, width) for _ in group]
                for axis in k.range(start, e.minimum(start + _RUN, depth)):
                    others = strip[k.lanes(axis * width, width)]
                    for at, each in enumerate(parts):
                        gap = points[at][axis * x1.strides[2]] - others
                        if peaks:
                            each.value += e.cast(abs(gap).eq(peaks[at]), dtype)
                        else:
                            each.value = _with_term(each.value, gap, p, order)
                for total, each in zip(totals, parts, strict=True):
                    total.value = e.combine_pair(join, total.value, each.value)
            results = [total.value for total in totals]
            if order in (2, None):
                results = [k.now(e.call("sqrt", x) if order else _power(x, 1 / p)) for x in results]
            for is_whole in k.either(lanes.start + width <= columns):
                for row, result in zip(group, results, strict=True):
                    y.at(batch, row)[k.lanes(lanes.start, width) if is_whole else lanes] = result


def _with_slope(
    total: Expr, gap: Expr, weight: Expr, distance: Expr, p: Expr, order: float | None
) -> Expr:
    if order == 2:
        return e.fma(gap, weight, total)
    slope = e.where(gap > 0, 1, e.where(gap < 0, -1, e.constant(0, gap.dtype)))
    if order == math.inf:
        slope = e.where(abs(gap).eq(distance), slope, 0)
    elif order is None:
        share = abs(gap) / distance
        slope = e.where(gap.eq(0) | share.eq(0) | distance.eq(0), 0, slope * _power(share, p - 1))
    return e.fma(slope, weight, total)


@NativeKernel
def _backward(
    k: Writer,
    grad: Strided,
    y: Strided,
    own: Strided,
    other: Strided,
    by_own: Strided,
    p: Expr,
    *,
    order: float | None,
) -> None:
    """`grad` and `y` have a row for each of the `own` points."""
    (batches, count, others), depth = y.shape, own.shape[2]
    dtype, width, p = y.dtype, 2 * k.width(y.dtype), k.now(e.cast(p, y.dtype))
    sums, strips = 1 if order is None else _SUMS - 1, k.now(k.ceil_divide(count, width))
    strip, totals = (k.scratch(dtype, (depth + sums) * width) for _ in range(2))
    weights, distances = (k.scratch(dtype, _RUN * width) for _ in range(2))
    for task in k.tasks(batches * strips):
        batch, place = k.unravel(task, [batches, strips])
        first = k.now(place * width)
        _pack(k, own, batch, first, strip, width, 0, depth)
        for axis in k.range(depth + sums):
            totals[k.lanes(axis * width, width)] = 0
        for start in k.range(0, others, _RUN):
            length = k.now(e.minimum(others - start, _RUN))
            _pack(k, grad, batch, first, weights, width, start, length)
            if order != 1:
                _pack(k, y, batch, first, distances, width, start, length)
            for step in k.range(length) if order == 2 else ():
                distance = distances[lanes := k.lanes(step * width, width)]
                weights[lanes] = e.where(distance.eq(0), 0, weights[lanes] / distance)
            for top in k.range(0, depth, sums):
                axes = [k.now(e.minimum(top + step, depth - 1)) for step in range(sums)]
                parts = [k.variable(0, dtype, width) for _ in axes]
                mine = [strip[k.lanes(axis * width, width)] for axis in axes]
                theirs = [other.at(batch, start, axis) for axis in axes]
                for step in k.range(length):
                    lanes, at = k.lanes(step * width, width), step * other.strides[1]
                    given = weights[lanes], distances[lanes], p, order
                    for each, value, column in zip(parts, mine, theirs, strict=True):
                        each.value = _with_slope(each.value, value - column[at], *given)
                for after, each in enumerate(parts):
                    totals[k.lanes((top + after) * width, width)] += each.value
        for lane in k.range(e.minimum(count - first, width)):
            target = by_own.at(batch, first + lane)
            for axis in k.range(depth):
                target[axis] = totals[axis * width + lane]


def _order_of(p: float) -> float | None:
    return float(p) if p in (0, 1, 2, math.inf) else None


def _time(y: Array, x1: Array, p: float) -> float:
    return float(y.size * (1 + x1.shape[2] * (2 if _order_of(p) is None else 0.05)))


def forward(x1: Array, x2: Array, p: float, by_product: bool) -> tuple[Array, Array]:
    """Both have one batch dimension, of one length."""
    y = allocate((*x1.shape[:2], x2.shape[1]), x1.dtype)
    _forward(_time(y, x1, p), x1, x2, y, None, float(p), order=_order_of(p))
    return y, allocate((0,), x1.dtype)


def backward(
    wanted: tuple[bool, ...],
    grad: Array,
    unused: Array,
    y: Array,
    x1: Array,
    x2: Array,
    p: float,
    by_product: bool,
) -> tuple[Array, ...]:
    time, order, found = _time(y, x1, p), _order_of(p), []
    if order == math.inf:  # Equal differences share the gradient.
        ties = allocate(y.shape, y.dtype)
        _forward(time, x1, x2, ties, y, float(p), order=order)
        grad = grad / ties
    sides = (grad, y, x1, x2), (grad.swapaxes(1, 2), y.swapaxes(1, 2), x2, x1)
    for is_wanted, arrays in zip(wanted, sides, strict=True):
        if is_wanted:
            found.append(by_own := allocate(arrays[2].shape, y.dtype))
            if order == 0:
                by_own[...] = 0
            else:
                _backward(time, *arrays, by_own, float(p), order=order)
    return tuple(found)

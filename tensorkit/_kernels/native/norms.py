"""The norms and their gradients. Statistics are in float64, where a variance does not overflow."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from tensorkit._backends.arrays import Array
from tensorkit._backends.cpu.buffers import allocate
from tensorkit._backends.cpu.native import NativeKernel
from tensorkit._backends.devices import CPU
from tensorkit._backends.layout import memory_order
from tensorkit._backends.placement import empty
from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr
from tensorkit._dtypes import classes as d
from tensorkit._kernels.native.sums import dot, sums_along, with_contiguous_rows

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Lanes, Pointer, Strided
    from tensorkit._codegen.llvm.writer import Writer


_WIDE = np.dtype(np.float64)


def _wide(x: Expr) -> Expr:
    return e.cast(x, d.float64)


def _moments(
    k: Writer, first: Pointer, runs: Callable[[], Iterator[Pointer]], length: Expr, count: Expr
) -> tuple[Expr, Expr]:
    """The mean and variance of `count` elements, in runs of `length`."""

    def sums_around(centre: Expr) -> list[Expr]:
        totals = [k.variable(0, d.float64, k.register_bytes // 2) for _ in range(2)]
        for run in runs():
            for lanes in k.vectors(length, k.register_bytes // 2):
                gap = lanes.where(_wide(run[lanes]) - centre, 0)
                totals[0].value += gap
                totals[1].value = e.fma(gap, gap, totals[1].value)
        return [k.fold("add", total.value) / _wide(count) for total in totals]

    # Around any element, float64 has digits to spare for float32. It needs the mean for itself.
    centre = (
        _wide(first[0]) if first.dtype is d.float32 else sums_around(e.constant(0, d.float64))[0]
    )
    centre = k.now(e.where(e.is_finite(centre), centre, 0))
    offset, square = sums_around(centre)
    variance = square - offset * offset
    return centre + offset, e.where(variance < 0, 0, variance)


def _scale_for(variance: Expr, eps: Expr) -> Expr:
    return e.where(e.is_finite(variance), 1 / e.call("sqrt", variance + eps), math.nan)


@NativeKernel
def _rows_forward(
    k: Writer,
    x: Strided,
    weight: Strided | None,
    bias: Strided | None,
    y: Strided,
    statistics: Strided,
    eps: Expr,
    *,
    is_centred: bool,
) -> None:
    rows, length = x.shape
    for row in k.tasks(rows):
        line = x.at(row)
        if is_centred:
            mean, variance = _moments(k, line, partial(iter, [line]), length, length)
            mean, scale = e.cast(mean, x.dtype), e.cast(_scale_for(variance, eps), x.dtype)
        else:
            mean, total = e.constant(0, x.dtype), dot(k, line, line, length)
            scale = e.cast(1 / e.call("sqrt", total / _wide(length) + eps), x.dtype)
        statistics[2 * row], statistics[2 * row + 1] = mean, scale
        for lanes in k.vectors(length, k.width(x.dtype)):
            value = (line[lanes] - mean) * scale
            value = value if weight is None else value * weight[lanes]
            y.at(row)[lanes] = value if bias is None else value + bias[lanes]


@NativeKernel
def _rows_backward(
    k: Writer,
    grad: Strided,
    statistics: Strided,
    x: Strided,
    weight: Strided | None,
    by_x: Strided,
    partials: Strided | None,
    band: Expr,
    *,
    is_centred: bool,
) -> None:
    """`partials` has the gradients of the weight and the bias from each band of rows, padded."""
    rows, length = x.shape
    for task in k.tasks(k.ceil_divide(rows, band)):
        if partials is not None:
            for start in k.range(0, 2 * partials.shape[2], k.width(x.dtype)):
                partials.at(task)[k.lanes(start, k.width(x.dtype))] = 0
        for row in k.range(task * band, e.minimum(task * band + band, rows)):
            _row_backward(
                k,
                grad.at(row),
                statistics.at(row),
                x.at(row),
                weight,
                by_x.at(row),
                length,
                None if partials is None else (partials.at(task, 0), partials.at(task, 1)),
                is_centred,
            )


def _row_backward(
    k: Writer,
    seeds: Pointer,
    statistics: Pointer,
    line: Pointer,
    weight: Pointer | None,
    target: Pointer,
    length: Expr,
    partials: tuple[Pointer, Pointer] | None,
    is_centred: bool,
) -> None:
    mean, scale, dtype = statistics[0], statistics[1], line.dtype

    def read(lanes: Lanes) -> tuple[Expr, Expr, Expr]:
        seed = seeds[lanes]
        return seed, seed if weight is None else seed * weight[lanes], (line[lanes] - mean) * scale

    def terms(lanes: Lanes) -> list[Expr]:
        _, slope, unit = read(lanes)
        return [slope * unit, slope]

    along, level = (
        k.now(e.cast(x / _wide(length), dtype)) for x in sums_along(k, length, dtype, 2, terms)
    )
    for lanes in k.vectors(length, k.width(dtype)):
        seed, slope, unit = read(lanes)
        target[lanes] = ((slope - level if is_centred else slope) - unit * along) * scale
        if partials is not None:
            whole = k.lanes(lanes.start, lanes.width)
            partials[0][whole] = e.fma(seed, unit, partials[0][whole])
            partials[1][whole] += seed


def rows_forward(
    x: Array, weight: Array | None, bias: Array | None, eps: float, is_centred: bool
) -> tuple[Array, Array]:
    """Of a matrix. The second result has each row's mean and scale."""
    y, statistics = allocate(x.shape, x.dtype, [x]), allocate((len(x), 2), x.dtype)
    given = [None if array is None else with_contiguous_rows(array) for array in (x, weight, bias)]
    _rows_forward(
        x.size / 3 + 30 * len(x), *given, y, statistics, float(eps), is_centred=is_centred
    )
    return y, statistics


def rows_backward(
    wanted: tuple[bool, ...],
    grad: Array,
    statistics: Array,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    eps: float,
    is_centred: bool,
) -> tuple[Array, ...]:
    (rows, length), by_x = x.shape, allocate(x.shape, x.dtype, [x, grad])
    band, partials = min(max(rows // 32, 8), 256), None
    if any(wanted[1:]):
        partials = allocate((-(-rows // band), 2, -(-length // 16) * 16), x.dtype)
    grad, x = with_contiguous_rows(grad), with_contiguous_rows(x)
    arrays = grad, statistics, x, None if weight is None else with_contiguous_rows(weight), by_x
    _rows_backward(x.size / 2 + 30 * rows, *arrays, partials, band, is_centred=is_centred)
    others = (
        ()
        if partials is None
        else [partials[:, n, :length].sum(0) for n in (0, 1) if wanted[n + 1]]
    )
    return (*[by_x] * wanted[0], *others)


@NativeKernel
def _groups_forward(
    k: Writer,
    x: Strided,
    weight: Strided | None,
    bias: Strided | None,
    y: Strided,
    statistics: Strided,
    eps: Expr,
) -> None:
    outer, groups, runs, length = x.shape
    for task in k.tasks(outer * groups):
        at = k.unravel(task, (outer, groups))

        def each_run(at: list[Expr] = at) -> Iterator[Pointer]:
            return (x.at(*at, run) for run in k.range(runs))

        mean, variance = _moments(k, x.at(*at), each_run, length, runs * length)
        statistics[2 * task], statistics[2 * task + 1] = mean, variance
        mean, scale = (
            k.now(e.cast(mean, x.dtype)),
            k.now(e.cast(_scale_for(variance, eps), x.dtype)),
        )
        for run in k.range(runs):
            factor = scale if weight is None else k.now(scale * weight.at(at[1], run)[0])
            shift = None if bias is None else bias.at(at[1], run)[0]
            source, target = x.at(*at, run), y.at(*at, run)
            for lanes in k.vectors(length, k.width(x.dtype)):
                value = (source[lanes] - mean) * factor
                target[lanes] = value if shift is None else value + shift


def _run_terms(seeds: Pointer, line: Pointer, mean: Expr, scale: Expr, lanes: Lanes) -> list[Expr]:
    seed = seeds[lanes]
    return [seed * ((line[lanes] - mean) * scale), seed]


@NativeKernel
def _groups_backward(
    k: Writer,
    grad: Strided,
    statistics: Strided,
    x: Strided,
    weight: Strided | None,
    by_x: Strided,
    partials: Strided,
    eps: Expr,
) -> None:
    """`partials` gets the gradients of the weight and the bias from each run."""
    (outer, groups, runs, length), dtype = x.shape, x.dtype
    for task in k.tasks(outer * groups):
        at = k.unravel(task, (outer, groups))
        mean = k.now(e.cast(statistics[2 * task], dtype))
        scale = k.now(e.cast(_scale_for(statistics[2 * task + 1], eps), dtype))
        totals = [k.variable(0, d.float64) for _ in range(2)]
        for run in k.range(runs):
            terms = partial(_run_terms, grad.at(*at, run), x.at(*at, run), mean, scale)
            for place, found in enumerate(sums_along(k, length, dtype, 2, terms)):
                partials.at(place, *at, run)[0] = found
                totals[place].value += (
                    found if weight is None else found * _wide(weight.at(at[1], run)[0])
                )
        along, level = (k.now(e.cast(x.value / _wide(runs * length), dtype)) for x in totals)
        for run in k.range(runs):
            factor = e.constant(1, dtype) if weight is None else weight.at(at[1], run)[0]
            seeds, source, target = (array.at(*at, run) for array in (grad, x, by_x))
            for lanes in k.vectors(length, k.width(dtype)):
                unit = (source[lanes] - mean) * scale
                target[lanes] = (seeds[lanes] * factor - level - unit * along) * scale


def _like(x: Array) -> Array:
    return empty(x.shape, x.dtype, CPU, [*[axis for axis in memory_order(x) if axis != 3], 3], [x])


def _for_each_run(vector: Array | None, x: Array) -> Array | None:
    return None if vector is None else np.broadcast_to(vector[..., 0], x.shape[1:3])


def groups_forward(
    x: Array, weight: Array | None, bias: Array | None, eps: float
) -> tuple[Array, Array]:
    """Over the last two of four dimensions. The second result has the means and variances.

    `weight` and `bias` have three dimensions, which broadcast, and the last of which is 1.
    """
    x = with_contiguous_rows(x)
    y, statistics = _like(x), allocate((*x.shape[:2], 2), _WIDE)
    affine = _for_each_run(weight, x), _for_each_run(bias, x)
    _groups_forward(x.size / 3, x, *affine, y, statistics, float(eps))
    return y, statistics


def groups_backward(
    wanted: tuple[bool, ...],
    grad: Array,
    statistics: Array,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    eps: float,
) -> tuple[Array, ...]:
    grad, x = with_contiguous_rows(grad), with_contiguous_rows(x)
    by_x, partials = _like(x), allocate((2, *x.shape[:3], 1), _WIDE)
    arrays = grad, statistics, x, _for_each_run(weight, x), by_x, partials
    _groups_backward(x.size / 2, *arrays, float(eps))
    grads = [by_x] * wanted[0]
    for sums, vector, is_wanted in zip(partials, (weight, bias), wanted[1:], strict=True):
        if is_wanted and vector is not None:
            axes = (0, 2) if vector.shape[1] == 1 else 0
            grads.append(sums.sum(axes).reshape(vector.shape).astype(x.dtype))
    return tuple(grads)

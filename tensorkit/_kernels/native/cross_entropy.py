"""The cross entropy of rows of logits with labels, and its gradient. No softmax is ever stored."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from tensorkit._backends.arrays import Array
from tensorkit._backends.cpu.buffers import allocate
from tensorkit._backends.cpu.native import NativeKernel
from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr
from tensorkit._kernels.native.sums import sums_along, with_contiguous_rows

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Lanes, Pointer, Strided
    from tensorkit._codegen.llvm.writer import Writer


def _row_forward(k: Writer, line: Pointer, classes: Expr, is_smoothed: bool) -> list[Expr]:
    """The largest logit, and the sums of the others' gaps to it: as exponents, and as they are."""
    width = 2 * k.width(line.dtype)
    largest = k.variable(-math.inf, line.dtype, width)
    for lanes in k.vectors(classes, width):
        largest.value = e.larger(largest.value, lanes.where(line[lanes], -math.inf))
    peak = k.now(k.fold(e.larger, largest.value))  # The total catches a NaN.

    def terms(lanes: Lanes) -> list[Expr]:
        gap = line[lanes] - peak
        return [e.call("exp_of_negative", gap), gap][: 1 + is_smoothed]

    sums = sums_along(k, classes, line.dtype, 1 + is_smoothed, terms)
    return [peak, *[e.cast(total, line.dtype) for total in sums]]


@NativeKernel
def _forward(
    k: Writer,
    x: Strided,
    labels: Strided,
    losses: Strided,
    statistics: Strided,
    smoothing: Expr | None,
) -> None:
    rows, classes = x.shape
    for row in k.tasks(rows):
        line = x.at(row)
        peak, total, *gaps = _row_forward(k, line, classes, smoothing is not None)
        statistics[2 * row], statistics[2 * row + 1] = peak, 1 / total
        logarithm = e.call("log", total)
        loss = logarithm - (line[labels.at(row)[0]] - peak)
        if smoothing is not None:
            share = e.cast(smoothing, x.dtype)
            loss = (1 - share) * loss + share * (logarithm - gaps[0] / e.cast(classes, x.dtype))
        losses[row] = loss


@NativeKernel
def _backward(
    k: Writer,
    grad: Strided,
    statistics: Strided,
    x: Strided,
    labels: Strided,
    by_x: Strided,
    smoothing: Expr,
) -> None:
    (rows, classes), share = x.shape, k.now(e.cast(smoothing, x.dtype))
    each = k.now(share / e.cast(classes, x.dtype))
    for row in k.tasks(rows):
        line, target, seed = x.at(row), by_x.at(row), grad.at(row)[0]
        peak, scale, label = statistics[2 * row], statistics[2 * row + 1], labels.at(row)[0]
        for lanes in k.vectors(classes, k.width(x.dtype)):
            target[lanes] = (e.call("exp_of_negative", line[lanes] - peak) * scale - each) * seed
        target[label] -= (1 - share) * seed


def forward(x: Array, labels: Array, smoothing: float) -> tuple[Array, Array]:
    """The labels are int64, and have been checked."""
    losses, statistics = allocate((len(x),), x.dtype), allocate((len(x), 2), x.dtype)
    arrays = with_contiguous_rows(x), labels, losses, statistics
    _forward(x.size / 2 + 30 * len(x), *arrays, float(smoothing) if smoothing else None)
    return losses, statistics


def backward(
    wanted: tuple[bool, ...],
    grad: Array,
    statistics: Array,
    x: Array,
    labels: Array,
    smoothing: float,
) -> tuple[Array, ...]:
    by_x = allocate(x.shape, x.dtype, [x])
    arrays = grad, statistics, with_contiguous_rows(x), labels, by_x
    _backward(x.size / 2 + 20 * len(x), *arrays, float(smoothing))
    return (by_x,)

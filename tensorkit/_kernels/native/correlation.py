"""The transpose of a convolution in its weight: each tap's products with the result's gradient.

The windows are cut into a number of parts that depends on the shapes alone. Their sums are then
added in order.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tensorkit._backends.arrays import Array
from tensorkit._backends.cpu.buffers import allocate
from tensorkit._backends.cpu.native import NativeKernel
from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr
from tensorkit._kernels.native import gemm
from tensorkit._kernels.native.convolution import FEW_FILTERS, FEW_TAPS, sides_of
from tensorkit._kernels.native.gemm import Matrix
from tensorkit._kernels.native.sums import with_contiguous_rows
from tensorkit._kernels.native.windows import Grid, Source, copy_run, even_part, grid_of
from tensorkit._kernels.sliding import Windows

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Strided
    from tensorkit._codegen.llvm.writer import Writer

# The most taps and filters of a task, and the windows that it takes at once.
_TAPS, _FILTERS, _WINDOWS = 192, 128, 256
_PITCH = _WINDOWS + 16
# The taps whose sums a direct task keeps in registers.
_HELD = 9


@NativeKernel
def _by_products(
    k: Writer,
    image: Strided,
    rows: Strided,
    width: Expr,
    taps: Strided,
    factors: Strided,
    factor_rows: Strided,
    factor_width: Expr,
    sums: Strided,
    length: Expr,
    tall: Expr,
    wide: Expr,
) -> None:
    """`sums` is (parts, groups, taps, filters), and a part has `length` windows."""
    source, seeds = Grid(image, rows, width), Grid(factors, factor_rows, factor_width)
    (parts, groups, depth, each), dtype = sums.shape, image.dtype
    columns = Matrix(k.scratch(dtype, (tall + wide) * _PITCH), _PITCH)
    gathered, zero = columns.at(tall), gemm.zeros(k, dtype)
    packed, channels = k.scratch(dtype, (wide + 32) * _WINDOWS), k.divide(image.shape[1], groups)
    counts = parts, groups, k.ceil_divide(depth, tall), k.ceil_divide(each, wide)
    for task in k.tasks(parts * groups * counts[2] * counts[3]):
        part, group, down, across = k.unravel(task, counts)
        top, left, start = k.now(down * tall), k.now(across * wide), k.now(part * length)
        height, filters = k.now(e.minimum(depth - top, tall)), k.now(e.minimum(each - left, wide))
        target = gemm.matrix_at(sums, [part, group]).at(top, left)
        end = k.now(e.minimum(start + length, source.count))
        for first in k.range(start, end, _WINDOWS):
            count = k.now(e.minimum(end - first, _WINDOWS))
            for run, column, size in source.runs(k, first, count):
                line = run + group * channels * image.strides[1]
                for row in k.range(height):
                    copy_run(k, line + taps[top + row], columns.at(row, column).start, size)
            for run, column, size in seeds.runs(k, first, count):
                for row in k.range(filters):
                    line = run + (group * each + left + row) * factors.strides[1]
                    copy_run(k, line, gathered.at(row, column).start, size)
            gemm.pack(k, count, filters, gathered.T, packed)
            added = gemm.either(first.eq(start), zero, target)
            gemm.multiply_packed(k, (height, filters, count), columns, packed, target, added)


@NativeKernel
def _directly(
    k: Writer,
    image: Strided,
    rows: Strided,
    width: Expr,
    taps: Strided,
    factors: Strided,
    factor_rows: Strided,
    factor_width: Expr,
    sums: Strided,
    length: Expr,
) -> None:
    source, seeds = Grid(image, rows, width), Grid(factors, factor_rows, factor_width)
    (parts, groups, depth, each), dtype, most = sums.shape, image.dtype, 4 * _WINDOWS
    gathered, vector = k.stack(dtype, most + 16), k.width(dtype)
    channels, counts = (
        k.divide(image.shape[1], groups),
        (parts, groups, each, k.ceil_divide(depth, _HELD)),
    )
    for task in k.tasks(parts * groups * each * counts[3]):
        part, group, own, held = k.unravel(task, counts)
        # Past the last tap, that one is summed and stored again.
        numbers = [k.now(e.minimum(held * _HELD + n, depth - 1)) for n in range(_HELD)]
        places = [k.now(taps[n] + group * channels * image.strides[1]) for n in numbers]
        totals = [k.variable(0, dtype) for _ in numbers]
        end = k.now(e.minimum((part + 1) * length, source.count))
        for first in k.range(part * length, end, most):
            count = k.now(e.minimum(end - first, most))
            for run, column, size in seeds.runs(k, first, count):
                copy_run(
                    k, run + (group * each + own) * factors.strides[1], gathered + column, size
                )
            vectors = [k.variable(0, dtype, vector) for _ in numbers]
            for run, column, size in source.runs(k, first, count):
                for lanes in k.vectors(size, vector):
                    seed = (gathered + column)[lanes]
                    for total, place in zip(vectors, places, strict=True):
                        total.value = e.fma(seed, (run + place)[lanes], total.value)
            for total, found in zip(totals, vectors, strict=True):
                total.value += k.fold("add", found.value)
        for number, total in zip(numbers, totals, strict=True):
            sums.at(part, group, number, own)[0] = total.value


@NativeKernel
def _add_parts(k: Writer, sums: Strided, weight: Strided) -> None:
    """Into (groups, filters, taps)."""
    parts, groups, depth, each = sums.shape
    counts = groups, k.ceil_divide(depth, 16)
    for task in k.tasks(groups * counts[1]):
        group, band = k.unravel(task, counts)
        taps = band * 16, k.now(e.minimum(band * 16 + 16, depth))
        for part in k.range(1, parts):
            total, more = sums.at(0, group, taps[0]), sums.at(part, group, taps[0])
            for lanes in k.vectors((taps[1] - taps[0]) * each, k.width(sums.dtype)):
                total[lanes] += more[lanes]
        for own in k.range(each):
            source, target = sums.at(0, group, 0, own), weight.at(group, own)
            for tap in k.range(*taps):
                target[tap] = source[tap * each]


def backward_weight(image: Array, factors: Array, windows: Sequence[Windows], groups: int) -> Array:
    channels, each = image.shape[1] // groups, factors.shape[1] // groups
    source = Source(image, sides_of(windows)).arguments(channels)
    depth, count = len(source[-1]), factors.size // factors.shape[1]
    tall, wide = even_part(depth, _TAPS, 24), even_part(each, _FILTERS, 32)
    tasks = groups * -(-depth // tall) * -(-each // wide)
    length = even_part(count, max(count * tasks // 32, 4 * _WINDOWS), _WINDOWS)
    sums = allocate((-(-count // length), groups, depth, each), image.dtype)
    arguments = *source, *grid_of(with_contiguous_rows(factors)), sums, length
    nanoseconds = factors.size * (0.5 + depth / 30)
    if each <= FEW_FILTERS and depth <= FEW_TAPS:
        _directly(2 * nanoseconds, *arguments)
    else:
        _by_products(nanoseconds, *arguments, tall, wide)
    weight = allocate((groups, each, depth), image.dtype)
    _add_parts(sums.size, sums, weight)
    return weight.reshape(groups * each, channels, *[x.size for x in windows])

"""3 by 3 convolutions with 16 products for each 2 by 2 tile of the result, in place of 36.

This is Winograd's F(2x2, 3x3). Its factors are 1, -1 and 1/2, so its error is that of the plain sum
within a small multiple. Its sums can overflow or make NaN of an infinity, so a result that is not
finite is computed again the plain way.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from tensorkit._backends.arrays import Array
from tensorkit._backends.cpu.buffers import allocate
from tensorkit._backends.cpu.native import NativeKernel
from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr
from tensorkit._kernels.native import gemm
from tensorkit._kernels.native.gemm import Matrix
from tensorkit._kernels.native.staging import Side
from tensorkit._kernels.native.windows import Grid, Source, even_part
from tensorkit._kernels.sliding import Windows

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Pointer, Strided
    from tensorkit._codegen.llvm.writer import Writer

# A task has this many tiles, and takes this many filters at a time.
_TILES, _FILTERS = 32, 96
# With fewer channels the transforms cost more than they save, and with fewer tiles the filters' do.
_FEWEST_CHANNELS, _MOST_CHANNELS, _FEWEST_TILES = 24, 1024, 96


def suits(shape: Sequence[int], weight: Array, windows: Sequence[Windows], groups: int) -> bool:
    """For a result of this shape. Those who ask for float64 want its last digits."""
    if groups > 1 or weight.dtype.char != "f" or [x[:3] for x in windows] != [(3, 1, 1)] * 2:
        return False
    tiles, channels = shape[0] * (shape[2] // 2) * (shape[3] // 2), weight.shape[:2]
    is_wide = min(channels) >= _FEWEST_CHANNELS and max(channels) <= _MOST_CHANNELS
    return is_wide and tiles >= _FEWEST_TILES and min(shape[2:]) >= 8


def _both_ways(
    transform: Callable[..., list[Expr]], square: Sequence[Sequence[Expr]]
) -> list[list[Expr]]:
    columns = [transform(*column) for column in zip(*square, strict=True)]
    return [transform(*row) for row in zip(*columns, strict=True)]


def _of_filter(a: Expr, b: Expr, c: Expr) -> list[Expr]:
    ends = a + c
    return [a, (ends + b) * 0.5, (ends - b) * 0.5, c]


def _of_image(a: Expr, b: Expr, c: Expr, d: Expr) -> list[Expr]:
    return [a - c, b + c, c - b, b - d]


def _of_products(a: Expr, b: Expr, c: Expr, d: Expr) -> list[Expr]:
    return [a + b + c, b - c - d]


@NativeKernel
def _transform_filters(k: Writer, weight: Strided, filters: Strided) -> None:
    """Into (16, filters, channels and a margin)."""
    width = k.width(weight.dtype)
    for row in k.tasks(weight.shape[0]):
        for lanes in k.vectors(weight.shape[1], width):
            places = lanes.numbers() * weight.strides[1]
            taps = [
                [weight.at(row, lanes.start, i, j).gather(places, lanes.mask) for j in range(3)]
                for i in range(3)
            ]
            for i, line in enumerate(_both_ways(_of_filter, taps)):
                for j, value in enumerate(line):
                    filters.at(4 * i + j, row)[k.lanes(lanes.start, width)] = value


def _transform_tiles(
    k: Writer, source: Grid, taps: Sequence[Expr], first: Expr, count: Expr, packed: Matrix
) -> None:
    """Into 16 packed factors. A store may run over into the next channel, which comes later."""
    dtype, channels = source.array.dtype, source.array.shape[1]
    width, panel = k.width(dtype), gemm.panel_width(k, dtype)
    pieces = k.stack(first.dtype, 3 * panel)
    for left in k.range(0, count, panel):
        found = k.variable(0)
        for start, column, length in source.runs(k, first + left, e.minimum(count - left, panel)):
            for at in k.range(0, length, width):
                for place, value in enumerate(
                    [start.since(source.array) + at, column + at, length - at]
                ):
                    pieces[3 * found.value + place] = value
                found.value += 1
        for channel in k.range(channels):
            for turn in k.range(found.value):
                line = source.array.at(0, channel) + pieces[3 * turn]
                lanes = k.lanes(0, width, pieces[3 * turn + 2])
                square = [[(line + taps[4 * i + j])[lanes] for j in range(4)] for i in range(4)]
                target = packed.at(0, left * channels + channel * panel + pieces[3 * turn + 1])
                for i, values in enumerate(_both_ways(_of_image, square)):
                    for j, value in enumerate(values):
                        target.at(4 * i + j).start[k.lanes(0, width)] = value


def _plain_sum(
    k: Writer,
    corner: Pointer,
    between: Expr,
    taps: Pointer,
    weight: Strided,
    row: Expr,
    start: Expr,
) -> Expr:
    """One element of the result. It stops at a NaN, so a network full of them is not slow."""
    total, channel = k.variable(start), k.variable(0)
    with k.repeat_while(lambda: (channel.value < weight.shape[1]) & ~e.is_nan(total.value)):
        for i in k.range(3):
            for j in k.range(3):
                value = (corner + channel.value * between)[taps[4 * i + j]]
                total.value = e.fma(weight.at(row, channel.value, i, j)[0], value, total.value)
        channel.value += 1
    return total.value


@NativeKernel
def _convolve(
    k: Writer,
    image: Strided,
    rows: Strided,
    across: Expr,
    taps: Strided,
    weight: Strided,
    filters: Strided,
    bias: Strided | None,
    result: Strided,
    band: Expr,
) -> None:
    source, dtype, width = Grid(image, rows, across), image.dtype, k.width(image.dtype)
    channels, (_, count, height, length) = image.shape[1], result.shape
    # The 16 parts are an odd number of cache lines apart, so that they share the cache's sets.
    pitches = channels * _TILES + 48, _FILTERS * _TILES + 16
    packed, products = (Matrix(k.scratch(dtype, 16 * pitch + width), pitch) for pitch in pitches)
    zero, places, spare = (
        gemm.zeros(k, dtype),
        [taps[n] for n in range(16)],
        k.stack(dtype, 2 * width),
    )
    for task in k.tasks(k.ceil_divide(source.count, _TILES)):
        first = k.now(task * _TILES)
        tiles = k.now(e.minimum(source.count - first, _TILES))
        _transform_tiles(k, source, places, first, tiles, packed)
        for top in k.range(0, count, band):
            tall = k.now(e.minimum(count - top, band))
            for part in k.range(16):
                factor, target = gemm.matrix_at(filters, [part]).at(top), products.at(part).start
                sizes = tall, (tiles + (2 * width - 1)) & -2 * width, channels
                gemm.multiply_packed(
                    k, sizes, factor, packed.at(part).start, Matrix(target, _TILES), zero
                )
            for corner, column, run in source.runs(k, first, tiles):
                example, down, along = k.unravel(first + column, (0, rows.shape[0], across))
                for row in k.range(top, top + tall):
                    start = e.constant(0, dtype) if bias is None else bias.at(row)[0]
                    sums = products.at(0, (row - top) * _TILES + column)
                    for at, i, values in _result_rows(k, sums, run, height - 2 * down):
                        left = 2 * (along + at)
                        room = k.now(e.minimum(2 * e.minimum(run - at, width), length - left))
                        line = result.at(example, row, 2 * down + i) + left
                        _store(k, values + start, room, line, spare)
                        stored = k.lanes(0, 2 * width, room).where(values, 0)
                        with k.when(k.any(~e.is_finite(stored))):
                            for n in k.range(room):
                                own = (
                                    corner + at + (n >> 1),
                                    image.strides[1],
                                    taps + 4 * i + (n & 1),
                                )
                                line[n] = _plain_sum(k, *own, weight, row, start)


def _result_rows(
    k: Writer, sums: Matrix, run: Expr, rows: Expr
) -> Iterator[tuple[Expr, int, Expr]]:
    """Loops over a run of tiles by vectors, and over as many of their two rows as are `rows`."""
    width = k.width(sums.start.dtype)
    woven = [n // 2 + n % 2 * width for n in range(2 * width)]
    for at in k.range(0, run, width):
        square = [
            [sums.at(4 * i + j).start[k.lanes(at, width)] for j in range(4)] for i in range(4)
        ]
        for i, (even, odd) in enumerate(_both_ways(_of_products, square)):
            values = k.shuffle(even, odd, woven)
            with k.when(rows > i):
                yield at, i, values


def _store(k: Writer, values: Expr, count: Expr, target: Pointer, spare: Pointer) -> None:
    """The first `count` lanes, without a masked store, which can be slow."""
    width = values.shape[0]
    for is_whole in k.either(count.eq(width)):
        (target if is_whole else spare)[k.lanes(0, width)] = values
        if not is_whole:
            for at in k.range(0, count & -4, 4):
                target[k.lanes(at, 4)] = spare[k.lanes(at, 4)]
            for at in k.range(count & -4, count):
                target[at] = spare[at]


def convolve(
    image: Array, weight: Array, bias: Array | None, before: Sequence[int], result: Array
) -> None:
    """`before` is the padding in front of each side, which may be negative."""
    count, channels = weight.shape[:2]
    filters = allocate((16, count, channels + 16), image.dtype)
    _transform_filters(weight.size, weight, filters)
    pairs = zip(before, result.shape[2:], strict=True)
    source = Source(image, tuple([Side(range(-n, 4 - n), 2, -(-size // 2)) for n, size in pairs]))
    band = even_part(count, _FILTERS, 24)
    _convolve(result.size * channels / 6, *source.arguments(1), weight, filters, bias, result, band)

"""The ops that resize images, or trade their pixels for channels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tensorkit._shapes.checks import Dims, agree, expect, last, listed, of_rank, require
from tensorkit._shapes.rules.windows import image, per_side, slide
from tensorkit._shapes.shape import Shape, Variadic
from tensorkit._shapes.sizes import UNKNOWN, Dim, divide_exactly, firmer, less, product

_SIDES = {"linear": 1, "bilinear": 2, "bicubic": 2, "lanczos": 2, "trilinear": 3}


def share(size: Dim, parts: Dim) -> Dim:
    """One of so many equal parts."""
    require(not less(parts, 1), f"cannot cut a size into {parts} parts")
    if isinstance(size, int) and isinstance(parts, int):
        require(size % parts == 0, f"cannot cut a size of {size} into {parts} equal parts")
    return divide_exactly(size, parts)


def unfold(input: Shape, kernel_size: Dims, dilation: Dims, padding: Dims, stride: Dims) -> Shape:
    batch, channels, lengths = image(input, 2)
    windows = product(slide(lengths, kernel_size, stride, padding, dilation))
    return Shape(*batch, channels * product(per_side(kernel_size, 2)), windows)


def fold(
    input: Shape, output_size: Dims, kernel_size: Dims, dilation: Dims, padding: Dims, stride: Dims
) -> Shape:
    batch, features, (given,) = image(input, 1)
    lengths = per_side(output_size, 2)
    windows = product(slide(lengths, kernel_size, stride, padding, dilation))
    agree(windows, given, "needs {} windows, not {}")
    return Shape(*batch, share(features, product(per_side(kernel_size, 2))), *lengths)


def pixel_shuffle(input: Shape, upscale_factor: Dim) -> Shape:
    (batch, (channels, height, width)), r = last(input, 3), upscale_factor
    return Shape(*batch, share(channels, r * r), height * r, width * r)


def pixel_unshuffle(input: Shape, downscale_factor: Dim) -> Shape:
    (batch, (channels, height, width)), r = last(input, 3), downscale_factor
    return Shape(*batch, channels * r * r, share(height, r), share(width, r))


def _scaled(length: Dim, factor: Dim | float) -> Dim:
    if not isinstance(factor, float):
        return length * factor
    if not math.isfinite(factor):
        return UNKNOWN
    if isinstance(length, int):
        return int(length * factor)
    above, below = factor.as_integer_ratio()
    return length * above // below if below <= 1024 else UNKNOWN  # Else the product may round.


def interpolate(
    input: Shape, size: Dims | None, scale_factor: Dims | float | Sequence[float] | None, mode: str
) -> Shape:
    if isinstance(size, Sequence) and any(isinstance(side, Variadic) for side in size):
        size = UNKNOWN  # Such as `other.shape[2:]`, of unknown length.
    given = scale_factor if size is None else size
    require(given is not None, "needs either size or scale_factor")
    sides = len(given) if isinstance(given, Sequence) else _SIDES.get(mode) or input.ndim - 2
    require(0 < sides < 4 and sides == _SIDES.get(mode, sides), f"cannot resize {sides} sides")
    batch, channels, *lengths = of_rank(input, sides + 2, "an input")
    if size is not None:
        sizes = list(per_side(size, sides))
    else:
        factors: Any = scale_factor if isinstance(scale_factor, Sequence) else [given] * sides
        sizes = list(map(_scaled, lengths, factors))
    least = 1 if isinstance(mode, str) and mode != "area" else 0
    require(not any(less(side, least) for side in sizes), f"cannot make sides of {Shape(*sizes)}")
    return Shape(batch, channels, *sizes)


def grid_sample(input: Shape, grid: Shape, mode: str) -> Shape:
    rank = input.rank or grid.ndim
    require(rank == 4 or (rank == 5 and mode != "bicubic"), f"cannot sample {rank} dimensions")
    batch, channels, *_ = of_rank(input, rank, "an input")
    grids, *sides, coordinates = of_rank(grid, rank, "a grid")
    agree(rank - 2, coordinates, "needs {} coordinates for each point, not {}")
    return Shape(agree(batch, grids, "has {} images and {} grids"), channels, *sides)


def affine_grid(theta: Shape, size: Dims) -> Shape:
    sizes = size.sizes if isinstance(size, Shape) else listed(size)
    require(len(sizes) in (4, 5), "needs the size of a batch of images or volumes")
    require(not any(less(length, 1) for length in sizes), "needs a positive size")
    batch, sides = of_rank(theta, 3, "a theta")[0], len(sizes) - 2
    expect(theta, sizes[0], sides, sides + 1, what="a theta")
    return Shape(firmer(batch, sizes[0]), *sizes[2:], sides)

"""Cross products, lengths and distances."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np

from tensorkit._backends.arrays import on_host
from tensorkit._backends.cpu.blocks import BLOCK
from tensorkit._backends.layout import row_major
from tensorkit._backends.placement import device_of, positions
from tensorkit._backends.registry import backend_of
from tensorkit._core.dims import axis_of, broadcast_shape
from tensorkit._core.flags import TRACKED
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Operand, Result
from tensorkit._dispatch.handlers import is_transformed
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.fused import Kernels, fused
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dtypes.rules import FLOATING, INEXACT
from tensorkit._errors import ArgumentValueError, OpError
from tensorkit._kernels.native import distances
from tensorkit._ops.creation.conversion import to
from tensorkit._ops.linalg.products import PRODUCT, matmul, shapes_of, widen
from tensorkit._ops.linalg.stacks import LINALG
from tensorkit._ops.reductions import sums
from tensorkit._ops.reductions.statistics import norm_of_difference, vector_norm
from tensorkit._ops.shape.joining import cat, stack
from tensorkit._ops.shape.views import transpose, unsqueeze
from tensorkit._shapes.rules import products as product_shapes

# With more points than this, PyTorch finds Euclidean distances by a matrix product.
_FEW_POINTS = 25
# A squared distance below this share of a point's squared length has lost 7 bits to cancellation.
_CANCELLED = 2**-7
_BLOCKS_ON_A_GPU = 64
# Up to this many, the native kernel's subtractions cost less than the passes around a product.
_FEW_COORDINATES = 128
_DIFFERENCES = 1 << 19
# Up to this many, copies of whole vectors are quicker than an op for each component.
_FEW_ELEMENTS = 1024


@structural()
def _rotate(input: Array, axis: int, step: int) -> Array:
    """Each of three components is replaced by the one that is `step` further round."""
    order = np.remainder(positions(3, device_of(input)) + step, 3)
    return row_major(backend_of(input).take(input, (order,), axis))


_rotate.derivative(input=lambda grad, axis, step: _rotate(grad, axis, 3 - step)).linear()
_rotate.batching(lambda input, axis, step: _rotate(input, axis + 1, step))


@shape_rule(product_shapes.cross)
@composite(PRODUCT, LINALG._replace(name="cross"))
def linalg_cross(input: Operand, other: Operand, *, dim: int = -1) -> Tensor[Result]:
    r"""The cross product of vectors of three elements.

    .. math:: y_i = a_{i + 1} b_{i + 2} - a_{i + 2} b_{i + 1}, \quad \text{indices modulo 3}

    :param other: The second vectors, with as many dimensions. The other dimensions broadcast.

    >>> tk.linalg.cross(tk.tensor([1, 0, 0]), tk.tensor([0, 1, 0]))
    tensor([0, 0, 1], dtype=int64)
    """
    if input.ndim != other.ndim:
        raise OpError(f"needs equally many dimensions, got shapes {shapes_of(input, other)}")
    axis = axis_of(dim, input.ndim)
    if not input.ndim or input.shape[axis] != 3 or other.shape[axis] != 3:
        raise OpError(f"needs length 3 in dimension {dim}, got shapes {shapes_of(input, other)}")
    broadcast_shape([tuple(input.shape), tuple(other.shape)])
    if max(input.numel(), other.numel()) <= _FEW_ELEMENTS:
        x, y = widen(input).contiguous(), widen(other).contiguous()
        turned = x * _rotate(y, axis, 1) - _rotate(x, axis, 1) * y
        return to(_rotate(turned, axis, 1), input.dtype)
    a, b = widen(input).unbind(axis), widen(other).unbind(axis)
    parts = [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return to(stack(tuple(parts), axis), input.dtype)


@shape_rule(product_shapes.cross)
@composite(PRODUCT, Public(Form.WITH_EXACT_OUT))
def cross(input: Operand, other: Operand, dim: int | None = None) -> Tensor[Result]:
    """As :func:`linalg.cross`, but by default along the first dimension of length 3.

    >>> tk.tensor([0, 1, 0]).cross(tk.tensor([1, 0, 0]))
    tensor([ 0,  0, -1], dtype=int64)
    """
    if dim is None and 3 not in input.shape:
        raise OpError(f"needs a dimension of length 3, got shape {shapes_of(input)}")
    return linalg_cross(input, other, dim=input.shape.index(3) if dim is None else dim)


@shape_rule(product_shapes.renorm)
@composite(INEXACT, Public(Form.WITH_IN_PLACE | Form.EXACT_TARGET))
def renorm(input: Operand, p: float, dim: int, maxnorm: float) -> Tensor[Result]:
    r"""Scale down each slice whose norm is above a limit, so that it is at the limit.

    .. math:: y_i = x_i \cdot \frac{\text{maxnorm}}{\lVert x_i \rVert_p + 10^{-7}}
        \text{ if } \lVert x_i \rVert_p > \text{maxnorm}, \text{ else } x_i

    :param p: The order of the norm, which is positive.
    :param dim: The dimension that counts the slices.
    :param maxnorm: The limit.

    >>> tk.tensor([[6.0, 8.0], [1.0, 1.0]]).renorm(2, 0, 5)
    tensor([[3., 4.],
            [1., 1.]], dtype=float32)
    """
    if not (p > 0 and maxnorm >= 0):
        raise ArgumentValueError(
            f"needs p above 0 and maxnorm of at least 0, got {p} and {maxnorm}"
        )
    if input.ndim < 2:
        raise OpError(f"needs 2 or more dimensions, got shape {shapes_of(input)}")
    axis, wide = axis_of(dim, input.ndim), widen(input)
    sizes = vector_norm(wide, p, tuple([a for a in range(input.ndim) if a != axis]), True)
    is_over = sizes > maxnorm
    limit = 0 if math.isinf(maxnorm) else maxnorm  # No slice is over that, and 0 * inf is NaN.
    return to(wide * (limit / (sizes + 1e-7)).where(is_over, 1), input.dtype)


def _cancelled(squares: Array, lengths: Array) -> Array:
    return np.nonzero(~(squares > lengths * _CANCELLED).reshape(-1))[0]


def _about_the_mean(first: Array, second: Array) -> tuple[Array, Array]:
    """The squared distances and lengths, of the points moved to around the origin."""
    mean = second.sum(-2, keepdims=True) / second.shape[-2]
    first, second = first - mean, (second - mean).swapaxes(-1, -2)
    lengths = np.square(first).sum(-1, keepdims=True)
    squares = (first * -2) @ second + lengths + np.square(second).sum(-2, keepdims=True)
    return squares, lengths


@structural()
def _refined(squares: Array, lengths: Array, first: Array, second: Array) -> Array:
    """The squared distances, with those that cancellation spoiled found again from the points."""
    (*batch, rows, columns), width = squares.shape, first.shape[-1]
    places = _cancelled(squares, lengths)
    if places.size > squares.size // 8:  # Another product may spare most of the work below.
        squares, lengths = _about_the_mean(first, second)
        places = _cancelled(squares, lengths)
    first, second = (
        np.broadcast_to(x, (*batch, *x.shape[-2:])).reshape(-1, width) for x in (first, second)
    )
    result = squares.copy().reshape(-1)
    step = max(BLOCK // width, 1) * (1 if on_host(squares) else _BLOCKS_ON_A_GPU)
    for start in range(0, places.size, step):
        some = places[start : start + step]
        row = some // columns
        gaps = first[row] - second[some - (row - row // rows) * columns]
        result[some] = np.square(gaps, out=gaps).sum(-1)
    return result.reshape(squares.shape)


def _refined_in_batch(squares: Operand, lengths: Operand, first: Operand, second: Operand) -> Any:
    rest = [x[:, *[None] * (squares.ndim - x.ndim)] for x in (lengths, first, second)]
    return _refined(squares, *rest)


_refined.derivative(squares=lambda grad: grad, lengths=None, first=None, second=None)
_refined.batching(_refined_in_batch).tangent(squares=lambda tangent: tangent)


def _euclidean(first: Operand, second: Operand, refines: bool) -> Operand:
    lengths = [sums.sum(points * points, (-1,), True) for points in (first, second)]
    squares = matmul(first * -2, transpose(second, -1, -2)) + lengths[0]
    squares = squares + transpose(lengths[1], -1, -2)
    if refines:
        squares = _refined(squares, lengths[0].detach(), first.detach(), second.detach())
    if not is_transformed(squares._key):
        return squares.clamp_min(0).sqrt()
    coincide = squares <= 0  # The root is infinitely steep there, and the gradient is to be 0.
    return squares.masked_fill(coincide, 1).sqrt().masked_fill(coincide, 0)


@fused(Kernels(distances.forward, distances.backward, needs_result=True))
def _distances(x1: Operand, x2: Operand, p: float, by_product: bool) -> Operand:
    if by_product:
        return _euclidean(x1, x2, True)
    # A backward pass holds all the differences of a call at once.
    batch = math.prod(broadcast_shape([tuple(x1.shape[:-2]), tuple(x2.shape[:-2])]))
    budget = max(_DIFFERENCES * (_BLOCKS_ON_A_GPU if x1.is_cuda else 1), x1.numel())
    rows = max(budget // max(batch * x2.shape[-2] * x2.shape[-1], 1), 1)
    parts = x1.split(rows, -2) if is_transformed((x1._key | x2._key) & TRACKED) else (x1,)
    others = unsqueeze(x2, -3)
    found = [norm_of_difference(unsqueeze(x, -2), others, p, (-1,), False, None) for x in parts]
    result: Operand = found[0] if len(found) == 1 else cat(tuple(found), -2)
    return result


@shape_rule(product_shapes.cdist)
@composite(FLOATING._replace(same=True), Public(Form.FUNCTION))
def cdist(
    x1: Operand,
    x2: Operand,
    p: float = 2.0,
    compute_mode: Literal[
        "use_mm_for_euclid_dist_if_necessary",
        "use_mm_for_euclid_dist",
        "donot_use_mm_for_euclid_dist",
    ] = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor[Result]:
    r"""The distance from each row of one matrix to each row of another.

    .. math:: y_{ij} = \lVert \text{x1}_i - \text{x2}_j \rVert_p

    :param x1: The first points, one to a row.
    :param x2: The second points. Dimensions before the last two broadcast.
    :param p: The order, from 0 to infinity, as for :func:`linalg.vector_norm`.
    :param compute_mode: Whether order 2 goes through a matrix product. By default it does where
        that is quicker, and the distances that are small beside the coordinates, which a product
        loses, are found directly. ``"use_mm_for_euclid_dist"`` leaves that step out.

    >>> tk.cdist(tk.tensor([[0.0, 0.0]]), tk.tensor([[3.0, 4.0], [0.0, 1.0]]))
    tensor([[5., 1.]], dtype=float32)
    """
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1]:
        raise OpError(f"needs matrices with rows of one length, got shapes {shapes_of(x1, x2)}")
    if not p >= 0:
        raise ArgumentValueError(f"needs p of at least 0, got {p}")
    batch = broadcast_shape([tuple(x1.shape[:-2]), tuple(x2.shape[:-2])])
    are_many = max(x1.shape[-2], x2.shape[-2]) > _FEW_POINTS
    is_default, width = compute_mode.endswith("necessary"), x1.shape[-1]
    by_product = are_many if is_default else compute_mode.startswith("use")
    first, second, by_product = widen(x1), widen(x2), by_product and p == 2
    if not width or (by_product and (not is_default or width > _FEW_COORDINATES)):
        return to(_euclidean(first, second, is_default and width > 0), x1.dtype)
    if not _distances.is_native(first, second, p, by_product):
        return to(_distances.declaration(first, second, p, by_product), x1.dtype)
    first, second = (x.expand(*batch, -1, -1).reshape(-1, *x.shape[-2:]) for x in (first, second))
    found = _distances(first, second, p, by_product)
    return to(found.reshape(*batch, *found.shape[1:]), x1.dtype)

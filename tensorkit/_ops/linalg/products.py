"""Products of vectors and matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tensorkit._backends.arrays import WIDENED
from tensorkit._core.dims import broadcast_shape
from tensorkit._core.flags import ON_DASK, ON_GPU
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Factor, Operand, Result, Weight
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rules import ANY, NUMBER
from tensorkit._errors import OpError
from tensorkit._kernels.blas import matrix_product
from tensorkit._ops.creation.conversion import to
from tensorkit._ops.pointwise.arithmetic import add, mul
from tensorkit._ops.pointwise.complex_parts import conj_physical
from tensorkit._ops.precision import common_in_mode
from tensorkit._ops.shape.views import expand, reshape, transpose, unsqueeze
from tensorkit._shapes.rules import products as product_shapes

PRODUCT = NUMBER._replace(same=True)

_EXACT_OUT = Public(Form.WITH_EXACT_OUT)
_ACCUMULATING = Public(Form.WITH_EXACT_OUT | Form.IN_PLACE)


def widen(tensor: Operand) -> Operand:
    """`tensor` in 32 bits if it is half precision, for a composite that must round only once."""
    return to(tensor, WIDENED[tensor.dtype]) if tensor.dtype in WIDENED else tensor


def shapes_of(*tensors: Operand) -> str:
    return " and ".join(str(tuple(tensor.shape)) for tensor in tensors)


def _check_ranks(wanted: str, ranks: Sequence[int], *tensors: Operand) -> None:
    if any(tensor.ndim != rank for tensor, rank in zip(tensors, ranks, strict=True)):
        raise OpError(f"needs {wanted}, got shapes {shapes_of(*tensors)}")


@structural()
def _product(input: Array, other: Array) -> Array:
    """Each has two dimensions or more, and those before the last two broadcast."""
    batch = broadcast_shape([input.shape[:-2], other.shape[:-2]])
    return matrix_product(input, other, (*batch, input.shape[-2], other.shape[-1]))


def _batch_of_products(input: Operand, other: Operand, narrow: bool) -> Operand:
    if len(other) == 1 and other.ndim == 3:
        return matmul(input, other[0])  # This folds the batch into one large product.
    rank = max(input.ndim, other.ndim)
    return _product(*[x[(slice(None), *[None] * (rank - x.ndim))] for x in (input, other)])


def _summed_product(left: Operand, right: Operand, shape: Sequence[int]) -> Operand:
    """The product, summed over the batch dimensions along which `shape` was broadcast.

    They join the contracted dimension, so that there is never a matrix for each example.
    """
    batch = broadcast_shape([tuple(left.shape[:-2]), tuple(right.shape[:-2])])
    kept = (*[1] * (len(batch) + 2 - len(shape)), *shape[:-2])
    summed = [axis for axis, size in enumerate(batch) if size != kept[axis]]
    (rows, depth), columns = left.shape[-2:], right.shape[-1]
    if not summed or rows * columns <= (rows + columns) * depth:  # The copies would be larger.
        return _product(left, right)
    order = [axis for axis in range(len(batch)) if axis not in summed] + [len(batch), *summed]
    depth *= math.prod([batch[axis] for axis in summed])
    first, second = (
        x.expand(*batch, *x.shape[-2:]).permute(*order, -1).reshape(*kept, x.shape[-2], depth)
        for x in (left, right.mT)
    )
    return _product(first, second.mT)


def _by_other(
    grad: Operand, input: Operand, input_shape: Sequence[int], strides: dict[str, tuple[int, ...]]
) -> Operand:
    # A layer passes its weight transposed. A gradient laid out alike needs no slow copy later.
    if strides["other"][-2] < strides["other"][-1]:
        return _summed_product(grad.mT, input.conj(), input_shape).mT
    return _summed_product(input.mH, grad, input_shape)


_product.derivative(
    input=lambda grad, other, input_shape: _summed_product(grad, other.mH, input_shape),
    other=_by_other,
).batching(_batch_of_products)
_product.tangent(
    input=lambda tangent, other: _product(tangent, other),
    other=lambda tangent, input: _product(input, tangent),
)


@structural()
def _product_and_bias(input: Array, other: Array, bias: Array) -> Array:
    """Two matrices and a row on the CPU, in one pass."""
    return matrix_product(input, other, (len(input), other.shape[1]), bias)


_product_and_bias.derivative(
    input=lambda grad, other: _product(grad, other.mT), other=_by_other, bias=lambda grad: grad
).batching(
    lambda input, other, bias, narrow: _batch_of_products(input, other, narrow) + bias[:, None]
)
_product_and_bias.tangent(
    input=lambda tangent, other: _product(tangent, other),
    other=lambda tangent, input: _product(input, tangent),
    bias=lambda tangent, result: tangent.expand(result.shape),
)


def affine(input: Operand, other: Operand, bias: Operand) -> Operand:
    """`input @ other + bias`, for tensors of one dtype whose shapes have been checked."""
    is_plain = not (input._key | other._key | bias._key) & (ON_GPU | ON_DASK)
    is_row = other.ndim == 2 and bias.shape == other.shape[1:]
    if not (is_plain and is_row and input.dtype in (d.float32, d.float64)):
        return matmul(input, other) + bias
    result = _product_and_bias(_as_rows(input), other, bias)
    return result if input.ndim == 2 else reshape(result, (*input.shape[:-1], len(bias)))


def _as_rows(tensor: Operand) -> Operand:
    *leading, length = tensor.shape
    return tensor if len(leading) == 1 else reshape(tensor, (math.prod(leading), length))


@shape_rule(product_shapes.matmul)
@composite(PRODUCT, Public(Form.WITH_EXACT_OUT, operator="matmul"))
def matmul(input: Operand, other: Operand) -> Tensor[Result]:
    r"""The matrix product, over the last two dimensions. Those before them broadcast.

    A vector stands for a row on the left and for a column on the right, and the result lacks that
    dimension. Half precision accumulates in float32.

    .. math:: y_{ij} = \sum_k \text{input}_{ik} \, \text{other}_{kj}

    :param other: The right factor, of the same dtype.

    >>> tk.tensor([[1, 2], [3, 4]]) @ tk.tensor([10, 1])
    tensor([12, 34], dtype=int64)
    """
    left, right = input.shape, other.shape
    if not left or not right:
        raise OpError(
            f"needs at least one dimension, got shapes {shapes_of(input, other)}; use mul"
        )
    inner = right[-2] if len(right) > 1 else right[0]
    if left[-1] != inner:
        raise OpError(
            f"cannot multiply shapes {shapes_of(input, other)}: rows of {left[-1]} elements meet "
            f"columns of {inner}"
        )
    if len(left) == len(right) == 2:
        return _product(input, other)
    try:
        batch = broadcast_shape([tuple(left[:-2]), tuple(right[:-2])])
    except OpError:
        raise OpError(
            f"needs batch dimensions that broadcast, got shapes {shapes_of(input, other)}"
        ) from None
    columns = right[-1] if len(right) > 1 else 1
    shape = (*batch, *left[-2:-1], *right[1:][-1:])
    # One large product is faster than a batch of small ones, and so is its gradient.
    if math.prod(right[:-2]) == 1:
        matrix = other if len(right) == 2 else reshape(other, (inner, columns))
        return reshape(_product(_as_rows(input), matrix), shape)
    if columns == 1 and math.prod(left[:-2]) == 1:
        vectors = _as_rows(transpose(other, -1, -2))
        return reshape(_product(vectors, transpose(_as_rows(input), 0, 1)), shape)
    if len(left) == 1:
        return reshape(_product(unsqueeze(input, 0), other), shape)
    return _product(input, other)


@shape_rule(product_shapes.mm)
@composite(PRODUCT, _EXACT_OUT)
def mm(input: Operand, mat2: Operand) -> Tensor[Result]:
    """As :func:`matmul`, for exactly two matrices.

    :param mat2: The right factor.

    >>> tk.mm(tk.tensor([[1, 2]]), tk.tensor([[3], [4]]))
    tensor([[11]], dtype=int64)
    """
    _check_ranks("two matrices", (2, 2), input, mat2)
    return matmul(input, mat2)


@shape_rule(product_shapes.bmm)
@composite(PRODUCT, _EXACT_OUT)
def bmm(input: Operand, mat2: Operand) -> Tensor[Result]:
    """As :func:`matmul`, for two batches of equally many matrices.

    :param mat2: The right factors.

    >>> tk.bmm(tk.ones(5, 2, 3), tk.ones(5, 3, 4)).shape
    tensorkit.Size([5, 2, 4])
    """
    _check_ranks("two tensors of 3 dimensions", (3, 3), input, mat2)
    if len(input) != len(mat2):
        raise OpError(
            f"needs batches of one length, got shapes {shapes_of(input, mat2)}; use matmul"
        )
    return matmul(input, mat2)


@shape_rule(product_shapes.mv)
@composite(PRODUCT, _EXACT_OUT)
def mv(input: Operand, vec: Operand) -> Tensor[Result]:
    """As :func:`matmul`, for exactly a matrix and a vector.

    :param vec: The vector.

    >>> tk.mv(tk.tensor([[1, 2], [3, 4]]), tk.tensor([1, 1]))
    tensor([3, 7], dtype=int64)
    """
    _check_ranks("a matrix and a vector", (2, 1), input, vec)
    return matmul(input, vec)


@shape_rule(product_shapes.dot)
@composite(PRODUCT, _EXACT_OUT)
def dot(input: Operand, tensor: Operand) -> Tensor[Result]:
    r"""The dot product of two vectors.

    .. math:: y = \sum_i \text{input}_i \, \text{tensor}_i

    :param tensor: The second vector.

    >>> tk.dot(tk.tensor([1, 2]), tk.tensor([3, 4]))
    tensor(11, dtype=int64)
    """
    _check_ranks("two vectors", (1, 1), input, tensor)
    return matmul(input, tensor)


@shape_rule(product_shapes.dot)
@composite(PRODUCT, _EXACT_OUT)
def vdot(input: Operand, other: Operand) -> Tensor[Result]:
    r"""The dot product of two vectors, with the first conjugated.

    .. math:: y = \sum_i \overline{\text{input}_i} \, \text{other}_i

    :param other: The second vector.

    >>> tk.vdot(tk.tensor([1j, 2]), tk.tensor([1j, 2]))
    tensor(5.+0.j, dtype=complex64)
    """
    return dot(conj_physical(input), other)


@shape_rule(product_shapes.outer)
@composite(ANY, Public(Form.WITH_OUT, ("ger",)))
def outer(input: Operand, vec2: Operand) -> Tensor[Result]:
    r"""The product of every element of one vector with every element of another.

    .. math:: y_{ij} = \text{input}_i \, \text{vec2}_j

    :param vec2: The second vector.

    >>> tk.outer(tk.tensor([1, 2]), tk.tensor([1.0, 10.0]))
    tensor([[ 1., 10.],
            [ 2., 20.]], dtype=float32)
    """
    _check_ranks("two vectors", (1, 1), input, vec2)
    return mul(unsqueeze(input, 1), vec2)


def _add_product(input: Operand, product: Operand, beta: complex, alpha: complex) -> Operand:
    shape = tuple(product.shape)
    if broadcast_shape([tuple(input.shape), shape]) != shape:
        raise OpError(f"needs an input that broadcasts to {shape}, got shape {shapes_of(input)}")
    _product.device({"input": input, "other": product})  # Refuses a mixture even if beta is 0.
    if isinstance(input.dtype, d.Integer):
        beta, alpha = _truncate_factor("beta", beta), _truncate_factor("alpha", alpha)
    total = product if alpha == 1 else mul(product, alpha) if alpha else product.new_zeros(shape)
    if beta:
        total = add(total, expand(widen(input), shape), alpha=beta)
    return to(total, input.dtype)


def _truncate_factor(name: str, factor: complex) -> int:
    if isinstance(factor, float) and not math.isfinite(factor):
        raise OpError(f"needs a finite {name} for integer tensors, got {factor}")
    return int(factor.real)


@shape_rule(product_shapes.addmm)
@composite(PRODUCT, _ACCUMULATING)
def addmm(
    input: Operand, mat1: Operand, mat2: Operand, *, beta: Weight = 1, alpha: Weight = 1
) -> Tensor[Result]:
    r"""Add the product of two matrices to a tensor.

    .. math:: y = \beta \, \text{input} + \alpha \, (\text{mat1} \, \text{mat2})

    :param input: What to add to. It broadcasts to the product's shape.
    :param mat1: The left factor.
    :param mat2: The right factor.
    :param beta: The multiplier of ``input``. If it is 0, even NaN in ``input`` is ignored.
    :param alpha: The multiplier of the product.

    >>> tk.addmm(tk.tensor([100]), tk.tensor([[1, 2]]), tk.tensor([[3], [4]]), alpha=2)
    tensor([[122]], dtype=int64)
    """
    return _add_product(input, mm(widen(mat1), widen(mat2)), beta, alpha)


@shape_rule(product_shapes.baddbmm)
@composite(PRODUCT, _ACCUMULATING)
def baddbmm(
    input: Operand, batch1: Operand, batch2: Operand, *, beta: Weight = 1, alpha: Weight = 1
) -> Tensor[Result]:
    r"""As :func:`addmm`, for two batches of equally many matrices.

    .. math:: y_n = \beta \, \text{input}_n + \alpha \, (\text{batch1}_n \, \text{batch2}_n)

    :param input: What to add to. It broadcasts to the product's shape.
    :param batch1: The left factors.
    :param batch2: The right factors.
    :param beta: The multiplier of ``input``. If it is 0, even NaN in ``input`` is ignored.
    :param alpha: The multiplier of the product.

    >>> tk.baddbmm(tk.ones(1), tk.ones(2, 1, 3), tk.ones(2, 3, 1)).flatten()
    tensor([4., 4.], dtype=float32)
    """
    return _add_product(input, bmm(widen(batch1), widen(batch2)), beta, alpha)


@shape_rule(product_shapes.addbmm)
@composite(PRODUCT, _ACCUMULATING)
def addbmm(
    input: Operand, batch1: Operand, batch2: Operand, *, beta: Weight = 1, alpha: Weight = 1
) -> Tensor[Result]:
    r"""As :func:`addmm`, with the sum of the products of two batches of equally many matrices.

    .. math:: y = \beta \, \text{input} + \alpha \sum_n \text{batch1}_n \, \text{batch2}_n

    :param input: What to add to. It broadcasts to the product's shape.
    :param batch1: The left factors.
    :param batch2: The right factors.
    :param beta: The multiplier of ``input``. If it is 0, even NaN in ``input`` is ignored.
    :param alpha: The multiplier of the product.

    >>> tk.addbmm(tk.ones(1), tk.ones(2, 1, 3), tk.ones(2, 3, 1))
    tensor([[7.]], dtype=float32)
    """
    _check_ranks("two tensors of 3 dimensions", (3, 3), batch1, batch2)
    if batch1.shape[::2] != batch2.shape[:2]:
        raise OpError(
            f"needs equally many matrices that fit, got shapes {shapes_of(batch1, batch2)}"
        )
    product = matmul(transpose(widen(batch1), 0, 1).flatten(1), widen(batch2).flatten(0, 1))
    return _add_product(input, product, beta, alpha)


@shape_rule(product_shapes.addmv)
@composite(PRODUCT, Public(Form.EVERY | Form.EXACT_TARGET))
def addmv(
    input: Operand, mat: Operand, vec: Operand, *, beta: Weight = 1, alpha: Weight = 1
) -> Tensor[Result]:
    r"""As :func:`addmm`, for a matrix and a vector.

    .. math:: y = \beta \, \text{input} + \alpha \, (\text{mat} \, \text{vec})

    :param input: What to add to. It broadcasts to the product's shape.
    :param mat: The matrix.
    :param vec: The vector.
    :param beta: The multiplier of ``input``. If it is 0, even NaN in ``input`` is ignored.
    :param alpha: The multiplier of the product.

    >>> tk.addmv(tk.tensor([100]), tk.tensor([[1, 2]]), tk.tensor([3, 4]))
    tensor([111], dtype=int64)
    """
    return _add_product(input, mv(widen(mat), widen(vec)), beta, alpha)


@shape_rule(product_shapes.addr)
@composite(ANY, Public(Form.WITH_IN_PLACE), fuses="without gradients")
def addr(
    input: Operand, vec1: Operand, vec2: Operand, *, beta: Factor = 1, alpha: Factor = 1
) -> Tensor[Result]:
    r"""Add the :func:`outer` product of two vectors to a tensor.

    .. math:: y_{ij} = \beta \, \text{input}_{ij} + \alpha \, \text{vec1}_i \, \text{vec2}_j

    :param input: What to add to. It broadcasts to the product's shape.
    :param vec1: The first vector.
    :param vec2: The second vector.
    :param beta: The multiplier of ``input``. If it is 0, even NaN in ``input`` is ignored.
    :param alpha: The multiplier of the product.

    >>> tk.addr(tk.tensor(100), tk.tensor([1, 2]), tk.tensor([3]))
    tensor([[103],
            [106]], dtype=int64)
    """
    dtype = common_in_mode(input, vec1, vec2)
    if dtype is d.bool_:
        beta, alpha = bool(beta), bool(alpha)
    column = mul(widen(to(vec1, dtype)), alpha)
    return _add_product(to(input, dtype), outer(column, widen(to(vec2, dtype))), beta, 1)

"""Powers and exponentials of matrices."""

from __future__ import annotations

from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Operand, Result
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rules import ACCUMULATE, INEXACT, NUMBER
from tensorkit._dtypes.terms import promote
from tensorkit._errors import ArgumentValueError
from tensorkit._kernels import lapack
from tensorkit._ops.creation.conversion import to
from tensorkit._ops.linalg.matrices import inv
from tensorkit._ops.linalg.products import matmul, widen
from tensorkit._ops.linalg.stacks import LINALG, as_square, in_double
from tensorkit._ops.shape.joining import cat
from tensorkit._shapes.rules import factors as factor_shapes
from tensorkit._shapes.rules import matrices as matrix_shapes


@shape_rule(matrix_shapes.square)
@composite(NUMBER, LINALG._replace(name="matrix_power"))
def linalg_matrix_power(input: Operand, n: int) -> Tensor[Result]:
    """A square matrix multiplied by itself, by repeated squaring.

    .. math:: Y = A^n

    :param input: A square matrix, or a batch of them in the last two dimensions.
    :param n: The power. A negative one needs a floating or complex matrix that has an inverse.

    >>> tk.linalg.matrix_power(tk.tensor([[1, 1], [1, 0]]), 10)
    tensor([[89, 55],
            [55, 34]], dtype=int64)
    """
    base = as_square(input)
    if n == 0:
        identity = input.new_ones(input.shape[-1]).diag_embed()
        return input.where(input.new_zeros((), dtype=d.bool_), identity)  # It stays in the graph.
    if n < 0 and isinstance(input.dtype, d.Integer):
        raise ArgumentValueError(f"cannot raise an integer matrix to the power {n}; call .float()")
    result = base = inv(in_double(base)) if n < 0 else base
    for digit in f"{abs(n):b}"[1:]:
        result = matmul(result, result)
        result = matmul(result, base) if digit == "1" else result
    return to(result, input.dtype, copy=result is input)


@shape_rule(matrix_shapes.square)
@composite(NUMBER, Public(Form.WITH_EXACT_OUT))
def matrix_power(input: Operand, n: int) -> Tensor[Result]:
    """The same as :func:`linalg.matrix_power`.

    :param n: The power.

    >>> tk.tensor([[2.0]]).matrix_power(-2)
    tensor([[0.25]], dtype=float32)
    """
    return linalg_matrix_power(input, n)


@structural()
def _exponential(input: Array) -> Array:
    return lapack.exponential(input)


def _derivative_along(input: Operand, direction: Operand) -> Operand:
    """It is a corner of the exponential of a matrix of blocks, and so needs no eigenvectors."""
    size = input.shape[-1]
    # A large direction would call for more squarings than the matrix needs, and each one rounds.
    scale = direction.detach().abs().sum((-2, -1), keepdim=True).clamp_min(1)
    above = cat((input, direction / scale), -1)
    below = cat((input.new_zeros(input.shape), input), -1)
    return _exponential(cat((above, below), -2))[..., :size, size:].mul(scale)


_exponential.derivative(input=lambda grad, input: _derivative_along(input.mH, grad))
_exponential.tangent(input=lambda tangent, input: _derivative_along(input, tangent))
_exponential.batching(lambda input: _exponential(input))


@shape_rule(matrix_shapes.square)
@composite(INEXACT, Public(Form.FUNCTION, module="linalg", name="matrix_exp"))
def linalg_matrix_exp(input: Operand) -> Tensor[Result]:
    r"""The exponential of a square matrix. It is all NaN if an element is not finite.

    .. math:: e^A = \sum_{k=0}^\infty \frac{A^k}{k!}

    :param input: A square matrix, or a batch of them in the last two dimensions.

    >>> tk.linalg.matrix_exp(tk.tensor([[0.0, 2.0], [0.0, 0.0]]))
    tensor([[1., 2.],
            [0., 1.]], dtype=float32)
    """
    return to(_exponential(as_square(input)), input.dtype)


@shape_rule(matrix_shapes.square)
@composite(INEXACT)
def matrix_exp(input: Operand) -> Tensor[Result]:
    """The same as :func:`linalg.matrix_exp`.

    >>> tk.ones(1, 1).matrix_exp()
    tensor([[2.7183]], dtype=float32)
    """
    return linalg_matrix_exp(input)


@shape_rule(factor_shapes.vander)
@composite(ACCUMULATE._replace(each=d.Number), Public(Form.FUNCTION, module="linalg"))
def vander(x: Operand, *, N: int | None = None) -> Tensor[Result]:
    """The Vandermonde matrix: a row of rising powers for each element. Integers give int64.

    .. math:: y_{ij} = x_i^j

    :param x: A vector, or a batch of them in the last dimension.
    :param N: The number of columns, which is at least 2. By default, that of the rows.

    >>> tk.linalg.vander(tk.tensor([2, 3]), N=4)
    tensor([[ 1,  2,  4,  8],
            [ 1,  3,  9, 27]], dtype=int64)
    """
    column = widen(x).reshape((*(x.shape or (1,)), 1))
    count = column.shape[-2] if N is None else N
    if count < 2:
        raise ArgumentValueError(f"needs at least 2 columns, got {count}; pass N=")
    powers = column.expand((*column.shape[:-1], count - 1)).cumprod(-1)
    return to(cat((powers.new_ones(column.shape), powers), -1), promote(x.dtype, d.int64))

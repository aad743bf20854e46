"""Dense layers, look-ups and dropout."""

from __future__ import annotations

import math
from typing import Annotated, overload

import numpy as np

from tensorkit._backends.placement import device_of, positions
from tensorkit._codegen import expressions as e
from tensorkit._core.dims import broadcast_shape
from tensorkit._core.flags import ON_DASK, abandon_tape, grad_mode
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Indices, LongIndices, Mask, Operand, Result
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.pointwise import pointwise
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import shape_rule
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.limits import finfo
from tensorkit._dtypes.rules import ANY, FLOATING, INEXACT
from tensorkit._errors import ArgumentValueError, NotOnDaskError, OpError, OutOfRangeError, warn
from tensorkit._kernels.bilinear import bilinear_form, triple_outer_sums
from tensorkit._kernels.elementwise import full_array
from tensorkit._ops.creation.random import rand_like
from tensorkit._ops.indexing.positions import take_at
from tensorkit._ops.linalg.products import PRODUCT, affine, matmul
from tensorkit._ops.nn.layer_activation import FUNCTIONAL, FUNCTIONAL_WITH_OUT
from tensorkit._ops.nn.window_options import check_rank, corner_of
from tensorkit._ops.precision import to_dtype, to_opmath
from tensorkit._ops.reductions.statistics import vector_norm
from tensorkit._shapes.checks import along, like_input
from tensorkit._shapes.rules import layers as layer_shapes

_FEW_ROWS = 256


@shape_rule(layer_shapes.linear)
@composite(PRODUCT, FUNCTIONAL_WITH_OUT)
def linear(input: Operand, weight: Operand, bias: Operand | None = None) -> Tensor[Result]:
    r"""Map the last dimension through a matrix, and add a bias.

    .. math:: y = x W^\top + b

    :param weight: The matrix, with a row for each feature of the result. A vector leaves the result
        without that dimension.
    :param bias: What to add. It broadcasts to the result.

    >>> tk.nn.functional.linear(tk.tensor([1, 2]), tk.tensor([[1, 1], [0, 3]]), tk.tensor([10, 20]))
    tensor([13, 26], dtype=int64)
    """
    if weight.ndim not in (1, 2) or input.shape[-1:] != weight.shape[-1:]:
        raise OpError(
            "needs an input (..., in) and a weight (out, in), got shapes "
            f"{tuple(input.shape)} and {tuple(weight.shape)}"
        )
    if bias is None:
        return matmul(input, weight.t())
    shape = (*input.shape[:-1], *weight.shape[:-1])
    if broadcast_shape([tuple(bias.shape), shape]) != shape:
        raise OpError(f"needs a bias that broadcasts to {shape}, got shape {tuple(bias.shape)}")
    return to_dtype(affine(to_opmath(input), to_opmath(weight).t(), to_opmath(bias)), input.dtype)


@structural()
def _form(left: Array, right: Array, weight: Array) -> Array:
    return bilinear_form(left, right, weight)


@structural()
def _outer_sums(factors: Array, left: Array, right: Array) -> Array:
    """The transpose of `_form` in `weight`. The two are one another's derivatives."""
    return triple_outer_sums(factors, left, right)


def _in_left(factors: Operand, right: Operand, weight: Operand) -> Operand:
    return _form(factors, right, weight.transpose(-3, -2))


def _in_right(factors: Operand, left: Operand, weight: Operand) -> Operand:
    return _form(factors, left, weight.movedim(-1, -3))


_form.derivative(
    left=lambda grad, right, weight: _in_left(grad, right.conj(), weight.conj()),
    right=lambda grad, left, weight: _in_right(grad, left.conj(), weight.conj()),
    weight=lambda grad, left, right: _outer_sums(grad, left.conj(), right.conj()),
).batching(lambda left, right, weight: _form(left, right, weight))
_outer_sums.derivative(
    factors=lambda grad, left, right: _form(left.conj(), right.conj(), grad),
    left=lambda grad, factors, right: _in_left(factors.conj(), right.conj(), grad),
    right=lambda grad, factors, left: _in_right(factors.conj(), left.conj(), grad),
).batching(lambda factors, left, right: _outer_sums(factors, left, right))


@shape_rule(layer_shapes.bilinear)
@composite(PRODUCT, FUNCTIONAL)
def bilinear(
    input1: Operand, input2: Operand, weight: Operand, bias: Operand | None = None
) -> Tensor[Result]:
    r"""Combine the last dimensions of two tensors through a matrix for each feature of the result.

    .. math:: y_o = a^\top W_o \, b + c_o

    :param input1: The first vectors, of shape ``(..., in1)``.
    :param input2: The second vectors, of shape ``(..., in2)`` with the same leading sizes.
    :param weight: The matrices, of shape ``(out, in1, in2)``.
    :param bias: What to add to each feature of the result.

    >>> tk.nn.functional.bilinear(tk.tensor([1.0, 2.0]), tk.tensor([3.0, 4.0]), tk.eye(2)[None])
    tensor([11.], dtype=float32)
    """
    leading, features = input1.shape[:-1], (*input1.shape[-1:], *input2.shape[-1:])
    if weight.ndim != 3 or weight.shape[1:] != features or input2.shape[:-1] != leading:
        shapes = ", ".join([str(tuple(x.shape)) for x in (input1, input2, weight)])
        raise OpError(
            f"needs inputs (..., in1) and (..., in2) and a weight (out, in1, in2), got {shapes}"
        )
    if bias is not None and bias.shape != weight.shape[:1]:
        raise OpError(f"needs a bias of shape ({len(weight)},), got {tuple(bias.shape)}")
    rows = [to_opmath(x).reshape(math.prod(leading), x.shape[-1]) for x in (input1, input2)]
    result = _form(*rows, to_opmath(weight)).reshape(*leading, len(weight))
    return to_dtype(result if bias is None else result + to_opmath(bias), input1.dtype)


def _check_classes(name: str, indices: Array, count: int) -> None:
    width = indices.itemsize
    # Read as unsigned, a negative index is too large.
    if np.count_nonzero(indices.view(f"u{width}") >= min(count, 1 << 8 * width - 1)):
        index = int(indices.min()) if not 0 <= indices.min() < count else int(indices.max())
        raise OutOfRangeError(f"needs {name} from 0 to {count - 1}, got {index}")


@structural()
def _classes(indices: Array, name: str, count: int) -> Array:
    """The same indices. It refuses any that is negative or not below `count`."""
    _check_classes(name, indices, count)
    return indices


_classes.derivative(indices=None).batching(
    lambda indices, name, count: _classes(indices, name, count)
)
check_classes = _classes


def _shorten_rows(weight: Operand, indices: Operand, max_norm: float, norm_type: float) -> None:
    # A repeated row is written twice alike, which for a few is quicker than finding the repeats.
    used = to_dtype(indices.unique() if indices.numel() > _FEW_ROWS else indices.flatten(), d.int64)
    rows = to_opmath(weight.index_select(0, used))
    lengths = vector_norm(rows, norm_type, (1,), keepdim=True)
    shorter = rows * to_dtype(max_norm / (lengths + 1e-7), rows.dtype)
    weight.index_copy_(0, used, to_dtype(shorter.where(lengths > max_norm, rows), weight.dtype))


def prepare_table(
    input: Operand,
    weight: Operand,
    padding_idx: int | None,
    max_norm: float | None,
    norm_type: float,
) -> None:
    """Check a look-up, and shorten the rows that it uses."""
    if weight.ndim != 2:
        raise OpError(f"needs a matrix for weight, got shape {tuple(weight.shape)}")
    count = len(weight)
    if padding_idx and not -count <= padding_idx < count:
        raise OutOfRangeError(f"needs a padding_idx among {count} rows, got {padding_idx}")
    check_classes(input, "indices", count)
    if max_norm is not None:
        INEXACT.resolve([weight.dtype])
        _shorten_rows(weight.detach(), input, max_norm, norm_type)


@pointwise(INEXACT)
def _sharing_gradient(input: Array, uses: Array) -> Array:
    """A copy of `input`, whose gradient is divided by `uses`, and withheld where that is 0."""
    return input.copy()


_sharing_gradient.derivative(input=lambda grad, uses: (grad / uses).where(uses != 0, 0), uses=None)
_sharing_gradient.tangent(input=lambda tangent: tangent)


def with_gradient_options(
    rows: Operand, indices: Operand, count: int, padding_idx: int | None, by_frequency: bool
) -> Operand:
    """The same rows, for which less of the gradient reaches a table of `count`."""
    uses = indices.new_ones(indices.shape)
    if by_frequency:
        uses = indices.new_zeros((count,)).index_add(0, indices, uses).index_select(0, indices)
    if padding_idx is not None and count:
        uses = uses.masked_fill(indices == padding_idx % count, 0)
    elif not by_frequency:
        return rows
    values = to_opmath(rows)
    return to_dtype(_sharing_gradient(values, to_dtype(uses[:, None], values.dtype)), rows.dtype)


@overload
def embedding(
    input: Indices,
    weight: Operand,
    padding_idx: int | None = None,
    max_norm: None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor[Result]: ...
@overload
def embedding(
    input: Indices,
    weight: Operand,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Annotated[Tensor[Result], INEXACT]: ...
@shape_rule(layer_shapes.embedding)
@composite(ANY, FUNCTIONAL)
def embedding(
    input: Indices,
    weight: Operand,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor[Result]:
    """Look up a row of a table for each index.

    :param input: The indices, in any shape. None may be negative.
    :param weight: The table, a matrix.
    :param padding_idx: A row that gets no gradient. It does not change the result.
    :param max_norm: If given, the rows in use that are longer than this are first scaled down to
        it, in ``weight`` itself.
    :param norm_type: The order of the norm that measures them.
    :param scale_grad_by_freq: Whether a row's gradient is divided by the number of its uses. It
        does not change the result.
    :param sparse: Accepted so that ported code runs. It has no effect.

    >>> tk.nn.functional.embedding(tk.tensor([2, 0]), tk.arange(6.0).reshape(3, 2))
    tensor([[4., 5.],
            [0., 1.]], dtype=float32)
    """
    prepare_table(input, weight, padding_idx, max_norm, norm_type)
    count, width = weight.shape
    indices = input.reshape(-1)
    rows = take_at(weight, (to_dtype(indices, d.int64),))
    if grad_mode.enabled and rows.requires_grad:
        rows = with_gradient_options(rows, indices, count, padding_idx, scale_grad_by_freq)
    return rows.reshape((*input.shape, width))


@structural()
def _one_hot(input: Array, count: int) -> Array:
    _check_classes("classes", input, count)
    device = device_of(input)
    result = full_array((*input.shape, count), input.dtype, device, 0)
    result.reshape(-1)[positions(input.size, device) * count + input.reshape(-1)] = 1
    return result


@structural()
def _one_hot_of_all(input: Array) -> Array:
    return _one_hot.declaration(input, max(int(input.max()), 0) + 1)


_one_hot.derivative(input=None).batching(lambda input, count: _one_hot(input, count))
_one_hot_of_all.derivative(input=None).batching(None)


@shape_rule(layer_shapes.one_hot)
@composite(None, FUNCTIONAL)
def one_hot(input: LongIndices, num_classes: int = -1) -> Tensor[d.Int64]:
    """Turn each class number into a vector that is 1 at that class and 0 elsewhere.

    :param input: The class numbers.
    :param num_classes: The length of the vectors. -1 means one more than the largest class.

    >>> tk.nn.functional.one_hot(tk.tensor([2, 0]))
    tensor([[0, 0, 1],
            [1, 0, 0]], dtype=int64)
    """
    if num_classes == -1 and input.numel():
        return _one_hot_of_all(input)
    if num_classes < 1:
        raise ArgumentValueError(
            f"needs a positive num_classes, or -1 with a tensor with elements, got {num_classes}"
        )
    return _one_hot(input, num_classes)


def check_probability(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise ArgumentValueError(f"needs a probability from 0 to 1 for {name}, got {value}")


@pointwise(FLOATING)
def _kept(input: Array, mask: Mask, share: float) -> Array:
    return input * (mask.astype(input.dtype) / share)


_kept.derivative(input=lambda grad, mask, share: _kept(grad, mask, share)).linear()
_kept.expression(lambda input, mask, share: input * e.where(mask, 1 / share, 0))


def _dropped(input: Operand, p: float, training: bool, inplace: bool, shared: int = 0) -> Operand:
    """One draw serves the last `shared` dimensions."""
    check_probability("p", p)
    if not (training and p and input.numel()):
        return input
    values = to_opmath(input)
    if p == 1:
        result = values * 0  # Nothing is drawn, so `vmap` needs no choice of randomness.
    elif input._key & ON_DASK:
        raise NotOnDaskError("cannot draw for a Dask tensor; call .eval(), or .compute() first")
    else:
        model = corner_of(values, shared) if shared else values
        result = _kept(values, rand_like(model, dtype=values.dtype) >= p, 1 - p)
    return input.copy_(result) if inplace else to_dtype(result, input.dtype)


@shape_rule(like_input)
@composite(FLOATING, FUNCTIONAL)
def dropout(
    input: Operand, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor[Result]:
    """Zero elements at random, and scale the rest by ``1 / (1 - p)`` to keep the expected value.

    :param p: The probability of zeroing each element.
    :param training: If false, the result is ``input`` itself.

    >>> set(tk.nn.functional.dropout(tk.ones(1000), 0.5).tolist()) == {0.0, 2.0}
    True
    """
    return _dropped(input, p, training, inplace)


def _doubt_rank(input: Operand, wanted: str) -> None:
    abandon_tape()  # A plan would not warn again.
    warn(f"dropout by channels is meant for {wanted}, got shape {tuple(input.shape)}")


@shape_rule(layer_shapes.dropout1d)
@composite(FLOATING, FUNCTIONAL)
def dropout1d(
    input: Operand, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor[Result]:
    """Zero whole channels of each signal at random, and scale the rest by ``1 / (1 - p)``.

    :param input: A tensor of shape ``([batch,] channels, length)``.
    :param p: The probability of zeroing each channel.
    :param training: If false, the result is ``input`` itself.

    >>> y = tk.nn.functional.dropout1d(tk.ones(1, 100, 2))
    >>> set(y[0].flatten(1).sum(1).tolist()) == {0.0, 4.0}
    True
    """
    check_rank(input, 1)
    return _dropped(input, p, training, inplace, shared=1)


@shape_rule(like_input)
@composite(FLOATING, FUNCTIONAL)
def dropout2d(
    input: Operand, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor[Result]:
    """Zero whole channels of each image at random, and scale the rest by ``1 / (1 - p)``.

    :param input: A tensor of shape ``(batch, channels, height, width)``.
    :param p: The probability of zeroing each channel.
    :param training: If false, the result is ``input`` itself.

    >>> y = tk.nn.functional.dropout2d(tk.ones(1, 100, 2, 2))
    >>> set(y[0].flatten(1).sum(1).tolist()) == {0.0, 8.0}
    True
    """
    if input.ndim != 4:
        _doubt_rank(input, "(batch, channels, height, width) in dropout2d")
    if input.ndim < 2 and training and 0 < p < 1:
        raise OpError(f"needs a batch and channels, got shape {tuple(input.shape)}")
    return _dropped(input, p, training, inplace, shared=input.ndim - 2)


@shape_rule(like_input)
@composite(FLOATING, FUNCTIONAL)
def dropout3d(
    input: Operand, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor[Result]:
    """Zero whole channels of each volume at random, and scale the rest by ``1 / (1 - p)``.

    :param input: A tensor of shape ``([batch,] channels, depth, height, width)``.
    :param p: The probability of zeroing each channel.
    :param training: If false, the result is ``input`` itself.

    >>> y = tk.nn.functional.dropout3d(tk.ones(1, 100, 2, 2, 2))
    >>> set(y[0].flatten(1).sum(1).tolist()) == {0.0, 16.0}
    True
    """
    if input.ndim not in (4, 5):
        _doubt_rank(input, "([batch,] channels, depth, height, width) in dropout3d")
    return _dropped(input, p, training, inplace, 3 if input.ndim == 5 else input.ndim - 1)


@shape_rule(along)
@composite(FLOATING, FUNCTIONAL)
def gumbel_softmax(
    logits: Operand, tau: float = 1.0, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor[Result]:
    r"""Draw a class at random, as a soft one-hot vector through which gradients pass.

    .. math:: y = \operatorname{softmax}((x - \ln(-\ln u)) / \tau), \quad u \sim U(0, 1)

    :param logits: The log-probabilities of the classes, up to a constant.
    :param tau: The temperature. The lower it is, the nearer the result is to one-hot.
    :param hard: Whether the result is exactly one-hot. It keeps the gradient of the soft one.
    :param eps: Accepted so that ported code runs. It has no effect.

    >>> tk.nn.functional.gumbel_softmax(tk.tensor([-100.0, 100.0]), hard=True)
    tensor([0., 1.], dtype=float32)
    """
    values = to_opmath(logits)
    uniform = rand_like(values, dtype=values.dtype).clamp_min(finfo(values.dtype).tiny)
    soft = ((values - (-uniform.log()).log()) / tau).softmax(dim)
    if hard:
        chosen = soft.new_zeros(soft.shape).scatter(dim, soft.argmax(dim, keepdim=True), 1)
        soft = chosen + (soft - soft.detach())
    return to_dtype(soft, logits.dtype)

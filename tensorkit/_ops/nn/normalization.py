"""Bringing tensors to a standard mean, spread or length."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tensorkit._core.dims import broadcast_shape
from tensorkit._core.flags import DEFERRED, TRACKED, grad_mode
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, ArrayOrScalar, Of, Operand, Result, Shape
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.fused import Kernels, fused
from tensorkit._dispatch.kinds.fusion import as_one_pass
from tensorkit._dispatch.kinds.pointwise import pointwise
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.overrides import overridable
from tensorkit._dispatch.parameters import as_ints
from tensorkit._dispatch.writes import Destination
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.limits import finfo
from tensorkit._dtypes.rule import Rule
from tensorkit._dtypes.rules import FLOATING, INEXACT, TO_FLOAT
from tensorkit._dtypes.terms import COMPLEX_TO_REAL
from tensorkit._errors import ArgumentValueError, OpError, UnsupportedError
from tensorkit._kernels.native import norms
from tensorkit._ops.nn.layer_activation import FUNCTIONAL
from tensorkit._ops.nn.padding import pad
from tensorkit._ops.nn.pooling import avg_pool2d
from tensorkit._ops.precision import common_in_mode, resolve_dtype, to_dtype, to_opmath
from tensorkit._ops.reductions.statistics import scale_and_mean, var, vector_norm
from tensorkit._shapes.checks import along
from tensorkit._shapes.rules import layers as layer_shapes

# The kernels take vectors along the last dimensions, which must have this many elements.
_SHORTEST_RUN = 4
# Of a distance between vectors of any dtype.
LENGTH = Rule(COMPLEX_TO_REAL(TO_FLOAT.result), compute=TO_FLOAT.result)


def _trailing_dims(input: Operand, shape: Shape, **parameters: Operand | None) -> tuple[int, ...]:
    if not shape or input.shape[-len(shape) :] != shape:
        raise ArgumentValueError(
            f"needs the last sizes of shape {tuple(input.shape)} for normalized_shape, got {shape}"
        )
    for name, tensor in parameters.items():
        if tensor is not None and tensor.shape != shape:
            raise OpError(f"needs a {name} of shape {shape}, got {tuple(tensor.shape)}")
    return tuple(range(-len(shape), 0))


@overridable
def in_result_order(input: Operand) -> Operand:
    """Contiguous, so that the result takes any `view`. As in PyTorch, channels last stay so."""
    if input.is_contiguous() or (input.ndim in (4, 5) and input.movedim(1, -1).is_contiguous()):
        return input
    return input.contiguous()


def _is_plain(values: Operand) -> bool:
    """Whether it is contiguous and real, on the CPU, and under no transform but autograd."""
    is_float = values._key & ~(TRACKED | DEFERRED) in (d.float32._index, d.float64._index)
    return is_float and values.is_contiguous()


def _affine(input: Operand, weight: Operand | None, bias: Operand | None) -> Operand:
    if weight is not None:
        input = input * to_dtype(weight, input.dtype)
    return input if bias is None else input + to_dtype(bias, input.dtype)


@fused(Kernels(norms.rows_forward, norms.rows_backward))
def _row_norm(
    input: Operand, weight: Operand | None, bias: Operand | None, eps: float, is_centred: bool
) -> Operand:
    """Along the last dimension."""
    if not is_centred:
        scale = (input.square().mean(-1, keepdim=True) + eps).rsqrt()
        return _affine(input * scale, weight, bias)
    scale, mean = scale_and_mean(input, (-1,), eps)
    return _affine((input - mean) * scale, weight, bias)


def _by_rows(
    values: Operand,
    dims: tuple[int, ...],
    weight: Operand | None,
    bias: Operand | None,
    eps: float,
    is_centred: bool,
) -> Operand:
    """`_row_norm` over the last `dims`."""
    vectors = [None if x is None else to_dtype(x, values.dtype) for x in (weight, bias)]
    if values._key & (DEFERRED | TRACKED) == DEFERRED and len(dims) == 1:
        # Under `tk.compile` it then fuses with what makes them. Gradients do better in the kernel.
        return as_one_pass(_row_norm.declaration, values, *vectors, eps, is_centred)
    vectors = [x if x is None or x.ndim == 1 else x.flatten() for x in vectors]
    shape = math.prod(values.shape[: dims[0]]), math.prod(values.shape[dims[0] :])
    rows = values if values.shape == shape else values.reshape(shape)
    return _row_norm(rows, *vectors, eps, is_centred).view(values.shape)


@fused(Kernels(norms.groups_forward, norms.groups_backward))
def _group_norm(
    input: Operand, weight: Operand | None, bias: Operand | None, eps: float
) -> Operand:
    """Over the last two of four dimensions. `weight` and `bias` are constant along the last."""
    scale, mean = scale_and_mean(input, (2, 3), eps)
    return _affine(input - mean, _affine(scale, weight, None), bias)


def _native_groups(
    values: Operand,
    shape: Shape,
    weight: Operand | None,
    bias: Operand | None,
    eps: float,
    is_turned: bool = False,
) -> tuple[Operand, Operand] | None:
    """`_group_norm` of a view with this shape, and its means and variances, if its kernels suit.

    If it `is_turned`, the groups are the view's third dimension, and span the second.
    """
    if shape[-1] < _SHORTEST_RUN or not values.numel() or not _is_plain(values):
        return None
    view = values.view(shape).transpose(1, 2) if is_turned else values.view(shape)
    affine = [
        None if x is None else to_dtype(x, values.dtype).reshape(view.shape[1], -1, 1)
        for x in (weight, bias)
    ]
    if not _group_norm.is_native(view, *affine, eps):
        return None
    result, statistics = _group_norm.several(view, *affine, eps)
    return (result.transpose(1, 2) if is_turned else result).view(values.shape), statistics.detach()


@shape_rule(layer_shapes.layer_norm)
@composite(FLOATING, FUNCTIONAL)
def layer_norm(
    input: Operand,
    normalized_shape: Shape,
    weight: Of[d.Floating] | None = None,
    bias: Of[d.Floating] | None = None,
    eps: float = 1e-5,
) -> Tensor[Result]:
    r"""Bring the last dimensions to mean 0 and variance 1, then scale and shift them.

    .. math:: y = \frac{x - \bar{x}}{\sqrt{\operatorname{var}(x) + \epsilon}} \, w + b

    :param normalized_shape: The sizes of those dimensions.
    :param weight: The scale, of that shape.
    :param bias: The shift, of that shape.
    :param eps: What to add to the variance, which has no correction.

    >>> tk.nn.functional.layer_norm(tk.tensor([[1.0, 2.0, 6.0]]), (3,))
    tensor([[-0.9258, -0.4629,  1.3887]], dtype=float32)
    """
    dims = _trailing_dims(input, normalized_shape, weight=weight, bias=bias)
    values = to_opmath(input.contiguous())
    if _is_plain(values):
        return to_dtype(_by_rows(values, dims, weight, bias, eps, True), input.dtype)
    scale, mean = scale_and_mean(values, dims, eps)
    return to_dtype(_affine((values - mean) * scale, weight, bias), input.dtype)


@shape_rule(layer_shapes.layer_norm)
@composite(INEXACT, FUNCTIONAL)
def rms_norm(
    input: Operand,
    normalized_shape: Shape,
    weight: Of[d.DType] | None = None,
    eps: float | None = None,
) -> Tensor[Result]:
    r"""Divide the last dimensions by their root mean square, then scale them.

    .. math:: y = \frac{x}{\sqrt{\overline{x^2} + \epsilon}} \, w

    :param normalized_shape: The sizes of those dimensions.
    :param weight: The scale, of that shape.
    :param eps: What to add to the mean square. ``None`` means the precision of float32, or of
        float64 for an input that is as wide.

    >>> tk.nn.functional.rms_norm(tk.tensor([[1.0, 7.0]]), (2,))
    tensor([[0.2, 1.4]], dtype=float32)
    """
    dims = _trailing_dims(input, normalized_shape, weight=weight)
    values = to_opmath(in_result_order(input))
    eps = finfo(values.dtype).eps if eps is None else eps
    if _is_plain(values) and (weight is None or weight.dtype.is_floating_point):
        return to_dtype(_by_rows(values, dims, weight, None, eps, False), input.dtype)
    scale = (values.square().mean(dims, keepdim=True) + eps).rsqrt()
    return to_dtype(_affine(values * scale, weight, None), input.dtype)


@pointwise(FLOATING)
def _shifted(input: Array, mean: Array, scale: Array, bias: ArrayOrScalar) -> Array:
    return (input - mean) * scale + bias


_shifted.expression(_shifted.declaration)
_shifted.derivative(
    input=lambda scale: scale,
    mean=lambda scale: -scale,
    scale=lambda input, mean: input - mean,
    bias=lambda: 1,
)


def _check_channels(input: Operand, **vectors: Operand | None) -> None:
    shape = tuple(input.shape)
    if len(shape) < 2:
        raise ArgumentValueError(f"needs an input of shape (batch, channels, ...), got {shape}")
    for name, vector in vectors.items():
        if vector is not None and vector.numel() != shape[1]:
            raise OpError(
                f"needs a {name} for each of {shape[1]} channels, got shape {tuple(vector.shape)}"
            )


def _update_running(running: Operand, latest: Operand, momentum: float) -> Operand:
    latest = to_opmath(latest, running.dtype).reshape(running.shape)
    return to_opmath(running) * (1 - momentum) + latest * momentum


def _by_channel(
    input: Operand,
    dims: tuple[int, ...],
    running_mean: Operand | None,
    running_var: Operand | None,
    weight: Operand | None,
    bias: Operand | None,
    momentum: float,
    eps: float,
) -> Operand:
    """Normalised by its statistics over `dims`, or with no `dims` by the running ones."""
    vectors = {"running_mean": running_mean, "running_var": running_var}
    _check_channels(input, **vectors, weight=weight, bias=bias)
    running = [vector for vector in vectors.values() if vector is not None]
    if len(running) == 1 or not (running or dims):
        raise ArgumentValueError("needs running_mean and running_var, or in training neither")
    if grad_mode.enabled and any(vector.requires_grad for vector in running):
        raise UnsupportedError("has no derivative in running_mean or running_var; detach() them")
    values = to_opmath(input)

    def as_channels(vector: Operand) -> Operand:
        return to_dtype(vector, values.dtype).reshape(vector.numel(), *[1] * (input.ndim - 2))

    (batch, channels), length = input.shape[:2], math.prod(input.shape[2:])
    shape = (1, batch, channels, length) if 0 in dims else (batch, channels, 1, length)
    if dims and (found := _native_groups(values, shape, weight, bias, eps, 0 in dims)):
        result, statistics = found
    else:
        if dims:
            scale, mean = scale_and_mean(values, dims, eps)
        else:
            mean, variance = map(as_channels, running)
            scale = (variance + eps).rsqrt()
        scale = scale if weight is None else scale * as_channels(weight)
        result = _shifted(values, mean, scale, -0.0 if bias is None else as_channels(bias))
        statistics = None
    if dims and running and input.numel():
        if statistics is None:
            latest = [mean.detach(), var(values.detach(), dims)]
        else:
            count = math.prod([input.shape[dim] for dim in dims])
            latest = [statistics[..., 0], statistics[..., 1] * (count / (count - 1))]
            latest = [to_dtype(each, values.dtype) for each in latest]
        latest = latest if 0 in dims else [each.mean(0) for each in latest]
        updates = [_update_running(*pair, momentum) for pair in zip(running, latest, strict=True)]
        Destination(running, in_place=True).deliver(updates, exact=False)
    return to_dtype(result, input.dtype)


@shape_rule(layer_shapes.batch_norm)
@composite(FLOATING, FUNCTIONAL)
def batch_norm(
    input: Operand,
    running_mean: Of[d.Floating] | None,
    running_var: Of[d.Floating] | None,
    weight: Of[d.Floating] | None = None,
    bias: Of[d.Floating] | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor[Result]:
    r"""Bring each channel, which is dimension 1, to mean 0 and variance 1, then scale and shift it.

    .. math:: y = \frac{x - \mu}{\sqrt{\sigma^2 + \epsilon}} \, w + b

    :param running_mean: The mean of each channel so far. It may be ``None`` in training.
    :param running_var: The variance of each channel so far, likewise.
    :param weight: The scale of each channel.
    :param bias: The shift of each channel.
    :param training: Whether to use the batch's own mean and variance, and to update the running
        ones in place. Only the variance for that update has Bessel's correction.
    :param momentum: The share that this batch gets in the running mean and variance.
    :param eps: What to add to the variance.

    >>> mean, var = tk.zeros(1), tk.ones(1)
    >>> tk.nn.functional.batch_norm(tk.tensor([[1.0], [5.0]]), mean, var, training=True).T
    tensor([[-1.,  1.]], dtype=float32)
    >>> mean, var
    (tensor([0.3], dtype=float32), tensor([1.7], dtype=float32))
    """
    if input.shape == (0,):
        return input.clone()
    _check_channels(input)
    if training and len(input) * math.prod(input.shape[2:]) == 1:
        raise ArgumentValueError(
            f"needs several values in each channel to train, got {tuple(input.shape)}"
        )
    if eps < 0 or (training and eps == 0):
        raise ArgumentValueError(f"needs a positive eps, got {eps}")
    dims = (0, *range(2, input.ndim)) if training else ()
    ordered = in_result_order(input)
    return _by_channel(ordered, dims, running_mean, running_var, weight, bias, momentum, eps)


@shape_rule(layer_shapes.instance_norm)
@composite(FLOATING, FUNCTIONAL)
def instance_norm(
    input: Operand,
    running_mean: Of[d.Floating] | None = None,
    running_var: Of[d.Floating] | None = None,
    weight: Of[d.Floating] | None = None,
    bias: Of[d.Floating] | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor[Result]:
    r"""Bring each channel of each example to mean 0 and variance 1, then scale and shift it.

    .. math:: y = \frac{x - \mu}{\sqrt{\sigma^2 + \epsilon}} \, w + b

    :param input: A tensor of shape ``(batch, channels, ...)``.
    :param running_mean: The mean of each channel so far.
    :param running_var: The variance of each channel so far.
    :param weight: The scale of each channel.
    :param bias: The shift of each channel.
    :param use_input_stats: Whether to use each example's own mean and variance, and to update any
        running ones in place with their averages over the batch.
    :param momentum: The share that this batch gets in the running mean and variance.
    :param eps: What to add to the variance.

    >>> tk.nn.functional.instance_norm(tk.tensor([[[1.0, 5.0], [30.0, 10.0]]])).flatten()
    tensor([-1.,  1.,  1., -1.], dtype=float32)
    """
    if use_input_stats and math.prod(input.shape[2:]) == 1:
        raise ArgumentValueError(
            f"needs several values in each channel of an example, got shape {tuple(input.shape)}"
        )
    dims = tuple(range(2, input.ndim)) if use_input_stats else ()
    ordered = input.contiguous()
    return _by_channel(ordered, dims, running_mean, running_var, weight, bias, momentum, eps)


@shape_rule(layer_shapes.group_norm)
@composite(FLOATING, FUNCTIONAL)
def group_norm(
    input: Operand,
    num_groups: int,
    weight: Of[d.Floating] | None = None,
    bias: Of[d.Floating] | None = None,
    eps: float = 1e-5,
) -> Tensor[Result]:
    r"""Bring each group of an example's channels to mean 0 and variance 1, then scale and shift.

    .. math:: y = \frac{x - \mu}{\sqrt{\sigma^2 + \epsilon}} \, w + b

    :param input: A tensor of shape ``(batch, channels, ...)``.
    :param num_groups: How many groups of neighbouring channels there are.
    :param weight: The scale of each channel.
    :param bias: The shift of each channel.
    :param eps: What to add to the variance, which has no correction.

    >>> tk.nn.functional.group_norm(tk.tensor([[1.0, 5.0, 30.0, 10.0]]), 2)
    tensor([[-1.,  1.,  1., -1.]], dtype=float32)
    """
    _check_channels(input, weight=weight, bias=bias)
    if num_groups < 1 or input.shape[1] % num_groups:
        raise OpError(f"needs num_groups to divide {input.shape[1]} channels, got {num_groups}")
    if input.numel() == num_groups:
        raise ArgumentValueError(f"needs several values in a group, got {tuple(input.shape)}")
    groups = num_groups, input.shape[1] // num_groups
    values = to_opmath(in_result_order(input))
    shape = len(input), *groups, math.prod(input.shape[2:])
    if found := _native_groups(values, shape, weight, bias, eps):
        return to_dtype(found[0], input.dtype)
    values = values.unflatten(1, groups)
    weight, bias = (
        None if x is None else x.reshape(*groups, *[1] * (input.ndim - 2)) for x in (weight, bias)
    )
    scale, mean = scale_and_mean(values, tuple(range(2, values.ndim)), eps)
    result = _affine(values - mean, _affine(scale, weight, None), bias)
    return to_dtype(result.flatten(1, 2), input.dtype)


@shape_rule(layer_shapes.local_response_norm)
@composite(FLOATING, FUNCTIONAL)
def local_response_norm(
    input: Operand, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor[Result]:
    r"""Divide each element by a power of the mean square of the channels around it.

    .. math:: y_c = x_c \left(k + \frac{\alpha}{n} \sum_{j \text{ near } c} x_j^2\right)^{-\beta}

    :param input: A tensor of shape ``(batch, channels, length, ...)``.
    :param size: The number :math:`n` of channels that count.
    :param alpha: The factor of the mean square.
    :param beta: The exponent.
    :param k: What to add before the power.

    >>> tk.nn.functional.local_response_norm(tk.tensor([[[3.0], [4.0]]]), 3, 3.0, 0.5, 0.0).mT
    tensor([[[0.6, 0.8]]], dtype=float32)
    """
    if input.ndim < 3 or size < 1:
        raise ArgumentValueError(
            f"needs at least 3 dimensions and a positive size, got {input.ndim} and {size}"
        )
    if not input.numel():
        return input
    values = to_opmath(input)
    squares = pad(values.square().flatten(2), (0, 0, size // 2, (size - 1) // 2))
    means = avg_pool2d(squares, (size, 1), 1).reshape(input.shape)
    return to_dtype(values / (means * alpha + k) ** beta, input.dtype)


def _unit(input: Operand, p: float, dim: int | Sequence[int], eps: float) -> Operand:
    length = vector_norm(input, p, as_ints("dim", dim), keepdim=True)
    return input / to_dtype(length.clamp_min(eps), input.dtype)


@shape_rule(along)
@composite(INEXACT, Public(Form.FUNCTION | Form.OUT, module="nn.functional"), fuses="always")
def normalize(
    input: Operand, p: float = 2.0, dim: int | Sequence[int] = 1, eps: float = 1e-12
) -> Tensor[Result]:
    r"""Scale vectors to length 1.

    .. math:: y = \frac{x}{\max(\lVert x \rVert_p, \epsilon)}

    :param p: The order of the norm, as for :func:`linalg.vector_norm`.
    :param dim: The dimension or dimensions that a vector lies along.
    :param eps: The least length to divide by.

    >>> tk.nn.functional.normalize(tk.tensor([[3.0, 4.0]]))
    tensor([[0.6, 0.8]], dtype=float32)
    """
    return to_dtype(_unit(to_opmath(input), p, dim, eps), input.dtype)


@shape_rule(layer_shapes.cosine_similarity)
@composite(FLOATING, FUNCTIONAL, fuses="without gradients")
def cosine_similarity(x1: Operand, x2: Operand, dim: int = 1, eps: float = 1e-8) -> Tensor[Result]:
    r"""The cosine of the angle between vectors.

    .. math:: y = \frac{a \cdot b}{\max(\lVert a \rVert, \epsilon) \max(\lVert b \rVert, \epsilon)}

    :param x1: The first vectors.
    :param x2: The second vectors, which broadcast against the first.
    :param dim: The dimension, of the broadcast shape, that a vector lies along.
    :param eps: The least length to divide by.

    >>> tk.nn.functional.cosine_similarity(tk.tensor([[1.0, 0.0]]), tk.tensor([[3.0, 4.0]]))
    tensor([0.6], dtype=float32)
    """
    if eps < 0:
        raise ArgumentValueError(f"needs an eps that is not negative, got {eps}")
    dtype, shape = common_in_mode(x1, x2), broadcast_shape([tuple(x1.shape), tuple(x2.shape)])
    # Scaling before multiplying keeps the product in range.
    first, second = (_unit(to_opmath(x, dtype).expand(shape), 2, dim, eps) for x in (x1, x2))
    return to_dtype((first * second).sum(dim), dtype)


@shape_rule(layer_shapes.pairwise_distance)
@composite(LENGTH, FUNCTIONAL, fuses="without gradients")
def pairwise_distance(
    x1: Operand, x2: Operand, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor[Result]:
    r"""The distance between vectors that lie along the last dimension.

    .. math:: y = \lVert a - b + \epsilon \rVert_p

    :param x1: The first vectors.
    :param x2: The second vectors, which broadcast against the first.
    :param p: The order of the norm, as for :func:`linalg.vector_norm`.
    :param eps: What to add to each difference, so that equal vectors have a gradient.

    >>> tk.nn.functional.pairwise_distance(tk.tensor([[3.0, 4.0]]), tk.zeros(2), eps=0.0)
    tensor([5.], dtype=float32)
    """
    compute, (dtype,) = resolve_dtype(LENGTH, x1, x2)
    differences = to_opmath(x1, compute) - to_opmath(x2, compute) + eps
    return to_dtype(vector_norm(differences, p, (-1,), keepdim), dtype)

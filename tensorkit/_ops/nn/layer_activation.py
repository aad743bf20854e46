"""The activation functions of `nn.functional`."""

from __future__ import annotations

import numpy as np

from tensorkit._backends.routines import select_where
from tensorkit._codegen import expressions as e
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Operand, Out, Result
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.pointwise import pointwise
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.writes import Destination
from tensorkit._dtypes.classes import DType, Number
from tensorkit._dtypes.rules import FLOATING, REAL_NUMBER, TO_FLOAT
from tensorkit._errors import ArgumentValueError, OpError
from tensorkit._ops.pointwise import activation, trigonometric
from tensorkit._ops.precision import to_dtype, to_opmath
from tensorkit._ops.reductions import scan
from tensorkit._shapes.checks import along, like_input
from tensorkit._shapes.rules import layers as layer_shapes

FUNCTIONAL = Public(Form.FUNCTION, module="nn.functional")
FUNCTIONAL_WITH_OUT = FUNCTIONAL._replace(forms=Form.FUNCTION | Form.OUT | Form.EXACT_TARGET)
_ONE_FLOATING = FLOATING._replace(same=True)
_NUMBER_TO_FLOAT = TO_FLOAT._replace(each=Number)
# With these, `selu` keeps a mean of 0 and a variance of 1.
_SELU_ALPHA, _SELU_GAIN = 1.6732632423543772, 1.0507009873554805


def in_place_target(input: Operand, inplace: bool) -> Destination | None:
    return Destination(input, in_place=True) if inplace else None


@shape_rule(like_input)
@composite(REAL_NUMBER, FUNCTIONAL)
def relu(input: Operand, inplace: bool = False) -> Tensor[Result]:
    """The same as :func:`relu`, with the choice to work in place.

    >>> tk.nn.functional.relu(tk.tensor([-2.0, 3.0]))
    tensor([0., 3.], dtype=float32)
    """
    return activation.relu(input, out=in_place_target(input, inplace))


@shape_rule(like_input)
@composite(REAL_NUMBER, FUNCTIONAL, mutates=True)
def relu_(input: Operand) -> Tensor[Result]:
    """The in-place form of :func:`nn.functional.relu`.

    >>> tk.nn.functional.relu_(tk.tensor([-2.0, 3.0]))
    tensor([0., 3.], dtype=float32)
    """
    return relu(input, inplace=True)


@pointwise(FLOATING)
def _leaky_relu(input: Array, slope: float, *, out: Out = None) -> Array:
    if 2**-126 < slope <= 1:  # Many times faster than a choice that cannot be predicted.
        return np.maximum(input, input * slope, out=out)
    return np.where(input > 0, input, input * slope)


_leaky_relu.derivative(input=lambda grad, input, slope: grad.where(input > 0, grad * slope))
_leaky_relu.expression(lambda input, slope: e.where(input > 0, input, input * slope))


@shape_rule(like_input)
@composite(FLOATING, FUNCTIONAL)
def leaky_relu(
    input: Operand, negative_slope: float = 0.01, inplace: bool = False
) -> Tensor[Result]:
    r"""Scale the negative elements down, and keep the rest.

    .. math:: y = \max(x, 0) + a \min(x, 0)

    :param negative_slope: The factor :math:`a`.

    >>> tk.nn.functional.leaky_relu(tk.tensor([-2.0, 3.0]), 0.25)
    tensor([-0.5,  3.0], dtype=float32)
    """
    return _leaky_relu(input, negative_slope, out=in_place_target(input, inplace))


@shape_rule(like_input)
@composite(FLOATING, FUNCTIONAL, mutates=True)
def leaky_relu_(input: Operand, negative_slope: float = 0.01) -> Tensor[Result]:
    """The in-place form of :func:`nn.functional.leaky_relu`.

    :param negative_slope: The factor for negative elements.

    >>> tk.nn.functional.leaky_relu_(tk.tensor([-2.0, 3.0]), 0.25)
    tensor([-0.5,  3.0], dtype=float32)
    """
    return leaky_relu(input, negative_slope, inplace=True)


@pointwise(_ONE_FLOATING)
def _prelu(input: Array, weight: Array) -> Array:
    return np.where(input > 0, input, input * weight)


_prelu.derivative(
    input=lambda grad, input, weight: grad.where(input > 0, grad * weight),
    weight=lambda grad, input: (grad * input).masked_fill(input > 0, 0),
)
_prelu.expression(lambda input, weight: e.where(input > 0, input, input * weight))


@shape_rule(layer_shapes.prelu)
@composite(_ONE_FLOATING, FUNCTIONAL)
def prelu(input: Operand, weight: Operand) -> Tensor[Result]:
    r"""Scale the negative elements by a factor for each channel, which is dimension 1.

    .. math:: y = \max(x, 0) + w \min(x, 0)

    :param weight: One factor for all, or a vector of one for each channel.

    >>> tk.nn.functional.prelu(tk.tensor([[-2.0, -2.0]]), tk.tensor([0.5, 0.25]))
    tensor([[-1.0, -0.5]], dtype=float32)
    """
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.shape not in ((), (1,), (channels,)):
        raise OpError(
            f"needs one weight, or one for each of {channels} channels, got shape "
            f"{tuple(weight.shape)}"
        )
    shape = (weight.numel(), *[1] * (input.ndim - 2)) if input.ndim else ()
    return _prelu(input, weight.reshape(shape))


@pointwise(FLOATING)
def _elu(input: Array, alpha: float, rate: float = 1.0, gain: float = 1.0) -> Array:
    """`rate` scales the exponent, and `gain` the positive side."""
    below = alpha * np.expm1(input if rate == 1 else input * rate)
    return select_where(input < 0, below, input if gain == 1 else input * gain)


def _elu_slope(input: Operand, alpha: float, rate: float, gain: float) -> Operand:
    # This choice keeps an overflow, and so NaN, from the second derivative.
    exponent = input.masked_fill(input > 0, 0)
    exponent = exponent if rate == 1 else exponent * rate
    return (exponent.exp() * (alpha * rate)).masked_fill(input > 0, gain)


_elu.derivative(input=_elu_slope)
_elu.expression(
    lambda input, alpha, rate, gain: e.where(
        input < 0, alpha * e.call("expm1", e.minimum(input, 0) * rate), input * gain
    )
)


@shape_rule(like_input)
@composite(FLOATING, FUNCTIONAL)
def elu(input: Operand, alpha: float = 1.0, inplace: bool = False) -> Tensor[Result]:
    r"""Keep the positive elements, and let the rest level off at ``-alpha``.

    .. math:: y = \max(x, 0) + \alpha \, (e^{\min(x, 0)} - 1)

    :param alpha: How far below zero the result can go.

    >>> tk.nn.functional.elu(tk.tensor([-1.0, 2.0]))
    tensor([-0.6321,  2.0000], dtype=float32)
    """
    return _elu(input, alpha, out=in_place_target(input, inplace))


@shape_rule(like_input)
@composite(FLOATING, FUNCTIONAL, mutates=True)
def elu_(input: Operand, alpha: float = 1.0) -> Tensor[Result]:
    """The in-place form of :func:`nn.functional.elu`.

    :param alpha: How far below zero the result can go.

    >>> tk.nn.functional.elu_(tk.tensor([-1.0, 2.0]))
    tensor([-0.6321,  2.0000], dtype=float32)
    """
    return elu(input, alpha, inplace=True)


@shape_rule(like_input)
@composite(FLOATING, FUNCTIONAL)
def celu(input: Operand, alpha: float = 1.0, inplace: bool = False) -> Tensor[Result]:
    r"""A form of :func:`nn.functional.elu` whose slope is continuous for every ``alpha``.

    .. math:: y = \max(x, 0) + \alpha \, (e^{\min(x, 0) / \alpha} - 1)

    :param alpha: How far below zero the result can go.

    >>> tk.nn.functional.celu(tk.tensor([-1.0, 2.0]), 0.5)
    tensor([-0.4323,  2.0000], dtype=float32)
    """
    if alpha == 0:
        raise ArgumentValueError("needs an alpha other than 0")
    return _elu(input, alpha, 1 / alpha, out=in_place_target(input, inplace))


@shape_rule(like_input)
@composite(FLOATING, FUNCTIONAL, mutates=True)
def celu_(input: Operand, alpha: float = 1.0) -> Tensor[Result]:
    """The in-place form of :func:`nn.functional.celu`.

    :param alpha: How far below zero the result can go.

    >>> tk.nn.functional.celu_(tk.tensor([-1.0, 2.0]), 0.5)
    tensor([-0.4323,  2.0000], dtype=float32)
    """
    return celu(input, alpha, inplace=True)


@shape_rule(like_input)
@composite(FLOATING, FUNCTIONAL)
def selu(input: Operand, inplace: bool = False) -> Tensor[Result]:
    r"""A multiple of :func:`nn.functional.elu` that keeps a mean of 0 and a variance of 1.

    .. math:: y = 1.0507 \left(\max(x, 0) + 1.6733 \, (e^{\min(x, 0)} - 1)\right)

    >>> tk.nn.functional.selu(tk.tensor([-1.0, 1.0]))
    tensor([-1.1113,  1.0507], dtype=float32)
    """
    target = in_place_target(input, inplace)
    return _elu(input, _SELU_ALPHA * _SELU_GAIN, 1.0, _SELU_GAIN, out=target)


@shape_rule(like_input)
@composite(FLOATING, FUNCTIONAL, mutates=True)
def selu_(input: Operand) -> Tensor[Result]:
    """The in-place form of :func:`nn.functional.selu`.

    >>> tk.nn.functional.selu_(tk.tensor([-1.0, 1.0]))
    tensor([-1.1113,  1.0507], dtype=float32)
    """
    return selu(input, inplace=True)


@pointwise(FLOATING)
def _mish(input: Array, *, out: Out = None) -> Array:
    growth = np.exp(np.minimum(input, 20))  # By then the gate has rounded to 1.
    odds = growth * (growth + 2)
    return np.multiply(input, odds / (odds + 2), out=out)


def _mish_slope(input: Operand) -> Operand:
    gate = softplus(input).tanh()
    return gate + input * input.sigmoid() * (1 - gate.square())


def _mish_of_element(input: e.Expr) -> e.Expr:
    growth = e.call("exp", e.minimum(input, 20))
    odds = growth * (growth + 2)
    return input * (odds / (odds + 2))


_mish.derivative(input=_mish_slope)
_mish.expression(_mish_of_element)


@shape_rule(like_input)
@composite(FLOATING, FUNCTIONAL)
def mish(input: Operand, inplace: bool = False) -> Tensor[Result]:
    r"""Weight each element by the :func:`tanh` of its own :func:`nn.functional.softplus`.

    .. math:: y = x \tanh \ln (1 + e^x)

    >>> tk.nn.functional.mish(tk.tensor([-1.0, 1.0]))
    tensor([-0.3034,  0.8651], dtype=float32)
    """
    return _mish(input, out=in_place_target(input, inplace))


@pointwise(TO_FLOAT)
def _softsign(input: Array, *, out: Out = None) -> Array:
    """For real tensors."""
    return np.divide(input, np.absolute(input) + 1, out=out)


_softsign.derivative(input=lambda result: (1 - result.abs()).square())
_softsign.expression(lambda input: input / (abs(input) + 1))


@shape_rule(like_input)
@composite(_NUMBER_TO_FLOAT, FUNCTIONAL)
def softsign(input: Operand) -> Tensor[Result]:
    r"""Squeeze the real line between -1 and 1, more slowly than :func:`tanh` does.

    .. math:: y = \frac{x}{1 + |x|}

    >>> tk.nn.functional.softsign(tk.tensor([-1.0, 3.0]))
    tensor([-0.50,  0.75], dtype=float32)
    """
    if not input.dtype.is_complex:
        return _softsign(input)
    values = to_opmath(input)
    return to_dtype(values / (values.abs() + 1), input.dtype)


@pointwise(_NUMBER_TO_FLOAT, FUNCTIONAL)
def tanhshrink(input: Array, *, out: Out = None) -> Array:
    r"""What is left of each element after its :func:`tanh` is taken away.

    .. math:: y = x - \tanh x

    >>> tk.nn.functional.tanhshrink(tk.tensor([0.0, 1.0]))
    tensor([0.0000, 0.2384], dtype=float32)
    """
    return np.subtract(input, np.tanh(input), out=out)


tanhshrink.derivative(input=lambda input: input.tanh().square())
tanhshrink.expression(lambda input: input - e.call("tanh", input))


@shape_rule(layer_shapes.glu)
@composite(FLOATING, FUNCTIONAL)
def glu(input: Operand, dim: int = -1) -> Tensor[Result]:
    r"""Cut a dimension in two, and gate the first half by the :func:`sigmoid` of the second.

    .. math:: y = a \, \sigma(b)

    >>> tk.nn.functional.glu(tk.tensor([4.0, 6.0, 0.0, 100.0]))
    tensor([2., 6.], dtype=float32)
    """
    if input.ndim == 0 or input.size(dim) % 2:
        raise OpError(f"needs an even size in dimension {dim}, got shape {tuple(input.shape)}")
    values, gates = to_opmath(input).split([input.size(dim) // 2] * 2, dim)
    return to_dtype(values * gates.sigmoid(), input.dtype)


@pointwise(FLOATING, FUNCTIONAL_WITH_OUT)
def softplus(input: Array, beta: float = 1.0, threshold: float = 20.0) -> Array:
    r"""A smooth form of :func:`relu` that is always positive.

    .. math:: y = \frac{1}{\beta} \ln (1 + e^{\beta x})

    :param beta: How sharp the bend is.
    :param threshold: Where :math:`\beta x` is above this, the result is :math:`x` itself.

    >>> tk.nn.functional.softplus(tk.tensor([0.0, 100.0]))
    tensor([  0.6931, 100.0000], dtype=float32)
    """
    if beta == 1:
        return np.where(input > threshold, input, np.log1p(np.exp(input)))
    scaled = input * beta
    return np.where(scaled > threshold, input, np.log1p(np.exp(scaled)) / beta)


def _softplus_slope(input: Operand, beta: float, threshold: float) -> Operand:
    scaled = input * beta
    return activation.sigmoid(scaled).masked_fill(scaled > threshold, 1)


softplus.derivative(input=_softplus_slope)
softplus.expression(
    lambda input, beta, threshold: e.where(
        input * beta > threshold, input, e.call("log1p", e.call("exp", input * beta)) / beta
    )
)


@pointwise(FLOATING, FUNCTIONAL_WITH_OUT)
def logsigmoid(input: Array, *, out: Out = None) -> Array:
    r"""The logarithm of :func:`sigmoid`, accurate at both ends.

    .. math:: y = -\ln (1 + e^{-x})

    >>> tk.nn.functional.logsigmoid(tk.tensor([-200.0, 0.0]))
    tensor([-200.0000,   -0.6931], dtype=float32)
    """
    return np.subtract(np.minimum(input, 0), np.log1p(np.exp(-np.absolute(input))), out=out)


logsigmoid.derivative(input=lambda input: (-input).sigmoid())
logsigmoid.expression(
    lambda input: e.minimum(input, 0) - e.call("log1p", e.call("exp", -abs(input)))
)


@shape_rule(like_input)
@composite(TO_FLOAT, FUNCTIONAL)
def sigmoid(input: Operand) -> Tensor[Result]:
    """The same as :func:`sigmoid`.

    >>> tk.nn.functional.sigmoid(tk.tensor([0.0]))
    tensor([0.5], dtype=float32)
    """
    return activation.sigmoid(input)


@shape_rule(like_input)
@composite(TO_FLOAT, FUNCTIONAL)
def tanh(input: Operand) -> Tensor[Result]:
    """The same as :func:`tanh`.

    >>> tk.nn.functional.tanh(tk.tensor([1.0]))
    tensor([0.7616], dtype=float32)
    """
    return trigonometric.tanh(input)


def _class_dim(input: Operand, dim: int | None) -> int:
    return int(input.ndim not in (0, 1, 3)) if dim is None else dim


@shape_rule(along)
@composite(scan.softmax.rule, FUNCTIONAL)
def softmax(
    input: Operand, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor[Result]:
    """The same as :func:`softmax`, with a default for the dimension.

    :param dim: The dimension to work along. ``None`` means 0 at ranks 0, 1 and 3, and otherwise 1.
    :param _stacklevel: Accepted so that ported code runs. It has no effect.

    >>> tk.nn.functional.softmax(tk.tensor([[1.0, 1.0]]), dim=1)
    tensor([[0.5, 0.5]], dtype=float32)
    """
    return scan.softmax(input, _class_dim(input, dim), dtype)


@shape_rule(along)
@composite(scan.log_softmax.rule, FUNCTIONAL)
def log_softmax(
    input: Operand, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor[Result]:
    """The same as :func:`log_softmax`, with a default for the dimension.

    :param dim: The dimension to work along. ``None`` means 0 at ranks 0, 1 and 3, and otherwise 1.
    :param _stacklevel: Accepted so that ported code runs. It has no effect.

    >>> tk.nn.functional.log_softmax(tk.tensor([[1.0, 1.0]]), dim=1)
    tensor([[-0.6931, -0.6931]], dtype=float32)
    """
    return scan.log_softmax(input, _class_dim(input, dim), dtype)


@shape_rule(along)
@composite(scan.softmax.rule, FUNCTIONAL)
def softmin(
    input: Operand, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor[Result]:
    r"""The :func:`softmax` of the negated elements, which weights the smallest most.

    .. math:: y_i = \frac{e^{-x_i}}{\sum_j e^{-x_j}}

    :param dim: The dimension to work along. ``None`` means 0 at ranks 0, 1 and 3, and otherwise 1.
    :param _stacklevel: Accepted so that ported code runs. It has no effect.

    >>> tk.nn.functional.softmin(tk.tensor([0.0, 1.0]), dim=0)
    tensor([0.7311, 0.2689], dtype=float32)
    """
    return softmax(-to_dtype(input, dtype or input.dtype), dim)

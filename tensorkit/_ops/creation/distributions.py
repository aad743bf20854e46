"""Drawing from distributions that have parameters."""

from __future__ import annotations

import math
from typing import Annotated, overload

from tensorkit._backends import sampling
from tensorkit._backends.arrays import on_host, storage_of, upcast_half
from tensorkit._backends.devices import CPU, DeviceLike
from tensorkit._backends.placement import to_device, working_on
from tensorkit._core.dims import broadcast_shape
from tensorkit._core.flags import BATCHED
from tensorkit._core.record import dense_array
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Operand, Result, Shape
from tensorkit._dispatch.draws import Wanted, draw_sample, for_each_example
from tensorkit._dispatch.generator import Generator
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_float
from tensorkit._dispatch.plans.launch import launch
from tensorkit._dispatch.writes import Destination
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType, Floating, Real
from tensorkit._dtypes.limits import finfo
from tensorkit._dtypes.rule import COMMON, Rule
from tensorkit._dtypes.rules import FLOATING, INEXACT, REAL
from tensorkit._errors import ArgumentTypeError, ArgumentValueError, DeviceError, OpError
from tensorkit._ops.creation.random import FRACTIONS, factory_request
from tensorkit._shapes.checks import like_input
from tensorkit._shapes.rules import creation as creation_shapes

_METHOD = Public(Form.METHOD)


def _like(tensor: Operand) -> Wanted:
    return Wanted(tuple(tensor.shape), tensor.dtype, tensor.device)


def _joint_shape(first: Operand, second: Operand) -> tuple[int, ...]:
    if first.device is not second.device:
        raise DeviceError(
            f"needs tensors on one device, got {first.device} and {second.device}; "
            "move one with .to()"
        )
    return broadcast_shape([tuple(first.shape), tuple(second.shape)])


def _check_ends(low: float, high: float, name: str, most: float) -> None:
    if not 0 <= low <= high <= most:
        allowed = "of at least 0" if most == math.inf else f"from 0 to {most}"
        raise ArgumentValueError(f"needs {name} {allowed}, got {high if 0 <= low <= most else low}")


def _check_elements(array: Array, name: str, most: float) -> None:
    if array.size:
        array = upcast_half(array)
        if on_host(array):  # A search starts much sooner than a reduction.
            _check_ends(array.item(array.argmin()), array.item(array.argmax()), name, most)
        else:
            low, high = (to_device(end, CPU).item() for end in (array.min(), array.max()))
            _check_ends(low, high, name, most)


def check_parameter(value: object, name: str, most: float = math.inf) -> Array | float:
    """A parameter, as a number or an array, if it lies from 0 to `most`."""
    if isinstance(value, Tensor):
        array = dense_array(value, "")
        with working_on(value.device):
            launch(_check_elements, array, name, most)
        return array
    number = as_float(name, value)
    _check_ends(number, number, name, most)
    return number


@shape_rule(like_input)
@composite(INEXACT, _METHOD, mutates=True)
def uniform_(
    input: Operand, from_: float = 0, to: float = 1, *, generator: Generator | None = None
) -> Tensor[Result]:
    """Fill the tensor with uniform random numbers. A complex number gets two.

    :param from_: The smallest value.
    :param to: The upper end, which is left out.

    >>> tk.empty(3).uniform_(2, 3).floor()
    tensor([2., 2., 2.], dtype=float32)
    """
    largest = finfo(input.dtype).max
    if not -largest <= from_ <= to <= largest or to - from_ > largest:
        raise ArgumentValueError(
            f"needs a rising range whose ends and width {input.dtype._name} can hold, "
            f"got {from_} to {to}"
        )
    sampler = sampling.uniform(from_, to, storage_of(input.dtype))
    return draw_sample(sampler, _like(input), generator, Destination(input, True))


def _normal(mean: float, std: object, dtype: DType) -> sampling.Sampler:
    # PyTorch gives a real mean to both parts of a complex number.
    return sampling.normal(
        complex(mean, mean) if dtype.is_complex else mean, check_parameter(std, "std")
    )


@shape_rule(like_input)
@composite(INEXACT, _METHOD, mutates=True)
def normal_(
    input: Operand, mean: float = 0, std: float = 1, *, generator: Generator | None = None
) -> Tensor[Result]:
    """Fill the tensor with normal random numbers.

    :param mean: The mean, which both parts of a complex number have.
    :param std: The standard deviation.

    >>> tk.empty(10000).normal_(5, 2).mean().round()
    tensor(5., dtype=float32)
    """
    return draw_sample(
        _normal(mean, std, input.dtype), _like(input), generator, Destination(input, True)
    )


@overload
def normal(
    mean: Operand, std: float | Tensor[Real] = 1.0, *, generator: Generator | None = None
) -> Annotated[Tensor[Result], INEXACT]: ...
@overload
def normal(
    mean: float, std: Operand, *, generator: Generator | None = None
) -> Annotated[Tensor[Result], FLOATING]: ...
@overload
def normal(
    mean: float,
    std: float,
    size: Shape,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Annotated[Tensor[Result], FRACTIONS]: ...
@shape_rule(creation_shapes.normal)
@composite(None, Public(Form.FUNCTION | Form.OUT | Form.EXACT_TARGET))
def normal(
    mean: Operand | float,
    std: Operand | float = 1.0,
    size: Shape | None = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    out: Destination | None = None,
) -> Tensor[Result]:
    r"""Normal random numbers, whose parameters may differ by element.

    .. math:: y \sim \mathcal{N}(\text{mean}, \text{std}^2)

    :param mean: The mean. If it is a tensor, the result has its dtype.
    :param std: The standard deviation. A tensor broadcasts against ``mean``.
    :param size: The shape of the result, when both parameters are numbers.

    >>> tk.normal(tk.tensor([10.0, 20.0]), 0.01).round()
    tensor([10., 20.], dtype=float32)
    """
    model = mean if isinstance(mean, Tensor) else std
    if isinstance(model, Tensor):
        if any(option is not None for option in (size, dtype, device)):
            raise ArgumentTypeError("takes size, dtype and device only with two numbers")
        (INEXACT if model is mean else FLOATING).resolve([model.dtype])
        wanted = _like(model)
    elif size is None:
        raise ArgumentTypeError("needs a tensor for mean or std, or else a size")
    else:
        wanted = factory_request(size, FRACTIONS.resolve([], dtype).compute, device, out)
    if not isinstance(mean, Tensor):
        return draw_sample(
            _normal(as_float("mean", mean), std, wanted.dtype), wanted, generator, out
        )
    if isinstance(std, Tensor):
        REAL.resolve([std.dtype])
        wanted = wanted._replace(shape=_joint_shape(mean, std))
    sampler = sampling.normal(dense_array(mean, ""), check_parameter(std, "std"))
    return draw_sample(sampler, wanted, generator, out)


@overload
def bernoulli(
    input: Operand, *, generator: Generator | None = None
) -> Annotated[Tensor[Result], FLOATING]: ...
@overload
def bernoulli(
    input: Operand, p: float, *, generator: Generator | None = None
) -> Annotated[Tensor[Result], REAL]: ...
@shape_rule(like_input)
@composite(REAL, Public(Form.WITH_EXACT_OUT))
def bernoulli(
    input: Operand,
    p: float | None = None,
    *,
    generator: Generator | None = None,
    out: Destination | None = None,
) -> Tensor[Result]:
    """Random ones and zeros. Each element of ``input`` is the chance of a one in its place.

    :param p: One chance for every element. ``input`` then gives only the shape and dtype.

    >>> tk.bernoulli(tk.tensor([0.0, 1.0]))
    tensor([0., 1.], dtype=float32)
    """
    if p is None:
        FLOATING.resolve([input.dtype])
    chance = check_parameter(input if p is None else p, "probabilities", 1)
    return draw_sample(sampling.bernoulli(chance), _like(input), generator, out)


@shape_rule(creation_shapes.filled_from)
@composite(REAL, _METHOD, mutates=True)
def bernoulli_(
    input: Operand, p: float | Tensor[Floating] = 0.5, *, generator: Generator | None = None
) -> Tensor[Result]:
    """Fill the tensor with random ones and zeros.

    :param p: The chance of a one: a number, or a floating tensor that broadcasts to this one.

    >>> tk.empty(2, dtype=tk.bool).bernoulli_(tk.tensor([0.0, 1.0]))
    tensor([False,  True], dtype=bool)
    """
    wanted = _like(input)
    if isinstance(p, Tensor):
        FLOATING.resolve([p.dtype])
        wanted = wanted._replace(shape=_joint_shape(input, p))
    sampler = sampling.bernoulli(check_parameter(p, "probabilities", 1))
    return draw_sample(sampler, wanted, generator, Destination(input, True))


@shape_rule(like_input)
@composite(FLOATING, Public(Form.FUNCTION))
def poisson(input: Operand, generator: Generator | None = None) -> Tensor[Result]:
    r"""Random counts. Each element of ``input`` is the mean of the count in its place.

    .. math:: P(y = k) = \frac{x^k e^{-x}}{k!}

    >>> tk.poisson(tk.full((10000,), 3.0)).mean().round()
    tensor(3., dtype=float32)
    """
    if input._key & BATCHED:
        return for_each_example(lambda rates: poisson(rates, generator), input)
    return draw_sample(sampling.poisson(check_parameter(input, "rates")), _like(input), generator)


@shape_rule(creation_shapes.multinomial)
@composite(Rule(d.int64, compute=COMMON, common=d.Floating), Public(Form.WITH_EXACT_OUT))
def multinomial(
    input: Operand,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
    out: Destination | None = None,
) -> Tensor[Result]:
    """Random positions in a vector of weights, or in each row of a matrix of them.

    :param input: The weights. They need not add up to 1.
    :param num_samples: How many positions to draw from each row.
    :param replacement: Whether a position may be drawn again. If not, those of weight 0 come last.

    >>> tk.multinomial(tk.tensor([0.0, 5.0, 0.0]), 2, replacement=True)
    tensor([1, 1], dtype=int64)
    """
    if input.ndim not in (1, 2) or not input.shape[-1]:
        raise OpError(f"needs a vector or rows of weights, got shape {tuple(input.shape)}")
    *rows, count = input.shape
    if num_samples < 1:
        raise ArgumentValueError(f"needs at least 1 for num_samples, got {num_samples}")
    if num_samples > count and not replacement:
        raise ArgumentValueError(f"cannot draw {num_samples} of {count} without replacement")
    if input._key & BATCHED and out is None:

        def draw(whole: Operand) -> Operand:
            found = multinomial(whole.flatten(0, -2), num_samples, replacement, generator=generator)
            return found.view(*whole.shape[:-1], num_samples)

        return for_each_example(draw, input)
    weights, largest = check_parameter(input, "weights"), input.amax(-1)
    if not ((largest > 0) & largest.isfinite()).all():
        raise ArgumentValueError("needs finite weights, and one above 0 in each row")
    wanted = Wanted((*rows, num_samples), d.int64, input.device)
    return draw_sample(
        sampling.categories(weights, num_samples, replacement), wanted, generator, out
    )


@shape_rule(like_input)
@composite(FLOATING, _METHOD, mutates=True)
def exponential_(
    input: Operand, lambd: float = 1, *, generator: Generator | None = None
) -> Tensor[Result]:
    r"""Fill the tensor with exponential random numbers.

    .. math:: p(y) = \lambda e^{-\lambda y}

    :param lambd: The rate, which is 1 over the mean.

    >>> tk.empty(10000).exponential_(0.25).mean().round()
    tensor(4., dtype=float32)
    """
    if not lambd > 0:
        raise ArgumentValueError(f"needs a positive rate, got {lambd}")
    sampler = sampling.exponential(lambd)
    return draw_sample(sampler, _like(input), generator, Destination(input, True))


@shape_rule(like_input)
@composite(FLOATING, _METHOD, mutates=True)
def log_normal_(
    input: Operand, mean: float = 1, std: float = 2, *, generator: Generator | None = None
) -> Tensor[Result]:
    r"""Fill the tensor with random numbers whose logarithms are normal.

    .. math:: \log y \sim \mathcal{N}(\text{mean}, \text{std}^2)

    :param mean: The mean of the logarithms.
    :param std: Their standard deviation.

    >>> tk.empty(10000).log_normal_(5).log().mean().round()
    tensor(5., dtype=float32)
    """
    if not std > 0:
        raise ArgumentValueError(f"needs a positive std, got {std}")
    sampler = sampling.log_normal(mean, std)
    return draw_sample(sampler, _like(input), generator, Destination(input, True))

"""Making random tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import overload

from tensorkit._backends import sampling
from tensorkit._backends.arrays import storage_of
from tensorkit._backends.devices import DeviceLike
from tensorkit._backends.placement import resolve_device
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Operand, Result, Shape, Sizes
from tensorkit._dispatch.draws import Wanted, draw_sample
from tensorkit._dispatch.generator import Generator
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_int, as_ints, wrong_type
from tensorkit._dispatch.writes import Destination
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.limits import finfo, iinfo
from tensorkit._dtypes.rule import Rule
from tensorkit._dtypes.rules import INEXACT, REAL
from tensorkit._errors import ArgumentTypeError, ArgumentValueError
from tensorkit._ops.creation.basics import copy_
from tensorkit._ops.creation.factories import empty_like
from tensorkit._shapes.checks import like_input
from tensorkit._shapes.rules import creation as creation_shapes

_FUNCTION = Public(Form.FUNCTION)
_FACTORY = Public(Form.FUNCTION | Form.OUT)
FRACTIONS = Rule(d.float32, requested=d.Inexact)
_FRACTIONS_LIKE = INEXACT._replace(cure="pass dtype= or call .float()")


def factory_request(
    size: Shape, dtype: DType, device: DeviceLike | None, out: Destination | None
) -> Wanted:
    """What a factory is asked for. `out` stands for a device that is not given."""
    if device is None and out is not None:
        device = out.tensors(1)[0].device
    return Wanted(size, dtype, resolve_device(device))


def _fractions(dtype: DType) -> sampling.Sampler:
    return sampling.uniform(0, 1, storage_of(dtype))


def _like(
    input: Operand,
    sampler: sampling.Sampler,
    generator: Generator | None,
    dtype: DType | None,
    device: DeviceLike | None,
) -> Tensor[Result]:
    place = input.device if device is None else resolve_device(device)
    result = draw_sample(
        sampler, Wanted(tuple(input.shape), dtype or input.dtype, place), generator
    )
    if input.is_contiguous():
        return result
    return copy_(empty_like(input, dtype=dtype, device=place), result)


@shape_rule(creation_shapes.of_size)
@composite(FRACTIONS, _FACTORY)
def rand(
    size: Sizes,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    out: Destination | None = None,
) -> Tensor[Result]:
    """Uniform random numbers from 0 up to but not including 1, in half precision too.

    >>> tk.rand(1000, dtype=tk.bfloat16).max() < 1
    tensor(True, dtype=bool)
    """
    wanted = factory_request(size, dtype or d.float32, device, out)
    return draw_sample(_fractions(wanted.dtype), wanted, generator, out)


@shape_rule(like_input)
@composite(_FRACTIONS_LIKE, _FUNCTION)
def rand_like(
    input: Operand,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor[Result]:
    """As :func:`rand`, with the shape, layout, dtype and device of a tensor.

    >>> tk.rand_like(tk.zeros(2, 3)).shape
    tensorkit.Size([2, 3])
    """
    return _like(input, _fractions(dtype or input.dtype), generator, dtype, device)


@shape_rule(creation_shapes.of_size)
@composite(FRACTIONS, _FACTORY)
def randn(
    size: Sizes,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    out: Destination | None = None,
) -> Tensor[Result]:
    """Normal random numbers of mean 0 and variance 1, which a complex number's parts share.

    >>> tk.randn(100, 100).var().round()
    tensor(1., dtype=float32)
    """
    wanted = factory_request(size, dtype or d.float32, device, out)
    return draw_sample(sampling.normal(0, 1), wanted, generator, out)


@shape_rule(like_input)
@composite(_FRACTIONS_LIKE, _FUNCTION)
def randn_like(
    input: Operand,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor[Result]:
    """As :func:`randn`, with the shape, layout, dtype and device of a tensor.

    >>> tk.randn_like(tk.zeros(2, dtype=tk.float16)).dtype
    tensorkit.float16
    """
    return _like(input, sampling.normal(0, 1), generator, dtype, device)


def _limits(dtype: DType) -> tuple[int, int]:
    if isinstance(dtype, d.Integer):
        return iinfo(dtype).min, iinfo(dtype).max
    if isinstance(dtype, d.Inexact):
        return int(finfo(dtype).min), int(finfo(dtype).max)
    return 0, 1


def _digits(dtype: DType) -> int:
    """How many binary digits of an integer the dtype keeps."""
    return 1 - int(math.log2(finfo(dtype).eps)) if isinstance(dtype, d.Inexact) else 64


def _rounded_down(number: int, dtype: DType) -> int:
    lost = max(number.bit_length() - _digits(dtype), 0)
    return number >> lost << lost


def _integers(first: object, second: object, dtype: DType) -> sampling.Sampler:
    """The range's ends are those of the two that are given; one alone is the upper end."""
    if first is None and second is None:
        raise ArgumentTypeError("needs the argument high")
    low = 0 if first is None or second is None else as_int("low", first)
    high = as_int("high", first if second is None else second)
    return _integers_between(low, high, dtype)


def _integers_between(low: int, high: int, dtype: DType) -> sampling.Sampler:
    if low >= high:
        raise ArgumentValueError(f"needs low below high, got {low} and {high}")
    smallest, largest = _limits(dtype)
    # A floating dtype could round a draw out of the range, so the ends move in to values it holds.
    least, most = -_rounded_down(-low, dtype), _rounded_down(high - 1, dtype)
    if low < smallest or high - 1 > largest or least > most:
        raise ArgumentValueError(f"cannot hold integers from {low} to {high - 1} in {dtype._name}")
    return sampling.integers(low, high, least, most)


@overload
def randint(
    high: int,
    size: Shape,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor[Result]: ...
@overload
def randint(
    low: int,
    high: int,
    size: Shape,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor[Result]: ...
@shape_rule(creation_shapes.randint)  # type: ignore[misc]  # `high` moves.
@composite(Rule(d.int64, requested=d.Real), _FACTORY)
def randint(
    low: int | None = None,
    high: object = None,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    out: Destination | None = None,
) -> Tensor[Result]:
    """Uniform random integers from ``low`` up to but not including ``high``.

    :param low: The smallest value. It may be left out, and is then 0.
    :param high: One more than the largest value.
    :param size: The shape of the result.

    >>> tk.randint(3, 4, (2,))
    tensor([3, 3], dtype=int64)
    """
    shape, high = (high, None) if size is None else (size, high)
    if not isinstance(shape, tuple | list):
        raise wrong_type("size", "a tuple of ints", shape)
    wanted = factory_request(as_ints("size", shape), dtype or d.int64, device, out)
    return draw_sample(_integers(low, high, wanted.dtype), wanted, generator, out)


@overload
def randint_like(
    input: Operand,
    high: int,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor[Result]: ...
@overload
def randint_like(
    input: Operand,
    low: int,
    high: int,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor[Result]: ...
@shape_rule(like_input)  # type: ignore[misc]  # `high` moves.
@composite(REAL, _FUNCTION)
def randint_like(
    input: Operand,
    low: int | None = None,
    high: int | None = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor[Result]:
    """As :func:`randint`, with the shape, layout, dtype and device of a tensor.

    :param low: The smallest value. It may be left out, and is then 0.
    :param high: One more than the largest value.

    >>> tk.randint_like(tk.zeros(2), 3, 4)
    tensor([3., 3.], dtype=float32)
    """
    return _like(input, _integers(low, high, dtype or input.dtype), generator, dtype, device)


@shape_rule(creation_shapes.vector)
@composite(Rule(d.int64, requested=d.RealNumber), _FACTORY)
def randperm(
    n: int,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    out: Destination | None = None,
) -> Tensor[Result]:
    """The integers from 0 up to but not including ``n``, in random order.

    :param n: How many there are. The dtype must hold each exactly.

    >>> tk.randperm(4).unique()
    tensor([0, 1, 2, 3], dtype=int64)
    """
    dtype = dtype or d.int64
    if n - 1 > min(_limits(dtype)[1], 2 ** _digits(dtype)):
        raise ArgumentValueError(f"cannot hold every integer up to {n - 1} in {dtype._name}")
    return draw_sample(
        sampling.PERMUTATION, factory_request((n,), dtype, device, out), generator, out
    )


@overload
def random_(
    input: Operand, to: int = ..., *, generator: Generator | None = None
) -> Tensor[Result]: ...
@overload
def random_(
    input: Operand, from_: int, to: int | None, *, generator: Generator | None = None
) -> Tensor[Result]: ...
@shape_rule(like_input)  # type: ignore[misc]  # `to` moves.
@composite(REAL, Public(Form.METHOD), mutates=True)
def random_(
    input: Operand,
    from_: int | None = None,
    to: object = ...,
    *,
    generator: Generator | None = None,
) -> Tensor[Result]:
    """Fill the tensor with uniform random integers from ``from_`` up to but not including ``to``.

    :param from_: The smallest value. It may be left out, and is then 0.
    :param to: One more than the largest value. If it is left out or ``None``, the values go as far
        as the dtype holds every integer.

    >>> tk.empty(2).random_(3, 4)
    tensor([3., 3.], dtype=float32)
    """
    low, high = (0, from_) if to is ... else (from_ or 0, to)
    most = min(_limits(input.dtype)[1], 2 ** _digits(input.dtype))
    sampler = _integers_between(low, most + 1 if high is None else as_int("to", high), input.dtype)
    wanted = Wanted(tuple(input.shape), input.dtype, input.device)
    return draw_sample(sampler, wanted, generator, Destination(input, True))

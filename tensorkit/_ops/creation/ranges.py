"""Evenly spaced values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorkit._backends import placement
from tensorkit._backends.arrays import storage_of
from tensorkit._backends.cpu.native import can_run
from tensorkit._backends.devices import CPU, DeviceLike
from tensorkit._backends.placement import resolve_device, working_on
from tensorkit._backends.scalars import converter
from tensorkit._core.tensor import Tensor, wrap
from tensorkit._dispatch.annotations import (
    Array,
    Result,
    Value,
)
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.loops import WORTH_A_LOOP
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_float
from tensorkit._dispatch.plans.launch import launch
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.rule import COMMON, Rule
from tensorkit._dtypes.rules import TO_FLOAT
from tensorkit._dtypes.terms import BOOL_TO_INT64
from tensorkit._errors import ArgumentTypeError, ArgumentValueError
from tensorkit._kernels.elementwise import map_elements
from tensorkit._kernels.native.ranges import fill_line
from tensorkit._shapes.rules import creation as creation_shapes

_FACTORY = Public(Form.FUNCTION | Form.OUT)
_NATIVE_FLOATS = (d.float32, d.float64)
_SPACED = TO_FLOAT._replace(requested=d.Number, stores_scalars=True)


class _Line(NamedTuple):
    start: Any
    gap: Any
    length: int
    # If it is given, each half counts from its own end, so that both ends are exact.
    end: Any = None

    def at(self, positions: Array) -> Array:
        forward = self.start + self.gap * positions
        if self.end is None:
            return forward
        backward = self.end - self.gap * (self.length - 1 - positions)
        return np.where(positions < max(self.length // 2, 1), forward, backward)

    def is_native(self, dtype: DType) -> bool:
        """Whether the native kernel computes it as `at` does."""
        is_exact = isinstance(self.gap, int)
        if isinstance(self.gap, complex) or bool in (type(self.start), type(self.gap)):
            return False
        if is_exact and not isinstance(self.start, int):
            return abs(self.gap) * self.length < 2**53 and dtype in _NATIVE_FLOATS
        return dtype in _NATIVE_FLOATS or (is_exact and isinstance(dtype, d.Integer))


def _sequence(
    line: _Line, dtype: DType | None, device: DeviceLike | None, base: float | None = None
) -> Tensor[Any]:
    """The points of a line, or `base` to their power. They are computed in 64 bits."""
    assert dtype is not None
    place, shape, storage = resolve_device(device), (line.length,), storage_of(dtype)

    def values(pieces: Sequence[Array], out: Array | None) -> Array:
        return line.at(pieces[0]) if base is None else np.power(base, line.at(pieces[0]))

    def kernel() -> Array:
        is_large = place is CPU and line.length >= WORTH_A_LOOP and base is None
        if not (is_large and line.is_native(dtype) and can_run()):
            return map_elements(values, [placement.positions(*shape, place)], shape, storage, place)
        result = placement.empty(shape, storage, place)
        start, gap, end = line.start, line.gap, line.end
        if not (isinstance(start, int) and isinstance(gap, int)):
            start, gap, end = float(start), float(gap), None if end is None else float(end)
        elif dtype in _NATIVE_FLOATS and abs(start) + abs(gap) * line.length < 2**53:
            start, gap = float(start), float(gap)  # As exact, and quicker to convert.
        fill_line(0.2 * line.length, result, start, gap, end)
        return result

    with working_on(place):
        return wrap(launch(kernel))


@shape_rule(creation_shapes.arange)
@composite(Rule(BOOL_TO_INT64(COMMON), each=d.Real, requested=d.RealNumber), _FACTORY)
def arange(
    start: Value | None = None,
    end: Value | None = None,
    step: Value = 1,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor[Result]:
    r"""Values a fixed step apart, up to an end that is left out. One argument is the end.

    The dtype is int64 if all three are integers, and otherwise float32.

    .. math:: y_i = \text{start} + i \cdot \text{step}

    :param start: The first value. By default, 0.
    :param end: Where to stop.
    :param step: The gap between values. It may be negative.

    >>> tk.arange(1, 2.5, 0.5)
    tensor([1.0, 1.5, 2.0], dtype=float32)
    """
    if end is None:
        start, end = 0, start
    if end is None:
        raise ArgumentTypeError("needs the argument end")
    first, last, gap = (start or 0).real, end.real, step.real
    if not all(isinstance(n, int) or math.isfinite(n) for n in (first, last, gap)):
        raise ArgumentValueError(f"needs finite numbers, got {first}, {last} and {gap}")
    if dtype is d.int64:
        first, last, gap = int(first), int(last), int(gap)
    for number in (first, last, gap):
        converter(d.int64 if isinstance(number, int) else d.float64, "fit")(number)
    if gap == 0 or (last - first) * gap < 0:
        raise ArgumentValueError(f"cannot get from {first} to {last} in steps of {gap}")
    if all(isinstance(n, int) for n in (first, last, gap)):
        count = int(-((first - last) // gap))
    else:
        count = math.ceil(min((last - first) / gap, 2.0**64))
    if isinstance(dtype, d.Integer):
        first, gap = (int(converter(d.int64, "fit")(number)) for number in (first, gap))
    return _sequence(_Line(first, gap, count), dtype, device)


def _line(start: complex, end: complex, steps: int, dtype: DType | None) -> _Line:
    if steps < 0:
        raise ArgumentValueError(f"needs a number of steps that is not negative, got {steps}")
    if isinstance(dtype, d.Integer):
        start, end = (int(converter(dtype, "fit")(value)) for value in (start, end))
    else:
        start, end = (as_float("an end", n) if isinstance(n, int) else n for n in (start, end))
    return _Line(start, (end - start) / max(steps - 1, 1), steps, end)


@shape_rule(creation_shapes.spaced)
@composite(_SPACED, _FACTORY)
def linspace(
    start: Value,
    end: Value,
    steps: int,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor[Result]:
    r"""A given number of evenly spaced values, with both ends included.

    .. math:: y_i = \text{start} + i \cdot \frac{\text{end} - \text{start}}{\text{steps} - 1}

    :param start: The first value.
    :param end: The last value.
    :param steps: The number of values.

    >>> tk.linspace(0, 1, 5)
    tensor([0.00, 0.25, 0.50, 0.75, 1.00], dtype=float32)
    """
    return _sequence(_line(start, end, steps, dtype), dtype, device)


@shape_rule(creation_shapes.spaced)
@composite(_SPACED, _FACTORY)
def logspace(
    start: Value,
    end: Value,
    steps: int,
    base: float = 10.0,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor[Result]:
    r"""Powers whose exponents are evenly spaced, as :func:`linspace` gives them.

    .. math:: y = \text{base}^{\operatorname{linspace}(\text{start}, \text{end}, \text{steps})}

    :param start: The first exponent.
    :param end: The last exponent.
    :param steps: The number of values.
    :param base: The number to raise.

    >>> tk.logspace(0, 3, 4, base=2)
    tensor([1., 2., 4., 8.], dtype=float32)
    """
    line = _line(start, end, steps, dtype)
    if steps >= WORTH_A_LOOP and dtype in _NATIVE_FLOATS:
        return (float(base) ** _sequence(line, d.float64, device)).to(dtype)
    return _sequence(line, dtype, device, base)

"""Windows that taper a signal before a transform."""

from __future__ import annotations

import math
from collections.abc import Callable

from tensorkit._backends.devices import DeviceLike
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Operand, Result
from tensorkit._dispatch.kinds.chained import chained
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dtypes.classes import DType, Floating, float32, float64
from tensorkit._dtypes.rule import Rule
from tensorkit._errors import ArgumentValueError
from tensorkit._ops.creation.conversion import to
from tensorkit._ops.creation.ranges import arange
from tensorkit._ops.pointwise.bessel import i0e
from tensorkit._shapes.rules import creation as creation_shapes

_WINDOW = Rule(float32, requested=Floating)
_FUNCTION = Public(Form.FUNCTION)


@chained
def _cosines(
    places: Operand, span: int, level: float, first: float, second: float, dtype: DType
) -> Operand:
    angles = 2 * math.pi * (places / span)
    ripple = level + second * (2 * angles).cos() if second else level
    return to(ripple - first * angles.cos(), dtype)


@chained
def _triangle(places: Operand, span: int, dtype: DType) -> Operand:
    return to(1 - (2 * places / span - 1).abs(), dtype)


def _bell(places: Operand, span: int, peak: float, dtype: DType) -> Operand:
    turns = places / span
    heights = 2 * peak * (turns * (1 - turns)).sqrt()
    ratios = i0e(heights) / i0e(heights.new_full((), peak))  # Scaled, so that neither overflows.
    return to(ratios * (heights - peak).exp(), dtype)


def _window(
    formula: Callable[..., Operand],
    length: int,
    periodic: bool,
    dtype: DType | None,
    device: DeviceLike | None,
    **numbers: float,
) -> Operand:
    if length < 0:
        raise ArgumentValueError(f"needs a length that is not negative, got {length}")
    places, dtype = arange(length, dtype=float64, device=device), dtype or float32
    if length == 1:
        return places.new_ones(1, dtype=dtype)
    return formula(places=places, span=max(length - (not periodic), 1), dtype=dtype, **numbers)


@shape_rule(creation_shapes.vector)
@composite(_WINDOW, _FUNCTION)
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor[Result]:
    r"""A raised cosine whose ends stay above zero. A window of one point is 1.

    .. math:: y_i = \alpha - \beta \cos \frac{2 \pi i}{N}

    :param window_length: The number of points.
    :param periodic: If true, :math:`N` is the length, which suits a transform. If false, it is one
        less, which makes the window symmetric.
    :param alpha: The constant term.
    :param beta: The height of the cosine.

    >>> tk.hamming_window(4)
    tensor([0.08, 0.54, 1.00, 0.54], dtype=float32)
    """
    terms = {"level": alpha, "first": beta, "second": 0.0}
    return _window(_cosines, window_length, periodic, dtype, device, **terms)


@shape_rule(creation_shapes.vector)
@composite(_WINDOW, _FUNCTION)
def hann_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor[Result]:
    r"""A raised cosine that starts at zero. A window of one point is 1.

    .. math:: y_i = \frac{1}{2} - \frac{1}{2} \cos \frac{2 \pi i}{N}

    :param window_length: The number of points.
    :param periodic: As for :func:`hamming_window`.

    >>> tk.hann_window(4)
    tensor([0.0, 0.5, 1.0, 0.5], dtype=float32)
    """
    return hamming_window(window_length, periodic, 0.5, 0.5, dtype=dtype, device=device)


@shape_rule(creation_shapes.vector)
@composite(_WINDOW, _FUNCTION)
def bartlett_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor[Result]:
    r"""A triangle that starts at zero. A window of one point is 1.

    .. math:: y_i = 1 - \left| \frac{2i}{N} - 1 \right|

    :param window_length: The number of points.
    :param periodic: As for :func:`hamming_window`.

    >>> tk.bartlett_window(4)
    tensor([0.0, 0.5, 1.0, 0.5], dtype=float32)
    """
    return _window(_triangle, window_length, periodic, dtype, device)


@shape_rule(creation_shapes.vector)
@composite(_WINDOW, _FUNCTION)
def blackman_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor[Result]:
    r"""A sum of two cosines, with lower side lobes than one has. A window of one point is 1.

    .. math:: y_i = 0.42 - 0.5 \cos \frac{2 \pi i}{N} + 0.08 \cos \frac{4 \pi i}{N}

    :param window_length: The number of points.
    :param periodic: As for :func:`hamming_window`.

    >>> tk.blackman_window(4)[1:]
    tensor([0.34, 1.00, 0.34], dtype=float32)
    """
    terms = {"level": 0.42, "first": 0.5, "second": 0.08}
    return _window(_cosines, window_length, periodic, dtype, device, **terms)


@shape_rule(creation_shapes.vector)
@composite(_WINDOW, _FUNCTION)
def kaiser_window(
    window_length: int,
    periodic: bool = True,
    beta: float = 12.0,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor[Result]:
    r"""A bell whose width can be traded for lower side lobes. A window of one point is 1.

    .. math:: y_i = I_0\left(\beta \sqrt{1 - (2i / N - 1)^2}\right) / I_0(\beta)

    :param window_length: The number of points.
    :param periodic: As for :func:`hamming_window`.
    :param beta: The larger it is, the narrower the bell. 0 gives ones.

    >>> tk.kaiser_window(3, periodic=False, beta=2.0)
    tensor([0.4387, 1.0000, 0.4387], dtype=float32)
    """
    return _window(_bell, window_length, periodic, dtype, device, peak=abs(beta))

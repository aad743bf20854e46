"""Windows that taper a signal before a transform."""

from __future__ import annotations

import math

from tensorkit._backends.devices import DeviceLike
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Operand, Result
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


def _turns(length: int, periodic: bool, device: DeviceLike | None) -> Operand:
    """How far through the window each point is, from 0 to 1."""
    if length < 0:
        raise ArgumentValueError(f"needs a length that is not negative, got {length}")
    return arange(length, dtype=float64, device=device).div(max(length - (not periodic), 1))


def _finished(values: Operand, dtype: DType | None) -> Operand:
    return to(values.new_ones(1) if len(values) == 1 else values, dtype or float32)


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
    turns = _turns(window_length, periodic, device)
    return _finished(alpha - beta * (2 * math.pi * turns).cos(), dtype)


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
    return _finished(1 - (2 * _turns(window_length, periodic, device) - 1).abs(), dtype)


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
    angles = 2 * math.pi * _turns(window_length, periodic, device)
    return _finished(0.42 + 0.08 * (2 * angles).cos() - 0.5 * angles.cos(), dtype)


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
    turns, peak = _turns(window_length, periodic, device), abs(beta)
    heights = 2 * peak * (turns * (1 - turns)).sqrt()
    ratios = i0e(heights) / i0e(heights.new_full((), peak))  # Scaled, so that neither overflows.
    return _finished(ratios * (heights - peak).exp(), dtype)

"""Windows that taper a signal before a transform."""

from __future__ import annotations

import math

from tensorkit._backends.devices import DeviceLike
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Result
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dtypes.classes import DType, Floating, float32, float64
from tensorkit._dtypes.rule import Rule
from tensorkit._errors import ArgumentValueError
from tensorkit._ops.creation.conversion import to
from tensorkit._ops.creation.factories import ones
from tensorkit._ops.creation.ranges import arange
from tensorkit._shapes.rules import creation as creation_shapes

_WINDOW = Rule(float32, requested=Floating)
_FUNCTION = Public(Form.FUNCTION)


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
    if window_length < 0:
        raise ArgumentValueError(f"needs a length that is not negative, got {window_length}")
    if window_length < 2:
        return ones((window_length,), dtype=dtype, device=device)
    step = 2 * math.pi / (window_length if periodic else window_length - 1)
    angles = arange(window_length, dtype=float64, device=device) * step
    return to(alpha - beta * angles.cos(), dtype or float32)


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

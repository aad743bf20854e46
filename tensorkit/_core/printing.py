"""The text of a tensor."""

from __future__ import annotations

import math
import numbers
from typing import Any, Literal, NamedTuple

import numpy as np

from tensorkit._backends.arrays import Array, quiet, span, upcast_half
from tensorkit._backends.devices import CPU, Device
from tensorkit._backends.placement import to_device, working_on
from tensorkit._backends.registry import backend_of
from tensorkit._dtypes.classes import AnyDType
from tensorkit._errors import ArgumentTypeError, ArgumentValueError


class _Options(NamedTuple):
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 88
    sci_mode: bool | None = None


_PROFILES = {
    "default": _Options(),
    "short": _Options(precision=2, edgeitems=2),
    "full": _Options(threshold=math.inf),
}
_options = _PROFILES["default"]


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: Literal["default", "short", "full"] | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Choose how tensors print. What is left out stays as it was, except for ``sci_mode``.

    :param precision: The most digits after the point, at first 4.
    :param threshold: The most elements that print in full, at first 1000.
    :param edgeitems: How many items a summary shows at each end of a dimension, at first 3.
    :param linewidth: The longest line, at first 88.
    :param profile: A set of all these to start from.
    :param sci_mode: Whether to write exponents. With ``None`` the values decide.

    >>> tk.set_printoptions(precision=2)
    >>> tk.tensor([1 / 3])
    tensor([0.33], dtype=float32)
    >>> tk.set_printoptions(profile="default")
    """
    global _options
    if profile is not None and profile not in _PROFILES:
        raise ArgumentValueError(
            f"needs one of {tuple(_PROFILES)} for profile, got {profile!r}", "set_printoptions"
        )
    given: dict[str, Any] = {"sci_mode": sci_mode}
    for name, value in zip(
        _Options._fields, (precision, threshold, edgeitems, linewidth), strict=False
    ):
        if value is None:
            continue
        if not isinstance(value, numbers.Real if name == "threshold" else numbers.Integral):
            raise ArgumentTypeError(f"needs an int for {name}, got {value!r}", "set_printoptions")
        if not value >= (least := int(name == "edgeitems")):
            raise ArgumentValueError(
                f"needs at least {least} for {name}, got {value}", "set_printoptions"
            )
        given[name] = value
    _options = (_options if profile is None else _PROFILES[profile])._replace(**given)


def _edges(array: Array) -> Array:
    """What a summary shows, with one spare element between the ends for it to leave out."""
    edge = _options.edgeitems
    for axis, length in enumerate(array.shape):
        if length > 2 * edge + 1:
            ends = span(array, axis, 0, edge + 1), span(array, axis, -edge, None)
            array = np.concatenate(ends, axis)
    return array


def _fixed_notation(shown: Array) -> Any:
    """NumPy's `formatter` for `sci_mode`, or None where it may choose the notation."""
    if _options.sci_mode is None or shown.dtype.kind not in "fc":
        return None
    style = f".{_options.precision}{'e' if _options.sci_mode else 'f'}"
    width = max([len(format(value, style)) for value in shown.flat], default=0)
    return {"all": lambda value: format(value, style).rjust(width)}


def _format_array(shown: Array, summarised: bool) -> str:
    magnitudes = np.abs(shown[shown != 0])
    return np.array2string(
        shown,
        max_line_width=_options.linewidth,
        precision=_options.precision,
        formatter=_fixed_notation(shown),
        suppress_small=not (magnitudes < 1e-4).any(),
        separator=", ",
        prefix="tensor(",
        floatmode="maxprec_equal",
        threshold=0 if summarised else shown.size,
        edgeitems=_options.edgeitems,
    )


def describe(array: Array, dtype: AnyDType, device: Device) -> str:
    if placeholder := backend_of(array).placeholder(array):
        return f"tensor({placeholder}, size={array.shape}, dtype={dtype._name})"
    summarised = array.size > _options.threshold
    with working_on(device):
        shown = upcast_half(to_device(_edges(array) if summarised else array, CPU))
    text = quiet().run(_format_array, shown, summarised)
    details = [text]
    if summarised or (array.size == 0 and array.ndim > 1):
        details.append(f"size={array.shape}")
    if device is not CPU:
        details.append(f"device='{device}'")
    return f"tensor({', '.join(details)}, dtype={dtype._name})"

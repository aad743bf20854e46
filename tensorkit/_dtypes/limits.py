"""The numeric limits of each dtype."""

from __future__ import annotations

import math

from tensorkit._dtypes import classes as d
from tensorkit._dtypes.defaults import from_python_type
from tensorkit._dtypes.terms import COMPLEX_TO_REAL
from tensorkit._errors import ArgumentTypeError

# Stored fraction bits and the largest exponent.
_FORMATS: dict[d.AnyDType, tuple[int, int]] = {
    d.float8_e4m3fn: (3, 7),
    d.float8_e5m2: (2, 15),
    d.float16: (10, 15),
    d.bfloat16: (7, 127),
    d.float32: (23, 127),
    d.float64: (52, 1023),
}


class finfo:
    """The limits of a floating dtype, or of a complex dtype's parts.

    Its attributes are ``bits``, ``eps``, ``max``, ``min``, ``resolution``, ``smallest_normal``
    (also ``tiny``) and ``dtype``.

    >>> tk.finfo(tk.float16).max
    65504.0
    """

    def __init__(self, type: d.Inexact | d.Float8 = d.float32) -> None:
        type = from_python_type(type)
        if not isinstance(type, d.Inexact | d.Float8):
            raise ArgumentTypeError(
                f"needs a floating or complex dtype, got {type!r}; use iinfo for integers", "finfo"
            )
        real = COMPLEX_TO_REAL.compute(type)
        fraction_bits, largest_exponent = _FORMATS[real]
        self.dtype: str = real._name
        self.bits: int = 8 * real.itemsize
        self.eps: float = math.ldexp(1, -fraction_bits)
        self.max: float = math.ldexp(2 - self.eps, largest_exponent)
        if type is d.float8_e4m3fn:  # Its top exponent has numbers too, and only one NaN.
            self.max = math.ldexp(2 - 2 * self.eps, largest_exponent + 1)
        self.min: float = -self.max
        self.smallest_normal: float = math.ldexp(1, 1 - largest_exponent)
        self.tiny: float = self.smallest_normal
        self.resolution: float = float(f"1e-{int(fraction_bits * math.log10(2))}")

    def __repr__(self) -> str:
        return f"finfo(min={self.min:g}, max={self.max:g}, eps={self.eps:g}, dtype={self.dtype})"


class iinfo:
    """The limits of an integer dtype: ``bits``, ``max``, ``min`` and ``dtype``.

    >>> tk.iinfo(tk.int8)
    iinfo(min=-128, max=127, dtype=int8)
    """

    def __init__(self, type: d.Integer | d.WideUnsigned) -> None:
        type = from_python_type(type)
        if not isinstance(type, d.Integer | d.WideUnsigned):
            raise ArgumentTypeError(
                f"needs an integer dtype, got {type!r}; use finfo for floating dtypes", "iinfo"
            )
        self.dtype: str = type._name
        self.bits: int = 8 * type.itemsize
        self.min: int = -(1 << self.bits - 1) if type.is_signed else 0
        self.max: int = self.min + (1 << self.bits) - 1

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"

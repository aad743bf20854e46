"""Conversions of the storage dtypes, which a loop sees only as the integers of their bits."""

from __future__ import annotations

import math

from tensorkit._codegen.expressions import Expr, Inexpressible, bits, cast, is_nan, minimum, where
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType

_CARRIERS: dict[int, DType] = {1: d.int8, 2: d.int16, 4: d.int32, 8: d.int64}
# Bits of fraction, the exponent's bias, the size that all larger ones round to, and NaN's bits.
_FORMATS = {"float8_e4m3fn": (3, 7, 448.0, 0x7F), "float8_e5m2": (2, 15, 65536.0, 0x7E)}


def carrier_of(dtype: DType) -> DType:
    return _CARRIERS[dtype.itemsize] if dtype in d.STORAGE else dtype


def _decoded(raw: Expr, dtype: DType) -> Expr:
    if not dtype.is_floating_point:
        if dtype.itemsize == 8:
            raise Inexpressible
        return cast(raw, _CARRIERS[2 * dtype.itemsize]) & (1 << raw.width) - 1
    fraction, bias, largest, _ = _FORMATS[dtype._name]
    wide = cast(raw, d.int32)
    size = wide & 0x7F
    normal = bits((size << 23 - fraction) + (127 - bias << 23), d.float32)
    subnormal = cast(size, d.float32) * 2.0 ** (1 - bias - fraction)
    value = where(size < 1 << fraction, subnormal, normal)
    value = where(normal > largest, math.nan, where(normal.eq(65536.0), math.inf, value))
    return where(wide < 0, -value, value)


def _encoded(x: Expr, dtype: DType) -> Expr:
    if not dtype.is_floating_point:
        return cast(x, carrier_of(dtype))
    fraction, bias, largest, nan = _FORMATS[dtype._name]
    single, dropped = cast(x, d.float32), 23 - fraction
    size = minimum(abs(single), largest)
    raw = bits(size, d.int32)
    nearest_even = raw + ((1 << dropped - 1) - 1) + ((raw >> dropped) & 1)
    normal = (nearest_even >> dropped) - (127 - bias << fraction)
    # The sum's last place is worth the smallest subnormal, so the addition does the rounding.
    subnormal = bits(size + 2.0 ** (1 - bias + dropped), d.int32) & 0xFF
    code = where(is_nan(single), nan, where(size < 2.0 ** (1 - bias), subnormal, normal))
    return cast(code | ((bits(single, d.int32) >> 24) & 0x80), d.int8)


def converted(x: Expr, source: DType, target: DType) -> Expr:
    """As `cast`, from the carrier of one dtype to that of another."""
    value = _decoded(x, source) if source in d.STORAGE else x
    return _encoded(value, target) if target in d.STORAGE else cast(value, target)

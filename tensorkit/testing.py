"""Assertions for tests, with the names of `torch.testing`."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import tensorkit as tk
from tensorkit._errors import ArgumentTypeError, ArgumentValueError
from tensorkit._errors import explain_missing_names as _explain_missing_names

__all__ = ["assert_close"]

# The relative and the absolute tolerance. Other dtypes must be equal.
_TOLERANCES: dict[tk.DType, tuple[float, float]] = {
    tk.float16: (1e-3, 1e-5),
    tk.bfloat16: (1.6e-2, 1e-5),
    tk.float32: (1.3e-6, 1e-5),
    tk.float64: (1e-7, 1e-7),
    tk.complex32: (1e-3, 1e-5),
    tk.complex64: (1.3e-6, 1e-5),
    tk.complex128: (1e-7, 1e-7),
}
_TRUTHS = (bool, np.bool_)


def assert_close(
    actual: object,
    expected: object,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    r"""Raise ``AssertionError`` unless two tensors agree in shape, dtype, device and values.

    It also compares numbers and NumPy arrays, and goes through sequences and mappings.

    .. math:: |a - e| \le \mathrm{atol} + \mathrm{rtol} \, |e|

    :param actual: What was computed.
    :param expected: What it should be.
    :param allow_subclasses: Whether one's class may be a subclass of the other's.
    :param rtol: The relative tolerance. Give both tolerances or neither. By default it is 1e-3 for
        float16, 1.6e-2 for bfloat16, 1.3e-6 for float32, 1e-7 for float64 and 0 for integers.
    :param atol: The absolute tolerance. By default it is 1e-7 for float64, 1e-5 for the other
        floating dtypes and 0 for integers.
    :param equal_nan: Whether NaN equals NaN.
    :param check_device: Whether the devices must be the same.
    :param check_dtype: Whether the dtypes must be the same.
    :param check_layout: Whether both must be dense, or both jagged.
    :param check_stride: Whether the strides must be the same.
    :param msg: The error's message, or a function that makes it from ours.

    >>> tk.testing.assert_close(tk.ones(2) + 1e-7, tk.ones(2))
    """
    if (rtol is None) != (atol is None):
        raise ArgumentValueError("needs both rtol and atol, or neither", "assert_close")
    tolerances = None if rtol is None or atol is None else (rtol, atol)
    checked = {"device": check_device, "layout": check_layout, "dtype": check_dtype}
    attributes = [name for name, is_checked in checked.items() if is_checked]
    for path, found, wanted in _pairs(actual, expected, ""):
        if isinstance(found, _Mismatch):
            problem: str | None = str(found)
        else:
            found, wanted, own = _as_tensors(found, wanted, allow_subclasses, attributes)
            problem = _difference(found, wanted, own, check_stride, tolerances, equal_nan)
        if problem is not None:
            problem += f"\n\nThe failure occurred for item {path}" * bool(path)
            raise AssertionError(problem if msg is None else msg(problem) if callable(msg) else msg)


class _Mismatch(str):
    """Stands in a pair where two containers differ."""


def _is_sequence(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str)


def _pairs(actual: Any, expected: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    if _is_sequence(actual) and _is_sequence(expected):
        keys: Any = range(len(actual))
        if len(actual) != len(expected):
            yield path, _Mismatch(f"The lengths differ: {len(actual)} != {len(expected)}."), None
    elif isinstance(actual, Mapping) and isinstance(expected, Mapping):
        keys = actual.keys()
        if odd := [key for key in (*actual, *expected) if key not in actual or key not in expected]:
            yield path, _Mismatch(f"Only one of the mappings has the keys {odd}."), None
    elif _is_jagged(actual) and _is_jagged(expected):
        yield from _pairs(actual.unbind(), expected.unbind(), path)
        return
    else:
        if actual is not None or expected is not None:
            yield path, actual, expected
        return
    for key in keys:
        yield from _pairs(actual[key], expected[key], f"{path}[{key!r}]")


def _is_jagged(value: object) -> bool:
    return isinstance(value, tk.Tensor) and value.is_nested


def _as_tensors(
    actual: Any, expected: Any, allow_subclasses: bool, attributes: list[str]
) -> tuple[tk.Tensor[Any], tk.Tensor[Any], list[str]]:
    """The two as tensors, and the attributes in which they must agree."""
    pair, kinds = (actual, expected), (type(actual), type(expected))
    if all(isinstance(x, _TRUTHS) for x in pair):
        return tk.tensor(bool(actual)), tk.tensor(bool(expected)), []
    if all(isinstance(x, numbers.Number) and not isinstance(x, _TRUTHS) for x in pair):
        # Numbers of any types compare, each in the widest dtype of its kind.
        first, second = [tk.tensor(x, dtype=_widest(x)) for x in pair]
        return first, second, [name for name in attributes if name == "dtype"]
    is_related = issubclass(*kinds) or issubclass(*kinds[::-1])
    if (is_related and allow_subclasses) or kinds[0] is kinds[1]:
        if isinstance(actual, tk.Tensor):
            return actual.detach(), expected.detach(), attributes
        if isinstance(actual, np.ndarray):
            return tk.tensor(actual), tk.tensor(expected), attributes
    names = " and ".join([kind.__name__ for kind in kinds])
    raise ArgumentTypeError(f"cannot compare {names}", "assert_close")


def _widest(number: object) -> tk.DType:
    if isinstance(number, numbers.Integral):
        return tk.int64
    return tk.float64 if isinstance(number, numbers.Real) else tk.complex128


def _difference(
    actual: tk.Tensor[Any],
    expected: tk.Tensor[Any],
    attributes: list[str],
    check_stride: bool,
    tolerances: tuple[float, float] | None,
    equal_nan: bool,
) -> str | None:
    for name in ("shape", *attributes):
        if (found := getattr(actual, name)) != (wanted := getattr(expected, name)):
            return f"The values for attribute {name!r} do not match: {found} != {wanted}."
    if check_stride and actual.stride() != expected.stride():
        return f"The strides do not match: {actual.stride()} != {expected.stride()}."
    defaults = [_TOLERANCES.get(x.dtype, (0.0, 0.0)) for x in (actual, expected)]
    rtol, atol = tolerances or (max(x[0] for x in defaults), max(x[1] for x in defaults))
    found, wanted = [_widened(x.compute().cpu()) for x in (actual, expected)]
    with np.errstate(all="ignore"):
        # Integers beyond 2**53 keep their distance if the smaller is taken from the larger.
        if found.dtype.kind == wanted.dtype.kind == "i":
            larger, smaller = np.maximum(found, wanted), np.minimum(found, wanted)
            distance = (larger - smaller).view(np.uint64).astype(float)
        else:
            distance = np.abs(found - wanted)
        size = np.abs(wanted * 1.0)
        is_close = (found == wanted) | (np.isfinite(distance) & (distance <= atol + rtol * size))
        is_close |= equal_nan & np.isnan(found) & np.isnan(wanted)
        if is_close.all():
            return None
        count = found.size - int(is_close.sum())
        lines = [
            f"Tensor-likes are not {'close' if rtol or atol else 'equal'}!\n",
            f"Mismatched elements: {count} / {found.size} ({count / found.size:.1%})",
        ]
        for kind, gaps, most in (("absolute", distance, atol), ("relative", distance / size, rtol)):
            place = int(np.where(is_close, -1, gaps).argmax())
            index = tuple(map(int, np.unravel_index(place, tuple(actual.shape))))
            lines.append(
                f"Greatest {kind} difference: {gaps[place]} at index {index} (up to {most} allowed)"
            )
    return "\n".join(lines)


def _widened(tensor: tk.Tensor[Any]) -> Any:
    """Its elements as a flat array of 64-bit numbers."""
    dtype = tensor.dtype
    wide = (
        tk.complex128 if dtype.is_complex else tk.float64 if dtype.is_floating_point else tk.int64
    )
    return tensor.to(wide).numpy().ravel()


_explain_missing_names(__name__)

"""The dtypes that Python's own types stand for."""

from __future__ import annotations

from typing import Any

from tensorkit._dtypes import classes as d

_OF_TYPES = {bool: d.bool_, int: d.int64, float: d.float64, complex: d.complex128}


def from_python_type(value: Any) -> Any:
    """The dtype that `float` and the like mean as `dtype=`. Anything else is returned as it is."""
    return _OF_TYPES.get(value, value) if value.__class__ is type else value


def get_default_dtype() -> d.Float32:
    """The dtype of Python's floats in a tensor. It cannot change, as static types rely on it.

    >>> tk.get_default_dtype()
    tensorkit.float32
    """
    return d.float32

"""Checks that what was timed is the same work in both libraries."""

from __future__ import annotations

from typing import Any

import numpy as np

# Wide enough for float32 sums in another order. The test suites hold the ops to much less.
_TOLERANCE = 2e-3


def _plain(value: object) -> str:
    return repr(value).replace("tensorkit.", "").replace("torch.", "")


def _array(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value
    wide = value.cdouble() if value.is_complex() else value.double()
    return wide.numpy(force=True)


def disagreement(ours: Any, theirs: Any, values: bool = True) -> str | None:
    """How tensorkit's result differs from PyTorch's, or None if it does not."""
    if isinstance(theirs, tuple | list) and theirs and hasattr(theirs[0], "dtype"):
        if len(ours) != len(theirs):
            return f"{len(ours)} results for {len(theirs)}"
        found = (disagreement(a, b, values) for a, b in zip(ours, theirs, strict=True))
        return next(filter(None, found), None)
    if not hasattr(theirs, "dtype"):
        is_same = ours == theirs or _plain(ours) == _plain(theirs)
        return None if is_same else f"{ours!r:.40} for {theirs!r:.40}"
    own, expected = (f"{_plain(x.dtype)}{list(x.shape)}" for x in (ours, theirs))
    if own != expected:
        return f"{own} for {expected}"
    if not values:
        return None
    a, b = _array(ours), _array(theirs)
    # An element may be small because large terms cancelled, so allow a share of a typical one.
    sizes = np.abs(b[np.isfinite(b) & (b != 0)])
    typical = float(np.median(sizes[:: 1 + sizes.size // 999])) if sizes.size else 0.0
    is_exact = not any(kind in own for kind in ("float", "complex"))
    rtol = 0 if is_exact else 1.6e-2 if "bfloat16" in own else _TOLERANCE
    wrong = ~np.isclose(a, b, rtol, rtol * max(typical, 1e-3), equal_nan=True)
    if not wrong.any():
        return None
    return (
        f"{wrong.sum()} of {wrong.size} elements, such as {a[wrong][0]:.6g} for {b[wrong][0]:.6g}"
    )


def norm_disagreement(ours: Any, theirs: Any, tolerance: float) -> str | None:
    """The same for one tensor, whose error may be this share of its norm."""
    if problem := disagreement(ours, theirs, values=False):
        return problem
    error, size = np.linalg.norm(_array(ours) - _array(theirs)), np.linalg.norm(_array(theirs))
    return None if error <= tolerance * size else f"off by {error:.3g} in {size:.3g}"

"""Sorting, searching and sets."""

from __future__ import annotations

from typing import Any, Generic, Literal, NamedTuple

import tensorkit as tk
from tensorkit import Int64, Integer, Tensor, TensorOf
from tensorkit._errors import ArgumentValueError
from tensorkit.array_api._manipulation import take
from tensorkit.array_api._types import AnyTensor, D


def sort(
    x: Tensor[D], /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> Tensor[D]:
    """The elements in order along an axis."""
    untyped: Tensor[Any] = x
    values: Tensor[D] = untyped.sort(dim=axis, descending=descending, stable=True).values
    return values


def argsort(
    x: Tensor[Any], /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> Tensor[Int64]:
    """The positions that sort each lane. Equal elements keep their order."""
    return x.argsort(dim=axis, descending=descending, stable=True)


def nonzero(x: AnyTensor, /) -> tuple[Tensor[Int64], ...]:
    """For each axis, the positions of the elements that are not zero."""
    if not x.ndim:
        raise ArgumentValueError("needs at least one dimension, got a 0-dim tensor", "nonzero")
    return x.nonzero(as_tuple=True)


def searchsorted(
    x1: Tensor[Any],
    x2: Tensor[Any] | float,
    /,
    *,
    side: Literal["left", "right"] = "left",
    sorter: TensorOf[Integer] | None = None,
) -> Tensor[Int64]:
    """Where each value of `x2` would go in the sorted vector `x1`."""
    return tk.searchsorted(x1 if sorter is None else take(x1, sorter), x2, side=side)


class UniqueAll(NamedTuple, Generic[D]):
    values: Tensor[D]
    indices: Tensor[Int64]
    inverse_indices: Tensor[Int64]
    counts: Tensor[Int64]


class UniqueCounts(NamedTuple, Generic[D]):
    values: Tensor[D]
    counts: Tensor[Int64]


class UniqueInverse(NamedTuple, Generic[D]):
    values: Tensor[D]
    inverse_indices: Tensor[Int64]


def _distinct(x: Tensor[Any], inverse: bool, counts: bool) -> Any:
    if not x.is_complex():
        return tk.unique(x, return_inverse=inverse, return_counts=counts)
    # Complex numbers have no order, so each is known by the ranks of its parts.
    parts: Tensor[Any] = tk.view_as_real(x.detach().flatten())
    real, imag = (part.unique(return_inverse=True)[1] for part in parts.unbind(1))
    ranks: Tensor[Int64] = real * len(real) + imag
    keys, places, totals = tk.unique(ranks, return_inverse=True, return_counts=True)
    values = x.flatten()[_first_places(places, len(keys))]
    extras = [places.view(x.shape)] * inverse + [totals] * counts
    return (values, *extras) if extras else values


def _first_places(inverse: Tensor[Int64], count: int) -> Tensor[Int64]:
    places = tk.arange(inverse.numel(), device=inverse.device)
    return places.new_full((count,), len(places)).scatter_reduce(
        0, inverse.flatten(), places, "amin"
    )


def unique_all(x: Tensor[D], /) -> UniqueAll[D]:
    """The distinct values, the first place of each, which one each element is, and their counts."""
    values, inverse, counts = _distinct(x, True, True)
    return UniqueAll(values, _first_places(inverse, len(values)), inverse, counts)


def unique_counts(x: Tensor[D], /) -> UniqueCounts[D]:
    """The distinct values, and how often each occurs."""
    return UniqueCounts(*_distinct(x, False, True))


def unique_inverse(x: Tensor[D], /) -> UniqueInverse[D]:
    """The distinct values, and which one each element is."""
    return UniqueInverse(*_distinct(x, True, False))


def unique_values(x: Tensor[D], /) -> Tensor[D]:
    """The distinct values, in increasing order. Every NaN is distinct."""
    values: Tensor[D] = _distinct(x, False, False)
    return values

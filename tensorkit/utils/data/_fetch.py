"""Reads one batch from a dataset, in this process or in a worker."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

import tensorkit as tk
from tensorkit._errors import OpError
from tensorkit.utils.data._collate import default_collate
from tensorkit.utils.data.dataset import IterableDataset, Subset, TensorDataset, items_of
from tensorkit.utils.data.sampler import batches_of


class Signal(Enum):
    END = "The pass has no more batches."


@dataclass
class Recipe:
    """How batches are made."""

    dataset: Any
    collate: Callable[[Any], Any]
    is_batched: bool
    # Of a stream. A sampler has already grouped any other dataset's indices.
    batch_size: int | None
    drop_last: bool


def _gather_rows(dataset: Any, indices: Any) -> list[tk.Tensor] | None:
    """A batch of a `TensorDataset` in one op for each tensor, where that gives the same."""
    if type(indices) is not list:
        return None
    while type(dataset) is Subset:
        dataset, indices = dataset.dataset, [dataset.indices[index] for index in indices]
    if type(dataset) is not TensorDataset or {*map(type, indices)} != {int}:
        return None
    tensors: Any = dataset.tensors
    if any(x.is_nested or x.__dask_graph__() is not None for x in tensors):
        return None
    rows = tk.tensor(indices)
    return [tensor[rows].contiguous() for tensor in tensors]


class Fetcher:
    """One pass over a dataset. It can go on after an error, unlike a generator."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._stream: Iterator[Any] | None = None
        self._has_ended = False
        if isinstance(recipe.dataset, IterableDataset):
            self._stream = iter(recipe.dataset)

    def fetch(self, index: Any) -> Any:
        """The batch for a list of indices, or the item for one. A stream ignores them."""
        try:
            return self._look_up(index) if self._stream is None else self._read(self._stream)
        except StopIteration as error:  # It would end the pass early, and in silence.
            raise OpError(
                "got StopIteration from __getitem__ or collate_fn", "DataLoader"
            ) from error

    def _look_up(self, index: Any) -> Any:
        dataset, collate = self._recipe.dataset, self._recipe.collate
        if not self._recipe.is_batched:
            return collate(dataset[index])
        if collate is default_collate and (batch := _gather_rows(dataset, index)):
            return batch
        return collate(items_of(dataset, index))

    def _read(self, stream: Iterator[Any]) -> Any:
        if self._has_ended:
            return Signal.END
        size = self._recipe.batch_size
        items = next(batches_of(stream, size or 1, self._recipe.drop_last), [])
        self._has_ended = len(items) < (size or 1)
        return self._recipe.collate(items if size else items[0]) if items else Signal.END

"""Datasets, and the ways to join and divide them."""

from __future__ import annotations

import bisect
import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, Protocol

from typing_extensions import TypeVar, TypeVarTuple, Unpack

import tensorkit as tk
from tensorkit import Tensor
from tensorkit._errors import (
    ArgumentTypeError,
    ArgumentValueError,
    DatasetError,
    NoSuchItemError,
    UnsupportedError,
    warn,
)

_Item = TypeVar("_Item", covariant=True, default=Any)
_Tensors = TypeVarTuple("_Tensors", default=Unpack[tuple[Tensor, ...]])


class Indexable(Protocol[_Item]):
    """A dataset, or anything that can stand for one, such as a list."""

    def __getitem__(self, index: Any, /) -> _Item: ...


def length_of(dataset: Any) -> int:
    """A dataset need not have a length, so its type promises none."""
    return len(dataset)


def items_of(dataset: Indexable[_Item], indices: Iterable[Any]) -> list[_Item]:
    if fetch_all := getattr(dataset, "__getitems__", None):
        items: list[_Item] = fetch_all(indices)
        return items
    return [dataset[index] for index in indices]


class Dataset(Generic[_Item]):
    """The base class of datasets that are read by index, as in ``Dataset[Tensor[Float32]]``.

    A subclass defines ``__getitem__``, and ``__len__`` unless a sampler gives the indices. It may
    define ``__getitems__``, to fetch a list of them at once. ``a + b`` joins two datasets.

    >>> class Squares(tk.utils.data.Dataset[int]):
    ...     def __len__(self): return 3
    ...     def __getitem__(self, index): return index**2
    >>> list(tk.utils.data.DataLoader(Squares(), batch_size=3))
    [tensor([0, 1, 4], dtype=int64)]
    """

    def __getitem__(self, index: Any, /) -> _Item:
        raise UnsupportedError("must define __getitem__", type(self).__name__)

    def __add__(self, other: Dataset[_Item]) -> Dataset[_Item]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[_Item], Iterable[_Item]):
    """The base class of datasets that are read as a stream. A subclass defines ``__iter__``.

    Each worker runs through a copy, so use :func:`utils.data.get_worker_info` to take a share.

    >>> class Countdown(tk.utils.data.IterableDataset[int]):
    ...     def __iter__(self): return iter([3, 2, 1])
    >>> list(tk.utils.data.DataLoader(Countdown(), batch_size=2))
    [tensor([3, 2], dtype=int64), tensor([1], dtype=int64)]
    """

    def __add__(self, other: Dataset[_Item]) -> ChainDataset[_Item]:
        return ChainDataset([self, other])


class TensorDataset(Dataset[tuple[*_Tensors]], Generic[*_Tensors]):
    """Its items are tuples, of one row from each tensor.

    :param tensors: Tensors with the same number of rows.

    >>> tk.utils.data.TensorDataset(tk.eye(2), tk.tensor([7, 8]))[1]
    (tensor([0., 1.], dtype=float32), tensor(8, dtype=int64))
    """

    def __init__(self, *tensors: *_Tensors) -> None:
        lengths = []
        for tensor in tensors:
            if not isinstance(tensor, Tensor):
                raise ArgumentTypeError(
                    f"needs tensors, got {type(tensor).__name__}", "TensorDataset"
                )
            lengths.append(tensor.size(0))
        if len(set(lengths)) != 1:
            raise DatasetError(f"needs tensors of one length, got {lengths}", "TensorDataset")
        self.tensors = tensors

    def __getitem__(self, index: Any, /) -> tuple[*_Tensors]:
        tensors: Any = self.tensors  # A variadic type can have no bound.
        return tuple([tensor[index] for tensor in tensors])

    def __len__(self) -> int:
        return length_of(next(iter(self.tensors)))


class ConcatDataset(Dataset[_Item]):
    """The items of several datasets, one after another.

    :param datasets: Datasets with lengths.

    >>> tk.utils.data.ConcatDataset([["a", "b"], ["c"]])[2]
    'c'
    """

    def __init__(self, datasets: Iterable[Indexable[_Item]]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise DatasetError("needs at least one dataset", "ConcatDataset")
        if any(isinstance(dataset, IterableDataset) for dataset in self.datasets):
            raise DatasetError("cannot index an IterableDataset; use ChainDataset", "ConcatDataset")
        self.cumulative_sizes = list(itertools.accumulate(map(length_of, self.datasets)))

    def __getitem__(self, index: int, /) -> _Item:
        place, size = operator.index(index), self.cumulative_sizes[-1]
        if not -size <= place < size:
            raise NoSuchItemError(f"has {size} items, got index {place}", "ConcatDataset")
        place %= size
        part = bisect.bisect_right(self.cumulative_sizes, place)
        return self.datasets[part][place - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[_Item]):
    """The items of several streams, one after another.

    :param datasets: Instances of :func:`utils.data.IterableDataset`.

    >>> class Countdown(tk.utils.data.IterableDataset[int]):
    ...     def __iter__(self): return iter([2, 1])
    >>> [*iter(tk.utils.data.ChainDataset([Countdown(), Countdown()]))]
    [2, 1, 2, 1]
    """

    def __init__(self, datasets: Iterable[Dataset[_Item]]) -> None:
        self.datasets = datasets

    def __iter__(self) -> Iterator[_Item]:
        for dataset in self.datasets:
            if not isinstance(dataset, IterableDataset):
                raise DatasetError(
                    f"needs an IterableDataset, got {type(dataset).__name__}", "ChainDataset"
                )
            yield from dataset

    def __len__(self) -> int:
        if isinstance(self.datasets, Iterator):  # `list` asks first, which would use it up.
            raise ArgumentTypeError("of an iterator has no length", "ChainDataset")
        return sum(map(length_of, self.datasets))


class Subset(Dataset[_Item]):
    """Some of the items of a dataset.

    :param dataset: The whole.
    :param indices: Where in it each item is.

    >>> tk.utils.data.Subset(["a", "b", "c"], [2, 0])[0]
    'c'
    """

    def __init__(self, dataset: Indexable[_Item], indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any, /) -> _Item:
        if isinstance(index, list):
            return self.dataset[[self.indices[each] for each in index]]
        return self.dataset[self.indices[index]]

    def __getitems__(self, indices: Iterable[int]) -> list[_Item]:
        if type(self).__getitem__ is not Subset.__getitem__:  # It may transform each item.
            return [self[index] for index in indices]
        return items_of(self.dataset, [self.indices[index] for index in indices])

    def __len__(self) -> int:
        return len(self.indices)


def random_split(
    dataset: Indexable[_Item], lengths: Sequence[float], generator: tk.Generator | None = None
) -> list[Subset[_Item]]:
    """Deal a dataset's items at random into parts that share none.

    :param dataset: A dataset with a length.
    :param lengths: The size of each part, or fractions that sum to 1.
    :param generator: The source of random numbers.

    >>> [len(part) for part in tk.utils.data.random_split(range(10), [0.75, 0.25])]
    [8, 2]
    """
    size, total = length_of(dataset), math.fsum(lengths)
    if any(length < 0 for length in lengths):
        raise ArgumentValueError(f"needs no negative length, got {list(lengths)}", "random_split")
    if math.isclose(total, 1):
        counts = [math.floor(size * fraction) for fraction in lengths]
        for extra in range(size - sum(counts)):
            counts[extra % len(counts)] += 1
        if 0 in counts:
            warn(f"random_split leaves part {counts.index(0)} empty")
    else:
        counts = [int(length) for length in lengths]
        if sum(counts) != size or total != size:
            raise ArgumentValueError(
                f"needs whole lengths that sum to {size}, or fractions that sum to 1, got "
                f"{list(lengths)}",
                "random_split",
            )
    order = tk.randperm(size, generator=generator)
    return [Subset(dataset, part.tolist()) for part in order.split(counts)]

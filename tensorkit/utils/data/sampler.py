"""Samplers, which give the indices of a dataset's items in the order of one pass."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from numbers import Integral
from typing import Any, Generic

from typing_extensions import TypeVar

import tensorkit as tk
from tensorkit import Tensor
from tensorkit._errors import ArgumentTypeError, ArgumentValueError, UnsupportedError
from tensorkit.utils.data.dataset import length_of

_Index = TypeVar("_Index", covariant=True, default=Any)
# Indices become Python ints this many at a time, as a pass may be cut short.
_CHUNK = 1 << 14


def _ints(indices: Tensor[tk.Int64]) -> Iterator[int]:
    for start in range(0, len(indices), _CHUNK):
        yield from indices[start : start + _CHUNK].tolist()


def _check_count(subject: object, name: str, count: object) -> None:
    if not isinstance(count, Integral) or isinstance(count, bool) or int(count) <= 0:
        raise ArgumentValueError(
            f"needs a positive int for {name}, got {count!r}", type(subject).__name__
        )


def _check_flag(
    subject: object, name: str, flag: object, error: type[tk.TensorkitError] = ArgumentValueError
) -> None:
    if not isinstance(flag, bool):
        raise error(f"needs a bool for {name}, got {flag!r}", type(subject).__name__)


def batches_of(items: Iterable[_Index], size: int, drop_last: bool) -> Iterator[list[_Index]]:
    stream = iter(items)
    while len(batch := list(itertools.islice(stream, size))) == size:
        yield batch
    if batch and not drop_last:
        yield batch


def count_batches(length: int, size: int, drop_last: bool) -> int:
    return length // size if drop_last else -(-length // size)


class Sampler(Generic[_Index]):
    """The base class of samplers. A subclass defines ``__iter__``, and may define ``__len__``.

    >>> class Evens(tk.utils.data.Sampler[int]):
    ...     def __iter__(self): return iter([0, 2])
    >>> list(tk.utils.data.DataLoader("abcd", batch_size=2, sampler=Evens()))
    [['a', 'c']]
    """

    def __init__(self, data_source: object = None) -> None:
        """Many subclasses pass on their dataset, which is not needed."""

    def __iter__(self) -> Iterator[_Index]:
        raise UnsupportedError("must define __iter__", type(self).__name__)


class SequentialSampler(Sampler[int]):
    """Every index, in order.

    :param data_source: The dataset.

    >>> list(tk.utils.data.SequentialSampler("abc"))
    [0, 1, 2]
    """

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """The indices in a random order, which is new for each pass.

    :param data_source: The dataset.
    :param replacement: Draw each index by itself, so that some repeat.
    :param num_samples: How many to draw; by default the dataset's length.
    :param generator: The source of random numbers.

    >>> sorted(tk.utils.data.RandomSampler("abc"))
    [0, 1, 2]
    """

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: tk.Generator | None = None,
    ) -> None:
        self.data_source, self.replacement = data_source, replacement
        self._num_samples, self.generator = num_samples, generator
        _check_flag(self, "replacement", replacement, ArgumentTypeError)
        if num_samples is None and not len(data_source):
            raise ArgumentValueError("cannot shuffle an empty dataset", type(self).__name__)
        _check_count(self, "num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """How many indices a pass has."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        size, left, generator = len(self.data_source), self.num_samples, self.generator
        if left and not size:
            raise ArgumentValueError("cannot draw from an empty dataset", type(self).__name__)
        if generator is None:  # So the order does not depend on how far ahead a loader reads.
            generator = tk.Generator().manual_seed(tk.randint(2**62, ()).item())
        while left:
            if self.replacement:
                indices = tk.randint(size, (min(left, _CHUNK),), generator=generator)
            else:
                indices = tk.randperm(size, generator=generator)[:left]
            left -= len(indices)
            yield from _ints(indices)

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a random order.

    :param indices: The indices.
    :param generator: The source of random numbers.

    >>> sorted(tk.utils.data.SubsetRandomSampler([7, 3]))
    [3, 7]
    """

    def __init__(self, indices: Sequence[int], generator: tk.Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        for place in _ints(tk.randperm(len(self.indices), generator=self.generator)):
            yield self.indices[place]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """Draws each index with a chance in proportion to its weight.

    :param weights: One for each item. They need not sum to 1.
    :param num_samples: How many to draw.
    :param replacement: Whether an index may repeat.
    :param generator: The source of random numbers.

    >>> list(tk.utils.data.WeightedRandomSampler([0, 5, 0], num_samples=2))
    [1, 1]
    """

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: tk.Generator | None = None,
    ) -> None:
        _check_count(self, "num_samples", num_samples)
        _check_flag(self, "replacement", replacement)
        self.weights = tk.as_tensor(weights, dtype=tk.float64)
        if self.weights.ndim != 1:
            raise ArgumentValueError(
                f"needs a vector of weights, got shape {tuple(self.weights.shape)}",
                type(self).__name__,
            )
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __iter__(self) -> Iterator[int]:
        yield from _ints(
            tk.multinomial(
                self.weights, self.num_samples, self.replacement, generator=self.generator
            )
        )

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Groups the indices of another sampler into lists.

    :param sampler: Any iterable of indices.
    :param batch_size: The length of each list.
    :param drop_last: Leave out a last list that is shorter.

    >>> list(tk.utils.data.BatchSampler(range(5), batch_size=2, drop_last=False))
    [[0, 1], [2, 3], [4]]
    """

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None:
        _check_count(self, "batch_size", batch_size)
        _check_flag(self, "drop_last", drop_last)
        self.sampler, self.batch_size, self.drop_last = sampler, int(batch_size), drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return batches_of(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return count_batches(length_of(self.sampler), self.batch_size, self.drop_last)

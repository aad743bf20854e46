"""`DataLoader`: its arguments, its static types, and the iterator over one pass."""

from __future__ import annotations

import itertools
import multiprocessing
from collections.abc import Callable, Iterable, Iterator, Sequence
from multiprocessing.context import BaseContext
from typing import TYPE_CHECKING, Any, Generic, Self, TypeAlias, TypedDict, Unpack, overload

from typing_extensions import TypeVar

import tensorkit as tk
from tensorkit import Tensor
from tensorkit._errors import ArgumentTypeError, ArgumentValueError
from tensorkit.utils.data._collate import Stackable, default_collate, default_convert, map_leaves
from tensorkit.utils.data._fetch import Fetcher, Recipe, Signal
from tensorkit.utils.data._pool import ParallelPass, Pool
from tensorkit.utils.data._worker import Failure, Job, get_worker_info
from tensorkit.utils.data.dataset import Dataset, Indexable, IterableDataset, length_of
from tensorkit.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    count_batches,
)

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

_Batch = TypeVar("_Batch", covariant=True, default=Any)
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Input = TypeVar("_Input", bound=Tensor)
# With the protocol `Indexable` here, pyright would remember one failed row for all the others.
_Items: TypeAlias = Dataset[_Item] | Sequence[_Item]
# Other attributes were worked out from these.
_FIXED = ("dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers")


class _Options(TypedDict, total=False):
    """The arguments that have no bearing on the type of a batch."""

    sampler: Iterable[Any] | None
    batch_sampler: Iterable[Iterable[Any]] | None
    num_workers: int
    pin_memory: bool
    drop_last: bool
    timeout: float
    worker_init_fn: Callable[[int], object] | None
    multiprocessing_context: str | BaseContext | None
    generator: tk.Generator | None
    prefetch_factor: int | None
    persistent_workers: bool
    pin_memory_device: str
    in_order: bool


def _require(condition: object, complaint: str) -> None:
    if not condition:
        raise ArgumentValueError(complaint, "DataLoader")


def _context(given: object) -> BaseContext:
    if given is None or isinstance(given, str):
        methods = multiprocessing.get_all_start_methods()
        _require(given in (None, *methods), f"needs a start method among {methods}, got {given!r}")
        return multiprocessing.get_context(given)
    if not isinstance(given, BaseContext):
        raise ArgumentTypeError(f"needs a start method or a context, got {given!r}", "DataLoader")
    return given


class DataLoader(Generic[_Batch]):
    """Gives a dataset's items in batches. Its type argument is that of a batch.

    A worker's error is raised in the place of its batch, and one that dies is an error too. Workers
    end with their pass, or with the loader if they persist. Each seeds tensorkit's default
    generator, Python's and NumPy's for itself.

    :param dataset: A :func:`utils.data.Dataset`, or anything with an index and a length.
    :param batch_size: How many items make a batch. ``None`` gives them one by one.
    :param shuffle: Take the items in a new random order on each pass.
    :param sampler: The indices to take, in the place of ``shuffle``.
    :param batch_sampler: A list of indices for each batch, in the place of those three.
    :param num_workers: How many processes read batches ahead. With 0 this one reads them.
    :param collate_fn: Makes a batch of a list of items, as :func:`utils.data.default_collate` does.
    :param pin_memory: Put batches in page-locked memory, if there is a GPU.
    :param drop_last: Leave out a last batch that is smaller.
    :param timeout: The most seconds to wait for a worker's batch, or 0 for no limit.
    :param worker_init_fn: Each worker calls it with its number, once it is seeded.
    :param multiprocessing_context: ``"fork"``, ``"spawn"``, ``"forkserver"`` or a context. By
        default it is Python's.
    :param generator: The source of the order, and of the workers' seeds.
    :param prefetch_factor: How many batches each worker reads ahead; by default 2.
    :param persistent_workers: Keep the workers, and their copies of the dataset, between passes.
    :param pin_memory_device: Accepted for PyTorch's programs.
    :param in_order: With ``False``, take each batch as soon as any worker has it.

    >>> dataset = tk.utils.data.TensorDataset(tk.arange(3.0), tk.tensor([7, 8, 9]))
    >>> for x, y in tk.utils.data.DataLoader(dataset, batch_size=2):
    ...     print(x, y)
    tensor([0., 1.], dtype=float32) tensor([7, 8], dtype=int64)
    tensor([2.], dtype=float32) tensor([9], dtype=int64)
    """

    _is_made = False
    _pool: Pool | None = None

    # The type of a batch follows from `collate_fn`, or else from that of an item.
    @overload
    def __init__(
        self: DataLoader[_Result],
        dataset: Indexable[_Item],
        batch_size: int = 1,
        shuffle: bool | None = None,
        *,
        collate_fn: Callable[[list[_Item]], _Result],
        **options: Unpack[_Options],
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[Stackable],
        dataset: _Items[Stackable],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        **options: Unpack[_Options],
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[tuple[_Input, Tensor[tk.Bool]]],
        dataset: _Items[tuple[_Input, bool]],
        batch_size: int = 1,
        shuffle: bool | None = None,
        **options: Unpack[_Options],
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[tuple[_Input, Tensor[tk.Int64]]],
        dataset: _Items[tuple[_Input, int]],
        batch_size: int = 1,
        shuffle: bool | None = None,
        **options: Unpack[_Options],
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[Any],
        dataset: Indexable[Any],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Iterable[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: str | BaseContext | None = None,
        generator: tk.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None: ...
    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Iterable[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: str | BaseContext | None = None,
        generator: tk.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        _require(num_workers >= 0, f"needs num_workers of at least 0, got {num_workers}")
        _require(timeout >= 0, f"needs a timeout of at least 0, got {timeout}")
        for name, is_given in (
            ("prefetch_factor", prefetch_factor is not None),
            ("persistent_workers", persistent_workers),
            ("multiprocessing_context", multiprocessing_context is not None),
        ):
            _require(num_workers or not is_given, f"needs num_workers above 0 for {name}")
        if num_workers:
            prefetch_factor = 2 if prefetch_factor is None else prefetch_factor
            _require(prefetch_factor > 0, f"needs prefetch_factor above 0, got {prefetch_factor}")
        is_stream = isinstance(dataset, IterableDataset)
        chooses_order = shuffle or sampler is not None
        _require(
            not (is_stream and (chooses_order or batch_sampler is not None)),
            "cannot choose the order of an IterableDataset; leave out shuffle and the samplers",
        )
        _require(sampler is None or not shuffle, "takes a sampler or shuffle=True, not both")
        if batch_sampler is not None:
            _require(
                batch_size == 1 and not chooses_order and not drop_last,
                "takes a batch_sampler in the place of batch_size, shuffle, sampler and drop_last",
            )
            batch_size = None
        _require(batch_size is not None or not drop_last, "needs a batch_size for drop_last")
        if is_stream:
            sampler = _Endless()
        elif sampler is None:
            sampler = (
                RandomSampler(dataset, generator=generator)
                if shuffle
                else SequentialSampler(dataset)
            )
        if batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate
        if multiprocessing_context is not None:
            multiprocessing_context = _context(multiprocessing_context)

        self.dataset: Any = dataset
        self.batch_size, self.drop_last = batch_size, drop_last
        self.sampler: Iterable[Any] = sampler
        self.batch_sampler, self.generator = batch_sampler, generator
        self.collate_fn: Callable[[Any], Any] = collate_fn
        self.pin_memory, self.pin_memory_device = pin_memory, pin_memory_device
        self.num_workers, self.prefetch_factor = num_workers, prefetch_factor
        self.timeout, self.in_order = timeout, in_order
        self.worker_init_fn, self.persistent_workers = worker_init_fn, persistent_workers
        self.multiprocessing_context = multiprocessing_context
        self._is_made = True

    if not TYPE_CHECKING:  # Checkers that saw it would let every misspelt attribute be set.

        def __setattr__(self, name, value):
            _require(not (self._is_made and name in _FIXED), f"cannot change {name}; make another")
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pool": None}

    def __len__(self) -> int:
        if not isinstance(self.dataset, IterableDataset):
            return length_of(self.sampler if self.batch_sampler is None else self.batch_sampler)
        return count_batches(length_of(self.dataset), self.batch_size or 1, self.drop_last)

    def __iter__(self) -> Iterator[_Batch]:
        is_batched = self.batch_sampler is not None
        recipe = Recipe(self.dataset, self.collate_fn, is_batched, self.batch_size, self.drop_last)
        if self.batch_sampler is None or isinstance(self.dataset, IterableDataset):
            tasks = iter(self.sampler)
        else:
            tasks = iter(self.batch_sampler)
        # It is always drawn, so that the order does not depend on the workers.
        seed = tk.randint(2**62, (), generator=self.generator).item()
        if not self.num_workers:
            return _Batches(self, _take_from(Fetcher(recipe), tasks))
        pool = self._pool
        if pool is None or not pool.is_running:
            job = Job(recipe, self.worker_init_fn, tk.get_promotion())
            pool = Pool(_context(self.multiprocessing_context), job, self.num_workers, seed)
            self._pool = pool if self.persistent_workers else None
        workers = ParallelPass(
            pool,
            tasks,
            prefetch=self.prefetch_factor or 2,
            timeout=self.timeout,
            in_order=self.in_order,
            owns_pool=not self.persistent_workers,
        )
        return _Batches(self, workers.take)


class _Endless:
    """The sampler of a stream, which needs no indices and knows its own end."""

    def __iter__(self) -> Iterator[Any]:
        return itertools.repeat(None)


def _take_from(fetcher: Fetcher, tasks: Iterator[Any]) -> Callable[[], Any]:
    def take() -> Any:
        indices = next(tasks, Signal.END)
        return Signal.END if indices is Signal.END else fetcher.fetch(indices)

    return take


def _pin(batch: Any) -> Any:
    """A class of the user's may have a `pin_memory` of its own."""
    if hasattr(batch, "pin_memory"):
        return batch.pin_memory()
    return map_leaves(
        lambda leaf: leaf.pin_memory() if hasattr(leaf, "pin_memory") else leaf, batch
    )


class _Batches(Generic[_Batch]):
    def __init__(self, loader: DataLoader[_Batch], take: Callable[[], Any]) -> None:
        self._loader, self._take = loader, take
        self._pins = loader.pin_memory and tk.cuda.is_available()

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> _Batch:
        batch = self._take()
        if batch is Signal.END:
            raise StopIteration
        if isinstance(batch, Failure):
            del self  # A traceback keeps this frame, and must not keep the workers.
            raise batch.error()
        result: _Batch = _pin(batch) if self._pins else batch
        return result

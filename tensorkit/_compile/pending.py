"""What a deferred tensor holds in place of an array."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn, Protocol, TypeAlias

from tensorkit._backends.arrays import Array, storage_of
from tensorkit._codegen.expressions import Shape
from tensorkit._codegen.planning import row_major
from tensorkit._core.flags import DEFERRED
from tensorkit._core.record import Version, writable
from tensorkit._core.tensor import Tensor, new_tensor
from tensorkit._dispatch.kinds.fusion import in_one_pass
from tensorkit._dispatch.op import Arguments, Op
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.rule import Resolution
from tensorkit._errors import TransformError

Source: TypeAlias = "Pending | Tensor[Any]"
Tensors: TypeAlias = Sequence[Tensor[Any]]
_next_number = itertools.count().__next__


class Owner(Protocol):
    """The trace that deferred a call."""

    def materialize(self, tensor: Tensor[Any]) -> None: ...
    def observe(self, tensor: Tensor[Any]) -> None: ...


class Watched(NamedTuple):
    """A tensor that eager would save for the backward pass, which a write to it would stop."""

    version: Version
    writes: int
    shape: Shape


class DeferredCall:
    """One deferred call of an op."""

    def __init__(self, op: Op, arguments: Arguments, resolution: Resolution, trace: Owner) -> None:
        self.op, self.resolution, self.trace, self.number = op, resolution, trace, _next_number()
        # Holding a deferred tensor would make it seem wanted, so its `Pending` is held instead.
        self.arguments = {
            name: x._data if isinstance(x, Tensor) and isinstance(x._data, Pending) else x
            for name, x in arguments.items()
        }
        # What the expression sees besides tensors.
        self.values: Arguments = {}
        # What to read in place of operands that another library can write to.
        self.snapshots: dict[str, Array] = {}
        self.watched: list[Watched] = []
        self.is_tracked, self.is_inner = False, in_one_pass.get()
        self.depth = 0
        self.leaves: frozenset[int] = frozenset()

    def sources(self) -> Iterator[tuple[str, Source]]:
        for name in self.op.tensor_names:
            value = self.arguments[name]
            if isinstance(value, Pending):
                yield name, value.current()
            elif isinstance(value, Tensor):
                yield name, value

    def awaited(self) -> list[Pending]:
        return [source for _, source in self.sources() if isinstance(source, Pending)]


class Pending:
    """One result of a call. It answers for its shape, and is computed if asked for more."""

    def __init__(
        self, call: DeferredCall, output: int, dtype: DType, shape: Shape, strides: Shape
    ) -> None:
        self.call, self.output, self.kind = call, output, dtype
        self.trace = call.trace  # Any thread may ask, even as `fill` drops the call.
        self.shape, self.strides = shape, strides
        self.ndim, self.size = len(shape), math.prod(shape)
        self.dtype, self.itemsize = storage_of(dtype), dtype.itemsize
        self.device = SimpleNamespace(id=None)  # As CuPy's arrays tell theirs.
        # Its tensor's key, and its axes from the largest stride to the smallest.
        self.key = 0
        self.order: Shape = ()
        self.readers: list[weakref.ref[DeferredCall]] = []
        self.is_view = self.has_views = False
        self.owner: weakref.ref[Tensor[Any]] | None = None
        self._stored: Tensor[Any] | None = None

    @property
    def flags(self) -> SimpleNamespace:
        steps = zip(self.shape, self.strides, row_major(self.shape, self.kind).strides, strict=True)
        return SimpleNamespace(c_contiguous=all(n == 1 or a == b for n, a, b in steps))

    def tensor(self) -> Tensor[Any] | None:
        """The tensor that holds it, if the program still has that."""
        tensor = None if self.owner is None else self.owner()
        return tensor if tensor is not None and tensor._data is self else None

    def new_tensor(self) -> Tensor[Any]:
        tensor = new_tensor(self, self.key | DEFERRED)
        self.owner = weakref.ref(tensor)
        return tensor

    def current(self) -> Source:
        """Itself until it is computed, and then the tensor that has its elements."""
        return self if self._stored is None or self._stored._data is self else self._stored

    def fill(self, tensor: Tensor[Any], array: Array) -> None:
        """Give its tensor the elements. Ctrl-C leaves it either still deferred or done."""
        self._stored = tensor
        tensor._data, tensor._key = array, tensor._key & ~DEFERRED
        del self.call  # It holds the inputs, which may now be freed.

    def materialize(self) -> None:
        if (tensor := self.tensor()) is not None:
            self.trace.materialize(tensor)

    def _array(self) -> Array:
        tensor = self.tensor() if self._stored is None else self._stored
        assert tensor is not None
        return writable(tensor)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._array(), name)

    def __getitem__(self, index: Any) -> Array:
        return self._array()[index]


class Lost:
    """Takes the place of a `Pending` that could not be computed before its function ended."""

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TransformError(
            "got a tensor with no values, as the compiled call that made it failed"
        )

    __getattr__ = __getitem__ = __array__ = _refuse


def pending_of(tensor: Tensor[Any]) -> Pending | None:
    array: object = tensor._data
    return array if isinstance(array, Pending) else None


def ancestry(wanted: Iterable[Pending]) -> list[Pending]:
    """These and all that they wait for, in the order of the program."""
    found, waiting = set[Pending](), list(wanted)
    while waiting:
        if (pending := waiting.pop()) not in found:
            found.add(pending)
            waiting += pending.call.awaited()
    return sorted(found, key=lambda pending: (pending.call.number, pending.output))

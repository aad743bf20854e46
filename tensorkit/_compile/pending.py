"""What a deferred tensor holds in place of an array."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, TypeAlias

from tensorkit._backends.arrays import Array, storage_of
from tensorkit._codegen.expressions import Shape
from tensorkit._codegen.planning import row_major
from tensorkit._core.history import settle
from tensorkit._core.op import Arguments, Op
from tensorkit._core.tensor import Tensor
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.rule import Resolution

Source: TypeAlias = "Pending | Tensor[Any]"


class Call:
    """One deferred call of an op."""

    def __init__(self, op: Op, arguments: Arguments, resolution: Resolution) -> None:
        self.op, self.resolution = op, resolution
        # Holding a deferred tensor would make it seem wanted, so its `Pending` is held instead.
        self.arguments = {
            name: x._data if isinstance(x, Tensor) and isinstance(x._data, Pending) else x
            for name, x in arguments.items()
        }
        # What the expression sees besides tensors.
        self.values: Arguments = {}
        self.is_tracked = False
        self.has_run = False
        self.depth = 0
        self.leaves: frozenset[int] = frozenset()

    def sources(self) -> Iterator[tuple[str, Source]]:
        for name in self.op.tensor_names:
            value = self.arguments[name]
            if isinstance(value, Pending):
                yield name, value if value.computed is None else value.computed
            elif isinstance(value, Tensor):
                yield name, value


class Pending:
    """One result of a call. It answers for its shape, and is computed if asked for more."""

    is_deferred = True

    def __init__(self, call: Call, output: int, dtype: DType, shape: Shape, strides: Shape) -> None:
        self.call, self.output, self.kind = call, output, dtype
        self.shape, self.strides, self.ndim, self.size = (
            shape,
            strides,
            len(shape),
            math.prod(shape),
        )
        self.dtype, self.itemsize = storage_of(dtype), dtype.itemsize
        self.device = SimpleNamespace(id=None)  # As CuPy's arrays tell theirs.
        self.owner: weakref.ref[Tensor[Any]] | None = None
        self.computed: Tensor[Any] | None = None
        self.is_view = self.has_views = False

    @property
    def flags(self) -> SimpleNamespace:
        steps = zip(self.shape, self.strides, row_major(self.shape, self.kind).strides, strict=True)
        return SimpleNamespace(c_contiguous=all(n == 1 or a == b for n, a, b in steps))

    def tensor(self) -> Tensor[Any] | None:
        """The tensor that holds it, if the program still has that."""
        return None if self.owner is None else self.owner()

    def _array(self) -> Array:
        tensor = self.tensor()
        assert tensor is not None
        settle(tensor, changes=True)
        return tensor._data

    def __getattr__(self, name: str) -> Any:
        return getattr(self._array(), name)

    def __getitem__(self, index: Any) -> Array:
        return self._array()[index]


def pending_of(tensor: Tensor[Any]) -> Pending | None:
    array: object = tensor._data
    return array if isinstance(array, Pending) else None


def _visit(pending: Pending, found: dict[Pending, None]) -> None:
    # As a closure it would be a cycle, and keep every input until the next collection.
    if pending not in found:
        for _, source in pending.call.sources():
            if isinstance(source, Pending):
                _visit(source, found)
        found[pending] = None


def ancestry(wanted: list[Pending]) -> list[Pending]:
    """These and all that they wait for, each after its sources."""
    found: dict[Pending, None] = {}
    for pending in wanted:
        _visit(pending, found)
    return list(found)

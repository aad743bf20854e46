"""Tells how two recordings of a function differ, which means that it broke its promise."""

from __future__ import annotations

import enum
from functools import partial
from types import FunctionType, MethodType, NoneType
from typing import Any

import numpy as np

from tensorkit._backends.devices import CPU, Device
from tensorkit._backends.placement import to_device
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.generator import Generator
from tensorkit._dtypes.classes import DType
from tensorkit._static.memory import Buffer, Origin, Place, is_array
from tensorkit._static.recording import Recording
from tensorkit._static.results import Slot
from tensorkit._static.steps import Kind, Step

_NUMBERS = (bool, int, float, complex, np.generic)
_BY_VALUE = (str, bytes, NoneType, range, slice, np.dtype, enum.Enum)
_BY_IDENTITY = (DType, Device, Generator, np.ufunc, type)
# A kernel's options can lie in the closures of its closures.
_DEEPEST = 12


def _bytes_of(array: Any) -> tuple[object, ...]:
    return array.shape, array.dtype, to_device(array, CPU).tobytes()


def _parts_of(value: Any) -> Any:
    """What else to compare, in an object that is not a plain value."""
    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return id(value.__code__), value.__defaults__, cells
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, MethodType):
        return value.__func__
    if isinstance(value, dict):
        return list(value.items())
    if hasattr(value, "__dataclass_fields__"):
        return [getattr(value, name) for name in value.__dataclass_fields__]
    return value.number if isinstance(value, Slot) else None


def _change(old: Any, new: Any, depth: int = 0) -> str | None:
    if old is new or depth > _DEEPEST:
        return None
    if isinstance(old, _NUMBERS) and isinstance(new, _NUMBERS):
        is_same = type(old) is type(new) and repr(old) == repr(new)
        return None if is_same else f"has {new} where it had {old}"
    if type(old) is not type(new):
        return f"has a {type(new).__name__} where it had a {type(old).__name__}"
    if type(old) is Place:
        if old.shape != new.shape:
            return f"has shape {new.shape} where it had {old.shape}"
        if old.buffer.number != new.buffer.number or not _is_same(old.buffer, new.buffer):
            return "has another tensor"
        return None if old[1:] == new[1:] else "has another part of a tensor"
    if is_array(old):
        return None if _bytes_of(old) == _bytes_of(new) else "has other values"
    if isinstance(old, _BY_VALUE + _BY_IDENTITY):
        return None if old == new else f"has {new!r} where it had {old!r}"
    if not isinstance(old, tuple | list):
        return _change(_parts_of(old), _parts_of(new), depth + 1)
    if len(old) != len(new):
        return f"has {len(new)} items where it had {len(old)}"
    return next(filter(None, (_change(*x, depth + 1) for x in zip(old, new, strict=True))), None)


def _is_same(old: Buffer, new: Buffer) -> bool:
    """Memory that no variable leads to is a constant, if it is new but has the same elements."""
    if old.anchor is new.anchor or new.origin is Origin.CONSTANT:
        return True
    before = old.anchor if old.origin is Origin.CONSTANT else old.snapshot
    if before is None or new.snapshot is None or _bytes_of(before) != _bytes_of(new.snapshot):
        return False
    new.origin, new.anchor = Origin.CONSTANT, new.snapshot
    return True


def _text_of(step: Step) -> str:
    return f"{step.source.subject or step.source.op} ({step.source.line})"


class OtherPath(Exception):
    """An op went another way because of a value, which the user has promised nothing about."""


def difference(old: Recording, new: Recording) -> str | None:
    """What changed, as a clause. It also finds out which of the new buffers are constants."""
    for before, step in zip(old.steps, new.steps, strict=False):
        if (before.kind, before.source.op) != (step.kind, step.source.op):
            return f"{_text_of(step)} runs where {_text_of(before)} did"
        parts = [(x.args, x.kwargs, x.results, x.kernel) for x in (before, step)]
        if change := _change(parts[0], parts[1]):
            if step.kind is Kind.ASSUMPTION and not _change(before.operands, step.operands):
                raise OtherPath
            return f"{_text_of(step)} {change}"
    if len(new.steps) > len(old.steps):
        return f"{_text_of(new.steps[len(old.steps)])} did not run before"
    if len(new.steps) < len(old.steps):
        return f"{_text_of(old.steps[len(new.steps)])} no longer runs"
    a, b = old.results, new.results
    kept = [[id(x) for x in y.tensors if isinstance(x, Tensor)] for y in (a, b)]
    owners = [[id(owner) for owner, _ in y.grads] for y in (a, b)]
    if kept[0] != kept[1] or owners[0] != owners[1]:
        return "it returns another tensor, or sets another .grad"
    # A version counts the writes so far, and a base may be a tensor of that call alone.
    tensors = [[x[:3] for x in y.tensors if isinstance(x, tuple)] for y in (a, b)]
    saved = [[[each[0] for each in x.saved] for x in y.nodes] for y in (a, b)]
    change = _change((a.outline, tensors[0], saved[0]), (b.outline, tensors[1], saved[1]))
    return change and f"its result {change}"

"""The variables, attributes and contents on one path through the code, and joins of paths."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, Final

from tensorkit._plugin.shapes.values import (
    INT,
    NUMBER,
    Dict,
    Frame,
    Instance,
    Kind,
    List,
    Many,
    Maybe,
    Partial,
    Ref,
    Size,
    Tensor,
    Value,
    is_int,
    is_number,
)
from tensorkit._shapes.checks import shapes_differ
from tensorkit._shapes.shape import ANY, Shape, merge
from tensorkit._shapes.sizes import UNKNOWN

# Holds, by instance and name, the attributes that any call we do not follow may assign.
VOLATILE: Final = Ref()
_MAX_DEPTH = 12


class Heap:
    """A record is replaced and never changed, so that a copy is shallow."""

    def __init__(self, records: dict[Ref, object] | None = None) -> None:
        self.records = records or {}

    def copy(self) -> Heap:
        return Heap(self.records.copy())

    def fields(self, ref: Ref) -> dict[Any, Value]:
        record = self.records.get(ref)
        return record if isinstance(record, dict) else {}

    def store(self, ref: Ref, key: object, value: Value) -> None:
        self.records[ref] = {**self.fields(ref), key: value}

    def contents(self, ref: Ref) -> object:
        return self.records.get(ref, UNKNOWN)

    def new_list(self, contents: object) -> List:
        self.records[ref := List()] = contents
        return ref

    def new_dict(self, contents: object) -> Dict:
        self.records[ref := Dict()] = contents
        return ref

    def escape(self, value: Value) -> None:
        """Forget the contents of the containers in a value, as unseen code may change them."""
        if isinstance(value, (List, Dict)):
            contents, self.records[value] = self.contents(value), UNKNOWN
            self.escape(tuple(contents.values()) if isinstance(contents, dict) else contents)
        elif isinstance(value, tuple):
            for item in value:
                self.escape(item)
        elif isinstance(value, (Many, Maybe)):
            self.escape(value.item if isinstance(value, Many) else value.value)
        elif isinstance(value, Partial):
            self.escape(tuple(value.arguments.values))
        elif isinstance(receiver := getattr(value, "receiver", None), List | Dict):
            self.escape(receiver)

    def forget_volatile(self, name: str | None = None) -> None:
        known = self.fields(VOLATILE)
        if known:
            self.records[VOLATILE] = {k: v for k, v in known.items() if name not in (None, k[1])}

    def reshape(self, tensor: Tensor, shape: Shape) -> Tensor:
        """Change a tensor's shape in place. Any other that may be the same one loses its shape."""
        changed = Tensor(shape, tensor.kind)

        def replace(other: Tensor) -> Tensor:
            if other is tensor:
                return changed
            return other if shapes_differ(other.shape, tensor.shape) else Tensor(ANY, other.kind)

        self.records = {ref: _map_tensors(x, replace) for ref, x in self.records.items()}
        return changed

    def common(self, values: Iterable[Value]) -> Value:
        """What holds for each of these values."""
        items = list(values)
        return reduce(_Join(self, self, self).values, items) if items else UNKNOWN

    def join(self, other: Heap) -> Heap:
        return self.join_with(other, None, None)[0]

    def join_with(self, other: Heap, own: Value, others: Value) -> tuple[Heap, Value]:
        """Of two paths, each of which computed a value."""
        joined = Heap(other.records | self.records)
        join, records = _Join(self, other, joined), self.records
        for ref, record in other.records.items():
            if records.get(ref, record) is not record:
                joined.records[ref] = join.records(ref, records[ref], record)
        if (VOLATILE in records) != (VOLATILE in other.records):
            del joined.records[VOLATILE]
        value = join.values(own, others)
        for lost in join.lost:
            joined.escape(lost)
        return joined, value

    def covers(self, other: Heap) -> bool:
        """Whether a join of this with more paths changed nothing."""
        return all(other.records.get(ref) == record for ref, record in self.records.items())


def _map_tensors(value: object, function: Callable[[Tensor], Tensor]) -> object:
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, Maybe):
        return Maybe(_map_tensors(value.value, function))
    if isinstance(value, Many):
        return Many(_map_tensors(value.item, function))
    if isinstance(value, dict):
        return {key: _map_tensors(item, function) for key, item in value.items()}
    if isinstance(value, tuple) and not isinstance(value, Size):
        return tuple([_map_tensors(item, function) for item in value])
    return value


class _Join:
    def __init__(self, left: Heap, right: Heap, result: Heap) -> None:
        self._left, self._right, self._result = left, right, result
        self._depth = 0
        # Values that a variable may still hold, though we can no longer tell.
        self.lost: list[Value] = []

    def records(self, ref: Ref, a: object, b: object) -> object:
        if isinstance(a, dict) and isinstance(b, dict):
            both = {key: self.values(x, b[key]) for key, x in a.items() if key in b}
            if ref is VOLATILE or a.keys() == b.keys():
                return both
            if isinstance(ref, Frame):  # A variable that one path lacks is read only on the other.
                return a | b | both
            if isinstance(ref, Instance):
                defaults = [x for x in a.keys() ^ b.keys() if ref.cls and ref.cls.defines(x)]
                return a | b | both | dict.fromkeys(defaults, UNKNOWN)
        a, b = [Many(self._each(x.values())) if isinstance(x, dict) and x else x for x in (a, b)]
        return self.values(() if a == {} else a, () if b == {} else b)

    def _each(self, values: Iterable[Value]) -> Value:
        return reduce(self.values, values)

    def values(self, a: Value, b: Value) -> Value:
        if a is b:
            return a
        if isinstance(a, Tensor) and isinstance(b, Tensor):
            return Tensor(merge(a.shape, b.shape), a.kind if a.kind is b.kind else Kind.OTHER)
        if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
            items = list(map(self.values, a, b))
            return Size(items) if isinstance(a, Size) and isinstance(b, Size) else tuple(items)
        if isinstance(a, (tuple, Many)) and isinstance(b, (tuple, Many)):
            items = [y for x in (a, b) for y in ([x.item] if isinstance(x, Many) else x)]
            return Many(self._each(items))
        if type(a) is type(b) and not isinstance(a, (Maybe, Ref)) and a == b:
            return a
        if a is None or b is None or isinstance(a, Maybe) or isinstance(b, Maybe):
            given = [x.value if isinstance(x, Maybe) else x for x in (a, b) if x is not None]
            value = self._each(given)
            return UNKNOWN if value is UNKNOWN else Maybe(value)
        if isinstance(a, Shape) and isinstance(b, Shape):
            return merge(a, b)
        if is_number(a) and is_number(b) and not (isinstance(a, bool) or isinstance(b, bool)):
            return INT if is_int(a) and is_int(b) else NUMBER
        if isinstance(a, Ref) and type(a) is type(b) and self._depth < _MAX_DEPTH:
            assert isinstance(b, Ref)
            if isinstance(a, Instance) or self._depth:
                return self._objects(a, b)
        self.lost += [a, b]
        if self._left is self._right:
            self._result.escape((a, b))
        return UNKNOWN

    def _objects(self, a: Ref, b: Ref) -> Value:
        """Two objects of one class, or two containers in such objects."""
        merged: Ref = type(a)() if isinstance(a, (List, Dict)) else a
        if isinstance(a, Instance) and isinstance(b, Instance):
            if (a.cls, a.layer) != (b.cls, b.layer):
                return UNKNOWN
            merged = Instance(a.cls, a.layer, a.overridden | b.overridden)
        own = self._left.records.get(a, self._result.contents(a))
        self._depth += 1
        record = self.records(a, own, self._right.records.get(b, self._result.contents(b)))
        self._depth -= 1
        if record == own:
            return a
        self._result.records[merged] = record
        return merged

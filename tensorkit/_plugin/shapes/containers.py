"""Tuples, lists and dicts, and what iterating over a value gives."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, TypeAlias

from tensorkit._plugin.shapes.values import (
    INT,
    Arguments,
    Dict,
    Instance,
    List,
    Many,
    Results,
    Size,
    Spread,
    Tensor,
    Value,
    dim_of,
    has_run,
    int_value,
    is_int,
    present,
    size_value,
    tuple_value,
)
from tensorkit._shapes.shape import Shape, Variadic
from tensorkit._shapes.sizes import UNKNOWN

if TYPE_CHECKING:
    from tensorkit._plugin.shapes.interpreter import Interpreter

Items: TypeAlias = tuple[Value, ...] | Many
# The attribute in which a module that is a container keeps its `List` or `Dict`.
CHILDREN = "<children>"
MAX_ITEMS = 256
_ANY_ITEMS = Many(UNKNOWN)


def container_of(run: Interpreter, value: Value) -> Value:
    """The value itself, or what holds the items of a `ModuleList` or a named tuple."""
    value = present(value)
    if not isinstance(value, Instance):
        return value
    fields, cls = run.heap.fields(value), value.cls
    if cls and any(map(cls.defines, ("__iter__", "__getitem__", "__len__"))):
        return value
    if cls and cls.is_tuple:
        return tuple([fields.get(name, UNKNOWN) for name in cls.fields])
    return fields.get(CHILDREN, value)


def frozen(run: Interpreter, value: Value) -> Value:
    """A list's items as they are now."""
    return run.heap.contents(value) if isinstance(value, List) else value


def is_key(value: Value) -> bool:
    return type(value) in (str, int)


def items_of(run: Interpreter, value: Value) -> Items:
    value = container_of(run, value)
    if isinstance(value, (List, Dict)):
        contents = run.heap.contents(value)
        is_known = isinstance(value, List) or isinstance(contents, dict)
        value = contents if is_known else UNKNOWN
    if isinstance(value, Tensor):
        if value.shape.rank == 0:
            return _ANY_ITEMS
        count, rest = value.shape[0], value.shape[1:]
        if isinstance(count, int) and 0 < count <= 8:
            return tuple([Tensor(rest, value.kind) for _ in range(count)])
        return Many(Tensor(rest, value.kind))
    if isinstance(value, Shape) or (
        isinstance(value, range) and len(value[:MAX_ITEMS]) == MAX_ITEMS
    ):
        return Many(INT)
    if isinstance(value, (range, dict)):
        return tuple(value)
    return value if isinstance(value, (tuple, Many)) else _ANY_ITEMS


def one_of(run: Interpreter, items: Items) -> Value:
    """Any one item. A tensor is a new instance, as it stands for others too."""
    item = items.item if isinstance(items, Many) else run.heap.common(items)
    return Tensor(item.shape, item.kind) if isinstance(item, Tensor) else item


def spread(run: Interpreter, value: Value) -> list[Value]:
    """What `*value` adds to a call or a display."""
    if isinstance(value, Shape):
        return [x if isinstance(x, Variadic) else int_value(x) for x in value]
    items = items_of(run, value)
    if isinstance(items, tuple):
        return list(items)
    run_of_items = Spread()
    run_of_items.item = items.item
    return [run_of_items]


def sequence(run: Interpreter, items: list[Value]) -> Value:
    """The contents of a display, which may have had starred items."""
    if not has_run(items) or all(is_int(x) or type(x) is Variadic for x in items):
        return tuple_value(items) if len(items) <= MAX_ITEMS else Many(run.heap.common(items))
    each = [getattr(x, "item", INT) if isinstance(x, Variadic) else x for x in items]
    return Many(run.heap.common(each))


def new_list(run: Interpreter, contents: Value) -> List:
    return run.heap.new_list(Many(INT) if isinstance(contents, Shape) else contents)


def concatenate(run: Interpreter, left: Value, right: Value) -> Value:
    joined = sequence(run, spread(run, left) + spread(run, right))
    return new_list(run, joined) if isinstance(left, List) else joined


def repeat(run: Interpreter, value: Value, count: Value) -> Value:
    items = items_of(run, value)
    if isinstance(items, tuple) and isinstance(count, int) and len(items) * count <= MAX_ITEMS:
        items = items * max(count, 0)
    else:
        items = Many(one_of(run, items))
    return new_list(run, items) if isinstance(value, List) else items


def length_of(run: Interpreter, value: Value) -> Value:
    value = container_of(run, value)
    if isinstance(value, Tensor):
        return INT if value.shape.rank == 0 else int_value(value.shape[0])
    if isinstance(value, Shape) and value.variadic:
        run.equated.add(f"prod({value.variadic.name})")
    items = items_of(run, value)
    return len(items) if isinstance(items, tuple) else INT


def unpack(run: Interpreter, node: ast.Tuple | ast.List, value: Value) -> list[Value]:
    """A value for each target."""
    count, value = len(node.elts), present(value)
    star = next((at for at, x in enumerate(node.elts) if isinstance(x, ast.Starred)), None)
    if isinstance(value, Shape):
        front = count if star is None else star
        back = count if star is None else count - star - 1
        sizes: list[Value] = [INT] * count
        sizes[: min(front, len(value.head))] = map(int_value, value.head[:front])
        for place in range(1, min(back, len(value.tail)) + 1):
            sizes[-place] = int_value(value.tail[-place])
        if star is not None:
            sizes[star] = size_value(value[front : -back or None])
        return sizes
    items = items_of(run, value)
    if isinstance(items, Many):
        return [new_list(run, items) if at == star else one_of(run, items) for at in range(count)]
    if star is not None and len(items) >= count - 1:
        end = len(items) - (count - star - 1)
        return [*items[:star], new_list(run, items[star:end]), *items[end:]]
    if len(items) == count:
        return list(items)
    if isinstance(value, Size):
        run.complain(node, f"cannot unpack the shape {_shape(value)} into {count} sizes")
    elif isinstance(value, (Results, Tensor)) and not getattr(value, "fields", ()):
        run.complain(node, f"cannot unpack {len(items)} tensors into {count} names")
    return [UNKNOWN] * count


def _shape(size: Size) -> Shape:
    return Shape(*map(dim_of, size))


def _is_constant(index: slice) -> bool:
    bounds = (index.start, index.stop, index.step)
    return all(x is None or type(x) is int for x in bounds) and index.step != 0


def get_item(run: Interpreter, node: ast.AST, container: Value, index: Value) -> Value:
    contents = run.heap.contents(container) if isinstance(container, (List, Dict)) else container
    if isinstance(container, Dict):
        if isinstance(contents, dict):
            known = is_key(index) and index in contents
            return contents[index] if known else one_of(run, tuple(contents.values()))
        return one_of(run, contents) if isinstance(contents, Many) else UNKNOWN
    if isinstance(contents, Shape):
        if isinstance(index, slice):
            return size_value(contents[index]) if _is_constant(index) else Many(INT)
        return int_value(contents[dim_of(index)])
    if not isinstance(contents, (tuple, Many)):
        return UNKNOWN
    if isinstance(index, slice):
        part: Items = (
            Many(one_of(run, contents))
            if not (isinstance(contents, tuple) and _is_constant(index))
            else contents[index]
        )
        if isinstance(container, Size) and isinstance(part, tuple):
            return Size(part)
        return new_list(run, part) if isinstance(container, List) else part
    if isinstance(contents, tuple) and isinstance(index, int):
        if -len(contents) <= index < len(contents):
            return contents[index]
        if isinstance(contents, Size):
            run.complain(node, f"the shape {_shape(contents)} has no dimension {index}")
        return UNKNOWN
    if is_int(index):
        return one_of(run, contents)
    run.heap.escape(contents)
    return UNKNOWN


def set_item(run: Interpreter, container: Value, index: Value, value: Value) -> None:
    if isinstance(container, (List, Dict)):
        contents = run.heap.contents(container)
        if isinstance(contents, dict) and is_key(index):
            run.heap.store(container, index, value)
            return
        if (
            isinstance(contents, tuple)
            and isinstance(index, int)
            and -len(contents) <= index < len(contents)
        ):
            changed = list(contents)
            changed[index] = value
            run.heap.records[container] = tuple(changed)
            return
        if contents is not UNKNOWN and (isinstance(container, Dict) or is_int(index)):
            items = tuple(contents.values()) if isinstance(contents, dict) else contents
            old = [items.item] if isinstance(items, Many) else items
            assert isinstance(old, (list, tuple))
            _summarise(run, container, [*old, value])
            return
    run.heap.escape((container, value))


def _summarise(run: Interpreter, container: List | Dict, items: list[Value]) -> None:
    item = run.heap.common(items)
    run.heap.escape(item)
    run.heap.records[container] = Many(item)


def extend(run: Interpreter, target: List, more: list[Value]) -> None:
    if run.heap.contents(target) is UNKNOWN:
        run.heap.escape(tuple(more))
        return
    contents = sequence(run, spread(run, target) + more)
    if isinstance(contents, tuple):
        run.heap.records[target] = contents
    else:
        _summarise(run, target, [contents.item if isinstance(contents, Many) else INT])


def call_method(run: Interpreter, receiver: Value, name: str, arguments: Arguments) -> Value:
    given = arguments.positional if arguments.is_exact and not arguments.keywords else None
    contents = run.heap.contents(receiver) if isinstance(receiver, (List, Dict)) else receiver
    match receiver, name, given:
        case List() as target, "append", [item]:
            extend(run, target, [item])
            return None
        case List() as target, "extend", [more]:
            extend(run, target, spread(run, more))
            return None
        case List(), "pop", [] if isinstance(contents, tuple) and contents:
            run.heap.records[receiver] = contents[:-1]
            return contents[-1]
        case List(), "copy", []:
            return new_list(run, contents)
        case Dict(), "keys", []:
            return items_of(run, receiver)
        case Dict(), "values" | "items", [] if isinstance(contents, dict):
            return tuple(contents.values() if name == "values" else contents.items())
        case Dict(), "values" | "items", [] if isinstance(contents, Many):
            return contents if name == "values" else Many((UNKNOWN, contents.item))
        case Dict(), "get", [key, *default] if contents is not UNKNOWN:
            fallback = default[0] if default else None
            if isinstance(contents, dict) and is_key(key):
                return contents.get(key, fallback)
            return run.heap.common([get_item(run, ast.Pass(), receiver, UNKNOWN), fallback])
        case Size() as size, "numel", []:
            return int_value(_shape(size).numel)
        case Shape() as shape, "numel", []:
            return int_value(shape.numel)
        case _, "index" | "count", _:
            return INT
    run.heap.escape((receiver, *arguments.values))
    return UNKNOWN

"""Conditions, which are true, false, or None where we cannot tell.

Sizes that an undecided condition compares may be equal from then on, so they are noted.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tensorkit._plugin.shapes import containers
from tensorkit._plugin.shapes.program import Class
from tensorkit._plugin.shapes.values import (
    Dict,
    External,
    Function,
    Instance,
    List,
    Maybe,
    Tensor,
    Value,
    is_size,
    map_sizes,
    present,
)
from tensorkit._shapes.inference import infer
from tensorkit._shapes.rules import creation
from tensorkit._shapes.shape import Item, Variadic
from tensorkit._shapes.sizes import UNKNOWN, Symbolic, names_in

if TYPE_CHECKING:
    from tensorkit._plugin.shapes.interpreter import Interpreter

_ORDERS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_Constant = int | float | str | None


def note_names(run: Interpreter, names: set[str], *values: Value) -> None:
    def note(item: Item) -> Item:
        size = item.numel if isinstance(item, Variadic) else item
        names.update([name.text for name in names_in(size) if not name.is_soft])
        return item

    for value in values:
        map_sizes(run.heap.contents(value) if isinstance(value, List) else value, note)


@contextmanager
def local_orders(run: Interpreter) -> Iterator[None]:
    """Sizes that are ordered within this say nothing about the code after it."""
    before = set(run.ordered)
    yield
    run.ordered = before


def truth(run: Interpreter, value: Value) -> bool | None:
    if isinstance(value, (_Constant, tuple, range)):
        return bool(value)
    container = containers.container_of(run, value)
    if isinstance(value, Maybe):
        return None
    if isinstance(container, (List, Dict)):
        contents = run.heap.contents(container)
        return bool(contents) if isinstance(contents, (tuple, dict)) else None
    if isinstance(value, Symbolic):
        note_names(run, run.ordered, value)
    if isinstance(value, Instance):
        cls = value.cls
        is_plain = not cls or (cls.is_whole and not any(map(cls.defines, ("__bool__", "__len__"))))
        return True if is_plain and container is value else None
    return True if isinstance(value, (Function, Class)) else None


def negate(outcome: bool | None) -> bool | None:
    return None if outcome is None else not outcome


def all_of(outcomes: Iterable[bool | None]) -> bool | None:
    found = set(outcomes)
    return False if False in found else None if None in found else True


def any_of(outcomes: Iterable[bool | None]) -> bool | None:
    return negate(all_of(map(negate, outcomes)))


def _check_condition(value: Value) -> None:
    if isinstance(value, Tensor):
        infer("a condition", creation.item, {"input": value.shape}, [value.shape], None)


def decide(run: Interpreter, node: ast.expr) -> bool | None:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return negate(decide(run, node.operand))
    if not isinstance(node, ast.BoolOp):
        value = run.evaluate(node)
        run.attempt(node, lambda adjust: _check_condition(adjust(present(value))))
        return truth(run, value)
    final, is_sure = isinstance(node.op, ast.Or), True
    for operand in node.values:
        if is_sure:
            outcome = decide(run, operand)
        else:
            before = run.heap.copy()
            with run.doubting():
                outcome = decide(run, operand)
            run.merge([before, run.heap])
        if outcome is final:
            return final
        is_sure &= outcome is not None
    return not final if is_sure else None


def _equal(run: Interpreter, a: Value, b: Value) -> bool | None:
    if isinstance(a, _Constant) and isinstance(b, _Constant):
        return a == b
    if is_size(a) and is_size(b) and isinstance(gap := a - b, int):
        return gap == 0
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all_of([_equal(run, x, y) for x, y in zip(a, b, strict=True)])
    note_names(run, run.equated, a, b)
    return None


def _identical(a: Value, b: Value) -> bool | None:
    if b is None:
        return None if a is UNKNOWN or isinstance(a, (Maybe, External)) else a is None
    return a is b if isinstance(a, bool) and isinstance(b, bool) else None


def compare(run: Interpreter, op: ast.cmpop, a: Value, b: Value) -> bool | None:
    match op:
        case ast.Eq():
            return _equal(run, a, b)
        case ast.Is():
            return _identical(a, b)
        case ast.In():
            items = containers.items_of(run, b)
            if isinstance(items, tuple) and not isinstance(b, Maybe):
                return any_of([_equal(run, a, item) for item in items])
            note_names(run, run.equated, a, b)
            return None
        case ast.NotEq() | ast.IsNot() | ast.NotIn():
            plain = {ast.NotEq: ast.Eq, ast.IsNot: ast.Is, ast.NotIn: ast.In}[type(op)]
            return negate(compare(run, plain(), a, b))
    if isinstance(a, (int, float)) and isinstance(b, (int, float)):
        return _ORDERS[type(op)](a, b)
    if is_size(a) and is_size(b) and isinstance(gap := a - b, int):
        return _ORDERS[type(op)](gap, 0)
    note_names(run, run.ordered, a, b)
    return None

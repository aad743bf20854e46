"""The value that a hint promises, and the check of a value against one."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tensorkit._plugin.shapes.hints import Form, Hint
from tensorkit._plugin.shapes.values import (
    INT,
    NUMBER,
    Dict,
    List,
    Many,
    Maybe,
    Sizes,
    Tensor,
    Value,
    dim_of,
    fresh,
    int_value,
    is_int,
    present,
)
from tensorkit._shapes.annotations import Bindings
from tensorkit._shapes.checks import same, shapes_differ
from tensorkit._shapes.shape import ANY, REST, Shape, Variadic
from tensorkit._shapes.sizes import UNKNOWN, Dim, is_firm, named

if TYPE_CHECKING:
    from tensorkit._plugin.shapes.interpreter import Adjust, Interpreter


class Claim(NamedTuple):
    """A value that must fit a hint. The subject starts the message."""

    hint: Hint
    value: Value
    subject: str


def hard_sizes(names: Iterable[str]) -> Sizes:
    return {x: Shape(Variadic(x[1:])) if x[0] == "*" else named(x) for x in names}


def soft_sizes(names: Iterable[str]) -> Sizes:
    return {x: ANY if x[0] == "*" else fresh(x) for x in names}


def _bindings(sizes: Sizes) -> Bindings:
    return Bindings(
        {name: x for name, x in sizes.items() if not isinstance(x, Shape)},
        {name[1:]: x for name, x in sizes.items() if isinstance(x, Shape)},
    )


def assume(run: Interpreter, hint: Hint, sizes: Sizes, label: str = "_") -> Value:
    """A value of which only the hint is known. `label` is what an int is called in messages."""
    if unbound := hint.names.difference(sizes):
        sizes = soft_sizes(unbound) | sizes
    match hint.form:
        case Form.TENSOR if hint.pattern is not None:
            return Tensor(_bindings(sizes).shape_of(hint.pattern.shape), hint.kind)
        case Form.TENSOR:
            return Tensor(ANY, hint.kind)
        case Form.INT if hint.pattern is not None:
            return int_value(_bindings(sizes).size_of(hint.pattern.shape[0]))
        case Form.INT:
            return INT if label == "_" else fresh(label)
        case Form.NUMBER:
            return NUMBER
        case Form.OPTIONAL:
            value = assume(run, hint.parts[0], sizes, label)
            return UNKNOWN if value is UNKNOWN else Maybe(value)
        case Form.TUPLE:
            return tuple([assume(run, part, sizes) for part in hint.parts])
        case Form.SEQUENCE | Form.MAPPING:
            # What two items have in common, since each object has sizes of its own.
            item = run.heap.common([assume(run, hint.parts[0], sizes) for _ in range(2)])
            run.heap.escape(item)
            make = run.heap.new_list if hint.form is Form.SEQUENCE else run.heap.new_dict
            return make(Many(item))
        case Form.OBJECT:
            assert hint.cls
            return run.any_instance(hint.cls)
    return None if hint.form is Form.NONE else UNKNOWN


def _parts(run: Interpreter, claim: Claim) -> list[Claim]:
    """The claims on single tensors and ints that a claim comes to."""
    hint, value, subject = claim.hint, present(claim.value), claim.subject
    if not hint.has_shapes:
        return []
    if hint.form is Form.OPTIONAL:
        return _parts(run, Claim(hint.parts[0], value, subject))
    if hint.form in (Form.TENSOR, Form.INT):
        return [Claim(hint, value, subject)]
    contents = run.heap.contents(value) if isinstance(value, List | Dict) else value
    pairs: list[tuple[object, Hint, Value]] = []
    if isinstance(contents, Many) and hint.form is not Form.TUPLE:
        return _parts(run, Claim(hint.parts[0], contents.item, f"each item of {subject}"))
    if isinstance(contents, dict) and hint.form is Form.MAPPING:
        pairs = [(repr(key), hint.parts[0], item) for key, item in contents.items()]
    elif isinstance(contents, tuple) and hint.form is Form.SEQUENCE:
        pairs = [(at, hint.parts[0], item) for at, item in enumerate(contents)]
    elif isinstance(contents, tuple) and len(contents) == len(hint.parts):
        pairs = list(zip(range(len(contents)), hint.parts, contents, strict=True))
    inner = [Claim(part, item, f"item {key} of {subject}") for key, part, item in pairs]
    return [leaf for part in inner for leaf in _parts(run, part)]


def conform(run: Interpreter, node: ast.AST, claims: Sequence[Claim], sizes: Sizes) -> Sizes | None:
    """What the names stand for if the values fit their hints. Otherwise it reports the first."""
    leaves = [leaf for claim in claims for leaf in _parts(run, claim)]
    if not leaves:
        return dict(sizes)

    def match(adjust: Adjust) -> Sizes:
        adjusted = {name: adjust(size) for name, size in sizes.items()}
        bindings = _bindings(
            {k: x if isinstance(x, Shape) else dim_of(x) for k, x in adjusted.items()}
        )
        for hint, given, subject in leaves:
            assert hint.pattern is not None
            value = adjust(given)
            if hint.form is Form.TENSOR and isinstance(value, Tensor):
                bindings.match(hint.pattern, value.shape, subject)
            elif hint.form is Form.INT and is_int(value):
                bindings.match_int(hint.pattern, dim_of(value), subject)
        bindings.finish()
        found: Sizes = {name: x for name, x in bindings.sizes.items() if x is not UNKNOWN}
        return found | {f"*{name}": shape for name, shape in bindings.variadics.items()}

    return run.attempt(node, match)


def refine(value: Value, promised: Value) -> Value:
    """What is known from both, of a value that fits its hint."""
    if value is UNKNOWN or (value is INT and is_int(promised)):
        return promised
    if isinstance(promised, Maybe):
        if isinstance(value, Maybe):
            return Maybe(refine(value.value, promised.value))
        return None if value is None else refine(value, promised.value)
    if isinstance(value, Tensor) and isinstance(promised, Tensor):
        if shapes_differ(value.shape, promised.shape):
            return promised
        shape = same(promised.shape, value.shape) if promised.shape != ANY else value.shape
        kind = max(value.kind, promised.kind, key=lambda each: each.value)
        return value if (shape, kind) == (value.shape, value.kind) else Tensor(shape, kind)
    if type(value) is tuple and isinstance(promised, tuple) and len(value) == len(promised):
        return tuple(map(refine, value, promised))
    if is_int(value) and is_int(promised) and not is_firm(dim_of(value)):
        return promised if is_firm(dim_of(promised)) else value
    return value


def is_settled(hint: Hint, sizes: Sizes) -> bool:
    """Whether a hint says all that there is to know of a result."""
    if hint.pattern is not None:
        is_open = any(item is UNKNOWN or item == REST for item in hint.pattern.shape)
        return not is_open and hint.names <= sizes.keys()
    return bool(hint.parts) and all(is_settled(part, sizes) for part in hint.parts)


def declare(
    run: Interpreter, node: ast.AST, claim: Claim, sizes: Sizes, makes_names: bool
) -> tuple[Value, Sizes]:
    """An annotated assignment: the value as declared, and the names with any that it adds.

    With `makes_names`, a new name for a size that is not known becomes a hard one.
    """
    hint, value = claim.hint, claim.value
    if not hint.has_shapes:
        return assume(run, hint, {}) if value is UNKNOWN else value, sizes
    found = conform(run, node, [claim], sizes)
    new = hint.bound_names - sizes.keys()
    learnt = {name: size for name, size in (found or {}).items() if name in new}
    if makes_names:
        learnt |= hard_sizes([name for name in new if not _is_firm(learnt.get(name, UNKNOWN))])
    promised = assume(run, hint, sizes | learnt)
    if isinstance(value, List | Dict) and run.heap.contents(value) is UNKNOWN:
        return value, sizes
    return promised if found is None else refine(value, promised), sizes | learnt


def _is_firm(size: Dim | Shape) -> bool:
    if isinstance(size, Shape):
        return size.variadic != REST and all(map(is_firm, (*size.head, *size.tail)))
    return is_firm(size)

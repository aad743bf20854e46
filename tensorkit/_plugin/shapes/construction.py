"""Makes instances of users' classes, from a call or from nothing but the class."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, NamedTuple

from tensorkit._plugin.shapes import calls, modules, objects
from tensorkit._plugin.shapes.contracts import (
    Claim,
    assume,
    conform,
    hard_sizes,
    refine,
    soft_sizes,
)
from tensorkit._plugin.shapes.heap import Heap
from tensorkit._plugin.shapes.hints import Hint
from tensorkit._plugin.shapes.program import Class, Field
from tensorkit._plugin.shapes.sources import Definition, last_name
from tensorkit._plugin.shapes.values import (
    Arguments,
    Frame,
    Function,
    Instance,
    Sizes,
    Spread,
    Value,
)
from tensorkit._shapes.sizes import UNKNOWN

if TYPE_CHECKING:
    from tensorkit._plugin.shapes.interpreter import Interpreter

_MAX_NESTING = 4


def _maker(cls: Class) -> Function | Class | None:
    """Its `__init__`, or the record whose fields stand for one."""
    for each in cls.classes:
        member = each.member("__init__")
        if member and member[0] is each:
            return (
                Function(member[1], each.closure, each)
                if isinstance(member[1], Definition)
                else None
            )
        if each.is_record:
            return each
    return None


def _fields(cls: Class) -> dict[str, Field]:
    return {
        name: field
        for name, field in cls.fields.items()
        if field.owner.is_record and last_name(field.node.annotation) != "ClassVar"
    }


def _field_hints(run: Interpreter, cls: Class) -> dict[str, Hint]:
    return {name: run.hint(x.node.annotation, x.owner.closure) for name, x in _fields(cls).items()}


def record_names(run: Interpreter, cls: Class) -> frozenset[str]:
    """The names of sizes that stay the same in an instance of a record."""
    hints = _field_hints(run, cls)
    return frozenset().union(
        *[x.bound_names for name, x in hints.items() if not cls.is_volatile(name)]
    )


def construct(run: Interpreter, node: ast.AST, cls: Class, arguments: Arguments) -> Value:
    if not cls.is_plain:
        return run.lose(arguments.values)
    instance, maker = Instance(cls, cls.layer, frozenset()), _maker(cls)
    if isinstance(maker, Class):
        return _fill(run, node, instance, maker, _bind_fields(run, maker, arguments), {})
    if maker:
        run.call(node, maker, arguments.after(instance))
    elif cls.layer:
        modules.initialise(run, node, instance, arguments)
    else:
        run.lose(arguments.values)
    return instance


def _options(field: Field) -> dict[str | None, ast.expr] | None:
    """Those given to `dataclasses.field`."""
    value = field.node.value
    is_field = isinstance(value, ast.Call) and last_name(value) == "field"
    return (
        {x.arg: x.value for x in value.keywords}
        if is_field and isinstance(value, ast.Call)
        else None
    )


def _bind_fields(run: Interpreter, cls: Class, arguments: Arguments) -> dict[str, Value]:
    fields = _fields(cls)
    positional = []
    for name, field in fields.items():
        options = _options(field) or {}
        if last_name(field.node.annotation) == "KW_ONLY" or "kw_only" in options:
            break
        if getattr(options.get("init"), "value", True):
            positional.append(name)
    if not arguments.is_exact or len(arguments.positional) > len(positional):
        run.lose(arguments.values)
        return {name: arguments.keywords.get(name, UNKNOWN) for name in fields}
    values = dict(zip(positional, arguments.positional, strict=False)) | arguments.keywords
    for name, field in fields.items():
        if name not in values:
            given = _options(field)
            default = field.node.value if given is None else given.get("default")
            frame = Frame(field.owner.source, field.owner.scope, field.owner.closure)
            values[name] = run.aside(default, frame) if default else UNKNOWN
    return values


def _fill(
    run: Interpreter,
    node: ast.AST,
    instance: Instance,
    cls: Class,
    values: dict[str, Value],
    sizes: Sizes,
) -> Value:
    """What the constructor of a dataclass, a named tuple or a typed dict does."""
    hints = _field_hints(run, cls)
    claims = [
        Claim(hint, values[name], f"field {name} of {cls.name}") for name, hint in hints.items()
    ]
    found = conform(run, node, claims, sizes)
    names = record_names(run, cls)
    sizes = soft_sizes(names) | (found or {})
    for name, hint in hints.items():
        if found is None or values[name] is UNKNOWN:
            values[name] = assume(run, hint, sizes, name)
        elif hint.has_shapes:
            values[name] = refine(values[name], assume(run, hint, sizes))
    if cls.is_dict:
        return run.heap.new_dict(values)
    objects.remember_sizes(run, instance, cls, {name: sizes[name] for name in names})
    passed = [name for name, x in _fields(cls).items() if last_name(x.node.annotation) == "InitVar"]
    for name in hints.keys() - passed:
        objects.put(run, instance, name, values[name], cls.is_tuple or not cls.is_volatile(name))
    if cls.defines("__post_init__"):
        finish = objects.attribute(run, node, instance, "__post_init__")
        run.call(node, finish, Arguments([values[name] for name in passed]))
    return instance


class _Prototype(NamedTuple):
    instance: Value
    heap: Heap
    equated: set[str]


def make_own_self(run: Interpreter, cls: Class) -> None:
    """Make the `self` of the method being checked. All the methods of a class share the work."""
    made = run.program.selves.get(cls)
    if isinstance(made, _Prototype):
        run.own_self, run.heap, run.equated = made.instance, made.heap.copy(), set(made.equated)
        return
    any_instance(run, cls, {}, is_own=True)
    if cls.closure.parent is None:
        run.equated |= run.ordered
        run.program.selves[cls] = _Prototype(run.own_self, run.heap.copy(), set(run.equated))
    run.steps = 0


def any_instance(run: Interpreter, cls: Class, sizes: Sizes, is_own: bool = False) -> Value:
    """What holds for every instance. `is_own` makes it the `self` of the method being checked."""
    if not cls.is_plain:
        return UNKNOWN
    instance, maker = Instance(cls, cls.layer, cls.overridden), _maker(cls)
    if is_own:
        run.own_self = instance
    if cls in run.building or len(run.building) >= _MAX_NESTING:
        return instance
    run.building.append(cls)
    made: Value = instance
    with run.silenced():
        if isinstance(maker, Class):
            sizes = hard_sizes(record_names(run, maker)) if is_own else sizes
            made = _fill(
                run, cls.node, instance, maker, dict.fromkeys(_fields(maker), UNKNOWN), sizes
            )
        elif maker:
            values, _ = calls.any_arguments(run, maker, {}, is_own)
            spec = maker.node.args
            names = [x.arg for x in (*spec.posonlyargs, *spec.args)][1:]
            keywords = {x.arg: values[x.arg] for x in spec.kwonlyargs}
            positional = [instance, *[values[name] for name in names]]
            positional += [Spread()] * bool(spec.vararg)
            run.call(cls.node, maker, Arguments(positional, keywords, bool(spec.kwarg)))
    run.building.pop()
    run.heap.forget_volatile()
    return made

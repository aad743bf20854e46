"""Reads and writes attributes."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Final

from tensorkit._plugin.shapes import containers, modules, operations, variables
from tensorkit._plugin.shapes.contracts import Claim, assume, declare
from tensorkit._plugin.shapes.heap import VOLATILE
from tensorkit._plugin.shapes.hints import NOTHING, Hint
from tensorkit._plugin.shapes.program import Class, decorators_of, function_value
from tensorkit._plugin.shapes.sources import CONSTRUCTORS, Definition
from tensorkit._plugin.shapes.values import (
    Arguments,
    Dict,
    External,
    Frame,
    Function,
    Instance,
    List,
    Method,
    Module,
    Partial,
    Results,
    Sizes,
    Super,
    Tensor,
    Value,
    dim_of,
    present,
)
from tensorkit._shapes.shape import ANY, Shape
from tensorkit._shapes.sizes import UNKNOWN

if TYPE_CHECKING:
    from tensorkit._plugin.shapes.interpreter import Interpreter

# In an instance's record, for an attribute whose value is under `VOLATILE`, if it is known.
_MOVED: Final = object()


def sizes_of(run: Interpreter, instance: Value, cls: Class) -> Sizes:
    """What the names in the annotations of a class and its ancestors stand for in an instance."""
    fields = run.heap.fields(instance) if isinstance(instance, Instance) else {}
    sizes: Sizes = {}
    for each in cls.classes[::-1]:
        pairs = fields.get(("sizes", each))
        for pair in pairs if isinstance(pairs, tuple) else ():
            if isinstance(pair, tuple) and isinstance(name := pair[0], str):
                sizes[name] = pair[1] if isinstance(pair[1], Shape) else dim_of(pair[1])
    return {name: size for name, size in sizes.items() if size is not UNKNOWN}


def remember_sizes(run: Interpreter, instance: Instance, cls: Class, sizes: Sizes) -> None:
    run.heap.store(instance, ("sizes", cls), tuple(sorted(sizes.items())))


def layer_holding(run: Interpreter, like: Instance, children: List) -> Value:
    """A slice of a `Sequential` or a `ModuleList`."""
    part = Instance(None, like.layer, frozenset())
    run.heap.store(part, containers.CHILDREN, children)
    return UNKNOWN if like.cls else part


def attribute(run: Interpreter, node: ast.AST, owner: Value, name: str) -> Value:
    match present(owner):
        case Tensor() as tensor:
            return operations.attribute(run, node, tensor, name)
        case Module(module):
            return variables.global_value(run, run.program.find(module, name))
        case Instance() as instance:
            return _of_instance(run, node, instance, name)
        case Super(instance, after):
            member = instance.cls.member(name, after) if instance.cls else None
            if member:
                return _member(run, node, *member, instance)
            return Method(instance, name) if instance.layer else UNKNOWN
        case Class() as cls:
            member = cls.member(name)
            is_constant = cls.is_plain and not cls.is_volatile(name) and cls.is_whole
            return _member(run, node, *member, cls) if member and is_constant else UNKNOWN
        case External(fullname):
            return External(f"{fullname}.{name}") if fullname.startswith("tensorkit.") else UNKNOWN
        case Results() as results if name in results.fields[: len(results)]:
            return results[results.fields.index(name)]
        case List() | Dict() | tuple() | Shape() as container:
            is_method = not isinstance(container, tuple) or name == "numel"
            return Method(container, name) if is_method else UNKNOWN
    return UNKNOWN


def _declared(run: Interpreter, cls: Class | None, name: str) -> Hint:
    field = cls.declarations.get(name) if cls else None
    return run.hint(field.node.annotation, field.owner.closure) if field else NOTHING


def _of_instance(run: Interpreter, node: ast.AST, instance: Instance, name: str) -> Value:
    cls, fields = instance.cls, run.heap.fields(instance)
    member = cls.member(name) if cls else None
    is_routine = member is not None and isinstance(member[1], Definition)
    if name in instance.overridden and not (member and is_routine and _has_shapes(run, *member)):
        value: Value = UNKNOWN
    elif name in fields:
        value = fields[name]
        if value is _MOVED:
            value = run.heap.fields(VOLATILE).get((instance, name), UNKNOWN)
    elif cls and member:
        is_replaced = cls.is_volatile(name) or any(name in x.scope.attributes for x in cls.classes)
        is_property = "property" in decorators_of(member[1])
        value = (
            UNKNOWN if is_replaced and not is_property else _member(run, node, *member, instance)
        )
    else:
        value = modules.attribute(run, instance, name) if instance.layer else UNKNOWN
    if value is UNKNOWN and cls:
        return assume(run, _declared(run, cls, name), sizes_of(run, instance, cls))
    return value


def _has_shapes(run: Interpreter, cls: Class, node: ast.AST) -> bool:
    assert isinstance(node, Definition)
    return run.hint(node.returns, cls.closure).has_shapes


def _member(run: Interpreter, node: ast.AST, cls: Class, member: ast.AST, through: Value) -> Value:
    """Something that the body of `cls` defines, read through an instance or a class."""
    if isinstance(member, Definition):
        function, decorators = (
            function_value(Function(member, cls.closure, cls)),
            decorators_of(member),
        )
        if function is UNKNOWN or "staticmethod" in decorators:
            return function
        if "classmethod" in decorators:
            own = through.cls if isinstance(through, Instance) else through
            return Partial(function, Arguments([own]))
        if "property" in decorators or "cached_property" in decorators:
            is_read = isinstance(through, Instance)
            return run.call(node, function, Arguments([through])) if is_read else UNKNOWN
        return (
            Partial(function, Arguments([through])) if isinstance(through, Instance) else function
        )
    match member:
        case (
            ast.Assign([ast.Name()], ast.expr() as given) | ast.AnnAssign(value=ast.expr() as given)
        ):
            value = run.aside(given, Frame(cls.source, cls.scope, cls.closure))
            run.heap.escape(value)
            return (
                UNKNOWN
                if isinstance(value, Function | Instance) and not getattr(value, "layer", "")
                else value
            )
    return UNKNOWN


def _is_under_construction(run: Interpreter, instance: Instance) -> bool:
    function = run.activation.function
    if function is None or getattr(function.node, "name", "") not in CONSTRUCTORS:
        return False
    return next(iter(run.heap.fields(run.frame).values()), None) is instance


def set_attribute(
    run: Interpreter, node: ast.AST, owner: Value, name: str, value: Value, hint: Hint = NOTHING
) -> None:
    owner = present(owner)
    if isinstance(owner, Tensor):
        shape = value.shape if isinstance(value, Tensor) else ANY
        if name == "data" and shape != owner.shape:
            run.heap.reshape(owner, shape)
        return
    run.heap.forget_volatile(name)
    if not isinstance(owner, Instance):
        run.heap.escape(value)
        return
    cls = owner.cls
    if cls is None:
        run.heap.store(owner, name, value)
        return
    member = cls.member(name)
    if member and "property" in decorators_of(member[1]):
        run.lose([value])
        return
    is_building = _is_under_construction(run, owner)
    is_stable = is_building and not cls.is_volatile(name)
    claim = Claim(
        _declared(run, cls, name) if hint is NOTHING else hint,
        value,
        f"attribute {name} of {cls.name}",
    )
    home = (
        run.activation.function.owner if run.activation.function and is_building else None
    ) or cls
    known = sizes_of(run, owner, home)
    value, sizes = declare(run, node, claim, known, is_stable and owner is run.own_self)
    if is_stable and sizes.keys() != known.keys():
        remember_sizes(run, owner, home, sizes)
    put(run, owner, name, value, is_stable)


def put(run: Interpreter, instance: Instance, name: str, value: Value, is_stable: bool) -> None:
    sources = (
        [run.program.source, *[x.source for x in instance.cls.classes]] if instance.cls else []
    )
    if any(name in source.mutated for source in sources):
        run.heap.escape(containers.container_of(run, value))
    run.heap.store(instance, name, value if is_stable else _MOVED)
    # In a loop, one instance may stand for several, of which only one changes.
    if not is_stable and not any(x.loops for x in run.stack):
        run.heap.store(VOLATILE, (instance, name), value)

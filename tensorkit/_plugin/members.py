"""Declares the attributes that a module makes by name, as with `register_buffer("mask", ...)`."""

from __future__ import annotations

from collections.abc import Iterator

from mypy import nodes as n
from mypy.plugin import ClassDefContext
from mypy.plugins.common import add_attribute_to_class
from mypy.server.subexpr import get_subexpressions
from mypy.types import Type

from tensorkit._plugin.choices import TENSOR
from tensorkit._plugin.scope import ANYTHING

_CLASSES = {
    "register_buffer": TENSOR,
    "register_parameter": "tensorkit.nn.parameter.Parameter",
    "register_module": None,
    "add_module": None,
}


def _assigned(cls: n.ClassDef) -> Iterator[str]:
    """The names of the class's body, and the attributes that its constructor assigns outright."""
    bodies = [x.body for x in cls.defs.body if isinstance(x, n.FuncDef) and x.name == "__init__"]
    for statement in [x for block in (cls.defs, *bodies) for x in block.body]:
        if isinstance(statement, n.AssignmentStmt):
            kind = n.NameExpr if statement in cls.defs.body else n.MemberExpr
            yield from [x.name for x in statement.lvalues if isinstance(x, kind)]


def declare(context: ClassDefContext) -> None:
    """A name that the class also assigns or annotates keeps the type that it has from that."""
    expressions = get_subexpressions(context.cls.defs)
    assigned = set(_assigned(context.cls))
    for call in expressions:
        match call:
            case n.CallExpr(
                callee=n.MemberExpr(expr=n.NameExpr(name="self"), name=method),
                args=[n.StrExpr(value=name), *rest],
            ) if method in _CLASSES and name not in assigned and not context.cls.info.get(name):
                cls = _CLASSES[method]
                is_none = any(isinstance(x, n.NameExpr) and x.name == "None" for x in rest[:1])
                type_: Type = ANYTHING
                if cls and not is_none:
                    type_ = context.api.named_type(cls, [ANYTHING])
                add_attribute_to_class(context.api, context.cls, name, type_)

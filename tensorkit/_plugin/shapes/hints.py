"""What an annotation says about shapes."""

from __future__ import annotations

import ast
import enum
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final

from tensorkit._plugin.shapes.program import Class, Global, Program, is_tensor_class, layer_name
from tensorkit._plugin.shapes.sources import alias_value, last_name
from tensorkit._plugin.shapes.values import External, Frame, Kind
from tensorkit._shapes.annotations import MalformedShape, Pattern, parse

_KINDS = {"Bool": Kind.MASK, "Int64": Kind.INDEX, "Int32": Kind.INDEX}
_QUALIFIERS = {"Final", "ClassVar", "InitVar", "Required", "NotRequired", "ReadOnly"}
_SEQUENCES = {"list", "List", "Sequence", "Iterable", "Iterator", "Generator", "Collection"}
_MAPPINGS = {"dict", "Dict", "Mapping", "MutableMapping", "OrderedDict"}
_STANDARD = ("builtins.", "typing.", "typing_extensions.", "collections.", "dataclasses.")


class Form(enum.Enum):
    UNKNOWN = enum.auto()
    NONE = enum.auto()
    TENSOR = enum.auto()
    INT = enum.auto()
    NUMBER = enum.auto()
    OPTIONAL = enum.auto()
    TUPLE = enum.auto()
    SEQUENCE = enum.auto()
    MAPPING = enum.auto()
    OBJECT = enum.auto()


@dataclass(frozen=True)
class Hint:
    form: Form
    parts: tuple[Hint, ...] = ()
    pattern: Pattern | None = None
    kind: Kind = Kind.OTHER
    cls: Class | None = None

    @cached_property
    def has_shapes(self) -> bool:
        return self.pattern is not None or any(part.has_shapes for part in self.parts)

    @cached_property
    def names(self) -> frozenset[str]:
        own = self.pattern.names if self.pattern is not None else ()
        return frozenset(own).union(*[part.names for part in self.parts])

    @cached_property
    def bound_names(self) -> frozenset[str]:
        """Those to which an argument gives a value. One that may broadcast gives none."""
        axes = self.pattern.axes if self.pattern is not None else ()
        own = Pattern(tuple([axis for axis in axes if not axis.broadcasts]), None).names
        return frozenset(own).union(*[part.bound_names for part in self.parts])


NOTHING: Final = Hint(Form.UNKNOWN)


def hint_of(program: Program, node: ast.expr | None, frame: Frame) -> Hint:
    if node is None:
        return NOTHING
    hint = program.hints.get(node)
    if not isinstance(hint, Hint):
        program.hints[node] = NOTHING  # An alias may refer to itself.
        hint = program.hints[node] = _read(program, node, frame)
    return hint


def _unquoted(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        try:
            return ast.parse(f"({node.value})", mode="eval").body
        except (SyntaxError, ValueError):
            return ast.Constant(...)
    return node


def _arguments(node: ast.expr) -> list[ast.expr]:
    if not isinstance(node, ast.Subscript):
        return []
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def _standard_name(value: object) -> str:
    return (
        value.name if isinstance(value, External) and value.fullname.startswith(_STANDARD) else ""
    )


def _read(program: Program, node: ast.expr, frame: Frame) -> Hint:
    node = _unquoted(node)
    if isinstance(node, ast.Constant):
        return Hint(Form.NONE) if node.value is None else NOTHING
    if isinstance(node, ast.BinOp):
        return _union([hint_of(program, side, frame) for side in (node.left, node.right)])
    head = program.resolve(node.value if isinstance(node, ast.Subscript) else node, frame)
    arguments, name = _arguments(node), _standard_name(head)
    if isinstance(head, Global):
        value = alias_value(head.statement)
        if isinstance(head.statement, ast.AnnAssign):  # Only a declared alias may be quoted.
            is_alias = last_name(head.statement.annotation) == "TypeAlias"
            value = head.statement.value if is_alias else None
        return hint_of(program, value, head.frame)
    if is_tensor_class(head) or (isinstance(head, Class) and head.is_tensor):
        dtype = last_name(arguments[0]) if arguments else ""
        return Hint(Form.TENSOR, kind=_KINDS.get(dtype, Kind.OTHER))
    if isinstance(head, Class):
        return Hint(Form.OBJECT, cls=head)
    if name in ("int", "float"):
        return Hint(Form.INT if name == "int" else Form.NUMBER)
    if not arguments or not (name or layer_name(head) == "ModuleList"):
        return NOTHING
    if name == "Annotated":
        inner, text = hint_of(program, arguments[0], frame), _text_in(program, arguments, frame)
        try:
            return inner if text is None else _with_pattern(inner, parse(text[0]))
        except MalformedShape:
            return inner
    parts = [hint_of(program, argument, frame) for argument in arguments]
    if name in ("tuple", "Tuple"):
        if any(isinstance(x, ast.Starred) or last_name(x) == "Unpack" for x in arguments):
            return NOTHING
        is_open = getattr(arguments[-1], "value", None) is ...
        return Hint(Form.SEQUENCE, (parts[0],)) if is_open else Hint(Form.TUPLE, tuple(parts))
    if name in ("Optional", "Union"):
        return _union(parts + [Hint(Form.NONE)] * (name == "Optional"))
    if name in _SEQUENCES or not name:
        return Hint(Form.SEQUENCE, (parts[0],))
    if name in _MAPPINGS:
        return Hint(Form.MAPPING, (parts[-1],))
    return parts[0] if name in _QUALIFIERS else NOTHING


def _union(members: list[Hint]) -> Hint:
    is_optional = any(x.form in (Form.NONE, Form.OPTIONAL) for x in members)
    flat = [x.parts[0] if x.form is Form.OPTIONAL else x for x in members]
    others = [x for x in flat if x.form is not Form.NONE]
    if not others:
        return NOTHING
    if all(x.form is Form.TENSOR and x.pattern == others[0].pattern for x in others[1:]):
        one = others[0] if len(others) == 1 else replace(others[0], kind=Kind.OTHER)
        if len(others) == 1 or one.form is Form.TENSOR:
            return Hint(Form.OPTIONAL, (one,)) if is_optional else one
    return NOTHING


def _text_in(
    program: Program, arguments: list[ast.expr], frame: Frame
) -> tuple[str, ast.expr] | None:
    """The first string among the metadata of `Annotated`, and its node."""
    for node in arguments[1:]:
        named = program.resolve(node, frame)
        value = getattr(named.statement, "value", None) if isinstance(named, Global) else node
        if isinstance(value, ast.Constant) and isinstance(value.value, str):
            return value.value, node
    return None


def _with_pattern(hint: Hint, pattern: Pattern) -> Hint:
    if hint.form is Form.OPTIONAL:
        return replace(hint, parts=(_with_pattern(hint.parts[0], pattern),))
    # Any other string on an int is somebody else's.
    is_size = hint.form is Form.INT and len(pattern.axes) == 1 and pattern.variadic_at is None
    is_new = hint.pattern is None
    return (
        replace(hint, pattern=pattern) if is_new and (hint.form is Form.TENSOR or is_size) else hint
    )


def malformed_in(
    program: Program, annotation: ast.expr, frame: Frame
) -> Iterator[tuple[ast.expr, MalformedShape]]:
    """The strings on tensors in an annotation that are not shapes."""
    unquoted = _unquoted(annotation)
    for node in ast.walk(unquoted):
        arguments = _arguments(node) if isinstance(node, ast.Subscript) else []
        if len(arguments) < 2 or not isinstance(node, ast.Subscript):
            continue
        if _standard_name(program.resolve(node.value, frame)) != "Annotated":
            continue
        inner, text = _read(program, arguments[0], frame), _text_in(program, arguments, frame)
        inner = inner.parts[0] if inner.form is Form.OPTIONAL else inner
        if text is not None and inner.form is Form.TENSOR:
            try:
                parse(text[0])
            except MalformedShape as error:
                yield text[1] if unquoted is annotation else annotation, error

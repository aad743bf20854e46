"""Prints overloads as stub source."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from inspect import cleandoc
from typing import NamedTuple

from tensorkit._api.forms import Entry
from tensorkit._api.spellings import takes_memory_format
from tensorkit._dispatch.op import Op
from tensorkit._dispatch.parameters import REQUIRED, Parameter, Role
from tools.signatures.overload import NOT_MYPY, Overload
from tools.signatures.overloads import overloads_of
from tools.signatures.rows import REFUSED
from tools.signatures.storage import ANY_TENSOR

_DECLARED_TYPES = {
    "Tensor": "_Of[DType]",
    "Tensor[Any]": "_Of[DType]",
    "Tensor | Scalar": "_Of[DType] | _AnyNumber",
    "float | Tensor[Real]": "float | _Of[Real]",
    "float | Tensor[Real] | None": "float | _Of[Real] | None",
    "float | Tensor[Floating]": "float | _Of[Floating]",
    "Tensor[Bool]": "_Of[Bool]",
    "IntegerTensor": "_Of[Integer]",
    "IntegerTensor | Sequence[int]": "_Of[Integer] | Sequence[int]",
    "Tensor[Int64] | Tensor[Int32]": "_Of[Int64 | Int32]",
    "Sequence[Tensor]": "Sequence[_Of[DType]]",
    "Tensor[Any] | Scalar": "_Of[DType] | _AnyNumber",
}


def _unshadowed(annotation: str) -> str:
    """Ops take the names of some built-in types, so the stubs import those under others."""
    return re.sub(r"(?<![\w.])(bool|int|float|complex)\b", r"_\1", annotation).replace("'", '"')


def summary(docstring: str | None) -> str:
    first = cleandoc(docstring or "").partition("\n\n")[0].replace("\n", " ")
    return first.replace(":func:", "").replace("``", "`")


def summary_of(op: Op) -> str:
    return summary(op.declaration.__doc__)


def _field(parameter: Parameter, overload: Overload, required: bool) -> str:
    annotation = overload.types.get(parameter.name) or parameter.shown
    if parameter.declared.startswith("Of["):
        annotation = annotation.replace("Tensor[", "_Of[")
    text = f"{parameter.name}: {_unshadowed(_DECLARED_TYPES.get(annotation, annotation))}"
    if required or parameter.default is REQUIRED:
        return text
    # The default of 1 does not fit a row for bools, though the call does.
    default = "..." if annotation.startswith("_Truth") and parameter.default else parameter.default
    return f"{text} = {'...' if default in ('...', ...) else repr(default)}".replace("'", '"')


def _parameter_lists(entry: Entry, overload: Overload) -> Iterator[list[str]]:
    parameters = entry.arrange(overload.variant.parameters)
    head = []
    if entry.place != "function":
        first = parameters.pop(0)
        own = overload.types.get(first.name, "_Of[Integer]" * (first.shown == "IntegerTensor"))
        head = ["self" if own == ANY_TENSOR else f"self: {own or 'TensorOf[DType]'}"]
    positional = [p for p in parameters if not p.keyword_only]
    keywords = [
        _field(p, overload, p.name in overload.required) for p in parameters if p.keyword_only
    ]
    keywords += ["memory_format: MemoryFormat | None = None"] * takes_memory_format(entry.op)
    if "out" in overload.types:
        keywords.append(
            f"out: {overload.types['out']}" + " = None" * ("out" not in overload.required)
        )
    fields = [_field(p, overload, p.name in overload.required) for p in positional]
    star = ["*"] if keywords else []

    if positional and positional[-1].variadic:
        yield [*head, *fields[:-1], f"*{fields[-1]}", *keywords]
        return
    if positional and positional[-1].declared == "Spread":
        name, _, item = fields[-1].partition(": ")
        if "_With[_Bare" in item:  # A tensor of unknown dtype among the first few.
            for place in range(4):
                before = [f"item{number}: _Of[DType]" for number in range(place)]
                yield [*head, *before, "item: _Bare", "/", f"*{name}: _Of[DType]", *keywords]
            yield [*head, fields[-1], "/", *star, *keywords]
            return
        yield [*head, *fields[:-1], f"*{name}: {item}", *keywords]
        yield [*head, *fields[:-1], f"{name}: Sequence[{item}]", "/", *star, *keywords]
        return
    if positional and positional[-1].role is Role.SIZES:
        name = positional[-1].name
        yield [*head, *fields[:-1], f"{name}: _int | Sequence[_int]", *star, *keywords]
        yield [*head, *fields[:-1], "first: _int", "second: _int", "/", "*rest: _int", *keywords]
        return
    needed = [i for i, p in enumerate(positional) if p.name in overload.required]
    last = max(needed, default=0)
    if any(" = " in field for field in fields[:last]):
        # A needed argument after optional ones is passed either by name, or with all before it.
        yield [*head, *fields[:last], "*", *fields[last:], *keywords]
        fields[:last] = [_field(p, overload, required=True) for p in positional[:last]]
    if overload.variant.positional_only or (entry.name.startswith("__") and fields):
        fields.append("/")
    yield [*head, *fields, *star, *keywords]


class Signature(NamedTuple):
    text: str
    condition: str = ""


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _definitions(name: str, signatures: Sequence[Signature], summary: str) -> list[str]:
    lines = []
    for position, (text, condition) in enumerate(signatures):
        own = ["@overload"] * (len(signatures) > 1)
        if summary and all(earlier.condition for earlier in signatures[:position]):
            own += [f"def {name}{text}:", f'    """{summary}"""']
        else:
            own.append(f"def {name}{text}: ...")
        lines += [f"if {condition}:", *_indented(own)] if condition else own
    return lines


def _keeping_class(signature: Signature) -> Signature:
    """`x += y` assigns its result to `x`, which may be declared as a subclass."""
    row = re.fullmatch(r"\(self: (?:_|Tensor)Of\[(\w+)\](,.*) -> Tensor\[D\]", signature.text)
    if row is None:
        return signature
    own = f"_Self{row[1].removeprefix('DType')}"
    return signature._replace(text=f"(self: {own}{row[2]} -> {own}")


def signatures_of(entry: Entry) -> list[Signature]:
    signatures = [
        Signature(f"({', '.join(fields)}) -> {_unshadowed(overload.returns)}", overload.condition)
        for overload in overloads_of(entry)
        for fields in _parameter_lists(entry, overload)
    ]
    if entry.place == "operator" and entry.in_place:
        signatures = list(map(_keeping_class, signatures))
        # Other checkers would retry a refused `x += y` as `x = x + y`. The run time does not.
        refusal = f"(self, other: object, /) -> {REFUSED}"
        signatures.append(Signature(refusal, NOT_MYPY * (len(signatures) > 1)))
    return list(dict.fromkeys(signatures))


def definition(entry: Entry) -> list[str]:
    """The stub of a function or method, with its aliases."""
    # pyright would prefer the declarations of `object` to an assignment.
    if entry.place == "operator" and not entry.in_place and entry.name not in ("__eq__", "__ne__"):
        return [f"{entry.name} = {entry.op.name}"]
    summary = "In place: " * entry.in_place + summary_of(entry.op)
    is_operator = entry.place in ("operator", "reflected")
    signatures = signatures_of(entry)
    lines = _definitions(entry.name, signatures, "" if is_operator else summary)
    if entry.name == "has_dtype":
        # These two do not narrow through an overloaded guard, so they get the last row alone.
        alone = _definitions(entry.name, [signatures[-1]._replace(condition=NOT_MYPY)], summary)
        either = "if TYPE_CHECKING_WITH_PYREFLY or _IS_TY:"
        lines = [either, *_indented(alone), "else:", *_indented(lines)]
    return lines + [f"{alias} = {entry.name}" for alias in entry.aliases]


def plain_property(entry: Entry, returns: str) -> list[str]:
    signature = Signature(f"(self) -> {_unshadowed(returns)}")
    return _definitions(entry.name, [signature], summary_of(entry.op))


def property_definition(entry: Entry) -> tuple[list[str], list[str]]:
    """A descriptor class, since a property cannot be overloaded, and the attribute that uses it."""
    name = f"_{entry.name.title()}Attribute"
    signatures = [
        Signature(
            f"(self, tensor: {overload.types['input']}, owner: type, /) -> {overload.returns}"
        )
        for overload in overloads_of(entry)
    ]
    descriptor = _indented(_definitions("__get__", signatures, ""))
    return [f"class {name}:", *descriptor], [
        f"{entry.name}: {name}",
        f'"""{summary_of(entry.op)}"""',
    ]

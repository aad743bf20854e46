"""Turns an annotation into a function that holds a value to its dtypes and shapes."""

from __future__ import annotations

import dataclasses
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, TypeAlias, TypeVar, get_args, get_origin

from typing_extensions import TypeAliasType, is_typeddict

from tensorkit._core.flags import JAGGED
from tensorkit._core.methods import TensorOf
from tensorkit._core.tensor import Tensor
from tensorkit._dtypes import terms, type_functions
from tensorkit._dtypes.classes import STORAGE, AnyDType, DType
from tensorkit._errors import ArgumentTypeError, DTypeError, MalformedShape, TensorkitError
from tensorkit._shapes.annotations import Bindings, Pattern, parse
from tensorkit._shapes.shape import Shape
from tensorkit._shapes.sizes import named

_UNIONS = (typing.Union, types.UnionType)
_ALIASES = (TypeAliasType, getattr(typing, "TypeAliasType", TypeAliasType))
_FUNCTIONS = {
    getattr(type_functions, function.name): function
    for function in (terms.PROMOTED, terms.FLOAT_PROMOTED, terms.COMPLEX_TO_REAL)
}


class Call:
    """What the names and type variables of one call have stood for so far."""

    __slots__ = ("dtypes", "later", "records", "shapes")

    def __init__(self, sizes: dict[str, Any] | None = None) -> None:
        self.shapes = Bindings(sizes)
        self.dtypes: dict[object, DType] = {}
        # Checks of `Promoted` and its kin, whose variables a later argument may bind.
        self.later: list[Callable[[], None]] = []
        # The sizes in each record that has been checked, by what it is called in an error.
        self.records: dict[str, dict[str, Any]] = {}

    def copy(self) -> Call:
        call = Call()
        call.shapes, call.dtypes, call.later = self.shapes.copy(), {**self.dtypes}, [*self.later]
        return call

    def finish(self) -> None:
        self.shapes.finish()
        while self.later:
            self.later.pop()()


# Takes the value, the call, and what to name the value in an error.
Check: TypeAlias = Callable[[Any, Call, str], None]


def _spelled(hint: Any) -> str:
    if get_origin(hint) in _UNIONS:
        return " | ".join(map(_spelled, get_args(hint)))
    if get_args(hint):
        return f"{get_origin(hint).__name__}[{', '.join(map(_spelled, get_args(hint)))}]"
    return str(getattr(hint, "__name__", hint))


def _admits(hint: Any, dtype: DType) -> bool:
    if isinstance(hint, TypeVar):
        return any(_admits(x, dtype) for x in hint.__constraints__ or [hint.__bound__])
    if get_origin(hint) in _UNIONS:
        return any(_admits(member, dtype) for member in get_args(hint))
    if hint is DType and dtype in STORAGE:  # To a checker they are none.
        return False
    return hint is Any or not isinstance(hint, type) or isinstance(dtype, hint)


def _evaluated(hint: Any, dtypes: Mapping[object, DType]) -> DType | None:
    if get_origin(hint) in _FUNCTIONS:
        parts = [_evaluated(part, dtypes) for part in get_args(hint)]
        return None if None in parts else _FUNCTIONS[get_origin(hint)].compute(*parts)
    is_dtype = isinstance(hint, type) and issubclass(hint, DType) and hasattr(hint, "_name")
    return hint() if is_dtype else dtypes.get(hint)


def _wrong_dtype(subject: str, hint: Any, got: DType, meant: DType | None = None) -> DTypeError:
    here = f", which is {type(meant).__name__} here" if meant else ""
    return DTypeError(f"must have dtype {_spelled(hint)}{here}, got {type(got).__name__}", subject)


def _dtype_check(hint: Any) -> Check:
    """For a dtype, a family, a type variable, or a function of those."""
    admitted: set[DType] = set()

    def by_class(dtype: DType, call: Call, subject: str) -> None:
        if dtype not in admitted:
            if not _admits(hint, dtype):
                limit = hint.__bound__ or hint if isinstance(hint, TypeVar) else hint
                raise _wrong_dtype(subject, limit, dtype)
            admitted.add(dtype)

    def by_variable(dtype: DType, call: Call, subject: str) -> None:
        by_class(dtype, call, subject)
        if (bound := call.dtypes.setdefault(hint, dtype)) is not dtype:
            raise _wrong_dtype(subject, hint, dtype, bound)

    def compare(dtype: DType, call: Call, subject: str) -> None:
        if (meant := _evaluated(hint, call.dtypes)) not in (None, dtype):
            raise _wrong_dtype(subject, hint, dtype, meant)

    def by_function(dtype: DType, call: Call, subject: str) -> None:
        call.later.append(partial(compare, dtype, call, subject))

    if get_origin(hint) in _FUNCTIONS:
        return by_function
    return by_variable if isinstance(hint, TypeVar) else by_class


def _shape_of(tensor: Tensor[Any]) -> Shape:
    if tensor._key & JAGGED:  # Rows of the same lengths share a name.
        return Shape(*[n if type(n) is int else named(f"j{hash(n) % 9973}") for n in tensor.shape])
    return Shape(*tensor._data.shape)


def _tensor_check(kind: type, dtype: Any, pattern: Pattern | None) -> Check:
    check_dtype, wanted = _dtype_check(dtype), kind if issubclass(kind, Tensor) else Tensor

    def check(value: Any, call: Call, subject: str) -> None:
        if not isinstance(value, wanted):
            got = f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
            raise ArgumentTypeError(f"must be a {wanted.__name__}, got {got}", subject)
        check_dtype(value.dtype, call, subject)
        if pattern is not None:
            call.shapes.match(pattern, _shape_of(value), subject)

    return check


def _size_check(text: str) -> Check | None:
    """An int's metadata that is not one size is prose."""
    with suppress(MalformedShape):
        pattern = parse(text)
        if len(pattern.axes) == 1 and pattern.variadic_at is None:

            def check(value: Any, call: Call, subject: str) -> None:
                if not hasattr(value, "__index__"):
                    raise ArgumentTypeError(f"must be an int, got {type(value).__name__}", subject)
                call.shapes.match_int(pattern, value.__index__(), subject)

            return check
    return None


def _class_of(hint: Any) -> type:
    """The class that a value must have for this member of a union to be meant."""
    hint = without_alias(hint)
    kind = get_origin(hint) or hint
    if kind is Annotated:
        return _class_of(get_args(hint)[0])
    if kind is typing.Literal or kind in (float, complex):
        return types.NotImplementedType  # A value of no checked class passes in any case.
    is_plain = isinstance(kind, type) and kind not in (Any, *_UNIONS)
    if is_typeddict(kind):
        return dict
    return kind if is_plain and not getattr(kind, "_is_protocol", False) else object


def _union_check(members: Sequence[Any], text: str | None, seen: set[Any]) -> Check | None:
    options = [(_class_of(member), check_for(member, text, seen)) for member in members]
    if not any(check for _, check in options):
        return None
    # Whether a value of none of the classes is wrong for certain.
    is_closed = all(check or kind is types.NoneType for kind, check in options)

    def check(value: Any, call: Call, subject: str) -> None:
        if any(check is None and isinstance(value, kind) for kind, check in options):
            return
        meant = [check for kind, check in options if check and isinstance(value, kind)]
        if not meant and not is_closed:
            return
        first, *others = meant or [check for _, check in options if check]
        for option in others:
            with suppress(TensorkitError):
                trial = call.copy()
                option(value, trial, subject)
                trial.finish()
                return option(value, call, subject)
        return first(value, call, subject)

    return check


def _tuple_check(items: Sequence[Check | None]) -> Check:
    def check(value: Any, call: Call, subject: str) -> None:
        if not isinstance(value, tuple | list) or len(value) != len(items):
            got = len(value) if isinstance(value, tuple | list) else type(value).__name__
            raise ArgumentTypeError(f"must be a tuple of {len(items)} items, got {got}", subject)
        for place, item in enumerate(items):
            if item is not None:
                item(value[place], call, f"item {place} of {subject}")

    return check


def each_item(item: Check) -> Check:
    """For the values of a mapping, or the items of a list. An iterator is not used up."""

    def check(value: Any, call: Call, subject: str) -> None:
        if isinstance(value, Mapping):
            for key, each in value.items():
                item(each, call, f"item {key!r} of {subject}")
        elif isinstance(value, Sequence):
            for place, each in enumerate(value):
                item(each, call, f"item {place} of {subject}")

    return check


def _record_check(kind: type, seen: set[Any]) -> Check | None:
    """A dataclass, named tuple or typed dict, whose names are its own."""
    if kind in seen:
        return None
    try:
        hints = typing.get_type_hints(kind, include_extras=True)
    except NameError:  # Its module imports a type only for checkers.
        return None
    fields = {name: check_for(hint, None, {kind, *seen}) for name, hint in hints.items()}
    checks = {name: check for name, check in fields.items() if check}

    def check(value: Any, call: Call, subject: str) -> None:
        own, read = Call(), value.get if isinstance(value, dict) else partial(getattr, value)
        for name, check_field in checks.items():
            if (field := read(name, own)) is not own:
                check_field(field, own, f"{name} of {subject}")
        own.finish()
        call.records[subject] = own.shapes.sizes

    return check if checks else None


def without_alias(hint: Any) -> Any:
    """What a `type` statement names."""
    alias = get_origin(hint) or hint
    if not isinstance(alias, _ALIASES) or alias in _FUNCTIONS:
        return hint
    value, given = alias.__value__, dict(zip(alias.__type_params__, get_args(hint), strict=False))
    variables = getattr(value, "__parameters__", ())
    return value[tuple([given.get(x, Any) for x in variables])] if variables else value


def check_for(hint: Any, text: str | None = None, seen: set[Any] | None = None) -> Check | None:
    """None if the annotation says nothing of tensors or sizes. `text` is the shape around it."""
    seen = seen or set()
    kind, arguments = get_origin(hint) or hint, get_args(hint)
    if isinstance(kind, _ALIASES) and kind not in _FUNCTIONS:
        return None if kind in seen else check_for(without_alias(hint), text, {kind, *seen})
    if kind is Annotated:
        texts = [item for item in arguments[1:] if isinstance(item, str)]
        return check_for(arguments[0], texts[0] if texts else text, seen)
    if kind in _UNIONS:
        return _union_check(arguments, text, seen)
    if kind in (typing.Required, typing.NotRequired, typing.Final) and arguments:
        return check_for(arguments[0], text, seen)
    if isinstance(hint, TypeVar):
        limit = hint.__bound__ or next(iter(hint.__constraints__), None)
        if isinstance(limit, type) and issubclass(limit, AnyDType):
            check_dtype = _dtype_check(hint)
            return lambda x, *rest: check_dtype(x, *rest) if isinstance(x, DType) else None
        return None if hint.__constraints__ else check_for(limit, text, seen)
    if not isinstance(kind, type):
        return None
    if issubclass(kind, TensorOf):
        pattern = None if text is None else parse(text)
        return _tensor_check(kind, arguments[0] if arguments else Any, pattern)
    if kind is int and text is not None:
        return _size_check(text)
    if dataclasses.is_dataclass(kind) or is_typeddict(kind) or hasattr(kind, "_fields"):
        return _record_check(kind, seen)
    if kind is tuple and ... not in arguments:
        items = [check_for(item, None, seen) for item in arguments]
        return _tuple_check(items) if any(items) else None
    if arguments and (issubclass(kind, Mapping | Sequence) or issubclass(list, kind)):
        item = check_for(arguments[-1 if issubclass(kind, Mapping) else 0], None, seen)
        return item and each_item(item)
    return None

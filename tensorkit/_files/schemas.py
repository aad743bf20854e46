"""Builds what `into=` describes from a file's contents, and checks each key, type and dtype."""

from __future__ import annotations

import dataclasses
import types
import typing
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from typing_extensions import ReadOnly, get_type_hints, is_typeddict

from tensorkit._checked.checks import Call, Check, check_for, without_alias
from tensorkit._core.methods import TensorOf
from tensorkit._core.tensor import Tensor
from tensorkit._errors import ArgumentTypeError, DTypeError, FileError, TensorkitError
from tensorkit._files.loader import Unloadable
from tensorkit._files.selection import kind_of, missing

_QUALIFIERS = (typing.Required, typing.NotRequired, typing.Final, ReadOnly)
_UNIONS = (typing.Union, types.UnionType)


class _Group(dict[str, object]):
    """The entries of a flat file under one prefix, as ``layers.0.bias`` is under ``layers``."""


def _grouped(entries: Mapping[Any, object], splits: Callable[[str], bool]) -> dict[Any, object]:
    """The entries, with each dotted name that `splits` picks moved under its first part."""
    found: dict[Any, object] = {}
    for key, value in entries.items():
        first, dot, rest = key.partition(".") if isinstance(key, str) else (key, "", "")
        if dot and first not in entries and splits(key):
            group = found.setdefault(first, _Group())
            assert isinstance(group, _Group)
            group[rest] = value
        else:
            found[key] = value
    return found


def _unwrapped(hint: Any, shape: str | None = None) -> tuple[Any, str | None, list[object]]:
    """The type itself, the shape that `Annotated` gives it, and its qualifiers."""
    qualifiers: list[object] = []
    while True:
        origin, arguments = get_origin(hint), get_args(hint)
        if origin is Annotated or origin in _QUALIFIERS:
            shape = next((x for x in reversed(arguments[1:]) if isinstance(x, str)), shape)
            hint, qualifiers = arguments[0], [*qualifiers, origin]
        elif isinstance(hint, typing.NewType):
            hint = hint.__supertype__
        elif (meant := without_alias(hint)) is not hint:
            hint = meant
        else:
            return hint, shape, qualifiers


def _is_record(cls: object) -> bool:
    return is_typeddict(cls) or dataclasses.is_dataclass(cls) or hasattr(cls, "_fields")


def _holds_entries(hint: object) -> bool:
    """Whether a flat file spells a value of this type as several entries."""
    cls = get_origin(hint := _unwrapped(hint)[0]) or hint
    if cls in _UNIONS:
        return any(map(_holds_entries, get_args(hint)))
    return _is_record(cls) or (isinstance(cls, type) and issubclass(cls, Mapping | Sequence))


def _substituted(hint: Any, given: Mapping[object, object]) -> Any:
    if isinstance(hint, TypeVar):
        return given.get(hint, hint)
    variables = getattr(hint, "__parameters__", ()) if get_origin(hint) else ()
    return hint[tuple([given.get(x, x) for x in variables])] if variables else hint


def _arguments_of(hint: Any) -> dict[object, object]:
    """What the type variables of a generic class, and of its bases, stand for."""
    cls = get_origin(hint) or hint
    given = dict(zip(getattr(cls, "__parameters__", ()), get_args(hint), strict=False))
    for base in getattr(cls, "__orig_bases__", ()):
        if get_origin(base) is not typing.Generic:
            given = _arguments_of(_substituted(base, given)) | given
    return given


class Builder:
    def __init__(
        self, file: str, complete: Callable[[object], Any], strict: bool, scope: Mapping[str, Any]
    ) -> None:
        self._file, self._complete, self._strict, self._scope = file, complete, strict, scope
        self._fields: dict[object, dict[str, tuple[Any, bool]]] = {}
        self._checks: dict[object, Check | None] = {}
        # What a file shares is built once. The other items keep the keys' identities in use.
        self._built: dict[tuple[int, ...], tuple[object, ...]] = {}

    def build(self, hint: object, contents: object) -> Any:
        call = Call()
        try:
            result = self._value(hint, contents, "", call)
        except RecursionError:
            raise FileError(f"found {self._file} nested too deeply for into=") from None
        self._checking(call.finish)
        return result

    def _label(self, path: str) -> str:
        return f"{path.removeprefix('.')!r} in {self._file}" if path else self._file

    def _misfit(self, wanted: str, value: object, path: str) -> FileError:
        if isinstance(value, Unloadable):
            return FileError(value.complaint)
        got = "a group of entries" if isinstance(value, _Group) else kind_of(value)
        return FileError(f"wanted {wanted}, but {self._label(path)} is {got}")

    def _checking(self, check: Callable[..., None], *arguments: object) -> None:
        try:
            check(*arguments)
        except TensorkitError as error:
            cls = DTypeError if isinstance(error, DTypeError) else FileError
            raise cls(f"found that {error}") from None

    def _value(
        self, hint: Any, value: object, path: str, call: Call, shape: str | None = None
    ) -> object:
        hint, shape, _ = _unwrapped(hint, shape)
        cls, arguments = get_origin(hint) or hint, get_args(hint)
        if isinstance(hint, TypeVar):
            return self._value(hint.__bound__ or Any, value, path, call, shape)
        if hint in (Any, object):
            return self._complete(dict(value) if isinstance(value, _Group) else value)
        if cls in _UNIONS:
            return self._union(arguments, value, path, call, shape)
        if cls is Literal:
            if not any(type(value) is type(choice) and value == choice for choice in arguments):
                raise self._misfit(f"one of {arguments}", value, path)
            return value
        if not isinstance(cls := types.NoneType if cls is None else cls, type):
            raise ArgumentTypeError(f"cannot check {self._label(path)} against {hint!r}")
        if not (_is_record(cls) or (arguments and not issubclass(cls, TensorOf))):
            return self._leaf(hint, cls, value, path, call, shape)
        key = id(hint), id(value), 0 if _is_record(cls) else id(call)
        if key not in self._built:
            if _is_record(cls):
                result = self._record(hint, cls, value, path)
            else:
                result = self._container(cls, arguments, value, path, call, shape)
            self._built[key] = result, hint, value, call
        return self._built[key][0]

    def _leaf(
        self, hint: Any, cls: type, value: Any, path: str, call: Call, shape: str | None
    ) -> object:
        # A declared float that held an int would change the dtypes of what it multiplies.
        if type(value) in {float: (int,), complex: (int, float)}.get(cls, ()):
            return cls(value)
        value = dict(value) if isinstance(value, _Group) and issubclass(dict, cls) else value
        if not isinstance(value, Tensor if cls is TensorOf else cls):
            raise self._misfit(f"a value of type {cls.__name__}", value, path)
        self._complete(value)
        if (hint, shape) not in self._checks:
            self._checks[hint, shape] = check_for(hint, shape)
        if check := self._checks[hint, shape]:
            self._checking(check, value, call, self._label(path))
        return value

    def _union(
        self, members: Sequence[Any], value: object, path: str, call: Call, shape: str | None
    ) -> object:
        errors: list[TensorkitError] = []
        # The value's own class comes first, so that an int stays one in `float | int`.
        for member in sorted(members, key=lambda x: (x is not type(value), x is types.NoneType)):
            trial = call.copy()
            try:
                result = self._value(member, value, path, trial, shape)
            except (FileError, DTypeError) as error:
                errors.append(error)
                continue
            call.shapes, call.dtypes, call.later = trial.shapes, trial.dtypes, trial.later
            return result
        raise next((error for error in errors if isinstance(error, DTypeError)), errors[0])

    def _container(
        self,
        cls: type[Any],
        arguments: tuple[Any, ...],
        value: Any,
        path: str,
        call: Call,
        shape: str | None,
    ) -> object:
        def item(hint: object, key: object, part: object) -> object:
            name = key if isinstance(key, str | int) else "?"
            return self._value(hint, part, f"{path}.{name}", call, shape)

        if issubclass(cls, Mapping):
            if not isinstance(value, dict):
                raise self._misfit("a dict", value, path)
            key_hint, hint = (*arguments, int)[:2]  # A `Counter` names only its keys.
            entries = value
            if _holds_entries(hint):
                entries = _grouped(value, lambda key: isinstance(value[key], Tensor))
            own = OrderedDict if type(value) is OrderedDict else dict
            result: Any = own() if issubclass(own, cls) else cls()
            for key, part in entries.items():
                result[self._value(key_hint, key, f"{path}.<key>", call)] = item(hint, key, part)
            if type(value) is type(result) is OrderedDict:  # A state dict's `_metadata`.
                vars(result).update(self._complete(vars(value)))
            if isinstance(result, defaultdict):
                result.default_factory = getattr(value, "default_factory", None)
            return result
        make = next((x for x in (list, tuple, set, frozenset) if issubclass(x, cls)), None)
        if make is None:
            raise ArgumentTypeError(f"cannot make a {cls.__name__} of {self._label(path)}")
        if isinstance(value, _Group):
            numbered = _grouped(value, lambda key: True)
            for place in range(len(numbered)):
                if str(place) not in numbered:
                    raise missing(f"{path}.{place}"[1:], (), self._file)
            value = [numbered[str(place)] for place in range(len(numbered))]
        if not isinstance(value, set | frozenset if make in (set, frozenset) else list | tuple):
            raise self._misfit(f"a {make.__name__}", value, path)
        hints = arguments if cls is tuple and ... not in arguments else arguments[:1] * len(value)
        if len(hints) != len(value):
            raise FileError(f"wanted {len(hints)} items, but {self._label(path)} has {len(value)}")
        return make(map(item, hints, range(len(hints)), value))

    def _fields_of(self, hint: Any, cls: Any) -> dict[str, tuple[Any, bool]]:
        """Each field's type, and whether the class can do without it."""
        try:
            try:
                hints = get_type_hints(cls, include_extras=True)
            except NameError:  # It may name a class that is local to the caller.
                hints = get_type_hints(cls, localns=dict(self._scope), include_extras=True)
        except NameError as error:
            raise ArgumentTypeError(
                f"cannot read the annotations of {cls.__name__}: {error}; import it outside "
                "`if TYPE_CHECKING`"
            ) from None
        if is_typeddict(cls):
            # Its own sets of keys miss a qualifier within an annotation that is a string.
            marks = {name: _unwrapped(field)[2] for name, field in hints.items()}
            optional = {
                name: typing.NotRequired in marks[name]
                or (name in cls.__optional_keys__ and typing.Required not in marks[name])
                for name in hints
            }
        elif dataclasses.is_dataclass(cls):
            optional = {
                field.name: not (field.default is field.default_factory is dataclasses.MISSING)
                for field in dataclasses.fields(cls)
                if field.init
            }
        else:
            optional = {name: name in cls._field_defaults for name in cls._fields}
        given = _arguments_of(hint)
        return {
            name: (_substituted(hints.get(name, Any), given), x) for name, x in optional.items()
        }

    def _record(self, hint: Any, cls: Any, value: Any, path: str) -> object:
        if hint not in self._fields:
            self._fields[hint] = self._fields_of(hint, cls)
        fields, call, result = self._fields[hint], Call(), {}
        if type(value) is cls:
            value = {name: getattr(value, name) for name in fields if hasattr(value, name)}
        if not isinstance(value, dict):
            raise self._misfit(f"the fields of {cls.__name__}", value, path)
        entries = _grouped(value, lambda key: key not in fields and key.split(".")[0] in fields)
        for name, (field, is_optional) in fields.items():
            if name in entries:
                result[name] = self._value(field, entries[name], f"{path}.{name}", call)
            elif not is_optional and types.NoneType in get_args(_unwrapped(field)[0]):
                result[name] = None  # A flat file has no other way to say so.
            elif not is_optional:
                keys = [f"{path}.{key}"[1:] for key in value if isinstance(key, str)]
                raise missing(f"{path}.{name}"[1:], keys, self._file)
        for key in entries if self._strict else ():
            if key not in fields:
                label = self._label(f"{path}.{key if isinstance(key, str | int) else '?'}")
                raise FileError(
                    f"found {label}, for which {cls.__name__} has no field; add one, or pass "
                    "strict=False"
                )
        self._checking(call.finish)
        return cls(**result)

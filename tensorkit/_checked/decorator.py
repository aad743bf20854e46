"""Holds each call of a function to its annotations."""

from __future__ import annotations

import functools
import inspect
import re
import sys
import typing
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

from typing_extensions import Format, get_annotations

from tensorkit._checked.checks import Call, Check, check_for, each_item
from tensorkit._core.tensor import Tensor
from tensorkit._errors import ArgumentTypeError, MalformedShape

_Checked = TypeVar("_Checked", bound=Callable[..., object])
_Kind = inspect.Parameter
# Where an instance keeps the sizes that its `__init__` was given.
_SIZES = "_checked_sizes"


class _Argument(NamedTuple):
    check: Check
    subject: str
    name: str
    position: int
    parameter: inspect.Parameter


class _Signature:
    """The checks of one function. A name in its annotations may be defined as late as its call."""

    def __init__(
        self, function: Callable[..., object], scope: Mapping[str, object], is_of_record: bool
    ) -> None:
        self.function = inspect.unwrap(function)
        self.name = function.__qualname__.rpartition("<locals>.")[2]
        self.parameters = inspect.signature(function, **_LAZILY).parameters
        self.written = get_annotations(self.function, format=Format.FORWARDREF)
        words = set(re.findall(r"\w+", repr(self.written)))
        self.scope = {name: value for name, value in scope.items() if name in words}
        self.scope |= {x.__name__: x for x in getattr(function, "__type_params__", ())}
        self.is_method = next(iter(self.parameters), "") == "self"
        self.is_constructor = self.is_method and function.__name__ == "__init__"
        self.noun = "argument"
        if self.is_constructor:
            self.name = self.name.removesuffix(".__init__")
            self.noun = "field" if is_of_record else self.noun
        self.arguments: list[_Argument] | None = None
        self.result: Check | None = None
        with suppress(NameError):  # So that a malformed string is reported at the definition.
            self._read(is_final=False)

    def _check_of(self, name: str, subject: str, is_final: bool) -> Check | None:
        if name not in self.written:
            return None
        one = SimpleNamespace(__annotations__={name: self.written[name]})
        try:
            hints = typing.get_type_hints(one, self.function.__globals__, self.scope, True)
            return check_for(hints[name])
        except MalformedShape as error:
            raise MalformedShape(f"{subject}: {error}") from None
        except NameError as error:
            if not is_final:
                raise
            if not re.search("Tensor|Annotated", repr(self.written[name])):
                return None  # Such as a class that is imported only for checkers.
            cure = "import it outside `if TYPE_CHECKING`"
            complaint = f"cannot read the annotation of {subject}: {error}; {cure}"
            raise ArgumentTypeError(complaint, "checked") from None

    def _read(self, is_final: bool) -> list[_Argument]:
        arguments = []
        for position, (name, parameter) in enumerate(self.parameters.items()):
            subject = f"{self.noun} {name} of {self.name}"
            if check := self._check_of(name, subject, is_final):
                is_starred = parameter.kind in (_Kind.VAR_POSITIONAL, _Kind.VAR_KEYWORD)
                check = each_item(check) if is_starred else check
                by_keyword = parameter.kind in (_Kind.KEYWORD_ONLY, _Kind.VAR_KEYWORD)
                position = sys.maxsize if by_keyword else position
                arguments.append(_Argument(check, subject, name, position, parameter))
        self.subject = f"the result of {self.name}"
        self.result = self._check_of("return", self.subject, is_final)
        self.arguments, self.scope = arguments, {}
        return arguments

    def enter(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Call:
        arguments = self._read(is_final=True) if self.arguments is None else self.arguments
        state = getattr(args[0], "__dict__", None) if self.is_method and args else None
        call = Call(None if self.is_constructor or not state else {**state.get(_SIZES, {})})
        for check, subject, name, position, parameter in arguments:
            if parameter.kind is _Kind.VAR_POSITIONAL:
                check(args[position:], call, subject)
            elif position < len(args):
                check(args[position], call, subject)
            elif parameter.kind is _Kind.VAR_KEYWORD:
                check({k: x for k, x in kwargs.items() if k not in self.parameters}, call, subject)
            elif name in kwargs:
                check(kwargs[name], call, subject)
            elif isinstance(parameter.default, int | Tensor):
                check(parameter.default, call, subject)
        call.finish()
        return call

    def _sizes_in_records(self, call: Call) -> dict[str, object]:
        """Those of the arguments that are records, less any name that two of them have."""
        records = [call.records.get(argument.subject, {}) for argument in self.arguments or ()]
        counts = Counter([name for sizes in records for name in sizes])
        return {name: x for sizes in records for name, x in sizes.items() if counts[name] == 1}

    def leave(self, call: Call, args: tuple[object, ...], result: object) -> None:
        if self.result is not None:
            self.result(result, call, self.subject)
            call.finish()
        if self.is_constructor and hasattr(args[0], "__dict__"):
            named = self._sizes_in_records(call) | call.shapes.sizes
            sizes = {name: size for name, size in named.items() if type(size) is int}
            if sizes:  # A subclass's names replace those of its base, whose constructor ends first.
                vars(args[0]).setdefault(_SIZES, {}).update(sizes)


if sys.version_info >= (3, 14):
    _LAZILY: dict[str, Any] = {"annotation_format": Format.FORWARDREF}
else:
    _LAZILY: dict[str, Any] = {}


def _wrapped(function: Any, scope: Mapping[str, object], is_of_record: bool = False) -> Any:
    if isinstance(function, property):
        read, write = [_wrapped(x, scope) if x else None for x in (function.fget, function.fset)]
        return property(read, write, function.fdel, function.__doc__)
    if isinstance(function, staticmethod | classmethod):
        return type(function)(_wrapped(function.__func__, scope))
    if isinstance(function, type):
        scope = {**scope, **{x.__name__: x for x in getattr(function, "__type_params__", ())}}
        for name, member in list(vars(function).items()):
            inner = member.fget if type(member) is property else getattr(member, "__func__", member)
            if inspect.isfunction(inner) and not name.startswith("__annotate"):
                own = scope | {function.__name__: function}
                setattr(function, name, _wrapped(member, own, is_dataclass(function)))
        return function
    if not inspect.isfunction(inspect.unwrap(function)) or inspect.ismethod(function):
        got = type(function).__name__
        raise ArgumentTypeError(f"goes on a def or a class, got {got}", "checked")
    signature = _Signature(function, scope, is_of_record)
    if signature.arguments == [] and signature.result is None:
        return function

    def call(*args: object, **kwargs: object) -> object:
        bound = signature.enter(args, kwargs)
        result = function(*args, **kwargs)
        signature.leave(bound, args, result)
        return result

    async def call_async(*args: object, **kwargs: object) -> object:
        bound = signature.enter(args, kwargs)
        result = await function(*args, **kwargs)
        signature.leave(bound, args, result)
        return result

    return functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)


def checked(function: _Checked) -> _Checked:
    """Make each call check the dtypes and shapes of the arguments and the result.

    It reads ``Tensor[...]`` and ``Annotated[..., "shape"]``, also within unions, tuples, lists,
    dicts and dataclasses. A wrong shape raises ``ShapeError``, which like the error for a wrong
    dtype is a ``TypeError``.

    :param function: A function, or a class, all of whose methods are then checked. The sizes that
        a checked ``__init__`` names hold in the instance's other checked methods.

    >>> from typing import Annotated
    >>> @tk.checked
    ... def trace(matrix: Annotated[tk.Tensor[tk.Float32], "n n"]) -> float:
    ...     return matrix.diagonal().sum().item()
    >>> try:
    ...     trace(tk.ones(2, 3))
    ... except TypeError as error:
    ...     print(error)
    argument matrix of trace must have shape (n, n) with n = 2, got (2, 3)
    """
    wrapper: _Checked = _wrapped(function, sys._getframe(1).f_locals)
    return wrapper

"""Compiles the Python function behind each public callable.

They are built from source text, as dataclasses are. That gives each its true signature, and lets
it find its plan with one look-up. Ops with the same parameters share the code.
"""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable, Collection, Sequence
from functools import cache
from inspect import CO_VARARGS
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from tensorkit._api import indexing, spellings  # noqa: F401  # `indexing` gives ops shortcuts.
from tensorkit._api.forms import Entry
from tensorkit._backends.devices import DEFAULT_GPUS, get_default_device
from tensorkit._backends.scalars import scalar_kind
from tensorkit._backends.written import code_of
from tensorkit._core.flags import BATCHED, ON_GPU
from tensorkit._core.foreign import is_foreign_array
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch import annotations as annotations_module
from tensorkit._dispatch.kinds.composite import Direct
from tensorkit._dispatch.parameters import REQUIRED, REQUIRES_GRAD, Parameter, Role, as_tensor
from tensorkit._dispatch.plans.calls import CallPlans
from tensorkit._dispatch.plans.keys import Lookup
from tensorkit._dispatch.writes import Destination
from tensorkit._dtypes import classes
from tensorkit._errors import ArgumentTypeError, TensorkitError, with_subject


def _is_foreign(other: object) -> bool:
    """Whether an operator should let the other operand have a go. An array gets our error."""
    if isinstance(other, Tensor | np.ndarray) or scalar_kind(type(other)):
        return False
    # Another library's array would apply its own promotion. PyTorch's tensors are taken in.
    return not is_foreign_array(other)


def _sizes(name: str, spread: tuple[object, ...], keyword: object) -> tuple[object, ...]:
    if spread and keyword is not None:
        raise ArgumentTypeError(f"got {name} twice")
    return spread if keyword is None else (keyword,)


_SHARED = {
    "_Destination": Destination,
    "_Tensor": Tensor,
    "_errors": (TensorkitError, MemoryError),
    "_blamed": with_subject,
    "_is_foreign": _is_foreign,
    "_sizes": _sizes,
    "_spellings": spellings,
    "_MISSING": spellings.MISSING,
    "_DEFAULT_GPUS": DEFAULT_GPUS,
    "_default_place": get_default_device,
}

_WRAPPER = """
def wrapper({header}):{shortcut}
    try:
        _plan = _quick({key}, _planned)
    except Exception:
        _plan = _planned
    return _plan({names})
"""
_SHORTCUT = """
    _result = _shortcut({names})
    if _result is not NotImplemented:
        return _result"""
# The op would read it as a number too, and so have no plan.
_FILL = """
    if {0}.__class__ is _Tensor and {0}._key < {1} and not ({0}._data.ndim or _state.mode):
        {0} = {0}.item()"""
_RENAME = """
    if {other} is not None:
        if {name} is not {default}:
            raise _spellings.both_names(_name, {name!r})
        {name} = {other}"""
_REQUIRE = """
    if {0} is _MISSING:
        raise _spellings.missing_argument(_name, {0!r})"""
_STORE = """
    if {any_given}:
        return _spellings.with_storage_options(_op, _self, [{args}], dict({keywords}), {options})"""
_PLACE = """
    if _DEFAULT_GPUS and {0} and _default_place().type != "cpu":
        device = _default_place()"""
_DIRECT = """
def wrapper({header}):{shortcut}
    if {conditions}:
        try:
            return _declaration({arguments})
        except _errors as error:
            raise _blamed(error, _name) from None
    return _full({names})
"""
_FULL_PATH = """
def full({names}):{opening}
    try:
        return _op.call({{{arguments}}}, {destination})
    except _errors as error:
        raise _blamed(error, _name) from None
"""
_ONE_TENSOR = ("Array", "Operand", "Indices", "LongIndices", "Mask", "Tensor[D]", "Tensor[Any]")
_OPTIONS = ("bool", "int", "float", "DType", "Axis", "AxisOrAll", "DTypeOperand")
_INTS = ("Axes", "ListedAxes", "Shape", "int | Sequence[int]", "Sizes", "Sizes | DType")


def _lookup_for(parameter: Parameter, varying: Collection[str]) -> Lookup:
    declared, is_required = parameter.declared, parameter.default is REQUIRED
    if parameter.name in varying:
        return Lookup.VARYING if is_required else Lookup.VARYING_OPTION
    if declared in _ONE_TENSOR or declared.startswith("Of["):
        is_one = is_required and not parameter.optional and not parameter.variadic
        return Lookup.TENSOR if is_one else Lookup.OPTIONAL
    if declared in _OPTIONS or declared.startswith("Literal"):
        return Lookup.OPTION
    if declared in _INTS:
        return Lookup.INTS
    return Lookup.OPERAND if is_required else Lookup.OPTIONAL


def _local_names(entry: Entry, parameters: Sequence[Parameter]) -> dict[str, str]:
    local = {p.name: p.name for p in parameters}
    return local if entry.place == "function" else local | {parameters[0].name: "self"}


def _header(entry: Entry, parameters: Sequence[Parameter]) -> tuple[list[str], ...]:
    """The wrapper's positional parameters, its starred one if any, and its keyword-only ones."""
    local = _local_names(entry, parameters)
    positional = [local[p.name] for p in parameters if not p.keyword_only]
    keywords = [p.name for p in parameters if p.keyword_only] + ["out"] * entry.takes_out
    if any(p.role is Role.SIZES for p in parameters):
        return positional[:-1], ["sizes"], [positional[-1], *keywords]
    if any(p.is_starred for p in parameters):
        return positional[:-1], positional[-1:], keywords
    return positional, [], keywords


def _maybe_missing(entry: Entry, parameters: Sequence[Parameter]) -> list[str]:
    """The required parameters that need a default, so that `axis` can stand for `dim`."""
    required = [p for p in parameters if p.default is REQUIRED and not p.is_starred]
    names = [p.name for p in required]
    if "dim" not in names or "dim" not in spellings.numpy_names_of(entry):
        return []
    after = required[names.index("dim") :]
    return ["dim"] if after[0].keyword_only else [p.name for p in after if not p.keyword_only]


def _extra_keywords(entry: Entry) -> list[str]:
    return [*spellings.numpy_names_of(entry).values(), *spellings.storage_options_of(entry.op)]


def _prologue(entry: Entry, parameters: Sequence[Parameter]) -> str:
    """The lines that turn a call with a second spelling into one without."""
    text, missing = "", _maybe_missing(entry, parameters)
    positional, spread, keywords = _header(entry, parameters)
    for name, other in spellings.numpy_names_of(entry).items():
        is_sizes = spread == ["sizes"] and name == keywords[0]
        default = "_MISSING" if name in missing else "None" if is_sizes else f"_default_{name}"
        text += _RENAME.format(name=name, other=other, default=default)
    if options := spellings.storage_options_of(entry.op):
        text += _STORE.format(
            any_given=" or ".join([f"{name} is not None" for name in options]),
            args=", ".join([*positional, *[f"*{name}" for name in spread]]),
            keywords=", ".join([f"{name}={name}" for name in keywords]),
            options=", ".join([f"{name}={name}" for name in options]),
        )
    if condition := spellings.default_device_condition(entry.op):
        text += _PLACE.format(condition + " and out is None" * entry.takes_out)
    return text


def _direct_call(op: Direct, local: dict[str, str], scope: dict[str, Any]) -> dict[str, str]:
    """When the declaration can be called at once, and with what."""
    conditions, arguments = [], []
    for p in op.parameters:
        value = name = local[p.name]
        if p is REQUIRES_GRAD:
            conditions.append(f"{name} is False")
            continue
        if p.check is as_tensor:
            is_plain = (
                f"isinstance({name}, _Tensor) and " * (name != "self") + f"{name}._key < {BATCHED}"
            )
            conditions.append(f"({name} is None or {is_plain})" if p.optional else is_plain)
        else:  # A tensor here may be jagged, which the full path refuses before any check.
            conditions.append(f"not isinstance({name}, _Tensor)")
        if p.check not in (None, as_tensor):
            scope[f"_check_{name}"] = p.check
            value = f"_check_{name}({p.name!r}, {name})"
            if p.default is not REQUIRED:
                value = f"{name} if {name} is _default_{p.name} else {value}"
        arguments.append(f"{p.name}={value}" if p.keyword_only else value)
    return {"conditions": " and ".join(conditions) or "True", "arguments": ", ".join(arguments)}


def _sources(entry: Entry, parameters: Sequence[Parameter], scope: dict[str, Any]) -> str:
    """Put the full path and the plans into `scope`, and give the source of the wrapper."""
    op, local = entry.op, _local_names(entry, parameters)
    values = {p.name: local.get(p.name, f"_default_{p.name}") for p in op.parameters}
    positional, spread, keywords = _header(entry, parameters)
    (keywords if spread or keywords else positional).extend(_extra_keywords(entry))
    star = f"*{spread[0]}" if spread else "*" if keywords else ""
    varying = op.variations()
    # By the wrapper's own name: the op's name for it, and how it finds the plan.
    own = {local[p.name]: (p.name, _lookup_for(p, varying)) for p in parameters}
    own |= {"out": ("out", Lookup.OPTIONAL)} if entry.takes_out else {}
    for p in parameters:
        if p.role is Role.SIZES:
            values[p.name] = f"_sizes({p.name!r}, sizes, {p.name})"
            own["sizes"] = "sizes", Lookup.SIZES

    if entry.in_place:
        destination = f"_Destination({local[entry.receiver(op.parameters).name]}, True)"
    else:
        destination = "None if out is None else _Destination(out, False)"
        destination = destination if entry.takes_out else "None"
    # No plan is ever made for a missing argument, so only the full path need look for one.
    opening = "".join(map(_REQUIRE.format, _maybe_missing(entry, parameters)))
    if entry.place in ("operator", "reflected") and len(parameters) == 2:
        opening = f"\n    if _is_foreign({parameters[1].name}):\n        return NotImplemented"
    arguments = ", ".join([f"{name!r}: {value}" for name, value in values.items()])
    pieces = {"opening": opening, "arguments": arguments, "destination": destination}
    full = FunctionType(code_of(_FULL_PATH.format(names=", ".join(own), **pieces)), scope)
    header = ", ".join(filter(None, [*positional, star, *keywords]))
    scope["_shortcut"], given = op.shortcut, ", ".join(own)
    shortcut = _prologue(entry, parameters) + _SHORTCUT.format(names=given) * bool(op.shortcut)
    if isinstance(op, Direct):
        shortcut += opening if "_MISSING" in opening else ""
        scope.update(_full=full, _declaration=op.declaration)
        return _DIRECT.format(
            header=header, shortcut=shortcut, names=given, **_direct_call(op, local, scope)
        )
    names, lookups = zip(*own.values(), strict=True)
    plans = CallPlans(full, names, varying, scope["_name"], lookups, op.is_pointwise)
    scope |= plans.scope() | {"_quick": plans.quick.get, "_planned": plans.__call__}
    shortcut += "".join(
        [_FILL.format(p.name, ON_GPU) for p in parameters if p.declared == "TensorFill"]
    )
    return _WRAPPER.format(header=header, shortcut=shortcut, key=plans.lookup([*own]), names=given)


@cache
def _placeholder(parameters: tuple[str, ...], positional: int, keywords: int) -> CodeType:
    """Code with these parameters that only calls `_first_call`. Compiling it would cost more."""
    code = code_of("def wrapper(): return _first_call(locals())")
    return code.replace(
        co_varnames=parameters,
        co_nlocals=len(parameters),
        co_argcount=positional,
        co_kwonlyargcount=keywords,
        co_flags=code.co_flags | CO_VARARGS * (len(parameters) > positional + keywords),
    )


@cache
def _shared_names(module: str) -> dict[str, object]:
    """The built-ins of a module's wrappers, with the types that `typing.get_type_hints` needs."""
    names = vars(classes) | vars(annotations_module) | vars(sys.modules[module])
    types = {name: value for name, value in names.items() if name[0].isupper() or name == "d"}
    return vars(builtins) | types | _SHARED


def wrapper_for(entry: Entry, subject: str) -> Callable[..., Any]:
    """The function for `entry`. Its errors name `subject`."""
    op = entry.op
    parameters = entry.arrange(op.parameters)
    scope = {f"_default_{name}": value for name, value in op.defaults.items()}
    shared = _shared_names(op.declaration.__module__)
    scope.update(_op=op, _name=subject, __builtins__=shared)
    # From Python 3.14, an annotation that is a lone name is not looked up in our built-ins.
    scope.update({p.shown: shared[p.shown] for p in parameters if p.shown in shared})
    positional, spread, keywords = _header(entry, parameters)
    extra = _extra_keywords(entry)

    def first_call(given: dict[str, Any]) -> object:
        # Each copy of the code specialises for its own globals.
        function.__code__ = code_of(_sources(entry, parameters, scope)).replace(co_name=entry.name)
        leading = [given[name] for name in positional] + [v for s in spread for v in given[s]]
        named: dict[str, Any] = {name: given.get(name) for name in (*keywords, *extra)}
        return function(*leading, **named)

    def placeholder(extra: list[str], missing: list[str]) -> Any:
        names = (*positional, *keywords, *extra, *spread)
        # Python calls a function more quickly if no parameter is keyword-only.
        trailing = 0 if spread or keywords else len(extra)
        code = _placeholder(names, len(positional) + trailing, len(keywords + extra) - trailing)
        made = FunctionType(code, scope, entry.name)
        defaults = [(p, spellings.MISSING if p.name in missing else p.default) for p in parameters]
        defaults = [(p, default) for p, default in defaults if default is not REQUIRED]
        made.__defaults__ = tuple([default for p, default in defaults if not p.keyword_only])
        made.__defaults__ += (None,) * trailing
        made.__kwdefaults__ = {p.name: default for p, default in defaults if p.keyword_only}
        sizes = [p.name for p in parameters if p.role is Role.SIZES]
        made.__kwdefaults__.update(
            dict.fromkeys(sizes + ["out"] * entry.takes_out + extra[trailing:])
        )
        made.__annotations__ = {p.name: p.shown for p in parameters}
        return made

    # Compiling every wrapper now would double the time that our own import takes.
    scope["_first_call"] = first_call
    function: Callable[..., Any] = placeholder(extra, _maybe_missing(entry, parameters))
    scope["_self"] = function
    if extra:  # `inspect.signature` and `help` show the declared parameters.
        vars(function)["__wrapped__"] = placeholder([], [])
    return function

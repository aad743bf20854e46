"""What the plugin knows of the ops. No other part of it imports their declarations."""

from __future__ import annotations

import re
from functools import cache

from tensorkit._api import functions
from tensorkit._api.forms import Entry, entries_of
from tensorkit._api.variants import Variant, variants_of
from tensorkit._core import results
from tensorkit._dispatch.kinds.composite import Composite
from tensorkit._dispatch.op import REGISTRY
from tensorkit._dispatch.parameters import REQUIRED, REQUIRES_GRAD, Parameter, Role
from tensorkit._dtypes import classes
from tensorkit._dtypes.classes import ALL, DType
from tensorkit._errors import DTypeError, TensorkitError

__all__ = ["REQUIRED", "REQUIRES_GRAD", "Entry", "Parameter", "Role", "Variant"]

OUT = Parameter("out", Role.OPTION, "Out", "Tensor | None", None, None, True, True)


@cache
def _entries() -> dict[tuple[str | None, str], Entry]:
    return {
        (op.public.module if entry.place == "function" else None, name): entry
        for op in REGISTRY.values()
        for entry in entries_of(op)
        for name in (entry.name, *entry.aliases)
    }


def function_named(fullname: str) -> Entry | None:
    module, _, name = fullname.rpartition(".")
    package, _, module = module.partition(".")
    if package != "tensorkit":
        return None
    return _entries().get(("" if module == "_api.functions" else module, name))


def member_named(name: str) -> Entry | None:
    """The tensor's method, operator or property."""
    return _entries().get((None, name))


def subject_of(entry: Entry) -> str:
    """How the run time's errors begin."""
    name = entry.op.name + "_" * entry.in_place
    return {"__getitem__": "indexing", "__setitem__": "assignment"}.get(name, name)


@cache
def forms_of(entry: Entry) -> list[tuple[Variant, list[Parameter]]]:
    """Each signature of a callable, with its parameters in order. A method's tensor is first."""
    extra = [OUT] * entry.takes_out + [REQUIRES_GRAD] * (REQUIRES_GRAD in entry.op.parameters)
    return [
        (variant, [*entry.arrange(variant.parameters), *extra])
        for variant in variants_of(entry.op)
        if entry.place == "function" or entry.receiver(variant.parameters).name != "condition"
    ]


@cache
def gives_tensor(entry: Entry) -> bool:
    """Whether each of its signatures gives one tensor."""
    plain = [
        re.fullmatch(r"Tensor\[.*\]", x.returns) and "] |" not in x.returns
        for x in variants_of(entry.op)
    ]
    rule = None if isinstance(entry.op, Composite) else entry.op.rule
    return all(plain) and not (rule and rule.extra)


@cache
def result_fields(entry: Entry) -> tuple[str, ...]:
    """Those of the named tuple that it may give."""
    names = [variant.returns.partition("[")[0] for variant in variants_of(entry.op)]
    classes = [entry.op.result_type, *[getattr(results, name, None) for name in names]]
    return next(filter(None, [getattr(cls, "_fields", ()) for cls in classes]), ())


def function_at(path: str) -> Entry | None:
    """The op at this path under `tensorkit`."""
    module, _, name = path.rpartition(".")
    return _entries().get((module, name))


@cache
def allowed_dtypes(annotation: str) -> tuple[DType, ...]:
    """The dtypes that an annotation such as `int | Tensor[Int64]` lets a tensor have."""
    inner = " ".join(re.findall(r"Tensor\[(.*?)\]", annotation))
    names = ["Integer"] if annotation == "IntegerTensor" else re.findall(r"\w+", inner)
    families = tuple(getattr(classes, name, DType) for name in names)
    return tuple(dtype for dtype in ALL if isinstance(dtype, families or DType))


@cache
def refusal_of(parameter: Parameter, dtype: DType) -> str:
    """Why a parameter that takes only some dtypes refuses this one."""
    try:
        if parameter.check:
            parameter.check(parameter.name, functions.empty(0, dtype=dtype))
    except DTypeError as error:
        return str(error)
    allowed = allowed_dtypes(parameter.shown)
    wanted = " or ".join([x._name for x in allowed])
    cure = "call .float()" if classes.float32 in allowed else "call .long()"
    article = "an" if wanted[0] == "i" else "a"
    return f"needs {article} {wanted} tensor for {parameter.name}, got {dtype._name}; {cure}"


def refusal_of_data(entry: Entry, data: object) -> str | None:
    """What a function that makes a tensor says of this data, if it refuses it."""
    try:
        getattr(functions, entry.name)(data)
    except TensorkitError as error:
        return str(error)
    return None

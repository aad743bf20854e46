"""Judges `tensor(data)` and its kin, whose dtype follows from the data and from no rule."""

from __future__ import annotations

import numpy as np
from mypy.nodes import TempNode
from mypy.types import Instance, ProperType, get_proper_type

from tensorkit._dtypes.terms import SCALAR_KINDS, ScalarKind, common_dtype
from tensorkit._errors import DTypeError
from tensorkit._plugin import numbers
from tensorkit._plugin.calls import Argument, Bound, TypeOf, items_of
from tensorkit._plugin.choices import instance_of, item_of, scalar_kind
from tensorkit._plugin.declarations import Entry, refusal_of_data, subject_of
from tensorkit._plugin.refusals import check_gradient
from tensorkit._plugin.reporting import DTYPE, SCALAR, Complaint
from tensorkit._plugin.scalars import numpy_scalars
from tensorkit._plugin.scope import ANYTHING, Scope

_MAX_RANK = 8
_FOREIGN = ("str_", "bytes_", "object_", "datetime64", "timedelta64")


def _number_kind(data: Argument, type_of: TypeOf, depth: int = 0) -> ScalarKind | None:
    """The widest class of the Python numbers in nested sequences, if they hold nothing else."""
    instance = instance_of(data.type)
    if instance is None or depth > _MAX_RANK:
        return None
    if not instance.type.has_base("typing.Sequence"):
        return scalar_kind(instance) if instance.type.module_name == "builtins" else None
    item = get_proper_type(item_of(data.type)) or ANYTHING
    is_joined = isinstance(item, Instance) and item.type.fullname == "builtins.object"
    items = items_of(data, type_of) if is_joined else [Argument(TempNode(item), item)]
    kinds = [_number_kind(x, type_of, depth + 1) for x in items or ()]
    return max(filter(None, kinds), key=SCALAR_KINDS.index) if kinds and all(kinds) else None


def _foreign_sample(scope: Scope, type_: ProperType) -> object:
    """A value of this type, if it is text or an array of a dtype that no tensor has."""
    instance = instance_of(type_)
    if instance and instance.type.fullname in ("builtins.str", "builtins.bytes"):
        return "" if instance.type.name == "str" else b""
    dtype = (
        instance_of(instance.args[1])
        if instance and instance.type.name == "ndarray" and len(instance.args) == 2
        else None
    )
    item = instance_of(dtype.args[0]) if dtype and dtype.args else None
    for name, scalar in numpy_scalars(scope, _FOREIGN).items() if item else ():
        if item and isinstance(scalar, Instance) and item.type is scalar.type:
            return np.zeros(1, getattr(np, name))
    return None


def complaint_about(scope: Scope, entry: Entry, bound: Bound, type_of: TypeOf) -> Complaint | None:
    """For a call without `dtype=`."""
    data, subject = bound.given[bound.variant.parameters[0]][0], subject_of(entry)
    sample = _foreign_sample(scope, data.type)
    if sample is not None and (refusal := refusal_of_data(entry, sample)):
        return Complaint(refusal, DTYPE)
    kind = _number_kind(data, type_of) if bound.variant.parameters[0].declared == "Data" else None
    if kind is None:
        return None
    dtype = common_dtype([kind])
    try:
        if bound.wants_gradient:
            check_gradient(dtype)
    except DTypeError as error:
        return Complaint(f"{subject} {error}", DTYPE)
    if kind is not float and numbers.is_empty(scope, data.expression):
        text = f"got a list that may be empty, and then gives float32, not {dtype._name}"
    elif kind in numbers.DOUBTS and not numbers.has_class(scope, data.expression, kind, True):
        really, what, _ = numbers.DOUBTS[kind]
        text = f"got {what}, and then gives {common_dtype([really])._name}, not {dtype._name}"
    else:
        return None
    return Complaint(f"{subject} {text}; pass dtype=", SCALAR)

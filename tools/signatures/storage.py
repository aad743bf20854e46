"""Admits storage dtypes to the overloads of the few ops that take them.

The rows are made for the lattice alone. One that is just as true of the storage dtypes is widened
to `AnyDType`, and only what no such row covers gets a row of its own, after all the others.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import product

from tensorkit._api.forms import Entry
from tensorkit._api.variants import Variant
from tensorkit._dispatch.parameters import Parameter, Role
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import STORAGE, DType
from tensorkit._dtypes.rule import COMMON
from tensorkit._dtypes.terms import SCALAR_KINDS, Kind
from tensorkit._errors import DTypeError
from tools.signatures import spelling
from tools.signatures.overload import Overload

ANY_TENSOR = "_Of[AnyDType]"
_WIDER = {
    "E": "AnyE",
    "_A": "_AAnyDType",
    "_C": "_CAnyDType",
    "DType": "AnyDType",
    "Tensor[Any]": ANY_TENSOR,
    "_Of[DType]": ANY_TENSOR,
}
# Options that make an op compute, and the one type that each may have beside a storage dtype.
_NO_ARITHMETIC = {"accumulate": "Literal[False]", "reduce": "None"}
_PLAIN = re.compile(r"Tensor\[Any\]|_Of\[DType\]|\b(?:E|_A|_C|DType|D)\b")


def _own(entry: Entry, variant: Variant) -> Parameter | None:
    """The parameter that is `self`, if any."""
    return None if entry.place in ("function", "property") else entry.receiver(variant.parameters)


def _without_arithmetic(variant: Variant) -> dict[str, str]:
    return {p.name: _NO_ARITHMETIC[p.name] for p in variant.parameters if p.name in _NO_ARITHMETIC}


def _widened(entry: Entry, overload: Overload) -> Overload:
    """Each place that takes any `DType` takes any dtype. A method's `D` already does."""
    wider = _WIDER | {"D": "D" if _own(entry, overload.variant) else "_AAnyDType"}
    types = dict(overload.types)
    for p in overload.variant.parameters:
        text = types.get(p.name, p.shown)
        if p is _own(entry, overload.variant):
            text = types.get(p.name, "")
        text = _PLAIN.sub(lambda found: wider[found[0]], text) or ANY_TENSOR
        if text != p.shown:
            types[p.name] = text
    if "out" in types:
        types["out"] = types["out"].replace("[_A]", "[_AAnyDType]")
    returns = re.sub(r"\b(E|_A|_C|D)\b", lambda found: wider[found[0]], overload.returns)
    return overload._replace(types=types | _without_arithmetic(overload.variant), returns=returns)


def _holds(entry: Entry, overload: Overload) -> bool:
    """Whether a row of an op with a rule stays true when it is widened."""
    variant, types, rule = overload.variant, overload.types, overload.variant.rule
    assert rule is not None
    texts = [types.get(p.name, "") for p in variant.named(Role.OPERAND)]
    tensors = [text for text in texts if not text.startswith((*spelling.SCALARS, "None"))]
    if types.get("dtype") == "_A":  # The result is what was asked for.
        return all(text in ("", "_Of[DType]") for text in tensors)
    is_plain = not overload.condition and "_m." not in overload.returns
    if types.get("out", "None") not in ("None", "Tensor[_A] | None") or not is_plain:
        return False
    shared = r"|(Sequence\[)?Tensor\[(_A|D)\]\]?( \| None)?"
    if rule.result == COMMON and "Result" in variant.returns:
        is_own = re.search(r"Tensor\[(_A|D)\]", overload.returns)
        return bool(tensors and is_own) and all(re.fullmatch(shared, text) for text in tensors)
    return tensors in ([""], ["_Of[DType]"]) and len(texts) == 1


def _result(entry: Entry, variant: Variant, kinds: Sequence[Kind]) -> DType | None:
    assert variant.rule is not None
    try:
        return variant.rule.resolve(kinds, storage=entry.op.storage).results[0]
    except DTypeError:
        return None


def _row(
    entry: Entry, model: Overload, layout: Sequence[bool], cls: type, rank: int
) -> Overload | None:
    """One row for all the dtypes of a class, if they are accepted and one result describes them."""
    variant, name = model.variant, cls.__name__
    variable = f"_A{name}" if cls in spelling.STORAGE_FAMILIES else name
    operands, own = variant.named(Role.OPERAND), _own(entry, variant)
    variable, texts = "D" if own else variable, set()
    for dtype in [dtype for dtype in STORAGE if isinstance(dtype, cls)]:
        result = _result(entry, variant, [dtype if t else SCALAR_KINDS[rank] for t in layout])
        if result is None:
            return None
        text = spelling.concrete(variant.returns, [result])
        texts.add(text.replace(f"[{type(dtype).__name__}]", f"[{variable}]"))
    if len(texts) > 1:
        return None
    (returns,) = texts
    is_lone = sum(layout) == 1 and variable not in re.findall(r"\w+", returns)
    types: dict[str, str] = {key: "None" for key in ("dtype", "out") if key in model.types}
    for p, is_tensor in zip(operands, layout, strict=True):
        tensor = f"_Of[{name}]" if is_lone or p is own else f"Tensor[{variable}]"
        types[p.name] = tensor if is_tensor else spelling.SCALARS[rank]
    return Overload(variant, types | _without_arithmetic(variant), returns)


def _own_rows(entry: Entry, model: Overload, has_tensor_row: bool) -> Iterator[Overload]:
    operands, own = model.variant.named(Role.OPERAND), _own(entry, model.variant)
    choices = [[True] + [False] * ("Scalar" in p.shown and p is not own) for p in operands]
    for layout in product(*choices):
        if not any(layout) or (all(layout) and has_tensor_row):
            continue
        covered: dict[DType, int] = {}
        for cls in (*spelling.STORAGE_FAMILIES, *map(type, STORAGE)):
            dtypes = [dtype for dtype in STORAGE if isinstance(dtype, cls)]
            for rank in [0] if all(layout) else [3, 2, 1]:
                if all(covered.get(dtype, -1) >= rank for dtype in dtypes):
                    break
                if row := _row(entry, model, layout, cls, rank):
                    covered |= dict.fromkeys(dtypes, rank)
                    yield row
                    if "dtype" in row.types:  # A sum, which cannot be asked for such a dtype.
                        types = row.types | {"dtype": "_A"}
                        yield Overload(row.variant, types, "Tensor[_A]", frozenset(["dtype"]))
                    break


def admitting(entry: Entry, overloads: list[Overload]) -> list[Overload]:
    if entry.op.storage is None:
        return overloads
    found: list[Overload] = []
    # By variant: one of its rows, and whether a widened one takes its tensors.
    models: dict[int, tuple[Overload, bool]] = {}
    for overload in overloads:
        variant = overload.variant
        holds = entry.op.storage is d.StorageDType and (
            variant.rule is None
            or variant.parameters[0].declared in ("Data", "NumPyData")
            or _holds(entry, overload)
        )
        if holds and _without_arithmetic(variant):  # The row as it stands allows those options.
            found.append(overload)
        found.append(_widened(entry, overload) if holds else overload)
        operands = variant.named(Role.OPERAND)
        takes_any = variant.rule is not None and variant.rule.common is DType
        if takes_any and not entry.in_place and any(p.shown.startswith("Tensor") for p in operands):
            key = hash(variant.parameters)
            models[key] = overload, holds or models.get(key, (overload, False))[1]
    return found + [row for pair in models.values() for row in _own_rows(entry, *pair)]

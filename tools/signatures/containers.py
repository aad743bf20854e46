"""The overloads of functions that take Python or NumPy data, or a list of tensors."""

from __future__ import annotations

from collections.abc import Iterator

from tensorkit._api.forms import Entry
from tensorkit._api.variants import Variant
from tensorkit._dispatch.parameters import Role
from tensorkit._dtypes.classes import ALL, FAMILIES, STORAGE, Exact, members
from tensorkit._dtypes.rule import COMMON
from tensorkit._dtypes.terms import promote
from tools.signatures import spelling
from tools.signatures.overload import NOT_MYPY_OR_TY, Overload
from tools.signatures.rows import REFUSED

_PYTHON_NUMBERS = {"bool": "Bool", "int": "Int64", "float": "Float32", "complex": "Complex64"}


def data_overloads(variant: Variant) -> Iterator[Overload]:
    """The overloads of a function that reads Python or NumPy data."""
    name, nested = variant.parameters[0].name, variant.parameters[0].declared == "Data"

    def row(data: str, returns: str) -> Overload:
        return Overload(variant, {name: data, "dtype": "None"}, returns)

    def numpy_data(scalar: str) -> str:
        return f"_NumPyData[{scalar}]" if nested else f"_Array[{scalar}]"

    # If any row gave no tensor, mypy would type data of Any as Any rather than as a tensor.
    refused = f"Tensor[{REFUSED}]"
    given = "_Nested[_AnyNumber | NDArray[Any] | _Of[DType]] | Exporter | _ArrayLike"
    types = {name: given if nested else "NDArray[Any]", "dtype": "E"}
    with_dtype = Overload(variant, types, "Tensor[E]", frozenset(["dtype"]))
    if nested:
        # To pyright, `[]` is a list of unknown items too, and so is each row of `[[0, 0.5]]`.
        for unknown in ("_UnknownData", "_Nested[_Unknown]"):
            yield row(unknown, "Tensor[Any]")._replace(condition=NOT_MYPY_OR_TY)
    yield with_dtype
    if nested:
        yield row("str | bytes", refused)
        yield row("_Nested[Never]", "Tensor[Float32]")
        yield row("_Nested[Tensor[E]]", "Tensor[E]")
        yield row("_Of[E]", "Tensor[E]")
    yield row(numpy_data("_NumPyUnknown"), "Tensor[Any]")
    for dtype in (*ALL, *STORAGE):
        yield row(numpy_data(spelling.NUMPY_SCALARS[dtype]), f"Tensor[{type(dtype).__name__}]")
    yield row(numpy_data("_NumPyRefused"), refused)
    if nested:
        for kind, dtype_name in _PYTHON_NUMBERS.items():
            yield row(f"_Nested[{kind}]", f"Tensor[{dtype_name}]")
    anything = "_Nested[_AnyNumber | NDArray[np.generic] | _Of[DType]] | Exporter | _ArrayLike"
    yield row(anything if nested else "NDArray[np.generic]", "Tensor[DType]")


def list_overloads(entry: Entry, variant: Variant) -> Iterator[Overload]:
    """The overloads of an op on a list of tensors, whose result has their common dtype."""
    rule, (operand,) = variant.rule, variant.named(Role.OPERAND)
    assert rule is not None and rule.result == COMMON and isinstance(rule.common, type)

    def row(item: str, dtype: str, out: str = "") -> Overload:
        types = {operand.name: item if operand.is_starred else f"Sequence[{item}]"}
        types |= {"out": out or "None"} if entry.takes_out else {}
        returns = spelling.filled(variant.returns, [dtype])
        return Overload(variant, types, returns, frozenset(["out"] * bool(out)))

    accepted = spelling.indices_of(members(rule.common))
    variable = spelling.type_variable("A", accepted)
    if not rule.same:
        guard = row("", "Any")
        types = guard.types | {operand.name: "Sequence[_Bare] | _With[_Bare, _Of[DType]]"}
        yield guard._replace(types=types, condition=NOT_MYPY_OR_TY)
        if entry.takes_out:
            yield row("_Of[DType]", "Any", "_Bare")._replace(condition=NOT_MYPY_OR_TY)
    yield row(f"Tensor[{variable}]", variable)
    if not rule.same:
        # Going up the lattice, the first row that holds every item is their least upper bound.
        # They name no family, as that would take in users' type variables.
        for top in ALL[1:]:
            below = [type(x).__name__ for x in ALL if promote(x, top) is top]
            yield row(f"_Of[{' | '.join(below)}]", type(top).__name__)
        for family in reversed(FAMILIES):
            yield row(f"_Of[{family.__name__}]", family.__name__)
            if family is Exact:
                yield row("Tensor[_AInexact] | _Of[Exact]", "_AInexact")
    if entry.takes_out and not rule.same and not entry.op.exact_target:
        for items, target in (
            ("Bool", ""),
            ("Exact", "Number"),
            ("Real", "Inexact"),
            ("DType", "Complex"),
        ):
            yield row(f"_Of[{items}]", f"_A{target}", f"Tensor[_A{target}]")
    elif entry.takes_out:
        yield row(f"Tensor[{variable}]", variable, f"Tensor[{variable}]")

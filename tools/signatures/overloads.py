"""The overloads of one public callable, as a type for each parameter and for the result."""

from __future__ import annotations

import inspect
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from tensorkit._api.forms import Entry
from tensorkit._api.variants import Variant, variants_of
from tensorkit._core import results
from tensorkit._dispatch.parameters import REQUIRES_GRAD, Parameter, Role
from tensorkit._dtypes.classes import ALL, STORAGE, Integer, float32, int64, members
from tools.signatures import spelling, storage
from tools.signatures.boxes import contains
from tools.signatures.containers import data_overloads, list_overloads
from tools.signatures.narrowing import NARROWING, narrowing_overloads
from tools.signatures.overload import NOT_MYPY_OR_TY, Overload
from tools.signatures.rows import REFUSED, Mode, Row, fallback_result, rows_for
from tools.signatures.spelling import EVERYTHING, FAMILY_SETS, ONLY, SCALARS, VALUES

_KNOWN_TENSORS = 3  # The urgency of the last rows for tensors of known dtypes.


def _out_tuple(result: Any) -> str:
    """The type of the `out` that takes a named tuple, with a field to fill for each variable."""
    text = ", ".join(re.findall(r"Tensor\[\w+\]", inspect.getsource(result)))
    for place, variable in enumerate(result.__parameters__):
        text = text.replace(f"[{variable.__name__}]", f"[{{{place}}}]")
    return f"tuple[{text}]"


_OUT_TUPLES = {"Tensor": "Tensor[{0}]"} | {
    name: _out_tuple(value) for name, value in vars(results).items() if hasattr(value, "_fields")
}


def _scalar_type(parameter: Parameter, rank: int) -> str:
    names = VALUES if parameter.declared == "Value" else SCALARS
    return names[rank] + " | None" * parameter.optional


def _choices(entry: Entry, parameter: Parameter, receiver: Parameter) -> list[bool]:
    """Whether an operand can be a scalar (False) or a tensor (True)."""
    if parameter.declared == "Value":
        return [False]
    if parameter is receiver and (entry.in_place or entry.place != "function"):
        return [True]
    if "Scalar" not in parameter.shown:
        return [True]
    return [False] if entry.place == "reflected" else [False, True]


def _urgency(mode: Mode, row: Row) -> tuple[int, int]:
    """Brings forward the rows that most calls take, which are true in any order.

    pyright checks the arguments afresh for each row that it tries, and remembers only eight
    parameter types for each. Past those, the cost of nested calls is a power of their depth.
    """
    has_floats = all(float32._index in side for side in row.box[:-1])
    if mode.gives_dtype or (mode.target is not None and mode.target >= sum(mode.is_tensor)):
        # A bare `out` must not take its dtype from the operands.
        return 6 + row.needs_order - (row.returns == REFUSED), len(row.shared) > 1
    if row.returns == REFUSED:
        return 1, 0
    if row.is_led and has_floats:
        return 0, 2 * (int64._index in row.box[row.shared[0]])
    if len(row.shared) > 1 and has_floats and all(mode.is_tensor):
        return 0, 1
    if row.shared == (1,) and all(mode.is_tensor) and row.box[1] == spelling.INEXACT:
        return 0, 0
    if row.shared and has_floats:
        return 2, not mode.is_tensor[0]
    return _KNOWN_TENSORS + (not all(mode.is_tensor) or row.is_fallback), 0


class _Builder:
    def __init__(self, entry: Entry, variant: Variant) -> None:
        assert variant.rule is not None
        self.entry, self.variant = entry, variant
        self.operands = variant.named(Role.OPERAND)
        self.receiver = entry.receiver(variant.parameters)
        # Operands that must share a dtype need one axis of the table between them.
        self.followers: list[Parameter] = []
        if variant.rule.same and not any("Scalar" in p.shown for p in self.operands):
            leader = self.receiver if self.receiver in self.operands else self.operands[0]
            self.followers = [p for p in self.operands if p is not leader]
            self.operands = [leader]
        self.self_name = "" if entry.place in ("function", "property") else self.receiver.name
        self.are_dtypes = any(p.declared == "DTypeOperand" for p in self.operands)
        taken = entry.arrange(variant.parameters)
        self.constants = [p for p in variant.named(Role.FACTOR, Role.FILL) if p in taken]
        constant = self.constants[0].role if self.constants else None
        takes_dtype = any(p.name == "dtype" and p.optional for p in variant.parameters)
        self.base = Mode(
            variant.rule, variant.returns, (), constant, takes_dtype, exact=entry.op.exact_target
        )

    def modes(self) -> Iterator[Mode]:
        choices = [_choices(self.entry, p, self.receiver) for p in self.operands]
        layouts = sorted(product(*choices), key=sum)
        separate_out = self.entry.takes_out and not self.base.exact
        for out, gives_dtype, layout in product(
            [False, True][: 1 + separate_out], [False, True][: 1 + self.base.takes_dtype], layouts
        ):
            target = sum(layout) + gives_dtype if out else None
            if self.entry.in_place:
                target = sum(layout[: self.operands.index(self.receiver)])
            mode = self.base._replace(is_tensor=layout, gives_dtype=gives_dtype, target=target)
            if target is None and not gives_dtype and not self.are_dtypes:
                mode = mode._replace(leads=self._leads(mode))
            yield mode

    def _leads(self, mode: Mode) -> tuple[int, ...]:
        # mypy solves the variables in `self` first, and pyrefly forgets one of two bounds.
        names = self._tensors(mode)
        if self.self_name:
            return tuple(axis for axis, name in enumerate(names) if name == self.self_name)
        return (0, 1)[: len(names)]

    def _tensors(self, mode: Mode) -> list[str]:
        return [p.name for p, t in zip(self.operands, mode.is_tensor, strict=True) if t]

    def overload(self, mode: Mode, row: Row) -> Overload:
        axes = [*self._tensors(mode), *["dtype"] * mode.gives_dtype, "out"][: mode.axes]
        variables = self._variables(axes, row)
        types = {p.name: _scalar_type(p, row.rank) for p in self.operands}
        for p in self.constants:
            types[p.name] = (SCALARS if p.declared == "Constant" else VALUES)[max(row.box[-1])]
        types |= {"dtype": "None"} if mode.takes_dtype else {}
        for name, side, variable in zip(axes, row.box, variables, strict=False):
            if name == "dtype":
                types[name] = variable or spelling.dtype_set(side)
            elif name == self.self_name:
                types[name] = "" if side == EVERYTHING else f"_Of[{spelling.dtype_set(side)}]"
            elif row.is_led:
                below = f"_Below[{variables[row.shared[0]]}, {spelling.dtype_set(side)}]"
                types[name] = f"_Lead[{variable}]" if variable else below
            elif variable and row.shared == (1,) and len(mode.leads) == 2:
                types[name] = f"_Lead[{variable}]"
            else:
                types[name] = (
                    f"Tensor[{variable}]" if variable else f"_Of[{spelling.dtype_set(side)}]"
                )
        if row.is_fallback:
            returns = fallback_result(mode, row, variables)
        else:
            returns = spelling.filled(row.returns, [variables[row.shared[0]] if row.shared else ""])
        # A variable that appears once would draw a warning, and says no more than its bound.
        for name, side, variable in zip(axes, row.box, variables, strict=False):
            if variables.count(variable) == 1 and not re.search(rf"\b{variable}\b", returns):
                types[name] = types[name].replace(
                    f"Tensor[{variable}]", f"_Of[{spelling.dtype_set(side)}]"
                )
        if self.followers:
            shared = variables[0] or spelling.dtype_set(row.box[0])
            if axes[0] != self.self_name:
                types[axes[0]] = f"Tensor[{shared}]"
            types |= {p.name: f"Tensor[{shared}]" + " | None" * p.optional for p in self.followers}
        return self._finished(types, returns, axes)

    def _rows(self, mode: Mode) -> Iterator[Row]:
        for row in rows_for(mode):
            if self.are_dtypes and len(row.shared) > 1:
                # Unlike two tensors, any two dtypes fit one type variable, as their common family.
                for index in sorted(row.box[0]):
                    box = (*[frozenset([index])] * mode.axes, row.box[-1])
                    yield Row(box, row.rank, spelling.concrete(row.returns, (ALL[index],)))
            elif not self.followers or 0 in row.shared or row.is_fallback:
                yield row
            elif row.box[0] in FAMILY_SETS and not row.shared:
                yield row._replace(shared=(0,))
            else:
                for index in sorted(row.box[0]):
                    yield row._replace(box=(frozenset([index]), *row.box[1:]))

    def _variables(self, axes: Sequence[str], row: Row) -> list[str]:
        """The type variable on each axis, or "" for none. `self` already has one."""
        if row.is_fallback:
            return [
                "D" if name == self.self_name else spelling.type_variable(letter, side)
                for name, letter, side in zip(axes, "ABC", row.box, strict=False)
            ]
        if not row.shared:
            return [""] * len(axes)
        is_own = any(axes[axis] == self.self_name for axis in row.shared)
        variable = "D" if is_own else spelling.type_variable("A", row.box[row.shared[0]])
        return [variable if axis in row.shared else "" for axis in range(len(axes))]

    def _finished(self, types: dict[str, str], returns: str, required: Sequence[str]) -> Overload:
        if self.entry.takes_out and "out" not in types:
            wrapper, _, dtype = returns[:-1].partition("[")
            fits = self.base.exact and wrapper in _OUT_TUPLES
            dtypes = dtype.split(", ")
            types["out"] = f"{_OUT_TUPLES[wrapper].format(*dtypes)} | None" if fits else "None"
        for p in self.operands:
            if p.declared == "DTypeOperand":
                types[p.name] = re.sub(r"^(Tensor|_Of)\[(.*)\]$", r"\2", types[p.name])
        return Overload(self.variant, types, returns, frozenset(required))

    def guards(self, plain: Sequence[tuple[Mode, Row]]) -> Iterator[Overload]:
        """Rows that only `Tensor[Any]` fits, so that no checker takes it for the first dtype.

        A refused call is reported against the first row, so their class says what the op needs.
        """
        usable: dict[str, frozenset[int]] = defaultdict(frozenset)
        for mode, row in plain:
            for name, side in zip(self._tensors(mode), row.box, strict=False):
                usable[name] |= side
        returns = self.variant.returns
        returns = (
            "Any" if re.match("Element|NumPyArray", returns) else spelling.filled(returns, ["Any"])
        )
        anything = {}
        for p in self.operands:
            choices = _choices(self.entry, p, self.receiver)
            tensor = f"_Of[{spelling.dtype_set(usable[p.name])}]"
            kinds = [tensor if t else _scalar_type(p, -1) for t in reversed(choices)]
            anything[p.name] = " | ".join(kinds)
        if anything.get(self.self_name) == "_Of[DType]":
            anything[self.self_name] = ""
        anything |= {p.name: "_Of[DType]" + " | None" * p.optional for p in self.followers}
        anything |= {p.name: VALUES[-1] for p in self.constants}
        anything |= {"dtype": "None"} if self.base.takes_dtype else {}
        options = {"dtype": "_AnyDType"} if self.base.takes_dtype and plain else {}
        options |= {"out": "_Bare"} if self.entry.takes_out and not self.base.exact else {}
        for name, unknown in options.items():
            overload = self._finished(anything | {name: unknown}, returns, [name])
            yield overload._replace(condition=NOT_MYPY_OR_TY)
        if len({self.overload(*pair).returns for pair in plain}) < 2:
            return
        for p in self.operands:
            if True in _choices(self.entry, p, self.receiver) or p.declared == "Value":
                owner = "TensorOf" if p.name == self.self_name else "Tensor"
                guard = f"{owner}[{spelling.need_of(self.base.rule)}]"
                yield self._finished(anything | {p.name: guard}, returns, [p.name])

    def _spellings(
        self, mode: Mode, row: Row, rows: Sequence[tuple[Mode, Row]]
    ) -> Iterator[Overload]:
        overload = self.overload(mode, row)
        if row.is_led and len(self.operands) == 2 and float32._index in row.box[row.shared[0]]:
            yield self._with_floats(overload, row, rows)
        elif row.needs_order and overload.types.get("out", "None").endswith(" | None"):
            yield from self._with_exact_out(overload, mode, row.rank)
        else:
            yield overload

    def _with_floats(
        self, overload: Overload, led: Row, rows: Sequence[tuple[Mode, Row]]
    ) -> Overload:
        """A led row that takes a Python float too, where a later row would give the same."""
        lead = led.shared[0]
        layout = (lead == 0, lead == 1)
        later = [row for mode, row in rows if mode.is_tensor == layout and mode.leads]
        box = led.box[lead], led.box[-1]
        if not any(row.shared and row.rank >= 2 and contains(row.box, box) for row in later):
            return overload
        name = self.operands[1 - lead].name
        scalar = ONLY[2] if any(row.returns == REFUSED for row in later) else "float"
        types = overload.types | {name: f"{overload.types[name]} | {scalar}"}
        return overload._replace(types=types)

    def _with_parts(self, rows: Sequence[tuple[Mode, Row]]) -> Iterator[Overload]:
        """Arithmetic between a generic tensor and its own real dtype, as in `x / x.norm()`."""
        led = [(mode, row) for mode, row in rows if row.is_led and row.box[0] == spelling.INEXACT]
        if not led or not self.entry.op.public.operator:
            return
        overload, (first, second) = self.overload(*led[0]), (p.name for p in self.operands)
        whole, parts = "Tensor[_AInexact]", "Tensor[_m.floating.ComplexToReal[_AInexact]]"
        for types in ({first: whole, second: parts}, {first: parts, second: whole}):
            yield overload._replace(types=overload.types | types, returns=whole)

    def _with_exact_out(self, overload: Overload, mode: Mode, rank: int) -> Iterator[Overload]:
        """A narrower scalar whose own row refused the `out` must not slip into this one."""
        scalars = [p for p, t in zip(self.operands, mode.is_tensor, strict=True) if not t]
        out = overload.types["out"].removesuffix(" | None")
        writing = overload._replace(
            types=overload.types | {"out": out}, required=overload.required | {"out"}
        )
        if rank in ONLY:
            yield overload._replace(types=overload.types | {"out": "None"})
            for p in scalars:
                types = writing.types | {p.name: ONLY[rank]}
                yield writing._replace(types=types, required=writing.required | {p.name})
        else:
            truths = {p.name: _scalar_type(p, 0) for p in scalars}
            yield writing._replace(types=writing.types | truths, returns=REFUSED)
            yield overload

    def all(self) -> list[Overload]:
        rows = [(mode, row) for mode in self.modes() for row in self._rows(mode)]
        plain = [
            (mode, row)
            for mode, row in rows
            if mode.target is None and not mode.gives_dtype and row.returns != REFUSED
        ]
        rows.sort(key=lambda pair: _urgency(*pair))
        # After the rows for known dtypes, and before those that would give only a family.
        known = [pair for pair in rows if _urgency(*pair)[0] <= _KNOWN_TENSORS]
        overloads = [each for pair in known for each in self._spellings(*pair, rows)]
        overloads += self._with_parts(known)
        overloads += [each for pair in rows[len(known) :] for each in self._spellings(*pair, rows)]
        return [*self.guards(plain), *overloads]


def _with_requires_grad(overload: Overload) -> Iterator[Overload]:
    """A factory's row, which takes `requires_grad=True` only where the result is inexact."""
    parameters = (*overload.variant.parameters, REQUIRES_GRAD)
    overload = overload._replace(variant=overload.variant._replace(parameters=parameters))
    result, types = overload.returns.removeprefix("Tensor[").removesuffix("]"), overload.types
    exact = ["Bool", *[type(dtype).__name__ for dtype in members(Integer)], "_AInteger", "_AExact"]
    exact += [type(dtype).__name__ for dtype in STORAGE]
    if result not in (*exact, "DType", "D", "E", "_A", "_ANumber", "_AReal", "_ARealNumber"):
        yield overload
        return
    yield overload._replace(types=types | {"requires_grad": "Literal[False]"})
    own = parameters[0].name
    takes_numbers = any(re.match(r"_Truth|_Whole|_Nested\[(bool|int)", t) for t in types.values())
    if result in exact and takes_numbers and types.get("dtype") == "None":
        # Otherwise the ints would slip into the row for floats.
        yield Overload(overload.variant, types, REFUSED, overload.required | {"requires_grad"})
    elif result == "D" and not types.get(own):
        yield overload._replace(types=types | {own: "_Of[Inexact]"})
    elif result == "D":
        yield overload._replace(types=types | {own: "_Of[Floating]"})
    elif result not in (*exact, "DType"):
        inexact = "_AFloating" if "Real" in result else "_AInexact"
        narrowed = {name: re.sub(rf"\b{result}\b", inexact, text) for name, text in types.items()}
        yield overload._replace(types=narrowed, returns=f"Tensor[{inexact}]")


def _assignments(variant: Variant) -> Iterator[Overload]:
    """A real tensor takes a complex one only through an index that gives a view."""
    for types in (
        {"value": "TensorOf[Real]"},
        {"value": "Tensor[D]"},
        {"input": "_Of[Complex]"},
        {"index": "_ViewIndex | tuple[_ViewIndex, ...]"},
    ):
        yield Overload(variant, types, variant.returns)


def overloads_of(entry: Entry) -> list[Overload]:
    if entry.place == "function" and entry.op.name in NARROWING:
        return list(narrowing_overloads(entry.op))
    overloads: list[Overload] = []
    for variant in variants_of(entry.op):
        if entry.place != "function" and entry.receiver(variant.parameters).name == "condition":
            continue  # `where(condition)` has no `input` to be the method's tensor.
        if variant.parameters[0].declared in ("Data", "NumPyData"):
            overloads += data_overloads(variant)
        elif variant.rule is None and entry.op.name == "__setitem__":
            overloads += _assignments(variant)
        elif variant.rule is None:
            overloads.append(Overload(variant, {}, variant.returns))
        elif any(parameter.is_list for parameter in variant.parameters):
            overloads += list_overloads(entry, variant)
        else:
            overloads += _Builder(entry, variant).all()
    if entry.op.name == "view":
        # An argument of unknown type may be a dtype, and pyright takes the first row that fits.
        overloads.sort(key=lambda overload: overload.variant.parameters[1].name != "dtype")
    overloads.sort(key=lambda overload: not overload.condition)
    if REQUIRES_GRAD in entry.op.parameters:
        overloads = [each for overload in overloads for each in _with_requires_grad(overload)]
    return storage.admitting(entry, overloads)

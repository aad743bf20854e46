"""Lists the callables that an op's declaration gives. The run time, stubs and docs all use it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from tensorkit._dispatch.op import Form, Op
from tensorkit._dispatch.parameters import Parameter

# Python reflects these by swapping them for each other, and gives them no in-place form.
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
# `@` takes no scalar to reflect, and as in PyTorch `x @= y` binds `x` to a new tensor.
_ONE_FORM = (*_COMPARISONS, "matmul")

_ALSO_SPECIAL = (
    "digamma", "erf", "erfc", "erfinv", "exp2", "expm1", "i0", "log1p", "log_softmax", "logit",
    "logsumexp", "polygamma", "round", "sinc", "softmax", "xlogy",
)  # fmt: skip
# Names in other modules for functions of `tensorkit` itself. Each is the very same function.
SPELLINGS = {
    **{f"special.{name}": name for name in _ALSO_SPECIAL},
    "linalg.matmul": "matmul",
    "special.expit": "sigmoid",
    "special.gammainc": "igamma",
    "special.gammaincc": "igammac",
    "special.gammaln": "lgamma",
    "special.multigammaln": "mvlgamma",
    "special.psi": "digamma",
}


class Entry(NamedTuple):
    """One callable that users see."""

    op: Op
    name: str
    place: Literal["function", "method", "property", "operator", "reflected"]
    in_place: bool = False
    aliases: tuple[str, ...] = ()

    @property
    def takes_out(self) -> bool:
        return self.place == "function" and not self.in_place and Form.OUT in self.op.public.forms

    def receiver(self, parameters: Sequence[Parameter]) -> Parameter:
        """The parameter that is `self` to a method, and that an in-place form writes to."""
        if self.place == "reflected":
            return parameters[1]
        return next((p for p in parameters if p.name == "input"), parameters[0])

    def arrange(self, parameters: Sequence[Parameter]) -> list[Parameter]:
        """The declared parameters that this callable takes, in its own order."""
        if self.place == "function":
            return list(parameters)
        receiver = self.receiver(parameters)
        others = [p for p in parameters if p is not receiver]
        if self.place != "method":
            others = [p for p in others if p.name not in self.op.defaults]
        return [receiver, *others]


def entries_of(op: Op) -> Iterator[Entry]:
    forms, aliases, operator = op.public.forms, op.public.aliases, op.public.operator
    in_place_aliases = tuple([f"{alias}_" for alias in aliases])
    if Form.FUNCTION in forms:
        yield Entry(op, op.name, "function", False, aliases)
    if Form.IN_PLACE_FUNCTION in forms:
        yield Entry(op, f"{op.name}_", "function", True, in_place_aliases)
    if Form.METHOD in forms:
        yield Entry(op, op.name, "method", False, aliases)
    if Form.PROPERTY in forms:
        yield Entry(op, op.name, "property")
    if Form.IN_PLACE in forms:
        yield Entry(op, f"{op.name}_", "method", True, in_place_aliases)
    if operator:
        yield Entry(op, f"__{operator}__", "operator")
        if len(op.operands) == 2 and operator not in _ONE_FORM:
            yield Entry(op, f"__r{operator}__", "reflected")
            yield Entry(op, f"__i{operator}__", "operator", True)

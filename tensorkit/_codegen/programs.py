"""The work of one kernel, free of sizes and of scalars' values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from tensorkit._codegen.expressions import ALONG, Expr
from tensorkit._dtypes.classes import DType


class Access(NamedTuple):
    """How a kernel walks one array."""

    dtype: DType
    lanes: Literal["unit", "fixed", "strided"]
    # Whether it moves in the inner loop.
    is_inner: bool
    # If not 0, there are this many rows and they alternate in memory. `lanes` is then of a copy.
    woven_rows: int = 0


def in_order(
    roots: Iterable[Expr], is_leaf: Callable[[Expr], bool] = lambda _: False
) -> list[Expr]:
    """Each node under `roots` once, after its operands."""
    found: dict[Expr, None] = {}

    def visit(expr: Expr) -> None:
        if expr not in found:
            for operand in () if is_leaf(expr) else expr.operands:
                visit(operand)
            found[expr] = None

    for root in roots:
        visit(root)
    return list(found)


class Program:
    """Two nested loops, over rows and over lanes. Lanes are the ones that run side by side.

    The leaves are "load" and "parameter", whose details are positions. The first arrays get
    `stores`. Reductions run in the inner loop, which is over the lanes unless `is_across`.
    """

    def __init__(
        self,
        stores: Sequence[Expr],
        arrays: Sequence[Access],
        parameters: Sequence[DType],
        is_across: bool,
    ) -> None:
        self.stores, self.arrays, self.parameters = tuple(stores), tuple(arrays), tuple(parameters)
        self.is_across = is_across
        self.nodes = in_order(stores)
        places = {node: place for place, node in enumerate(self.nodes)}
        steps = [(x.op, x.dtype, x.detail, *map(places.get, x.operands)) for x in self.nodes]
        self._key = (*steps, *map(places.get, stores), *arrays, *parameters, is_across)
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and self._key == other._key

    @cached_property
    def reduces(self) -> bool:
        return any(node.op in ALONG for node in self.nodes)

    @cached_property
    def inner(self) -> set[Expr]:
        """The nodes that change in the inner loop."""
        found: set[Expr] = set()
        for node in self.nodes:
            moves = node.op == "scan" or (node.op == "load" and self.arrays[node.detail].is_inner)
            if moves or (node.op != "reduce" and not found.isdisjoint(node.operands)):
                found.add(node)
        return found

    @cached_property
    def passes(self) -> list[Pass]:
        """The runs of the inner loop. One that needs a reduction's result comes after it."""
        waits: dict[Expr, int] = {}
        for node in self.nodes:
            waits[node] = max(map(waits.__getitem__, node.operands), default=0)
            waits[node] += node.op == "reduce"
        written = [place for place in range(len(self.stores)) if self.arrays[place].is_inner]
        ready = max([waits[self.stores[place]] + 1 for place in written], default=0)
        last = max(ready, *waits.values()) - 1
        return [
            Pass(
                [node for node in self.nodes if node.op == "reduce" and waits[node] == turn + 1],
                {place: self.stores[place] for place in written if turn == last},
            )
            for turn in range(last + 1)
        ]

    def needs(self, turn: Pass, known: Iterable[Expr] = ()) -> list[Expr]:
        """What a pass computes, in order, down to what is `known` or is outside the inner loop."""
        stops = set(known)
        roots = [*[node.operands[0] for node in turn.reductions], *turn.stores.values()]
        return in_order(roots, lambda node: node not in self.inner or node in stops)


class Pass(NamedTuple):
    reductions: list[Expr]
    # By the position of the array.
    stores: dict[int, Expr]

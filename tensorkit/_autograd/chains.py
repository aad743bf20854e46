"""A planned call makes one node for all the ops within it, and plans its backward pass too.

That node behaves as those ops' own nodes would. It has an edge for each use of an input, so that
gradients add up in the same order, and a further output for each inner tensor that an op saved.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from tensorkit._autograd.fitting import HALVES, fitted_gradient, widened_key
from tensorkit._autograd.nodes import (
    NUMBER,
    PRIVATE,
    Derivative,
    Gradients,
    Recorded,
    Saved,
    Saving,
    retake_views,
)
from tensorkit._core.flags import ON_GPU, TRACKED
from tensorkit._core.graph import Node, Sweep, next_number
from tensorkit._core.record import Edge, leave_base, spec_of, version_of
from tensorkit._core.tensor import Tensor, new_tensor
from tensorkit._dispatch.plans.cache import WATCHED, Plans, run_on_tape
from tensorkit._dispatch.plans.source import Input, Source, input_named
from tensorkit._dispatch.plans.tape import Kernel, Tape, Unplannable
from tensorkit._dtypes.classes import BY_INDEX

# An op's place among a recipe's links, and which of its outputs.
_Port = tuple[int, int]
_Wanted = Sequence[bool] | None


class _Link(NamedTuple):
    """One op of a planned call."""

    derivative: Derivative
    outputs: int
    # Each with the shape and key that it takes. An int is one of the chain's own edges.
    edges: tuple[tuple[_Port | int, tuple[int, ...], int], ...]
    # Its places among the chain's saved tensors.
    saved: range


class _Recipe(Plans):
    """What the nodes of one plan share. Its links are in the order of the backward pass."""

    def __init__(self, links: Sequence[_Link], ports: Sequence[_Port], count: int) -> None:
        super().__init__(_without_plan)
        self.links, self.ports, self.count = links, ports, count
        self._keys = {to: key for link in links for to, _, key in link.edges}

    def sweep(
        self, restore: Callable[[int, str], Tensor[Any]], grads: Gradients, wanted: _Wanted
    ) -> tuple[Gradients, list[int]]:
        """The gradient for each edge, and the places of the saved tensors that were used."""
        needed: set[_Port | int] = {x for x in range(self.count) if wanted is None or wanted[x]}
        for number, link in reversed(list(enumerate(self.links))):
            if any(to in needed for to, _, _ in link.edges):
                needed.update([(number, output) for output in range(link.outputs)])
        sums: dict[_Port | int, Any] = {
            port: grad for port, grad in zip(self.ports, grads, strict=True) if grad is not None
        }
        used: list[int] = []
        for number, link in enumerate(self.links):
            arrived = [self._whole(sums, (number, output)) for output in range(link.outputs)]
            if (number, 0) not in needed or all(grad is None for grad in arrived):
                continue
            tensors = [restore(place, link.derivative.name) for place in link.saved]
            found = link.derivative.vjp(tensors, arrived, [x[0] in needed for x in link.edges])
            used += link.saved
            for (to, shape, key), grad in zip(link.edges, found, strict=True):
                if grad is not None:
                    grad = fitted_gradient(grad, shape, key)
                    sums[to] = sums[to] + grad if to in sums else grad
        return tuple([sums.get(place) for place in range(self.count)]), used

    def _whole(self, sums: dict[_Port | int, Any], port: _Port) -> Any:
        grad, key = sums.pop(port, None), self._keys.get(port, 0)
        return grad.to(BY_INDEX[key % ON_GPU]) if grad is not None and key in HALVES else grad


class Chain(Saving):
    fits_gradients = True
    recipe: _Recipe

    @property
    def name(self) -> str:  # type: ignore[override]  # Nothing sets it.
        return self.recipe.links[0].derivative.name

    def vjp(self, grads: Any, wanted: _Wanted, sweep: Sweep) -> Gradients:
        key: tuple[object, ...]
        if len(grads) == 1:
            key = sweep, wanted, grads[0]._spec or spec_of(grads[0]) or Unplannable
        else:
            specs = [None if x is None else x._spec or spec_of(x) or Unplannable for x in grads]
            key = sweep, wanted, *specs
        plan = self.recipe.table.get(key)
        if plan is None:
            is_plain = Unplannable not in key and not sweep.modes[0] & WATCHED
            if is_plain and self.recipe.is_due(key, 0.5):  # Its forward pass has proved hot.
                return _BackwardTape(self, key).run(grads, wanted, sweep)
            plan = _without_plan
        found: Gradients = plan(self, grads, wanted, sweep)
        return found


def _without_plan(node: Chain, grads: Gradients, wanted: _Wanted, sweep: Sweep) -> Gradients:
    found, used = node.recipe.sweep(node.restore, grads, wanted)
    if used and not sweep.keeps_graph:
        node.release(used)
    return found


def _twin(tensor: Tensor[Any]) -> Tensor[Any]:
    """An alias with an array and an edge of its own, as a tape knows those by identity."""
    twin = new_tensor(tensor._data.view(), tensor._key, version_of(tensor))
    twin._edge = tensor._edge and (*tensor._edge,)
    return twin


class _BackwardTape:
    """Runs one backward pass of a chain, and makes a plan of it."""

    def __init__(self, node: Chain, key: Hashable) -> None:
        self._node, self._key = node, key
        self._tape = Tape(node.recipe.allows_branches)
        self._inputs: list[Input] = []
        self._opening: list[str] = []

    def run(self, grads: Gradients, wanted: _Wanted, sweep: Sweep) -> Gradients:
        node, recipe = self._node, self._node.recipe
        twins = [None if grad is None else _twin(grad) for grad in grads]
        for place, twin in enumerate(twins):
            if twin is not None:
                self._inputs.append(input_named(self._tape, twin, f"grads[{place}]"))
        swept: tuple[Gradients, list[int]] = run_on_tape(
            self._tape, recipe.sweep, self._restore, twins, wanted
        )
        found, used = swept
        if not sweep.keeps_graph:
            node.release(used)
        for grad in found:
            if grad is not None and (grad._edge or not grad._key & TRACKED):
                leave_base(grad)
        plan: Kernel = _without_plan
        try:
            source = Source(self._tape, self._inputs, found)
            if used and not sweep.keeps_graph:
                gone = {place for place in used if node.saved[place] is None}
                kept = ["None" if i in gone else f"saved[{i}]" for i in range(len(node.saved))]
                source.ending.append(f"chain.saved = ({', '.join(kept)},)")
            opening = ["saved = chain.saved"] * bool(used) + self._opening
            exits = {"full": _without_plan, "diverged": recipe.exit_for(self._key)}
            plan = source.function(["chain", "grads", "wanted", "sweep"], opening, "", **exits)
        except Unplannable:
            pass
        recipe.keep(self._key, plan)
        return found

    def _restore(self, place: int, name: str) -> Tensor[Any]:
        twin, saved, row = (
            _twin(self._node.restore(place, name)),
            self._node.saved[place],
            f"r{place}",
        )
        assert saved is not None
        self._opening.append(f"{row} = saved[{place}]")
        if saved[2] is not NUMBER:
            is_stale = f"{row} is None or {row}[2][0] != {row}[3]"
            self._opening.append(f"if {is_stale}: return full(chain, grads, wanted, sweep)")
        edge = f"{row}[4]" if saved[4] is None or saved[4][0] else f"(chain, *{row}[4][1:])"
        value = self._tape.add_input(twin._data)
        self._inputs.append(Input(twin, value, "", f"{row}[0]", f"{row}[2]", edge, twin._edge))
        return twin


def _inner_nodes(edges: Sequence[Edge], outer: dict[int, str], first: int) -> list[Recorded]:
    """The nodes that the taped call made and its results lead to, last first."""
    found: dict[Node, Recorded] = {}
    waiting = list(edges)
    while waiting:
        edge = waiting.pop()
        node = edge[0]
        if id(edge) not in outer and node not in found:
            if type(node) is not Recorded or node.number < first or node.keepers or node.hooks:
                raise Unplannable
            found[node] = node
            waiting += [*node.edges, *[x[4] for x in node.saved if x and x[4] and x[4][0]]]
    return sorted(found.values(), key=lambda node: -node.number)


class _NodeSource:
    """Works out the recipe for the nodes on a tape, and the lines that make a chain of it."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._outer = {id(x.first_edge): x.edge for x in source.inputs if x.first_edge}
        ends = [*source.outputs, *[each.tensor for each in source.retracked]]
        results = [x._edge for x in ends if x._edge and id(x._edge) not in self._outer]
        self._nodes = _inner_nodes(results, self._outer, source.tape.first_node)
        self._numbers: dict[Node, int] = {node: place for place, node in enumerate(self._nodes)}
        self._ports = list(dict.fromkeys(map(self._port, results)))
        self._results = len(self._ports)

    def _port(self, edge: Edge) -> _Port:
        return self._numbers[edge[0]], edge[1]

    def edge(self, edge: Edge | None, owner: str = "node") -> str:
        if edge is None or id(edge) in self._outer:
            return "None" if edge is None else self._outer[id(edge)]
        port = self._port(edge)
        if port not in self._ports:
            self._ports.append(port)
        output = self._ports.index(port)
        # An inner tensor's gradient is not whole before the chain's own ops have added theirs.
        key = edge[3] if output < self._results else widened_key(edge[3])
        if owner == "node":
            return f"(node, {output}, {self._source.constant(edge[2])}, {key})"
        return self._source.constant((None, output, edge[2], key))

    def _saved(self, node: Node, saved: Saved | None) -> str:
        if saved is None or saved[2][0] != saved[3]:
            raise Unplannable
        source, (array, key, cell, _, edge) = self._source, saved[:5]
        version = None if cell is NUMBER else source.version(cell, array)
        count = f"{version}[0]" if version else "0"
        version = version or source.constant(NUMBER if cell is NUMBER else PRIVATE)
        edge = (node, *edge[1:]) if edge and edge[0] is None else edge
        return f"({source.array(array)}, {key}, {version}, {count}, {self.edge(edge, '')})"

    def add_lines(self) -> None:
        if not self._nodes:
            return
        links: list[_Link] = []
        edges: list[str] = []
        saved: list[str] = []
        for node in self._nodes:
            targets: list[tuple[_Port | int, tuple[int, ...], int]] = []
            for edge in node.edges:
                if id(edge) in self._outer:
                    targets.append((len(edges), *edge[2:]))
                    edges.append(self._outer[id(edge)])
                elif self._port(edge) in self._ports[: self._results]:
                    raise Unplannable  # A hook on that result would miss a part of its gradient.
                else:
                    targets.append((self._port(edge), *edge[2:]))
            places = range(len(saved), len(saved) + len(node.saved))
            saved += [self._saved(node, each) for each in node.saved]
            links.append(_Link(node.derivative, node.outputs, tuple(targets), places))
        constant, lines = self._source.constant, self._source.ending
        lines.append(f"node = new({constant(Chain)})")
        lines.append(f"node.number = {constant(next_number)}()")
        lines.append(f"node.recipe = {constant(_Recipe(links, self._ports, len(edges)))}")
        for name, items in (("edges", edges), ("saved", saved)):
            lines.append(f"node.{name} = ({''.join([f'{item}, ' for item in items])})")
        lines.append(f"node.outputs = {len(self._ports)}")


class _PointwiseSource(_NodeSource):
    """The same for a plan for any shape. A recipe has shapes, so this makes a plain node."""

    def edge(self, edge: Edge | None, owner: str = "node") -> str:
        if edge is None or id(edge) in self._outer:
            return super().edge(edge)
        array = self._source.array(self._source.outputs[0]._data)
        return f"({owner or None}, 0, {array}.shape, {edge[3]})"

    def add_lines(self) -> None:
        if len(self._nodes) != 1 or len(self._source.outputs) != 1:
            raise Unplannable
        (node,), constant = self._nodes, self._source.constant
        edges = "".join([f"{self.edge(edge)}, " for edge in node.edges])
        saved = "".join([f"{self._saved(node, each)}, " for each in node.saved])
        line = f"node = {constant(Recorded)}({constant(node.derivative)}, ({edges}), ({saved}))"
        self._source.ending.append(line)


def _retrack(source: Source, target: Input, edge: str) -> None:
    """Add the lines for an input that was written to with gradients on."""
    name, spec = target.name, spec_of(target.tensor)
    is_written = any(each is target for each in source.written_inputs())
    if spec is None or not is_written or target.tensor._base is not None or source.fits_any_shape:
        raise Unplannable
    history = f"{name}._history"
    source.guards += [
        f"{name}._base is not None or ({name}._edge is not None and {name}._edge[0].is_root)",
        f"{history} is not None and ({history}.has_leaf_view or {history}.retains_grad)",
    ]
    source.ending += [
        f"{name}._edge, {name}._key = {edge}, {target.tensor._key}",
        f"{name}._spec = {source.constant(spec)}",
        f"if {history} is not None: {source.constant(retake_views)}({name})",
    ]


def plan_node(source: Source) -> list[str]:
    """Add the lines that record a planned call, and give the edge of each of its outputs."""
    if any(tensor._key & TRACKED and tensor._edge is None for tensor in source.outputs):
        raise Unplannable
    node = (_PointwiseSource if source.fits_any_shape else _NodeSource)(source)
    node.add_lines()
    for each in source.retracked:
        _retrack(source, each, node.edge(each.tensor._edge))
    return [node.edge(tensor._edge) for tensor in source.outputs]

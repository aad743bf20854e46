"""What a call leaves behind: its results, the gradients that it set, and the graph behind those."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from tensorkit._autograd.nodes import NUMBER, Recorded, Saved, edge_of, released_error
from tensorkit._backends.arrays import Array
from tensorkit._backends.devices import Device
from tensorkit._core.flags import TRACKED
from tensorkit._core.graph import Leaf, Node, Sweep, reachable
from tensorkit._core.record import NO_SPEC, Edge, Version, add_view, history_of, version_of
from tensorkit._core.tensor import Tensor
from tensorkit._dtypes.classes import DType
from tensorkit._static.arguments import Unrecordable, check_recordable, map_tensors
from tensorkit._static.memory import Buffer, Origin, Place
from tensorkit._static.recorder import Recorder

_VALUES = (NoneType, int, float, complex, str, bytes, np.generic, enum.Enum, DType, Device, type)


class Slot:
    """Stands for a tensor in the outline of a result."""

    def __init__(self, number: int) -> None:
        self.number = number


class _Spent(Node):
    """Stands for a graph whose saved tensors the call has released."""

    def __init__(self, name: str) -> None:
        super().__init__([(_NOWHERE, 0, (), 0)])
        self.name = name

    def vjp(self, grads: Any, wanted: Any, sweep: Sweep) -> Sequence[Any]:
        raise released_error(self.name)


_NOWHERE = Leaf()


class _Given(NamedTuple):
    place: int


class _New(NamedTuple):
    # An array with no elements stands for itself.
    place: Place | Array
    key: int
    kind: type
    # For captured memory.
    version: Version | None
    # A captured tensor, the number of another result, or True for that of the tensor given.
    base: Tensor[Any] | int | bool | None
    is_frozen: bool
    edge: _Edge | None


class _Edge(NamedTuple):
    # The number of one of the call's own nodes, or None for the one that saves the edge.
    node: Node | _Given | int | None
    rest: tuple[Any, ...]


class _Node(NamedTuple):
    # None for a leaf, and a name for a graph that is spent.
    derivative: Any
    outputs: int = 1
    edges: Sequence[_Edge] = ()
    saved: Sequence[tuple[Place | Array, int, Version | None, _Edge | None]] = ()


class Results:
    def __init__(self, recorder: Recorder, result: object) -> None:
        self._recorder = recorder
        self.tensors: list[_Given | _New | Tensor[Any]] = []
        self.nodes: list[_Node] = []
        self.buffers: set[Buffer] = set()
        self._numbers: dict[int, int] = {}
        self._node_numbers: dict[Node, int] = {}
        self._given = {id(x): place for place, (x, _) in enumerate(recorder.given)}
        self._edges = {id(x._edge): n for n, (x, _) in enumerate(recorder.given) if x._edge}
        self._holders = {buffer: place for place, (_, buffer) in enumerate(recorder.given)}
        self._bases: dict[int, Tensor[Any]] = {}
        self.outline = map_tensors(self._slot, result)
        self._check_outline(self.outline)
        # For each `.grad` that is set: its owner, and the number of its tensor or None.
        self.grads = [
            (use.owner, None if grad is None else self._slot(grad).number)
            for use in recorder.grads.values()
            for grad in [history_of(use.tensor).grad]
            if use.is_set and not (use.is_read and grad is use.before)
        ]
        self._dropped = [(x.start, x.owner) for x in recorder.grads.values() if not x.is_read]
        for number, base in self._bases.items():
            new: Any = self.tensors[number]
            self.tensors[number] = new._replace(base=self._numbers.get(id(base)))
        del self._recorder, self._numbers, self._node_numbers, self._bases

    def _check_outline(self, value: Any) -> None:
        if isinstance(value, tuple | list | dict) or hasattr(value, "__dataclass_fields__"):
            parts = value if isinstance(value, tuple | list | dict) else vars(value)
            for part in parts.values() if isinstance(parts, dict) else parts:
                self._check_outline(part)
        elif (
            not isinstance(value, (Slot, *_VALUES))
            and id(value) not in self._recorder.captures.objects
        ):
            raise Unrecordable(f"it returns a new {type(value).__name__}")

    def _place(self, array: Array) -> Place | Array:
        if not array.size:
            return array
        place = self._recorder.place_of(array)
        self.buffers.add(place.buffer)
        return place

    def _slot(self, tensor: Tensor[Any]) -> Slot:
        if id(tensor) not in self._numbers:
            self._numbers[id(tensor)] = len(self.tensors)
            self.tensors.append(self._described(tensor))
        return Slot(self._numbers[id(tensor)])

    def _described(self, tensor: Tensor[Any]) -> _Given | _New | Tensor[Any]:
        if id(tensor) in self._given:
            return _Given(self._given[id(tensor)])
        if id(tensor) in self._recorder.captures.tensors:
            return tensor
        check_recordable(tensor)
        edge = edge_of(tensor) if tensor._key & TRACKED else None
        history = history_of(tensor)
        if history.grad is not None or history.retains_grad or (edge and edge[0].is_root):
            raise Unrecordable("it returns a new tensor that collects a gradient")
        place, base = self._place(tensor._data), tensor._base
        origin = place.buffer.origin if isinstance(place, Place) else Origin.COMPUTED
        if base is not None and origin is Origin.COMPUTED:
            self._bases[len(self.tensors)] = base
        return _New(
            place,
            tensor._key,
            type(tensor),
            version_of(tensor) if origin is Origin.CAPTURED else None,
            True if base is not None and origin is Origin.GIVEN else base,
            history.is_frozen,
            edge and self._first_edge(edge),
        )

    def _first_edge(self, edge: Edge) -> _Edge:
        nodes = reachable([edge], self._recorder.first_node) - self._node_numbers.keys()
        if any(None in getattr(node, "saved", ()) for node in nodes):
            self.nodes.append(_Node(edge[0].name))
            return _Edge(len(self.nodes) - 1, (0, *edge[2:]))
        for node in sorted(nodes, key=lambda node: node.number):
            if type(node) is Leaf:
                self.nodes.append(_Node(None))
            elif type(node) is not Recorded or node.hooks or node.keepers:
                raise Unrecordable("a result's graph has a hook or a custom function")
            else:
                edges, saved = [*map(self._edge, node.edges)], [*map(self._saved, node.saved)]
                self.nodes.append(_Node(node.derivative, node.outputs, edges, saved))
            self._node_numbers[node] = len(self.nodes) - 1
        return self._edge(edge)

    def _edge(self, edge: Edge) -> _Edge:
        if id(edge) in self._edges:
            return _Edge(_Given(self._edges[id(edge)]), ())
        node = edge[0]
        if node is not None and node.number >= self._recorder.first_node:
            if node not in self._node_numbers:
                return self._first_edge(edge)
            node = self._node_numbers[node]
        return _Edge(node, edge[1:])

    def _saved(self, saved: Saved | None) -> tuple[Any, int, Version | None, _Edge | None]:
        if saved is None or len(saved) > 5 or saved[2][0] != saved[3]:
            raise Unrecordable("a result's graph has saved a tensor that has since changed")
        array, key, version, _, edge = saved[:5]
        place = self._place(array)
        is_captured = isinstance(place, Place) and place.buffer.origin is Origin.CAPTURED
        kept = version if is_captured or version is NUMBER else None
        return place, key, kept, edge and self._edge(edge)

    def abandon(self, given: Sequence[Tensor[Any]], step: int) -> None:
        """After an error in this step, drop the gradients that the call had dropped by then."""
        for start, owner in self._dropped:
            if start <= step:
                (history_of(given[owner]) if isinstance(owner, int) else owner).grad = None

    def deliver(self, given: Sequence[Tensor[Any]], view: Callable[[Place], Array]) -> Any:
        """Set the gradients of one call, and give its result."""
        versions: dict[Buffer, Version] = {}
        nodes: list[Node] = []

        def memory(place: Any, version: Version | None) -> tuple[Array, Version]:
            if type(place) is not Place:
                return place.view(), [0, None]
            buffer = place.buffer
            if buffer.origin is Origin.GIVEN:
                version = version_of(given[self._holders[buffer]])
            elif version is None or buffer.origin is Origin.CONSTANT:
                version = versions.setdefault(buffer, [0, None])
            return view(place), version

        def edge_for(edge: _Edge) -> Any:
            node = edge.node
            if type(node) is _Given:
                return edge_of(given[node.place])
            return nodes[node] if type(node) is int else node, *edge.rest

        for derivative, outputs, edges, saved in self.nodes:
            if derivative is None or type(derivative) is str:
                nodes.append(Leaf() if derivative is None else _Spent(derivative))
                continue
            kept: list[Any] = []
            for place, key, cell, edge in saved:
                array, cell = memory(place, cell)
                kept.append((array, key, cell, cell[0], edge and edge_for(edge)))
            nodes.append(Recorded(derivative, [*map(edge_for, edges)], kept))
            nodes[-1].outputs = outputs

        tensors: list[Any] = []
        views: list[tuple[Any, Any]] = []
        for each in self.tensors:
            if type(each) is not _New:
                tensors.append(given[each.place] if type(each) is _Given else each)
                continue
            tensor: Any = object.__new__(each.kind)
            tensor._data, tensor._version = memory(each.place, each.version)
            tensor._key, tensor._spec, tensor._base = each.key, NO_SPEC, None
            tensor._edge, tensor._history = each.edge and edge_for(each.edge), None
            tensors.append(tensor)
            if each.base is not None:
                views.append((tensor, each))
        for tensor, new in views:
            base = new.base
            if base is True:
                base = given[self._holders[new.place.buffer]]
                base = base if base._base is None else base._base
            elif new.place.buffer.origin is Origin.CONSTANT:
                continue
            tensor._base = tensors[base] if type(base) is int else base
            add_view(tensor)
            if new.is_frozen:
                history_of(tensor).is_frozen = True
        for owner, number in self.grads:
            history = history_of(given[owner]) if isinstance(owner, int) else owner
            history.grad = None if number is None else tensors[number]
        if type(self.outline) is Slot:
            return tensors[self.outline.number]
        return map_tensors(lambda slot: tensors[slot.number], self.outline, Slot)

"""The node of a recorded call, and the tensors that it saves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

from tensorkit._autograd.places import Place, Taking
from tensorkit._backends.arrays import Array
from tensorkit._core.flags import DUAL, ON_GPU, TRACKED, grad_mode
from tensorkit._core.graph import Node, Sweep, attach, next_number
from tensorkit._core.record import NO_SPEC, Edge, Version, readable, version_of, views_of
from tensorkit._core.tangents import Tangents, copy_tangents, tangents_of
from tensorkit._core.tensor import Tensor, new_tensor
from tensorkit._dtypes.classes import BY_INDEX
from tensorkit._errors import GradientError

Gradients: TypeAlias = Sequence[Tensor[Any] | None]
# A tensor as it was: its array, its key without TRACKED, its version and that version's count, and
# its edge. For a node's own output the edge has None for the node, as it would be a cycle. Under
# `jvp` its tangents follow.
Saved: TypeAlias = tuple[Array, int, Version, int, Edge | None, *tuple[Tangents, ...]]

# The indices of the dtypes that can have a gradient.
INEXACT = frozenset(index for index, dtype in BY_INDEX.items() if dtype._category > 1)
# The versions of what no one can write to: a number, which is never released, and a private array.
NUMBER: Version = [0, None]
PRIVATE: Version = [0, None]


class Derivative(Protocol):
    """What a node does. It holds no tensor, so the nodes of later calls can share it."""

    @property
    def name(self) -> str: ...

    def vjp(
        self, saved: Sequence[Tensor[Any]], grads: Gradients, wanted: Sequence[bool]
    ) -> Gradients: ...


class Origin(Node):
    """An input of a transform. Gradients matter to it only while the function runs."""

    name = "a transform's input"
    is_root = True


class Saving(Node):
    """A node that holds tensors. Each is None once a backward pass has released it."""

    saved: Sequence[Saved | None] = ()

    def restore(self, place: int, name: str) -> Tensor[Any]:
        saved = self.saved[place]
        if saved is None:
            raise released_error(name)
        return restore(saved, self, name)

    def release(self, places: Sequence[int]) -> None:
        kept = list(self.saved)
        for place in places:
            if (saved := kept[place]) is not None and saved[2] is not NUMBER:
                kept[place] = None
        self.saved = kept


class Recorded(Saving):
    """One call of an op, one write, or one view of a tensor that was written to."""

    def __init__(
        self, derivative: Derivative, edges: Sequence[Edge], saved: Sequence[Saved] = ()
    ) -> None:
        self.number, self.edges = next_number(), edges
        self.derivative, self.saved = derivative, saved

    @property
    def name(self) -> str:  # type: ignore[override]  # Nothing sets it.
        return self.derivative.name

    def vjp(self, grads: Gradients, wanted: Sequence[bool] | None, sweep: Sweep) -> Gradients:
        places, name = range(len(self.saved)), self.derivative.name
        tensors = [self.restore(place, name) for place in places]
        found = self.derivative.vjp(tensors, grads, wanted or [True] * len(self.edges))
        if places and not sweep.keeps_graph:
            self.release(places)
        return found


def edge_of(tensor: Tensor[Any]) -> Edge:
    """Where a tracked tensor comes from. After a write to its base, a view is taken again."""
    readable(tensor)
    if tensor._edge is None:
        base = tensor._base
        edges = [edge_of(base)] if base._key & TRACKED else []
        attach(tensor, Recorded(Taking(Place.of(tensor, base)), edges))
    assert tensor._edge is not None
    return tensor._edge


def retake_views(base: Tensor[Any]) -> None:
    """After a write has given a base a new node, have its views start from that."""
    for view in views_of(base):
        history = view._history
        if history is not None and history.is_frozen:
            continue
        old, view._edge, view._key, view._spec = view._edge, None, view._key | TRACKED, NO_SPEC
        if history is not None and history.retains_grad:
            old[0].keepers.pop(old[1], None)
            edge_of(view)


def save(tensor: Tensor[Any], output: int | None = None) -> Saved:
    """`output` is its place among the results of the node that saves it."""
    array, key, version = readable(tensor), tensor._key & ~(TRACKED | DUAL), version_of(tensor)
    if output is None:
        edge = edge_of(tensor) if tensor._key & TRACKED else None
    else:
        edge = (None, output, array.shape, key) if key % ON_GPU in INEXACT else None
    if tensor._key & DUAL:
        return array, key, version, version[0], edge, tangents_of(tensor)
    return array, key, version, version[0], edge


def restore(saved: Saved, node: Node, name: str) -> Tensor[Any]:
    array, key, version, count, edge = saved[:5]
    if version[0] != count:
        raise modified_error(name, array.shape)
    tensor = new_tensor(array, key, version)
    if edge is not None and grad_mode.enabled:
        tensor._edge, tensor._key = edge if edge[0] else (node, *edge[1:]), key | TRACKED
    for tangents in saved[5:]:
        copy_tangents(tensor, tangents)
    return tensor


def released_error(name: str) -> GradientError:
    return GradientError(
        f"cannot go through {name} a second time, as its saved tensors are released; "
        "pass retain_graph=True the first time"
    )


def modified_error(name: str, shape: tuple[int, ...]) -> GradientError:
    return GradientError(
        f"needs a tensor of shape {shape} that {name} saved, but it has since been changed in "
        "place; use the form that returns a new tensor, or clone()"
    )

"""The nodes of the graph, and how tensors are tied to them.

Tensors point to nodes and nodes to earlier nodes, never back, so reference counts free a graph.
"""

from __future__ import annotations

import itertools
import sys
import traceback
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, Self

from tensorkit._core.flags import DEFERRED, DETECTING, DUAL, ON_GPU, TRACKED, abandon_tape, state
from tensorkit._core.record import (
    NO_SPEC,
    Edge,
    TensorRecord,
    history_of,
    leave_base,
    readable,
    writable,
)
from tensorkit._dtypes.classes import BY_INDEX
from tensorkit._errors import DTypeError, GradientError

_numbers = itertools.count()


class NumberUnderTorchNoGrad(int):
    """That of a node which PyTorch would not have recorded."""


def next_number() -> int:
    """A node is numbered after those that it depends on, which gives the order of evaluation."""
    if "torch._C" in sys.modules and not sys.modules["torch._C"].is_grad_enabled():
        return NumberUnderTorchNoGrad(next(_numbers))
    return next(_numbers)


class Sweep:
    """The settings of one backward pass. Plans are keyed by it, so each is made only once."""

    def __init__(self, keeps_graph: bool, creates_graph: bool, modes: tuple[int, str]) -> None:
        self.keeps_graph, self.creates_graph = keeps_graph, creates_graph
        # The thread's mode and the promotion mode.
        self.modes = modes


sweep_for = cache(Sweep)


class Node:
    name = ""
    edges: Sequence[Edge] = ()
    outputs = 1
    # By output: the tensor whose `.grad` gets its gradient, and the hooks that see that first.
    keepers: dict[int, weakref.ref[Any]] | None = None
    hooks: dict[int, dict[int, Callable[[Any], Any]]] | None = None
    # Whether a gradient that arrives here is of use to anyone.
    is_root = False
    # Whether its gradients already have the shapes and dtypes of its edges.
    fits_gradients = False
    # Under `detect_anomaly`: the calls that led to it.
    stack: traceback.StackSummary | None = None
    # Its `GradFn`, while anyone holds that.
    handle: weakref.ref[GradFn] | None = None

    def __init__(self, edges: Sequence[Edge] = ()) -> None:
        self.number, self.edges = next_number(), edges

    def vjp(
        self, grads: Sequence[Any], wanted: Sequence[bool] | None, sweep: Sweep
    ) -> Sequence[Any]:
        """The gradient for each edge, or None where it is zero or not wanted. None wants all."""
        return [grads[0] if flag else None for flag in wanted or [True] * len(self.edges)]

    def __repr__(self) -> str:
        return f"<{self.name}>"


class Leaf(Node):
    name = "leaf"
    is_root = True


class TorchLeaf(Leaf):
    """One of PyTorch's tensors, from which its own backward pass goes on."""

    def __init__(self, source: Any) -> None:
        super().__init__()
        # The edge, and not the tensor, as a later write would move that in PyTorch's graph.
        self.edge = sys.modules["torch"].autograd.graph.get_gradient_edge(source)


class Severed(Node):
    """A result of `dask.compute`, which another process may have put together."""

    name = "dask.compute"

    def refusal(self) -> GradientError:
        return GradientError(
            "cannot go back through a result of dask.compute; get it with its own .compute() to "
            "keep the gradient, or detach() it to use it as a constant"
        )


class GradFn:
    """What :func:`grad_fn` gives: one recorded call."""

    def __init__(self, node: Node) -> None:
        self._node, node.handle = node, weakref.ref(self)

    @staticmethod
    def of(node: Node) -> GradFn:
        return (node.handle and node.handle()) or GradFn(node)

    def name(self) -> str:
        """The name of the op."""
        return self._node.name

    @property
    def next_functions(self) -> tuple[tuple[GradFn, int], ...]:
        """For each operand that requires grad: the call that made it, and its place among that
        call's results."""
        return tuple([(GradFn.of(node), output) for node, output, _, _ in self._node.edges])

    def __repr__(self) -> str:
        return repr(self._node)


class RemovableHandle:
    """What :func:`Tensor.register_hook` returns. A ``with`` block removes the hook as it ends."""

    def __init__(self, hooks: dict[int, Any], number: int) -> None:
        self._hooks, self.id = hooks, number

    def remove(self) -> None:
        """Take the hook away. Doing so again does nothing."""
        self._hooks.pop(self.id, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


def reachable(edges: Sequence[Edge], earliest: int = 0, ends: Iterable[Node] = ()) -> set[Node]:
    """The nodes behind these edges that are numbered `earliest` or later, as far as `ends`."""
    waiting, seen = list(edges), set(ends)
    while waiting:
        node = waiting.pop()[0]
        if node not in seen and node.number >= earliest:
            seen.add(node)
            waiting += node.edges
    return seen


def _leave_node(tensor: TensorRecord) -> None:
    edge = tensor._edge
    keeper = edge and edge[0].keepers and edge[0].keepers.get(edge[1])
    if edge and keeper and keeper() is tensor:
        del edge[0].keepers[edge[1]]


def attach(tensor: TensorRecord, node: Node, output: int = 0) -> None:
    shape, history = writable(tensor).shape, tensor._history
    key = tensor._key & ~(TRACKED | DEFERRED | DUAL)
    if state.mode & DETECTING and node.stack is None:
        node.stack = traceback.extract_stack()
    if isinstance(node, Leaf) or (history is not None and history.retains_grad):
        _leave_node(tensor)
        node.keepers = (node.keepers or {}) | {output: weakref.ref(tensor)}
    tensor._edge, tensor._key, tensor._spec = (
        (node, output, shape, key),
        tensor._key | TRACKED,
        NO_SPEC,
    )


def detach_in_place(tensor: TensorRecord) -> None:
    writable(tensor)
    _leave_node(tensor)
    tensor._edge, tensor._key, tensor._spec = None, tensor._key & ~TRACKED, NO_SPEC
    if tensor._history is not None:
        tensor._history.retains_grad = False


def make_leaf(tensor: TensorRecord) -> None:
    abandon_tape()
    dtype = BY_INDEX[tensor._key % ON_GPU]
    if dtype._category < 2:
        raise DTypeError(
            f"needs a floating or complex tensor for requires_grad, got {dtype._name}; "
            "call .float()"
        )
    writable(tensor)
    if tensor._base is not None:
        history_of(tensor._base).has_leaf_view = True
        leave_base(tensor)
    # Graphs from before it was last frozen still lead to its old node.
    history, fresh = history_of(tensor), Leaf()  # Made first, so that two threads store one.
    history.leaf = history.leaf or fresh
    attach(tensor, history.leaf)


def renew_leaf(tensor: TensorRecord) -> None:
    """After a change of shape, dtype or device. Earlier graphs still lead to its old node."""
    history = history_of(tensor)
    if history.leaf is not None:
        hooks, history.leaf = history.leaf.hooks, Leaf()
        history.leaf.hooks = hooks
    if tensor._key & TRACKED:
        make_leaf(tensor)


def comes_from(tensor: TensorRecord, kind: type[Node]) -> bool:
    return tensor._edge is not None and isinstance(tensor._edge[0], kind)


def is_leaf(tensor: TensorRecord) -> bool:
    return not tensor._key & TRACKED or comes_from(tensor, Leaf)


def _roots_of(tensor: TensorRecord) -> list[Node]:
    readable(tensor)
    edge = tensor._edge or tensor._base._edge
    return [node for node in reachable([edge] if edge else []) if node.is_root]


def has_own_source(tensor: TensorRecord) -> bool:
    """Whether a gradient of a tracked tensor could reach one of ours, and not only PyTorch's."""
    return any(node.__class__ is not TorchLeaf for node in _roots_of(tensor))


def check_write(target: TensorRecord) -> None:
    """Refuse a write, with gradients on, that the graph could not follow."""
    base = target if target._base is None else target._base
    if comes_from(base, Leaf):
        what = "a leaf" if base is target else "a view of a leaf"
        raise GradientError(
            f"cannot write in place to {what} that requires grad; do it under tk.no_grad(), or "
            "use the form that returns a new tensor"
        )
    if base._edge is not None and base._edge[0].is_root:
        raise GradientError("cannot write in place to an input of a transform; clone() it first")
    if base._history is not None and base._history.has_leaf_view:
        raise GradientError(
            "cannot write, with gradients on, to a tensor that has a view which requires grad as "
            "a leaf; do it under tk.no_grad(), or clone() the view before requires_grad_()"
        )
    if target._history is not None and target._history.is_frozen:
        raise GradientError(
            "cannot write, with gradients on, to a view that was taken under no_grad; take the "
            "view and write to it in the same mode"
        )

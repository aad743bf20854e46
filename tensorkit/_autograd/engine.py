"""Sends gradients back through a graph, without recursion."""

from __future__ import annotations

from collections.abc import Sequence
from heapq import heappop, heappush
from operator import attrgetter, itemgetter
from typing import Any

from tensorkit._autograd.anomalies import check_gradients
from tensorkit._autograd.boundary import check_torch_recorded, hand_to_torch
from tensorkit._autograd.fitting import HALVES, fitted_gradient
from tensorkit._autograd.hooks import apply_hooks
from tensorkit._core.exclusive import exclusively
from tensorkit._core.flags import (
    BATCHED,
    DEFERRED,
    DETECTING,
    DUAL,
    ON_DASK,
    ON_GPU,
    RECORDING,
    TRACKED,
    grad_mode,
    state,
)
from tensorkit._core.graph import Node, Severed, TorchLeaf, reachable, sweep_for
from tensorkit._core.promotion import current_mode, promotion
from tensorkit._core.record import Edge, history_of
from tensorkit._core.tensor import Tensor
from tensorkit._dtypes.classes import BY_INDEX
from tensorkit._errors import NotOnDaskError, TransformError
from tensorkit._ops.creation.factories import empty_like

_number_of, _node_of = attrgetter("number"), itemgetter(0)
_PLAIN = ~(TRACKED | BATCHED | DUAL | DEFERRED)
# By a node's negated number: it, the gradients of its outputs so far, and the keys of those that
# are half precision.
_Arrived = dict[int, tuple[Node, list[Any], dict[int, int] | None]]


def _leading_to(targets: Sequence[Edge], roots: Sequence[Edge], stops: bool) -> set[Node]:
    needed: set[Node] = {edge[0] for edge in targets}
    earliest = min(map(_number_of, needed), default=0)
    for node in sorted(reachable(roots, earliest, needed if stops else ()), key=_number_of):
        for edge in node.edges:
            if edge[0] in needed:
                needed.add(node)
                break
        else:
            if node.__class__ is Severed:  # A target that is older may be behind it.
                needed.add(node)
    return needed


def accumulate(arrivals: list[tuple[Tensor[Any], Tensor[Any]]]) -> None:
    """Add each gradient to its tensor's `.grad`, which never shares memory with another tensor."""
    for _, grad in arrivals:
        if grad._key & BATCHED:
            raise TransformError("cannot fill .grad under vmap; use tk.func.grad")
    exclusively(_add_to_grads, arrivals)


def _add_to_grads(arrivals: list[tuple[Tensor[Any], Tensor[Any]]]) -> None:
    while arrivals:
        tensor, grad = arrivals.pop()
        if state.mode & RECORDING:
            state.tape.note_grad(tensor, reads=True, sets=True)
        history = tensor._history or history_of(tensor)
        before = history.grad
        if grad._key & ON_DASK or (before is not None and before._key & ON_DASK):
            history.grad = grad.clone() if before is None else before + grad
        elif before is None:
            if not tensor._data.flags.c_contiguous:
                history.grad = empty_like(tensor).copy_(grad)
            else:
                history.grad = grad.clone() if grad._data.flags.c_contiguous else grad.contiguous()
        elif grad_mode.enabled:
            history.grad = before + grad
        else:
            before.add_(grad)


def _send(
    edges: Sequence[Edge],
    grads: Sequence[Any],
    arrived: _Arrived,
    queue: list[int],
    fit: bool = False,
) -> None:
    place = -1
    for grad in grads:  # `zip` costs as much as a small op.
        place += 1
        if grad is None:
            continue
        node, output, shape, key = edges[place]
        number = -node.number
        entry = arrived.get(number)
        if entry is None:
            entry = arrived[number] = node, [None] * node.outputs, None
            heappush(queue, number)
        if key in HALVES:
            arrived[number] = node, entry[1], (halves := entry[2] or {})
            halves[output], grad = key, fitted_gradient(grad, shape, key)
        elif not fit and (grad._key & _PLAIN != key or grad._data.shape != shape):
            grad = fitted_gradient(grad, shape, key)
        sums = entry[1]
        sums[output] = grad if sums[output] is None else sums[output] + grad


def propagate(
    roots: Sequence[Edge],
    grads: Sequence[Tensor[Any]],
    targets: Sequence[Edge] | None,
    retain_graph: bool,
    create_graph: bool,
    stops: bool = False,
) -> list[Tensor[Any] | None]:
    """The gradients at `targets`. With None, they go to `.grad` instead, once all are known.

    If it `stops` at them, it is a part of another pass, which goes on from there.
    """
    if current_mode() == "strict":  # That is for the user's code. Formulas mix in counts and masks.
        with promotion("standard"):
            return propagate(roots, grads, targets, retain_graph, create_graph, stops)
    if state.mode & RECORDING:
        state.tape.note_backward(roots)
    sweep = sweep_for(bool(retain_graph), bool(create_graph), (state.mode, current_mode()))
    needed = None if targets is None else _leading_to(targets, roots, stops)
    captured: dict[Node, list[Any]] = {edge[0]: [] for edge in targets or ()}
    kept: list[tuple[Tensor[Any], Tensor[Any]]] = []
    for_torch: list[tuple[TorchLeaf, Tensor[Any]]] = []
    arrived: _Arrived = {}
    queue: list[int] = []
    wanted: tuple[bool, ...] | None = None
    was_enabled, detects = grad_mode.enabled, sweep.modes[0] & DETECTING
    try:
        grad_mode.enabled = create_graph
        if needed is not None:
            grads = [g if e[0] in needed else None for e, g in zip(roots, grads, strict=True)]  # type: ignore[misc]
        _send(roots, grads, arrived, queue)
        while queue:
            node, sums, halves = arrived.pop(heappop(queue))
            if stops and node in captured:
                captured[node] = sums
                continue
            if halves:
                for output, key in halves.items():
                    sums[output] = sums[output].to(BY_INDEX[key % ON_GPU])
            if node.hooks:
                apply_hooks(node, sums)
            edges = node.edges
            if needed is not None:
                if node in captured:
                    captured[node] = sums
                wanted = tuple(map(needed.__contains__, map(_node_of, edges)))
                edges = edges if True in wanted else ()
            elif node.keepers:
                for output, keeper in node.keepers.copy().items():
                    if (tensor := keeper()) is not None and sums[output] is not None:
                        kept.append((tensor, sums[output]))
            if node.number.__class__ is not int and (edges or node.__class__ is TorchLeaf):
                check_torch_recorded(node)
            if edges:
                try:
                    found = node.vjp(sums, wanted, sweep)
                except NotOnDaskError:
                    raise NotOnDaskError(f"cannot go through {node.name} on Dask tensors") from None
                if detects:
                    check_gradients(node, found)
                _send(edges, found, arrived, queue, node.fits_gradients)
            elif node.__class__ is Severed and node not in captured:
                raise node.refusal()
            elif node.__class__ is TorchLeaf and needed is None:
                for_torch.append((node, sums[0]))
        if for_torch:
            hand_to_torch(for_torch, retain_graph, create_graph)
        if kept:
            accumulate(kept)
    finally:
        grad_mode.enabled = was_enabled
    return [captured[node][i] if captured[node] else None for node, i, _, _ in targets or ()]

"""Trades time for memory: runs a function again in the backward pass, and saves nothing within it.

The first run is recorded as usual. Its graph is then replaced by one node, whose edges are those
that left it, so it reaches the tensors that the function only closes over too.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from tensorkit._autograd.engine import propagate
from tensorkit._autograd.modes import enable_grad
from tensorkit._autograd.nodes import Gradients, edge_of, modified_error, released_error
from tensorkit._backends.sampling import Key
from tensorkit._core.flags import (
    BATCHED,
    DEFERRED,
    DUAL,
    JAGGED,
    MAPPING,
    RECORDING,
    grad_mode,
    state,
)
from tensorkit._core.graph import Node, Severed, Sweep, attach, next_number
from tensorkit._core.promotion import current_mode, promotion
from tensorkit._core.record import Edge, version_of
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.generator import DEFAULT
from tensorkit._errors import ArgumentTypeError, ArgumentValueError, GradientError
from tensorkit._transforms import trees

_R = TypeVar("_R")


def _exits(roots: Sequence[Edge], is_outside: Callable[[Node], bool]) -> list[Edge]:
    """The edges behind `roots` that are the first to lead outside."""
    waiting, seen, found = list(roots), set[Node](), dict[tuple[Node, int], Edge]()
    while waiting:
        edge = waiting.pop()
        if is_outside(edge[0]):
            found[edge[:2]] = edge
        elif edge[0] not in seen:
            seen.add(edge[0])
            waiting += edge[0].edges
    return [*found.values()]


class _Rerun:
    """A call, and what it takes to repeat it."""

    def __init__(self, call: partial[Any], key: Key | None) -> None:
        self._call, self._key, self._promotion = call, key, current_mode()
        given = [x for x in trees.leaves([call.args, call.keywords]) if isinstance(x, Tensor)]
        self._writes = [(tensor, version_of(tensor)[0]) for tensor in given]

    def overwritten(self) -> list[Tensor[Any]]:
        return [tensor for tensor, count in self._writes if version_of(tensor)[0] != count]

    def __call__(self) -> list[Any]:
        if changed := self.overwritten():
            raise modified_error("checkpoint", tuple(changed[0].shape))
        now = DEFAULT._next
        try:
            DEFAULT._next = self._key or now
            with enable_grad(), promotion(self._promotion):
                return trees.leaves(self._call())
        finally:
            if self._key:
                DEFAULT._next = now


class _Checkpoint(Node):
    name = "checkpoint"

    def __init__(
        self, edges: Sequence[Edge], rerun: _Rerun, start: int, shapes: dict[int, Sequence[int]]
    ) -> None:
        """`shapes` has the outputs, by their places among the leaves of the result."""
        super().__init__(edges)
        self._rerun: _Rerun | None = rerun
        self._start, self._shapes, self.outputs = start, shapes, len(shapes)

    def vjp(self, grads: Gradients, wanted: Sequence[bool] | None, sweep: Sweep) -> Gradients:
        if self._rerun is None:
            raise released_error(self.name)
        leaves, roots, seeds = dict(enumerate(self._rerun())), [], []
        for (place, shape), grad in zip(self._shapes.items(), grads, strict=True):
            output = leaves.get(place)
            if not (isinstance(output, Tensor) and output.requires_grad and output.shape == shape):
                raise _changed()
            if grad is not None:
                roots.append(edge_of(output))
                seeds.append(grad)
        known = {edge[:2] for edge in self.edges}
        exits = _exits(roots, lambda node: node.number < self._start)
        if any(edge[:2] not in known for edge in exits):
            raise _changed()
        del leaves, output  # So that the pass frees each result once it is done with it.
        if not sweep.keeps_graph:
            self._rerun = None
        found = propagate(roots, seeds, self.edges, sweep.keeps_graph, sweep.creates_graph, True)
        flags = wanted or [True] * len(found)
        return [grad if flag else None for grad, flag in zip(found, flags, strict=True)]


def _changed() -> GradientError:
    return GradientError(
        "ran the function of a checkpoint again, and it used other tensors or gave other shapes; "
        "it must do the same each time"
    )


def checkpoint(
    function: Callable[..., _R],
    *args: object,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: object,
) -> _R:
    """``function(*args, **kwargs)``, keeping its arguments in place of all that its ops would save.

    The backward pass calls it again. Gradients are those of a plain call, for the parameters that
    it uses too, and to any order. It is a plain call under :func:`vmap`, forward mode or
    :func:`compile`, and if the function writes to an argument.

    :param function: It must do the same on both calls. It may return tensors within tuples, lists
        and dicts.
    :param use_reentrant: It has no effect.
    :param preserve_rng_state: Whether the second call draws the same random numbers from the
        default generator, as dropout needs.

    >>> from tensorkit.utils.checkpoint import checkpoint
    >>> x = tk.zeros(1, requires_grad=True)
    >>> checkpoint(lambda x: x.sin().exp(), x).backward()
    >>> x.grad
    tensor([1.], dtype=float32)
    """
    if not callable(function):
        raise ArgumentTypeError(f"needs a function, got {type(function).__name__}", "checkpoint")
    call = partial(function, *args, **kwargs)
    if not grad_mode.enabled or state.mode & (MAPPING | DEFERRED | RECORDING):
        return call()
    rerun, start = _Rerun(call, DEFAULT._position() if preserve_rng_state else None), next_number()
    result = call()
    leaves = trees.leaves(result)
    tensors = {place: x for place, x in enumerate(leaves) if isinstance(x, Tensor)}
    if rerun.overwritten() or any(x._key & (BATCHED | DUAL | JAGGED) for x in tensors.values()):
        return result

    def is_outside(node: Node) -> bool:
        return node.number < start or node.is_root or node.__class__ is Severed

    # A write to a result that shares its memory must still be followed, so those keep their graph.
    outputs = {
        place: x
        for place, x in tensors.items()
        if x.requires_grad
        and not is_outside(edge_of(x)[0])
        and not (x._base is not None and x._base._edge and is_outside(x._base._edge[0]))
        and sum(version_of(x) is version_of(other) for other in tensors.values()) == 1
    }
    if not outputs:
        return result
    edges = _exits([edge_of(x) for x in outputs.values()], is_outside)
    node = _Checkpoint(edges, rerun, start, {place: x.shape for place, x in outputs.items()})
    for output, (place, x) in enumerate(outputs.items()):
        leaves[place] = x.detach()
        attach(leaves[place], node, output)
    replaced: _R = trees.refilled(result, leaves)
    return replaced


def checkpoint_sequential(
    functions: Any,  # Anything that iterates over functions, as `Sequential` does.
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Apply functions one after another, with a :func:`utils.checkpoint.checkpoint` for each run.

    :param functions: A list of functions of one argument, or a ``Sequential``.
    :param segments: The number of runs. The last one is called plainly.
    :param input: The argument of the first function.
    :param use_reentrant: It has no effect.
    :param preserve_rng_state: Whether each run draws the same random numbers again.

    >>> from tensorkit.utils.checkpoint import checkpoint_sequential
    >>> checkpoint_sequential([tk.sin, tk.exp], 2, tk.zeros(1))
    tensor([1.], dtype=float32)
    """
    steps = list(functions)
    if not 1 <= segments <= len(steps):
        raise ArgumentValueError(
            f"needs from 1 to {len(steps)} segments, got {segments}", "checkpoint_sequential"
        )

    def apply(run: Sequence[Callable[[Any], Any]], value: Any) -> Any:
        for step in run:
            value = step(value)
        return value

    length = len(steps) // segments
    for start in range(0, length * (segments - 1), length):
        run = steps[start : start + length]
        input = checkpoint(partial(apply, run), input, preserve_rng_state=preserve_rng_state)
    return apply(steps[length * (segments - 1) :], input)

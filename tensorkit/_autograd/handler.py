"""Takes the calls and the writes that involve a tensor which requires grad."""

from __future__ import annotations

from typing import Any

from tensorkit._autograd.chains import plan_node
from tensorkit._autograd.nodes import INEXACT, Recorded, Saving, edge_of, retake_views
from tensorkit._autograd.places import Place, Writing
from tensorkit._autograd.recording import record
from tensorkit._core.flags import ON_GPU, TRACKED
from tensorkit._core.graph import attach, check_write
from tensorkit._core.record import Edge, version_of, writable
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.handlers import Arguments, Handler, dispatch, register
from tensorkit._dispatch.op import Op
from tensorkit._dispatch.plans.source import Source
from tensorkit._dispatch.writes import check_writable, dispatch_write


@register
class Recorder(Handler):
    flag = TRACKED

    def call(self, op: Op, arguments: Arguments, below: int) -> Any:
        return record(op, arguments, dispatch(op, arguments, None, below))

    def write(self, target: Tensor[Any], source: Tensor[Any], is_update: bool, below: int) -> None:
        # A value that is written several times to one place would get its gradient several times.
        check_writable(writable(target), source.ndim == 0 and not source._key & TRACKED)
        if target._base is not None and target._data.size and source._key & TRACKED:
            check_writable(target._base._data)
        check_write(target)
        value = source.to(target.device) if source._key & TRACKED else source
        edge = edge_of(value) if value._key & TRACKED else None
        dispatch_write(target, source, is_update, below)
        record_write(target, value, edge, is_update)

    def plan(self, source: Source) -> list[str]:
        return plan_node(source)


def record_write(
    target: Tensor[Any], value: Tensor[Any], edge: Edge | None, is_update: bool
) -> None:
    """Give the base a new node after a write, so that its views are taken anew.

    `edge` is what `value` had before the write. `is_update` says that it came from `target`.
    """
    base = target if target._base is None else target._base
    if (edge is None and not base._key & TRACKED) or target._key % ON_GPU not in INEXACT:
        return
    sources = {} if edge is None else {True: edge}
    if base._key & TRACKED and (base is not target or not is_update):
        sources[False] = edge_of(base)
    if is_update and edge is not None and isinstance(edge[0], Saving):
        _watch_target(edge[0], value, target)
    place = None if base is target else Place.of(target, base)
    attach(base, Recorded(Writing(place, tuple(sources)), list(sources.values())))
    retake_views(base)


def _watch_target(node: Saving, value: Tensor[Any], target: Tensor[Any]) -> None:
    """Where `x.exp_()` saved its result, a later write to `x` is an error, as in PyTorch."""
    version = version_of(target)
    node.saved = [
        (*saved[:2], version, version[0], *saved[4:])
        if saved and saved[0] is value._data
        else saved
        for saved in node.saved
    ]

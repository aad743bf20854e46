"""Records pointwise ops on small tensors of one dtype, where bookkeeping is most of the cost.

For each plan it compiles the two functions that `recording.py` would otherwise interpret.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensorkit._autograd.graph import Node, changed, edge_of, next_number, released
from tensorkit._autograd.recording import chained, record
from tensorkit._backends.arrays import WIDENED
from tensorkit._core.history import TRACKED, History, grad_mode, history_of, hooks
from tensorkit._core.op import Arguments, Op
from tensorkit._core.pointwise import Pointwise
from tensorkit._core.tensor import Tensor
from tensorkit._dtypes.classes import DType, Floating

_SOURCE = """
def after(result, {operands}):
    if not grad_mode.enabled:
        return result
    node = new(Small)
    node.edges = ({edges})
    node.number = next_number()
    history = result._history = History([0])
    history.edge = (node, 0, result._data.shape, {key})
    result._key = {key} | TRACKED
    node.saved = ({saved})
    return result

def pull(node, grads, wanted):
    if node.saved is None:
        raise released(node)
    ({unpacked}) = node.saved
    grad = grads[0]{restore}
    return ({gradients})
"""
_EDGE = "{0}._history.edge if {0}._history.base is None else edge_of({0}), "
# Arrays are kept and not tensors, which may change, or come to lead back to this node.
_SAVE = "{0}._data, (version := ({0}._history or history_of({0})).version), version[0], "
_UNPACK = "{0}_array, {0}_version, {0}_writes, "
_RESTORE = """
    if {0}_version[0] != {0}_writes:
        raise changed(node, {0}_array.shape)
    {0} = new(Tensor)
    {0}._data, {0}._key, {0}._history = {0}_array, {key}, None
    if grad_mode.enabled:
        {0}._history = History({0}_version)
        {0}._history.edge = {edge}
        {0}._key |= TRACKED * ({0}._history.edge is not None)"""


def _compiled(op: Op, operands: dict[str, Any], dtype: DType) -> Callable[..., Any] | None:
    tensors = [name for name, value in operands.items() if isinstance(value, Tensor)]
    tracked = [name for name in tensors if operands[name]._key & TRACKED]
    formulas = [formula for name in tracked if (formula := op.derivatives.get(name))]
    takes_scalars = op.rule is not None and op.rule.scalars == "wide"
    if (
        len(formulas) < len(tracked)
        or any(operands[name].dtype is not dtype for name in tensors)
        or (len(tensors) < len(operands) and not takes_scalars)
    ):
        return None
    scope = _SCOPE | op.defaults
    used = {name for formula in formulas for name in formula.names}
    saved = unpacked = restore = gradients = ""
    sources = {name: f"node.edges[{place}]" for place, name in enumerate(tracked)}
    sources["result"] = f"(node, 0, result_array.shape, {dtype._index})"
    for name in filter(used.__contains__, [*operands, "result"]):
        if name in tensors or name == "result":
            saved, unpacked = saved + _SAVE.format(name), unpacked + _UNPACK.format(name)
            restore += _RESTORE.format(name, key=dtype._index, edge=sources.get(name))
        else:
            saved, unpacked = f"{saved}{name}, ", f"{unpacked}{name}, "
    for place, formula in enumerate(formulas):
        scope[f"formula{place}"] = formula.function
        call = f"formula{place}({', '.join(formula.names)})"
        if formula.is_partial and set(formula.names) <= op.defaults.keys() - operands.keys():
            call = "grad" if eval(call, scope) == 1 else f"chained(grad, {call})"
        elif formula.is_partial:
            call = f"chained(grad, {call})"
        gradients += f"{call} if wanted[{place}] else None, "
    edges = "".join(map(_EDGE.format, tracked))
    pieces = {"saved": saved, "unpacked": unpacked, "restore": restore, "gradients": gradients}
    exec(
        _SOURCE.format(operands=", ".join(operands), edges=edges, key=dtype._index, **pieces), scope
    )
    members = {"name": op.name.strip("_"), "pull": scope["pull"]}
    holds_tensors = "result" in used or bool(used & set(tensors))
    scope["Small"] = type("Small", (_Releasing if holds_tensors else Node,), members)
    after: Callable[..., Any] = scope["after"]
    return after


class _Releasing(Node):
    saved: tuple[object, ...] | None

    def release(self) -> None:
        self.saved = None


_SCOPE: dict[str, Any] = {
    "new": object.__new__, "Tensor": Tensor, "History": History, "TRACKED": TRACKED,
    "grad_mode": grad_mode, "next_number": next_number, "edge_of": edge_of, "chained": chained,
    "history_of": history_of, "changed": changed, "released": released,
}  # fmt: skip


def _recorder(
    op: Op, options: Arguments, operands: Sequence[object], result: DType
) -> Callable[..., Any]:
    """What follows a plan for small tensors: it takes the result, then the operands."""
    named = dict(zip(op.operands, operands, strict=True))
    is_plain = isinstance(op, Pointwise) and isinstance(result, Floating) and result not in WIDENED
    options = {name: value for name, value in options.items() if name not in named}

    def after(result: Tensor[Any], *operands: object) -> Any:
        if not grad_mode.enabled:
            return result
        return record(op, options | dict(zip(op.operands, operands, strict=True)), result)

    return (is_plain and _compiled(op, named, result)) or after


hooks.quick_recorder = _recorder

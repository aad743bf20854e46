"""Reading and setting the tangents of a tensor."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tensorkit._autograd.backward import check_like
from tensorkit._autograd.modes import enable_grad
from tensorkit._autograd.nodes import INEXACT, edge_of
from tensorkit._autograd.places import Place, part_of
from tensorkit._core.batched import levels_of, physical_of, rebatch, unbatch
from tensorkit._core.flags import DUAL, ON_DASK, ON_GPU, TRACKED, grad_mode
from tensorkit._core.graph import Node, attach
from tensorkit._core.jagged import rewrap, unwrap
from tensorkit._core.record import readable, version_of
from tensorkit._core.tangents import (
    DualLevel,
    drop_if_empty,
    dual_levels_of,
    root_of,
    store_tangent,
    tangents_of,
)
from tensorkit._core.tensor import Tensor, new_tensor
from tensorkit._dispatch.handlers import handler_of
from tensorkit._errors import DTypeError


def is_inexact(tensor: Tensor[Any]) -> bool:
    return tensor._key % ON_GPU in INEXACT


def levels_among(tensors: Iterable[Tensor[Any]]) -> list[DualLevel]:
    """Those at which any of the tensors has a tangent, outermost first."""
    found = {level for x in tensors for level in dual_levels_of(physical_of(unwrap(x)))}
    return sorted(found, key=lambda level: level.number)


def stored_tangent(whole: Tensor[Any], level: DualLevel) -> Tensor[Any] | None:
    """That of a tensor that is neither batched nor jagged. None stands for zeros."""
    if not whole._key & DUAL or level not in (tangents := tangents_of(whole)):
        return None
    if tangents[level] is None:
        root = root_of(whole, level)
        with enable_grad():  # It stands for a view, which follows its base in any mode.
            part = part_of(tangents_of(root)[level], Place.of(whole, root))
            tangents[level] = part.to(whole.dtype)
    tangent: Tensor[Any] = tangents[level]
    return tangent


def refresh(whole: Tensor[Any]) -> None:
    for level in dual_levels_of(whole):
        stored_tangent(whole, level)


def tangent_of(tensor: Tensor[Any], level: DualLevel) -> Tensor[Any] | None:
    dense = unwrap(tensor)
    tangent = stored_tangent(physical_of(dense), level)
    return None if tangent is None else rewrap(rebatch(tangent, levels_of(dense)), tensor)


def fitted_tangent(tangent: Tensor[Any], model: Tensor[Any]) -> Tensor[Any]:
    """With the dtype, shape and backend of the tensor that it is for."""
    if tangent.requires_grad and not grad_mode.enabled:  # A rule passed it on as it was.
        tangent = untracked(tangent)
    if tangent.dtype is not model.dtype:
        tangent = (tangent if model.dtype.is_complex else tangent.real).to(model.dtype)
    if (tangent._key ^ model._key) & ON_DASK:
        is_lazy = tangent._key & ON_DASK
        tangent = tangent.compute() if is_lazy else handler_of(ON_DASK).lift(tangent)
    shape = model._data.shape
    return tangent if tangent._data.shape == shape else tangent.expand(shape)


def primal_of(whole: Tensor[Any], level: DualLevel) -> Tensor[Any]:
    """An alias to read from, which has only the tangents of the levels outside this one."""
    if not whole._key & DUAL:
        return whole
    alias = new_tensor(whole._data, whole._key & ~DUAL, version_of(whole))
    if whole._key & TRACKED:
        alias._edge = edge_of(whole)
    for outer in dual_levels_of(whole):
        if outer.number < level.number:
            store_tangent(alias, outer, stored_tangent(whole, outer))
    return alias


def untracked(tensor: Tensor[Any], deeply: bool = True) -> Tensor[Any]:
    """As `detach`, but it keeps its tangents. If `deeply`, they leave the graph too."""
    alias: Tensor[Any] = tensor.detach()
    whole, twin = (physical_of(unwrap(each)) for each in (tensor, alias))
    for level in dual_levels_of(whole):
        tangent = stored_tangent(whole, level)
        assert tangent is not None
        readable(twin)
        store_tangent(twin, level, untracked(tangent) if deeply else tangent)
    return alias


def dual_of(primal: Tensor[Any], tangent: Tensor[Any], level: DualLevel) -> Tensor[Any]:
    """An alias of `primal` that has this tangent."""
    if not is_inexact(primal):
        raise DTypeError(f"needs floating or complex tensors, got {primal.dtype._name}")
    check_like(tangent, "tangent", primal, "a tensor")
    dense = unwrap(primal)
    whole, levels = physical_of(dense), levels_of(dense)
    # As a view, it takes a write on to the graph and to outer levels.
    is_followed = whole._key & (TRACKED | DUAL)
    alias: Tensor[Any] = whole[None][0] if is_followed else whole.detach()
    readable(alias)
    store_tangent(alias, level, fitted_tangent(unbatch(unwrap(tangent), levels), alias))
    if is_followed:
        tangents_of(alias).roots[level] = alias
    return rewrap(rebatch(alias, levels), primal)


def without_tangent(tensor: Tensor[Any], level: DualLevel) -> Tensor[Any]:
    """The reverse of `dual_of`."""
    dense = unwrap(tensor)
    alias = untracked(physical_of(dense), deeply=False)
    if physical_of(dense)._key & TRACKED and grad_mode.enabled:
        attach(alias, Node([edge_of(physical_of(dense))]))
    tangents = tangents_of(alias)
    del tangents[level], level.holders[id(tangents)]
    drop_if_empty(alias)
    return rewrap(rebatch(alias, levels_of(dense)), tensor)

"""The instructions for each call of NumPy on probes. A rule may fail on any call that it lacks.

Only what rounds exactly as NumPy does becomes an expression, and so can fuse. The rest runs
NumPy's own loops. NumPy makes each call on the examples too, which gives its result's layout.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tensorkit._backends.arrays import Storage
from tensorkit._codegen import expressions as e
from tensorkit._static import ufunc_loops
from tensorkit._static.memory import map_nest
from tensorkit._static.probes import RULES, NoView, Probe, Trail
from tensorkit._static.ufunc_loops import Unfollowable

_Rule = TypeVar("_Rule", bound=Callable[..., Any])
_CORE: Any = np._core  # type: ignore[attr-defined]  # The stubs leave its contents out.
_CLIP: np.ufunc = _CORE.umath.clip
# Each with the kinds of dtype for which it holds.
_EXACT: dict[np.ufunc, tuple[Callable[..., e.Expr], str]] = {
    np.add: (operator.add, "bif"),
    np.subtract: (operator.sub, "if"),
    np.multiply: (operator.mul, "bif"),
    np.divide: (operator.truediv, "f"),
    np.negative: (operator.neg, "if"),
    np.positive: (lambda x: x, "if"),
    np.absolute: (abs, "if"),
    np.square: (lambda x: x * x, "if"),
    np.reciprocal: (lambda x: 1 / x, "f"),
    np.sqrt: (partial(e.call, "sqrt"), "f"),
    np.isnan: (e.is_nan, "f"),
    np.equal: (lambda a, b: a.eq(b), "bif"),
    np.not_equal: (lambda a, b: a.ne(b), "bif"),
    np.less: (operator.lt, "if"),
    np.less_equal: (operator.le, "if"),
    np.greater: (operator.gt, "if"),
    np.greater_equal: (operator.ge, "if"),
    np.bitwise_and: (operator.and_, "bi"),
    np.bitwise_or: (operator.or_, "bi"),
    np.bitwise_xor: (operator.xor, "bi"),
    np.invert: (operator.invert, "bi"),
    np.logical_and: (operator.and_, "b"),
    np.logical_or: (operator.or_, "b"),
    np.logical_not: (operator.invert, "b"),
}
# NumPy's private one, and SciPy's that have no errors to report.
_SILENT = ("clip", "erf", "ndtr", "expit")
_BASIC = (int, slice, type(None), type(...))


def _rule(*keys: object) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(keys, rule))
        return rule

    return register


def examples(nest: Any) -> Any:
    return map_nest(lambda item: item.example if type(item) is Probe else item, nest)


def _on_examples(function: Any, *args: Any, **kwargs: Any) -> Any:
    first, *rest = examples(args)
    if isinstance(function, str):
        return getattr(first, function)(*rest, **examples(kwargs))
    return function(first, *rest, **examples(kwargs))


def _require(condition: object) -> None:
    if not condition:
        raise Unfollowable


def _as(trail: Trail, operand: Any, storage: Storage) -> Any:
    """A probe or a constant array of this dtype."""
    if type(operand) is not Probe:
        return np.asarray(operand, storage)
    return operand if operand.dtype == storage else _copy("astype", trail, operand, storage)


def _only_options(args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    _require(all(type(item) is not Probe for item in (*args, *kwargs.values())))


# Views and copies.


def _view(function: Any, trail: Trail, x: Probe, *args: Any, **kwargs: Any) -> Probe:
    _only_options(args, kwargs)
    try:
        result = _on_examples(function, x, *args, **kwargs)
    except ValueError:
        _require(kwargs.get("copy") is False)
        raise NoView from None
    if (view := x.viewed(result)) is not None:
        return view
    _require(function in ("reshape", "ravel", "flatten", np.reshape, np.ravel))
    _require(result.flags.c_contiguous and "order" not in kwargs and str not in map(type, args))
    copy = trail.fresh(result)
    trail.copy(copy.reshape(x.shape).place, x)
    return copy


_function: object
for _function in (
    *("reshape", "ravel", "flatten", "transpose", "swapaxes", "squeeze", "view", "diagonal"),
    *(np.reshape, np.ravel, np.transpose, np.swapaxes, np.squeeze, np.expand_dims, np.moveaxis),
    *(np.broadcast_to, np.flip, np.atleast_1d, np.diagonal),
):
    RULES[_function] = partial(_view, _function)


def _copy(function: Any, trail: Trail, x: Probe, *args: Any, **kwargs: Any) -> Probe:
    result = _on_examples(function, x, *args, **kwargs)
    if result is x.example:
        return x
    copy = trail.fresh(result)
    trail.copy(copy.place, x)
    return copy


for _function in ("astype", "copy", np.copy):
    RULES[_function] = partial(_copy, _function)


def _part(x: Probe, index: Any) -> Probe:
    steps = index if type(index) is tuple else (index,)
    _require(all(type(step) in _BASIC for step in steps))
    view = x.viewed(x.example[steps if ... in steps else (*steps, ...)])
    if view is None:
        raise Unfollowable
    return view


@_rule(operator.getitem)
def _get(trail: Trail, x: Probe, index: Any) -> Probe:
    view, result = _part(x, index), x.example[index]
    if type(result) is np.ndarray:
        return view
    scalar = trail.fresh(result)
    trail.copy(scalar.place, view)
    return scalar


def _keep_up(trail: Trail, target: Probe, source: Any) -> None:
    """Write to an example too, unless it is the very memory of a tensor."""
    if target.place.buffer in trail.own:
        target.example[...] = examples(source)


@_rule(operator.setitem)
def _set(trail: Trail, x: Probe, index: Any, source: Any) -> None:
    target = _part(x, index)
    source = source if type(source) is Probe else np.asarray(source, x.dtype)
    _require(np.broadcast_shapes(source.shape, target.shape) == target.shape)
    trail.copy(target.place, source)
    _keep_up(trail, target, source)


@_rule("fill", np.copyto)
def _fill(trail: Trail, x: Probe, value: Any) -> None:
    _set(trail, x, ..., value)


def _like(function: Any, trail: Trail, x: Probe, *args: Any, **kwargs: Any) -> Probe:
    _only_options(args, kwargs)
    result = trail.fresh(_on_examples(function, x, *args, **kwargs))
    if function is not np.empty_like:
        trail.copy(result.place, result.example)
    return result


for _function in (np.empty_like, np.zeros_like, np.ones_like, np.full_like):
    RULES[_function] = partial(_like, _function)
for _function in (np.result_type, np.ndim, np.shape, np.size, np.iscomplexobj):
    RULES[_function] = partial(lambda ask, trail, *args: _on_examples(ask, *args), _function)


@_rule(np.concatenate)
def _concatenate(trail: Trail, parts: Sequence[Any], axis: int = 0, **options: Any) -> Probe:
    out = options.pop("out", None)
    result = trail.fresh(np.concatenate(examples(parts), axis, **options)) if out is None else out
    start, before = 0, (slice(None),) * (axis % result.ndim)
    for part in [part for part in parts if part.size]:
        stop = start + part.shape[axis]
        _set(trail, result, (*before, slice(start, stop)), part)
        start = stop
    return result


@_rule(np.stack)
def _stack(trail: Trail, parts: Sequence[Any], axis: int = 0, **options: Any) -> Probe:
    return _concatenate(trail, [np.expand_dims(part, axis) for part in parts], axis, **options)


@_rule(np.where)
def _where(trail: Trail, mask: Any, a: Any, b: Any) -> Probe:
    result = trail.fresh(np.where(*examples((mask, a, b))))
    operands = _as(trail, mask, np.dtype(np.bool_)), *[_as(trail, x, result.dtype) for x in (a, b)]
    trail.store(result.place, e.where, *operands)
    return result


# Ufuncs.


def _loop_storages(ufunc: np.ufunc, operands: Sequence[Any], dtype: Any) -> tuple[Storage, ...]:
    # Python's numbers yield to arrays, and `resolve_dtypes` takes their classes to say so.
    kinds = [type(x) if type(x) in (int, float) else np.result_type(x) for x in operands]
    fixed: Any = {} if dtype is None else {"signature": (None,) * ufunc.nin + (np.dtype(dtype),)}
    storages: tuple[Storage, ...] = ufunc.resolve_dtypes((*kinds, None), **fixed)
    _require(all(x.isbuiltin == 1 and x.kind in "biufc" for x in storages))
    return storages


def _deliver(trail: Trail, result: Probe, out: Any) -> Probe:
    if out is None:
        return result
    _require(type(out) is Probe)
    _set(trail, out, ..., result)
    found: Probe = out
    return found


@_rule((np.ufunc, "__call__"))
def _call(
    trail: Trail, ufunc: np.ufunc, *operands: Any, out: Any = (None,), **options: Any
) -> Probe:
    _require(ufunc.nout == 1 and options.keys() <= {"dtype", "order", "casting"})
    storages = _loop_storages(ufunc, operands, options.get("dtype"))
    result = trail.fresh(ufunc(*examples(operands), **options))
    operands = tuple(map(partial(_as, trail), operands, storages[:-1]))
    function, kinds = _EXACT.get(ufunc, (None, ""))
    is_plain = len(set(storages[:-1])) == 1 and storages[0] != np.float16
    if function is not None and is_plain and storages[0].kind in kinds:
        trail.store(result.place, function, *operands)
        return _deliver(trail, result, *out)
    # The others may raise, which would take the GIL.
    _require(ufunc.__name__ in _SILENT or getattr(np, ufunc.__name__, None) is ufunc)
    _require(ufunc is not np.power or storages[0].kind in "fc")
    places = [trail.probe(x).place for x in operands]
    if ufunc.signature is None:
        trail.add(ufunc_loops.elementwise(ufunc, places, result.place))
    else:
        trail.add(ufunc_loops.generalised(ufunc, [*places, result.place], False))
    return _deliver(trail, result, *out)


@_rule("dot", np.dot)
def _dot(trail: Trail, a: Any, b: Any) -> Probe:
    _require(a.ndim == b.ndim == 2)
    return _call(trail, np.matmul, a, b, order="C")


def by_lapack(trail: Trail, routine: np.ufunc, signature: str, *operands: Any) -> Probe:
    result = trail.fresh(routine(*examples(operands), signature=signature))
    places = [trail.probe(_as(trail, x, np.dtype(signature[0]))).place for x in operands]
    trail.add(ufunc_loops.generalised(routine, [*places, result.place], True))
    return result


@_rule("clip", np.clip)
def _clip(trail: Trail, x: Any, low: Any, high: Any, out: Any = None) -> Probe:
    _require(x.dtype.kind == "f")
    if low is None or high is None:
        ufunc, bound = (np.minimum, high) if low is None else (np.maximum, low)
        return _call(trail, ufunc, x, bound, out=(out,))
    return _call(trail, _CLIP, x, low, high, out=(out,))


@_rule("conj")
def _conj(trail: Trail, x: Probe) -> Probe:
    return _call(trail, np.conjugate, x) if x.dtype.kind == "c" else x


@_rule((np.ufunc, "reduce"))
def _reduce(
    trail: Trail, ufunc: np.ufunc, x: Probe, axis: Any = 0, dtype: Any = None, **options: Any
) -> Probe:
    keeps = options.pop("keepdims", False)
    _require(not options and ufunc in _FOLDS.values())
    result = trail.fresh(ufunc.reduce(x.example, axis, dtype, keepdims=keeps))
    _require(result.dtype.kind in "biuf" and result.dtype.isbuiltin == 1)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    source = _as(trail, x, result.dtype)
    totals = result if keeps else _view(np.expand_dims, trail, result, axes)
    if ufunc.identity is None:  # Meeting its first element twice changes no maximum.
        first = tuple([slice(1 if place in axes else None) for place in range(x.ndim)])
        trail.copy(totals.place, _part(source, first))
    else:
        trail.copy(totals.place, np.asarray(ufunc.identity, result.dtype))
    trail.add(ufunc_loops.accumulating(ufunc, source.place, totals.place))
    return result


def _fold(ufunc: np.ufunc, trail: Trail, x: Probe, axis: Any = None, **options: Any) -> Probe:
    is_logical = ufunc in (np.logical_and, np.logical_or)
    return _reduce(trail, ufunc, x, axis, **({"dtype": np.bool_} if is_logical else {}) | options)


_FOLDS: dict[str, np.ufunc] = {
    "sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum,
    "all": np.logical_and, "any": np.logical_or,
}  # fmt: skip
for _name, _ufunc in _FOLDS.items():
    RULES[_name] = RULES[getattr(np, _name)] = partial(_fold, _ufunc)


@_rule(np.count_nonzero)
def _count(trail: Trail, x: Probe, axis: Any = None, **options: Any) -> Probe:
    return _reduce(trail, np.add, _as(trail, x, np.dtype(np.bool_)), axis, np.intp, **options)

"""Ops written as plain functions of tensors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from inspect import CO_VARARGS
from typing import Any, TypeVar

from tensorkit._core.flags import BATCHED, DEFERRED, DUAL, JAGGED, TRACKED
from tensorkit._core.record import leave_base, note_view, readable
from tensorkit._core.tensor import Tensor, new_tensor
from tensorkit._dispatch.handlers import active, dispatch, first_of, keys_in
from tensorkit._dispatch.kinds.chained import Chained, Fusing
from tensorkit._dispatch.op import Arguments, Declaration, Form, Op, Public
from tensorkit._dispatch.parameters import REQUIRES_GRAD
from tensorkit._dispatch.plans.keys import tensors_in
from tensorkit._dispatch.writes import Destination
from tensorkit._dtypes.rule import Rule

_Function = TypeVar("_Function", bound=Declaration)


class Composite(Op):
    fuses: Fusing | None = None

    @cached_property
    def _body(self) -> Declaration:
        return Chained(self.declaration, self.fuses).apply if self.fuses else self.declaration

    def run(self, arguments: Arguments, destination: Destination | None) -> Any:
        if self._is_factory and arguments.pop("requires_grad", False):
            return self.run(arguments, destination).requires_grad_()
        # The ops that it calls meet the handlers themselves.
        flags = active(keys_in(arguments) | (destination.flags() if destination else 0)) & ~DEFERRED
        if flags and destination is not None:
            return dispatch(self, arguments, destination, flags)
        while flags:
            handler, flags = first_of(flags)
            handler.enter(self, arguments)
        result = self.execute(arguments, destination)
        if isinstance(result, Tensor | tuple):
            _leave_temporaries(result, arguments)
        return result

    def _declared(self, arguments: Arguments) -> Any:
        """Call the function. It must not meet the methods that a subclass overrides."""
        if not _has_subclass(arguments.values()):
            return self._body(**arguments)
        views = _PlainViews()
        plain = {name: views.of(value) for name, value in arguments.items()}
        if self.mutates:  # It only writes to that one.
            plain[self._names[0]] = arguments[self._names[0]]
        return views.restore(self._body(**plain))

    @cached_property
    def _is_factory(self) -> bool:
        return REQUIRES_GRAD in self.parameters

    def execute(self, arguments: Arguments, destination: Destination | None) -> Any:
        if self.selectors:
            self.device(arguments)
        if self.rule is not None:
            resolution = self.resolve(arguments, destination)
            if self.takes_dtype:
                arguments["dtype"] = resolution.compute
        if destination is None:
            return self._declared(arguments)
        if "out" in self.hidden:
            return self._declared(arguments | {"out": destination})
        if arguments.get("device", "") is None:
            arguments["device"] = destination.tensors(1)[0].device
        result = self._declared(arguments)
        if not isinstance(result, tuple):
            return self.finish([result], destination)
        return type(result)(*self.finish(result, destination))


def _has_subclass(values: Iterable[object]) -> bool:
    for value in values:
        for item in value if type(value) is tuple or type(value) is list else (value,):
            if type(item) is not Tensor and isinstance(item, Tensor):
                return True
    return False


class _PlainViews:
    """Views of the class `Tensor` itself, which stand in for the subclasses in one call."""

    def __init__(self) -> None:
        self._views: dict[int, Tensor[Any]] = {}
        self._sources: dict[int, Tensor[Any]] = {}

    def of(self, value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)([self._of_item(item) for item in value])
        return self._of_item(value)

    def _of_item(self, item: Any) -> Any:
        if type(item) is Tensor or not isinstance(item, Tensor):
            return item
        if item._key & (BATCHED | DUAL | JAGGED | DEFERRED):  # Only their handlers can view these.
            return item
        if id(item) not in self._views:
            # With the very array and edge, a tape takes it for its source.
            view = self._views[id(item)] = new_tensor(readable(item), item._key)
            view._edge, self._sources[id(view)] = item._edge, item
            note_view(view, item)
        return self._views[id(item)]

    def restore(self, result: Any) -> Any:
        """An op that gives back its argument gives the subclass."""
        if type(result) in (tuple, list):
            return type(result)([self._sources.get(id(item), item) for item in result])
        return self._sources.get(id(result), result)


def _leave_temporaries(result: Any, arguments: Arguments) -> None:
    """A result is no view if only the composite ever had its base."""
    results = result if isinstance(result, tuple) else (result,)
    first = next(iter(arguments.values()), None)
    own = first._base if isinstance(first, Tensor) else None
    views = [
        x
        for x in results
        if isinstance(x, Tensor)
        and (base := x._base) is not None
        and base is not first
        and base is not own
    ]
    if not views:
        return
    given = [tensor for tensor, _ in tensors_in(tuple(arguments.values()), "")]
    if any(tensor._key & (BATCHED | JAGGED | DUAL) for tensor in given):
        return
    held = Counter(
        [id(x if x._base is None else x._base) for x in (*given, *results) if isinstance(x, Tensor)]
    )
    for view in views:
        if held[id(view._base)] == 1 and (view._edge or not view._key & TRACKED):
            leave_base(view)


class Variadic(Composite):
    """One whose only parameter is declared with a star."""

    def run(self, arguments: Arguments, destination: Destination | None) -> Any:
        (items,) = arguments.values()
        views = _PlainViews()
        return views.restore(self.declaration(*map(views.of, items)))


class Direct(Composite):
    """One that gains nothing from a plan. Given plain tensors, its public forms just call it."""

    def _declared(self, arguments: Arguments) -> Any:
        return self.declaration(**arguments)  # The record that it asks about is the tensor's own.


def direct(
    rule: Rule | None, public: Public = Public(Form.PLAIN), *, mutates: bool = False
) -> Callable[[_Function], _Function]:
    """Declare a composite that asks about a tensor, reads its values, or changes its record.

    Its rule must refuse nothing, and it cannot have `out=` or a starred parameter.
    """

    def declare(function: _Function) -> _Function:
        op = vars(function)["op"] = Direct(function, rule, public)
        op.mutates = mutates
        return function

    return declare


def composite(
    rule: Rule | None,
    public: Public = Public(Form.PLAIN),
    *,
    varying: Mapping[str, bool] | None = None,
    mutates: bool = False,
    fuses: Fusing | None = None,
) -> Callable[[_Function], _Function]:
    """Declare an op by a function of tensors, which stays an ordinary function for other ops.

    With a rule, calls are checked against it first, `dtype=None` arrives as the compute dtype,
    and static signatures are generated: write `Result` for its dtype in the return annotation.
    With None, the function's annotations, or those of its overloads, are its static signatures,
    except for an overload that returns `Annotated[..., RULE]`.

    A parameter `out: Destination | None` takes over the writing of `out=` and in-place results.
    `varying` is for numbers that it only hands on, under the same name: see `Op.varying`.
    `mutates` says that the function itself changes its first argument.
    `fuses` is for one that gives a new tensor by pointwise ops and reductions: see `Chained`.
    """

    def declare(function: _Function) -> _Function:
        kind = Variadic if function.__code__.co_flags & CO_VARARGS else Composite
        op = vars(function)["op"] = kind(function, rule, public)
        op.varying, op.mutates, op.fuses = dict(varying or {}), mutates, fuses
        return function

    return declare

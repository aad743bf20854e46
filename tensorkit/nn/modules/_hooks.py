"""A call of a module that has hooks."""

from __future__ import annotations

import itertools
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import tensorkit as tk
from tensorkit import Tensor
from tensorkit._errors import ArgumentTypeError, GradientError, OpError, warn
from tensorkit.autograd.graph import RemovableHandle

if TYPE_CHECKING:
    from tensorkit.nn.modules.module import Module

Hook: TypeAlias = Callable[..., Any]
Hooks: TypeAlias = OrderedDict[int, Hook]
_Gradients: TypeAlias = tuple[Tensor | None, ...]

_numbers = itertools.count()


@dataclass(frozen=True, eq=False)
class HookWithOptions:
    hook: Hook
    with_kwargs: bool = False
    always_call: bool = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.hook(*args, **kwargs)


def register(hooks: Hooks, hook: Hook, prepend: bool = False, **options: bool) -> RemovableHandle:
    if not callable(hook):
        raise ArgumentTypeError(f"must be callable, got {type(hook).__name__}", "a hook")
    # An unpickled module has numbers from another process.
    number = next(number for number in _numbers if number not in hooks)
    hooks[number] = HookWithOptions(hook, **options) if any(options.values()) else hook
    hooks.move_to_end(number, last=not prepend)
    return RemovableHandle(hooks, number)


def _with_options(hooks: Hooks) -> list[HookWithOptions]:
    return [h if isinstance(h, HookWithOptions) else HookWithOptions(h) for h in hooks.values()]


def _after_forward(
    entry: HookWithOptions, module: Module, args: object, kwargs: object, output: object
) -> object:
    given = (args, kwargs) if entry.with_kwargs else (args,)
    result = entry.hook(module, *given, output)
    return output if result is None else result


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    output: object = None
    called = 0
    try:
        for hook in _with_options(module._forward_pre_hooks):
            result = hook(module, args, kwargs) if hook.with_kwargs else hook(module, args)
            if result is not None and not hook.with_kwargs:
                args = result if isinstance(result, tuple) else (result,)
            elif isinstance(result, tuple) and len(result) == 2:
                args, kwargs = result
            elif result is not None:
                raise OpError("must return None or (args, kwargs)", "a pre-hook with_kwargs")
        is_watched = module._backward_hooks or module._backward_pre_hooks
        watch = _BackwardWatch(module) if is_watched and tk.is_grad_enabled() else None
        if watch:
            args = watch.inputs(args)
        compiled = module._compiled_forward
        forward = module.forward if compiled is None else partial(compiled, module)
        output = forward(*args, **kwargs)
        for entry in _with_options(module._forward_hooks):
            called += 1
            output = _after_forward(entry, module, args, kwargs, output)
        return watch.outputs(output) if watch else output
    except Exception:
        for entry in _with_options(module._forward_hooks)[called:]:
            if entry.always_call:
                try:
                    output = _after_forward(entry, module, args, kwargs, output)
                except Exception as error:
                    warn(f"a hook with always_call raised {error!r} during another error")
        raise


class _Tap(tk.autograd.Function):
    """The identity, whose backward pass shows all its gradients to a function at once."""

    @staticmethod
    def forward(ctx: Any, change: Hook, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.change = change
        ctx.set_materialize_grads(False)
        return tuple([tensor.clone() for tensor in tensors])  # So that they can be written to.

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> _Gradients:
        return None, *ctx.change(grads)


def _tracked(values: Sequence[object]) -> list[int]:
    return [n for n, x in enumerate(values) if isinstance(x, Tensor) and x.requires_grad]


def _tapped(values: Sequence[Any], change: Callable[[_Gradients], _Gradients]) -> list[Any]:
    """The values, whose gradients pass through `change` with None for each that has none."""
    places, count = _tracked(values), len(values)

    def spread(grads: _Gradients) -> _Gradients:
        by_place = dict(zip(places, grads, strict=True))
        changed = change(tuple([by_place.get(place) for place in range(count)]))
        return tuple([changed[place] for place in places])

    taps = _Tap.apply(spread, *[values[place] for place in places]) if places else ()
    by_place = dict(zip(places, taps, strict=True))
    return [by_place.get(place, value) for place, value in enumerate(values)]


class _BackwardWatch:
    """Runs a module's backward hooks for one of its calls."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.grad_output: _Gradients | None = None

    def inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        self.arity, self.has_tracked_input = len(args), bool(_tracked(args))
        return tuple(_tapped(args, self._at_inputs))

    def outputs(self, output: object) -> object:
        if not isinstance(output, tuple):
            if not isinstance(output, Tensor):
                warn(f"backward hooks need a tensor or a tuple, got {type(output).__name__}")
            return _tapped([output], self._at_outputs)[0]
        items = _tapped(output, self._at_outputs)
        return type(output)(*items) if hasattr(output, "_fields") else tuple(items)

    def _run(self, hooks: Hooks, grads: _Gradients, *others: _Gradients) -> _Gradients:
        for hook in list(hooks.values()):
            result = hook(self.module, grads, *others)
            if result is not None and len(result) != len(grads):
                wanted = f"must return None or {len(grads)} gradients, got {len(result)}"
                raise GradientError(wanted, "a backward hook")
            grads = grads if result is None else tuple(result)
        return grads

    def _at_outputs(self, grads: _Gradients) -> _Gradients:
        self.grad_output = grads = self._run(self.module._backward_pre_hooks, grads)
        if not self.has_tracked_input:
            self._at_inputs((None,) * self.arity)
        return grads

    def _at_inputs(self, grads: _Gradients) -> _Gradients:
        grad_output, self.grad_output = self.grad_output, None
        if grad_output is None:  # A second derivative need not pass the outputs.
            return grads
        return self._run(self.module._backward_hooks, grads, grad_output)

"""The base class of the optimisers: groups of parameters, state, and hooks."""

from __future__ import annotations

import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, TypeAlias

import tensorkit as tk
from tensorkit import DType, Tensor
from tensorkit._errors import ArgumentTypeError, ArgumentValueError, UnsupportedError, warn
from tensorkit.autograd.graph import RemovableHandle
from tensorkit.optim import _lazy
from tensorkit.optim._hooks import Hooks

__all__ = [
    "Optimizer",
    "ParamsT",
    "StateDict",
    "register_optimizer_step_post_hook",
    "register_optimizer_step_pre_hook",
    "required",
]

ParamsT: TypeAlias = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]
StateDict: TypeAlias = dict[str, Any]
_Args: TypeAlias = tuple[Any, ...]
_Kwargs: TypeAlias = dict[str, Any]


class _Required:
    def __repr__(self) -> str:
        return "<required parameter>"

    def __reduce__(self) -> str:
        return "required"


# The default of an option that each group must give for itself.
required: Any = _Required()
_before_any_step, _after_any_step = Hooks(), Hooks()


def register_optimizer_step_pre_hook(
    hook: Callable[[Optimizer, _Args, _Kwargs], tuple[_Args, _Kwargs] | None],
) -> RemovableHandle:
    """Like `Optimizer.register_step_pre_hook`, for every optimiser."""
    return _before_any_step.add(hook)


def register_optimizer_step_post_hook(
    hook: Callable[[Optimizer, _Args, _Kwargs], object],
) -> RemovableHandle:
    """Like `Optimizer.register_step_post_hook`, for every optimiser."""
    return _after_any_step.add(hook)


def _with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def hooked_step(self: Optimizer, /, *args: Any, **kwargs: Any) -> Any:
        if self._is_stepping:  # A subclass has called its parent's.
            return step(self, *args, **kwargs)
        try:
            self._is_stepping = self._has_stepped = True
            return self._run_step(step, (self, *args), kwargs)
        finally:
            self._is_stepping = False

    return hooked_step


class Optimizer:
    """The base class of optimisers. A subclass gives its defaults, and defines ``step``.

    ``param_groups`` is a list of dicts, each with its ``"params"`` and its own options, such as
    ``"lr"``, which may be changed between steps. ``state`` has a dict for each parameter.

    ``zero_grad()`` clears the gradients, and ``step()`` updates each parameter that has one.
    ``step(closure)`` first calls a function that runs the backward pass, and returns its loss.
    Gradients that are Dask tensors are computed together, along with that loss.
    ``state_dict()`` and ``load_state_dict(state)`` have PyTorch's layout.

    :param params: Tensors, pairs of a name and a tensor, or a dict for each group.
    :param defaults: The options of a group that does not give its own.

    >>> class SignSGD(tk.optim.Optimizer):
    ...     def __init__(self, params, lr):
    ...         super().__init__(params, {"lr": lr})
    ...     @tk.no_grad()
    ...     def step(self, closure=None):
    ...         for group in self.param_groups:
    ...             for param in group["params"]:
    ...                 param -= group["lr"] * param.grad.sign()
    >>> w = tk.tensor([1.0, -2.0], requires_grad=True)
    >>> w.square().sum().backward()
    >>> SignSGD([w], lr=0.5).step()
    >>> w
    tensor([ 0.5, -1.5], dtype=float32, requires_grad=True)
    """

    _is_stepping = False
    _has_stepped = False

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        self.defaults = defaults
        self.state: defaultdict[Tensor, Any] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        if isinstance(params, Tensor) or not isinstance(params, Iterable):
            raise ArgumentTypeError(
                "needs an iterable of tensors or of dicts, such as model.parameters(), got "
                + type(params).__name__,
                type(self).__name__,
            )
        groups: list[Any] = list(params)
        if not groups:
            raise self._refusal("got an empty parameter list")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        owner = next(base for base in cls.__mro__ if "step" in vars(base))
        if owner is cls or not issubclass(owner, Optimizer):
            cls.step = _with_hooks(cls.step)  # type: ignore[method-assign]

    def _refusal(self, complaint: str) -> ArgumentValueError:
        return ArgumentValueError(complaint, type(self).__name__)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Take on more parameters: a dict of ``"params"`` and any options of their own."""
        subject = type(self).__name__
        if not isinstance(param_group, dict) or "params" not in param_group:
            raise ArgumentTypeError('needs each group as a dict with "params"', subject)
        given = param_group["params"]
        if isinstance(given, set):
            raise ArgumentTypeError("needs a list, as a set's order changes between runs", subject)
        entries = [given] if isinstance(given, Tensor) else list(given)
        names = [entry[0] for entry in entries if isinstance(entry, tuple)]
        params = [entry[1] if isinstance(entry, tuple) else entry for entry in entries]
        for param in params:
            if not isinstance(param, Tensor):
                raise ArgumentTypeError(f"needs tensors, got {type(param).__name__}", subject)
            if not (param.is_leaf or param.retains_grad or self.defaults.get("differentiable")):
                raise self._refusal("cannot update the result of an op; give it a leaf tensor")
        is_named = bool(names) or "param_names" in param_group
        if 0 < len(names) < len(params) or any(
            group["params"] and params and ("param_names" in group) != is_named
            for group in self.param_groups
        ):
            raise self._refusal("needs names for all of its parameters or for none")
        for name, default in self.defaults.items():
            if default is required and name not in param_group:
                raise self._refusal(f"needs {name} for each group, as it has no default")
        distinct = set(params)
        if any(not distinct.isdisjoint(group["params"]) for group in self.param_groups):
            raise self._refusal("got a parameter in more than one parameter group")
        if len(distinct) < len(params):
            warn(f"{subject} got a group with duplicate parameters, and will update them twice")
        param_group["params"] = params
        if names:
            param_group["param_names"] = names
        for name, default in self.defaults.items():
            param_group.setdefault(name, default)
        self.param_groups.append(param_group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop each parameter's gradient, or else fill it with zeros."""
        for group in self.param_groups:
            for param in group["params"]:
                if set_to_none:
                    param.grad = None
                elif (grad := param.grad) is not None:
                    _lazy.zero_gradient(param, grad)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters, and return what ``closure`` returns."""
        raise UnsupportedError("must define step", type(self).__name__)

    def _changing(self, group: dict[str, Any]) -> list[str]:
        """The options that a static function's replay takes afresh."""
        return []

    def _fixed_options(self) -> list[object]:
        """All else that a recorded step relies on."""
        found: list[object] = [*_before_any_step, *self._hooks["before step"], ...]
        found += [*self._hooks["after step"], *_after_any_step]
        for group in getattr(self, "param_groups", ()):
            options = group.copy()
            for name in self._changing(group):
                options[name] = ...
            options["params"] = len(group["params"])
            found.append(options)
        return found

    def _run_step(self, step: Callable[..., Any], args: _Args, kwargs: _Kwargs) -> Any:
        if tk.static.is_recording():
            tk.static.depend_on(self._fixed_options)
        groups = getattr(self, "param_groups", ()) if _lazy.may_be_lazy() else ()
        _lazy.compute_gradients(groups)
        for hook in (*_before_any_step, *self._hooks["before step"]):
            if (result := hook(self, args, kwargs)) is not None:
                if not (isinstance(result, tuple) and len(result) == 2):
                    raise self._refusal("needs None or (args, kwargs) from a hook before its step")
                args, kwargs = result
        if groups and len(args) > 1 and callable(args[1]):
            loss = step(args[0], _lazy.with_gradients(args[1], groups), *args[2:], **kwargs)
        elif groups and callable(closure := kwargs.get("closure")):
            loss = step(*args, **kwargs | {"closure": _lazy.with_gradients(closure, groups)})
        else:
            loss = step(*args, **kwargs)
        for hook in (*self._hooks["after step"], *_after_any_step):
            hook(self, args, kwargs)
        return loss

    def state_dict(self) -> StateDict:
        """The options and the state, with a number in the place of each parameter.

        It refers to the state's own tensors, so save or copy it before the next step.
        """
        for hook in self._hooks["before save"]:
            hook(self)
        numbers: dict[Tensor, int] = {}
        for number, param in enumerate(x for group in self.param_groups for x in group["params"]):
            numbers.setdefault(param, number)
        if any(isinstance(key, Tensor) and key not in numbers for key in self.state):
            raise self._refusal("has state for a tensor that is in none of its groups")
        saved = {
            "state": {numbers.get(key, key): state for key, state in self.state.items()},
            "param_groups": [
                _options_of(group) | {"params": [numbers[param] for param in group["params"]]}
                for group in self.param_groups
            ],
        }
        return self._through_hooks("after save", saved)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Resume from a copy of what `state_dict` gave. If it does not fit, nothing changes."""
        saved = self._through_hooks("before load", dict(state_dict))
        if not {"state", "param_groups"} <= saved.keys():
            raise self._refusal(f'needs "state" and "param_groups" to load, got {list(saved)[:5]}')
        sizes = [len(group["params"]) for group in self.param_groups]
        if (found := [len(group["params"]) for group in saved["param_groups"]]) != sizes:
            raise self._refusal(f"has groups of {sizes} parameters, but the state dict has {found}")
        params: dict[Any, Tensor] = {}
        groups: list[dict[str, Any]] = []
        for own, group in zip(self.param_groups, saved["param_groups"], strict=True):
            params.update(zip(group["params"], own["params"], strict=True))
            kept = {key: own[key] for key in ("params", "param_names") if key in own}
            groups.append(kept | copy.deepcopy(_options_of(group)))
        state: defaultdict[Any, Any] = defaultdict(dict)
        for key, value in saved["state"].items():
            if key in params:
                state[params[key]] = self._copy_state(value, params[key])
            else:
                state[key] = copy.deepcopy(value)
        self._adopt(groups, state)
        self.__setstate__({"state": state, "param_groups": groups})
        for hook in self._hooks["after load"]:
            hook(self)

    def _state_dtype(self, param: Tensor) -> DType:
        """The dtype in which a parameter's state is kept."""
        dtype: DType = param.dtype
        return dtype

    def _copy_state(self, value: Any, param: Tensor, key: object = None) -> Any:
        if isinstance(value, Tensor):
            dtype = self._state_dtype(param)
            if key == "step":
                return value.detach().to("cpu", copy=True)
            is_alike = value.is_complex() if dtype.is_complex else value.is_floating_point()
            return value.detach().to(param.device, dtype if is_alike else value.dtype, copy=True)
        if isinstance(value, dict):
            return {name: self._copy_state(item, param, name) for name, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(self._copy_state(item, param) for item in value)
        return copy.deepcopy(value)

    def _adopt(self, groups: list[dict[str, Any]], state: dict[Tensor, Any]) -> None:
        """Check and complete what is about to be loaded."""

    def _require_options(self, groups: list[dict[str, Any]]) -> None:
        if missing := [name for name in self.defaults if any(name not in x for x in groups)]:
            raise self._refusal(
                f"cannot load a state dict without {', '.join(missing)}; is it another optimiser's?"
            )

    @functools.cached_property
    def _hooks(self) -> defaultdict[str, Hooks]:
        return defaultdict(Hooks)  # Made here, as a wrapper of an optimiser may skip `__init__`.

    def _through_hooks(self, point: str, state_dict: StateDict) -> StateDict:
        for hook in self._hooks[point]:
            result = hook(self, state_dict)
            state_dict = state_dict if result is None else result
        return state_dict

    def register_step_pre_hook(
        self, hook: Callable[[Self, _Args, _Kwargs], tuple[_Args, _Kwargs] | None]
    ) -> RemovableHandle:
        """Call ``hook(optimizer, args, kwargs)`` before each step. It may return new arguments."""
        return self._hooks["before step"].add(hook)

    def register_step_post_hook(
        self, hook: Callable[[Self, _Args, _Kwargs], object]
    ) -> RemovableHandle:
        """Call ``hook(optimizer, args, kwargs)`` after each step."""
        return self._hooks["after step"].add(hook)

    def register_state_dict_pre_hook(
        self, hook: Callable[[Self], object], prepend: bool = False
    ) -> RemovableHandle:
        """Call ``hook(optimizer)`` as `state_dict` starts."""
        return self._hooks["before save"].add(hook, prepend)

    def register_state_dict_post_hook(
        self, hook: Callable[[Self, StateDict], StateDict | None], prepend: bool = False
    ) -> RemovableHandle:
        """Let ``hook(optimizer, state_dict)`` change or replace what `state_dict` returns."""
        return self._hooks["after save"].add(hook, prepend)

    def register_load_state_dict_pre_hook(
        self, hook: Callable[[Self, StateDict], StateDict | None], prepend: bool = False
    ) -> RemovableHandle:
        """Let ``hook(optimizer, state_dict)`` change or replace what is about to be loaded."""
        return self._hooks["before load"].add(hook, prepend)

    def register_load_state_dict_post_hook(
        self, hook: Callable[[Self], object], prepend: bool = False
    ) -> RemovableHandle:
        """Call ``hook(optimizer)`` once a state dict is loaded."""
        return self._hooks["after load"].add(hook, prepend)

    def __getstate__(self) -> dict[str, Any]:
        names = ("defaults", "state", "param_groups", "_has_stepped")
        return {name: getattr(self, name) for name in names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def __repr__(self) -> str:
        text = "".join(
            f"\nParameter Group {number}\n"
            + "".join(f"    {name}: {group[name]}\n" for name in sorted(_options_of(group)))
            for number, group in enumerate(self.param_groups)
        )
        return f"{type(self).__name__} ({text})"


def _options_of(group: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in group.items() if name != "params"}

"""`load_state_dict`, which changes everything or nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import tensorkit as tk
from tensorkit import Tensor
from tensorkit._errors import ArgumentTypeError, OpError
from tensorkit.nn.modules._registry import replace
from tensorkit.nn.parameter import Parameter

if TYPE_CHECKING:
    from tensorkit.nn.modules.module import Module

EXTRA_STATE = "_extra_state"
# The keys of `local_metadata`. The first is PyTorch's.
_ASSIGN, _CHECK_ONLY, _ASSIGNED = "assign_to_params_buffers", "check_only", "assigned"


class IncompatibleKeys(NamedTuple):
    """What ``load_state_dict`` returns."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if self.missing_keys or self.unexpected_keys:
            missing, unexpected = self
            return f"_IncompatibleKeys(missing_keys={missing}, unexpected_keys={unexpected})"
        return "<All keys matched successfully>"


def own_state(module: Module) -> dict[str, Tensor]:
    """The module's own tensors that belong in a state dict."""
    members: dict[str, Tensor | None] = {**module._parameters, **module._buffers}
    left_out = module._non_persistent_buffers_set
    return {name: x for name, x in members.items() if x is not None and name not in left_out}


def overrides(module: Module, method: str) -> bool:
    return sum(method in vars(cls) for cls in type(module).__mro__) > 1


def _fault(key: str, value: object, target: Tensor, assign: bool) -> str:
    if not isinstance(value, Tensor):
        return f"{key} is a {type(value).__name__}, not a tensor"
    if value.is_nested or value.shape != target.shape:
        return f"size mismatch for {key}: got {tuple(value.shape)}, needs {tuple(target.shape)}"
    if assign and target.requires_grad and not isinstance(value.dtype, tk.Inexact):
        return f"{key} requires grad, so it cannot become {value.dtype}"
    if value.is_complex() and not (assign or target.is_complex()):
        return f"{key} is real, and would lose the imaginary part of a {value.dtype}"
    return ""


def _replacement(target: Tensor, value: Tensor, assigned: dict[Tensor, Tensor]) -> Tensor:
    """What `assign=True` puts in the place of a tensor. Tied ones stay tied if they still agree."""
    earlier = assigned.get(target)
    if earlier is not None and earlier.device == value.device and tk.equal(earlier, value):
        return earlier
    if isinstance(value, Parameter):
        value.requires_grad = target.requires_grad
    elif isinstance(target, Parameter):
        value = Parameter(value, target.requires_grad)
    assigned[target] = value
    return value


def load_own(
    module: Module,
    state: dict[str, Any],
    prefix: str,
    options: dict[str, Any],
    keys: IncompatibleKeys,
    faults: list[str],
) -> None:
    """Load the module's own tensors, but not its children's."""
    for hook in list(module._load_state_dict_pre_hooks.values()):
        hook(module, state, prefix, options, True, *keys, faults)
    targets, assign = own_state(module), options.get(_ASSIGN, False)
    for name, target in targets.items():
        if (key := prefix + name) not in state:
            keys.missing_keys.extend([key] * (name not in module._optional_state))
            continue
        value = state[key]
        if not isinstance(value, Tensor) and hasattr(value, "__torch_function__"):
            value = tk.as_tensor(value.detach())
        if isinstance(value, Tensor) and target.ndim == 0 and value.shape == (1,):
            value = value[0]  # As PyTorch once saved a scalar.
        if fault := _fault(key, value, target, assign):
            faults.append(fault)
        elif options.get(_CHECK_ONLY):
            state[key] = value.compute()
        elif assign:
            setattr(module, name, _replacement(target, value, options.get(_ASSIGNED, {})))
        else:
            with tk.no_grad():
                target.copy_(value.compute())
    known = set(targets)
    if overrides(module, "set_extra_state"):
        known.add(EXTRA_STATE)
        if prefix + EXTRA_STATE in state:
            module.set_extra_state(state[prefix + EXTRA_STATE])
        else:
            keys.missing_keys.append(prefix + EXTRA_STATE)
    for key in state:
        child, dot, _ = (name := key.removeprefix(prefix)).partition(".")
        is_known = module._modules.get(child) is not None if dot else name in known
        if key.startswith(prefix) and not is_known:
            keys.unexpected_keys.append(key)


def _load_tree(
    module: Module,
    state: dict[str, Any],
    prefix: str,
    options: dict[str, Any],
    keys: IncompatibleKeys,
    faults: list[str],
) -> None:
    module._load_from_state_dict(state, prefix, dict(options), True, *keys, faults)
    parts: dict[str, dict[str, Any]] = {}
    for key, value in state.items():
        parts.setdefault(key[len(prefix) :].partition(".")[0], {})[key] = value
    for name, child in module._modules.items():
        if child is not None:
            part = parts.get(name, {})
            part.pop(prefix + name, None)
            _load_tree(child, part, f"{prefix}{name}.", options, keys, faults)
            state.update(part)
    for hook in list(module._load_state_dict_post_hooks.values()):
        hook(module, keys)


def _runs_own_code(module: Module) -> bool:
    hooks = module._load_state_dict_pre_hooks or module._load_state_dict_post_hooks
    methods = "_load_from_state_dict", "set_extra_state"
    return bool(hooks) or any(overrides(module, method) for method in methods)


@contextmanager
def _rolling_back(root: Module) -> Iterator[None]:
    modules = list(root.modules())
    members = [(m, dict(m._parameters), dict(m._buffers)) for m in modules]
    values = [(x, x.detach().clone()) for x in (*root.parameters(), *root.buffers())]
    extras = [
        (m, m.get_extra_state())
        for m in modules
        if overrides(m, "get_extra_state") and overrides(m, "set_extra_state")
    ]
    try:
        yield
    except BaseException:
        for module, parameters, buffers in members:
            replace(module, "_parameters", parameters)
            replace(module, "_buffers", buffers)
        for tensor, value in values:
            if tensor.shape != value.shape or tensor.dtype != value.dtype:
                tensor.data = value
            elif not tk.equal(tensor, value):
                tensor.detach().copy_(value)
        for module, extra in extras:
            module.set_extra_state(extra)
        raise


def load(root: Module, given: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
        found = type(given).__name__
        raise ArgumentTypeError(f"needs a dict of tensors by name, got {found}", "load_state_dict")
    state = dict(given)

    def run(check_only: bool) -> IncompatibleKeys:
        keys, faults = IncompatibleKeys([], []), list[str]()
        options = {_ASSIGN: assign, _CHECK_ONLY: check_only, _ASSIGNED: {}}
        _load_tree(root, state, "", options, keys, faults)
        listed = [
            f"{kind} key(s) in state_dict: {', '.join(map(repr, names))}"
            for kind, names in zip(("Missing", "Unexpected"), keys, strict=True)
            if names and strict
        ]
        if listed or faults:
            lines = "\n  ".join(["", *listed, *faults])
            raise OpError(f"left {root._get_name()} unchanged:{lines}", "load_state_dict")
        return keys

    # A hook or an override must run once, and may read what has been loaded.
    if any(map(_runs_own_code, root.modules())):
        with _rolling_back(root):
            return run(check_only=False)
    run(check_only=True)
    return run(check_only=False)

"""`Module`, the base of every layer and model."""

from __future__ import annotations

import builtins
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, Self, TypeVar, overload

import tensorkit as tk
from tensorkit import DType, Inexact, Tensor
from tensorkit._errors import ArgumentTypeError, ArgumentValueError, DTypeError
from tensorkit.autograd.graph import RemovableHandle
from tensorkit.nn.modules import _hooks, _loading
from tensorkit.nn.modules._compiled import compiled_forward, compiled_twin
from tensorkit.nn.modules._hooks import Hook, Hooks
from tensorkit.nn.modules._loading import IncompatibleKeys
from tensorkit.nn.modules._registry import REGISTRIES, put, replace
from tensorkit.nn.modules._tree import ModuleTree
from tensorkit.nn.modules._types import D, Device, Paired
from tensorkit.nn.parameter import Parameter

_Forward_co = TypeVar("_Forward_co", covariant=True)
_Forward = TypeVar("_Forward")
_IncompatibleKeys = IncompatibleKeys

MYPY = False  # mypy takes this name for true.

_HOOKS = (
    *("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks"),
    *("_state_dict_pre_hooks", "_state_dict_hooks"),
    *("_load_state_dict_pre_hooks", "_load_state_dict_post_hooks"),
)


class _HasForward(Protocol[_Forward_co]):
    @property
    def forward(self) -> _Forward_co: ...


class _CallsForward(Protocol):
    """`Module.__call__` to pyright, which takes no object for a `Callable` by a property."""

    def __get__(self, module: _HasForward[_Forward], owner: object = None) -> _Forward: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...


class Module(ModuleTree):
    """A function with parameters. Assign them and any layers in ``__init__``; define ``forward``.

    To a checker, a call has the parameters and the result of ``forward``.

    >>> class Scale(tk.nn.Module):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.gain = tk.nn.Parameter(tk.tensor(2.0))
    ...     def forward(self, x):
    ...         return self.gain * x
    >>> Scale()(tk.ones(2))
    tensor([2., 2.], dtype=float32, requires_grad=True)
    """

    training: bool
    # Whether `__init__` goes on to the next class of a multiple inheritance.
    call_super_init = False

    _forward_pre_hooks: Hooks
    _forward_hooks: Hooks
    _backward_pre_hooks: Hooks
    _backward_hooks: Hooks
    _state_dict_pre_hooks: Hooks
    _state_dict_hooks: Hooks
    _load_state_dict_pre_hooks: Hooks
    _load_state_dict_post_hooks: Hooks
    _compiled_forward: Callable[..., Any] | None = None
    # What a state dict may lack.
    _optional_state: ClassVar[tuple[str, ...]] = ()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            found = ", ".join([*map(repr, args), *kwargs])
            raise ArgumentTypeError(f"takes no arguments, got {found}", self._get_name())
        for registry in REGISTRIES:
            replace(self, registry, {})
        vars(self).update(training=True, _non_persistent_buffers_set=set())
        vars(self).update({name: OrderedDict() for name in _HOOKS})
        if self.call_super_init:
            super().__init__(*args, **kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What a call computes. Call the module itself, so that its hooks run."""
        raise NotImplementedError(f"{self._get_name()} does not define forward")

    # A ParamSpec would lose a `forward`'s overloads, and in mypy its type variables too.
    if MYPY:

        @property
        def __call__(self: _HasForward[_Forward_co]) -> _Forward_co: ...
    elif TYPE_CHECKING:
        __call__: _CallsForward
    else:

        def __call__(self, /, *args, **kwargs):
            if (
                self._forward_hooks
                or self._forward_pre_hooks
                or self._backward_hooks
                or self._backward_pre_hooks
                or self._compiled_forward
            ):
                return _hooks.call_with_hooks(self, args, kwargs)
            return self.forward(*args, **kwargs)

    def compile(self, **options: Any) -> None:
        """Run ``forward`` under :func:`compile`, with these options, from now on."""
        self._compiled_forward = compiled_forward(**options)

    def _compiled_twin(self, static: bool) -> Self:
        """What `tk.compile` returns for a module."""
        return compiled_twin(self, static)

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call ``hook(module, args)`` before ``forward``. It may return other arguments.

        With ``with_kwargs`` it is ``hook(module, args, kwargs)``, and may return both.
        """
        return _hooks.register(self._forward_pre_hooks, hook, prepend, with_kwargs=with_kwargs)

    def register_forward_hook(
        self,
        hook: Hook,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call ``hook(module, args, output)`` after ``forward``. It may return another output.

        ``with_kwargs`` passes ``kwargs`` after ``args``. ``always_call`` runs it after errors too.
        """
        options = {"with_kwargs": with_kwargs, "always_call": always_call}
        return _hooks.register(self._forward_hooks, hook, prepend, **options)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call ``hook(module, grad_output)`` in the backward pass. It may return other ones."""
        return _hooks.register(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call ``hook(module, grad_input, grad_output)``. It may return another ``grad_input``."""
        return _hooks.register(self._backward_hooks, hook, prepend)

    def register_backward_hook(self, hook: Hook) -> RemovableHandle:
        """The same as ``register_full_backward_hook``."""
        return self.register_full_backward_hook(hook)

    def register_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call ``hook(module, prefix, keep_vars)`` before ``state_dict``."""
        return _hooks.register(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call ``hook(module, state_dict, prefix, local_metadata)``, which may edit the dict."""
        return _hooks.register(self._state_dict_hooks, hook)

    def register_load_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call a hook, which may edit the dict, before this module is loaded.

        It gets ``module, state_dict, prefix, local_metadata, strict, missing_keys,
        unexpected_keys, error_msgs``.
        """
        return _hooks.register(self._load_state_dict_pre_hooks, hook)

    def register_load_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call ``hook(module, incompatible_keys)`` once it is loaded. It may edit the lists."""
        return _hooks.register(self._load_state_dict_post_hooks, hook)

    def get_extra_state(self) -> Any:
        """Define this and ``set_extra_state`` to keep any other value in the ``state_dict``."""
        raise NotImplementedError(f"{self._get_name()} does not define get_extra_state")

    def set_extra_state(self, state: Any) -> None:
        """Takes back what ``get_extra_state`` gave."""
        raise NotImplementedError(f"{self._get_name()} does not define set_extra_state")

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        for name, tensor in _loading.own_state(self).items():
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if _loading.overrides(self, "get_extra_state"):
            destination[prefix + _loading.EXTRA_STATE] = self.get_extra_state()

    def state_dict(
        self, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Tensor]:
        """The parameters and persistent buffers by path, detached but not copied.

        With ``keep_vars`` they are the module's own tensors.
        """
        state: dict[str, Tensor] = OrderedDict() if destination is None else destination
        for hook in list(self._state_dict_pre_hooks.values()):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(state, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        for hook in list(self._state_dict_hooks.values()):
            hook(self, state, prefix, {})
        return state

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        keys = IncompatibleKeys(missing_keys, unexpected_keys)
        _loading.load_own(self, state_dict, prefix, local_metadata, keys, error_msgs)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy values into the parameters and buffers, which keep their dtypes and devices.

        An error lists all that is missing, unexpected or misshapen, and nothing has changed.
        Without ``strict``, missing and unexpected keys are only returned. With ``assign``, the
        module takes the given tensors themselves, with their dtypes.
        """
        return _loading.load(self, state_dict, strict, assign)

    def train(self, mode: bool = True) -> Self:
        """Set ``training`` here and below, which dropout and batch normalisation follow."""
        if not isinstance(mode, bool):
            raise ArgumentValueError(f"needs True or False, got {mode!r}", "train")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """The same as ``train(False)``."""
        return self.train(False)

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call ``fn`` on every module below this one, children first, and then on this one."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop every parameter's gradient, or else set it to zero."""
        for parameter in self.parameters():
            if set_to_none:
                parameter.grad = None
            elif parameter.grad is not None:
                parameter.grad = parameter.grad.detach().zero_()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Convert each tensor. Parameters stay the same objects, as optimisers hold them."""
        for child in self.children() if recurse else ():
            child._apply(fn)
        for parameter in self._parameters.values():
            if parameter is None:
                continue
            with tk.no_grad():
                data, grad = fn(parameter), parameter.grad
                if data is not parameter:
                    grad = None if grad is None else fn(grad)
                    parameter.data = data
                    parameter.grad = grad
        for name, buffer in self._buffers.items():
            if buffer is not None:
                put(self, self._buffers, name, fn(buffer))
        return self

    def __convert(self, change: Callable[[Tensor], Tensor]) -> Self:
        buffers: dict[Tensor, Tensor | None] = dict.fromkeys(self.buffers())

        def keeping_ties(tensor: Tensor) -> Tensor:
            if isinstance(tensor, Parameter) or tensor not in buffers:
                return change(tensor)
            known = buffers[tensor]
            converted = buffers[tensor] = change(tensor) if known is None else known
            return converted

        return self._apply(keeping_ties)

    # A conversion makes the module's type false, so its result is of unknown type.
    @overload
    def to(self, dtype: Inexact, non_blocking: bool = False) -> Any: ...
    @overload
    def to(self, tensor: Tensor, non_blocking: bool = False) -> Any: ...
    @overload
    def to(self, device: Device, dtype: Inexact, non_blocking: bool = False) -> Any: ...
    @overload
    def to(
        self,
        device: Device = None,
        dtype: None = None,
        non_blocking: bool = False,
        *,
        memory_format: object = None,
    ) -> Self: ...
    def to(self, *args: Any, memory_format: object = None, **kwargs: Any) -> Any:
        """Move every tensor to a device, or give the floating and complex ones a dtype, in place.

        Parameters stay the same objects, with their ties and gradients.
        """
        args = (kwargs.pop("tensor"), *args) if "tensor" in kwargs else args
        # Only a dtype among the arguments brings both probes to the same one.
        real, whole = [tk.empty(0, dtype=d).to(*args, **kwargs) for d in (tk.float32, tk.int64)]
        dtype = real.dtype if real.dtype == whole.dtype else None
        if dtype is not None and not (dtype.is_floating_point or dtype.is_complex):
            raise DTypeError(f"needs a floating or complex dtype for a module, got {dtype}", "to")
        places = [x for x in (*args[:1], kwargs.get("device")) if not isinstance(x, DType | None)]
        device = real.device if places else None

        def change(tensor: Tensor) -> Tensor:
            moved = tensor.to(device, dtype if isinstance(tensor.dtype, Inexact) else None)
            is_reordered = memory_format is not None and tensor.ndim == 4
            options: dict[str, Any] = {"memory_format": memory_format}
            return moved.to(**options) if is_reordered else moved

        return self.__convert(change)

    def __to_floating(self, dtype: DType) -> Self:
        return self.__convert(lambda x: x.to(dtype) if x.is_floating_point() else x)

    def half(self) -> Any:
        """Convert the floating tensors to float16, in place."""
        return self.__to_floating(tk.float16)

    def bfloat16(self) -> Any:
        """Convert the floating tensors to bfloat16, in place."""
        return self.__to_floating(tk.bfloat16)

    def float(self) -> Any:
        """Convert the floating tensors to float32, in place."""
        return self.__to_floating(tk.float32)

    def double(self) -> Any:
        """Convert the floating tensors to float64, in place."""
        return self.__to_floating(tk.float64)

    def type(self, dst_type: DType | builtins.type | str) -> Any:
        """Convert every tensor in place, the integer ones too."""
        probe: Any = tk.empty(0)
        dtype = dst_type if isinstance(dst_type, DType) else probe.type(dst_type).dtype
        if not isinstance(dtype, Inexact) and any(p.requires_grad for p in self.parameters()):
            raise DTypeError(f"cannot make {dtype} of parameters that require grad", "type")
        return self.__convert(lambda tensor: tensor.to(dtype))

    def cpu(self) -> Self:
        """Move every tensor to the CPU, in place."""
        return self.__convert(lambda tensor: tensor.cpu())

    def cuda(self, device: Device = None) -> Self:
        """Move every tensor to a GPU, in place."""
        return self.__convert(lambda tensor: tensor.cuda(device))

    def to_empty(self, *, device: Device, recurse: bool = True) -> Self:
        """Give every tensor fresh memory on a device, without copying its values."""
        return self._apply(lambda tensor: tk.empty_like(tensor, device=device), recurse)

    def _get_name(self) -> str:
        return self.__class__.__name__

    def extra_repr(self) -> str:
        """What ``repr`` shows besides the children. Define it to show a layer's options."""
        return ""

    def _child_lines(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        extra, children = self.extra_repr(), self._child_lines()
        if not children and "\n" not in extra:
            return f"{self._get_name()}({extra})"
        body = "\n".join([extra] * bool(extra) + children).replace("\n", "\n  ")
        return f"{self._get_name()}(\n  {body}\n)"

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if not name[:1].isdigit()]


class Layer(Module, Generic[D]):
    """A built-in module from one tensor of its own dtype to another, as `Sequential` relies on."""

    if TYPE_CHECKING:

        def forward(self, input: Tensor[D], /) -> Tensor[D]: ...


class Stateless(Module, Generic[Paired]):
    """A built-in module from one tensor to another of the same dtype, whichever that is.

    One that also gives indices has another type argument, so that `Sequential` can tell.
    """

"""The members of a module: how they are set, found and listed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar, cast

from tensorkit import Tensor
from tensorkit._errors import ArgumentTypeError, GradientError, explanation_of_missing
from tensorkit.nn.modules._registry import REGISTRIES, Registry, put, replace
from tensorkit.nn.parameter import Buffer, Parameter

if TYPE_CHECKING:
    from tensorkit.nn.modules.module import Module

_Member = TypeVar("_Member")
_MISSING_METHODS = ("share_memory", "ipu", "mtia", "xpu")


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class ModuleTree:
    """The base of `Module` alone. Its helpers' names are mangled, out of a subclass's way."""

    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Module | None]
    _non_persistent_buffers_set: set[str]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        vars(self)["_non_persistent_buffers_set"] = set(self._non_persistent_buffers_set)
        for registry in REGISTRIES:
            vars(self)[registry] = Registry(self, state[registry])

    if not TYPE_CHECKING:  # Checkers that saw these would let every misspelt name by.

        def __getattr__(self, name):
            # Wrappers call this through `super()`, for members too.
            attributes, cls = vars(self), type(self)
            if name in attributes:
                return attributes[name]
            if isinstance(getattr(cls, name, None), property):
                return object.__getattribute__(self, name)  # Shows what it failed to find.
            cure = "" if "_modules" in attributes else "; call super().__init__() first"
            if name in _MISSING_METHODS:
                cure = f". {explanation_of_missing(f'torch.nn.Module.{name}')}"
            message = f"{cls.__name__!r} object has no attribute {name!r}{cure}"
            raise AttributeError(message, name=name, obj=self)

        def __setattr__(self, name, value):
            self.__assign(name, value)

        def __delattr__(self, name):
            self.__forget(name)
            super().__delattr__(name)

    def __forget(self, name: str, but: str = "") -> None:
        """Make a member a plain attribute."""
        for registry in REGISTRIES:
            if registry != but:
                dict.pop(vars(self).get(registry, {}), name, None)
        if but != "_buffers":
            vars(self).get("_non_persistent_buffers_set", set()).discard(name)

    def __assign(self, name: str, value: Any) -> None:
        attributes = vars(self)
        if isinstance(value, Parameter):
            self.__make_room(name, "_parameters")
            self.register_parameter(name, value)
        elif name in attributes.get("_parameters", ()):
            self.register_parameter(name, value)
        elif isinstance(value, ModuleTree):
            self.__make_room(name, "_modules")
            put(self, self._modules, name, cast("Module", value))
        elif name in attributes.get("_modules", ()):
            self.add_module(name, value)
        elif isinstance(value, Buffer):
            self.__make_room(name, "_buffers")
            self.register_buffer(name, value, value.persistent)
        elif name in attributes.get("_buffers", ()):
            self.register_buffer(name, value, name not in self._non_persistent_buffers_set)
        elif name in REGISTRIES:
            replace(self, name, value)
        else:
            super().__setattr__(name, value)

    def __make_room(self, name: str, registry: str) -> None:
        if name not in getattr(self, registry):
            self.__forget(name, but=registry)
            vars(self).pop(name, None)

    def __register(self, registry: str, kind: type, name: str, member: object) -> None:
        members = getattr(self, registry)
        if not isinstance(name, str):
            raise ArgumentTypeError(f"must be a string, got {type(name).__name__}", "a name")
        if not name or "." in name:
            raise KeyError(f"a member's name must not be empty or have a dot, got {name!r}")
        if name not in members and hasattr(self, name):
            raise KeyError(f"attribute {name!r} already exists")
        if member is not None and not isinstance(member, kind):
            wanted = "Module" if kind is ModuleTree else kind.__name__
            raise ArgumentTypeError(
                f"must be a {wanted} or None, got {type(member).__name__}",
                f"{type(self).__name__}.{name}",
            )
        put(self, members, name, member)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter, as assigning one does. None reserves the name."""
        if isinstance(param, Parameter) and not param.is_leaf:
            raise GradientError("must be a leaf; compute it in forward instead", name)
        self.__register("_parameters", Parameter, name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a buffer, which is left out of the ``state_dict`` unless it is persistent."""
        self.__register("_buffers", Tensor, name, tensor)
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child, as assigning one does."""
        self.__register("_modules", ModuleTree, name, module)

    def register_module(self, name: str, module: Module | None) -> None:
        """The same as ``add_module``."""
        self.add_module(name, module)

    def __member(self, target: str, registry: str, kind: str) -> Any:
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        member = getattr(owner, name)
        is_alias = registry == "_modules" and isinstance(member, ModuleTree)  # Such as a property.
        if not is_alias and getattr(owner, registry).get(name) is None:
            raise AttributeError(f"{target!r} is not a {kind} of {type(self).__name__}")
        return member

    def get_submodule(self, target: str) -> Module:
        """The module at a path such as ``"blocks.0.attention"``. An empty path is this one."""
        return cast("Module", self.__member(target, "_modules", "module") if target else self)

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put a module at a path. With ``strict``, one must be there already."""
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if name and (strict or hasattr(parent, name)):
            self.get_submodule(target)
        parent.add_module(name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a path such as ``"blocks.0.weight"``."""
        parameter: Parameter = self.__member(target, "_parameters", "parameter")
        return parameter

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a path such as ``"norm.running_mean"``."""
        buffer: Tensor = self.__member(target, "_buffers", "buffer")
        return buffer

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, parents first, each with its path."""
        module, memo = cast("Module", self), set() if memo is None else memo
        if module in memo:
            return
        if remove_duplicate:
            memo.add(module)
        yield prefix, module
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _joined(prefix, name), remove_duplicate)

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """This module and all below it, parents first."""
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def _named_members(
        self,
        members_of: Callable[[ModuleTree], Iterable[tuple[str, _Member | None]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, _Member]]:
        seen: dict[int, _Member] = {}
        owners = self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]
        for path, owner in owners:
            for name, member in members_of(owner):
                if member is not None and not (remove_duplicate and id(member) in seen):
                    seen[id(member)] = member
                    yield _joined(path, name), member

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules directly below this one, each with its name."""
        return self._named_members(lambda m: m._modules.items(), recurse=False)

    def children(self) -> Iterator[Module]:
        """The modules directly below this one."""
        return (child for _, child in self.named_children())

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters, each with its path. A tied one comes once."""
        return self._named_members(
            lambda m: m._parameters.items(), prefix, recurse, remove_duplicate
        )

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters, as an optimiser takes them. A tied one comes once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers, each with its path."""
        return self._named_members(lambda m: m._buffers.items(), prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

"""Modules that hold other modules, by position or by name."""

from __future__ import annotations

import itertools
import operator
from collections import OrderedDict
from collections.abc import Callable, ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    Protocol,
    Self,
    SupportsIndex,
    TypeAlias,
    cast,
    overload,
)

from typing_extensions import TypeVar

from tensorkit import Inexact, Tensor
from tensorkit._errors import ArgumentTypeError, ArgumentValueError
from tensorkit.nn.modules._containers import pairs_of, position
from tensorkit.nn.modules._types import D, Indices
from tensorkit.nn.modules.module import Layer, Module, Stateless
from tensorkit.nn.modules.parameter_containers import ParameterDict as ParameterDict
from tensorkit.nn.modules.parameter_containers import ParameterList as ParameterList
from tensorkit.nn.modules.sparse import _Table

_M = TypeVar("_M", bound=Module, default=Any)
_Call = TypeVar("_Call", bound=Inexact)
# What may be put in a container.
_Added = TypeVar("_Added", default=Any)


class _Chain(Protocol[D]):
    def __call__(self, input: Tensor[D]) -> Tensor[D]: ...


class _FromIndices(Protocol[D]):
    def __call__(self, input: Indices) -> Tensor[D]: ...


class _ForAnyDType(Protocol):
    def __call__(self, input: Tensor[_Call]) -> Tensor[_Call]: ...


class _ToTensor(Protocol):
    def __call__(self, input: Any) -> Tensor: ...


class _Unknown(Protocol):
    def __call__(self, input: Any) -> Any: ...


class _LayersOfTwoDTypes:
    """Cannot be called."""


class _Giving(Protocol[D]):
    """Any module whose result may be a tensor of this dtype."""

    @property
    def forward(self) -> Callable[..., Tensor[D]]: ...


_Forward_co = TypeVar("_Forward_co", covariant=True, default=_Chain[D])
# By class, as a `forward` without annotations would fit any protocol.
_Link: TypeAlias = "Layer[D] | Stateless | Sequential[D]"


def _checked(container: Module, modules: Iterable[Any]) -> list[Any]:
    found = list(modules)
    for module in found:
        if not isinstance(module, Module | None):
            wanted = f"needs modules, got {type(module).__name__}"
            raise ArgumentTypeError(wanted, container._get_name())
    return found


class _ModuleSequence(Module, Generic[_M, _Added]):
    """The list methods of `Sequential` and `ModuleList`."""

    def _items(self) -> dict[str, _M]:
        return cast("dict[str, _M]", self._modules)

    def _name_at(self, index: SupportsIndex) -> str:
        return next(itertools.islice(self._modules, position(self, index), None))

    def _renumber(self, modules: Iterable[object]) -> None:
        self._modules = {str(n): module for n, module in enumerate(_checked(self, modules))}

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[_M]:
        return iter(self._items().values())

    def __setitem__(self, idx: SupportsIndex, module: _Added) -> None:
        self.add_module(self._name_at(idx), *_checked(self, [module]))

    def __delitem__(self, idx: SupportsIndex | slice) -> None:
        modules = list(self)
        del modules[idx if isinstance(idx, slice) else position(self, idx)]
        self._renumber(modules)

    def append(self, module: _Added) -> Self:
        """Add a module at the end."""
        return self.extend([module])

    def extend(self, modules: Iterable[_Added]) -> Self:
        """Add modules at the end."""
        names = (str(n) for n in itertools.count(len(self)) if str(n) not in self._modules)
        for module in _checked(self, modules):
            self.add_module(next(names), module)
        return self

    def __iadd__(self, modules: Iterable[_Added]) -> Self:
        return self.extend(modules)

    def insert(self, index: int, module: _Added) -> Self:
        """Add a module before a position, and number them all anew."""
        modules: list[object] = list(self)
        modules.insert(position(self, index, room=1), module)
        self._renumber(modules)
        return self

    def pop(self, key: Any = -1) -> _M:
        """Take out the module at a position, and number the rest anew."""
        container: Any = self
        module: _M = container[key]
        del self[key]
        return module


class Sequential(_ModuleSequence[Any, _Giving[D]], Generic[D, _Forward_co]):
    """Calls its modules in turn, each on the result of the one before.

    It takes them as arguments, or as one ``OrderedDict`` that names them. Of built-in layers, it
    has their dtype.

    >>> net = tk.nn.Sequential(tk.nn.Linear(4, 8), tk.nn.Linear(8, 2))
    >>> net(tk.ones(3, 4)).shape, list(net.state_dict())
    (tensorkit.Size([3, 2]), ['0.weight', '0.bias', '1.weight', '1.bias'])
    """

    @overload
    def __init__(self: Sequential[Any, _Unknown]) -> None: ...
    @overload
    def __init__(
        self: Sequential[Any, _ForAnyDType], first: Stateless, /, *rest: Stateless
    ) -> None: ...
    @overload
    def __init__(self: Sequential[D, _Chain[D]], first: _Link[D], /, *rest: _Link[D]) -> None: ...
    @overload
    def __init__(
        self: Sequential[D, _FromIndices[D]], first: _Table[D], /, *rest: _Link[D]
    ) -> None: ...
    @overload
    def __init__(self: Sequential[D, _Chain[D]], modules: Mapping[str, _Link[D]], /) -> None: ...
    @overload
    def __init__(
        self: Sequential[Any, _LayersOfTwoDTypes],
        first: Layer | _Table | Stateless,
        /,
        *rest: Layer | Stateless,
    ) -> None: ...
    @overload
    def __init__(
        self: Sequential[Any, _ToTensor], modules: Mapping[str, _Giving[Any]], /
    ) -> None: ...
    @overload
    def __init__(self: Sequential[Any, _ToTensor], *args: _Giving[Any]) -> None: ...
    @overload
    def __init__(self: Sequential[Any, _Unknown], modules: Mapping[str, Module], /) -> None: ...
    @overload
    def __init__(self: Sequential[Any, _Unknown], *args: Module) -> None: ...
    def __init__(self, *args: Any) -> None:
        super().__init__()
        if len(args) == 1 and isinstance(args[0], Mapping):
            for name, module in args[0].items():
                self.add_module(name, module)
        else:
            for number, module in enumerate(_checked(self, args)):
                self.add_module(str(number), module)

    def __getitem__(self, idx: SupportsIndex | slice) -> Any:
        if isinstance(idx, slice):
            takes_layers = type(self).__init__ is Sequential.__init__
            make: Any = type(self) if takes_layers else Sequential
            return make(OrderedDict(list(self._modules.items())[idx]))
        return self._modules[self._name_at(idx)]

    def __add__(self, other: Sequential) -> Sequential:
        if not isinstance(other, Sequential):
            raise ArgumentValueError(f"needs two of Sequential, got {type(other).__name__}", "+")
        return Sequential(*self, *other)

    def _repeated(self, count: int) -> list[Module]:
        if operator.index(count) < 1:
            raise ArgumentValueError(f"can be repeated once or more, got {count}", "Sequential")
        return list(self) * count

    def __mul__(self, other: int) -> Sequential:
        return Sequential(*self._repeated(other))

    def __rmul__(self, other: int) -> Sequential:
        return self * other

    def __imul__(self, other: int) -> Self:
        return self.extend(self._repeated(other)[len(self) :])

    if TYPE_CHECKING:
        forward: _Forward_co  # type: ignore[assignment]  # Each of those protocols is callable.
    else:

        def forward(self, input):
            for module in self._modules.values():
                input = module(input)
            return input


class ModuleList(_ModuleSequence[_M, _M]):
    """A list of modules, whose parameters its owner can see. It is generic over their class.

    >>> tk.nn.ModuleList(tk.nn.Linear(2, 2) for _ in range(3))
    ModuleList(
      (0-2): 3 x Linear(in_features=2, out_features=2, bias=True)
    )
    """

    def __init__(self, modules: Iterable[_M] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.extend(modules)

    @overload
    def __getitem__(self, idx: SupportsIndex) -> _M: ...
    @overload
    def __getitem__(self, idx: slice) -> ModuleList[_M]: ...
    def __getitem__(self, idx: SupportsIndex | slice) -> _M | ModuleList[_M]:
        if isinstance(idx, slice):
            return ModuleList(list(self)[idx])
        return self._items()[self._name_at(idx)]

    def _name_at(self, index: SupportsIndex) -> str:
        name = str(position(self, index))
        return name if name in self._modules else super()._name_at(index)

    def __add__(self, other: Iterable[_M]) -> ModuleList[_M]:
        return ModuleList([*self, *other])

    def _child_lines(self) -> list[str]:
        lines, start = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            many = f"({start}-{start + count - 1}): {count} x {text}"
            lines.append(many if count > 1 else f"({start}): {text}")
            start += count
        return lines


class ModuleDict(Module, Generic[_M]):
    """A dict of modules, whose parameters its owner can see. They are its attributes too.

    >>> heads = tk.nn.ModuleDict({"mean": tk.nn.Linear(4, 2)})
    >>> list(heads.state_dict())
    ['mean.weight', 'mean.bias']
    """

    def __init__(self, modules: Mapping[str, _M] | Iterable[tuple[str, _M]] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)

    def _items(self) -> dict[str, _M]:
        return cast("dict[str, _M]", self._modules)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __getitem__(self, key: str) -> _M:
        return self._items()[key]

    def __setitem__(self, key: str, module: _M) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __contains__(self, key: object) -> bool:
        return key in self._modules

    def clear(self) -> None:
        """Take out every module."""
        self._modules = {}

    def pop(self, key: str) -> _M:
        """Take out a module."""
        module = self[key]
        delattr(self, key)
        return module

    def keys(self) -> KeysView[str]:
        """The names."""
        return self._modules.keys()

    def values(self) -> ValuesView[_M]:
        """The modules."""
        return self._items().values()

    def items(self) -> ItemsView[str, _M]:
        """Each name with its module."""
        return self._items().items()

    def update(self, modules: Mapping[str, _M] | Iterable[tuple[str, _M]]) -> None:
        """Add or replace modules, in the given order."""
        for name, module in pairs_of(self, modules):
            self[name] = module

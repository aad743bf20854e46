"""Modules that hold parameters by position or by name."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, Self, SupportsIndex, overload

from typing_extensions import TypeVar

from tensorkit import DType, Tensor
from tensorkit._errors import ArgumentTypeError
from tensorkit.nn.modules._containers import pairs_of, position
from tensorkit.nn.modules.module import Module
from tensorkit.nn.parameter import Parameter

_D = TypeVar("_D", bound=DType, default=Any)


def _as_parameter(value: object) -> object:
    if isinstance(value, Tensor) and not isinstance(value, Parameter):
        return Parameter(value)
    return value


def _line(key: object, value: object) -> str:
    if not isinstance(value, Tensor):
        return f"  ({key}): Object of type: {type(value).__name__}"
    place = f" ({value.device})" if value.is_cuda else ""
    size = "x".join(map(str, value.shape))
    return f"  ({key}): Parameter containing: [{value.dtype} of size {size}{place}]"


class ParameterList(Module, Generic[_D]):
    """A list of parameters, which its owner can see. It makes a parameter of each plain tensor.

    >>> list(tk.nn.ParameterList([tk.ones(2), tk.ones(3)]).state_dict())
    ['0', '1']
    """

    def __init__(self, values: Iterable[Tensor[_D]] | None = None) -> None:
        super().__init__()
        self._size = 0
        if values is not None:
            self.extend(values)

    @overload
    def __getitem__(self, idx: SupportsIndex) -> Parameter[_D]: ...
    @overload
    def __getitem__(self, idx: slice) -> ParameterList[_D]: ...
    def __getitem__(self, idx: SupportsIndex | slice) -> object:
        if isinstance(idx, slice):
            return ParameterList(list(self)[idx])
        return getattr(self, str(position(self, idx)))

    def __setitem__(self, idx: SupportsIndex, param: Tensor[_D]) -> None:
        setattr(self, str(position(self, idx)), _as_parameter(param))

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Parameter[_D]]:
        return (self[number] for number in range(len(self)))

    def append(self, value: Tensor[_D]) -> Self:
        """Add a parameter at the end."""
        setattr(self, str(self._size), _as_parameter(value))
        self._size += 1
        return self

    def extend(self, values: Iterable[Tensor[_D]]) -> Self:
        """Add parameters at the end."""
        if isinstance(values, Tensor):
            raise ArgumentTypeError("needs a list of tensors, got one tensor", "ParameterList")
        for value in list(values):
            self.append(value)
        return self

    def __iadd__(self, values: Iterable[Tensor[_D]]) -> Self:
        return self.extend(values)

    def extra_repr(self) -> str:
        return "\n".join(_line(*pair) for pair in enumerate(self))


class ParameterDict(Module, Generic[_D]):
    """A dict of parameters, which its owner can see. It makes a parameter of each plain tensor.

    As in PyTorch, the entries of a plain ``dict`` are added in the order of their names.

    >>> list(tk.nn.ParameterDict({"shift": tk.zeros(2), "scale": tk.ones(2)}))
    ['scale', 'shift']
    """

    def __init__(
        self, parameters: Mapping[str, Tensor[_D]] | Iterable[tuple[str, Tensor[_D]]] | None = None
    ) -> None:
        super().__init__()
        self._keys: dict[str, None] = {}
        if parameters is not None:
            self.update(parameters)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Parameter[_D]: ...

    def __getitem__(self, key: str) -> Parameter[_D]:
        if key not in self._keys:
            raise KeyError(key)
        parameter: Parameter[_D] = getattr(self, key)
        return parameter

    def __setitem__(self, key: str, value: Tensor[_D]) -> None:
        setattr(self, key, _as_parameter(value))
        self._keys[key] = None

    def __delitem__(self, key: str) -> None:
        del self._keys[key]
        delattr(self, key)

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._keys)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def keys(self) -> Iterable[str]:
        """The names."""
        return self._keys.keys()

    def values(self) -> Iterable[Parameter[_D]]:
        """The parameters."""
        return [self[key] for key in self]

    def items(self) -> Iterable[tuple[str, Parameter[_D]]]:
        """Each name with its parameter."""
        return [(key, self[key]) for key in self]

    def get(self, key: str, default: Any = None) -> Any:
        """The parameter of a name, or else the default."""
        return self[key] if key in self._keys else default

    def setdefault(self, key: str, default: Any = None) -> Parameter[_D]:
        """The parameter of a name, which is first set if it has none."""
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: str) -> Parameter[_D]:
        """Take out a parameter."""
        value = self[key]
        del self[key]
        return value

    def popitem(self) -> tuple[str, Parameter[_D]]:
        """Take out the last name and its parameter."""
        key, _ = dict(self._keys).popitem()
        return key, self.pop(key)

    def clear(self) -> None:
        """Take out every parameter."""
        for key in list(self):
            del self[key]

    def copy(self) -> ParameterDict[_D]:
        """Another dict of the same parameters."""
        return ParameterDict(self.items())

    def fromkeys(self, keys: Iterable[str], default: Any = None) -> ParameterDict:
        """A new dict with one value under each name."""
        return ParameterDict((key, default) for key in keys)

    def update(
        self,
        parameters: Mapping[str, Tensor[_D]] | Iterable[tuple[str, Tensor[_D]]] | ParameterDict[_D],
    ) -> None:
        """Add or replace parameters."""
        pairs = pairs_of(self, parameters)
        is_sorted = isinstance(parameters, Mapping) and not isinstance(parameters, OrderedDict)
        for key, value in sorted(pairs, key=lambda pair: pair[0]) if is_sorted else pairs:
            self[key] = value

    def __ior__(self, other: ParameterDict[_D]) -> Self:
        self.update(other)
        return self

    def __or__(self, other: ParameterDict[_D]) -> ParameterDict[_D]:
        return self.copy().__ior__(other)

    def extra_repr(self) -> str:
        return "\n".join(_line(*pair) for pair in self.items())

"""The state of one `load`: its options, and the tensors that it has promised but not yet read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeAlias

from tensorkit._backends.arrays import Array
from tensorkit._backends.devices import Device, DeviceLike
from tensorkit._backends.placement import resolve_device, to_device
from tensorkit._core.foreign import from_torch
from tensorkit._core.record import take_over, values_of
from tensorkit._core.tensor import Tensor, wrap
from tensorkit._dispatch.parameters import as_tensor, wrong_type
from tensorkit._errors import DeviceError, FileError
from tensorkit._files.source import Source

if TYPE_CHECKING:
    from pathlib import Path

# Python's own `repr`, `==` and `deepcopy` still reach this far.
MAX_DEPTH = 200
Maker: TypeAlias = Callable[[], Tensor[Any]]
_ATOMS = frozenset([type(None), bool, int, float, complex, str, bytes, bytearray])


class Unloadable:
    """Stands for something in a file that is an error only if the caller would receive it."""

    __slots__ = ("complaint",)

    def __init__(self, complaint: str) -> None:
        self.complaint = complaint


def _parts(value: object) -> Iterable[object]:
    attributes = {} if isinstance(value, type) else getattr(value, "__dict__", {})
    if isinstance(value, dict):
        return chain(value, value.values(), attributes.values())
    if isinstance(value, list | tuple | set | frozenset):
        return chain(value, attributes.values())
    return attributes.values()


class Loader(ExitStack):
    def __init__(self, map_location: Any, maps: bool, weights_only: bool) -> None:
        super().__init__()
        self.maps, self.weights_only = maps, weights_only
        if isinstance(map_location, Mapping):
            map_location = {str(saved): wanted for saved, wanted in map_location.items()}
        elif map_location is not None and not callable(map_location):
            if not isinstance(named := from_torch(map_location), DeviceLike):
                raise wrong_type("map_location", "a device, a dict or a function", named)
            map_location = resolve_device(named)
        self._map_location = map_location
        # These are by identity, and hold each object so that no other takes its address.
        self._promises: dict[int, tuple[Tensor[Any], Maker, bool]] = {}
        self._seen: dict[int, object] = {}

    def open(self, path: Path) -> Source:
        source = Source.open(path, self.maps)
        self.callback(source.close)
        return source

    def place(self, array: Array, source: Source, location: str = "cpu") -> Array:
        """The array on the device for what was saved from `location`."""
        wanted = self._map_location
        if callable(wanted):
            if (moved := wanted(wrap(array), location)) is not None:
                result = values_of(as_tensor("the result of map_location", moved))
                if (result.shape, result.dtype) != (array.shape, array.dtype):
                    raise DeviceError("needs map_location to move its tensor, and no more")
                return result
        elif isinstance(wanted, Device):
            return to_device(array, wanted)
        elif wanted and location in wanted:
            return to_device(array, resolve_device(from_torch(wanted[location])))
        try:
            return to_device(array, resolve_device(location))
        except DeviceError as error:
            raise FileError(
                f"cannot restore a tensor of {source.name} to {location[:40]!r}; "
                f'pass map_location="cpu" ({str(error)[:300]})'
            ) from None

    def promise(
        self, make: Maker, cls: type[Tensor[Any]] = Tensor, requires_grad: bool = False
    ) -> Tensor[Any]:
        """A tensor that has nothing but its class and attributes until `complete` meets it."""
        shell = object.__new__(cls)
        self._promises[id(shell)] = shell, make, requires_grad
        return shell

    def promise_array(self, read: Callable[[], Array], source: Source) -> Tensor[Any]:
        def make() -> Tensor[Any]:
            with source.parsing():
                array = read()
            return wrap(self.place(array, source))

        return self.promise(make)

    def _fill(self, key: int) -> None:
        shell, make, requires_grad = self._promises.pop(key)
        take_over(shell, make())
        if requires_grad:
            Tensor.requires_grad_(shell)

    def fill_all(self) -> None:
        for key in list(self._promises):
            if key in self._promises:
                self._fill(key)

    def complete(self, root: Any, source: Source) -> Any:
        """Read the tensors within `root`, and return it."""
        stack: list[Iterator[object]] = [iter([root])]
        while stack:
            for value in stack[-1]:
                if type(value) in _ATOMS or id(value) in self._seen:
                    continue
                if isinstance(value, Unloadable):
                    raise FileError(value.complaint)
                if len(stack) > MAX_DEPTH + 2:  # A tensor's own parts add two.
                    raise FileError(f"found {source.name} nested over {MAX_DEPTH} deep")
                self._seen[id(value)] = value
                if id(value) in self._promises:
                    self._fill(id(value))
                stack.append(iter(_parts(value)))
                break
            else:
                stack.pop()
        return root

"""Writes a checkpoint's pickle, in the few opcodes that PyTorch's own safe loader knows."""

from __future__ import annotations

import copyreg
import pickle
import struct
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from inspect import getattr_static, isroutine
from typing import Any

import numpy as np

from tensorkit._backends.devices import Device
from tensorkit._core.foreign import from_torch
from tensorkit._core.size import Size
from tensorkit._core.tensor import Tensor
from tensorkit._dtypes.classes import DType
from tensorkit._errors import ArgumentTypeError, ArgumentValueError
from tensorkit._files.checkpoints import allowed
from tensorkit._files.checkpoints.storages import Entry
from tensorkit._files.checkpoints.views import STORAGE_NAMES
from tensorkit._files.loader import MAX_DEPTH


def _global(path: str, name: str = "") -> bytes:
    module, name = (path, name) if name else path.rsplit(".", 1)
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()


def _text(value: str) -> bytes:
    data = value.encode("utf-8", "surrogatepass")
    if len(data) >> 32:
        raise ArgumentValueError("cannot write a string or bytes of over 4 GiB; use a tensor")
    return pickle.BINUNICODE + struct.pack("<I", len(data)) + data


def _int(value: int) -> bytes:
    if 0 <= value < 256:
        return pickle.BININT1 + bytes([value])
    if -(1 << 31) <= value < 1 << 31:
        return pickle.BININT + struct.pack("<i", value)
    if (length := value.bit_length() // 8 + 1) > 255:
        raise ArgumentValueError("cannot write an integer of over 255 bytes; use its hex()")
    return pickle.LONG1 + bytes([length]) + value.to_bytes(length, "little", signed=True)


def _float(value: float) -> bytes:
    return pickle.BINFLOAT + struct.pack(">d", value)


def _tuple(*items: bytes) -> bytes:
    return pickle.MARK + b"".join(items) + pickle.TUPLE


def _call(path: str, *arguments: bytes) -> bytes:
    return _global(path) + _tuple(*arguments) + pickle.REDUCE


def _bytes(value: bytes | bytearray) -> bytes:
    return _call("_codecs.encode", _text(value.decode("latin1")), _text("latin1"))


def _bool(value: bool) -> bytes:
    return pickle.NEWTRUE if value else pickle.NEWFALSE


def _device(value: Device) -> bytes:
    index = [] if value.index is None else [_int(value.index)]
    return _call("torch.device", _text(value.type), *index)


_NO_HOOKS = _call("collections.OrderedDict")
_ATOMS: dict[type, Any] = {
    type(None): lambda value: pickle.NONE,
    bool: _bool,
    int: _int,
    float: _float,
    complex: lambda value: _call("builtins.complex", _float(value.real), _float(value.imag)),
    Size: lambda value: _call("torch.Size", _tuple(*[_int(int(length)) for length in value])),
    Device: _device,
}
_STRINGS: dict[type, Any] = {
    str: _text,
    bytes: _bytes,
    bytearray: lambda value: _call("builtins.bytearray", _bytes(value)),
}


def rebuilding(entry: Entry) -> tuple[bytes, bytes]:
    """The function that rebuilds a tensor, and its arguments."""
    group, strides = entry.storage, entry.strides()
    if group.dtype in STORAGE_NAMES:
        cls, count = f"torch.{STORAGE_NAMES[group.dtype]}", group.size // entry.dtype.itemsize
        version, extra = 2, []
    else:
        cls, count = "torch.storage.UntypedStorage", group.size
        version, extra = 3, [_global("torch", entry.dtype._name)]
    if entry.is_conj:
        extra.append(pickle.EMPTY_DICT + _text("conj") + pickle.NEWTRUE + pickle.SETITEM)
    identity = _text("storage"), _global(cls), _text(group.key), _text(entry.location), _int(count)
    return _global(f"torch._utils._rebuild_tensor_v{version}"), _tuple(
        _tuple(*identity) + pickle.BINPERSID,
        _int(entry.offset()),
        _tuple(*map(_int, entry.array.shape)),
        _tuple(*map(_int, strides)),
        _bool(entry.requires_grad),
        _NO_HOOKS,
        *extra,
    )


def _is_plain_dict(value: object) -> bool:
    """PyTorch would refuse a `defaultdict`. A module's registries ask to be pickled as dicts."""
    if type(value) in (dict, defaultdict):
        return True
    return isinstance(value, dict) and value.__reduce_ex__(2)[:3] == (dict, (), None)


def _cure(value: object) -> str:
    if isinstance(value, np.ndarray):
        return "use tk.from_numpy() or .tolist()"
    if hasattr(value, "state_dict"):
        return "save its state_dict()"
    if hasattr(value, "get_state"):
        return "save its get_state()"
    if isinstance(value, type) or callable(value):
        return "save its name"
    if is_dataclass(value) or allowed.is_record(type(value)):
        return "save vars() of it"
    if isinstance(value, Iterable) and not isinstance(value, str):
        return f"save {'dict' if isinstance(value, Mapping) else 'list'}() of it"
    return "convert it to a string, a number or a dict"


class Pickler:
    def __init__(self) -> None:
        # A tensor's place is known only once all are met, so its two parts are filled in later.
        self.parts: list[bytes] = [pickle.PROTO + b"\x02"]
        self.entries: list[tuple[Entry, int, int]] = []
        self._memo: dict[int, tuple[bytes, object]] = {}
        self._listed = {id(value): name for name, value in allowed.listed().items()}
        self._path: list[object] = []
        self._modules = 0

    def _refusal(self, value: object, cure: str = "") -> ArgumentTypeError:
        is_named = isinstance(value, type) or isroutine(value)
        what = getattr(value, "__qualname__", "") if is_named else type(value).__qualname__
        keys = [key for key in self._path if type(key) in (str, int)]
        cure = cure or f"{_cure(value)}, or list it with tk.serialization.add_safe_globals"
        return ArgumentTypeError(
            f"cannot write the {what} at obj{''.join(f'[{key!r}]' for key in keys)}, which load "
            f"could not rebuild without running code; {cure}"
        )

    def _remember(self, value: object) -> None:
        index = struct.pack("<I", len(self._memo))
        if id(value) not in self._memo:
            self._memo[id(value)] = pickle.LONG_BINGET + index, value
            self.parts.append(pickle.LONG_BINPUT + index)

    def _nested(self, key: object, value: object) -> None:
        self._path.append(key)
        if len(self._path) > MAX_DEPTH:
            raise ArgumentValueError(f"cannot write values nested over {MAX_DEPTH} deep")
        self.add(value)
        self._path.pop()

    def _sequence(self, values: Iterable[object], end: bytes) -> None:
        self.parts.append(pickle.MARK)
        for place, value in enumerate(values):
            if atom := _ATOMS.get(type(value)):
                self.parts.append(atom(value))
            else:
                self._nested(place, value)
        self.parts.append(end)

    def _items(self, items: Iterable[tuple[object, object]]) -> None:
        self.parts.append(pickle.MARK)
        for key, value in items:
            self._nested(None, key)
            self._nested(key, value)
        self.parts.append(pickle.SETITEMS)

    def _state(self, owner: object, state: object) -> None:
        for name in state if isinstance(state, dict) else ():
            if isinstance(name, str) and isroutine(getattr_static(type(owner), name, None)):
                raise self._refusal(owner, f"delete its own {name}, which hides a method")
        self.add(state)

    def add(self, value: Any) -> None:
        cls, write = type(value), self.parts.append
        if cls in _ATOMS:
            write(_ATOMS[cls](value))
        elif id(value) in self._memo:
            write(self._memo[id(value)][0])
        elif cls in _STRINGS:
            write(_STRINGS[cls](value))
            self._remember(value)
        elif isinstance(value, Tensor):
            self._tensor(value)
        elif (is_plain := _is_plain_dict(value)) or cls in (OrderedDict, Counter):
            write(pickle.EMPTY_DICT if is_plain else _call(f"collections.{cls.__name__}"))
            self._remember(value)
            self._items(value.items())
            if cls is OrderedDict and vars(value):
                self._state(value, vars(value))
                write(pickle.BUILD)
        elif cls is list:
            write(pickle.EMPTY_LIST)
            self._remember(value)
            self._sequence(value, pickle.APPENDS)
        elif cls is tuple:
            self._sequence(value, pickle.TUPLE)
            self._remember(value)
        elif cls is set:
            write(_global("builtins.set") + pickle.EMPTY_LIST)
            self._sequence(value, pickle.APPENDS + pickle.TUPLE1 + pickle.REDUCE)
            self._remember(value)
        elif isinstance(value, DType):
            write(_global("torch", value._name))
        elif (
            isinstance(value, np.generic)
            and value.dtype.kind not in "mM"
            and type(item := value.item()) in (*_ATOMS, str)
        ):
            self.add(item)
        elif (ours := from_torch(value)) is not value:
            self.add(ours)
            self._remember(value)
        elif allowed.name_of(cls) == "torch.Size":
            self.add(Size(value))
        elif isinstance(value, type) or isroutine(value):
            write(self._name(value, value))
        else:
            self._object(value)

    def _tensor(self, tensor: Tensor[Any]) -> None:
        write, state, cls = self.parts.append, tensor._attributes(), type(tensor)
        entry, is_listed = Entry(tensor), id(cls) in self._listed
        if isinstance(tensor, allowed.nn_class("Parameter")) and not is_listed:
            write(_global("torch._utils._rebuild_parameter" + "_with_state" * bool(state)))
            before, between = pickle.MARK, b""
            after = pickle.REDUCE + _bool(entry.requires_grad) + _NO_HOOKS
        elif state or is_listed:
            write(_global("torch._tensor._rebuild_from_type_v2"))
            between = self._name(cls, tensor) if is_listed else _global("torch.Tensor")
            before, after = pickle.MARK, b"" if state else pickle.NONE
        else:
            before, between, after = b"", b"", pickle.REDUCE
        self.entries.append((entry, len(self.parts) + 1, len(self.parts) + 3))
        self.parts += before, b"", between, b"", after
        if state:
            self._state(tensor, state)
        if before:
            write(pickle.TUPLE + pickle.REDUCE)
        self._remember(tensor)

    def _name(self, named: Any, owner: object) -> bytes:
        """The global for a class or function that `owner` needs, if `load` would accept it."""
        if id(named) in self._listed:
            return _global(self._listed[id(named)])
        module, name = getattr(named, "__module__", ""), getattr(named, "__qualname__", "")
        is_allowed = allowed.is_op(named) or (
            allowed.is_inert(named) and (self._modules or allowed.is_module(named))
        )
        if not is_allowed:
            raise self._refusal(owner)
        if allowed.imported(module, name) is not named:
            raise self._refusal(owner, "define its class at the top of a module")
        return _global(module, name)

    def _array(self, array: np.ndarray[Any, Any]) -> None:
        order, code = array.dtype.str[0], array.dtype.str[1:]
        unused = pickle.NONE * 3 + _int(-1) * 2 + _int(0)
        dtype = _call("numpy.dtype", _text(code), pickle.NEWFALSE, pickle.NEWTRUE)
        dtype += _tuple(_int(3), _text(order), unused) + pickle.BUILD
        blank = _global("numpy.ndarray"), _tuple(_int(0)), _bytes(b"b")
        shape, data = _tuple(*map(_int, array.shape)), _bytes(array.tobytes())
        self.parts.append(_call("numpy._core.multiarray._reconstruct", *blank))
        self.parts.append(_tuple(_int(1), shape, dtype, pickle.NEWFALSE, data) + pickle.BUILD)
        self._remember(array)

    def _object(self, value: Any) -> None:
        cls, write = type(value), self.parts.append
        is_listed, is_module = id(cls) in self._listed, allowed.is_module(cls)
        if cls is np.ndarray:
            if value.dtype.kind not in "biufc" or not (is_listed or self._modules):
                raise self._refusal(value, _cure(value))
            return self._array(value)
        name = self._name(cls, value)
        recipe: list[Any] = [*value.__reduce_ex__(2), None, None, None]
        function, arguments, state, appended, items = recipe[:5]
        is_new = function is copyreg.__newobj__  # type: ignore[attr-defined]  # It is documented.
        arguments = arguments[is_new:]
        is_call = not is_new and id(function) in self._listed and not is_module
        if not (is_call or ((is_new or function is cls) and (not arguments or is_listed))):
            raise self._refusal(value, "give it no __reduce__ or __getnewargs__ of its own")
        write(self._name(function, value) if is_call else name)
        self._sequence(arguments, pickle.TUPLE + (pickle.REDUCE if is_call else pickle.NEWOBJ))
        self._remember(value)
        self._modules += is_module
        if appended is not None or items is not None:
            if not isinstance(value, list | dict):
                raise self._refusal(value, _cure(value))
            self._items(items) if items is not None else self._sequence(appended, pickle.APPENDS)
        if type(state) is dict:  # Calling `Linear[Float32]` leaves the alias on the instance.
            state = {key: item for key, item in state.items() if key != "__orig_class__"}
        if state is not None:
            self._state(value, state)
            write(pickle.BUILD)
        self._modules -= is_module
        return None

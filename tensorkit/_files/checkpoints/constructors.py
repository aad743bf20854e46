"""All that a checkpoint's pickle can name and call."""

from __future__ import annotations

import math
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Sized
from enum import Enum
from importlib import import_module
from inspect import getattr_static, isbuiltin, isroutine
from pathlib import Path
from types import MemberDescriptorType
from typing import Any

import numpy as np

from tensorkit._backends.devices import Device
from tensorkit._core.size import Size
from tensorkit._core.tensor import Tensor
from tensorkit._dtypes import classes as d
from tensorkit._errors import DeviceError, FileError
from tensorkit._files.checkpoints import allowed
from tensorkit._files.checkpoints.unpickler import Stream, Unpickler
from tensorkit._files.checkpoints.views import STORAGE_NAMES, Storage, View
from tensorkit._files.loader import Loader, Unloadable

_DTYPES = {f"torch.{name}": dtype for name, dtype in d.BY_NAME.items()}
_STORAGES = {
    f"torch.{place}{name}": dtype
    for dtype, name in STORAGE_NAMES.items()
    for place in ("", "cuda.")
} | {"torch.storage.UntypedStorage": d.uint8}
_OTHER_DTYPES = ("torch.float", "torch.bits", "torch.int", "torch.uint", "torch.bcomplex")
_FACTORIES: dict[str, type] = {
    f"builtins.{cls.__name__}": cls for cls in (dict, list, int, float, str, set)
}
_FACTORIES |= {"builtins.long": int, "builtins.unicode": str}
_PATHS = [
    f"{module}.{system}Path"
    for module in ("pathlib", "pathlib._local")  # The second is Python 3.13's.
    for system in ("Posix", "Windows")
]
_LONGEST_PATH = 4096
_CURES = {
    "torch._utils._rebuild_sparse": "in PyTorch, save its to_dense()",
    "torch.serialization._get_layout": "in PyTorch, save a sparse tensor's to_dense()",
    "torch._utils._rebuild_qtensor": "in PyTorch, save its dequantize()",
    "torch._utils._rebuild_meta": "a meta tensor has no values",
    "torch._utils._rebuild_nested": "in PyTorch, save its to_padded_tensor(0)",
    "torch.nn.": "in PyTorch, save the module's state_dict()",
}


class _Global(Unloadable):
    """A name that means something only as the function or an argument of a listed call."""

    __slots__ = ("name",)

    def __init__(self, name: str, file: str) -> None:
        super().__init__(f"has no counterpart for the {name} that {file} holds")
        self.name = name


class _NumPyDType(Unloadable):
    __slots__ = ("storage",)

    def __init__(self, code: object, *flags: object) -> None:
        super().__init__("cannot load a NumPy dtype by itself")
        if not (type(code) is str and len(code) <= 3 and code[0] in "biufc" and code[1:].isdigit()):
            raise FileError("reads only NumPy's arrays and scalars of numbers")
        self.storage = np.dtype(code)


def _set_attributes(instance: object, state: object, unpickler: Unpickler) -> None:
    """Store them as they are: no property or `__setattr__` runs, and no method is replaced."""
    for part in state if isinstance(state, tuple) and len(state) == 2 else [state]:
        if not (part is None or isinstance(part, dict)):
            raise TypeError(f"the state of a {type(instance).__name__} is not a dict")
        unpickler.charge(len(part or ()))
        for name, value in (part or {}).items():
            known = getattr_static(type(instance), name, None)
            is_slot = isinstance(known, MemberDescriptorType)
            if isroutine(known) or (is_slot and hasattr(Tensor, name)):
                raise ValueError(f"it replaces {name} of a {type(instance).__name__}")
            if is_slot:
                known.__set__(instance, value)
            else:
                vars(instance)[name] = value


class CheckpointUnpickler(Unpickler):
    def __init__(
        self, stream: Stream, file: str, loader: Loader, storage: Callable[[object], Storage]
    ) -> None:
        super().__init__(stream)
        self._file, self._loader, self._storage = file, loader, storage
        self._listed = allowed.listed()
        self._takes_numpy = not loader.weights_only or "numpy.ndarray" in self._listed
        # By identity: each promised tensor's view, and the objects that await their state.
        self._views: dict[int, tuple[View, bool, object]] = {}
        self._blanks: dict[int, object] = {}
        self._constructors: dict[str, Callable[..., object]] = {
            "torch._utils._rebuild_tensor": self._tensor_v2,
            "torch._utils._rebuild_tensor_v2": self._tensor_v2,
            "torch._utils._rebuild_tensor_v3": self._tensor_v3,
            "torch._utils._rebuild_parameter": self._parameter,
            "torch._utils._rebuild_parameter_with_state": self._parameter,
            "torch._tensor._rebuild_from_type_v2": self._subclass,
            "torch.Size": self._size,
            "torch.device": self._device,
            "collections.OrderedDict": lambda items=None: self._mapping(OrderedDict(), items),
            "collections.Counter": lambda items=None: self._mapping(Counter(), items),
            "collections.defaultdict": self._defaultdict,
            "builtins.set": lambda items=None: self.add_items(set(), self._paid(items or [], list)),
            "builtins.frozenset": lambda items=None: frozenset(
                self.add_items(set(), self._paid(items or [], list))
            ),
            "builtins.complex": lambda real, imag: complex(float.__pos__(real), imag),
            "builtins.bytes": lambda: b"",
            "builtins.bytearray": lambda data=b"": bytearray(self._paid(data, bytes)),
            "_codecs.encode": lambda text, latin1: self._paid(text, str).encode("latin1"),
        }
        if not loader.weights_only or self._listed.keys() & _PATHS:
            self._constructors |= dict.fromkeys(_PATHS, self._path)
        if self._takes_numpy:
            self._constructors["numpy.dtype"] = lambda *given: self._blank(_NumPyDType(*given))
            for core in ("numpy.core.multiarray", "numpy._core.multiarray"):
                self._constructors[f"{core}.scalar"] = self._numpy_scalar
                self._constructors[f"{core}._reconstruct"] = lambda *_: self._blank(np.empty(0))

    def _paid(self, value: Any, cls: type[Sized]) -> Any:
        """The value, once its type is checked and its length is charged."""
        if not isinstance(value, cls):
            raise TypeError(f"it has a {type(value).__name__} in place of a {cls.__name__}")
        self.charge(len(value))
        return value

    def _blank(self, instance: object) -> object:
        self._blanks[id(instance)] = instance
        return instance

    def storage(self, identity: object) -> object:
        return self._storage(identity)

    def find(self, module: str, name: str) -> object:
        path = f"{'builtins' if module == '__builtin__' else module}.{name}"
        if path in _DTYPES:
            return _DTYPES[path]
        if (
            any(path in names for names in (self._constructors, _STORAGES, _FACTORIES))
            or path in ("torch.Tensor", "torch.nn.parameter.Parameter")
            or (path == "numpy.ndarray" and self._takes_numpy)
            or (path.startswith(_OTHER_DTYPES) and any(map(str.isdigit, name)))
        ):
            return _Global(path, self._file)
        if path in self._listed:
            return self._listed[path]
        if module.startswith("tensorkit.nn"):
            import_module("tensorkit.nn")
        found = allowed.imported(module, name)
        is_inert = allowed.is_inert(found)
        if allowed.is_op(found) or (is_inert and not self._loader.weights_only):
            return found
        if is_inert or path in _PATHS or (path.startswith("numpy.") and not self._takes_numpy):
            cure = "pass weights_only=False, which rebuilds modules, settings and NumPy's arrays"
        else:
            cure = "if it is harmless, import it and list it with tk.serialization.add_safe_globals"
        cure = next((text for start, text in _CURES.items() if path.startswith(start)), cure)
        shown = path if path.isprintable() else ascii(path)
        raise FileError(f"refuses {shown} in {self._file}, as it never runs a file's code; {cure}")

    def _is_listed(self, value: object) -> bool:
        return any(value is entry for entry in self._listed.values())

    def _run_listed(self, function: Callable[..., object], *arguments: object) -> object:
        self._loader.fill_all()  # The program's code may look at any tensor.
        return function(*arguments)

    def call(self, function: Any, arguments: tuple[Any, ...]) -> object:
        if isinstance(function, _Global) and function.name in self._constructors:
            return self._constructors[function.name](*arguments)
        if allowed.is_record(function) and not arguments:
            return self.new(function, ())  # A `SimpleNamespace` asks for a call.
        if self._is_listed(function) and not (
            allowed.is_module(function) or allowed.is_op(function)
        ):
            result = self._run_listed(function, *arguments)
            return result if isinstance(result, Enum | type) else self._blank(result)
        raise self._refusal("call", function)

    def new(self, cls: Any, arguments: tuple[Any, ...]) -> object:
        if not isinstance(cls, type) or issubclass(cls, Tensor):
            raise self._refusal("make an instance of", cls)
        if not arguments and (allowed.is_module(cls) or allowed.is_record(cls)):
            makers = [vars(base).get("__new__") for base in cls.__mro__]
            return self._blank(next(filter(isbuiltin, makers))(cls))  # Not the program's own.
        if not self._is_listed(cls):
            raise self._refusal("make an instance of", cls)
        return self._blank(self._run_listed(cls.__new__, cls, *arguments))

    def _refusal(self, action: str, value: object) -> FileError:
        name = value.name if isinstance(value, _Global) else getattr(value, "__qualname__", "data")
        return FileError(f"refuses to {action} {name} for {self._file}")

    def build(self, instance: Any, state: Any) -> None:
        if type(instance) is not OrderedDict and self._blanks.pop(id(instance), None) is None:
            raise TypeError(f"it sets the state of a {type(instance).__name__}")
        if isinstance(instance, _NumPyDType):
            instance.storage = instance.storage.newbyteorder(">" if state[1] == ">" else "<")
        elif type(instance) is np.ndarray:
            _, shape, dtype, is_fortran, data = state
            storage, shape = self._numpy_storage(dtype), tuple(self._size(shape))
            if math.prod(shape[:64]) * storage.itemsize != len(self._paid(data, bytes)):
                raise ValueError("a NumPy array's bytes do not fit its shape")
            checked: Any = 1, shape, storage, is_fortran is True, data  # Its stub is wrong.
            instance.__setstate__(checked)
        elif hasattr(type(instance), "__setstate__"):
            self.charge(len(state) if isinstance(state, dict | list | tuple) else 0)
            if allowed.is_module(type(instance)) and isinstance(state, dict):
                _set_attributes(object.__new__(type(instance)), state, self)  # For its checks.
            self._run_listed(type(instance).__setstate__, instance, state)
        else:
            if isinstance(state, tuple):
                self._loader.fill_all()  # It would not find the tensors in slots.
            _set_attributes(instance, state, self)

    def _mapping(self, target: object, items: Any) -> object:
        pairs = self._paid(list(items.items()) if isinstance(items, dict) else items or [], list)
        if not all(type(pair) in (tuple, list) for pair in pairs):
            raise TypeError("a dict is made of something other than pairs")
        return self.set_items(target, pairs)

    def _defaultdict(self, factory: object = None) -> object:
        if isinstance(factory, _Global) and factory.name in _FACTORIES:
            return defaultdict(_FACTORIES[factory.name])
        if factory is not None:
            raise self._refusal("make a defaultdict of", factory)
        return defaultdict()

    def _size(self, lengths: Any) -> Size:
        if not all(type(length) is int for length in self._paid(lengths, tuple)):
            raise TypeError("a shape holds more than integers")
        return Size(lengths)

    def _device(self, kind: object, index: object = None) -> Device | str:
        if not (index is None or type(index) is int):
            raise TypeError("a device's index is no integer")
        name = self._paid(kind, str) + ("" if index is None else f":{index}")
        try:
            return Device(name)
        except DeviceError:
            return str(name)  # Such as "mps" among a run's settings.

    def _path(self, *parts: Any) -> Path:
        if sum(len(self._paid(part, str)) for part in parts) > _LONGEST_PATH:
            raise ValueError(f"a path has over {_LONGEST_PATH} characters")
        return Path(*parts)

    def _numpy_storage(self, dtype: object) -> np.dtype[Any]:
        if not isinstance(dtype, _NumPyDType):
            raise TypeError("a NumPy value lacks its dtype")
        return dtype.storage

    def _numpy_scalar(self, dtype: object, data: object) -> object:
        return np.frombuffer(self._paid(data, bytes), self._numpy_storage(dtype), 1)[0]

    def _promise(self, view: View, cls: Any, requires_grad: object) -> object:
        if type(requires_grad) is not bool or (requires_grad and view.dtype._category < 2):
            raise ValueError(f"a tensor of {view.dtype._name} is said to require grad")
        tensor = self._loader.promise(view.make, cls, requires_grad)
        self._views[id(tensor)] = view, requires_grad, tensor
        return tensor

    def _tensor_v2(self, storage: Any, *rest: Any) -> object:
        offset, shape, strides, requires_grad, hooks, *bits = (
            (*rest, False, None) if len(rest) == 3 else rest
        )
        dtype = storage.dtype if isinstance(storage, Storage) else None
        return self._tensor_v3(storage, offset, shape, strides, requires_grad, hooks, dtype, *bits)

    def _tensor_v3(
        self,
        storage: Any,
        offset: Any,
        shape: Any,
        strides: Any,
        requires_grad: object,
        hooks: object,
        dtype: Any,
        bits: Any = None,
    ) -> object:
        if isinstance(dtype, _Global):
            return Unloadable(
                f"has no dtype for the {dtype.name} in {self._file}; load the rest with names="
            )
        is_conj, is_neg = (dict.get(bits or {}, bit) is True for bit in ("conj", "neg"))
        view = View(storage, dtype, offset, shape, strides, is_conj, is_neg)
        view.check()
        return self._promise(view, Tensor, requires_grad)

    def _recast(self, data: object, cls: object, requires_grad: object, state: object) -> object:
        if type(data) is Unloadable:
            return data
        if id(data) not in self._views:
            raise TypeError(f"it has a {type(data).__name__} in place of a tensor")
        view, did_require, _ = self._views[id(data)]
        tensor = self._promise(view, cls, did_require if requires_grad is None else requires_grad)
        _set_attributes(tensor, state, self)
        return tensor

    def _parameter(
        self, data: object, requires_grad: object, hooks: object, state: object = None
    ) -> object:
        return self._recast(data, import_module("tensorkit.nn").Parameter, requires_grad, state)

    def _subclass(self, function: object, cls: object, arguments: object, state: object) -> object:
        if isinstance(cls, _Global) and cls.name == "torch.Tensor":
            cls = Tensor
        elif isinstance(cls, _Global) and cls.name == "torch.nn.parameter.Parameter":
            cls = import_module("tensorkit.nn").Parameter
        if not (isinstance(cls, type) and issubclass(cls, Tensor)):
            raise self._refusal("make a tensor of", cls)
        if not (isinstance(function, _Global) and function.name.startswith("torch._utils.")):
            raise self._refusal("make a tensor with", function)
        return self._recast(self.call(function, self._paid(arguments, tuple)), cls, None, state)


def storage_dtype(value: object) -> d.DType:
    """The dtype of the storage class that a pickle named."""
    if not (isinstance(value, _Global) and value.name in _STORAGES):
        raise TypeError("a storage lacks its class")
    return _STORAGES[value.name]

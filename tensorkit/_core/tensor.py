"""The tensor: its storage, and Python's own protocols. Every op is declared under `_ops`."""

from __future__ import annotations

from builtins import type as _Class  # `Tensor.type` hides the name within the class.
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray
from typing_extensions import TypeVar

from tensorkit._backends import dlpack
from tensorkit._backends.arrays import WIDENED, Array, dtype_of, on_host, upcast_half
from tensorkit._backends.cuda import runtime as cuda
from tensorkit._backends.dask.chunked import DaskArray
from tensorkit._backends.devices import CPU, Device, DeviceLike
from tensorkit._backends.layout import overlap, read_only
from tensorkit._backends.ownership import share
from tensorkit._backends.placement import device_of, to_device, working_on
from tensorkit._core.flags import (
    BATCHED,
    DUAL,
    JAGGED,
    ON_DASK,
    ON_GPU,
    RECORDING,
    TRACKED,
    grad_mode,
    state,
)
from tensorkit._core.graph import (
    RemovableHandle,
    has_own_source,
    is_leaf,
    renew_leaf,
)
from tensorkit._core.layouts import Layout, jagged, strided
from tensorkit._core.methods import TensorOf
from tensorkit._core.pickling import Copyable
from tensorkit._core.printing import describe
from tensorkit._core.record import (
    NO_SPEC,
    Version,
    add_view,
    dense_array,
    history_of,
    key_for,
    leave_base,
    mirror_of,
    observers_of,
    readable,
    take_over,
    values_of,
    version_of,
    views_of,
    writable,
)
from tensorkit._core.size import Size
from tensorkit._core.storage import Storage
from tensorkit._core.tangents import check_no_tangent, copy_tangents, tangents_of
from tensorkit._dtypes.classes import BY_INDEX, AnyDType, DType, Exact, Int64, WideUnsigned, float32
from tensorkit._errors import (
    ArgumentTypeError,
    ArgumentValueError,
    DTypeError,
    GradientError,
    NotOnDaskError,
    TensorkitError,
    TransformError,
    with_subject,
)

D = TypeVar("D", bound=DType, default=Any)
E = TypeVar("E", bound=DType)
# The same two, for what takes storage dtypes too.
AnyD = TypeVar("AnyD", bound=AnyDType, default=Any)
AnyE = TypeVar("AnyE", bound=AnyDType)
_Subclass = TypeVar("_Subclass", bound="Tensor[Any]")
_ARRAY_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
# The keys of the tensors whose array gives its element as a Python number.
_PLAIN_ELEMENTS = frozenset([index for index, dtype in BY_INDEX.items() if dtype not in WIDENED])


class _Packed(Protocol):
    """What `jagged.py`, which stands on this module, puts in the place of a tensor's array."""

    values: Tensor[Any]
    rows: Any

    def tensor(self) -> Tensor[Any]: ...
    def holding(self, values: Tensor[Any]) -> Tensor[Any]: ...
    def describe(self) -> str: ...


class Tensor(TensorOf[AnyD], Copyable, Storage):
    """An n-dimensional array whose dtype is part of its type, as in ``Tensor[Float32]``.

    Make one with :func:`tensor`, :func:`from_numpy` or a function such as :func:`zeros`. It takes
    attributes of any name. Calling a subclass with a tensor is :func:`Tensor.as_subclass`.
    With data or sizes, ``Tensor(...)`` is :func:`FloatTensor`, though checkers refuse it.

    >>> tk.tensor([[1, 2], [3, 4]]) * 0.5
    tensor([[0.5, 1.0],
            [1.5, 2.0]], dtype=float32)
    """

    __slots__ = ()

    # NumPy's operators then defer to ours, so that its promotion rules never apply to them.
    __array_priority__: ClassVar[float] = 1000

    if TYPE_CHECKING:  # Checkers refuse the other forms, as `Tensor[Int64]([1])` is float32.

        def __new__(cls, data: Tensor[AnyD], /, *args: Any, **kwargs: Any) -> Self: ...
    else:

        def __new__(cls, /, *args, **kwargs):
            if args and isinstance(args[0], Tensor) and (cls is not Tensor or len(args) == 1):
                return args[0].as_subclass(cls)
            if cls.__init__ is not Tensor.__init__:  # Checkers would go by that one.
                raise ArgumentTypeError(
                    "is a type; give it a tensor as its first argument", cls.__name__
                )
            try:
                made = new_tensor(np.empty(0, np.float32), float32._index).new(*args, **kwargs)
            except TensorkitError as error:
                raise with_subject(error, cls.__name__) from None
            return made if cls is Tensor else Tensor._make_subclass(cls, made)

        def __init__(self, /, *args, **kwargs):
            pass

    def as_subclass(self, cls: _Class[_Subclass]) -> _Subclass:
        """An instance of ``cls`` that shares its memory, and through which gradients flow.

        Ops take it like any tensor, and their results are plain tensors.

        :param cls: ``Tensor`` or a subclass. Its constructor is not called.

        >>> class Weight(tk.Tensor): ...
        >>> isinstance(tk.ones(2).as_subclass(Weight), Weight)
        True
        """
        if not (isinstance(cls, type) and issubclass(cls, Tensor)):
            raise ArgumentTypeError(f"needs a subclass of Tensor, got {cls!r}", "as_subclass")
        alias = self._packed().tensor() if self._key & JAGGED else Tensor.__getitem__(self, ...)
        readable(alias)
        instance = object.__new__(cls)
        take_over(instance, alias)
        return instance

    @staticmethod
    def _make_subclass(
        cls: _Class[_Subclass], data: Tensor[Any], require_grad: bool = False
    ) -> _Subclass:
        """A leaf of a subclass over the memory of `data`. PyTorch's programs use this name."""
        leaf = Tensor.detach(data).as_subclass(cls)
        leave_base(leaf)
        leaf.requires_grad = require_grad
        return leaf

    @property
    def dtype(self) -> AnyD:
        """The dtype of the elements.

        >>> tk.zeros(2, 3).dtype
        tensorkit.float32
        """
        dtype: Any = BY_INDEX[self._key % ON_GPU]  # The key is what `AnyD` stands for.
        return dtype  # type: ignore[no-any-return]

    @property
    def device(self) -> Device:
        """Where the elements are stored.

        >>> tk.zeros(2, 3).device
        device(type='cpu')
        """
        return device_of(self._data) if self._key & ON_GPU else CPU

    @property
    def shape(self) -> Size:
        """The length of each dimension.

        >>> tk.zeros(2, 3).shape
        tensorkit.Size([2, 3])
        """
        spec = self._spec
        return spec.shape if spec else Size(self._data.shape)

    @property
    def ndim(self) -> int:
        """The number of dimensions.

        >>> tk.zeros(2, 3).ndim
        2
        """
        return self._data.ndim

    @property
    def is_cuda(self) -> bool:
        """Whether the elements are on a GPU.

        >>> tk.zeros(2, 3).is_cuda
        False
        """
        return bool(self._key & ON_GPU)

    @property
    def requires_grad(self) -> bool:
        """Whether ops on it are recorded for gradients. It can be set on a leaf.

        >>> (tk.ones(2, requires_grad=True) * 2).requires_grad
        True
        """
        if self._key & JAGGED:
            return self._packed().values.requires_grad
        return bool((history_of(self).physical if self._key & BATCHED else self)._key & TRACKED)

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        untyped: Tensor[Any] = self
        untyped.requires_grad_(wanted)

    @property
    def grad(self) -> Tensor[AnyD] | None:
        """The sum of the gradients that :func:`backward` has found for it. It can be set.

        >>> tk.ones(2, requires_grad=True).grad is None
        True
        """
        if self._key & JAGGED:
            grad = self._packed().values.grad
            return None if grad is None else self._packed().holding(grad)
        if state.mode & RECORDING:
            state.tape.note_grad(self, reads=True, sets=False)
        return None if self._history is None else self._history.grad

    @grad.setter
    def grad(self, grad: Tensor[AnyD] | None) -> None:
        if state.mode & RECORDING:
            state.tape.note_grad(self, reads=False, sets=True)
        if grad is None and not self._key & JAGGED:
            history_of(self).grad = None
            return

        def facts(x: object) -> str:
            if not isinstance(x, Tensor) or x._key & BATCHED:
                return type(x).__name__
            return f"{x.dtype._name} of shape {tuple(x.shape)} on {x.device}"

        if grad is not None and (grad is self or facts(grad) != facts(self)):
            raise GradientError(f"must be None or another {facts(self)}, got {facts(grad)}", "grad")
        if not self._key & JAGGED:
            history_of(self).grad = grad
        elif grad is None or grad.shape == self.shape:
            self._packed().values.grad = None if grad is None else grad._packed().values
        else:
            raise GradientError("must have rows of the same lengths as the tensor", "grad")

    @property
    def data(self) -> Tensor[AnyD]:
        """Its elements outside the graph, where a write goes unnoticed by any backward pass.

        Setting it gives this very tensor the memory of another, which may differ in shape and
        device. Prefer :func:`detach` and :func:`no_grad`, with which a harmful write is an error.

        >>> w = tk.ones(2, requires_grad=True)
        >>> w.data -= 0.5
        >>> w
        tensor([0.5, 0.5], dtype=float32, requires_grad=True)
        """
        if self._key & (JAGGED | BATCHED | DUAL | ON_DASK):
            untyped: Tensor[Any] = self
            return untyped.detach()
        alias = new_tensor(readable(self).view(), self._key & ~TRACKED, [0, observers_of(self)])
        if state.mode & RECORDING:
            state.tape.note_alias(alias._data, self)
        if (mirror := mirror_of(self)) is not None:
            history_of(alias).mirror = mirror
        return alias

    @data.setter
    def data(self, data: Tensor[AnyD]) -> None:
        if not isinstance(data, Tensor):
            raise ArgumentTypeError(f"must be a tensor, got {type(data).__name__}", "data")
        if (self._key | data._key) & (JAGGED | BATCHED | DUAL):
            raise TransformError("cannot be set with a jagged tensor, or under vmap or jvp", "data")
        set_memory(self, data)

    @property
    def layout(self) -> Layout:
        """``tk.jagged`` if its rows may differ in length, and otherwise ``tk.strided``.

        >>> tk.ones(2).layout
        tensorkit.strided
        """
        return jagged if self._key & JAGGED else strided

    def _packed(self, caller: str = "") -> _Packed:
        if not self._key & JAGGED:
            raise ArgumentTypeError("needs a jagged tensor, got a dense one", caller)
        packed: Any = self._data  # It stands in the array's place.
        return packed  # type: ignore[no-any-return]

    def values(self) -> Tensor[AnyD]:
        """A view of a jagged tensor's rows, joined along the ragged dimension.

        >>> tk.nested.nested_tensor([[1, 2], [3]]).values()
        tensor([1, 2, 3], dtype=int64)
        """
        return self._packed("values").values[...]

    def offsets(self) -> Tensor[Int64]:
        """Where each row of a jagged tensor starts among its values, and where the last one ends.

        >>> tk.nested.nested_tensor([[1, 2], [3]]).offsets()
        tensor([0, 2, 3], dtype=int64)
        """
        return wrap(to_device(self._packed("offsets").rows.offsets.copy(), self.device))

    if TYPE_CHECKING:
        # `_api/build.py` takes these from the layers above, as it does the ops.
        def register_hook(
            self, hook: Callable[[Tensor[AnyD]], Tensor[AnyD] | None]
        ) -> RemovableHandle:
            """Have each backward pass call ``hook`` with this tensor's gradient."""

        def to_padded_tensor(
            self, padding: float, output_size: Sequence[int] | None = None
        ) -> Tensor[AnyD]:
            """A dense copy of a jagged tensor, with its shorter rows padded."""

        def pin_memory(self) -> Tensor[AnyD]:
            """A CPU tensor in page-locked memory, which a GPU reads more quickly."""

        def new(self, *args: Any, device: DeviceLike | None = None) -> Tensor[AnyD]:
            """A tensor of this dtype and device, from sizes or from data."""

        @overload
        def type(self, dtype: None = None) -> str: ...
        @overload
        def type(self, dtype: E, non_blocking: bool = False) -> Tensor[E]: ...
        @overload
        def type(self, dtype: _Class[Tensor[E]], non_blocking: bool = False) -> Tensor[E]: ...
        @overload
        def type(self, dtype: str, non_blocking: bool = False) -> Tensor[DType]: ...
        def type(self, dtype: object = None, non_blocking: bool = False) -> object:
            """The tensor in another dtype, or with no argument PyTorch's name for its own."""

        def to_dask(self) -> DaskArray:
            """Its elements as a ``dask.array.Array``."""

        def compute(self, **options: object) -> Tensor[AnyD]:
            """Run the tasks behind a Dask tensor, and bring all of it into this process."""

        def persist(self, **options: object) -> Tensor[AnyD]:
            """Run the tasks behind a Dask tensor, and leave its blocks with the workers."""

    def is_pinned(self) -> bool:
        """Whether the elements are in memory from :func:`Tensor.pin_memory`.

        >>> tk.ones(2).is_pinned()
        False
        """
        return cuda.is_pinned((self._packed().values if self._key & JAGGED else self)._data)

    def __repr__(self) -> str:
        if self._key & JAGGED:
            return self._packed().describe()
        if self._key & BATCHED:
            return f"tensor(<one of a batch>, size={self._data.shape}, dtype={self.dtype._name})"
        if state.mode & RECORDING:
            state.tape.note_read(self._data)
        text = describe(readable(self), self.dtype, self.device)
        return f"{text[:-1]}, requires_grad=True)" if self._key & TRACKED else text

    def __format__(self, specification: str) -> str:
        if self.ndim == 0:
            return format(only_element(self), specification)
        if specification:
            raise ArgumentTypeError(f"needs a 0-dim tensor, got shape {self._data.shape}", "format")
        return repr(self)

    def __hash__(self) -> int:
        return id(self)

    def __len__(self) -> int:
        if self.ndim == 0:
            raise ArgumentTypeError("needs at least one dimension, got a 0-dim tensor", "len")
        return int(self._data.shape[0])

    def __iter__(self) -> Iterator[Tensor[AnyD]]:
        if self.ndim == 0:
            raise ArgumentTypeError("needs at least one dimension, got a 0-dim tensor", "iteration")
        if self._key & (TRACKED | BATCHED | DUAL):  # One node serves every row.
            return iter(Tensor.unbind(self))
        return (Tensor.__getitem__(self, row) for row in range(self._data.shape[0]))

    def __contains__(self, value: complex | Tensor[Any]) -> bool:
        untyped: Tensor[Any] = self
        return bool(untyped.eq(value).any())

    def __bool__(self) -> bool:
        outcome = bool(_element(self, "bool"))
        if state.tape is not None:
            state.tape.note_truth(self._data, outcome)
        return outcome

    def __int__(self) -> int:
        return int(self._real_element("int"))

    def __float__(self) -> float:
        return float(self._real_element("float"))

    def __complex__(self) -> complex:
        return complex(only_element(self, "complex"))

    def __index__(self) -> int:
        if not isinstance(self.dtype, Exact | WideUnsigned) or self._data.size != 1:
            raise ArgumentTypeError(
                f"must be an integer tensor of one element, got {self.dtype._name} of shape "
                f"{self._data.shape}",
                "an index",
            )
        if self._key & ON_DASK:
            raise NotOnDaskError("cannot use a Dask tensor as an int; call .item() first")
        return int(self)

    def _real_element(self, caller: str) -> float:
        value = only_element(self, caller)
        if value.imag:
            raise DTypeError(f"needs a real value, got {value}; take .real or .abs()", caller)
        return value.real

    # With `Any` for the dtype, checkers would accept `array + tensor`, which raises.
    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[np.generic]:
        if self.is_cuda:
            raise ArgumentTypeError(f"cannot read {self.device}; call .cpu() first", "NumPy")
        return np.array(shared_array(self, "NumPy").view(), dtype, copy=copy)

    def __array_wrap__(self, array: NDArray[Any], context: Any = None, scalar: bool = False) -> Any:
        """What one of NumPy's ufuncs returns for a tensor: a tensor, if it has the dtype."""
        operands = context[1] if context else (self,)
        if grad_mode.enabled and any(isinstance(x, Tensor) and x.requires_grad for x in operands):
            raise GradientError("would lose a gradient; use tensor ops, or detach()", "NumPy")
        if dtype_of(array.dtype) is None or not array.dtype.isnative:
            return array
        return wrap(share(array.view(np.ndarray)))

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:  # A capsule, which has no type before Python 3.13.
        with working_on(self.device):
            return dlpack.to_dlpack(
                shared_array(self, "DLPack"), stream, max_version, dl_device, copy
            )

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *_ARRAY_API_VERSIONS):
            complaint = f"knows the versions {', '.join(_ARRAY_API_VERSIONS)}, got {api_version!r}"
            raise ArgumentValueError(complaint, "the array API")
        return import_module("tensorkit.array_api")  # It stands on every layer.

    def to_device(self, device: DeviceLike, /, *, stream: None = None) -> Tensor[AnyD]:
        """The array API's spelling of :func:`to` for a device.

        >>> tk.ones(1).to_device("cpu")
        tensor([1.], dtype=float32)
        """
        if stream is not None:
            raise ArgumentValueError("copies on the current stream, so takes no other", "to_device")
        return self.to(device)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.device_of(values_of(self, "DLPack"))

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        if not self.is_cuda:
            raise AttributeError("only a tensor on a GPU has __cuda_array_interface__")
        return cuda.interface_of(shared_array(self, "CUDA"))


Tensor.__module__ = "tensorkit"


def new_tensor(array: Array, key: int, version: Version | None = None) -> Tensor[Any]:
    """The constructor. Plans set the same `FIELDS` in line."""
    tensor: Tensor[Any] = object.__new__(Tensor)
    tensor._data, tensor._key, tensor._spec, tensor._version = array, key, NO_SPEC, version
    tensor._base = tensor._edge = tensor._history = None
    return tensor


def wrap(array: Array) -> Tensor[Any]:
    """A tensor that stores `array`, whose dtype must be one of ours in native byte order."""
    dtype = dtype_of(array.dtype)
    if dtype is not None and array.__class__ is np.ndarray:
        return new_tensor(array, dtype._index)
    return new_tensor(np.asarray(array) if on_host(array) else array, key_for(array))


def hand_over_views(base: Tensor[Any]) -> None:
    """Let a twin take the place of a base that is about to get another array."""
    if views := views_of(base):
        twin = new_tensor(base._data, base._key & ~DUAL, base._version)
        if base._key & DUAL:
            copy_tangents(twin, tangents_of(base))
        twin._edge, history = base._edge, history_of(twin)
        history.mirror, history.has_leaf_view = mirror_of(base), history_of(base).has_leaf_view
        history_of(base).views = None
        for view in views:
            view._base = twin
            add_view(view)


def set_memory(tensor: Tensor[Any], source: Tensor[Any]) -> None:
    """Give `tensor` the array of `source`, and leave it where it is in the graph."""
    old, array = writable(tensor), readable(source)
    key, history = source._key & ~TRACKED, history_of(tensor)
    fits = key == tensor._key & ~TRACKED and array.shape == old.shape
    if fits and observers_of(source) is observers_of(tensor) and overlap(array, old) == "same":
        return  # As at the end of `x.data += 1`.
    was_tracked = tensor._key & TRACKED
    if was_tracked and (source.dtype._category < 2 or not (fits or is_leaf(tensor))):
        wanted = "floating or complex" if is_leaf(tensor) else "of the same dtype, shape and device"
        raise GradientError(f"must be {wanted} for this tensor, which requires grad", "data")
    if was_tracked and tensor._edge is None:
        raise GradientError("cannot be set on a view whose base has since been written to", "data")
    if state.mode & RECORDING:
        state.tape.give_up("it gives a tensor other memory, as by setting .data")
    hand_over_views(tensor)
    if tensor._base is not None:
        leave_base(tensor)
    tensor._version, history.mirror = version_of(source), mirror_of(source)
    tensor._data, tensor._key, tensor._spec = (
        array if key & ON_DASK else array.view(),
        key | was_tracked,
        NO_SPEC,
    )
    if not fits:
        renew_leaf(tensor)


def shared_array(tensor: Tensor[Any], caller: str = "") -> Array:
    """The array, for code that may write to it unseen."""
    # The output of PyTorch's model, or a result of `dask.compute`, can be read as it is.
    if tensor._key & TRACKED and grad_mode.enabled and has_own_source(tensor):
        raise GradientError(
            "cannot share a tensor that requires grad; call .detach() first", caller
        )
    check_no_tangent(tensor, caller)
    values_of(tensor, caller)
    array = writable(tensor)
    # Such a write would never reach the tensor that this is the conjugate of.
    return read_only(array) if mirror_of(tensor) else share(array)


def only_element(tensor: Tensor[Any], caller: str = "") -> complex:
    """The one element, as a Python bool, int, float or complex."""
    if state.tape is not None:
        state.tape.note_read(tensor._data)
    return _element(tensor, caller)


def _element(tensor: Tensor[Any], caller: str) -> complex:
    array = tensor._data
    if array.size == 1 and tensor._key & ~TRACKED in _PLAIN_ELEMENTS:
        return array.item()  # type: ignore[no-any-return]
    if array.size != 1:
        raise ArgumentValueError(
            f"needs a tensor of one element, got shape {tensor._data.shape}", caller
        )
    if tensor._key & ON_DASK:
        tensor = wrap(readable(tensor)).compute()
    value: complex = upcast_half(to_device(dense_array(tensor, caller), CPU)).item()
    return value

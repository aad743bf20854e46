"""The tensor: its storage, and Python's own protocols. Every op is declared under `_ops`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar, NoReturn, final

import numpy as np
from numpy.typing import DTypeLike, NDArray
from typing_extensions import TypeVar

from tensorkit._backends import dlpack
from tensorkit._backends.arrays import Array, dtype_of, on_host, widened
from tensorkit._backends.devices import CPU, Device
from tensorkit._backends.placement import device_of, moved, resolve_device, working_on
from tensorkit._core.methods import TensorMethods
from tensorkit._core.printing import describe
from tensorkit._core.size import Size
from tensorkit._dtypes.classes import ALL, DType, Exact
from tensorkit._errors import ArgumentTypeError, ArgumentValueError, DTypeError

D = TypeVar("D", bound=DType, default=Any)
E = TypeVar("E", bound=DType)

# A tensor's key is its dtype's index plus flags. Each op keeps a table of ready-made plans for
# small tensors, indexed by key. A flagged key is never in it, so such tensors take the full path.
ON_GPU = 16
KEYS = 32


@final
class Tensor(TensorMethods[D]):
    """An n-dimensional array whose dtype is part of its type, as in ``Tensor[Float32]``.

    Make one with :func:`tensor`, :func:`from_numpy` or a function such as :func:`zeros`.

    >>> tk.tensor([[1, 2], [3, 4]]) * 0.5
    tensor([[0.5, 1.0],
            [1.5, 2.0]], dtype=float32)
    """

    __slots__ = ("__weakref__", "_data", "_key")
    _data: Array
    _key: int

    # Makes NumPy's operators defer to ours, so that its promotion rules never apply.
    __array_ufunc__: ClassVar[None] = None

    def __init__(self, *unused: NoReturn) -> None:
        raise ArgumentTypeError("is a type; make a tensor with tk.tensor or tk.empty", "Tensor")

    @property
    def dtype(self) -> D:
        """The dtype of the elements.

        >>> tk.zeros(2, 3).dtype
        tensorkit.float32
        """
        dtype: Any = ALL[self._key % ON_GPU]  # The key is what `D` stands for.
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
        return Size(self._data.shape)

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

    def __repr__(self) -> str:
        return describe(self._data, self.dtype, self.device)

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

    def __iter__(self) -> Iterator[Tensor[D]]:
        if self.ndim == 0:
            raise ArgumentTypeError("needs at least one dimension, got a 0-dim tensor", "iteration")
        return (self[position] for position in range(len(self)))

    def __contains__(self, value: complex | Tensor[Any]) -> bool:
        untyped: Tensor[Any] = self
        return bool(untyped.eq(value).any())

    def __bool__(self) -> bool:
        return bool(only_element(self, "bool"))

    def __int__(self) -> int:
        return int(self._real_element("int"))

    def __float__(self) -> float:
        return float(self._real_element("float"))

    def __complex__(self) -> complex:
        return complex(only_element(self, "complex"))

    def __index__(self) -> int:
        if not isinstance(self.dtype, Exact) or self._data.size != 1:
            raise ArgumentTypeError(
                f"must be an integer tensor of one element, got {self.dtype._name} of shape "
                f"{self._data.shape}",
                "an index",
            )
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
        return np.array(self._data.view(), dtype, copy=copy)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:  # A capsule, which has no type before Python 3.13.
        with working_on(self.device):
            return dlpack.exported(
                self._data, stream=stream, max_version=max_version, dl_device=dl_device, copy=copy
            )

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.device_of(self._data)

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        # On the CPU this raises AttributeError, which is how consumers tell.
        return dict(getattr(self._data, "__cuda_array_interface__"))  # noqa: B009

    def __getstate__(self) -> tuple[Array, str]:
        return moved(self._data, CPU), str(self.device)

    def __setstate__(self, state: tuple[Array, str]) -> None:
        array, device = state
        array = array if array.flags.writeable else array.copy()  # Protocol 5 keeps it read-only.
        restored = wrap(moved(array, resolve_device(device)))
        self._data, self._key = restored._data, restored._key


Tensor.__module__ = "tensorkit"


def wrap(array: Array) -> Tensor[Any]:
    """A tensor that stores `array`, whose dtype must be one of ours in native byte order."""
    dtype = dtype_of(array.dtype)
    assert dtype is not None, array.dtype
    tensor: Tensor[Any] = object.__new__(Tensor)
    if array.__class__ is np.ndarray:
        tensor._data, tensor._key = array, dtype._index
    elif on_host(array):
        tensor._data, tensor._key = np.asarray(array), dtype._index
    else:
        tensor._data, tensor._key = array, dtype._index + ON_GPU
    return tensor


def only_element(tensor: Tensor[Any], caller: str = "") -> complex:
    """The one element, as a Python bool, int, float or complex."""
    if tensor._data.size != 1:
        raise ArgumentValueError(
            f"needs a tensor of one element, got shape {tensor._data.shape}", caller
        )
    value: complex = widened(moved(tensor._data, CPU)).item()
    return value

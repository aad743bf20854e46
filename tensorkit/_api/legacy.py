"""PyTorch's oldest ways to make a tensor: `FloatTensor` and its kin, `new` and `type`."""

from __future__ import annotations

import builtins
from typing import Any, ClassVar, TypeVar

import numpy as np

from tensorkit._backends.devices import DeviceLike
from tensorkit._core.foreign import from_torch
from tensorkit._core.size import Size
from tensorkit._core.tensor import D, Tensor
from tensorkit._dispatch.parameters import as_dtype, as_ints
from tensorkit._dtypes import classes as d
from tensorkit._errors import (
    ArgumentTypeError,
    ArgumentValueError,
    DTypeError,
    TensorkitError,
    with_subject,
)
from tensorkit._ops.creation.factories import as_tensor, empty

_Kind = TypeVar("_Kind", bound=type)
_WORDS: dict[d.DType, str] = {
    d.bool_: "Bool", d.uint8: "Byte", d.int8: "Char", d.int16: "Short", d.int32: "Int",
    d.int64: "Long", d.float16: "Half", d.bfloat16: "BFloat16", d.float32: "Float",
    d.float64: "Double", d.complex32: "ComplexHalf", d.complex64: "ComplexFloat",
    d.complex128: "ComplexDouble",
}  # fmt: skip


def _name_of(dtype: d.DType, is_cuda: bool) -> str:
    word = _WORDS.get(dtype) or dtype._name.capitalize().replace("Ui", "UI")
    return f"torch.{'cuda.' * is_cuda}{word}Tensor"


def _construct(
    dtype: d.DType, place: DeviceLike, args: tuple[Any, ...], keywords: dict[str, Any]
) -> Tensor[Any]:
    """Ints and a `Size` are sizes, and anything else is data."""
    options = dict(keywords)
    place = options.pop("device", None) or place
    if "size" in options and not args:
        args = (Size(options.pop("size")),)
    elif "data" in options and not args:
        args = (options.pop("data"),)
    if options:
        cure = "; use tk.tensor" * bool(options.keys() & {"dtype", "requires_grad"})
        raise ArgumentTypeError(f"does not take {next(iter(options))}={cure}")
    first = from_torch(args[0]) if args else 0
    if len(args) > 1 or isinstance(first, int | np.integer | Size):
        sizes = args if len(args) > 1 else first if isinstance(first, Size) else (first,)
        return empty(as_ints("a size", sizes), dtype=dtype, device=place)
    if isinstance(first, Tensor):
        if first.dtype is not dtype:
            raise DTypeError(
                f"needs {dtype._name}, got a tensor of {first.dtype._name}; convert it with .to()"
            )
        return first.to(place).as_subclass(Tensor)
    if isinstance(first, float | complex | np.generic):
        raise ArgumentTypeError(f"needs sizes or a sequence, got {first!r}; use tk.tensor")
    return as_tensor(first, dtype, place)


def new(self: Tensor[D], *args: Any, **keywords: Any) -> Tensor[D]:
    """As :func:`new_empty` for ints or a ``Size``, and as :func:`new_tensor` for data.

    >>> tk.tensor([1]).new([2.5, 3.5])
    tensor([2, 3], dtype=int64)
    """
    try:
        return _construct(self.dtype, self.device, args, keywords)
    except TensorkitError as error:
        raise with_subject(error, "new") from None


def type_(self: Tensor[Any], dtype: Any = None, non_blocking: bool = False) -> Tensor[Any] | str:
    """The tensor in another dtype, or with no argument PyTorch's name for its own.

    :param dtype: A dtype. A class such as :func:`FloatTensor`, or its name, sets the device too.
    :param non_blocking: It has no effect.

    >>> tk.ones(1).type(tk.LongTensor).type()
    'torch.LongTensor'
    """
    if dtype is None:
        return _name_of(self.dtype, self.is_cuda)
    if dtype is Tensor or isinstance(dtype, _TensorType):
        kind: Any = FloatTensor if dtype is Tensor else dtype
        dtype = _name_of(kind.dtype, kind.is_cuda)
    try:
        if not isinstance(dtype, str):
            return self.to(as_dtype("dtype", dtype))
        is_cuda = dtype.startswith("torch.cuda.")
        for each in d.BY_NAME.values():
            if _name_of(each, is_cuda) == dtype:
                place = self.device if is_cuda == self.is_cuda else "cuda" if is_cuda else "cpu"
                return self.to(place, each)
        raise ArgumentValueError(f'needs a dtype or a name like "torch.FloatTensor", got {dtype!r}')
    except TensorkitError as error:
        raise with_subject(error, "type") from None


class _TensorType(type):
    def __instancecheck__(cls: Any, value: object) -> bool:
        return (
            isinstance(value, Tensor) and value.dtype is cls.dtype and value.is_cuda == cls.is_cuda
        )


class _OfDType(Tensor[D], metaclass=_TensorType):
    """Makes a plain tensor of one dtype, and ``isinstance`` tests for that dtype.

    The classes are ``FloatTensor``, ``DoubleTensor``, ``HalfTensor``, ``BFloat16Tensor``,
    ``LongTensor``, ``IntTensor``, ``ShortTensor``, ``CharTensor``, ``ByteTensor`` and
    ``BoolTensor``, for the CPU. Those of ``tk.cuda`` are for a GPU. Ints or a ``Size`` give a
    tensor of that shape, as :func:`empty` does, and anything else is data, as for
    :func:`as_tensor`. In an annotation, write ``Tensor[Float32]``.

    >>> x = tk.LongTensor([1, 2])
    >>> x, isinstance(x, tk.LongTensor), tk.FloatTensor(2, 3).shape
    (tensor([1, 2], dtype=int64), True, tensorkit.Size([2, 3]))
    """

    is_cuda: ClassVar[builtins.bool] = False  # It is asked of the class.

    def __init_subclass__(cls, dtype: d.DType | None = None) -> None:
        super().__init_subclass__()
        cls.__doc__ = _OfDType.__doc__
        if dtype is not None:
            setattr(cls, "dtype", dtype)  # noqa: B010

    def __new__(cls, *args: Any, **keywords: Any) -> Tensor[D]:  # type: ignore[misc]
        try:
            dtype: Any = cls.dtype
            return _construct(dtype, "cuda" if cls.is_cuda else "cpu", args, keywords)
        except TensorkitError as error:
            raise with_subject(error, cls.__name__) from None


class BoolTensor(_OfDType[d.Bool], dtype=d.bool_): ...


class ByteTensor(_OfDType[d.UInt8], dtype=d.uint8): ...


class CharTensor(_OfDType[d.Int8], dtype=d.int8): ...


class ShortTensor(_OfDType[d.Int16], dtype=d.int16): ...


class IntTensor(_OfDType[d.Int32], dtype=d.int32): ...


class LongTensor(_OfDType[d.Int64], dtype=d.int64): ...


class HalfTensor(_OfDType[d.Float16], dtype=d.float16): ...


class BFloat16Tensor(_OfDType[d.BFloat16], dtype=d.bfloat16): ...


class FloatTensor(_OfDType[d.Float32], dtype=d.float32): ...


class DoubleTensor(_OfDType[d.Float64], dtype=d.float64): ...


def on_gpu(kind: _Kind) -> _Kind:
    """The class of the same name in `tensorkit.cuda`."""
    twin: Any = _TensorType(
        kind.__name__, (kind,), {"is_cuda": True, "__module__": "tensorkit.cuda"}
    )
    return twin  # type: ignore[no-any-return]

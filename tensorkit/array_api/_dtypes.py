"""Questions about dtypes and about the namespace itself."""

from __future__ import annotations

from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import tensorkit as tk
from tensorkit import AnyDType, DType, Tensor
from tensorkit._errors import ArgumentTypeError, ArgumentValueError
from tensorkit.array_api._types import AnyTensor, Device, S, Stored

_Kind: TypeAlias = AnyDType | str | tuple[AnyDType | str, ...]

# The standard's dtypes that have arithmetic here.
_NAMES = (
    "bool", "int8", "int16", "int32", "int64", "uint8", "float32", "float64", "complex64",
    "complex128",
)  # fmt: skip
_GROUPS = {
    "integral": ("signed integer", "unsigned integer"),
    "numeric": ("signed integer", "unsigned integer", "real floating", "complex floating"),
} | {
    kind: (kind,)
    for kind in ("bool", "signed integer", "unsigned integer", "real floating", "complex floating")
}


def _dtype_of(value: object, subject: str) -> Any:
    dtype = value.dtype if isinstance(value, Tensor) else value
    if not isinstance(dtype, DType):
        raise ArgumentTypeError(
            f"needs a tensor or a dtype such as float32, got {value!r}", subject
        )
    return dtype


def _kind_of(dtype: DType) -> str:
    if dtype.is_complex or dtype.is_floating_point:
        return "complex floating" if dtype.is_complex else "real floating"
    if dtype is tk.bool:
        return "bool"
    return "signed integer" if dtype.is_signed else "unsigned integer"


def isdtype(dtype: AnyDType, kind: _Kind) -> bool:
    """Whether a dtype is `kind`: a dtype, a name such as "integral", or any in a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return dtype is kind
    if kind not in _GROUPS:
        raise ArgumentValueError(f"knows the kinds {sorted(_GROUPS)}, got {kind!r}", "isdtype")
    return _kind_of(_dtype_of(dtype, "isdtype")) in _GROUPS[kind]


def astype(x: Stored, dtype: S, /, *, copy: bool = True, device: Device = None) -> Tensor[S]:
    """The tensor in another dtype."""
    return x.to(device, dtype, copy=copy)


def result_type(*arrays_and_dtypes: AnyTensor | DType | complex) -> DType:
    """The dtype that tensors, dtypes and numbers promote to."""
    if not arrays_and_dtypes:
        raise ArgumentValueError("needs at least one tensor or dtype", "result_type")
    # A number yields to any dtype of its kind, so the numbers come last.
    numbers: list[Any] = [x for x in arrays_and_dtypes if not isinstance(x, Tensor | DType)]
    dtypes = [_dtype_of(x, "") for x in arrays_and_dtypes if isinstance(x, Tensor | DType)]
    found: DType = reduce(tk.promote_types, dict.fromkeys(dtypes)) if dtypes else tk.bool
    for number in numbers:
        # The wide unsigned dtypes have no arithmetic, so int64 answers for them.
        stand_in = tk.int64 if _kind_of(found) == "unsigned integer" else found
        promoted: DType = tk.result_type(tk.empty(0, dtype=stand_in), number)
        if promoted is not stand_in:
            found = promoted
    return found


def can_cast(from_: Stored | AnyDType, to: AnyDType, /) -> bool:
    """Whether the first dtype promotes to the second."""
    source, target = _dtype_of(from_, "can_cast"), _dtype_of(to, "can_cast")
    if not any(isinstance(dtype, tk.StorageDType) for dtype in (source, to)):
        return result_type(source, target) is target
    # These never promote, so the question is whether every value fits.
    if isdtype(source, "integral") and isdtype(to, "integral"):
        return iinfo(to).min <= iinfo(source).min and iinfo(source).max <= iinfo(to).max
    return source is to


class FloatLimits(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerLimits(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: Stored | AnyDType, /) -> FloatLimits:
    """The limits of a floating dtype, or of a complex dtype's parts."""
    own = tk.finfo(_dtype_of(type, "finfo"))
    return FloatLimits(own.bits, own.eps, own.max, own.min, own.tiny, getattr(tk, own.dtype))


def iinfo(type: Stored | AnyDType, /) -> IntegerLimits:
    """The limits of an integer dtype."""
    own = tk.iinfo(dtype := _dtype_of(type, "iinfo"))
    return IntegerLimits(own.bits, own.max, own.min, dtype)


class __array_namespace_info__:
    """The namespace's capabilities, devices and dtypes."""

    def capabilities(self) -> dict[str, bool | int]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> tk.device:
        return tk.get_default_device()

    def devices(self) -> tuple[tk.device, ...]:
        gpus = [tk.device("cuda", index) for index in range(tk.cuda.device_count())]
        return (tk.device("cpu"), *gpus)

    def default_dtypes(self, *, device: Device = None) -> dict[str, DType]:
        return {
            "real floating": tk.float32,
            "complex floating": tk.complex64,
            "integral": tk.int64,
            "indexing": tk.int64,
        }

    def dtypes(self, *, device: Device = None, kind: _Kind | None = None) -> dict[str, DType]:
        every: dict[str, DType] = {name: getattr(tk, name) for name in _NAMES}
        return {name: x for name, x in every.items() if kind is None or isdtype(x, kind)}

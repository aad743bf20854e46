"""The dtypes. Each is a final class with one value, so that types can name it."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Generic, Self, TypeVar, final

from tensorkit._errors import ArgumentTypeError

_Contravariant = TypeVar("_Contravariant", contravariant=True)


class AnyOf(Generic[_Contravariant]):
    """To a checker, a set of dtypes: ``AnyOf[A | B]`` is an ``AnyOf[A]``."""


class AnyDType:
    """Any dtype at all: a `DType`, or a `StorageDType`, which has no arithmetic."""

    __slots__ = ()

    _name: ClassVar[str]
    _index: ClassVar[int]
    # Python's own tower: 0 for bool, 1 for integers, 2 for floating and 3 for complex.
    _category: ClassVar[int]
    itemsize: ClassVar[int]
    is_signed: ClassVar[bool] = True
    is_floating_point: ClassVar[bool] = False
    is_complex: ClassVar[bool] = False

    def __new__(cls) -> Self:
        if not hasattr(cls, "_name"):
            raise ArgumentTypeError("is a family of dtypes, not a dtype", cls.__name__)
        value = _VALUES.setdefault(cls, super().__new__(cls))
        assert isinstance(value, cls)
        return value

    def __repr__(self) -> str:
        return f"tensorkit.{self._name}"

    def __reduce__(self) -> str:
        return self._name


_VALUES: dict[type[AnyDType], AnyDType] = {}


class DType(AnyDType):
    """Any dtype with arithmetic. Subclasses group them into families, for use as bounds."""

    __slots__ = ()

    # Only checkers see these. With the dtypes at or above this one (or above all of a family),
    # one signature can say "the other operand promotes to my dtype".
    _promotes_to: AnyOf[Complex128]
    _itself: Self


# These three families are private. They let every set of dtypes that an op accepts be a class.
class Real(DType):
    """Every dtype but the complex ones."""

    __slots__ = ()
    _promotes_to: AnyOf[Float64 | Complex128]


class Number(DType):
    """Every dtype but bool."""

    __slots__ = ()


class RealNumber(Real, Number):
    """The integer and floating dtypes."""

    __slots__ = ()


class Exact(Real):
    """Bool and the integer dtypes."""

    __slots__ = ()
    _promotes_to: AnyOf[Int64 | Inexact]


class Inexact(Number):
    """The floating and complex dtypes."""

    __slots__ = ()


class Integer(Exact, RealNumber):
    """UInt8, Int8, Int16, Int32 and Int64."""

    __slots__ = ()
    _category = 1


class Floating(Inexact, RealNumber):
    """Float16, BFloat16, Float32 and Float64."""

    __slots__ = ()
    _promotes_to: AnyOf[Float64 | Complex128]
    _category = 2
    is_floating_point = True


class Complex(Inexact):
    """Complex32, Complex64 and Complex128."""

    __slots__ = ()
    _category = 3
    is_complex = True


@final
class Bool(Exact):
    """True or false."""

    __slots__ = ()
    _promotes_to: AnyOf[DType]
    _name, _index, itemsize = "bool", 0, 1
    _category = 0
    is_signed = False


@final
class UInt8(Integer):
    """An unsigned 8-bit integer."""

    __slots__ = ()
    _promotes_to: AnyOf[UInt8 | Int16 | Int32 | Int64 | Inexact]
    _name, _index, itemsize = "uint8", 1, 1
    is_signed = False


@final
class Int8(Integer):
    """A signed 8-bit integer."""

    __slots__ = ()
    _promotes_to: AnyOf[Int8 | Int16 | Int32 | Int64 | Inexact]
    _name, _index, itemsize = "int8", 2, 1


@final
class Int16(Integer):
    """A signed 16-bit integer."""

    __slots__ = ()
    _promotes_to: AnyOf[Int16 | Int32 | Int64 | Inexact]
    _name, _index, itemsize = "int16", 3, 2


@final
class Int32(Integer):
    """A signed 32-bit integer."""

    __slots__ = ()
    _promotes_to: AnyOf[Int32 | Int64 | Inexact]
    _name, _index, itemsize = "int32", 4, 4


@final
class Int64(Integer):
    """A signed 64-bit integer."""

    __slots__ = ()
    _name, _index, itemsize = "int64", 5, 8


@final
class Float16(Floating):
    """IEEE half precision."""

    __slots__ = ()
    _promotes_to: AnyOf[Float16 | Float32 | Float64 | Complex]
    _name, _index, itemsize = "float16", 6, 2


@final
class BFloat16(Floating):
    """Half precision with float32's range."""

    __slots__ = ()
    _promotes_to: AnyOf[BFloat16 | Float32 | Float64 | Complex64 | Complex128]
    _name, _index, itemsize = "bfloat16", 7, 2


@final
class Float32(Floating):
    """IEEE single precision."""

    __slots__ = ()
    _promotes_to: AnyOf[Float32 | Float64 | Complex64 | Complex128]
    _name, _index, itemsize = "float32", 8, 4


@final
class Float64(Floating):
    """IEEE double precision."""

    __slots__ = ()
    _name, _index, itemsize = "float64", 9, 8


@final
class Complex32(Complex):
    """Two float16 parts."""

    __slots__ = ()
    _promotes_to: AnyOf[Complex]
    _name, _index, itemsize = "complex32", 10, 4


@final
class Complex64(Complex):
    """Two float32 parts."""

    __slots__ = ()
    _promotes_to: AnyOf[Complex64 | Complex128]
    _name, _index, itemsize = "complex64", 11, 8


@final
class Complex128(Complex):
    """Two float64 parts."""

    __slots__ = ()
    _name, _index, itemsize = "complex128", 12, 16


# To a checker these are no `DType`, so that code over that family may still do arithmetic. At run
# time `isinstance(x, DType)` asks whether `x` is a dtype, and each op decides whether it takes it.
if TYPE_CHECKING:
    _StorageBase = AnyDType
else:
    _StorageBase = DType


class StorageDType(_StorageBase):
    """The dtypes that hold, move and convert values, and are outside the promotion lattice."""

    __slots__ = ()
    # The conversion that an error suggests.
    _cure: ClassVar[str]


class WideUnsigned(StorageDType):
    """UInt16, UInt32 and UInt64."""

    __slots__ = ()
    _category, _cure = 1, "call .long()"
    is_signed = False


class Float8(StorageDType):
    """Float8E4M3FN and Float8E5M2."""

    __slots__ = ()
    _category, _cure = 2, "call .float()"
    is_floating_point = True


# Their indices start at a power of two, so that one bit of a tensor's key tells them.
@final
class UInt16(WideUnsigned):
    """An unsigned 16-bit integer."""

    __slots__ = ()
    _name, _index, itemsize = "uint16", 16, 2


@final
class UInt32(WideUnsigned):
    """An unsigned 32-bit integer."""

    __slots__ = ()
    _name, _index, itemsize = "uint32", 17, 4


@final
class UInt64(WideUnsigned):
    """An unsigned 64-bit integer."""

    __slots__ = ()
    _name, _index, itemsize = "uint64", 18, 8
    _cure = "call .long(), or .double() for values from 2**63 on"


@final
class Float8E4M3FN(Float8):
    """Four bits of exponent and three of fraction. It has no infinity, and saturates at 448."""

    __slots__ = ()
    _name, _index, itemsize = "float8_e4m3fn", 19, 1


@final
class Float8E5M2(Float8):
    """Five bits of exponent and two of fraction."""

    __slots__ = ()
    _name, _index, itemsize = "float8_e5m2", 20, 1


bool_ = Bool()
uint8 = UInt8()
int8 = Int8()
int16 = Int16()
int32 = Int32()
int64 = Int64()
float16 = Float16()
bfloat16 = BFloat16()
float32 = Float32()
float64 = Float64()
complex32 = Complex32()
complex64 = Complex64()
complex128 = Complex128()
uint16 = UInt16()
uint32 = UInt32()
uint64 = UInt64()
float8_e4m3fn = Float8E4M3FN()
float8_e5m2 = Float8E5M2()

# Every dtype, typed as the run time sees it.
BY_INDEX: dict[int, DType] = {x._index: x for x in _VALUES.values() if isinstance(x, DType)}
BY_NAME = {dtype._name: dtype for dtype in BY_INDEX.values()}
STORAGE = tuple(dtype for dtype in BY_INDEX.values() if isinstance(dtype, StorageDType))
# Those of the lattice.
ALL: tuple[DType, ...] = tuple(dtype for dtype in BY_INDEX.values() if dtype not in STORAGE)

# Widest first.
FAMILIES: tuple[type[DType], ...] = (
    DType, Number, Real, RealNumber, Inexact, Exact, Integer, Floating, Complex,
)  # fmt: skip


def members(family: type[DType]) -> tuple[DType, ...]:
    return tuple(dtype for dtype in ALL if isinstance(dtype, family))


# Pickles name a dtype by its public path, which never moves.
for _class in _VALUES:
    _class.__module__ = "tensorkit"

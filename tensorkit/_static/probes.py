"""Stand-ins for arrays, on which a kernel's work comes down to instructions.

A probe is no real array, so a kernel can reach its elements only through calls that are seen
here, and any other array in the kernel is a constant. What cannot be followed ends the attempt,
and the step then runs in Python. Nothing here depends on the examples' values being right, since
every branch on one is checked again by the table.
"""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from tensorkit._backends.arrays import Array, Storage, dtype_of
from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr, Memory, Number
from tensorkit._dtypes.classes import STORAGE, DType
from tensorkit._static.memory import Buffer, Origin, Place, address_of, copy_in, layout_of
from tensorkit._static.steps import Instruction
from tensorkit._static.ufunc_loops import Unfollowable

_LAYOUT = frozenset(["dtype", "itemsize", "shape", "ndim", "size", "strides", "nbytes", "flags"])
_VIEWS = frozenset(["T", "mT", "real", "imag"])
_MOST_INSTRUCTIONS = 512
# What `numpy_calls` makes of NumPy's functions, of its methods by name, and of ufuncs' methods.
RULES: dict[object, Callable[..., Any]] = {}


class NoView(ValueError):
    """NumPy's refusal to reshape without a copy, which goes by layout alone."""


def dtype_for(storage: Storage) -> DType:
    dtype = dtype_of(storage)
    if dtype is None or dtype.is_complex or dtype in STORAGE:
        raise Unfollowable
    return dtype


def scalar_expr(value: Any, dtype: DType) -> Expr:
    if value == 0 or not dtype.is_floating_point:  # As parameters, 0.0 and -0.0 would be one.
        return e.constant(value, dtype)
    return Expr("scalar", dtype, (), Number(float(value), None))


class Trail:
    """The instructions of one kernel so far."""

    def __init__(self, target: Buffer | None) -> None:
        self.instructions: list[Instruction] = []
        self.own: set[Buffer] = set()
        self._target, self._has_written = target, False
        self._thread = threading.get_ident()

    def add(self, instruction: Instruction) -> None:
        pairs = zip(instruction.places, instruction.written, strict=True)
        outside = {place.buffer for place, flag in pairs if flag} - self.own
        if (
            outside - {self._target}
            or (self._has_written and instruction.can_stop)  # Python would write a second time.
            or self._thread != threading.get_ident()
            or len(self.instructions) >= _MOST_INSTRUCTIONS
        ):
            raise Unfollowable
        self._has_written |= bool(outside)
        self.instructions.append(instruction)

    def fresh(self, example: Any) -> Probe:
        array = np.asarray(example)
        if not array.size:
            raise Unfollowable
        self.own.add(buffer := Buffer(Origin.COMPUTED, array))
        return Probe(self, buffer.whole, array, isinstance(example, np.generic))

    def probe(self, item: Any, storage: Storage | None = None) -> Probe:
        """Itself, or a constant with its elements as they are now."""
        if type(item) is Probe:
            return item
        array = np.array(item, storage)
        if array.strides != getattr(item, "strides", array.strides) and array.size:
            array = copy_in(layout_of(item), item)  # A native kernel may count on them.
        buffer = Buffer(Origin.CONSTANT, array)
        buffer.anchor = array
        return Probe(self, buffer.whole, array)

    def store(self, target: Place, function: Callable[..., Expr], *operands: Any) -> None:
        """`target[...] = function(*operands)`, for probes and for NumPy's scalars and arrays."""
        places, terms = [target], []
        for operand in operands:
            dtype = dtype_for(operand.dtype)
            if type(operand) is not Probe and _is_uniform(operand) and dtype.itemsize != 2:
                terms.append(scalar_expr(operand.flat[0].item(), dtype))
            else:
                terms.append(Expr("array", dtype, (), Memory(len(places), ()), ()))
                places.append(self.probe(operand).place)
        self.store_expression(e.cast(function(*terms), dtype_for(target.storage)), places)

    def store_expression(self, value: Expr, places: Sequence[Place]) -> None:
        target, *sources = [place.spread(places[0].shape) for place in places]
        if any(source.meets(target) and source != target for source in sources):
            raise Unfollowable
        self.add(Instruction(value, (target, *sources), (True,) + (False,) * len(sources)))

    def copy(self, target: Place, source: Any) -> None:
        storage = target.storage
        if source.dtype == storage and storage.kind not in "bif" and storage.itemsize <= 8:
            bits = np.dtype(f"i{storage.itemsize}")  # No expression has this dtype.
            target, source = target._replace(storage=bits), source.view(bits)
        # Which integer stands for a float out of range depends on the instruction.
        if source.dtype.kind not in "biu" and target.storage.kind in "iu":
            raise Unfollowable
        self.store(target, lambda value: value, source)


def _is_uniform(array: Array) -> bool:
    bits = np.asarray(array).view(f"u{array.itemsize}")
    return bool((bits == bits.flat[0]).all())


class Probe:
    __slots__ = ("example", "is_scalar", "place", "trail")

    def __init__(self, trail: Trail, place: Place, example: Array, is_scalar: bool = False) -> None:
        self.trail, self.place, self.example, self.is_scalar = trail, place, example, is_scalar

    @property  # type: ignore[misc]  # It makes `isinstance` answer for the example.
    def __class__(self) -> type[Any]:
        return np.ndarray

    def viewed(self, view: Any) -> Probe | None:
        """A probe for another array, if that is a view of the example."""
        if type(view) is not np.ndarray or not np.may_share_memory(view, self.example):
            return None
        offset = self.place.offset + address_of(view) - address_of(self.example)
        return Probe(self.trail, Place(self.place.buffer, offset, *layout_of(view)), view)

    def __getattr__(self, name: str) -> Any:
        if name in _LAYOUT:
            return getattr(self.example, name)
        if name in _VIEWS and (view := self.viewed(getattr(self.example, name))) is not None:
            return view
        if name in RULES:
            return lambda *args, **kwargs: follow(name, self.trail, (self, *args), kwargs)
        raise Unfollowable

    def __len__(self) -> int:
        return len(self.example)

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __bool__(self) -> bool:
        outcome, unequal = bool(self.example), _operator(np.not_equal, "")
        truth = self if self.dtype == np.bool_ else unequal(self, 0)
        self.trail.add(Instruction(outcome, (truth.place,), (False,)))
        return outcome

    def __getitem__(self, index: Any) -> Any:
        return follow(operator.getitem, self.trail, (self, index), {})

    def __setitem__(self, index: Any, source: Any) -> None:
        follow(operator.setitem, self.trail, (self, index, source), {})

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return follow((np.ufunc, method), self.trail, (ufunc, *args), kwargs)

    def __array_function__(self, function: Any, types: object, args: Any, kwargs: Any) -> Any:
        return follow(function, self.trail, args, kwargs)

    def _refuse(self, *unused: object, **options: object) -> NoReturn:
        raise Unfollowable

    __array__ = __index__ = __int__ = __float__ = __complex__ = __pow__ = _refuse
    __hash__ = __repr__ = __format__ = __contains__ = _refuse


def follow(key: object, trail: Trail, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    try:
        return RULES[key](trail, *args, **kwargs)
    except NoView:
        raise
    except Exception:  # The kernel might go on, in a way that it would not on real arrays.
        raise Unfollowable from None


def _operator(ufunc: np.ufunc, form: str) -> Callable[..., Any]:
    def apply(self: Probe, *others: Any) -> Any:
        if form == "i" and not self.is_scalar:
            return ufunc(self, *others, out=self)
        return ufunc(*others, self) if form == "r" else ufunc(self, *others)

    return apply


_ONE_WAY = {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater,
    "ge": np.greater_equal, "neg": np.negative, "abs": np.absolute, "invert": np.invert,
}  # fmt: skip
_ARITHMETIC = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide,
    "floordiv": np.floor_divide, "mod": np.remainder, "matmul": np.matmul, "and": np.bitwise_and,
    "or": np.bitwise_or, "xor": np.bitwise_xor, "lshift": np.left_shift, "rshift": np.right_shift,
}  # fmt: skip
for _name, _ufunc in (_ONE_WAY | _ARITHMETIC).items():
    for _form in ("",) if _name in _ONE_WAY else ("", "r", "i"):
        setattr(Probe, f"__{_form}{_name}__", _operator(_ufunc, _form))

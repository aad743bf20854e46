"""How a native kernel reads and writes memory. Offsets and strides count elements."""

from __future__ import annotations

from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr, Term
from tensorkit._codegen.llvm.scopes import Scope, width_of
from tensorkit._codegen.llvm.values import DATA_OFFSET, stored_type
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType


class Lanes:
    """The consecutive elements that one vector covers."""

    def __init__(self, scope: Scope, start: Expr, width: int, count: Expr | None) -> None:
        self.scope, self.start, self.width, self.count = scope, start, width, count
        self.mask: Expr | None = None
        if count is not None:
            self.mask = self.numbers(d.int32) < e.cast(
                e.minimum(e.maximum(count, 0), width), d.int32
            )
            scope.name_of(self.mask, width)  # Before any loop that uses it.

    def numbers(self, dtype: DType = d.int64) -> Expr:
        """0, 1, 2 and so on, as a vector of integers."""
        items = ", ".join([f"{stored_type(dtype)} {lane}" for lane in range(self.width)])
        return self.scope.held(f"<{items}>", dtype, self.width)

    def where(self, value: Expr, otherwise: Term) -> Expr:
        """`value`, but not in the lanes that are past the end."""
        return value if self.mask is None else e.where(self.mask, value, otherwise)


class Pointer:
    """`p[i]` is an element, `p[lanes]` a vector, and `p + n` another pointer.

    Half precision is read as float32. A store converts its value. Lanes that are past the end read
    as 0 and are not written.
    """

    def __init__(self, scope: Scope, address: str, dtype: DType) -> None:
        self.scope, self.address, self.dtype = scope, address, dtype
        self._element = stored_type(dtype)

    @property
    def compute(self) -> DType:
        """The dtype of what is read."""
        return d.float32 if self.dtype in (d.float16, d.bfloat16) else self.dtype

    def __add__(self, offset: Term) -> Pointer:
        count = self.scope.name_of(e.constant(offset, d.int64), 0)
        address = self.scope.function.offset(self.address, count, self._element)
        return Pointer(self.scope, address, self.dtype)

    def where(self, condition: Expr, otherwise: Pointer) -> Pointer:
        choice = f"select {self.scope.typed(condition, 0)}, ptr {self.address}"
        address = self.scope.function.let(f"{choice}, ptr {otherwise.address}")
        return Pointer(self.scope, address, self.dtype)

    def since(self, start: Pointer) -> Expr:
        """How many elements it is after another."""
        let = self.scope.function.let
        ends = [
            self.scope.held(let(f"ptrtoint ptr {x.address} to i64"), d.int64) for x in (self, start)
        ]
        return (ends[0] - ends[1]) >> self.dtype.itemsize.bit_length() - 1

    def place_in(self, size: int) -> Expr:
        """How many elements it is after a multiple of `size` bytes, which is a power of two."""
        place = self.since(Pointer(self.scope, "null", self.dtype))
        return place & size // self.dtype.itemsize - 1

    def prefetch(self) -> None:
        """Any address will do, even one past the end."""
        hints = [("i32", hint) for hint in "031"]
        self.scope.function.call("void", "llvm.prefetch.p0", ("ptr", self.address), *hints)

    def _read(self, name: str, width: int) -> Expr:
        if self.dtype is d.bool_:
            return self.scope.held(name, d.uint8, width).ne(0)
        return e.cast(self.scope.held(name, self.dtype, width), self.compute)

    def __getitem__(self, at: Term | Lanes) -> Expr:
        function = self.scope.function
        if not isinstance(at, Lanes):
            return self._read(function.let(f"load {self._element}, ptr {(self + at).address}"), 0)
        values, address = self.scope.values(at.width), (self + at.start).address
        kind = values.vector(self._element)
        if at.mask is None:
            return self._read(function.let(f"load {kind}, ptr {address}, align 1"), at.width)
        name = f"llvm.masked.load.{values.intrinsic_suffix(self._element)}.p0"
        mask = values.vector("i1"), values.of(at.mask)
        arguments = ("ptr", address), ("i32", "1"), mask, (kind, "zeroinitializer")
        return self._read(function.call(kind, name, *arguments), at.width)

    def __setitem__(self, at: Term | Lanes, value: Term) -> None:
        expr = value if isinstance(value, Expr) else e.constant(value, self.compute)
        expr = e.cast(expr, self.dtype)
        expr = e.cast(expr, d.uint8) if self.dtype is d.bool_ else expr
        function = self.scope.function
        if not isinstance(at, Lanes):
            return function.do(f"store {self.scope.typed(expr, 0)}, ptr {(self + at).address}")
        values, address = self.scope.values(at.width), (self + at.start).address
        if at.mask is None:
            return function.do(f"store {values.typed(expr)}, ptr {address}, align 1")
        name = f"llvm.masked.store.{values.intrinsic_suffix(self._element)}.p0"
        stored = values.vector(self._element), values.of(expr)
        mask = values.vector("i1"), values.of(at.mask)
        function.call("void", name, stored, ("ptr", address), ("i32", "1"), mask)

    def gather(self, offsets: Expr, mask: Expr | None = None) -> Expr:
        """The elements at a vector of offsets, and 0 where the mask is false."""
        function, values = self.scope.function, self.scope.values(width_of(offsets))
        kind, suffix = values.vector(self._element), values.intrinsic_suffix(self._element)
        places = f"getelementptr {self._element}, ptr {self.address}, {values.typed(offsets)}"
        arguments = [(values.vector("ptr"), function.let(places)), ("i32", "1")]
        arguments.append(
            (values.vector("i1"), values.of(e.constant(1, d.bool_) if mask is None else mask))
        )
        name = f"llvm.masked.gather.{suffix}.v{values.width}p0"
        return self._read(
            function.call(kind, name, *arguments, (kind, "zeroinitializer")), values.width
        )


class Strided(Pointer):
    """A NumPy array that a kernel was given. It points to the first element."""

    def __init__(self, scope: Scope, array: str, dtype: DType, ndim: int) -> None:
        function = scope.function
        # In NumPy's ABI these are the fields: elements, rank, shape, strides.
        data, _, shape, strides = [
            function.let(f"load ptr, ptr {function.offset(array, DATA_OFFSET + 8 * place)}")
            for place in range(4)
        ]
        super().__init__(scope, data, dtype)
        self.shape = tuple([Pointer(scope, shape, d.int64)[axis] for axis in range(ndim)])
        shift = dtype.itemsize.bit_length() - 1
        steps = [Pointer(scope, strides, d.int64)[axis] >> shift for axis in range(ndim)]
        self.strides = tuple([scope.held(scope.name_of(step, 0), d.int64) for step in steps])

    def at(self, *index: Term) -> Pointer:
        """The element, or the first of the part, at an index of the leading dimensions."""
        steps = [stride * place for stride, place in zip(self.strides, index, strict=False)]
        return self + sum(steps[1:], steps[0] if steps else e.constant(0, d.int64))

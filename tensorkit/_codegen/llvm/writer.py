"""Writes a native kernel: a Python function runs once, and each of its statements becomes IR.

    def scale_rows(k: Writer, x: Strided, factors: Strided, y: Strided) -> None:
        rows, length = x.shape
        for row in k.tasks(rows):                       # Threads share these.
            factor = factors.at(row)[0]                 # A scalar `Expr`.
            for lanes in k.vectors(length, k.width(x.dtype)):
                y.at(row)[lanes] = x.at(row)[lanes] * factor

Values are the `Expr`s of `expressions.py`, so its functions and any op's own expression serve here.
One of shape `(width,)` is a vector, and a scalar beside it is repeated. Sizes and indices are
int64. An `Expr` is computed where a statement first needs it, and lasts to the end of that block:
`k.now` computes it earlier, and only a `k.variable` carries a value out of a block or round a loop.
Never `break` or `return` from a block. Nothing is checked at run time, bounds least of all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress

from tensorkit._codegen import expressions as e
from tensorkit._codegen.expressions import Expr, Term
from tensorkit._codegen.llvm.pointers import Lanes, Pointer
from tensorkit._codegen.llvm.scopes import Scope, width_of
from tensorkit._codegen.llvm.stores import WRITES
from tensorkit._codegen.llvm.values import CALLEE, stored_type, type_of
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType

# What a kernel leaves in the first cell of its status.
REFUSED, OUT_OF_MEMORY = 1, 2


def as_int(value: Term) -> Expr:
    return e.constant(value, d.int64)


class Variable:
    """Read and set it through `value`."""

    def __init__(self, scope: Scope, dtype: DType, width: int) -> None:
        self._scope, self._dtype, self._width = scope, dtype, width
        self._slot = scope.function.variable(scope.type_for(dtype, width))

    @property
    def value(self) -> Expr:
        return self._scope.held(self._slot.get(), self._dtype, self._width)

    @value.setter
    def value(self, value: Term) -> None:
        self._slot.set(self._scope.name_of(e.constant(value, self._dtype), self._width))


class Writer:
    def __init__(self, register_bytes: int) -> None:
        self.scope = Scope()
        self.function = self.scope.function
        # 64 where there are 32 such registers. Arm's 32 half as wide count as 16 of 32 bytes.
        self.register_bytes = register_bytes
        # The functions that the code calls, which were compiled apart.
        self.callees: list[Callable[..., None]] = []
        self.has_status = False
        # The pointer to the elements of each array that the kernel is given.
        self.arrays: list[str] = []
        self._blocks: list[str] = []

    def width(self, dtype: DType) -> int:
        """How many elements fill a register, once half precision is widened."""
        return self.register_bytes // max(dtype.itemsize, 4)

    # Values.

    def now(self, value: Term) -> Expr:
        """Compute it here, and not within a later loop. A Python number gives an int64."""
        expr = value if isinstance(value, Expr) else as_int(value)
        self.scope.name_of(expr, width_of(expr))
        return expr

    def variable(self, start: Term, dtype: DType = d.int64, width: int = 0) -> Variable:
        """An `Expr` brings its own dtype. A width of 0 is that of `start`."""
        first = start if isinstance(start, Expr) else e.constant(start, dtype)
        variable = Variable(self.scope, first.dtype, width or width_of(first))
        variable.value = first
        return variable

    def divide(self, a: Term, b: Term) -> Expr:
        """The quotient of ints that are not negative."""
        operands = [self.scope.name_of(as_int(x), 0) for x in (a, b)]
        return self.scope.held(self.function.let(f"udiv i64 {', '.join(operands)}"), d.int64)

    def ceil_divide(self, a: Term, b: Term) -> Expr:
        return self.divide(as_int(a) + b - 1, b)

    def unravel(self, flat: Expr, sizes: Sequence[Term]) -> list[Expr]:
        """The index at a row-major position."""
        index = []
        for size in sizes[:0:-1]:
            quotient = self.divide(flat, size)
            index.append(self.now(flat - quotient * size))
            flat = quotient
        return [flat, *index[::-1]][: len(sizes)]

    def shuffle(self, a: Expr, b: Expr, places: Sequence[int]) -> Expr:
        """The lanes at these places in `a` followed by `b`."""
        name = self.scope.values(width_of(a)).shuffled(a, b, places)
        return self.scope.held(name, a.dtype, len(places))

    def lane(self, vector: Expr, place: int) -> Expr:
        typed = self.scope.typed(vector, width_of(vector))
        return self.scope.held(
            self.function.let(f"extractelement {typed}, i32 {place}"), vector.dtype
        )

    def vector_of(self, scalars: Sequence[Expr]) -> Expr:
        dtype, name = scalars[0].dtype, "poison"
        kind = self.scope.type_for(dtype, len(scalars))
        for place, scalar in enumerate(scalars):
            item = f"{type_of(dtype)} {self.scope.name_of(scalar, 0)}"
            name = self.function.let(f"insertelement {kind} {name}, {item}, i32 {place}")
        return self.scope.held(name, dtype, len(scalars))

    def fold(self, kind: str | Callable[[Expr, Expr], Expr], vector: Expr) -> Expr:
        """The lanes combined pairwise by "add", "mul", "max", "min" or a function."""
        while (half := width_of(vector) // 2) > 0:
            a, b = (self.shuffle(vector, vector, range(at, at + half)) for at in (0, half))
            vector = e.combine_pair(kind, a, b) if isinstance(kind, str) else kind(a, b)
        return self.lane(vector, 0)

    def any(self, flags: Expr) -> Expr:
        """Whether any lane of a vector of bools is true."""
        let, width = self.function.let, width_of(flags)
        bits = let(f"bitcast {self.scope.typed(flags, width)} to i{width}")
        return self.scope.held(let(f"icmp ne i{width} {bits}, 0"), d.bool_)

    def bits_of(self, flags: Expr) -> Expr:
        """An int64 with a bit for each of fewer than 64 bools, the first lowest."""
        let, width = self.function.let, width_of(flags)
        bits = let(f"bitcast {self.scope.typed(flags, width)} to i{width}")
        return self.scope.held(let(f"zext i{width} {bits} to i64"), d.int64)

    def lowest_bit(self, bits: Expr) -> Expr:
        """The place of the lowest bit that is set in an int64."""
        arguments = ("i64", self.scope.name_of(bits, 0)), ("i1", "0")
        return self.scope.held(self.function.call("i64", "llvm.cttz.i64", *arguments), d.int64)

    def transpose(self, rows: Sequence[Expr]) -> list[Expr]:
        """Of as many vectors as each has lanes."""
        rows, width, step = list(rows), len(rows), len(rows) // 2
        while step:
            low = [at if not at & step else width + at - step for at in range(width)]
            high = [at + step if not at & step else width + at for at in range(width)]
            for top in [at for at in range(width) if not at & step]:
                pair = rows[top], rows[top + step]
                rows[top], rows[top + step] = self.shuffle(*pair, low), self.shuffle(*pair, high)
            step //= 2
        return rows

    # Blocks.

    def range(self, start: Term, stop: Term | None = None, step: Term = 1) -> Iterator[Expr]:
        """A loop, with a positive step."""
        bounds = (0, start, step) if stop is None else (start, stop, step)
        first, last, stride = [self.scope.name_of(as_int(x), 0) for x in bounds]
        function = self.function
        with (
            function.only_if(function.let(f"icmp slt i64 {first}, {last}")),
            function.loop(first, last, stride) as position,
            self.scope.block(),
        ):
            yield self.scope.held(position, d.int64)

    def vectors(self, count: Term, width: int) -> Iterator[Lanes]:
        """A loop over whole vectors. Its body is written again, for a last one that is part."""
        whole = self.now(as_int(count) & -width)
        for start in self.range(0, whole, width):
            yield self.lanes(start, width)
        with self.when(whole < count):
            yield self.lanes(whole, width, as_int(count) - whole)

    def lanes(self, start: Term, width: int, count: Term | None = None) -> Lanes:
        """The elements from `start`, or only the first `count`, which may be any int."""
        return Lanes(self.scope, as_int(start), width, None if count is None else as_int(count))

    def tasks(self, count: Term) -> Iterator[Expr]:
        """A loop whose turns the threads share. A kernel has one, around all of its stores.

        Every thread runs the code outside it. A result must not depend on who takes which turn.
        """
        total = self.now(count)
        share = self.scope.name_of((total >> 6) + 1, 0)
        with (
            self.function.claiming(self.scope.name_of(total, 0), share) as task,
            self.scope.block(),
        ):
            yield self.scope.held(task, d.int64)

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        with self.function.only_if(self.scope.name_of(condition, 0)), self.scope.block():
            yield

    def either(self, condition: Expr) -> Iterator[bool]:
        """Yields True to write the branch where it holds, and then False to write the other."""
        for holds in self.function.either(self.scope.name_of(condition, 0), is_even=True):
            with self.scope.block():
                yield holds

    @contextmanager
    def repeat_while(self, condition: Callable[[], Expr]) -> Iterator[None]:
        top = self.function.label()
        self.function.do(f"br label %{top}\n{top}:")
        with self.scope.block(), self.when(condition()):
            yield
            self.function.do(f"br label %{top}\n{self.function.label()}:")

    # Memory.

    def stack(self, dtype: DType, count: int) -> Pointer:
        """A few uninitialised elements of the thread's own."""
        slot = self.function.variable(f"[{count} x {stored_type(dtype)}], align 64")
        return Pointer(self.scope, slot.address, dtype)

    def scratch(self, dtype: DType, count: Term) -> Pointer:
        """Any number of them, in a kernel but outside its blocks. They are freed at its end."""
        size = self.scope.name_of((as_int(count) * dtype.itemsize + 64) & -64, 0)
        address = self.function.call("ptr", "aligned_alloc", ("i64", "64"), ("i64", size))
        self._blocks.append(address)
        with self.function.only_if(self.function.let(f"icmp eq ptr {address}, null")):
            self._report(OUT_OF_MEMORY, 0)
            self.leave()
        return Pointer(self.scope, address, dtype)

    def refuse(self, value: Term) -> None:
        """Have the call return this int, such as an index out of range. The kernel goes on."""
        self._report(REFUSED, value)

    def _report(self, status: int, value: Term) -> None:
        self.has_status = True
        cells = Pointer(self.scope, "%status", d.int64)
        cells[0], cells[1] = status, value

    def leave(self) -> None:
        """End this thread's run of the kernel."""
        for address in self._blocks:
            self.function.call("void", "free", ("ptr", address))
        self.function.do(f"ret void\n{self.function.label()}:")

    def call(
        self,
        callee: Callable[..., None],
        arguments: Sequence[Pointer | Expr],
        written: Sequence[bool],
    ) -> None:
        if callee not in self.callees:
            self.callees.append(callee)
        typed = [
            ("ptr", x.address)
            if isinstance(x, Pointer)
            else (type_of(x.dtype), self.scope.name_of(x, 0))
            for x in arguments
        ]
        self.function.call("void", CALLEE.format(self.callees.index(callee)), *typed)
        self.function.lines[-1] += " ".join(["", WRITES, *[x for _, x in compress(typed, written)]])

    def text(self, signature: str) -> str:
        self.leave()
        self.function.do("unreachable")
        return self.function.text(signature)

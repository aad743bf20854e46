"""Moves vectors between a kernel's arrays and its registers, whatever their strides and tails."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple

from tensorkit._codegen.llvm.values import Values, stored_type
from tensorkit._codegen.llvm.weaving import Woven
from tensorkit._codegen.programs import Program

_AHEAD = 4096  # How far before its use memory is fetched, in bytes.
BAND = 8  # A reduction across rows takes this many at once.


class Span(NamedTuple):
    """The lanes that one vector covers."""

    start: str
    left: str
    is_full: str
    fetches: bool = True


class Traffic:
    def __init__(self, program: Program, wide: Values, may_stream: bool) -> None:
        self.program, self.function, self.wide = program, wide.function, wide
        self._may_stream = may_stream
        # The kernel reads these from its layout. `keeps` is 1 if results go to the cache, or 0.
        self.keeps = ""
        self.row_strides: list[str] = []
        self.lane_strides: list[str] = []

    def at_row(self, bases: Sequence[str], row: str) -> list[str]:
        steps = [self.function.let(f"mul i64 {row}, {stride}") for stride in self.row_strides]
        return list(map(self.function.offset, bases, steps))

    def mask(self, span: Span) -> str:
        let, wide = self.function.let, self.wide
        left = wide.spread(let(f"trunc i64 {span.left} to i32"), "i32")
        lanes = ", ".join([f"i32 {lane}" for lane in range(wide.width)])
        return let(f"icmp slt {wide.vector('i32')} <{lanes}>, {left}")

    @contextmanager
    def unwoven(self, bases: Sequence[str], span: Span) -> Iterator[list[str]]:
        """`bases`, with a copy that has a vector for each row in place of each woven array."""
        function, let, starts, results = self.function, self.function.let, list(bases), []
        for place, access in enumerate(self.program.arrays):
            if not access.woven_rows:
                continue
            woven = Woven(function, access, self.wide.width)
            step = let(f"mul i64 {span.start}, {self.lane_strides[place]}")
            address = function.offset(bases[place], step)
            if place < len(self.program.stores):
                results.append((woven, address))
            else:
                for line in range(0, woven.size, 64):
                    self._fetch(address, _AHEAD + line, "first")
                woven.read(address, span.left, span.is_full)
            back = let(f"mul i64 {span.start}, -{access.dtype.itemsize}")
            starts[place] = function.offset(woven.by_row, back)
            self.row_strides[place] = str(woven.size // access.woven_rows)
        yield starts
        for woven, address in results:
            woven.write(address, span.left, span.is_full)

    def _store_or_stream(self, value: str, address: str, size: int) -> None:
        """A store that skips the cache need not read the line first, but must be aligned."""
        function, let, alignment = self.function, self.function.let, min(size, 64)
        number = let(f"or i64 {let(f'ptrtoint ptr {address} to i64')}, {self.keeps}")
        is_usual = let(f"icmp ne i64 {let(f'and i64 {number}, {alignment - 1}')}, 0")
        for is_plain in function.either(is_usual, is_even=True):
            how = "1" if is_plain else f"{alignment}, !nontemporal !{{i32 1}}"
            function.do(f"store {value}, ptr {address}, align {how}")

    def _fetch_ahead(self, place: int, address: str) -> None:
        """Asks for memory further along this row or, across rows, in the next band."""
        access = self.program.arrays[place]
        if not access.is_inner or access.woven_rows:
            return
        if self.program.is_across:
            gap = self.function.let(f"mul i64 {self.row_strides[place]}, {BAND}")
            self._fetch(address, gap, "second")
        else:
            self._fetch(address, _AHEAD, "first")

    def _fetch(self, address: str, gap: int | str, cache: Literal["first", "second"]) -> None:
        # To read, into that level of cache, and as data.
        hints = [("i32", hint) for hint in ("031" if cache == "first" else "021")]
        ahead = self.function.offset(address, gap)
        self.function.call("void", "llvm.prefetch.p0", ("ptr", ahead), *hints)

    def _store_part(self, source: str, target: str, element: str, span: Span) -> str:
        """One store for each bit of the number of lanes. A masked store is very slow on AMD."""
        function, let, size = self.function, self.function.let, self.wide.width
        while size := size // 2:
            with function.only_if(let(f"icmp ne i64 {let(f'and i64 {span.left}, {size}')}, 0")):
                done, kind = let(f"and i64 {span.left}, {-2 * size}"), f"<{size} x {element}>"
                part = let(f"load {kind}, ptr {function.offset(source, done, element)}, align 1")
                function.do(
                    f"store {kind} {part}, ptr {function.offset(target, done, element)}, align 1"
                )
        return ""

    def move(
        self, place: int, row: str, span: Span, values: Values, is_full: bool, value: str = ""
    ) -> str:
        """Store `value` in an array, or with none load from it. Only the lanes left are touched."""
        function, let = self.function, self.function.let
        dtype, lanes, *_ = self.program.arrays[place]
        element = stored_type(dtype)
        kind = values.vector(element)
        if lanes == "fixed" and not value:
            return values.spread(let(f"load {element}, ptr {row}, align 1"), element)
        stride = self.lane_strides[place] if lanes == "strided" else str(dtype.itemsize)
        address = function.offset(row, let(f"mul i64 {span.start}, {stride}"))
        if is_full and lanes != "strided":
            if not value:
                if values.width > 1 and span.fetches:
                    self._fetch_ahead(place, address)
                return let(f"load {kind}, ptr {address}, align 1")
            if values.width > 1 and self._may_stream:
                self._store_or_stream(f"{kind} {value}", address, values.width * dtype.itemsize)
            else:
                function.do(f"store {kind} {value}, ptr {address}, align 1")
            return ""
        if is_full:
            result = "poison"
            for lane in range(values.width):
                if value:
                    item = let(f"extractelement {kind} {value}, i32 {lane}")
                    function.do(f"store {element} {item}, ptr {address}, align 1")
                else:
                    item = let(f"load {element}, ptr {address}, align 1")
                    result = let(f"insertelement {kind} {result}, {element} {item}, i32 {lane}")
                address = function.offset(address, stride)
            return result
        if lanes == "unit" and value:
            return self._store_part(function.variable(kind, value).address, address, element, span)
        if lanes == "unit" and dtype.itemsize >= 4:
            masked = ("ptr", address), ("i32", "1"), (values.vector("i1"), self.mask(span))
            suffix = f"{values.intrinsic_suffix(element)}.p0"
            return function.call(
                kind, f"llvm.masked.load.{suffix}", *masked, (kind, "zeroinitializer")
            )
        buffer = function.variable(kind, value or "zeroinitializer")
        with function.loop(0, span.left) as lane_number:
            near = function.offset(buffer.address, lane_number, element)
            far = function.offset(address, let(f"mul i64 {lane_number}, {stride}"))
            source, target = (near, far) if value else (far, near)
            item = let(f"load {element}, ptr {source}, align 1")
            function.do(f"store {element} {item}, ptr {target}, align 1")
        return "" if value else buffer.get()

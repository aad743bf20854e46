"""Writes a program as an LLVM function with explicit vectors.

    void kernel(i64* layout, i64* arguments, i64* team, i64 member)

`layout` is what `layout_of` makes of a nest. `arguments` has a cell for each NumPy array object and
then for each scalar. `team` is null, or the number of threads and then a zero for each, a cache
line apart, through which they share out the pieces of the nest.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import TypeAlias

from tensorkit._codegen.expressions import Expr, cast, combine_pair, constant, identity, where
from tensorkit._codegen.llvm.traffic import BAND, Span, Traffic
from tensorkit._codegen.llvm.values import (
    DATA_OFFSET,
    Function,
    Values,
    Variable,
    stored_type,
    type_of,
)
from tensorkit._codegen.nests import Nest
from tensorkit._codegen.programs import Pass, Program, in_order
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType

_HEADER = 8
WIDEST_BAND = 2048  # The most lanes in a band of rows.
_RUN = 16  # The most float32 values that are added one after another.
# A pass of at most this many nodes takes this many vectors in each step.
_LIGHT, _ABREAST = 12, 4


def layout_of(nest: Nest, share: int, streams: bool) -> bytes:
    """A thread takes `share` pieces at a time. `streams` sends results past the cache."""
    outer = nest.outer[::-1] or (nest.rows._replace(length=1),)
    cells = [nest.pieces, share, len(outer), streams, nest.rows.length, nest.lanes.length]
    cells += [nest.most_rows, nest.most_lanes, *nest.rows.strides, *nest.lanes.strides]
    for loop in outer:
        cells += [loop.length, loop.rows, loop.lanes, *loop.strides]
    return struct.pack(f"{len(cells)}q", *cells)


def formats_of(program: Program) -> str:
    """Of the arguments, as `entry.py` spells them."""
    cells = [
        "d" if x.is_floating_point else "?" if x is d.bool_ else "q" for x in program.parameters
    ]
    return "Q" * len(program.arrays) + "".join(cells)


def _accumulator(along: Expr) -> DType:
    return d.float64 if along.is_float and along.detail == "add" else along.dtype


def _is_costly(expr: Expr) -> bool:
    return any(node.op == "call" for node in in_order([expr], lambda node: node.op == "reduce"))


_Sums: TypeAlias = dict[Expr, Variable]
_Step: TypeAlias = Callable[[_Sums, Sequence[str], Span], None]


class _Emitter:
    def __init__(self, program: Program) -> None:
        self.program, self.function = program, Function()
        is_double = any(x.dtype.itemsize == 8 for x in program.arrays if x.is_inner)
        self.wide = Values(self.function, 8 if is_double else 16)
        # What stays the same through the inner loop.
        self.steady = self.wide if program.is_across else Values(self.function, 1)
        parks = any(self._worth_parking(n, {}) for n in range(len(program.passes)))
        self.traffic = Traffic(program, self.wide, may_stream=not (parks or program.is_across))

    def _cell(self, table: str, place: int | str, kind: str = "i64") -> str:
        return self.function.let(f"load {kind}, ptr {self.function.offset(table, place, 'i64')}")

    def _read_parameters(self) -> None:
        for node in self.program.nodes:
            if node.op == "parameter":
                element = "double" if node.is_float else "i64"
                cell = self._cell("%arguments", len(self.program.arrays) + node.detail, element)
                wide = self.steady.spread(cell, element)
                held = self.steady.held(wide, d.float64 if node.is_float else d.int64)
                self.steady.known[node] = self.steady.of(cast(held, node.dtype))

    def text(self) -> str:
        function, let, count = self.function, self.function.let, len(self.program.arrays)
        pieces, share, depth, streams, *sizes = [self._cell("%layout", n) for n in range(_HEADER)]
        self.traffic.keeps = let(f"xor i64 {streams}, 1")
        self.traffic.row_strides = [self._cell("%layout", _HEADER + n) for n in range(count)]
        self.traffic.lane_strides = [
            self._cell("%layout", _HEADER + count + n) for n in range(count)
        ]
        objects = [self._cell("%arguments", place, "ptr") for place in range(count)]
        bases = [let(f"load ptr, ptr {function.offset(x, DATA_OFFSET)}") for x in objects]
        self._read_parameters()
        with function.claiming(pieces, share) as piece:
            used_rows, used_lanes, *offsets = self._locate(piece, depth)
            rows = function.least(let(f"sub i64 {sizes[0]}, {used_rows}"), sizes[2])
            lanes = function.least(let(f"sub i64 {sizes[1]}, {used_lanes}"), sizes[3])
            self._piece(list(map(function.offset, bases, offsets)), rows, lanes)
        function.do("fence seq_cst\nret void")  # Streamed stores are not otherwise ordered.
        return function.text("void @kernel(ptr %layout, ptr %arguments, ptr %team, i64 %member)")

    def _locate(self, piece: str, depth: str) -> list[str]:
        """The first row and the first lane of a piece, then its offset in each array."""
        function, let, count = self.function, self.function.let, len(self.program.arrays)
        rest = function.variable("i64", piece)
        sums = [function.variable("i64", "0") for _ in range(2 + count)]
        table = function.offset("%layout", _HEADER + 2 * count, "i64")
        with function.loop(0, depth) as level:
            entry = function.offset(table, level, f"[{3 + count} x i64]")
            length, number = self._cell(entry, 0), rest.get()
            index = let(f"urem i64 {number}, {length}")
            rest.set(let(f"udiv i64 {number}, {length}"))
            for place, total in enumerate(sums, 1):
                step = let(f"mul i64 {index}, {self._cell(entry, place)}")
                total.set(let(f"add i64 {total.get()}, {step}"))
        return [total.get() for total in sums]

    def _span(self, start: str, lanes: str) -> Span:
        left = self.function.let(f"sub i64 {lanes}, {start}")
        return Span(start, left, self.function.let(f"icmp sge i64 {left}, {self.wide.width}"))

    def _piece(self, bases: Sequence[str], rows: str, lanes: str) -> None:
        function, width = self.function, self.wide.width
        if not self.program.is_across:
            with function.loop(0, rows) as row:
                self._passes(self.traffic.at_row(bases, row), Span("0", "1", "true"), 0, lanes)
        elif len(self.program.passes) > 1 or any(x.woven_rows for x in self.program.arrays):
            with function.loop(0, lanes, width) as lane:
                span = self._span(lane, lanes)
                with self.traffic.unwoven(bases, span) as starts:
                    self._passes(starts, span, 0, rows)
        else:
            # A few rows at a time are read from end to end, which the prefetcher can follow.
            with function.loop(0, rows, BAND) as top:
                bottom = function.least(function.let(f"add i64 {top}, {BAND}"), rows)
                with function.loop(0, lanes, width) as lane:
                    self._passes(bases, self._span(lane, lanes), top, bottom)

    def _passes(self, starts: Sequence[str], span: Span, first: int | str, end: str) -> None:
        """Each run of the inner loop. Unless `first` is the number 0, it continues a band."""
        program, is_across = self.program, self.program.is_across
        loads = [x for x in program.nodes if x.op == "load" and x not in program.inner]
        self._load({x: x.detail for x in loads}, starts, span, self.steady)
        parked: dict[Expr, int] = {}
        for number, turn in enumerate(program.passes):
            parking = self._worth_parking(number, parked)
            turn = turn._replace(stores=turn.stores | {n: x for x, n in parking.items()})
            needed = program.needs(turn, parked)
            sums = self._prepare(turn, needed)
            step = partial(self._step, turn, needed, parked)
            if is_across:
                with (
                    self._carrying(sums if first else {}, span, first),
                    self._inner_loop(first, end, sums) as (row, running),
                ):
                    step(running, self.traffic.at_row(starts, row), span)
            else:
                self._along(step, starts, end, sums, self._is_light(turn, needed))
            for node in turn.reductions:
                self._finish(node, sums[node])
            parked = parking or parked
        results = {n: x for n, x in enumerate(program.stores) if not program.arrays[n].is_inner}
        self._store(results, {}, starts, span, self.steady)

    def _is_light(self, turn: Pass, needed: Sequence[Expr]) -> bool:
        """Whether a pass only reduces, and so cheaply that the loop itself would hold it back."""
        loads = [self.program.arrays[x.detail] for x in needed if x.op == "load"]
        is_plain = all(x.op not in ("call", "scan") for x in needed) and len(needed) <= _LIGHT
        return is_plain and not turn.stores and all(x.lanes != "strided" for x in loads)

    def _along(
        self, step: _Step, starts: Sequence[str], end: str, sums: _Sums, is_light: bool
    ) -> None:
        function = self.function
        done = self._abreast(step, starts, end, sums) if is_light else "0"
        with (
            function.only_if(function.let(f"icmp slt i64 {done}, {end}")),
            self._inner_loop(done, end, sums) as (lane, running),
        ):
            step(running, starts, self._span(lane, end))

    def _abreast(self, step: _Step, starts: Sequence[str], end: str, sums: _Sums) -> str:
        """Takes whole vectors several at a time, none waiting for another. Gives the lanes done."""
        function, let, wide = self.function, self.function.let, self.wide
        group = _ABREAST * wide.width
        done = let(f"and i64 {end}, {-group}")
        with (
            function.only_if(let(f"icmp sgt i64 {done}, 0")),
            function.loop(0, done, group * _RUN) as start,
        ):
            runs = [{x: self._started(x, x.dtype) for x in sums} for _ in range(_ABREAST)]
            stop = function.least(let(f"add i64 {start}, {group * _RUN}"), done)
            with function.loop(start, stop, group) as first:
                for number, run in enumerate(runs):
                    lane = let(f"add i64 {first}, {number * wide.width}")
                    # The processor keeps this loop fed by itself, and hints only slow it.
                    step(run, starts, Span(lane, str(wide.width), "true", fetches=False))
            for node, accumulator in sums.items():
                parts = [wide.held(run[node].get(), node.dtype) for run in runs]
                self._absorb(node, accumulator, reduce(partial(combine_pair, node.detail), parts))
        return done

    def _started(self, node: Expr, dtype: DType) -> Variable:
        start = self.wide.of(identity(node.detail, dtype))
        return self.function.variable(self.wide.vector(type_of(dtype)), start)

    def _absorb(self, node: Expr, accumulator: Variable, run: Expr) -> None:
        total = self.wide.held(accumulator.get(), _accumulator(node))
        accumulator.set(self.wide.of(combine_pair(node.detail, total, cast(run, total.dtype))))

    @contextmanager
    def _inner_loop(self, first: int | str, end: str, sums: _Sums) -> Iterator[tuple[str, _Sums]]:
        """A float32 sum takes a few terms at a time in its own precision, which is quicker."""
        function, wide = self.function, self.wide
        step = 1 if self.program.is_across else wide.width
        narrow = [x for x in sums if x.op == "reduce" and _accumulator(x) is not x.dtype]
        if not narrow:
            with function.loop(first, end, step) as inner:
                yield inner, sums
            return
        with function.loop(first, end, step * _RUN) as start:
            runs = {x: self._started(x, x.dtype) for x in narrow}
            stop = function.least(function.let(f"add i64 {start}, {step * _RUN}"), end)
            with function.loop(start, stop, step) as inner:
                yield inner, sums | runs
            for node, run in runs.items():
                self._absorb(node, sums[node], wide.held(run.get(), node.dtype))

    @contextmanager
    def _carrying(self, sums: _Sums, span: Span, top: int | str) -> Iterator[None]:
        """Keeps accumulators on the stack from one band of rows to the next."""
        function, let, kept = self.function, self.function.let, []
        for node, accumulator in sums.items():
            dtype = _accumulator(node)
            kind, size = self.wide.vector(type_of(dtype)), dtype.itemsize
            buffer = function.variable(f"[{(WIDEST_BAND + 16) * size} x i8]")
            place = function.offset(buffer.address, span.start, f"[{size} x i8]")
            earlier, is_first = (
                let(f"load {kind}, ptr {place}, align 1"),
                let(f"icmp eq i64 {top}, 0"),
            )
            accumulator.set(
                let(f"select i1 {is_first}, {kind} {accumulator.get()}, {kind} {earlier}")
            )
            kept.append((kind, accumulator, place))
        yield
        for kind, accumulator, place in kept:
            function.do(f"store {kind} {accumulator.get()}, ptr {place}, align 1")

    def _worth_parking(self, number: int, parked: dict[Expr, int]) -> dict[Expr, int]:
        """A costly value that the next pass needs again, and the result that can hold it."""
        program, passes = self.program, self.program.passes
        if number + 1 == len(passes):
            return {}
        computed = [x for x in program.needs(passes[number], parked) if x not in parked]
        for node in program.needs(passes[number + 1], computed):
            if node in computed and node in program.inner and _is_costly(node):
                for place in passes[-1].stores:
                    if program.arrays[place][:2] == (node.dtype, "unit"):
                        return {node: place}
        return {}

    def _prepare(self, turn: Pass, needed: Sequence[Expr]) -> _Sums:
        """Compute what a pass does not change, and start its accumulators."""
        for node in needed:
            if node not in self.program.inner and node.op != "constant":
                self.steady.of(node)
                if node not in self.wide.known:
                    self.wide.known[node] = self.steady.shuffled(node, node, [0] * self.wide.width)
        scans = [x for x in needed if x.op == "scan"]
        return {x: self._started(x, _accumulator(x)) for x in [*turn.reductions, *scans]}

    def _step(
        self,
        turn: Pass,
        needed: Sequence[Expr],
        parked: dict[Expr, int],
        sums: _Sums,
        places: Sequence[str],
        span: Span,
    ) -> None:
        before = dict(self.wide.known)
        loads = {x: x.detail for x in needed if x.op == "load" and x in self.program.inner}
        self._load(
            loads | {x: n for x, n in parked.items() if x in needed}, places, span, self.wide
        )
        for node in needed:
            if node.op == "scan" and node not in parked:
                self._scan(node, sums[node])
            self.wide.of(node)
        self._store(turn.stores, {x: sums[x] for x in turn.reductions}, places, span, self.wide)
        self.wide.known = before

    def _scan(self, node: Expr, carry: Variable) -> None:
        wide, width, dtype = self.wide, self.wide.width, _accumulator(node)
        total, reach = cast(node.operands[0], dtype), 1
        while reach < width and not self.program.is_across:
            # Within ever larger groups, the second half gains the first half's total.
            order = [i - i % reach - 1 if i & reach else width for i in range(width)]
            total = total + wide.held(wide.shuffled(total, constant(0, dtype), order), dtype)
            reach *= 2
        total = total + wide.held(carry.get(), dtype)
        carry.set(wide.shuffled(total, total, [width - 1] * width) if reach > 1 else wide.of(total))
        wide.known[node] = wide.of(cast(total, node.dtype))

    def _finish(self, node: Expr, accumulator: Variable) -> None:
        values, dtype = self.wide, _accumulator(node)
        total = values.held(accumulator.get(), dtype)
        while values.width > self.steady.width:
            half = values.width // 2
            parts = [values.shuffled(total, total, range(at, at + half)) for at in (0, half)]
            values = Values(self.function, half)
            total = combine_pair(node.detail, *[values.held(part, dtype) for part in parts])
        self.steady.known[node] = values.of(cast(total, node.dtype))

    def _load(self, loads: dict[Expr, int], at: Sequence[str], span: Span, values: Values) -> None:
        function = self.function
        kinds = {node: values.vector(stored_type(node.dtype)) for node in loads}
        read = {node: function.variable(kind) for node, kind in kinds.items()}
        for is_full in self._cases(span, values) if loads else ():
            for node, place in loads.items():
                read[node].set(self.traffic.move(place, at[place], span, values, is_full))
        for node, variable in read.items():
            value = variable.get()
            if node.dtype is d.bool_:
                value = function.let(f"icmp ne {kinds[node]} {value}, zeroinitializer")
            values.known[node] = value

    def _store(
        self,
        stores: dict[int, Expr],
        sums: _Sums,
        at: Sequence[str],
        span: Span,
        values: Values,
    ) -> None:
        raw = {
            n: values.of(cast(x, d.uint8) if x.dtype is d.bool_ else x) for n, x in stores.items()
        }
        for is_full in self._cases(span, values) if stores or sums else ():
            for place, value in raw.items():
                self.traffic.move(place, at[place], span, values, is_full, value)
            for node, accumulator in sums.items():
                term = node.operands[0]
                if not is_full and not self.program.is_across:
                    mask = values.held(self.traffic.mask(span), d.bool_)
                    term = where(mask, term, identity(node.detail, term.dtype))
                total = combine_pair(node.detail, values.held(accumulator.get(), node.dtype), term)
                accumulator.set(values.of(total))

    def _cases(self, span: Span, values: Values) -> Iterable[bool]:
        is_known = values.width == 1 or span.is_full == "true"
        return [True] if is_known else self.function.either(span.is_full)


def llvm_source(program: Program) -> str:
    return _Emitter(program).text()

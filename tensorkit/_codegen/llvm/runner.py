"""The LLVM functions that go through a table of kernels with no Python between them.

    void run(i64* table, i64 start, ptr* objects, i64 threads, ptr lead, ptr board)

A table has a cell for the entry that stopped, the counts of its moves and entries, and pointers to
those. A move is a cell to set, one of the NumPy arrays in `objects`, and an offset from its
elements. An entry is a kernel with its first two arguments, the most threads that it can use, and
whether it can stop the run, which it does by setting the first cell of its first argument.

`ufunc` and `branch` are two such kernels: one of NumPy's inner loops, and the test of a bool.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from tensorkit._codegen.llvm.relay import HOLDERS_CELL
from tensorkit._codegen.llvm.values import DATA_OFFSET, Function

_INVALID = "1"  # `FE_INVALID`, on x86-64 and on Arm.
_KERNEL = "(ptr %status, ptr %arguments, ptr %team, i64 %member)"


class _Function(Function):
    def cell(self, table: str, place: int | str, kind: str = "i64") -> str:
        return self.let(f"load {kind}, ptr {self.offset(table, place, 'i64')}")

    def elements(self, array: str) -> str:
        return self.let(f"load ptr, ptr {self.offset(array, DATA_OFFSET)}")

    @contextmanager
    def counting(self, start: int | str, stop: str) -> Iterator[str]:
        with self.only_if(self.let(f"icmp slt i64 {start}, {stop}")), self.loop(start, stop) as at:
            yield at

    def when_set(self, value: str, kind: str = "i64") -> AbstractContextManager[None]:
        return self.only_if(self.let(f"icmp ne {kind} {value}, 0"))


def _run() -> _Function:
    f = _Function()
    moves, entries = f.cell("%table", 3, "ptr"), f.cell("%table", 4, "ptr")
    with f.counting(0, f.cell("%table", 1)) as number:
        move = f.offset(moves, number, "[3 x i64]")
        elements = f.elements(f.cell("%objects", f.cell(move, 1), "ptr"))
        f.do(f"store ptr {f.offset(elements, f.cell(move, 2))}, ptr {f.cell(move, 0, 'ptr')}")
    is_shared = f.let("icmp sgt i64 %threads, 1")

    def hold(change: int) -> None:
        with f.only_if(is_shared):
            f.let(
                f"atomicrmw add ptr {f.offset('%board', HOLDERS_CELL, 'i64')}, i64 {change} seq_cst"
            )

    def leave(stop: int | str) -> None:
        hold(-1)
        f.do(f"store i64 {stop}, ptr %table\nret void\n{f.label()}:")

    hold(1)
    with f.counting("%start", f.cell("%table", 2)) as number:
        entry = f.offset(entries, number, "[5 x i64]")
        kernel, first, arguments = [f.cell(entry, place, "ptr") for place in range(3)]
        size, given = f.least(f.cell(entry, 3), "%threads"), f"ptr {first}, ptr {arguments}"
        for is_alone in f.either(f.let(f"icmp slt i64 {size}, 2")):
            if is_alone:
                f.do(f"call void {kernel}({given}, ptr null, i64 0)")
                continue
            threads = f.let(f"trunc i64 {size} to i32")
            f.do(f"call void %lead(ptr %board, ptr {kernel}, {given}, i32 {threads})")
        with f.when_set(f.cell(entry, 4)), f.when_set(f.cell(first, 0)):
            f.do(f"store i64 0, ptr {first}")
            leave(number)
    leave(-1)
    return f


def _ufunc() -> _Function:
    f = _Function()
    loop, context, own, sizes, strides, arrays, offsets = [
        f.cell("%arguments", place, "ptr") for place in (0, 1, 2, 6, 7, 8, 9)
    ]
    count, rows, is_strict = [f.cell("%arguments", place) for place in (3, 4, 5)]
    pointers = f.let(f"alloca ptr, i64 {count}")
    with f.when_set(is_strict):
        f.call("i32", "feclearexcept", ("i32", _INVALID))
    with f.loop(0, rows) as row:
        line = f.offset(offsets, f.let(f"mul i64 {row}, {count}"), "i64")
        with f.loop(0, count) as operand:
            start = f.offset(f.elements(f.cell(arrays, operand, "ptr")), f.cell(line, operand))
            f.do(f"store ptr {start}, ptr {f.offset(pointers, operand, 'ptr')}")
        given = ", ".join([f"ptr {x}" for x in (context, pointers, sizes, strides, own)])
        f.let(f"call i32 {loop}({given})")
    with f.when_set(is_strict), f.when_set(f.call("i32", "fetestexcept", ("i32", _INVALID)), "i32"):
        f.do("store i64 1, ptr %status")
    f.do(f"ret void\n{f.label()}:")
    return f


def _branch() -> _Function:
    f = _Function()
    truth = f.let(f"icmp ne i8 {f.cell(f.elements(f.cell('%arguments', 0, 'ptr')), 0, 'i8')}, 0")
    outcome = f.let(f"zext i1 {truth} to i64")
    f.do(f"store i64 {f.let(f'xor i64 {outcome}, ' + f.cell('%arguments', 1))}, ptr %status")
    f.do(f"ret void\n{f.label()}:")
    return f


def runner_source() -> str:
    run = "@run(ptr %table, i64 %start, ptr %objects, i64 %threads, ptr %lead, ptr %board)"
    functions = {run: _run(), f"@ufunc{_KERNEL}": _ufunc(), f"@branch{_KERNEL}": _branch()}
    texts = []
    for signature, function in functions.items():
        function.do("unreachable")
        body, _, weights = function.text(f"void {signature}").rpartition("\n")
        texts.append(body)
    return "\n".join([*texts, weights])

"""Writes the LLVM IR that computes an expression on a vector of elements."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tensorkit._codegen.expressions import COMPARISONS, Expr
from tensorkit._codegen.llvm.approximations import APPROXIMATIONS
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType

# In NumPy's ABI the address of the elements comes straight after Python's header.
DATA_OFFSET = object.__basicsize__
# The name of a function that was compiled apart, given its place among those that this one calls.
CALLEE = "tensorkit_callee_{}"
_INSTRUCTIONS = ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")
_FLOATS: dict[DType, str] = {d.float32: "float", d.float64: "double"}
_ORDERED = {"lt": "olt", "le": "ole", "eq": "oeq", "ne": "une"}


def is_vectorised(expr: Expr) -> bool:
    """If not, each element costs a call to the C library."""
    return expr.op != "call" or expr.detail in _INSTRUCTIONS or expr.detail in APPROXIMATIONS


def stored_type(dtype: DType) -> str:
    """Half precision is held as integers, so that only a conversion treats it as a number."""
    return _FLOATS.get(dtype) or f"i{8 * dtype.itemsize}"


def type_of(dtype: DType) -> str:
    return "i1" if dtype is d.bool_ else stored_type(dtype)


class Function:
    """The text of a function. Variables live on the stack until LLVM makes them registers."""

    def __init__(self) -> None:
        self.declarations: dict[str, None] = {}
        self.variables: list[str] = []
        self.lines: list[str] = []
        self._count = 0

    def label(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def let(self, instruction: str) -> str:
        name = f"%{self.label()}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def call(self, returned: str, name: str, *arguments: tuple[str, str]) -> str:
        self.declarations[f"declare {returned} @{name}({', '.join([t for t, _ in arguments])})"] = (
            None
        )
        text = f"call {returned} @{name}({', '.join(map(' '.join, arguments))})"
        if returned == "void":
            self.do(text)
            return ""
        return self.let(text)

    def variable(self, kind: str, start: str | None = None) -> Variable:
        variable = Variable(self, kind, f"%{self.label()}")
        self.variables.append(f"{variable.address} = alloca {kind}")
        if start is not None:
            variable.set(start)
        return variable

    def offset(self, address: str, count: str | int, kind: str = "i8") -> str:
        return self.let(f"getelementptr {kind}, ptr {address}, i64 {count}")

    def least(self, a: str, b: str) -> str:
        return self.call("i64", "llvm.smin.i64", ("i64", a), ("i64", b))

    @contextmanager
    def loop(self, start: str | int, stop: str | int, step: str | int = 1) -> Iterator[str]:
        """It runs at least once."""
        counter, body, after = self.variable("i64", str(start)), self.label(), self.label()
        self.do(f"br label %{body}\n{body}:")
        position = counter.get()
        yield position
        counter.set(following := self.let(f"add nsw i64 {position}, {step}"))
        more = self.let(f"icmp slt i64 {following}, {stop}")
        self.do(f"br i1 {more}, label %{body}, label %{after}\n{after}:")

    @contextmanager
    def only_if(self, condition: str) -> Iterator[None]:
        body, after = self.label(), self.label()
        self.do(f"br i1 {condition}, label %{body}, label %{after}\n{body}:")
        yield
        self.do(f"br label %{after}\n{after}:")

    def either(self, usually: str, is_even: bool = False) -> Iterator[bool]:
        """Yields True to write the usual branch, then False to write the other."""
        usual, rare, after = self.label(), self.label(), self.label()
        odds = "" if is_even else ", !prof !0"
        self.do(f"br i1 {usually}, label %{usual}, label %{rare}{odds}\n{usual}:")
        yield True
        self.do(f"br label %{after}\n{rare}:")
        yield False
        self.do(f"br label %{after}\n{after}:")

    @contextmanager
    def claiming(self, pieces: str, share: str) -> Iterator[str]:
        """Each piece that this `%member` of the `%team` gets, `share` at a time.

        It starts with its own part, which may be in its cache, and then helps with the others'.
        """
        let = self.let
        alone = self.variable("[9 x i64]", f"[i64 1{', i64 0' * 8}]").address
        team = let(f"select i1 {let('icmp eq ptr %team, null')}, ptr {alone}, ptr %team")
        size = let(f"load i64, ptr {team}")
        with self.loop(0, size) as turn:
            part = let(f"urem i64 {let(f'add i64 %member, {turn}')}, {size}")
            following = let(f"add i64 {part}, 1")
            start, end = (
                let(f"udiv i64 {let(f'mul i64 {n}, {pieces}')}, {size}") for n in (part, following)
            )
            self.do("br label %claim\nclaim:")
            counter = self.offset(team, following, "[8 x i64]")
            taken = let(f"atomicrmw add ptr {counter}, i64 {share} monotonic")
            first = let(f"add i64 {start}, {taken}")
            self.do(f"br i1 {let(f'icmp slt i64 {first}, {end}')}, label %work, label %done\nwork:")
            with self.loop(first, self.least(let(f"add i64 {first}, {share}"), end)) as piece:
                yield piece
            self.do("br label %claim\ndone:")

    def text(self, signature: str) -> str:
        body = [f"define {signature} nounwind {{", *self.variables, *self.lines, "}"]
        return "\n".join([*self.declarations, *body, '!0 = !{!"branch_weights", i32 200, i32 1}'])


class Variable:
    def __init__(self, function: Function, kind: str, address: str) -> None:
        self._function, self._kind, self.address = function, kind, address

    def get(self) -> str:
        return self._function.let(f"load {self._kind}, ptr {self.address}")

    def set(self, value: str) -> None:
        self._function.do(f"store {self._kind} {value}, ptr {self.address}")


def literal(expr: Expr) -> str:
    if not expr.is_float:
        return str(expr.detail)
    value = float(expr.detail)
    if expr.dtype is d.float32 and math.isfinite(value):
        (value,) = struct.unpack("f", struct.pack("f", value))
    return f"0x{struct.pack('>d', value).hex()}"


class Values:
    """The expressions that have been computed so far, as vectors of one width."""

    def __init__(self, function: Function, width: int) -> None:
        self.function, self.width = function, width
        self.known: dict[Expr, str] = {}

    def vector(self, element: str) -> str:
        return f"<{self.width} x {element}>"

    def typed(self, expr: Expr) -> str:
        return f"{self.vector(type_of(expr.dtype))} {self.of(expr)}"

    def held(self, name: str, dtype: DType) -> Expr:
        """An expression for a value that the IR already has."""
        expr = Expr("held", dtype)
        self.known[expr] = name
        return expr

    def spread(self, scalar: str, element: str) -> str:
        let, kind = self.function.let, self.vector(element)
        one = let(f"insertelement {kind} poison, {element} {scalar}, i32 0")
        return let(
            f"shufflevector {kind} {one}, {kind} poison, {self.vector('i32')} zeroinitializer"
        )

    def shuffled(self, a: Expr, b: Expr, places: Sequence[int]) -> str:
        order = f"<{len(places)} x i32> <{', '.join([f'i32 {place}' for place in places])}>"
        return self.function.let(f"shufflevector {self.typed(a)}, {self.typed(b)}, {order}")

    def of(self, expr: Expr) -> str:
        if expr.op == "constant":
            return f"splat ({type_of(expr.dtype)} {literal(expr)})"
        if expr not in self.known:
            self.known[expr] = self._computed(expr)
        return self.known[expr]

    def intrinsic_suffix(self, element: str) -> str:
        return f"v{self.width}{ {'float': 'f32', 'double': 'f64'}.get(element, element) }"

    def _computed(self, expr: Expr) -> str:
        op, operands, let = expr.op, expr.operands, self.function.let
        kind, first = self.vector(type_of(expr.dtype)), operands[0]
        if op == "cast":
            return self._converted(first, expr.dtype)
        if op == "bits":
            return let(f"bitcast {self.typed(first)} to {kind}")
        if op == "neg":
            return let(f"fneg {self.typed(first)}")
        if op == "where":
            return let(f"select {', '.join(map(self.typed, operands))}")
        if op == "rarely":
            return self._with_exceptions(expr)
        if op == "call" and expr.detail in APPROXIMATIONS:
            return self.of(APPROXIMATIONS[expr.detail](*operands))
        if not is_vectorised(expr):
            return self._from_library(expr.detail, operands)
        if op in ("call", "abs", "fma"):
            name = {"abs": "fabs", "fma": "fma"}.get(op, expr.detail)
            name = f"llvm.{name}.{self.intrinsic_suffix(type_of(expr.dtype))}"
            return self.function.call(kind, name, *[(kind, self.of(x)) for x in operands])
        if op in COMPARISONS:
            signed = "" if op in ("eq", "ne") else "s" if first.dtype.is_signed else "u"
            op = f"fcmp {_ORDERED[op]}" if first.is_float else f"icmp {signed}{op}"
        elif op == "shr":
            op = "ashr" if first.dtype.is_signed else "lshr"
        elif first.is_float:
            op = f"f{op}"
        elif op == "div":
            op = "sdiv"
        return let(f"{op} {self.typed(first)}, {self.of(operands[1])}")

    def _converted(self, x: Expr, dtype: DType) -> str:
        let, kind, half = self.function.let, self.vector(type_of(dtype)), self.vector("half")
        source = self.typed(x)
        if x.dtype is d.float16:
            return let(f"fpext {half} {let(f'bitcast {source} to {half}')} to {kind}")
        if dtype is d.float16:
            return let(f"bitcast {half} {let(f'fptrunc {source} to {half}')} to {kind}")
        grows = dtype.itemsize > x.dtype.itemsize or x.dtype is d.bool_
        if x.is_float and not dtype.is_floating_point:
            # Out of range it is some number, as in NumPy, and not undefined.
            return let(f"freeze {kind} {let(f'fptosi {source} to {kind}')}")
        if x.is_float:
            how = "fpext" if grows else "fptrunc"
        elif dtype.is_floating_point:
            how = "sitofp" if x.dtype.is_signed else "uitofp"
        elif grows:
            how = "sext" if x.dtype.is_signed else "zext"
        else:
            how = "trunc" if dtype.itemsize < x.dtype.itemsize else "bitcast"
        return let(f"{how} {source} to {kind}")

    def _from_library(self, name: str, operands: Sequence[Expr]) -> str:
        """One element at a time, in double precision."""
        function, dtype = self.function, operands[0].dtype
        wide = [x if dtype is d.float64 else Expr("cast", d.float64, (x,)) for x in operands]
        buffers = [function.variable(self.vector("double"), self.of(x)) for x in wide]
        with function.loop(0, self.width) as lane:
            places = [function.offset(buffer.address, lane, "double") for buffer in buffers]
            arguments = [("double", function.let(f"load double, ptr {x}")) for x in places]
            function.do(
                f"store double {function.call('double', name, *arguments)}, ptr {places[0]}"
            )
        result = self.held(buffers[0].get(), d.float64)
        return self.of(result if dtype is d.float64 else Expr("cast", dtype, (result,)))

    def _with_exceptions(self, expr: Expr) -> str:
        function, (condition, usual, *operands) = self.function, expr.operands
        result = function.variable(self.vector(type_of(expr.dtype)), self.of(usual))
        flags = function.let(f"bitcast {self.typed(condition)} to i{self.width}")
        for is_usual in function.either(function.let(f"icmp eq i{self.width} {flags}, 0")):
            if not is_usual:
                exact = self.held(self._from_library(expr.detail, operands), expr.dtype)
                result.set(self.of(Expr("where", expr.dtype, (condition, exact, usual))))
        return result.get()

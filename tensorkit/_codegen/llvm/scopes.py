"""Computes the expressions of a native kernel, as scalars or as vectors of any width."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tensorkit._codegen.expressions import Expr
from tensorkit._codegen.llvm.values import Function, Values, literal, type_of
from tensorkit._dtypes.classes import DType


def width_of(expr: Expr) -> int:
    """0 for a scalar."""
    return expr.shape[0] if expr.shape else 0


class _Scalars(Values):
    def vector(self, element: str) -> str:
        return element

    def intrinsic_suffix(self, element: str) -> str:
        return super().intrinsic_suffix(element).removeprefix("v1")

    def of(self, expr: Expr) -> str:
        assert not expr.shape, "a vector stands where a scalar must"
        if expr.op == "held" and expr not in self.known:
            raise AssertionError("a value is used outside the block that made it")
        return literal(expr) if expr.op == "constant" else super().of(expr)


class _Vectors(Values):
    def __init__(self, scalars: _Scalars, width: int) -> None:
        super().__init__(scalars.function, width)
        self._scalars = scalars

    def held(self, name: str, dtype: DType) -> Expr:
        expr = super().held(name, dtype)
        expr.shape = (self.width,)
        return expr

    def of(self, expr: Expr) -> str:
        if expr not in self.known and expr.op != "constant":
            if not expr.shape:
                self.known[expr] = self.spread(self._scalars.of(expr), type_of(expr.dtype))
            assert expr.shape in ((), (self.width,)), "vectors of two widths meet"
            assert expr in self.known or expr.op != "held", "a value is used outside its block"
        return super().of(expr)


class Scope:
    """The values that the code written so far has at hand."""

    def __init__(self) -> None:
        self.function = Function()
        self._scalars = _Scalars(self.function, 1)
        self._by_width: dict[int, Values] = {0: self._scalars}

    def values(self, width: int) -> Values:
        if width not in self._by_width:
            self._by_width[width] = _Vectors(self._scalars, width)
        return self._by_width[width]

    def held(self, name: str, dtype: DType, width: int = 0) -> Expr:
        return self.values(width).held(name, dtype)

    def name_of(self, expr: Expr, width: int) -> str:
        return self.values(width).of(expr)

    def typed(self, expr: Expr, width: int) -> str:
        return self.values(width).typed(expr)

    def type_for(self, dtype: DType, width: int) -> str:
        return self.values(width).vector(type_of(dtype))

    @contextmanager
    def block(self) -> Iterator[None]:
        """What is computed within may not have run, so it is forgotten afterwards."""
        counts = {width: len(values.known) for width, values in self._by_width.items()}
        yield
        for width, values in self._by_width.items():
            while len(values.known) > counts.get(width, 0):
                values.known.popitem()

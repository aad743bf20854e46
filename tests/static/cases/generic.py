"""Generic code that the plugin must prove. A line marked `# error:` must get that message."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar, assert_type

import tensorkit as tk
from tensorkit import (
    Bool,
    Complex64,
    Complex128,
    ComplexToReal,
    DType,
    Float16,
    Float32,
    Float64,
    Floating,
    FloatPromoted,
    Inexact,
    Int32,
    Int64,
    Promoted,
    Tensor,
)

A = TypeVar("A", bound=DType)
B = TypeVar("B", bound=DType)
C = TypeVar("C", bound=DType)
E = TypeVar("E", bound=DType)
G = TypeVar("G", bound=DType)
F = TypeVar("F", bound=Floating)
X = TypeVar("X", bound=Inexact)
N = TypeVar("N", bound=tk.Integer | Inexact)
Choice = TypeVar("Choice", Int32, Float64, Complex64)

i32 = tk.ones(2, dtype=tk.int32)
f16 = tk.ones(2, dtype=tk.float16)
f32 = tk.ones(2)
f64 = tk.ones(2, dtype=tk.float64)
c128 = tk.ones(2, dtype=tk.complex128)


def nested(
    a: Tensor[A], b: Tensor[B]
) -> Tensor[Promoted[FloatPromoted[ComplexToReal[A]], FloatPromoted[ComplexToReal[B]]]]:
    return b.abs().sin() + a.sin().abs()


assert_type(nested(i32, c128), Tensor[Float64])
assert_type(nested(f16, f16), Tensor[Float16])
assert_type(nested(b=f16, a=i32), Tensor[Float32])


def plus(a: Tensor[A], b: Tensor[B]) -> Tensor[Promoted[A, B]]:
    return a + b


def commuted(a: Tensor[A], b: Tensor[B]) -> Tensor[Promoted[A, B]]:
    return plus(b, a)


def recursive(a: Tensor[A], b: Tensor[B], depth: int) -> Tensor[Promoted[A, B]]:
    return recursive(b, a, depth - 1) if depth else tk.mul(b, a)


def associated(a: Tensor[A], b: Tensor[B], c: Tensor[C]) -> Tensor[Promoted[A, Promoted[B, C]]]:
    total = (c + a) * b
    total = total + a
    return total


def five(
    a: Tensor[A], b: Tensor[B], c: Tensor[C], e: Tensor[E], g: Tensor[G]
) -> Tensor[FloatPromoted[Promoted[Promoted[A, B], Promoted[C, Promoted[E, G]]]]]:
    return (g + e + c + b + a + g).sin().cos()


def equal_by_table(a: Tensor[A], b: Tensor[B]) -> Tensor[ComplexToReal[Promoted[A, B]]]:
    parts = a.real + b.real
    return parts


def divided(a: Tensor[A], b: Tensor[B]) -> Tensor[FloatPromoted[Promoted[A, B]]]:
    return a / b


def converted(a: Tensor[A], b: Tensor[B]) -> Tensor[Promoted[A, B]]:
    return tk.cat((b, a)) + a.to(tk.promote_types(a.dtype, b.dtype))


def scaled(a: Tensor[A]) -> Tensor[FloatPromoted[A]]:
    return 0.5 * a + 1


def summed(a: Tensor[A]) -> Tensor[Promoted[A, Int64]]:
    return a.sum()


def averaged(a: Tensor[A]) -> Tensor[FloatPromoted[A]]:
    return (a * 1.0).mean()


def kept(a: Tensor[F]) -> Tensor[FloatPromoted[ComplexToReal[F]]]:
    return a


def spread(a: Tensor[X]) -> Tensor[ComplexToReal[X]]:
    return a.std().sqrt()


def union_bound(a: Tensor[N]) -> Tensor[N]:
    return a * 2 + a


def constant(a: Tensor[A]) -> Tensor[Promoted[A, Complex128]]:
    return a + c128


def several(
    a: Tensor[A], b: Tensor[B]
) -> tuple[Tensor[FloatPromoted[A]], list[Tensor[Promoted[A, B]]]]:
    return a.exp(), [a + b, b * a]


assert_type(several(i32, f64), tuple[Tensor[Float32], list[Tensor[Float64]]])


def over_items(items: Sequence[Tensor[A]]) -> dict[str, Tensor[FloatPromoted[A]] | None]:
    return {str(place): item.sin() for place, item in enumerate(items)}


assert_type(over_items([i32, i32]), dict[str, Tensor[Float32] | None])


def yielded(*items: Tensor[A]) -> Iterator[Tensor[FloatPromoted[A]]]:
    for item in items:
        yield item.log()


assert_type(next(yielded(i32, i32)), Tensor[Float32])
assert_type(next(yielded(*[i32, i32])), Tensor[Float32])


def takes_marker(a: Tensor[A], weight: Tensor[FloatPromoted[A]]) -> Tensor[FloatPromoted[A]]:
    return a.sin() * weight


def passes_marker(b: Tensor[B]) -> Tensor[FloatPromoted[B]]:
    return takes_marker(b, b.cos())


assert_type(takes_marker(i32, f32), Tensor[Float32])
takes_marker(i32, f64)  # error: has incompatible type "Tensor[Float64]"; expected "Tensor[Float32]"


def constrained(a: Tensor[Choice]) -> Tensor[ComplexToReal[FloatPromoted[Choice]]]:
    return a.sin().abs()


def constrained_in_steps(a: Tensor[Choice]) -> tuple[Tensor[FloatPromoted[Choice]], int]:
    result = a.sin()
    return result, 1


assert_type(constrained(i32), Tensor[Float32])

Magnitude: TypeAlias = Tensor[ComplexToReal[FloatPromoted[A]]]


def aliased(a: Tensor[B]) -> Magnitude[B]:
    return a.sin().abs()


def aliased_concretely() -> Magnitude[Complex128]:
    return f64


assert_type(aliased(c128), Tensor[Float64])


@dataclass
class Layer(Generic[A]):
    raw: Tensor[A]
    weight: Tensor[FloatPromoted[A]]

    @property
    def size(self) -> Tensor[ComplexToReal[FloatPromoted[A]]]:
        return self.weight.abs()

    def forward(self, b: Tensor[B]) -> Tensor[Promoted[FloatPromoted[A], B]]:
        return b * self.weight

    def __call__(self, b: Tensor[B]) -> Tensor[Promoted[FloatPromoted[A], B]]:
        return self.forward(b)


class Doubled(Layer[A]):
    def twice(self, b: Tensor[B]) -> Tensor[Promoted[B, FloatPromoted[A]]]:
        return super().forward(b) + self(b)


class Pair(NamedTuple, Generic[A]):
    raw: Tensor[A]
    smooth: Tensor[FloatPromoted[A]]


def paired(a: Tensor[A]) -> Pair[A]:
    return Pair(a, a.tanh())


layer = Doubled(i32, f32)
assert_type(layer.weight, Tensor[Float32])
assert_type(layer.size, Tensor[Float32])
assert_type(layer.forward(f64), Tensor[Float64])
assert_type(layer(f16), Tensor[Float32])
assert_type(paired(i32).smooth, Tensor[Float32])
assert_type(paired(i32)[1], Tensor[Float32])


def with_a_local(a: Tensor[A]) -> Tensor[Float32]:
    def local(b: Tensor[B]) -> Tensor[FloatPromoted[B]]:
        return b.sin()

    return local(i32)


def with_a_callback(
    f: Callable[[Tensor[A]], Tensor[FloatPromoted[A]]], a: Tensor[A]
) -> Tensor[FloatPromoted[A]]:
    return f(a).exp()


renamed = plus
assert_type(renamed(i32, f16), Tensor[Float16])


def with_unknowns(bare: Tensor, some: Tensor[DType]) -> None:
    assert_type(plus(bare, f16), Tensor[Any])
    assert_type(scaled(some), Tensor[Inexact])
    assert_type(plus(some, c128), Tensor[Complex128])


def written_out(a: Tensor[Promoted[Int32, FloatPromoted[Bool]]]) -> Tensor[Float32]:
    return a


deep = plus(plus(plus(plus(plus(plus(i32, i32), i32), i32), i32), i32), i32)
deep_float = scaled(scaled(scaled(scaled(scaled(scaled(scaled(scaled(scaled(scaled(deep))))))))))
assert_type(deep_float, Tensor[Float32])


def forgets_to_promote(a: Tensor[A]) -> Tensor[A]:
    return a.sin()  # error: (got "Tensor[FloatPromoted[A]]", expected "Tensor[A]")


def promotes_too_early(a: Tensor[A], b: Tensor[B]) -> Tensor[FloatPromoted[Promoted[A, B]]]:
    return a.sin() + b.sin()  # error: got "Tensor[Promoted[FloatPromoted[A], FloatPromoted[B]]]"


def drops_an_operand(a: Tensor[A], b: Tensor[B]) -> Tensor[Promoted[A, B]]:
    return a + a  # error: (got "Tensor[A]", expected "Tensor[Promoted[A, B]]")


def wrong_in_a_list(a: Tensor[A]) -> list[Tensor[FloatPromoted[A]]]:
    return [a.sin(), a.float()]  # error: List item 1 has incompatible type "Tensor[Float32]"


def wrong_for_one_choice(a: Tensor[Choice]) -> Tensor[FloatPromoted[Choice]]:
    return a.sin().abs()  # error: Incompatible return value type (got "Tensor[Float32]"


def may_be_integers(a: Tensor[A]) -> None:
    a.mean()  # error: mean needs a floating or complex tensor, got bool (for A = Bool)


def out_of_bounds() -> None:
    kept(i32)  # error: Value of type variable "F" of "kept" cannot be "Int32"
    spread(i32)  # error: Value of type variable "X" of "spread" cannot be "Int32"


def too_few(a: Tensor[Promoted[Float32]]) -> None: ...  # error: takes 2 type argument(s), got 1


def not_a_dtype(a: Tensor[FloatPromoted[int]]) -> None: ...  # error: a subtype of "AnyDType"


@tk.compile
def fused(a: Tensor[A], b: Tensor[B]) -> Tensor[Promoted[FloatPromoted[A], B]]:
    return a.sin() + b


def calls_of_a_compiled_function(i: Tensor[Int32], x: Tensor[Float64]) -> None:
    assert_type(fused(i, x), Tensor[Float64])
    assert_type(fused(i, i), Tensor[Float32])

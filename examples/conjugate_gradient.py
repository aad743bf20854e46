"""Conjugate gradients for any real or complex dtype, strictly typed under the mypy plugin.

The solution has the dtype of the system and the residual has that of its parts, which the plugin
proves for all seven dtypes at once. Run `python examples/conjugate_gradient.py`.
"""

from collections.abc import Callable
from typing import Annotated, Generic, NamedTuple, TypeVar

import tensorkit as tk
from tensorkit import ComplexToReal, Inexact, Tensor

X = TypeVar("X", bound=Inexact)


class Solution(NamedTuple, Generic[X]):
    x: Annotated[Tensor[X], "n"]
    residual: Annotated[Tensor[ComplexToReal[X]], ""]
    steps: int


def energy(x: Annotated[Tensor[X], "n"]) -> Annotated[Tensor[ComplexToReal[X]], ""]:
    return tk.vdot(x, x).real


def solve(
    multiply: Callable[[Tensor[X]], Tensor[X]], b: Annotated[Tensor[X], "n"], digits: int
) -> Solution[X]:
    """The x with `multiply(x) = b`, for a Hermitian positive definite `multiply`."""
    x, residual, direction = tk.zeros_like(b), b, b
    size = energy(residual)
    goal, steps = size * 10 ** (-2.0 * digits), 0
    while size > goal and steps < 2 * len(b):
        image = multiply(direction)
        step = size / tk.vdot(direction, image).real
        x = x + step * direction
        residual = residual - step * image
        size, previous = energy(residual), size
        direction = residual + (size / previous) * direction
        steps += 1
    return Solution(x, size.sqrt(), steps)


def report(dtype: X, digits: int, n: int = 64) -> None:
    factor = tk.randn(n, n, dtype=dtype) * n**-0.5
    matrix = factor @ factor.mH + tk.eye(n, dtype=dtype)
    b = tk.randn(n, dtype=dtype)
    solution = solve(matrix.mv, b, digits)
    error = (solution.x - tk.linalg.solve(matrix, b)).abs().max().item()
    print(f"{dtype}: {solution.steps} steps, off by at most {error:.1e}")


def main() -> None:
    tk.manual_seed(0)
    report(tk.float32, 5)
    report(tk.complex64, 5)
    report(tk.float64, 12)
    report(tk.complex128, 12)


if __name__ == "__main__":
    main()

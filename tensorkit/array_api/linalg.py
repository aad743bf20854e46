"""The standard's linear algebra extension.

>>> tk.array_api.linalg.trace(tk.ones(2, 3, 3), offset=1)
tensor([2., 2.], dtype=float32)
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, overload

import tensorkit as tk
from tensorkit import (
    Complex64,
    Complex128,
    ComplexToReal,
    Exact,
    Float32,
    Float64,
    Int64,
    Promoted,
    Tensor,
    TensorOf,
)
from tensorkit._errors import ArgumentValueError
from tensorkit.array_api._reductions import reduced
from tensorkit.array_api._types import AnyTensor, Axes, C, D, E, F, X
from tensorkit.linalg import (
    LinAlgError,
    cholesky,
    det,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    inv,
    matrix_power,
    matrix_rank,
    pinv,
    qr,
    slogdet,
    svd,
    svdvals,
)

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


def _promoted(x1: Tensor[Any], x2: Tensor[Any]) -> tuple[Any, Any]:
    """The standard's products promote, where the ops need one dtype."""
    dtype = tk.result_type(x1, x2)
    return tk.as_tensor(x1, dtype), tk.as_tensor(x2, dtype)


@overload
def matmul(x1: Tensor[D], x2: Tensor[D], /) -> Tensor[D]: ...
@overload
def matmul(x1: Tensor[D], x2: Tensor[E], /) -> Tensor[Promoted[D, E]]: ...
def matmul(x1: Any, x2: Any, /) -> Any:
    """The matrix product."""
    return tk.matmul(*_promoted(x1, x2))


@overload
def outer(x1: Tensor[D], x2: Tensor[D], /) -> Tensor[D]: ...
@overload
def outer(x1: Tensor[D], x2: Tensor[E], /) -> Tensor[Promoted[D, E]]: ...
def outer(x1: Any, x2: Any, /) -> Any:
    """The product of each element of one vector with each of another."""
    return tk.outer(*_promoted(x1, x2))


@overload
def tensordot(
    x1: Tensor[D], x2: Tensor[D], /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2
) -> Tensor[D]: ...
@overload
def tensordot(
    x1: Tensor[D], x2: Tensor[E], /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2
) -> Tensor[Promoted[D, E]]: ...
def tensordot(x1: Any, x2: Any, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2) -> Any:
    """Products added up over pairs of axes."""
    return tk.tensordot(*_promoted(x1, x2), axes)


@overload
def vecdot(x1: Tensor[D], x2: Tensor[D], /, *, axis: int = -1) -> Tensor[D]: ...
@overload
def vecdot(x1: Tensor[D], x2: Tensor[E], /, *, axis: int = -1) -> Tensor[Promoted[D, E]]: ...
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    """The dot products along an axis, with `x1` conjugated."""
    first, second = (x.movedim(axis, -1) for x in _promoted(x1, x2))
    if first.shape[-1] != second.shape[-1]:
        lengths = f"{first.shape[-1]} and {second.shape[-1]}"
        raise ArgumentValueError(f"needs vectors of one length, got {lengths}", "vecdot")
    return (first.conj().unsqueeze(-2) @ second.unsqueeze(-1))[..., 0, 0]


@overload
def cross(x1: Tensor[D], x2: Tensor[D], /, *, axis: int = -1) -> Tensor[D]: ...
@overload
def cross(x1: Tensor[D], x2: Tensor[E], /, *, axis: int = -1) -> Tensor[Promoted[D, E]]: ...
def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    """The cross products of vectors of three elements."""
    first, second = _promoted(x1, x2)
    ndim = max(first.ndim, second.ndim)
    return tk.linalg.cross(*[x[(None,) * (ndim - x.ndim)] for x in (first, second)], dim=axis)


@overload
def solve(x1: Tensor[X], x2: Tensor[X], /) -> Tensor[X]: ...
@overload
def solve(x1: Tensor[X], x2: Tensor[E], /) -> Tensor[Promoted[X, E]]: ...
def solve(x1: Any, x2: Any, /) -> Any:
    """The solutions of linear systems. `x2` is one vector, or else matrices."""
    matrices, sides = _promoted(x1, x2)
    if sides.ndim > 1 and sides.shape == matrices.shape[:-1]:  # The op would see vectors.
        sides = sides.unsqueeze(0)
    return tk.linalg.solve(matrices, sides)


def matrix_transpose(x: Tensor[D], /) -> Tensor[D]:
    """A view with the last two axes swapped."""
    return x.transpose(-2, -1)


def diagonal(x: Tensor[D], /, *, offset: int = 0) -> Tensor[D]:
    """A view of a diagonal of each matrix."""
    return x.diagonal(offset, -2, -1)


@overload
def trace(x: Tensor[X], /, *, offset: int = 0, dtype: None = None) -> Tensor[X]: ...
@overload
def trace(x: TensorOf[Exact], /, *, offset: int = 0, dtype: None = None) -> Tensor[Int64]: ...
@overload
def trace(x: AnyTensor, /, *, offset: int = 0, dtype: D) -> Tensor[D]: ...
def trace(x: Any, /, *, offset: int = 0, dtype: object = None) -> Any:
    """The sum of a diagonal of each matrix."""
    return x.diagonal(offset, -2, -1).sum(-1, dtype=dtype)


@overload
def matrix_norm(
    x: Tensor[F], /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] = "fro"
) -> Tensor[F]: ...
@overload
def matrix_norm(
    x: Tensor[Complex64], /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] = "fro"
) -> Tensor[Float32]: ...
@overload
def matrix_norm(
    x: Tensor[Complex128], /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] = "fro"
) -> Tensor[Float64]: ...
@overload
def matrix_norm(
    x: Tensor[C], /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] = "fro"
) -> Tensor[ComplexToReal[C]]: ...
def matrix_norm(
    x: Any, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] = "fro"
) -> Any:
    """The norm of each matrix."""
    return tk.linalg.matrix_norm(x, ord, keepdim=keepdims)


@overload
def vector_norm(
    x: Tensor[F], /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> Tensor[F]: ...
@overload
def vector_norm(
    x: Tensor[Complex64], /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> Tensor[Float32]: ...
@overload
def vector_norm(
    x: Tensor[Complex128], /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> Tensor[Float64]: ...
@overload
def vector_norm(
    x: Tensor[C], /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> Tensor[ComplexToReal[C]]: ...
def vector_norm(x: Any, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Any:
    """The length of the elements along some axes, taken as a vector."""
    return reduced(tk.linalg.vector_norm, x, axis, keepdims, ord=ord)

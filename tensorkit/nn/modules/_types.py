"""The types that the layers' signatures share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from typing_extensions import TypeVar

import tensorkit as tk
from tensorkit import Bool, DType, Floating, Inexact, Int32, Int64, Integer, TensorOf

# A layer's dtype. The default makes a bare `Linear` unchecked, like a bare `Tensor`.
D = TypeVar("D", bound=Inexact, default=Any)
R = TypeVar("R", bound=Floating, default=Any)
# The dtype of one call.
T = TypeVar("T", bound=DType)
N = TypeVar("N", bound=Integer | Floating)
# Whether a pooling layer gives indices too.
Paired = TypeVar("Paired", Literal[False], Literal[True], bool, default=Literal[False])

Device: TypeAlias = tk.device | str | int | None
Ints: TypeAlias = int | Sequence[int]
Indices: TypeAlias = TensorOf[Int64 | Int32]
Mask: TypeAlias = TensorOf[Bool | Floating]
# As in typeshed. An option decides whether such an attribute is None, and its user knows which.
MaybeNone: TypeAlias = Any

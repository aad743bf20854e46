"""Makes each attribute of PyTorch's tensors that ours lack say so.

A `__getattr__` would slow down every attribute of every tensor. So each such name is a descriptor
of a last base class, where a real attribute hides it.
"""

from __future__ import annotations

from typing import NoReturn

from tensorkit._core.tensor import Tensor
from tensorkit._errors import explanation_of_missing
from tensorkit._pytorch.names import NAMES


class _Missing:
    """It has no `__set__`, so users can still give a tensor an attribute of this name."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, tensor: object, owner: type) -> NoReturn:
        reason = explanation_of_missing(f"torch.Tensor.{self._name}")
        raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}. {reason}")


class _Unlisted(type):
    @property  # type: ignore[misc]
    def __dict__(cls) -> dict[str, object]:  # type: ignore[override]
        return {}  # Which keeps the names out of `dir` and `help`.


def explain_missing_methods() -> None:
    missing = {name: _Missing(name) for name in NAMES["torch.Tensor"] if not hasattr(Tensor, name)}
    # A class statement would give `Tensor` the metaclass too, and so a slower `isinstance`.
    Tensor.__bases__ += (_Unlisted("MissingMethods", (), {"__slots__": (), **missing}),)

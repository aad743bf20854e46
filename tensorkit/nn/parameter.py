"""The tensors that a module takes for its own when they are assigned to it."""

from __future__ import annotations

import copy
from typing import Any, Self

from typing_extensions import TypeVar

import tensorkit as tk
from tensorkit import AnyDType, Tensor
from tensorkit._errors import ArgumentTypeError

_D = TypeVar("_D", bound=AnyDType, default=Any)


def _tensor_or_empty(data: object, caller: str) -> Tensor:
    if data is None:
        return tk.empty(0)
    if not isinstance(data, Tensor):
        raise ArgumentTypeError(f"needs a tensor, got {type(data).__name__}; use tk.tensor", caller)
    return data


class Parameter(Tensor[_D]):
    """A tensor that a module lists in ``parameters()`` once it is one of its attributes.

    It is a leaf over the memory of ``data``, and has its dtype. A deep copy or a pickle of it has
    no ``grad``.

    :param requires_grad: False freezes it.

    >>> tk.nn.Parameter(tk.ones(2))
    Parameter containing:
    tensor([1., 1.], dtype=float32, requires_grad=True)
    """

    def __new__(cls, data: Tensor[_D] | None = None, requires_grad: bool = True) -> Self:
        return Tensor._make_subclass(cls, _tensor_or_empty(data, "Parameter"), requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = super().__deepcopy__(memo)
        twin.grad = None
        return twin

    def __getstate__(self) -> Any:
        twin = copy.copy(self)
        twin.grad = None
        return Tensor.__getstate__(twin)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(Tensor[_D]):
    """A tensor that a module converts and saves with its parameters, but does not train.

    Checkers take it for a plain tensor, since one may later be assigned in its place.

    :param persistent: Whether it is in the ``state_dict``.

    >>> module = tk.nn.Module()
    >>> module.steps = tk.nn.Buffer(tk.tensor(0))
    >>> list(module.state_dict())
    ['steps']
    """

    persistent: bool

    def __new__(  # type: ignore[misc]  # Wider than the class, as the docstring says.
        cls, data: Tensor[_D] | None = None, *, persistent: bool = True
    ) -> Tensor[_D]:
        source = _tensor_or_empty(data, "Buffer")
        buffer = Tensor._make_subclass(cls, source, source.requires_grad)
        buffer.persistent = persistent
        return buffer

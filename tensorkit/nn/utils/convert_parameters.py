"""A model's parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable

import tensorkit as tk
from tensorkit import Tensor
from tensorkit._errors import ArgumentTypeError, ArgumentValueError


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """All the elements of the parameters, in order.

    >>> tk.nn.utils.parameters_to_vector(tk.nn.Linear(3, 2).parameters()).shape
    tensorkit.Size([8])
    """
    return tk.cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Copy a vector's elements into the parameters, in order. They keep their dtypes.

    >>> layer = tk.nn.Linear(2, 1)
    >>> tk.nn.utils.vector_to_parameters(tk.tensor([1.0, 2.0, 3.0]), layer.parameters())
    >>> layer.bias.item()
    3.0
    """
    if not isinstance(vec, Tensor):
        raise ArgumentTypeError(f"needs a tensor, got {type(vec).__name__}", "vector_to_parameters")
    targets = list(parameters)
    sizes = [parameter.numel() for parameter in targets]
    if vec.numel() != sum(sizes):
        wanted = f"needs a vector of {sum(sizes)} elements, got shape {tuple(vec.shape)}"
        raise ArgumentValueError(wanted, "vector_to_parameters")
    with tk.no_grad():
        for parameter, part in zip(targets, vec.reshape(-1).split(sizes), strict=True):
            parameter.copy_(part.view_as(parameter))

"""Layers that zero parts of their input at random, in training mode alone."""

from __future__ import annotations

from tensorkit import Tensor
from tensorkit._errors import ArgumentValueError
from tensorkit.nn import functional as F
from tensorkit.nn.modules._types import R
from tensorkit.nn.modules.module import Stateless


class _DropoutNd(Stateless):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ArgumentValueError(f"needs a probability from 0 to 1, got {p}", self._get_name())
        self.p, self.inplace = p, inplace

    def extra_repr(self) -> str:
        return f"p={self.p}, inplace={self.inplace}"


class Dropout(_DropoutNd):
    """:func:`nn.functional.dropout` as a layer, which ``eval()`` switches off.

    >>> tk.nn.Dropout(1.0)(tk.ones(2))
    tensor([0., 0.], dtype=float32)
    """

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.dropout(input, self.p, self.training, self.inplace)


class Dropout1d(_DropoutNd):
    """:func:`nn.functional.dropout1d` as a layer, which ``eval()`` switches off.

    >>> tk.nn.Dropout1d(1.0)(tk.ones(1, 1, 2))
    tensor([[[0., 0.]]], dtype=float32)
    """

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.dropout1d(input, self.p, self.training, self.inplace)


class Dropout2d(_DropoutNd):
    """:func:`nn.functional.dropout2d` as a layer, which ``eval()`` switches off.

    >>> tk.nn.Dropout2d(1.0)(tk.ones(1, 1, 1, 2))
    tensor([[[[0., 0.]]]], dtype=float32)
    """

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.dropout2d(input, self.p, self.training, self.inplace)


class Dropout3d(_DropoutNd):
    """:func:`nn.functional.dropout3d` as a layer, which ``eval()`` switches off.

    >>> tk.nn.Dropout3d(1.0)(tk.ones(1, 1, 1, 1, 2))
    tensor([[[[[0., 0.]]]]], dtype=float32)
    """

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.dropout3d(input, self.p, self.training, self.inplace)

"""Layers that pad the last dimensions, by `nn.functional.pad`."""

from __future__ import annotations

from typing import ClassVar, Literal

from tensorkit import Tensor
from tensorkit._errors import ArgumentValueError
from tensorkit.nn import functional as F
from tensorkit.nn.modules._layers import check_rank
from tensorkit.nn.modules._types import Ints, T
from tensorkit.nn.modules.module import Stateless
from tensorkit.nn.modules.utils import _ntuple


class _PadNd(Stateless):
    _sides: ClassVar[int]
    _mode: ClassVar[Literal["constant", "reflect", "replicate", "circular"]]
    value: float | None = None

    def __init__(self, padding: Ints) -> None:
        super().__init__()
        self.padding = _ntuple(2 * self._sides)(padding)

    def forward(self, input: Tensor[T]) -> Tensor[T]:
        if self._mode == "circular":
            check_rank(self, "an input", input, self._sides + 1, self._sides + 2)
        return F.pad(input, self.padding, self._mode, self.value)

    def extra_repr(self) -> str:
        return str(self.padding)


class _CircularPadNd(_PadNd):
    _mode = "circular"

    def forward(self, input: Tensor[T]) -> Tensor[T]:
        if input.ndim - self._sides not in (1, 2):
            ranks = f"{self._sides + 1} or {self._sides + 2}"
            raise ArgumentValueError(
                f"needs {ranks} dimensions, got {input.ndim}", self._get_name()
            )
        return super().forward(input)


class _ConstantPadNd(_PadNd):
    _mode = "constant"

    def __init__(self, padding: Ints, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def extra_repr(self) -> str:
        return f"padding={self.padding}, value={self.value}"


class _ZeroPadNd(_ConstantPadNd):
    def __init__(self, padding: Ints) -> None:
        super().__init__(padding, 0.0)

    def extra_repr(self) -> str:
        return str(self.padding)


class ConstantPad1d(_ConstantPadNd):
    """Pads a signal with ``value``: one width, or ``(left, right)``.

    >>> tk.nn.ConstantPad1d((1, 1), 9)(tk.tensor([[1, 2, 3]]))
    tensor([[9, 1, 2, 3, 9]], dtype=int64)
    """

    _sides = 1


class ConstantPad2d(_ConstantPadNd):
    """Pads an image with ``value``: one width, or ``(left, right, top, bottom)``.

    >>> tk.nn.ConstantPad2d((1, 1, 0, 0), 9)(tk.tensor([[[1, 2, 3]]]))
    tensor([[[9, 1, 2, 3, 9]]], dtype=int64)
    """

    _sides = 2


class ConstantPad3d(_ConstantPadNd):
    """Pads a volume with ``value``: one width, or ``(left, right, top, bottom, front, back)``.

    >>> tk.nn.ConstantPad3d((1, 1, 0, 0, 0, 0), 9)(tk.tensor([[[[1, 2, 3]]]]))
    tensor([[[[9, 1, 2, 3, 9]]]], dtype=int64)
    """

    _sides = 3


class ZeroPad1d(_ZeroPadNd, ConstantPad1d):
    """Pads a signal with zeros: one width, or ``(left, right)``.

    >>> tk.nn.ZeroPad1d((1, 1))(tk.tensor([[1, 2, 3]]))
    tensor([[0, 1, 2, 3, 0]], dtype=int64)
    """


class ZeroPad2d(_ZeroPadNd, ConstantPad2d):
    """Pads an image with zeros: one width, or ``(left, right, top, bottom)``.

    >>> tk.nn.ZeroPad2d((1, 1, 0, 0))(tk.tensor([[[1, 2, 3]]]))
    tensor([[[0, 1, 2, 3, 0]]], dtype=int64)
    """


class ZeroPad3d(_ZeroPadNd, ConstantPad3d):
    """Pads a volume with zeros: one width, or ``(left, right, top, bottom, front, back)``.

    >>> tk.nn.ZeroPad3d((1, 1, 0, 0, 0, 0))(tk.tensor([[[[1, 2, 3]]]]))
    tensor([[[[0, 1, 2, 3, 0]]]], dtype=int64)
    """


class ReflectionPad1d(_PadNd):
    """Pads a signal by mirroring: one width, or ``(left, right)``.

    >>> tk.nn.ReflectionPad1d((1, 1))(tk.tensor([[1, 2, 3]]))
    tensor([[2, 1, 2, 3, 2]], dtype=int64)
    """

    _sides, _mode = 1, "reflect"


class ReflectionPad2d(_PadNd):
    """Pads an image by mirroring: one width, or ``(left, right, top, bottom)``.

    >>> tk.nn.ReflectionPad2d((1, 1, 0, 0))(tk.tensor([[[1, 2, 3]]]))
    tensor([[[2, 1, 2, 3, 2]]], dtype=int64)
    """

    _sides, _mode = 2, "reflect"


class ReflectionPad3d(_PadNd):
    """Pads a volume by mirroring: one width, or ``(left, right, top, bottom, front, back)``.

    >>> tk.nn.ReflectionPad3d((1, 1, 0, 0, 0, 0))(tk.tensor([[[[1, 2, 3]]]]))
    tensor([[[[2, 1, 2, 3, 2]]]], dtype=int64)
    """

    _sides, _mode = 3, "reflect"


class ReplicationPad1d(_PadNd):
    """Pads a signal with its edges: one width, or ``(left, right)``.

    >>> tk.nn.ReplicationPad1d((1, 1))(tk.tensor([[1, 2, 3]]))
    tensor([[1, 1, 2, 3, 3]], dtype=int64)
    """

    _sides, _mode = 1, "replicate"


class ReplicationPad2d(_PadNd):
    """Pads an image with its edges: one width, or ``(left, right, top, bottom)``.

    >>> tk.nn.ReplicationPad2d((1, 1, 0, 0))(tk.tensor([[[1, 2, 3]]]))
    tensor([[[1, 1, 2, 3, 3]]], dtype=int64)
    """

    _sides, _mode = 2, "replicate"


class ReplicationPad3d(_PadNd):
    """Pads a volume with its edges: one width, or ``(left, right, top, bottom, front, back)``.

    >>> tk.nn.ReplicationPad3d((1, 1, 0, 0, 0, 0))(tk.tensor([[[[1, 2, 3]]]]))
    tensor([[[[1, 1, 2, 3, 3]]]], dtype=int64)
    """

    _sides, _mode = 3, "replicate"


class CircularPad1d(_CircularPadNd):
    """Pads a signal by wrapping: one width, or ``(left, right)``.

    >>> tk.nn.CircularPad1d((1, 1))(tk.tensor([[1, 2, 3]]))
    tensor([[3, 1, 2, 3, 1]], dtype=int64)
    """

    _sides = 1


class CircularPad2d(_CircularPadNd):
    """Pads an image by wrapping: one width, or ``(left, right, top, bottom)``.

    >>> tk.nn.CircularPad2d((1, 1, 0, 0))(tk.tensor([[[1, 2, 3]]]))
    tensor([[[3, 1, 2, 3, 1]]], dtype=int64)
    """

    _sides = 2


class CircularPad3d(_CircularPadNd):
    """Pads a volume by wrapping: one width, or ``(left, right, top, bottom, front, back)``.

    >>> tk.nn.CircularPad3d((1, 1, 0, 0, 0, 0))(tk.tensor([[[[1, 2, 3]]]]))
    tensor([[[[3, 1, 2, 3, 1]]]], dtype=int64)
    """

    _sides = 3

"""Layers between an image and its windows."""

from __future__ import annotations

from tensorkit import Tensor
from tensorkit.nn import functional as F
from tensorkit.nn.modules._options import WithOptions
from tensorkit.nn.modules._types import Ints, T


class Unfold(WithOptions):
    """:func:`nn.functional.unfold` as a layer.

    >>> tk.nn.Unfold(2)(tk.ones(1, 3, 3)).shape
    tensorkit.Size([4, 4])
    """

    _shown = "kernel_size dilation padding stride"

    def __init__(
        self, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.dilation = dilation
        self.padding = padding
        self.stride = stride

    def forward(self, input: Tensor[T]) -> Tensor[T]:
        return F.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)


class Fold(WithOptions):
    """:func:`nn.functional.fold` as a layer.

    >>> tk.nn.Fold((1, 3), (1, 2))(tk.ones(2, 2))
    tensor([[[1., 2., 1.]]], dtype=float32)
    """

    _shown = "output_size kernel_size dilation padding stride"

    def __init__(
        self,
        output_size: Ints,
        kernel_size: Ints,
        dilation: Ints = 1,
        padding: Ints = 0,
        stride: Ints = 1,
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.kernel_size = kernel_size
        self.dilation = dilation
        self.padding = padding
        self.stride = stride

    def forward(self, input: Tensor[T]) -> Tensor[T]:
        return F.fold(
            input, self.output_size, self.kernel_size, self.dilation, self.padding, self.stride
        )

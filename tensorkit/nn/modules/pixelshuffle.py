"""Layers that trade channels for pixels."""

from __future__ import annotations

from tensorkit import Tensor
from tensorkit.nn import functional as F
from tensorkit.nn.modules._options import WithOptions
from tensorkit.nn.modules._types import T


class PixelShuffle(WithOptions):
    """:func:`nn.functional.pixel_shuffle` as a layer.

    >>> tk.nn.PixelShuffle(2)(tk.ones(4, 1, 1)).shape
    tensorkit.Size([1, 2, 2])
    """

    _shown = "upscale_factor"

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = upscale_factor

    def forward(self, input: Tensor[T]) -> Tensor[T]:
        return F.pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(WithOptions):
    """:func:`nn.functional.pixel_unshuffle` as a layer.

    >>> tk.nn.PixelUnshuffle(2)(tk.ones(1, 2, 2)).shape
    tensorkit.Size([4, 1, 1])
    """

    _shown = "downscale_factor"

    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = downscale_factor

    def forward(self, input: Tensor[T]) -> Tensor[T]:
        return F.pixel_unshuffle(input, self.downscale_factor)

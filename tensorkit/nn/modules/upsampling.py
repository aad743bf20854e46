"""Layers that resize signals, images and volumes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

from tensorkit import Tensor
from tensorkit.nn import functional as F
from tensorkit.nn.modules._types import Ints, R
from tensorkit.nn.modules.module import Stateless

_Mode: TypeAlias = Literal[
    "nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic", "area"
]
_Factors: TypeAlias = float | Sequence[float]


class Upsample(Stateless):
    """:func:`nn.functional.interpolate` as a layer.

    >>> tk.nn.Upsample(scale_factor=2)(tk.tensor([[[1.0, 4.0]]]))
    tensor([[[1., 1., 4., 4.]]], dtype=float32)
    """

    def __init__(
        self,
        size: Ints | None = None,
        scale_factor: _Factors | None = None,
        mode: _Mode = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.name, self.size = type(self).__name__, size
        self.scale_factor: _Factors | None = None
        if isinstance(scale_factor, Sequence):
            self.scale_factor = tuple(map(float, scale_factor))
        elif scale_factor is not None:
            self.scale_factor = float(scale_factor)
        self.mode: _Mode = mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        options = self.mode, self.align_corners, self.recompute_scale_factor
        return F.interpolate(input, self.size, self.scale_factor, *options)

    def extra_repr(self) -> str:
        name = "size" if self.scale_factor is None else "scale_factor"
        return f"{name}={getattr(self, name)!r}, mode={self.mode!r}"


class UpsamplingNearest2d(Upsample):
    """``Upsample`` with ``mode="nearest"``.

    >>> tk.nn.UpsamplingNearest2d((1, 4))(tk.tensor([[[[1.0, 4.0]]]]))
    tensor([[[[1., 1., 4., 4.]]]], dtype=float32)
    """

    def __init__(self, size: Ints | None = None, scale_factor: _Factors | None = None) -> None:
        super().__init__(size, scale_factor, "nearest")


class UpsamplingBilinear2d(Upsample):
    """``Upsample`` with ``mode="bilinear"`` and ``align_corners=True``.

    >>> tk.nn.UpsamplingBilinear2d((1, 4))(tk.tensor([[[[1.0, 4.0]]]]))
    tensor([[[[1., 2., 3., 4.]]]], dtype=float32)
    """

    def __init__(self, size: Ints | None = None, scale_factor: _Factors | None = None) -> None:
        super().__init__(size, scale_factor, "bilinear", align_corners=True)

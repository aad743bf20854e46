"""Pooling layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar, Literal, TypeAlias, overload

from tensorkit import Int64, Tensor
from tensorkit.nn import functional as F
from tensorkit.nn.modules._options import WithOptions
from tensorkit.nn.modules._types import Ints, N, Paired, R
from tensorkit.nn.modules.utils import _single

_Size: TypeAlias = int | Sequence[int | None]


class _MaxPool(WithOptions[Paired]):
    return_indices: bool

    @overload
    def forward(self: _MaxPool[Literal[False]], input: Tensor[N]) -> Tensor[N]: ...
    @overload
    def forward(
        self: _MaxPool[Literal[True]], input: Tensor[N]
    ) -> tuple[Tensor[N], Tensor[Int64]]: ...
    @overload
    def forward(
        self: _MaxPool[bool], input: Tensor[N]
    ) -> Tensor[N] | tuple[Tensor[N], Tensor[Int64]]: ...
    def forward(self, input: Tensor) -> Tensor | tuple[Tensor, Tensor[Int64]]:
        return self._pool(input)

    def _pool(self, input: Tensor) -> Tensor | tuple[Tensor, Tensor[Int64]]:
        raise NotImplementedError


class _MaxPoolNd(_MaxPool[Paired]):
    _shown = "kernel_size stride padding dilation ceil_mode"
    _function: ClassVar[Callable[..., Tensor | tuple[Tensor, Tensor[Int64]]]]

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        dilation: Ints = 1,
        return_indices: Paired = False,  # type: ignore[assignment]  # It is the variable's default.
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation = padding, dilation
        self.return_indices, self.ceil_mode = return_indices, ceil_mode

    def _pool(self, input: Tensor) -> Tensor | tuple[Tensor, Tensor[Int64]]:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return type(self)._function(input, *window, self.ceil_mode, self.return_indices)


class _AdaptiveMaxPoolNd(_MaxPool[Paired]):
    _shown = "output_size"
    _function: ClassVar[Callable[..., Tensor | tuple[Tensor, Tensor[Int64]]]]

    def __init__(
        self,
        output_size: _Size,
        return_indices: Paired = False,  # type: ignore[assignment]  # It is the variable's default.
    ) -> None:
        super().__init__()
        self.output_size, self.return_indices = output_size, return_indices

    def _pool(self, input: Tensor) -> Tensor | tuple[Tensor, Tensor[Int64]]:
        return type(self)._function(input, self.output_size, self.return_indices)


class _AvgPoolNd(WithOptions):
    _shown = "kernel_size stride padding"

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def _options(self) -> tuple[Ints, Ints, Ints, bool, bool]:
        return self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad


class _AdaptiveAvgPoolNd(WithOptions):
    _shown = "output_size"

    def __init__(self, output_size: _Size) -> None:
        super().__init__()
        self.output_size = output_size


class MaxPool1d(_MaxPoolNd[Paired]):
    """:func:`nn.functional.max_pool1d` as a layer.

    >>> tk.nn.MaxPool1d(2)(tk.arange(4.0).view(1, 4))
    tensor([[1., 3.]], dtype=float32)
    """

    _function = F.max_pool1d


class MaxPool2d(_MaxPoolNd[Paired]):
    """:func:`nn.functional.max_pool2d` as a layer.

    >>> tk.nn.MaxPool2d(2)(tk.arange(4.0).view(1, 2, 2))
    tensor([[[3.]]], dtype=float32)
    """

    _function = F.max_pool2d


class MaxPool3d(_MaxPoolNd[Paired]):
    """:func:`nn.functional.max_pool3d` as a layer.

    >>> tk.nn.MaxPool3d(2)(tk.arange(8.0).view(1, 2, 2, 2))
    tensor([[[[7.]]]], dtype=float32)
    """

    _function = F.max_pool3d


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd[Paired]):
    """:func:`nn.functional.adaptive_max_pool1d` as a layer.

    >>> tk.nn.AdaptiveMaxPool1d(1)(tk.arange(4.0).view(1, 4))
    tensor([[3.]], dtype=float32)
    """

    _function = F.adaptive_max_pool1d


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd[Paired]):
    """:func:`nn.functional.adaptive_max_pool2d` as a layer.

    >>> tk.nn.AdaptiveMaxPool2d(1)(tk.arange(4.0).view(1, 2, 2))
    tensor([[[3.]]], dtype=float32)
    """

    _function = F.adaptive_max_pool2d


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd[Paired]):
    """:func:`nn.functional.adaptive_max_pool3d` as a layer.

    >>> tk.nn.AdaptiveMaxPool3d(1)(tk.arange(8.0).view(1, 2, 2, 2))
    tensor([[[[7.]]]], dtype=float32)
    """

    _function = F.adaptive_max_pool3d


class AvgPool1d(_AvgPoolNd):
    """:func:`nn.functional.avg_pool1d` as a layer.

    >>> tk.nn.AvgPool1d(2)(tk.arange(4.0).view(1, 4))
    tensor([[0.5, 2.5]], dtype=float32)
    """

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        steps = None if stride is None else _single(stride)
        super().__init__(
            _single(kernel_size), steps, _single(padding), ceil_mode, count_include_pad
        )

    def forward(self, input: Tensor[N]) -> Tensor[N]:
        return F.avg_pool1d(input, *self._options())


class AvgPool2d(_AvgPoolNd):
    """:func:`nn.functional.avg_pool2d` as a layer.

    >>> tk.nn.AvgPool2d(2)(tk.arange(4.0).view(1, 2, 2))
    tensor([[[1.5]]], dtype=float32)
    """

    def forward(self, input: Tensor[N]) -> Tensor[N]:
        return F.avg_pool2d(input, *self._options(), self.divisor_override)


class AvgPool3d(_AvgPoolNd):
    """:func:`nn.functional.avg_pool3d` as a layer.

    >>> tk.nn.AvgPool3d(2)(tk.arange(8.0).view(1, 2, 2, 2))
    tensor([[[[3.5]]]], dtype=float32)
    """

    def forward(self, input: Tensor[N]) -> Tensor[N]:
        return F.avg_pool3d(input, *self._options(), self.divisor_override)


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """:func:`nn.functional.adaptive_avg_pool1d` as a layer.

    >>> tk.nn.AdaptiveAvgPool1d(1)(tk.arange(4.0).view(1, 4))
    tensor([[1.5]], dtype=float32)
    """

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """:func:`nn.functional.adaptive_avg_pool2d` as a layer.

    >>> tk.nn.AdaptiveAvgPool2d(1)(tk.arange(4.0).view(1, 2, 2))
    tensor([[[1.5]]], dtype=float32)
    """

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.adaptive_avg_pool2d(input, self.output_size)


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """:func:`nn.functional.adaptive_avg_pool3d` as a layer.

    >>> tk.nn.AdaptiveAvgPool3d(1)(tk.arange(8.0).view(1, 2, 2, 2))
    tensor([[[[3.5]]]], dtype=float32)
    """

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.adaptive_avg_pool3d(input, self.output_size)

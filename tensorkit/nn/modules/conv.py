"""Convolutions."""

# Each class restates the overloads of the `__init__` that it inherits, to be typed as itself.
# mypy: disable-error-code="no-overload-impl"

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, overload

from tensorkit import Float32, Tensor
from tensorkit._errors import ArgumentValueError
from tensorkit.nn import functional as F
from tensorkit.nn.modules._layers import (
    add_parameters,
    check_counts,
    check_rank,
    fill_uniform,
    listed,
    options,
)
from tensorkit.nn.modules._types import D, Device, Ints, MaybeNone
from tensorkit.nn.modules.module import Layer
from tensorkit.nn.modules.utils import _ntuple
from tensorkit.nn.parameter import Parameter

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Layer[D]):
    weight: Parameter[D]
    bias: Parameter[D] | MaybeNone
    # A tuple, or else "same" or "valid".
    padding: tuple[int, ...] | Any
    _dims: ClassVar[int]
    _op: ClassVar[staticmethod[..., Tensor]]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, ...],
        stride: tuple[int, ...],
        padding: tuple[int, ...] | str,
        dilation: tuple[int, ...],
        transposed: bool,
        output_padding: tuple[int, ...],
        groups: int,
        bias: bool,
        padding_mode: str,
        device: Device = None,
        dtype: D | None = None,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.dilation = kernel_size, stride, dilation
        self.padding, self.padding_mode = padding, padding_mode
        self.transposed, self.output_padding = transposed, output_padding
        check_counts(self, groups=groups)
        if fault := self._fault():
            raise ArgumentValueError(fault, self._get_name())
        outer, inner = (in_channels, out_channels) if transposed else (out_channels, in_channels)
        shape = outer, inner // groups, *kernel_size
        add_parameters(self, device, dtype, weight=shape, bias=[out_channels] if bias else None)
        self.reset_parameters()

    def _fault(self) -> str:
        modes = _PADDING_MODES[:1] if self.transposed else _PADDING_MODES
        if self.in_channels % self.groups or self.out_channels % self.groups:
            channels = f"{self.in_channels} and {self.out_channels} channels"
            return f"cannot split {channels} into {self.groups} groups"
        if self.padding_mode not in modes:
            return f"needs a padding_mode among {modes}, got {self.padding_mode!r}"
        if isinstance(self.padding, str) and self.padding not in ("same", "valid"):
            return f"needs numbers, 'same' or 'valid' for padding, got {self.padding!r}"
        if self.padding == "same" and set(self.stride) != {1}:
            return f"needs a stride of 1 for padding='same', got {self.stride}"
        return ""

    def reset_parameters(self) -> None:
        fill_uniform(math.prod(self.weight.shape[1:]), self.weight, self.bias)

    def extra_repr(self) -> str:
        defaults = {"padding": 0, "dilation": 1, "output_padding": 0}
        defaults_by_dim = {name: (x,) * len(getattr(self, name)) for name, x in defaults.items()}
        return listed(
            self.in_channels,
            self.out_channels,
            options(self, "kernel_size", "stride", **defaults_by_dim, groups=1),
            "bias=False" if self.bias is None else "",
            options(self, padding_mode="zeros"),
        )


class _Conv(_ConvNd[D]):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: D | None = None,
    ) -> None:
        each = _ntuple(self._dims)
        margins = padding if isinstance(padding, str) else each(padding)
        window = each(kernel_size), each(stride), margins, each(dilation)
        super().__init__(
            in_channels,
            out_channels,
            *window,
            False,
            each(0),
            groups,
            bias,
            padding_mode,
            device,
            dtype,
        )

    @property
    def _reversed_padding_repeated_twice(self) -> list[int]:
        """The padding as `pad` takes it."""
        if isinstance(self.padding, str):
            pairs = zip(self.dilation, self.kernel_size, strict=True)
            totals = [step * (size - 1) * (self.padding == "same") for step, size in pairs]
        else:
            totals = [2 * margin for margin in self.padding]
        return [side for total in totals[::-1] for side in (total // 2, total - total // 2)]

    def _conv_forward(
        self, input: Tensor[D], weight: Tensor[D], bias: Tensor[D] | None
    ) -> Tensor[D]:
        padding: Any = self.padding
        mode: Any = self.padding_mode
        if mode != "zeros":
            input, padding = F.pad(input, self._reversed_padding_repeated_twice, mode), 0
        return self._op(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor[D]) -> Tensor[D]:
        return self._conv_forward(input, self.weight, self.bias)


class _ConvTransposeNd(_ConvNd[D]):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Ints = 1,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: D | None = None,
    ) -> None:
        each = _ntuple(self._dims)
        window = each(kernel_size), each(stride), each(padding), each(dilation)
        super().__init__(
            in_channels,
            out_channels,
            *window,
            True,
            each(output_padding),
            groups,
            bias,
            padding_mode,
            device,
            dtype,
        )

    def _padding_for(self, input: Tensor, output_size: Sequence[int]) -> list[int]:
        """The `output_padding` that gives this size."""
        dims = self._dims
        check_rank(self, "an input", input, dims + 1, dims + 2)
        windows = zip(
            input.shape[-dims:],
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            strict=True,
        )
        least = [(n - 1) * s - 2 * p + d * (k - 1) + 1 for n, k, s, p, d in windows]
        most = [size + step - 1 for size, step in zip(least, self.stride, strict=True)]
        sizes = list(output_size[-dims:])
        if len(output_size) not in (dims, input.ndim) or not all(
            low <= size <= high for low, size, high in zip(least, sizes, most, strict=True)
        ):
            wanted = f"needs an output_size from {least} to {most}, got {list(output_size)}"
            raise ArgumentValueError(wanted, self._get_name())
        return [size - low for size, low in zip(sizes, least, strict=True)]

    def forward(self, input: Tensor[D], output_size: Sequence[int] | None = None) -> Tensor[D]:
        extra = (
            self.output_padding if output_size is None else self._padding_for(input, output_size)
        )
        window = self.stride, self.padding, extra, self.groups, self.dilation
        return self._op(input, self.weight, self.bias, *window)


class Conv1d(_Conv[D]):
    """A learnt convolution of sequences, by :func:`nn.functional.conv1d`.

    ``padding_mode`` is ``"zeros"`` or a mode of :func:`nn.functional.pad`.

    >>> tk.nn.Conv1d(3, 8, kernel_size=3)(tk.ones(2, 3, 5)).shape
    tensorkit.Size([2, 8, 3])
    """

    _dims, _op = 1, staticmethod(F.conv1d)

    if TYPE_CHECKING:

        @overload
        def __init__(
            self, in_channels: int, out_channels: int, kernel_size: Ints, stride: Ints = 1,
            padding: Ints | str = 0, dilation: Ints = 1, groups: int = 1, bias: bool = True,
            padding_mode: str = "zeros", device: Device = None, *, dtype: D,
        ) -> None: ...  # fmt: skip
        @overload
        def __init__(
            self: Conv1d[Float32], in_channels: int, out_channels: int, kernel_size: Ints,
            stride: Ints = 1, padding: Ints | str = 0, dilation: Ints = 1, groups: int = 1,
            bias: bool = True, padding_mode: str = "zeros", device: Device = None,
            dtype: None = None,
        ) -> None: ...  # fmt: skip


class Conv2d(_Conv[D]):
    """A learnt convolution of images, by :func:`nn.functional.conv2d`.

    >>> tk.nn.Conv2d(3, 8, kernel_size=3)(tk.ones(2, 3, 5, 5)).shape
    tensorkit.Size([2, 8, 3, 3])
    """

    _dims, _op = 2, staticmethod(F.conv2d)

    if TYPE_CHECKING:

        @overload
        def __init__(
            self, in_channels: int, out_channels: int, kernel_size: Ints, stride: Ints = 1,
            padding: Ints | str = 0, dilation: Ints = 1, groups: int = 1, bias: bool = True,
            padding_mode: str = "zeros", device: Device = None, *, dtype: D,
        ) -> None: ...  # fmt: skip
        @overload
        def __init__(
            self: Conv2d[Float32], in_channels: int, out_channels: int, kernel_size: Ints,
            stride: Ints = 1, padding: Ints | str = 0, dilation: Ints = 1, groups: int = 1,
            bias: bool = True, padding_mode: str = "zeros", device: Device = None,
            dtype: None = None,
        ) -> None: ...  # fmt: skip


class Conv3d(_Conv[D]):
    """A learnt convolution of volumes, by :func:`nn.functional.conv3d`.

    >>> tk.nn.Conv3d(3, 8, kernel_size=3)(tk.ones(2, 3, 5, 5, 5)).shape
    tensorkit.Size([2, 8, 3, 3, 3])
    """

    _dims, _op = 3, staticmethod(F.conv3d)

    if TYPE_CHECKING:

        @overload
        def __init__(
            self, in_channels: int, out_channels: int, kernel_size: Ints, stride: Ints = 1,
            padding: Ints | str = 0, dilation: Ints = 1, groups: int = 1, bias: bool = True,
            padding_mode: str = "zeros", device: Device = None, *, dtype: D,
        ) -> None: ...  # fmt: skip
        @overload
        def __init__(
            self: Conv3d[Float32], in_channels: int, out_channels: int, kernel_size: Ints,
            stride: Ints = 1, padding: Ints | str = 0, dilation: Ints = 1, groups: int = 1,
            bias: bool = True, padding_mode: str = "zeros", device: Device = None,
            dtype: None = None,
        ) -> None: ...  # fmt: skip


class ConvTranspose1d(_ConvTransposeNd[D]):
    """A learnt transposed convolution of sequences, by :func:`nn.functional.conv_transpose1d`.

    A call's ``output_size`` chooses among the sizes that a stride above 1 allows.

    >>> tk.nn.ConvTranspose1d(3, 8, kernel_size=3)(tk.ones(2, 3, 5)).shape
    tensorkit.Size([2, 8, 7])
    """

    _dims, _op = 1, staticmethod(F.conv_transpose1d)

    if TYPE_CHECKING:

        @overload
        def __init__(
            self, in_channels: int, out_channels: int, kernel_size: Ints, stride: Ints = 1,
            padding: Ints = 0, output_padding: Ints = 0, groups: int = 1, bias: bool = True,
            dilation: Ints = 1, padding_mode: str = "zeros", device: Device = None, *, dtype: D,
        ) -> None: ...  # fmt: skip
        @overload
        def __init__(
            self: ConvTranspose1d[Float32], in_channels: int, out_channels: int, kernel_size: Ints,
            stride: Ints = 1, padding: Ints = 0, output_padding: Ints = 0, groups: int = 1,
            bias: bool = True, dilation: Ints = 1, padding_mode: str = "zeros",
            device: Device = None, dtype: None = None,
        ) -> None: ...  # fmt: skip


class ConvTranspose2d(_ConvTransposeNd[D]):
    """A learnt transposed convolution of images, by :func:`nn.functional.conv_transpose2d`.

    >>> tk.nn.ConvTranspose2d(3, 8, kernel_size=3)(tk.ones(2, 3, 5, 5)).shape
    tensorkit.Size([2, 8, 7, 7])
    """

    _dims, _op = 2, staticmethod(F.conv_transpose2d)

    if TYPE_CHECKING:

        @overload
        def __init__(
            self, in_channels: int, out_channels: int, kernel_size: Ints, stride: Ints = 1,
            padding: Ints = 0, output_padding: Ints = 0, groups: int = 1, bias: bool = True,
            dilation: Ints = 1, padding_mode: str = "zeros", device: Device = None, *, dtype: D,
        ) -> None: ...  # fmt: skip
        @overload
        def __init__(
            self: ConvTranspose2d[Float32], in_channels: int, out_channels: int, kernel_size: Ints,
            stride: Ints = 1, padding: Ints = 0, output_padding: Ints = 0, groups: int = 1,
            bias: bool = True, dilation: Ints = 1, padding_mode: str = "zeros",
            device: Device = None, dtype: None = None,
        ) -> None: ...  # fmt: skip


class ConvTranspose3d(_ConvTransposeNd[D]):
    """A learnt transposed convolution of volumes, by :func:`nn.functional.conv_transpose3d`.

    >>> tk.nn.ConvTranspose3d(3, 8, kernel_size=3)(tk.ones(2, 3, 5, 5, 5)).shape
    tensorkit.Size([2, 8, 7, 7, 7])
    """

    _dims, _op = 3, staticmethod(F.conv_transpose3d)

    if TYPE_CHECKING:

        @overload
        def __init__(
            self, in_channels: int, out_channels: int, kernel_size: Ints, stride: Ints = 1,
            padding: Ints = 0, output_padding: Ints = 0, groups: int = 1, bias: bool = True,
            dilation: Ints = 1, padding_mode: str = "zeros", device: Device = None, *, dtype: D,
        ) -> None: ...  # fmt: skip
        @overload
        def __init__(
            self: ConvTranspose3d[Float32], in_channels: int, out_channels: int, kernel_size: Ints,
            stride: Ints = 1, padding: Ints = 0, output_padding: Ints = 0, groups: int = 1,
            bias: bool = True, dilation: Ints = 1, padding_mode: str = "zeros",
            device: Device = None, dtype: None = None,
        ) -> None: ...  # fmt: skip

"""Layers that normalise each sample by itself."""

from __future__ import annotations

from typing import overload

from tensorkit import Float32, Tensor
from tensorkit._errors import ArgumentValueError
from tensorkit.nn import functional as F
from tensorkit.nn.modules._layers import add_parameters, check_counts, listed, options, reset_affine
from tensorkit.nn.modules._types import D, Device, Ints, MaybeNone, R
from tensorkit.nn.modules.module import Layer
from tensorkit.nn.modules.utils import _single
from tensorkit.nn.parameter import Parameter


class LayerNorm(Layer[R]):
    """Normalises the last dimensions, then scales and shifts, by :func:`nn.functional.layer_norm`.

    >>> tk.nn.LayerNorm(2)(tk.tensor([[1.0, 5.0]]))
    tensor([[-1.,  1.]], dtype=float32, requires_grad=True)
    """

    weight: Parameter[R] | MaybeNone
    bias: Parameter[R] | MaybeNone

    @overload
    def __init__(
        self, normalized_shape: Ints, eps: float = 1e-5, elementwise_affine: bool = True,
        bias: bool = True, device: Device = None, *, dtype: R,
    ) -> None: ...  # fmt: skip
    @overload
    def __init__(
        self: LayerNorm[Float32], normalized_shape: Ints, eps: float = 1e-5,
        elementwise_affine: bool = True, bias: bool = True, device: Device = None,
        dtype: None = None,
    ) -> None: ...  # fmt: skip
    def __init__(
        self,
        normalized_shape: Ints,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Device = None,
        dtype: R | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = _single(normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        shape = self.normalized_shape if elementwise_affine else None
        add_parameters(self, device, dtype, weight=shape, bias=shape if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset_affine(self.weight, self.bias)

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        rest = options(self, "eps", "elementwise_affine"), f"bias={self.bias is not None}"
        return listed(self.normalized_shape, *rest)


class RMSNorm(Layer[D]):
    """Divides by the root mean square of the last dimensions, by :func:`nn.functional.rms_norm`.

    >>> tk.nn.RMSNorm(2)(tk.tensor([[3.0, -3.0]]))
    tensor([[ 1., -1.]], dtype=float32, requires_grad=True)
    """

    weight: Parameter[D] | MaybeNone

    @overload
    def __init__(
        self, normalized_shape: Ints, eps: float | None = None, elementwise_affine: bool = True,
        device: Device = None, *, dtype: D,
    ) -> None: ...  # fmt: skip
    @overload
    def __init__(
        self: RMSNorm[Float32], normalized_shape: Ints, eps: float | None = None,
        elementwise_affine: bool = True, device: Device = None, dtype: None = None,
    ) -> None: ...  # fmt: skip
    def __init__(
        self,
        normalized_shape: Ints,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Device = None,
        dtype: D | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = _single(normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        shape = self.normalized_shape if elementwise_affine else None
        add_parameters(self, device, dtype, weight=shape)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset_affine(self.weight)

    def forward(self, x: Tensor[D]) -> Tensor[D]:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return listed(self.normalized_shape, options(self, "eps", "elementwise_affine"))


class GroupNorm(Layer[R]):
    """Normalises groups of channels, then scales and shifts, by :func:`nn.functional.group_norm`.

    >>> tk.nn.GroupNorm(1, 2)(tk.tensor([[1.0, 5.0]]))
    tensor([[-1.,  1.]], dtype=float32, requires_grad=True)
    """

    weight: Parameter[R] | MaybeNone
    bias: Parameter[R] | MaybeNone

    @overload
    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True,
        device: Device = None, *, dtype: R, bias: bool = True,
    ) -> None: ...  # fmt: skip
    @overload
    def __init__(
        self: GroupNorm[Float32], num_groups: int, num_channels: int, eps: float = 1e-5,
        affine: bool = True, device: Device = None, dtype: None = None, *, bias: bool = True,
    ) -> None: ...  # fmt: skip
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Device = None,
        dtype: R | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        check_counts(self, num_groups=num_groups)
        if num_channels % num_groups:
            wanted = f"cannot split {num_channels} channels into {num_groups} groups"
            raise ArgumentValueError(wanted, "GroupNorm")
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine
        shape = [num_channels] if affine else None
        add_parameters(self, device, dtype, weight=shape, bias=shape if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset_affine(self.weight, self.bias)

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        rest = options(self, "eps", "affine"), f"bias={self.bias is not None}"
        return listed(self.num_groups, self.num_channels, *rest)

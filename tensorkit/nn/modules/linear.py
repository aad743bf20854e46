"""Affine layers."""

from __future__ import annotations

from typing import Generic, overload

from tensorkit import Float32, Tensor
from tensorkit.nn import functional as F
from tensorkit.nn.modules._layers import add_parameters, fill_uniform, options
from tensorkit.nn.modules._types import D, Device, MaybeNone, T
from tensorkit.nn.modules.module import Layer, Module, Stateless
from tensorkit.nn.parameter import Parameter


class Identity(Stateless):
    """Returns its input. It takes any arguments, so that it can stand in for another layer.

    >>> tk.nn.Identity(64, unused=True)(tk.arange(2))
    tensor([0, 1], dtype=int64)
    """

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()

    def forward(self, input: Tensor[T]) -> Tensor[T]:
        return input


class Linear(Layer[D]):
    r"""An affine map of the last dimension, by :func:`nn.functional.linear`.

    .. math:: y = x W^\top + b

    ``weight`` is ``(out_features, in_features)``. It and ``bias`` start uniform within
    :math:`1 / \sqrt{\text{in\_features}}`.

    >>> tk.nn.Linear(4, 2)(tk.ones(3, 4)).shape
    tensorkit.Size([3, 2])
    """

    weight: Parameter[D]
    bias: Parameter[D] | MaybeNone

    @overload
    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, device: Device = None,
        *, dtype: D,
    ) -> None: ...  # fmt: skip
    @overload
    def __init__(
        self: Linear[Float32], in_features: int, out_features: int, bias: bool = True,
        device: Device = None, dtype: None = None,
    ) -> None: ...  # fmt: skip
    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Device = None,
        dtype: D | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        shape = out_features, in_features
        add_parameters(self, device, dtype, weight=shape, bias=shape[:1] if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        fill_uniform(self.weight.shape[1], self.weight, self.bias)

    def forward(self, input: Tensor[D]) -> Tensor[D]:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"


class NonDynamicallyQuantizableLinear(Linear[D]):
    """A `Linear` under the name that PyTorch prints for attention's `out_proj`."""


class Bilinear(Module, Generic[D]):
    r"""A bilinear map of two last dimensions, by :func:`nn.functional.bilinear`.

    .. math:: y_k = x_1^\top W_k \, x_2 + b_k

    >>> tk.nn.Bilinear(4, 5, 2)(tk.ones(3, 4), tk.ones(3, 5)).shape
    tensorkit.Size([3, 2])
    """

    weight: Parameter[D]
    bias: Parameter[D] | MaybeNone

    @overload
    def __init__(
        self, in1_features: int, in2_features: int, out_features: int, bias: bool = True,
        device: Device = None, *, dtype: D,
    ) -> None: ...  # fmt: skip
    @overload
    def __init__(
        self: Bilinear[Float32], in1_features: int, in2_features: int, out_features: int,
        bias: bool = True, device: Device = None, dtype: None = None,
    ) -> None: ...  # fmt: skip
    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: Device = None,
        dtype: D | None = None,
    ) -> None:
        super().__init__()
        self.in1_features, self.in2_features = in1_features, in2_features
        self.out_features = out_features
        shape = out_features, in1_features, in2_features
        add_parameters(self, device, dtype, weight=shape, bias=shape[:1] if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        fill_uniform(self.weight.shape[1], self.weight, self.bias)

    def forward(self, input1: Tensor[D], input2: Tensor[D]) -> Tensor[D]:
        return F.bilinear(input1, input2, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = options(self, "in1_features", "in2_features", "out_features")
        return f"{sizes}, bias={self.bias is not None}"

"""Activation functions as layers."""

from __future__ import annotations

from typing import Literal

from tensorkit import Tensor
from tensorkit._errors import ArgumentValueError
from tensorkit.nn import functional as F
from tensorkit.nn.modules._options import WithOptions
from tensorkit.nn.modules._types import D, N, R
from tensorkit.nn.modules.module import Stateless


class _InPlace(WithOptions):
    _shown = "inplace"

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace


class _Shrink(Stateless):
    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd

    def extra_repr(self) -> str:
        return str(self.lambd)


class _AlongDim(WithOptions):
    _shown = "dim"

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim


class ReLU(_InPlace):
    """:func:`nn.functional.relu` as a layer.

    >>> tk.nn.ReLU()(tk.tensor([-2.0, 1.0]))
    tensor([0., 1.], dtype=float32)
    """

    def forward(self, input: Tensor[N]) -> Tensor[N]:
        return F.relu(input, self.inplace)


class SELU(_InPlace):
    """:func:`nn.functional.selu` as a layer.

    >>> tk.nn.SELU()(tk.tensor([-2.0, 1.0]))
    tensor([-1.5202,  1.0507], dtype=float32)
    """

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.selu(input, self.inplace)


class SiLU(_InPlace):
    """:func:`nn.functional.silu` as a layer.

    >>> tk.nn.SiLU()(tk.tensor([-2.0, 1.0]))
    tensor([-0.2384,  0.7311], dtype=float32)
    """

    def forward(self, input: Tensor[D]) -> Tensor[D]:
        return F.silu(input, self.inplace)


class Mish(_InPlace):
    """:func:`nn.functional.mish` as a layer.

    >>> tk.nn.Mish()(tk.tensor([-2.0, 1.0]))
    tensor([-0.2525,  0.8651], dtype=float32)
    """

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.mish(input, self.inplace)


class Hardsigmoid(_InPlace):
    """:func:`nn.functional.hardsigmoid` as a layer.

    >>> tk.nn.Hardsigmoid()(tk.tensor([-2.0, 1.0]))
    tensor([0.1667, 0.6667], dtype=float32)
    """

    _shown = ""

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.hardsigmoid(input, self.inplace)


class Hardswish(_InPlace):
    """:func:`nn.functional.hardswish` as a layer.

    >>> tk.nn.Hardswish()(tk.tensor([-2.0, 1.0]))
    tensor([-0.3333,  0.6667], dtype=float32)
    """

    _shown = ""

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.hardswish(input, self.inplace)


class LeakyReLU(_InPlace):
    """:func:`nn.functional.leaky_relu` as a layer.

    >>> tk.nn.LeakyReLU(0.25)(tk.tensor([-2.0, 1.0]))
    tensor([-0.5,  1.0], dtype=float32)
    """

    _shown = "negative_slope inplace"

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.negative_slope = negative_slope

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.leaky_relu(input, self.negative_slope, self.inplace)


class ELU(_InPlace):
    """:func:`nn.functional.elu` as a layer.

    >>> tk.nn.ELU()(tk.tensor([-2.0, 1.0]))
    tensor([-0.8647,  1.0000], dtype=float32)
    """

    _shown = "alpha inplace"

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.alpha = alpha

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.elu(input, self.alpha, self.inplace)


class CELU(_InPlace):
    """:func:`nn.functional.celu` as a layer.

    >>> tk.nn.CELU(2.0)(tk.tensor([-2.0, 1.0]))
    tensor([-1.2642,  1.0000], dtype=float32)
    """

    _shown = "alpha inplace"

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.alpha = alpha

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.celu(input, self.alpha, self.inplace)


class Threshold(_InPlace):
    """:func:`nn.functional.threshold` as a layer.

    >>> tk.nn.Threshold(0.0, 9.0)(tk.tensor([-2.0, 1.0]))
    tensor([9., 1.], dtype=float32)
    """

    _shown = "threshold value inplace"

    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.threshold, self.value = threshold, value

    def forward(self, input: Tensor[N]) -> Tensor[N]:
        return F.threshold(input, self.threshold, self.value, self.inplace)


class Hardtanh(_InPlace):
    """:func:`nn.functional.hardtanh` as a layer.

    >>> tk.nn.Hardtanh()(tk.tensor([-2.0, 1.0]))
    tensor([-1.,  1.], dtype=float32)
    """

    _shown = "min_val max_val inplace"

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.min_val, self.max_val = min_val, max_val

    def forward(self, input: Tensor[N]) -> Tensor[N]:
        return F.hardtanh(input, self.min_val, self.max_val, self.inplace)


class ReLU6(Hardtanh):
    """:func:`nn.functional.relu6` as a layer.

    >>> tk.nn.ReLU6()(tk.tensor([-2.0, 9.0]))
    tensor([0., 6.], dtype=float32)
    """

    _shown = "inplace"

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(0.0, 6.0, inplace)


class GELU(WithOptions):
    """:func:`nn.functional.gelu` as a layer.

    >>> tk.nn.GELU()(tk.tensor([-2.0, 1.0]))
    tensor([-0.0455,  0.8413], dtype=float32)
    """

    _shown = "approximate"

    def __init__(self, approximate: Literal["none", "tanh"] = "none") -> None:
        super().__init__()
        self.approximate: Literal["none", "tanh"] = approximate

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.gelu(input, self.approximate)


class Softplus(WithOptions):
    """:func:`nn.functional.softplus` as a layer.

    >>> tk.nn.Softplus()(tk.tensor([-2.0, 1.0]))
    tensor([0.1269, 1.3133], dtype=float32)
    """

    _shown = "beta threshold"

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.softplus(input, self.beta, self.threshold)


class GLU(WithOptions):
    """:func:`nn.functional.glu` as a layer.

    >>> tk.nn.GLU()(tk.tensor([-2.0, 1.0]))
    tensor([-1.4621], dtype=float32)
    """

    _shown = "dim"

    def __init__(self, dim: int = -1) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.glu(input, self.dim)


class Sigmoid(Stateless):
    """:func:`nn.functional.sigmoid` as a layer.

    >>> tk.nn.Sigmoid()(tk.tensor([-2.0, 1.0]))
    tensor([0.1192, 0.7311], dtype=float32)
    """

    def forward(self, input: Tensor[D]) -> Tensor[D]:
        return F.sigmoid(input)


class Tanh(Stateless):
    """:func:`nn.functional.tanh` as a layer.

    >>> tk.nn.Tanh()(tk.tensor([-2.0, 1.0]))
    tensor([-0.9640,  0.7616], dtype=float32)
    """

    def forward(self, input: Tensor[D]) -> Tensor[D]:
        return F.tanh(input)


class LogSigmoid(Stateless):
    """:func:`nn.functional.logsigmoid` as a layer.

    >>> tk.nn.LogSigmoid()(tk.tensor([-2.0, 1.0]))
    tensor([-2.1269, -0.3133], dtype=float32)
    """

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.logsigmoid(input)


class Softsign(Stateless):
    """:func:`nn.functional.softsign` as a layer.

    >>> tk.nn.Softsign()(tk.tensor([-2.0, 1.0]))
    tensor([-0.6667,  0.5000], dtype=float32)
    """

    def forward(self, input: Tensor[D]) -> Tensor[D]:
        return F.softsign(input)


class Tanhshrink(Stateless):
    """:func:`nn.functional.tanhshrink` as a layer.

    >>> tk.nn.Tanhshrink()(tk.tensor([-2.0, 1.0]))
    tensor([-1.0360,  0.2384], dtype=float32)
    """

    def forward(self, input: Tensor[D]) -> Tensor[D]:
        return F.tanhshrink(input)


class Hardshrink(_Shrink):
    """:func:`nn.functional.hardshrink` as a layer.

    >>> tk.nn.Hardshrink(1.5)(tk.tensor([-2.0, 1.0]))
    tensor([-2.,  0.], dtype=float32)
    """

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.hardshrink(input, self.lambd)


class Softshrink(_Shrink):
    """:func:`nn.functional.softshrink` as a layer.

    >>> tk.nn.Softshrink(1.5)(tk.tensor([-2.0, 1.0]))
    tensor([-0.5,  0.0], dtype=float32)
    """

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.softshrink(input, self.lambd)


class Softmax(_AlongDim):
    """:func:`nn.functional.softmax` as a layer.

    >>> tk.nn.Softmax(0)(tk.tensor([-2.0, 1.0]))
    tensor([0.0474, 0.9526], dtype=float32)
    """

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.softmax(input, self.dim)


class LogSoftmax(_AlongDim):
    """:func:`nn.functional.log_softmax` as a layer.

    >>> tk.nn.LogSoftmax(0)(tk.tensor([-2.0, 1.0]))
    tensor([-3.0486, -0.0486], dtype=float32)
    """

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.log_softmax(input, self.dim)


class Softmin(_AlongDim):
    """:func:`nn.functional.softmin` as a layer.

    >>> tk.nn.Softmin(0)(tk.tensor([-2.0, 1.0]))
    tensor([0.9526, 0.0474], dtype=float32)
    """

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.softmin(input, self.dim)


class Softmax2d(Stateless):
    """The softmax over the channels of each pixel of ``([batch,] channels, height, width)``.

    >>> tk.nn.Softmax2d()(tk.ones(2, 1, 1)).flatten()
    tensor([0.5, 0.5], dtype=float32)
    """

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        if input.ndim not in (3, 4):
            raise ArgumentValueError(f"needs 3 or 4 dimensions, got {input.ndim}", "Softmax2d")
        return F.softmax(input, -3)

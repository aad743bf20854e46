"""The activation that has a parameter."""

from __future__ import annotations

from typing import overload

from tensorkit import Float32, Tensor
from tensorkit.nn import functional as F
from tensorkit.nn.init import constant_
from tensorkit.nn.modules._layers import add_parameters, options
from tensorkit.nn.modules._types import Device, R
from tensorkit.nn.modules.module import Layer
from tensorkit.nn.parameter import Parameter


class PReLU(Layer[R]):
    """Scales negative elements by a learnt factor, or by one for each channel.

    See :func:`nn.functional.prelu`.

    >>> tk.nn.PReLU()(tk.tensor([-4.0, 4.0]))
    tensor([-1.,  4.], dtype=float32, requires_grad=True)
    """

    weight: Parameter[R]

    @overload
    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: Device = None, *, dtype: R,
    ) -> None: ...  # fmt: skip
    @overload
    def __init__(
        self: PReLU[Float32], num_parameters: int = 1, init: float = 0.25, device: Device = None,
        dtype: None = None,
    ) -> None: ...  # fmt: skip
    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: Device = None,
        dtype: R | None = None,
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        add_parameters(self, device, dtype, weight=[num_parameters])
        self.reset_parameters()

    def reset_parameters(self) -> None:
        constant_(self.weight, self.init)

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        return F.prelu(input, self.weight)

    def extra_repr(self) -> str:
        return options(self, "num_parameters")

"""Instance normalisation."""

# Each class restates the overloads of the `__init__` that it inherits, to be typed as itself.
# mypy: disable-error-code="no-overload-impl"

from __future__ import annotations

from typing import TYPE_CHECKING, overload

from tensorkit import Float32, Tensor
from tensorkit._errors import ArgumentValueError, warn
from tensorkit.nn import functional as F
from tensorkit.nn.modules._types import Device, R
from tensorkit.nn.modules.batchnorm import _NormBase


class _InstanceNorm(_NormBase[R]):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Device = None,
        dtype: R | None = None,
        *,
        bias: bool = True,
    ) -> None:
        given = num_features, eps, momentum, affine, track_running_stats
        super().__init__(*given, device, dtype, bias=bias)

    def forward(self, input: Tensor[R]) -> Tensor[R]:
        self._check_input_dim(input)
        is_batch = input.ndim == self._ranks[1]
        batch = input if is_batch else input.unsqueeze(0)
        if batch.shape[1] != self.num_features:
            complaint = f"has {self.num_features} channels, got shape {tuple(input.shape)}"
            if self.affine:
                raise ArgumentValueError(complaint, self._get_name())
            warn(f"{self._get_name()} {complaint}")
        state = self.running_mean, self.running_var, self.weight, self.bias
        uses_input = self.training or not self.track_running_stats
        output = F.instance_norm(batch, *state, uses_input, self.momentum or 0.0, self.eps)
        return output if is_batch else output.squeeze(0)


class InstanceNorm1d(_InstanceNorm[R]):
    """Normalises each channel of each sample, by :func:`nn.functional.instance_norm`.

    It takes ``(N, C, L)`` or ``(C, L)``, and by default has no parameters or running statistics.

    >>> tk.nn.InstanceNorm1d(3)(tk.randn(2, 3, 4)).shape
    tensorkit.Size([2, 3, 4])
    """

    _ranks = (2, 3)

    if TYPE_CHECKING:

        @overload
        def __init__(
            self, num_features: int, eps: float = 1e-5, momentum: float | None = 0.1,
            affine: bool = False, track_running_stats: bool = False, device: Device = None, *,
            dtype: R, bias: bool = True,
        ) -> None: ...  # fmt: skip
        @overload
        def __init__(
            self: InstanceNorm1d[Float32], num_features: int, eps: float = 1e-5,
            momentum: float | None = 0.1, affine: bool = False, track_running_stats: bool = False,
            device: Device = None, dtype: None = None, *, bias: bool = True,
        ) -> None: ...  # fmt: skip


class InstanceNorm2d(_InstanceNorm[R]):
    """As :func:`nn.InstanceNorm1d`, for ``(N, C, H, W)`` or ``(C, H, W)``.

    >>> tk.nn.InstanceNorm2d(3)(tk.randn(2, 3, 4, 4)).shape
    tensorkit.Size([2, 3, 4, 4])
    """

    _ranks = (3, 4)

    if TYPE_CHECKING:

        @overload
        def __init__(
            self, num_features: int, eps: float = 1e-5, momentum: float | None = 0.1,
            affine: bool = False, track_running_stats: bool = False, device: Device = None, *,
            dtype: R, bias: bool = True,
        ) -> None: ...  # fmt: skip
        @overload
        def __init__(
            self: InstanceNorm2d[Float32], num_features: int, eps: float = 1e-5,
            momentum: float | None = 0.1, affine: bool = False, track_running_stats: bool = False,
            device: Device = None, dtype: None = None, *, bias: bool = True,
        ) -> None: ...  # fmt: skip


class InstanceNorm3d(_InstanceNorm[R]):
    """As :func:`nn.InstanceNorm1d`, for ``(N, C, D, H, W)`` or ``(C, D, H, W)``.

    >>> tk.nn.InstanceNorm3d(3)(tk.randn(2, 3, 4, 4, 4)).shape
    tensorkit.Size([2, 3, 4, 4, 4])
    """

    _ranks = (4, 5)

    if TYPE_CHECKING:

        @overload
        def __init__(
            self, num_features: int, eps: float = 1e-5, momentum: float | None = 0.1,
            affine: bool = False, track_running_stats: bool = False, device: Device = None, *,
            dtype: R, bias: bool = True,
        ) -> None: ...  # fmt: skip
        @overload
        def __init__(
            self: InstanceNorm3d[Float32], num_features: int, eps: float = 1e-5,
            momentum: float | None = 0.1, affine: bool = False, track_running_stats: bool = False,
            device: Device = None, dtype: None = None, *, bias: bool = True,
        ) -> None: ...  # fmt: skip

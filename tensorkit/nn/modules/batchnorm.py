"""Batch normalisation."""

# Each class restates the overloads of the `__init__` that it inherits, to be typed as itself.
# mypy: disable-error-code="no-overload-impl"

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, overload

import tensorkit as tk
from tensorkit import Float32, Int64, Tensor
from tensorkit.nn import functional as F
from tensorkit.nn.modules._layers import add_parameters, check_rank, listed, options, reset_affine
from tensorkit.nn.modules._types import Device, MaybeNone, R
from tensorkit.nn.modules.module import Layer
from tensorkit.nn.parameter import Parameter


class _NormBase(Layer[R]):
    """A scale, a shift and running statistics for each channel."""

    weight: Parameter[R] | MaybeNone
    bias: Parameter[R] | MaybeNone
    running_mean: Tensor[R] | MaybeNone
    running_var: Tensor[R] | MaybeNone
    num_batches_tracked: Tensor[Int64] | MaybeNone
    _ranks: ClassVar[tuple[int, ...]]
    _optional_state = ("num_batches_tracked",)  # Older checkpoints have none.

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: R | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        shape = [num_features] if affine else None
        add_parameters(self, device, dtype, weight=shape, bias=shape if bias else None)
        buffers: dict[str, Tensor] = {
            "running_mean": tk.zeros(num_features, dtype=dtype, device=device),
            "running_var": tk.ones(num_features, dtype=dtype, device=device),
            "num_batches_tracked": tk.tensor(0, device=device),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        reset_affine(self.weight, self.bias)

    def _check_input_dim(self, input: Tensor) -> None:
        check_rank(self, "an input", input, *self._ranks)

    def extra_repr(self) -> str:
        first, last = (
            options(self, "eps", "momentum", "affine"),
            options(self, "track_running_stats"),
        )
        return listed(self.num_features, first, f"bias={self.bias is not None}", last)


class _BatchNorm(_NormBase[R]):
    def forward(self, input: Tensor[R]) -> Tensor[R]:
        self._check_input_dim(input)
        mean: MaybeNone = self.running_mean
        var: MaybeNone = self.running_var
        count: MaybeNone = self.num_batches_tracked
        if self.training and not self.track_running_stats:
            mean = var = count = None
        is_counted, momentum = self.training and count is not None, self.momentum
        if momentum is None and is_counted and tk.static.is_recording():
            return self._with_average(input, mean, var, count)
        if momentum is None:
            momentum = 1 / (int(count) + 1) if is_counted else 0.0
        uses_batch = self.training or (mean is None and var is None)
        output = F.batch_norm(
            input, mean, var, self.weight, self.bias, uses_batch, momentum, self.eps
        )
        if is_counted:
            count.add_(1)
        return output

    def _with_average(
        self, input: Tensor[R], mean: Tensor, var: Tensor, count: Tensor
    ) -> Tensor[R]:
        """A recording cannot read the count, so the batch's statistics are blended in here."""
        latest = tk.zeros_like(mean), tk.zeros_like(var)
        output = F.batch_norm(input, *latest, self.weight, self.bias, True, 1.0, self.eps)
        weight = count.add_(1).double().reciprocal().to(mean.dtype)
        mean.lerp_(latest[0], weight)
        var.lerp_(latest[1], weight)
        return output


class BatchNorm1d(_BatchNorm[R]):
    """Normalises each channel of ``(N, C)`` or ``(N, C, L)``, by :func:`nn.functional.batch_norm`.

    In training it uses the batch's statistics and keeps a running average of them, which it uses
    after ``eval()``. With ``momentum=None`` every batch counts alike.

    >>> tk.nn.BatchNorm1d(3)(tk.randn(2, 3, 4)).shape
    tensorkit.Size([2, 3, 4])
    """

    _ranks = (2, 3)

    if TYPE_CHECKING:

        @overload
        def __init__(
            self, num_features: int, eps: float = 1e-5, momentum: float | None = 0.1,
            affine: bool = True, track_running_stats: bool = True, device: Device = None, *,
            dtype: R, bias: bool = True,
        ) -> None: ...  # fmt: skip
        @overload
        def __init__(
            self: BatchNorm1d[Float32], num_features: int, eps: float = 1e-5,
            momentum: float | None = 0.1, affine: bool = True, track_running_stats: bool = True,
            device: Device = None, dtype: None = None, *, bias: bool = True,
        ) -> None: ...  # fmt: skip


class BatchNorm2d(_BatchNorm[R]):
    """As :func:`nn.BatchNorm1d`, for ``(N, C, H, W)``.

    >>> tk.nn.BatchNorm2d(3)(tk.randn(2, 3, 4, 4)).shape
    tensorkit.Size([2, 3, 4, 4])
    """

    _ranks = (4,)

    if TYPE_CHECKING:

        @overload
        def __init__(
            self, num_features: int, eps: float = 1e-5, momentum: float | None = 0.1,
            affine: bool = True, track_running_stats: bool = True, device: Device = None, *,
            dtype: R, bias: bool = True,
        ) -> None: ...  # fmt: skip
        @overload
        def __init__(
            self: BatchNorm2d[Float32], num_features: int, eps: float = 1e-5,
            momentum: float | None = 0.1, affine: bool = True, track_running_stats: bool = True,
            device: Device = None, dtype: None = None, *, bias: bool = True,
        ) -> None: ...  # fmt: skip


class BatchNorm3d(_BatchNorm[R]):
    """As :func:`nn.BatchNorm1d`, for ``(N, C, D, H, W)``.

    >>> tk.nn.BatchNorm3d(3)(tk.randn(2, 3, 4, 4, 4)).shape
    tensorkit.Size([2, 3, 4, 4, 4])
    """

    _ranks = (5,)

    if TYPE_CHECKING:

        @overload
        def __init__(
            self, num_features: int, eps: float = 1e-5, momentum: float | None = 0.1,
            affine: bool = True, track_running_stats: bool = True, device: Device = None, *,
            dtype: R, bias: bool = True,
        ) -> None: ...  # fmt: skip
        @overload
        def __init__(
            self: BatchNorm3d[Float32], num_features: int, eps: float = 1e-5,
            momentum: float | None = 0.1, affine: bool = True, track_running_stats: bool = True,
            device: Device = None, dtype: None = None, *, bias: bool = True,
        ) -> None: ...  # fmt: skip

"""Loss functions as modules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, Literal, TypeAlias, cast, overload

from typing_extensions import TypeVar

from tensorkit import Exact, Floating, Int64, Integer, Tensor, TensorOf, UInt8
from tensorkit.nn import functional as F
from tensorkit.nn.modules._types import MaybeNone, R
from tensorkit.nn.modules.module import Module

_Reduction: TypeAlias = Literal["none", "mean", "sum"]
_Labels: TypeAlias = TensorOf[Int64 | UInt8]
_Real: TypeAlias = TensorOf[Exact | Floating]
_Lengths: TypeAlias = TensorOf[Integer] | Sequence[int]
# Against probabilities, class weights take part in promotion.
_Weight_co = TypeVar("_Weight_co", bound=TensorOf[Floating] | None, default=None, covariant=True)


class _Loss(Module):
    # Users' losses, and `KLDivLoss`, have other reductions. Each function checks its own.
    reduction: Any

    def __init__(
        self,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: _Reduction = "mean",
    ) -> None:
        super().__init__()
        if size_average is not None or reduce is not None:
            reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
        self.reduction = reduction


class _WeightedLoss(_Loss):
    weight: Tensor | MaybeNone

    def __init__(
        self,
        weight: _Real | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: _Reduction = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.register_buffer("weight", cast("Tensor | None", weight))


class _MarginLoss(_Loss):
    def __init__(
        self,
        margin: float = 0.0,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: _Reduction = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.margin = margin


class L1Loss(_Loss):
    """:func:`nn.functional.l1_loss` as a module.

    >>> tk.nn.L1Loss()(tk.tensor([1.0, 4.0]), tk.tensor([1.0, 1.0]))
    tensor(1.5, dtype=float32)
    """

    def forward(self, input: Tensor[R], target: Tensor[R] | TensorOf[Exact]) -> Tensor[R]:
        return F.l1_loss(input, target, reduction=self.reduction)


class MSELoss(_Loss):
    """:func:`nn.functional.mse_loss` as a module.

    >>> tk.nn.MSELoss()(tk.tensor([1.0, 4.0]), tk.tensor([1.0, 1.0]))
    tensor(4.5, dtype=float32)
    """

    def forward(self, input: Tensor[R], target: Tensor[R] | TensorOf[Exact]) -> Tensor[R]:
        return F.mse_loss(input, target, reduction=self.reduction)


class NLLLoss(_WeightedLoss):
    """:func:`nn.functional.nll_loss` as a module.

    >>> tk.nn.NLLLoss()(tk.tensor([[-1.0, -2.0]]), tk.tensor([1]))
    tensor(2., dtype=float32)
    """

    def __init__(
        self,
        weight: TensorOf[Floating] | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: _Reduction = "mean",
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self.ignore_index = ignore_index

    def forward(self, input: Tensor[R], target: _Labels) -> Tensor[R]:
        return F.nll_loss(input, target, self.weight, None, self.ignore_index, None, self.reduction)


class CrossEntropyLoss(_WeightedLoss, Generic[_Weight_co]):
    """:func:`nn.functional.cross_entropy` as a module.

    >>> tk.nn.CrossEntropyLoss()(tk.tensor([[-1.0, -2.0]]), tk.tensor([1]))
    tensor(1.3133, dtype=float32)
    """

    def __init__(
        self,
        weight: _Weight_co = None,  # type: ignore[assignment]  # It is the variable's default.
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: _Reduction = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing

    @overload
    def forward(self, input: Tensor[R], target: _Labels) -> Tensor[R]: ...
    @overload
    def forward(
        self: CrossEntropyLoss[Tensor[R] | None], input: Tensor[R], target: Tensor[R]
    ) -> Tensor[R]: ...
    @overload
    def forward(
        self, input: TensorOf[Floating], target: TensorOf[Floating]
    ) -> Tensor[Floating]: ...
    def forward(self, input: Any, target: Any) -> Any:
        options = self.ignore_index, None, self.reduction, self.label_smoothing
        return F.cross_entropy(input, target, self.weight, None, *options)


class BCEWithLogitsLoss(_WeightedLoss):
    """:func:`nn.functional.binary_cross_entropy_with_logits` as a module.

    >>> tk.nn.BCEWithLogitsLoss()(tk.tensor([0.5]), tk.tensor([1.0]))
    tensor(0.4741, dtype=float32)
    """

    pos_weight: Tensor | MaybeNone

    def __init__(
        self,
        weight: _Real | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: _Reduction = "mean",
        pos_weight: _Real | None = None,
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self.register_buffer("pos_weight", cast("Tensor | None", pos_weight))

    def forward(self, input: TensorOf[Floating], target: Tensor[R]) -> Tensor[R]:
        return F.binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )

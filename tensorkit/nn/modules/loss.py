"""Loss functions as modules."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import Any, Generic, Literal, TypeAlias, cast, overload

from typing_extensions import TypeVar

from tensorkit import Exact, Floating, Int64, Integer, Tensor, TensorOf, UInt8
from tensorkit._errors import ArgumentTypeError, ArgumentValueError
from tensorkit.nn import functional as F
from tensorkit.nn.modules._types import MaybeNone, R
from tensorkit.nn.modules.module import Module

_Reduction: TypeAlias = Literal["none", "mean", "sum"]
_Labels: TypeAlias = TensorOf[Int64 | UInt8]
_Real: TypeAlias = TensorOf[Exact | Floating]
_Lengths: TypeAlias = TensorOf[Integer] | Sequence[int]
# Against probabilities, class weights take part in promotion.
_Weight_co = TypeVar("_Weight_co", bound=TensorOf[Floating] | None, default=None, covariant=True)


def _as_floating(target: Tensor[R] | TensorOf[Exact]) -> Tensor[R]:
    """For checkers, which do not see that an exact target promotes to any floating input."""
    return cast("Tensor[R]", target)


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
        return F.l1_loss(input, _as_floating(target), reduction=self.reduction)


class MSELoss(_Loss):
    """:func:`nn.functional.mse_loss` as a module.

    >>> tk.nn.MSELoss()(tk.tensor([1.0, 4.0]), tk.tensor([1.0, 1.0]))
    tensor(4.5, dtype=float32)
    """

    def forward(self, input: Tensor[R], target: Tensor[R] | TensorOf[Exact]) -> Tensor[R]:
        return F.mse_loss(input, _as_floating(target), reduction=self.reduction)


class SmoothL1Loss(_Loss):
    """:func:`nn.functional.smooth_l1_loss` as a module.

    >>> tk.nn.SmoothL1Loss()(tk.tensor([1.0, 4.0]), tk.tensor([1.0, 1.0]))
    tensor(1.25, dtype=float32)
    """

    def __init__(
        self,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: _Reduction = "mean",
        beta: float = 1.0,
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.beta = beta

    def forward(self, input: Tensor[R], target: Tensor[R] | TensorOf[Exact]) -> Tensor[R]:
        return F.smooth_l1_loss(
            input, _as_floating(target), reduction=self.reduction, beta=self.beta
        )


class HuberLoss(_Loss):
    """:func:`nn.functional.huber_loss` as a module.

    >>> tk.nn.HuberLoss()(tk.tensor([1.0, 4.0]), tk.tensor([1.0, 1.0]))
    tensor(1.25, dtype=float32)
    """

    def __init__(self, reduction: _Reduction = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        if not isinstance(delta, float | Real):
            raise ArgumentTypeError(f"needs a real number for delta, got {delta!r}", "HuberLoss")
        self.delta: float = delta

    def forward(self, input: Tensor[R], target: _Real) -> Tensor[R]:
        return F.huber_loss(input, target, self.reduction, self.delta)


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
    def forward(self: CrossEntropyLoss[None], input: Tensor[R], target: Tensor[R]) -> Tensor[R]: ...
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


class BCELoss(_WeightedLoss):
    """:func:`nn.functional.binary_cross_entropy` as a module.

    >>> tk.nn.BCELoss()(tk.tensor([0.5]), tk.tensor([1.0]))
    tensor(0.6931, dtype=float32)
    """

    def forward(self, input: Tensor[R], target: Tensor[R]) -> Tensor[R]:
        return F.binary_cross_entropy(input, target, self.weight, reduction=self.reduction)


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


class KLDivLoss(_Loss):
    """:func:`nn.functional.kl_div` as a module.

    >>> tk.nn.KLDivLoss(reduction="batchmean")(tk.tensor([[-1.0]]), tk.tensor([[1.0]]))
    tensor(1., dtype=float32)
    """

    def __init__(
        self,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: _Reduction | Literal["batchmean"] = "mean",
        log_target: bool = False,
    ) -> None:
        super().__init__(size_average, reduce, cast("_Reduction", reduction))
        self.log_target = log_target

    def forward(self, input: Tensor[R], target: Tensor[R]) -> Tensor[R]:
        return F.kl_div(input, target, reduction=self.reduction, log_target=self.log_target)


class PoissonNLLLoss(_Loss):
    """:func:`nn.functional.poisson_nll_loss` as a module.

    >>> tk.nn.PoissonNLLLoss()(tk.tensor([0.5]), tk.tensor([1.0]))
    tensor(1.1487, dtype=float32)
    """

    def __init__(
        self,
        log_input: bool = True,
        full: bool = False,
        size_average: bool | None = None,
        eps: float = 1e-8,
        reduce: bool | None = None,
        reduction: _Reduction = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.log_input, self.full, self.eps = log_input, full, eps

    def forward(self, log_input: Tensor[R], target: Tensor[R] | TensorOf[Exact]) -> Tensor[R]:
        return F.poisson_nll_loss(
            log_input,
            _as_floating(target),
            self.log_input,
            self.full,
            eps=self.eps,
            reduction=self.reduction,
        )


class GaussianNLLLoss(_Loss):
    """:func:`nn.functional.gaussian_nll_loss` as a module.

    >>> tk.nn.GaussianNLLLoss()(tk.tensor([0.5]), tk.tensor([1.0]), 1.0)
    tensor(0.125, dtype=float32)
    """

    def __init__(
        self, *, full: bool = False, eps: float = 1e-6, reduction: _Reduction = "mean"
    ) -> None:
        super().__init__(reduction=reduction)
        self.full, self.eps = full, eps

    def forward(self, input: Tensor[R], target: Tensor[R], var: Tensor[R] | float) -> Tensor[R]:
        return F.gaussian_nll_loss(input, target, var, self.full, self.eps, self.reduction)


class CTCLoss(_Loss):
    """:func:`nn.functional.ctc_loss` as a module.

    >>> tk.nn.CTCLoss()(-tk.ones(1, 1, 2), tk.tensor([[1]]), [1], [1])
    tensor(1., dtype=float32)
    """

    def __init__(
        self, blank: int = 0, reduction: _Reduction = "mean", zero_infinity: bool = False
    ) -> None:
        super().__init__(reduction=reduction)
        self.blank, self.zero_infinity = blank, zero_infinity

    def forward(
        self,
        log_probs: Tensor[R],
        targets: TensorOf[Integer],
        input_lengths: _Lengths,
        target_lengths: _Lengths,
    ) -> Tensor[R]:
        return F.ctc_loss(
            log_probs,
            targets,
            input_lengths,
            target_lengths,
            self.blank,
            self.reduction,
            self.zero_infinity,
        )


class SoftMarginLoss(_Loss):
    """:func:`nn.functional.soft_margin_loss` as a module.

    >>> tk.nn.SoftMarginLoss()(tk.tensor([0.5]), tk.tensor([1.0]))
    tensor(0.4741, dtype=float32)
    """

    def forward(self, input: Tensor[R], target: _Real) -> Tensor[R]:
        return F.soft_margin_loss(input, target, reduction=self.reduction)


class HingeEmbeddingLoss(_MarginLoss):
    """:func:`nn.functional.hinge_embedding_loss` as a module.

    >>> tk.nn.HingeEmbeddingLoss()(tk.tensor([0.5]), tk.tensor([1.0]))
    tensor(0.5, dtype=float32)
    """

    def __init__(
        self,
        margin: float = 1.0,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: _Reduction = "mean",
    ) -> None:
        super().__init__(margin, size_average, reduce, reduction)

    def forward(self, input: Tensor[R], target: _Real) -> Tensor[R]:
        return F.hinge_embedding_loss(input, target, self.margin, reduction=self.reduction)


class MarginRankingLoss(_MarginLoss):
    """:func:`nn.functional.margin_ranking_loss` as a module.

    >>> tk.nn.MarginRankingLoss()(tk.zeros(1), tk.ones(1), tk.ones(1))
    tensor(1., dtype=float32)
    """

    def forward(
        self, input1: Tensor[R], input2: Tensor[R], target: Tensor[R] | TensorOf[Integer]
    ) -> Tensor[R]:
        return F.margin_ranking_loss(
            input1, input2, _as_floating(target), self.margin, reduction=self.reduction
        )


class CosineEmbeddingLoss(_MarginLoss):
    """:func:`nn.functional.cosine_embedding_loss` as a module.

    >>> tk.nn.CosineEmbeddingLoss()(tk.eye(2), tk.eye(2).flip(0), tk.ones(2))
    tensor(1., dtype=float32)
    """

    def forward(self, input1: Tensor[R], input2: Tensor[R], target: _Real) -> Tensor[R]:
        return F.cosine_embedding_loss(
            input1, input2, target, self.margin, reduction=self.reduction
        )


class TripletMarginLoss(_MarginLoss):
    """:func:`nn.functional.triplet_margin_loss` as a module.

    >>> tk.nn.TripletMarginLoss()(tk.zeros(1, 2), tk.ones(1, 2), tk.ones(1, 2))
    tensor(1., dtype=float32)
    """

    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        eps: float = 1e-6,
        swap: bool = False,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: _Reduction = "mean",
    ) -> None:
        super().__init__(margin, size_average, reduce, reduction)
        if margin <= 0:
            raise ArgumentValueError(f"needs a positive margin, got {margin}", self._get_name())
        self.p, self.eps, self.swap = p, eps, swap

    def forward(self, anchor: Tensor[R], positive: Tensor[R], negative: Tensor[R]) -> Tensor[R]:
        return F.triplet_margin_loss(
            anchor,
            positive,
            negative,
            self.margin,
            self.p,
            self.eps,
            self.swap,
            reduction=self.reduction,
        )

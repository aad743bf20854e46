"""Adam and its kin, which keep averages of the gradient and of its square."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorkit as tk
from tensorkit import Tensor
from tensorkit.optim._options import Number
from tensorkit.optim._pointwise import (
    Options,
    PointwiseOptimizer,
    add_quotient,
    add_scaled,
    average,
    average_squares,
    beside,
    root_plus,
)
from tensorkit.optim.optimizer import ParamsT


class Adam(PointwiseOptimizer):
    r"""Adam, by Kingma and Ba. Arguments that are not listed are those of :func:`optim.SGD`.

    .. math:: \theta \leftarrow \theta - \text{lr} \, \frac{m / (1 - \beta_1^t)}
        {\sqrt{v / (1 - \beta_2^t)} + \epsilon}

    :param betas: The decay of :math:`m`, the average gradient, and :math:`v`, its average square.
    :param eps: :math:`\epsilon`.
    :param amsgrad: Use the largest :math:`v` so far.
    :param decoupled_weight_decay: Decay the weights as :func:`optim.AdamW` does.

    >>> w = tk.tensor([1.0, -2.0], requires_grad=True)
    >>> w.square().sum().backward()
    >>> tk.optim.Adam([w], lr=0.25).step()
    >>> w
    tensor([ 0.75, -1.75], dtype=float32, requires_grad=True)
    """

    def __init__(
        self,
        params: ParamsT,
        lr: Number = 1e-3,
        betas: tuple[Number, Number] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        # PyTorch could not resume from these.
        if len({isinstance(beta, Tensor) for beta in betas}) > 1:
            raise self._refusal("needs two numbers or two tensors for betas")
        if foreach and not capturable and any(isinstance(x, Tensor) for x in (lr, *betas)):
            raise self._refusal("needs numbers for lr and betas with foreach, unless capturable")
        defaults = {
            "lr": lr,
            "betas": tuple(x.squeeze() if isinstance(x, Tensor) and x.ndim else x for x in betas),
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    def _buffer_names(self, options: Options) -> Sequence[str]:
        return ["exp_avg", "exp_avg_sq"] + ["max_exp_avg_sq"] * bool(options["amsgrad"])

    def _update(
        self, options: Options, step: Number, param: Tensor, grad: Tensor, *buffers: Tensor
    ) -> None:
        beta1, beta2 = options["betas"]
        mean, squares = average(buffers[0], grad, beta1), average_squares(buffers[1], grad, beta2)
        if options["amsgrad"]:
            squares = buffers[2].clamp_min_(squares)
        # Correcting the numbers, and not the squares, saves a pass over the elements.
        correction = (1 - beta2**step) ** 0.5
        rate = options["lr"] * correction / (1 - beta1**step)
        add_quotient(param, mean, root_plus(squares, options["eps"] * correction), -rate)


class AdamW(Adam):
    r"""Like :func:`optim.Adam`, but the weights decay apart from their gradients.

    :param weight_decay: Each step first scales the parameter by ``1 - lr * weight_decay``.

    >>> w = tk.tensor([1.0, -2.0], requires_grad=True)
    >>> w.square().sum().backward()
    >>> tk.optim.AdamW([w], lr=0.25, weight_decay=1).step()
    >>> w
    tensor([ 0.50, -1.25], dtype=float32, requires_grad=True)
    """

    def __init__(
        self,
        params: ParamsT,
        lr: Number = 1e-3,
        betas: tuple[Number, Number] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            foreach=foreach,
            maximize=maximize,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
        )

    def _adopt(self, groups: list[Options], state: dict[Tensor, Any]) -> None:
        super()._adopt(groups, state)
        for group in groups:
            group["decoupled_weight_decay"] = True


class RAdam(PointwiseOptimizer):
    """Rectified Adam, by Liu and others. The arguments are those of :func:`optim.Adam`.

    Its first few steps use momentum alone, until the average square can be trusted.

    >>> w = tk.tensor([1.0, -2.0], requires_grad=True)
    >>> w.square().sum().backward()
    >>> tk.optim.RAdam([w], lr=0.25, betas=(0.5, 0.999)).step()
    >>> w
    tensor([ 0.5, -1.0], dtype=float32, requires_grad=True)
    """

    def __init__(
        self,
        params: ParamsT,
        lr: Number = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "decoupled_weight_decay": decoupled_weight_decay,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _buffer_names(self, options: Options) -> Sequence[str]:
        return "exp_avg", "exp_avg_sq"

    def _update(
        self, options: Options, step: Number, param: Tensor, grad: Tensor, *buffers: Tensor
    ) -> None:
        beta1, beta2 = options["betas"]
        mean, squares = average(buffers[0], grad, beta1), average_squares(buffers[1], grad, beta2)
        rate, correction = options["lr"] / (1 - beta1**step), 1 - beta2**step
        # How many steps the average of squares spans in the end, and by now.
        limit: Number = 2 / (1 - beta2) - 1
        span: Number = limit - 2 * step * beta2**step / correction

        def trust() -> Number:
            return (span - 4) * (span - 2) * limit / ((limit - 4) * (limit - 2) * span)

        if isinstance(step, Tensor) and isinstance(span, Tensor):
            # A recording takes both ways, and then chooses.
            scaled = mean * beside(mean, -rate * (trust() * correction) ** 0.5)
            adaptive = scaled / root_plus(squares, options["eps"])
            is_trusted = tk.gt(span, 5).to(param.device)
            param.add_(adaptive.where(is_trusted, mean * beside(mean, -rate)))
        elif span > 5:
            rate = rate * (trust() * correction) ** 0.5
            add_quotient(param, mean, root_plus(squares, options["eps"]), -rate)
        else:
            add_scaled(param, mean, -rate)

"""The optimisers that scale each gradient by the size of those before it."""

from __future__ import annotations

from collections.abc import Sequence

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
    is_used,
    root_plus,
)
from tensorkit.optim.optimizer import ParamsT


class RMSprop(PointwiseOptimizer):
    r"""Divides the gradient by its root mean square. See :func:`optim.SGD` for other arguments.

    .. math:: v \leftarrow \alpha v + (1 - \alpha) g^2, \qquad
        \theta \leftarrow \theta - \text{lr} \, \frac{g}{\sqrt{v} + \epsilon}

    :param alpha: :math:`\alpha`.
    :param eps: :math:`\epsilon`.
    :param momentum: The decay of a running sum of those quotients, along which it then steps.
    :param centered: Subtract the square of the average gradient from :math:`v`.

    >>> w = tk.tensor([1.0, -2.0], requires_grad=True)
    >>> w.square().sum().backward()
    >>> tk.optim.RMSprop([w], lr=0.25, alpha=0.75).step()
    >>> w
    tensor([ 0.5, -1.5], dtype=float32, requires_grad=True)
    """

    def __init__(
        self,
        params: ParamsT,
        lr: Number = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "alpha": alpha,
            "eps": eps,
            "centered": centered,
            "weight_decay": weight_decay,
            "capturable": capturable,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _buffer_names(self, options: Options) -> Sequence[str]:
        wanted = {"momentum_buffer": is_used(options["momentum"]), "grad_avg": options["centered"]}
        return ["square_avg", *filter(wanted.get, wanted)]

    def _update(
        self, options: Options, step: Number, param: Tensor, grad: Tensor, *buffers: Tensor
    ) -> None:
        squares = average_squares(buffers[0], grad, options["alpha"])
        if options["centered"]:
            mean = average(buffers[-1], grad, options["alpha"])
            squares = squares.addcmul(mean, mean, value=-1)
        size = root_plus(squares, options["eps"])
        if is_used(options["momentum"]):
            velocity = buffers[1].mul_(beside(grad, options["momentum"])).addcdiv_(grad, size)
            add_scaled(param, velocity, -options["lr"])
        else:
            add_quotient(param, grad, size, -options["lr"])


class Adagrad(PointwiseOptimizer):
    r"""Adagrad, by Duchi, Hazan and Singer. See :func:`optim.SGD` for other arguments.

    .. math:: s \leftarrow s + g^2, \qquad \theta \leftarrow \theta
        - \frac{\text{lr}}{1 + (t - 1) \eta} \, \frac{g}{\sqrt{s} + \epsilon}

    :param lr_decay: :math:`\eta`.
    :param initial_accumulator_value: Where :math:`s` starts.
    :param eps: :math:`\epsilon`.

    >>> w = tk.tensor([1.0, -2.0], requires_grad=True)
    >>> w.square().sum().backward()
    >>> tk.optim.Adagrad([w], lr=0.25).step()
    >>> w
    tensor([ 0.75, -1.75], dtype=float32, requires_grad=True)
    """

    def __init__(
        self,
        params: ParamsT,
        lr: Number = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "eps": eps,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)
        for group in self.param_groups:  # As in PyTorch, the state exists from the start.
            for param in group["params"]:
                self._fill_state(group, ["sum"], param)

    def _buffer_names(self, options: Options) -> Sequence[str]:
        return ["sum"]

    def _new_buffer(self, options: Options, param: Tensor) -> Tensor:
        start = self.defaults["initial_accumulator_value"]
        value = complex(start, start) if param.is_complex() else start
        return tk.full_like(param, value, dtype=self._state_dtype(param))

    def _update(
        self, options: Options, step: Number, param: Tensor, grad: Tensor, *buffers: Tensor
    ) -> None:
        rate = options["lr"] / (1 + (step - 1) * options["lr_decay"])
        add_quotient(param, grad, root_plus(buffers[0].addcmul_(grad, grad), options["eps"]), -rate)


class Adadelta(PointwiseOptimizer):
    r"""Adadelta, by Zeiler. See :func:`optim.SGD` for other arguments.

    .. math:: \Delta = g \sqrt{\frac{u + \epsilon}{v + \epsilon}}, \qquad
        \theta \leftarrow \theta - \text{lr} \, \Delta

    :param rho: The decay of :math:`v`, the average of :math:`g^2`, and of :math:`u`, that of
        earlier :math:`\Delta^2`.
    :param eps: :math:`\epsilon`.

    >>> w = tk.tensor([1.0, -2.0], requires_grad=True)
    >>> w.square().sum().backward()
    >>> tk.optim.Adadelta([w]).step()
    >>> w
    tensor([ 0.9968, -1.9968], dtype=float32, requires_grad=True)
    """

    def __init__(
        self,
        params: ParamsT,
        lr: Number = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "rho": rho,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
            "capturable": capturable,
            "foreach": foreach,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _buffer_names(self, options: Options) -> Sequence[str]:
        return "square_avg", "acc_delta"

    def _update(
        self, options: Options, step: Number, param: Tensor, grad: Tensor, *buffers: Tensor
    ) -> None:
        (squares, changes), rho, eps = buffers, options["rho"], options["eps"]
        ratio, size = changes + eps, average_squares(squares, grad, rho) + eps
        if tk.is_grad_enabled():
            change = (ratio / size).sqrt() * grad
        else:
            change = ratio.div_(size).sqrt_().mul_(grad)
        average_squares(changes, change, rho)
        add_scaled(param, change, -options["lr"])

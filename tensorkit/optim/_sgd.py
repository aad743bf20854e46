"""Stochastic gradient descent."""

from __future__ import annotations

from collections.abc import Sequence

from tensorkit import Tensor
from tensorkit.optim._options import Number
from tensorkit.optim._pointwise import Options, PointwiseOptimizer, add_scaled, beside, is_used
from tensorkit.optim.optimizer import ParamsT


class SGD(PointwiseOptimizer):
    r"""Stochastic gradient descent, with optional momentum. See :func:`optim.Optimizer`.

    .. math:: b \leftarrow \mu b + (1 - \tau) g, \qquad \theta \leftarrow \theta - \text{lr} \, b

    :param params: Tensors, pairs of a name and a tensor, or a dict for each group.
    :param lr: The learning rate: a number, or a tensor of one element.
    :param momentum: :math:`\mu`. The buffer :math:`b` starts as the first gradient.
    :param dampening: :math:`\tau`.
    :param weight_decay: This multiple of the parameter is added to its gradient.
    :param nesterov: Step along :math:`g + \mu b`.
    :param maximize: Climb instead.
    :param foreach: Accepted for PyTorch's programs, like ``fused`` and ``capturable``.
    :param differentiable: Record the step for gradients. The parameters must not be leaves.

    >>> w = tk.tensor([1.0, -2.0], requires_grad=True)
    >>> w.square().sum().backward()
    >>> tk.optim.SGD([w], lr=0.25).step()
    >>> w
    tensor([ 0.5, -1.0], dtype=float32, requires_grad=True)
    """

    _counts_steps = False

    def __init__(
        self,
        params: ParamsT,
        lr: Number = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: Number = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        if nesterov and (not momentum or dampening):
            raise self._refusal("needs a momentum and no dampening for nesterov=True")
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
            "foreach": foreach,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)

    def _buffer_names(self, options: Options) -> Sequence[str]:
        return ["momentum_buffer"] if is_used(options["momentum"]) else []

    def _step_group(self, options: Options, is_recorded: bool) -> None:
        is_plain = not (is_recorded or isinstance(options["lr"], Tensor))
        if not is_plain or is_used(options["momentum"]) or is_used(options["weight_decay"]):
            return super()._step_group(options, is_recorded)
        # One op does it all, and itself works on half precision in float32.
        rate = options["lr"] if options["maximize"] else -options["lr"]
        for param in options["params"]:
            if (grad := param.grad) is not None:
                param.add_(grad, alpha=rate)

    def _update(
        self, options: Options, step: Number, param: Tensor, grad: Tensor, *buffers: Tensor
    ) -> None:
        if buffers:
            (velocity,), momentum = buffers, options["momentum"]
            if step == 1:
                velocity.copy_(grad)
            else:
                velocity.mul_(beside(velocity, momentum)).add_(grad, alpha=1 - options["dampening"])
            if not options["nesterov"]:
                grad = velocity
            elif isinstance(momentum, Tensor):
                grad = grad + velocity * beside(velocity, momentum)
            else:
                grad = grad.add(velocity, alpha=momentum)
        add_scaled(param, grad, -options["lr"])

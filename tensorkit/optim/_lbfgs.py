"""L-BFGS, which treats all the parameters as one real vector."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, Literal, SupportsFloat, TypeVar

import tensorkit as tk
from tensorkit import DType, Tensor
from tensorkit._errors import ArgumentTypeError
from tensorkit.optim._line_search import Point, strong_wolfe
from tensorkit.optim._options import WIDER, Number, check_options
from tensorkit.optim.optimizer import Optimizer, ParamsT

_Loss = TypeVar("_Loss", bound=SupportsFloat)


def _real(tensor: Tensor) -> Tensor:
    return tk.view_as_real(tensor) if tensor.is_complex() else tensor


def _largest(vector: Tensor) -> float:
    return float(vector.abs().max())


class _Vector:
    """The parameters, end to end."""

    def __init__(self, params: list[Tensor]) -> None:
        self._params, self._parts = params, [*map(_real, params)]
        dtypes = [WIDER.get(part.dtype, part.dtype) for part in self._parts]
        self.dtype: DType = functools.reduce(tk.promote_types, dtypes)

    def _join(self, tensors: Iterable[Tensor]) -> Tensor:
        return tk.cat([_real(tensor).reshape(-1).to(self.dtype) for tensor in tensors])

    def position(self) -> Tensor:
        return self._join(self._parts)

    def gradient(self) -> Tensor:
        return self._join(tk.zeros_like(x) if x.grad is None else x.grad for x in self._params)

    def move(self, origin: Tensor, direction: Tensor, step: float) -> None:
        pieces = origin.add(direction, alpha=step).split([part.numel() for part in self._parts])
        for part, piece in zip(self._parts, pieces, strict=True):
            part.copy_(piece.view(part.shape))


def _direction(state: dict[str, Any], grad: Tensor, history_size: int) -> Tensor:
    """Note what the last step did to the gradient, and apply the inverse Hessian's estimate."""
    if "d" not in state:
        state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
        return -grad
    changes, steps, scales = state["old_dirs"], state["old_stps"], state["ro"]
    change, step = grad - state["prev_flat_grad"], state["d"] * float(state["t"])
    if (curvature := change.dot(step)) > 1e-10:
        for history, latest in (changes, change), (steps, step), (scales, 1 / curvature):
            history.append(latest)
            del history[: max(0, len(history) - history_size)]
        state["H_diag"] = curvature / change.dot(change)
    direction, weights = -grad, [None] * history_size
    state["al"] = weights
    for i in reversed(range(len(changes))):
        weights[i] = steps[i].dot(direction) * scales[i]
        direction.add_(changes[i], alpha=-float(state["al"][i]))
    direction.mul_(state["H_diag"])
    for change, step, scale, weight in zip(changes, steps, scales, weights, strict=False):
        direction.add_(step, alpha=float(weight - change.dot(direction) * scale))
    return direction


class LBFGS(Optimizer):
    """The limited-memory BFGS method, for smooth losses on the whole of the data.

    ``step`` needs a closure, and calls it many times. There is only one group of parameters.

    :param params: Tensors, or pairs of a name and a tensor.
    :param lr: The length of a step, or of the first that the line search tries.
    :param max_iter: The most iterations in one ``step``.
    :param max_eval: The most calls of the closure in one ``step``; by default a quarter more.
    :param tolerance_grad: Stop when no element of the gradient is larger.
    :param tolerance_change: Stop when the loss or the parameters change by less.
    :param history_size: How many steps it remembers. Each takes twice the parameters' memory.
    :param line_search_fn: ``"strong_wolfe"``, or ``None`` for steps of a fixed length.

    >>> w = tk.zeros(2, requires_grad=True)
    >>> optimizer = tk.optim.LBFGS([w], line_search_fn="strong_wolfe")
    >>> def closure():
    ...     optimizer.zero_grad()
    ...     loss = (w - tk.tensor([3.0, 4.0])).square().sum()
    ...     loss.backward()
    ...     return loss
    >>> optimizer.step(closure).item(), w.detach().round(decimals=4)
    (25.0, tensor([3., 4.], dtype=float32))
    """

    def __init__(
        self,
        params: ParamsT,
        lr: Number = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: Literal["strong_wolfe"] | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        check_options(type(self).__name__, defaults)
        if line_search_fn not in (None, "strong_wolfe"):
            raise self._refusal(f'has only the line search "strong_wolfe", got {line_search_fn!r}')
        super().__init__(params, defaults)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Only the constructor can call this, as there is one group."""
        if self.param_groups:
            raise self._refusal("takes only one group of parameters")
        super().add_param_group(param_group)

    def _state_dtype(self, param: Tensor) -> DType:
        return _Vector(self.param_groups[0]["params"]).dtype

    def _adopt(self, groups: list[dict[str, Any]], state: dict[Tensor, Any]) -> None:
        self._require_options(groups)
        params = groups[0]["params"]
        size, last = sum(_real(x).numel() for x in params), state.get(params[0], {}).get("d")
        if last is not None and last.numel() != size:
            raise self._refusal(f"has {size} elements, but the state dict has {last.numel()}")

    def step(self, closure: Callable[[], _Loss]) -> _Loss:  # type: ignore[override]
        """Iterate until a limit is met, and return the loss from before the first iteration."""
        if not callable(closure):
            raise ArgumentTypeError("needs a closure that computes the loss", "LBFGS.step")
        with tk.no_grad():
            return self._iterate(tk.enable_grad()(closure), self.param_groups[0])

    def _iterate(self, closure: Callable[[], _Loss], options: dict[str, Any]) -> _Loss:
        vector, state = _Vector(options["params"]), self.state[options["params"][0]]
        last_evaluation = state.setdefault("func_evals", 0) + options["max_eval"]
        state.setdefault("n_iter", 0)
        tolerance = options["tolerance_change"]

        def evaluate(origin: Tensor, direction: Tensor, step: float) -> Point:
            vector.move(origin, direction, step)
            loss, grad = float(closure()), vector.gradient()
            state["func_evals"] += 1
            return Point(step, loss, grad, float(grad.dot(direction)))

        first_loss = closure()
        state["func_evals"] += 1
        loss, grad = float(first_loss), vector.gradient()
        for remaining in reversed(range(options["max_iter"])):
            if _largest(grad) <= options["tolerance_grad"]:
                break
            step = float(options["lr"])
            if "d" not in state:
                step /= max(1.0, float(grad.abs().sum()))
            direction = _direction(state, grad, options["history_size"])
            state["n_iter"] += 1
            state.update(d=direction, t=step, prev_flat_grad=grad, prev_loss=loss)
            start = Point(0.0, loss, grad, float(grad.dot(direction)))
            if start.slope > -tolerance:
                break
            origin, scale = vector.position(), _largest(direction)
            if options["line_search_fn"] is not None:
                along = functools.partial(evaluate, origin, direction)
                end = strong_wolfe(along, start, step, scale, last_evaluation - state["func_evals"])
                vector.move(origin, direction, end.step)
                state["t"] = end.step
            elif remaining:
                end = evaluate(origin, direction, step)
            else:  # The next call will evaluate it.
                vector.move(origin, direction, step)
                break
            loss, grad = end.loss, end.grad
            has_settled = end.step * scale <= tolerance or abs(loss - start.loss) < tolerance
            if has_settled or state["func_evals"] >= last_evaluation:
                break
        return first_loss

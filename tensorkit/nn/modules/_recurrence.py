"""One step of each recurrent cell, and the loop over a sequence."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import tensorkit as tk
from tensorkit import Tensor
from tensorkit._errors import ArgumentTypeError, ArgumentValueError
from tensorkit.nn import functional as F
from tensorkit.nn.modules.module import Module

# The hidden state, and for an LSTM the cell state after it.
State: TypeAlias = tuple[Tensor, ...]


class Weights(NamedTuple):
    ih: Tensor
    hh: Tensor
    bias_ih: Tensor | None = None
    bias_hh: Tensor | None = None
    hr: Tensor | None = None


# From the input's share of the gates and a state, to the next state.
Step: TypeAlias = Callable[[Tensor, State], State]


def _elman(weights: Weights, activation: Callable[[Tensor], Tensor]) -> Step:
    hh = weights.hh.t()
    return lambda gates, state: (activation(tk.addmm(gates, state[0], hh)),)


def _lstm(weights: Weights) -> Step:
    hh, size = weights.hh.t(), len(weights.hh) // 4

    def step(gates: Tensor, state: State) -> State:
        gates = tk.addmm(gates, state[0], hh)
        # One sigmoid of all four takes less time than three of a quarter each.
        admit, keep, _, show = gates.sigmoid().chunk(4, 1)
        cell = tk.addcmul(keep * state[1], admit, gates.narrow(1, 2 * size, size).tanh())
        hidden = show * cell.tanh()
        return hidden if weights.hr is None else F.linear(hidden, weights.hr), cell

    return step


def _gru(weights: Weights) -> Step:
    size = len(weights.hh) // 3

    def step(gates: Tensor, state: State) -> State:
        given, given_news = gates.split(2 * size, 1)
        own, own_news = F.linear(state[0], weights.hh, weights.bias_hh).split(2 * size, 1)
        reset, keep = (given + own).sigmoid().chunk(2, 1)
        news = tk.addcmul(given_news, reset, own_news).tanh()
        return (tk.addcmul(news, keep, state[0] - news),)

    return step


GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "LSTM": 4, "GRU": 3}
STEPS: dict[str, Callable[[Weights], Step]] = {
    "RNN_TANH": lambda weights: _elman(weights, tk.tanh),
    "RNN_RELU": lambda weights: _elman(weights, tk.relu),
    "LSTM": _lstm,
    "GRU": _gru,
}


def input_gates(mode: str, input: Tensor, weights: Weights) -> Tensor:
    """The part of the gates that does not depend on the state, for any number of steps at once."""
    bias = weights.bias_ih
    if mode != "GRU" and bias is not None and weights.bias_hh is not None:
        bias = bias + weights.bias_hh  # A GRU's reset gate scales its second bias.
    return F.linear(input, weights.ih, bias)


def scan(step: Step, gates: Sequence[Tensor], start: State, reverse: bool) -> tuple[Tensor, State]:
    """Every hidden state, joined, and each row's last state. Later steps may have fewer rows."""
    order = gates[::-1] if reverse else gates
    rows = len(order[0])
    state = tuple([part[:rows] for part in start])
    outputs, finished = [], list[State]()
    for given in order:
        before, rows = rows, len(given)
        if rows < before:
            finished.append(tuple([part[rows:] for part in state]))
            state = tuple([part[:rows] for part in state])
        elif rows > before:
            pairs = zip(state, start, strict=True)
            state = tuple([tk.cat([part, first[before:rows]]) for part, first in pairs])
        state = step(given, state)
        outputs.append(state[0])
    last = tuple([tk.cat(parts) for parts in zip(state, *finished[::-1], strict=True)])
    return tk.cat(outputs[::-1] if reverse else outputs), last


def elman_mode(module: Module, nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        wanted = f"needs 'tanh' or 'relu' as its nonlinearity, got {nonlinearity!r}"
        raise ArgumentValueError(wanted, module._get_name())
    return f"RNN_{nonlinearity.upper()}"


def check_input(module: Module, input: Tensor, weight: Tensor) -> None:
    if input.dtype != weight.dtype:
        wanted = f"needs an input of {weight.dtype}, got {input.dtype}; convert with .to()"
        raise ArgumentValueError(wanted, module._get_name())
    if input.shape[-1] != weight.shape[1]:
        wanted = f"needs an input of {weight.shape[1]} features, got shape {tuple(input.shape)}"
        raise ArgumentValueError(wanted, module._get_name())


def first_state(module: Module, hx: object, input: Tensor, shapes: list[tuple[int, ...]]) -> State:
    """The state that a caller gave, once checked, or else zeros."""
    if hx is None:
        return tuple([input.new_zeros(shape) for shape in shapes])
    state = tuple(hx) if len(shapes) > 1 and isinstance(hx, tuple | list) else (hx,)
    parts = tuple([part for part in state if isinstance(part, Tensor)])
    if not len(parts) == len(state) == len(shapes):
        wanted = "a pair of tensors" if len(shapes) > 1 else "a tensor"
        raise ArgumentTypeError(
            f"needs {wanted} as hx, got {type(hx).__name__}", module._get_name()
        )
    for part, shape in zip(parts, shapes, strict=True):
        if part.shape != shape or part.dtype != input.dtype:
            found = f"{part.dtype} of shape {tuple(part.shape)}"
            wanted = f"needs a state of {input.dtype} and shape {shape}, got {found}"
            raise ArgumentValueError(wanted, module._get_name())
    return parts

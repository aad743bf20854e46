"""One step of each recurrent cell, and the loop over a sequence."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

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


def _lstm_state(gates: Tensor, cell: Tensor) -> State:
    # One sigmoid of all four takes less time than three of a quarter each.
    admit, keep, _, show = gates.sigmoid().chunk(4, 1)
    size = keep.shape[1]
    cell = tk.addcmul(keep * cell, admit, gates.narrow(1, 2 * size, size).tanh())
    return show * cell.tanh(), cell


def _lstm(weights: Weights) -> Step:
    hh = weights.hh.t()

    def step(gates: Tensor, state: State) -> State:
        hidden, cell = _lstm_state(tk.addmm(gates, state[0], hh), state[1])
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


def _scan(step: Step, gates: Sequence[Tensor], start: State, reverse: bool) -> tuple[Tensor, State]:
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


class _LSTMSequence(tk.autograd.Function):
    """From the input's share of each step's gates, to the gates and the states, with the first.

    The backward pass does all that it can for every step at once. It reads only inputs and results,
    so it has gradients of its own.
    """

    @staticmethod
    def forward(shares: Tensor, hidden: Tensor, cell: Tensor, hh: Tensor) -> State:
        hh, gates, states = hh.t(), [], list[State]([(hidden, cell)])
        for share in shares.unbind():
            gates.append(tk.addmm(share, states[-1][0], hh))
            states.append(_lstm_state(gates[-1], states[-1][1]))
        return tk.stack(gates), *[tk.stack(parts) for parts in zip(*states, strict=True)]

    @staticmethod
    def setup_context(ctx: Any, inputs: State, output: State) -> None:
        ctx.save_for_backward(inputs[3], *output)

    @staticmethod
    def backward(ctx: Any, by_gates: Tensor, by_hiddens: Tensor, by_cells: Tensor) -> State:
        hh, gates, hiddens, cells = ctx.saved_tensors
        admit, keep, _, show = gates.sigmoid().chunk(4, 2)
        news, shown = gates.chunk(4, 2)[2].tanh(), cells[1:].tanh()
        # The slopes of the cell state by three gates, and of the hidden state by the fourth.
        slopes = [news * admit * (1 - admit), cells[:-1] * keep * (1 - keep)]
        slopes += [admit * (1 - news * news), hiddens[1:] * (1 - show)]
        leaks = show * (1 - shown * shown)  # Of the hidden state by the cell state.
        columns = tk.cat(slopes, 2), leaks, keep, by_gates, by_hiddens[:-1], by_cells[:-1]
        steps = list(zip(*[column.unbind() for column in columns], strict=True))
        by_hidden, by_cell, rows = by_hiddens[-1], by_cells[-1], []
        for slope, leak, kept, by_gate, by_earlier_hidden, by_earlier_cell in reversed(steps):
            by_cell = tk.addcmul(by_cell, by_hidden, leak)
            rows.append(tk.addcmul(by_gate, tk.cat([by_cell] * 3 + [by_hidden], 1), slope))
            by_hidden = tk.addmm(by_earlier_hidden, rows[-1], hh)
            by_cell = tk.addcmul(by_earlier_cell, by_cell, kept)
        by_shares = tk.stack(rows[::-1])
        by_hh = by_shares.flatten(0, 1).t() @ hiddens[:-1].flatten(0, 1)
        return by_shares, by_hidden, by_cell, by_hh


def run(
    mode: str, weights: Weights, gates: Tensor, rows: list[int], start: State, reverse: bool
) -> tuple[Tensor, State]:
    """One layer in one direction. `gates` has so many `rows` for each step in turn."""
    is_plain_lstm = mode == "LSTM" and weights.hr is None and gates.dtype.itemsize > 2
    if not (is_plain_lstm and len(rows) > 2 and rows[0] == rows[-1] and tk.is_grad_enabled()):
        return _scan(STEPS[mode](weights), gates.split(rows), start, reverse)
    gates = gates.unflatten(0, (len(rows), rows[0]))
    shares, (hidden, cell) = gates.flip(0) if reverse else gates, start
    _, hiddens, cells = _LSTMSequence.apply(shares, hidden, cell, weights.hh)
    # A copy, which the caller may write to.
    output = hiddens[1:].flip(0) if reverse else hiddens[1:].clone()
    return output.flatten(0, 1), (hiddens[-1], cells[-1])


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

"""One step of a recurrent network."""

from __future__ import annotations

from typing import Generic, overload

from tensorkit import Float32, Tensor
from tensorkit.nn.modules import _recurrence as recurrence
from tensorkit.nn.modules._layers import add_parameters, check_rank, fill_uniform, listed, options
from tensorkit.nn.modules._recurrence import State
from tensorkit.nn.modules._types import Device, MaybeNone, R
from tensorkit.nn.modules.module import Module
from tensorkit.nn.parameter import Parameter


class RNNCellBase(Module, Generic[R]):
    """The weights of a cell with ``num_chunks`` gates, uniform within ``hidden_size**-0.5``.

    >>> tk.nn.RNNCellBase(3, 5, bias=True, num_chunks=2).weight_ih.shape
    tensorkit.Size([10, 3])
    """

    weight_ih: Parameter[R]
    weight_hh: Parameter[R]
    bias_ih: Parameter[R] | MaybeNone
    bias_hh: Parameter[R] | MaybeNone

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool,
        num_chunks: int,
        device: Device = None,
        dtype: R | None = None,
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        rows = num_chunks * hidden_size
        shapes = {"weight_ih": [rows, input_size], "weight_hh": [rows, hidden_size]}
        biases = dict.fromkeys(["bias_ih", "bias_hh"], [rows] if bias else None)
        add_parameters(self, device, dtype, **shapes, **biases)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        fill_uniform(self.hidden_size, *self.parameters())

    def _advance(self, mode: str, input: Tensor, hx: object) -> State:
        check_rank(self, "an input", input, 1, 2)
        recurrence.check_input(self, input, self.weight_ih)
        shapes = [(*input.shape[:-1], self.hidden_size)] * (2 if mode == "LSTM" else 1)
        state = recurrence.first_state(self, hx, input, shapes)
        weights = recurrence.Weights(self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
        gates, step = recurrence.input_gates(mode, input, weights), recurrence.STEPS[mode](weights)
        if input.ndim == 2:
            return step(gates, state)
        return tuple([part[0] for part in step(gates[None], tuple([x[None] for x in state]))])

    def extra_repr(self) -> str:
        return listed(self.input_size, self.hidden_size, options(self, bias=True))


class RNNCell(RNNCellBase[R]):
    """One step of :func:`nn.RNN`, from an input and a state to the next state.

    >>> tk.nn.RNNCell(3, 5)(tk.ones(2, 3)).shape
    tensorkit.Size([2, 5])
    """

    @overload
    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, nonlinearity: str = "tanh",
        device: Device = None, *, dtype: R,
    ) -> None: ...  # fmt: skip
    @overload
    def __init__(
        self: RNNCell[Float32], input_size: int, hidden_size: int, bias: bool = True,
        nonlinearity: str = "tanh", device: Device = None, dtype: None = None,
    ) -> None: ...  # fmt: skip
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Device = None,
        dtype: R | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor[R], hx: Tensor[R] | None = None) -> Tensor[R]:
        return self._advance(recurrence.elman_mode(self, self.nonlinearity), input, hx)[0]

    def extra_repr(self) -> str:
        return listed(super().extra_repr(), options(self, nonlinearity="tanh"))


class LSTMCell(RNNCellBase[R]):
    """One step of :func:`nn.LSTM`, from an input and a pair of states to the next pair.

    >>> hidden, cell = tk.nn.LSTMCell(3, 5)(tk.ones(2, 3))
    >>> hidden.shape
    tensorkit.Size([2, 5])
    """

    @overload
    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Device = None, *,
        dtype: R,
    ) -> None: ...  # fmt: skip
    @overload
    def __init__(
        self: LSTMCell[Float32], input_size: int, hidden_size: int, bias: bool = True,
        device: Device = None, dtype: None = None,
    ) -> None: ...  # fmt: skip
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Device = None,
        dtype: R | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(
        self, input: Tensor[R], hx: tuple[Tensor[R], Tensor[R]] | None = None
    ) -> tuple[Tensor[R], Tensor[R]]:
        hidden, cell = self._advance("LSTM", input, hx)
        return hidden, cell


class GRUCell(RNNCellBase[R]):
    """One step of :func:`nn.GRU`, from an input and a state to the next state.

    >>> tk.nn.GRUCell(3, 5)(tk.ones(2, 3)).shape
    tensorkit.Size([2, 5])
    """

    @overload
    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Device = None, *,
        dtype: R,
    ) -> None: ...  # fmt: skip
    @overload
    def __init__(
        self: GRUCell[Float32], input_size: int, hidden_size: int, bias: bool = True,
        device: Device = None, dtype: None = None,
    ) -> None: ...  # fmt: skip
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Device = None,
        dtype: R | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: Tensor[R], hx: Tensor[R] | None = None) -> Tensor[R]:
        return self._advance("GRU", input, hx)[0]

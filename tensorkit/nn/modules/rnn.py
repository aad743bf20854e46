"""Recurrent networks over whole sequences."""

from __future__ import annotations

from numbers import Real
from typing import Any, Generic, TypeAlias, overload

import tensorkit as tk
from tensorkit import Float32, Tensor
from tensorkit._errors import ArgumentTypeError, ArgumentValueError, warn
from tensorkit.nn import functional as F
from tensorkit.nn.modules import _recurrence as recurrence
from tensorkit.nn.modules._layers import (
    add_parameters,
    check_counts,
    check_rank,
    fill_uniform,
    listed,
    options,
)
from tensorkit.nn.modules._recurrence import State, Weights
from tensorkit.nn.modules._types import Device, R
from tensorkit.nn.modules.module import Module
from tensorkit.nn.parameter import Parameter
from tensorkit.nn.utils.rnn import PackedSequence

_Pair: TypeAlias = tuple[Tensor[R], Tensor[R]]
_NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")


class RNNBase(Module, Generic[R]):
    """What :func:`nn.RNN`, :func:`nn.LSTM` and :func:`nn.GRU` share.

    They take ``(L, N, input_size)``, or ``(N, L, input_size)`` with ``batch_first``, or one
    sequence, or a :func:`nn.utils.rnn.PackedSequence`. They return the last layer's output at every
    step, and the last state as ``(layers * directions, N, size)``. The first state is zero unless
    ``hx`` gives it. ``dropout`` applies between layers.

    >>> [name for name, _ in tk.nn.GRU(3, 5, bias=False, bidirectional=True).named_parameters()]
    ['weight_ih_l0', 'weight_hh_l0', 'weight_ih_l0_reverse', 'weight_hh_l0_reverse']
    """

    # Those of further layers and of the other direction have names like these.
    weight_ih_l0: Parameter[R]
    weight_hh_l0: Parameter[R]
    bias_ih_l0: Parameter[R]
    bias_hh_l0: Parameter[R]

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Device = None,
        dtype: R | None = None,
    ) -> None:
        super().__init__()
        self.mode, self.input_size, self.hidden_size = mode, input_size, hidden_size
        self.num_layers, self.bias, self.batch_first = num_layers, bias, batch_first
        self.dropout, self.bidirectional, self.proj_size = dropout, bidirectional, proj_size
        self._check_options()
        self.dropout = float(dropout)
        rows, width = recurrence.GATES[mode] * hidden_size, proj_size or hidden_size
        for layer in range(num_layers):
            columns = width * (1 + bidirectional) if layer else input_size
            shapes = [rows, columns], [rows, width], [rows], [rows], [proj_size, hidden_size]
            present = True, True, bias, bias, proj_size > 0
            for suffix in self._suffixes(layer):
                rows_of = zip(_NAMES, shapes, present, strict=True)
                named = {name + suffix: shape for name, shape, is_there in rows_of if is_there}
                add_parameters(self, device, dtype, **named)
        self.reset_parameters()

    def _check_options(self) -> None:
        name, dropout = self._get_name(), self.dropout
        sizes = {size: getattr(self, size) for size in ("input_size", "hidden_size", "num_layers")}
        check_counts(self, 1, **sizes)
        check_counts(self, 0, proj_size=self.proj_size)
        for flag in ("bias", "batch_first"):
            if not isinstance(value := getattr(self, flag), bool):
                raise ArgumentTypeError(f"needs True or False for {flag}, got {value!r}", name)
        if self.mode not in recurrence.GATES:
            raise ArgumentValueError(f"needs a mode among {[*recurrence.GATES]}", name)
        if self.proj_size >= self.hidden_size:
            raise ArgumentValueError(f"needs a proj_size below {self.hidden_size}", name)
        if (
            isinstance(dropout, bool)
            or not isinstance(dropout, float | Real)
            or not 0 <= dropout <= 1
        ):
            raise ArgumentValueError(f"needs a dropout from 0 to 1, got {dropout!r}", name)
        if dropout and self.num_layers == 1:
            warn(f"{name} applies dropout between layers, so with one layer it has no effect")

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + self.bidirectional]

    def _weights(self, suffix: str) -> Weights:
        attributes = vars(self)
        ih, hh, *optional = [name + suffix for name in _NAMES]
        return Weights(getattr(self, ih), getattr(self, hh), *map(attributes.get, optional))

    @property
    def all_weights(self) -> list[list[Tensor[R]]]:
        """The parameters of each layer and direction."""
        suffixes = [suffix for layer in range(self.num_layers) for suffix in self._suffixes(layer)]
        return [[x for x in self._weights(suffix) if x is not None] for suffix in suffixes]

    def reset_parameters(self) -> None:
        fill_uniform(self.hidden_size, *self.parameters())

    def flatten_parameters(self) -> None:
        """Does nothing: no kernel here needs the weights in one block of memory."""

    def _first_state(self, hx: object, input: Tensor, *batch: int) -> State:
        recurrence.check_input(self, input, self.weight_ih_l0)
        sizes = [self.proj_size or self.hidden_size] + [self.hidden_size] * (self.mode == "LSTM")
        count = self.num_layers * (1 + self.bidirectional)
        return recurrence.first_state(self, hx, input, [(count, *batch, size) for size in sizes])

    def _run_layers(self, data: Tensor, rows: list[int], start: State) -> tuple[Tensor, State]:
        """`data` has the rows of each step in turn."""
        if not rows:
            raise ArgumentValueError("needs a sequence of at least one step", self._get_name())
        starts, lasts = zip(*[part.unbind() for part in start], strict=True), []
        for layer in range(self.num_layers):
            if layer and self.dropout:
                data = F.dropout(data, self.dropout, self.training)
            outputs = []
            for direction, suffix in enumerate(self._suffixes(layer)):
                weights = self._weights(suffix)
                gates = recurrence.input_gates(self.mode, data, weights)
                output, last = recurrence.run(
                    self.mode, weights, gates, rows, next(starts), reverse=direction == 1
                )
                outputs.append(output)
                lasts.append(last)
            data = tk.cat(outputs, 1) if self.bidirectional else outputs[0]
        return data, tuple([tk.stack(parts) for parts in zip(*lasts, strict=True)])

    def _run_packed(self, input: PackedSequence, hx: object) -> tuple[PackedSequence, State]:
        check_rank(self, "packed data", input.data, 2)
        rows = input.batch_sizes.tolist()
        start = self._first_state(hx, input.data, rows[0])
        data, last = self._run_layers(input.data, rows, _reordered(start, input.sorted_indices))
        return input._replace(data=data), _reordered(last, input.unsorted_indices)

    def _run(self, input: Tensor | PackedSequence, hx: object) -> tuple[Any, State]:
        if isinstance(input, PackedSequence):
            return self._run_packed(input, hx)
        check_rank(self, "an input", input, 2, 3)
        if input.ndim == 2:
            start = tuple([part.unsqueeze(1) for part in self._first_state(hx, input)])
            output, last = self._run_layers(input, [1] * len(input), start)
            return output, tuple([part.squeeze(1) for part in last])
        by_step = input.transpose(0, 1) if self.batch_first else input
        steps, batch, _ = by_step.shape
        start = self._first_state(hx, input, batch)
        data, last = self._run_layers(by_step.flatten(0, 1), [batch] * steps, start)
        output = data.unflatten(0, (steps, batch))
        return output.transpose(0, 1) if self.batch_first else output, last

    def extra_repr(self) -> str:
        sizes = options(self, proj_size=0, num_layers=1)
        rest = options(self, bias=True, batch_first=False, dropout=0, bidirectional=False)
        return listed(self.input_size, self.hidden_size, sizes, rest)


def _reordered(state: State, order: Tensor | None) -> State:
    return state if order is None else tuple([part.index_select(1, order) for part in state])


class _WithOneState(RNNBase[R]):
    @overload
    def forward(self, input: Tensor[R], hx: Tensor[R] | None = None) -> _Pair[R]: ...
    @overload
    def forward(
        self, input: PackedSequence[R], hx: Tensor[R] | None = None
    ) -> tuple[PackedSequence[R], Tensor[R]]: ...
    def forward(
        self, input: Tensor[R] | PackedSequence[R], hx: Tensor[R] | None = None
    ) -> tuple[Any, Tensor[R]]:
        output, (hidden,) = self._run(input, hx)
        return output, hidden


class RNN(_WithOneState[R]):
    r"""An Elman network, with ``"tanh"`` or ``"relu"`` as ``nonlinearity``. See :func:`nn.RNNBase`.

    .. math:: h' = \tanh(W_{ih} x + b_{ih} + W_{hh} h + b_{hh})

    >>> output, hidden = tk.nn.RNN(3, 5)(tk.ones(7, 2, 3))
    >>> output.shape, hidden.shape
    (tensorkit.Size([7, 2, 5]), tensorkit.Size([1, 2, 5]))
    """

    @overload
    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, nonlinearity: str = "tanh",
        bias: bool = True, batch_first: bool = False, dropout: float = 0.0,
        bidirectional: bool = False, device: Device = None, *, dtype: R,
    ) -> None: ...  # fmt: skip
    @overload
    def __init__(
        self: RNN[Float32], input_size: int, hidden_size: int, num_layers: int = 1,
        nonlinearity: str = "tanh", bias: bool = True, batch_first: bool = False,
        dropout: float = 0.0, bidirectional: bool = False, device: Device = None,
        dtype: None = None,
    ) -> None: ...  # fmt: skip
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Device = None,
        dtype: R | None = None,
    ) -> None:
        mode = recurrence.elman_mode(self, nonlinearity)
        rest = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__(mode, input_size, hidden_size, *rest, 0, device, dtype)
        self.nonlinearity = nonlinearity


class GRU(_WithOneState[R]):
    r"""A network of gated recurrent units. See :func:`nn.RNNBase`.

    The weights hold the rows of :math:`r`, :math:`z` and :math:`n` in that order. With
    :math:`a = W_{ih} x + b_{ih}` and :math:`b = W_{hh} h + b_{hh}`:

    .. math:: r = \sigma(a_r + b_r), \quad z = \sigma(a_z + b_z), \quad
        h' = (1 - z) \tanh(a_n + r \, b_n) + z \, h

    >>> output, hidden = tk.nn.GRU(3, 5, num_layers=2)(tk.ones(7, 3))
    >>> output.shape, hidden.shape
    (tensorkit.Size([7, 5]), tensorkit.Size([2, 5]))
    """

    @overload
    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, bias: bool = True,
        batch_first: bool = False, dropout: float = 0.0, bidirectional: bool = False,
        device: Device = None, *, dtype: R,
    ) -> None: ...  # fmt: skip
    @overload
    def __init__(
        self: GRU[Float32], input_size: int, hidden_size: int, num_layers: int = 1,
        bias: bool = True, batch_first: bool = False, dropout: float = 0.0,
        bidirectional: bool = False, device: Device = None, dtype: None = None,
    ) -> None: ...  # fmt: skip
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Device = None,
        dtype: R | None = None,
    ) -> None:
        rest = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__("GRU", input_size, hidden_size, *rest, 0, device, dtype)


class LSTM(RNNBase[R]):
    r"""A long short-term memory network, whose state is a pair. See :func:`nn.RNNBase`.

    With ``proj_size``, a further matrix maps the hidden state to that size.

    .. math:: (i, f, g, o) = W_{ih} x + b_{ih} + W_{hh} h + b_{hh}, \quad
        c' = \sigma(f) \, c + \sigma(i) \tanh(g), \quad h' = \sigma(o) \tanh(c')

    >>> output, (hidden, cell) = tk.nn.LSTM(3, 5, bidirectional=True)(tk.ones(7, 2, 3))
    >>> output.shape, cell.shape
    (tensorkit.Size([7, 2, 10]), tensorkit.Size([2, 2, 5]))
    """

    @overload
    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, bias: bool = True,
        batch_first: bool = False, dropout: float = 0.0, bidirectional: bool = False,
        proj_size: int = 0, device: Device = None, *, dtype: R,
    ) -> None: ...  # fmt: skip
    @overload
    def __init__(
        self: LSTM[Float32], input_size: int, hidden_size: int, num_layers: int = 1,
        bias: bool = True, batch_first: bool = False, dropout: float = 0.0,
        bidirectional: bool = False, proj_size: int = 0, device: Device = None, dtype: None = None,
    ) -> None: ...  # fmt: skip
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Device = None,
        dtype: R | None = None,
    ) -> None:
        rest = num_layers, bias, batch_first, dropout, bidirectional, proj_size
        super().__init__("LSTM", input_size, hidden_size, *rest, device, dtype)

    @overload
    def forward(
        self, input: Tensor[R], hx: _Pair[R] | None = None
    ) -> tuple[Tensor[R], _Pair[R]]: ...
    @overload
    def forward(
        self, input: PackedSequence[R], hx: _Pair[R] | None = None
    ) -> tuple[PackedSequence[R], _Pair[R]]: ...
    def forward(
        self, input: Tensor[R] | PackedSequence[R], hx: _Pair[R] | None = None
    ) -> tuple[Any, _Pair[R]]:
        output, (hidden, cell) = self._run(input, hx)
        return output, (hidden, cell)

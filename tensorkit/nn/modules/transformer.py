"""The transformer, and its parts."""

# Each class restates the overloads of the `__init__` that it inherits, to be typed as itself.
# mypy: disable-error-code="no-overload-impl"

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeAlias, TypeVar, overload

from tensorkit import Float32, Floating, Tensor
from tensorkit._errors import ArgumentValueError
from tensorkit.nn import functional as F
from tensorkit.nn import init
from tensorkit.nn.modules._layers import passed_on
from tensorkit.nn.modules._types import Device, Mask, R
from tensorkit.nn.modules.attention import MultiheadAttention, causal_mask
from tensorkit.nn.modules.container import ModuleList
from tensorkit.nn.modules.dropout import Dropout
from tensorkit.nn.modules.linear import Linear
from tensorkit.nn.modules.module import Layer, Module
from tensorkit.nn.modules.normalization import LayerNorm

_M = TypeVar("_M", bound=Module)
_Given = TypeVar("_Given", bound=Floating)
_Activation: TypeAlias = str | Module | Callable[[Tensor], Tensor]


def _get_clones(module: _M, N: int) -> ModuleList[_M]:
    return ModuleList([copy.deepcopy(module) for _ in range(N)])


def _get_activation_fn(activation: _Activation) -> Any:
    if not isinstance(activation, str):
        return activation
    if activation not in ("relu", "gelu"):
        raise ArgumentValueError(
            f"must be 'relu', 'gelu' or a function, got {activation!r}", "activation"
        )
    return getattr(F, activation)


class _TransformerLayer(Module, Generic[R]):
    """Attention and then a feed-forward network, each added to its input and normalised."""

    self_attn: MultiheadAttention[R]
    norm1: LayerNorm[R]
    norm2: LayerNorm[R]
    dropout1: Dropout
    dropout2: Dropout
    _attentions: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: _Activation = F.relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Device = None,
        dtype: R | None = None,
    ) -> None:
        super().__init__()
        own, numbers = passed_on(dtype), range(1, len(self._attentions) + 2)
        for name in self._attentions:
            attention = MultiheadAttention(
                d_model, nhead, dropout, bias, batch_first=batch_first, device=device, dtype=own
            )
            self.add_module(name, attention)
        self.linear1: Linear[R] = Linear(d_model, dim_feedforward, bias, device, dtype=own)
        self.dropout = Dropout(dropout)
        self.linear2: Linear[R] = Linear(dim_feedforward, d_model, bias, device, dtype=own)
        for number in numbers:
            norm = LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype=own)
            self.add_module(f"norm{number}", norm)
        for number in numbers:
            self.add_module(f"dropout{number}", Dropout(dropout))
        self.norm_first, self.activation = norm_first, _get_activation_fn(activation)

    def _residual(
        self, x: Tensor[R], norm: LayerNorm[R], block: Callable[..., Tensor[R]], *args: object
    ) -> Tensor[R]:
        return x + block(norm(x), *args) if self.norm_first else norm(x + block(x, *args))

    def _sa_block(
        self,
        x: Tensor[R],
        attn_mask: Mask | None,
        key_padding_mask: Mask | None,
        is_causal: bool = False,
    ) -> Tensor[R]:
        masks: dict[str, Any] = {"attn_mask": attn_mask, "key_padding_mask": key_padding_mask}
        output, _ = self.self_attn(x, x, x, **masks, need_weights=False, is_causal=is_causal)
        return self.dropout1(output)

    def _feed_forward(self, x: Tensor[R]) -> Tensor[R]:
        hidden: Tensor[R] = self.activation(self.linear1(x))
        return self.linear2(self.dropout(hidden))


class TransformerEncoderLayer(_TransformerLayer[R], Layer[R]):
    """Self-attention and a feed-forward network, each with a residual connection and a norm.

    ``norm_first`` puts each norm before its block, and not after the sum. Inputs and masks are as
    for :func:`nn.MultiheadAttention`.

    >>> tk.nn.TransformerEncoderLayer(8, nhead=2, dim_feedforward=16)(tk.ones(5, 2, 8)).shape
    tensorkit.Size([5, 2, 8])
    """

    _attentions = ("self_attn",)

    if TYPE_CHECKING:

        @overload
        def __init__(
            self, d_model: int, nhead: int, dim_feedforward: int = 2048, dropout: float = 0.1,
            activation: _Activation = F.relu, layer_norm_eps: float = 1e-5,
            batch_first: bool = False, norm_first: bool = False, bias: bool = True,
            device: Device = None, *, dtype: R,
        ) -> None: ...  # fmt: skip
        @overload
        def __init__(
            self: TransformerEncoderLayer[Float32], d_model: int, nhead: int,
            dim_feedforward: int = 2048, dropout: float = 0.1, activation: _Activation = F.relu,
            layer_norm_eps: float = 1e-5, batch_first: bool = False, norm_first: bool = False,
            bias: bool = True, device: Device = None, dtype: None = None,
        ) -> None: ...  # fmt: skip

    def _ff_block(self, x: Tensor[R]) -> Tensor[R]:
        return self.dropout2(self._feed_forward(x))

    def forward(
        self,
        src: Tensor[R],
        src_mask: Mask | None = None,
        src_key_padding_mask: Mask | None = None,
        is_causal: bool = False,
    ) -> Tensor[R]:
        masks = src_mask, src_key_padding_mask, is_causal
        x = self._residual(src, self.norm1, self._sa_block, *masks)
        return self._residual(x, self.norm2, self._ff_block)


class TransformerDecoderLayer(_TransformerLayer[R]):
    """As :func:`nn.TransformerEncoderLayer`, with attention to ``memory`` between its two blocks.

    >>> layer = tk.nn.TransformerDecoderLayer(8, nhead=2, dim_feedforward=16)
    >>> layer(tk.ones(5, 2, 8), memory=tk.ones(7, 2, 8)).shape
    tensorkit.Size([5, 2, 8])
    """

    multihead_attn: MultiheadAttention[R]
    norm3: LayerNorm[R]
    dropout3: Dropout
    _attentions = ("self_attn", "multihead_attn")

    if TYPE_CHECKING:

        @overload
        def __init__(
            self, d_model: int, nhead: int, dim_feedforward: int = 2048, dropout: float = 0.1,
            activation: _Activation = F.relu, layer_norm_eps: float = 1e-5,
            batch_first: bool = False, norm_first: bool = False, bias: bool = True,
            device: Device = None, *, dtype: R,
        ) -> None: ...  # fmt: skip
        @overload
        def __init__(
            self: TransformerDecoderLayer[Float32], d_model: int, nhead: int,
            dim_feedforward: int = 2048, dropout: float = 0.1, activation: _Activation = F.relu,
            layer_norm_eps: float = 1e-5, batch_first: bool = False, norm_first: bool = False,
            bias: bool = True, device: Device = None, dtype: None = None,
        ) -> None: ...  # fmt: skip

    def _mha_block(
        self,
        x: Tensor[R],
        mem: Tensor[R],
        attn_mask: Mask | None,
        key_padding_mask: Mask | None,
        is_causal: bool = False,
    ) -> Tensor[R]:
        masks: dict[str, Any] = {"attn_mask": attn_mask, "key_padding_mask": key_padding_mask}
        output, _ = self.multihead_attn(
            x, mem, mem, **masks, need_weights=False, is_causal=is_causal
        )
        return self.dropout2(output)

    def _ff_block(self, x: Tensor[R]) -> Tensor[R]:
        return self.dropout3(self._feed_forward(x))

    def forward(
        self,
        tgt: Tensor[R],
        memory: Tensor[R],
        tgt_mask: Mask | None = None,
        memory_mask: Mask | None = None,
        tgt_key_padding_mask: Mask | None = None,
        memory_key_padding_mask: Mask | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor[R]:
        own_masks = tgt_mask, tgt_key_padding_mask, tgt_is_causal
        memory_masks = memory_mask, memory_key_padding_mask, memory_is_causal
        x = self._residual(tgt, self.norm1, self._sa_block, *own_masks)
        x = self._residual(x, self.norm2, self._mha_block, memory, *memory_masks)
        return self._residual(x, self.norm3, self._ff_block)


class TransformerEncoder(Layer[R]):
    """Copies of a :func:`nn.TransformerEncoderLayer` in turn, and then an optional norm.

    The copies start with the same weights. ``enable_nested_tensor`` and ``mask_check`` do nothing.

    >>> layer = tk.nn.TransformerEncoderLayer(8, nhead=2, dim_feedforward=16)
    >>> tk.nn.TransformerEncoder(layer, num_layers=2)(tk.ones(5, 2, 8)).shape
    tensorkit.Size([5, 2, 8])
    """

    @overload
    def __init__(
        self, encoder_layer: TransformerEncoderLayer[R], num_layers: int,
        norm: Module | None = None, enable_nested_tensor: bool = True, mask_check: bool = True,
    ) -> None: ...  # fmt: skip
    @overload
    def __init__(
        self: TransformerEncoder[Any], encoder_layer: Module, num_layers: int,
        norm: Module | None = None, enable_nested_tensor: bool = True, mask_check: bool = True,
    ) -> None: ...  # fmt: skip
    def __init__(
        self,
        encoder_layer: Any,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__()
        self.layers: ModuleList[TransformerEncoderLayer[R]] = _get_clones(encoder_layer, num_layers)
        self.num_layers, self.norm = num_layers, norm
        self.enable_nested_tensor, self.mask_check = enable_nested_tensor, mask_check

    def forward(
        self,
        src: Tensor[R],
        mask: Mask | None = None,
        src_key_padding_mask: Mask | None = None,
        is_causal: bool | None = None,
    ) -> Tensor[R]:
        for layer in self.layers:
            src = layer(
                src,
                src_mask=mask,
                src_key_padding_mask=src_key_padding_mask,
                is_causal=bool(is_causal),
            )
        return src if self.norm is None else self.norm(src)


class TransformerDecoder(Module, Generic[R]):
    """Copies of a :func:`nn.TransformerDecoderLayer` in turn, and then an optional norm.

    >>> layer = tk.nn.TransformerDecoderLayer(8, nhead=2, dim_feedforward=16)
    >>> tk.nn.TransformerDecoder(layer, num_layers=2)(tk.ones(5, 8), memory=tk.ones(7, 8)).shape
    tensorkit.Size([5, 8])
    """

    @overload
    def __init__(
        self, decoder_layer: TransformerDecoderLayer[R], num_layers: int, norm: Module | None = None
    ) -> None: ...
    @overload
    def __init__(
        self: TransformerDecoder[Any],
        decoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
    ) -> None: ...
    def __init__(self, decoder_layer: Any, num_layers: int, norm: Module | None = None) -> None:
        super().__init__()
        self.layers: ModuleList[TransformerDecoderLayer[R]] = _get_clones(decoder_layer, num_layers)
        self.num_layers, self.norm = num_layers, norm

    def forward(
        self,
        tgt: Tensor[R],
        memory: Tensor[R],
        tgt_mask: Mask | None = None,
        memory_mask: Mask | None = None,
        tgt_key_padding_mask: Mask | None = None,
        memory_key_padding_mask: Mask | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor[R]:
        for layer in self.layers:
            tgt = layer(
                tgt,
                memory,
                tgt_mask=tgt_mask,
                memory_mask=memory_mask,
                tgt_key_padding_mask=tgt_key_padding_mask,
                memory_key_padding_mask=memory_key_padding_mask,
                tgt_is_causal=bool(tgt_is_causal),
                memory_is_causal=memory_is_causal,
            )
        return tgt if self.norm is None else self.norm(tgt)


class Transformer(Module, Generic[R]):
    """A :func:`nn.TransformerEncoder` for ``src``, and a :func:`nn.TransformerDecoder` for ``tgt``.

    Every matrix starts from :func:`nn.init.xavier_uniform_`.

    >>> model = tk.nn.Transformer(8, 2, num_encoder_layers=1, num_decoder_layers=1)
    >>> mask = model.generate_square_subsequent_mask(5)
    >>> model(tk.ones(7, 2, 8), tk.ones(5, 2, 8), tgt_mask=mask).shape
    tensorkit.Size([5, 2, 8])
    """

    @overload
    def __init__(
        self, d_model: int = 512, nhead: int = 8, num_encoder_layers: int = 6,
        num_decoder_layers: int = 6, dim_feedforward: int = 2048, dropout: float = 0.1,
        activation: _Activation = F.relu, custom_encoder: Any = None, custom_decoder: Any = None,
        layer_norm_eps: float = 1e-5, batch_first: bool = False, norm_first: bool = False,
        bias: bool = True, device: Device = None, *, dtype: R,
    ) -> None: ...  # fmt: skip
    @overload
    def __init__(
        self: Transformer[Float32], d_model: int = 512, nhead: int = 8, num_encoder_layers: int = 6,
        num_decoder_layers: int = 6, dim_feedforward: int = 2048, dropout: float = 0.1,
        activation: _Activation = F.relu, custom_encoder: Any = None, custom_decoder: Any = None,
        layer_norm_eps: float = 1e-5, batch_first: bool = False, norm_first: bool = False,
        bias: bool = True, device: Device = None, dtype: None = None,
    ) -> None: ...  # fmt: skip
    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: _Activation = F.relu,
        custom_encoder: Any = None,
        custom_decoder: Any = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Device = None,
        dtype: R | None = None,
    ) -> None:
        super().__init__()
        own, encoder, decoder = passed_on(dtype), custom_encoder, custom_decoder
        sizes = d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps
        flags = batch_first, norm_first, bias, device
        norm = LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype=own)
        if encoder is None:
            encoder_layer = TransformerEncoderLayer(*sizes, *flags, dtype=own)
            encoder = TransformerEncoder(encoder_layer, num_encoder_layers, copy.deepcopy(norm))
        if decoder is None:
            decoder_layer = TransformerDecoderLayer(*sizes, *flags, dtype=own)
            decoder = TransformerDecoder(decoder_layer, num_decoder_layers, norm)
        self.encoder: Any = encoder  # A custom one may be of any class.
        self.decoder: Any = decoder
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: Tensor[R],
        tgt: Tensor[R],
        src_mask: Mask | None = None,
        tgt_mask: Mask | None = None,
        memory_mask: Mask | None = None,
        src_key_padding_mask: Mask | None = None,
        tgt_key_padding_mask: Mask | None = None,
        memory_key_padding_mask: Mask | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor[R]:
        memory = self.encoder(
            src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
        )
        output: Tensor[R] = self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )
        return output

    @overload
    @staticmethod
    def generate_square_subsequent_mask(
        sz: int, device: Device = None, *, dtype: _Given
    ) -> Tensor[_Given]: ...
    @overload
    @staticmethod
    def generate_square_subsequent_mask(
        sz: int, device: Device = None, dtype: None = None
    ) -> Tensor[Float32]: ...
    @staticmethod
    def generate_square_subsequent_mask(
        sz: int, device: Device = None, dtype: Floating | None = None
    ) -> Tensor:
        """The mask that hides later positions: ``-inf`` above the diagonal, and 0 elsewhere."""
        return causal_mask(sz, sz, device, passed_on(dtype))

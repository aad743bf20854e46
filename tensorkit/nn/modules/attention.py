"""Attention with several heads."""

from __future__ import annotations

import math
from typing import Generic, overload

import tensorkit as tk
from tensorkit import Float32, Floating, Tensor
from tensorkit._errors import ArgumentValueError, DTypeError
from tensorkit.nn import functional as F
from tensorkit.nn import init
from tensorkit.nn.modules._layers import add_parameters, check_counts, check_rank, passed_on
from tensorkit.nn.modules._types import Device, Mask, MaybeNone, R
from tensorkit.nn.modules.linear import Linear, NonDynamicallyQuantizableLinear
from tensorkit.nn.modules.module import Module
from tensorkit.nn.parameter import Parameter


def causal_mask(rows: int, columns: int, device: Device, dtype: Floating) -> Tensor:
    return tk.full((rows, columns), -math.inf, dtype=dtype, device=device).triu(1)


class MultiheadAttention(Module, Generic[R]):
    """Projects queries, keys and values, attends in each head, and projects the joined results.

    Inputs are ``(L, N, E)``, or ``(N, L, E)`` with ``batch_first``, or ``(L, E)``. A call returns
    the output and the weights. ``need_weights=False`` gives None for those, and is quicker.

    A mask is added to the scores, or is True where a key must not be seen. ``attn_mask`` is
    ``(L, S)`` or ``(N * num_heads, L, S)``, and ``key_padding_mask`` is ``(N, S)``. Without an
    ``attn_mask``, ``is_causal`` hides each query's later keys.

    >>> x = tk.ones(5, 2, 8)
    >>> output, weights = tk.nn.MultiheadAttention(8, num_heads=4)(x, x, x)
    >>> output.shape, weights.shape
    (tensorkit.Size([5, 2, 8]), tensorkit.Size([2, 5, 5]))
    """

    in_proj_weight: Parameter[R] | MaybeNone
    q_proj_weight: Parameter[R] | MaybeNone
    k_proj_weight: Parameter[R] | MaybeNone
    v_proj_weight: Parameter[R] | MaybeNone
    in_proj_bias: Parameter[R] | MaybeNone
    bias_k: Parameter[R] | MaybeNone
    bias_v: Parameter[R] | MaybeNone
    out_proj: Linear[R]

    @overload
    def __init__(
        self, embed_dim: int, num_heads: int, dropout: float = 0.0, bias: bool = True,
        add_bias_kv: bool = False, add_zero_attn: bool = False, kdim: int | None = None,
        vdim: int | None = None, batch_first: bool = False, device: Device = None, *, dtype: R,
    ) -> None: ...  # fmt: skip
    @overload
    def __init__(
        self: MultiheadAttention[Float32], embed_dim: int, num_heads: int, dropout: float = 0.0,
        bias: bool = True, add_bias_kv: bool = False, add_zero_attn: bool = False,
        kdim: int | None = None, vdim: int | None = None, batch_first: bool = False,
        device: Device = None, dtype: None = None,
    ) -> None: ...  # fmt: skip
    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Device = None,
        dtype: R | None = None,
    ) -> None:
        super().__init__()
        check_counts(self, embed_dim=embed_dim, num_heads=num_heads)
        if embed_dim % num_heads:
            wanted = f"cannot split an embed_dim of {embed_dim} among {num_heads} heads"
            raise ArgumentValueError(wanted, self._get_name())
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self.dropout, self.batch_first, self.add_zero_attn = dropout, batch_first, add_zero_attn
        self._qkv_same_embed_dim = is_joint = self.kdim == self.vdim == embed_dim
        add_parameters(
            self,
            device,
            dtype,
            in_proj_weight=(3 * embed_dim, embed_dim) if is_joint else None,
            q_proj_weight=None if is_joint else (embed_dim, embed_dim),
            k_proj_weight=None if is_joint else (embed_dim, self.kdim),
            v_proj_weight=None if is_joint else (embed_dim, self.vdim),
            in_proj_bias=[3 * embed_dim] if bias else None,
            bias_k=(1, 1, embed_dim) if add_bias_kv else None,
            bias_v=(1, 1, embed_dim) if add_bias_kv else None,
        )
        self.out_proj = NonDynamicallyQuantizableLinear(
            embed_dim, embed_dim, bias, device, dtype=passed_on(dtype)
        )
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for name, parameter in self.named_parameters():
            if name.endswith("proj_weight"):
                init.xavier_uniform_(parameter)
            elif name in ("bias_k", "bias_v"):
                init.xavier_normal_(parameter)
            elif name.endswith("bias"):
                init.zeros_(parameter)

    def _check_inputs(self, query: Tensor, key: Tensor, value: Tensor) -> None:
        check_rank(self, "a query", query, 2, 3)
        shapes, widths = (
            (query.shape, key.shape, value.shape),
            (self.embed_dim, self.kdim, self.vdim),
        )
        batch = 0 if self.batch_first else 1
        if (
            not query.ndim == key.ndim == value.ndim
            or (shapes[0][-1], shapes[1][-1], shapes[2][-1]) != widths
            or shapes[1][:-1] != shapes[2][:-1]
            or (query.ndim == 3 and shapes[0][batch] != shapes[1][batch])
        ):
            raise ArgumentValueError(
                f"needs a query, key and value of widths {widths}, with one batch size and as many "
                f"keys as values, got shapes {', '.join(str(tuple(shape)) for shape in shapes)}",
                self._get_name(),
            )

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        """Each as `(N, L, E)`."""
        joint, bias = self.in_proj_weight, self.in_proj_bias
        if joint is not None and query is key and key is value:
            parts = F.linear(query, joint, bias).chunk(3, -1)
        else:
            apart = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
            weights = apart if joint is None else joint.chunk(3)
            biases = [None] * 3 if bias is None else bias.chunk(3)
            rows = zip((query, key, value), weights, biases, strict=True)
            parts = tuple([F.linear(x, weight, shift) for x, weight, shift in rows])
        if query.ndim == 2:
            return [part.unsqueeze(0) for part in parts]
        return [part if self.batch_first else part.transpose(0, 1) for part in parts]

    def _additive(self, name: str, given: Mask, query: Tensor, *shapes: tuple[int, ...]) -> Tensor:
        mask: Tensor = tk.as_tensor(given)
        if mask.shape not in shapes:
            wanted = f"needs {name} of shape {' or '.join(map(str, shapes))}"
            raise ArgumentValueError(f"{wanted}, got {tuple(mask.shape)}", self._get_name())
        if mask.dtype is tk.bool:
            return query.new_zeros(mask.shape).masked_fill(mask, -math.inf)
        if not mask.is_floating_point():
            raise DTypeError(f"needs a bool or floating {name}, got {mask.dtype}", self._get_name())
        return mask.to(query)

    def _joint_mask(
        self, query: Tensor, keys: int, attn_mask: Mask | None, padding: Mask | None, is_batch: bool
    ) -> Tensor | None:
        """What to add to scores of shape `(N, heads, L, S)`."""
        batch, length, _ = query.shape
        mask = None
        if attn_mask is not None:
            shapes = (length, keys), (batch * self.num_heads, length, keys)
            mask = self._additive("attn_mask", attn_mask, query, *shapes)
            mask = mask if mask.ndim == 2 else mask.unflatten(0, (batch, self.num_heads))
        if padding is None:
            return mask
        shape = (batch, keys) if is_batch else (keys,)
        by_key = self._additive("key_padding_mask", padding, query, shape).reshape(
            batch, 1, 1, keys
        )
        return by_key if mask is None else mask + by_key

    def _extended(self, rows: Tensor, bias: Tensor | None) -> Tensor:
        """Keys or values with those that the options add, as `(N, heads, S, head_dim)`."""
        if bias is not None:
            rows = tk.cat([rows, bias.expand(len(rows), 1, -1)], 1)
        return self._by_head(F.pad(rows, (0, 0, 0, 1)) if self.add_zero_attn else rows)

    def _by_head(self, rows: Tensor) -> Tensor:
        return rows.unflatten(2, (self.num_heads, self.head_dim)).transpose(1, 2)

    def forward(
        self,
        query: Tensor[R],
        key: Tensor[R],
        value: Tensor[R],
        key_padding_mask: Mask | None = None,
        need_weights: bool = True,
        attn_mask: Mask | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor[R], Tensor[R] | MaybeNone]:
        self._check_inputs(query, key, value)
        q, k, v = self._project(query, key, value)
        is_batch, keys = query.ndim == 3, k.shape[1]
        if is_causal and attn_mask is None:
            attn_mask = causal_mask(q.shape[1], keys, q.device, q.dtype)
        mask = self._joint_mask(q, keys, attn_mask, key_padding_mask, is_batch)
        q, k, v = self._by_head(q), self._extended(k, self.bias_k), self._extended(v, self.bias_v)
        if mask is not None and k.shape[2] > keys:
            mask = F.pad(mask, (0, k.shape[2] - keys))
        dropout = self.dropout if self.training else 0.0
        weights: MaybeNone = None
        if need_weights:
            scores = (q * math.sqrt(1 / self.head_dim)) @ k.transpose(2, 3)
            weights = F.dropout((scores if mask is None else scores + mask).softmax(-1), dropout)
            heads = weights @ v
            weights = weights.mean(1) if average_attn_weights else weights
            weights = weights if is_batch else weights.squeeze(0)
        else:
            heads = F.scaled_dot_product_attention(q, k, v, mask, dropout)
        joined = (heads.transpose(1, 2) if self.batch_first else heads.permute(2, 0, 1, 3)).flatten(
            2
        )
        output = F.linear(joined, self.out_proj.weight, self.out_proj.bias)
        return output if is_batch else output.squeeze(0 if self.batch_first else 1), weights

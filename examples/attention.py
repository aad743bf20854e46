"""A transformer block for any floating dtype, strictly typed under the mypy plugin.

It normalises and takes its softmax in at least float32, as half precision needs, and the plugin
proves that it comes back to the dtype that it was given. Run `python examples/attention.py`.
"""

import math
from typing import Annotated, Generic, TypeVar

import tensorkit as tk
from tensorkit import Bool, Float32, Floating, Promoted, Tensor
from tensorkit.nn.functional import gelu, linear

F = TypeVar("F", bound=Floating)


def widened(
    x: Annotated[Tensor[F], "*batch d"],
) -> Annotated[Tensor[Promoted[F, Float32]], "*batch d"]:
    return x.to(tk.promote_types(x.dtype, tk.float32))


def rms_norm(
    x: Annotated[Tensor[F], "*batch d"], epsilon: float = 1e-6
) -> Annotated[Tensor[F], "*batch d"]:
    wide = widened(x)
    return (wide * (wide.square().mean(-1, keepdim=True) + epsilon).rsqrt()).to(x.dtype)


def rotated(
    x: Annotated[Tensor[F], "*batch n e"], base: float = 10_000
) -> Annotated[Tensor[F], "*batch n e"]:
    """Rotary positions: turns each pair of features by an angle that grows along the sequence."""
    length, half = x.shape[-2], x.shape[-1] // 2
    angles = tk.outer(tk.arange(length), base ** -(tk.arange(half) / half))
    cos, sin = angles.cos(), angles.sin()
    first, second = x.chunk(2, -1)
    return tk.cat([first * cos - second * sin, first * sin + second * cos], -1).to(x.dtype)


def attention(
    q: Annotated[Tensor[F], "*batch n e"],
    k: Annotated[Tensor[F], "*batch n e"],
    v: Annotated[Tensor[F], "*batch n e"],
    allowed: Annotated[Tensor[Bool], "n n"],
) -> Annotated[Tensor[F], "*batch n e"]:
    scores = (q * q.shape[-1] ** -0.5) @ k.mT
    weights = widened(scores).masked_fill(~allowed, -math.inf).softmax(-1)
    return weights.to(v.dtype) @ v


class Block(Generic[F]):
    def __init__(
        self, width: Annotated[int, "d"], heads: Annotated[int, "heads"], dtype: F
    ) -> None:
        def weight(
            outputs: Annotated[int, "o"], inputs: Annotated[int, "i"]
        ) -> Annotated[Tensor[F], "o i"]:
            return (tk.randn(outputs, inputs) * inputs**-0.5).to(dtype)

        self.heads = heads
        self.project, self.merge = weight(3 * width, width), weight(width, width)
        self.up, self.down = weight(4 * width, width), weight(width, 4 * width)

    def __call__(self, x: Annotated[Tensor[F], "batch n d"]) -> Annotated[Tensor[F], "batch n d"]:
        batch, length, width = x.shape
        projected = linear(rms_norm(x), self.project).view(batch, length, 3, self.heads, -1)
        q, k, v = projected.permute(2, 0, 3, 1, 4).unbind(0)
        causal = tk.ones(length, length, dtype=tk.bool).tril()
        mixed = attention(rotated(q), rotated(k), v, causal)
        x = x + linear(mixed.transpose(1, 2).reshape(batch, length, width), self.merge)
        return x + linear(gelu(linear(rms_norm(x), self.up)), self.down)


def output(x: Annotated[Tensor[F], "batch n d"]) -> Annotated[Tensor[F], "batch n d"]:
    tk.manual_seed(1)
    return Block(x.shape[-1], 4, x.dtype)(x)


def main() -> None:
    tk.manual_seed(0)
    x = tk.randn(2, 12, 32)
    exact = output(x.double())
    for dtype in (tk.float32, tk.float16, tk.bfloat16):
        error = (output(x.to(dtype)).double() - exact).abs().max().item()
        print(f"{dtype}: off by at most {error:.1e}")


if __name__ == "__main__":
    main()

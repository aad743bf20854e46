"""Classify sequences of any length by attention pooling, strictly typed and with no padding.

Each sequence is noise but for one token, anywhere in it, that gives its class. The pooling must
learn to find that token. Run `python examples/pool_sequences.py`.
"""

from typing import Annotated, NamedTuple

import tensorkit as tk
import tensorkit.nn.functional as F
from tensorkit import Float32, Int64, Tensor

TOKENS, CLASSES, FEATURES, LONGEST = 40, 4, 16, 24
Tokens = Annotated[Tensor[Int64], "count ragged"]
Labels = Annotated[Tensor[Int64], "count"]


class Model(NamedTuple):
    embeddings: Annotated[Tensor[Float32], "tokens d"]
    query: Annotated[Tensor[Float32], "d 1"]
    output: Annotated[Tensor[Float32], "classes d"]


def sequences(count: Annotated[int, "count"]) -> tuple[Tokens, Labels]:
    """Sequences of differing lengths, and the class of each."""
    lengths = tk.randint(1, LONGEST + 1, (count,))
    labels = tk.randint(0, CLASSES, (count,))
    tokens = tk.randint(CLASSES, TOKENS, (lengths.sum().item(),))
    starts = lengths.cumsum(0) - lengths
    tokens[starts + (tk.rand(count) * lengths).long()] = labels
    return tk.nested.nested_tensor_from_jagged(tokens, lengths=lengths), labels


def pooled(model: Model, tokens: Tokens) -> Annotated[Tensor[Float32], "count d"]:
    vectors = F.embedding(tokens, model.embeddings)  # (count, ragged, d)
    weights = (vectors @ model.query).softmax(1)  # (count, ragged, 1)
    return (weights * vectors).sum(1)


def scores(model: Model, tokens: Tokens) -> Annotated[Tensor[Float32], "count classes"]:
    return F.linear(pooled(model, tokens), model.output)


def loss(model: Model, tokens: Tokens, labels: Labels) -> Annotated[Tensor[Float32], ""]:
    return F.cross_entropy(scores(model, tokens), labels)


def main() -> None:
    tk.manual_seed(0)
    model = Model(tk.randn(TOKENS, FEATURES), tk.zeros(FEATURES, 1), tk.zeros(CLASSES, FEATURES))
    for _ in range(60):
        gradients = tk.func.grad(loss)(model, *sequences(128))
        model = Model(*(w - 2.0 * g for w, g in zip(model, gradients, strict=True)))
    tokens, labels = sequences(1000)
    correct = scores(model, tokens).argmax(1) == labels
    print(f"{correct.float().mean().item():.1%} of {len(correct)} new sequences are right")


if __name__ == "__main__":
    main()

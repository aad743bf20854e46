"""Train a small network on scikit-learn's digits, strictly typed, and plot its loss.

Install the extra `demo`, then run `python examples/train_digits.py [PLOT.png]`.
"""

import sys
from typing import NamedTuple

from digits import load
from matplotlib.figure import Figure
from tqdm import trange

import tensorkit as tk
import tensorkit.nn.functional as F
from tensorkit import Float32, Int64, Tensor


class Network(NamedTuple):
    hidden_weight: Tensor[Float32]
    hidden_bias: Tensor[Float32]
    output_weight: Tensor[Float32]
    output_bias: Tensor[Float32]


def scores(network: Network, images: Tensor[Float32]) -> Tensor[Float32]:
    hidden = F.linear(images, network.hidden_weight, network.hidden_bias).relu()
    return F.linear(hidden, network.output_weight, network.output_bias)


def loss(network: Network, images: Tensor[Float32], labels: Tensor[Int64]) -> Tensor[Float32]:
    return F.cross_entropy(scores(network, images), labels)


def train(images: Tensor[Float32], labels: Tensor[Int64]) -> tuple[Network, list[float]]:
    network = Network(tk.randn(128, 64) / 8, tk.zeros(128), tk.randn(10, 128) / 11, tk.zeros(10))
    losses: list[float] = []
    for _ in (progress := trange(40, desc="epochs")):
        for batch in tk.randperm(len(images)).split(32):
            gradients, _value = tk.func.grad_and_value(loss)(network, images[batch], labels[batch])
            network = Network(*(w - 0.3 * g for w, g in zip(network, gradients, strict=True)))
        losses.append(loss(network, images, labels).item())
        progress.set_postfix_str(f"loss {losses[-1]:.3f}")
    return network, losses


def main() -> None:
    tk.manual_seed(0)
    pixels, labels = load()
    images = pixels / 16
    held_out, seen = tk.randperm(len(images)).tensor_split([len(images) // 4])
    network, losses = train(images[seen], labels[seen])
    correct = scores(network, images[held_out]).argmax(1) == labels[held_out]

    figure, path = Figure(), sys.argv[1] if len(sys.argv) > 1 else "loss.png"
    axes = figure.add_subplot(xlabel="epoch", ylabel="training loss", yscale="log")
    axes.plot(range(1, len(losses) + 1), losses)
    figure.savefig(path)
    print(f"{correct.float().mean().item():.1%} of {len(correct)} held-out digits are right")
    print(f"The loss is plotted in {path}")


if __name__ == "__main__":
    main()

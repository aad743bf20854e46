"""Train a small network on scikit-learn's digits, strictly typed, and plot its loss.

Install the extra `demo`, then run `python examples/train_digits.py [PLOT.png]`.
"""

import sys
from typing import Annotated

from digits import load
from matplotlib.figure import Figure
from tqdm import trange

import tensorkit as tk
import tensorkit.nn.functional as F
from tensorkit import Float32, Int64, Tensor, nn
from tensorkit.utils.data import DataLoader, TensorDataset


class Network(nn.Module):
    def __init__(self, hidden: Annotated[int, "hidden"]) -> None:
        super().__init__()
        self.hidden = nn.Linear(64, hidden)
        self.output = nn.Linear(hidden, 10)

    def forward(
        self, images: Annotated[Tensor[Float32], "n 64"]
    ) -> Annotated[Tensor[Float32], "n 10"]:
        return self.output(self.hidden(images).relu())


def train(
    network: Network,
    images: Annotated[Tensor[Float32], "n 64"],
    labels: Annotated[Tensor[Int64], "n"],
) -> list[float]:
    batches = DataLoader(TensorDataset(images, labels), batch_size=32, shuffle=True)
    optimizer = tk.optim.SGD(network.parameters(), lr=0.3)
    losses: list[float] = []
    for _ in (progress := trange(40, desc="epochs")):
        for x, y in batches:
            optimizer.zero_grad()
            F.cross_entropy(network(x), y).backward()
            optimizer.step()
        losses.append(F.cross_entropy(network(images), labels).item())
        progress.set_postfix_str(f"loss {losses[-1]:.3f}")
    return losses


def main() -> None:
    tk.manual_seed(0)
    pixels, labels = load()
    images = pixels / 16
    held_out, seen = tk.randperm(len(images)).tensor_split([len(images) // 4])
    network = Network(hidden=128)
    losses = train(network, images[seen], labels[seen])
    correct = network(images[held_out]).argmax(1) == labels[held_out]

    figure, path = Figure(), sys.argv[1] if len(sys.argv) > 1 else "loss.png"
    axes = figure.add_subplot(xlabel="epoch", ylabel="training loss", yscale="log")
    axes.plot(range(1, len(losses) + 1), losses)
    figure.savefig(path)
    print(f"{correct.float().mean().item():.1%} of {len(correct)} held-out digits are right")
    print(f"The loss is plotted in {path}")


if __name__ == "__main__":
    main()

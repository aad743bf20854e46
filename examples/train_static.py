"""Train one network on scikit-learn's digits twice: eagerly, and with a compiled step.

Install the extra `demo`, then run `python examples/train_static.py [EPOCHS]`.
"""

import sys
import time
from typing import Annotated

from digits import load

import tensorkit as tk
import tensorkit.nn.functional as F
from tensorkit import Float32, Int64, Tensor, nn

BATCH = 32


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden, self.norm = nn.Linear(64, 64, bias=False), nn.BatchNorm1d(64)
        self.dropout, self.output = nn.Dropout(0.1), nn.Linear(64, 10)

    def forward(
        self, images: Annotated[Tensor[Float32], "n 64"]
    ) -> Annotated[Tensor[Float32], "n 10"]:
        return self.output(self.dropout(self.norm(self.hidden(images)).relu()))


def train(
    images: Annotated[Tensor[Float32], "n 64"],
    labels: Annotated[Tensor[Int64], "n"],
    epochs: int,
    compiles: bool,
) -> list[float]:
    """The mean loss of each epoch."""
    tk.manual_seed(0)
    network = Network()
    optimizer = tk.optim.AdamW(network.parameters(), lr=0.01)
    schedule = tk.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=epochs)

    @tk.compile(static=True, disable=not compiles)
    def step(
        x: Annotated[Tensor[Float32], "batch 64"], y: Annotated[Tensor[Int64], "batch"]
    ) -> Annotated[Tensor[Float32], ""]:
        optimizer.zero_grad()
        loss = F.cross_entropy(network(x), y)
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        return loss.detach()

    losses: list[float] = []
    for _ in range(epochs):
        batches = tk.randperm(len(images)).split(BATCH)  # The last is smaller.
        losses.append(
            tk.stack([step(images[rows], labels[rows]) for rows in batches]).mean().item()
        )
        schedule.step()
    return losses


def main() -> None:
    epochs = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    pixels, labels = load()
    for name in ("eager", "static"):
        start = time.perf_counter()
        losses = train(pixels / 16, labels, epochs, compiles=name == "static")
        shown = " ".join([f"{loss:.5f}" for loss in losses[:: max(epochs // 5, 1)]])
        print(f"{name:>6}, {time.perf_counter() - start:.1f} s: losses {shown}")


if __name__ == "__main__":
    main()

"""Mistakes of shape in layers, and in users' modules."""

from dataclasses import dataclass
from typing import Annotated, TypeAlias

import tensorkit as tk
import tensorkit.nn.functional as F
from tensorkit import Float32, Int64, Tensor, nn

T: TypeAlias = Tensor[Float32]


class Digits(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(1, 32, 3), nn.Conv2d(32, 64, 3)
        self.fc = nn.Linear(9216, 10)

    def forward(self, x: T) -> T:
        x = F.max_pool2d(self.conv2(self.conv1(x).relu()), 2)
        return self.fc(tk.flatten(x, 1))

    def declared(self, x: Annotated[T, "b 1 32 32"]) -> T:
        x = F.max_pool2d(self.conv2(self.conv1(x)), 2)
        return self.fc(x.flatten(1))  # error: Linear needs 9216 input features, not 12544

    def of_any_size(self, x: T) -> T:
        return self.conv1(self.conv2(x))  # error: Conv2d needs 1 input channels, not 64


class MLP(nn.Module):
    def __init__(self, d: Annotated[int, "d"], out: Annotated[int, "out"]) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(d, 4 * d), nn.Linear(4 * d, out)
        self.gain = nn.Parameter(tk.ones(d))
        self.shift = nn.Buffer(tk.zeros(out))

    def forward(self, x: Annotated[T, "*batch d"]) -> Annotated[T, "*batch out"]:
        self.down(x)  # error: Linear needs 4*d input features, not d
        x + self.shift  # error: cannot broadcast d with out
        return self.down(self.up(x * self.gain))


@dataclass
class Config:
    width: Annotated[int, "d"] = 8
    words: Annotated[int, "v"] = 100
    depth: int = 2


class Stack(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.embed = nn.Embedding(config.words, config.width)
        self.blocks = nn.ModuleList([MLP(config.width, config.width) for _ in range(config.depth)])
        self.more: nn.ModuleList[MLP] = nn.ModuleList()
        for _ in range(config.depth):
            self.more.append(MLP(config.width, config.words))
        self.tail = nn.Sequential(
            nn.LayerNorm(config.width), *[nn.ReLU() for _ in range(config.depth)]
        )

    def forward(self, tokens: Annotated[Tensor[Int64], "b t"]) -> Annotated[T, "b t v"]:
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x)
        for block in self.more:
            block(x.transpose(1, 2))  # error: argument x of MLP.forward must have shape
        y: T = self.tail(x)
        return y  # error: must have shape (b, t, v), got (b, t, d)


class Plain(nn.Module):
    """It has no shapes, so its sizes are those of each call of its constructor."""

    def __init__(self, sizes: list[int]) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for i in range(len(sizes) - 1):
            layers += [nn.Linear(sizes[i], sizes[i + 1]), nn.ReLU()]
        self.net = nn.Sequential(*layers)

    def forward(self, x: T) -> T:
        y: T = self.net(x)
        return y


class Causal(nn.Conv1d[Float32]):
    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, 3, dtype=tk.float32)

    def forward(self, input: T) -> T:
        return super().forward(F.pad(input, (2, 0)))


def projection(d: int) -> nn.Linear[Float32]:
    return nn.Linear(d, 2 * d)


def uses() -> None:
    Digits()(tk.ones(2, 1, 28, 28)) + tk.ones(9)  # error: cannot broadcast 10 with 9
    Digits().eval()(tk.ones(2, 1, 32, 32))  # error: not 12544; shape (2, 12544) (in Digits.forward
    Digits().of_any_size(tk.ones(2, 32, 9, 9))
    MLP(8, 3)(tk.ones(2, 7))  # error: must have shape (*batch, d) with d = 8, got (2, 7)
    MLP(8, 3).up.weight @ tk.ones(32)  # error: shapes (32, 8) and (32,)
    Stack(Config(words=50))(tk.ones(2, 3).long()) @ tk.ones(8)  # error: shapes (2, 3, 50) and (8,)
    Plain([4, 5, 6])(tk.ones(2, 5))  # error: Linear needs 4 input features, not 5
    Causal(4)(tk.ones(1, 4, 7)) + tk.ones(5)  # error: cannot broadcast 7 with 5
    projection(3)(tk.ones(4))  # error: Linear needs 3 input features, not 4
    output, (_, _) = nn.LSTM(3, 5, batch_first=True, bidirectional=True)(tk.ones(2, 7, 3))
    nn.Linear(5, 1)(output)  # error: not 10
    nn.CrossEntropyLoss()(tk.ones(4, 10), tk.ones(5).long())  # error: CrossEntropyLoss


broken = nn.Sequential(
    nn.Linear(4, 8),
    nn.ReLU(),
    nn.Linear(9, 2),  # error: Linear needs 9 input features, not 8
)
broken(tk.ones(4))
nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(16))  # error: BatchNorm2d needs 16 channels, not 8
convolutional = nn.Sequential(nn.Conv2d(1, 4, 3), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(100, 10))
convolutional(tk.ones(2, 1, 28, 28))  # error: Linear needs 100 input features, not 676


nn.MultiheadAttention(10, 3)  # error: needs embed_dim to be a multiple of num_heads, got 10 and 3
nn.Conv2d(3, 8, 3, groups=2)  # error: needs in_channels to be a multiple of groups
nn.utils.weight_norm(nn.Linear(2, 3))(tk.ones(3))  # error: needs 2 input features, not 3

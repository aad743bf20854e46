"""Modules, as a checker sees them without the plugin."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Generic, TypeVar, assert_type

import tensorkit as tk
from tensorkit import Bool, Float16, Float32, Float64, Floating, Tensor, nn

F = TypeVar("F", bound=Floating)
x, d, i = tk.ones(2, 4), tk.ones(2, 4).double(), tk.arange(4)


class Typed(nn.Module):
    mask: Tensor[Bool]

    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.Linear(4, 4)
        self.gain = nn.Parameter(tk.ones(4))
        self.mean = nn.Buffer(tk.zeros(4))
        self.register_buffer("mask", tk.ones(4).bool())

    def forward(self, x: Tensor[Float32], *, scale: float = 1.0) -> tuple[Tensor[Float32], int]:
        self.mean = self.mean * 0.9 + x.mean(0)
        return self.layer(x).masked_fill(self.mask, 0) * self.gain * scale, 1


class Block(nn.Module, Generic[F]):
    def __init__(self, width: int, dtype: F) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width, dtype=dtype)
        self.mlp = nn.Sequential(nn.Linear(width, width, dtype=dtype), nn.GELU(), nn.Dropout())

    def forward(self, x: Tensor[F]) -> Tensor[F]:
        return x + self.mlp(self.norm(x))


class Swish(nn.Module):
    def forward(self, x: Tensor[F]) -> Tensor[F]:
        return x * x.sigmoid()


class Unannotated(nn.Module):
    def forward(self, x):  # type: ignore[no-untyped-def]
        return x.half()


class Square(nn.Linear):
    def __init__(self, width: int) -> None:
        super().__init__(width, width, bias=False)


class Stack(nn.Sequential):
    def __init__(self) -> None:
        super().__init__(nn.Conv2d(1, 1, 1), Swish(), nn.BatchNorm2d(1))


class Plain(nn.Module):
    """As PyTorch's users write."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = [nn.Linear(4, 4), nn.ReLU()]
        self.first = nn.Sequential(*layers)
        self.second = nn.Sequential(Unannotated(), Square(4), Stack(), nn.Linear(4, 4))
        self.third = nn.Sequential()
        self.third.append(nn.Linear(4, 4)).append(nn.ReLU()).append(Swish())
        self.blocks = nn.ModuleList()
        self.blocks.append(nn.Linear(4, 4))
        self.parts = nn.ModuleDict({"head": nn.Linear(4, 4), "rest": nn.ModuleList([Square(4)])})
        self.parts.head.weight = self.second[-1].weight
        self.rnn = nn.LSTM(4, 4)
        self.apply(self.start)

    def start(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear | nn.Conv2d):
            nn.init.normal_(module.weight, std=0.02)
            nn.init.zeros_(module.bias)
            module.bias.data.zero_()

    def forward(self, x: Tensor) -> Tensor:
        for block in [*self.blocks, *self.parts.rest]:
            x = block(x)
        x, (_, _) = self.rnn(x)
        return self.first(x) if self.training else self.second(self.third(x))


def calls(model: Typed, any_module: nn.Module) -> None:
    assert_type(model(x, scale=2), tuple[Tensor[Float32], int])
    model(d)  # error
    model(x, scael=2)  # error
    print(model.lyaer)  # error
    print(model.layer.wieght)  # error
    assert_type(model.gain, nn.Parameter[Float32])
    assert_type(Swish()(d), Tensor[Float64])
    Swish()(i)  # error
    assert_type(Block(4, tk.float64)(d), Tensor[Float64])
    Block(4, tk.float64)(x)  # error
    assert_type(any_module(1, a=2), Any)
    assert_type(Square(4), Square)


def layers(unknown: Any) -> None:
    assert_type(nn.Linear(4, 2), nn.Linear[Float32])
    assert_type(nn.Linear(4, 2, dtype=tk.float16).weight, nn.Parameter[Float16])
    assert_type(nn.Conv2d(1, 1, 3), nn.Conv2d[Float32])
    assert_type(nn.BatchNorm1d(4, dtype=tk.float64)(d), Tensor[Float64])
    nn.Linear(4, 2)(d)  # error
    nn.Linear(4, 2, dtype=tk.int64)  # error
    nn.Linear(4, 2, dtype=unknown)(d)
    _wrong: nn.Linear[Float64] = nn.Linear(4, 2)  # error
    assert_type(nn.Embedding(4, 2)(i), Tensor[Float32])
    assert_type(nn.Embedding.from_pretrained(d)(i.int()), Tensor[Float64])
    nn.Embedding(4, 2)(x)  # error
    assert_type(nn.GRU(4, 2)(x), tuple[Tensor[Float32], Tensor[Float32]])
    packed = nn.utils.rnn.pack_sequence([d])
    assert_type(nn.LSTM(4, 2, dtype=tk.float64)(packed)[0].data, Tensor[Float64])
    nn.LSTM(4, 2)(packed)  # error
    assert_type(nn.MultiheadAttention(4, 2)(x, x, x, attn_mask=x @ x.T > 0)[0], Tensor[Float32])
    assert_type(nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2), 2)(x), Tensor[Float32])
    assert_type(nn.ModuleList(Block(4, tk.float64) for _ in "ab")[0](d), Tensor[Float64])


def chains() -> None:
    net = nn.Sequential(nn.Flatten(), nn.Linear(4, 4), nn.ReLU(), nn.LayerNorm(4), nn.Softmax(1))
    assert_type(net(x), Tensor[Float32])
    net(d)  # error
    net.append(nn.Tanh()).append(nn.Linear(4, 4))
    wider = nn.Linear(4, 4, dtype=tk.float64)
    net.append(wider)  # error
    nn.Sequential(nn.Linear(4, 4), nn.ReLU(), wider)(x)  # error
    nn.Sequential(Square(4), nn.ReLU(), wider)(d).sum()
    mixed = [nn.Linear(4, 4), nn.ReLU(), nn.BatchNorm1d(4)]
    nn.Sequential(*mixed)(x).sum()
    _declared: nn.Sequential[Float32] = net
    _bare: nn.Sequential = net
    assert_type(nn.Sequential(net, nn.ReLU(), net)(x), Tensor[Float32])
    tokens = nn.Sequential(nn.Embedding(4, 4, dtype=tk.float16), nn.Dropout())
    assert_type(tokens(i), Tensor[Float16])
    tokens(x)  # error
    assert_type(nn.Sequential(nn.Embedding(4, 4), nn.Linear(4, 4))(i), Tensor[Float32])
    assert_type(nn.Sequential(nn.ReLU(), nn.Dropout())(d), Tensor[Float64])
    assert_type(nn.Sequential(*[nn.Linear(4, 4) for _ in "ab"])(x), Tensor[Float32])
    named = nn.Sequential(OrderedDict([("a", nn.Linear(4, 4)), ("b", nn.ReLU())]))
    _result: Tensor[Float32] = named(x)
    assert_type(nn.Sequential(Unannotated(), nn.Linear(4, 4), Unannotated())(i), Tensor[Any])
    assert_type(nn.Sequential(nn.Linear(4, 4), nn.LSTM(4, 4))(x), Any)


def conversions(unknown: Any) -> None:
    assert_type(Typed().to("cpu").eval(), Typed)
    Typed().half()(x.half())
    Typed().to(tk.float64)(d)
    Typed().to("cpu", dtype=tk.float64)(d)
    Typed().to(d)(d)
    Typed().to(unknown)(d)
    Typed().to(tk.int64)  # error


def transforms(layer: nn.Linear[Float32], model: Typed) -> None:
    assert_type(tk.compile(model), Typed)
    assert_type(tk.vmap(layer)(x), Tensor[Float32])
    _function: Callable[[Tensor[Float32]], Tensor[Float32]] = layer
    _slopes: Tensor[Float32] = tk.func.jacrev(layer)(x) + tk.func.grad(layer)(x)
    _pair: tuple[Tensor[Float32], Tensor[Float32]] = tk.func.jvp(layer, (x,), (x,))
    tk.func.functional_call(layer, dict(layer.named_parameters()), x)

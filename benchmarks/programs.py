"""Whole programs in plain PyTorch style. Each takes the library as `T`, and builds one step."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np


class Program(NamedTuple):
    step: Callable[[], Any]
    # All the tensors that a step updates.
    state: Sequence[Any] = ()
    # Those that are compared with PyTorch's after the first step, beside what each step returns.
    checked: Sequence[Any] = ()
    # Of a training step, for running it with another optimiser.
    parameters: Sequence[Any] = ()
    loss_of: Callable[[], Any] | None = None
    optimizer: Any = None


class Data:
    """Gives each library the same values."""

    def __init__(self, T: Any) -> None:
        self.T, self.rng = T, np.random.default_rng(0)
        self.parameters: list[Any] = []

    def normal(self, *shape: int, scale: float = 1.0) -> Any:
        return self.T.tensor(self.rng.standard_normal(shape, np.float32) * scale)

    def labels(self, count: int, *shape: int) -> Any:
        return self.T.tensor(self.rng.integers(0, count, shape))

    def parameter(self, values: Any) -> Any:
        self.parameters.append(values.requires_grad_())
        return values

    def weight(self, *shape: int) -> Any:
        return self.parameter(self.normal(*shape, scale=1 / math.sqrt(math.prod(shape[1:]))))

    def linear(self, inputs: int, outputs: int) -> tuple[Any, Any]:
        return self.weight(outputs, inputs), self.parameter(self.normal(outputs, scale=0.1))

    def norm(self, features: int) -> tuple[Any, Any]:
        return self.parameter(self.T.ones(features)), self.parameter(self.T.zeros(features))


def training(data: Data, loss_of: Callable[[], Any], buffers: Sequence[Any] = ()) -> Program:
    """Forward, backward, and Adam's update in place."""
    T, parameters, steps = data.T, data.parameters, 0
    means, squares = ([T.zeros_like(p) for p in parameters] for _ in range(2))

    def step() -> Any:
        nonlocal steps
        loss = loss_of()
        loss.backward()
        steps += 1
        rate, correction = 1e-3 / (1 - 0.9**steps), math.sqrt(1 - 0.999**steps)
        with T.no_grad():
            for p, mean, square in zip(parameters, means, squares, strict=True):
                grad = p.grad
                mean.mul_(0.9).add_(grad, alpha=0.1)
                square.mul_(0.999).addcmul_(grad, grad, value=0.001)
                p.addcdiv_(mean, (square.sqrt() / correction).add_(1e-8), value=-rate)
                p.grad = None
        return loss.detach()

    # The means hold the gradients. An update magnifies the rounding of a gradient near zero, so
    # the parameters are checked through the later losses.
    state = [*parameters, *means, *squares, *buffers]
    return Program(step, state, [*means, *buffers], parameters, loss_of)


def mlp(T: Any) -> Program:
    """64-64-64-10 with ReLU and cross entropy, on a batch of 32."""
    F, data = T.nn.functional, Data(T)
    x, labels = data.normal(32, 64), data.labels(10, 32)
    first, second, last = data.linear(64, 64), data.linear(64, 64), data.linear(64, 10)

    def loss() -> Any:
        hidden = F.relu(F.linear(F.relu(F.linear(x, *first)), *second))
        return F.cross_entropy(F.linear(hidden, *last), labels)

    return training(data, loss)


def lstm(T: Any) -> Program:
    """32 units unrolled over 20 steps, on a batch of 16."""
    F, data = T.nn.functional, Data(T)
    sequence, labels = data.normal(20, 16, 16), data.labels(10, 16)
    from_input, from_hidden, head = data.linear(16, 128), data.weight(128, 32), data.linear(32, 10)

    def loss() -> Any:
        h, c = T.zeros(16, 32), T.zeros(16, 32)
        for x in sequence:
            i, f, g, o = (F.linear(x, *from_input) + F.linear(h, from_hidden)).chunk(4, dim=1)
            c = T.sigmoid(f) * c + T.sigmoid(i) * T.tanh(g)
            h = T.sigmoid(o) * T.tanh(c)
        return F.cross_entropy(F.linear(h, *head), labels)

    return training(data, loss)


def second_order(T: Any) -> Program:
    """1-32-32-1 with tanh, fitted to u'' = -sin x at 64 points."""
    F, data = T.nn.functional, Data(T)
    points = T.linspace(0, math.pi, 64).unsqueeze(1)
    first, second, last = data.linear(1, 32), data.linear(32, 32), data.linear(32, 1)

    def loss() -> Any:
        x = points.detach().requires_grad_()
        u = F.linear(T.tanh(F.linear(T.tanh(F.linear(x, *first)), *second)), *last)
        (slope,) = T.autograd.grad(u.sum(), x, create_graph=True)
        (curvature,) = T.autograd.grad(slope.sum(), x, create_graph=True)
        return ((curvature + T.sin(x)) ** 2).mean() + (u[0] ** 2 + u[-1] ** 2).sum()

    return training(data, loss)


def _transformer(
    data: Data, vocabulary: int, length: int, width: int, heads: int, depth: int, is_causal: bool
) -> Callable[[Any], Any]:
    F = data.T.nn.functional
    words, places = data.weight(vocabulary, width), data.weight(length, width)

    def block() -> Callable[[Any], Any]:
        # A bias on the keys has no effect, so its gradient would be rounding error alone.
        before, qkv, mix = (
            data.norm(width),
            data.weight(3 * width, width),
            data.linear(width, width),
        )
        between = data.norm(width)
        up, down = data.linear(width, 4 * width), data.linear(4 * width, width)

        def forward(x: Any) -> Any:
            parts = F.linear(F.layer_norm(x, (width,), *before), qkv).split(width, dim=2)
            q, k, v = (part.view(len(x), length, heads, -1).transpose(1, 2) for part in parts)
            attended = F.scaled_dot_product_attention(q, k, v, is_causal=is_causal)
            x = x + F.linear(attended.transpose(1, 2).reshape(x.shape), *mix)
            return x + F.linear(F.gelu(F.linear(F.layer_norm(x, (width,), *between), *up)), *down)

        return forward

    blocks, last = [block() for _ in range(depth)], data.norm(width)

    def forward(tokens: Any) -> Any:
        x = F.embedding(tokens, words) + places
        for layer in blocks:
            x = layer(x)
        return F.layer_norm(x, (width,), *last)

    return forward


def transformer(T: Any) -> Program:
    """2 causal blocks of width 128 and 4 heads, on 16 sequences of 64 tokens out of 1,000."""
    F, data = T.nn.functional, Data(T)
    tokens = data.labels(1000, 16, 65)
    body = _transformer(data, 1000, length=64, width=128, heads=4, depth=2, is_causal=True)
    head = data.weight(1000, 128)

    def loss() -> Any:
        logits = F.linear(body(tokens[:, :-1]), head)
        return F.cross_entropy(logits.view(-1, 1000), tokens[:, 1:].reshape(-1))

    return training(data, loss)


def cnn(T: Any) -> Program:
    """4 convolutions with batch norm, one of them depthwise, on 32 images of 32 by 32."""
    F, data = T.nn.functional, Data(T)
    images, labels = data.normal(32, 3, 32, 32), data.labels(10, 32)
    buffers: list[Any] = []

    def layer(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> Any:
        weight = data.weight(outputs, inputs // groups, size, size)
        # With no shift, the next batch norm would undo the scale, and leave it no gradient.
        scale, shift = data.parameter(T.ones(outputs)), data.parameter(T.full((outputs,), 0.5))
        running = [T.zeros(outputs), T.ones(outputs)]
        buffers.extend(running)

        def forward(x: Any) -> Any:
            x = F.conv2d(x, weight, stride=stride, padding=size // 2, groups=groups)
            return F.relu(F.batch_norm(x, *running, scale, shift, training=True))

        return forward

    stem, depthwise = layer(3, 32, 3), layer(32, 32, 3, groups=32)
    pointwise, strided, head = layer(32, 64, 1), layer(64, 64, 3, stride=2), data.linear(64, 10)

    def loss() -> Any:
        x = strided(pointwise(depthwise(F.max_pool2d(stem(images), 2))))
        return F.cross_entropy(F.linear(F.adaptive_avg_pool2d(x, 1).flatten(1), *head), labels)

    return training(data, loss, buffers)


def short_sentence(T: Any) -> Program:
    """Embeds 12 tokens with 6 blocks of width 384 and 12 heads, without gradients."""
    data = Data(T)
    tokens = data.labels(1000, 1, 12)
    body = _transformer(data, 1000, length=12, width=384, heads=12, depth=6, is_causal=False)

    def step() -> Any:
        with T.no_grad():
            return T.nn.functional.normalize(body(tokens).mean(1), dim=1)

    return Program(step)


def kalman(T: Any) -> Program:
    """Predicts and corrects with 4 by 4 matrices, over 20 readings."""
    data, identity = Data(T), T.eye(4)
    motion, sensor = (identity + data.normal(4, 4, scale=0.1) for _ in range(2))
    drift, noise, readings = 0.01 * identity, 0.1 * identity, data.normal(20, 4)

    def step() -> Any:
        x, covariance = T.zeros(4), identity
        for reading in readings:
            x = motion @ x
            covariance = motion @ covariance @ motion.T + drift
            innovation = sensor @ covariance @ sensor.T + noise
            gain = T.linalg.solve(innovation, sensor @ covariance).T
            x = x + gain @ (reading - sensor @ x)
            covariance = (identity - gain @ sensor) @ covariance
        return x, covariance

    return Program(step)


def stencil(T: Any) -> Program:
    """A step of the heat equation, on slices of a 512 by 512 grid."""
    u = Data(T).normal(512, 512)

    def step() -> Any:
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        u[1:-1, 1:-1] += 0.2 * (around - 4 * u[1:-1, 1:-1])
        return u

    return Program(step, [u])


def k_means(T: Any) -> Program:
    """Assigns 20,000 points of 32 features to 16 centres, and moves the centres."""
    data = Data(T)
    # The clusters are far apart, so that rounding does not decide which centre is nearest.
    middles = data.normal(16, 32, scale=3.0)
    points = middles[data.labels(16, 20_000)] + data.normal(20_000, 32)
    centres = middles + data.normal(16, 32)

    def step() -> Any:
        nearest = T.cdist(points, centres).argmin(1)
        sums = T.zeros_like(centres).index_add_(0, nearest, points)
        counts = T.bincount(nearest, minlength=16).clamp(min=1)
        return centres.copy_(sums / counts[:, None]), nearest

    return Program(step, [centres])


PROGRAMS: dict[str, Callable[[Any], Program]] = {
    "MLP step": mlp,
    "LSTM step": lstm,
    "second-order step": second_order,
    "transformer step": transformer,
    "CNN step": cnn,
    "short sentence": short_sentence,
    "Kalman filter": kalman,
    "stencil": stencil,
    "k-means step": k_means,
}

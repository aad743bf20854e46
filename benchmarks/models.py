"""Published architectures with random weights, as modules. Each takes the library as `T`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.programs import Data, Program


def _filled(model: Any, data: Data) -> Any:
    """With the same weights in each library."""
    for parameter in model.parameters():
        if parameter.ndim > 1:
            scale = 1 / math.sqrt(math.prod(parameter.shape[1:]))
            parameter.detach().copy_(data.normal(*parameter.shape, scale=scale))
        elif parameter.unique().numel() > 1:
            parameter.detach().copy_(data.normal(len(parameter), scale=0.1))
    return model


def minilm(T: Any, batch: int, length: int) -> Program:
    """all-MiniLM-L6-v2: six of BERT's blocks, of width 384, and the mean of their tokens."""
    nn, F, data, width = T.nn, T.nn.functional, Data(T), 384

    def block() -> Any:
        parts = {name: nn.Linear(width, width) for name in ("query", "key", "value", "mix")}
        wide = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        norms = {name: nn.LayerNorm(width, eps=1e-12) for name in ("between", "after")}
        return nn.ModuleDict(parts | norms | {"wide": wide})

    parts = [nn.Embedding(30_522, width), nn.Embedding(512, width), nn.LayerNorm(width)]
    model = _filled(nn.ModuleList([*parts, *[block() for _ in range(6)]]), data).eval()
    words, places, norm, *blocks = model
    tokens, mask = data.labels(30_522, batch, length), T.ones(batch, 1, 1, length, dtype=T.bool)

    def step() -> Any:
        with T.no_grad():
            x = norm(words(tokens) + places(T.arange(length)))
            for each in blocks:
                q, k, v = (
                    each[name](x).view(batch, length, 12, -1).transpose(1, 2)
                    for name in ("query", "key", "value")
                )
                attended = F.scaled_dot_product_attention(q, k, v, mask)
                x = each["between"](x + each["mix"](attended.transpose(1, 2).reshape(x.shape)))
                x = each["after"](x + each["wide"](x))
            return F.normalize(x.mean(1), dim=1)

    return Program(step)


def resnet(T: Any, trains: bool) -> Program:
    """ResNet-18 on 4 images of 224 by 224: inference, or the loss and its gradients."""
    nn, F, data = T.nn, T.nn.functional, Data(T)

    def convolution(inputs: int, outputs: int, size: int, stride: int) -> list[Any]:
        layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        return [layer, nn.BatchNorm2d(outputs)]

    def block(inputs: int, outputs: int) -> Any:
        stride = outputs // inputs
        body = [*convolution(inputs, outputs, 3, stride), nn.ReLU(inplace=True)]
        body += convolution(outputs, outputs, 3, 1)
        shortcut = convolution(inputs, outputs, 1, 2) if stride > 1 else []
        return nn.ModuleList([nn.Sequential(*body), nn.Sequential(*shortcut)])

    stem = nn.Sequential(*convolution(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1))
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    blocks, head = list(map(block, widths[:-1], widths[1:])), nn.Linear(512, 1000)
    model = _filled(nn.ModuleList([stem, *blocks, head]), data).train(trains)
    images, labels = data.normal(4, 3, 224, 224), data.labels(1000, 4)

    def logits() -> Any:
        x = stem(images)
        for body, shortcut in blocks:
            x = F.relu(body(x) + shortcut(x))
        return head(F.adaptive_avg_pool2d(x, 1).flatten(1))

    def step() -> Any:
        model.zero_grad()
        loss = F.cross_entropy(logits(), labels)
        loss.backward()
        return loss.detach(), head.weight.grad.norm()

    return Program(step if trains else T.no_grad()(logits))


MODELS: dict[str, Callable[[Any], Program]] = {
    "MiniLM, one query": partial(minilm, batch=1, length=11),
    "MiniLM, a batch": partial(minilm, batch=32, length=40),
    "ResNet-18, inference": partial(resnet, trains=False),
    "ResNet-18, with backward": partial(resnet, trains=True),
}

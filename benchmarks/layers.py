"""Layers at the sizes of real models, forward and with backward."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import tensorkit as tk
from benchmarks.agreement import norm_disagreement
from benchmarks.programs import Data
from benchmarks.report import DIFFERS, Gap, Row, layers_suite
from benchmarks.timing import UNTIL_QUIET
from benchmarks.turns import Settings, time_in_turns, timer

_TOKENS, _HEADS, _MAPS = "x(4, 512, 768)", "x(4, 12, 512, 64), ", "x(8, 64, 56, 56)"
_RUNNING = "T.zeros({0}), T.ones({0}), x({0}), x({0})"
# Each is a function of `nn.functional` and its arguments. `x` gives values and `w` a weight.
LAYERS = {
    "linear": f"linear: {_TOKENS}, w(3072, 768), x(3072)",
    "linear, 10 rows": "linear: x(10, 768), w(3072, 768), x(3072)",
    "linear, odd": "linear: x(333, 215), w(77, 215), x(77)",
    "attention": f"scaled_dot_product_attention: {_HEADS * 3}",
    "causal attention": f"scaled_dot_product_attention: {_HEADS * 3}None, 0, True",
    "short attention": "scaled_dot_product_attention: " + "x(32, 6, 37, 48), " * 3,
    "embedding": "embedding: labels(30_000, 32, 128), x(30_000, 384)",
    "layer norm": f"layer_norm: {_TOKENS}, (768,), x(768), x(768)",
    "RMS norm": f"rms_norm: {_TOKENS}, (768,), x(768)",
    "batch norm": f"batch_norm: {_MAPS}, {_RUNNING.format(64)}, True",
    "batch norm, eval": f"batch_norm: {_MAPS}, {_RUNNING.format(64)}, False",
    "batch norm, 1-D": f"batch_norm: x(512, 1000), {_RUNNING.format(1000)}, True",
    "group norm": f"group_norm: {_MAPS}, 16, x(64), x(64)",
    "GELU": f"gelu: {_TOKENS}",
    "SiLU": f"silu: {_TOKENS}",
    "ReLU": f"relu: {_MAPS}",
    "dropout": f"dropout: {_TOKENS}, 0.1",
    "softmax": "softmax: x(48, 200, 200), -1",
    "cross entropy": "cross_entropy: x(512, 10_000), labels(10_000, 512)",
    "conv 7x7, 3 in": "conv2d: x(8, 3, 224, 224), w(64, 3, 7, 7), None, 2, 3",
    "conv 3x3, 64 in": f"conv2d: {_MAPS}, w(64, 64, 3, 3), None, 1, 1",
    "conv 3x3, 256 in": "conv2d: x(8, 256, 14, 14), w(256, 256, 3, 3), None, 1, 1",
    "conv 3x3, stride 2": f"conv2d: {_MAPS}, w(128, 64, 3, 3), None, 2, 1",
    "conv 1x1": f"conv2d: {_MAPS}, w(96, 64, 1, 1), x(96)",
    "depthwise conv": f"conv2d: {_MAPS}, w(64, 1, 3, 3), None, 1, 1, 1, 64",
    "conv 1-D": "conv1d: x(8, 80, 1001), w(128, 80, 5), x(128)",
    "transposed conv": "conv_transpose2d: x(8, 128, 16, 16), w(128, 64, 4, 4), None, 2, 1",
    "max pooling": "max_pool2d: x(8, 64, 112, 112), 3, 2, 1",
    "average pooling": f"avg_pool2d: {_MAPS}, 2",
    "global pooling": "adaptive_avg_pool2d: x(32, 512, 7, 7), 1",
    "reflect padding": f"pad: {_MAPS}, (1, 1, 1, 1), 'reflect'",
    "bilinear resizing": "interpolate: x(8, 64, 28, 28), None, 2, 'bilinear'",
}


def call_of(T: Any, name: str, backward: bool) -> Callable[[], Any]:
    function, _, text = LAYERS[name].partition(": ")
    data, layer = Data(T), getattr(T.nn.functional, function)

    def values(*shape: int, scale: float = 1.0) -> Any:
        tensor = data.normal(*shape, scale=scale)
        return data.parameter(tensor) if backward else tensor

    def weight(*shape: int) -> Any:
        return values(*shape, scale=1 / math.sqrt(math.prod(shape[1:])))

    arguments = eval(f"[{text}]", {"T": T, "x": values, "w": weight, "labels": data.labels})
    if not backward:
        return lambda: [layer(*arguments)]
    seed = data.normal(*layer(*arguments).shape or (1,)).view_as(layer(*arguments))
    return lambda: T.autograd.grad(layer(*arguments), data.parameters, seed)


def time_layers(backward: bool, settings: Settings) -> Iterator[Row | Gap]:
    libraries = {"tensorkit": tk, "torch": importlib.import_module("torch")}
    for name in filter(settings.wants, LAYERS):
        calls = {key: call_of(T, name, backward) for key, T in libraries.items()}
        pairs = zip(*[call() for call in calls.values()], strict=True)
        problems = [
            norm_disagreement(a, b, math.inf if name == "dropout" else 1e-4) for a, b in pairs
        ]
        if problem := next(filter(None, problems), None):
            yield Gap(suite=layers_suite(backward), case=name, reason=f"{DIFFERS}: {problem}")
            continue
        timers = {key: timer("call()", {"call": x}, settings.clock) for key, x in calls.items()}
        seconds = time_in_turns(timers, settings.rounds, 0.02, UNTIL_QUIET)
        yield Row(suite=layers_suite(backward), case=name, seconds=seconds)

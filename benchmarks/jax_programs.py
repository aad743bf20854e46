"""Six of the whole programs in JAX, with `jit` around a step and `scan` for a loop.

Each takes tensorkit's build of the program, for the first values of what a step updates.
"""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tensorkit as tk
from benchmarks.programs import Data, Program

jax: Any = importlib.import_module("jax")
jnp = jax.numpy


class Stepper:
    """Carries the state of `step(state, inputs)`, which gives the next state and the results."""

    def __init__(self, step: Callable[..., Any], state: Any, inputs: Sequence[Any]) -> None:
        self._step, self._inputs = jax.jit(step), _arrays(inputs)
        self._start = self._state = state

    def reset(self) -> None:
        self._state = self._start

    def __call__(self) -> Any:
        self._state, results = self._step(self._state, self._inputs)
        return jax.block_until_ready(results)


def _arrays(tensors: Sequence[Any]) -> list[Any]:
    return [jnp.array(tensor.detach().numpy()) for tensor in tensors]


def _linear(x: Any, weight: Any, bias: Any) -> Any:
    return x @ weight.T + bias


def _cross_entropy(logits: Any, labels: Any) -> Any:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()


def _training(program: Program, loss_of: Callable[..., Any], *inputs: Any) -> Stepper:
    def step(state: Any, inputs: Any) -> Any:
        parameters, means, squares, count = state
        loss, grads = jax.value_and_grad(loss_of)(parameters, *inputs)
        count = count + 1
        rate, correction = 1e-3 / (1 - 0.9**count), jnp.sqrt(1 - 0.999**count)
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, grads)
        squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, grads)
        parameters = jax.tree.map(
            lambda p, m, v: p - rate * m / (jnp.sqrt(v) / correction + 1e-8),
            *(parameters, means, squares),
        )
        return (parameters, means, squares, count), loss

    parameters = _arrays(program.parameters)
    zeros = list(map(jnp.zeros_like, parameters))
    return Stepper(step, (parameters, zeros, zeros, jnp.zeros((), np.float32)), inputs)


def mlp(program: Program) -> Stepper:
    def loss(p: Any, x: Any, labels: Any) -> Any:
        hidden = jax.nn.relu(_linear(jax.nn.relu(_linear(x, *p[:2])), *p[2:4]))
        return _cross_entropy(_linear(hidden, *p[4:]), labels)

    data = Data(tk)
    return _training(program, loss, data.normal(32, 64), data.labels(10, 32))


def lstm(program: Program) -> Stepper:
    def loss(p: Any, sequence: Any, labels: Any) -> Any:
        def cell(state: Any, x: Any) -> Any:
            h, c = state
            i, f, g, o = jnp.split(_linear(x, *p[:2]) + h @ p[2].T, 4, 1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            return (jax.nn.sigmoid(o) * jnp.tanh(c), c), None

        (h, _), _ = jax.lax.scan(cell, (jnp.zeros((16, 32), np.float32),) * 2, sequence)
        return _cross_entropy(_linear(h, *p[3:]), labels)

    data = Data(tk)
    return _training(program, loss, data.normal(20, 16, 16), data.labels(10, 16))


def second_order(program: Program) -> Stepper:
    def loss(p: Any, x: Any) -> Any:
        def network(x: Any) -> Any:
            return _linear(jnp.tanh(_linear(jnp.tanh(_linear(x, *p[:2])), *p[2:4])), *p[4:])

        slope = jax.grad(lambda x: network(x).sum())
        curvature, u = jax.grad(lambda x: slope(x).sum())(x), network(x)
        return ((curvature + jnp.sin(x)) ** 2).mean() + (u[0] ** 2 + u[-1] ** 2).sum()

    return _training(program, loss, tk.linspace(0, math.pi, 64).unsqueeze(1))


def kalman(program: Program) -> Stepper:
    def step(state: None, inputs: Any) -> Any:
        identity, motion, sensor, readings = inputs

        def update(estimate: Any, reading: Any) -> Any:
            x, covariance = motion @ estimate[0], motion @ estimate[1] @ motion.T + 0.01 * identity
            innovation = sensor @ covariance @ sensor.T + 0.1 * identity
            gain = jnp.linalg.solve(innovation, sensor @ covariance).T
            x = x + gain @ (reading - sensor @ x)
            return (x, (identity - gain @ sensor) @ covariance), None

        return state, jax.lax.scan(update, (jnp.zeros(4, np.float32), identity), readings)[0]

    data, identity = Data(tk), tk.eye(4)
    matrices = [identity + data.normal(4, 4, scale=0.1) for _ in range(2)]
    return Stepper(step, None, [identity, *matrices, data.normal(20, 4)])


def stencil(program: Program) -> Stepper:
    def step(u: Any, inputs: Any) -> Any:
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        u = u.at[1:-1, 1:-1].add(0.2 * (around - 4 * u[1:-1, 1:-1]))
        return u, u

    return Stepper(step, _arrays(program.state)[0], [])


def k_means(program: Program) -> Stepper:
    def step(centres: Any, inputs: Any) -> Any:
        (points,) = inputs
        squares = (points**2).sum(1)[:, None] - 2 * points @ centres.T + (centres**2).sum(1)
        nearest = jnp.sqrt(jnp.maximum(squares, 0)).argmin(1)
        counts = jnp.maximum(jnp.bincount(nearest, length=16), 1).astype(np.float32)
        centres = jax.ops.segment_sum(points, nearest, 16) / counts[:, None]
        return centres, (centres, nearest)

    data = Data(tk)
    points = data.normal(16, 32, scale=3.0)[data.labels(16, 20_000)] + data.normal(20_000, 32)
    return Stepper(step, _arrays(program.state)[0], [points])


IN_JAX: dict[str, Callable[[Program], Stepper]] = {
    "MLP step": mlp,
    "LSTM step": lstm,
    "second-order step": second_order,
    "Kalman filter": kalman,
    "stencil": stencil,
    "k-means step": k_means,
}

"""Functions to compile, written once in the ops that tensorkit, PyTorch and JAX all have."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any


# `T` is a library, and the rest are its tensors.
def chains_in(T: Any) -> dict[str, Callable[..., Any]]:
    def normal_cdf(x: Any) -> Any:
        return 0.5 * (1 + T.erf(x * math.sqrt(0.5)))

    def gelu(x: Any) -> Any:
        return x * normal_cdf(x)

    def tanh_gelu(x: Any) -> Any:
        return 0.5 * x * (1 + T.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))

    def gated(x: Any, y: Any) -> Any:
        return x * T.sigmoid(x) * y

    def black_scholes(price: Any, strike: Any, years: Any) -> Any:
        rate, volatility = 0.02, 0.3
        spread = volatility * T.sqrt(years)
        upper = (T.log(price / strike) + (rate + 0.5 * volatility**2) * years) / spread
        discounted = strike * T.exp(-rate * years)
        call = price * normal_cdf(upper) - discounted * normal_cdf(upper - spread)
        return call, call - price + discounted

    def adam(weight: Any, grad: Any, mean: Any, square: Any) -> Any:
        mean = 0.9 * mean + 0.1 * grad
        square = 0.999 * square + 0.001 * grad * grad
        return weight - 1e-3 * (mean / 0.65) / (T.sqrt(square / 0.01) + 1e-8), mean, square

    def layer_norm(x: Any, row: Any) -> Any:
        centred = x - T.mean(x, -1, keepdim=True)
        return centred * T.rsqrt(T.mean(centred * centred, -1, keepdim=True) + 1e-5) * row + row

    def softmax(x: Any) -> Any:
        weights = T.exp(x - T.amax(x, -1, keepdim=True))
        return weights / T.sum(weights, -1, keepdim=True)

    def squared_distance(x: Any, y: Any) -> Any:
        return T.sum((x - y) ** 2, -1, keepdim=False)

    def logistic_loss(x: Any, y: Any) -> Any:
        return T.mean(T.log1p(T.exp(-x * y)))

    functions: list[Callable[..., Any]] = [gelu, tanh_gelu, gated, black_scholes, adam]
    functions += [layer_norm, softmax, squared_distance, logistic_loss]
    return {function.__name__: function for function in functions}

"""Ways to fill a parameter, with the names of `torch.nn.init`. None of them records gradients."""

from __future__ import annotations

import math
from typing import TypeVar

import tensorkit as tk
from tensorkit import Generator, Tensor
from tensorkit._errors import ArgumentValueError, warn
from tensorkit._errors import explain_missing_names as _explain_missing_names

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "sparse_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

# The tensor's own class, so that a parameter stays one.
_T = TypeVar("_T", bound=Tensor)

_LINEAR = ["linear", "sigmoid"] + [f"conv{t}{n}d" for t in ("", "_transpose") for n in (1, 2, 3)]
_GAINS = dict.fromkeys(_LINEAR, 1.0) | {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a layer's weights that makes up for what a nonlinearity does to the variance.

    :param param: The slope of ``"leaky_relu"``, by default 0.01.

    >>> round(tk.nn.init.calculate_gain("relu"), 4)
    1.4142
    """
    if nonlinearity == "leaky_relu":
        if isinstance(param, bool | str):
            raise ArgumentValueError(
                f"needs a number as the slope, got {param!r}", "calculate_gain"
            )
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        wanted = f"knows {', '.join(_GAINS)} and leaky_relu, got {nonlinearity!r}"
        raise ArgumentValueError(wanted, "calculate_gain")
    return _GAINS[nonlinearity]


def _check_rank(caller: str, tensor: Tensor, least: int, most: float = math.inf) -> None:
    if not least <= tensor.ndim <= most:
        counts = least if least == most else f"{least} to {most}".replace("to inf", "or more")
        wanted = f"needs a tensor of {counts} dimensions, got shape {tuple(tensor.shape)}"
        raise ArgumentValueError(wanted, caller)


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    _check_rank("the fan of a weight", tensor, 2)
    outputs, inputs, *window = tensor.shape
    return inputs * math.prod(window), outputs * math.prod(window)


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ArgumentValueError(f"must be 'fan_in' or 'fan_out', got {mode!r}", "mode")
    return _calculate_fan_in_and_fan_out(tensor)[mode.lower() == "fan_out"]


def _filled(tensor: _T, values: Tensor) -> _T:
    with tk.no_grad():
        tensor.copy_(values)
    return tensor


def uniform_(tensor: _T, a: float = 0.0, b: float = 1.0, generator: Generator | None = None) -> _T:
    """Fill a tensor with uniform draws from ``a`` to ``b``.

    >>> tk.nn.init.uniform_(tk.empty(9), 2, 3).floor().unique()
    tensor([2.], dtype=float32)
    """
    with tk.no_grad():
        tensor.uniform_(a, b, generator=generator)
    return tensor


def normal_(
    tensor: _T, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> _T:
    """Fill a tensor with normal draws.

    >>> tk.nn.init.normal_(tk.empty(2), mean=5, std=0.001).round()
    tensor([5., 5.], dtype=float32)
    """
    with tk.no_grad():
        tensor.normal_(mean, std, generator=generator)
    return tensor


def trunc_normal_(
    tensor: _T,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> _T:
    """Fill a tensor with normal draws that lie from ``a`` to ``b``, which ``std`` does not scale.

    >>> bool(tk.nn.init.trunc_normal_(tk.empty(999)).abs().max() <= 2)
    True
    """
    if not (a <= b and std > 0):
        wanted = f"needs a <= b and a positive std, got a={a}, b={b} and std={std}"
        raise ArgumentValueError(wanted, "trunc_normal_")
    if not a - 2 * std <= mean <= b + 2 * std:
        warn("trunc_normal_ got a mean more than two standard deviations from [a, b]")
    # The inverse of the distribution function, on the side of the mean where that is accurate.
    side = -std if a > mean else std
    low, high = sorted(math.erfc((mean - end) / side / math.sqrt(2)) / 2 for end in (a, b))
    draws = tk.empty(tensor.shape, dtype=tk.float64, device=tensor.device)
    scores = tk.special.ndtri(draws.uniform_(low, high, generator=generator))
    return _filled(tensor, (scores * side + mean).clamp(a, b))


def constant_(tensor: _T, val: float) -> _T:
    """Fill a tensor with one value.

    >>> tk.nn.init.constant_(tk.empty(2), 0.5)
    tensor([0.5, 0.5], dtype=float32)
    """
    with tk.no_grad():
        tensor.fill_(val)
    return tensor


def ones_(tensor: _T) -> _T:
    """Fill a tensor with ones.

    >>> tk.nn.init.ones_(tk.empty(2))
    tensor([1., 1.], dtype=float32)
    """
    return constant_(tensor, 1)


def zeros_(tensor: _T) -> _T:
    """Fill a tensor with zeros.

    >>> tk.nn.init.zeros_(tk.empty(2))
    tensor([0., 0.], dtype=float32)
    """
    return constant_(tensor, 0)


def eye_(tensor: _T) -> _T:
    """Fill a matrix with the identity.

    >>> tk.nn.init.eye_(tk.empty(1, 2))
    tensor([[1., 0.]], dtype=float32)
    """
    _check_rank("eye_", tensor, 2, 2)
    return _filled(tensor, tk.eye(tensor.shape[0], tensor.shape[1], device=tensor.device))


def dirac_(tensor: _T, groups: int = 1) -> _T:
    """Fill a convolution's weight so that it passes on as many channels as it can, in each group.

    >>> tk.nn.init.dirac_(tk.empty(1, 1, 3))
    tensor([[[0., 1., 0.]]], dtype=float32)
    """
    _check_rank("dirac_", tensor, 3, 5)
    outputs, inputs, *window = tensor.shape
    if groups < 1 or outputs % groups:
        raise ArgumentValueError(f"cannot split {outputs} channels into {groups} groups", "dirac_")
    centre = (slice(None), slice(None), *[slice(size // 2, size // 2 + 1) for size in window])
    identities = tk.eye(outputs // groups, inputs, device=tensor.device).repeat(groups, 1)
    with tk.no_grad():
        tensor.zero_()[centre] = identities.view(outputs, inputs, *[1] * len(window))
    return tensor


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / (sum(_calculate_fan_in_and_fan_out(tensor)) or 1))


def xavier_uniform_(tensor: _T, gain: float = 1.0, generator: Generator | None = None) -> _T:
    r"""Fill a weight with uniform draws that have the variance of :func:`nn.init.xavier_normal_`.

    >>> bool(tk.nn.init.xavier_uniform_(tk.empty(12, 12)).abs().max() <= 0.5)
    True
    """
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: _T, gain: float = 1.0, generator: Generator | None = None) -> _T:
    r"""Fill a weight of shape ``(outputs, inputs, *window)`` with Glorot's normal draws.

    .. math:: \sigma = \text{gain} \sqrt{2 / (\text{fan\_in} + \text{fan\_out})}

    >>> round(tk.nn.init.xavier_normal_(tk.empty(100, 100)).std().item(), 1)
    0.1
    """
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    return calculate_gain(nonlinearity, a) / math.sqrt(_calculate_correct_fan(tensor, mode) or 1)


def kaiming_uniform_(
    tensor: _T,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> _T:
    """Fill a weight with uniform draws that have the variance of :func:`nn.init.kaiming_normal_`.

    >>> bool(tk.nn.init.kaiming_uniform_(tk.empty(8, 24)).abs().max() <= 0.5)
    True
    """
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: _T,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> _T:
    r"""Fill a weight of shape ``(outputs, inputs, *window)`` with He's normal draws.

    .. math:: \sigma = \text{gain} / \sqrt{\text{fan}}

    :param a: The slope of ``"leaky_relu"``.
    :param mode: ``"fan_in"`` keeps the variance of activations, and ``"fan_out"`` of gradients.
    :param nonlinearity: As for :func:`nn.init.calculate_gain`.

    >>> round(tk.nn.init.kaiming_normal_(tk.empty(50, 200)).std().item(), 1)
    0.1
    """
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def orthogonal_(tensor: _T, gain: float = 1, generator: Generator | None = None) -> _T:
    """Fill a weight with a random matrix whose rows, or else columns, are orthonormal.

    The dimensions after the first count as one.

    >>> tk.nn.init.orthogonal_(tk.empty(2, 5)).norm(dim=1)
    tensor([1., 1.], dtype=float32)
    """
    _check_rank("orthogonal_", tensor, 2)
    rows, columns = len(tensor), math.prod(tensor.shape[1:])
    dtype = tk.promote_types(tensor.dtype, tk.float32)
    tall: Tensor = tensor.new_empty((max(rows, columns), min(rows, columns)), dtype=dtype)
    q, r = tk.linalg.qr(tall.normal_(generator=generator))
    q = q * (r.diagonal().sgn() * gain)  # Without the signs, the draw would not be uniform.
    return _filled(tensor, (q.T if rows < columns else q).reshape(tensor.shape))


def sparse_(
    tensor: _T, sparsity: float, std: float = 0.01, generator: Generator | None = None
) -> _T:
    """Fill a matrix with normal draws, and set a share ``sparsity`` of each column to zero.

    >>> (tk.nn.init.sparse_(tk.empty(10, 2), sparsity=0.3) == 0).sum(0)
    tensor([3, 3], dtype=int64)
    """
    _check_rank("sparse_", tensor, 2, 2)
    order = tk.rand(tensor.shape, device=tensor.device, generator=generator).argsort(0)
    with tk.no_grad():
        tensor.normal_(0, std, generator=generator)
        tensor.masked_fill_(order < math.ceil(sparsity * len(tensor)), 0)
    return tensor


_explain_missing_names(__name__)

"""Hooks that compute a layer's weight from other parameters before each call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import tensorkit as tk
from tensorkit import Tensor
from tensorkit._errors import ArgumentValueError
from tensorkit.nn import functional as F
from tensorkit.nn.parameter import Parameter

if TYPE_CHECKING:
    from tensorkit.nn.modules.module import Module

_M = TypeVar("_M", bound="Module")


@dataclass
class _ComputedWeight:
    name: str
    dim: int

    def parts(self, module: Module, *suffixes: str) -> list[Tensor]:
        return [getattr(module, f"{self.name}_{suffix}") for suffix in suffixes]

    def weight(self, module: Module) -> Tensor:
        raise NotImplementedError

    def __call__(self, module: Module, args: object) -> None:
        setattr(module, self.name, self.weight(module))

    def install(self, module: Module, until_called: Tensor) -> None:
        delattr(module, self.name)
        setattr(module, self.name, until_called)
        module.register_forward_pre_hook(self)


def _rows(weight: Tensor, dim: int) -> Tensor:
    return weight.movedim(dim, 0).reshape(weight.shape[dim], -1)


class _WeightNorm(_ComputedWeight):
    def lengths(self, weight: Tensor) -> Tensor:
        if self.dim == -1:
            return tk.linalg.vector_norm(weight)
        shape = [1] * weight.ndim
        shape[self.dim] = weight.shape[self.dim]
        return tk.linalg.vector_norm(_rows(weight, self.dim), dim=1).reshape(shape)

    def weight(self, module: Module) -> Tensor:
        length, direction = self.parts(module, "g", "v")
        return direction * (length / self.lengths(direction))


@dataclass
class _SpectralNorm(_ComputedWeight):
    n_power_iterations: int
    eps: float

    def unit(self, vector: Tensor) -> Tensor:
        return F.normalize(vector, dim=0, eps=self.eps)

    def weight(self, module: Module) -> Tensor:
        weight, u, v = self.parts(module, "orig", "u", "v")
        # Copies, as another call may move them before this one's backward pass.
        return weight / tk.dot(u.clone(), _rows(weight, self.dim) @ v.clone())

    def __call__(self, module: Module, args: object) -> None:
        weight, u, v = self.parts(module, "orig", "u", "v")
        with tk.no_grad():
            matrix = _rows(weight, self.dim)
            for _ in range(self.n_power_iterations if module.training else 0):
                v.copy_(self.unit(u @ matrix))
                u.copy_(self.unit(matrix @ v))
        super().__call__(module, args)


def _plain_weight(module: Module, name: str, caller: str) -> Parameter:
    weight = getattr(module, name)
    if not isinstance(weight, Parameter):
        raise ArgumentValueError(f"needs {name} to be a parameter; has it a norm already?", caller)
    return weight


def _remove(module: _M, name: str, kind: type[_ComputedWeight], caller: str, *suffixes: str) -> _M:
    for key, hook in module._forward_pre_hooks.items():
        if isinstance(hook, kind) and hook.name == name:
            with tk.no_grad():
                setattr(module, name, Parameter(hook.weight(module)))
            for suffix in suffixes:
                delattr(module, f"{name}_{suffix}")
            del module._forward_pre_hooks[key]
            return module
    raise ArgumentValueError(f"finds no such norm of {name} in {module._get_name()}", caller)


def weight_norm(module: _M, name: str = "weight", dim: int | None = 0) -> _M:
    r"""Train a weight as a length ``weight_g`` and a direction ``weight_v``. Returns the module.

    .. math:: w = g \, v / \lVert v \rVert

    :param module: The layer, which is changed in place.
    :param name: The parameter's name.
    :param dim: Each index along it has a length of its own. With None or -1, there is one length.

    >>> list(tk.nn.utils.weight_norm(tk.nn.Linear(3, 2)).state_dict())
    ['bias', 'weight_g', 'weight_v']
    """
    weight = _plain_weight(module, name, "weight_norm").detach()
    hook = _WeightNorm(name, -1 if dim is None else dim)
    module.register_parameter(f"{name}_g", Parameter(hook.lengths(weight)))
    module.register_parameter(f"{name}_v", Parameter(weight))
    hook.install(module, weight.clone())
    return module


def remove_weight_norm(module: _M, name: str = "weight") -> _M:
    """Undo :func:`nn.utils.weight_norm`, and keep the weight's value.

    :param module: The layer, which is changed in place and returned.
    :param name: The parameter's name.

    >>> layer = tk.nn.utils.weight_norm(tk.nn.Linear(3, 2))
    >>> list(tk.nn.utils.remove_weight_norm(layer).state_dict())
    ['bias', 'weight']
    """
    return _remove(module, name, _WeightNorm, "remove_weight_norm", "g", "v")


def spectral_norm(
    module: _M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _M:
    r"""Divide a weight by an estimate of its largest singular value. Returns the module.

    .. math:: w = W / (u^\top W v)

    :param module: The layer, which is changed in place.
    :param name: The parameter's name.
    :param n_power_iterations: How many steps refine :math:`u` and :math:`v` in each training call.
    :param eps: The least length that a vector is divided by.
    :param dim: The dimension of the outputs. By default it is 0, or 1 in a transposed convolution.

    >>> list(tk.nn.utils.spectral_norm(tk.nn.Linear(3, 2)).state_dict())
    ['bias', 'weight_orig', 'weight_u', 'weight_v']
    """
    weight = _plain_weight(module, name, "spectral_norm")
    if n_power_iterations < 1:
        wanted = f"needs n_power_iterations of at least 1, got {n_power_iterations}"
        raise ArgumentValueError(wanted, "spectral_norm")
    dim = int(getattr(module, "transposed", False)) if dim is None else dim
    hook = _SpectralNorm(name, dim, n_power_iterations, eps)
    sizes = _rows(weight, dim).shape
    module.register_parameter(f"{name}_orig", weight)
    for suffix, size in zip("uv", sizes, strict=True):
        module.register_buffer(f"{name}_{suffix}", hook.unit(weight.new_empty(size).normal_()))
    # Models initialise `layer.weight` after this, which must reach the parameter.
    hook.install(module, weight.detach())
    return module


def remove_spectral_norm(module: _M, name: str = "weight") -> _M:
    """Undo :func:`nn.utils.spectral_norm`, and keep the divided weight.

    :param module: The layer, which is changed in place and returned.
    :param name: The parameter's name.

    >>> layer = tk.nn.utils.spectral_norm(tk.nn.Linear(3, 2))
    >>> list(tk.nn.utils.remove_spectral_norm(layer).state_dict())
    ['bias', 'weight']
    """
    return _remove(module, name, _SpectralNorm, "remove_spectral_norm", "orig", "u", "v")

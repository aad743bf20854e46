"""Teaches einops our tensors, whichever of the two is imported first, without importing it."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from tensorkit._api.build import FUNCTIONS
from tensorkit._core.tensor import Tensor

_BACKENDS = "einops._backends"
_ops: dict[str, Any] = FUNCTIONS[""]


class _Methods:
    """What einops asks of a library, where that differs from NumPy's methods."""

    framework_name = "tensorkit"

    def is_appropriate_type(self, tensor: object) -> bool:
        return isinstance(tensor, Tensor)

    def is_float_type(self, x: Tensor[Any]) -> bool:
        return x.is_floating_point()

    def from_numpy(self, x: object) -> Any:
        return _ops["from_numpy"](x)

    def to_numpy(self, x: Tensor[Any]) -> Any:
        return x.numpy(force=True)

    def arange(self, start: int, stop: int) -> Any:
        return _ops["arange"](start, stop)

    def transpose(self, x: Tensor[Any], axes: Sequence[int]) -> Tensor[Any]:
        return x.permute(axes)

    def reduce(self, x: Tensor[Any], operation: str, axes: Sequence[int]) -> Any:
        return _ops[{"min": "amin", "max": "amax"}.get(operation, operation)](x, axes)

    def add_axis(self, x: Tensor[Any], new_position: int) -> Tensor[Any]:
        return x.unsqueeze(new_position)

    def add_axes(self, x: Tensor[Any], n_axes: int, pos2len: dict[int, int]) -> Tensor[Any]:
        for position in sorted(pos2len):
            x = x.unsqueeze(position)
        return x.expand([pos2len.get(axis, -1) for axis in range(n_axes)])

    def tile(self, x: Tensor[Any], repeats: Sequence[int]) -> Tensor[Any]:
        return x.repeat(repeats)

    def stack_on_zeroth_dimension(self, tensors: list[Tensor[Any]]) -> Any:
        return _ops["stack"](tensors)

    def concat(self, tensors: list[Tensor[Any]], axis: int) -> Any:
        return _ops["cat"](tensors, axis)

    def einsum(self, pattern: str, *x: Tensor[Any]) -> Any:
        return _ops["einsum"](pattern, *x)


def _register(backends: ModuleType) -> None:
    """einops looks through the subclasses of its base class, which holds them only weakly."""
    base = backends.AbstractBackend
    vars(backends)["TensorkitBackend"] = type("TensorkitBackend", (_Methods, base), {})


class _Watcher:
    """A finder that lets the usual one load einops's backends, and then adds ours."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _BACKENDS else None
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                _register(module)

            vars(spec.loader)["exec_module"] = exec_module
        return spec


if _BACKENDS in sys.modules:
    _register(sys.modules[_BACKENDS])
else:
    sys.meta_path.insert(0, _Watcher())

"""`autocast` and `GradScaler` under `run`. They can only be disabled."""

from __future__ import annotations

from contextlib import ContextDecorator
from typing import Any, TypeVar

import tensorkit as tk
from tensorkit._errors import UnsupportedError, warn

_T = TypeVar("_T")


def _check_disabled(subject: str, device: object, enabled: object) -> None:
    if not enabled:
        return
    if str(device).startswith("cuda") and not tk.cuda.is_available():  # As PyTorch does.
        warn(f"{subject} is enabled for CUDA, which is not available, so it is disabled")
        return
    raise UnsupportedError(
        "cannot be enabled in tensorkit, where a dtype never changes unseen; pass enabled=False, "
        "and for half precision convert the model and its inputs with .bfloat16()",
        subject,
    )


class autocast(ContextDecorator):
    def __init__(
        self,
        device_type: str,
        dtype: object = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        # Programs choose full precision by asking for float32, which converts nothing.
        _check_disabled("autocast", device_type, enabled and dtype is not tk.float32)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        pass


def autocast_for(device_type: str) -> type[autocast]:
    """The older class for one device, whose first parameter is `enabled`."""

    class ForDevice(autocast):
        def __init__(
            self, enabled: bool = True, dtype: object = None, cache_enabled: bool = True
        ) -> None:
            super().__init__(device_type, dtype, enabled)

    return ForDevice


class GradScaler:
    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        _check_disabled("GradScaler", device, enabled)

    def scale(self, outputs: _T) -> _T:
        return outputs

    def unscale_(self, optimizer: object) -> None:
        pass

    def step(self, optimizer: Any, *args: object, **kwargs: object) -> object:
        return optimizer.step(*args, **kwargs)

    def update(self, new_scale: object = None) -> None:
        pass

    def get_scale(self) -> float:
        return 1.0

    def is_enabled(self) -> bool:
        return False

    def state_dict(self) -> dict[str, object]:
        return {}

    def load_state_dict(self, state_dict: object) -> None:
        pass


class CudaGradScaler(GradScaler):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cuda", *args, **kwargs)

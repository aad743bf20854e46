"""The names that exist only under `run`. docs/porting.md lists them."""

from __future__ import annotations

import argparse
import multiprocessing
import multiprocessing.connection
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from enum import Enum
from functools import partialmethod
from pathlib import Path
from typing import Any, Final, NoReturn

import numpy as np

import tensorkit as tk
from tensorkit._errors import OpError, UnsupportedError, explanation_of_missing
from tensorkit._porting.mixed_precision import CudaGradScaler, GradScaler, autocast, autocast_for


def _giving(value: object) -> Callable[..., object]:
    return lambda *args, **kwargs: value


def _unchanged(function: object = None, *args: object, **kwargs: object) -> object:
    """A decorator that does nothing, with or without parentheses."""
    return function if callable(function) else _unchanged


def _refusing(path: str) -> type:
    """A name that programs import whether or not they call it."""

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise UnsupportedError(explanation_of_missing(path))

    return type(path.rpartition(".")[2], (), {"__new__": refuse})


def _allow_plain_data() -> None:
    tk.serialization.add_safe_globals([argparse.Namespace, np.ndarray, type(Path())])


def _save(
    obj: Any,
    f: Any,
    pickle_module: object = None,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    _allow_plain_data()
    tk.save(obj, f)


def _load(f: Any, map_location: Any = None, pickle_module: object = None, **options: Any) -> object:
    _allow_plain_data()
    options.pop("encoding", None)
    return tk.load(f, map_location, **options)


def _set_default_dtype(d: object) -> None:
    if d is not tk.float32:
        raise UnsupportedError(explanation_of_missing("torch.set_default_dtype"))


def _current_accelerator(check_available: bool = False) -> tk.device | None:
    return tk.device("cuda") if tk.cuda.is_available() else None


def _spawn(
    fn: Callable[..., object],
    args: Sequence[object] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> None:
    """Run `fn(rank, *args)` in each of `nprocs` processes. The first to fail ends the others."""
    if not join:
        raise UnsupportedError("needs join=True; start Process objects yourself", "spawn")
    context: Any = multiprocessing.get_context(start_method)
    running = {}
    try:
        for rank in range(nprocs):
            process = context.Process(target=fn, args=(rank, *args), daemon=daemon)
            process.start()
            running[process.sentinel] = rank, process
        while running:
            rank, process = running.pop(multiprocessing.connection.wait([*running])[0])
            process.join()
            if process.exitcode:
                raise OpError(f"lost process {rank}, with exit code {process.exitcode}", "spawn")
    finally:
        for _, process in running.values():
            process.terminate()
            process.join()


class _AnyTensor(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, tk.Tensor)


class Variable(metaclass=_AnyTensor):
    def __new__(cls, data: Any, requires_grad: bool = False, volatile: bool = False) -> Any:
        return data.detach().requires_grad_(requires_grad)


class DataParallel(tk.nn.Module):
    """Calls its module on the whole batch, as PyTorch's does with one device."""

    def __init__(
        self,
        module: tk.nn.Module,
        device_ids: object = None,
        output_device: object = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        self.module = module

    def forward(self, *args: object, **kwargs: object) -> object:
        return self.module(*args, **kwargs)


class SDPBackend(Enum):
    ERROR, MATH, FLASH_ATTENTION, EFFICIENT_ATTENTION, CUDNN_ATTENTION, OVERRIDEABLE = range(-1, 5)


class _Version(str):
    """It compares as PyTorch's does, by its numbers, so that "2.13" comes after "2.4"."""

    def _compare(self, name: str, other: Any) -> Any:
        def numbers(version: Any) -> list[int]:
            parts = version.split(".") if isinstance(version, str) else version
            return [*[int(part) for part in parts if str(part).isdigit()], 0, 0, 0][:3]

        return getattr(numbers(self), name)(numbers(other))

    __lt__ = partialmethod(_compare, "__lt__")
    __le__ = partialmethod(_compare, "__le__")
    __gt__ = partialmethod(_compare, "__gt__")
    __ge__ = partialmethod(_compare, "__ge__")


_NOTHING, _FALSE = _giving(None), _giving(False)
_SWITCHES: dict[str, object] = {
    "__version__": _Version("2.13.0"),
    "version.cuda version.hip": None,
    "backends.cudnn.enabled backends.cudnn.allow_tf32 backends.mkldnn.enabled": True,
    "backends.cudnn.benchmark backends.cudnn.deterministic backends.cuda.matmul.allow_tf32": False,
    "backends.cudnn.fp32_precision backends.cudnn.conv.fp32_precision": "none",
    "backends.fp32_precision backends.cuda.matmul.fp32_precision": "none",
    "backends.cudnn.is_available backends.mkl.is_available backends.mkldnn.is_available": _FALSE,
    "backends.mps.is_available backends.mps.is_built backends.openmp.is_available": _FALSE,
    "backends.cuda.is_built": tk.cuda.is_available,
    "backends.cudnn.version backends.cuda.enable_flash_sdp backends.cuda.enable_math_sdp": _NOTHING,
    "backends.cuda.enable_mem_efficient_sdp backends.cuda.enable_cudnn_sdp": _NOTHING,
    "backends.mha.set_fastpath_enabled": _NOTHING,
    "backends.cudnn.flags backends.mkldnn.flags backends.cuda.sdp_kernel": _giving(nullcontext()),
    "nn.attention.sdpa_kernel": _giving(nullcontext()),
    "nn.attention.SDPBackend": SDPBackend,
    "nn.DataParallel nn.parallel.DataParallel": DataParallel,
    "set_flush_denormal": _FALSE,
    "set_float32_matmul_precision use_deterministic_algorithms set_num_interop_threads": _NOTHING,
    "get_float32_matmul_precision": _giving("highest"),
    "set_default_dtype": _set_default_dtype,
    "jit.script jit.trace jit.script_method jit.export jit.ignore jit.unused": _unchanged,
    "jit.is_scripting jit.is_tracing compiler.is_compiling": _FALSE,
    "jit.annotate": lambda the_type, the_value: the_value,
    "jit.Final": Final,
    "compiler.disable _dynamo.disable": _unchanged,
    "_dynamo.config.suppress_errors": False,
    "accelerator.is_available cuda.is_bf16_supported": lambda *_: tk.cuda.is_available(),
    "accelerator.device_count": tk.cuda.device_count,
    "accelerator.current_accelerator": _current_accelerator,
    "accelerator.current_device_index": tk.cuda.current_device,
    "accelerator.set_device_index": tk.cuda.set_device,
    "accelerator.synchronize": tk.cuda.synchronize,
    "mps.is_available xpu.is_available": _FALSE,
    "autocast amp.autocast": autocast,
    "cuda.amp.autocast": autocast_for("cuda"),
    "cpu.amp.autocast": autocast_for("cpu"),
    "GradScaler amp.GradScaler": GradScaler,
    "cuda.amp.GradScaler": CudaGradScaler,
    "is_autocast_enabled": _FALSE,
    "distributed.is_available distributed.is_initialized onnx.is_in_onnx_export": _FALSE,
    "multiprocessing.set_sharing_strategy": _NOTHING,
    "multiprocessing.spawn": _spawn,
    "autograd.Variable": Variable,
    "save": _save,
    "load": _load,
}
_REFUSED = """
    distributed.init_process_group distributed.destroy_process_group
    nn.parallel.DistributedDataParallel onnx.export
    utils.data.DistributedSampler utils.data.distributed.DistributedSampler
"""

SWITCHES = {f"torch.{path}": value for paths, value in _SWITCHES.items() for path in paths.split()}
STAND_INS = SWITCHES | {f"torch.{path}": _refusing(f"torch.{path}") for path in _REFUSED.split()}

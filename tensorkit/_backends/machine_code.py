"""Turns LLVM source into functions for this processor."""

from __future__ import annotations

import ctypes
import os
import platform
import threading
import weakref
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from llvmlite.binding import ExecutionEngine, ModuleRef, TargetMachine

# `fork` waits for this. A child forked while another thread is in LLVM could never enter it.
_in_llvm = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_in_llvm.acquire, after_in_parent=_in_llvm.release, after_in_child=_in_llvm.release
    )
# Freeing an engine enters LLVM too, so it is left to the next compilation.
_unused: list[ExecutionEngine] = []


@cache
def _host() -> tuple[str, str] | None:
    """LLVM's name for the processor and its features, if loops can be generated for it."""
    machine = platform.machine().lower()
    is_arm = machine in ("aarch64", "arm64")
    if os.name != "posix" or not (is_arm or machine in ("x86_64", "amd64")):
        return None
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # Some Arm systems do not say.
        return (llvm.get_host_cpu_name(), "") if is_arm else None
    if not is_arm and not all(map(features.get, ("avx2", "fma", "f16c"))):
        return None
    return llvm.get_host_cpu_name(), features.flatten()


@cache
def is_available() -> bool:
    with _in_llvm:
        return _host() is not None


def optimised(source: str, triple: str, cpu: str, features: str) -> tuple[ModuleRef, TargetMachine]:
    import llvmlite.binding as llvm

    target = llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=2, jit=True)
    module = llvm.parse_assembly(source, llvm.create_context())
    module.triple, module.data_layout = triple, str(target.target_data)
    # The loops are already vectors, so the usual pipeline would only add to the wait.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(target, llvm.PipelineTuningOptions(0)))
    return module, target


def _compiled(source: str, parameters: dict[str, tuple[type, ...]]) -> list[Callable[..., None]]:
    import llvmlite.binding as llvm

    host = _host()
    assert host is not None
    engine = llvm.create_mcjit_compiler(*optimised(source, llvm.get_process_triple(), *host))
    engine.finalize_object()
    functions: list[Callable[..., None]] = []
    for name, kinds in parameters.items():
        function = ctypes.CFUNCTYPE(None, *kinds)(engine.get_function_address(name))
        # The engine owns the machine code, so this keeps it for as long as the function lives.
        weakref.finalize(function, _unused.append, engine).atexit = False
        functions.append(function)
    return functions


def functions_of(source: str, **parameters: tuple[type, ...]) -> list[Callable[..., None]]:
    """The named functions, given the C types of their parameters. They release the GIL."""
    with _in_llvm:
        _unused.clear()
        return _compiled(source, parameters)

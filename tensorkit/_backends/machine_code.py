"""Turns LLVM source into functions for this processor."""

from __future__ import annotations

import ctypes
import os
import platform
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from llvmlite.binding import ModuleRef, TargetMachine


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


def is_available() -> bool:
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


def functions_of(source: str, **parameters: tuple[type, ...]) -> list[Callable[..., None]]:
    """The named functions, given the C types of their parameters. They release the GIL."""
    import llvmlite.binding as llvm

    host = _host()
    assert host is not None
    engine = llvm.create_mcjit_compiler(*optimised(source, llvm.get_process_triple(), *host))
    engine.finalize_object()
    functions: list[Callable[..., None]] = []
    for name, kinds in parameters.items():
        function = ctypes.CFUNCTYPE(None, *kinds)(engine.get_function_address(name))
        vars(function)["engine"] = engine  # It owns the machine code.
        functions.append(function)
    return functions

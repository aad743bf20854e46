"""Turns LLVM source into functions for this processor."""

from __future__ import annotations

import atexit
import ctypes
import mmap
import os
import platform
import threading
import weakref
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from tensorkit._backends import caches
from tensorkit._backends.interrupts import call_uninterrupted, call_with_lock
from tensorkit._codegen.expressions import Inexpressible

if TYPE_CHECKING:
    from llvmlite.binding import ContextRef, ExecutionEngine, ModuleRef, TargetMachine

_Result = TypeVar("_Result")

# `fork` waits for this. A child forked while another thread is in LLVM could never enter it.
_in_llvm = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_in_llvm.acquire, after_in_parent=_in_llvm.release, after_in_child=_in_llvm.release
    )
# Freeing an engine enters LLVM too, so it is left to the next compilation.
_unused: list[ExecutionEngine] = []
_alive: weakref.WeakSet[ExecutionEngine | ContextRef] = weakref.WeakSet()
# Why no more code can be made, once that is so.
_obstacle: str | None = None


def _using_llvm(function: Callable[[], _Result]) -> _Result:
    if _obstacle:
        raise Inexpressible(_obstacle)
    # llvmlite takes a lock of its own in Python code, which Ctrl-C could leave held.
    return call_uninterrupted(call_with_lock, _in_llvm, function)


class _AtLastExit:
    """Exit destroys LLVM's globals, so no thread may be inside it then or enter it later.

    Any `atexit` handler may run ops, or wait for a thread that does, and one that is registered by
    another is never called. So this acts when `atexit` drops its arguments, after them all.
    """

    def __del__(self) -> None:
        global _obstacle
        if not threading.main_thread().is_alive():  # A forked child may drop them as it starts.
            _obstacle = "the interpreter is exiting"
            _in_llvm.acquire()
            for resource in list(_alive):
                resource.detach()


atexit.register(id, _AtLastExit())


def _may_execute_new_code() -> bool:
    """Asks the system as LLVM will. LLVM ignores a refusal, and its code would then crash."""
    with mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE) as page:
        address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(page)))
        size, access = ctypes.c_size_t(len(page)), mmap.PROT_READ | mmap.PROT_EXEC
        return not ctypes.CDLL(None).mprotect(address, size, access)


def is_arm() -> bool:
    return platform.machine().lower() in ("aarch64", "arm64")


@cache
def _host() -> tuple[str, str] | None:
    """LLVM's name for the processor and its features, if loops can be generated for it."""
    if os.name != "posix" or not (is_arm() or platform.machine().lower() in ("x86_64", "amd64")):
        return None
    if not _may_execute_new_code():
        return None
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # Some Arm systems do not say.
        return (llvm.get_host_cpu_name(), "") if is_arm() else None
    if not is_arm() and not all(map(features.get, ("avx2", "fma", "f16c"))):
        return None
    return llvm.get_host_cpu_name(), features.flatten()


@cache
def _suits_host() -> bool:
    return _using_llvm(_host) is not None


def is_available() -> bool:
    return not _obstacle and _suits_host()


@cache
def register_bytes() -> int:
    """The width of the vectors that native kernels should be written in."""
    host = _using_llvm(_host)
    return 64 if host and "+avx512bw" in host[1] else 32


def optimise_module(
    source: str, triple: str, cpu: str, features: str
) -> tuple[ModuleRef, TargetMachine]:
    import llvmlite.binding as llvm

    target = llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=1, jit=True)
    context = llvm.create_context()
    _alive.add(context)
    module = llvm.parse_assembly(source, context)
    module.triple, module.data_layout = triple, str(target.target_data)
    # The loops are already vectors, so the usual pipeline would only add to the wait.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(target, llvm.PipelineTuningOptions(0)))
    return module, target


def _compile_source(
    source: str, parameters: dict[str, tuple[type, ...] | None]
) -> list[Callable[..., None]]:
    global _obstacle
    import llvmlite.binding as llvm

    _unused.clear()
    host = _host()
    if host is None or not _may_execute_new_code():  # A process can give up the right at any time.
        _obstacle = "this process cannot run new machine code"
        raise Inexpressible(_obstacle)
    engine = llvm.create_mcjit_compiler(*optimise_module(source, llvm.get_process_triple(), *host))
    _alive.add(engine)
    engine.finalize_object()
    functions: list[Callable[..., None]] = []
    for name, kinds in parameters.items():
        function = ctypes.CFUNCTYPE(None, *kinds or ())(engine.get_function_address(name))
        if kinds is None:
            function.argtypes = None  # type: ignore[assignment]  # It is how ctypes says "any".
        # The engine owns the machine code, so this keeps it for as long as the function lives.
        weakref.finalize(function, _unused.append, engine).atexit = False
        functions.append(function)
    return functions


def functions_of(source: str, **parameters: tuple[type, ...] | None) -> list[Callable[..., None]]:
    """The named functions, given their parameters' C types or None. They release the GIL."""
    return _using_llvm(lambda: _compile_source(source, parameters))


def _free_unused() -> None:
    if _unused and not _obstacle:
        _using_llvm(_unused.clear)


caches.register(_free_unused)

"""Turns LLVM source into functions for this processor."""

from __future__ import annotations

import atexit
import ctypes
import mmap
import os
import platform
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from tensorkit._backends import caches
from tensorkit._backends.cpu.object_cache import cached
from tensorkit._backends.interrupts import call_uninterrupted, call_with_lock
from tensorkit._codegen.expressions import Inexpressible

if TYPE_CHECKING:
    from llvmlite.binding import ContextRef, ExecutionEngine, ModuleRef, TargetMachine

_Result = TypeVar("_Result")
# A function of ctypes. Its machine code lasts as long as it does.
Function: TypeAlias = Callable[..., None]

# `fork` waits for this. A child forked while another thread is in LLVM could never enter it.
_in_llvm = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_in_llvm.acquire, after_in_parent=_in_llvm.release, after_in_child=_in_llvm.release
    )
# Freeing an engine enters LLVM too, so it is left to the next compilation.
_unused: list[ExecutionEngine] = []
_alive: weakref.WeakSet[ExecutionEngine | ContextRef | TargetMachine] = weakref.WeakSet()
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


def target_for(triple: str, cpu: str, features: str) -> TargetMachine:
    import llvmlite.binding as llvm

    target = llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=1, jit=True)
    _alive.add(target)
    return target


# One that has compiled before has its tables ready.
_compiler_for = cache(target_for)


def _parse(source: str, target: TargetMachine) -> ModuleRef:
    import llvmlite.binding as llvm

    context = llvm.create_context()
    _alive.add(context)
    module = llvm.parse_assembly(source, context)
    module.triple, module.data_layout = target.triple, str(target.target_data)
    return module


def optimise_module(source: str, target: TargetMachine) -> ModuleRef:
    import llvmlite.binding as llvm

    module = _parse(source, target)
    # The loops are already vectors, so the usual pipeline would only add to the wait.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(target, llvm.PipelineTuningOptions(0)))
    return module


def _compile_source(source: str, machine: tuple[str, str, str]) -> bytes:
    target = _compiler_for(*machine)
    return target.emit_object(optimise_module(source, target))


def _load(code: bytes, target: TargetMachine, callees: Sequence[Function]) -> ExecutionEngine:
    import llvmlite.binding as llvm

    from tensorkit._codegen.llvm.values import CALLEE

    names = list(map(CALLEE.format, range(len(callees))))
    declarations = _parse("".join([f"declare void @{name}()\n" for name in names]), target)
    engine = llvm.create_mcjit_compiler(declarations, target)
    _alive.add(engine)
    engine.remove_module(declarations)  # An engine must start with one, and would compile it.
    for name, callee in zip(names, callees, strict=True):
        engine.add_global_mapping(declarations.get_function(name), address_of_function(callee))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


def _make_functions(
    source: str, callees: Sequence[Function], parameters: dict[str, tuple[type, ...]]
) -> list[Function]:
    global _obstacle
    import llvmlite
    import llvmlite.binding as llvm

    _unused.clear()
    host = _host()
    if host is None or not _may_execute_new_code():  # A process can give up the right at any time.
        _obstacle = "this process cannot run new machine code"
        raise Inexpressible(_obstacle)
    machine = (llvm.get_process_triple(), *host)
    key = f"{llvmlite.__version__} {llvm.llvm_version_info} {machine}\n{source}"
    code = cached(key, partial(_compile_source, source, machine))
    engine = _load(code, target_for(*machine), callees)
    functions: list[Function] = []
    for name, kinds in parameters.items():
        function = ctypes.CFUNCTYPE(None, *kinds)(engine.get_function_address(name))
        vars(function)["callees"] = callees
        # The engine owns the machine code, so this keeps it for as long as the function lives.
        weakref.finalize(function, _unused.append, engine).atexit = False
        functions.append(function)
    return functions


def functions_of(
    source: str, callees: Sequence[Function] = (), /, **parameters: tuple[type, ...]
) -> list[Function]:
    """The named functions, given the C types with which Python may call them. They release the GIL.

    The source names its `callees` by their places, as `CALLEE` says. It must hold no address, since
    another process will run its code.
    """
    return _using_llvm(lambda: _make_functions(source, callees, parameters))


def address_of_function(function: Function) -> int:
    # `ctypes.cast` would tie it in a cycle with its result.
    return int.from_bytes(memoryview(function), sys.byteorder)  # type: ignore[arg-type]  # It is ctypes' function.


def _free_unused() -> None:
    if _unused and not _obstacle:
        _using_llvm(_unused.clear)


caches.register(_free_unused)

"""Makes the real CuPy run with no GPU, over a CUDA runtime whose kernels do nothing.

CuPy's own checks, dtypes, shapes and strides are all real, and every computed value is 0. This
must be imported before CuPy and cannot be undone, so it needs a process of its own.
"""

import ctypes
import os
import sys

from cupy_backends.cuda.api import driver, runtime

_LIBC, _PYTHON = ctypes.CDLL(None), ctypes.pythonapi
_LIBC.calloc.restype, _LIBC.calloc.argtypes = ctypes.c_void_p, [ctypes.c_size_t] * 2
_LIBC.free.argtypes = [ctypes.c_void_p]
_PYTHON.PyCapsule_GetName.restype = ctypes.c_char_p
_PYTHON.PyCapsule_GetName.argtypes = [ctypes.py_object]
_PYTHON.PyCapsule_SetPointer.argtypes = [ctypes.py_object, ctypes.c_void_p]

# By `cudaDeviceAttr`: the warp size, the multiprocessors and the compute capability of an H100.
_ATTRIBUTES = {10: 32, 16: 132, 75: 9, 76: 0}


def _copy(target, source, size, *_):
    ctypes.memmove(target, source, size)


# Any other function does nothing, and gives None or 0.
_FUNCTIONS = {
    "malloc": lambda size, *_: _LIBC.calloc(size, 1),
    "hostAlloc": lambda size, *_: _LIBC.calloc(size, 1),
    "free": lambda address, *_: _LIBC.free(address) and None,
    "memcpy": _copy,
    "memcpyAsync": _copy,
    "eventQuery": lambda *_: 0,
    "getDeviceCount": lambda *_: 1,
    "getDeviceProperties": lambda *_: {"warpSize": 32},
    "deviceGetAttribute": lambda which, *_: _ATTRIBUTES.get(which & 0xFFFF, 1024),
    "funcGetAttribute": lambda *_: 1024,
    "driverGetVersion": lambda *_: 13000,
    "runtimeGetVersion": lambda *_: 13000,
    "_getCUDAMajorVersion": lambda *_: 13,
}
_CALLBACKS = []


def _replace_functions(module):
    """Cython's modules call each other through these capsules, and read them when imported."""
    for name, capsule in module.__pyx_capi__.items():
        result, is_function, _ = _PYTHON.PyCapsule_GetName(capsule).decode().partition("(")
        is_object = result.startswith("PyObject")
        if (
            is_function
            and name != "get_build_version"
            and (is_object or "int" in result.split()[0])
        ):
            function = _FUNCTIONS.get(name, lambda *_, nothing=None if is_object else 0: nothing)
            returned = ctypes.py_object if is_object else ctypes.c_ssize_t
            _CALLBACKS.append(ctypes.CFUNCTYPE(returned, *[ctypes.c_ssize_t] * 3)(function))
            _PYTHON.PyCapsule_SetPointer(capsule, ctypes.cast(_CALLBACKS[-1], ctypes.c_void_p))
            setattr(module, name, function)


def install(compiles=False):
    """`compiles` has NVRTC compile CuPy's own kernels, which is slow."""
    assert "cupy" not in sys.modules
    os.environ["CUPY_ACCELERATORS"] = ""
    _replace_functions(runtime)
    _replace_functions(driver)
    import cupy

    cupy.cuda.set_allocator(None)  # A pool would hand back memory that is not zeroed.
    if not compiles:
        cupy.cuda.compiler._compile_module_with_cache = lambda *_, **__: cupy.cuda.Module()
    for name in ("sort", "argsort", "lexsort"):
        setattr(cupy.cuda.thrust, name, lambda *_, **__: None)
    # These libraries need a GPU, so a call that gets as far as one raises ImportError.
    for name in ("cublas", "cusolver"):
        sys.modules[f"cupy_backends.cuda.libs.{name}"] = None
    sys.modules["cupy.cuda.cufft"] = sys.modules["cupyx.scipy.linalg"] = None

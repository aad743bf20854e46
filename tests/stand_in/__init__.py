"""A strict stand-in for CuPy 14, on NumPy, so that the GPU code runs on every machine.

It shows that tensorkit uses only what CuPy offers, on the right device. It is not a GPU: rounding,
races and compilation go untested. It offers no more than tensorkit needs, so when an op needs more,
look it up in CuPy and add it here. `oracle/test_stand_in.py` compares it with the real one.
"""

import ctypes
import operator
import threading
from contextlib import contextmanager
from functools import cache, partial
from types import ModuleType, SimpleNamespace

import numpy as np

from tests.stand_in.formulas import FORMULAS
from tests.stand_in.streams import (
    DEFAULT_STREAMS,
    DEVICE_COUNT,
    Device,
    Stream,
    current_device,
    get_current_stream,
)

# Each with the keywords that CuPy's takes.
FUNCTIONS = {
    "argmax": "axis keepdims", "argmin": "axis keepdims", "argsort": "axis kind", "atleast_1d": "",
    "bincount": "", "broadcast_to": "", "concatenate": "axis", "empty_like": "dtype",
    "expand_dims": "axis", "lexsort": "", "may_share_memory": "", "moveaxis": "", "nonzero": "",
    "ones_like": "dtype", "sort": "axis", "svd": "compute_uv full_matrices",
    "take_along_axis": "axis", "where": "", "searchsorted": "side", "zeros_like": "dtype",
}  # fmt: skip
# CuPy's fail silently outside `cupyx.errstate(linalg="raise")`.
_FALLIBLE = ("cholesky", "inv", "solve")
FUNCTIONS |= dict.fromkeys((*_FALLIBLE, "count_nonzero", "det", "slogdet"), "")
FUNCTIONS |= dict.fromkeys(("eig", "eigh", "eigvals", "eigvalsh", "tril"), "") | {"qr": "mode"}
METHODS = {
    "all": "axis keepdims", "any": "axis keepdims", "argmax": "axis keepdims",
    "astype": "copy order", "copy": "order", "cumprod": "axis dtype", "cumsum": "axis dtype",
    "max": "axis keepdims", "min": "axis keepdims", "prod": "axis dtype keepdims",
    "reshape": "copy", "squeeze": "axis", "sum": "axis dtype keepdims", "swapaxes": "",
    "transpose": "", "view": "dtype",
}  # fmt: skip
UFUNCS = """
    absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_or
    bitwise_xor ceil conjugate copysign cos cosh divide equal exp exp2 expm1 floor floor_divide fmax
    fmin fmod frexp gcd greater greater_equal hypot invert isfinite isinf isnan lcm ldexp left_shift
    less less_equal log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not logical_or
    logical_xor maximum minimum multiply negative nextafter not_equal power remainder right_shift
    rint signbit sin sinh sqrt square subtract tan tanh trunc
"""
LACK_COMPLEX = ("logical_and", "logical_not", "logical_or", "logical_xor")
ATTRIBUTES = ("dtype", "itemsize", "ndim", "shape", "size", "strides", "T", "real", "imag")
SPECIAL = """
    digamma erf erfc erfcx erfinv gamma gammainc gammaincc gammaln i0 i0e i1 i1e j0 j1 log1p
    log_ndtr ndtr ndtri zeta
"""
FOURIER = "fftn ifftn irfftn rfftn"

# These launch no kernel, so they work from any current device.
_VIEWS = {
    "atleast_1d", "broadcast_to", "expand_dims", "moveaxis", "squeeze", "swapaxes",
    "transpose", "view", "real", "imag",
}  # fmt: skip
# CuPy's bfloat16 has gaps, so little beyond copying it is allowed.
_TAKES_BFLOAT16 = {*_VIEWS, "astype", "concatenate", "copy", "index", "nextafter", "reshape"}
# Whatever the layout of their operands, these give a contiguous result.
_ROW_MAJOR = {*UFUNCS.split(), *SPECIAL.split(), "all", "any", "max", "min", "prod", "sum", "where"}
_ATOMIC = {"add": "int32 uint64 float32 float64", "maximum": "uint64"}

_errors = threading.local()
# The device of each address that has been handed out.
_HOMES = {}


class Function:
    """A compiled kernel. CuPy adds an option that flushes subnormals, and keeps the result."""

    def __init__(self, options):
        options += ("-ftz=true",)
        self.flushes = "-ftz=true" in options


_KERNELS = {}
_compiler = SimpleNamespace(_compile_module_with_cache=lambda source, options: Function(options))


def _flushed(value):
    if not isinstance(value, np.ndarray | np.generic) or value.dtype != np.float32:
        return value
    return np.where(np.abs(value) < np.finfo("f").tiny, value * 0, value)


def _kernel(name, function):
    if (name,) not in _KERNELS:
        _KERNELS[name,] = _compiler._compile_module_with_cache(name, ())
    if not _KERNELS[name,].flushes or name not in (*_ROW_MAJOR, "nonzero"):
        return function
    return lambda *args, **kwargs: _flushed(function(*map(_flushed, args), **kwargs))


def _arrays_in(value):
    if isinstance(value, list | tuple):
        return [array for item in value for array in _arrays_in(item)]
    assert not isinstance(value, np.ndarray), "CuPy refuses a host array as an operand"
    return [value] if isinstance(value, ndarray) else []


def _unwrapped(value):
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrapped, value))
    return value._host if isinstance(value, ndarray) else value


def _wrapped(value, device, first):
    if isinstance(value, tuple):
        return tuple(_wrapped(item, device, first) for item in value)
    if not isinstance(value, np.ndarray | np.generic):
        return value
    is_view = isinstance(value, np.ndarray) and np.may_share_memory(value, first._host)
    if not is_view:
        return ndarray(value, device)
    return ndarray(value, device, first._memory, first if first.base is None else first.base)


def _launch(name, function, args, kwargs, keywords="", is_view=False):
    assert set(kwargs) <= set(keywords.split()), f"CuPy's {name} lacks one of {list(kwargs)}"
    arrays = _arrays_in([args, list(kwargs.values())])
    if is_view or name in _VIEWS:
        device = arrays[0].device.id
    else:
        device = current_device()
        assert all(a.device.id == device for a in arrays), f"{name} ran on the wrong device"
        stream, function = get_current_stream(), _kernel(name, function)
        stream.land_uploads()
        stream.is_busy = True
    if name not in _TAKES_BFLOAT16:
        assert all(a.dtype.name != "bfloat16" for a in arrays), f"{name} got bfloat16"
    assert name not in LACK_COMPLEX or all(a.dtype.kind != "c" for a in arrays), f"complex {name}"
    with np.errstate(all="ignore"):
        result = function(*_unwrapped(args), **{k: _unwrapped(v) for k, v in kwargs.items()})
    if name in _ROW_MAJOR and isinstance(result, np.ndarray):
        result = np.asarray(result, order="C")
    return _wrapped(result, device, arrays[0])


class UnownedMemory:
    """Also stands for CuPy's other kinds of memory."""

    is_managed = False

    def __init__(self, ptr, size, owner, device_id=-1):
        self.ptr, self.size, self._owner = ptr, size, owner
        self.device_id = _HOMES[ptr] if device_id < 0 else device_id


def _memory_pointer(mem, offset):
    return SimpleNamespace(mem=mem, ptr=mem.ptr + offset)


def _at_address(shape, dtype, memptr, strides):
    """CuPy's constructor of arrays."""
    layout = {"shape": shape, "strides": strides, "typestr": f"|V{dtype.itemsize}", "version": 3}
    source = SimpleNamespace(__array_interface__=layout | {"data": (memptr.ptr, False)})
    return ndarray(np.asarray(source).view(dtype), memptr.mem.device_id, memptr.mem)


def words_of(capsule):
    """A DLPack capsule's flags, or None in the old form, and its type of device."""
    call = partial(ctypes.PYFUNCTYPE, ctypes.c_void_p, ctypes.py_object)
    name = call()(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    start = call(ctypes.c_void_p)(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    if ctypes.string_at(name) == b"dltensor":
        return None, ctypes.c_int32.from_address(start + 8)
    return ctypes.c_uint64.from_address(start + 24), ctypes.c_int32.from_address(start + 40)


class ndarray:
    __slots__ = ("__weakref__", "_host", "_memory", "base", "device")

    def __init__(self, host, device, memory=None, base=None):
        assert host.dtype.name != "complex32" and host.dtype.fields is None, "not a CuPy dtype"
        self._host, self.device = np.asarray(host), Device(device)
        if memory is None:
            low, high = np.lib.array_utils.byte_bounds(self._host)
            memory = UnownedMemory(low, high - low, None, device)
        self._memory, self.base = memory, base

    def __getattr__(self, name):
        if name in ATTRIBUTES:
            value = getattr(self._host, name)
            return _wrapped(value, self.device.id, self)
        if name not in METHODS:
            raise AttributeError(name)
        method = getattr(np.ndarray, name)
        return lambda *args, **kwargs: _launch(name, method, (self, *args), kwargs, METHODS[name])

    @property
    def flags(self):
        flags = self._host.flags
        return SimpleNamespace(c_contiguous=flags.c_contiguous, f_contiguous=flags.f_contiguous)

    @property
    def data(self):
        return SimpleNamespace(ptr=self._host.__array_interface__["data"][0], mem=self._memory)

    @property
    def __cuda_array_interface__(self):
        _HOMES[self.data.ptr] = self.device.id
        return self._host.__array_interface__ | {"version": 3, "stream": get_current_stream().ptr}

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        assert dl_device is None, "tensorkit leaves no move to CuPy"
        if copy:
            raise BufferError("CuPy copies only to the CPU")
        _HOMES[self.data.ptr] = self.device.id
        get_current_stream(self.device.id).land_uploads()
        capsule = self._host.__dlpack__(max_version=max_version)
        words_of(capsule)[1].value = self.__dlpack_device__()[0]
        return capsule

    def __dlpack_device__(self):
        return (13, 0) if self._memory.is_managed else (2, self.device.id)

    def __deepcopy__(self, memo):
        return self.copy()

    def get(self):
        own, used = get_current_stream(self.device.id), get_current_stream()
        assert own is used or {own, used} <= {*DEFAULT_STREAMS}, "it uses another device's stream"
        own.synchronize()
        return self._host.copy()

    def __array__(self, dtype=None, copy=None):
        raise TypeError("CuPy does not convert to NumPy implicitly")

    def __array_ufunc__(self, ufunc, method, *inputs, out=None, **kwargs):
        name = ufunc.__name__
        if method == "at":
            assert isinstance(inputs[1], ndarray), "NumPy hands CuPy only one index array"
            return _at(ufunc, *inputs)
        assert method == "__call__" and name in UFUNCS.split(), f"{name}.{method} is not offered"
        result = _launch(name, FORMULAS.get(name, ufunc), inputs, kwargs)
        if out is None:
            return result
        (target,) = _arrays_in(out)
        assert np.can_cast(result.dtype, target.dtype, "same_kind")
        for array in _arrays_in(inputs):
            same = (array.data.ptr, array.strides) == (target.data.ptr, target.strides)
            assert same or not np.shares_memory(array._host, target._host), "operands would race"
        target[...] = result
        return target

    def __array_function__(self, function, types, args, kwargs):
        name = function.__name__
        assert name in FUNCTIONS, f"{name} is not offered"
        if name == "may_share_memory":  # Two imports of one array count as apart.
            return args[0]._memory is args[1]._memory and function(*_unwrapped(args))
        assert name not in _FALLIBLE or getattr(_errors, "raises", False), f"{name} is unchecked"
        assert name != "solve" or args[0].shape[:-1] == args[1].shape[:-1], "solve cannot broadcast"
        function = _writable_broadcast if name == "broadcast_to" else FORMULAS.get(name, function)
        return _launch(name, function, args, kwargs, FUNCTIONS[name])

    def __getitem__(self, index):
        is_view = not _arrays_in(index)
        for step in np.index_exp[index]:
            parts = (step.start, step.stop, step.step) if isinstance(step, slice) else ()
            assert all(abs(part or 0) < 2**63 for part in parts), "CuPy's slices overflow"
        if is_view and not any(step is ... for step in np.index_exp[index]):
            index = (*np.index_exp[index], ...)  # Even one element is a view.
        return _launch("index", operator.getitem, (self, index), {}, is_view=is_view)

    def __setitem__(self, index, value):
        is_memset = _arrays_in(index) or self[index].flags.c_contiguous
        if is_memset and not _arrays_in(value) and value == 0:
            value = type(value)(0)  # It loses its sign.
        _launch("index", operator.setitem, (self, index, value), {})
        if _arrays_in(index):
            written = self._host[_unwrapped(index)]
            meant = np.broadcast_to(_unwrapped(value), written.shape).astype(self.dtype)
            assert written.tobytes() == meant.tobytes(), "writes to one place would race"

    def __matmul__(self, other):
        return _launch("matmul", np.matmul, (self, other), {})

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())


def _at(ufunc, target, indices, values):
    assert target.dtype.name in _ATOMIC[ufunc.__name__].split(), "CuPy's `at` lacks this dtype"

    def atomically(target, indices, values):  # The hardware flushes, however it was compiled.
        ufunc.at(target, indices, _flushed(values))
        target[indices] = _flushed(target[indices])

    _launch("at", atomically, (target, indices, values), {})


def _writable_broadcast(array, shape):
    view = np.broadcast_to(array, shape)
    view.flags.writeable = True
    return view


def _add_operators():
    for name, ufunc in {
        "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide,
        "floordiv": np.floor_divide, "pow": np.power, "and": np.bitwise_and, "or": np.bitwise_or,
        "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater,
        "ge": np.greater_equal, "neg": np.negative, "invert": np.invert,
    }.items():  # fmt: skip
        setattr(ndarray, f"__{name}__", lambda *operands, f=ufunc: f(*operands))
        setattr(ndarray, f"__r{name}__", lambda a, b, f=ufunc: f(b, a))
        setattr(ndarray, f"__i{name}__", lambda a, b, f=ufunc: f(a, b, out=a))


_add_operators()


def _special(name):
    def function(*operands):
        import scipy.special

        def kernel(*values):
            if name == "log1p":
                return np.log(1 + values[0])
            result = getattr(scipy.special, name)(*values)
            if name.startswith("gammainc"):  # These miss a NaN beside a 0.
                return np.where(np.isnan(values[0]) & (values[1] == 0), 0, result)
            return result

        return _launch(name, kernel, operands, {})

    return function


def _fourier(name):
    def function(x, s, axes, norm):
        import scipy.fft

        assert x.size and axes, "CuPy refuses an empty batch, and returns its input for no axes"
        is_copied = (len(axes) == 1 and x._host.base is not None) or not x.flags.c_contiguous
        if name == "rfftn" and not is_copied:
            assert x.data.ptr % (2 * x.itemsize) == 0, "cuFFT needs it aligned as complex"
        return _launch(name, getattr(scipy.fft, name), (x, s, axes, norm), {})

    return function


def _lu_factor(a, check_finite):
    import scipy.linalg

    assert a.ndim == 2 and a.size and not check_finite, "CuPy's takes one matrix"
    return _launch("lu_factor", partial(scipy.linalg.lu_factor, check_finite=False), (a,), {})


def _solve_triangular(a, b, lower, unit_diagonal):
    import scipy.linalg

    def kernel(a, b):  # As cuBLAS does, and LAPACK does not, it divides by a zero.
        trsm = partial(
            scipy.linalg.get_blas_funcs("trsm", (a,)), 1, lower=lower, diag=unit_diagonal
        )
        return trsm(a, b) if a.ndim == 2 else np.stack(list(map(trsm, a, b)))

    assert b.size and a.shape[:-1] == b.shape[:-1], "CuPy's cannot broadcast"
    return _launch("solve_triangular", kernel, (a, b), {})


def _as_strided(x, shape, strides):
    raw = np.lib.stride_tricks.as_strided(x._host.view(f"V{x.itemsize}"), shape, strides)
    return ndarray(raw.view(x.dtype), x.device.id, x._memory)


def _array(source, blocking=False):
    """A copy on the current device, queued on that device's stream alone."""
    stream = get_current_stream()
    if isinstance(source, ndarray):
        assert source._host.flags.forc, "CuPy cannot copy a strided array between devices"
        assert not get_current_stream(source.device.id).is_busy, "the source is not ready"
        stream.is_busy = True
        stream.uploads.append((host := np.zeros_like(source._host), source._host))
        return ndarray(host, current_device())
    result = ndarray(np.array(source), current_device())
    if source.ndim == 0:
        result[...] = source[()]
    owner = source
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, PinnedMemoryPointer) and source.ndim and source.flags.forc:
        stream.uploads.append((result._host, source))
    if blocking:
        stream.synchronize()
    return result


def _from_dlpack(source):
    """It ignores a mark of read-only, misstates the size, and looks up managed memory's GPU."""
    kind, device = source.__dlpack_device__()
    assert kind in (2, 13)
    options = {"stream": get_current_stream(device).ptr}
    try:
        capsule = source.__dlpack__(**options, max_version=(1, 0), copy=None)
    except TypeError:
        capsule = source.__dlpack__(**options)
    words_of(capsule)[1].value = 1
    host = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))
    address = host.__array_interface__["data"][0]
    memory = UnownedMemory(address, 0, host, -1 if kind == 13 else device)
    memory.is_managed = kind == 13
    return _at_address(host.shape, host.dtype, _memory_pointer(memory, 0), host.strides)


def _asarray(source):
    """It ignores a mark of read-only, and copies what is on another device."""
    interface = source.__cuda_array_interface__
    address = interface["data"][0]
    pointer = _memory_pointer(UnownedMemory(address, 0, source), 0)
    dtype = np.dtype(interface["typestr"])
    array = _at_address(interface["shape"], dtype, pointer, interface["strides"])
    return array if array.device.id == current_device() else _array(array)


class PinnedMemoryPointer(bytearray):
    pass


def _empty_pinned(shape, dtype):
    memory = PinnedMemoryPointer(np.empty(shape, dtype).nbytes)
    return np.ndarray(shape, dtype, buffer=memory)


@contextmanager
def _errstate(*, linalg):
    _errors.raises = linalg == "raise"
    try:
        yield
    finally:
        _errors.raises = False


@cache
def modules(device_count=lambda: DEVICE_COUNT):
    """What to put in `sys.modules`. Each `device_count` gives another installation."""
    names = ("cupy", "cupyx", "cupyx.scipy", "cupyx.scipy.special", "cuda.pathfinder")
    cupy, cupyx, scipy, special, pathfinder = made = [ModuleType(name) for name in names]
    pathfinder.load_nvidia_dynamic_lib = lambda libname: None
    pathfinder.find_nvidia_header_directory = lambda libname: "include"
    runtime = SimpleNamespace(getDevice=current_device, getDeviceCount=device_count)
    cupy.cuda = SimpleNamespace(
        Device=Device, Function=Function, MemoryPointer=_memory_pointer, Stream=Stream,
        UnownedMemory=UnownedMemory, compiler=_compiler, get_current_stream=get_current_stream,
        nvrtc=SimpleNamespace(getSupportedArchs=lambda: (75, 80, 90)), runtime=runtime,
    )  # fmt: skip
    pool = SimpleNamespace(free_all_blocks=lambda: None)
    cupy.get_default_memory_pool = cupy.get_default_pinned_memory_pool = lambda: pool
    cupy.fft = SimpleNamespace(config=SimpleNamespace(get_plan_cache=dict))
    cupy.ndarray, cupy.array, cupy.asarray = _at_address, _array, _asarray
    cupy.empty = lambda shape, dtype: ndarray(np.empty(shape, dtype), current_device())
    cupy.arange = lambda stop, dtype: ndarray(np.arange(stop, dtype=dtype), current_device())
    cupy.lib = SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=_as_strided))
    cupy.from_dlpack = _from_dlpack
    cupyx.errstate = _errstate
    cupyx.empty_pinned = _empty_pinned
    cupy.add = SimpleNamespace(at=partial(_at, np.add))
    cupy.asnumpy = ndarray.get
    cupyx.scipy, scipy.special = scipy, special
    vars(special).update({name: _special(name) for name in SPECIAL.split()})
    scipy.fft = ModuleType("cupyx.scipy.fft")
    vars(scipy.fft).update({name: _fourier(name) for name in FOURIER.split()})
    scipy.linalg = ModuleType("cupyx.scipy.linalg")
    scipy.linalg.lu_factor, scipy.linalg.solve_triangular = _lu_factor, _solve_triangular
    return dict(zip(names, made, strict=True)) | {x.__name__: x for x in (scipy.fft, scipy.linalg)}

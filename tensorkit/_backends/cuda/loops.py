"""Compiles programs for the current GPU, and launches them on its current stream."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tensorkit._backends import caches
from tensorkit._backends.arrays import Array, storage_of
from tensorkit._backends.cuda import runtime as cuda
from tensorkit._codegen.cuda.loops import Variant, cuda_source, geometry_of, vector_width
from tensorkit._codegen.nests import Machine, Nest
from tensorkit._codegen.planning import Launch
from tensorkit._codegen.programs import Program
from tensorkit._errors import DeviceError

if TYPE_CHECKING:
    from cupy import RawKernel

GPU_MACHINE = Machine(
    short_reduced=1,
    short_kept=8,
    long_lane=1 << 16,
    stretch=lambda nest, is_across: 128 if is_across else 1 << 14,
    gathers_partials=True,
    scans=False,
)


def cubin_of(program: Program, variant: Variant, architecture: str) -> bytes:
    """Machine code for an architecture such as "90". It needs no GPU."""
    from cupy.cuda import nvrtc

    # Products and sums round apart, as they do on the CPU.
    options = ("--fmad=false", "--std=c++17", "-default-device", f"-arch=sm_{architecture}")
    handle = nvrtc.createProgram(cuda_source(program, variant), "kernel.cu", (), ())
    try:
        nvrtc.compileProgram(handle, options)
        return nvrtc.getCUBIN(handle) + b"\0"  # CuPy drops the last byte, as if it were text.
    except RuntimeError as error:
        reason = nvrtc.getProgramLog(handle) or error
        raise DeviceError(
            f"could not compile a CUDA kernel ({reason}); set TENSORKIT_JIT=0"
        ) from None
    finally:
        nvrtc.destroyProgram(handle)


@lru_cache(maxsize=256)
def kernel_of(program: Program, variant: Variant, index: int) -> RawKernel:
    import cupy

    # Given source text, CuPy would add options of its own.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.cubin")
        path.write_bytes(cubin_of(program, variant, cupy.cuda.Device(index).compute_capability))
        return cupy.RawModule(path=str(path)).get_function("kernel")


caches.register(kernel_of.cache_clear)


def in_pieces(nest: Nest, program: Program) -> Nest:
    """Gives a block a square of elements if some array is laid out along the rows."""
    return nest.cut(lanes=32) if not program.reduces and nest.is_crossed else nest


def prepare_launch(launch: Launch) -> Callable[..., object]:
    """A function of arrays of the strides that the kernel was planned for, and then its scalars."""
    program, nest = launch.program, in_pieces(launch.nest, launch.program)
    widest, kinds = vector_width(program, nest), [storage_of(x).type for x in program.parameters]
    units = [
        (n, x.dtype.itemsize * widest) for n, x in enumerate(program.arrays) if x.lanes == "unit"
    ]
    launches: dict[int, tuple[RawKernel, tuple[int], tuple[int], list[np.int64]]] = {}

    def run(*arguments: Array) -> None:
        arrays, scalars = arguments[: len(program.arrays)], arguments[len(program.arrays) :]
        is_aligned = not any(cuda.address_of(arrays[n]) % size for n, size in units)
        width = widest if is_aligned else 1
        if width not in launches:
            variant, blocks, threads, sizes = geometry_of(program, nest, width)
            kernel = kernel_of(program, variant, cuda.index_of(arrays[0]))
            launches[width] = kernel, (blocks,), (threads,), list(map(np.int64, sizes))
        kernel, grid, block, numbers = launches[width]
        values = [kind(scalar) for kind, scalar in zip(kinds, scalars, strict=True)]
        kernel(grid, block, (*arrays, *values, *numbers))

    return run

"""Native kernels: loops that are written out by hand, for what expressions over arrays cannot say.

`_codegen/llvm/writer.py` is their language. One is compiled on first use for the dtypes and ranks
of its arrays and for its keyword arguments, and then serves every shape and stride. Each has a
NumPy twin, for where `can_run` is false. Choose between the two by dtype, shape and strides alone,
so that equal calls give equal bits.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tensorkit._backends import caches, generated
from tensorkit._backends.arrays import Array, dtype_of, native_follower
from tensorkit._backends.cpu.entry import Start, starter_of
from tensorkit._backends.cpu.machine_code import (
    Function,
    functions_of,
    is_available,
    register_bytes,
)
from tensorkit._backends.cpu.relay import SHARE, team_for
from tensorkit._codegen.expressions import Expr, Term, constant
from tensorkit._codegen.llvm.stores import written_through
from tensorkit._dtypes import classes as d

if TYPE_CHECKING:
    from tensorkit._codegen.llvm.pointers import Pointer
    from tensorkit._codegen.llvm.writer import Writer

_FORMATS = {np.ndarray: "Q", int: "q", float: "d", type(None): "Q"}


def can_run(*arrays: Array | None) -> bool:
    """Whether native kernels can take these. It does not ask whether they know the dtype."""
    for array in arrays:
        if array is not None and not (array.__class__ is np.ndarray and array.flags.aligned):
            return False
    return generated.is_enabled and is_available()


class _Code(NamedTuple):
    function: Function
    formats: str
    start: Start
    has_status: bool
    # For each array, whether it may write to it.
    written: tuple[bool, ...]


@cache
def _places_of_arrays(kinds: tuple[type, ...]) -> tuple[int, ...]:
    return tuple([place for place, kind in enumerate(kinds) if kind is np.ndarray])


class _Routine(NamedTuple):
    function: Function
    written: tuple[bool, ...]


class NativeKernel:
    """Declare one with `@NativeKernel` on a function of a `Writer` and the call's arguments.

    An array arrives there as a `Strided`, an int or a float as an `Expr` of 64 bits, and None and
    keyword arguments as they are.
    """

    def __init__(self, write: Callable[..., None]) -> None:
        self.write = write
        self.compiled: dict[tuple[object, ...], _Code] = {}
        caches.register(self.compiled.clear)

    def __call__(self, nanoseconds: float, /, *arguments: Any, **options: Hashable) -> int | None:
        """Run it, given a guess at its time on one core. The result is what it refused, if any."""
        threads = int(nanoseconds // SHARE)
        if (follower := native_follower.get()) is not None:
            follower.kernel(partial(self._code_for, options), arguments, threads)
            return None
        status = self._code_for(options, arguments).start(team_for(threads), *arguments)
        return None if status is None else _outcome(*status)

    def _code_for(self, options: dict[str, Hashable], arguments: tuple[Any, ...]) -> _Code:
        kinds = tuple(map(type, arguments))
        key = [register_bytes(), kinds, *options.items()]
        for place in _places_of_arrays(kinds):
            key += arguments[place].dtype, arguments[place].ndim
        code = self.compiled.get(tuple(key))
        if code is None:
            code = self.compiled[tuple(key)] = self._compile(arguments, options)
        return code

    def source(self, k: Writer, arguments: tuple[Any, ...], options: dict[str, Hashable]) -> str:
        from tensorkit._codegen.llvm.pointers import Pointer, Strided

        values: list[object] = []
        for place, argument in enumerate(arguments):
            if type(argument) is np.ndarray:
                dtype, cell = dtype_of(argument.dtype), k.function.offset("%arguments", 8 * place)
                assert dtype is not None and not dtype.is_complex, argument.dtype
                values.append(
                    Strided(k.scope, k.function.let(f"load ptr, ptr {cell}"), dtype, argument.ndim)
                )
            else:
                cells = Pointer(
                    k.scope, "%arguments", d.float64 if type(argument) is float else d.int64
                )
                values.append(None if argument is None else cells[place])
        k.arrays = [x.address for x in values if isinstance(x, Strided)]
        self.write(k, *values, **options)
        return k.text("void @kernel(ptr %status, ptr %arguments, ptr %team, i64 %member)")

    def _compile(self, arguments: tuple[Any, ...], options: dict[str, Hashable]) -> _Code:
        from tensorkit._codegen.llvm.writer import Writer

        # A probe ends here too, so its plan calls the whole kernel.
        formats = "".join([_FORMATS[type(x)] for x in arguments])
        k = Writer(register_bytes())
        (function,) = functions_of(self.source(k, arguments, options), k.callees, kernel=())
        written = written_through(k.function.lines, k.arrays)
        return _Code(function, formats, starter_of(function, formats), k.has_status, written)


def _outcome(status: int, value: int) -> int:
    from tensorkit._codegen.llvm.writer import OUT_OF_MEMORY

    if status == OUT_OF_MEMORY:
        raise MemoryError("a kernel found no room for its scratch")
    return value


class Subroutine:
    """Code that kernels share, and that is compiled only once. Declare it as a kernel is declared.

    It takes pointers and scalars, where a Python number is an int64. It gives no result.
    """

    def __init__(self, write: Callable[..., None]) -> None:
        self.write = write
        self.compiled: dict[tuple[object, ...], _Routine] = {}
        caches.register(self.compiled.clear)

    def __call__(self, k: Writer, /, *arguments: Pointer | Term, **options: Hashable) -> None:
        values = [constant(x, d.int64) if isinstance(x, int | float) else x for x in arguments]
        kinds = [(isinstance(x, Expr), x.dtype) for x in values]
        code = self.compiled.get(key := (k.register_bytes, *kinds, *options.items()))
        if code is None:
            code = self.compiled[key] = self._compile(k, kinds, options)
        k.call(code.function, values, code.written)

    def _compile(
        self, caller: Writer, kinds: list[tuple[bool, d.DType]], options: dict[str, Hashable]
    ) -> _Routine:
        from tensorkit._codegen.llvm.pointers import Pointer
        from tensorkit._codegen.llvm.values import type_of

        k, parameters = type(caller)(caller.register_bytes), []
        values: list[object] = []
        for place, (is_scalar, dtype) in enumerate(kinds):
            name = f"%a{place}"
            values.append(k.scope.held(name, dtype) if is_scalar else Pointer(k.scope, name, dtype))
            parameters.append(f"{type_of(dtype) if is_scalar else 'ptr'} {name}")
        self.write(k, *values, **options)
        source = k.text(f"void @routine({', '.join(parameters)})")
        (function,) = functions_of(source, k.callees, routine=())
        pointers = [x.address if isinstance(x, Pointer) else "" for x in values]
        return _Routine(function, written_through(k.function.lines, pointers))

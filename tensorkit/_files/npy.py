"""NumPy's formats: `.npy`, and `.npz`, which is a zip of those. Nothing here unpickles."""

from __future__ import annotations

import io
import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from tokenize import TokenError
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorkit._backends.arrays import Array, dtype_of, storage_of
from tensorkit._backends.layout import row_major
from tensorkit._dtypes import classes as d
from tensorkit._errors import ArgumentValueError, DTypeError, FileError
from tensorkit._files import archive
from tensorkit._files.loader import Loader, Unloadable
from tensorkit._files.source import Source

if TYPE_CHECKING:
    from tensorkit._files.atomic import Writer

_LONGEST_HEADER = 10_012  # NumPy's own limit, with what precedes it.
# How an archive says that it was saved from one tensor, and not from a dict.
_LONE_NAME = "arr_0"
_LONE_COMMENT = b"tensorkit: one tensor"


def bytes_of(array: Array) -> memoryview:
    """The elements of a host array in row-major order."""
    return row_major(array).reshape(-1).view(np.uint8).data


def _member(name: str, array: Array, suffix: str) -> archive.Member:
    if array.dtype.type.__module__ != "numpy":
        is_complex = dtype_of(array.dtype) is d.complex32
        cure = "use a name such as x.pt" if is_complex else "use .safetensors"
        raise DTypeError(f"cannot store {array.dtype} in a {suffix} file; {cure}")
    header, facts = io.BytesIO(), np.lib.format.header_data_from_array_1_0(array)
    np.lib.format.write_array_header_1_0(header, facts)

    def parts() -> Iterator[bytes | memoryview]:
        yield header.getvalue()
        yield bytes_of(array.T if facts["fortran_order"] else array)

    return archive.Member(f"{name}.npy", header.tell() + array.nbytes, parts())


def npy_writer(array: Array | Mapping[str, Array]) -> Writer:
    if isinstance(array, Mapping):
        raise ArgumentValueError("can put only one tensor in a .npy file; use .safetensors or .npz")
    member = _member(_LONE_NAME, array, ".npy")
    return lambda file: file.writelines(member.parts)


def npz_writer(arrays: Array | Mapping[str, Array]) -> Writer:
    named = arrays if isinstance(arrays, Mapping) else {_LONE_NAME: arrays}
    for name in named:
        stored = zipfile.ZipInfo(name).filename.encode(errors="replace")
        if stored.decode() != name or len(stored) > 65_000:
            raise ArgumentValueError(f"cannot use the name {name[:100]!r} in a .npz file")
    members = [_member(name, array, ".npz") for name, array in named.items()]
    return lambda file: archive.write(file, members, b"" if named is arrays else _LONE_COMMENT)


def _promise(
    start: bytes,
    size: int,
    label: str,
    memory: Callable[[int, int, int], Array],
    source: Source,
    loader: Loader,
) -> tuple[object, int]:
    """The tensor in `size` bytes that begin with `start`, and where it ends among them."""
    file = io.BytesIO(start)
    try:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, is_fortran, storage = np.lib.format.read_array_header_1_0(file)
        else:
            shape, is_fortran, storage = np.lib.format.read_array_header_2_0(file)
    except (ValueError, SyntaxError, TokenError, TypeError, IndexError, RecursionError) as error:
        raise FileError(f"cannot read the header of {label}: {error}") from None
    if any(length < 0 or isinstance(length, bool) for length in shape):
        raise FileError(f"cannot read the header of {label}: {shape} is not a shape")
    dtype = dtype_of(storage)
    if dtype is None:
        cure = "it never unpickles" if storage.hasobject else "read that with np.load"
        return Unloadable(f"has no dtype for the {storage} in {label}; {cure}"), size
    offset, count = file.tell(), math.prod(shape) * storage.itemsize
    if count > size - offset:
        raise FileError(
            f"found {label} cut short: shape {shape} needs {count} bytes, and it has "
            f"{size - offset}"
        )

    def read() -> Array:
        flat = memory(offset, count, storage.alignment).view(storage)
        if not storage.isnative:
            flat.byteswap(inplace=True)
        flat = np.require(flat.view(storage_of(dtype)), requirements="A")
        return flat.reshape(shape, order="F" if is_fortran else "C")

    return loader.promise_array(read, source), offset + count


def read_npy(source: Source, loader: Loader) -> object:
    start = source.read(_LONGEST_HEADER)
    tensor, end = _promise(start, source.size, source.name, source.memory, source, loader)
    loader.callback(source.leave_at, end)
    return tensor


def read_npz(zipped: archive.Archive, loader: Loader) -> object:
    def promise(name: str) -> object:
        def memory(offset: int, count: int, alignment: int) -> Array:
            return zipped.memory(name, alignment)[offset : offset + count]

        start, label = zipped.start_of(name, _LONGEST_HEADER), f"{name!r} in {zipped.source.name}"
        return _promise(start, zipped.size_of(name), label, memory, zipped.source, loader)[0]

    named: dict[str, Any] = {name.removesuffix(".npy"): promise(name) for name in zipped.members}
    is_lone = list(named) == [_LONE_NAME] and all(
        info.comment == _LONE_COMMENT for info in zipped.members.values()
    )
    return named[_LONE_NAME] if is_lone else named

"""Reads and writes host arrays as `.npy` and safetensors files. Nothing here unpickles."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from tokenize import TokenError
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from tensorkit._backends.arrays import Array, dtype_of, storage_of
from tensorkit._backends.layout import row_major
from tensorkit._dtypes import classes as d
from tensorkit._errors import ArgumentValueError, DTypeError, FileError

if TYPE_CHECKING:
    from pathlib import Path

_SAFETENSORS_CODES: dict[str, d.DType] = {
    "BOOL": d.bool_, "U8": d.uint8, "I8": d.int8, "I16": d.int16, "I32": d.int32, "I64": d.int64,
    "F16": d.float16, "BF16": d.bfloat16, "F32": d.float32, "F64": d.float64, "C64": d.complex64,
}  # fmt: skip
# How a safetensors file says that it was saved from one tensor, and not from a dict.
_LONE_NAME = "tensor"
_LONE_METADATA = {"tensorkit": "one tensor"}


def write_npy(array: Array, path: Path) -> None:
    if (dtype := dtype_of(array.dtype)) in (d.bfloat16, d.complex32):
        cure = "use .safetensors" if dtype is d.bfloat16 else "call .cfloat() first"
        raise DTypeError(f"cannot store {array.dtype} in a .npy file; {cure}")
    with path.open("wb") as file:
        np.lib.format.write_array(file, array, allow_pickle=False)


def write_safetensors(arrays: Array | Mapping[str, Array], path: Path) -> None:
    import safetensors.numpy

    named = arrays if isinstance(arrays, Mapping) else {_LONE_NAME: arrays}
    for name, array in named.items():
        if (dtype := dtype_of(array.dtype)) not in _SAFETENSORS_CODES.values():
            cure = "use .npy" if dtype is d.complex128 else "call .cfloat() first"
            raise DTypeError(f"cannot store {name!r}, of {array.dtype}, as safetensors; {cure}")
        if name == "__metadata__":
            raise ArgumentValueError("cannot use the name __metadata__, which safetensors reserves")
    # The library takes each array's address and length, and pays no heed to its strides.
    dense = {name: row_major(array) for name, array in named.items()}
    try:
        safetensors.numpy.save_file(dense, path, None if named is arrays else _LONE_METADATA)
    except (safetensors.SafetensorError, UnicodeError) as error:
        raise FileError(f"could not write the file: {error}") from None


def _read_npy(file: BinaryIO, path: Path) -> Array:
    try:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        if is_first_version:
            shape, _, storage = np.lib.format.read_array_header_1_0(file)
        else:
            shape, _, storage = np.lib.format.read_array_header_2_0(file)
    except (ValueError, SyntaxError, TokenError, TypeError, IndexError, RecursionError) as error:
        raise FileError(f"cannot read the header of {path}: {error}") from None
    if any(length < 0 or isinstance(length, bool) for length in shape):
        raise FileError(f"cannot read the header of {path}: {shape} is not a shape")
    dtype = dtype_of(storage)
    if dtype is None:
        cure = (
            "it never unpickles" if storage.hasobject else "convert np.load's result with tk.tensor"
        )
        raise FileError(f"has no dtype for the {storage} in {path}; {cure}")
    wanted, present = math.prod(shape) * storage.itemsize, path.stat().st_size - file.tell()
    if wanted > present:
        raise FileError(
            f"found {path} cut short: shape {shape} needs {wanted} bytes, and it has {present}"
        )
    file.seek(0)
    try:
        array = np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, OverflowError) as error:
        raise FileError(f"cannot read {path}, of shape {shape}: {error}") from None
    return array.astype(storage_of(dtype), copy=False)


def _read_safetensors(path: Path) -> Array | dict[str, Array]:
    import safetensors

    try:
        with safetensors.safe_open(os.fspath(path), "np") as file:
            names = file.offset_keys()
            for name in names:
                code = file.get_slice(name).get_dtype()
                if code not in _SAFETENSORS_CODES:
                    raise FileError(f"has no dtype for {name!r}, of {code}, in {path}")
                storage_of(_SAFETENSORS_CODES[code])  # Teaches NumPy bfloat16.
            arrays = {name: file.get_tensor(name) for name in names}
            is_lone = file.metadata() == _LONE_METADATA and names == [_LONE_NAME]
    except (safetensors.SafetensorError, ValueError) as error:
        if isinstance(error, FileError):
            raise
        raise FileError(f"found {path} damaged or cut short: {error}") from None
    return arrays[_LONE_NAME] if is_lone else arrays


def read(path: Path) -> Array | dict[str, Array]:
    """What the file holds. Its first bytes, and not its name, say which format it has."""
    with path.open("rb") as file:
        start = file.read(9)
        if start.startswith(np.lib.format.MAGIC_PREFIX):
            file.seek(0)
            return _read_npy(file, path)
    if start[8:] == b"{":
        return _read_safetensors(path)
    if len(start) < 9:
        raise FileError(f"found {path} cut short: it has only {len(start)} bytes")
    is_archive = start.startswith((b"PK", b"\x80"))
    hint = "; it is a zip or a pickle, as from torch.save or np.savez" if is_archive else ""
    raise FileError(f"reads .npy and safetensors files, and {path} is neither{hint}")

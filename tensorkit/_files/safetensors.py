"""The safetensors format: the length of a JSON header, the header, and then the arrays' bytes.

Its own library sorts the names, holds a file in memory twice, and panics when memory runs out.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from tensorkit._backends.arrays import Array, dtype_of, storage_of
from tensorkit._dtypes import classes as d
from tensorkit._errors import ArgumentValueError, DTypeError, FileError
from tensorkit._files.loader import Loader, Unloadable
from tensorkit._files.npy import bytes_of
from tensorkit._files.source import Source

if TYPE_CHECKING:
    from tensorkit._files.atomic import Writer

_DTYPES: dict[str, d.DType] = {
    "BOOL": d.bool_, "U8": d.uint8, "I8": d.int8, "I16": d.int16, "I32": d.int32, "I64": d.int64,
    "F16": d.float16, "BF16": d.bfloat16, "F32": d.float32, "F64": d.float64, "C64": d.complex64,
}  # fmt: skip
_DTYPES |= zip(("U16", "U32", "U64", "F8_E4M3", "F8_E5M2"), d.STORAGE, strict=True)
_CODES: dict[d.DType | None, str] = {dtype: code for code, dtype in _DTYPES.items()}
_METADATA = "__metadata__"
_LONGEST_HEADER = 100_000_000  # The format's own limit.
# How a file says that it was saved from one tensor, and not from a dict.
_LONE_NAME = "tensor"
_LONE_METADATA = {"tensorkit": "one tensor"}


def writer(arrays: Array | Mapping[str, Array]) -> Writer:
    """Checks the arrays, and gives the function that writes them."""
    named = arrays if isinstance(arrays, Mapping) else {_LONE_NAME: arrays}
    header: dict[str, Any] = {} if named is arrays else {_METADATA: _LONE_METADATA}
    for name, array in named.items():
        if (dtype := dtype_of(array.dtype)) not in _CODES:
            raise DTypeError(
                f"cannot store {name!r}, of {array.dtype}, as safetensors; use a name such as x.pt"
            )
        if name == _METADATA:
            raise ArgumentValueError(f"cannot use the name {_METADATA}, which safetensors reserves")
        header[name] = {"dtype": _CODES[dtype], "shape": array.shape}
    # The header keeps the dict's order. The bytes go widest first, so that all are aligned.
    order, end = sorted(named, key=lambda name: -named[name].itemsize), 0
    for name in order:
        header[name]["data_offsets"] = end, (end := end + named[name].nbytes)
    try:
        text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    except UnicodeError as error:
        raise FileError(f"could not write a name as UTF-8: {error.args[-1]}") from None
    text += b" " * (-len(text) % 8)
    if len(text) > _LONGEST_HEADER:
        raise FileError(f"could not write a header of over {_LONGEST_HEADER} bytes; split the dict")

    def write(file: BinaryIO) -> None:
        file.write(len(text).to_bytes(8, "little") + text)
        for name in order:
            file.write(bytes_of(named[name]))

    return write


def is_start(start: bytes) -> bool:
    """Whether a file that starts with these bytes is of this format."""
    is_length = int.from_bytes(start[:8], "little") <= _LONGEST_HEADER
    return is_length and (start[8:9] == b"{" or start[8:9].isspace())


class _Entry(NamedTuple):
    start: int
    end: int
    name: str
    shape: list[int]
    code: str


def _are_counts(values: object) -> bool:
    return isinstance(values, list) and all(type(n) is int and 0 <= n < 2**63 for n in values)


def _entry(name: str, fields: object) -> _Entry:
    match fields:
        case {"dtype": str(code), "shape": shape, "data_offsets": [start, end] as offsets} if (
            _are_counts(shape) and _are_counts(offsets) and len(shape) <= 64 and start <= end
        ):
            if code in _DTYPES and end - start != math.prod(shape) * _DTYPES[code].itemsize:
                raise ValueError(f"{name!r} has {end - start} bytes for {code} of shape {shape}")
            return _Entry(start, end, name, shape, code)
    raise ValueError(f"{name!r} needs a dtype, a shape and two offsets")


def read(source: Source, loader: Loader) -> object:
    length = int.from_bytes(source.read(8), "little")
    if length > min(source.size - 8, _LONGEST_HEADER):
        raise ValueError(f"its header claims {length} bytes")
    header, first = json.loads(source.read(length).decode()), 8 + length
    if not isinstance(header, dict):
        raise ValueError("its header is not a JSON object")
    is_lone = header.pop(_METADATA, None) == _LONE_METADATA and list(header) == [_LONE_NAME]
    entries, end = [_entry(*item) for item in header.items()], 0
    for entry in sorted(entries):
        if entry.start != end:
            raise ValueError(f"{entry.name!r} starts at byte {entry.start}, and not at {end}")
        end = entry.end
    if end != source.size - first:
        raise ValueError(f"its tensors need {end} bytes, and it has {source.size - first}")

    def array_of(entry: _Entry) -> Array:
        storage = storage_of(_DTYPES[entry.code])
        memory = source.memory(first + entry.start, entry.end - entry.start, storage.alignment)
        return memory.view(storage).reshape(entry.shape)

    def promise(entry: _Entry) -> object:
        if entry.code in _DTYPES:
            return loader.promise_array(partial(array_of, entry), source)
        return Unloadable(
            f"has no dtype for {entry.name!r}, of {entry.code}, in {source.name}; "
            "load the others with names="
        )

    loader.callback(source.leave_at, source.size)
    named = {entry.name: promise(entry) for entry in entries}
    return named[_LONE_NAME] if is_lone else named

"""Picks the format: by a file's name to write it, and by its first bytes to read it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from tensorkit._backends.arrays import Array
from tensorkit._backends.devices import CPU
from tensorkit._backends.placement import to_device
from tensorkit._core.record import values_of
from tensorkit._dispatch.parameters import as_tensor
from tensorkit._errors import ArgumentTypeError, FileError
from tensorkit._files import npy, safetensors, shards
from tensorkit._files.archive import Archive
from tensorkit._files.checkpoints import reader
from tensorkit._files.checkpoints.writer import Checkpoint
from tensorkit._files.loader import Loader
from tensorkit._files.source import Source

if TYPE_CHECKING:
    from tensorkit._files.atomic import Writer

_FLAT_WRITERS: dict[str, Callable[[Array | Mapping[str, Array]], Writer]] = {
    ".safetensors": safetensors.writer,
    ".npy": npy.npy_writer,
    ".npz": npy.npz_writer,
}
_HINTS = {
    b"version https://git-lfs": "it is a Git LFS pointer, so run git lfs pull",
    b"\x80": "it is a plain pickle, which may run code; if you trust it, use pickle.load",
    b"\x1f\x8b": "it is compressed, so pass gzip.open(path)",
    b"<": "it looks like a web page, so download it again",
    b"GGUF": "it is in the GGUF format",
    b"\x89HDF": "it is in the HDF5 format",
}


def _on_host(name: str, tensor: object) -> Array:
    try:
        checked = as_tensor(name, tensor)
    except ArgumentTypeError as error:
        raise ArgumentTypeError(f"{error}; for other values, use a name such as x.pt") from None
    return to_device(values_of(checked), CPU)


def writer(obj: object, name: str) -> Writer:
    """Checks all of `obj`, and gives the function that writes it."""
    for suffix, flat_writer in _FLAT_WRITERS.items():
        if not name.lower().endswith(suffix):
            continue
        if not isinstance(obj, Mapping):
            return flat_writer(_on_host("obj", obj))
        if not all(isinstance(key, str) for key in obj):
            raise ArgumentTypeError("needs a dict whose keys are strings")
        return flat_writer({key: _on_host(repr(key), tensor) for key, tensor in obj.items()})
    return Checkpoint(obj).write


def _read_zip(source: Source, loader: Loader) -> object:
    archive = Archive(source)
    loader.callback(source.leave_at, source.size)
    if (folder := reader.folder_of(archive)) is not None:
        return reader.read_zip(archive, folder, loader)
    if all(name.endswith(".npy") for name in archive.members):
        return npy.read_npz(archive, loader)
    raise FileError(f"found {source.name} to be a zip, but no checkpoint or .npz; unpack it first")


def read(source: Source, loader: Loader, is_shard: bool = False) -> object:
    """What the file holds, with its tensors promised."""
    start = source.read(256)
    source.seek(0)
    with source.parsing():
        if start.startswith(np.lib.format.MAGIC_PREFIX):
            return npy.read_npy(source, loader)
        if safetensors.is_start(start):
            return safetensors.read(source, loader)
        if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return _read_zip(source, loader)
        if reader.is_legacy_start(start):
            return reader.read_legacy(source, loader)
        if shards.is_start(start) and not is_shard:
            return shards.read(source, loader, lambda shard, _: read(shard, loader, True))
        if start[8:9] == b"{":
            return safetensors.read(source, loader)  # It says what is wrong with the length.
    if len(start) < 16 and not start.endswith(b"."):
        cure = "" if source.path else "; if it was just written, call seek(0)"
        raise FileError(f"found {source.name} cut short: it has only {len(start)} bytes{cure}")
    hints = [f"; {hint}" for magic, hint in _HINTS.items() if start.startswith(magic)]
    raise FileError(
        f"reads PyTorch's checkpoints, safetensors, .npy and .npz, and {source.name} is none of "
        f"those{''.join(hints)}"
    )

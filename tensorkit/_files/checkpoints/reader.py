"""Finds the pickle and the storages in a checkpoint: a zip, or the format before PyTorch 1.6."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable

from tensorkit._backends.arrays import Array
from tensorkit._dtypes.classes import DType
from tensorkit._errors import FileError
from tensorkit._files.archive import Archive
from tensorkit._files.checkpoints.constructors import CheckpointUnpickler, storage_dtype
from tensorkit._files.checkpoints.views import Storage, is_count
from tensorkit._files.loader import Loader
from tensorkit._files.source import Source

_LEGACY_MAGIC = b"\x8a\x0a" + 0x1950A86A20F9469CFC6C.to_bytes(10, "little") + b"."


class _Storages(dict[str, Storage]):
    """Those that a pickle has named so far, by key."""

    def __init__(
        self,
        source: Source,
        loader: Loader,
        memory: Callable[[str, int], Array],
        byte_order: str = "little",
    ) -> None:
        self._source, self._loader, self._memory = source, loader, memory
        self._swaps = byte_order != sys.byteorder

    def named(self, identity: object) -> Storage:
        match identity:
            case ("storage", cls, str(key), str(location), int(count), *rest) if is_count(
                count
            ) and not any(part is not None for part in rest[:1]):
                dtype = storage_dtype(cls)
            case _:
                raise ValueError("it refers to something other than a whole storage")

        def read(first: DType) -> Array:
            with self._source.parsing():
                # Tensors of any dtype may share a storage of bytes.
                memory = self._memory(key, 8 if dtype.itemsize == 1 else min(dtype.itemsize, 8))
                if len(memory) != self[key].size:
                    raise ValueError(
                        f"storage {key!r} has {len(memory)} bytes, not {self[key].size}"
                    )
                if self._swaps:
                    memory.view(f"u{first.itemsize >> first.is_complex}").byteswap(inplace=True)
            return self._loader.place(memory, self._source, location)

        storage = self.setdefault(key, Storage(dtype, count * dtype.itemsize, read))
        if storage.size != count * dtype.itemsize or (count and storage.dtype is not dtype):
            raise ValueError(f"storage {key!r} has two sizes or two dtypes")
        return storage if count else Storage(dtype, 0, read)


def folder_of(archive: Archive) -> str | None:
    """The folder that holds the pickle, or None if the archive is no checkpoint."""
    pickles = [name for name in archive.members if name.rpartition("/")[2] == "data.pkl"]
    return min(pickles, key=len).removesuffix("data.pkl") if pickles else None


def read_zip(archive: Archive, folder: str, loader: Loader) -> object:
    source = archive.source
    if f"{folder}constants.pkl" in archive.members:
        raise FileError(
            f"cannot run {source.name}, which is TorchScript; in PyTorch, save "
            "torch.jit.load(path).state_dict()"
        )
    order = b"little"
    if f"{folder}byteorder" in archive.members:
        order = archive.start_of(f"{folder}byteorder", 8)
    if order not in (b"little", b"big"):
        raise ValueError(f"its byte order is {order!r}")
    if archive.size_of(f"{folder}data.pkl") > max(16 * source.size, 1 << 20):
        raise FileError(
            f"found {source.name} compressed over 16 times; unzip it and store it again"
        )

    def memory(key: str, alignment: int) -> Array:
        return archive.memory(f"{folder}data/{key}", alignment)

    storages = _Storages(source, loader, memory, order.decode())
    pickle = io.BytesIO(archive.memory(f"{folder}data.pkl", 1).tobytes())
    return CheckpointUnpickler(pickle, source.name, loader, storages.named).load()


def is_legacy_start(start: bytes) -> bool:
    return start.startswith(b"\x80") and _LEGACY_MAGIC in start[:32]


def read_legacy(source: Source, loader: Loader) -> object:
    """Five pickles, of which the last lists the storages that follow, each after its length."""
    offsets: dict[str, int] = {}

    def memory(key: str, alignment: int) -> Array:
        if key not in offsets:
            raise FileError(
                f"cannot rebuild objects from {source.name}, in PyTorch's format from before 1.6; "
                "save it again"
            )
        return source.memory(offsets[key], storages[key].size, alignment)

    storages = _Storages(source, loader, memory)
    unpickler = CheckpointUnpickler(source, source.name, loader, storages.named)
    *_, contents, keys = [unpickler.load() for _ in range(5)]
    if not (isinstance(keys, list) and all(type(key) is str for key in keys)):
        raise TypeError("it lacks the list of its storages")
    if sorted(keys) != sorted(storages):
        raise ValueError("it lists other storages than its tensors have")
    end = source.tell()
    for key in keys:
        source.seek(end)
        if (
            int.from_bytes(source.read(8), "little") * storages[key].dtype.itemsize
            != storages[key].size
        ):
            raise ValueError(f"storage {key!r} is not of the length that its tensors say")
        offsets[key], end = end + 8, end + 8 + storages[key].size
    if end > source.size:
        raise ValueError(f"it needs {end} bytes, and it has {source.size}")
    loader.callback(source.leave_at, end)
    return contents

"""A model in several files, with a JSON index whose `weight_map` gives each tensor's file."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import PureWindowsPath
from typing import Any

from tensorkit._core.tensor import Tensor
from tensorkit._errors import FileError
from tensorkit._files.loader import Loader
from tensorkit._files.source import Source

_LONGEST_INDEX = 100_000_000


def is_start(start: bytes) -> bool:
    """Whether these bytes open a JSON object, in any encoding that JSON has."""
    return start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{")


def _weight_map(source: Source) -> dict[str, str]:
    try:
        index = json.loads(source.read(_LONGEST_INDEX))
    except (ValueError, RecursionError) as error:
        raise FileError(f"cannot read {source.name} as a JSON index of shards: {error}") from None
    files = index.get("weight_map") if isinstance(index, dict) else None
    if not (isinstance(files, dict) and all(isinstance(file, str) for file in files.values())):
        raise FileError(
            f"found no weight_map from names to files in {source.name}, so it is no index of shards"
        )
    return files


def read(source: Source, loader: Loader, read_shard: Callable[[Source, Loader], object]) -> object:
    files = _weight_map(source)
    if source.path is None:
        raise FileError("needs the path of an index, and not a file object, to find its shards")
    folder, left = source.path.parent, Counter(files.values())
    shards: dict[str, tuple[Source, object]] = {}
    for file in left:
        # Links are followed, as Hugging Face's cache is made of them.
        path = PureWindowsPath(file)  # It knows both separators, and drives.
        if path.anchor or not path.parts or ".." in path.parts or not file.isprintable():
            raise FileError(f"refuses the shard {file!r}, outside the folder of {source.name}")

    def make(name: str, file: str) -> Tensor[Any]:
        if file not in shards:
            shard = loader.open(folder.joinpath(*PureWindowsPath(file).parts))
            shards[file] = shard, read_shard(shard, loader)
        shard, contents = shards[file]
        tensor = loader.complete(contents.get(name) if isinstance(contents, dict) else None, shard)
        if not isinstance(tensor, Tensor):
            raise FileError(f"found no tensor {name!r} in {shard.name}, where its index puts it")
        left[file] -= 1
        if not left[file]:
            shard.close()  # A model may have more shards than a process has descriptors.
        return Tensor.detach(tensor)

    return {name: loader.promise(partial(make, name, file)) for name, file in files.items()}

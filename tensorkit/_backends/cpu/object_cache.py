"""Keeps machine code on disk, so that only the first process to need a kernel compiles it.

A key has one of a fixed number of files, and replaces what was there, so the size is bounded.
A file starts with a digest of its key and its code. One that is torn, or another key's, is a miss.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path

# At about 3 kB each. Few of a program's kernels, which number some tens, then share a file.
_FILES = 1 << 14
_DIGEST = sha256().digest_size


def _folder() -> Path | None:
    """None unless it is this user's alone, since what it holds will be run."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "tensorkit")
    if not (chosen := os.environ.get("TENSORKIT_CACHE_DIR", usual)):
        return None
    try:
        folder = Path(chosen).expanduser() / "kernels"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        found = folder.lstat()
    except (OSError, RuntimeError):  # The latter means that the user has no home.
        return None
    is_shared = found.st_uid != os.geteuid() or found.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return folder if stat.S_ISDIR(found.st_mode) and not is_shared else None


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """What `build` gives, or gave to an earlier process for the same key."""
    if (folder := _folder()) is None:
        return build()
    name = sha256(key.encode()).digest()
    path = folder / f"{int.from_bytes(name) % _FILES:04x}"
    with suppress(OSError):
        content = path.read_bytes()
        if sha256(name + content[_DIGEST:]).digest() == content[:_DIGEST]:
            return content[_DIGEST:]
    code = build()
    # A full or read-only disk only costs the next process its time.
    with suppress(OSError), open(path, "wb", opener=partial(os.open, mode=0o600)) as file:
        file.write(sha256(name + code).digest() + code)
    return code

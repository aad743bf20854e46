"""The command `port`."""

from __future__ import annotations

import ast
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from types import ModuleType

from tensorkit._porting import aliases
from tensorkit._porting.counterparts import ABSENT, counterpart, shorter_path
from tensorkit._porting.switches import STAND_INS, SWITCHES
from tensorkit._porting.uses import uses_in
from tensorkit._pytorch.advice import advice_for
from tensorkit._pytorch.names import FILES, MODULES, NAMES, is_listed


@cache
def _lacking(path: str, is_certain: bool) -> str | None:
    """The name to report for a use of `path`, or None if we have it."""
    parts = path.split(".")
    for length in range(2, len(parts) + 1):
        start = ".".join(parts[:length])
        found = counterpart(start)
        if found is ABSENT:
            if not (is_certain or is_listed(start)):
                return None
            if start in FILES:
                return ".".join(parts[: length + 1])
            return start if is_listed(start) and start not in MODULES else path
        if not isinstance(found, ModuleType) and start not in NAMES:
            break
    return None


def works_under_run(path: str) -> bool:
    if path in STAND_INS:
        return path in SWITCHES
    return aliases.is_module(path) or aliases.value_of(path) is not ABSENT


def replacement_for(path: str) -> str:
    if shorter := shorter_path(path):
        return f"use `tk{shorter.removeprefix('torch')}`"
    if path in FILES and works_under_run(path) and not advice_for(path):
        return f"use `tk{FILES[path][0].removeprefix('torch')}`"
    return advice_for(path)


def _files_under(path: Path, fail: Callable[[OSError], None]) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for folder, folders, files in os.walk(path, onerror=fail):
        # Hidden folders and virtual environments hold other people's code.
        folders[:] = sorted(
            name
            for name in folders
            if name[0] != "." and not os.path.exists(os.path.join(folder, name, "pyvenv.cfg"))
        )
        yield from [Path(folder, x) for x in sorted(files) if x.endswith(".py") and x[0] != "."]


def _parse(file: Path) -> ast.Module:
    if file.suffix == ".ipynb":  # Its JSON may well be Python too, in which nothing would be found.
        raise ValueError("it is a notebook; convert it with `jupyter nbconvert --to script`")
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(file.read_bytes())  # From bytes, it heeds a BOM and a coding line.


def report(paths: Sequence[Path]) -> int:
    """Print each use of a name that we lack, and give the exit status."""
    problems: list[str] = []

    def fail(error: OSError) -> None:
        problems.append(f"{error.filename}: cannot be read: {error.strerror}")

    files = dict.fromkeys(file for path in paths for file in _files_under(path, fail))
    if not files:
        problems.append(f"{', '.join(map(str, paths))}: holds no Python file")
    names, checked = set[str](), 0
    for file in files:
        try:
            uses = sorted(uses_in(_parse(file)))
        except OSError as error:
            fail(error)
        except SyntaxError as error:
            problems.append(f"{file}:{error.lineno or 1}: cannot be read: {error.msg}")
        except (ValueError, RecursionError, MemoryError) as error:
            problems.append(f"{file}: cannot be read: {error}")
        else:
            checked += 1
            found = [(use.line, _lacking(use.path, use.is_certain)) for use in uses]
            for line, name in dict.fromkeys(found):
                if name is not None:
                    names.add(name)
                    note = " (works under `run`)" * works_under_run(name)
                    print(f"{file}:{line}: {name}{note}: {replacement_for(name)}".rstrip(": "))
    sys.stdout.flush()
    summary = f"Checked {_count(checked, 'file')}: {_count(len(names), 'name')} to replace."
    print(*problems, summary, sep="\n", file=sys.stderr)
    return 2 if problems else int(bool(names))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"

"""Starts Python anew, so that a script and all its children meet nothing of ours but `torch`."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path


def _interpreter_options() -> list[str]:
    """What came before `-m tensorkit`, as `-u` does in `python -um tensorkit`."""
    options = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    if options[-1:] == ["tensorkit"]:
        options.pop()
    last = options.pop().removesuffix("tensorkit")[:-1] if options else ""
    return [*options, last] if last.startswith("-") and last != "-" else options


def run(arguments: list[str]) -> int:
    if sys.flags.ignore_environment:
        print("run works through PYTHONPATH, so leave out Python's -E and -I", file=sys.stderr)
        return 2
    folders = [str(Path(__file__).with_name("path")), os.environ.get("PYTHONPATH")]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, folders)),
        "TENSORKIT_PROMOTION": "torch",
    }
    command = [sys.executable, *_interpreter_options(), *arguments]
    if os.name == "nt":  # There `exec` would leave the shell with no process to wait for.
        return subprocess.call(command, env=environment)
    os.execve(sys.executable, command, environment)

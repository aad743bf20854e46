"""mypy's CPU time on code full of shapes, with the plugin's check of them on and off.

Run it with `python -m benchmarks.shape_checks`. The libraries are already in mypy's cache.
"""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

_ROOT = Path(__file__).parents[1]
_RUNS = 5
_COPIES = 10
_EXAMPLES = ("gpt2", "minilm", "digits")
_CONFIGURATION = """\
[tool.mypy]
strict = true
plugins = ["tensorkit.mypy"]
[[tool.mypy.overrides]]
module = ["huggingface_hub.*", "tokenizers.*", "sklearn.*"]
follow_imports = "skip"
follow_imports_for_stubs = true
ignore_missing_imports = true
[tool.tensorkit]
"""


def _seconds(folder: Path, edit: int) -> float:
    for name in _EXAMPLES:
        source = (_ROOT / "examples" / f"{name}.py").read_text()
        for copy in range(_COPIES if edit else 1):
            (folder / f"{name}_{copy}.py").write_text(f"{source}# Edit {edit}.\n")
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "."],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(_ROOT)},
        capture_output=True,
        text=True,
    )
    if not done.stdout.startswith("Success"):
        raise SystemExit(done.stdout + done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        folders = [Path(home, setting) for setting in ("true", "false")]
        for folder in folders:
            folder.mkdir()
            (folder / "pyproject.toml").write_text(f"{_CONFIGURATION}shapes = {folder.name}\n")
            _seconds(folder, 0)  # Fills the cache.
        runs = [[_seconds(folder, edit + 1) for folder in folders] for edit in range(_RUNS)]
    on, off = map(min, zip(*runs, strict=True))
    print(f"{on:.2f} s with shapes and {off:.2f} s without: {on / off - 1:.0%} more")


if __name__ == "__main__":
    main()

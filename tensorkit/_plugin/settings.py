"""Reads `[tool.tensorkit]` from the project's pyproject.toml."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import NamedTuple

from mypy.errors import CompileError

_CHOICES: dict[str, tuple[object, ...]] = {
    "promotion": ("standard", "strict"),
    "shapes": (True, False),
}


class Settings(NamedTuple):
    promotion: str = "standard"
    shapes: bool = True


def read_settings(mypy_config: str | None) -> Settings:
    """The settings beside mypy's own configuration, or in the nearest folder above it."""
    start = Path(mypy_config).resolve().parent if mypy_config else Path.cwd()
    candidates = [folder / "pyproject.toml" for folder in (start, *start.parents)]
    path = next((path for path in candidates if path.is_file()), None)
    if path is None:
        return Settings()
    try:
        table = tomllib.loads(path.read_text("utf-8-sig")).get("tool", {}).get("tensorkit", {})
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise CompileError([f"{path}: error: {error}"]) from None
    start_of_error = f"{path}: error: [tool.tensorkit]"
    for key, value in table.items():
        if key not in _CHOICES:
            raise CompileError([f"{start_of_error} has no {key!r}, only {', '.join(_CHOICES)}"])
        if value not in _CHOICES[key] or type(value) is not type(_CHOICES[key][0]):
            wanted = " or ".join(map(repr, _CHOICES[key])).lower()
            raise CompileError([f"{start_of_error} needs {wanted} for {key}, got {value!r}"])
    return Settings(**table)

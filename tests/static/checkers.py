"""Runs the four type checkers on files, as a user would, and collects their errors by line."""

import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]
CASES = Path(__file__).with_name("cases")
CHECKERS = ("mypy", "pyright", "ty", "pyrefly")


# Where this run of the tests keeps mypy's caches of the library. `conftest.py` sets it.
seeds = None
_SEEDED = ("[mypy]\nstrict = True\nplugins = tensorkit.mypy\n", None)


def _seed_cache(folder):
    """Start mypy with tensorkit read, which takes most of a short run."""
    ini = (folder / "mypy.ini").read_text() if (folder / "mypy.ini").exists() else None
    if seeds is None or ini not in _SEEDED or (folder / ".mypy_cache").exists():
        return
    home = seeds / f"mypy-seed-{_SEEDED.index(ini)}"
    home.mkdir(exist_ok=True)
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / ".mypy_cache").exists():
            (home / "mypy.ini").write_text(ini or "[mypy]\nstrict = True\n")
            _run(home, "mypy", "-c", "import tensorkit")
    shutil.copytree(home / ".mypy_cache", folder / ".mypy_cache")


def run(folder, module, *arguments):
    if module == "mypy":
        _seed_cache(folder)
    return _run(folder, module, *arguments)


def _run(folder, module, *arguments):
    # To mypy, what is on PYTHONPATH is an installed package.
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}
    command = [sys.executable, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return done.stdout


def configure_mypy(folder, *plugins):
    (folder / "mypy.ini").write_text(f"[mypy]\nstrict = True\nplugins = {', '.join(plugins)}\n")


def parsed(output, pattern=r"^(.+?):(\d+): error: (.*)"):
    return [(file, int(line), text) for file, line, text in re.findall(pattern, output, re.M)]


def _mypy(folder):
    options = () if (folder / "mypy.ini").exists() else ("--strict",)
    output = run(folder, "mypy", *options, ".")
    return parsed(output), parsed(output, r'^(.+?):(\d+): note: Revealed type is "(.*)"')


def _pyright(folder):
    settings = {"extraPaths": [str(ROOT)], "reportUnusedExpression": False}
    (folder / "pyrightconfig.json").write_text(json.dumps(settings))
    report = json.loads(run(folder, "pyright", "--outputjson", "--pythonpath", sys.executable))
    errors, types = [], []
    for item in report["generalDiagnostics"]:
        place = item["file"], item["range"]["start"]["line"] + 1
        if item["severity"] == "error":
            errors.append((*place, item["message"]))
        elif revealed := re.fullmatch(r'Type of ".*" is "(.*)"', item["message"]):
            types.append((*place, revealed[1]))
    return errors, types


def _ty(folder):
    options = ("--python", sys.executable, "--extra-search-path", ROOT, "--output-format=concise")
    output = run(folder, "ty", "check", *options)
    place = r"^(.+?):(\d+):\d+: "
    return parsed(output, place + "error(.*)"), parsed(output, place + "info.*? `(.*)`")


def _pyrefly(folder):
    (folder / "pyrefly.toml").write_text(f"search-path = {json.dumps(['.', str(ROOT)])}\n")
    options = ("--python-interpreter-path", sys.executable, "--output-format=json")
    report = json.loads(run(folder, "pyrefly", "check", "--min-severity=info", *options))
    errors, types = [], []
    for item in report["errors"]:
        place, text = (item["path"], item["line"]), item["description"]
        if item["name"] == "reveal-type":
            types.append((*place, text.removeprefix("revealed type: ")))
        elif item["severity"] == "error":
            errors.append((*place, text))
    return errors, types


def by_line(found):
    errors = defaultdict(str)
    for file, line, text in found:
        errors[Path(file).name, line] += f"{text}\n"
    return dict(errors)


def report_on(folder, checker):
    """The checker's errors and revealed types for every file in the folder, by name and line."""
    check = {"mypy": _mypy, "pyright": _pyright, "ty": _ty, "pyrefly": _pyrefly}[checker]
    errors, types = check(folder)
    return by_line(errors), by_line(types)


def errors_in(folder, checker):
    return report_on(folder, checker)[0]


def disagreements(folder, errors):
    """Where errors depart from the `# error` comments. Text after `# error:` must be in it."""
    problems, errors = [], dict(errors)
    for file in sorted(folder.glob("*.py")):
        for number, line in enumerate(file.read_text().splitlines(), 1):
            wanted = re.search(r"  # error(?:: (.*))?$", line)
            found = errors.pop((file.name, number), "")
            if bool(wanted) != bool(found) or (wanted and (wanted[1] or "") not in found):
                problems.append(f"{line.strip()}  ->  {found[:300].strip() or 'no error'}")
    return problems + [f"{place}: {text}" for place, text in errors.items()]

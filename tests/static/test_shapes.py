"""The check of shapes, through mypy. Its cases are in `cases/plugin_shapes*.py`."""

import ast
import re
import runpy
import shutil
from itertools import count

import pytest

from tensorkit._plugin.shapes.bridge import is_supported
from tests.shapes import valid_programs
from tests.static import mutants
from tests.static.checkers import CASES, ROOT, by_line, disagreements, parsed, run

CONFIGURATION = """\
[mypy]
strict = True
plugins = tensorkit.mypy
raise_exceptions = True
[mypy-huggingface_hub.*,tokenizers.*,sklearn.*,matplotlib.*,tqdm.*]
follow_imports = skip
follow_imports_for_stubs = True
ignore_missing_imports = True
"""
FILES = {
    "aliases": """\
from typing import Annotated
from tensorkit import Float32, Tensor
T = Tensor[Float32]
Rows = Annotated[T, "n d"]
Columns = Annotated[T, "d n"]
""",
    "settings": """\
from dataclasses import dataclass
from typing import Annotated
@dataclass
class Config:
    classes: Annotated[int, "k"] = 10
""",
    # It has no call, and does not name tensorkit.
    "plain": """\
from aliases import Columns, Rows
def turn(x: Rows) -> Columns:
    return x  # error: must have shape (d, n)
""",
    "features": """\
from tensorkit import nn
from aliases import T
class Features(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(1, 4, 3)
    def forward(self, x: T) -> T:
        return self.conv(x).flatten(1)
""",
    "net": """\
from tensorkit import nn
from aliases import T
from features import Features
from settings import Config
class Net(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.features, self.head = Features(), nn.Linear(144, config.classes)
    def forward(self, x: T) -> T:
        return self.head(self.features(x))
""",
    "client": """\
import tensorkit as tk
from net import Net
from plain import turn
from settings import Config
model = Net(Config())
model(tk.ones(2, 1, 8, 8))
def main() -> None:
    model(tk.ones(2, 1, 9, 9))  # error: not 196; shape (2, 196) (in Net.forward, line 10 of net)
    turn(tk.ones(2, 3)) + tk.ones(3)  # type: ignore[shape]
def show() -> None:
    reveal_type(Net(Config(7))(tk.ones(2, 1, 8, 8)))
""",
}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def check(tmp_path, cache):
    (tmp_path / "mypy.ini").write_text(CONFIGURATION)
    return lambda *options: run(tmp_path, "mypy", "--cache-dir", cache, *(options or ["."]))


def shape_errors(output):
    return [error for error in parsed(output) if error[2].endswith("[shape]")]


def test_the_valid_cases_run():
    assert "surgery" in runpy.run_path(str(CASES / "plugin_shapes_valid.py"))


def test_only_known_releases_of_mypy_are_supported():
    versions = ["1.20.0", "2.4.1", "2.5.0", "2.11.0+dev.abc", "3.0.0"]
    assert list(map(is_supported, versions)) == [False, False, True, True, False]


def follow_edits(folder, check):
    edits = count()

    def edit(name, old, new):
        # mypy misses an edit that keeps both the size of a file and the second of its time.
        (folder / f"{name}.py").write_text(FILES[name].replace(old, new) + "#" * next(edits))

    def problems():
        return disagreements(folder, by_line(parsed(check())))

    for name in FILES:
        edit(name, "", "")
    assert problems() == []
    for name in ("client", "net"):  # What they import is not read by mypy again.
        edit(name, "import Config", "import Config  # Edited.")
        assert problems() == []
        assert re.search(r'Revealed type is ".*Float32\]" with shape \(2, 7\)', check())
    edit("features", "1, 4, 3", "1, 4, 4")  # No type changes, and `client` does not import it.
    assert sorted(line for _, line, _ in shape_errors(check())) == [3, 6, 11]
    edit("features", "", "")
    assert problems() == []
    edit("aliases", '"d n"', '"n d"')
    assert [error[:2] for error in shape_errors(check())] == [("client.py", 8)]
    edit("aliases", "", "")
    assert problems() == []
    (folder / "pyproject.toml").write_text("[tool.tensorkit]\nshapes = false\n")
    assert shape_errors(check()) == []


@pytest.mark.exhaustive
@pytest.mark.parametrize("options", [(), ("-n", 2)])
def test_a_cache_follows_edits(tmp_path, check, options):
    follow_edits(tmp_path, lambda: check(*options, "."))


@pytest.mark.exhaustive
def test_the_daemon_follows_edits(tmp_path, check):
    try:
        follow_edits(tmp_path, lambda: run(tmp_path, "mypy.dmypy", "run", "."))
    finally:
        run(tmp_path, "mypy.dmypy", "stop")


@pytest.mark.exhaustive
def test_a_program_given_as_text_is_checked(check):
    malformed = 'def f(x: typing.Annotated[tk.Tensor, "a b,c"]) -> None: ...'
    text = f"import typing, tensorkit as tk\ntk.zeros(3, 4) + tk.ones(3)\n{malformed}"
    output = check("--show-column-numbers", "-c", text)
    assert "<string>:2:1: error: add cannot broadcast 4 with 3" in output
    assert f'<string>:3:{malformed.index(",c") + 1}: error: "a b,c" is not a shape' in output


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("damage", "note", "lines"),
    [
        ("del loops._Rounds", "2: note: tensorkit failed to check the shapes here (NameError", [6]),
        ("bridge.mypy_version = '3.0.0'", "note: tensorkit does not check shapes under mypy 3", []),
    ],
)
def test_what_stops_the_check_is_one_note(tmp_path, cache, damage, note, lines):
    (tmp_path / "mypy.ini").write_text(CONFIGURATION.replace("raise_exceptions = True\n", ""))
    (tmp_path / "damaged.py").write_text(
        f"from tensorkit._plugin.shapes import bridge, loops\n{damage}\nimport mypy.__main__\n"
        "mypy.__main__.console_entry()"
    )
    text = "import tensorkit as tk\ndef f() -> None:\n  for _ in 'ab':\n    pass\n"
    text += "def g() -> None:\n  tk.ones(2).sum(1)"
    output = run(tmp_path, "damaged", "--cache-dir", cache, "-c", text)
    assert output.count("note:") == output.count(note) == 1
    assert [line for _, line, _ in parsed(output)] == lines


@pytest.mark.exhaustive
def test_random_valid_programs_get_no_error(tmp_path, check):
    (tmp_path / "valid.py").write_text(
        valid_programs.program(range(1000, 1100)) + "tk.ones(2).sum(1)\n"
    )
    ((_, _, only),) = shape_errors(check())
    assert only.startswith("sum has no dimension 1")


@pytest.mark.exhaustive
def test_mistakes_planted_in_the_examples_are_found(tmp_path, check):
    planted = {}
    for example in mutants.RUNS:
        assert not mutants.fails(example, ast.unparse(mutants.original(example)))
        for description, text in mutants.mutants(example):
            if mutants.fails(example, text):
                planted[name := f"mutant_{len(planted)}.py"] = description
                (tmp_path / name).write_text(text)
    for example in (*mutants.RUNS, "finetune_minilm"):
        shutil.copy(ROOT / "examples" / f"{example}.py", tmp_path)
    found = {file for file, _, _ in shape_errors(check())}
    assert found <= planted.keys()
    missed = "\n".join([text for name, text in planted.items() if name not in found])
    assert len(found) >= 0.9 * len(planted), missed
    assert f"{len(found)} of {len(planted)}" in (ROOT / "docs" / "shapes.md").read_text(), missed

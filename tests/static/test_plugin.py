"""The mypy plugin, run as users run it."""

import shutil
from itertools import product

import pytest

import tensorkit as tk
from tensorkit._dtypes.classes import ALL
from tests.static import programs
from tests.static.checkers import (
    CASES,
    by_line,
    configure_mypy,
    disagreements,
    errors_in,
    parsed,
    run,
)

CLIENT = """\
from typing import assert_type
from generic import A, B, Layer, f16, f32, i32, nested, plus
from tensorkit import ComplexToReal, Float32, Promoted, Tensor

def respelled(a: Tensor[A], b: Tensor[B]) -> Tensor[Promoted[ComplexToReal[B], ComplexToReal[A]]]:
    return plus(a, b).abs()

assert_type(nested(i32, f16), Tensor[Float32])
assert_type(Layer(i32, f32).weight, Tensor[Float32])
assert_type(plus(i32, f16), Tensor[Float32])  # error: of type "Tensor[Float16]"
"""

OTHER_PLUGIN = """\
from mypy.plugin import Plugin

def as_text(context):
    return context.api.named_generic_type("builtins.str", [])

class Other(Plugin):
    def get_function_hook(self, fullname):
        return as_text if fullname == "beside.special" else None

    def get_method_hook(self, fullname):
        return as_text if fullname == "beside.Model.special" else None

def plugin(version):
    return Other
"""

BESIDE = """\
from typing import assert_type
from tensorkit import Float32, Tensor

def special(x: Tensor[Float32]) -> object: ...

class Model:
    def special(self, x: Tensor[Float32]) -> object: ...

def check(x: Tensor[Float32]) -> None:
    assert_type(special(x), str)
    assert_type(Model().special(x), str)
"""

COUNTING_PLUGIN = """\
import atexit
from mypy.plugin import Plugin

calls = []
atexit.register(lambda: print("calls:", len(calls)))

class Counting(Plugin):
    def get_method_hook(self, fullname):
        if fullname.startswith("tensorkit."):
            calls.append(fullname)

    def get_function_hook(self, fullname):
        if fullname.startswith(("tensorkit.", "deep.")):
            calls.append(fullname)

def plugin(version):
    return Counting
"""


@pytest.fixture
def project(tmp_path):
    configure_mypy(tmp_path, "tensorkit.mypy")
    shutil.copy(CASES / "generic.py", tmp_path)
    (tmp_path / "client.py").write_text(CLIENT)
    return tmp_path


def dtype_table():
    """What a generic function gives when it runs, on every pair of dtypes."""
    lines = ["from typing import assert_type", "import tensorkit as tk", "import generic"]
    for first, second in product(ALL, repeat=2):
        a, b = tk.ones(1, dtype=first), tk.ones(1, dtype=second)
        ran = type((b.abs().sin() + a.sin().abs()).dtype).__name__
        operands = ", ".join(f"tk.ones(1, dtype=tk.{dtype._name})" for dtype in (first, second))
        lines.append(f"assert_type(generic.nested({operands}), tk.Tensor[tk.{ran}])")
    return "\n".join(lines)


def add_other_plugin(folder, order):
    (folder / "other.py").write_text(f"# mypy: ignore-errors\n{OTHER_PLUGIN}")
    (folder / "beside.py").write_text(f'# mypy: disable-error-code="empty-body"\n{BESIDE}')
    configure_mypy(folder, *["tensorkit.mypy", "other.py"][::order])


def test_cold_and_warm_caches(project):
    (project / "table.py").write_text(dtype_table())
    assert disagreements(project, errors_in(project, "mypy")) == []
    (project / "client.py").write_text(f"# Edited.\n{CLIENT}")
    assert disagreements(project, errors_in(project, "mypy")) == []


@pytest.mark.thorough
def test_daemon_follows_edits_beside_another_plugin(project):
    def check():
        output = run(project, "mypy.dmypy", "run", "--", "--exclude=other", ".")
        return disagreements(project, by_line(parsed(output)))

    add_other_plugin(project, 1)
    try:
        assert check() == []
        (project / "client.py").write_text(f"# Edited.\n{CLIENT}")
        assert check() == []
        source = (project / "generic.py").read_text()
        alias = "Magnitude: TypeAlias = Tensor[ComplexToReal[FloatPromoted[A]]]"
        edited = source.replace(alias, "Magnitude: TypeAlias = Tensor[FloatPromoted[A]]")
        (project / "generic.py").write_text(edited)
        assert len(check()) == 3
        (project / "generic.py").write_text(source)
        assert check() == []
    finally:
        run(project, "mypy.dmypy", "stop")


@pytest.mark.thorough
def test_after_another_plugin(project):
    add_other_plugin(project, -1)
    output = run(project, "mypy", "--exclude=other", ".")
    assert disagreements(project, by_line(parsed(output))) == []


@pytest.mark.thorough
def test_concrete_calls_are_as_without_it(tmp_path):
    configure_mypy(tmp_path, "tensorkit.mypy")
    programs.write(tmp_path, programs.sampled_lines()[::4])
    source = (CASES / "everyday.py").read_text()
    declared_floats = "tk.tensor(numbers), Tensor[Float32])"
    (tmp_path / "everyday.py").write_text(
        source.replace(declared_floats, f"{declared_floats}  # error")
    )
    assert disagreements(tmp_path, errors_in(tmp_path, "mypy")) == []


@pytest.mark.thorough
def test_work_grows_slowly_with_nesting(tmp_path):
    (tmp_path / "counting.py").write_text(COUNTING_PLUGIN)
    configure_mypy(tmp_path, "counting.py", "tensorkit.mypy")

    def calls_checked(step, depth):
        nest = "a"
        for _ in range(depth):
            nest = step.format(nest)
        (tmp_path / "deep.py").write_text(
            "from typing import TypeVar\nimport tensorkit as tk\n"
            "from tensorkit import DType, FloatPromoted, Promoted, Tensor\n"
            'A = TypeVar("A", bound=DType)\nB = TypeVar("B", bound=DType)\n'
            "def plus(a: Tensor[A], b: Tensor[B]) -> Tensor[FloatPromoted[Promoted[A, B]]]:\n"
            "    return (a + b).sin()\n"
            "def f(a: Tensor[A], b: Tensor[B]) -> Tensor[FloatPromoted[Promoted[A, B]]]:\n"
            f"    return {nest}\n"
        )
        output = run(tmp_path, "mypy", "--no-fast-exit", "deep.py")
        assert parsed(output) == []
        return int(output.rpartition("calls:")[2])

    calls_checked("plus({}, b)", 1)  # Fills the cache, so that only our program is counted.
    for step in ("plus({}, b)", "tk.sin(tk.add(b, {}))", "(b + {}).exp()"):
        assert calls_checked(step, 12) <= 5 * calls_checked(step, 6)

"""What the plugin adds to the stubs: numbers, sets of dtypes, transforms, settings and messages."""

import random
import re
import shutil
import subprocess
import sys

import pytest

import tensorkit as tk
from tensorkit._dtypes.classes import ALL
from tests.static.checkers import CASES, ROOT, by_line, configure_mypy, disagreements, parsed, run

THOROUGH = pytest.mark.thorough
EXAMPLES = ("attention", "conjugate_gradient")

MIXES = """\
from typing import TypeVar
import tensorkit as tk
import tensorkit.nn.functional as nn
from tensorkit import Float32, Floating, Tensor

F = TypeVar("F", bound=Floating)
f, d, i = tk.ones(2), tk.ones(2).double(), tk.arange(2)

def mixes(x: Tensor[F], p: Tensor[Floating], q: Tensor[Floating]) -> None:
    f + d  # error: add mixes float32 and float64; convert one with .to()  [dtype-promotion]
    tk.mul(i, f)  # error: mul mixes int64 and float32
    f > d  # error: gt mixes
    f.add_(d)  # error: add_ mixes
    tk.cat([f, f, d])  # error: cat mixes float32 and float64
    tk.where(f > 0, f, d)  # error: where mixes float32 and float64
    tk.sin(f, out=d)  # error: sin mixes
    nn.layer_norm(f.half(), [2], f)  # error: layer_norm mixes float16 and float32
    f[:] = d  # error: assignment mixes
    x * f  # error: mul mixes float16 and float32 (for F = Float16)
    p * q  # error: chosen at run time

def does_not_mix(x: Tensor[F], p: Tensor[Floating], bare: Tensor) -> None:
    f + f * 2, i * 0.5, i / i, f + d.float(), x * x + 1, p * p, bare + f, f[i], f.gather(0, i)
    tk.where(f > 0, f, 0), nn.cross_entropy(f, i), tk.result_type(f, d), f.type_as(d), f.copy_(d)
    f + d  # type: ignore[dtype-promotion]
"""
# No hook runs before the error in this one.
FIRST_ERROR = """\
from mixes import d, f
f = d  # error: it needs float32, got float64
"""

# Each has a Tensor[A] for `a` and a Tensor[B] for `b`.
STEPS = [
    *("a + b", "a - b", "a / b", "a // b", "a @ b", "a**b", "a & b", "a < b", "a * 2", "0.5 - a"),
    *("a * 1j", "-a", "abs(a)", "a.real", "a.imag", "a.sum()", "a.mean()", "a.std()", "a.any()"),
    *("a.add_(b)", "a.mul_(0.5)", "a.sin_()", "a.clamp(b, 1)", "a.max(0).values", "a.softmax(0)"),
    *("tk.cat([a, b])", "tk.where(b, a, 1)", "tk.sin(a, out=b)", "a.sum(dtype=b.dtype)"),
    *("a.masked_fill(b, 1)", "a.add(b, alpha=0.5)", "tk.fft.rfft(a)", "tk.complex(a, b)"),
    *("tk.nn.functional.linear(a, b)", "tk.nn.functional.mse_loss(a, b)", "a.requires_grad_()"),
    *("a.gather(0, b)", "tk.lerp(a, b, 0.5)", "a.norm()"),
]


def errors_of(output):
    return by_line(parsed(output))


@pytest.fixture
def check(tmp_path):
    configure_mypy(tmp_path, "tensorkit.mypy")
    return lambda *options: run(tmp_path, "mypy", *options, ".")


@pytest.mark.parametrize("options", [(), pytest.param(("-n", 2), marks=THOROUGH)])
def test_cases_get_one_plain_line_each(tmp_path, check, options):
    for case in CASES.glob("plugin_*.py"):
        shutil.copy(case, tmp_path)
    for name in EXAMPLES:  # They leave nothing unchecked.
        source = (ROOT / "examples" / f"{name}.py").read_text()
        assert not re.search(r"\bcast\b|type: ignore", source)
        (tmp_path / f"{name}.py").write_text(f"# mypy: disallow-any-expr\n{source}")
    output = check(*options)
    assert disagreements(tmp_path, errors_of(output)) == []
    assert "failed to check" not in output
    places = re.findall(r"^\S+:\d+:", output, re.MULTILINE)
    assert [place for place in places if places.count(place) > 1] == []
    assert re.findall(r"(?<![\w.])_[A-Z]\w*|tensorkit\._", output) == []


def test_generic_code_agrees_with_the_run_time(tmp_path, check):
    """Each variable is bound by one dtype, so a call has one outcome, and one wording."""
    rng, names = random.Random(0), [type(dtype).__name__ for dtype in ALL]
    lines = ["from typing import TypeVar", "import tensorkit as tk"]
    lines += [f'{v}{name} = TypeVar("{v}{name}", bound=tk.{name})' for v in "AB" for name in names]
    for number, step in enumerate(STEPS * 6):
        first = rng.choice(ALL)
        second = rng.choice([first, tk.int64, tk.bool, *rng.choices(ALL, k=2)])
        a, b = (tk.zeros(2, 2, dtype=dtype) + 1 for dtype in (first, second))
        a, b = a.to(first), b.to(second)
        one, two = f"A{type(first).__name__}", f"B{type(second).__name__}"
        try:
            ran = type(eval(step, {"tk": tk, "a": a, "b": b}).dtype).__name__
            body = f"return {step}"
        except tk.TensorkitError as error:
            if not isinstance(error, TypeError):
                continue
            ran, body = (
                "DType",
                f"{step}; raise TypeError  # error: {str(error).partition('; ')[0]}",
            )
        results = [f"tk.Tensor[{x}]" for x in (one, two) if x[1:] == ran] + [f"tk.Tensor[tk.{ran}]"]
        parameters = f"a: tk.Tensor[{one}], b: tk.Tensor[{two}]"
        lines.append(f"def f{number}({parameters}) -> {' | '.join(results)}:\n    {body}")
    (tmp_path / "steps.py").write_text("\n".join(lines))
    assert len(lines) > 5 * len(STEPS)
    assert "\n".join(disagreements(tmp_path, errors_of(check()))) == ""


@pytest.mark.parametrize(
    ("name", "limits"),
    [("attention", [1e-5, 2e-2, 2e-1]), ("conjugate_gradient", [1e-4, 1e-4, 1e-11, 1e-11])],
)
def test_examples_run(name, limits):
    errors = re.findall(r"off by at most (\S+)", run(ROOT / "examples", name))
    assert all(float(error) < limit for error, limit in zip(errors, limits, strict=True))


def follow_the_setting(folder, check):
    (folder / "mixes.py").write_text(MIXES)
    (only,) = parsed(check())
    assert "unused-ignore" in only[2]
    (folder / "pyproject.toml").write_text('[tool.tensorkit]\npromotion = "strict"\n')
    assert disagreements(folder, errors_of(check())) == []
    for edit in ("", "# Edited.\n"):
        (folder / "first.py").write_text(edit + FIRST_ERROR)
        assert disagreements(folder, errors_of(check())) == []
    (folder / "mixes.py").write_text(MIXES.replace("tk.ones(2).double()", "tk.zeros(2).double()"))
    assert disagreements(folder, errors_of(check())) == []


@pytest.mark.thorough
def test_a_cache_follows_the_strict_setting(tmp_path, check):
    follow_the_setting(tmp_path, check)


@pytest.mark.thorough
def test_the_daemon_follows_the_strict_setting(tmp_path):
    configure_mypy(tmp_path, "tensorkit.mypy")
    try:
        follow_the_setting(tmp_path, lambda: run(tmp_path, "mypy.dmypy", "run", "."))
    finally:
        run(tmp_path, "mypy.dmypy", "stop")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ('promotion = "stirct"', "needs 'standard' or 'strict' for promotion, got 'stirct'"),
        pytest.param("promote = true", "has no 'promote', only promotion, shapes", marks=THOROUGH),
        pytest.param('shapes = "no"', "needs true or false for shapes, got 'no'", marks=THOROUGH),
    ],
)
def test_a_bad_setting_is_named(tmp_path, setting, message):
    mypy = '[tool.mypy]\nplugins = ["tensorkit.mypy"]\n'
    (tmp_path / "pyproject.toml").write_text(f"{mypy}[tool.tensorkit]\n{setting}\n")
    command = [sys.executable, "-m", "mypy", "--config-file", tmp_path / "pyproject.toml", "-c", ""]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 2 and message in done.stdout + done.stderr
    assert "Traceback" not in done.stderr

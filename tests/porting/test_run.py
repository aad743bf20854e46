"""`python -m tensorkit run`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).with_name("scripts")


def python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=Path(__file__).parents[2],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    return done.returncode, done.stdout, done.stderr


def test_imports_and_switches_even_where_pytorch_is_installed(tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('the real one')")
    outcome = python("-m", "tensorkit", "run", SCRIPTS / "imports.py", PYTHONPATH=str(tmp_path))
    assert outcome == (0, "done\n", "")


@pytest.mark.thorough
def test_threads_and_processes():
    status, output, errors = python("-m", "tensorkit", "run", SCRIPTS / "workers.py")
    assert status == 0, errors
    assert output.split()[:5] == ["tensorkit.float32"] * 5
    assert output.endswith("spawn lost process 0, with exit code 3\n")


def test_a_script_sees_what_it_does_under_plain_python(tmp_path):
    script = tmp_path / "my script.py"
    script.write_text(
        "import sys\nprint(sys.argv, sys.path[0], __name__, __file__, __debug__)\nprint(1 / 0)"
    )
    arguments = script, "--help", "--", "-m", "run"
    expected = python("-O", *arguments)
    assert expected[0] == 1 and "ZeroDivisionError" in expected[2]
    assert python("-Om", "tensorkit", "run", *arguments) == expected

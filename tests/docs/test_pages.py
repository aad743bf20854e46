"""Every example in the README and the manual runs, and the typed ones check."""

import doctest
import re

import numpy as np
import pytest

import tensorkit as tk
from tests.static.checkers import ROOT, configure_mypy, disagreements, errors_in, run
from tools.docs import figures, readme

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL))


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, language)]


@pytest.mark.parametrize("page", pages_with("pycon"))
def test_sessions_print_what_they_show(page):
    scope = {"tk": tk, "np": np}
    test = doctest.DocTestParser().get_doctest(blocks(page, "pycon"), scope, page.name, None, 0)
    report = []
    outcome = doctest.DocTestRunner().run(test, out=report.append)
    assert outcome.attempted and not outcome.failed, "".join(report)


@pytest.mark.parametrize("page", pages_with("python"))
def test_programs_run(page, tmp_path):
    # A line that the checker rejects is there to be read.
    source = re.sub(r"^( *).*  # error.*$", r"\1pass", blocks(page, "python"), flags=re.MULTILINE)
    (tmp_path / "example.py").write_text(f"{source}\nprint('finished')\n")
    assert run(tmp_path, "example").endswith("finished\n")


def test_programs_check_strictly(tmp_path):
    configure_mypy(tmp_path, "tensorkit.mypy")
    for number, page in enumerate(PAGES):
        (tmp_path / f"page_{number}.py").write_text(blocks(page, "python"))
    assert disagreements(tmp_path, errors_in(tmp_path, "mypy")) == []


def test_readme_repeats_the_recorded_ratios():
    text = PAGES[0].read_text(encoding="utf-8")
    assert readme.updated(text, figures.recorded()) == text, "run python -m tools.docs.readme"


@pytest.mark.thorough
def test_demo_classifies_and_its_variant_does_not():
    def accuracy(name):
        return float(run(ROOT / "examples", name).partition("%")[0])

    assert accuracy("digits") > 85
    assert accuracy("digits_buggy") < 30
    assert accuracy("digits_misshapen") < 30


def test_training_example_learns(tmp_path):
    output = run(ROOT / "examples", "train_digits", tmp_path / "loss.png")
    assert float(output.partition("%")[0]) >= 95
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")


def test_pooling_example_learns():
    assert float(run(ROOT / "examples", "pool_sequences").partition("%")[0]) >= 95


@pytest.mark.thorough
def test_a_static_step_reaches_the_same_losses():
    lines = run(ROOT / "examples", "train_static", "5").splitlines()
    eager, static = ([*map(float, line.partition("losses")[2].split())] for line in lines)
    assert len(eager) == 5 and eager[-1] < eager[0] / 5
    assert static == pytest.approx(eager, abs=2e-5)

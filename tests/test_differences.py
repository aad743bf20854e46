"""Where tensorkit departs from PyTorch, it does what the table says."""

import re
from pathlib import Path

import pytest

import tensorkit as tk
from tests.differences import DIFFERENCES
from tests.outcomes import described, mismatch
from tests.programs import run_program


@pytest.mark.parametrize("name", [name for name, entry in DIFFERENCES.items() if entry.example])
def test_difference(name):
    example, ours = DIFFERENCES[name]
    if isinstance(ours, str):
        actual, expected = (described(run_program(tk, source)) for source in (example, ours))
        assert mismatch(actual, expected) is None
    else:
        with pytest.raises(ours):
            run_program(tk, example)


def test_the_manual_lists_the_same_differences():
    page = (Path(__file__).parents[1] / "docs" / "porting.md").read_text(encoding="utf-8")
    listed = re.findall(r"^- \*\*(.+?)\.\*\*", page, re.MULTILINE)
    assert sorted(map(str.lower, listed)) == sorted(map(str.lower, DIFFERENCES))

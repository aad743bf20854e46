"""The interpreter raises no false alarm on random functions that run."""

import pytest

from tests.shapes import valid_programs
from tests.shapes.interpreting import interpret


@pytest.mark.parametrize(
    "seeds", [range(25), pytest.param(range(25, 400), marks=pytest.mark.thorough)]
)
def test_random_valid_programs_get_no_error(seeds):
    text = valid_programs.program(seeds) + "tk.ones(2).sum(1)\n"
    errors = {text.splitlines()[line - 1]: error for line, error in interpret(text)[0].items()}
    assert errors == {"tk.ones(2).sum(1)": "sum has no dimension 1; shape (2,)"}

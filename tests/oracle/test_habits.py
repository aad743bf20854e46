"""What `tests/habits` expects is what PyTorch does."""

import pytest
import torch

from tests.habits.assertions import ASSERTIONS, raised_by
from tests.habits.programs import PROGRAMS
from tests.oracle import names
from tests.programs import output_of, run_program


@pytest.mark.parametrize("line", PROGRAMS)
def test_program(line):
    assert run_program(torch, PROGRAMS[line])


@pytest.mark.parametrize("arguments", ASSERTIONS)
def test_assert_close(arguments):
    assert raised_by(torch, arguments) is ASSERTIONS[arguments]


def test_the_list_of_pytorchs_names_is_current():
    # Which submodules are attributes depends on what has been imported.
    listed = output_of("from tests.oracle import names; print(names.text())")
    assert listed == names.FILE.read_text(encoding="utf-8").strip()

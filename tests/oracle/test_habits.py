"""What `tests/habits` expects is what PyTorch does."""

import pytest
import torch

from tests.habits.assertions import ASSERTIONS, raised_by
from tests.habits.programs import PROGRAMS
from tests.programs import run_program


@pytest.mark.parametrize("line", PROGRAMS)
def test_program(line):
    assert run_program(torch, PROGRAMS[line])


@pytest.mark.parametrize("arguments", ASSERTIONS)
def test_assert_close(arguments):
    assert raised_by(torch, arguments) is ASSERTIONS[arguments]

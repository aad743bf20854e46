"""Where tensorkit departs from PyTorch, it does what the table says."""

import pytest

import tensorkit as tk
from tests.differences import DIFFERENCES
from tests.outcomes import described, mismatch
from tests.programs import run_program


@pytest.mark.parametrize("name", [name for name, entry in DIFFERENCES.items() if entry.example])
def test_difference(name):
    _, example, ours = DIFFERENCES[name]
    if isinstance(ours, str):
        actual, expected = (described(run_program(tk, source)) for source in (example, ours))
        assert mismatch(actual, expected) is None
    else:
        with pytest.raises(ours):
            run_program(tk, example)

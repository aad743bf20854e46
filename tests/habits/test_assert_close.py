import pytest

import tensorkit as tk
from tests.habits.assertions import ASSERTIONS, raised_by


@pytest.mark.parametrize("arguments", ASSERTIONS)
def test_verdict(arguments):
    assert raised_by(tk, arguments) is ASSERTIONS[arguments]


def test_the_message_says_where_and_by_how_much():
    actual, expected = {"w": tk.tensor([[1.0, 4.0]])}, {"w": tk.tensor([[1.0, 2.0]])}
    with pytest.raises(AssertionError) as caught:
        tk.testing.assert_close(actual, expected, msg=lambda text: f"Step 3: {text}")
    for part in ("Step 3: ", "1 / 2 (50.0%)", "difference: 2.0 at index (0, 1)", "item ['w']"):
        assert part in str(caught.value)


def test_jagged_tensors_and_other_devices(gpu):
    rows = tk.nested.nested_tensor([[1.0], [2.0, 3.0]])
    tk.testing.assert_close(rows, rows * 1)
    tk.testing.assert_close(tk.ones(1, device=gpu), tk.ones(1), check_device=False)
    for pair in ((rows, -rows), (tk.ones(1, device=gpu), tk.ones(1))):
        with pytest.raises(AssertionError):
            tk.testing.assert_close(*pair)

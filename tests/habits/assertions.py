"""The arguments of `assert_close`, and what it raises for them, in PyTorch too."""

from tests.programs import run_program

ASSERTIONS = {
    "x, x + 1e-6": None,
    "x, x + 1e-4": AssertionError,
    "x.double(), x.double() + 1e-6": AssertionError,
    "x.half(), x.half() + 1e-3": None,
    "x, x + 1, rtol=0, atol=1": None,
    "x, x, rtol=0": ValueError,
    "x, x[None]": AssertionError,
    "x, x.double()": AssertionError,
    "x, x.double() + 1e-6, check_dtype=False": None,
    "x * nan, x * nan": AssertionError,
    "x * nan, x * nan, equal_nan=True": None,
    "x * inf, x * inf": None,
    "x, x * inf": AssertionError,
    "x * 1j, x * -1j": AssertionError,
    "T.tensor([2**60]), T.tensor([2**60 + 1])": AssertionError,
    "x > 1, x > 0": AssertionError,
    "x.clone().requires_grad_(), T.nn.Parameter(x)": None,
    "x, T.nn.Parameter(x), allow_subclasses=False": TypeError,
    "x.repeat(2)[::2], T.ones(2), check_stride=True": AssertionError,
    "x[:0], x[:0]": None,
    "1.0, 1.0 + 1e-9": None,
    "1.0, 1.0 + 1e-6": AssertionError,
    "1, 1.0": AssertionError,
    "1, 1.0, check_dtype=False": None,
    "True, False": AssertionError,
    "np.ones(2), np.ones(2) + 1e-9": None,
    "x, x.numpy()": TypeError,
    "x[0], 1.0": TypeError,
    "'a', 'a'": TypeError,
    "[x, {'a': (1, None)}], (x, {'a': [1, None]})": None,
    "[x], [x, x]": AssertionError,
    "{'a': x}, {'b': x}": AssertionError,
    "{'a': [x]}, {'a': [-x]}": AssertionError,
}


def raised_by(library, arguments):
    try:
        run_program(library, f"x = T.tensor([1.0, 2.0]); T.testing.assert_close({arguments})")
    except Exception as error:
        return next(k for k in (AssertionError, TypeError, ValueError) if isinstance(error, k))
    return None

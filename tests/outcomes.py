"""What a call gave, in a form that either library's results can take, and how two compare."""

from functools import cache
from typing import NamedTuple

import ml_dtypes
import numpy as np

from tests.factors import FACTORS, products_of

# By the result's dtype: relative and absolute tolerances. They are `torch.testing`'s relative
# ones, with absolute ones that are tighter. Exact dtypes have none.
TOLERANCES = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-6),
    "float64": (1e-12, 1e-13),
    "complex32": (1e-3, 1e-5),
    "complex64": (1.3e-6, 1e-6),
    "complex128": (1e-12, 1e-13),
}
_WIDENED = {"bfloat16": "float32", "complex32": "complex64"}
_BUILT_INS = (NotImplementedError, IndexError, OverflowError, TypeError, ValueError, RuntimeError)
# PyTorch raises these as a RuntimeError too.
_FAILURES = ("INTERNAL ASSERT FAILED", "can't allocate memory")


class OracleFault(Exception):
    """The code that asks PyTorch went wrong, so there is no answer to compare with."""


class Values(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    # None where only the dtype and shape are known.
    array: np.ndarray | None
    # What each element may differ by beyond the tolerance: see oracle/rounding.py.
    slack: np.ndarray | float = 0.0


class Refusal(NamedTuple):
    kinds: tuple[str, ...]  # The built-in exceptions that it is, the most specific first.
    message: str = ""


class Several(NamedTuple):
    fields: tuple[str, ...]
    items: tuple


def name_of(dtype):
    return str(dtype).rpartition(".")[2]


def storage_name(dtype):
    return _WIDENED.get(dtype, dtype)


def is_tensor(value):
    return type(value).__name__ == "Tensor"


def array_of(tensor):
    """A copy of either library's tensor. The dtypes that NumPy lacks are widened."""
    dtype = name_of(tensor.dtype)
    if hasattr(tensor, "_data"):
        array = tensor._data.get() if tensor.is_cuda else tensor._data
        assert type(array) is np.ndarray and array.dtype == _storage(dtype), "wrongly stored"
        return array.astype(storage_name(dtype))
    if dtype in _WIDENED:
        tensor = tensor.float() if dtype == "bfloat16" else tensor.cfloat()
    return tensor.numpy(force=True).copy()


@cache
def _storage(dtype):
    return np.dtype(getattr(ml_dtypes, dtype, dtype))


def described(result):
    if is_tensor(result):
        return Values(name_of(result.dtype), tuple(result.shape), array_of(result))
    if isinstance(result, np.ndarray):
        array = result.astype(storage_name(result.dtype.name))
        return Several(("ndarray",), (Values(result.dtype.name, result.shape, array),))
    if isinstance(result, tuple) and result and is_tensor(result[0]):
        return Several(getattr(result, "__match_args__", ()), tuple(map(described, result)))
    return repr(result).replace("tensorkit.", "").replace("torch.", "")


def refusal(error):
    """An error that refuses nothing, such as a NameError or a fault in PyTorch, is raised again."""
    kinds = tuple(kind.__name__ for kind in _BUILT_INS if isinstance(error, kind))
    lacks_dtype = "Unrecognized ScalarType" in str(error)  # `renorm` refuses complex32 like this.
    if not kinds or (any(sign in str(error) for sign in _FAILURES) and not lacks_dtype):
        raise error
    return Refusal(kinds, str(error).partition("\n")[0])


def outcome(function, *arguments, refusals=Exception):
    try:
        result = function(*arguments)
    except refusals as error:
        return refusal(error)
    return described(result)


def _shares_memory(a, b):
    if hasattr(a, "untyped_storage"):
        return a.numel() and a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()
    return a.device == b.device and np.may_share_memory(a._data, b._data)


def aliases(result, tensors):
    """Says which of the named tensors the result is, or is a view of."""
    results = filter(is_tensor, result if isinstance(result, tuple) else [result])
    return ", ".join(
        f"is {name}" if item is tensor else f"views {name} with strides {_strides(item)}"
        for item in results
        for name, tensor in sorted(tensors.items())
        if item is tensor or _shares_memory(item, tensor)
    )


def _strides(tensor):
    return [step for step, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]


def observed(scope, function, *arguments, refusals=Exception):
    """The outcome, with the aliases of the result and the inputs that changed, if there are any."""
    try:
        result = function(*arguments)
    except refusals as error:
        assert not scope.written(), f"a refused call wrote to {scope.written()}"
        return refusal(error)
    shared, written = aliases(result, scope.tensors()), scope.written()
    if not shared and not written:
        return described(result)
    items = (described(result), shared, *[described(scope[name]) for name in written])
    return Several(("result", "aliases", *written), items)


def without_values(value):
    if isinstance(value, Several):
        return value._replace(items=tuple(map(without_values, value.items)))
    return value._replace(array=None) if isinstance(value, Values) else value


def result_of(answer):
    is_observed = isinstance(answer, Several) and answer.fields[:1] == ("result",)
    return answer.items[0] if is_observed else answer


def with_slack(answer, share):
    """For sums of terms that cancel: allows each tensor a share of its largest element, or of 1."""
    if isinstance(answer, Several):
        return answer._replace(items=tuple(with_slack(item, share) for item in answer.items))
    if not isinstance(answer, Values):
        return answer
    sizes = np.abs(answer.array[np.isfinite(answer.array)])
    return answer._replace(slack=share * float(sizes.max(initial=1)))


def _close(actual, expected, dtype, slack):
    if dtype not in TOLERANCES:
        return actual == expected
    relative, absolute = TOLERANCES[dtype]
    wide = np.result_type(expected, np.float64)
    with np.errstate(all="ignore"):
        actual, expected = actual.astype(wide), expected.astype(wide)
        near = np.abs(actual - expected) <= slack + absolute + relative * np.abs(expected)
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    if wide.kind == "c":  # There is one complex infinity, and no agreement on how to write it.
        same |= (
            ~np.isfinite(actual) & ~np.isfinite(expected) & (np.isinf(actual) == np.isinf(expected))
        )
    return same | (near & np.isfinite(expected))


def _brief(value):
    return f"{value.dtype}{list(value.shape)}" if isinstance(value, Values) else repr(value)[:200]


def mismatch(actual, expected):
    """How the outcomes differ, or None if they agree."""
    if type(actual) is type(expected):
        if isinstance(expected, Refusal):
            if expected.kinds[0] in actual.kinds:
                return None
        elif isinstance(expected, Several):
            if (actual.fields, len(actual.items)) == (expected.fields, len(expected.items)):
                problem = next(filter(None, map(mismatch, actual.items, expected.items)), None)
                return problem and _wrong_products(actual, expected, problem)
        elif isinstance(expected, Values):
            if actual[:2] == expected[:2]:
                return _wrong_values(actual, expected)
        elif actual == expected:
            return None
    return f"got {_brief(actual)}, expected {_brief(expected)}"


def _wrong_products(actual, expected, problem):
    """Factors may differ in sign or phase. Their products round as a few of their elements do."""
    if expected.fields not in FACTORS or mismatch(actual, without_values(expected)):
        return problem
    ours, theirs = (
        products_of(x.fields, [item.array for item in x.items]) for x in (actual, expected)
    )
    share = 2 * TOLERANCES[expected.items[0].dtype][0]
    ours, theirs = ([Values(x.dtype.name, x.shape, x) for x in side] for side in (ours, theirs))
    return next(filter(None, map(mismatch, ours, [with_slack(x, share) for x in theirs])), None)


def _wrong_values(actual, expected):
    if expected.array is None or actual.array.tobytes() == expected.array.tobytes():
        return None
    wrong = np.flatnonzero(~_close(actual.array, expected.array, expected.dtype, expected.slack))[
        :4
    ]
    if not wrong.size:
        return None
    got, wanted = actual.array.flat[wrong].tolist(), expected.array.flat[wrong].tolist()
    return f"at {wrong.tolist()} got {got}, expected {wanted} in {expected.dtype}"


class Findings:
    """Collects every mismatch of one test, so that a failure shows the whole pattern."""

    def __init__(self):
        self.compared, self.lines = 0, []

    def compare(self, label, actual, expected):
        self.require(label, not (problem := mismatch(actual, expected)), problem)

    def require(self, label, holds, problem):
        self.compared += 1
        if not holds:
            self.lines.append(f"{label}: {problem}")

    def check(self):
        assert self.compared, "nothing was compared"
        assert not self.lines, "\n".join([f"{len(self.lines)} mismatches", *self.lines[:40]])

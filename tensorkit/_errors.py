"""The errors that tensorkit raises.

Each derives from `TensorkitError` and from the built-ins that PyTorch raises in its place, so
ported `except` clauses keep working. Write a message as a predicate ("needs a floating tensor"):
the public function that the user called puts its own name in front.
"""

from __future__ import annotations

import inspect
import sys
import warnings
from typing import Self

from tensorkit._pytorch.advice import advice_for
from tensorkit._pytorch.names import NAMES, is_listed


class TensorkitError(Exception):
    """The base class of every error that tensorkit raises.

    >>> try:
    ...     tk.tensor([1, 2]).mean()
    ... except tk.TensorkitError as error:
    ...     print(error)
    mean needs a floating or complex tensor, got int64; pass dtype= or call .float()
    """

    def __init__(self, complaint: str, subject: str = "") -> None:
        self._complaint = complaint
        super().__init__(f"{subject} {complaint}".lstrip())


class OpError(TensorkitError, RuntimeError):
    """Shapes, values or memory that an op cannot work with."""


class ShapeError(OpError, TypeError):
    """A shape that breaks an annotation of a :func:`checked` function.

    >>> issubclass(tk.ShapeError, TypeError)
    True
    """


class MalformedShape(TensorkitError, ValueError):
    """An annotation's string that is not a shape. `column` counts from 0 within it."""

    def __init__(self, text: str, column: int = 0, reason: str = "") -> None:
        self.column = column
        place = f'"{text}" is not a shape, at character {column + 1}: {reason}'
        super().__init__(place if reason else text)  # Unpickling gives only the message.


class LinAlgError(OpError):
    """A matrix that cannot be factorised, such as a singular one. In a batch, it says which.

    >>> try:
    ...     tk.linalg.inv(tk.zeros(2, 2))
    ... except tk.linalg.LinAlgError as error:
    ...     print(error)
    inv needs an invertible matrix, got a singular one
    """


class DTypeError(TensorkitError, NotImplementedError, TypeError):
    """A dtype that an op refuses. `NotImplementedError` is a `RuntimeError`."""


class ArgumentTypeError(TensorkitError, TypeError):
    """An argument of the wrong Python type."""


class ArgumentValueError(TensorkitError, ValueError, RuntimeError):
    """An argument of the right type with a value that has no meaning."""


class OutOfRangeError(TensorkitError, IndexError, RuntimeError):
    """A dimension or an index that the tensor does not have."""


class IndexTypeError(OutOfRangeError, DTypeError):
    """Something that cannot be an index."""


class ScalarOverflowError(TensorkitError, OverflowError, ValueError, RuntimeError):
    """A number that its dtype cannot hold."""


class IntegerDivisionError(TensorkitError, ZeroDivisionError, RuntimeError):
    """An integer divided by zero."""


class AllocationError(TensorkitError, MemoryError, RuntimeError):
    """A tensor too large to exist."""

    # Once Dask is imported, unpickling calls this, and `MemoryError`'s refuses a mixed class.
    def __new__(cls, *args: object) -> Self:
        return Exception.__new__(cls, *args)


class GradientError(TensorkitError, RuntimeError):
    """A gradient that cannot be had, or a write that would make one wrong."""


class TransformError(TensorkitError, RuntimeError):
    """Something that cannot be done under `vmap`."""


class FileError(TensorkitError, ValueError, RuntimeError):
    """A file that does not hold what it should."""


class MissingKeyError(TensorkitError, KeyError):
    """Saved state that lacks an entry."""


class DatasetError(ArgumentValueError, AssertionError):
    """Parts that cannot make a dataset."""


class NoSuchItemError(OutOfRangeError, ValueError):
    """An index that a dataset does not have."""


class WorkerError(TensorkitError, RuntimeError):
    """A loader's worker that died, was too slow, or made what it cannot send."""


class UnsupportedError(TensorkitError, NotImplementedError, TypeError):
    """One of PyTorch's calls that has no counterpart here."""


class NotOnDaskError(UnsupportedError):
    """A call that Dask tensors do not have."""

    def __init__(self, complaint: str = "", subject: str = "", *, writes: bool = False) -> None:
        cannot = "cannot write to or from" if writes else "does not run on"
        super().__init__(complaint or f"{cannot} a Dask tensor; call .compute() first", subject)


class DeviceError(TensorkitError, RuntimeError, AssertionError):
    """A device that is missing, or tensors on different devices."""


def not_dense(subject: str = "") -> UnsupportedError:
    return UnsupportedError(
        "is not offered for a jagged tensor; use .values(), .unbind() or .to_padded_tensor()",
        subject,
    )


def with_subject(error: TensorkitError | MemoryError, subject: str) -> TensorkitError:
    """Make `subject` the subject of the message. The outermost call has the last word."""
    if not isinstance(error, TensorkitError):
        return AllocationError(f"ran out of memory: {error}", subject)
    error.args = (f"{subject} {error._complaint}",)
    return error


def warn(message: str) -> None:
    """Issue a `UserWarning` from the line that called into tensorkit."""
    frame, level = inspect.currentframe(), 1
    while frame and (
        frame.f_code.co_filename == "<tensorkit>"
        or frame.f_globals.get("__name__", "").startswith("tensorkit.")
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def explanation_of_missing(path: str) -> str:
    """For one of PyTorch's names that we lack, such as "torch.jit"."""
    advice = advice_for(path) or "the manual's page \"PyTorch's names\" lists what it has"
    return f"PyTorch has {path}, but tensorkit does not: {advice}"


def missing_attribute(module: str, name: str) -> AttributeError:
    """For `tensorkit`, one of its public modules, or what stands for either as `torch`."""
    path = ".".join(["torch", *module.split(".")[1:], name])
    reason = f". {explanation_of_missing(path)}" if is_listed(path) else ""
    if not reason and path.rpartition(".")[0] not in NAMES and (advice := advice_for(path)):
        reason = f". tensorkit has only a part of this module: {advice}"
    return AttributeError(f"module {module!r} has no attribute {name!r}{reason}")


def explain_missing_names(module: str) -> None:
    """Call it in a public module. Checkers do not see the `__getattr__` that this sets."""

    def refuse(name: str) -> object:
        raise missing_attribute(module, name)

    vars(sys.modules[module])["__getattr__"] = refuse

"""Our error codes, and every use of the internals of mypy's error stream."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from mypy.build import BuildManager
from mypy.checker import TypeChecker
from mypy.checker_state import checker_state
from mypy.errorcodes import ErrorCode
from mypy.errors import ErrorInfo, Errors, ErrorWatcher
from mypy.nodes import Context
from mypy.options import Options

DTYPE = ErrorCode("dtype", "Check that an op takes its arguments' dtypes", "tensorkit")
MISMATCH = ErrorCode("dtype-mismatch", "Check dtypes against annotations", "tensorkit")
SCALAR = ErrorCode("dtype-scalar", "Check numbers whose class decides a dtype", "tensorkit")
CONVERSION = ErrorCode("dtype-conversion", "Check modules converted in place", "tensorkit")
PROMOTION = ErrorCode("dtype-promotion", "Check for implicit mixes of dtypes", "tensorkit")


class Complaint(NamedTuple):
    text: str
    code: ErrorCode


@contextmanager
def _unwatched(errors: Errors) -> Iterator[None]:
    watchers, errors._watchers = errors._watchers, []
    try:
        yield
    finally:
        errors._watchers = watchers


def is_reported(checker: TypeChecker, code: ErrorCode, node: Context) -> bool:
    return any(
        (info.line, info.column, info.code) == (node.line, node.column, code)
        and (info.end_line, info.end_column) == (node.end_line, node.end_column)
        for info in checker.errors.error_info_map.get(checker.errors.file, ())
    )


def report(checker: TypeChecker, complaint: Complaint, node: Context) -> None:
    """Report once, and unseen by mypy, which would take it for an overload that does not fit."""
    if not checker.current_node_deferred and not is_reported(checker, complaint.code, node):
        with _unwatched(checker.errors):
            checker.msg.fail(complaint.text, node, code=complaint.code)


def reword(errors: Errors, info: ErrorInfo, complaint: Complaint) -> None:
    """Report one of mypy's errors with another text and code."""
    # A new one, as mypy may replay the old from its cache of expressions.
    with _unwatched(errors):
        errors.report(
            info.line,
            info.column,
            complaint.text,
            complaint.code,
            origin_span=info.origin_span,
            end_line=info.end_line,
            end_column=info.end_column,
        )


@contextmanager
def trial(checker: TypeChecker) -> Iterator[ErrorWatcher]:
    """Check something without leaving errors or types behind."""
    with checker.msg.filter_errors(filter_revealed_type=True) as watcher, checker.local_type_map:
        yield watcher


class Interceptor:
    """Offers each error that mypy is about to keep. One that is taken goes, with its notes."""

    def __init__(self, options: Options, takes: Callable[[TypeChecker, ErrorInfo], bool]) -> None:
        self._options = options
        self._takes = takes
        self._watchers: list[ErrorWatcher] | None = None
        self.managers: list[BuildManager] = []
        self._taken: tuple[str, int] | None = None

    def install(self) -> None:
        """Call this often: the daemon forgets its watchers on each run."""
        if self._watchers is None:
            # Only hooks are given the errors, and a module may have an error before any hook runs.
            owners = gc.get_referrers(self._options)
            self.managers += [owner for owner in owners if isinstance(owner, BuildManager)]
            self._watchers = [
                ErrorWatcher(manager.errors, filter_errors=self._drops) for manager in self.managers
            ]
        for watcher in self._watchers:
            if watcher not in watcher.errors._watchers:
                watcher.errors._watchers.insert(0, watcher)

    def _drops(self, file: str, info: ErrorInfo) -> bool:
        checker = checker_state.type_checker
        if not isinstance(checker, TypeChecker) or info.blocker:
            return False
        if info.severity == "note":
            return self._taken == (file, info.line) and not info.message.startswith("Revealed")
        is_taken = file not in checker.errors.ignored_files and self._takes(checker, info)
        self._taken = (file, info.line) if is_taken else None
        return is_taken

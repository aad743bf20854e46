"""One recorded kernel, and the instructions that it comes down to."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from tensorkit._backends.devices import Device
from tensorkit._codegen.expressions import Expr
from tensorkit._codegen.planning import Launch
from tensorkit._static.memory import Buffer, Place, places_in


class Diverged(Exception):
    """A value took a replay off the path that was recorded."""


class Kind(enum.Enum):
    KERNEL = enum.auto()
    DRAW = enum.auto()
    # Reads a number from Python, for `changing`.
    NUMBER = enum.auto()
    # Python that may change anything, for `each_call`.
    EFFECT = enum.auto()
    # An op has branched on a value, or has given a shape that the value could change.
    ASSUMPTION = enum.auto()


class UfuncLoop(NamedTuple):
    """One of NumPy's inner loops, to be run once for each row of `offsets`."""

    # The function, its context and its own data, and then what keeps those alive.
    loop: tuple[int, int, int, object]
    sizes: list[int]
    strides: list[int]
    offsets: list[list[int]]
    # Whether an invalid operation is an error, which is how LAPACK's failures show.
    is_strict: bool = False


class NativeCall(NamedTuple):
    code: Any  # As `NativeKernel` compiled it.
    # With `Ellipsis` for each array.
    arguments: tuple[object, ...]
    threads: int


class GeneratedLoop(NamedTuple):
    launch: Launch
    scalars: list[object]


class Instruction(NamedTuple):
    # An expression is stored in the first place, and its arrays' slots count from there.
    # A bool is the outcome that a branch on the one place must have.
    work: Expr | UfuncLoop | NativeCall | GeneratedLoop | bool
    places: tuple[Place, ...]
    written: tuple[bool, ...]

    @property
    def can_stop(self) -> bool:
        """If it does, its step runs in Python, which raises the error or takes the other path."""
        work = self.work
        if isinstance(work, NativeCall):
            return bool(work.code.has_status)
        return work.is_strict if isinstance(work, UfuncLoop) else isinstance(work, bool)


class Source(NamedTuple):
    """Where a step comes from."""

    op: str
    # What its errors name, which is the call that the user made.
    subject: str
    line: str


@dataclass(eq=False)
class Step:
    kind: Kind
    kernel: Callable[..., Any]
    # With a place for each array.
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: Any
    target: Place | None
    # The buffers of the results that are no views.
    made: list[Buffer]
    device: Device
    source: Source
    number: int
    # None if it can run only in Python.
    instructions: list[Instruction] | None = None

    @property
    def operands(self) -> list[Place]:
        return places_in((self.args, self.kwargs))

    @property
    def is_seen_outside(self) -> bool:
        """Whether it changes something that outlasts the call, other than a generator."""
        return self.kind is Kind.EFFECT or bool(self.target and self.target.buffer.is_outside)

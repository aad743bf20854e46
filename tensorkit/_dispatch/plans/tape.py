"""The kernels that one call ran, and the arrays that passed between them."""

from __future__ import annotations

import enum
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensorkit._core.graph import next_number

# A plan keeps a result that depends on no operand, such as a mask, up to this size.
SMALL = 1024
# A longer call spends its time elsewhere, and would be slow to compile.
_MOST_STEPS = 400

# Kernels take and give every sort of value.
Kernel: TypeAlias = Callable[..., Any]


class Unplannable(BaseException):
    """The call did something that a plan cannot repeat. No kernel's `except` may catch it."""


class Value:
    """An array or a scalar that a plan computes or is given."""

    def __init__(self, name: str, example: object, root: Value | None = None) -> None:
        self.name = name
        # The value whose memory it is a view of, or itself.
        self.root = root or self
        self.is_input = False
        self.is_written = False
        # What it first held, if no input had a say in that.
        self.constant: Any = None
        self.size: int = getattr(example, "size", 1)
        self.layout = layout_of(example)
        self.storage: np.dtype[Any] | None = getattr(example, "dtype", None)

    @property
    def is_constant(self) -> bool:
        return self.constant is not None and not self.root.is_written


def layout_of(array: object) -> tuple[Any, ...] | None:
    return (array.shape, array.strides, array.dtype) if type(array) is np.ndarray else None


class Effect(enum.Enum):
    NONE = enum.auto()  # It can be left out if nothing uses its result.
    RAISES = enum.auto()
    WRITES = enum.auto()
    DRAWS = enum.auto()


class Step(NamedTuple):
    # A function, or the name of a method of the first argument, or with a dot of an attribute.
    function: Kernel | str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # A value, a tuple of them or None. A bool is the outcome that a branch took.
    result: Any
    effect: Effect
    target: Value | None = None
    # Whether the function is one whose results' layouts a plan must check.
    is_opaque: bool = False

    def operands(self) -> list[Value]:
        return list(values_in((self.args, tuple(self.kwargs.values()))))


def values_in(nest: object) -> Iterator[Value]:
    if type(nest) is Value:
        yield nest
    elif type(nest) is tuple or type(nest) is list:
        for item in nest:
            yield from values_in(item)


def is_view_of(array: Any, other: object) -> bool:
    if type(array) is not np.ndarray or type(other) is not np.ndarray:
        return False
    if array is other:
        return True
    base = array.base
    return base is not None and (
        base is other or base is other.base or np.may_share_memory(array, other)
    )


class Tape:
    def __init__(self, allows_branches: bool) -> None:
        self.steps: list[Step] = []
        # False once the call has done something that the steps leave out.
        self.is_whole = True
        # A branch on a value becomes a check that it goes the same way, which needs a way back.
        self.allows_branches = allows_branches
        # The numbers that a plan takes afresh on each call, by their parameter's name.
        self.numbers: dict[str, tuple[object, Value]] = {}
        self.used_numbers: set[str] = set()
        # Whether a kernel has asked for a shape or for strides, or has run as a whole.
        self.depends_on_shapes = False
        # What the last step gave, if its shapes depend on values. Nothing may follow it.
        self.open_results: list[Value] = []
        self.dtypes: set[object] = set()
        self._values: dict[int, tuple[weakref.ref[Any], Value]] = {}
        self._count = 0
        # Older nodes are not of this call.
        self.first_node = next_number()

    def fresh(self, example: object, root: Value | None = None) -> Value:
        self._count += 1
        return Value(f"v{self._count}", example, root)

    def add_input(self, array: Any) -> Value:
        value = self.fresh(array)
        value.is_input = True
        self.bind(array, value)
        return value

    def bind(self, array: Any, value: Value) -> None:
        if type(array) is not np.ndarray:
            raise Unplannable
        self._values[id(array)] = weakref.ref(array), value
        self.dtypes.add(array.dtype)

    def value_of(self, array: object) -> Value:
        reference, value = self._values.get(id(array), (None, None))
        if reference is None or value is None or reference() is not array:
            raise Unplannable  # It was made outside any kernel.
        return value

    def add(self, step: Step, examples: list[tuple[Value, object]]) -> Any:
        """Append a step whose `result` is still the real one, and give the values that replace it.

        `examples` has each value among the operands, with what it stood for.
        """
        if len(self.steps) >= _MOST_STEPS:
            raise Unplannable
        is_constant = step.effect in (Effect.NONE, Effect.RAISES) and all(
            value.is_constant for value, _ in examples
        )

        def value_for(result: object) -> Value:
            viewed = next((value for value, array in examples if is_view_of(result, array)), None)
            value = self.fresh(result, viewed and viewed.root)
            if is_constant and value.size <= SMALL:
                is_own = type(result) is np.ndarray and viewed is None
                kept: Any = result.copy("K") if is_own else result  # type: ignore[attr-defined]
                value.constant = kept if layout_of(kept) == value.layout else None
            return value

        made: Any = step.result
        if isinstance(made, tuple):
            made = tuple(map(value_for, made))
        elif made is not None:
            made = value_for(made)
        if step.effect is Effect.DRAWS or (step.target and step.target.root.is_input):
            self.allows_branches = False
        if step.is_opaque and any(getattr(array, "ndim", 0) for _, array in examples):
            self.depends_on_shapes = True
        if step.target:
            step.target.root.is_written = True
        if made is not None or not is_constant:
            self.steps.append(step._replace(result=made))
        return made

    def leave_open(self) -> None:
        """Note that the shapes of the last step's results depend on values."""
        self.open_results = list(values_in(self.steps[-1].result))
        self.allows_branches = False
        for value in self.open_results:
            value.layout = value.constant = None

    def note_read(self, array: object) -> None:
        """Note that Python has read a tensor's elements."""
        self.is_whole = False

    def note_truth(self, array: object, outcome: bool) -> None:
        """Note that Python has read the truth of a tensor of one element."""
        try:
            self.add_branch(self.value_of(array), outcome)
        except Unplannable:
            self.is_whole = False

    def add_branch(self, condition: Value, outcome: bool) -> None:
        if condition.is_constant:
            return
        if not self.allows_branches:
            raise Unplannable
        self.steps.append(Step(bool, (condition,), {}, outcome, Effect.RAISES))

"""A set of deferred calls, described apart from its tensors and scalars, and its kernels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from tensorkit._backends.arrays import Array
from tensorkit._backends.devices import Device
from tensorkit._backends.generated import Routine
from tensorkit._backends.generated_chunks import map_chunks
from tensorkit._backends.layout import memory_order
from tensorkit._backends.placement import working_on
from tensorkit._codegen.expressions import NOTABLE, Expr, Memory, Number, Shape, cast
from tensorkit._codegen.planning import Allocation
from tensorkit._compile.pending import Call, Pending, Source, ancestry
from tensorkit._core.history import ON_DASK, TRACKED
from tensorkit._core.lowering import Element, fitted, is_number, lowered_call, wide
from tensorkit._core.op import Op
from tensorkit._core.tensor import Tensor
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.rule import Resolution


class Value(NamedTuple):
    """A result of a step. With a step of -1, it is one of the group's inputs."""

    step: int
    output: int


@dataclass(frozen=True)  # As a tuple it could equal a `Value`.
class Scalar:
    place: int
    # Its value if that may shape a kernel, and else 0.
    notable: float


class Step(NamedTuple):
    op: Op
    resolution: Resolution
    shape: Shape
    is_tracked: bool
    # As the op was called, and as its expression sees them where that differs.
    arguments: tuple[tuple[str, object], ...]
    values: tuple[tuple[str, object], ...]

    @property
    def sources(self) -> list[tuple[str, Value]]:
        return [(name, value) for name, value in self.arguments if isinstance(value, Value)]


class Input(NamedTuple):
    dtype: DType
    shape: Shape
    strides: Shape
    is_tracked: bool


class Group(NamedTuple):
    inputs: tuple[Input, ...]
    steps: tuple[Step, ...]
    # Each with the order of its axes in memory.
    results: tuple[tuple[Value, Shape], ...]
    device: Device

    def dtype_of(self, value: Value) -> DType:
        if value.step < 0:
            return self.inputs[value.output].dtype
        return self.steps[value.step].resolution.results[value.output]

    def shape_of(self, value: Value) -> Shape:
        return (self.inputs[value.output] if value.step < 0 else self.steps[value.step]).shape


class Scalars(NamedTuple):
    """By place: as the program gave them, and in the dtype that the kernel computes in."""

    given: tuple[object, ...]
    converted: tuple[object, ...]


class _Builder:
    def __init__(self) -> None:
        self.tensors: dict[int, Tensor[Any]] = {}
        self.steps: dict[tuple[Step, Call | None], int] = {}
        self.numbers: dict[Call, int] = {}
        self.scalars: dict[object, tuple[int, object, object]] = {}

    def value_of(self, source: Source) -> Value:
        if isinstance(source, Pending):
            return Value(self.numbers[source.call], source.output)
        self.tensors.setdefault(id(source), source)
        return Value(-1, list(self.tensors).index(id(source)))

    def _scalar(self, given: object, converted: Any, dtype: DType) -> Scalar:
        # By identity: were equal values one scalar, a chance equality would need a new kernel.
        key = id(given), dtype, repr(converted)
        place = self.scalars.setdefault(key, (len(self.scalars), given, converted))[0]
        return Scalar(place, float(converted) if float(converted) in NOTABLE else 0)

    def add(self, pending: Pending, is_apart: bool) -> None:
        call = pending.call
        arguments = call.arguments | {name: self.value_of(x) for name, x in call.sources()}
        values = {}
        for name, value in call.values.items():
            if is_number(call.op, name, value):
                arguments[name] = self._scalar(arguments[name], value, call.resolution.compute)
            else:
                values[name] = value
        # A view is known by its shape, and its own arguments may not be hashable.
        items = [("input", arguments["input"])] if pending.is_view else arguments.items()
        facts = call.op, call.resolution, pending.shape, call.is_tracked
        step = Step(*facts, tuple(items), tuple(values.items()))
        key = step, call if is_apart else None
        self.numbers[call] = self.steps.setdefault(key, len(self.steps))  # Repeats fall together.


def gathered(wanted: list[Pending], device: Device) -> tuple[Group, list[Tensor[Any]], Scalars]:
    builder = _Builder()
    # Equal results still have gradients of their own. The planner does their work once.
    apart = {pending.call for pending in wanted if pending.call.is_tracked}
    for pending in ancestry(wanted):
        builder.add(pending, pending.call in apart)
    tensors = list(builder.tensors.values())
    inputs = [
        Input(x.dtype, tuple(x._data.shape), x._data.strides, bool(x._key & TRACKED))
        for x in tensors
    ]
    results = [(builder.value_of(x), tuple(memory_order(x))) for x in wanted]
    scalars = [tuple([entry[n] for entry in builder.scalars.values()]) for n in (1, 2)]
    return (
        Group(tuple(inputs), tuple([step for step, _ in builder.steps]), tuple(results), device),
        tensors,
        Scalars(*scalars),
    )


def expressions_of(group: Group) -> list[Expr]:
    found = {
        Value(-1, slot): Expr("array", x.dtype, (), Memory(slot, x.strides), x.shape)
        for slot, x in enumerate(group.inputs)
    }
    for number, step in enumerate(group.steps):
        given = dict(step.arguments + step.values)
        for name, value in given.items():
            if isinstance(value, Value):
                given[name] = Element(found[value], group.dtype_of(value))
            elif isinstance(value, Scalar):
                detail = Number(value.notable, value.place)
                given[name] = Expr("scalar", wide(step.resolution.compute), (), detail)
        for output, result in enumerate(lowered_call(step.op, given, step.resolution)):
            found[Value(number, output)] = fitted(result, step.shape)
    return [cast(found[value], group.dtype_of(value)) for value, _ in group.results]


@lru_cache(maxsize=512)
def routine_of(group: Group) -> Routine:
    pairs = zip(expressions_of(group), group.results, strict=True)
    results = [(x, Allocation(x.shape, x.dtype, order)) for x, (_, order) in pairs]
    return Routine(results, len(group.inputs), group.device)


def computed(group: Group, tensors: Sequence[Tensor[Any]], scalars: Scalars) -> list[Array]:
    arrays = [tensor._data for tensor in tensors]
    if any(tensor._key & ON_DASK for tensor in tensors):
        return [map_chunks(x, arrays, scalars.converted) for x in expressions_of(group)]
    with working_on(group.device):
        return routine_of(group)(arrays, scalars.converted)[: len(group.results)]

"""A set of deferred calls, described apart from its tensors and scalars, and its kernels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from tensorkit._backends import caches
from tensorkit._backends.arrays import Array
from tensorkit._backends.dask.loops import map_chunks
from tensorkit._backends.devices import Device
from tensorkit._backends.generated import Routine
from tensorkit._backends.placement import working_on
from tensorkit._codegen.expressions import NOTABLE, Expr, Memory, Number, Shape, cast
from tensorkit._codegen.planning import Allocation
from tensorkit._compile.pending import DeferredCall, Pending, Source, Tensors, Watched, ancestry
from tensorkit._core.flags import ON_DASK, TRACKED
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.lowering import Element, fit_to_shape, is_number, lower_call, wide
from tensorkit._dispatch.op import Op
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


class Work(NamedTuple):
    """A group, and all that one run of it has of its own."""

    group: Group
    inputs: Tensors
    # What is read for each input: its own array, or a snapshot of that.
    arrays: list[Array]
    scalars: Scalars
    # By the number of the step.
    watched: dict[int, list[Watched]]
    # The steps whose results eager would not store either.
    inner: set[int]


class _Builder:
    def __init__(self) -> None:
        self.inputs: dict[tuple[int, int], tuple[int, Tensor[Any], Array]] = {}
        self.steps: dict[tuple[Step, DeferredCall | None], int] = {}
        self.numbers: dict[DeferredCall, int] = {}
        self.scalars: dict[object, tuple[int, object, object]] = {}

    def value_of(self, source: Source, snapshot: Array | None = None) -> Value:
        if isinstance(source, Pending):
            return Value(self.numbers[source.call], source.output)
        array = source._data if snapshot is None else snapshot
        entry = self.inputs.setdefault((id(source), id(array)), (len(self.inputs), source, array))
        return Value(-1, entry[0])

    def _scalar(self, given: object, converted: Any, dtype: DType) -> Scalar:
        # By identity: were equal values one scalar, a chance equality would need a new kernel.
        key = id(given), dtype, repr(converted)
        place = self.scalars.setdefault(key, (len(self.scalars), given, converted))[0]
        return Scalar(place, float(converted) if float(converted) in NOTABLE else 0)

    def add(self, pending: Pending) -> None:
        call = pending.call
        sources = {name: self.value_of(x, call.snapshots.get(name)) for name, x in call.sources()}
        arguments = call.arguments | sources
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
        # Repeats fall together, unless they have gradients. The planner does their work once.
        key = step, call if call.is_tracked else None
        self.numbers[call] = self.steps.setdefault(key, len(self.steps))


def gather_work(wanted: list[Pending], device: Device) -> Work:
    builder = _Builder()
    for pending in ancestry(wanted):
        builder.add(pending)
    _, tensors, arrays = zip(*builder.inputs.values(), strict=True)
    inputs = [
        Input(tensor.dtype, tuple(array.shape), array.strides, bool(tensor._key & TRACKED))
        for tensor, array in zip(tensors, arrays, strict=True)
    ]
    results = tuple([(builder.value_of(x), x.order) for x in wanted])
    group = Group(tuple(inputs), tuple([step for step, _ in builder.steps]), results, device)
    scalars = [tuple([entry[n] for entry in builder.scalars.values()]) for n in (1, 2)]
    watched = {number: call.watched for call, number in builder.numbers.items() if call.watched}
    inner = {number for call, number in builder.numbers.items() if call.is_inner}
    return Work(group, tensors, list(arrays), Scalars(*scalars), watched, inner)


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
        for output, result in enumerate(lower_call(step.op, given, step.resolution)):
            value = Value(number, output)
            # Half precision is rounded after each op, as it is when eager stores it.
            found[value] = cast(fit_to_shape(result, step.shape), group.dtype_of(value))
    return [found[value] for value, _ in group.results]


@lru_cache(maxsize=512)
def routine_of(group: Group) -> Routine:
    pairs = zip(expressions_of(group), group.results, strict=True)
    results = [(x, Allocation(x.shape, x.dtype, order)) for x, (_, order) in pairs]
    return Routine(results, len(group.inputs), group.device)


caches.register(routine_of.cache_clear)


def run_work(work: Work) -> list[Array]:
    group, tensors, arrays, scalars, *_ = work
    if any(tensor._key & ON_DASK for tensor in tensors):
        return [map_chunks(x, arrays, scalars.converted) for x in expressions_of(group)]
    with working_on(group.device):
        return routine_of(group).run(arrays, scalars.converted)[: len(group.results)]

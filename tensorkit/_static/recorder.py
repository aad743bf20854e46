"""Hears of all that a call does beneath autograd: kernels, reads of values and uses of `.grad`."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np

from tensorkit._backends.arrays import Array, quiet
from tensorkit._backends.devices import CPU
from tensorkit._backends.layout import may_overlap
from tensorkit._backends.ownership import owner_of
from tensorkit._backends.placement import device_of, to_device
from tensorkit._core.flags import BATCHED, DEFERRED, JAGGED, ON_DASK, RECORDING, TRACKED, state
from tensorkit._core.graph import TorchLeaf, next_number, reachable
from tensorkit._core.record import (
    Edge,
    History,
    Version,
    bump_version,
    history_of,
    mirror_of,
    readable,
    version_of,
)
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.generator import Generator
from tensorkit._dispatch.op import SUBJECTS, Op
from tensorkit._errors import TransformError
from tensorkit._static.arguments import StandIn, facts_of
from tensorkit._static.captures import Captures
from tensorkit._static.following import instructions_of
from tensorkit._static.memory import (
    Buffer,
    Origin,
    Place,
    address_of,
    copy_in,
    is_array,
    items_of,
    layout_of,
    map_nest,
)
from tensorkit._static.steps import Diverged, Kind, Source, Step

# A value that these read is for the op's own use, unless it is what the op returns.
_OPS = tuple([f"tensorkit.{x}" for x in ("_ops", "_autograd", "_forward", "nn", "distributions")])
_OPS += ("tensorkit._dispatch.parameters",)
# These search on the way to a result of a known shape.
_SIZED: tuple[str, ...] = (
    "assignment",
    "index_put",
    "index_put_",
    "masked_scatter",
    "masked_scatter_",
)
_SIZED += ("backward", "")
_CONVERSIONS = ("tensorkit._ops.creation.conversion", "tensorkit._ops.creation.factories")
_PLAIN_NAMES = SUBJECTS | {"setitem": "copy", "asarray": "a number"}
_NAMES = {Kind.NUMBER: "a changing number", Kind.DRAW: "a random draw", Kind.EFFECT: "each_call"}
_ANSWERS = ("equal", "allclose", "is_nonzero")


@dataclass
class GradUse:
    """What a call did with the `.grad` of a tensor that it did not make."""

    # An argument's place, or the history of a captured tensor.
    owner: int | History
    tensor: Tensor[Any]
    before: Tensor[Any] | None
    is_read: bool
    # The number of steps before it.
    start: int
    is_set: bool = False
    # Those of `before`, if any other tensor with them would do.
    facts: Hashable = None


def _frames() -> Iterator[FrameType]:
    """Our own, innermost first, and then the user's that called them.

    The caller's is left out. Holding it would make a cycle, and keep every frame's tensors alive.
    """
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        yield frame
        is_ours = frame.f_globals.get("__name__", "").startswith(("tensorkit.", "contextlib"))
        frame = frame.f_back if is_ours or frame.f_code.co_filename == "<tensorkit>" else None


def _has_output_size() -> bool:
    calls = [x.f_locals for x in list(_frames()) if x.f_code.co_name == "repeat_interleave"]
    return any(given.get("output_size") is not None for given in calls)


def _assume_truth(array: Array, outcome: bool) -> None:
    if bool(array) != outcome:
        raise Diverged


def _assume_elements(array: Array, elements: bytes) -> None:
    if to_device(array, CPU).tobytes() != elements:
        raise Diverged


def _check_answer(question: Callable[[], object], answers: Callable[[int], object]) -> None:
    if question() != answers(0):
        raise Diverged


class Recorder:
    """It is `state.tape` while a function is recorded, so it has a tape's attributes."""

    is_whole = depends_on_shapes = True

    def __init__(self, captures: Captures, follows: bool) -> None:
        """If it `follows` the kernels, their steps get instructions."""
        self.captures, self._follows, self.first_node = captures, follows, next_number()
        self.steps: list[Step] = []
        self.buffers: list[Buffer] = []
        # The arguments and then the gradients that a replay is given, each with its buffer.
        self.given: list[tuple[Tensor[Any], Buffer | None]] = []
        self.grads: dict[int, GradUse] = {}
        # The captured tensors that ops have met, and the versions of those written to.
        self.used: dict[int, tuple[Tensor[Any], Buffer]] = {}
        self.versions: dict[int, tuple[Version, Buffer]] = {}
        # The other objects that steps are bound to, such as generators.
        self.bound: list[object] = []
        self.answers: list[tuple[Callable[[], object], object]] = []
        # Why it cannot be replayed, and whether that goes for every call of the function.
        self.obstacle, self.is_hopeless = "", False
        self.has_effects = False
        self._op: Op | None = None
        self._known: dict[int, tuple[Callable[[], object], Buffer, int]] = {}
        self._arguments: dict[int, int] = {}
        arrays = [x._data for x in captures.tensors.values() if is_array(x._data)]
        self._found = {id(owner_of(array)) for array in arrays}

    def give_up(self, reason: str) -> None:
        self.obstacle = self.obstacle or reason

    # Memory.

    def _bind(self, array: Array, buffer: Buffer, address: int) -> None:
        self._known[id(array)] = weakref.ref(array), buffer, address

    def _new_buffer(self, origin: Origin, anchor: Array, root: Array) -> Buffer:
        self.buffers.append(buffer := Buffer(origin, anchor, len(self.buffers)))
        self._bind(root, buffer, address_of(anchor))
        return buffer

    def home_of(self, array: Array) -> tuple[Buffer, int] | None:
        """Its buffer and the address of that one's anchor, if it has been met."""
        link = array
        while link is not None:
            entry = self._known.get(id(link))
            if entry is not None and entry[0]() is link:
                return entry[1:]
            link = getattr(link, "base", None)
        return None

    def place_of(self, array: Array) -> Place:
        home = self.home_of(array)
        if home is None:
            owner = owner_of(array)
            buffer = self._new_buffer(Origin.CAPTURED, owner, owner)
            buffer.anchor, home = owner, (buffer, address_of(owner))
            if id(owner) not in self._found:
                buffer.snapshot = copy_in(buffer.layout, owner)
        buffer = home[0]
        place = Place(buffer, address_of(array) - home[1], *layout_of(array))
        low, high = place.extent
        if buffer.origin is not Origin.CAPTURED and (low < buffer.low or high > buffer.high):
            self.give_up("it takes a view that reaches outside its tensor")
        return place

    def add_argument(self, tensor: Tensor[Any], stand_in: StandIn | None) -> None:
        buffer = None
        if stand_in is not None:
            self._arguments[id(tensor._history)] = len(self.given)
            if tensor._data.size:
                buffer = self._new_buffer(Origin.GIVEN, stand_in.array, stand_in.root)
        self.given.append((tensor if stand_in is None else stand_in.tensor, buffer))

    def _place_result(
        self, array: Array, arrays: Sequence[Array], made: list[Buffer], is_unsure: bool
    ) -> tuple[Array, Place]:
        """The array to go on with, and its place."""
        home = self.home_of(array)
        if home is None and type(array) is not np.ndarray:  # CuPy's views can forget their base.
            home = next((self.home_of(x) for x in arrays if may_overlap(array, x)), None)
            if home is not None:
                self._bind(array, *home)
        if home is not None and (
            home[0] in made or (is_unsure and any(array is x for x in arrays))
        ):
            array, home = array.copy("K"), None
        if home is None:
            made.append(self._new_buffer(Origin.COMPUTED, array, owner_of(array)))
        return array, self.place_of(array)

    # What the dispatcher reports.

    def note_call(self, op: Op, tensors: Sequence[Tensor[Any]]) -> None:
        self._op = op
        self.note_tensors(*tensors)

    def note_tensors(self, *tensors: Tensor[Any]) -> None:
        for tensor in tensors:
            if tensor._key & (JAGGED | ON_DASK | DEFERRED) or mirror_of(tensor) is not None:
                self.give_up("it has a tensor that is jagged, conjugated or on Dask")
            if not self.obstacle and tensor._key < BATCHED and tensor._data.size:
                buffer = self.place_of(tensor._data).buffer
                if buffer.snapshot is not None and id(tensor) not in self.used:
                    self.captures.note(tensor)
                    self.used[id(tensor)] = tensor, buffer

    def note_alias(self, array: Array, tensor: Tensor[Any]) -> None:
        """For a view that is taken outside any kernel."""
        self.note_tensors(tensor)
        if not self.obstacle and array.size:
            self._bind(array, self.place_of(tensor._data).buffer, self.home_of(tensor._data)[1])  # type: ignore[index]  # It has just been met.

    def _source(self, kernel: object = None) -> Source:
        subject, frames = "", list(_frames())
        for frame in frames:
            if frame.f_code.co_filename == "<tensorkit>":
                subject = frame.f_globals.get("_name", subject)
        is_in_op = self._op is not None and any(x.f_code.co_name == "execute" for x in frames)
        name = self._op.name if self._op and is_in_op else getattr(kernel, "__name__", "copy")
        line = f"{frames[-1].f_code.co_filename}, line {frames[-1].f_lineno}"
        return Source(_PLAIN_NAMES.get(name, name.strip("_")), subject, line)

    def _unrecorded(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        mode = state.mode
        try:
            state.mode, state.tape = mode & ~RECORDING, None
            return function(*args, **kwargs)
        except BaseException:
            self.give_up("it catches an error that an op raises")
            raise
        finally:
            state.mode, state.tape = mode, self

    def record(
        self,
        kernel: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        kind: Kind = Kind.KERNEL,
        target: Tensor[Any] | None = None,
        is_view: bool = False,
    ) -> Any:
        """Run a kernel, and add its step."""
        arrays: list[Array] = []

        def placed(item: Any) -> Any:
            if not is_array(item) or not item.size:
                return item
            arrays.append(item)
            return self.place_of(item)

        given = (args, kwargs) if self.obstacle else map_nest(placed, (args, kwargs))
        result = self._unrecorded(quiet().run, kernel, *args, **kwargs)
        result = map_nest(lambda x: np.asarray(x) if isinstance(x, np.generic) else x, result)
        if target is not None:
            result = None
            self._unrecorded(bump_version, target)
        if self.obstacle:
            return result
        made: list[Buffer] = []
        places: list[Any] = []
        # A private op that checks its operand may return it for some values, and not for others.
        op = None if is_view else self._op
        is_unsure = op is not None and kernel is op.declaration and op.name.startswith("_")

        def kept(item: Any) -> Any:
            place = item
            if is_array(item) and item.size:
                item, place = self._place_result(item, arrays, made, is_unsure)
            places.append(place)
            return item

        result, remaining = map_nest(kept, result), iter(places)
        if is_view and not made:
            return result
        written = self._written_place(target) if target is not None and target._data.size else None
        devices = [device_of(x) for x in (*items_of(result), *arrays) if is_array(x)]
        device = next((each for each in devices if each is not CPU), CPU)
        results = map_nest(lambda _: next(remaining), result)
        source, number = self._source(kernel), len(self.steps)
        source = source._replace(op=_NAMES.get(kind, source.op))
        step = Step(
            kind, kernel, given[0], given[1], results, written, made, device, source, number
        )
        is_plain = kind is Kind.KERNEL or kernel is _assume_truth
        if self._follows and is_plain and device is CPU:
            step.instructions = self._unrecorded(instructions_of, step, arrays)
        if kind is Kind.ASSUMPTION and self.has_effects:  # The call could not be taken back.
            self.give_up("an op branches on a value after a scheduler or each_call has run")
        self.has_effects |= kind is Kind.EFFECT
        self.steps.append(step)
        return result

    def _written_place(self, target: Tensor[Any]) -> Place:
        place = self.place_of(target._data)
        place.buffer.is_written = True
        if place.buffer.origin is Origin.CAPTURED:
            self.versions[id(version_of(target))] = version_of(target), place.buffer
        return place

    def record_draw(self, kernel: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        self.bound += [x for x in args if isinstance(x, Generator)]
        return self.record(kernel, args, {}, Kind.DRAW)

    def record_number(self, read: Callable[[], Array], options: Any, name: object) -> Array:
        if not self.has_effects and self.captures.has_changed(options, name):
            self.is_hopeless = True  # Its other recordings might rely on this one's doing so.
            self.give_up(f"it sets {name!r} itself; do that outside it, or with a scheduler")
        self.bound.append(options)
        return self.record(read, (), {}, Kind.NUMBER)

    def record_effect(
        self, function: Callable[..., None], args: tuple[Any, ...], callee: object
    ) -> None:
        """`function` calls the user's `callee`."""
        self.bound += [callee, getattr(callee, "__self__", None)]
        self.bound += [x for x in args if not isinstance(x, Tensor)]
        self.note_tensors(*[x for x in args if isinstance(x, Tensor)])
        given = tuple([readable(x) if isinstance(x, Tensor) else x for x in args])
        self.record(function, given, {}, Kind.EFFECT)

    def note_question(self, question: Callable[[], object]) -> None:
        self.answers.append((question, answer := question()))
        if self.has_effects:  # Those could change the answer after the guards have been tested.
            self.record(_check_answer, (question, (answer,).__getitem__), {}, Kind.NUMBER)

    def record_search(self, kernel: Callable[..., Any], kwargs: dict[str, Any]) -> Any:
        """For a kernel whose results' shapes depend on values."""
        result = self.record(kernel, (), kwargs, Kind.ASSUMPTION)
        # Given a size to expect, as `bincount` can be, it has that in all but odd cases.
        is_sized = is_array(result) and len(result) == kwargs.get("minlength") != 0
        source = self._source()
        if not is_sized and source.subject not in _SIZED and not _has_output_size():
            raise TransformError(
                "gives a shape that depends on values, which a function compiled with static=True "
                f"cannot have ({source.line}); use a mask with tk.where, or give the size",
                source.subject,
            )
        return result

    def note_truth(self, array: Array, outcome: bool) -> None:
        self._check_reader()
        self.record(_assume_truth, (array, outcome), {}, Kind.ASSUMPTION)

    def note_read(self, array: Array) -> None:
        self._check_reader()
        if is_array(array):
            elements = to_device(array, CPU).tobytes()
            self.record(_assume_elements, (array, elements), {}, Kind.ASSUMPTION)

    def _check_reader(self) -> None:
        """An op may branch on a value, and a replay then makes sure that it would again."""
        frames = list(_frames())
        for frame in frames[:-1]:
            module = frame.f_globals.get("__name__", "")
            is_op = module.startswith(_OPS) and module not in _CONVERSIONS
            if is_op and frame.f_code.co_name not in _ANSWERS:
                return
            if module.startswith(("tensorkit.optim", "tensorkit._static.recording")):
                break
        raise TransformError(
            f"A function compiled with static=True reads a tensor's value in Python "
            f"({self._source().line}); return the tensor, use tk.where in place of a branch, or "
            "leave out static=True"
        )

    def note_backward(self, roots: Sequence[Edge]) -> None:
        for node in reachable(roots):
            if type(node) is TorchLeaf or (node.number < self.first_node and not node.is_root):
                self.give_up("its backward pass goes through ops that ran before the call")

    def note_grad(self, tensor: Tensor[Any], reads: bool, sets: bool) -> None:
        """Call it before the change."""
        if tensor._key >= BATCHED:
            return self.note_tensors(tensor)
        history, edge = history_of(tensor), tensor._edge
        use = self.grads.get(id(history))
        if use is None:
            is_older = edge is not None and edge[0].number < self.first_node
            place = self._arguments.get(id(history))
            if place is None and not is_older and id(tensor) not in self.captures.tensors:
                return
            if place is None:
                self.captures.note(tensor)
            owner = history if place is None else place
            use = GradUse(owner, tensor, history.grad, reads, len(self.steps))
            self.grads[id(history)] = use
            if reads and use.before is not None:
                self._take_grad(use, use.before)
        use.is_set |= sets

    def _take_grad(self, use: GradUse, grad: Tensor[Any]) -> None:
        array = grad._data
        if grad._key & TRACKED or grad._key >= BATCHED:
            return self.give_up("it reads a .grad that is not a plain tensor")
        owner, home = owner_of(array), self.home_of(array)
        if home is not None and home[0].origin is not Origin.CAPTURED:
            return self.give_up("two tensors share one .grad")
        if home is None and id(owner) not in self._found and 0 < array.nbytes == owner.nbytes:
            use.facts = facts_of(grad)
            self.given.append((grad, self._new_buffer(Origin.GIVEN, array, owner)))
        else:
            self.note_tensors(grad)

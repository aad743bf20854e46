"""Loops and comprehensions: round by round where the items are known, else to a fixed point."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from tensorkit._plugin.shapes import comparisons, containers
from tensorkit._plugin.shapes.activations import Loop
from tensorkit._plugin.shapes.values import Arguments, Frame, Many, Value, new_tag
from tensorkit._shapes.sizes import UNKNOWN

if TYPE_CHECKING:
    from tensorkit._plugin.shapes.interpreter import Finding, Interpreter

_Comprehension: TypeAlias = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
# The steps after which the remaining rounds of a loop are taken together.
_UNROLLING = 1500
_MAX_PASSES = 8


class _Rounds:
    """Runs the body of one loop, and keeps the findings that hold.

    One that depends on an undecided condition may belong to another round than this, so it counts
    only if every round has it, or if it is found with what is true of all rounds.
    """

    def __init__(self, run: Interpreter) -> None:
        self._run, self._activation = run, run.activation
        self._doubt, self._returns = self._activation.doubt, len(self._activation.returns)
        self._own_doubt, self._exits = run.stack[0].doubt, self._activation.exits
        self._start = run.steps
        self._doubtful: list[list[Finding]] = []
        self.loop = Loop()
        self.passes = 0  # Those that stood for any number of rounds.

    @property
    def can_unroll(self) -> bool:
        return self._run.can_follow and self._run.steps - self._start < _UNROLLING

    def once(self, body: Callable[[], bool]) -> bool:
        """Whether another round can follow."""
        run, first = self._run, len(self._run.findings)
        self._activation.loops.append(self.loop)
        goes_on = body()
        self._activation.loops.pop()
        ends = [run.heap] * goes_on
        ends, self.loop.continues = ends + self.loop.continues, []
        found = run.findings[first:]
        run.findings[first:] = [x for x in found if x.doubt <= self._own_doubt]
        self._doubtful.append([x for x in found if x.doubt > self._own_doubt])
        return run.merge(ends)

    def until_stable(self, body: Callable[[], bool]) -> None:
        """Any number of further rounds."""
        run = self._run
        while self.passes < _MAX_PASSES:
            self.passes += 1
            before = run.heap.copy()
            goes_on = self.once(body)
            run.heap = before.join(run.heap) if goes_on else before
            if before.covers(run.heap):
                self._doubtful = self._doubtful[-1:]
                return
        run.give_up()

    def finish(self, goes_on: bool, orelse: Sequence[ast.stmt] = ()) -> bool:
        run, activation = self._run, self._activation
        if self._doubtful:
            always = set.intersection(*[{x.origin for x in each} for each in self._doubtful])
            run.findings += [x for x in self._doubtful[0] if x.origin in always]
        if len(activation.returns) == self._returns:
            activation.doubt, activation.exits = self._doubt, self._exits
        ends = [run.heap] if goes_on and run.execute(orelse) else []
        return run.merge(ends + self.loop.breaks)


def jump(run: Interpreter, node: ast.Break | ast.Continue) -> bool:
    loop = run.activation.loops[-1]
    (loop.breaks if isinstance(node, ast.Break) else loop.continues).append(run.heap.copy())
    run.activation.exits += 1
    return False


def _over(
    run: Interpreter, items: containers.Items, body: Callable[[Value], bool]
) -> tuple[_Rounds, bool]:
    rounds = _Rounds(run)
    while isinstance(items, tuple) and items and (rounds.can_unroll or len(items) == 1):
        if not rounds.once(partial(body, items[0])):
            return rounds, False
        items = items[1:]
    if items != ():
        rest = Many(containers.one_of(run, items))
        rounds.until_stable(lambda: body(containers.one_of(run, rest)))
    return rounds, True


def for_loop(run: Interpreter, node: ast.For | ast.AsyncFor) -> bool:
    def body(item: Value) -> bool:
        run.assign(node.target, item)
        return run.execute(node.body)

    rounds, goes_on = _over(run, containers.items_of(run, run.evaluate(node.iter)), body)
    return rounds.finish(goes_on, node.orelse)


def while_loop(run: Interpreter, node: ast.While) -> bool:
    rounds = _Rounds(run)
    is_endless = isinstance(node.test, ast.Constant) and bool(node.test.value)
    for _ in range(0 if is_endless else 16):
        outcome = comparisons.decide(run, node.test)
        if outcome is False:
            return rounds.finish(True, node.orelse)
        if outcome is None or not rounds.can_unroll:
            break
        if not rounds.once(lambda: run.execute(node.body)):
            return rounds.finish(False)

    def body() -> bool:
        outcome = comparisons.decide(run, node.test)
        # The function being checked has the loop for a reason. One call of another may skip it.
        if outcome is not None or run.is_outermost:
            return outcome is not False and run.execute(node.body)
        with run.doubting():
            return run.execute(node.body)

    rounds.until_stable(body)
    return rounds.finish(not is_endless, node.orelse)


def comprehension(run: Interpreter, node: _Comprehension) -> Value:
    activation = run.activation
    outer = activation.frame
    made: list[Value] = []
    is_exact = True

    def clause(level: int, iterable: Value) -> bool:
        nonlocal is_exact
        generator, items = node.generators[level], containers.items_of(run, iterable)

        def body(item: Value) -> bool:
            nonlocal is_exact
            run.assign(generator.target, item)
            outcome = comparisons.all_of([comparisons.decide(run, x) for x in generator.ifs])
            if outcome is None:
                is_exact = False
                run.either(rest, lambda: None)
            elif outcome:
                rest()
            return True

        def rest() -> None:
            if level + 1 < len(node.generators):
                clause(level + 1, run.evaluate(node.generators[level + 1].iter))
            elif isinstance(node, ast.DictComp):
                made.append((run.evaluate(node.key), run.evaluate(node.value)))
            else:
                made.append(run.evaluate(node.elt))

        tag = new_tag()
        rounds, _ = _over(run, items, body)
        is_exact &= not rounds.passes
        if rounds.passes == 1 and new_tag() > tag + 1:
            # One more round tells the sizes that all items share from those named within one.
            with run.silenced():
                body(containers.one_of(run, items))
        return rounds.finish(True)

    iterable = run.evaluate(node.generators[0].iter)
    activation.frame = Frame(outer.source, None, outer)
    clause(0, iterable)
    if not activation.frame.is_captured:
        run.heap.records.pop(activation.frame, None)
    activation.frame = outer
    if isinstance(node, ast.SetComp):
        return run.lose(made)
    if isinstance(node, ast.DictComp):
        pairs = [(pair[0], pair[1]) for pair in made if isinstance(pair, tuple)]
        if is_exact and all(containers.is_key(key) for key, _ in pairs):
            return run.heap.new_dict(dict(pairs))
        return run.heap.new_dict(_summary(run, [value for _, value in pairs]))
    items = tuple(made) if is_exact else _summary(run, made)
    return run.heap.new_list(items) if isinstance(node, ast.ListComp) else items


def _summary(run: Interpreter, made: list[Value]) -> Many:
    item = run.heap.common(made)
    run.heap.escape(item)
    return Many(item)


def repeatedly(run: Interpreter, node: ast.AST, function: Value, value: Value) -> Value:
    """The value after any number of calls, each on the result of the last."""
    for _ in range(_MAX_PASSES):
        joined = run.heap.common([value, run.call(node, function, Arguments([value]))])
        if joined == value:
            return value
        value = joined
    return UNKNOWN

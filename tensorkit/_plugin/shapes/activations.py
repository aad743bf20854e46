"""One call that is being interpreted."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from tensorkit._plugin.shapes.heap import Heap
from tensorkit._plugin.shapes.hints import NOTHING, Hint
from tensorkit._plugin.shapes.values import Frame, Function, Value


@dataclass
class Loop:
    breaks: list[Heap] = field(default_factory=list)
    continues: list[Heap] = field(default_factory=list)


@dataclass
class Activation:
    frame: Frame
    function: Function | None = None
    call: ast.AST | None = None
    result: Hint = NOTHING
    is_quiet: bool = False
    # The names of sizes that only arguments which may be None give.
    optional_names: frozenset[str] = frozenset()
    # How many conditions that we could not decide lead to the current statement.
    doubt: int = 0
    exits: int = 0
    returns: list[tuple[Heap, Value]] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)

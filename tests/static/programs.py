"""Writes programs that state, as types, what each call did when it ran."""

import random
import re
from functools import cache
from itertools import product

import numpy as np

import tensorkit as tk
from tensorkit._dispatch.op import REGISTRY
from tensorkit._dtypes.classes import ALL, STORAGE
from tensorkit._dtypes.terms import promote
from tensorkit._errors import ArgumentTypeError, DTypeError
from tests.calls import FIRST_TENSORS, SECOND_TENSORS, calls_of, dtype_count
from tests.inputs import SHAPES, Case, Scope
from tools.signatures.text import signatures_of

_LINES_IN_A_FUNCTION = 25

_HEADER = f"""\
import math
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import tensorkit as T
from tensorkit import Bool, DType, Size, Tensor, {", ".join(type(d).__name__ for d in ALL[1:])}
from tensorkit import AnyDType, {", ".join(type(d).__name__ for d in STORAGE)}
from tensorkit._core.graph import GradFn
from tensorkit._core.results import *
from tensorkit._core.stub_support import _NumPyBFloat16, _NumPyComplex32, _NumPyFloat8E5M2, _Of

class Odd(DType): ...
def only_unknown(result: Tensor[Odd]) -> None: ...
def use(r: _Of[AnyDType] | tuple[object, ...] | complex | NDArray[np.generic] | None) -> None: ...

"""
_PARAMETERS = ", ".join(f"{d._name}_: Tensor[{type(d).__name__}]" for d in (*ALL, *STORAGE))
_PARAMETERS += ", bare: Tensor, unknown: Any"
_NUMPY_NAMES = {"bool": "np.bool_", "bfloat16": "_NumPyBFloat16", "complex32": "_NumPyComplex32"}
_NUMPY_NAMES["float8_e5m2"] = "_NumPyFloat8E5M2"


def _type_of(value):
    if isinstance(value, tk.Tensor):
        return f"Tensor[{type(value.dtype).__name__}]"
    if isinstance(value, np.ndarray):
        return f"NDArray[{_NUMPY_NAMES.get(value.dtype.name, f'np.{value.dtype.name}')}]"
    if hasattr(value, "_fields"):
        typed = value[: len(type(value).__parameters__)]
        return f"{type(value).__name__}[{', '.join(type(t.dtype).__name__ for t in typed)}]"
    if type(value) is tuple:
        return f"tuple[{', '.join(map(_type_of, value))}]"
    if isinstance(value, tk.DType):
        return type(value).__name__
    return {list: "list[Any]", type(None): "None"}.get(type(value), type(value).__name__)


def _declared(call, value):
    if call.entry.op.name == "grad_fn":
        return "GradFn | None"
    # Types do not know the length of some tuples.
    if type(value) is tuple and ", ...]" in _stub_text(call.entry) and value:
        items = ", ".join([r"Tensor\[\w+\]"] * len(value))
        if not re.search(rf"/\) -> tuple\[{items}\]", _stub_text(call.entry)):
            first, *others = set(map(_type_of, value))
            return f"tuple[{'Tensor[DType]' if others else first}, ...]"
    return _type_of(value)


@cache
def _compiled(source, is_statement):
    code = compile(source, "<call>", "exec" if is_statement else "eval")
    return code


def _spelled(call, spelling):
    return re.sub(r"(?<!\.)\b\w+\b(?!=)", lambda word: spelling.get(word[0], word[0]), call.source)


def _spelling(first, second):
    case = Case(first._name, second._name)
    spelling = {name: f"{case.dtype_of(name)}_" for name in SHAPES}
    return spelling | {"first": f"T.{first._name}", "second": f"T.{second._name}"}


def line_for(call, first, second, out=None):
    """A line that checks if the checker agrees with the run. None if no dtype was at fault."""
    case = Case(first._name, second._name)
    code, scope = _compiled(call.source, call.is_statement), Scope(tk, case)
    spelling = _spelling(first, second)
    if out:
        scope["out"], spelling["out"] = tk.empty(0, dtype=out), f"{out._name}_"
    text = _spelled(call, spelling)
    try:
        value = eval(code, scope)
    except (DTypeError, ArgumentTypeError):
        return f"{text if call.is_statement else f'use({text})'}  # error"
    except tk.TensorkitError:
        return None
    return text if call.is_statement else f"assert_type({text}, {_declared(call, value)})"


def _as_types(call):
    """The call's text without what no type can see: shapes, and which int or float it is."""
    text = re.sub(rf"\b({'|'.join(FIRST_TENSORS)})\b", "x", call.source)
    text = re.sub(rf"\b({'|'.join(SECOND_TENSORS)})\b", "y", text)
    return re.sub(r"-?\b\d+", "1", text)


@cache
def _stub_text(entry):
    return "\n".join(signature.text for signature in signatures_of(entry))


def _grid(call, rng):
    pairs = list(product(ALL, repeat=2))
    count = dtype_count(call.source)
    if call.target == "out":
        mixed = [(*rng.choice(pairs), rng.choice(ALL)) for _ in range(40 * (count == 2))]
        return [(a, a, out) for a, out in pairs if count or a is ALL[0]] + mixed
    return [pair for pair in pairs if count == 2 or pair[0] is pair[1]][: None if count else 1]


def _calls(path):
    calls = calls_of(path, aliases=True)
    with_out = [call.with_out() for call in calls if call.entry.takes_out]
    seen = {}
    for call in calls + [call for call in with_out if _returns_one_tensor(call)]:
        if line_for(call, tk.float32, tk.float32, tk.float32):
            seen.setdefault(_as_types(call), call)
    return seen


def storage_lines():
    """Every form of every op: its first call if it must refuse, and otherwise each sort of call."""
    lines = []
    for path, op in REGISTRY.items():
        calls = [call for call in calls_of(path) if dtype_count(call.source)]
        if op.storage:
            sorts = {_as_types(call): call for call in calls}.values()
            lines += [line_for(call, x, x) for call in sorts for x in (tk.uint16, tk.float8_e5m2)]
        else:
            firsts = [call for call in calls if call.sample == calls[0].sample]
            lines += [line_for(call, tk.uint16, tk.uint16) for call in firsts]
    # A float8 parameter of PyTorch's may require grad, but a checker does not offer that.
    return [line for line in lines if line and "e5m2_.requires_grad_()" not in line]


def _returns_one_tensor(call):
    plain = call._replace(source=call.source.replace(", out=out", ""))
    lines = (line_for(plain, dtype, dtype) or "" for dtype in (tk.float32, tk.int64))
    return any(re.search(r", Tensor\[\w+\]\)$", line) for line in lines)


def _all_calls():
    for path in sorted(REGISTRY.keys() - {"cuda"}):  # It needs a GPU; `everyday.py` has its type.
        yield from _calls(path).items()


@cache
def sampled_lines():
    """Every op, form and sample, each on one choice of dtypes that runs and one that may not."""
    lines = []
    for typed, call in _all_calls():
        rng = random.Random(typed)
        grid = _grid(call, rng)
        rng.shuffle(grid)
        found = filter(None, (line_for(call, *dtypes) for dtypes in grid))
        lines.append(next(found, None))
        if lines[-1] and lines[-1].endswith("# error"):
            lines.append(next((line for line in found if not line.endswith("# error")), None))
    return list(filter(None, lines))


def _outcome(line):
    if line.endswith("# error"):
        return "error"
    return line.rpartition(", ")[2] if line.startswith("assert_type") else "accepted"


def _problems():
    """One call for each set of signatures, kinds of argument and table of results.

    Calls that share those are one problem to a checker, whatever their names and other options.
    """
    seen = set()
    for typed, call in _all_calls():
        kinds = re.findall(r"\b(?:x|y|first|second|out|True|1j|1\.1|np\.\w+)\b|[, ]1\b", typed)
        signatures = re.sub(r"\b\w+: ", "", _stub_text(call.entry))
        key = signatures, frozenset(kinds), call.entry.op.rule
        if key not in seen:
            seen.add(key)
            yield typed, call


def _place_in_rule(dtypes, line):
    """What the rules see of these dtypes: their categories and order, and whose the result is."""
    outcome = _outcome(line)
    for position, dtype in enumerate(dtypes):
        outcome = outcome.replace(f"[{type(dtype).__name__}]", f"[{position}]")
    first, second, *out = dtypes
    if out:  # It is compared with the result alone, whose table the plain call has covered.
        return promote(first, second)._category, out[0]._category, outcome == "error"
    if outcome == "error":
        return first._category, second._category
    return first._category, second._category, promote(first, second) is first, outcome


@cache
def exhaustive_lines():
    """Every problem on every dtype or pair of dtypes, less those that the rules treat alike."""
    lines = []
    for typed, call in _problems():
        rng, kept = random.Random(typed), {}
        grid = _grid(call, rng)
        rng.shuffle(grid)  # So that each problem keeps other members.
        for dtypes in grid:
            if line := line_for(call, *dtypes):
                kept.setdefault(_place_in_rule(dtypes, line), line)
        lines += kept.values()
    return lines


@cache
def unknown_lines():
    """Every problem with one argument of unknown type, where that argument decides the dtype."""
    lines = []
    for _, call in _problems():
        for position, names in enumerate([FIRST_TENSORS, SECOND_TENSORS]):
            choices = [[tk.float32, tk.float32] for _ in range(3)]
            choices[1][position], choices[2][position] = tk.float64, tk.int64
            found = [line_for(call, *choice) or "" for choice in choices] if not call.target else []
            if (
                len({_outcome(line) for line in found if re.search(r", Tensor\[\w+\]\)$", line)})
                > 1
            ):
                unknown = dict.fromkeys(names, "bare") | {("first", "second")[position]: "unknown"}
                text = _spelled(call, _spelling(tk.float32, tk.float32) | unknown)
                # A call that some dtypes refuse may be of unknown type altogether.
                lines.append(f"r{len(lines)} = {text}; only_unknown(r{len(lines)})")
    return lines


def promotion_lines():
    """The 13 x 13 table, through the operator and the function."""
    calls = [call for call in calls_of("add") if call.source in ("x + y", "T.add(x, y)")]
    return [line_for(call, *pair) for call in calls for pair in product(ALL, repeat=2)]


def write(folder, lines, files=1):
    """Write the lines in short functions, as checkers are slow on long ones."""
    functions = [
        f"def check_{start}({_PARAMETERS}) -> None:\n"
        + "".join(f"    {line}\n" for line in lines[start : start + _LINES_IN_A_FUNCTION])
        for start in range(0, len(lines), _LINES_IN_A_FUNCTION)
    ]
    for number in range(files):
        (folder / f"calls_{number}.py").write_text(_HEADER + "".join(functions[number::files]))

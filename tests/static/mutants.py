"""The examples with one mistake of shape each, and whether that fails on a tiny model."""

import ast
import contextlib
import copy
import io
from unittest import mock

import tensorkit as tk
from tests.static.checkers import ROOT

# The ops whose ints are axes or sizes, and those that a careless hand leaves out.
WITH_INTS = {"transpose", "permute", "flatten", "unflatten", "cat", "size", "sum", "mean", "std"}
WITH_INTS |= {"argmin", "argmax", "softmax", "normalize", "arange", "Linear", "Embedding"}
DROPPED = {"transpose", "permute", "flatten", "unflatten", "sum", "mean", "std", "split"}
REDUCTIONS = {"sum", "mean", "std", "argmin", "argmax"}
WITH_SIZES = {"Linear", "Embedding", "LayerNorm", "Attention", "Block"}
SIZES = ["d", "hidden", "heads", "vocabulary"]
# They read the files of the real models.
LEFT_OUT = {"gpt2": {"fetch", "load", "main"}, "minilm": {"tokenize", "load", "main"}}


def run_gpt2(names):
    model = names["GPT2"](17, 19, 24, 4, 2, 1e-5)
    first, pasts = model(tk.arange(5), model.no_past)
    assert (first.shape, model(tk.arange(7), pasts)[0].shape) == ((5, 17), (7, 17))
    model.generate([1, 2, 3, 4], 2, 7)


def run_minilm(names):
    model = names["Encoder"](17, 19, 12, 20, 2, 2, 1e-5)
    assert model(tk.arange(15).view(3, 5), tk.ones(3, 5).bool()).shape == (3, 12)


def run_digits(names):
    pixels, labels = tk.arange(46 * 64).view(46, 64).byte(), tk.arange(46) // 2 % 10
    names.update(load=lambda: (pixels, labels), Figure=mock.Mock())
    names.update(trange=lambda *_, **__: mock.MagicMock(__iter__=lambda _: iter([0])))
    names["main"]()


RUNS = {"gpt2": run_gpt2, "minilm": run_minilm, "digits": run_digits, "train_digits": run_digits}


def _changed(node, **fields):
    twin = copy.copy(node)
    vars(twin).update(fields)
    return twin


def _other_arguments(name, argument, parameters):
    """Another axis, or another size."""
    match argument:
        case ast.Constant(int(number)) if name in WITH_INTS:
            yield from map(ast.Constant, {number + 1, abs(number - 1)})
        case ast.UnaryOp(ast.USub(), ast.Constant()) if name in WITH_INTS:
            yield from map(ast.Constant, (0, 1))
        case ast.Name(size) if name in WITH_SIZES and size in SIZES:
            others = [x for x in SIZES if x != size and x in parameters]
            yield (
                ast.Name(others[0]) if others else ast.BinOp(argument, ast.Mult(), ast.Constant(2))
            )
        case ast.BinOp(ast.Constant(int(factor)), ast.Mult()) if name in WITH_SIZES:
            yield _changed(argument, left=ast.Constant(factor - 1))
        case ast.Tuple(items) if name == "unflatten":
            yield ast.Tuple([items[1], items[0], *items[2:]])


def _mistakes_in_call(call, parameters):
    name, given = getattr(call.func, "attr", getattr(call.func, "id", "")), call.args
    for at, argument in enumerate(given):
        for other in _other_arguments(name, argument, parameters):
            yield _changed(call, args=[*given[:at], other, *given[at + 1 :]])
    if name in DROPPED:
        yield (
            given[0]
            if name == "split" and call.func.value.__class__ is ast.Name
            else call.func.value
        )
    if name in REDUCTIONS and given:
        yield _changed(call, keywords=[ast.keyword("keepdim", ast.Constant(True))])
    if name in ("Linear", "Embedding", "permute", "linear", "cross_entropy"):
        yield _changed(call, args=[given[1], given[0], *given[2:]])


def _mistakes(node, parameters):
    if isinstance(node, ast.Call):
        yield from _mistakes_in_call(node, parameters)
    elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Tuple):
        steps = node.slice.elts
        if isinstance(steps[-1], ast.Constant):  # A new axis is left out, or put elsewhere.
            yield _changed(node, slice=ast.Tuple(steps[:-1]))
            yield _changed(node, slice=ast.Tuple([steps[-1], *steps[:-1]]))
    elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice) and node.slice.step:
        yield node.value


class _Replacement(ast.NodeTransformer):
    def __init__(self, old, new):
        self.old, self.new = old, new

    def visit(self, node):
        is_old = type(node) is type(self.old) and _place(node) == _place(self.old)
        return self.new if is_old else self.generic_visit(node)


def _place(node):
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def original(example):
    tree = ast.parse((ROOT / "examples" / f"{example}.py").read_text())
    left_out = LEFT_OUT.get(example, ())
    tree.body = [x for x in tree.body[:-1] if getattr(x, "name", "") not in left_out]
    return tree


def mutants(example):
    """Pairs of a description and a program."""
    tree, seen = original(example), set()
    seen.add(ast.unparse(tree))
    for function in [x for x in ast.walk(tree) if isinstance(x, ast.FunctionDef)]:
        parameters = [x.arg for x in function.args.args]
        for node in [x for statement in function.body for x in ast.walk(statement)]:
            for mistake in _mistakes(node, parameters):
                text = ast.unparse(_Replacement(node, mistake).visit(original(example)))
                if text not in seen:
                    seen.add(text)
                    yield f"{example}:{node.lineno}: {ast.unparse(mistake)}", text


def fails(example, text):
    tree, names = ast.parse(text), {}
    # The tiny runs need no other library.
    tree.body = [
        x
        for x in tree.body
        if not isinstance(x, ast.ImportFrom) or x.module.startswith(("typing", "tensorkit"))
    ]
    exec(compile(tree, example, "exec"), names)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            RUNS[example](names)
    except (tk.TensorkitError, ValueError, AssertionError):
        return True
    return False

"""Each op's shape rule against the op itself, on its samples and on random shapes."""

import random
import re
import warnings

import pytest

import tensorkit as tk
from tensorkit._dispatch.op import REGISTRY
from tensorkit._errors import DTypeError, ShapeError
from tensorkit._shapes.annotations import parse
from tensorkit._shapes.sizes import UNKNOWN, named, soft
from tests.samples import NEEDS_GPU, SAMPLES
from tests.shapes import trials

# A size of their result depends on values, so their rules give the rank.
DEPEND_ON_VALUES = {
    "__getitem__", "argwhere", "bincount", "masked_select", "nn.functional.one_hot", "nonzero",
    "repeat_interleave", "unique", "unique_consecutive", "where",
}  # fmt: skip
# Refusals that no shape foretells: how many elements a mask selects, an index, or the layout.
ABOUT_VALUES = (
    r"elements in source|selection of shape \(\d\d,\)|got index 1 for dimension|contiguous|strides"
    r"|pivots from 1|would reach element|add up to 0"
)
# A change to any other int may be refused for a reason that has nothing to do with shapes.
SHAPE_OPTIONS = {
    "dim", "dims", "dim0", "dim1", "dim2", "start_dim", "end_dim", "dimension", "source",
    "destination", "size", "shape", "sizes", "split_sizes", "chunks", "start", "length", "k",
    "normalized_shape", "kernel_size", "groups",
}  # fmt: skip


def _inferred(op, values):
    try:
        return op.infer_shape(values)
    except ShapeError as error:
        return error


def _faults(op, arguments, rng, must_refuse):
    result, values = trials.run(op, arguments), trials.described(op, arguments)
    inferred = _inferred(op, values)
    if isinstance(result, Exception):
        is_about_shapes = not isinstance(result, DTypeError | tk.linalg.LinAlgError)
        is_about_shapes &= not re.search(ABOUT_VALUES, str(result))
        if must_refuse and is_about_shapes and not isinstance(inferred, ShapeError):
            yield f"{values} gives {inferred}, but: {result}"
        return
    # `view` to another dtype has a shape that depends on the two dtypes.
    is_told_all = not any(value is UNKNOWN for value in values.values())
    exactly = is_told_all and ("rank" if op.path in DEPEND_ON_VALUES else True)
    if arguments.get("driver") == "gelsd":  # The ranks decide whether there are residuals.
        exactly = False
    got = trials.mapped(
        [tuple(result) if isinstance(result, tuple) else result], tk.Tensor, tk.Tensor.size
    )
    if isinstance(inferred, ShapeError) or not trials.fits(inferred, result, exactly):
        yield f"{values} gives {inferred}, not {got}"
        return
    for partial in (trials.blurred(values, rng), trials.blurred(values, rng)):
        inferred = _inferred(op, partial)
        if isinstance(inferred, ShapeError) or not trials.fits(inferred, result):
            yield f"{partial} gives {inferred}, but {values} gives {got}"
    # Names stand for any size, so a call that needs this very size may be refused.
    inferred = _inferred(op, trials.symbolic(values))
    if not isinstance(inferred, ShapeError) and must_refuse and not trials.fits(inferred, result):
        yield f"{trials.symbolic(values)} gives {inferred}, not {got}"


def _check(path, count):
    op, rng, faults = REGISTRY[path], random.Random(path), []
    assert op.shape_rule is not None, "put @shape_rule(...) on its declaration"
    with warnings.catch_warnings(action="ignore"):
        seeds = list(trials.seeds(op, SAMPLES[path] if path not in NEEDS_GPU else []))
        for arguments in seeds:
            faults += _faults(op, arguments, rng, must_refuse=False)
        usable = [seed for seed in seeds if not isinstance(trials.run(op, seed), Exception)]
        for _ in range(count if usable else 0):
            arguments, name = trials.reshaped(rng.choice(usable), rng), None
            if rng.random() < 0.4:
                arguments, name = trials.renumbered(arguments, rng)
            is_empty = any(x.numel() == 0 for x in trials.leaves(arguments, tk.Tensor))
            is_telling = not is_empty and (name is None or name in SHAPE_OPTIONS)
            faults += _faults(op, arguments, rng, is_telling)
    assert not faults, f"{len(faults)} faults:\n" + "\n".join(faults[:5])


@pytest.mark.parametrize("path", REGISTRY)
def test_rule_agrees_with_its_op(path):
    _check(path, 3 if REGISTRY[path].is_pointwise else 16)


@pytest.mark.thorough
@pytest.mark.parametrize("path", [path for path, op in REGISTRY.items() if not op.is_pointwise])
def test_rule_agrees_with_its_op_at_length(path):
    _check(path, 150)


def shape(text):
    return parse(text).shape


b, t, d, n = map(named, "btdn")


@pytest.mark.parametrize(
    ("path", "arguments", "expected"),
    [
        ("matmul", {"input": shape("*batch i"), "other": shape("i o")}, "(*batch, o)"),
        (
            "view",
            {"input": shape("b t d"), "size": (b, t, soft("h"), d // soft("h"))},
            "(b, t, h, d//h)",
        ),
        ("reshape", {"input": shape("*batch d"), "shape": (-1, d)}, "(prod(batch), d)"),
        ("flatten", {"input": shape("b c 4 4"), "start_dim": 1}, "(b, 16*c)"),
        ("chunk", {"input": shape("b 3*d"), "chunks": 3, "dim": -1}, "((b, d), (b, d), (b, d))"),
        ("cat", {"tensors": (shape("n d"), shape("m d"))}, "(m+n, d)"),
        ("__getitem__", {"input": shape("n d"), "index": slice(1, None)}, "(n-1, d)"),
        ("__getitem__", {"input": shape("n"), "index": slice(None, 1000)}, "(min(1000, n),)"),
        ("__getitem__", {"input": shape("3*d"), "index": slice(d, 2 * d)}, "(d,)"),
        ("__getitem__", {"input": shape("*batch d"), "index": (..., None, 0)}, "(*batch, 1)"),
        (
            "nn.functional.max_pool2d",
            {"input": shape("b c h w"), "kernel_size": 2},
            "(b, c, h//2, w//2)",
        ),
        ("sum", {"input": shape("*batch d"), "dim": -1, "keepdim": True}, "(*batch, 1)"),
        ("nonzero", {"input": shape("n d")}, "(_, 2)"),
    ],
)
def test_rules_keep_names(path, arguments, expected):
    assert str(REGISTRY[path].infer_shape(arguments)) == expected


def test_a_view_proves_a_division_exact():
    heads = REGISTRY["view"].infer_shape({"input": shape("t d"), "size": (t, n, d // n)})
    assert REGISTRY["flatten"].infer_shape({"input": heads, "start_dim": 1}) == shape("t d")


def test_a_refusal_names_the_op_and_both_shapes():
    with pytest.raises(ShapeError) as caught:
        REGISTRY["matmul"].infer_shape({"input": shape("*batch i"), "other": shape("o i")})
    assert str(caught.value) == "matmul contracts i with o; shapes (*batch, i) and (o, i)"


def test_an_in_place_form_cannot_grow_its_target():
    operands = {"input": shape("n 1"), "other": shape("n d")}
    assert REGISTRY["add"].infer_shape(operands) == shape("n d")
    with pytest.raises(ShapeError, match=r"add_ cannot write a result of shape \(n, d\) in place"):
        REGISTRY["add"].infer_shape(operands, in_place=True)

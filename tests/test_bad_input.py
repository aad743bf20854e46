"""Bad input gets a clear error that derives from `TensorkitError` and from PyTorch's built-in."""

import ast
import math
import pickle
import re
from contextlib import suppress

import numpy as np
import pytest

import tensorkit as tk
from tests.calls import plainest, spelled
from tests.inputs import Case, Scope
from tests.on_device import OPS
from tests.outcomes import Findings, outcome
from tests.programs import run_program
from tests.samples import SAMPLES

# A program, the built-in that it raises and the message.
ERRORS = [
    ("T.tensor([1]).mean()", RuntimeError, r"^mean needs a floating or complex tensor, got int64; "
     r"pass dtype= or call \.float\(\)$"),
    ("T.tensor([True]) - T.tensor([True])", RuntimeError, r"^sub needs .* got bool; use \^ or ~"),
    ("T.tensor([1j]) < 1", RuntimeError, r"^lt needs a real tensor, got complex64 and a Python"),
    ("~T.ones(1)", TypeError, r"^bitwise_not needs a bool or integer tensor, got float32"),
    ("T.ones(2) + T.ones(3)", RuntimeError, r"^add cannot broadcast shapes \(2,\) and \(3,\)"),
    ("T.ones(2).std(1)", IndexError, r"^std needs a dimension from -1 to 0, got 1$"),
    ("T.tensor([1]).div_(2)", RuntimeError, r"^div_ cannot write a result of float32 in place"),
    ("T.tensor([1]) // 0", ZeroDivisionError, r"^floor_divide cannot divide integers by zero"),
    ("T.ones(2)[2]", IndexError, r"^indexing got index 2 for dimension 0, whose length is 2$"),
    ("T.sin([1.0])", TypeError, r"^sin needs a tensor for input, got list; convert it with tk"),
    ("np.ones(1) + T.ones(1)", TypeError, r"^add needs a tensor .* got ndarray; convert it"),
    ("T.ones(1, dtype=np.float32)", TypeError, r"^ones needs a dtype such as tk\.float32"),
    ("T.ones(2).sum(0, True); T.ones(2).sum(0, 1)", TypeError, r"^sum needs a bool for keepdim"),
    ("T.ones(2).sum(1 > 0)", TypeError, r"^sum needs an int for dim, got bool$"),
    ("T.div(T.ones(1), 2, rounding_mode='up')", RuntimeError, r"^div needs one of 'floor'"),
    ("T.ones(1).clamp()", RuntimeError, r"^clamp needs min, max or both$"),
    ("T.ones(1, device='tpu')", RuntimeError, r"^ones knows \"cpu\", \"cuda\""),
    ("T.Tensor(1.5)", TypeError, r"^Tensor needs sizes or a sequence, got 1.5; use tk.tensor"),
    ("T.Floating()", TypeError, r"^Floating is a family of dtypes"),
    # Shapes
    ("T.ones(6).split([1, 2])", RuntimeError, r"^split needs sizes of at least 0 that add up to 6"),
    ("T.ones(5).hsplit(2)", RuntimeError, r"^hsplit cannot cut a length of 5 into 2 equal pieces"),
    ("T.ones(0).chunk(2**62)", RuntimeError, r"^chunk makes at most 100,000 empty pieces"),
    ("T.ones(3).tensor_split(10**7)", RuntimeError, r"^tensor_split makes at most 100,000 empty"),
    ("T.ones(1).mvlgamma(10**9)", RuntimeError, r"^mvlgamma needs a p from 1 to 100,000, got"),
    ("T.nn.functional.adaptive_avg_pool2d(T.ones(1, 3, 3), 10**8)", RuntimeError, r"out of memory"),
    ("T.ones(1).expand(2**58).unbind()", RuntimeError, r"^unbind ran out of memory"),
    ("T.ones(1).expand(2, 2).tril_()", RuntimeError, r"^tril_ cannot write .* share memory"),
    ("T.ones(7).unfold(0, 3, 2)[:, ::2].neg_()", RuntimeError, r"elements share memory"),
    ("T.ones(13).unfold(0, 7, 2)[:, ::3].neg_()", RuntimeError, r"elements share memory"),
    ("T.ones(4).unfold(0, 2, 1)[...] = T.ones(2); 0", RuntimeError, r"elements share memory"),
    ("T.fft.fft(T.ones(1), 2**58)", RuntimeError, r"^fft ran out of memory"),
    # Nested data
    ("T.tensor([[1, 2], [3]])", ValueError, r"data\[1\] has length 1 where data\[0\] has length 2"),
    ("T.tensor([[1], 2])", ValueError, r"data\[1\] is a int where data\[0\] has length 1"),
    ("T.tensor([1, [2]])", ValueError, r"data\[1\] has length 1 where data\[0\] is a number"),
    ("T.tensor([[], [1]])", ValueError, r"data\[1\] has length 1 where data\[0\] has length 0"),
    ("T.tensor([np.ones(2), np.ones(3)])", ValueError, r"data\[1\] has length 3"),
    ("a = []; a.append(a); T.tensor(a)", ValueError, r"^tensor cannot read a list that contains"),
    ("a = [1]; a.append(a); T.tensor(a)", ValueError, r"rows of equal length and depth"),
    ("a = 0\nfor _ in range(65): a = [a]\nT.tensor(a)", ValueError, r"at most 64 dimensions"),
    ("a = 0\nfor _ in range(10**4): a = [a]\nT.tensor(a)", ValueError, r"at most 64 dimensions"),
    ("a = 0\nfor _ in range(55): a = [a, a]\nT.tensor(a)", RuntimeError, r"ran out of memory"),
    ("T.tensor(range(10**30))", ValueError, r"too long"),
    ("T.tensor(['1'])", TypeError, r"^tensor needs numbers, got str$"),
    ("T.tensor(['1'], dtype=T.int8)", TypeError, r"^tensor needs numbers, got str$"),
    ("T.tensor({1})", RuntimeError, r"^tensor needs numbers, got set$"),
    ("T.tensor([T.ones(2)])", ValueError, r"needs one element in each tensor"),
    ("T.tensor([10**5000])", OverflowError, r"cannot convert an integer this large to int64"),
    ("T.ones(1, dtype=T.uint16) + 1", TypeError, r"add cannot compute with uint16.*long"),
    ("T.tensor(np.array(['1']), dtype=T.int8)", TypeError, r"no dtype for NumPy's <U1$"),
    ("T.tensor(np.ma.array([1], mask=[True]))", ValueError, r"cannot hold masked elements"),
    ("T.from_numpy(np.ones(1, '>f4'))", ValueError, r"byte-swapped"),
    # Sizes
    ("T.zeros([1] * 65)", RuntimeError, r"^zeros allows at most 64 dimensions, got 65$"),
    ("T.zeros([1] * 64).unsqueeze(0)", RuntimeError, r"at most 64 dimensions"),
    ("T.zeros([1] * 64)[None]", RuntimeError, r"at most 64 dimensions"),
    ("T.zeros(1).reshape([1] * 65)", RuntimeError, r"at most 64 dimensions"),
    ("T.zeros(1).expand([1] * 65)", RuntimeError, r"at most 64 dimensions"),
    ("T.zeros([1] * 64).quantile(T.ones(1), keepdim=True)", RuntimeError, r"at most 64 dim"),
    ("T.zeros(2, -1)", RuntimeError, r"^zeros needs sizes that are not negative, got \(2, -1\)$"),
    ("T.zeros(2**40, 2**40)", RuntimeError, r"its size in bytes overflows"),
    ("T.zeros(2**40, 0, 2**40)", RuntimeError, r"its size in bytes overflows"),
    ("T.zeros(2**58)", MemoryError, r"^zeros ran out of memory"),
    ("T.arange(2**58)", RuntimeError, r"^arange ran out of memory"),
    ("T.arange(0, 1, 1e-300)", RuntimeError, r"overflows"),
    ("T.zeros(1).expand(2**58) + 1", RuntimeError, r"^add ran out of memory"),
    ("T.zeros(1).expand(2**58).cumsum(0)", RuntimeError, r"^cumsum ran out of memory"),
    ("T.zeros(2**28, 0, 2**30).sum(1)", RuntimeError, r"^sum ran out of memory"),
    ("T.zeros(10**400)", RuntimeError, r"cannot convert an integer this large to int64"),
]  # fmt: skip


@pytest.mark.parametrize(("program", "built_in", "message"), ERRORS, ids=[e[0] for e in ERRORS])
def test_error(program, built_in, message):
    with pytest.raises(built_in, match=message) as caught:
        run_program(tk, program)
    assert isinstance(caught.value, tk.TensorkitError)
    restored = pickle.loads(pickle.dumps(caught.value))
    assert (type(restored), str(restored)) == (type(caught.value), str(caught.value))


# A program whose result is small or plain though an int in it is huge, and that result.
HUGE_INTS = [
    ("T.ones(10**6).diff(10**9).shape", (0,)),
    ("T.ones(0, 10**9).diff(10**8).shape", (0, 9 * 10**8)),
    ("F.adaptive_avg_pool2d(T.ones(1, 3, 3), (1, 10**6)).unique().tolist()", [1]),
    ("F.adaptive_avg_pool2d(T.ones(1, 1, 10**6), (10**6, 1)).unique().tolist()", [1]),
    ("F.max_pool1d(T.arange(3.0)[None], 2**30, 2**28, 2**29, 1, True, True)[1].tolist()", [[2, 2]]),
]


@pytest.mark.parametrize(("program", "expected"), HUGE_INTS, ids=[case[0] for case in HUGE_INTS])
def test_a_huge_int_costs_no_more_than_the_result(program, expected):
    assert run_program(tk, f"F = T.nn.functional; {program}") == expected


def test_a_huge_int_in_any_sample_gives_a_result_or_our_error():
    sources = [
        plainest(path, f"{sample[: found.start()]}2**55{sample[found.end() :]}").source
        for path in OPS
        for sample in SAMPLES[path]
        if "np." not in sample
        for found in re.finditer(r"(?<![\w.])\d+(?![\w.])", sample)
    ]
    assert len(sources) > len(OPS)
    for source in sources:
        with suppress(tk.TensorkitError):
            Scope(tk, Case()).run(source)


@pytest.mark.parametrize("size", [(33, 35), (34, 2), (75, 48), (1, 101)])
def test_adaptive_pooling_to_many_windows_agrees_with_a_loop(size):
    image = np.random.default_rng(0).standard_normal((2, 50, 70))
    image[0, 9, 9] = np.inf
    expected, gradient = np.zeros((2, *size)), np.zeros_like(image)
    for i, j in np.ndindex(size):
        rows = slice(i * 50 // size[0], math.ceil((i + 1) * 50 / size[0]))
        columns = slice(j * 70 // size[1], math.ceil((j + 1) * 70 / size[1]))
        expected[:, i, j] = image[:, rows, columns].mean((1, 2))
        gradient[:, rows, columns] += 1 / image[0, rows, columns].size
    x = tk.tensor(image, requires_grad=True)
    pooled = tk.nn.functional.adaptive_avg_pool2d(x, size)
    pooled.sum().backward()
    np.testing.assert_allclose(pooled.detach().numpy(), expected, atol=1e-14)
    np.testing.assert_allclose(x.grad.numpy(), gradient)


_ODD_ARGUMENTS = (
    "None", "'a'", "[]", "[[1]]", "object()", "np.ones(2)", "10**400", "2**63", "-1", "0",
    "math.nan", "-math.inf", "1e308", "1j", "True", "T.float32", "point", "hollow", "mask",
    "(0, 0)",
)  # fmt: skip


def _spoiled(call):
    """The call with each argument, or each option that it leaves out, set to each odd value."""
    parsed = ast.parse(f"f({call.sample})", mode="eval").body
    given = [ast.unparse(argument) for argument in (*parsed.args, *parsed.keywords)]
    prefixes = [""] * len(parsed.args) + [f"{keyword.arg}=" for keyword in parsed.keywords]
    names = [p.name for p in call.entry.op.parameters[len(parsed.args) :]]
    unused = [f"{name}=" for name in names + ["out"] * call.entry.takes_out]
    for odd in _ODD_ARGUMENTS:
        for place, prefix in enumerate(prefixes):
            yield ", ".join([*given[:place], prefix + odd, *given[place + 1 :]])
        for prefix in unused:
            if prefix not in prefixes:
                yield f"{call.sample}, {prefix}{odd}"


@pytest.mark.filterwarnings("ignore:a loss broadcasts", "ignore:dropout by channels")
@pytest.mark.filterwarnings("ignore:cov has 1 observations")
@pytest.mark.thorough
@pytest.mark.parametrize("path", OPS)
def test_any_argument_gives_a_result_or_our_error(path):
    findings = Findings()
    for sample in dict.fromkeys([SAMPLES[path][0], SAMPLES[path][-1]]):
        call = plainest(path, sample)
        sources = [spelled(call.entry, text) for text in _spoiled(call)]
        for source in (spoiled.source for spoiled in sources if spoiled):
            for dtype in ("int8", "float32"):
                try:
                    outcome(Scope(tk, Case(dtype, dtype)).run, source, refusals=tk.TensorkitError)
                    escaped = None
                except Exception as error:
                    escaped = error
                findings.require(f"{source} [{dtype}]", escaped is None, repr(escaped))
    findings.check()

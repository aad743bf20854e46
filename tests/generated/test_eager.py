"""Large eager ops give the same through a generated loop as through NumPy."""

import numpy as np
import pytest

import tensorkit as tk
from tensorkit._backends.cpu import buffers
from tests.generated.conftest import noted_runs, numpy_alone
from tests.outcomes import described, mismatch
from tests.programs import output_of

_MARKS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-42, 3e38, 65520.0, 6e-8]
LAYOUTS = {
    "plain": lambda x: x[:301, :517].contiguous(),
    "transposed": lambda x: x[:517, :301].contiguous().T,
    "gaps": lambda x: x[1:302, 3:1037:2],
    "tall": lambda x: x.reshape(-1)[: 4 * 40_001].reshape(-1, 4),
    "cube": lambda x: x.reshape(-1)[1:160_001].reshape(40, 50, 80).permute(1, 0, 2)[:, :, :77],
}


def operands(layout, place, is_wild):
    values = np.random.default_rng(1).standard_normal((2, 520, 1040)).astype(np.float32)
    if is_wild:
        values[0].flat[::7], values[1].flat[::11] = (
            np.resize(_MARKS, -(-values[0].size // step)) for step in (7, 11)
        )
    x = LAYOUTS[layout](tk.from_numpy(values[0]).to(place))
    y = LAYOUTS[layout](tk.from_numpy(values[1]).to(place)).contiguous()
    i = (y.nan_to_num(0, 0, 0).clamp(-1e4, 1e4) * 1e5).int()
    return {"tk": tk, "x": x, "y": y, "i": i, "row": y[0], "column": y[..., :1], "mask": y > 0}


def both_ways(source, layout, place, is_wild, monkeypatch):
    with numpy_alone():
        expected, scope = (
            eval(source, operands(layout, "cpu", is_wild)),
            operands(layout, place, is_wild),
        )
    runs = noted_runs(monkeypatch)
    actual = eval(source, scope)
    assert runs or (place != "cpu" and "cumsum" in source), "no loop ran"
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    return actual.cpu(), expected


ARITHMETIC = (
    "x + y", "x * 2.7 - row", "x / column", "x.add(y, alpha=0.3)", "i + x", "i * i + 7", "x > y",
    "x.half() * y.half()", "x.bfloat16() + y.bfloat16()", "x.double() / y", "x.abs().sqrt()",
    "tk.where(mask, x, y)", "x.addcmul(y, row, value=0.1)", "x.half().add_(y)", "x.mul_(y)",
    "i.to(tk.uint8) - mask.to(tk.int8)", "x ** 3", "i.bfloat16()",
)  # fmt: skip
OTHERS = (
    "x.sum()", "x.sum(0)", "x.sum(-1)", "x.half().mean(-1)", "i.sum((0, -1))", "x.amax(0)",
    "i.amin(-1)", "x.var()", "x.double().std(-1)", "x.var(0)", "x.logsumexp(-1)", "x.softmax(0)",
    "x.softmax(-1)", "x.bfloat16().log_softmax(-1)", "x.cumsum(0)", "x.cumsum(-1)", "i.cumsum(-1)",
    "x.norm(dim=-1)", "mask.count_nonzero(0)", "x.clamp(-1, 1)", "tk.nn.functional.gelu(x / 4)",
)  # fmt: skip


def _cases(sources):
    for number, source in enumerate(sources):
        for turn, layout in enumerate(LAYOUTS):
            is_quick = turn == number % len(LAYOUTS)
            yield pytest.param(source, layout, marks=() if is_quick else pytest.mark.thorough)


@pytest.mark.parametrize(("source", "layout"), list(_cases(ARITHMETIC)))
def test_plain_arithmetic_is_bit_identical(source, layout, place, loops, monkeypatch):
    results = both_ways(source, layout, place, True, monkeypatch)
    with numpy_alone(), np.errstate(all="ignore"):
        actual, expected = (x.numpy().astype(np.float64) for x in results)
    np.testing.assert_array_equal(actual, expected)
    assert np.array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]))


@pytest.mark.parametrize(("source", "layout"), list(_cases(OTHERS)))
def test_reductions_and_functions(source, layout, place, loops, monkeypatch):
    for is_wild in (False, True):
        actual, expected = map(described, both_ways(source, layout, place, is_wild, monkeypatch))
        # A sum that cancels is only as accurate as its terms are large.
        slack = 1e-4 * ("sum" in source and "exp" not in source)
        assert mismatch(actual, expected._replace(slack=slack)) is None


def test_results_do_not_depend_on_the_threads(set_threads):
    x, results = tk.from_numpy(np.random.default_rng(0).standard_normal((1500, 1001))), []
    for count in (1, 3):
        set_threads(count)
        results.append([x.sum().tolist(), x.var(0).tolist(), x.softmax(1)[:, 0].tolist()])
    assert results[0] == results[1]


def test_a_long_float32_sum_keeps_its_digits(place):
    x = tk.full((3_000_000, 2), 0.1, device=place)
    exact = 3_000_000 * float(np.float32(0.1))
    assert x.sum(0).tolist() == pytest.approx([exact] * 2, rel=1e-6)
    assert (x + 1e4).var().item() == 0


def test_a_tail_touches_nothing_beyond_it(place):
    for dtype in (tk.int8, tk.float16, tk.float32):
        whole = tk.zeros(600, 400, dtype=dtype, device=place)
        whole[:, 1:390].add_(1)
        assert whole.sum(0, dtype=tk.float64).tolist() == [0] + [600] * 389 + [0] * 10


def test_a_view_keeps_pooled_memory_from_the_next_result(monkeypatch):
    monkeypatch.setattr(buffers, "_RECURRING", 1)
    x = tk.ones(buffers.SMALLEST // 4)
    kept = (x * 2)[:4].numpy()
    assert all((x * 3)[0] == 3 for _ in range(8))
    assert kept.tolist() == [2] * 4


def test_a_large_result_does_not_start_just_after_its_operand_in_a_page(loops):
    memory = np.zeros(buffers.SMALLEST // 4 + 1024, np.float32)
    for start in range(0, 1024, 100):
        x = memory[start:][: buffers.SMALLEST // 4].reshape(2048, -1)
        for operand in (x, x.T):
            address = tk.from_numpy(operand).exp().numpy().ctypes.data
            assert address % 64 == 0
            assert not 0 < (address - x.ctypes.data) % 4096 <= 512


@pytest.mark.parametrize(("setting", "is_loaded"), [("0", "False"), ("1", "True")])
def test_the_switch(setting, is_loaded):
    program = """
import sys, tensorkit as tk
tk.ones(9).exp(), tk.compile(tk.exp)
assert "llvmlite" not in sys.modules
print(tk.compile(tk.exp)(tk.zeros(200_000)).sum().item(), "llvmlite" in sys.modules)
"""
    assert output_of(program, TENSORKIT_JIT=setting) == f"200000.0 {is_loaded}"


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_a_reduction_sees_each_place_of_a_row_once(dtype, place):
    """Lengths on both sides of where a loop changes its step."""
    reduced = tk.compile(lambda x: (x.sum(1), x.amax(1), (-x).amin(1), (x > 1).sum(1)))
    for length in (31, 32, 33, 63, 64, 65, 130, 512, 513, 1023, 1024, 1025, 1107):
        x = tk.from_numpy((np.eye(length) * 6 + 1).astype(dtype)).to(place)
        assert [set(each.tolist()) for each in reduced(x)] == [{length + 6}, {7}, {-7}, {1}]
        if x.is_floating_point():
            assert all(each.isnan().all() for each in reduced(x.where(x < 7, np.nan))[:3])

"""Tensors of many real blocks: values, accuracy and memory. NumPy in float64 is the reference."""

import tracemalloc

import numpy as np
import pytest

import tensorkit as tk
from tensorkit._backends.cpu import buffers
from tensorkit._backends.cpu.blocks import BLOCK
from tests.inputs import from_array
from tests.outcomes import Values, described, mismatch

LAYOUTS = {
    "contiguous": lambda a: a,
    "transposed": lambda a: a.T,
    "strided": lambda a: a[:, ::2, 1:],
    "reversed": lambda a: a[::-1, :, ::-1],
    "broadcast": lambda a: np.broadcast_to(a[:, :1], a.shape),
}


@pytest.fixture(scope="module")
def noise():
    return np.random.default_rng(0).uniform(1, 2, (7, 1031, 151)).astype(np.float32)


def _assert_matches(tensor, expected, dtype):
    expected = np.asarray(expected).astype(dtype)
    assert mismatch(described(tensor), Values(dtype, expected.shape, expected)) is None


@pytest.mark.parametrize("layout", LAYOUTS)
def test_pointwise(noise, layout, set_threads):
    set_threads(3)
    array = LAYOUTS[layout](noise)
    x, wide = tk.from_numpy(array), array.astype(np.float64)
    _assert_matches(x.log(), np.log(wide), "float32")
    _assert_matches(x * x[0, :, :1].double(), wide * wide[0, :, :1], "float64")
    _assert_matches(tk.where(x > 1.5, x, 0), np.where(wide > 1.5, wide, 0), "float32")
    _assert_matches(x.half().add_(x[0, 0]), array.astype(np.float16) + array[0, 0], "float16")


@pytest.mark.parametrize("dim", [None, 0, 1, 2, (0, 2)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_reductions(noise, layout, dim, set_threads):
    set_threads(3)
    array = LAYOUTS[layout](noise)
    x, wide = tk.from_numpy(array), array.astype(np.float64)
    _assert_matches(x.sum(dim), wide.sum(dim), "float32")
    _assert_matches(x.var(dim), wide.var(dim, ddof=1), "float32")
    _assert_matches(x.amin(dim), wide.min(dim), "float32")
    if not isinstance(dim, tuple):
        ties = np.floor(array * 50)
        _assert_matches(tk.from_numpy(ties).argmax(dim), ties.argmax(dim), "int64")
    if isinstance(dim, int):
        _assert_matches(x.cumsum(dim), wide.cumsum(dim), "float32")


@pytest.mark.parametrize(
    ("shape", "dim"),
    [
        ((2_000_000,), 0),
        ((1_000_000, 2), 0),
        ((2, 1_000_000), 1),
        ((2, 500_000, 3), 1),
        ((1000, 3, 1000), (0, 2)),
        ((60_000, 2), 0),  # Within one block.
    ],
)
def test_a_long_float32_sum_is_accurate_on_every_axis(shape, dim, device):
    x = tk.full(shape, 0.1, device=device.name)
    count, tenth = int(np.prod(np.take(shape, dim))), float(np.float32(0.1))
    kept = np.ones(np.delete(shape, dim))
    for _ in range(2):
        _assert_matches(x.sum(dim), kept * count * tenth, "float32")
        _assert_matches(x.nansum(dim), kept * count * tenth, "float32")
        _assert_matches(x.mean(dim), kept * tenth, "float32")
        _assert_matches(x.norm(2, dim), kept * count**0.5 * tenth, "float32")


def test_a_long_sum_of_an_expanded_tensor_is_accurate():
    for length in (100_000, 1_000_000):
        x = tk.tensor(0.1).expand(length)
        _assert_matches(x.sum(), length * float(np.float32(0.1)), "float32")


@pytest.mark.parametrize("dtype", [tk.float16, tk.bfloat16, tk.complex32])
@pytest.mark.parametrize("length", [4096, 1 << 19])
def test_half_precision_accumulates_in_float32(dtype, length):
    x = tk.full((length, 2), 2.0**-4, dtype=dtype)
    assert x.sum(0).tolist() == x.cumsum(0)[-1].tolist() == [length / 16] * 2
    assert x.T.mean(1).tolist() == [2.0**-4] * 2
    assert (x * 4096).mean().item() == 256  # The sum is beyond float16.


@pytest.mark.parametrize("storage", ["float32", "float16"])
@pytest.mark.parametrize(
    "call",
    [
        "x.sum()", "x.sum(0)", "x.T.sum(1)", "x[:, ::2].mean(1)", "x.sum(dtype=tk.float64)",
        "x.nansum()", "x.nanmean(0)", "x.prod(1)", "x.var()", "x.std(0)", "x.norm()", "x.dist(x.T)",
        "x.logsumexp(1)", "x.amax(0)", "x.T.argmax()", "x.max(0)", "x.aminmax()", "x.all()",
        "x.count_nonzero()", "x.allclose(x)", "x.equal(x)", "x.mul_(1)",
    ],
)  # fmt: skip
def test_extra_memory_is_a_few_blocks(call, storage, set_threads):
    set_threads(1)
    names = {"tk": tk, "x": from_array(tk, np.ones((3000, 3000), storage))}
    tracemalloc.start()
    try:
        eval(call, names)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4 * BLOCK * 8 < names["x"].numpy().nbytes / 4


def test_operands_laid_out_along_different_axes():
    a, b = np.random.default_rng(0).uniform(1, 2, (2, 3, 768, 512)).astype(np.float32)
    crossed = np.ascontiguousarray(b.swapaxes(1, 2)).swapaxes(1, 2)
    _assert_matches(tk.from_numpy(a) / tk.from_numpy(crossed), a / b, "float32")
    _assert_matches(tk.from_numpy(crossed).sub_(tk.from_numpy(a)), b - a, "float32")


def test_cumsum_of_long_rows():
    array = np.random.default_rng(0).uniform(1, 2, (300, 1024)).astype(np.float32)
    array[1, 70] = np.inf
    _assert_matches(tk.from_numpy(array).cumsum(1), array.cumsum(1, np.float64), "float32")


@pytest.mark.parametrize(
    "holder", ["x", "x[5:].reshape(-1, 1)", "x.numpy()[::2]", "memoryview(x.numpy())"]
)
def test_memory_is_reused_only_when_nothing_holds_it(holder, monkeypatch):
    monkeypatch.setattr(buffers, "_RECURRING", 1)
    x = tk.ones(buffers.SMALLEST // 4)
    address, held = x.numpy().ctypes.data, eval(holder, {"x": x})
    del x
    others = [tk.zeros(buffers.SMALLEST // 4) for _ in range(3)]
    assert np.asarray(held).all()
    del held
    assert tk.zeros_like(others[0]).numpy().ctypes.data == address


def test_memory_is_kept_only_for_a_size_that_recurs():
    buffers.forget()
    kept = [(tk.empty(buffers.SMALLEST // 4 + 77).ndim, len(buffers._idle))[1] for _ in range(5)]
    assert kept == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("storage", ["float32", "float64"])
def test_where_keeps_every_bit(storage):
    rng = np.random.default_rng(0)
    a, b = rng.choice([np.nan, np.inf, -0.0, 0.0, -1.5, 1e-40], (2, 3, 5000)).astype(storage)
    mask = rng.random(5000) < 0.5
    for first, second in ((a, b), (a[:, :1], b), (a, -0.0)):
        operands = (tk.from_numpy(x) if np.ndim(x) else x for x in (mask, first, second))
        assert tk.where(*operands).numpy().tobytes() == np.where(mask, first, second).tobytes()


def test_a_batch_of_middling_products():
    a, b = np.random.default_rng(0).uniform(1, 2, (2, 5, 96, 96))
    _assert_matches(tk.from_numpy(a) @ tk.from_numpy(b), np.einsum("bij,bjk->bik", a, b), "float64")

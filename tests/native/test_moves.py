"""Copies, gathers, scatters, masks, padding, distances and sorts against their NumPy kernels."""

import math
import tracemalloc
from functools import partial

import numpy as np
import pytest

import tensorkit as tk
from tensorkit._backends import generated
from tests.native.twins import compare, random_tensor

F = tk.nn.functional
SHAPES = [(181, 203), (37, 33, 35), (11003, 3), (3, 11003), (5, 9, 29, 31), (2, 3, 2, 1701, 2)]
DTYPES = [tk.float32, tk.float64, tk.int64, tk.bfloat16, tk.uint8, tk.complex64, tk.bool]


def seeds(quick, thorough):
    more = [pytest.param(seed, marks=pytest.mark.thorough) for seed in range(quick, thorough)]
    return pytest.mark.parametrize("seed", [*range(quick), *more])


def _drawn(seed, dtypes=DTYPES):
    rng, shape = np.random.default_rng(seed), SHAPES[seed % len(SHAPES)]
    dtype = dtypes[seed % len(dtypes)]

    def draw(shape):
        return random_tensor(rng, shape).mul_(8).abs_().round_().to(dtype)

    return rng, shape, draw, int(rng.integers(len(shape)))


def _exactly(function, *tensors, order=0):
    def widened(*inputs):
        result = function(*inputs)
        return result.float() if result.dtype is tk.bfloat16 else result

    compare(widened, *tensors, order=order, ulps=16 * order)  # The seeds are cosines.


@seeds(3, 24)
def test_copies(seed):
    rng, shape, draw, dim = _drawn(seed, [*DTYPES, tk.complex128])
    x, order = draw(shape), [*np.roll(rng.permutation(len(shape)), 1).tolist()]

    def moved(x):
        wide = x.new_zeros([2 * n if a == dim else n for a, n in enumerate(shape)])
        wide[(*[slice(None)] * dim, slice(1, None, 2))] = x
        parts = [x.permute(order), x.mT, x.flip(dim), x.flip(-1), x.roll(2, dim), wide]
        parts += [tk.stack([x, x], -1), x.repeat_interleave(3, dim), x[..., :1].expand(shape)]
        return tk.cat([part.flatten() for part in parts])

    _exactly(moved, x)


def test_a_copy_of_negative_strides_keeps_every_bit():
    bits = np.random.default_rng(0).integers(-(2**31), 2**31, (301, 203), np.int32)
    for view in (bits[::-1], bits[:, ::-1], bits[::-1].T, bits.T[::-1]):
        copy = tk.from_dlpack(view.view(np.float32)).contiguous()
        np.testing.assert_array_equal(copy.view(tk.int32).numpy(), view)


@seeds(3, 16)
def test_gathers(seed):
    rng, shape, draw, dim = _drawn(seed)
    x, index = draw(shape), tk.from_numpy(rng.integers(shape[dim], size=shape))
    picks = tk.from_numpy(rng.integers(shape[dim], size=4 * shape[dim] + 1))
    rows, columns = [tk.from_numpy(rng.integers(-n, n, (191, 193))) for n in shape[:2]]
    order, line = int(x.dtype in (tk.float32, tk.float64)), columns.flatten()[: 4 * shape[1]]
    for function in (
        lambda x: x.gather(dim, index),
        lambda x: x.index_select(dim, picks),
        lambda x: x[rows, columns[0].int()] if x.ndim == 2 else x[:, line],
        lambda x: x.take(columns),
    ):
        _exactly(function, x, order=order)


@seeds(3, 15)
def test_scatters(seed):
    rng, shape, draw, dim = _drawn(seed, DTYPES[:5])
    x, y, index = draw(shape), draw(shape), tk.from_numpy(rng.integers(shape[dim], size=shape))
    picks = tk.from_numpy(rng.integers(shape[dim], size=shape[dim]))
    for function in (
        lambda x, y: x.scatter(dim, index, y),
        lambda x, y: x.scatter(dim, index, 1),
        lambda x, y: x.scatter_add(dim, index, y),
        lambda x, y: x.scatter_reduce(dim, index, y, ["amax", "amin"][seed % 2]),
        lambda x, y: x.scatter_reduce(dim, index, y.clamp(max=1), "prod"),
        lambda x, y: x.clone().index_add_(dim, picks, y),
        lambda x, y: x.index_copy(dim, picks, y),
        lambda x, y: x.index_fill(dim, picks, 3),
    ):
        _exactly(function, x, y)


@pytest.mark.parametrize("wrong", [-301, 300, -(2**63), 2**63 - 1])
def test_a_wrong_index_among_many_changes_nothing(wrong):
    x, index = tk.zeros(300), tk.zeros(40_001, dtype=tk.int64)
    index[-1] = wrong
    with pytest.raises(IndexError, match=f"got index {wrong} for dimension 0"):
        x[index] = 1
    assert not x.any()


def test_an_index_that_is_overwritten_before_the_backward_pass_is_refused():
    labels, table = np.zeros(300, np.int64), tk.ones(4, 200, requires_grad=True)
    total = F.embedding(tk.from_numpy(labels), table).sum()
    labels[7] = 10**12
    with pytest.raises(IndexError):
        total.backward()


@seeds(3, 14)
def test_masks(seed):
    rng, shape, draw, _ = _drawn(seed)
    x, y = draw(shape), draw(shape)
    mask = random_tensor(rng, shape) > [0, 3, -9, 9][seed % 4]
    _exactly(lambda x: x[mask], x, order=int(x.dtype is tk.float32))
    _exactly(lambda x, y: x.masked_scatter(mask, y), x, y)
    _exactly(lambda x: x.nonzero(), x)
    _exactly(lambda mask: tk.stack(mask.nonzero(as_tuple=True)), mask)


@pytest.mark.parametrize("bins", [5, 30_000])
def test_counts(bins):
    rng = np.random.default_rng(bins)
    labels = tk.from_numpy(rng.integers(bins, size=40_003))
    _exactly(lambda x: x.int().bincount(minlength=7), labels)
    _exactly(tk.bincount, labels, random_tensor(rng, (40_003,)))
    with pytest.raises(ValueError, match="got -1"):
        (labels - 1).bincount()


@seeds(6, 36)
def test_padding(seed):
    rng, sides = np.random.default_rng(seed), seed // 3 % 3 + 1
    shape = (*[3, 2][seed % 2 :], *rng.choice([4, 5, 21], sides).tolist())
    widths = rng.integers(-1, 4, 2 * sides).clip(max=2 if seed % 3 == 2 else 3).tolist()
    mode = ["reflect", "replicate", "circular"][seed % 3]
    x = random_tensor(rng, shape, "float64" if seed % 4 == 3 else "float32")
    compare(partial(F.pad, pad=widths, mode=mode), x, order=2)
    large = _drawn(seed)[2]((3, 11, 29, 43))
    _exactly(partial(F.pad, pad=[9, *widths[1:]], value=1), large)


@pytest.mark.parametrize("offset", [-99, -3, 0, 20, 99])
def test_triangles(offset):
    x = random_tensor(np.random.default_rng(0), (2, 23, 37), specials=99)
    _exactly(lambda x: tk.stack([x.tril(offset), x.mT.triu(offset).mT]), x, order=1)


@pytest.mark.usefixtures("vector_bytes")
@pytest.mark.parametrize("p", [0, 0.5, 1, 2, 3, math.inf])
@seeds(1, 3)
def test_distances(p, seed):
    rng, dtype = np.random.default_rng(seed), ["float32", "float64"][seed % 2]
    shapes = [((2, 1, 19, 5), (3, 33, 5)), ((261, 3), (1, 3)), ((5, 259), (2, 7, 259))][seed % 3]
    x1, x2 = [random_tensor(rng, shape, dtype).mul_(2).round_() for shape in shapes]
    compare(partial(tk.cdist, p=p), x1, x2, order=2)


@pytest.mark.parametrize("is_native", [True, False])
@pytest.mark.parametrize("p", [1, 3, math.inf])
def test_distances_need_no_memory_for_the_differences(p, is_native, monkeypatch):
    monkeypatch.setattr(generated, "is_enabled", is_native and generated.is_enabled)
    a, b = tk.randn(300, 128, requires_grad=True), tk.randn(300, 128, requires_grad=True)
    tk.cdist(a[:2], b[:2], p).sum().backward()
    tracemalloc.start()
    try:
        tk.cdist(a, b, p).sum().backward()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 300 * 300 * 128 * 4 / 2


@seeds(3, 12)
def test_sorts(seed):
    rng, descending = np.random.default_rng(seed), seed % 3 == 0
    shape, dim = [((9, 403), 1), ((403, 3, 3), 0), ((4001,), 0), ((331, 403), 1), ((403, 9), 0)][
        seed % 5
    ]
    x = random_tensor(rng, shape, "float64", specials=50 * (seed % 2)).mul_(9).round_()
    nudges = tk.from_numpy(rng.integers(3, size=shape))
    x = [
        x.float(),
        x * (1 + nudges.double() * 2**-52),
        x.long(),
        x.float(),
        x.int(),
        (x.long() << 56) + nudges,
    ][seed % 6]
    _exactly(lambda x: x.argsort(dim, descending), x)
    for k in (1, 7, 100, 300):
        _exactly(lambda x: x.topk(k, dim, descending).indices, x)  # noqa: B023
        _exactly(lambda x: x.kthvalue(k, dim).indices, x)  # noqa: B023
    _exactly(lambda x: x.median(dim).indices, x.nan_to_num())


@pytest.mark.parametrize("right", [False, True])
@pytest.mark.parametrize("shape", [(1,), (64,), (3, 37)])
def test_searches(shape, right):
    rng = np.random.default_rng(0)
    sequence = random_tensor(rng, shape, specials=4).mul_(4).round_().sort().values
    values = random_tensor(rng, (3, 1501), specials=30).mul_(4).round_()
    _exactly(partial(tk.searchsorted, right=right), sequence, values)


@pytest.mark.parametrize("move", [tk.tril, lambda x: tk.nn.functional.pad(x, (0, 2), "circular")])
def test_a_linear_move_does_not_save_its_input(move):
    x = tk.ones(1, 200, 200, requires_grad=True)
    (expected,) = tk.autograd.grad(move(x).sum(), x)
    result = move(overwritten := x.clone())
    overwritten.zero_()
    assert tk.equal(tk.autograd.grad(result.sum(), x)[0], expected)


@pytest.mark.parametrize("dtype", [tk.uint8, tk.complex32, tk.complex64, tk.complex128])
def test_a_large_conversion_is_that_of_its_pieces(dtype):
    x = random_tensor(np.random.default_rng(0), (40_003,)).contiguous() * 300
    whole, pieces = x.to(dtype), tk.cat([piece.to(dtype) for piece in x.split(5000)])
    assert whole.numpy().tobytes() == pieces.numpy().tobytes()


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex64"])
@pytest.mark.parametrize("start", [0, 3])
def test_copies_and_fills_with_no_gaps_stay_within_their_target(dtype, start):
    source = np.random.default_rng(0).integers(1, 99, 530_001).astype(dtype)
    memory = np.zeros(len(source) + 200, dtype)
    target = tk.from_numpy(memory[start : start + len(source)])
    for write, expected in ((target.copy_, source), (target.fill_, np.array(7, dtype))):
        write(tk.from_numpy(expected))
        assert (target.numpy() == expected).all()
        assert np.count_nonzero(memory) == len(source)

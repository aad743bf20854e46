"""Making jagged tensors, reading them back, and their place in the graph."""

import copy
import pickle
import sys
import tracemalloc

import numpy as np
import pytest

import tensorkit as tk
import tensorkit.nn.functional as F
from tensorkit._jagged import grouping
from tensorkit.nested import as_nested_tensor, nested_tensor, nested_tensor_from_jagged
from tests.jagged.loop import assert_same, from_rows

ROWS = [[1.0, 2.0], [], [3.0], [4.0, 5.0, 6.0]]


def rows_of(nested):
    assert nested.is_nested
    return [row.tolist() for row in nested.unbind()]


def test_parts(device):
    n = nested_tensor(ROWS, layout=tk.jagged, device=device.name)
    assert (n.layout, n.dtype, len(n), n.dim(), n.numel()) == (tk.jagged, tk.float32, 4, 2, 6)
    assert {str(x.device) for x in (n, n.values(), n.offsets(), n[0])} == {device.name}
    assert n.values().tolist() == [1, 2, 3, 4, 5, 6] and n.offsets().tolist() == [0, 2, 2, 3, 6]
    assert rows_of(n) == [row.tolist() for row in n] == rows_of(n.cpu()) == n.tolist() == ROWS
    assert n.to_padded_tensor(-1).tolist() == [[1, 2, -1], [-1, -1, -1], [3, -1, -1], [4, 5, 6]]
    assert n.to(tk.float32) is n and n.to(tk.int8).dtype is tk.int8 and n.new_ones(2).shape == (2,)
    assert n.equal(n.clone()) and n.allclose(n + 1e-7) and not n.equal(from_rows(n.values(), [6]))


def test_rows_may_be_lists_arrays_or_tensors():
    assert nested_tensor([[], [1], [2.5]]).dtype is tk.float32
    assert nested_tensor([[], [[1, 2]]]).values().tolist() == [[1, 2]]
    assert nested_tensor([[], [1]]).dtype is tk.int64
    assert nested_tensor([np.ones(2), np.ones(1)]).dtype is tk.float64
    assert rows_of(nested_tensor([tk.ones(1), tk.tensor([2])], dtype=tk.int8)) == [[1], [2]]
    assert rows_of(as_nested_tensor(tk.arange(4).reshape(2, 2))) == [[0, 1], [2, 3]]
    ragged_last = nested_tensor_from_jagged(tk.eye(2), tk.tensor([0, 0, 2]).int(), jagged_dim=2)
    assert rows_of(ragged_last) == [[[], []], [[1, 0], [0, 1]]]
    assert ragged_last.to_padded_tensor(7, (2, 3, 2))[1].tolist() == [[1, 0], [0, 1], [7, 7]]


def test_repr_is_short():
    text = repr(from_rows(tk.ones(9000, 2), [1] * 9000))
    assert text.startswith("nested_tensor(size=(9000, ragged, 2), lengths=[1, 1, 1, 1, 1, 1, ...],")
    assert len(text) < 400


def test_what_shares_memory():
    values, offsets = tk.zeros(3), tk.tensor([0, 1, 3])
    n = nested_tensor_from_jagged(values, offsets)
    nested_tensor([values]).fill_(9), n.clone().fill_(9), n[[1]].fill_(9)
    n[0].add_(1), n[1:].add_(2), n.values().mul_(2), n.detach().add_(1)
    assert values.tolist() == [3, 5, 5]
    offsets.zero_(), n.offsets().zero_(), values.unsqueeze_(0), n.values().unsqueeze_(0)
    assert rows_of(n) == [[3], [5, 5]]


@pytest.mark.parametrize("index", [slice(1, 3), slice(3, 1), slice(None, None, 2), [3, 0, -1]])
def test_choosing_rows(index, device):
    n = nested_tensor(ROWS, device=device.name)
    assert rows_of(n[index]) == [ROWS[i] for i in np.arange(4)[index]]


def test_the_batch_dimension(device):
    n = nested_tensor(ROWS, device=device.name)
    assert n[-1, 1].item() == n[tk.tensor(3)][1].item() == n.select(0, 3)[1].item() == 5
    assert rows_of(n[n.sum(1) > 2]) == [ROWS[0], *ROWS[2:]]
    assert rows_of(n.index_select(0, tk.tensor([2], device=device.name))) == [ROWS[2]]
    assert list(map(rows_of, n.split(3))) == [ROWS[:3], ROWS[3:]]
    assert rows_of(tk.cat([n.narrow(0, 2, 2), n[:2]])) == ROWS[2:] + ROWS[:2]


def test_reshaping_with_minus_one():
    n = from_rows(tk.arange(12).reshape(3, 4), [1, 2])
    assert rows_of(n.view(2, -1, 2, 2)) == [row.view(-1, 2, 2).tolist() for row in n]
    assert n.reshape(*n.shape[:2], -1, 1).shape == (*n.shape, 1)
    assert n[:1, :, None].squeeze().shape == n[:1].shape


def test_writes(device):
    n = nested_tensor(ROWS, device=device.name)
    out = tk.empty_like(n)
    assert tk.where(n > 2, n, 0.0, out=out) is out and rows_of(out) == [[0, 0], [], *ROWS[2:]]
    assert tk.cumsum(n, 1, out=out) is out and rows_of(out) == [[1, 3], [], [3], [4, 9, 15]]
    assert tk.sum(n, 1, out=n.new_empty(0)).tolist() == [3, 0, 3, 15]
    assert n.neg_() is n and F.leaky_relu(n, -1.0, inplace=True) is n and rows_of(n) == ROWS
    n[0], n[3, 1:], n[1:3] = 7, n.new_zeros(2), n[1:3] * 3
    n[2:] += 1
    assert rows_of(n) == [[7, 7], [], [10], [5, 1, 1]]
    assert n.zero_() is n and not n.any()


def test_promotion_is_that_of_dense_tensors():
    dtypes = (tk.bool, tk.uint8, tk.int64, tk.float16, tk.float64, tk.complex64)
    for first in dtypes:
        for second in dtypes:
            n, expected = nested_tensor(ROWS, dtype=first), tk.promote_types(first, second)
            for other in (n.to(second), tk.ones(4, 1, dtype=second), tk.ones((), dtype=second)):
                assert (n * other).dtype is (other * n).dtype is expected


def test_a_jagged_leaf_has_a_jagged_grad(device):
    n = nested_tensor(ROWS, device=device.name, requires_grad=True)
    assert n.is_leaf and n.requires_grad and n.grad is None
    squares = n * n
    squares.retain_grad()
    squares.backward(n.detach(), retain_graph=True)
    assert rows_of(n.grad) == [[2 * x * x for x in row] for row in ROWS]
    assert rows_of(squares.grad) == ROWS and not squares.is_leaf
    n.grad = None
    squares.to_padded_tensor(0)[:, 0].sum().backward(inputs=n)
    assert rows_of(n.grad) == [[2, 0], [], [6], [8, 0, 0]]
    assert rows_of(tk.autograd.grad(n[[3, 3]].sum(), n)[0]) == [[0, 0], [], [0], [2, 2, 2]]
    unused = n.detach().requires_grad_()
    assert tk.autograd.grad(n.sum(), unused, materialize_grads=True)[0].equal(n * 0)
    with pytest.raises(tk.TensorkitError, match="a leaf"):
        n.add_(1)
    with tk.no_grad():
        n -= n.grad
    assert n[0].tolist() == [-1, 2]


def test_a_write_to_saved_values_is_caught():
    result = nested_tensor(ROWS, requires_grad=True).exp()
    result[0].zero_()
    with pytest.raises(tk.TensorkitError, match="changed in place"):
        result.sum().backward()


@pytest.mark.parametrize("few_groups", [0, 99], ids=["padded", "exact"])
def test_transforms(device, few_groups, monkeypatch):
    monkeypatch.setattr(grouping, "_FEW_GROUPS", few_groups)
    n = nested_tensor([[1, 2, 0, -1], *ROWS[1:]], dtype=tk.float64, device=device.name)
    scales = tk.arange(1.0, 5.0, dtype=tk.float64, device=device.name)[:, None] / 9

    def pooled(rows, scales):
        return ((rows * scales).softmax(1) * rows).sum(1).square().sum()

    def looped(values, scales):
        pairs = zip(values.split([4, 0, 1, 3]), scales, strict=True)
        return sum(((row * s).softmax(0) * row).sum().square() for row, s in pairs)

    ours, theirs = (
        tk.func.grad(f, (0, 1))(x, scales) for f, x in ((pooled, n), (looped, n.values()))
    )
    assert ours[0].shape == n.shape and not ours[0].requires_grad
    assert_same(ours[0].values(), theirs[0])
    assert_same(ours[1], theirs[1])
    assert_same(
        tk.func.hessian(pooled, 1)(n, scales), tk.func.hessian(looped, 1)(n.values(), scales)
    )
    several = tk.stack([scales, -scales])
    assert_same(
        tk.vmap(lambda s: pooled(n, s))(several), tk.stack([looped(n.values(), s) for s in several])
    )
    assert rows_of(tk.func.jvp(lambda x: x.cumsum(1), (n,), (n,))[1]) == rows_of(n.cumsum(1))
    assert rows_of(tk.func.vjp(tk.square, n)[1](tk.ones_like(n))[0]) == rows_of(2 * n)


def test_copies_and_pickles():
    n = nested_tensor(ROWS, requires_grad=True)
    n.sum(1).sum().backward()
    for twin in (copy.deepcopy(n), pickle.loads(pickle.dumps(n))):
        assert rows_of(twin) == ROWS and twin.requires_grad and twin.grad.equal(n.grad)
        twin.detach().zero_()
    assert rows_of(n) == ROWS


def test_pin_memory(gpu):
    n = nested_tensor(ROWS, requires_grad=True)
    for tensor in (n, n.values(), n.bfloat16(), tk.ones(0), tk.tensor(1)):
        pinned = tensor.pin_memory()
        assert pinned.is_pinned() and not tensor.is_pinned() and pinned.pin_memory() is pinned
        assert pinned.to(gpu).cpu().equal(tensor) and pinned.requires_grad == tensor.requires_grad
    assert nested_tensor(ROWS, pin_memory=True)[0].is_pinned()
    with pytest.raises(tk.TensorkitError, match="pin_memory needs a tensor on the CPU"):
        n.to(gpu).pin_memory()


def test_pin_memory_needs_a_gpu(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match="pin_memory needs CuPy"):
        nested_tensor(ROWS).pin_memory()


@pytest.mark.parametrize("source", ["n + each", "n.sum(1)", "n.softmax(1)", "n.cumsum(1)"])
def test_memory_follows_the_values(source):
    n, twin = [from_rows(tk.ones(2999, 16, requires_grad=True), [1] * 1999 + [1000]) for _ in "ab"]
    each = tk.ones(2000, 1, 16)
    eval(source, {"n": twin, "each": each}).sum().backward()  # This imports the compiler.
    tracemalloc.start()
    try:
        eval(source, {"n": n, "each": each}).sum().backward()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10 * 4 * n.numel()  # Padding would take 667 times the values.


@pytest.mark.parametrize(
    "source", ["n * each", "each - n", "each / n", "each.div(n)", "each.where(n != 0, n)"]
)
def test_the_gradient_of_a_narrower_operand_is_summed_before_it_is_rounded(source):
    # Each term overflows float16 in the first row, and underflows it in the second.
    weights = nested_tensor([[1e5, -1e5, 1.0], [1e-8] * 1000])
    each = tk.ones(2, 1, dtype=tk.float16, requires_grad=True)
    eval(source, {"n": tk.ones_like(weights), "each": each}).backward(weights)
    assert each.grad.equal(tk.tensor([[1.0], [1e-5]], dtype=tk.float16))


@pytest.mark.parametrize("source", ["a * b", "a == b", "tk.maximum(a, b)", "a.clone().sub_(b)"])
def test_two_large_operands(source):
    a, b = tk.arange(80000.0).reshape(2, 5000, 8).unbind()
    found = eval(source, {"tk": tk, "a": from_rows(a, [1, 4999]), "b": from_rows(b, [1, 4999])})
    assert found.values().equal(eval(source, {"tk": tk, "a": a, "b": b}))

"""The oracle for jagged tensors: the same expression on each row, as a dense batch of one."""

import numpy as np

import tensorkit as tk
import tensorkit.nn.functional as F

LENGTHS = (3, 0, 1, 3)
FILLED = (3, 1, 2, 3)
J, B = "ragged", "batch"
# What an expression may name. `short` has lengths of its own, and the others have those of `n`.
SHAPES = {
    "n": (B, J, 4), "m": (B, J, 4), "column": (B, J, 1), "flat": (B, J), "cube": (B, J, 2, 4),
    "twin": (B, J, 2, 4), "short": (B, J, 2, 4), "scalar": (), "vector": (4,), "wide": (1, 4),
    "deep": (1, 1, 4), "each": (B, 1, 4), "gain": (B, 1, 1), "per_row": (B, 1), "matrix": (4, 4),
    "matrices": (B, 4, 3), "heads": (B, 2, 1, 4),
}  # fmt: skip


def random_lengths(seed, least=0):
    """Lengths that include the least and 1, in any order."""
    rng = np.random.default_rng(seed)
    return rng.permutation([least, 1, *rng.integers(least, 7, rng.integers(0, 7))]).tolist()


def from_rows(values, lengths):
    return tk.nested.nested_tensor_from_jagged(values, lengths=tk.tensor(lengths, dtype=tk.int64))


def _leaves(names, lengths, dtype, device):
    """By name: a CPU leaf, the operand that it gives on the device, and its part for each row."""
    rng, found = np.random.default_rng(len(lengths)), {}
    for name in names:
        shape, own = SHAPES[name], [n // 2 for n in lengths[::-1]] if name == "short" else lengths
        sizes = [sum(own), *shape[2:]] if J in shape else [len(own) if s == B else s for s in shape]
        array = (
            rng.uniform(0.1, 0.9, sizes) if dtype.is_floating_point else rng.integers(1, 4, sizes)
        )
        leaf = tk.tensor(array).to(dtype).requires_grad_(dtype.is_floating_point)
        if J in shape:
            found[name] = (
                leaf,
                from_rows(leaf.to(device), own),
                [x[None] for x in leaf.split(list(own))],
            )
        else:
            found[name] = leaf, leaf.to(device), leaf.split(1) if B in shape else [leaf] * len(own)
    return found


def array_of(tensor):
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.dtype is tk.bfloat16 else tensor).numpy()


def _assert_all_same(actual, expected, label):
    ours, theirs = ([(x.shape, x.dtype, x.device) for x in each] for each in (actual, expected))
    assert ours == theirs, label
    tolerance = {tk.float32: 1e-5, tk.bfloat16: 2**-7}.get(actual[0].dtype, 1e-10)
    ours, theirs = (np.hstack([array_of(x).ravel() for x in each]) for each in (actual, expected))
    np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=label)


def assert_same(actual, expected):
    _assert_all_same([actual], [expected], "")


def _listed(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def _weighted(rows):
    """A sum in which every element counts differently."""
    flat = tk.cat([row.reshape(-1) for row in rows])
    flat = flat.real + 2 * flat.imag if flat.is_complex() else flat
    return (flat * tk.arange(len(flat)).cos()).sum()


def check(source, lengths=LENGTHS, device="cpu", dtype=tk.float64, order=1, **extras):
    """Compare values, without and with a graph, and gradients up to this order."""
    code, scope = compile(source, source, "eval"), {"tk": tk, "F": F, **extras}
    operands = _leaves([n for n in code.co_names if n in SHAPES], lengths, dtype, device)
    whole = scope | {name: operand for name, (_, operand, _) in operands.items()}
    looped = [
        _listed(eval(code, scope | {name: rows[i] for name, (_, _, rows) in operands.items()}))
        for i in range(len(lengths))
    ]
    expected = [row[0] for result in zip(*looped, strict=True) for row in result]
    for mode in (tk.no_grad, tk.enable_grad):
        with mode():
            results = _listed(eval(code, whole))
            actual = [row for result in results for row in result.cpu().unbind()]
        assert {str(result.device) for result in results} == {device}, source
        _assert_all_same(actual, expected, source)
    assert [row.requires_grad for row in actual] == [row.requires_grad for row in expected], source
    leaves = [leaf for leaf, _, _ in operands.values()]
    for remaining in reversed(range(order)):
        if not any(row.requires_grad for row in expected):
            return
        actual, expected = (
            tk.autograd.grad(
                _weighted([row for row in rows if row.requires_grad]),
                leaves,
                retain_graph=True,
                create_graph=bool(remaining),
                materialize_grads=True,
            )
            for rows in (actual, expected)
        )
        _assert_all_same(actual, expected, f"a gradient of {source}")

"""Ops on jagged tensors give the values and gradients of a loop over dense rows."""

import sys

import numpy as np
import pytest

import tensorkit as tk
import tensorkit.nn.functional as F
from tensorkit._dispatch.kinds.pointwise import Pointwise
from tensorkit._dispatch.op import REGISTRY, Form
from tensorkit._jagged import batches, grouping
from tensorkit._jagged.elementwise import elementwise
from tensorkit._jagged.rules import RULES
from tests import stand_in
from tests.jagged.loop import FILLED, LENGTHS, assert_same, check, from_rows, random_lengths

_ATTEND = "F.scaled_dot_product_attention"
_Q, _K, _S = "cube.transpose(1, 2)", "twin.transpose(1, 2)", "short.transpose(1, 2)"
_OTHERS = ("2.5", "scalar", "vector", "wide", "deep", "each", "gain", "m", "column")

BROADCASTS = [
    *(f"n / {other}" for other in _OTHERS), *(f"{other} - n" for other in _OTHERS),
    "column * vector", "column * each", "flat * per_row", f"{_Q} * heads", "n > each",
    "tk.where(column > 0.5, each, n)", "tk.where(gain > 0.5, n, 0.0)",
    "tk.addcmul(each, column, m)",
    "n.masked_fill(column > 0.5, 2)", "n.clamp(gain / 2, vector)", "tk.max(n, each)",
    "tk.div(n, each, rounding_mode='floor')", "F.mse_loss(n, m, reduction='none')",
    "n.clone().mul_(each).add_(column)", "F.silu(n * 2, inplace=True)", "n.clone().copy_(each)",
    "n.clone().zero_()", "n.clone().fill_(scalar)", "n.float().double()", "n.detach() * n",
    "tk.ones_like(n) + n", "tk.view_as_real(tk.complex(n, m).conj())", "n.frexp()[1]",
]  # fmt: skip
ALONG_RAGGED = [
    *(f"n.{name}(1)" for name in ("sum", "mean", "prod", "logsumexp", "nansum", "nanmean")),
    *(f"n.{name}(1)" for name in ("softmax", "log_softmax", "cumsum", "cumprod", "logcumsumexp")),
    *(f"n.{name}(1)" for name in ("cummax", "sort", "argsort", "flip", "count_nonzero")),
    "(n > 0.5).any(1)", "(n > 0.5).all(1, True)", "n.sum(-2, keepdim=True)", "flat.mean(-1)",
    "n.sum((1, 2))", "cube.mean((1, 3), True)", "cube.logsumexp((2, 1))", f"{_Q}.sum(2)",
    f"{_Q}.softmax(2)", f"{_Q}.mean((1, 2))", "n.mT.cumsum(-1)", "n.norm(dim=1)", "n.roll(1, 1)",
    "F.softmax(flat, 1)", "F.normalize(n)", "n - n.mean(1, keepdim=True)", "n.clone().cumprod_(1)",
    "(column.softmax(1) * n).sum(1)", "n.var(1)", "n.std(1)", "tk.var_mean(n, 1, correction=0)",
    "(n * 9).long().sum(1)", "(n > 0.5).cumsum(1)", "n.float().sum(1, dtype=tk.float64)",
]  # fmt: skip
NEED_ELEMENTS = [
    *(f"n.{name}(1)" for name in ("amax", "amin", "argmax", "argmin", "max", "min", "median")),
    "(n * 3).floor().amax(1)", "n.aminmax(dim=1)", "flat.argmax(1, True)", "cube.amin((1, 3))",
    "(n - (n * 3).frac().detach() / 3).float().amax(1)", "n.kthvalue(1, 1)", "n.mode(1)",
]  # fmt: skip
ON_DENSE_DIMS = [
    "n.sum(2)", "n.mean(-1, True)", "cube.amax((2, 3))", "n.argmax(2)", "n.var(2)", "n.max(2)",
    "n.softmax(-1)", "n.cumsum(2)", "n.topk(2)", "n.sort()", "n.flip(2)", f"{_Q}.sum(1)",
    f"{_Q}.sum((1, 3))", f"{_Q}.prod(1, True)", "n.split(3, 2)", "n.split([1, 3], -1)",
    "n.chunk(2, -1)", "cube.unbind(2)", f"{_Q}.unbind(1)", "n.select(2, -1)", "n.narrow(2, 1, 2)",
    "n.tensor_split(3, 2)", "n[..., 1]", "n[:, :, 1::2]", "cube[:, :, 0, None]", "n[:, None]",
    f"{_Q}[:, 1]", "n.index_select(2, tk.tensor([3, 0, 3], device=n.device))", "cube.flatten(2)",
    "n.unflatten(-1, (2, 2))", "n.mT.unflatten(1, (2, 2))", "n.unsqueeze(1)", "n.unsqueeze(-1)",
    "column.squeeze(2)", "n[:, None].squeeze(1)", "cube.reshape(*cube.shape[:2], 4, 2)",
    "n.view(len(n), n.size(1), 2, 2)", "column.expand(-1, -1, 3)", "column.expand_as(n)",
    "cube.permute(0, 3, 1, 2)", "cube.movedim(1, 3)", "cube.transpose(2, 3).contiguous()",
    "tk.cat([n, column, m], 2)", "tk.stack([n, m], 2)", "tk.stack([n, m], 1)", "F.pad(n, (1, 2))",
]  # fmt: skip
LAYERS = [
    "F.linear(n, matrix, vector)", "F.linear(cube, matrix)", "n @ matrix", "n @ vector",
    "F.layer_norm(n, (4,), vector, vector)", "F.layer_norm(cube, (2, 4))", "F.rms_norm(n, (4,))",
    "F.embedding((flat * 4).long(), matrix, padding_idx=1)", "F.one_hot((flat * 4).long(), 4)",
    "F.dropout(n, training=False)", "cube @ twin.mT", "F.softmin(n, 1)",
    "F.smooth_l1_loss(n, m, reduction='none')", "F.binary_cross_entropy(n, m, reduction='none')",
]  # fmt: skip
PER_ROW_PRODUCTS = [
    "n @ matrices", "n.bmm(matrices)", "n.mT @ m", "matrix @ n.mT",
    f"{_ATTEND}(n, m, column)", f"{_ATTEND}({_Q}, {_K}, {_K})",
    f"{_ATTEND}({_Q}, {_K}, {_Q}, is_causal=True, scale=2.0).transpose(1, 2).flatten(2)",
    f"{_ATTEND}({_Q}, {_S}, {_S})", f"{_ATTEND}(heads, {_K}, {_K})", f"{_ATTEND}(deep, n, m)",
    f"{_ATTEND}({_Q}, {_K}[:, :1], {_K}[:, 1:], enable_gqa=True)", f"{_ATTEND}(n, each, each)",
]  # fmt: skip


@pytest.mark.parametrize(
    "source", [*BROADCASTS, *ALONG_RAGGED, *ON_DENSE_DIMS, *LAYERS, *PER_ROW_PRODUCTS]
)
def test_against_a_loop(source, device):
    check(source, LENGTHS, device.name)


@pytest.mark.parametrize("source", NEED_ELEMENTS)
def test_extremes_against_a_loop(source, device):
    check(source, FILLED, device.name)


@pytest.fixture
def padded(monkeypatch):
    """Rows of nearly equal length share a group, as they do where there are many lengths."""
    monkeypatch.setattr(grouping, "_FEW_GROUPS", 0)


@pytest.mark.parametrize("source", [*ALONG_RAGGED, *NEED_ELEMENTS, *PER_ROW_PRODUCTS])
def test_in_padded_groups(source, padded):
    check(source, (5, 3, 8, 4, int(source in NEED_ELEMENTS)))


@pytest.mark.parametrize(
    "source",
    [
        *(f"n.{name}(1)" for name in ("sum", "mean", "prod", "std", "amax", "argmin", "cumsum")),
        *("n.softmax(1)", "(n > 0.5).all(1)", "n.mT @ m", f"{_ATTEND}(n, m, m, is_causal=True)"),
    ],
)
def test_in_padded_groups_on_a_gpu(source, padded, gpu):
    check(source, (3, 1, 4), gpu)


@pytest.mark.parametrize(
    "source",
    [
        "(n - inf).amax(1)", "(n + inf).amin(1)", "(n - inf).max(1)", "(n - inf).argmax(1)",
        "(n - inf).logsumexp(1)", "(n - inf).softmax(1)", "(n * 0 + 0.1).std(1)", "(n * 0).prod(1)",
        "(n * -99).to(tk.int8).amax(1)", "(n * 255).byte().argmin(1)", "(n > 2).amax(1)",
        "n.var(1, False, True)", "n.std(1, correction=3)", "n.long().mean(1, dtype=tk.float32)",
        "n.half().mean(1, dtype=tk.float64)", "(n * 1j).mean(1)", "(n * each).mul(n).sum(1)",
    ],
)  # fmt: skip
def test_padding_does_not_show(source, padded):
    check(source, (5, 3, 8, 1, 4, 6), inf=np.inf)


@pytest.mark.parametrize("value", ["inf", "-inf", "1e200"])
@pytest.mark.parametrize(
    "source",
    [
        "{}.cumprod(1)", "{}.var(1)", "{}.prod(1)", "{}.logsumexp(1)", "n.var(1) * value",
        "n.std(1) * value", f"{_ATTEND}({{}}, m, column)", f"{_ATTEND}(m, {{}}, column)",
        f"{_ATTEND}(m, m, {{}})",
    ],
)  # fmt: skip
def test_padding_makes_no_infinity_nan(source, value, padded):
    source = source.format("(n + tk.zeros_like(n).masked_fill(n > 0.85, value))")
    check(source, (5, 3, 8, 1, 4, 6), value=float(value))


@pytest.mark.parametrize("dtype", [tk.bfloat16, tk.float16], ids=str)
@pytest.mark.parametrize(
    "source",
    [
        "F.mse_loss(n, each, reduction='none')", "F.l1_loss(each, n.float(), reduction='none')",
        "F.binary_cross_entropy_with_logits(n, n, each, reduction='none')", "n.float().copy_(each)",
        "n * each", "n.div(each)", "n.lerp(each, 0.3)", "n.addcmul(each, n)", "n.float() * each",
        "n.clone().mul_(each)", "tk.max(n.float(), each)", "tk.where(n > 0.5, each, n.float())",
    ],
)  # fmt: skip
@pytest.mark.filterwarnings("ignore:.*a loss broadcasts")
def test_a_gradient_is_summed_over_its_row_and_then_rounded(source, dtype):
    tk.manual_seed(0)
    values, weights = tk.rand(1200, 4).to(dtype), tk.randn(1200, 4)
    each, found = (tk.rand(2, 1, 4) + 0.5).to(dtype).requires_grad_(), []
    for n in (from_rows(values, (600, 600)), values.view(2, 600, 4)):
        result = eval(source, {"tk": tk, "F": F, "n": n, "each": each})
        result = result.values() if result.is_nested else result.flatten(0, 1)
        (grad,) = tk.autograd.grad((result * weights).sum(), each)
        found.append((result.dtype, result.tolist(), grad.tolist()))
    assert found[0] == found[1]


@pytest.mark.parametrize(
    "source", ["n * each", "n.float_power(each)", "F.mse_loss(n, each, reduction='none')"]
)
@pytest.mark.filterwarnings("ignore:.*a loss broadcasts")
def test_widening_mixes_no_dtypes_under_strict_promotion(source):
    check(f"tk.promotion('strict')(lambda n, each: {source})(n, each)", dtype=tk.bfloat16)


@pytest.mark.parametrize(
    "name", ["prod", "softmax", "log_softmax", "logsumexp", "cumsum", "var", "std"]
)
def test_second_derivatives_in_padded_groups(name, padded):
    check(f"(n * each).{name}(1).square()", (5, 3, 4, 6), order=2)


@pytest.mark.parametrize("seed", range(6))
def test_any_lengths(seed, monkeypatch):
    monkeypatch.setattr(grouping, "_FEW_GROUPS", 99 * (seed % 2))
    sources = [*BROADCASTS, *ALONG_RAGGED, *LAYERS, *PER_ROW_PRODUCTS]
    for source in [*sources[seed::7], "n.sum(1)", "n.softmax(1)", "n * each"]:
        check(source, random_lengths(seed))
    for source in NEED_ELEMENTS[seed % 3 :: 3]:
        check(source, random_lengths(seed, least=1))


@pytest.mark.parametrize("lengths", [(0,), (0, 0), (1,), (2, 2, 2), (1, 1, 1, 1)], ids=str)
def test_rows_of_one_length(lengths):
    for source in ("n * each", "n.sum(1)", "n.softmax(1)", "n.prod(1)", f"{_ATTEND}(n, m, m)"):
        check(source, lengths)


@pytest.mark.parametrize(
    "source", ["n.prod(1)", "n.softmax(1)", "(n * each).sin()", f"{_ATTEND}(n, m, m)"]
)
def test_second_derivatives(source):
    check(source, order=2)


@pytest.mark.parametrize(
    "source", ["n.sum(1)", "n.mean(1)", "n.softmax(1)", "n.cumsum(1)", "n * each"]
)
@pytest.mark.parametrize("dtype", [tk.bfloat16, tk.float32], ids=str)
def test_narrow_dtypes(source, dtype, device, padded):
    check(source, (600, 0, 2, 520), device.name, dtype)


def test_in_blocks_on_threads(monkeypatch, tiny_blocks):
    monkeypatch.setattr(batches, "BLOCK", 9)
    for source in ("n.sum(1)", "n.softmax(1)", "n * each", "n[..., 1:].cummax(1)"):
        check(source, (2, 1, 0, 2, 1, 5, 1, 2, 1))


@pytest.mark.parametrize("path", [p for p, op in REGISTRY.items() if isinstance(op, Pointwise)])
def test_every_pointwise_op(path):
    op = REGISTRY[path]
    others = iter(["n", "each", "column"])
    given = [p for p in op.parameters if p.name not in op.defaults or p.name == "min"]
    listed = [next(others) if p.name in op.operands else "1" for p in given]
    is_exact = path.startswith("bitwise") or path in ("gcd", "lcm")
    dtype = tk.int64 if is_exact else tk.float64
    order = int(all(op.derivatives.get(name) for name in op.operands))
    call = f"tk.{path}({', '.join(listed)})"
    check(call, (2, 0, 1), dtype=dtype, order=order)
    if Form.IN_PLACE in op.public.forms:
        rest = ", ".join([item for item in listed if item != "n"])
        call = f"((t := n.clone()).{path}_({rest}), t)"
        check(call, (2, 0, 1), dtype=dtype, order=order)


_ARGUMENTS = {
    "nn.functional.threshold": "x, 0.5, 2", "nn.functional.threshold_": "x, 0.5, 2",
    "div": "x, 3", "where": "x > 0.5, x, 0", "masked_fill": "x, x > 0.5, 2", "copy_": "x, x * 2",
    "fill_": "x, 2", "full_like": "x, 2", "randint_like": "x, 9", "expect": "x, tk.float32",
    "imag": "x * 1j", "view_as_real": "x * 1j", "cuda": "x, 1",
}  # fmt: skip


@pytest.mark.parametrize("path", [op.path for op, rule in RULES.items() if rule is elementwise])
def test_every_other_op_on_each_element(path, two_stand_in_gpus):
    def run(x):
        tk.manual_seed(0)
        owner = "tk" if Form.FUNCTION in REGISTRY[path].public.forms else "tk.Tensor"
        call = f"{owner}.{path}({_ARGUMENTS.get(path, 'x')})"
        result = eval(call + ".zero_()" * (path == "empty_like"))
        return result is x, result if isinstance(result, tuple) else [result]

    values = tk.linspace(0.1, 0.9, 6).reshape(3, 2).clone()
    actual, expected = run(tk.nested.nested_tensor(values.split([1, 0, 2]))), run(values)
    assert actual[0] == expected[0]
    for ours, theirs in zip(actual[1], expected[1], strict=True):
        assert ours.offsets().tolist() == [0, 1, 1, 3]
        assert (ours.dtype, ours.values().tolist()) == (theirs.dtype, theirs.tolist())


@pytest.mark.parametrize("name", ["sum", "mean", "prod", "amax", "amin", "var", "std", "logsumexp"])
@pytest.mark.parametrize("keepdim", [False, True])
def test_over_batch_and_ragged(name, keepdim, device):
    values = tk.arange(1.0, 15.0, device=device.name).reshape(7, 2).sin().requires_grad_()
    reduce, nested = getattr(tk, name), from_rows(values, LENGTHS)
    if name == "prod":  # It takes one dimension or all.
        pairs = [(reduce(nested), reduce(values))]
    else:
        joined = tk.cat(nested.unbind())[None]
        pairs = [
            (reduce(nested, dim, keepdim=keepdim), reduce(joined, dim, keepdim=keepdim))
            for dim in ((0, 1), (0, 1, 2))
        ]
    for actual, expected in pairs:
        assert_same(actual, expected)
        grads = [tk.autograd.grad(x.sum(), values, retain_graph=True) for x in (actual, expected)]
        assert_same(grads[0][0], grads[1][0])


@pytest.mark.parametrize("poison", [np.nan, np.inf, 1e30])
@pytest.mark.parametrize("name", ["sum", "mean", "prod", "amax", "var", "softmax", "cumsum"])
def test_one_row_never_reaches_another(name, poison, device, monkeypatch):
    def others(outer):
        row = [outer] * 4  # Padding is read from the first or the last value, and then replaced.
        values = tk.tensor([*row, *range(1, 8), *row], device=device.name).requires_grad_()
        nested = from_rows(values, (4, 3, 4, 4))
        results = [getattr(x, name)(1)[1:3] for x in (nested, nested.detach())]
        (grad,) = tk.autograd.grad(results[0].square().sum(), values)
        return [*(result.tolist() for x in results for result in x), grad[4:-4].tolist()]

    assert others(poison) == others(0.5)
    monkeypatch.setattr(grouping, "_FEW_GROUPS", 0)
    assert others(poison) == others(0.5)


def test_no_rows_at_all(device):
    values = tk.ones(0, 4, device=device.name, requires_grad=True)
    nested = from_rows(values, [])
    assert nested.amax(1).shape == nested.detach().mean(1).shape == (0, 4)
    assert nested.unbind() == () and nested.to_padded_tensor(0).shape == (0, 0, 4)
    (nested * tk.ones(0, 1, 4, device=device.name)).softmax(1).sum().backward()
    assert values.grad.shape == (0, 4)


@pytest.mark.parametrize("mode", ["sum", "max"])
def test_each_row_is_a_bag(mode):
    table, bags = tk.arange(8.0).reshape(4, 2), from_rows(tk.tensor([3, 0, 1]), [2, 0, 1])
    shares = from_rows(tk.tensor([1.0, 2.0, 3.0]), [2, 0, 1]) if mode == "sum" else None
    expected = {"sum": [[6, 9], [0, 0], [6, 9]], "max": [[6, 7], [0, 0], [2, 3]]}[mode]
    assert F.embedding_bag(bags, table, mode=mode, per_sample_weights=shares).tolist() == expected


def test_dropout_scales_what_it_keeps(device):
    tk.manual_seed(0)
    values = tk.ones(400, 2, device=device.name, requires_grad=True)
    dropped = F.dropout(from_rows(values, (100, 0, 300)), 0.75)
    dropped.sum().backward()
    assert dropped.offsets().tolist() == [0, 100, 100, 400]
    assert dropped.values().unique().tolist() == [0, 4]
    assert 150 < dropped.count_nonzero() < 250
    assert_same(values.grad, dropped.values())


def test_no_loop_over_rows_and_no_copy_to_the_host(two_stand_in_gpus, monkeypatch):
    launch, launches = stand_in._launch, []
    monkeypatch.setattr(stand_in, "_launch", lambda *a, **k: launches.append(0) or launch(*a, **k))
    download = sys.modules["cupy"].asnumpy

    def only_a_flag(array):  # Attention asks whether its operands are finite.
        assert (array.shape, array.dtype) == ((), bool), "copied to the host"
        return download(array)

    monkeypatch.setattr("cupy.asnumpy", only_a_flag)

    def count(lengths):
        launches.clear()
        values = tk.ones(sum(lengths), 2, device="cuda:1", requires_grad=True)
        n = from_rows(values, lengths)
        h = F.scaled_dot_product_attention(n, n, n) + n.detach().sum(1, True)
        (h.softmax(1).cumsum(1) * n.mean(1, True)).to_padded_tensor(0).sum().backward()
        return len(launches)

    assert count([0, 1, 2, 3] * 2) == count([0, 1, 2, 3] * 200)
    assert count(range(33, 46)) == count(range(33, 65))


@pytest.mark.parametrize("name", ["mean", "var", "std", "amax"])
def test_padding_mixes_no_dtypes_under_strict_promotion(name, padded):
    n = from_rows(tk.arange(27.0), (5, 3, 8, 2, 4, 5))
    with tk.promotion("strict"):
        found = getattr(n, name)(1)
    assert found.allclose(tk.stack([getattr(row, name)() for row in n]))


@pytest.mark.parametrize("name", ["sum", "mean", "var", "logsumexp", "softmax", "cumsum"])
@pytest.mark.parametrize("lengths", [[30, 2, 31] * 40, [*range(2, 80)]], ids=["exact", "padded"])
@pytest.mark.parametrize("width", [24, 70])
def test_rows_large_enough_for_generated_loops(name, lengths, width):
    tk.manual_seed(0)
    rows = [tk.randn(length, width) for length in lengths * 3]
    found = getattr(tk.nested.nested_tensor(rows), name)(1)
    for actual, row in zip(found.unbind(), rows, strict=True):
        assert tk.allclose(actual.double(), getattr(row.double(), name)(0), rtol=1e-5, atol=1e-5)

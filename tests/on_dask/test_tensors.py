"""Into Dask and back, what stays lazy, and the traps in Dask's own arithmetic."""

import copy
import pickle
import threading

import dask
import dask.array as da
import numpy as np
import pytest
import threadpoolctl
from dask.callbacks import Callback
from dask.tokenize import tokenize

import tensorkit as tk
from tensorkit._backends.dask import chunked
from tensorkit._dask import graphs as chunked_graphs
from tests.on_dask.harness import computing_forbidden, is_lazy, lazy
from tests.programs import output_of


def grid():
    return tk.arange(24.0).reshape(4, 6)


def block_size(tensor):
    return np.prod(tensor.detach().to_dask().chunksize)


def test_round_trip():
    x = lazy(grid(), ((1, 3), (4, 2)))
    assert (x.shape, x.dtype, str(x.device)) == ((4, 6), tk.float32, "cpu")
    assert repr(x) == "tensor(<Dask, 4 blocks>, size=(4, 6), dtype=float32)"
    assert x.to_dask().chunks == ((1, 3), (4, 2))
    for twin in (x, x.persist(), copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        assert is_lazy(twin) and twin.compute().equal(grid())
    plain = grid()
    assert plain.compute() is plain.persist() is plain


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tk.from_dask(np.ones(2)), "needs a Dask array"),
        (lambda: tk.from_dask(da.ones(2), dtype=tk.float32), "wanted float32, got float64"),
        (lambda: tk.from_dask(da.ones(2), dtype="float64"), "needs a dtype"),
        (lambda: tk.from_dask(da.ones(2, dtype="m8[s]")), "has no dtype for timedelta64"),
        (lambda: tk.from_dask(da.ones(2)[da.ones(2) > 0]), "needs blocks of known sizes"),
        (lambda: tk.from_dask(da.ma.masked_less(da.ones(2), 0)), "needs blocks of NumPy"),
        (
            lambda: tk.from_dask(da.ones(2).map_blocks(np.float32, meta=np.ones(0))).compute(),
            "was promised NumPy blocks of float64, and got one of float32",
        ),
        (
            lambda: tk.from_dask(da.ones(6, chunks=3).map_blocks(np.diff)).mean().compute(),
            r"was promised a block of shape \(3,\), and got one of \(2,\)",
        ),
    ],
)
def test_from_dask_refuses(make, message):
    with pytest.raises(tk.TensorkitError, match=f"^from_dask {message}"):
        make()


def test_swapped_bytes_and_empty_blocks():
    x = tk.from_dask(da.from_array(np.arange(5, dtype=">i4"), ((0, 2, 0, 3, 0),)))
    assert (x.amax().item(), x.argmax().item(), x.compute().tolist()) == (4, 4, [0, 1, 2, 3, 4])


def test_without_dask_the_error_says_what_to_install():
    program = """
import sys, tensorkit as tk
print("dask" in sys.modules)
sys.modules["dask"] = None
try:
    tk.from_dask(None)
except tk.TensorkitError as error:
    print(error)
"""
    assert output_of(program).splitlines() == [
        "False",
        "from_dask needs Dask; install tensorkit with the extra `dask`",
    ]


def test_it_is_a_collection():
    x, plain, ran = lazy(grid()), grid(), []
    assert dask.is_dask_collection(x) and not dask.is_dask_collection(plain)
    assert tokenize(plain) == tokenize(grid()) != tokenize(plain + 1)
    with Callback(posttask=lambda key, *_: ran.append(key)):  # As the progress bar does.
        found, other = dask.compute({"sum": x.sum(), "plain": plain}, x.to_dask().max())
    assert (found["sum"].item(), found["plain"] is plain, other) == (276, True, 23)
    assert any("sum" in str(key) for key in ran)
    for (twin,) in (dask.persist(x + 1), dask.optimize(x + 1)):
        assert is_lazy(twin) and twin.compute().equal(plain + 1)
    assert dask.delayed(tk.Tensor.tolist)(x).compute() == plain.tolist()


def test_later_writes_elsewhere_do_not_reach_it():
    source, plain = da.ones(4, chunks=4), tk.ones(4)
    x = (tk.from_dask(source) + plain).persist()
    y = tk.from_dask(source) + plain
    source[0] = 5
    plain.zero_()
    y.to_dask()[1] = 5
    x.compute().zero_()
    assert x.compute().tolist() == y.compute().tolist() == [2] * 4


@pytest.mark.parametrize(
    "source",
    [
        *("np.asarray(x)", "x.numpy(force=True)", "x.tolist()", "np.from_dlpack(x)"),
        *("tk.save(x, path)", "plain.copy_(x)", "plain.add_(x)", "tk.sin(plain, out=x)"),
        *("plain[x[0, 0].long()]", "plain[x > 0]", "plain.add(1, alpha=x[0, 0])"),
        *("tk.vmap(tk.sin)(x)", "tk.vmap(lambda row: row + x)(plain)", "x.normal_()"),
        "tk.func.jacrev(tk.sin)(x)",
    ],
)
def test_nothing_is_pulled_or_written(source, tmp_path):
    scope = {"x": lazy(grid()), "plain": grid(), "path": tmp_path / "x.npy", "np": np, "tk": tk}
    with computing_forbidden(), pytest.raises(tk.TensorkitError, match="a Dask tensor"):
        eval(source, scope)
    assert scope["plain"].equal(grid()) and not list(tmp_path.iterdir())


def test_a_terabyte_and_its_gradient_are_only_planned():
    with computing_forbidden():
        x = tk.from_dask(da.ones((10**6, 250_000), chunks=(10**5, 125_000), dtype="f4"))
        x.requires_grad_()
        parts = x[5::3].mean(), x.max(1).values.sum(), x.softmax(0).var(), x.sum() * 2
        sum(parts).backward()
        assert is_lazy(x.grad) and block_size(x.grad) <= block_size(x)
        assert is_lazy(tk.zeros_like(x))


def test_blocks_do_not_outgrow_the_chunk_size():
    column, plain = lazy(tk.arange(40.0)[:, None], 20), tk.arange(40.0)
    with dask.config.set({"array.chunk-size": "400B"}):
        made = column * plain, column @ column.T, column.expand(40, 40), column.new_ones(40, 40)
    assert all(block_size(each) <= 100 for each in made)
    assert made[0].compute().equal(plain.outer(plain)) and made[1].equal(made[0])


def test_complex32_is_refused():
    half, plain = lazy(tk.ones(2).half()), tk.ones(2).chalf()
    for make in (lambda: half * 1j, lambda: half.double() + plain, plain.to_dask):
        with pytest.raises(tk.TensorkitError, match="cannot hold complex32 on Dask"):
            make()


def test_half_precision_is_rounded_once():
    ones = lazy(tk.ones(2000, dtype=tk.bfloat16), 257)
    assert ones.sum().item() == (ones @ ones).item() == 2000
    assert ones.mean().item() == 1


def test_partial_results_leave_no_plan_for_small_tensors():
    ones = tk.ones(4, 4).half()
    lazy(ones).sum(0).compute()
    assert ones.sum(0).dtype is tk.float16


def test_large_blocks():
    x = tk.randn(600, 1000, generator=tk.Generator().manual_seed(0)) + 1e4
    for source in ("var(0)", "std()", "logsumexp(0)", "mean(0)", "half().amax(0)", "argmax(0)"):
        found, expected = (eval(f"x.{source}", {"x": each}) for each in (lazy(x, (250, -1)), x))
        assert found.dtype is expected.dtype and found.allclose(expected, rtol=1e-6), source


def test_variance_survives_a_large_offset():
    x = tk.arange(100.0) % 7 + 1e7
    assert lazy(x, 9).var().item() == pytest.approx(np.var(x.double().numpy(), ddof=1), rel=1e-6)


def test_promotion_is_ours_and_is_fixed_at_the_call():
    x, wide = lazy(tk.ones(3)), tk.tensor(0.1, dtype=tk.float64)
    assert (lazy(tk.arange(3)) * x).compute().dtype is tk.float32
    with tk.promotion("torch"):
        narrow = x + wide
    standard = x + wide
    with tk.promotion("strict"):
        assert (narrow.compute().dtype, standard.compute().tolist()) == (tk.float32, [1.1] * 3)


def test_errors_in_values_come_from_compute_and_warnings_never():
    zeros = lazy(tk.zeros(3, dtype=tk.int64))
    with pytest.raises(ZeroDivisionError, match=r"^floor_divide "):
        zeros // 0
    quotient = 1 // zeros
    with pytest.raises(ZeroDivisionError, match=r"^floor_divide "):
        quotient.compute()
    assert (1 / zeros).compute(scheduler="threads").tolist() == [tk.inf] * 3


def test_a_pointwise_chain_is_one_task_a_block():
    x = tk.from_dask(da.ones(8, chunks=2))
    (fused,) = dask.optimize(((x + 1).sin() * x).to_dask())
    assert len(fused.dask) == 4


def test_map_blocks_broadcasts_and_aligns():
    arrays = [lazy(grid(), (3, 4))._data, lazy(grid()[:, :1], 2)._data, np.float32([2] * 6)]
    found = chunked.map_blocks(lambda a, b, c: a * b + c, arrays, np.dtype("f4"))
    assert found.chunks == ((2, 1, 1), (4, 2))
    assert found.array.compute().tolist() == (grid() * grid()[:, :1] + 2).tolist()


def test_tasks_keep_to_their_own_thread(set_threads, monkeypatch):
    x = lazy(tk.ones(2, 1 << 20), (1, -1))
    set_threads(4)
    before, blas = set(threading.enumerate()), []
    assert (x.lgamma() + x).var(1).compute().tolist() == [0, 0]
    assert set(threading.enumerate()) <= before and tk.get_num_threads() == 4

    def spy(a, b, shape):
        pools = threadpoolctl.threadpool_info()
        blas.extend(pool["num_threads"] for pool in pools if "numpy" in pool["filepath"])
        return a @ b

    monkeypatch.setattr(chunked_graphs, "matrix_product", spy)
    (lazy(grid(), 6) @ grid().T).compute()
    assert set(blas) == {1}


def test_cpu_parameters_get_lazy_gradients_that_add_up():
    def gradients(x):
        weight, bias = tk.linspace(-1, 1, 6, requires_grad=True), tk.ones(2, requires_grad=True)
        for _ in range(2):
            ((x @ weight + bias[1]).persist().square().mean().compute() * bias[0]).backward()
        return weight.grad, bias.grad

    found = gradients(lazy(grid(), (3, 4)))
    assert all(map(is_lazy, found))
    assert all(map(tk.allclose, dask.compute(*found), gradients(grid())))


@pytest.mark.parametrize(
    "carry", [lambda x: x, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
@pytest.mark.parametrize(
    "differentiate", [lambda y, w: y.backward(), lambda y, w: tk.autograd.grad(y, w)]
)
def test_backward_refuses_a_result_of_dask_compute(carry, differentiate):
    weight = tk.ones(6, requires_grad=True)
    (loss,) = dask.compute((lazy(grid()) @ weight).sum())
    with pytest.raises(tk.TensorkitError, match=r"through a result of dask\.compute"):
        differentiate(carry(loss) + weight.square().sum(), weight)
    assert weight.grad is None
    assert loss.numpy() == loss.item() == 276
    (loss.detach() * weight.sum()).backward()
    assert weight.grad.tolist() == [276] * 6


def test_transforms_refuse_a_result_of_dask_compute():
    def f(weight):
        return dask.compute((lazy(grid()) @ weight).sum())[0] + weight.sum()

    with pytest.raises(tk.TensorkitError, match=r"through a result of dask\.compute"):
        tk.func.grad(f)(tk.ones(6))


def test_query_planning_is_refused_by_name():
    program = """
import dask.array as da, tensorkit as tk
for call in (lambda: tk.from_dask(da.ones(2)), tk.ones(2).to_dask):
    try:
        call()
    except tk.TensorkitError as error:
        print("array.query-planning" in str(error))
"""
    assert output_of(program, DASK_ARRAY__QUERY_PLANNING="True").split() == ["True", "True"]


def test_transforms_that_need_no_batch():
    def f(x):
        return x[1:].sin().logsumexp(0).sum()

    x = lazy(grid())
    assert tk.func.grad(f)(x).allclose(tk.func.grad(f)(grid()))
    assert tk.func.jvp(f, (x,), (x,))[1].allclose(tk.func.jvp(f, (grid(),), (grid(),))[1])


def test_backward_names_the_op_that_cannot_take_a_lazy_gradient():
    weight = tk.ones(6, requires_grad=True)
    with pytest.raises(tk.TensorkitError, match=r"^backward cannot go through cumsum on Dask"):
        (lazy(grid()) * weight.cumsum(0)).sum().backward()
    assert weight.grad is None


@pytest.mark.parametrize(
    "leave",
    [
        lambda x: x.compute(),
        lambda x: tk.from_numpy(x.to_dask().compute()),
        lambda x: x.persist(),
        copy.copy,
        copy.deepcopy,
    ],
)
def test_a_deferred_tensor_can_be_computed_or_copied_inside_a_compiled_function(leave):
    found = tk.compile(lambda x: leave(x * 2 + 1) - 1)(lazy(grid()))
    assert found.device == tk.device("cpu")
    assert found.compute().tolist() == (grid() * 2).tolist()

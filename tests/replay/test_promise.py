"""What a static function captures, returns and refuses."""

import copy
import dataclasses
import gc
import pickle
import sysconfig
import threading
import weakref
from typing import NamedTuple

import numpy as np
import pytest

import tensorkit as tk
from tensorkit._errors import GradientError, TransformError
from tensorkit._static import function as static_function
from tensorkit.nn import functional as F
from tests.replay.harness import Static, assert_same, needs_tables


@pytest.fixture(autouse=True)
def _seed():
    tk.manual_seed(0)


def _warm(function, *args, calls=5):
    return [function(*args) for _ in range(calls)][-1]


def test_the_python_runs_on_calls_1_2_4_8():
    f, ran = Static(lambda x: (x * 2 + 1).sum()), []
    for call in range(1, 21):
        x, before = tk.randn(5), f.runs
        assert_same(f(x), (x * 2 + 1).sum())
        ran += [call] * (f.runs - before)
    assert ran == [1, 2, 4, 8, 16]


def test_each_signature_has_its_recording():
    def g(x, scale, *, flip=False):
        return (x.flip(0) if flip else x) * scale

    f = Static(g)
    for _ in range(3):
        for x in (tk.randn(3), tk.randn(4), tk.randn(6)[::2], tk.randint(9, (3,))):
            for scale in (1, 1.0, True, 0.0, -0.0):
                actual, expected = f(x, scale, flip=x.ndim > 1), g(x, scale)
                assert_same((actual, actual.signbit()), (expected, expected.signbit()))
    assert f.replays == 20


def test_the_number_of_recordings_is_bounded():
    f = Static(lambda x: x + 1)
    for size in range(1, 50):
        f(tk.zeros(size))
    assert sum(map(len, f.compiled._static._entries.values())) == static_function.MOST_RECORDINGS


def test_results_belong_to_the_caller():
    f = Static(lambda x: (x + 1, tk.zeros(2), tk.tensor([1.0, 2.0])))
    results = [f(tk.full((2,), float(n))) for n in range(8)]
    for n, result in enumerate(results):
        assert [x.tolist() for x in result] == [[n + 1] * 2, [0, 0], [1, 2]]
        for x in result:
            x.fill_(-1)


def test_results_keep_their_structure_and_aliases():
    class Pair(NamedTuple):
        whole: tk.Tensor
        row: tk.Tensor

    @dataclasses.dataclass
    class Batch:
        x: tk.Tensor
        name: str

    w = tk.zeros(2)

    def g(batch):
        y = batch.x * 2
        return {"pair": Pair(y, y[1]), "same": [batch.x, w], "view": batch.x[0], "n": batch.name}

    f = Static(g)
    for _ in range(6):
        x = tk.randn(2, 3)
        result = f(Batch(x, "a"))
        assert_same(result, g(Batch(x, "a")))
        assert result["same"][0] is x and result["same"][1] is w
        result["pair"].row.zero_(), result["view"].zero_()
        assert not result["pair"].whole[1].any() and not x[0].any()
    assert f.replays == 3


def test_a_constant_that_is_written_starts_afresh():
    f = Static(lambda x: tk.tensor([1.0, 2.0]).add_(x).sum())
    assert [f(tk.ones(2)).item() for _ in range(7)] == [5.0] * 7


def test_an_argument_that_is_also_captured():
    w, data = tk.randn(3), tk.randn(8, 3)
    f = Static(lambda x: x * 2 + w + data[0])
    for x in (w, w, w, tk.randn(3), data[0], data[0], data[1], w):
        assert_same(f(x), x * 2 + w + data[0])
    assert f.replays == 4


def test_arguments_that_overlap_while_one_is_written():
    def g(a, b):
        a.mul_(2)
        return a[:2] + b[:2]

    f = Static(g)
    _warm(f, tk.ones(3), tk.ones(3))
    for places in ((0, 0), (0, 1), (0, 3)):
        results = []
        for function in (f, g):
            x = tk.arange(6.0)
            results.append((function(*[x[n : n + 3] for n in places]), x))
        assert_same(*results)


def test_a_write_stops_an_earlier_backward_pass():
    w = tk.ones(2)
    f = Static(lambda x: (w.add_(1), x.add_(1)))
    x = tk.ones(2)
    _warm(f, x)
    for saved in (w, x):
        loss = (tk.ones(2, requires_grad=True) * saved).sum()
        f(x)
        with pytest.raises(GradientError, match="changed in place"):
            loss.backward()


_GLOBAL = tk.ones(2)


def test_a_captured_tensor_that_is_replaced_or_resized():
    global _GLOBAL
    local, table, layer = tk.ones(2), {"k": [tk.ones(2)]}, tk.nn.Linear(2, 2)

    @tk.no_grad()
    def g(x):
        return layer(x).sum() + local.sum() + table["k"][0].sum() + _GLOBAL.sum()

    def check():
        replays = f.replays
        for _ in range(3):
            assert_same(f(x), g(x))
        assert f.replays > replays

    f, x = Static(g), tk.ones(2)
    check()
    local = tk.randn(5)
    check()
    table["k"] = [tk.randn(2)]
    check()
    _GLOBAL = tk.randn(2)
    check()
    layer.bias = tk.nn.Parameter(tk.randn(2))
    check()
    layer.weight.data = tk.randn(2, 2)
    check()
    local.unsqueeze_(0).mul_(2)
    check()
    layer.register_forward_hook(lambda module, args, output: output * 2)
    check()


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x.sum().item(),
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x.tolist(),
        lambda x: x.numpy(),
        lambda x: repr(x),
        lambda x: tk.equal(x, x),
        lambda x: x[x > 0],
        lambda x: x.nonzero(),
        lambda x: x.unique(),
    ],
)
def test_values_cannot_reach_python(read):
    with pytest.raises(
        TransformError, match=f"test_promise.py, line {read.__code__.co_firstlineno}"
    ):
        tk.compile(read, static=True)(tk.ones(3))
    assert not tk.static.is_recording()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x, n: x * (n + 0.5), r"mul \(.*line \d+\) has 2.5 where it had 1.5"),
        (lambda x, n: x.sin() if n < 4 else x.cos(), r"cos \(.*\) runs where sin"),
        (lambda x, n: x[n] + 1, "another part"),
        (lambda x, n: x + tk.tensor([float(n)]), "another tensor"),
        (lambda x, n: (x + 1, n), "its result has 2 where it had 1"),
        (lambda x, n: F.dropout(x, n / 10), "where it had"),
        (lambda x, n: x.view(3, 3).sum(n % 2), "sum"),
        (lambda x, n: x + tk.from_numpy(np.full(1, n)), "another tensor"),
    ],
)
def test_a_broken_promise_is_caught(body, message):
    calls = 0
    f = tk.compile(lambda x: body(x, calls), static=True)
    with pytest.raises(TransformError, match=message):
        for calls in range(1, 5):  # noqa: B007  # The function reads it.
            f(tk.ones(9))


def test_a_changed_setting_is_caught_at_once():
    settings, epoch = {"scale": 2.5}, 0
    f = Static(lambda x: x * settings["scale"] if epoch >= 0 else x)
    _warm(f, tk.ones(1), calls=9)
    for epoch in (1, 2):  # noqa: B007  # The function reads it, to no effect.
        assert f(tk.ones(1)).item() == 2.5
    assert f.runs == 5
    settings["scale"] = 3.5
    with pytest.raises(TransformError, match=r"has 3\.5 where it had 2\.5"):
        f(tk.ones(1))


def test_state_that_is_rebound_runs_in_python_and_says_so():
    h = tk.zeros(2)

    @tk.compile(static=True)
    def f(x):
        nonlocal h
        h = h + x

    with pytest.warns(UserWarning, match="runs in Python, because it keeps a new tensor"):
        _warm(f, tk.ones(2), calls=12)
    assert h.tolist() == [12, 12]


@pytest.mark.parametrize("writes_first", [False, True])
def test_errors_are_eagers(writes_first):
    def g(table, index, matrix, count):
        if writes_first:
            count.add_(1)
        rows = table[index] + F.embedding(index.abs(), table)
        result = F.cross_entropy(rows, index.abs()) + tk.linalg.solve(matrix, table[0])
        count.add_(10)
        return result

    f, table = Static(g), tk.randn(3, 3)
    good = tk.tensor([0, 2]), tk.eye(3)
    _warm(f, table, *good, tk.zeros(()), calls=8)
    for index, matrix in [(tk.tensor([0, 3]), good[1]), (good[0], tk.zeros(3, 3))]:
        outcomes = []
        for function in (f, g):
            count = tk.zeros(())
            with pytest.raises(tk.TensorkitError) as caught:
                function(table, index, matrix, count)
            outcomes.append((caught.type, str(caught.value), count.item()))
        assert outcomes[0] == outcomes[1]
    runs, other = f.runs, (table, tk.tensor([-1, 1]), good[1])
    assert_same(f(*other, tk.zeros(())), g(*other, tk.zeros(())))
    assert f.runs == runs


def test_an_op_that_branches_on_a_value():
    def g(x, count):
        count.add_(tk.rand(()))
        return tk.func.grad(tk.prod)(x)

    f = Static(g)
    for call in range(12):
        x, results = tk.tensor([2.0, 3.0, call % 3 or call % 2]), []
        for function in (f, g):
            tk.manual_seed(call)
            count = tk.zeros(())
            results.append((function(x, count), count, tk.rand(1)))
        assert_same(*results)


def test_a_mask_can_be_assigned_through():
    def g(x):
        x[x < 0] = 0.5
        return x.masked_fill(x > 1, 1)

    f = Static(g)
    for _ in range(7):
        x = tk.randn(9)
        assert_same(f(x.clone()), g(x))
    assert f.replays == 4


def test_gradients_flow_through_the_results():
    model = tk.nn.Sequential(tk.nn.Linear(3, 4, bias=False), tk.nn.Tanh())
    f = Static(model)
    for _ in range(7):
        x, results = tk.randn(5, 3, requires_grad=True), []
        for function in (f, model):
            first, second = function(x * 2), function(x * 3)
            wanted = [x, *model.parameters()]
            results.append(tk.autograd.grad((first * second).sum(), wanted))
        assert_same(*results)
    assert f.replays == 10


def test_a_model_alone_is_replayed_only_without_gradients(monkeypatch):
    model = tk.nn.Sequential(*[tk.nn.Linear(2, 2) for _ in range(4)])
    f, x, recorded = Static(model), tk.ones(1, 2), []
    real = static_function.record
    monkeypatch.setattr(
        static_function, "record", lambda *a, **k: recorded.append(()) or real(*a, **k)
    )
    with pytest.warns(UserWarning, match="left for a later backward pass"):
        assert_same(_warm(f.compiled, x, calls=100), model(x))
    assert (f.runs, len(recorded)) == (100, 8)  # Its attempts grow further apart.
    with tk.no_grad():
        assert_same(_warm(f, x), model(x))
    assert f.runs == 103


def test_a_loss_that_has_been_used_up():
    w = tk.ones(2, requires_grad=True)

    def g(x):
        (loss := (w * x).square().sum()).backward()
        return loss

    loss = _warm(Static(g), tk.ones(2), calls=7)
    assert loss.requires_grad and w.grad.tolist() == [14, 14]
    with pytest.raises(GradientError, match="a second time"):
        loss.backward()


def test_the_grad_of_an_argument():
    f = Static(lambda x: x.square().sum().backward())
    for _ in range(7):
        x = tk.randn(3, requires_grad=True)
        f(x), f(x)
        assert_same(x.grad, 4 * x.detach())
    assert f.replays == 8


def test_a_backward_pass_into_an_earlier_graph():
    f = tk.compile(lambda y: y.sum().backward(), static=True)
    for scale in range(1, 6):
        x = tk.ones(2, requires_grad=True)
        f(x * scale)
        assert x.grad.tolist() == [scale] * 2


def test_an_argument_that_comes_to_require_grad():
    f = tk.compile(lambda x: x.requires_grad_().square().sum().backward(), static=True)
    for _ in range(5):
        f(x := tk.ones(2))
        assert x.requires_grad and x.grad.tolist() == [2, 2]


def test_transforms_inside_and_outside():
    def g(x):
        slopes = tk.vmap(tk.func.grad(lambda row: row.sin().sum()))(x)
        return slopes + tk.func.jvp(tk.exp, (x,), (x,))[1] + tk.compile(tk.neg)(x)

    f = Static(g)
    for _ in range(6):
        assert_same(f(x := tk.randn(4, 3)), g(x))
    assert f.replays == 3
    assert_same(tk.vmap(f)(x := tk.randn(2, 4, 3)), tk.vmap(g)(x))


class _Scaler(tk.nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.scale = tk.nn.Parameter(tk.tensor(scale))

    def forward(self, x):
        return x * self.scale

    @tk.compile(static=True)
    def twice(self, x):
        return 2 * self(x)


def test_methods_and_modules():
    a, b, x = _Scaler(2.0), _Scaler(3.0), tk.ones(1)
    twin = tk.compile(a, static=True, mode="reduce-overhead", fullgraph=True)
    b.compile(static=True)
    for _ in range(6):
        assert [y.item() for y in (a.twice(x), b.twice(x), twin(x), b(x))] == [4, 6, 2, 3]
    for module in (twin, b):
        for other in (copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
            other.scale.data.fill_(7)
            assert _warm(other, x).item() == 7


def test_threads_can_share_it():
    f, failures = tk.compile(lambda x: (x * 2).exp().sum(), static=True), []

    def work():
        for _ in range(8):
            x = tk.rand(50)
            failures.extend([x] * (f(x).item() != (x * 2).exp().sum().item()))

    _warm(f, tk.rand(50))
    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not failures


def test_large_tensors_on_any_number_of_threads(set_threads):
    w = tk.randn(300, 200)

    def g(x):
        y = (x @ w).tanh() * 2 + 1
        return y.softmax(1), y.sum(0), y.T.contiguous(), y[:, :16].contiguous().argmin(1)

    set_threads(2)
    f = Static(g)
    for threads in (2, 2, 2, 2, 1, 3, 2):
        set_threads(threads)
        assert_same(f(x := tk.randn(1000, 300)), g(x))
    assert f.replays == 4


def test_it_replays_on_every_device(device):
    w = tk.ones(3, 2, device=device.name, requires_grad=True)

    def g(x):
        w.grad = None
        x.data[1:].mul_(2)
        F.dropout(x[:, 1:].T @ w, 0.5).sum().backward()
        return w.grad.cpu(), x

    f = Static(g)
    for call in range(7):
        x, results = tk.randn(3, 4, device=device.name), []
        for function in (f, g):
            tk.manual_seed(call)
            results.append(function(x.clone()))
        assert_same(*results)
    assert f.replays == 4


def test_caches_can_be_cleared():
    f = Static(lambda x: x + 1)
    _warm(f, tk.ones(1))
    tk.clear_caches()
    assert _warm(f, tk.ones(1)).item() == 2


@needs_tables
def test_explain(capsys):
    tk.compile(lambda x: (x * 2 + 1).exp().sort().values, static=True).explain(tk.ones(4))
    lines = capsys.readouterr().out.splitlines()
    assert lines[:3] == [
        "table of 2 calls",
        "  fused: mul, add on float32[4]",
        "  NumPy's loop: exp on float32[4]",
    ]
    assert lines[3].startswith("Python: ")


def test_a_leaf_that_the_call_drops_is_freed_without_the_collector():
    def g(x):
        point = x.detach().requires_grad_()
        leaves.append(weakref.ref(point))
        return point.sin().sum().detach()

    leaves = []
    gc.disable()
    try:
        _warm(Static(g), tk.ones(2))
        assert [leaf() for leaf in leaves] == [None] * 3
    finally:
        gc.enable()


def test_a_generator_or_a_log_that_is_replaced():
    f = Static(lambda: tk.static.each_call(log.append, tk.rand(2, generator=generator)))
    for seed in range(3):
        log, generator = [], tk.Generator().manual_seed(seed)
        _warm(f)
        twin = tk.Generator().manual_seed(seed)
        assert_same(log, [tk.rand(2, generator=twin) for _ in range(5)])
    assert f.replays == 6


def test_a_modules_tuple_or_function_that_is_replaced():
    layer, x = tk.nn.Conv1d(1, 1, 3), tk.randn(1, 1, 5)
    layer.activation = tk.relu
    f = Static(lambda x: layer.activation(layer(x)))
    for name, value in [("stride", (1,)), ("padding", (2,)), ("activation", tk.tanh)]:
        setattr(layer, name, value)
        assert_same(f(x), layer.activation(layer(x)))
        _warm(f, x)


@pytest.mark.parametrize("values", [(np.float64(2), np.float64(3)), ((2,), (3,))])
def test_any_plain_value_that_is_replaced_is_caught_at_once(values):
    scale = values[0]
    f = Static(lambda x: x * float(np.sum(scale)))
    _warm(f, tk.ones(1))
    scale = values[1]
    with pytest.raises(TransformError, match=r"has 3\.0 where it had 2\.0"):
        f(tk.ones(1))


def test_the_globals_of_an_installed_function():
    scope = {"__name__": "installed.steps", "w": tk.ones(1)}
    file = f"{sysconfig.get_path('purelib')}/installed/steps.py"
    exec(compile("def f(x): return x * w", file, "exec"), scope)
    f = tk.compile(scope["f"], static=True)
    _warm(f, tk.ones(1))
    scope["w"] = tk.zeros(1)
    assert f(tk.ones(1)).item() == 0


@needs_tables
def test_lookups_and_copies_stay_in_the_table(capsys):
    table, filters = tk.randn(9, 64, requires_grad=True), tk.randn(8, 1, 3, 3)

    def g(tokens):
        rows = F.embedding(tokens, table)
        maps = F.conv2d(rows.detach()[None, None], filters)
        return maps, rows.T.reshape(-1), tk.autograd.grad(rows.square().sum(), table)

    f = Static(g)
    for _ in range(3):
        assert_same(f(tokens := tk.randint(9, (512,))), g(tokens))
    f.compiled.explain(tokens)
    assert "Python" not in capsys.readouterr().out


@pytest.mark.thorough
def test_large_tensors_through_native_kernels_and_fused_derivatives():
    w = tk.randn(600, 16, 16, requires_grad=True)

    def g(x, index):
        w.grad, square = None, x @ x.mT + tk.eye(16)
        mixed = tk.linalg.solve(square, F.dropout(w, 0.5))[index].cumsum(1)
        totals = tk.zeros(600, 16, 16).index_add(0, index, tk.fft.fft2(mixed).abs())
        loss = F.smooth_l1_loss(F.mish(totals), tk.bernoulli(x.sigmoid()))
        loss.backward()
        return loss.detach(), w.grad, x.permute(2, 0, 1).reshape(-1), x.max(2).indices

    f = Static(g)
    for call in range(5):
        given, results = (tk.randn(600, 16, 16), tk.randint(600, (600,))), []
        for function in (f, g):
            tk.manual_seed(call)
            results.append(function(*given))
        assert_same(*results, ulps=16)
    assert f.replays == 2

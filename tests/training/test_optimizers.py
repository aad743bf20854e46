"""What the optimisers and schedulers promise beyond PyTorch's numbers, which the oracle checks."""

import copy
import io
import pickle

import numpy as np
import pytest

import tensorkit as tk
from tensorkit import nn, optim
from tensorkit._dispatch.plans import cache
from tensorkit.optim import lr_scheduler
from tests.training.schedules import SCHEDULES, advance

POINTWISE = [
    "SGD(p, 0.1, maximize=True, **k)",
    "SGD(p, 0.1, momentum=0.8, weight_decay=0.1, nesterov=True, **k)",
    "Adam(p, 0.1, weight_decay=0.1, amsgrad=True, **k)",
    "AdamW(p, 0.1, weight_decay=0.3, maximize=True, **k)",
    "RAdam(p, 0.1, (0.5, 0.9), **k)",
    "RMSprop(p, 0.1, momentum=0.5, centered=True, **k)",
    "Adagrad(p, 0.1, lr_decay=0.1, initial_accumulator_value=0.5, **k)",
    "Adadelta(p, eps=0.01, **k)",
]
ALL = [*POINTWISE, "LBFGS(p, max_iter=1, max_eval=4, line_search_fn='strong_wolfe')"]


def make(source, params, **options):
    return eval(source, vars(optim) | {"p": params, "k": options})


def start(dtype=tk.float32, device="cpu"):
    values = tk.linspace(-2, 3, 6).view(2, 3)
    return (values * (1 + 0.5j) if dtype.is_complex else values).to(device, dtype).requires_grad_()


def train(optimizer, steps):
    (param,) = optimizer.param_groups[0]["params"]

    def loss():
        optimizer.zero_grad()
        value = (param - 0.3).abs().float().pow(3).sum()
        value.backward()
        return value

    for _ in range(steps):
        optimizer.step(loss)
    return param


def through_a_file(state):
    file = io.BytesIO()
    tk.save(state, file)
    file.seek(0)
    return tk.load(file)


@pytest.mark.parametrize("options", [{}, {"dampening": 0.5}, {"nesterov": True}])
def test_sgd_is_its_formula(options):
    param, expected, velocity = start(tk.float64), start(tk.float64).detach().numpy(), None
    optimizer = optim.SGD([param], 0.1, 0.8, weight_decay=0.4, **options)
    for _ in range(3):
        optimizer.zero_grad(set_to_none=False)
        param.square().sum().backward()
        optimizer.step()
        grad = 2.4 * expected
        kept = 1 - options.get("dampening", 0)
        velocity = grad if velocity is None else 0.8 * velocity + kept * grad
        expected = expected - 0.1 * (grad + 0.8 * velocity if "nesterov" in options else velocity)
    np.testing.assert_allclose(param.detach(), expected, rtol=0, atol=1e-14)


def test_adam_is_its_formula():
    param, expected, mean, squares = start(tk.float64), start(tk.float64).detach().numpy(), 0, 0
    optimizer = optim.AdamW([param], 0.1, (0.8, 0.9), 0.01, weight_decay=0.5)
    for step in range(1, 9):
        param.grad, grad = param.detach().sin(), np.sin(expected)
        optimizer.step()
        mean, squares = 0.8 * mean + 0.2 * grad, 0.9 * squares + 0.1 * grad**2
        change = mean / (1 - 0.8**step) / (np.sqrt(squares / (1 - 0.9**step)) + 0.01)
        expected = 0.95 * expected - 0.1 * change
    np.testing.assert_allclose(param.detach(), expected, 1e-13)


def test_a_tied_weight_is_updated_once_after_a_conversion():
    net = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False))
    net[1].weight = net[0].weight
    optimizer = optim.SGD(net.parameters(), lr=0.5)
    net.double()(tk.ones(2, dtype=tk.float64)).sum().backward()
    expected = net[0].weight - 0.5 * net[0].weight.grad
    optimizer.step()
    assert tk.equal(net[1].weight, expected)


@pytest.mark.parametrize("dtype", [tk.float32, tk.bfloat16, tk.complex64], ids=str)
@pytest.mark.parametrize("source", ALL)
def test_it_resumes_exactly(source, dtype):
    first = make(source, [start(dtype)])
    param = train(first, 3).detach().clone().requires_grad_()
    saved, twin, pickled = first.state_dict(), copy.deepcopy(first), pickle.dumps(first)
    from_file, from_memory = make(source, [param]), make(source, [copy.deepcopy(param)])
    from_file.load_state_dict(through_a_file(saved))
    from_memory.load_state_dict(saved)
    expected = train(first, 4)
    for other in from_file, from_memory, twin, pickle.loads(pickled):
        assert tk.equal(train(other, 4), expected)


@pytest.mark.parametrize("dtype", [tk.float16, tk.bfloat16, tk.complex32], ids=str)
@pytest.mark.parametrize("source", POINTWISE)
def test_half_precision_is_updated_in_single_and_rounded_once(source, dtype):
    wide_dtype = tk.complex64 if dtype.is_complex else tk.float32
    half = start(dtype).detach()
    wide = half.to(wide_dtype)
    optimizers = make(source, [half]), make(source, [wide])
    for scale in 1e-4, 1e-5, 1, 300, 1, 1, 1:  # Squares that float16 cannot hold.
        half.grad = (wide * scale / 9).to(dtype)
        wide.grad = half.grad.to(wide_dtype)
        for optimizer in optimizers:
            optimizer.step()
        wide.copy_(wide.to(dtype))
        assert tk.equal(half.to(wide_dtype), wide) and half.dtype is dtype


@pytest.mark.parametrize("source", ALL)
def test_it_runs_on_a_gpu_and_takes_state_from_the_cpu(source, gpu):
    on_cpu = make(source, [start()])
    on_gpu = make(source, [train(on_cpu, 2).detach().to(gpu).requires_grad_()])
    on_gpu.load_state_dict(on_cpu.state_dict())
    assert tk.allclose(train(on_gpu, 2).cpu(), train(on_cpu, 2), atol=1e-5)


@pytest.mark.parametrize("source", POINTWISE)
def test_new_rates_and_counts_make_no_new_plans(source):
    optimizer = make(source, [param := start()])
    schedule = lr_scheduler.ExponentialLR(optimizer, np.float64(0.99))
    param.grad = tk.ones_like(param)
    cache.clear()
    for step in range(50):
        if step == 30:
            before = cache._kept[0], dict(cache._counts)
        advance(schedule, step)
    assert (cache._kept[0], cache._counts) == before


@pytest.mark.parametrize("source", POINTWISE)
def test_gradients_flow_through_differentiable_steps(source):
    def after_steps(initial, rate, decay):
        optimizer = make(source, [param := initial.clone()], differentiable=True)
        group = optimizer.param_groups[0]
        group.update(lr=rate, weight_decay=decay)
        if "betas" in group:
            group["betas"] = (decay, 0.7 + decay)
        for _ in range(7 if "RAdam" in source else 2):
            param.grad = param.clone().sin()
            optimizer.step()
        return param

    values = [0.5, -1.2], 0.1, 0.25
    inputs = [tk.tensor(x, dtype=tk.float64, requires_grad=True) for x in values]
    assert tk.autograd.gradcheck(after_steps, inputs)


def test_lbfgs_backs_away_from_a_loss_that_is_not_a_number():
    x = tk.tensor([0.9], requires_grad=True)
    optimizer = optim.LBFGS([x], lr=50, max_eval=100, line_search_fn="strong_wolfe")

    def loss():
        optimizer.zero_grad()
        value = -(x.log() + (1 - x).log()).sum()
        value.backward()
        return value

    optimizer.step(loss)
    assert x.item() == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: optim.Adam([start(), start()]), r"groups of \[1\] parameters, but .* \[2\]"),
        (lambda: optim.Adam([tk.ones(3, requires_grad=True)]), r"exp_avg of shape \(3,\)"),
        (lambda: optim.SGD([start()]), "without betas, eps; is it another optimiser's"),
        (lambda: nn.Linear(1, 1), 'needs "state" and "param_groups"'),
    ],
)
def test_state_that_does_not_fit_changes_nothing(other, message):
    other, optimizer = other(), optim.Adam([start()], lr=0.5)
    if isinstance(other, optim.Optimizer) and len(other.param_groups[0]["params"]) == 1:
        train(other, 1)
    train(optimizer, 2)
    before = repr(optimizer.state_dict())
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(other.state_dict())
    assert repr(optimizer.state_dict()) == before


def test_state_from_an_early_pytorch_loads():
    old, new = optim.Adam([start()]), optim.Adam([start()])
    with tk.no_grad():
        new.param_groups[0]["params"][0].copy_(train(old, 2))
    saved = copy.deepcopy(old.state_dict())
    saved["state"][0]["step"] = 2
    for name in "amsgrad", "maximize", "foreach", "fused", "decoupled_weight_decay":
        del saved["param_groups"][0][name]
    new.load_state_dict(saved)
    assert tk.equal(train(new, 1), train(old, 1))


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("SGD([])", ValueError, "empty parameter list"),
        ("SGD(nn.Linear(1, 1))", TypeError, r"model.parameters\(\), got Linear"),
        ("SGD([p[0] * 2])", ValueError, "leaf"),
        ("SGD([1.0])", TypeError, "needs tensors, got float"),
        ("SGD([{'params': set(p)}])", TypeError, "order"),
        ("SGD(p, '1e-3')", TypeError, "needs a number for lr, got '1e-3'"),
        ("SGD(p, float('nan'))", ValueError, "lr of at least 0"),
        ("SGD(p, nesterov=True)", ValueError, "momentum"),
        ("Adam(p, betas=(0.9,))", ValueError, "two betas"),
        ("LBFGS(p, line_search_fn='armijo')", ValueError, "strong_wolfe"),
        ("LBFGS(p).add_param_group({'params': []})", ValueError, "one group"),
        ("lr_scheduler.StepLR(p, 1)", TypeError, "needs an Optimizer, got list"),
        ("lr_scheduler.StepLR(SGD(p), 1, last_epoch=4)", KeyError, "load the optimiser first"),
        ("lr_scheduler.LambdaLR(SGD(p), [abs, abs])", ValueError, "for 1 groups, got 2"),
        ("lr_scheduler.OneCycleLR(Adagrad(p), 1, 9)", ValueError, "cycle_momentum=False"),
        ("lr_scheduler.OneCycleLR(SGD(p), 1, epochs=2)", ValueError, "steps_per_epoch"),
    ],
)
def test_bad_arguments_are_explained(source, error, message):
    with pytest.raises(error, match=message):
        eval(source, vars(optim) | {"p": [start()], "nn": nn})


def test_groups_have_their_own_options_and_names():
    layer = nn.Linear(1, 1)
    optimizer = optim.SGD([("weight", layer.weight)], lr=0.5)
    optimizer.add_param_group({"params": [("bias", layer.bias)], "lr": tk.tensor([0.25])})
    before = [x.item() for x in layer.parameters()]
    layer(tk.ones(1)).sum().backward()
    optimizer.step()
    moves = [old - x.item() for old, x in zip(before, layer.parameters(), strict=True)]
    assert moves == pytest.approx([0.5, 0.25])
    saved = optimizer.state_dict()
    assert [(x["params"], x["param_names"]) for x in saved["param_groups"]] == [
        ([0], ["weight"]),
        ([1], ["bias"]),
    ]
    assert saved["state"] == {}


def test_hooks_run_once_around_a_subclass_that_calls_its_parent():
    class Noisy(optim.SGD):
        def step(self, closure=None):
            events.append("step")
            return super().step(closure)

    events, optimizer = [], Noisy([start()])
    with (
        optimizer.register_step_pre_hook(lambda _, args, kwargs: (args, {"closure": lambda: 7})),
        optimizer.register_step_post_hook(lambda *_: events.append("after")),
        optim.optimizer.register_optimizer_step_pre_hook(lambda *_: events.append("any")),
    ):
        assert optimizer.step() == 7
    assert optimizer.step() is None
    assert events == ["any", "step", "after", "step"]


def test_hooks_can_change_a_state_dict():
    events, optimizer = [], optim.SGD([start()])
    optimizer.register_state_dict_pre_hook(lambda _: events.append("second"))
    optimizer.register_state_dict_pre_hook(lambda _: events.append("first"), prepend=True)
    optimizer.register_state_dict_post_hook(lambda _, saved: {"inner": saved})
    optimizer.register_load_state_dict_pre_hook(lambda _, saved: saved["inner"])
    optimizer.register_load_state_dict_post_hook(lambda _: events.append("loaded"))
    optimizer.load_state_dict(optimizer.state_dict())
    assert events == ["first", "second", "loaded"]


def test_a_users_optimiser_keeps_any_state():
    class Own(optim.Optimizer):
        def __init__(self, params):
            super().__init__(params, {"lr": optim.optimizer.required})

    with pytest.raises(ValueError, match="needs lr for each group"):
        Own([start()])
    first, second = (Own([{"params": start(x), "lr": 1}]) for x in (tk.float32, tk.float64))
    first.state["total"] = 3
    state = {"seen": tk.tensor(2**40 + 1), "past": [tk.ones(1)], "phase": "warm"}
    first.state[first.param_groups[0]["params"][0]] = state
    second.load_state_dict(first.state_dict())
    expected = {"total": 3, 0: state | {"past": [tk.ones(1, dtype=tk.float64)]}}
    assert repr(second.state_dict()["state"]) == repr(expected)


def scheduled(source, rate=0.5):
    optimizer = optim.Adam([{"params": start()}, {"params": start(), "lr": 0.125}], rate)
    return eval(source, vars(lr_scheduler) | {"o": optimizer})


@pytest.mark.parametrize("source", SCHEDULES)
def test_a_schedule_resumes_exactly_and_fills_a_tensor_rate(source):
    rate = tk.tensor(0.5, dtype=tk.float64)
    first, second, with_tensor = scheduled(source), scheduled(source), scheduled(source, rate)
    for step in range(18):
        if step == 5:
            saved = through_a_file([first.optimizer.state_dict(), first.state_dict()])
            second.optimizer.load_state_dict(saved[0])
            second.load_state_dict(saved[1])
        for schedule in [first, with_tensor] + [second] * (step >= 5):
            advance(schedule, step)
            assert schedule.get_last_lr() == first.get_last_lr()
        assert rate.item() == first.optimizer.param_groups[0]["lr"]


def test_sequences_of_schedules_nest_and_can_start_from_zero():
    inner = "SequentialLR(o, [ExponentialLR(o, 0.5), ConstantLR(o, 0.25)], [2])"
    schedule, rates = scheduled(f"SequentialLR(o, [ConstantLR(o, 0, 1), {inner}], [2])", 1), []
    for step in range(6):
        rates.append(schedule.get_last_lr()[0])
        advance(schedule, step)
    assert rates == [0, 1, 1, 0.5, 0.25, 0.25]


def test_stepping_a_schedule_first_warns():
    with pytest.warns(UserWarning, match="StepLR stepped before its optimiser"):
        scheduled("StepLR(o, 1)").step()

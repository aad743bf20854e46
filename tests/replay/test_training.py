"""Training steps give eager's numbers, with no change to the code."""

import copy

import pytest

import tensorkit as tk
from tensorkit import nn, optim
from tensorkit.nn import functional as F
from tensorkit.optim import lr_scheduler as schedules
from tests.replay.harness import Static, assert_same


class _Sign(optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {"lr": 0.01})

    @tk.no_grad()
    def step(self):
        for group in self.param_groups:
            for param in group["params"]:
                param -= group["lr"] * param.grad.sign()


def _model(momentum=0.1):
    tk.manual_seed(0)
    # A bias before the norm would have only rounding error for a gradient.
    layers = nn.Linear(5, 8, bias=False), nn.BatchNorm1d(8, momentum=momentum), nn.ReLU()
    return nn.Sequential(*layers, nn.Dropout(0.25), nn.Linear(8, 3))


def _batch():
    return tk.randn(6, 5), tk.randint(3, (6,))


def _compare(story, ulps=0):
    """`story` takes a function to wrap its steps with, and gives all that it saw."""
    made = []
    actual = story(lambda step: made.append(Static(step)) or made[-1])
    assert_same(actual, story(lambda step: step), ulps)
    return sum([each.replays for each in made])


_OPTIMISERS = {
    "SGD": lambda p: optim.SGD(p, 0.1),
    "nesterov": lambda p: optim.SGD(p, 0.1, 0.9, weight_decay=0.01, nesterov=True),
    "Adam": lambda p: optim.Adam(p, 0.01, amsgrad=True),
    "AdamW": lambda p: optim.AdamW(p, 0.01),
    "tensor rate": lambda p: optim.AdamW(p, tk.tensor(0.01)),
    "RAdam": lambda p: optim.RAdam(p, 0.01),
    "RMSprop": lambda p: optim.RMSprop(p, momentum=0.5, centered=True),
    "Adagrad": lambda p: optim.Adagrad(p, lr_decay=0.1),
    "Adadelta": optim.Adadelta,
}
_SCHEDULES = {
    "outside": lambda opt: schedules.ExponentialLR(opt, 0.9),
    "inside": lambda opt: schedules.CosineAnnealingWarmRestarts(opt, 5),
    "cycle": lambda opt: schedules.OneCycleLR(opt, 0.1, total_steps=20),
    "plateau": lambda opt: schedules.ReduceLROnPlateau(opt, patience=0),
}
_QUICK = [("AdamW", "cycle"), ("SGD", "outside"), ("nesterov", "plateau")]
_OTHERS = [(name, "inside") for name in _OPTIMISERS] + [("nesterov", "cycle"), ("RMSprop", "cycle")]


@pytest.mark.parametrize(
    ("optimiser", "schedule"),
    [*_QUICK, *[pytest.param(*pair, marks=pytest.mark.thorough) for pair in _OTHERS]],
)
def test_optimisers_and_schedulers(optimiser, schedule):
    def story(wrap):
        model = _model()
        opt = _OPTIMISERS[optimiser](model.parameters())
        scheduler = _SCHEDULES[schedule](opt)

        @wrap
        def step(x, y):
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            norm = nn.utils.clip_grad_norm_(model.parameters(), 1.5)
            opt.step()
            if schedule != "outside":
                scheduler.step(*[loss.detach()] * (schedule == "plateau"))
            return loss, norm

        seen = []
        for _ in range(12):
            seen.append(step(*_batch()))
            if schedule == "outside":
                scheduler.step()
        grads = [p.grad for p in model.parameters()]
        state = opt.state_dict()["state"]
        return seen, grads, dict(model.state_dict()), state, scheduler.get_last_lr()

    assert _compare(story, ulps=16) >= 7


@pytest.mark.parametrize("sets_mode", [False, True])
def test_train_and_eval(sets_mode):
    def story(wrap):
        model = _model(momentum=None)

        @wrap
        @tk.no_grad()
        def run(x, mode):
            return (model.train(mode) if sets_mode else model)(x)

        seen = []
        for call in range(18):
            mode = call % 3 > 0
            if not sets_mode:
                model.train(mode)
            seen += [run(_batch()[0], mode and sets_mode), model.training]
        return seen, dict(model.state_dict())

    assert _compare(story, ulps=16) >= 8


def test_gradients_accumulate_over_calls():
    def story(wrap):
        model = _model()
        opt = optim.Adam(model.parameters())
        backward = wrap(lambda x, y: F.cross_entropy(model(x), y).backward())
        update, seen = wrap(opt.step), []
        for call in range(21):
            backward(*_batch())
            seen.append(model[0].weight.grad.clone())
            if call % 3 == 2:
                update()
                opt.zero_grad(set_to_none=call != 11)
        return seen, dict(model.state_dict())

    assert _compare(story, ulps=4) >= 15


def test_what_changes_between_steps_takes_effect():
    def story(wrap):
        model = _model()
        opt = optim.Adam(model.parameters())

        @wrap
        def step(x, y):
            F.cross_entropy(model(x), y).backward()
            opt.step()
            opt.zero_grad()

        def steps():
            for _ in range(4):
                step(*_batch())

        steps()
        saved = copy.deepcopy(opt.state_dict())
        model[3].p = 0.5
        steps()
        opt.param_groups[0].update(weight_decay=0.1, lr=0.1)
        steps()
        opt.load_state_dict(saved)
        steps()
        model[0].requires_grad_(False)
        steps()
        return dict(model.state_dict())

    assert _compare(story, ulps=4) >= 5


def test_another_optimisers_rate_is_followed():
    def story(wrap):
        model = _model()
        opt = _Sign(model.parameters())

        @wrap
        def step(params, x, y):
            opt.zero_grad()
            F.cross_entropy(model(x), y).backward()
            opt.step()
            return params[0].detach().clone()

        seen = []
        for call in range(9):
            opt.param_groups[0]["lr"] = 0.1 / (1 + call // 3)
            seen.append(step(list(model.parameters()), *_batch()))
        return seen

    assert _compare(story) == 3


def test_a_rate_that_the_step_sets_itself():
    w = tk.zeros(1, requires_grad=True)
    opt = optim.SGD([w], lr=1.0)

    @tk.compile(static=True)
    def step(rate):
        opt.param_groups[0]["lr"] = rate
        opt.zero_grad()
        w.sum().backward()
        opt.step()

    rates = [1.0] * 5 + [2.0, 1.0] * 4
    with pytest.warns(UserWarning, match="sets 'lr' itself"):
        for rate in rates:
            step(rate)
    assert w.item() == -sum(rates)


@pytest.mark.parametrize("owner", ["parameter", "optimiser"])
def test_a_hook_that_comes_and_goes(owner):
    def story(wrap):
        w = tk.ones(2, requires_grad=True)
        opt = optim.SGD([w], 0.25)
        step = wrap(lambda: (opt.zero_grad(), w.sum().backward(), opt.step()))

        def halve(*unused):
            w.data.mul_(0.5)

        seen = []
        for call in range(12):
            if call == 5 and owner == "parameter":
                handle = w.register_hook(lambda grad: grad * 3)
            elif call == 5:
                handle = opt.register_step_post_hook(halve)
            elif call == 10:
                handle.remove()
            step()
            seen.append(w.tolist())
        return seen

    assert _compare(story) >= 4


def test_a_bad_label_leaves_what_it_would_in_eager():
    def story(wrap):
        model = _model()
        step = wrap(lambda x, y: (model.zero_grad(), F.cross_entropy(model(x), y).backward()))
        for _ in range(5):
            step(*_batch())
        with pytest.raises(IndexError):
            step(_batch()[0], tk.full((6,), 3))
        return [p.grad for p in model.parameters()], dict(model.state_dict())

    assert _compare(story, ulps=4) == 3

"""Optimisers and schedulers against PyTorch's, on its own samples, and resuming from each other."""

import copy
import inspect
import warnings

import numpy as np
import pytest
import torch
from torch.testing._internal import common_optimizers as database

import tensorkit as tk
from tests.training.schedules import SCHEDULES, advance

INFOS = [pytest.param(x, id=x.name) for x in database.optim_db if hasattr(tk.optim, x.name)]
SHAPES = [(3, 2), (4,), ()]


def converted(value, library, memo=None):
    """A copy of a nest, with each tensor as one of the other library's."""
    memo = {} if memo is None else memo
    if isinstance(value, torch.Tensor | tk.Tensor):
        if id(value) not in memo:
            array = value.detach().numpy().copy()
            memo[id(value)] = library.from_numpy(array).requires_grad_(value.requires_grad)
        return memo[id(value)]
    if type(value) is dict:
        return {key: converted(item, library, memo) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(converted(item, library, memo) for item in value)
    return copy.deepcopy(value)


def assert_alike(ours, theirs, rtol, atol=0.0):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        ours, theirs = [ours[key] for key in theirs], list(theirs.values())
    if isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair, rtol, atol)
    elif isinstance(ours, tk.Tensor):
        arrays = ours.detach().numpy(), theirs.detach().numpy()
        np.testing.assert_allclose(*arrays, rtol, atol, strict=True)
    elif isinstance(ours, float):
        assert ours == pytest.approx(float(theirs), rtol, atol)
    else:
        assert ours == theirs


class Problem:
    def __init__(self, library, name, options, dtype):
        rng = np.random.default_rng(0)

        def draw(shape):
            values = rng.normal(size=shape) + ("complex" in dtype and 1j) * rng.normal(size=shape)
            return library.from_numpy(np.array(values, dtype))

        self.library = library
        self.params = [draw(shape).requires_grad_() for shape in [*SHAPES, (2,)]]
        self.targets = [draw(shape) for shape in SHAPES]  # The last parameter gets no gradient.
        self.optimizer = getattr(library.optim, name)(self.params, **converted(options, library))

    def loss(self):
        self.optimizer.zero_grad()
        gaps = [(x - y).abs() for x, y in zip(self.params, self.targets, strict=False)]
        loss = sum((gap**2 + 0.1 * gap**4).sum() for gap in gaps)
        loss.backward()
        return loss

    def step(self):
        return self.optimizer.step(self.loss)

    def resume(self, other):
        with self.library.no_grad():
            for own, value in zip(self.params, converted(other.params, self.library), strict=True):
                own.copy_(value)
        self.optimizer.load_state_dict(converted(other.optimizer.state_dict(), self.library))


def test_every_optimiser_has_samples():
    assert {x.id for x in INFOS} == set(tk.optim.__all__) - {"Optimizer", "lr_scheduler"}


def assert_same_arguments(ours, theirs):
    def arguments(function):
        return [
            (x.name, x.kind, x.default) for x in inspect.signature(function).parameters.values()
        ]

    assert arguments(ours) == arguments(theirs)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize("info", INFOS)
def test_steps_match_and_each_resumes_from_the_other(info, dtype):
    assert_same_arguments(getattr(tk.optim, info.name), info.optim_cls)
    # With a float32 tensor for a rate, PyTorch works out its numbers in float32.
    for sample in info.optim_inputs_func(device="cpu"):
        options = dict(sample.kwargs)
        is_single = dtype == "float32" or "tensor" in repr(options)
        tolerances = (2e-5, 2e-6) if is_single else (1e-10, 1e-12)
        steps = 4
        if info.name == "LBFGS":  # Once it has converged, what is left is rounding.
            options, steps = options | {"max_iter": 2, "max_eval": 9}, 1
        ours, theirs = (Problem(x, info.name, options, dtype) for x in (tk, torch))
        if "tensor" not in repr(options):
            assert repr(ours.optimizer) == repr(theirs.optimizer)
        for _ in range(2):
            for _ in range(steps):
                assert_alike(ours.step(), theirs.step(), *tolerances)
                assert_alike(ours.params, theirs.params, *tolerances)
            assert_alike(ours.optimizer.state_dict(), theirs.optimizer.state_dict(), *tolerances)
            ours_again, theirs_again = (Problem(x, info.name, {}, dtype) for x in (tk, torch))
            ours_again.resume(theirs)
            theirs_again.resume(ours)
            ours, theirs = ours_again, theirs_again


@pytest.mark.parametrize("info", INFOS)
def test_flags_for_pytorchs_kernels_change_nothing(info):
    plain = Problem(tk, info.name, {}, "float32")
    plain.step()
    for flag in {"foreach", "fused", "capturable"} & plain.optimizer.defaults.keys():
        flagged = Problem(tk, info.name, {flag: True}, "float32")
        flagged.step()
        assert all(map(tk.equal, flagged.params, plain.params))


@pytest.mark.parametrize("info", INFOS)
def test_error_inputs_are_refused(info):
    for case in info.optim_error_inputs_func(device="cpu", dtype=torch.float32):
        given = case.optimizer_error_input
        params, options = converted((given.params, given.kwargs), tk)
        with warnings.catch_warnings(action="error"), pytest.raises(case.error_type) as caught:
            getattr(tk.optim, info.name)(
                [tk.ones(1, requires_grad=True)] if params is None else params, **options
            )
        assert str(caught.value).startswith(info.name), given.desc


@pytest.mark.parametrize("rate", [0.01, 1, 30])
@pytest.mark.parametrize("line_search", [None, "strong_wolfe"])
def test_lbfgs_tries_the_same_points_in_a_valley(rate, line_search):
    def points_tried(library, start):
        point, tried = library.tensor(start, dtype=library.float64, requires_grad=True), []
        optimizer = library.optim.LBFGS(
            [point],
            rate if line_search else rate / 100,
            5,
            12,
            history_size=3,
            line_search_fn=line_search,
        )

        def loss():
            optimizer.zero_grad()
            tried.append(point.tolist())
            value = (100 * (point[1:] - point[:-1] ** 2) ** 2 + (1 - point[:-1]) ** 2).sum()
            value.backward()
            return value

        for _ in range(3):
            optimizer.step(loss)
        return tried

    for start in np.random.default_rng(0).normal(size=(3, 4)).tolist():
        np.testing.assert_allclose(points_tried(tk, start), points_tried(torch, start), 1e-6)


def scheduled(library, source, name="SGD", rate=0.5):
    groups = [{"params": [library.zeros(1)]}, {"params": [library.zeros(1)], "lr": 0.125}]
    optimizer = getattr(library.optim, name)(groups, lr=rate)
    return eval(source, vars(library.optim.lr_scheduler) | {"o": optimizer})


def test_schedulers_take_pytorchs_arguments():
    for name in tk.optim.lr_scheduler.__all__:
        assert_same_arguments(*(getattr(x.optim.lr_scheduler, name) for x in (tk, torch)))
        assert name == "LRScheduler" or any(name + "(" in source for source in SCHEDULES)


@pytest.mark.parametrize("name", ["SGD", "Adam"])
@pytest.mark.parametrize("source", SCHEDULES)
def test_schedules_match_and_each_resumes_from_the_other(source, name):
    ours, theirs = scheduled(tk, source, name), scheduled(torch, source, name)
    for step in range(20):
        saved = [(x.optimizer.state_dict(), x.state_dict()) for x in (ours, theirs)]
        assert_alike(*saved, 1e-12, 1e-16)
        if step % 7 == 6:
            ours, theirs = scheduled(tk, source, name), scheduled(torch, source, name)
            for each, (of_optimizer, own) in zip((theirs, ours), saved, strict=True):
                each.optimizer.load_state_dict(of_optimizer)
                each.load_state_dict(own)
        advance(ours, step)
        advance(theirs, step)


@pytest.mark.parametrize("source", [x for x in SCHEDULES if not x.startswith(("Seq", "Reduce"))])
def test_schedules_match_when_chained_moved_or_restarted(source):
    def rates(library):
        first, found = scheduled(library, source), []
        second = library.optim.lr_scheduler.ExponentialLR(first.optimizer, 0.9)
        for step in range(6):
            advance(first, step)
            second.step()
            found.append(second.get_last_lr())
        for epoch in [9, 2, 0, 17] + [4.5, 13.25] * ("Restarts" in source):
            first.step(epoch)
            found.append(first.get_last_lr())
        scope = vars(library.optim.lr_scheduler) | {"o": first.optimizer}
        again = eval(source[:-1] + ", last_epoch=3)", scope)
        for step in range(4):
            found.append(again.get_last_lr())
            advance(again, step)
        return found

    assert_alike(rates(tk), rates(torch), 1e-12, 1e-16)


@pytest.mark.parametrize(("writer", "reader"), [(tk, torch), (torch, tk)], ids=["ours", "theirs"])
@pytest.mark.parametrize("name", ["AdamW", "LBFGS"])
def test_each_resumes_from_the_others_file(name, writer, reader, tmp_path):
    def made(library):
        problem = Problem(library, name, {"lr": 0.01}, "float64")
        return problem, library.optim.lr_scheduler.MultiStepLR(problem.optimizer, [1, 3])

    def run(problem, schedule):
        for _ in range(2):
            problem.step()
            schedule.step()
        return problem.params

    first, second = made(writer), made(reader)
    state = [run(*first), first[0].optimizer.state_dict(), first[1].state_dict()]
    writer.save(state, tmp_path / "run.pt")
    params, of_optimizer, of_schedule = reader.load(tmp_path / "run.pt")
    for param, value in zip(second[0].params, params, strict=True):
        param.data.copy_(value.detach())
    second[0].optimizer.load_state_dict(of_optimizer)
    second[1].load_state_dict(of_schedule)
    assert_alike(converted(run(*first), tk), converted(run(*second), torch), 1e-9)


def language_model_run(T):
    """Tied weights, groups with and without decay, a warm-up, clipping and a loader."""
    nn, rng = T.nn, np.random.default_rng(0)
    embed, head = nn.Embedding(7, 8), nn.Linear(8, 7, bias=False)
    head.weight = embed.weight
    model = nn.Sequential(embed, nn.LayerNorm(8), nn.Linear(8, 8), nn.GELU(), head)
    with T.no_grad():
        for param in model.parameters():
            param.copy_(T.from_numpy(rng.normal(0, 0.5, tuple(param.shape))))
    groups = [
        {"params": [x for x in model.parameters() if x.dim() == rank], "weight_decay": decay}
        for rank, decay in [(2, 0.1), (1, 0)]
    ]
    optimizer = T.optim.AdamW(groups, lr=0.02, betas=(0.9, 0.95))
    schedule = T.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, (step + 1) / 5))
    text, found = T.from_numpy(rng.integers(0, 3, 241).cumsum() % 7), []
    for x, y in T.utils.data.DataLoader(T.utils.data.TensorDataset(text[:-1], text[1:]), 8):
        loss = nn.functional.cross_entropy(model(x), y, label_smoothing=0.05)
        optimizer.zero_grad()
        loss.backward()
        found += [loss, nn.utils.clip_grad_norm_(model.parameters(), 1.0)]
        optimizer.step()
        schedule.step()
    return [*found, *model.parameters()]


def test_a_whole_run_matches():
    assert_alike(language_model_run(tk), language_model_run(torch), 2e-5, 2e-6)

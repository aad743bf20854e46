"""PyTorch's second spellings give what the first ones do."""

import inspect
import threading

import pytest

import tensorkit as tk
from tensorkit._api.forms import entries_of
from tensorkit._api.spellings import numpy_names_of
from tensorkit._dispatch.op import REGISTRY
from tests.habits.programs import PROGRAMS
from tests.inputs import Case, Scope
from tests.outcomes import described, mismatch
from tests.programs import run_program
from tests.samples import SAMPLES


@pytest.mark.parametrize("line", PROGRAMS)
def test_program(line):
    assert run_program(tk, PROGRAMS[line])


def _respelled(op):
    """Each sample that gives `dim` or `keepdim`, as keywords with either name."""
    entry = next(entries_of(op))
    renamed = numpy_names_of(entry)
    names = [parameter.name for parameter in op.parameters]
    for sample in SAMPLES[op.path]:
        scope = Scope(tk, Case())
        scope["collect"] = lambda *args, **keywords: (args, keywords)
        args, keywords = scope.run(f"collect({sample})")
        given = dict(zip(names, args, strict=False)) | keywords
        if renamed.keys() & given.keys() and len(args) <= len(names):
            yield given, {renamed.get(name, name): value for name, value in given.items()}


@pytest.mark.parametrize(
    "path",
    [
        path
        for path, op in REGISTRY.items()
        if (entry := next(entries_of(op))).place == "function" and numpy_names_of(entry)
    ],
)
def test_axis_and_keepdims_on_every_function(path):
    def outcome(keywords):
        try:
            with tk.random.fork_rng():
                return described(eval(f"tk.{path}")(**keywords))
        except tk.TensorkitError as error:
            return described(str(error))

    for given, respelled in _respelled(REGISTRY[path]):
        assert mismatch(outcome(respelled), outcome(given)) is None


def test_signatures_show_only_the_first_spelling():
    parameters = inspect.signature(tk.gather).parameters
    assert "axis" not in parameters and parameters["index"].default is inspect.Parameter.empty
    assert tk.unsqueeze.__wrapped__(tk.ones(2), 0).shape == (1, 2)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x.sum(0, axis=1)", "^sum got too many arguments, or both dim and axis"),
        ("x.unsqueeze(0, 1)", "^unsqueeze got too many arguments"),
        ("x.softmax()", "^softmax needs the argument dim"),
        ("x.gather(axis=0)", "^gather needs the argument index"),
        ("x.unsqueeze()", "^unsqueeze needs the argument dim"),
        ("x.to(str)", "^to needs a dtype"),
        ("T.LongTensor(x)", "^LongTensor needs int64, got a tensor of float32"),
        ("T.Tensor([1], dtype=T.int8)", "^Tensor does not take dtype=; use tk.tensor"),
        ("T.Tensor(-1)", "^Tensor needs sizes that are not negative"),
        ("x.type('float')", "^type needs a dtype or a name"),
        ("x.clone(memory_format='C')", "^clone needs one of tk.contiguous_format"),
        ("x.to(memory_format=T.channels_last)", "^to needs 4 dimensions"),
        ("T.ones(2, layout=T.jagged)", "^ones gives the layout tensorkit.strided"),
        ("T.ones(2, out=x, pin_memory=True)", "^ones cannot choose the memory of out"),
        ("T.no_grad(False)", "^no_grad takes only a function"),
        ("T.set_grad_enabled(None)", "^set_grad_enabled needs a bool"),
        ("T.set_rng_state(x)", "^set_rng_state needs a uint8 tensor"),
        ("T.set_printoptions(precision=-1)", "needs at least 0 for precision"),
    ],
)
def test_refusal(source, message):
    for _ in range(6):  # Often enough for a plan.
        with pytest.raises(tk.TensorkitError, match=message):
            run_program(tk, f"x = T.ones(2, 3); {source}")


def test_set_grad_enabled_as_a_block_restores_what_was_before_the_call():
    with tk.no_grad():
        with tk.set_grad_enabled(True):
            assert tk.is_grad_enabled()
        assert not tk.is_grad_enabled()
    assert tk.is_grad_enabled()


def test_a_device_block_places_only_new_tensors_of_its_thread(gpu):
    def made():
        tensors = tk.zeros(2), tk.tensor([1]), tk.arange(2), tk.normal(0.0, 1.0, (2,)), tk.randn(2)
        return {str(tensor.device) for tensor in tensors}

    x, elsewhere = tk.ones(2), []
    assert [made() for _ in range(8)] == [{"cpu"}] * 8
    with tk.device(gpu):
        assert made() == {gpu} and tk.get_default_device() == tk.device(gpu)
        assert str(tk.nn.Linear(1, 1).weight.device) == gpu
        kept = tk.ones_like(x), x.new_ones(1), tk.normal(x, 1.0), tk.ones(1, device="cpu"), x.cpu()
        assert not any(tensor.is_cuda for tensor in kept)
        with tk.device("cpu"):
            assert made() == {"cpu"}
        assert made() == {gpu}
        thread = threading.Thread(target=lambda: elsewhere.append(made()))
        thread.start()
        thread.join()
    assert made() == elsewhere[0] == {"cpu"}
    assert all(make(x.to(gpu)).is_cuda for make in (tk.as_tensor, tk.tensor))


def test_gpu_habits(two_stand_in_gpus):
    try:
        tk.cuda.set_device(1)
        x = tk.cuda.LongTensor([1, 2])
        assert tk.cuda.current_device() == x.get_device() == x.new(1).get_device() == 1
    finally:
        tk.cuda.set_device(0)
    assert x.type() == "torch.cuda.LongTensor" and not isinstance(x, tk.LongTensor)
    assert x.type(tk.cuda.FloatTensor).device == x.device and x.type(tk.FloatTensor).is_cpu
    pinned = tk.ones(2, pin_memory=True, requires_grad=True)
    assert pinned.is_pinned() and pinned.is_leaf and pinned.requires_grad
    tk.cuda.manual_seed(11)
    assert tk.initial_seed() == 11


def test_print_options():
    x = tk.arange(2000.0) / 3
    try:
        tk.set_printoptions(precision=1, edgeitems=1)
        assert repr(x) == "tensor([  0.0, ..., 666.3], size=(2000,), dtype=float32)"
        tk.set_printoptions(sci_mode=True)
        assert repr(x[:2]) == "tensor([0.0e+00, 3.3e-01], dtype=float32)"
        tk.set_printoptions(profile="full", sci_mode=False)
        assert "..." not in repr(x) and "e+" not in repr(x * 1e9)
    finally:
        tk.set_printoptions(profile="default")
    assert repr(x[:2]) == "tensor([0.0000, 0.3333], dtype=float32)"


def test_detect_anomaly_shows_the_line_even_of_a_call_with_a_plan():
    def loss(x):
        return (x.sqrt() * 0).sum()

    x = tk.zeros(2, requires_grad=True)
    for _ in range(8):
        loss(x).backward()
    x.grad = None
    with tk.autograd.detect_anomaly():
        loss(x + 1).backward()
        with pytest.raises(RuntimeError, match=r"(?s)from sqrt.*return \(x.sqrt\(\) \* 0\)"):
            loss(x).backward()
    assert x.grad.tolist() == [0, 0]
    loss(x).backward()
    assert x.grad.isnan().all()

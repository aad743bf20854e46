"""A later call of a compiled function gives what its code would, and so does its graph."""

import enum
import gc
import weakref

import pytest

import tensorkit as tk
from tests.generated.test_compile import entries


def test_an_enum_is_looked_into(loops):
    gain = 2.0

    class Mode(enum.Enum):
        SHIFTED = [1.0]  # noqa: RUF012

        def apply(self, x):
            return x * gain + self.value[0]

    def f(x, mode):
        return mode.apply(x)

    compiled, x = tk.compile(f), tk.ones(1)
    assert entries(f, lambda: [compiled(x, Mode.SHIFTED) for _ in range(3)]) == 1
    gain = 5.0
    assert compiled(x, Mode.SHIFTED).item() == 6
    Mode.SHIFTED.value[0] = 3.0
    assert compiled(x, Mode.SHIFTED).item() == 8


@pytest.mark.parametrize("signs", [(1, -1, 1), (-1, 1, -1)])
def test_a_caught_error_follows_the_values(signs):
    @tk.compile
    def flipped_unless_definite(a):
        try:
            tk.linalg.cholesky(a)
        except Exception:
            return -a
        return a * 1

    for sign in signs:
        assert flipped_unless_definite(tk.eye(2) * sign).equal(tk.eye(2))


def test_a_with_block_is_still_recorded(loops):
    def f(x):
        with tk.no_grad():
            return x * 2

    compiled = tk.compile(f)
    assert entries(f, lambda: [compiled(tk.ones(1)) for _ in range(3)]) == 1


def test_a_result_may_have_tensors_as_keys():
    compiled = tk.compile(lambda x: [{x: x * 2}])
    for x in (tk.tensor(1.0), tk.tensor(3.0)):
        assert compiled(x)[0][x].item() == 2 * x.item()


def test_equal_results_have_their_own_gradients():
    compiled = tk.compile(lambda x: (a := x * 2, b := x * 2, a * 3 + b * 5 + x * 2))
    for _ in range(2):
        x = tk.tensor(1.0, requires_grad=True)
        a, b, y = compiled(x)
        assert [grad.item() for grad in tk.autograd.grad(y, (a, b, x))] == [3, 5, 18]


def test_a_graph_that_saved_nothing_can_be_used_again():
    x = tk.ones(2, requires_grad=True)
    y = tk.compile(lambda x: (x + x).sum())(x)
    y.backward()
    y.backward()
    assert x.grad.tolist() == [4, 4]


@pytest.mark.parametrize("reads", [False, True])
def test_tensors_are_freed_without_the_collector(reads):
    def f(x):
        h = (x * 2).exp()
        view = h[None]
        return h, view, (view @ x).softmax(-1).amax() + (x.sum().item() if reads else 0)

    compiled = tk.compile(f)
    gc.disable()
    try:
        for _ in range(2):
            x = tk.ones(3, 3, requires_grad=True)
            results = compiled(x)
            results[2].backward()
            references = [weakref.ref(each._data) for each in (x, x.grad, *results)]
            del x, results
            assert [reference() is None for reference in references] == [True] * 5
    finally:
        gc.enable()


class _Refusal(Exception):
    gain = 2


class _Plain:
    gain, span = 2, range(0, 2, 9)

    @classmethod
    def __call__(cls, x):
        return x * cls.gain


def _matched(x, plain):
    match plain:
        case _Plain(gain=gain):
            return x * gain


@pytest.mark.parametrize(
    "function",
    [
        lambda x, plain: x * _Refusal.gain,
        lambda x, plain: x * plain.span.stop,
        lambda x, plain: plain(x),
        _matched,
    ],
)
def test_less_usual_ways_to_read_a_class(function, monkeypatch):
    compiled = tk.compile(function)
    assert compiled(tk.ones(1), _Plain()).item() == 2
    monkeypatch.setattr(_Refusal, "gain", 5)
    monkeypatch.setattr(_Plain, "gain", 5)
    monkeypatch.setattr(_Plain, "span", range(0, 5, 9))
    assert compiled(tk.ones(1), _Plain()).item() == 5


def test_a_container_is_not_mistaken_for_its_equal():
    @tk.compile
    def swap(x, buffers):
        buffers.reverse()
        return x * 2

    buffers, same = [first := [], []], tk.compile(lambda x, nest: (x * 2, nest))
    for turn in range(3):
        assert buffers[turn % 2] is first
        swap(tk.ones(1), buffers)
        assert same(tk.ones(1), buffers)[1] is buffers

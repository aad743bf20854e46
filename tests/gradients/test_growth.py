"""The work of a backward pass, and what a view keeps alive, grow with the job and no faster."""

import sys
import tracemalloc

import pytest

import tensorkit as tk


def _cost(function):
    """Calls and bytes, which unlike seconds are the same on every run."""
    calls = [0]

    def count(frame, event, argument):
        calls[0] += 1

    tracemalloc.start()
    sys.setprofile(count)
    try:
        function()
    finally:
        sys.setprofile(None)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return calls[0], peak


def _written_views(x):
    h = tk.zeros(8)
    for row in x:
        h = h.view(2, 4).add_(row.view(2, 4)).view(8)
    return h


_PROGRAMS = {
    "iteration": lambda x: tk.stack([row * 2 for row in x]),
    "unbind": lambda x: sum(x.unbind()) * 2,
    "split": lambda x: tk.cat(x.split(1)) * 2,
    "tensor_split": lambda x: tk.cat(x.tensor_split(list(range(1, len(x))))) * 2,
    "written views": lambda x: _written_views(x) * 2,
}


@pytest.mark.parametrize("name", _PROGRAMS)
def test_ten_times_the_pieces(name):
    costs = []
    for count in (20, 200):
        x = tk.ones(count, 8, requires_grad=True)
        loss = _PROGRAMS[name](x).sum()
        graph, waiting = set(), [loss.grad_fn._node]
        while waiting:
            graph.add(node := waiting.pop())
            waiting += [edge[0] for edge in node.edges if edge[0] not in graph]
        # Each edge to the whole would cost a gradient of its whole size.
        assert sum(edge[2] == x.shape for node in graph for edge in node.edges) <= 3
        costs.append(_cost(loss.backward)[0])
        assert (x.grad == 2).all()
    assert costs[1] < 12 * costs[0]


def test_a_chain_of_views_keeps_nothing():
    def chain():
        x = tk.ones(4)
        for _ in range(5000):
            x = x.view(-1)

    chain()
    assert _cost(chain)[1] < 20_000


@pytest.mark.parametrize("view", [lambda x: x.mH, lambda x: x.diagonal().expand(2, 2)])
def test_a_chain_of_strided_views_keeps_nothing(view):
    x, lengths = tk.ones(2, 2, dtype=tk.complex64), []
    for _ in range(60):
        x = view(x)
        links = [x._data]
        while (link := getattr(links[-1], "base", None)) is not None:
            links.append(link)
        lengths.append(len(links))
    assert max(lengths[30:]) <= max(lengths[:30])
    assert x.tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize("used", [[0], [1, 3], [0, 1, 2, 3]])
@pytest.mark.parametrize("cut", [tk.unbind, lambda x: x.split(1)])
def test_pieces_without_a_gradient_give_zeros(cut, used):
    x = tk.ones(4, 2, requires_grad=True)
    pieces = cut(x)
    sum(pieces[place].sum() * (place + 1) for place in used).backward()
    assert x.grad.tolist() == [[(place + 1) * (place in used)] * 2 for place in range(4)]

"""NumPy, SciPy, pandas, matplotlib and einops take our tensors as they take PyTorch's."""

import operator

import einops
import numpy as np
import pandas as pd
import pytest
import scipy.special
from matplotlib.figure import Figure

import tensorkit as tk
from tensorkit.testing import assert_close
from tests.programs import output_of


def test_ufuncs_give_tensors():
    x = tk.tensor([0.5, 2.0])
    assert_close(np.exp(x), x.exp())
    assert_close(np.maximum(x, 1), x.clamp(min=1))
    assert_close(np.modf(x), (x.frac(), x.trunc()))
    assert_close(np.log(x.sum()), x.sum().log())
    assert_close(np.isfinite(x), x.isfinite())
    assert_close(scipy.special.expit(x), x.sigmoid())
    assert_close(np.float64(2) * x, 2 * x)
    assert_close(np.float32(1) < x, x > 1)
    assert np.concatenate([x, x]).tolist() == [0.5, 2, 0.5, 2]
    assert np.add(x, np.ones(2, object)).dtype == object


def test_a_gradient_is_never_dropped():
    w = tk.ones(2, requires_grad=True)
    for function in (np.exp, scipy.special.erf, np.linalg.norm, lambda w: np.add(np.ones(2), w)):
        with pytest.raises(RuntimeError, match="detach"):
            function(w)
    with pytest.raises(RuntimeError):
        tk.func.jvp(np.exp, (tk.ones(2),), (tk.ones(2),))


@pytest.mark.parametrize(
    "name",
    ["add", "iadd", "mul", "imul", "truediv", "pow", "ipow", "matmul", "imatmul", "lt", "eq"],
)
def test_an_array_is_no_operand(name):
    array = np.ones((2, 2))
    with pytest.raises(TypeError):
        getattr(operator, name)(array, tk.full((2, 2), 2.0))
    assert (array == 1).all()


def test_matplotlib():
    x, axes = tk.tensor([1.0, 3.0]), Figure().add_subplot()
    axes.plot(x, x)
    axes.scatter(x, x, c=x)
    axes.axhline(x.mean())
    assert axes.set_xlim(x.min(), x.max()) == (1, 3)


def test_pandas_and_other_array_likes():
    frame = pd.DataFrame({"a": [1, 2], "b": [0.5, 1.5], "c": [True, False]}, index=[7, 3])
    assert_close(tk.tensor(frame["a"]), tk.tensor([1, 2]))
    assert_close(tk.tensor(frame.index), tk.tensor([7, 3]))
    assert tk.tensor(frame[["a", "b"]]).view(-1).tolist() == [1, 0.5, 2, 1.5]
    assert tk.tensor([frame["a"], frame["b"]]).dtype is tk.float64
    assert_close(tk.tensor(frame, dtype=tk.float32)[0], tk.tensor([1, 0.5, 1]))
    assert tk.as_tensor(frame["b"]).add_(1).tolist() == [1.5, 2.5] and frame["b"][7] == 0.5
    assert tk.FloatTensor(frame["a"]).tolist() == [1, 2]
    with pytest.raises(TypeError, match="no one dtype for this DataFrame"):
        tk.tensor(frame)
    with pytest.raises(TypeError, match="needs numbers, got str"):
        tk.tensor(pd.Series(["1"]), dtype=tk.int64)


def test_einops_with_gradients():
    x = tk.arange(6.0).reshape(2, 3).requires_grad_()
    packed, shapes = einops.pack([x, x[:, 0]], "a *")
    pairs = [
        (einops.rearrange(x, "a b -> (b a)"), x.T.flatten()),
        (einops.rearrange([x, 2 * x], "n a b -> a n b"), tk.stack([x, 2 * x], 1)),
        (einops.repeat(x, "a b -> c a (b d)", c=1, d=2), x.repeat_interleave(2, 1)[None]),
        (einops.einsum(x, x, "a b, c b -> a c"), x @ x.T),
        (einops.unpack(packed, shapes, "a *")[1], x[:, 0]),
        (einops.reduce(x, "a b -> b", "max"), x.amax(0)),
        *[(einops.reduce(x, "a b ->", op), getattr(x, op)()) for op in ("sum", "mean", "prod")],
    ]
    for pair in pairs:
        assert_close(*pair)
        assert_close(*[tk.autograd.grad(y.square().sum(), x, retain_graph=True) for y in pair])
    assert einops.reduce(x > 4, "a b -> a", "any").tolist() == [False, True]


def test_einops_imported_second():
    program = """
import sys, tensorkit as tk
assert "einops" not in sys.modules
import einops
print(einops.rearrange(tk.ones(1, 2), "a b -> b a").shape)
"""
    assert output_of(program).strip() == "tensorkit.Size([2, 1])"

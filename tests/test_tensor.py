"""The tensor as a Python object."""

import copy
import pickle
import weakref

import numpy as np
import pytest

import tensorkit as tk
from tests.inputs import DTYPES, Case, Scope
from tests.outcomes import described, mismatch
from tests.programs import run_program

REPRS = {
    "T.tensor(3)": "tensor(3, dtype=int64)",
    "T.tensor([True, False])": "tensor([ True, False], dtype=bool)",
    "T.tensor([0.5, nan, -inf]).bfloat16()": "tensor([ 0.5,  nan, -inf], dtype=bfloat16)",
    "T.tensor([1 + 2j]).chalf()": "tensor([1.+2.j], dtype=complex32)",
    "T.tensor([1e-9, 1.0])": "tensor([1.e-09, 1.e+00], dtype=float32)",
    "T.tensor(1 / 3)": "tensor(0.3333, dtype=float32)",
    "T.zeros(0)": "tensor([], dtype=float32)",
    "T.zeros(0, 3)": "tensor([], size=(0, 3), dtype=float32)",
    "T.eye(2).byte()": "tensor([[1, 0],\n        [0, 1]], dtype=uint8)",
    "T.arange(2000)": (
        "tensor([   0,    1,    2, ..., 1997, 1998, 1999], size=(2000,), dtype=int64)"
    ),
    "T.ones(1).expand(10**12)": (
        "tensor([1., 1., 1., ..., 1., 1., 1.], size=(1000000000000,), dtype=float32)"
    ),
    "T.ones(2, 3).shape[1:]": "tensorkit.Size([3])",
    "T.bfloat16": "tensorkit.bfloat16",
}


@pytest.mark.parametrize("source", REPRS)
def test_repr(source):
    value = run_program(tk, source)
    assert repr(value) == str(value) == REPRS[source]


def test_format():
    assert (
        f"{tk.tensor(2.5):.2f} {tk.tensor(3)} {tk.tensor([3])}" == "2.50 3 tensor([3], dtype=int64)"
    )
    with pytest.raises(TypeError, match="needs a 0-dim tensor"):
        format(tk.ones(1), ".2f")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL, "deepcopy"])
def test_copies_are_equal_and_independent(dtype, protocol):
    def twin_of(value):
        if protocol == "deepcopy":
            return copy.deepcopy(value)
        return pickle.loads(pickle.dumps(value, protocol))

    scope = Scope(tk, Case(dtype, dtype, wild=True))
    for source in ("x", "x.T[::2]", "point", "hollow", "point.expand(3)"):
        tensor = scope.run(source)
        twin = twin_of(tensor)
        assert twin.dtype is tensor.dtype is twin_of(tensor.dtype)
        assert mismatch(described(twin), described(tensor)) is None
        twin.zero_()
        assert not scope.written()


def test_a_copy_of_a_read_only_tensor_is_writable():
    array = np.ones(2)
    array.flags.writeable = False
    tensor = tk.from_numpy(array)
    for twin in (copy.deepcopy(tensor), pickle.loads(pickle.dumps(tensor, 5)), tensor.clone()):
        assert twin.add_(1).tolist() == [2, 2]


def test_named_results_and_shapes_pickle():
    result, shape = pickle.loads(pickle.dumps((tk.eye(2).max(1), tk.eye(2).shape)))
    assert (result.indices.tolist(), shape.numel()) == ([0, 1], 4)


def test_identity():
    a, b = tk.ones(2), tk.ones(2)
    assert len({a, b, a}) == 2
    assert weakref.ref(a)() is a
    assert tk.Tensor[tk.Float32].__origin__ is tk.Tensor


def test_operators_defer_to_other_types():
    class Other:
        def __radd__(self, tensor):
            return "deferred"

    x = tk.ones(1)
    assert x + Other() == "deferred"
    assert (x == "1") is False
    assert (x != "1") is True
    with pytest.raises(TypeError):
        x * "1"


def test_numpy_shares_memory_but_not_metadata():
    x, array = tk.zeros(4), np.zeros(4)
    np.asarray(x)[0] = 1
    np.array(x)[1] = 1
    assert x.tolist() == [1, 0, 0, 0]
    assert x.numpy() is not x.numpy()
    assert tk.from_numpy(array).numpy() is not array
    assert np.asarray(x, np.int8).dtype == np.int8


@pytest.mark.parametrize(
    "array",
    [np.array([1, 2], ">i4"), np.array([2, 0, 1], np.int32)[::-2], np.ma.array([1, 2], np.int32)],
)
def test_tensor_copies_any_array(array):
    for x in (tk.tensor(array), tk.as_tensor(array)):
        assert ((x + x).tolist(), x.dtype) == ([2, 4], tk.int32)


def test_a_dtype_that_we_lack_converts_on_request():
    assert tk.tensor(np.array([65535], np.uint16), dtype=tk.int32).tolist() == [65535]


def test_expect_never_converts():
    x = tk.ones(1)
    assert x.expect(tk.float32) is x
    with pytest.raises(TypeError, match=r"^expect wanted float64, got float32"):
        x.expect(tk.float64)
    with pytest.raises(TypeError, match=r"^has_dtype needs a dtype"):
        tk.has_dtype(x, tk.Floating)


def test_erfinv_keeps_the_sign_of_zero():
    assert tk.tensor([0.0, -0.0]).erfinv().signbit().tolist() == [False, True]

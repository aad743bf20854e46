"""The dtypes that only store values. `oracle/test_storage_dtypes.py` asks PyTorch itself."""

import copy
import io
import math
import pickle

import numpy as np
import pytest

import tensorkit as tk
from tensorkit._dispatch.op import REGISTRY
from tensorkit._dispatch.storage import STORAGE_OPS
from tensorkit._dtypes.classes import STORAGE
from tensorkit._errors import DTypeError
from tests.calls import calls_of, dtype_count
from tests.inputs import SHAPES, Case, Scope

UNSIGNED, FLOAT8 = STORAGE[:3], STORAGE[3:]
every_dtype = pytest.mark.parametrize("dtype", STORAGE, ids=str)


def wide(dtype):
    return tk.float32 if dtype.is_floating_point else tk.int64


class Stored(Scope):
    """Small whole numbers, which every dtype holds, as `dtype`."""

    def __init__(self, dtype):
        super().__init__(tk, Case("uint8", "uint8"))
        self["first"] = self["second"] = self.dtype = dtype

    def __missing__(self, name):
        tensor = super().__missing__(name)
        if name in SHAPES and tensor.dtype is tk.uint8:
            self[name] = tensor.to(self.dtype)
        return self[name]


def plain(value, dtype):
    if isinstance(value, tuple):
        return [plain(item, dtype) for item in value]
    if isinstance(value, tk.Tensor):
        return (
            value.to(dtype).to(wide(dtype)).tolist()
            if value.dtype is wide(dtype)
            else value.tolist()
        )
    return value.tolist() if isinstance(value, np.ndarray) else value


def test_every_listed_op_exists():
    assert {path for path in STORAGE_OPS if not path.startswith("_")} <= REGISTRY.keys()


@pytest.mark.parametrize("dtype", [tk.uint16, tk.float8_e4m3fn], ids=str)
def test_every_other_op_refuses_with_the_cure(dtype):
    accepted, cure = [], "call .float()" if dtype.is_floating_point else "call .long()"
    for path, op in REGISTRY.items():
        if op.storage and isinstance(dtype, op.storage):
            continue
        calls = [call for call in calls_of(path) if dtype_count(call.source)]
        for call in [call for call in calls if call.sample == calls[0].sample]:
            try:
                Stored(dtype).run(call.source)
                accepted.append(call.source)
            except tk.TensorkitError as error:
                if isinstance(error, DTypeError) and dtype._name not in str(error):
                    accepted.append(f"{call.source}: {error}")
    assert accepted == []
    with pytest.raises(DTypeError, match=rf"^add cannot compute with {dtype._name}.*; {cure[:-2]}"):
        tk.ones(1) + tk.ones(1, dtype=dtype)


@pytest.mark.parametrize(
    "dtype",
    [pytest.param(x, marks=[pytest.mark.thorough] * (x.itemsize > 2)) for x in STORAGE],
    ids=str,
)
def test_listed_ops_give_what_a_wider_dtype_gives(dtype):
    wrong = []
    skipped = ("empty", "element_size", "view(", "has_dtype", "expect", "can_cast", "requires_grad")
    skipped += ("eq_(", "ne_(")  # Their results are not of the dtype.
    skipped += ("row[1:], True", "reduce=")  # They accumulate, which the next test covers.
    for path, op in REGISTRY.items():
        for call in calls_of(path) if op.storage and isinstance(dtype, op.storage) else ():
            if not dtype_count(call.source) or any(word in call.source for word in skipped):
                continue
            try:
                expected = Stored(wide(dtype)).run(call.source)
            except tk.TensorkitError:
                continue
            try:
                result = Stored(dtype).run(call.source)
            except DTypeError as error:
                # A scalar or a `dtype=` may ask for what it has no promotion to.
                if not any(text in call.source for text in ("0.5", "1j", "dtype=", "T.tensor")):
                    wrong.append(f"{call.source}: {error}")
                continue
            if path != "sum" and plain(result, dtype) != plain(expected, dtype):
                wrong.append(call.source)
    assert wrong == []


@every_dtype
def test_indexed_writes_replace_but_do_not_add(dtype):
    x, places = tk.tensor([1, 2, 3]).to(dtype), tk.tensor([2, 0])
    assert x.index_put((places,), x[:2]).tolist() == x.scatter(0, places, x).tolist() == [2, 2, 1]
    with pytest.raises(DTypeError, match="only stores values"):
        x.index_put_((places,), x[:2], accumulate=True)
    with pytest.raises(DTypeError, match="only stores values"):
        x.scatter_(0, places, 1, reduce="multiply")
    assert x.tolist() == [1, 2, 3]


@every_dtype
def test_bits_survive(tmp_path, dtype):
    x = tk.arange(256).byte().view(dtype).reshape(2, -1)
    twins = [pickle.loads(pickle.dumps(x)), copy.deepcopy(x), tk.from_numpy(x.numpy())]
    twins += [tk.tensor(x.numpy()), tk.cat(x.chunk(2)), x[tk.arange(2)], x.T.contiguous().T]
    for name in ("x.pt", "x.safetensors", *["x.npy", "x.npz"] * (dtype in UNSIGNED)):
        tk.save(x, tmp_path / name)
        twins.append(tk.load(tmp_path / name, dtype=dtype, named=False))
    for twin in twins:
        assert twin.dtype is dtype
        assert twin.flatten().view(tk.uint8).tolist() == list(range(256))
    assert pickle.loads(pickle.dumps(dtype)) is dtype and isinstance(dtype, tk.dtype)


def test_printing_and_elements():
    big = tk.tensor([2**64 - 1, 0], dtype=tk.uint64)
    assert (big[0].item(), int(big[0]), big.tolist()) == (2**64 - 1, 2**64 - 1, [2**64 - 1, 0])
    assert repr(big[:1]) == "tensor([18446744073709551615], dtype=uint64)"
    small = tk.tensor([0.3, math.nan], dtype=tk.float8_e4m3fn)
    assert repr(small) == "tensor([0.3125,    nan], dtype=float8_e4m3fn)"
    assert "ab"[tk.tensor(1, dtype=tk.uint16)] == "b" and f"{small[0]:.1f}" == "0.3"


@pytest.mark.parametrize("count", [1, 20_000])
def test_rounding_and_overflow(count):
    x = tk.tensor([17, 19, 465, 61440, -math.inf, 2**-10, 1.5 * 2**-10]).repeat(count)
    expected = {
        tk.float8_e4m3fn: [16, 20, 448, 448, -448, 0, 2**-9],
        tk.float8_e5m2: [16, 20, 448, math.inf, -math.inf, 2**-10, 1.5 * 2**-10],
    }
    for dtype, values in expected.items():
        for _ in range(6):  # Until it has a plan.
            assert x.to(dtype).float()[-7:].tolist() == values
        assert tk.empty(x.shape, dtype=dtype).copy_(x)[:7].tolist() == values
        assert [tk.full((), value, dtype=dtype).item() for value in x[:7].tolist()] == values
        assert tk.tensor(x[:7].tolist(), dtype=dtype).tolist() == values
    assert tk.tensor([-1.5, 70_000]).repeat(count).to(tk.uint16)[:2].tolist() == [65535, 4464]


@every_dtype
def test_large_conversions_give_the_bits_of_small_ones(dtype):
    def in_parts(x, target):
        return tk.cat([part.to(target) for part in x.split(2**14)])

    noise = tk.randint(256, (2**18,), dtype=tk.uint8, generator=tk.Generator().manual_seed(0))
    halves = tk.arange(-(2**15), 2**15).short().view(tk.float16)
    for source, target in (
        (halves, dtype),
        (noise.view(tk.float32), dtype),
        (noise.view(tk.int64), dtype),
        *[(noise.view(dtype), other) for other in (tk.float32, tk.bfloat16, tk.int64)],
    ):
        large, small = source.to(target), in_parts(source, target)
        assert large.view(tk.uint8).equal(small.view(tk.uint8)) or (
            repr(large.double().tolist()) == repr(small.double().tolist())  # NaNs have many forms.
        )


def test_equality_and_sums():
    x = tk.tensor([2**64 - 1, 2**64 - 2], dtype=tk.uint64)
    assert (x == x.flip(0)).tolist() == [False, False] and (x != 2**64 - 1).tolist() == [
        False,
        True,
    ]
    zeros = tk.tensor([0.0, -0.0, math.nan], dtype=tk.float8_e5m2)
    assert (zeros == zeros.roll(1)).tolist() == [False, True, False] and not zeros.equal(zeros)
    for dtype in UNSIGNED:
        for length in (3, 100_000):
            total = tk.full((length,), 65535, dtype=dtype).sum()
            assert (total.item(), total.dtype) == (65535 * length, tk.int64)
    assert x.sum(dtype=tk.float64).item() == 2.0**65


@every_dtype
def test_they_do_not_promote(dtype):
    x, other = tk.ones(2, dtype=dtype), tk.ones(2)
    for mode in ("standard", "torch"):
        for call in (
            lambda: tk.cat([x, other]),
            lambda: x == other[0],
            lambda: tk.where(other > 0, x, other),
            lambda: tk.add(other, other, out=x),
            lambda: tk.cat([x], out=other),
            lambda: other.sum(dtype=dtype),
            lambda: tk.rand(2, dtype=dtype),
            lambda: other[x],
        ):
            with tk.promotion(mode), pytest.raises(DTypeError, match=dtype._name):
                call()


@every_dtype
def test_transforms_and_other_backends(dtype):
    da = pytest.importorskip("dask.array")

    def function(x):
        stored = (x + 1).to(dtype)
        return tk.cat([stored, stored.clone()]).float() * 2 + (stored == 2).float().sum()

    x = tk.arange(4.0)
    expected = [3, 5, 7, 9] * 2
    assert tk.compile(function)(x).tolist() == expected
    assert tk.vmap(function)(x[None]).tolist() == [expected]
    assert function(tk.from_dask(da.from_array(x.numpy(), 2))).compute().tolist() == expected
    rows = tk.nested.nested_tensor([[1], [2, 3]]).to(dtype)
    assert rows.float().values().tolist() == [1, 2, 3]
    with pytest.raises(DTypeError, match="only stores"):
        rows * 2


def test_on_a_device(device):
    x = tk.tensor([1, 65535], dtype=tk.uint16, device=device.name)
    assert (tk.cat([x, x])[1:].sum().item(), (x == 1).tolist()) == (131071, [True, False])
    if device.name != "cpu":
        for call in (lambda: x.to(FLOAT8[0]), lambda: tk.ones(1, dtype=FLOAT8[1]).to(x.device)):
            with pytest.raises(DTypeError, match="on a GPU"):
                call()


def test_a_gradient_passes_through_float8_and_not_through_integers():
    x = tk.tensor([0.3, 1.0], requires_grad=True)
    for _ in range(6):
        x.grad = None
        (x.to(tk.float8_e4m3fn).float() * tk.tensor([0.3, 2.0])).sum().backward()
        assert x.grad.tolist() == [0.3125, 2]
    assert not x.to(tk.uint16).requires_grad


def test_a_module_holds_them():
    model, file = tk.nn.Module(), io.BytesIO()
    model.weight = tk.nn.Parameter(tk.ones(2, dtype=tk.float8_e4m3fn), requires_grad=False)
    model.register_buffer("codes", tk.ones(2, dtype=tk.uint32))
    tk.save(model.state_dict(), file)
    model.codes.zero_()
    model.load_state_dict(tk.load(io.BytesIO(file.getvalue())))
    assert (model.float().weight.dtype, model.codes.tolist()) == (tk.float32, [1, 1])
    assert model.to(tk.float8_e5m2).weight.dtype is tk.float8_e5m2


def test_limits():
    assert [tk.iinfo(dtype).max for dtype in UNSIGNED] == [2**16 - 1, 2**32 - 1, 2**64 - 1]
    facts = [(x.max, x.eps, x.tiny, x.resolution) for x in map(tk.finfo, FLOAT8)]
    assert facts == [(448, 0.125, 2**-6, 1), (57344, 0.25, 2**-14, 1)]

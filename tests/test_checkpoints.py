"""PyTorch's format. `oracle/test_checkpoints.py` exchanges files with PyTorch itself."""

import argparse
import enum
import gzip
import io
import os
import pickle
import random
import struct
import zipfile
from collections import Counter, OrderedDict, defaultdict, namedtuple
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import tensorkit as tk
from tensorkit._errors import FileError
from tensorkit.serialization import safe_globals


def saved(obj):
    file = io.BytesIO()
    tk.save(obj, file)
    return file.getvalue()


def loaded(data, *args, **options):
    return tk.load(io.BytesIO(data), *args, **options)


def members_of(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def with_pickle(opcodes):
    return zipped({"a/data.pkl": b"\x80\x02" + opcodes + b".", "a/data/0": bytes(range(8))})


def body(value, protocol=2):
    return pickle.dumps(value, protocol)[2:-1]


def tensor_opcodes(offset=0, shape=(2,), strides=(1,), count=2, key="0", location="cpu"):
    storage = b"(%bctorch\nFloatStorage\n%b%b%btQ" % tuple(
        map(body, ("storage", key, location, count))
    )
    rest = b"".join(map(body, (offset, shape, strides, False, None)))
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + rest + b"tR"


def sample():
    state = OrderedDict(weight=tk.arange(6.0).reshape(2, 3).T, count=tk.tensor(3))
    state._metadata = {"": {"version": 1}}
    return {
        "model": state,
        "views": (state["weight"][1], tk.tensor([1j]).conj(), tk.ones(2, requires_grad=True)),
        "groups": [{"betas": (0.9, 0.99), "lr": float("inf"), "params": [0, 1], "fused": None}],
        "plain": [True, -1, 255, 256, -(2**31), 2**31, -(2**90), 1 - 2j, "é\ud800", b"\xff", b""],
        "more": [bytearray(b"a"), {1, (2, "x")}, Counter({3: 2}), (), {(1, 2): {}}],
        "ours": [tk.bfloat16, tk.device("cuda", 1), tk.device("cpu"), tk.Size([2, 3])],
    }


def test_values_come_back():
    result = loaded(saved(sample()))
    assert repr(result) == repr(sample())
    assert result["model"]._metadata == {"": {"version": 1}}
    assert saved(result) == saved(sample())


def test_values_that_become_plainer():
    class Weight(tk.Tensor): ...

    weight = Weight(tk.ones(1))
    weight.note = "kept"
    values = [defaultdict(list, a=[1]), np.float32(0.5), np.int8(3), np.bool_(True), weight]
    *plain, tensor = loaded(saved(values))
    assert repr(plain) == "[{'a': [1]}, 0.5, 3, True]"
    assert (type(tensor), tensor.note) == (tk.Tensor, "kept")


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_every_binary_protocol(protocol):
    values = [defaultdict(int, a=1), frozenset([1]), {2}, b"", b"a", bytearray(b"b"), 1j, (1, 2, 3)]
    values += [OrderedDict(a=()), Counter("aab"), "x" * 300, 2**70]
    data = zipped({"a/data.pkl": pickle.dumps(values, protocol)})
    assert repr(loaded(data)) == repr(values)


def test_identity_and_cycles():
    x, inner = tk.ones(1), [1]
    inner.append(inner)
    a, b, c, d = loaded(saved([x, x, inner, inner]))
    assert a is b and c is d is c[1]


def test_views_keep_their_memory_and_strides(device):
    base = tk.arange(12.0, device=device.name).reshape(3, 4)
    views = [base.T, base[1], base[:, 1::2], base[0].expand(2, 4), base.view(tk.int16), base[:0]]
    results = loaded(saved(views))
    for old, new in zip(views[:-1], results, strict=False):
        assert (new.stride(), new.dtype, new.device) == (old.stride(), old.dtype, old.device)
    for tensors in (views, results):
        tensors[0].mul_(3)
    assert [x.tolist() for x in results] == [x.tolist() for x in views]


def test_a_write_to_an_alias_is_noticed_by_backward():
    x = tk.ones(2)
    a, b = loaded(saved([x, x[:1]]))
    product = (tk.ones(2, requires_grad=True) * a).sum()
    b.zero_()
    with pytest.raises(tk.TensorkitError):
        product.backward()


def test_a_conjugate_stays_an_alias():
    x = tk.tensor([1 + 2j, 3 + 4j])
    a, b, c = loaded(saved([x, x.conj()[1:], x.conj().imag]))
    a.mul_(2)
    assert (b.tolist(), c.tolist()) == ([6 - 8j], [-2, -4])


def test_imported_memory():
    array = np.arange(6, dtype=np.int32)
    odd = np.frombuffer(bytearray(range(9)), np.uint8)[1:].view(np.int16)
    tensors = [*map(tk.from_dlpack, (array, array[2:])), *map(tk.from_numpy, (array[::-1], odd))]
    results = loaded(saved(tensors))
    assert repr(results) == repr(tensors)
    results[0].zero_()
    assert not results[1].any()


def test_only_the_saved_elements_are_written():
    secret = tk.full((100, 100), 7, dtype=tk.uint8)
    windows = tk.arange(10**6).unfold(0, 5 * 10**5, 1)
    assert loaded(saved(windows))[-1, -1] == 10**6 - 1
    assert len(members_of(saved(secret[5]))["archive/data/0"]) == 100
    assert members_of(saved(secret[:, 0]))["archive/data/0"].count(7) == 100


def test_file_objects(tmp_path):
    with open(tmp_path / "x.safetensors", "wb", buffering=0) as file:
        file.write(b"head")
        tk.save([tk.ones(1)], file)
    with open(tmp_path / "x.safetensors", "rb") as file:
        for mmap in (False, True):
            file.seek(4)
            assert tk.load(file, mmap=mmap)[0].tolist() == [1]
        with pytest.raises(FileError, match=r"call seek\(0\)"):
            tk.load(file)
    with gzip.open(tmp_path / "x.gz", "wb") as file:
        tk.save(tk.ones(1), file)
    with gzip.open(tmp_path / "x.gz") as file:
        assert tk.load(file).tolist() == [1]
    reader, writer = os.pipe()
    with open(writer, "wb") as file:
        tk.save(3, file)
    with open(reader, "rb") as file:
        assert tk.load(file) == 3
    with pytest.raises(TypeError, match='open it with "wb"'):
        tk.save(1, io.StringIO())
    with pytest.raises(FileError, match="two saves"):
        loaded(saved(1) + saved(2))


def test_map_location(device):
    home, data = device.name, with_pickle(tensor_opcodes(location="mps"))
    for place in (home, tk.device(home), {"mps": home}, lambda data, location: data.to(home)):
        assert str(loaded(data, place).device) == home
    for place in (None, {"cuda:0": "cpu"}, lambda data, location: None):
        with pytest.raises(FileError, match="to 'mps'; pass map_location=\"cpu\""):
            loaded(data, place)
    assert str(loaded(saved(tk.ones(1, device=home)), "cpu").device) == "cpu"
    with pytest.raises(ZeroDivisionError):
        loaded(data, lambda data, location: 1 / 0)


def test_deflated_and_big_endian_files():
    members = members_of(saved(tk.tensor([1 + 2j])))
    members |= {"archive/byteorder": b"big", "archive/data/0": struct.pack(">ff", 3, 4)}
    assert loaded(zipped(members, zipfile.ZIP_DEFLATED)).tolist() == [3 + 4j]


class Colour(enum.Enum):
    red = 1


@dataclass(frozen=True, slots=True)
class Settings:
    rate: float


Pair = namedtuple("Pair", "first second")


class Witness:
    def __setstate__(self, state):
        self.total = state["x"].sum().item()


def test_listed_classes():
    witness = Witness()
    witness.x = tk.ones(3)
    values = [
        Colour.red,
        Settings(0.5),
        Pair(1, 2),
        argparse.Namespace(a=1),
        np.eye(2, dtype=">i2"),
    ]
    with safe_globals([Colour, Settings, Pair, argparse.Namespace, np.ndarray, Witness]):
        data = saved([*values, witness])
        *results, last = loaded(data)
    assert repr(results[:-1]) == repr(values[:-1]) and last.total == 3
    assert results[-1].tolist() == [[1, 0], [0, 1]]
    with pytest.raises(FileError, match=r"refuses tests\.test_checkpoints\.Colour"):
        loaded(data, weights_only=False)


def test_settings_and_numpy_need_weights_only_false():
    for value in (
        Settings(0.5),
        argparse.Namespace(a=1),
        np.float32(2),
        np.arange(6).reshape(2, 3).T,
    ):
        data = with_pickle(body(value))
        assert repr(loaded(data, weights_only=False)) == repr(value)
        with pytest.raises(FileError, match="pass weights_only=False"):
            loaded(data)


class Model(tk.nn.Module):
    built = 0

    def __init__(self):
        super().__init__()
        Model.built += 1
        self.settings, self.activation = Settings(0.5), tk.nn.functional.relu
        self.first, self.second = tk.nn.Linear(2, 2), tk.nn.Linear(2, 2)
        self.second.weight = self.first.weight
        self.scale = tk.nn.Buffer(tk.full((2,), 3.0), persistent=False)

    def forward(self, x):
        return self.second(self.activation(self.first(x))) * self.scale * self.settings.rate


def test_paths_among_settings():
    settings = argparse.Namespace(out=Path("runs/first"))
    with safe_globals([argparse.Namespace, type(Path())]):
        data = saved(settings)
        assert loaded(data) == settings
        too_long = saved(Path("a" * 5000))
    assert loaded(data, weights_only=False) == settings
    with pytest.raises(FileError, match=r"refuses pathlib.*weights_only=False"):
        loaded(too_long)
    with pytest.raises(FileError, match="over 4096 characters"):
        loaded(too_long, weights_only=False)


def test_a_whole_module_is_rebuilt_from_its_state():
    model, x = Model().eval(), tk.ones(2)
    data, built = saved(model), Model.built
    with safe_globals([Model, tk.nn.Linear, Settings]):
        twins = [loaded(data)]
        with pytest.raises(FileError, match="refuses to call Model"):
            loaded(with_pickle(body(Model) + b")R"))
    for twin in (*twins, loaded(data, weights_only=False)):
        assert (repr(twin), twin.training, Model.built) == (repr(model), False, built)
        assert twin.second.weight is twin.first.weight and tk.equal(twin(x), model(x))
        assert list(twin.state_dict()) == list(model.state_dict())
        twin(x).sum().backward()
        assert type(twin.first.bias) is tk.nn.Parameter and twin.second.bias.grad is not None
    with pytest.raises(FileError, match=r"Model .* pass weights_only=False"):
        loaded(data)
    model.register_forward_hook(lambda *_: None)
    with pytest.raises(TypeError, match="_forward_hooks"):
        saved(model)


def nested(depth):
    value = tk.ones(1)
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"a": [object()]}, r"the object at obj\['a'\]\[0\]"),
        ({"f": lambda: 0}, "save its name"),
        (np.ones(2), "tk.from_numpy"),
        (Settings(1), r"save vars\(\)"),
        (Pair(1, 2), r"save list\(\)"),
        (Colour.red, "add_safe_globals"),
        (2**3000, "255 bytes"),
        (nested(201), "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_could_not_be_read_back_is_not_written(tmp_path, value, message):
    tk.save(nested(200), tmp_path / "x")
    file = io.BytesIO()
    for target in (tmp_path / "x", file):
        with pytest.raises(tk.TensorkitError, match=message):
            tk.save(value, target)
    assert not file.getvalue() and repr(tk.load(tmp_path / "x")) == repr(nested(200))


@pytest.mark.parametrize("weights_only", [None, True, False])
def test_no_code_runs(tmp_path, monkeypatch, weights_only):
    (tmp_path / "planted.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    argument = body(str(tmp_path / "made"))
    for name in ("os\nmkdir", "builtins\neval", "planted\nf", "tensorkit\nsave", "torch\nload"):
        with pytest.raises(FileError, match=f"refuses {name.replace(chr(10), '.')} "):
            loaded(
                with_pickle(b"c%b\n%b\x85R" % (name.encode(), argument)), weights_only=weights_only
            )
    assert os.listdir(tmp_path) == ["planted.py"]


DOUBLING = b")" + b"q\x00h\x00\x86" * 100
DEFAULTDICT = b"ccollections\ndefaultdict\nq\x000"
COLLIDING = b"".join(body(n * (2**61 - 1)) + b"N" for n in range(1, 400))


@pytest.mark.parametrize(
    ("opcodes", "message"),
    [
        (tensor_opcodes(offset=1), "reaches past"),
        (tensor_opcodes(shape=(2**40,)), "reaches past"),
        (tensor_opcodes(strides=(2,)), "reaches past"),
        (tensor_opcodes(strides=(-1,), offset=1), "lacks a storage, an offset"),
        (tensor_opcodes(shape=(2**62, 2**62), strides=(0, 0)), "no tensor can have"),
        (tensor_opcodes(count=2**40, shape=(2**40,)), "has 8 bytes"),
        (tensor_opcodes(key="../1"), "lacks the member"),
        (b"(%b%bt" % (tensor_opcodes(), tensor_opcodes(count=3)), "two sizes"),
        (tensor_opcodes() + body({"_data": 1}) + b"b", "sets the state of a Tensor"),
        (b"ctensorkit\nsin\n}b", "sets the state of a function"),
        (b"ctensorkit\nzeros\n" + body((2**40,)) + b"R", "refuses to call zeros"),
        (b"ccollections\nOrderedDict\n)R" + body({"items": 1}) + b"b", "replaces items"),
        (b"c__builtin__\nbytearray\n" + body((2**40,)) + b"R", "in place of a bytes"),
        (b"ctorch\nSize\n", "no counterpart"),
        (b"ctorch._utils\n_rebuild_sparse_tensor\n", "to_dense"),
        (b"X\xff\xff\xff\xffa", "ends early"),
        (b"]" * 5000 + b"a" * 4999, "nested over 200"),
        (b"})" + b"\x85" * 5000 + b"Ns", "key nested over 200"),
        (DEFAULTDICT + b"h\x00)RN" * 300 + b"N" + b"s" * 300, "defaultdicts"),
        (DEFAULTDICT + b"h\x00)RNh\x00)Rq\x01sh\x01Nh\x00)Rs", "defaultdicts"),
        (b"}" + DOUBLING + b"Ns", "repeats its contents"),
        (b"}%b)\x81](%beb" % (body(Settings), DOUBLING) + b"Ns", "repeats its contents"),
        (b"}(" + COLLIDING + b"u", "collide"),
        (
            b"(ctorch\nSize\nq\x01(%bt\x85q\x02%bt" % (b"K\x01" * 999, b"h\x01h\x02R" * 999),
            "repeats",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_crafted_pickles(opcodes, message):
    with pytest.raises(FileError, match=message):
        loaded(with_pickle(opcodes), weights_only=False)


def test_the_memo_costs_only_what_it_holds():
    assert loaded(with_pickle(b"K\x01r\xff\xff\xff\xff")) == 1
    doubled = loaded(with_pickle(DOUBLING))
    assert doubled[0] is doubled[1]


def test_other_archives():
    with pytest.raises(FileError, match="TorchScript"):
        loaded(zipped({"a/data.pkl": b"", "a/constants.pkl": b""}))
    with pytest.raises(FileError, match="unpack it"):
        loaded(zipped({"model.pt": b""}))
    with pytest.raises(FileError, match="compressed over"):
        loaded(zipped({"a/data.pkl": b"N" * 2**21}, zipfile.ZIP_DEFLATED))


def corruptions(data, seed, count):
    draw = random.Random(seed)
    for _ in range(count):
        changed, at = bytearray(data), draw.randrange(len(data))
        start = draw.randrange(len(data))
        changed[at : at + draw.choice([0, 1, 1, 1, 4])] = draw.choice(
            [draw.randbytes(1), draw.randbytes(1), b"", b"\xff" * 4, data[start : start + 8]]
        )
        yield bytes(changed)


def test_a_corrupt_archive_is_refused_or_unchanged():
    data, refusals = saved(sample()), 0
    for changed in corruptions(data, 0, 400):
        try:
            assert repr(loaded(changed)) == repr(sample())
        except FileError:
            refusals += 1
    assert refusals > 300


@pytest.mark.parametrize("count", [500, pytest.param(10_000, marks=pytest.mark.thorough)])
def test_a_corrupt_pickle_raises_only_our_error(count):
    members, refusals = members_of(saved(sample())), 0
    for changed in corruptions(members["archive/data.pkl"], count, count):
        try:
            loaded(zipped(members | {"archive/data.pkl": changed}), weights_only=False)
        except FileError:
            refusals += 1
    assert refusals > count // 2

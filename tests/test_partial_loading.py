"""Chosen names, mapped files, `.npz` and shards."""

import io
import json
import tracemalloc

import numpy as np
import pytest

import tensorkit as tk
from tensorkit._errors import FileError
from tests.test_checkpoints import corruptions
from tests.test_files import entry, safetensors_bytes


@pytest.fixture(params=["m.pt", "m.safetensors", "m.npz"])
def path(request, tmp_path):
    tk.save({"big": tk.ones(2**19), "small": tk.arange(3)}, tmp_path / request.param)
    return tmp_path / request.param


def peak_of(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_chosen_names(path):
    assert repr(tk.load(path, names=["small"], dtype=tk.int64)) == repr({"small": tk.arange(3)})
    assert peak_of(lambda: tk.load(path, names=["small"])) < 2**19
    with pytest.raises(FileError, match=r"no 'smal' in .*; did you mean 'small'"):
        tk.load(path, names=["smal"])
    with pytest.raises(TypeError, match="a list of names"):
        tk.load(path, names="small")


def test_an_unknown_dtype_can_be_left_out():
    header = entry("F4", [2], 1) | {"v": {"dtype": "U8", "shape": [], "data_offsets": [1, 2]}}
    assert tk.load(io.BytesIO(safetensors_bytes(header, b"\0\7")), names=["v"])["v"].item() == 7


def test_a_mapped_file_is_neither_read_nor_written(path):
    before, mapped = path.read_bytes(), tk.load(path, mmap=True)
    assert peak_of(lambda: tk.load(path, mmap=True)) < 2**19
    mapped["small"] += 1
    assert path.read_bytes() == before
    with open(path, "r+b") as file, pytest.raises(FileError, match="pass the path"):
        tk.save(mapped, file)
    tk.save(mapped, path)
    assert tk.load(path)["small"].tolist() == [1, 2, 3]
    tk.save({}, path)
    assert mapped["big"].sum() == 2**19
    with pytest.raises(ValueError, match="only a file on disk"):
        tk.load(io.BytesIO(before), mmap=True)


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_npz_both_ways(tmp_path, write, mmap):
    arrays = {"b": np.arange(6.0).reshape(2, 3).T, "a/é": np.array(3, ">i4"), "c": np.ones((0, 2))}
    write(tmp_path / "x.npz", **arrays)
    tensors = tk.load(tmp_path / "x.npz", mmap=mmap)
    assert repr(tensors) == repr({name: tk.tensor(array) for name, array in arrays.items()})
    tk.save(tensors, tmp_path / "x.npz")
    with np.load(tmp_path / "x.npz") as theirs:
        assert repr({name: tk.tensor(theirs[name]) for name in theirs}) == repr(tensors)


@pytest.mark.parametrize("name", ["x.npz", "x.safetensors"])
def test_corruptions_raise_only_our_error(tmp_path, name):
    tk.save({"a": tk.ones(2), "b": tk.arange(2)}, tmp_path / name)
    refusals = 0
    for changed in corruptions((tmp_path / name).read_bytes(), 0, 300):
        try:
            tk.load(io.BytesIO(changed))
        except FileError:
            refusals += 1
    assert refusals > 150


def index_of(folder, files, encoding="utf-8"):
    text = json.dumps({"metadata": {}, "weight_map": files}, indent=2).replace("\n", "\r\n")
    (folder / "index.json").write_text(f" {text}", encoding)
    return folder / "index.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_shards(tmp_path, encoding):
    folder = tmp_path / "snapshot"
    folder.mkdir()
    tk.save({"a": tk.ones(1), "c": tk.arange(2)}, tmp_path / "blob.safetensors")
    (folder / "1.safetensors").symlink_to("../blob.safetensors")
    tk.save({"b": tk.zeros(1)}, folder / "2.bin")
    index = index_of(folder, {"a": "1.safetensors", "b": "2.bin", "c": "1.safetensors"}, encoding)
    for mmap in (False, True):
        values = [(name, x.tolist()) for name, x in tk.load(index, mmap=mmap).items()]
        assert values == [("a", [1]), ("b", [0]), ("c", [0, 1])]
    (folder / "2.bin").unlink()
    assert list(tk.load(index, names=["c"])) == ["c"]
    with pytest.raises(FileNotFoundError, match=r"2\.bin"):
        tk.load(index)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        *[({"a": name}, "outside the folder") for name in ("../x", "/x", "..\\x", "C:x", "", "\0")],
        ({"b": "x.safetensors"}, "no tensor 'b'"),
        ({"a": "index.json"}, "is none of those"),
        ({"a": 1}, "no weight_map"),
    ],
)
def test_bad_indices(tmp_path, files, message):
    tk.save({"a": tk.ones(1)}, tmp_path / "x.safetensors")
    with pytest.raises(FileError, match=message):
        tk.load(index_of(tmp_path, files))

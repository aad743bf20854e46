"""`save` and `load`. NumPy and the bytes of the safetensors format are the reference."""

import json
import os
import pickle
import struct
import tracemalloc

import numpy as np
import pytest
import safetensors.numpy

import tensorkit as tk
from tests.inputs import DTYPES, Case, Scope
from tests.outcomes import array_of
from tests.programs import output_of

REFUSED = {
    ".npy": ("bfloat16", "complex32"),
    ".npz": ("bfloat16", "complex32"),
    ".safetensors": ("complex32", "complex128"),
    ".pt": (),
}


def safetensors_bytes(header, data=b""):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(dtype, shape, length):
    return {"w": {"dtype": dtype, "shape": shape, "data_offsets": [0, length]}}


@pytest.mark.parametrize("suffix", REFUSED)
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_tensor_comes_back_bit_for_bit_or_is_refused(tmp_path, suffix, dtype):
    scope, path = Scope(tk, Case(dtype, wild=True)), tmp_path / f"x{suffix}"
    for source in ("x", "x.T", "cube[:, ::2]", "point", "hollow", "point.expand(2, 2)"):
        tensor = scope.run(source)
        if dtype in REFUSED[suffix]:
            with pytest.raises(tk.TensorkitError, match=f"^save cannot store .*{dtype}"):
                tk.save(tensor, path)
            assert not os.listdir(tmp_path)
            continue
        tk.save(tensor, path)
        loaded = tk.load(path, dtype=tensor.dtype, named=False)
        assert loaded.shape == tensor.shape
        assert array_of(loaded).tobytes() == array_of(tensor).tobytes()
        loaded.zero_()


def test_a_dict_on_any_device(tmp_path, device):
    path, home = str(tmp_path / "m.safetensors"), device.name
    tk.save({"tensor": tk.arange(3, device=home), "é/b": tk.ones(1, device=home).bfloat16()}, path)
    loaded = tk.load(path, device=home)
    assert {name: (t.tolist(), t.dtype, str(t.device)) for name, t in loaded.items()} == {
        "tensor": ([0, 1, 2], tk.int64, home),
        "é/b": ([1.0], tk.bfloat16, home),
    }
    for contents in ({}, {"tensor": tk.ones(1)}):
        tk.save(contents, path)
        assert tk.load(path).keys() == contents.keys()


def test_the_files_are_standard(tmp_path):
    tk.save(tk.arange(6).reshape(2, 3).T, tmp_path / "x.npy")
    assert np.load(tmp_path / "x.npy").tolist() == [[0, 3], [1, 4], [2, 5]]
    np.save(tmp_path / "y.npy", np.asfortranarray(np.array([[1, 2], [3, 4]], ">i2")))
    assert tk.load(tmp_path / "y.npy", dtype=tk.int16).tolist() == [[1, 2], [3, 4]]
    (tmp_path / "w").write_bytes(safetensors_bytes(entry("BF16", [2], 4), b"\x80\x3f\x00\xc0"))
    assert tk.load(tmp_path / "w", dtype=tk.bfloat16)["w"].tolist() == [1, -2]


def test_a_dict_keeps_its_order_and_the_library_reads_it(tmp_path):
    path = tmp_path / "m.safetensors"
    saved = {
        "w2": tk.ones(3).byte(),
        "none": tk.ones(0),
        "b": tk.arange(2),
        "a": tk.ones(()).half(),
    }
    tk.save(saved, path)
    assert repr(tk.load(path)) == repr(saved)
    theirs = safetensors.numpy.load_file(path)
    assert repr({name: tk.tensor(theirs[name]) for name in saved}) == repr(saved)
    safetensors.numpy.save_file(theirs, path, {"format": "pt"})
    assert repr(sorted(tk.load(path).items())) == repr(sorted(saved.items()))


@pytest.mark.parametrize("space", [b" ", b"\r\n\t", b" " * 5000], ids=len)
def test_white_space_around_the_header(tmp_path, space):
    text = space + json.dumps(entry("U8", [1], 1)).encode() + space
    (tmp_path / "w").write_bytes(struct.pack("<Q", len(text)) + text + b"\x07")
    assert tk.load(tmp_path / "w")["w"].tolist() == [7]


@pytest.mark.parametrize("kind", ["safetensors", "pt", "npz", "<f4", ">f4"])
def test_loading_holds_the_file_once(tmp_path, kind):
    path = tmp_path / (f"x.{kind}" if kind.isalpha() else "x.npy")
    if kind.isalpha():
        tk.save({"a": tk.ones(2**19), "b": tk.ones(2**19)}, path)
    else:
        np.save(path, np.ones(2**20, kind))
    tracemalloc.start()
    tk.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * path.stat().st_size


SHORT_OF_MEMORY = """
import resource, tensorkit as tk
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 96 * 2**20,) * 2)
for path in {paths}:
    try:
        tk.load(path)
        print("loaded")
    except MemoryError as error:
        print(str(error)[:22])
"""


@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="needs Linux's limits")
def test_a_lack_of_memory_is_a_memory_error(tmp_path):
    paths = []
    for size in (2**30, 80 * 2**20):
        for head in (safetensors_bytes(entry("U8", [size], size)), npy_bytes("|u1", (size,))):
            paths.append(str(tmp_path / str(len(paths))))
            with open(paths[-1], "wb") as file:
                file.write(head)
                file.truncate(len(head) + size)
    lines = output_of(SHORT_OF_MEMORY.format(paths=paths)).splitlines()
    assert lines == ["load ran out of memory"] * 2 + ["loaded"] * 2


def test_what_was_asked_for_is_checked(tmp_path):
    path = tmp_path / "m.safetensors"
    tk.save({"a": tk.ones(1), "b": tk.arange(1)}, path)
    with pytest.raises(tk.TensorkitError, match=r"^load wanted float32, but 'b' in .* holds int64"):
        tk.load(path, dtype=tk.float32)
    with pytest.raises(tk.TensorkitError, match="holds a dict"):
        tk.load(path, named=False)
    with pytest.raises(tk.TensorkitError, match="needs a dtype"):
        tk.load(path, dtype=0)


@pytest.mark.parametrize("suffix", REFUSED)
def test_every_truncation_is_an_error(tmp_path, suffix):
    path = tmp_path / f"x{suffix}"
    tk.save(tk.arange(3), path)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(tk.TensorkitError, match=rf"^load .*x\{suffix}"):
            tk.load(path)


def npy_bytes(descr, shape, data=b""):
    header = f"{{'descr': {descr!r}, 'fortran_order': False, 'shape': {shape}}}\n".encode()
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + data


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (npy_bytes("<f4", (10**15,), b"1234"), "needs 4000000000000000 bytes, and it has 4"),
        (npy_bytes("<f4", (-1,), b"1234"), "is not a shape"),
        (npy_bytes("<f4", (True,), b"1234"), "is not a shape"),
        (npy_bytes((), (1,), b"1234"), "cannot read the header"),
        (npy_bytes("<f4", (0, 10**30)), "damaged"),
        (npy_bytes("|O", (1,), pickle.dumps([1])), "never unpickles"),
        (npy_bytes("<U1", (1,), b"1234"), "no dtype for the <U1"),
        (npy_bytes("<f4", "((("), "cannot read the header"),
        (safetensors_bytes(entry("F32", [10**12], 4 * 10**12), b"1234"), "damaged or cut short"),
        (safetensors_bytes(entry("F32", [2], 4), b"1234"), "damaged or cut short"),
        (safetensors_bytes(entry("F4", [4], 2), b"12"), "no dtype for 'w', of F4"),
        (struct.pack("<Q", 2**60) + b"{}", "damaged or cut short"),
        (pickle.dumps(list(range(9))), "a plain pickle"),
        (safetensors_bytes(entry("F32", [1], 4), b"12345"), "need 4 bytes, and it has 5"),
        (safetensors_bytes(entry("F32", [-1, -1], 4), b"1234"), "needs a dtype, a shape"),
        (safetensors_bytes(entry("F32", [0, 2**62, 2**62], 0)), "damaged or cut short"),
        (safetensors_bytes({"w": 1}), "needs a dtype, a shape"),
        (
            safetensors_bytes(entry("U8", [1], 1) | {"v": entry("U8", [1], 1)["w"]}, b"1"),
            "not at 1",
        ),
        (struct.pack("<Q", 3) + b" []", "not a JSON object"),
        (struct.pack("<Q", 10**5) + b" " + b"[" * 10**5, "damaged or cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"one,two,three,four", "is none of those"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(tmp_path, contents, message):
    (tmp_path / "file").write_bytes(contents)
    with pytest.raises(tk.TensorkitError, match=message):
        tk.load(tmp_path / "file")


@pytest.mark.parametrize(
    ("contents", "name", "message"),
    [
        ("{'a\\0b': x}", "x.npz", "cannot use the name"),
        ("{'a': x}", "x.npy", "only one tensor"),
        ("{1: x}", "x.safetensors", "keys are strings"),
        ("{'a': 1}", "x.safetensors", "needs a tensor for 'a'"),
        ("{'__metadata__': x}", "x.safetensors", "reserves"),
        ("{chr(0xD800): x}", "x.safetensors", "could not write"),
        ("[x]", "x.safetensors", "needs a tensor"),
    ],
)
def test_bad_contents(tmp_path, contents, name, message):
    with pytest.raises(tk.TensorkitError, match=message):
        tk.save(eval(contents, {"x": tk.ones(1)}), tmp_path / name)
    assert not os.listdir(tmp_path)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and modes")
@pytest.mark.parametrize("suffix", REFUSED)
def test_links_and_permissions_survive(tmp_path, suffix):
    real, link, plain = (tmp_path / f"{name}{suffix}" for name in ("real", "link", "plain"))
    plain.touch()
    tk.save(tk.ones(1), real)
    assert real.stat().st_mode == plain.stat().st_mode
    real.chmod(0o640)
    link.symlink_to(real)
    tk.save(tk.zeros(1), link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert tk.load(real).tolist() == [0]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere.x\.npy"):
        tk.save(tk.ones(1), tmp_path / "nowhere" / "x.npy")


def test_a_folder_in_the_way_is_named(tmp_path):
    (tmp_path / "x.npy").mkdir()
    with pytest.raises(IsADirectoryError) as caught:
        tk.save(tk.ones(1), tmp_path / "x.npy")
    assert caught.value.filename == str(tmp_path / "x.npy")

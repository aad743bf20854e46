"""The storage dtypes convert as PyTorch's do, and share memory and files with them."""

import pytest
import safetensors.torch
import torch

import tensorkit as tk
from tensorkit._dtypes.classes import STORAGE

pytestmark = pytest.mark.parametrize("name", [dtype._name for dtype in STORAGE])


@pytest.mark.parametrize("source", ["float16", "bfloat16", "float32", "float64", "int64", "int8"])
def test_conversions_there_and_back(name, source):
    dtype, source = getattr(torch, name), getattr(torch, source)
    halves = torch.arange(-(2**15), 2**15).short().view(torch.float16).double()
    values = torch.cat([halves, halves * (1 + 2**-20), halves * (1 + 2**-40), halves * 99])
    if not (dtype.is_floating_point and source.is_floating_point):
        values = values[values.abs() < 60_000]  # Beyond its range, an integer is undefined.
    values = values.to(source)
    expected, stored = values.to(dtype), tk.from_dlpack(values).to(getattr(tk, name))
    for back in (torch.float64, torch.bool, torch.complex64):
        torch.testing.assert_close(
            torch.from_dlpack(stored.to(back)), expected.to(back), rtol=0, atol=0, equal_nan=True
        )


def test_memory_and_files_are_shared(tmp_path, name):
    theirs = torch.arange(6).reshape(2, 3).to(getattr(torch, name))
    ours = tk.from_dlpack(theirs)
    back = torch.from_dlpack(ours.T)
    assert (ours.dtype._name, back.dtype, back.data_ptr()) == (
        name,
        theirs.dtype,
        theirs.data_ptr(),
    )
    for save, load, path in (
        (torch.save, torch.load, tmp_path / "x.pt"),
        (safetensors.torch.save_file, safetensors.torch.load_file, tmp_path / "x.safetensors"),
    ):
        save({"x": theirs}, path)
        tk.save(tk.load(path, dtype=ours.dtype), path)
        assert repr(load(path)) == repr({"x": theirs})

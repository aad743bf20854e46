"""Each library reads the other's checkpoints."""

import io
from collections import Counter

import pytest
import torch

import tensorkit as tk
from tensorkit._errors import FileError
from tests.inputs import DTYPES
from tests.test_checkpoints import corruptions


def contents(library, dtype):
    base = library.arange(24).reshape(2, 3, 4).to(getattr(library, dtype))
    tagged = library.ones(1, requires_grad=True)
    tagged.tag = 3
    views = [base, base.permute(2, 0, 1), base[1, :, ::2], base[0, 0, 1].expand(2, 2), base.conj()]
    plain = [base.dtype, base.shape, base.device, {1}, Counter("aab"), b"\xff", 2j, 2**70, None]
    return {"views": views, "empty": base.new_zeros(0, 2), "tagged": tagged, "plain": plain}


def facts(found):
    def values():
        return [x.tolist() for x in found["views"]]

    before = values()
    found["views"][0].zero_()
    return (
        *(before, values(), [x.stride() for x in found["views"]], tuple(found["empty"].shape)),
        *(found["tagged"].tag, found["tagged"].requires_grad),
        repr(found["plain"]).replace("tensorkit", "torch"),
    )


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_both_ways(tmp_path, dtype, mmap):
    expected = facts(contents(torch, dtype))
    for writer, reader in ((torch, tk), (tk, torch)):
        writer.save(contents(writer, dtype), tmp_path / writer.__name__)
        assert facts(reader.load(tmp_path / writer.__name__, mmap=mmap)) == expected


@pytest.mark.parametrize(
    "options", [{"_use_new_zipfile_serialization": False}, {"pickle_protocol": 5}], ids=str
)
def test_other_settings(tmp_path, options):
    torch.save(contents(torch, "int16"), tmp_path / "x", **options)
    for mmap in (False, True):
        assert facts(tk.load(tmp_path / "x", mmap=mmap)) == facts(contents(torch, "int16"))
    refusals = 0
    for changed in corruptions((tmp_path / "x").read_bytes(), 0, 500):
        try:
            tk.load(io.BytesIO(changed))
        except FileError:
            refusals += 1
    assert refusals > 250


def test_no_checksums(tmp_path):
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(torch.ones(2), tmp_path / "x")
    finally:
        torch.serialization.set_crc32_options(True)
    assert tk.load(tmp_path / "x").tolist() == [1, 1]


def test_a_training_run_goes_there_and_back(tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    optimiser = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimiser, [3])
    model(torch.eye(2)).square().sum().backward()
    optimiser.step()
    states = [part.state_dict() for part in (model, optimiser, schedule)]
    torch.save(states, tmp_path / "x")
    tk.save(tk.load(tmp_path / "x", torch.device("cpu")), tmp_path / "y")
    tk.save(states, tmp_path / "z")
    for name in "yz":
        back = torch.load(tmp_path / name)
        assert repr(back) == repr(states) and back[0]._metadata == states[0]._metadata


def test_parameters(tmp_path):
    for writer, reader in ((torch, tk), (tk, torch)):
        frozen = writer.nn.Parameter(writer.arange(2), requires_grad=False)
        frozen.tag = "a"
        writer.save([frozen, writer.nn.Parameter(writer.ones(1))], tmp_path / "x")
        first, second = reader.load(tmp_path / "x")
        assert type(first) is type(second) is reader.nn.Parameter and second.requires_grad
        assert (first.tolist(), first.tag, first.requires_grad) == ([0, 1], "a", False)


def test_a_negated_view_and_mixed_dtypes(tmp_path):
    torch.save(torch.tensor([1 + 2j, 3 + 4j]).conj().imag, tmp_path / "x")
    assert tk.load(tmp_path / "x").tolist() == [-2, -4]
    x = tk.ones(2)
    tk.save([x, x.view(tk.uint8)[1:]], tmp_path / "x")
    floats, octets = torch.load(tmp_path / "x")
    octets.zero_()
    assert floats.tolist() == [0, 0]


@pytest.mark.filterwarnings("ignore")
def test_what_has_no_counterpart_is_named(tmp_path):
    for value, message in [
        (torch.nn.Linear(1, 1), r"torch\.nn\.modules\.linear\.Linear .*state_dict"),
        (torch.eye(2).to_sparse(), "to_dense"),
        (torch.ones(1, device="meta"), "no values"),
        ({"a": torch.ones(1).to(torch.float8_e5m2fnuz), "b": 1}, "float8_e5m2fnuz.*names="),
    ]:
        torch.save(value, tmp_path / "x")
        with pytest.raises(FileError, match=message):
            tk.load(tmp_path / "x", weights_only=False)
    assert tk.load(tmp_path / "x", names=["b"]) == {"b": 1}
    torch.jit.trace(torch.nn.Linear(1, 1), torch.ones(1)).save(tmp_path / "x")
    with pytest.raises(FileError, match="TorchScript"):
        tk.load(tmp_path / "x")

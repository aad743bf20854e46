"""`python -m tensorkit port`."""

import re

import pytest

from tensorkit.__main__ import main

# A comment gives what is to be reported for its line.
SOURCE = """\
import torch, numpy as np
import torch.nn.functional as F
import torch.onnx  # torch.onnx
from torch import nn, optim, sparse_coo_tensor as coo  # torch.sparse_coo_tensor
from torch.utils import data
from torch.optim.adam import Adam  # torch.optim.adam.Adam
from torch.nn import (
    Linear,
    LazyLinear,  # torch.nn.LazyLinear
)
from torch.linalg import *
from .torch import jit
th = torch
"torch.jit.script"
torch.backends.cudnn.benchmark = True  # torch.backends.cudnn.benchmark
torch.own_setting = np.fromfile, F.relu, nn.Module.forward, torch.float32.itemsize, jit.script
F.pdist(th.ones(2)), F.pdist  # torch.nn.functional.pdist
th.fx.Graph  # torch.fx.Graph
nn.DataParallel.forward  # torch.nn.DataParallel
ldl_factor(coo)  # torch.linalg.ldl_factor torch.sparse_coo_tensor
torch.Tensor.apply_  # torch.Tensor.apply_
torch.misspelt  # torch.misspelt

@torch.jit.script  # torch.jit.script
def f(x: torch.Tensor, y, F=F.pdist):  # torch.nn.functional.pdist
    optim = torch.optim.SGD([x])
    optim.step(), F.pdist, y.storage(), y.name, x.shape.index(1), x.tolist().index(1)
    z = torch.ones(2)
    z = (z + 1).sin()
    z[0].storage()  # torch.Tensor.storage
    (x.T
       .msort())  # torch.Tensor.msort
    y.resize_(2), y.own_()  # torch.Tensor.resize_
    return x.max(0).indices, torch.sort(x).indices

for data in data.DataLoader([]):
    data.size(), data.DistributedSampler  # torch.utils.data.DistributedSampler
"""
EXPECTED = [
    (number, name)
    for number, line in enumerate(SOURCE.splitlines(), 1)
    for name in line.partition("  # ")[2].split()
]


@pytest.fixture
def port(capsys):
    def run(*paths):
        status = main(["port", *map(str, paths)])
        return status, *capsys.readouterr()

    return run


def found_in(output):
    return [(int(line), name) for line, name in re.findall(r":(\d+): ([\w.]+)", output)]


@pytest.mark.parametrize(
    "content",
    [
        SOURCE.encode(),
        SOURCE.encode("utf-8-sig"),
        SOURCE.replace("\n", "\r\n").encode(),
        SOURCE.replace("\n", "\r").encode(),
        f"{SOURCE}pattern = '\\d'\ntotal = {' + '.join(['1'] * 400)}".encode(),
    ],
    ids=["plain", "bom", "crlf", "cr", "long"],
)
def test_names_and_their_lines(port, tmp_path, content):
    (tmp_path / "model.py").write_bytes(content)
    status, output, _ = port(tmp_path / "model.py")
    assert (status, found_in(output)) == (1, EXPECTED)


def test_replacements(port, tmp_path):
    file = tmp_path / "old.py"
    source = "# coding: latin-1\nimport tensorkit as torch\ntorch.range  # é\ntorch.jit.script"
    file.write_text(source, encoding="latin-1")
    assert port(file)[1].splitlines() == [
        f"{file}:3: torch.range: use `tk.arange`, which leaves out the end",
        f"{file}:4: torch.jit.script (works under `run`): call the Python code itself, or fuse it "
        "with `tk.compile`",
    ]


def test_folders(port, tmp_path):
    for name in ("a/b/deep.py", ".git/hook.py", "env/site.py", "env/pyvenv.cfg", "notes.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("import torch.fx")
    (tmp_path / "fine.py").write_text("import torch.nn\ntorch.nn.ReLU()(torch.ones(1))")
    assert port(tmp_path / "fine.py") == (0, "", "Checked 1 file: 0 names to replace.\n")
    status, output, _ = port(tmp_path, tmp_path / "a")
    assert status == 1 and output.count("\n") == 1
    assert output.startswith(f"{tmp_path / 'a/b/deep.py'}:1: torch.fx")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("old.py", b"import torch\nprint 1", "old.py:2: cannot be read: Missing parentheses"),
        ("wide.py", "import torch".encode("utf-16"), "wide.py:1: cannot be read"),
        ("book.ipynb", b"{}", "nbconvert"),
        ("absent.py", None, "absent.py: cannot be read: No such file"),
    ],
)
def test_an_unreadable_file_is_named_and_the_rest_are_read(port, tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_bytes(content)
    (tmp_path / "z.py").write_text("import torch.fx")
    status, output, errors = port(tmp_path / name, tmp_path / "z.py")
    assert status == 2 and message in errors and "torch.fx" in output

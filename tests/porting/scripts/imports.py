"""Every way to reach PyTorch's names, and the switches."""

import importlib
import io
import pickle
import sys
import warnings
from argparse import Namespace
from pathlib import Path

import einops
import numpy as np
import torch
import torch.backends.cudnn as cudnn
import torch.nn.functional as F
import torch.onnx
import torch.utils.data
from einops.layers.torch import Rearrange
from torch import nn
from torch.autograd import Variable
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.optim.adam import Adam
from torch.utils.data.dataloader import default_collate

import tensorkit as tk


def error_of(source):
    try:
        exec(source, globals().copy())
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "no error"


assert torch.Tensor is tk.Tensor and F.relu is tk.nn.functional.relu and Adam is tk.optim.Adam
assert torch.nn.functional is F is sys.modules["torch.nn.functional"]
assert importlib.import_module("torch.nn.modules.linear").Linear is nn.Linear
assert default_collate is torch.utils.data.default_collate and "Linear" in dir(nn)
assert (
    error_of("from torch import *; from torch.nn.init import *; zeros_(ones(int(1)))") == "no error"
)
assert "PyTorch has torch.fx, but" in error_of("import torch.fx")
assert "PyTorch has torch.nn.LazyLinear, but" in error_of("from torch.nn import LazyLinear")
assert "`tk.compile`" in error_of("torch.jit.load")
assert "use `tk.arange`" in error_of("torch.range")
assert error_of("import torch._core").startswith("ModuleNotFoundError")
assert "train in one process" in error_of("nn.parallel.DistributedDataParallel(1)")
assert torch.__version__ >= "2.4" and torch.__version__ >= (2, 0) and not hasattr(tk, "jit")

cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
model = torch.compile(torch.jit.script(nn.Linear(2, 1)), mode="max-autotune")
optimizer, scaler = Adam(model.parameters()), torch.amp.GradScaler(enabled=False)
before = model.bias.item()
with torch.autocast("cpu", enabled=False):
    scaler.scale(model(Variable(torch.ones(2))).sum()).backward()
scaler.step(optimizer)
assert model.bias.item() < before and torch.compile(fullgraph=True)(torch.neg)(torch.ones(1)) == -1

wrapped = nn.DataParallel(model, device_ids=[0])
assert list(wrapped.state_dict()) == ["module.weight", "module.bias"]
with sdpa_kernel([SDPBackend.MATH]):
    assert wrapped(torch.ones(2)) == model(torch.ones(2))

assert "cannot be enabled" in error_of("torch.autocast('cpu')")
assert "cannot be enabled" in error_of("torch.amp.GradScaler('cpu')")
with warnings.catch_warnings(action="error"):  # Without a GPU, PyTorch disables them and warns.
    assert "enabled" in error_of("torch.cuda.amp.GradScaler()")
    assert "enabled" in error_of("torch.cuda.amp.autocast()")

file = io.BytesIO()
torch.save([Namespace(lr=1, out=Path("runs")), np.ones(2)], file, pickle_protocol=4)
file.seek(0)
assert torch.load(file, map_location="cpu")[0].lr == pickle.loads(pickle.dumps(torch.ones(1)))

assert Rearrange("a b -> b a")(einops.repeat(torch.ones(2), "a -> a 3")).shape == (3, 2)
print("done")

"""PyTorch, JAX and matplotlib on our tensors, and our tensors on their memory."""

import numpy as np
import pytest
import torch
from torch import nn

import tensorkit as tk
from tensorkit._dispatch.op import REGISTRY
from tests.inputs import DTYPES
from tests.oracle.amendments import function_of
from tests.oracle.database import op_db
from tests.outcomes import array_of


@pytest.mark.parametrize("dtype", DTYPES)
def test_pytorch_shares_memory_both_ways(dtype):
    theirs = torch.zeros(2, 3, dtype=getattr(torch, dtype))
    ours = tk.from_dlpack(theirs.T)
    assert ours.dtype is getattr(tk, dtype)
    ours[1].fill_(1)
    assert array_of(theirs).tolist() == [[0, 1, 0]] * 2
    back = torch.from_dlpack(ours)
    assert (back.dtype, back.data_ptr(), back.stride()) == (theirs.dtype, theirs.data_ptr(), (1, 3))


def test_tensors_that_dlpack_alone_would_get_wrong():
    assert tk.from_dlpack(torch.tensor([1j]).conj()).tolist() == [-1j]
    assert tk.tensor(torch.tensor([1j]).conj().imag).tolist() == [-1]
    assert tk.as_tensor(torch.ones(1, requires_grad=True)).tolist() == [1]
    assert torch.from_dlpack(tk.from_numpy(np.arange(3)[::-1])).tolist() == [2, 1, 0]


@pytest.mark.parametrize("dtype", ["int32", "bfloat16", "float32"])
def test_jax(dtype):
    import jax.numpy as jnp

    theirs = jnp.arange(64).astype(dtype)
    ours = tk.from_dlpack(theirs)
    assert ours.tolist() == list(range(64)) and ours.dtype is getattr(tk, dtype)
    assert ours.numpy().ctypes.data == theirs.unsafe_buffer_pointer()
    with pytest.raises(RuntimeError, match="read-only"):
        ours.zero_()
    assert jnp.from_dlpack(ours + 1).tolist() == list(range(1, 65))
    with pytest.raises(TypeError):
        ours + theirs


@pytest.mark.parametrize("take", [torch.from_dlpack, torch.as_tensor, torch.asarray])
def test_pytorch_cannot_write_to_a_read_only_tensor(take):
    array = np.ones(2)
    array.flags.writeable = False
    assert take(tk.from_numpy(array)).add_(1).tolist() == [2, 2]
    assert array.tolist() == [1, 1]


def test_a_read_only_memory_map_goes_to_pytorch_and_jax(tmp_path):
    import jax.numpy as jnp

    np.save(path := tmp_path / "ones.npy", np.ones(2, np.float32))
    x = tk.from_numpy(np.load(path, mmap_mode="r"))
    assert jnp.from_dlpack(x).tolist() == [1, 1]
    assert torch.from_dlpack(x).add_(1).tolist() == [2, 2]
    assert torch.from_dlpack(x, copy=False).data_ptr() == x.numpy().ctypes.data
    assert x.tolist() == [1, 1]


def test_matplotlib():
    from matplotlib.figure import Figure

    x = tk.linspace(0, 1, 6)
    axes = Figure().subplots()
    assert axes.plot(x, x * 2)[0].get_xydata()[-1].tolist() == [1, 2]
    assert axes.hist(x, bins=2)[0].tolist() == [3, 3]
    assert axes.imshow(x.reshape(2, 3)).get_array().shape == (2, 3)
    assert len(axes.scatter(x, x, c=x).get_offsets()) == len(axes.bar(tk.arange(6), x)) == 6
    axes.figure.canvas.draw()


def ordinary_function(x):
    weight = torch.linspace(-1, 1, 12).reshape(4, 3)
    hidden = torch.relu(x @ weight + torch.ones(3)).to(torch.float64)
    hidden += torch.arange(3)
    mixed = torch.cat([weight[:2] * hidden[:2], torch.zeros_like(hidden)], dim=0)
    mixed = mixed.masked_fill(torch.tensor([True, False, False]), 0)[torch.tensor([1, 0])]
    values, _ = torch.max(2 / (1 + mixed.abs()) - weight[0], dim=1)
    return torch.linalg.vector_norm(torch.einsum("i,j->ij", values, values), dim=0).sum(
        dtype=torch.float32
    )


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(4), nn.Linear(4, 12)

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).chunk(3, dim=-1)
        return x + nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)


class MaskedAttention(nn.MultiheadAttention):
    def __init__(self):
        super().__init__(4, 2)

    def forward(self, x):
        mask = nn.Transformer.generate_square_subsequent_mask(len(x), device=x.device)
        return super().forward(x, x, x, attn_mask=mask)[0]


def on_the_inputs_device(x):
    return x * torch.arange(4, device=x.device) + torch.ones(4).to(x.device)


MODELS = {
    "function": (lambda: ordinary_function, (5, 4)),
    "perceptron": (
        lambda: nn.Sequential(
            *(nn.Linear(4, 8), nn.GELU(), nn.Dropout(), nn.SiLU(), nn.LeakyReLU(), nn.PReLU()),
            *(nn.RMSNorm(8), nn.Tanh(), nn.ELU(), nn.Softplus(), nn.Linear(8, 3), nn.Softmax(-1)),
        ),
        (5, 4),
    ),
    "convolutions": (
        lambda: nn.Sequential(
            *(nn.Conv2d(3, 4, 3, padding=1, padding_mode="reflect"), nn.BatchNorm2d(4)),
            *(nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.ConvTranspose2d(4, 2, 2), nn.AvgPool2d(2)),
            *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.LogSoftmax(1)),
        ),
        (2, 3, 8, 8),
    ),
    "attention": (Attention, (2, 5, 4)),
    "transformer": (lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), (2, 5, 4)),
    "masked attention": (MaskedAttention, (5, 2, 4)),
    "written in Python": (lambda: nn.Sequential(nn.Softsign(), nn.Tanhshrink()), (2, 4)),
    "our device": (lambda: on_the_inputs_device, (2, 4)),
    "other spellings": (lambda: lambda x: torch.sum(x, axis=0, keepdims=True), (2, 4)),
    "bits": (lambda: lambda x: x.view(torch.int32), (2, 4)),
    "embedding": (lambda: nn.Sequential(nn.Embedding(5, 3), nn.Conv1d(4, 2, 2)), (2, 4)),
}


@pytest.mark.parametrize("name", MODELS)
def test_unmodified_pytorch_code_runs(name):
    torch.manual_seed(0)
    make, shape = MODELS[name]
    model = make()
    if isinstance(model, nn.Module):
        model.eval()
    x = torch.randint(5, shape) if name == "embedding" else torch.randn(shape)
    ours = model(tk.tensor(x))
    assert isinstance(ours, tk.Tensor)
    torch.testing.assert_close(torch.from_dlpack(ours), model(x).detach())


def test_an_unsupported_call_names_itself():
    with pytest.raises(NotImplementedError, match=r"^torch\.special\.airy_ai has no counterpart"):
        torch.special.airy_ai(tk.ones(1))
    with pytest.raises(NotImplementedError, match=r"^torch\.nn\.functional\.rrelu has no"):
        nn.RReLU()(tk.ones(2, 2))


def test_aliases_in_other_modules():
    for info in (info for info in op_db if info.name in REGISTRY):
        for alias in (a for a in info.aliases if a.name.startswith(("special.", "linalg."))):
            sample = next(iter(info.sample_inputs("cpu", torch.float64)))
            args = (tk.tensor(sample.input), *sample.args)
            if info.name == "polygamma":
                args = args[::-1]
            ours = alias.op(*args, **sample.kwargs)
            assert repr(ours) == repr(function_of(tk, info.name)(*args, **sample.kwargs))

"""With its real threshold, `tk.compile` goes on fusing only where that pays."""

import pytest

import tensorkit as tk
from benchmarks.chains import chains_in
from tensorkit._compile import deferring
from tensorkit._core.flags import DEFERRED, state
from tensorkit.nn import functional as F
from tests.conftest import REAL_LEAST_BYTES

_CHAINS = chains_in(tk)


@pytest.mark.parametrize(
    ("function", "rows", "tracks", "fuses"),
    [
        (_CHAINS["tanh_gelu"], 4, False, False),
        (_CHAINS["tanh_gelu"], 1024, False, False),
        (_CHAINS["softmax"], 4096, False, True),
        (_CHAINS["softmax"], 4096, True, False),
        # Eager's own kernels store none of these intermediates.
        (lambda x: F.smooth_l1_loss(x, x), 4096, False, False),
        (lambda x: F.layer_norm(x * 2, (1024,)), 2048, False, False),
    ],
)
def test_later_calls_fuse_only_if_the_first_gained(
    function, rows, tracks, fuses, loops, monkeypatch
):
    monkeypatch.setattr(deferring, "LEAST_BYTES", REAL_LEAST_BYTES)
    x, modes = tk.ones(rows, 1024, requires_grad=tracks), []
    compiled = tk.compile(lambda x: (modes.append(state.mode), function(x))[1])
    compiled(x)
    assert tk.allclose(compiled(x), function(x))
    assert modes == [DEFERRED, DEFERRED * fuses]

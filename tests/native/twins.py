"""Compares a call that reaches native kernels with the same call on NumPy's."""

from contextlib import contextmanager

import numpy as np

import tensorkit as tk
from tensorkit._backends import generated
from tensorkit._backends.cpu import native

SPECIAL = (np.nan, np.inf, -np.inf, 0.0, -0.0)


def random_tensor(rng, shape, dtype="float32", specials=0):
    """In a random layout: by rows, with its dimensions in another order, or with gaps."""
    order = rng.permutation(len(shape)) if rng.random() < 0.4 else np.arange(len(shape))
    step = 2 if rng.random() < 0.2 else 1
    values = rng.standard_normal([*[shape[axis] for axis in order], step]).astype(dtype)[..., 0]
    values = values.transpose(np.argsort(order))
    for _ in range(specials if values.size else 0):
        values[tuple(rng.integers(shape))] = rng.choice(SPECIAL)
    return tk.from_numpy(values)


@contextmanager
def _switched(module, name, value):
    before = getattr(module, name)
    setattr(module, name, value)
    tk._dispatch.plans.cache.clear()
    try:
        yield
    finally:
        setattr(module, name, before)
        tk._dispatch.plans.cache.clear()


def _outcome(function, tensors, order):
    inputs = [x.detach().requires_grad_(order > 0 and x.is_floating_point()) for x in tensors]
    result, tracked = function(*inputs), [x for x in inputs if x.requires_grad]
    found, last = [result], [result]
    for left in range(order, 0, -1):
        waves = [tk.arange(x.numel(), dtype=x.dtype).view(x.shape).cos() for x in last]
        loss = sum([(x * wave).sum() for x, wave in zip(last, waves, strict=True)])
        if not loss.requires_grad:
            break
        last = tk.autograd.grad(loss, tracked, create_graph=left > 1, materialize_grads=True)
        found += last
    return [x.detach().numpy() for x in found]


def compare(function, *tensors, order=1, ulps=64):
    """The result and its gradients agree, and the native ones are the same on any threads.

    The tolerance is `ulps` of the largest finite value.
    """
    calls, real, threads = [], native.team_for, tk.get_num_threads()
    with _switched(generated, "is_enabled", False):
        expected = _outcome(function, tensors, order)

    def counted(shares):
        calls.append(shares)
        return real(1 << 20)

    try:
        with _switched(native, "team_for", counted):
            tk.set_num_threads(1)
            alone = _outcome(function, tensors, order)
            tk.set_num_threads(3)
            shared = _outcome(function, tensors, order)
    finally:
        tk.set_num_threads(threads)
    assert calls, "no native kernel ran"
    for found, again, wanted in zip(alone, shared, expected, strict=True):
        np.testing.assert_array_equal(found, again, strict=True)
        if wanted.dtype.kind != "f" or not ulps:
            np.testing.assert_array_equal(found, wanted, strict=True)
            continue
        size = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        tolerance = ulps * np.finfo(wanted.dtype).eps * size
        np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance, strict=True)

"""Turns each sample into a smooth function of its tensors, for the checks of derivatives."""

import zlib
from functools import cache

import numpy as np

import tensorkit as tk
from tests.calls import FIXED_TENSORS, calls_of
from tests.factors import determined
from tests.inputs import SHAPES, Case, Scope
from tests.outcomes import name_of

STEP = 1e-6


@cache
def _uniform(name, shape, is_complex, low, high):
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    values = rng.uniform(low, high, shape)
    return values + 1j * rng.uniform(low, high, shape) if is_complex else values


def noise(name, shape, dtype, low=0.15, high=0.85):
    """Repeatable values with no ties or zeros, within the domain of most ops."""
    return tk.from_numpy(np.array(_uniform(name, tuple(shape), dtype.is_complex, low, high))).to(
        dtype
    )


def is_inexact(value):
    return isinstance(value, tk.Tensor) and isinstance(value.dtype, tk.Inexact)


def inner(a, b):
    """The real inner product."""
    return (a.conj() * b).sum().real


class Function:
    """A call, as a function from the tensors that it names to a tuple of tensors."""

    def __init__(self, call, dtype, shift=0.0):
        self.call, self.case = call, Case(dtype, dtype)
        code = compile(call.source, "<sample>", "exec")
        self.names = [
            name for name in SHAPES if name in code.co_names and name not in FIXED_TENSORS
        ]
        self.point = tuple(noise(n, SHAPES[n], getattr(tk, dtype)) + shift for n in self.names)

    def __str__(self):
        return f"{self.call.source} [{self.case.first}]"

    def __call__(self, *tensors):
        dtype = name_of(tensors[0].dtype) if tensors else self.case.first
        scope = Scope(tk, Case(dtype, dtype), str(tensors[0].device) if tensors else "cpu")
        # Copies can be written to. The operands are returned too if the call wrote to them.
        scope.update({name: x.clone() for name, x in zip(self.names, tensors, strict=True)})
        result = scope.run(self.call.source)
        if result is None:
            result = tuple(scope[name] for name in self.names)
        results = result if isinstance(result, tuple | list) else (result,)
        results = determined(self.call.entry.op.path, results)
        return tuple(item for item in results if isinstance(item, tk.Tensor))

    def loss(self, *tensors):
        """The results as one scalar, by uneven weights."""
        results = enumerate(filter(is_inexact, self(*tensors)))
        return sum(
            inner(noise(f"weight {i}", r.shape, r.dtype, -1, 2).to(r.device), r) for i, r in results
        )

    def direction(self, name):
        return tuple(
            noise(f"{name} {i}", x.shape, x.dtype, -1, 1) for i, x in enumerate(self.point)
        )

    def difference(self, function, direction):
        """The central difference of a function of the tensors."""
        ahead, behind = (
            function(*[x + sign * STEP * v for x, v in zip(self.point, direction, strict=True)])
            for sign in (1, -1)
        )
        return (ahead - behind) / (2 * STEP)


def _is_finite(function):
    return all(result.isfinite().all() for result in function(*function.point))


@cache
def functions_of(path):
    return list(_functions_of(path))


def _functions_of(path):
    """The plainest and the in-place form of each sample, real and complex, wherever they run."""
    seen = set()
    for call in calls_of(path):
        if (call.sample, call.entry.in_place) in seen:
            continue
        seen.add((call.sample, call.entry.in_place))
        for dtype in ("float64", "complex128"):
            try:
                tries = (Function(call, dtype, shift) for shift in (0, 1.5))
                function = next(filter(_is_finite, tries), None)
            except tk.TensorkitError:
                continue
            if function and function.names and function(*function.point):
                yield function

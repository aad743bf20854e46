"""The three promotion modes."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest

import tensorkit as tk
from tests import answers
from tests.edge_cases import ZERO_DIM_PROMOTION
from tests.inputs import DTYPES, Case
from tests.outcomes import Findings, name_of, outcome
from tests.programs import run_program


def _pairs():
    recorded = answers.load("promote_types")
    for a, b in product(DTYPES, DTYPES):
        promoted = recorded[answers.key_of("first, second", Case(a, b))]
        yield tk.ones(2, dtype=getattr(tk, a)), tk.ones((), dtype=getattr(tk, b)), promoted


def test_standard_mode_ignores_rank():
    for row, point, promoted in _pairs():
        dtypes = {(row + point).dtype, (point + row).dtype, tk.result_type(row, point)}
        assert set(map(name_of, dtypes)) == {promoted}


def test_torch_mode_has_pytorchs_rule_for_0_dim_tensors():
    for row, point, _ in _pairs():
        row * point  # Fills the table for small tensors, which must not serve other modes.
    findings = Findings()
    with tk.promotion("torch"):
        for source, expected in answers.load(ZERO_DIM_PROMOTION).items():
            findings.compare(source, outcome(run_program, tk, source), expected)
    findings.check()
    test_standard_mode_ignores_rank()


def test_strict_mode_refuses_every_mixture():
    for row, point, _ in _pairs():
        row * point
        with tk.promotion("strict"):
            assert (row * 1j).is_complex()  # Scalars still lift.
            if row.dtype is point.dtype:
                assert (row * point).dtype is row.dtype
                continue
            for call in (tk.mul, tk.eq, tk.logical_and, tk.result_type, tk.Tensor.mul_):
                with pytest.raises(RuntimeError, match=r"cannot mix \w+ and \w+ under strict"):
                    call(row, point)


def _mixed():
    return (tk.ones(1) + tk.ones((), dtype=tk.float64)).dtype


def test_modes_nest_and_end_on_errors():
    with tk.promotion("torch"):
        with pytest.raises(RuntimeError), tk.promotion("strict"):
            _mixed()
        assert _mixed() is tk.float32
        with tk.promotion("standard"):
            assert _mixed() is tk.float64
    assert _mixed() is tk.float64


def test_a_mode_belongs_to_its_thread():
    with ThreadPoolExecutor(1) as other:
        other.submit(int).result()
        with tk.promotion("strict"):
            assert other.submit(_mixed).result() is tk.float64


def test_a_mode_belongs_to_its_task():
    async def under(mode):
        with tk.promotion(mode):
            await asyncio.sleep(0)
            return _mixed()

    async def both():
        return await asyncio.gather(under("torch"), under("standard"))

    assert asyncio.run(both()) == [tk.float32, tk.float64]


def test_an_unknown_mode():
    with pytest.raises(ValueError, match=r"^promotion needs one of"):
        tk.promotion("numpy")


def test_a_mode_can_be_entered_again():
    strict = tk.promotion("strict")
    for _ in range(2):
        with strict, strict, pytest.raises(tk.TensorkitError):
            tk.ones(1) + tk.arange(1)
        assert (tk.ones(1) + tk.arange(1)).dtype is tk.float32


def test_strict_promotion_does_not_refuse_our_own_derivatives():
    x = tk.tensor([1.0, 3.0, 3.0], requires_grad=True)
    with tk.promotion("strict"):
        x.amax().backward()
        with pytest.raises(RuntimeError, match="strict"):
            x + x.double()
    assert x.grad.tolist() == [0, 0.5, 0.5]


@pytest.mark.parametrize("dtype", [tk.int8, tk.float16])
def test_strict_promotion_does_not_refuse_a_scattered_mean(dtype):
    x = tk.tensor([2, 7], dtype=dtype)
    with tk.promotion("strict"):
        assert x.scatter_reduce(0, tk.tensor([0, 0]), x * 2, "mean", include_self=False)[0] == 9

"""Special functions keep their digits in the tails, and so do their derivatives."""

import math

import pytest

import tensorkit as tk
from tensorkit._api.forms import SPELLINGS

# A function and a point, and there its value and two derivatives, from mpmath.
TAILS = [
    ("erfcx", -5, 144009798674.7, -1440097986748, 1.468899946483e13),
    ("erfcx", 11.5, 0.04887654689598, -0.00421858848792, 0.0007255585697996),
    ("erfcx", 12.5, 0.04499209900103, -0.003576692069815, 0.000566896256692),
    ("erfcx", 1000000.0, 5.641895835475e-07, -5.641895835469e-13, 1.128379167092e-18),
    ("ndtr", -10, 7.619853024161e-24, 7.694598626706e-23, 7.694598626706e-22),
    ("log_ndtr", -1000000.0, -500000000014.7, 1000000.000001, -0.999999999999),
    ("log_ndtr", -30, -454.3212439563, 30.03325966743, -0.9988962284881),
    ("log_ndtr", 10, -7.619853024161e-24, 7.694598626706e-23, -7.694598626706e-22),
    ("ndtri", 2.0**-80, -10.21756993531, 1.172161037638e23, -1.403854769583e47),
    ("i0e", -1000000.0, 0.0003989423302692, 1.994712150025e-10, 2.992068973055e-16),
    ("i0e", 39, 0.06408967575058, -0.0008270703500962, 3.202261300045e-05),
    ("i0e", 41, 0.06249694375682, -0.0007669230573007, 2.823585363759e-05),
    ("i1e", -1000000.0, -0.000398942130798, -1.994709157956e-10, -2.992061492881e-16),
    ("i1e", 2.0**-30, 4.656612868741e-10, 0.4999999990687, -0.9999999982538),
    ("i1e", 39, 0.06326260540049, -0.0007950477370958, 2.995599787873e-05),
    ("i1e", 41, 0.06173002069952, -0.0007386872036631, 2.650310891428e-05),
    ("i1", 2.0**-30, 4.656612873077e-10, 0.5, 3.492459654808e-10),
    ("i1", 90, 5.110606815257e37, 5.082453825339e37, 5.054766045199e37),
    ("bessel_j0", 6, 0.150645257251, 0.2766838581276, -0.1967592336056),
    ("bessel_j0", 1000, 0.02478668615242, -0.00472831190709, -0.02478195784051),
    ("bessel_j1", 2.0**-30, 4.656612873077e-10, 0.5, -3.492459654808e-10),
    ("bessel_j1", 1000, 0.00472831190709, 0.02478195784051, -0.004753089136618),
]


@pytest.mark.parametrize(("dtype", "tolerance"), [(tk.float64, 1e-10), (tk.float32, 2e-5)])
@pytest.mark.parametrize("row", TAILS, ids=lambda row: f"{row[0]}({row[1]:g})")
def test_tails(row, dtype, tolerance):
    name, point, value, slope, curvature = row
    function, x = getattr(tk.special, name), tk.tensor(point, dtype=dtype)
    forward = tk.func.jvp(function, (x,), (tk.ones_like(x),))[1]
    found = [y.item() for y in (function(x), tk.func.grad(function)(x), forward)]
    assert found == pytest.approx([value, slope, slope], tolerance, 0)
    if dtype is tk.float64:
        assert tk.func.hessian(function)(x).item() == pytest.approx(curvature, 1e-8, 0)


def test_derivatives_at_the_ends():
    def slopes(function, *points):
        return tk.vmap(tk.func.grad(function))(tk.tensor(points)).tolist()

    special, inf = tk.special, math.inf
    assert slopes(special.i1, 0.0, 200.0, -200.0) == [0.5, inf, inf]
    assert slopes(special.i1e, 0.0, inf, -inf) == [0.5, 0, 0]
    assert slopes(special.i0e, 0.0, inf, -inf) == [0, 0, 0]
    assert slopes(special.bessel_j1, 0.0) == [0.5]
    assert slopes(special.erfcx, inf, -inf) == [0, -inf]
    assert slopes(special.log_ndtr, inf, -inf) == [0, inf]
    assert slopes(tk.func.grad(special.log_ndtr), 50.0) == [0]


def test_zeta_by_its_offset():
    offsets = tk.tensor([0.5, 30.0], dtype=tk.float64, requires_grad=True)
    assert tk.autograd.gradcheck(lambda q: tk.special.zeta(2.5, q), (offsets,))


@pytest.mark.parametrize(("path", "name"), SPELLINGS.items())
def test_another_spelling_is_the_same_function(path, name):
    module, spelling = path.split(".")
    assert getattr(getattr(tk, module), spelling) is getattr(tk, name)

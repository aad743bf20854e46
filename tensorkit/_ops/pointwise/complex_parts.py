"""Building complex numbers and taking them apart."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorkit._backends.arrays import WIDENED, is_complex, storage_of
from tensorkit._backends.layout import view_dtype
from tensorkit._backends.mirrors import Mirrors
from tensorkit._backends.placement import check_shape, working_on
from tensorkit._backends.routines import from_parts
from tensorkit._codegen import expressions as e
from tensorkit._core.exclusive import exclusively
from tensorkit._core.flags import abandon_tape
from tensorkit._core.record import history_of, mirror_of, note_view, observers_of
from tensorkit._core.tensor import Tensor, wrap
from tensorkit._dispatch.annotations import (
    Array,
    Operand,
    Out,
    Result,
)
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.pointwise import pointwise
from tensorkit._dispatch.kinds.structural import View, view_op
from tensorkit._dispatch.op import Arguments, Form, Public, shape_rule
from tensorkit._dispatch.overrides import overridable
from tensorkit._dispatch.writes import Destination
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rule import COMMON, Rule
from tensorkit._dtypes.rules import (
    ANY,
)
from tensorkit._dtypes.terms import COMPLEX_TO_REAL, FLOAT_PROMOTED, PROMOTED
from tensorkit._errors import OpError
from tensorkit._shapes.checks import like_input
from tensorkit._shapes.rules import views as view_shapes

_FROM_PARTS = Rule(
    PROMOTED(COMMON, d.complex32), compute=COMMON, each=(d.Float16, d.Float32, d.Float64), same=True
)
_HALF_PARTS = np.dtype([("real", np.float16), ("imag", np.float16)])


def _part(array: Array, part: str) -> Array:
    if array.itemsize == 4:  # ml_dtypes gets `.real` and `.imag` of complex32 wrong.
        return array.view(_HALF_PARTS)[part]
    return getattr(array, part)


@shape_rule(like_input)
@view_op(Public(Form.FUNCTION | Form.PROPERTY), Rule(COMPLEX_TO_REAL(COMMON)))
def real(input: Array) -> Array:
    """A view of the real parts. A real tensor is returned as it is.

    >>> tk.tensor([1 + 2j, 3j]).real
    tensor([1., 0.], dtype=float32)
    """
    return _part(input, "real") if is_complex(input) else input


real.derivative(input=lambda grad: grad).batching(lambda input: real(input))


@shape_rule(like_input)
@view_op(
    Public(Form.FUNCTION | Form.PROPERTY),
    Rule(COMPLEX_TO_REAL(COMMON), common=d.Complex, cure="use zeros_like for a real tensor"),
)
def imag(input: Array) -> Array:
    """A view of the imaginary parts.

    >>> tk.tensor([1 + 2j, 3j]).imag
    tensor([2., 3.], dtype=float32)
    """
    return _part(input, "imag")


imag.derivative(input=lambda grad: grad.to(WIDENED.get(grad.dtype, grad.dtype)) * 1j).batching(
    lambda input: imag(input)
)


@shape_rule(view_shapes.view_as_real)
@view_op(Public(Form.FUNCTION), Rule(COMPLEX_TO_REAL(COMMON), common=d.Complex))
def view_as_real(input: Array) -> Array:
    """A view with a new last dimension that holds each real part and imaginary part.

    >>> tk.view_as_real(tk.tensor([1 + 2j, 3j]))
    tensor([[1., 2.],
            [0., 3.]], dtype=float32)
    """
    check_shape((*input.shape, 1), input.itemsize)
    return view_dtype(input[..., None], np.dtype(f"f{input.itemsize // 2}"))


@shape_rule(view_shapes.view_as_complex)
@view_op(Public(Form.FUNCTION), _FROM_PARTS._replace(same=False))
def view_as_complex(input: Array) -> Array:
    """A view of pairs of real and imaginary parts as complex numbers.

    :param input: A tensor whose last dimension has length 2 and stride 1.

    >>> tk.view_as_complex(tk.tensor([[1.0, 2.0], [0.0, 3.0]]))
    tensor([1.+2.j, 0.+3.j], dtype=complex64)
    """
    if input.shape[-1:] != (2,):
        raise OpError(f"needs a last dimension of length 2, got shape {input.shape}")
    whole = {2: d.complex32, 4: d.complex64, 8: d.complex128}[input.itemsize]
    return view_dtype(input, storage_of(whole))[..., 0]


view_as_real.derivative(
    input=lambda grad: view_as_complex(grad.new_empty(grad.shape).copy_(grad))
).batching(lambda input: view_as_real(input))
view_as_complex.derivative(input=lambda grad: view_as_real(grad)).batching(
    lambda input, example: view_as_complex(input)
)
view_as_complex.tangent(input=lambda tangent: complex(*tangent.unbind(-1)))


@pointwise(
    Rule(COMPLEX_TO_REAL(FLOAT_PROMOTED(COMMON)), compute=FLOAT_PROMOTED(COMMON)),
    Public(Form.WITH_OUT),
)
def angle(input: Array) -> Array:
    r"""The angle of each element in the complex plane, in radians.

    .. math:: y = \arg x

    >>> tk.angle(tk.tensor([1j, -1, 1 + 1j]))
    tensor([1.5708, 3.1416, 0.7854], dtype=float32)
    """
    if is_complex(input):
        return np.arctan2(input.imag, input.real)
    return np.where(np.isnan(input), input, (input < 0) * input.dtype.type(math.pi))


def _angle_gradient(grad: Operand, input: Operand) -> Operand:
    if not input.dtype.is_complex:
        return grad.new_zeros(grad.shape)
    turned: Operand = grad * input * 1j / input.abs().square().masked_fill(input == 0, 1)
    return turned.where(input != 0, 0)


angle.derivative(
    input=_angle_gradient,
)
angle.expression(
    lambda input: e.where(e.is_nan(input), input, e.cast(input < 0, input.dtype) * math.pi)
)


@pointwise(ANY, Public(Form.EXACT_TARGET))
def _conjugate(input: Array, *, out: Out = None) -> Array:
    return np.conjugate(input, out=out) if is_complex(input) else input.copy()


_conjugate.derivative(input=lambda grad: grad.conj())
_conjugate.linear()


@shape_rule(like_input)
@composite(ANY, Public(Form.EVERY | Form.EXACT_TARGET))
def conj_physical(input: Operand, *, out: Destination | None = None) -> Tensor[Result]:
    r"""The complex conjugate of each element. A real tensor is returned as it is.

    .. math:: y = \bar{x}

    >>> tk.conj_physical(tk.tensor([1 + 2j]))
    tensor([1.-2.j], dtype=complex64)
    """
    return _conjugate(input, out=out) if input.dtype.is_complex or out else input


class _Conjugates(Mirrors):
    """Observes the memory that they mirror."""

    def before_change(self, tensor: Tensor[Any]) -> None:
        pass

    def after_write(self, tensor: Tensor[Any]) -> None:
        exclusively(self.spread, tensor._data, mirror_of(tensor))


def _mirrors_of(tensor: Tensor[Any]) -> Mirrors:
    observers = observers_of(tensor)
    found = next((each for each in observers if isinstance(each, _Conjugates)), None)
    if found is None:
        observers.append(found := _Conjugates())
    return found


class _ConjugatedView(View):
    """A view to the graph and to writes, though a `Mirror` holds its elements."""

    def execute(self, arguments: Arguments, destination: Destination | None) -> Tensor[Any]:
        abandon_tape()
        source: Tensor[Any] = arguments["input"]
        array, earlier, mirror = source._data, mirror_of(source), None
        with working_on(source.device):
            if not array.size:
                array = array[...]
            elif earlier is None:
                mirror = exclusively(_mirrors_of, source).add(array)
                array = mirror.image()
            elif (array := earlier.original(array)) is None:
                raise OpError("cannot pair up parts of two conjugated elements; clone() it first")
        view = wrap(array)
        note_view(view, source)
        history_of(view).mirror = mirror
        return view


_conjugated_view = _ConjugatedView(_conjugate.declaration, ANY, Public(Form.PLAIN))


@overridable
def conj_complex(input: Operand) -> Tensor[Any]:
    return _conjugated_view(input)


@shape_rule(like_input)
@composite(ANY)
def conj(input: Operand) -> Tensor[Result]:
    r"""A view of the complex conjugates. A real tensor is returned as it is.

    .. math:: y = \bar{x}

    .. note:: A write to either tensor shows in both, but the view takes memory of its own, which
        NumPy cannot write to. :func:`conj_physical` gives a copy.

    >>> tk.conj(tk.tensor([1 + 2j]))
    tensor([1.-2.j], dtype=complex64)
    """
    return conj_complex(input) if input.dtype.is_complex else conj_physical(input)


_conjugated_view.derivative(input=lambda grad: grad.conj()).batching(lambda input: conj(input))


@pointwise(_FROM_PARTS, Public(Form.FUNCTION | Form.OUT | Form.EXACT_TARGET))
def complex(real: Array, imag: Array, *, out: Out = None) -> Array:
    r"""Complex numbers from their real and imaginary parts.

    .. math:: y = \text{real} + i \cdot \text{imag}

    :param real: The real parts.
    :param imag: The imaginary parts, of the same dtype.

    >>> tk.complex(tk.tensor([1.0, 3.0]), tk.tensor([2.0, 4.0]))
    tensor([1.+2.j, 3.+4.j], dtype=complex64)
    """
    return from_parts(real, imag, out)


complex.derivative(
    real=lambda grad: grad.real,
    imag=lambda grad: grad.imag,
)
complex.linear()


@pointwise(_FROM_PARTS, Public(Form.FUNCTION | Form.OUT | Form.EXACT_TARGET))
def polar(abs: Array, angle: Array) -> Array:
    r"""Complex numbers from their sizes and angles.

    .. math:: y = \text{abs} \cdot e^{i \cdot \text{angle}}

    :param abs: The distances from zero.
    :param angle: The angles in radians, of the same dtype.

    >>> tk.polar(tk.tensor([1.0, 2.0]), tk.tensor([0.0, 0.5]))
    tensor([1.0000+0.0000j, 1.7552+0.9589j], dtype=complex64)
    """
    return from_parts(abs * np.cos(angle), abs * np.sin(angle))


polar.derivative(
    abs=lambda grad, angle: grad.real * angle.cos() + grad.imag * angle.sin(),
    angle=lambda grad, result: (grad.conj() * result * 1j).real,
)

"""Typed tensors: the dtype that the checker shows is the dtype that runs, and it is PyTorch's."""

from importlib import import_module as _import_module
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi
from typing import TYPE_CHECKING

from tensorkit import autograd as autograd
from tensorkit import cuda as cuda
from tensorkit import fft as fft
from tensorkit import func as func
from tensorkit import linalg as linalg
from tensorkit import nested as nested
from tensorkit import random as random
from tensorkit import special as special
from tensorkit import static as static
from tensorkit._api.functions import *  # noqa: F403  # The ops, which the registry lists.
from tensorkit._api.legacy import BFloat16Tensor as BFloat16Tensor
from tensorkit._api.legacy import BoolTensor as BoolTensor
from tensorkit._api.legacy import ByteTensor as ByteTensor
from tensorkit._api.legacy import CharTensor as CharTensor
from tensorkit._api.legacy import DoubleTensor as DoubleTensor
from tensorkit._api.legacy import FloatTensor as FloatTensor
from tensorkit._api.legacy import HalfTensor as HalfTensor
from tensorkit._api.legacy import IntTensor as IntTensor
from tensorkit._api.legacy import LongTensor as LongTensor
from tensorkit._api.legacy import ShortTensor as ShortTensor
from tensorkit._autograd.modes import enable_grad as enable_grad
from tensorkit._autograd.modes import inference_mode as inference_mode
from tensorkit._autograd.modes import is_grad_enabled as is_grad_enabled
from tensorkit._autograd.modes import no_grad as no_grad
from tensorkit._autograd.modes import set_grad_enabled as set_grad_enabled
from tensorkit._backends.caches import clear_caches as clear_caches
from tensorkit._backends.cpu.threads import get_num_threads as get_num_threads
from tensorkit._backends.cpu.threads import set_num_threads as set_num_threads
from tensorkit._backends.devices import device as device
from tensorkit._backends.devices import get_default_device as get_default_device
from tensorkit._backends.devices import set_default_device as set_default_device
from tensorkit._checked.decorator import checked as checked
from tensorkit._compile.function import compile as compile
from tensorkit._core.layouts import channels_last as channels_last
from tensorkit._core.layouts import channels_last_3d as channels_last_3d
from tensorkit._core.layouts import contiguous_format as contiguous_format
from tensorkit._core.layouts import jagged as jagged
from tensorkit._core.layouts import preserve_format as preserve_format
from tensorkit._core.layouts import strided as strided
from tensorkit._core.methods import TensorOf as TensorOf
from tensorkit._core.printing import set_printoptions as set_printoptions
from tensorkit._core.promotion import get_promotion as get_promotion
from tensorkit._core.promotion import promotion as promotion
from tensorkit._core.size import Size as Size
from tensorkit._core.tensor import Tensor as Tensor
from tensorkit._dask.collection import from_dask as from_dask
from tensorkit._dispatch.generator import Generator as Generator
from tensorkit._dispatch.generator import get_rng_state as get_rng_state
from tensorkit._dispatch.generator import initial_seed as initial_seed
from tensorkit._dispatch.generator import manual_seed as manual_seed
from tensorkit._dispatch.generator import seed as seed
from tensorkit._dispatch.generator import set_rng_state as set_rng_state
from tensorkit._dtypes import classes as _classes
from tensorkit._dtypes.classes import AnyDType as AnyDType
from tensorkit._dtypes.classes import BFloat16 as BFloat16
from tensorkit._dtypes.classes import Bool as Bool
from tensorkit._dtypes.classes import Complex as Complex
from tensorkit._dtypes.classes import Complex32 as Complex32
from tensorkit._dtypes.classes import Complex64 as Complex64
from tensorkit._dtypes.classes import Complex128 as Complex128
from tensorkit._dtypes.classes import DType as DType
from tensorkit._dtypes.classes import Exact as Exact
from tensorkit._dtypes.classes import Float8 as Float8
from tensorkit._dtypes.classes import Float8E4M3FN as Float8E4M3FN
from tensorkit._dtypes.classes import Float8E5M2 as Float8E5M2
from tensorkit._dtypes.classes import Float16 as Float16
from tensorkit._dtypes.classes import Float32 as Float32
from tensorkit._dtypes.classes import Float64 as Float64
from tensorkit._dtypes.classes import Floating as Floating
from tensorkit._dtypes.classes import Inexact as Inexact
from tensorkit._dtypes.classes import Int8 as Int8
from tensorkit._dtypes.classes import Int16 as Int16
from tensorkit._dtypes.classes import Int32 as Int32
from tensorkit._dtypes.classes import Int64 as Int64
from tensorkit._dtypes.classes import Integer as Integer
from tensorkit._dtypes.classes import StorageDType as StorageDType
from tensorkit._dtypes.classes import UInt8 as UInt8
from tensorkit._dtypes.classes import UInt16 as UInt16
from tensorkit._dtypes.classes import UInt32 as UInt32
from tensorkit._dtypes.classes import UInt64 as UInt64
from tensorkit._dtypes.classes import WideUnsigned as WideUnsigned
from tensorkit._dtypes.classes import bfloat16 as bfloat16
from tensorkit._dtypes.classes import complex32 as complex32
from tensorkit._dtypes.classes import complex64 as complex64
from tensorkit._dtypes.classes import complex128 as complex128
from tensorkit._dtypes.classes import float8_e4m3fn as float8_e4m3fn
from tensorkit._dtypes.classes import float8_e5m2 as float8_e5m2
from tensorkit._dtypes.classes import float16 as float16
from tensorkit._dtypes.classes import float32 as float32
from tensorkit._dtypes.classes import float64 as float64
from tensorkit._dtypes.classes import int8 as int8
from tensorkit._dtypes.classes import int16 as int16
from tensorkit._dtypes.classes import int32 as int32
from tensorkit._dtypes.classes import int64 as int64
from tensorkit._dtypes.classes import uint8 as uint8
from tensorkit._dtypes.classes import uint16 as uint16
from tensorkit._dtypes.classes import uint32 as uint32
from tensorkit._dtypes.classes import uint64 as uint64
from tensorkit._dtypes.defaults import get_default_dtype as get_default_dtype
from tensorkit._dtypes.limits import finfo as finfo
from tensorkit._dtypes.limits import iinfo as iinfo
from tensorkit._dtypes.type_functions import ComplexToReal as ComplexToReal
from tensorkit._dtypes.type_functions import FloatPromoted as FloatPromoted
from tensorkit._dtypes.type_functions import Promoted as Promoted
from tensorkit._errors import ShapeError as ShapeError
from tensorkit._errors import TensorkitError as TensorkitError
from tensorkit._errors import missing_attribute as _missing_attribute
from tensorkit._files.functions import load as load
from tensorkit._files.functions import save as save
from tensorkit._ops.creation import gamma as _gamma
from tensorkit._transforms.batching import vmap as vmap

__version__ = "0.1.0"

# PyTorch's other names for the dtypes.
dtype = DType
bool = _classes.bool_
short = int16
int = int32
long = int64
half = float16
float = float32
double = float64
chalf = complex32
cfloat = complex64
cdouble = complex128

newaxis = None

# PyTorch's name for the draws that `distributions.Gamma` stands on.
_standard_gamma = _gamma.standard_gamma

# These stand on the names above, and load on first use so that importing stays quick.
_LAZY = ("array_api", "distributions", "serialization", "nn", "optim", "testing", "utils")

if TYPE_CHECKING:
    from tensorkit import array_api as array_api
    from tensorkit import distributions as distributions
    from tensorkit import nn as nn
    from tensorkit import optim as optim
    from tensorkit import serialization as serialization
    from tensorkit import testing as testing
    from tensorkit import utils as utils
else:  # Checkers that saw these would let every misspelt name by.

    def __getattr__(name):
        if name in _LAZY:
            return _import_module(f"tensorkit.{name}")
        raise _missing_attribute(__name__, name)

    def __dir__():
        return sorted({*globals(), *_LAZY})


del TYPE_CHECKING

"""The built-in function that starts a kernel. Python functions stand in for kernels."""

import gc
import weakref
from ctypes import CFUNCTYPE, POINTER, c_int64, c_void_p, string_at

import numpy as np
import pytest

import tensorkit as tk
from tensorkit._backends.cpu.entry import starter_of
from tensorkit._backends.cpu.relay import ALONE
from tensorkit._codegen.llvm.entry import packed

pytestmark = pytest.mark.usefixtures("loops")
as_kernel = CFUNCTYPE(None, POINTER(c_int64), c_void_p, c_void_p, c_int64)


def _noting(formats):
    seen = []
    kernel = as_kernel(lambda _, cells, *team: seen.append(string_at(cells, 8 * len(formats))))
    return starter_of(kernel, formats), seen


@pytest.mark.parametrize(
    "scalars",
    [(0.1, -(2**63), True), (3, True, 0), (np.float32(0.1), np.uint8(255), np.True_)],
    ids=repr,
)
def test_arguments_arrive_as_a_table_lays_them_out(scalars):
    (start, seen), array = _noting("Qdq?"), np.ones(3)
    assert start(ALONE, array, *scalars) is None
    assert seen == [packed("Qdq?", id(array), *scalars)]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ((), TypeError),
        ((ALONE, 1.0), TypeError),
        ((ALONE, 1.0, 2, 3), TypeError),
        ((None, 1.0, 2), TypeError),
        ((ALONE, "1", 2), TypeError),
        ((ALONE, 1.0, 2.5), TypeError),
        ((ALONE, 1.0, 2**63), OverflowError),
    ],
)
def test_a_bad_argument_raises_before_the_kernel_runs(arguments, error):
    start, seen = _noting("dq")
    with pytest.raises(error):
        start(*arguments)
    assert not seen


def test_a_status_is_returned():
    @as_kernel
    def refusing(status, *_):
        status[0], status[1] = 1, -(2**40)

    assert starter_of(refusing, "")(ALONE) == (1, -(2**40))


def test_it_keeps_its_code_for_as_long_as_it_lives():
    seen = []
    kernel = as_kernel(lambda *_: seen.append(1))
    start, reference = starter_of(kernel, ""), weakref.ref(kernel)
    del kernel
    tk.clear_caches()
    start(ALONE)
    assert seen == [1]
    del start
    gc.collect()
    assert reference() is None

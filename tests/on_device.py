"""How a sample, and PyTorch's answer to it on the CPU, carry over to a GPU."""

import re
from types import ModuleType

import pytest

import tensorkit as tk
from tensorkit._dispatch.op import REGISTRY
from tests.calls import FIRST_TENSORS
from tests.outcomes import Refusal, Several, Values, is_tensor
from tests.samples import NEEDS_GPU, SAMPLES

OPS = sorted(SAMPLES.keys() - NEEDS_GPU)
_NAMES_A_TENSOR = re.compile(rf"\b({'|'.join(FIRST_TENSORS)})\b")
# These stay on the host. test_devices.py covers what they do with a GPU's tensors.
_HOST_OPS = ("cpu", "from_dlpack", "from_numpy", "numpy")


def every_fourth_at_once(paths):
    """`make test` takes those, and `make test-thorough` the rest."""
    marks = [(), *[pytest.mark.thorough] * 3]
    return [pytest.param(path, marks=marks[place % 4]) for place, path in enumerate(paths)]


def samples_on(device, path):
    """Each sample that applies, and its text with the device added if no tensor gives one."""
    for sample in SAMPLES[path]:
        if device == "cpu":
            yield sample, sample
        elif "device" in REGISTRY[path].defaults and not _NAMES_A_TENSOR.search(sample):
            yield sample, f"{sample}, device={device!r}"
        elif "'cpu'" not in sample:
            yield sample, sample


def home_of(device, path):
    return "cpu" if path in _HOST_OPS else device


def _holds_complex32(answer):
    if isinstance(answer, Several):
        return any(map(_holds_complex32, answer.items))
    return isinstance(answer, Values) and answer.dtype == "complex32"


def expected_on(device, path, sample, case, answer):
    """CuPy has no complex32, so on a GPU a call that computes in it is refused."""
    compares_in_it = path in ("eq", "ne") and case.first == "float16" and "1j" in sample
    if device != "cpu" and (_holds_complex32(answer) or compares_in_it):
        return Refusal(("NotImplementedError",))
    return answer


class LibraryOn:
    """Stands for `T` in a program, and makes its tensors on a GPU."""

    def __init__(self, device, module=tk):
        self._device, self._module = device, module

    def __getattr__(self, name):
        found = getattr(self._module, name)
        if isinstance(found, ModuleType):
            return LibraryOn(self._device, found)
        if name == "from_numpy":
            return lambda array: found(array).to(self._device)
        op = REGISTRY.get(f"{self._module.__name__}.{name}".removeprefix("tensorkit."))
        if op is None or "device" not in op.defaults or name.endswith("_like"):
            return found

        def factory(*args, **options):
            is_placed = name == "normal" and any(map(is_tensor, args))
            return found(*args, **options if is_placed else {"device": self._device} | options)

        return factory

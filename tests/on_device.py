"""How a sample, and PyTorch's answer to it on the CPU, carry over to a GPU."""

import re

from tensorkit._core.op import REGISTRY
from tests.calls import FIRST_TENSORS
from tests.outcomes import Refusal, Several, Values
from tests.samples import NEEDS_GPU, SAMPLES

OPS = sorted(SAMPLES.keys() - NEEDS_GPU)
_NAMES_A_TENSOR = re.compile(rf"\b({'|'.join(FIRST_TENSORS)})\b")
# These stay on the host. test_devices.py covers what they do with a GPU's tensors.
_HOST_OPS = ("cpu", "from_dlpack", "from_numpy", "numpy")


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

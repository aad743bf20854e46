import warnings

import pytest

from tests.oracle.reference import ignore_pytorch_warnings


@pytest.fixture(autouse=True)
def _quiet_pytorch():
    with warnings.catch_warnings():
        ignore_pytorch_warnings()
        yield

"""The edge cases give PyTorch's recorded answers on a GPU too."""

import re

import pytest

import tensorkit as tk
from tests import answers
from tests.edge_cases import EDGE_CASES, ZERO_DIM_PROMOTION
from tests.on_device import LibraryOn
from tests.outcomes import Findings, Refusal, outcome
from tests.programs import run_program

_SHARES_WITH_NUMPY = re.compile(r"\.numpy\(\)|from_numpy\(a\)\.add_")
_MAKES_COMPLEX32 = re.compile(r"chalf\(\)|half\(\); T.view_as_complex")


@pytest.mark.parametrize("kind", [kind for kind in EDGE_CASES if kind != ZERO_DIM_PROMOTION])
def test_edge_cases(kind, gpu):
    recorded, findings = answers.load(kind), Findings()
    for source in EDGE_CASES[kind]:
        if not _SHARES_WITH_NUMPY.search(source):
            actual = outcome(run_program, LibraryOn(gpu), source, refusals=tk.TensorkitError)
            is_refused = _MAKES_COMPLEX32.search(source)
            expected = Refusal(("NotImplementedError",)) if is_refused else recorded[source]
            findings.compare(source, actual, expected)
    findings.check()

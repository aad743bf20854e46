"""With no configuration, each checker shows the dtype that runs and rejects what is refused."""

import re
import shutil

import numpy as np
import pytest

from tests.static import programs
from tests.static.checkers import CASES, CHECKERS, ROOT, disagreements, errors_in
from tools.signatures.files import stub_files

# A checker takes all its cases in one run, as it is slow to start.
CASES_FOR = {
    CHECKERS: "everyday",
    ("mypy", "pyright", "pyrefly"): "arrays_and_lists",
    ("mypy", "pyright"): "gradients training jagged on_dask compiled unknown narrowing families "
    "subclasses habits storage scientific decompositions modules stateless_modules",
}
# Later stubs let an array's operators take anything with `__array__`. Only the plugin objects.
if np.lib.NumpyVersion(np.__version__) < "2.6.0":
    CASES_FOR[CHECKERS] += " array_operators"


def problems_in(folder, checker, lines, files):
    if checker == "pyright":  # It cannot tell `[]` from a `list[Any]`.
        lines = [line.replace("([]), Tensor[Float32]", "([]), Tensor[Any]") for line in lines]
    programs.write(folder, lines, files)
    return disagreements(folder, errors_in(folder, checker))


def test_generated_stubs_are_current():
    stale = [path for path, text in stub_files().items() if (ROOT / path).read_text() != text]
    assert not stale, "run `make signatures`"


@pytest.mark.parametrize("checker", ["mypy", pytest.param("pyright", marks=pytest.mark.thorough)])
def test_every_op_and_form(tmp_path, checker):
    assert problems_in(tmp_path, checker, programs.sampled_lines(), 4) == []


@pytest.mark.exhaustive
@pytest.mark.parametrize(("checker", "misses"), [("ty", 21), ("pyrefly", 0)])
def test_every_op_and_form_in_other_checkers(tmp_path, checker, misses):
    """The table of checkers in docs/typing.md gives these counts."""
    problems = problems_in(tmp_path, checker, programs.sampled_lines(), 4)
    assert len(problems) <= misses, problems
    assert [
        text for text in problems if re.search(r"no error|Type `Tensor\[(?!Unk)\w+\]`", text)
    ] == []


@pytest.mark.thorough
@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_unknown_arguments_give_unknown_dtypes(tmp_path, checker):
    assert problems_in(tmp_path, checker, programs.unknown_lines(), 2) == []


@pytest.mark.exhaustive
@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_every_op_and_form_on_storage_dtypes(tmp_path, checker):
    assert problems_in(tmp_path, checker, programs.storage_lines(), 2) == []


@pytest.mark.exhaustive
@pytest.mark.parametrize("checker", ["mypy", "pyright"])
@pytest.mark.parametrize("share", range(2))
def test_every_op_and_form_on_every_dtype(tmp_path, checker, share):
    assert problems_in(tmp_path, checker, programs.exhaustive_lines()[share::2], 16) == []


@pytest.mark.parametrize("checker", CHECKERS)
def test_promotion_table_and_cases(tmp_path, checker):
    programs.write(tmp_path, programs.promotion_lines())
    for checkers, names in CASES_FOR.items():
        for name in names.split() if checker in checkers else ():
            shutil.copy(CASES / f"{name}.py", tmp_path)
    assert disagreements(tmp_path, errors_in(tmp_path, checker)) == []

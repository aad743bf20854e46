"""With no configuration, each checker shows the dtype that runs and rejects what is refused."""

import shutil

import pytest

from tests.static import programs
from tests.static.checkers import CASES, CHECKERS, ROOT, disagreements, errors_in
from tools.signatures.files import stub_files


def test_generated_stubs_are_current():
    stale = [path for path, text in stub_files().items() if (ROOT / path).read_text() != text]
    assert not stale, "run `make signatures`"


@pytest.mark.parametrize("checker", ["mypy", pytest.param("pyright", marks=pytest.mark.thorough)])
def test_every_op_and_form(tmp_path, checker):
    programs.write(tmp_path, programs.sampled_lines(), files=4)
    assert disagreements(tmp_path, errors_in(tmp_path, checker)) == []


@pytest.mark.exhaustive
@pytest.mark.parametrize("checker", ["mypy", "pyright"])
@pytest.mark.parametrize("share", range(8))
def test_every_op_and_form_on_every_dtype(tmp_path, checker, share):
    programs.write(tmp_path, programs.exhaustive_lines()[share::8], files=16)
    assert disagreements(tmp_path, errors_in(tmp_path, checker)) == []


@pytest.mark.parametrize("checker", CHECKERS)
def test_promotion_table_and_everyday_code(tmp_path, checker):
    programs.write(tmp_path, programs.promotion_lines())
    shutil.copy(CASES / "everyday.py", tmp_path)
    assert disagreements(tmp_path, errors_in(tmp_path, checker)) == []


@pytest.mark.parametrize("checker", ["mypy", "pyright", "pyrefly"])
def test_arrays_and_lists(tmp_path, checker):
    shutil.copy(CASES / "arrays_and_lists.py", tmp_path)
    assert disagreements(tmp_path, errors_in(tmp_path, checker)) == []


@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_gradients_and_other_kinds_of_tensor(tmp_path, checker):
    shutil.copy(CASES / "gradients.py", tmp_path)
    shutil.copy(CASES / "jagged.py", tmp_path)
    shutil.copy(CASES / "on_dask.py", tmp_path)
    shutil.copy(CASES / "compiled.py", tmp_path)
    assert disagreements(tmp_path, errors_in(tmp_path, checker)) == []

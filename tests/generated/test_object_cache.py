"""Machine code on disk serves later processes, and no state of its folder can break an op."""

import os

import pytest

from tensorkit._backends.cpu import object_cache
from tests.programs import output_of

pytestmark = pytest.mark.usefixtures("loops")

# The product calls subroutines, whose addresses differ in each process.
_PROGRAM = """
import tensorkit as tk
from tensorkit._backends.cpu import machine_code
compiled, real = [], machine_code._compile_source
machine_code._compile_source = lambda *given: compiled.append(given) or real(*given)
x = tk.ones(256, 256)
print((x @ x).sum().item(), x.neg().sum().item(), bool(compiled))
"""


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORKIT_CACHE_DIR", str(tmp_path))
    return tmp_path / "kernels"


def _builds(key="key"):
    calls = []
    assert object_cache.cached(key, lambda: calls.append(key) or key.encode()) == key.encode()
    return bool(calls)


def test_a_later_process_compiles_nothing(kernels):
    assert [output_of(_PROGRAM) for _ in range(2)] == [
        f"{256.0**3} {-(256.0**2)} {compiles}" for compiles in (True, False)
    ]


@pytest.mark.parametrize(
    "damage",
    [lambda x: b"", lambda x: x[:-1], lambda x: x + b"\0", lambda x: x[:-1] + b"?"],
    ids=["empty", "cut", "longer", "changed"],
)
def test_a_damaged_file_is_replaced(kernels, damage):
    _builds()
    (path,) = kernels.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [_builds(), _builds()] == [True, False]


def test_keys_that_share_a_file_take_turns(kernels, monkeypatch):
    monkeypatch.setattr(object_cache, "_FILES", 1)
    assert list(map(_builds, "aabba")) == [True, False, True, False, True]
    assert len(list(kernels.iterdir())) == 1


@pytest.mark.parametrize("mode", [0o770, 0o707])
def test_a_folder_that_others_can_write_to_is_not_read(kernels, mode):
    _builds()
    assert kernels.stat().st_mode & 0o777 == 0o700
    kernels.chmod(mode)
    assert _builds()


def test_files_are_private_whatever_the_umask(kernels):
    before = os.umask(0)
    try:
        _builds()
    finally:
        os.umask(before)
    assert [path.stat().st_mode & 0o777 for path in kernels.iterdir()] == [0o600]


def test_a_kernel_keeps_its_callees_when_another_loads_meanwhile():
    """A finaliser may run an op at any point."""
    program = """
import llvmlite.binding as llvm, tensorkit as tk
x, finalize = tk.ones(256, 256), llvm.ExecutionEngine.finalize_object
def after_another(engine):
    llvm.ExecutionEngine.finalize_object = finalize
    tk.clear_caches()
    x.double() @ x.double()
    llvm.ExecutionEngine.finalize_object = after_another
    finalize(engine)
llvm.ExecutionEngine.finalize_object = after_another
print((x @ x).unique().tolist())
"""
    assert output_of(program) == "[256.0]"


def test_another_users_folder_is_not_read(kernels, monkeypatch):
    _builds()
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert _builds()


def test_a_link_is_not_followed(kernels, tmp_path):
    (tmp_path / "documents").mkdir(0o700)
    kernels.symlink_to("documents")
    assert _builds()
    assert not any(kernels.iterdir())


def test_a_folder_that_cannot_be_made_or_written_is_passed_over(kernels):
    kernels.touch()
    assert [_builds(), _builds()] == [True, True]
    kernels.unlink()
    _builds()
    (path,) = kernels.iterdir()
    path.unlink()
    path.mkdir()
    assert [_builds(), _builds()] == [True, True]


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        ({}, ".cache/tensorkit/kernels"),
        ({"XDG_CACHE_HOME": ""}, ".cache/tensorkit/kernels"),
        ({"XDG_CACHE_HOME": "~/other"}, "other/tensorkit/kernels"),
        ({"XDG_CACHE_HOME": "~/other", "TENSORKIT_CACHE_DIR": "~/own"}, "own/kernels"),
        ({"TENSORKIT_CACHE_DIR": ""}, None),
    ],
)
def test_the_environment_chooses_the_folder(variables, place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("TENSORKIT_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name, value in (variables | {"HOME": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    _builds()
    folders = [path.parent for path in tmp_path.rglob("*") if path.is_file()]
    assert folders == ([tmp_path / place] if place else [])

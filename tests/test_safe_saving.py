"""A save that fails, is refused or is killed does no harm."""

import errno
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tensorkit as tk
from tensorkit._files import atomic
from tests.programs import output_of

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits, pipes and modes")


@pytest.fixture(params=[".npy", ".safetensors", ".pt"])
def path(request, tmp_path):
    tk.save(tk.ones(1), tmp_path / f"x{request.param}")
    return tmp_path / f"x{request.param}"


@pytest.fixture(params=["nameless", "named"])
def scratch(request, monkeypatch):
    """Also runs the test as on a system whose scratch files must have a name."""
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)


def is_unharmed(path):
    return os.listdir(path.parent) == [path.name] and tk.load(path).tolist() == [1]


@pytest.mark.parametrize("length", [100, 100_000])
def test_a_size_limit(path, scratch, length):
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300, before[1]))
    try:
        with pytest.raises(OSError) as caught:
            tk.save(tk.zeros(length), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(path))
    assert is_unharmed(path)


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_ctrl_c(path, scratch, monkeypatch, step):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, step, interrupt)
    with pytest.raises(KeyboardInterrupt):
        tk.save(tk.zeros(1), path)
    assert is_unharmed(path)


def test_a_write_protected_file_is_refused_even_to_root(path):
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="write-protected"):
        tk.save(tk.zeros(1), path)
    assert is_unharmed(path)


AS_ANOTHER_USER = """
import os, pathlib, tempfile, tensorkit as tk
with tempfile.TemporaryDirectory() as folder:
    path = f"{folder}/x.npy"
    tk.save(tk.ones(1), path)
    os.chmod(folder, 0o777)
    os.chmod(path, 0o464 if os.geteuid() else 0o644)  # Someone may write to it, but not we.
    os.seteuid(os.geteuid() or 65534)
    try:
        tk.save(tk.zeros(1), path)
    except PermissionError:
        print("refused")
    os.seteuid(os.getuid())
    print(tk.load(path).item())
"""


def test_a_file_that_only_others_may_write_is_refused():
    assert output_of(AS_ANOTHER_USER).split() == ["refused", "1.0"]


def test_the_scratch_copy_is_private_and_the_owner_stays(path, scratch):
    path.chmod(0o640)
    owners = (1234, 5678) if os.geteuid() == 0 else (path.stat().st_uid, path.stat().st_gid)
    os.chown(path, *owners)
    modes = []
    atomic.replace(path, lambda file: modes.append(os.fstat(file.fileno()).st_mode))
    assert [stat.S_IMODE(mode) for mode in (*modes, path.stat().st_mode)] == [0o600, 0o640]
    assert (path.stat().st_uid, path.stat().st_gid) == owners


def test_a_pipe_stays_a_pipe(path):
    pipe = path.with_stem("pipe")
    os.mkfifo(pipe)
    with pytest.raises(OSError, match="Nothing is reading"):
        tk.save(tk.ones(1), pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        tk.save(tk.ones(1), pipe)
        assert reader.read() == path.read_bytes()
    assert pipe.is_fifo()


def test_links_to_nothing(tmp_path):
    (tmp_path / "new.npy").symlink_to("real.npy")
    tk.save(tk.ones(1), tmp_path / "new.npy")
    assert (tmp_path / "new.npy").is_symlink() and tk.load(tmp_path / "real.npy").tolist() == [1]
    (tmp_path / "loop.npy").symlink_to("loop.npy")
    with pytest.raises(OSError, match="symbolic links"):
        tk.save(tk.ones(1), tmp_path / "loop.npy")


@pytest.mark.parametrize("is_named", [False, True])
def test_a_killed_save(tmp_path, is_named):
    path = tmp_path / "x.npy"
    tk.save(tk.ones(1), path)
    program = f"""
import os, tensorkit as tk
{"vars(os).pop('O_TMPFILE', None)" * is_named}
os.fsync = lambda _: os.kill(os.getpid(), 9)
tk.save(tk.zeros(1), {str(path)!r})
"""
    killed = subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parent.parent)
    assert killed.returncode == -signal.SIGKILL
    assert tk.load(path).tolist() == [1]
    if not is_named and (descriptor := atomic._nameless(tmp_path, 0o600)) is not None:
        os.close(descriptor)
        assert is_unharmed(path)
    tk.save(tk.ones(1), path)
    assert is_unharmed(path)


def test_saves_at_the_same_time_leave_one_whole_file(path, scratch):
    def save(value):
        tk.save(tk.full((5000,), value), path)
        return len(tk.load(path).unique())

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(save, range(40))) == {1}
    assert os.listdir(path.parent) == [path.name]

"""The stubs and the stand-in for CuPy offer nothing that the real one lacks. No GPU is needed.

mypy holds our direct calls to the stubs, and the op tests hold our kernels to the stand-in.
"""

import ast
import importlib
import inspect
import pkgutil
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests import stand_in

cupy = pytest.importorskip("cupy")

_STUBS = Path(__file__).parents[2] / "stubs"


@pytest.fixture(autouse=True)
def _without_cublas(monkeypatch):
    """`cupyx.scipy.linalg` loads it on import, and its signatures do not need it."""
    monkeypatch.setitem(vars(cupy.cuda), "cublas", SimpleNamespace())


def _parameters(function, owner=None):
    """The names of a function's parameters. Cython leaves some only in a docstring."""
    try:
        names = list(inspect.signature(function).parameters)
    except ValueError:
        names = ["args"]
    if names[-2:] == ["args", "kwargs"] or names == ["args"]:
        listed = re.search(r"\((.*)\)", (owner or function).__doc__.strip().splitlines()[0])
        names = re.findall(r"(\w+)(?:: [^,=]+)?(?:=[^,]+)?(?:,|$)", listed[1]) if listed else names
    return [name for name in names if name != "self"]


def _check_stub(nodes, real):
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            assert all(hasattr(real, alias.asname) for alias in node.names if alias.asname)
        elif isinstance(node, ast.AnnAssign):
            assert hasattr(real, node.target.id), node.target.id
        elif isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
            _check_stub(node.body, getattr(real, node.name))
        elif isinstance(node, ast.FunctionDef) and node.name != "__getattr__":
            function = getattr(real, node.name)
            ordered = [p.arg for p in node.args.args if p.arg != "self"]
            keywords = {p.arg for p in node.args.kwonlyargs}
            if ordered or keywords:
                theirs = _parameters(function, real if node.name == "__init__" else None)
                assert theirs[: len(ordered)] == ordered and keywords <= set(theirs), node.name


@pytest.mark.parametrize(
    "stub", sorted(str(p.relative_to(_STUBS)) for p in _STUBS.glob("cu*/**/*.pyi"))
)
def test_stub(stub):
    name = ".".join(Path(stub).with_suffix("").parts).removesuffix(".__init__")
    # CuPy keeps some modules elsewhere, and offers them as attributes.
    _check_stub(ast.parse((_STUBS / stub).read_text()).body, pkgutil.resolve_name(name))


@pytest.mark.parametrize(
    "text", ["def emptier(): ...", "def empty(size): ...", "def array(obj, *, device): ..."]
)
def test_a_wrong_stub_is_noticed(text):
    with pytest.raises((AssertionError, AttributeError)):
        _check_stub(ast.parse(text).body, cupy)


def test_the_stand_ins_modules_and_attributes():
    def check(ours, theirs):
        for name, value in vars(ours).items():
            if not name.startswith("_"):
                assert hasattr(theirs, name), name
                if isinstance(value, SimpleNamespace):
                    check(value, getattr(theirs, name))

    for name, module in stand_in.modules().items():
        check(module, importlib.import_module(name))
    for name in (*stand_in.ATTRIBUTES, *vars(stand_in.ndarray)):
        if name in stand_in.ATTRIBUTES or re.match(r"[a-z]|__(array|cuda|deepcopy|dlpack)", name):
            assert hasattr(cupy.ndarray, name), name


@pytest.mark.parametrize("name", stand_in.UFUNCS.split())
def test_a_ufunc_gives_numpys_dtypes(name):
    ours, loops = getattr(np, name), [loop.split("->") for loop in getattr(cupy, name).types]
    for code in "?BbhilfdFD":
        try:
            wanted = ours.resolve_dtypes((np.dtype(code),) * ours.nin + (None,) * ours.nout)
        except TypeError:
            continue
        fitting = (o for i, o in loops if "E" not in i and all(np.can_cast(code, c) for c in i))
        if (results := next(fitting, None)) is None:
            assert code in "FD" and name in stand_in.LACK_COMPLEX
        else:
            assert tuple(map(np.dtype, results)) == wanted[ours.nin :]


@pytest.mark.parametrize("name", stand_in.FUNCTIONS)
def test_function(name):
    function = getattr(cupy if hasattr(cupy, name) else cupy.linalg, name)
    assert set(stand_in.FUNCTIONS[name].split()) <= set(inspect.signature(function).parameters)


@pytest.mark.parametrize("name", stand_in.METHODS)
def test_method(name):
    signature = getattr(cupy.ndarray, name).__doc__.splitlines()[0]
    assert all(f"{keyword}=" in signature for keyword in stand_in.METHODS[name].split())


def test_ufuncs():
    import cupyx.scipy.special

    assert all(isinstance(getattr(cupy, name), cupy.ufunc) for name in stand_in.UFUNCS.split())
    for name in stand_in.SPECIAL.split():
        assert isinstance(getattr(cupyx.scipy.special, name), cupy.ufunc)


@pytest.mark.parametrize("name", stand_in.FOURIER.split())
def test_fourier(name):
    import cupyx.scipy.fft

    parameters = inspect.signature(getattr(cupyx.scipy.fft, name)).parameters
    assert list(parameters)[:4] == ["x", "s", "axes", "norm"]


def test_as_strided():
    parameters = inspect.signature(cupy.lib.stride_tricks.as_strided).parameters
    assert list(parameters)[:3] == ["x", "shape", "strides"]

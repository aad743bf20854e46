"""Kernels compile for an H100 and for Arm. Nothing here runs on either."""

import pytest

import tensorkit as tk
from benchmarks.cases import CUDA_SUITES
from benchmarks.chains import chains_in
from tensorkit._backends.cpu import loops as cpu_loops
from tensorkit._backends.cpu import machine_code
from tensorkit._backends.cuda import loops as cuda_loops
from tensorkit._codegen.cuda.loops import geometry_of, vector_width
from tensorkit._codegen.llvm.entry import ENTRY_SOURCE
from tensorkit._codegen.llvm.loops import llvm_source
from tensorkit._codegen.llvm.relay import relay_source
from tensorkit._compile import groups
from tensorkit._dispatch.op import REGISTRY
from tests.calls import FIRST_TENSORS, plainest
from tests.inputs import Scope, cases_of
from tests.samples import SAMPLES

pytestmark = pytest.mark.thorough
_CHAINS = CUDA_SUITES[-1].cases


def _samples(path, dtypes):
    for sample in SAMPLES[path]:
        for case in cases_of(sample, dtypes, wild=False):
            scope = Scope(tk, case)
            # A lone reduction of memory that NumPy shares would run at once, with no kernel.
            scope.update({name: scope[name].clone() for name in FIRST_TENSORS})
            yield scope, plainest(path, sample).source


def _run_samples(path, dtypes):
    for scope, source in _samples(path, dtypes):
        try:
            tk.compile(scope.run)(source)
        except tk.TensorkitError:
            continue


def _run_chain(case, shape):
    scope = {name: tk.compile(function) for name, function in chains_in(tk).items()}
    scope |= {name: tk.ones(shape) for name in "xyzpqr"} | {"row": tk.ones(1, shape[1])}
    eval(case.source, scope | {f"{name}64": scope[name].double() for name in "pqr"})


@pytest.fixture
def launches(monkeypatch, loops):
    """Collects what would be launched. No kernel is compiled or run, so results are garbage."""
    found = []

    def prepared(launch):
        found.append(launch[:2])
        return lambda *arguments: None

    monkeypatch.setattr(cpu_loops, "prepare_launch", prepared)
    monkeypatch.setattr(groups, "routine_of", groups.routine_of.__wrapped__)
    return found


_BUILT = set()


@pytest.fixture
def build_for_sm_90(launches, monkeypatch):
    pytest.importorskip("cupy", reason="`make test-thorough` installs CuPy and NVRTC")
    monkeypatch.setattr(cpu_loops, "CPU_MACHINE", cuda_loops.GPU_MACHINE)
    monkeypatch.setattr(REGISTRY["cumsum"], "scalar_form", None)  # It is not fused on a GPU.

    def build():
        for program, nest in launches:
            nest = cuda_loops.in_pieces(nest, program)
            variant = geometry_of(program, nest, vector_width(program, nest)).variant
            if (program, variant) not in _BUILT:
                assert cuda_loops.cubin_of(program, variant, "90").startswith(b"\x7fELF")
                _BUILT.add((program, variant))
        return len(launches)

    return build


def _has_kernel(path):
    """Whether the op, or one that it is made of, has an expression."""
    form = REGISTRY[path].scalar_form
    is_own = form is not None and "result_shape" not in form.names and path != "cumsum"
    return is_own or path in _COMPOSITES


_COMPOSITES = ["where", "masked_fill", "round", "to", "nansum", "var_mean", "norm"]
_COMPOSITES += [f"nn.functional.{x}" for x in ("silu", "leaky_relu", "prelu", "elu", "layer_norm")]


@pytest.mark.parametrize("path", [path for path in SAMPLES if _has_kernel(path)])
def test_nvrtc_compiles_every_op(path, build_for_sm_90):
    wide = ("float64",) if path in ("add", "exp", "pow", "sum", "to", "atan2") else ()
    wide += ("float32",) * (path == "nextafter")  # It has no loop in half precision.
    _run_samples(path, ("int32", "bfloat16", *wide) if path != "to" else ("bool", "float16", *wide))
    assert build_for_sm_90() > 0


@pytest.mark.parametrize("case", _CHAINS, ids=lambda case: case.name)
def test_nvrtc_compiles_the_benchmark_chains(case, build_for_sm_90):
    _run_chain(case, (4, 8192))
    assert build_for_sm_90() > 0


def _for_arm(source):
    """The assembly, and the functions that it calls."""
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = machine_code.target_for("aarch64-linux-gnu", "", "")
    assembly = target.emit_assembly(machine_code.optimise_module(source, target))
    calls = {line.split()[1] for line in assembly.splitlines() if line.startswith("\tbl\t")}
    return assembly, calls


def test_llvm_compiles_the_entry_for_arm():
    assert all(name.startswith("Py") for name in _for_arm(ENTRY_SOURCE)[1])


def test_llvm_compiles_the_relay_for_arm():
    assert _for_arm(relay_source(True))[1] == {
        "now",
        "watch",
        "memset",
        "sched_yield",
        "clock_gettime",
    }


@pytest.mark.parametrize("case", _CHAINS, ids=lambda case: case.name)
def test_llvm_compiles_the_benchmark_chains_for_arm(case, launches):
    _run_chain(case, (4, 300))
    tk.compile(lambda h: h.T.sin().cumsum(1).bfloat16() * 2)(tk.ones(40, 30).half())
    tk.compile(lambda x: x.softmax(1))(tk.ones(40, 3))
    for program, nest in launches:
        assembly, calls = _for_arm(llvm_source(cpu_loops._with_weaving(program, nest)))
        assert ".4s" in assembly or ".2d" in assembly
        # A helper from the compiler's own library would not be found at run time.
        assert calls <= {"sin", "memset", "memcpy"}

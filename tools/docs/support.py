"""The table of what each backend does with each family of ops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from benchmarks.report import markdown
from tensorkit._dask import support as dask
from tensorkit._dispatch.op import REGISTRY, Op

# How ops depart from the CPU on a GPU. tests/gpu/test_support.py finds both lists by running them.
# Each of these would make complex32 from float16.
REFUSE_FLOAT16 = """
    chalf complex polar view_as_complex fft.fft fft.fft2 fft.fftn fft.ifft fft.ifft2 fft.ifftn
    fft.rfft fft.rfft2 fft.rfftn fft.ihfft linalg.eig linalg.eigvals stft
"""
COPY_TO_HOST = "cpu poisson tolist linalg.lu linalg.lu_solve"


def _listed(ops: Iterable[Op]) -> str:
    return ", ".join(f"`{op.path.removeprefix('nn.functional.')}`" for op in ops)


def _on_cuda(ops: Sequence[Op]) -> str:
    notes = {"not to complex32": REFUSE_FLOAT16, "copy to the host": COPY_TO_HOST}
    named = {
        note: _listed(op for op in ops if op.path in paths.split()) for note, paths in notes.items()
    }
    return "; ".join(["all", *[f"{note}: {names}" for note, names in named.items() if names]])


def _on_dask(ops: Sequence[Op]) -> str:
    taken, refused = ([op for op in ops if dask.supports(op) is kind] for kind in (True, False))
    if not taken or not refused:
        summary = "all" if taken else "none"
    elif len(taken) < len(refused):
        summary = f"only {_listed(taken)}"
    else:
        summary = f"all but {_listed(refused)}"
    limited = [op for op in taken if op in dask.LIMITS]
    return "; ".join([summary, *[f"{_listed([op])} refuses {dask.LIMITS[op]}" for op in limited]])


_BACKENDS: dict[str, Callable[[Sequence[Op]], str]] = {"CUDA": _on_cuda, "Dask": _on_dask}


def table() -> str:
    families: dict[str, list[Op]] = {}
    for op in REGISTRY.values():
        families.setdefault(op.declaration.__module__.rpartition(".")[2], []).append(op)
    rows = [["family", "ops on the CPU", *_BACKENDS]]
    for family, ops in sorted(families.items()):
        link = f"[{family.replace('_', ' ')}](reference/{family}.md)"
        rows.append([link, str(len(ops)), *[describe(ops) for describe in _BACKENDS.values()]])
    return markdown(rows)

"""The table of what each backend does with each family of ops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from tensorkit._core.op import REGISTRY, Op

# How ops depart from the CPU on a GPU. tests/gpu/test_support.py finds both lists by running them.
# Each of these would make complex32 from float16.
REFUSE_FLOAT16 = """
    chalf complex polar view_as_complex fft.fft fft.fft2 fft.fftn fft.ifft fft.ifft2 fft.ifftn
    fft.rfft fft.rfft2
"""
COPY_TO_HOST = "cpu poisson tolist"


def _listed(ops: Iterable[Op], paths: str) -> str:
    return ", ".join(f"`{op.path}`" for op in ops if op.path in paths.split())


def _on_cuda(ops: Sequence[Op]) -> str:
    notes = {
        "refused if the result is complex32": _listed(ops, REFUSE_FLOAT16),
        "copies its input to the host": _listed(ops, COPY_TO_HOST),
    }
    return "; ".join(["all", *[f"{names}: {note}" for note, names in notes.items() if names]])


_BACKENDS: dict[str, Callable[[Sequence[Op]], str]] = {"CUDA": _on_cuda}


def table() -> str:
    families: dict[str, list[Op]] = {}
    for op in REGISTRY.values():
        families.setdefault(op.declaration.__module__.rpartition(".")[2], []).append(op)
    rows = [["family", "ops on the CPU", *_BACKENDS], ["---"] * (2 + len(_BACKENDS))]
    for family, ops in sorted(families.items()):
        link = f"[{family.replace('_', ' ')}](reference/{family}.md)"
        rows.append([link, str(len(ops)), *[describe(ops) for describe in _BACKENDS.values()]])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)

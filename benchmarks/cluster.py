"""Times examples/standardise.py beside plain Dask, with the workers' peak memory. Needs Linux."""

from __future__ import annotations

import argparse
import json
import os
import re
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client

import tensorkit as tk
from benchmarks.cluster_report import Row, Run, table
from benchmarks.report import processor
from examples import standardise
from examples.standardise import Chain, clipped_square

# From a Dask array to a NumPy array.
Variant = Callable[[Any], Any]


def _plain_dask(x: Any) -> Any:
    std, mean = dask.compute(x.std(axis=0), x.mean(axis=0))
    return da.square(da.clip((x - mean) / std, -3, 3)).mean(axis=0).compute()


def _tensorkit(chain: Chain) -> Variant:
    return lambda x: standardise.inlier_variance(tk.from_dask(x, dtype=tk.float32), chain).numpy()


VARIANTS: dict[str, Variant] = {
    "plain Dask": _plain_dask,
    "tensorkit": _tensorkit(clipped_square),
    "tensorkit with `tk.compile`": _tensorkit(tk.compile(clipped_square)),
}


def _peak_bytes() -> int:
    # `getrusage` would count the parent's peak too.
    found = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found is not None
    return int(found[1]) * 1024


def _measure(name: str, small: Any, array: Any, rounds: int) -> tuple[Row, Any]:
    """On a cluster of its own, after a short run that pays for imports and compilation."""
    with standardise.local_cluster() as cluster, Client(cluster) as client:
        workers = client.run(os.getpid)
        VARIANTS[name](small)
        times = []
        for _ in range(rounds):
            start = time.perf_counter()
            answer = VARIANTS[name](array)
            times.append(time.perf_counter() - start)
        if client.run(os.getpid) != workers:
            raise SystemExit(f"A worker was restarted during {name}, so its peak memory is lost")
        peak = max(client.run(_peak_bytes).values())
    return Row(variant=name, seconds=min(times), peak_bytes=peak), answer


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--rounds", type=int, default=2, help="runs of each; the best counts")
    parser.add_argument("--save", type=Path, help="write the results to this JSON file")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds needs at least 1")

    with standardise.readings(blocks=8) as sample, standardise.readings() as store:
        small, array = da.from_zarr(sample), da.from_zarr(store)
        measured = [_measure(name, small, array, options.rounds) for name in VARIANTS]
    rows, answers = zip(*measured, strict=True)
    for answer in answers[1:]:
        np.testing.assert_allclose(answer, answers[0], rtol=1e-4)
    run = Run(
        machine=f"{processor()}, {os.cpu_count()} cores, Dask {version('dask')}, "
        f"Zarr {version('zarr')}, NumPy {version('numpy')}",
        array_bytes=array.nbytes,
        workers=standardise.WORKERS,
        worker_bytes=standardise.WORKER_BYTES,
        rounds=options.rounds,
        rows=list(rows),
    )
    print(table(run))
    if options.save:
        options.save.write_text(json.dumps(run, indent=1) + "\n")


if __name__ == "__main__":
    main()

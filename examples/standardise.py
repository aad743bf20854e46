"""Standardise and reduce a Zarr array that is larger than the memory of the cluster.

Install the extra `dask` and `zarr`, then run `python examples/standardise.py`. It writes 2.1 GB to
a temporary folder, and starts two workers of 500 MB each. For an array and a cluster of your own:

    python examples/standardise.py --store /shared/readings.zarr --scheduler tcp://head:8786
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated

import dask
import dask.array as da
import zarr
from distributed import Client, LocalCluster

import tensorkit as tk
from tensorkit import Float32, Tensor

WORKERS, WORKER_BYTES = 2, 500_000_000
BLOCKS, BLOCK_ROWS, COLUMNS = 128, 4096, 1024

Rows = Annotated[Tensor[Float32], "n d"]
Row = Annotated[Tensor[Float32], "d"]
Chain = Callable[[Rows, Row, Row], Rows]


def clipped_square(x: Rows, mean: Row, std: Row) -> Rows:
    return ((x - mean) / std).clamp(-3, 3).square()


def inlier_variance(x: Rows, chain: Chain = clipped_square) -> Row:
    """The share of each column's variance that is left when it is clipped at three deviations."""
    # Two passes. In a single graph, Dask would hold every block until the mean was known.
    std, mean = dask.compute(*tk.std_mean(x, 0, correction=0))
    return chain(x, mean, std).mean(0).compute()


@contextmanager
def readings(blocks: int = BLOCKS) -> Iterator[str]:
    """The path of a temporary Zarr array of normal samples, with a scale for each column."""
    size = blocks * BLOCK_ROWS * COLUMNS * 4
    with tempfile.TemporaryDirectory(suffix=".zarr") as folder:
        if shutil.disk_usage(folder).free < 1.2 * size:
            raise SystemExit(f"{folder} has no room for {size / 1e9:.1f} GB; set TMPDIR")
        shape, chunks = (blocks * BLOCK_ROWS, COLUMNS), (BLOCK_ROWS, COLUMNS)
        array = zarr.create_array(folder, shape=shape, chunks=chunks, dtype="f4", compressors=None)
        tk.manual_seed(0)
        # Blocks are windows on one sample, as drawing them all would take longer than the rest.
        sample = tk.randn(BLOCK_ROWS + blocks, COLUMNS) * tk.linspace(1, 9, COLUMNS) + 20
        for block in range(blocks):
            array.blocks[block] = sample[block : block + BLOCK_ROWS].numpy()
        yield folder


def local_cluster() -> LocalCluster:
    return LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit=WORKER_BYTES,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Standardise and reduce a large Zarr array.")
    parser.add_argument("--store", help="a float32 matrix in Zarr that every worker can read")
    parser.add_argument("--scheduler", help="the address of a running Dask scheduler")
    options = parser.parse_args()
    if options.scheduler and not options.store:
        parser.error("--scheduler needs --store, as its workers cannot read a temporary folder")
    with ExitStack() as stack:
        store = options.store or stack.enter_context(readings())
        cluster = options.scheduler or stack.enter_context(local_cluster())
        client = stack.enter_context(Client(cluster))
        x = tk.from_dask(da.from_zarr(store), dtype=tk.float32)
        print(f"{x}, {x.numel() * 4 / 1e9:.1f} GB. Watch it at {client.dashboard_link}")
        print(f"Clipping leaves {inlier_variance(x).mean().item():.2%} of the variance")


if __name__ == "__main__":
    main()

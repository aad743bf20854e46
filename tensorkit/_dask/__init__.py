"""Tensors whose array is Dask's. Ops build tasks here where they would otherwise run a kernel."""

"""Runs an op on a whole batch at once, for `vmap`."""

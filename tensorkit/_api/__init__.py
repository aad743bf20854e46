"""Builds the public functions and methods from the op declarations."""

"""Builds the generated parts of the manual: the reference, dtype tables and pictures."""

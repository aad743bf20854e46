"""Generators of the static signatures and the documentation."""

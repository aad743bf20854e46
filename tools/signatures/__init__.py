"""Writes the stubs that give every op its static signatures: `python -m tools.signatures`."""

"""Saves tensors to files, and loads them."""

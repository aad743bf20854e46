"""Runs kernels on raw arrays: NumPy's on the CPU and CuPy's on a GPU.

Kernels are written once, against NumPy. Its dispatch protocols hand each call on a CuPy array to
CuPy's function of the same name.
"""

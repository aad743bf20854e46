"""Native kernels for the CPU, each beside a NumPy twin. See `_backends/cpu/native.py`."""

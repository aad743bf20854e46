"""Times tensorkit beside NumPy and PyTorch. Run it with `make bench`."""

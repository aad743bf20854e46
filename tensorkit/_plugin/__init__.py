"""Makes `Promoted`, `FloatPromoted` and `ComplexToReal` type functions in mypy."""

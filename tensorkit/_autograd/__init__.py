"""Reverse-mode differentiation: the graph that tracked ops record, and its evaluation."""

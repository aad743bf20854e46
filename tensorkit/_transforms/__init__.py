"""Function transforms and custom functions, which need both the graph and batching."""

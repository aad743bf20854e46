"""The shape rules, in the groups of `_ops`. `_shapes/__init__.py` says how to write one."""

"""Lets Python that changes from call to call take part in `tk.compile(f, static=True)`."""

from tensorkit._static.hooks import changing, depend_on, each_call, is_recording

__all__ = ["changing", "depend_on", "each_call", "is_recording"]

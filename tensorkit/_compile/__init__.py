"""`tk.compile`: defers ops while a function runs, and computes them in fused groups.

pending     what a deferred tensor holds in place of an array
deferring   which calls can wait
groups      a set of deferred calls, and its kernels
trace       the run of one function: when to compute what
gradients   a group's node in the graph
captures    everything that a function's Python code can read
replay      repeats a trace without its Python code
function    the public wrapper
"""

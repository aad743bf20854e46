"""`tk.compile`: defers ops while a function runs, and computes them in fused groups.

pending     what a deferred tensor holds in place of an array
layouts     the strides that eager would give a result
snapshots   private copies of memory that may change before it is read
deferring   which calls can wait
storing     which deferred values go to memory
groups      a set of deferred calls, and its kernels
gradients   a group's nodes in the graph
trace       the run of one function: when to compute what
gains       whether fusing a call repays its cost
explaining  the text that `explain` prints
function    the public wrapper
"""

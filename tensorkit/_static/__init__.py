"""`tk.compile(static=True)`: records the kernels of one call, and replays them without its Python.

memory        buffers, and the places in them that arrays stand for
steps         one recorded kernel, and the instructions that it comes down to
guards        conditions on what a function has captured
captures      what a function can reach, and which guards that needs
arguments     a call's signature, and the stand-ins for its tensors
probes        follow a kernel down to instructions, with `numpy_calls` and `ufunc_loops`
recorder      hears of all that a call does beneath autograd
results       what a call leaves behind: its results, gradients and graph
recording     one recorded call, and `comparing`, which tells two apart
fusing        joins neighbouring pointwise instructions
table         plans the memory, and writes the entries for the native runner
replay        one call: tables, with Python between them where needed
explaining    the text that `explain` prints
function      chooses between replaying, recording and checking
hooks         what optimisers and the like tell a recording
"""

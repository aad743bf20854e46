"""Turns scalar expressions into loops, as text. It touches no array and loads no compiler.

expressions     the language that ops are declared in
special         functions that C lacks, in that language, with their `coefficients`
storage         conversions of the storage dtypes, in that language
planning        cuts an expression over whole arrays into kernels
nests           the loops of one kernel over arrays of given strides
programs        one kernel's work, with no sizes in it: the key to its machine code
llvm, cuda      the emitters, and `llvm/relay.py`, by which threads share a kernel's run
llvm/entry      the function through which Python calls a kernel
llvm/runner     goes through a table of kernels, for a static function
llvm/writer     the language of native kernels, with its `pointers`, `scopes` and `stores`
"""

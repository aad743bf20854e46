"""Checks shapes by interpreting each function once mypy has checked it.

mypy's types hold no shapes, and it neither keeps nor caches a function's body. So the interpreter
reads Python's own syntax tree, and asks mypy only what a name refers to and what is a tensor.

    bridge        every use of mypy: when we run, its tables, its errors and its cache
    sources       a file's tree, and what each scope binds and changes
    program       modules, globals and classes
    units         what is checked: the top level, and each function on what it declares
    interpreter   the state of one such check, and what it reports
    activations   that of one call within it

What is known:

    values        tensors, sizes, containers, objects and functions
    heap          variables and contents on one path, and the join of two paths
    hints         what an annotation says
    contracts     values from hints, and values against hints

What the code does:

    statements, loops, expressions, comparisons, variables
    operations    ops on tensors, by their shape rules
    containers    tuples, lists and dicts
    library       the functions of Python and tensorkit that are not ops
    calls         users' functions: their annotations, then their bodies
    objects       attributes
    construction  instances of users' classes
    modules       the built-in layers and their containers
    layers        each built-in layer's rule
"""

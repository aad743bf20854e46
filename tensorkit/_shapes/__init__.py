"""Shapes as the mypy plugin and `tk.checked` see them, and each op's rule. Nothing here is NumPy's.

    sizes          ints, polynomials in names, and UNKNOWN
    shape          sequences of those, perhaps with a run of dimensions whose number is unknown
    annotations    the strings that users write, and the binding of their names at a call
    checks         what rules have in common: broadcasting, agreement, reducing
    inference      a rule's call, on whatever is known of the arguments
    rules          a file for each group of ops

Pointwise ops, reductions and scans have the rule of their kind. Any other declaration has
`@shape_rule(rule)` on top. A rule's parameters name those of the op that it needs; one that the op
lacks gets the op's parameter in the same position. A tensor arrives as a `Shape`, a list as a
tuple, an int as a `Dim`, and any option may be UNKNOWN. It gives a `Shape`, a tuple of them,
`Several`, a `Dim`, or UNKNOWN for any other result. A size that depends on values is UNKNOWN.

A rule raises `ShapeError` only if the call must fail, with a predicate such as "needs a matrix":
the op's name and the operands' shapes are added. It need not handle every unknown, since branching
on one, or ordering or iterating over it, raises `Undecided`, which makes the result UNKNOWN. `==`
only compares spellings, so write `known(mode) == "valid"`, `differ(a, b)` and `less(a, b)`.
"""

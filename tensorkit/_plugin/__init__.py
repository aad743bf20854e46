"""The mypy plugin.

    hooks         which calls mypy sends where
    settings      `[tool.tensorkit]`
    reporting     error codes, and the way into mypy's stream of errors
    rewording     what mypy says about dtypes, in the run time's words
    counterexamples  the dtypes for which two types differ
    shapes        the check of shapes, which has a list of its own
    scope         the module being checked, and the types of its expressions

Ops:

    declarations  the only reader of the op declarations
    calls         a call in the syntax tree, bound to the declared parameters
    choices       what a type says of a dtype
    cases         the dtypes that several arguments can have at once
    refusals      the op's rule, on one such case
    verdicts      the same on all of them: a result, or a complaint
    data          the same for `tensor(data)`, which has no rule
    results       a verdict's result as a type

Users' signatures:

    markers, normal_form, signatures    `Promoted` and its kin as type functions
    generics      generic functions on dtypes chosen at run time
    transforms    `vmap`, `grad` and the rest on generic or overloaded functions
    members       the attributes that `register_buffer` and its kin make
    conversions   `module.half()` and its kin, which can make a name's type false

Values:

    flow          the assignments that can reach a name
    origins       whether two dtypes come from one choice
    tables        the entries of a list or dict
    numbers       whether a declared float is a float
    scalars       types for the numbers that typeshed and NumPy leave as `Any`
    arrays        what NumPy's ufuncs and operators do with a tensor
"""

"""The rules that several ops share. A rule that only one op uses stands beside that op."""

from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rule import COMMON, Rule
from tensorkit._dtypes.terms import COMPLEX_TO_REAL, FLOAT_PROMOTED, PROMOTED

# The result has the dtype that the operands promote to. Each name says what that may be.
ANY = Rule(COMMON)
NUMBER = Rule(COMMON, common=d.Number)
REAL = Rule(COMMON, common=d.Real)
REAL_NUMBER = Rule(COMMON, common=d.RealNumber)
EXACT = Rule(COMMON, common=d.Exact)
INTEGER = Rule(COMMON, common=d.Integer)
INEXACT = Rule(COMMON, common=d.Inexact)
FLOATING = Rule(COMMON, common=d.Floating)

# Bool and integers become float32.
TO_FLOAT = Rule(FLOAT_PROMOTED(COMMON))
REAL_TO_FLOAT = TO_FLOAT._replace(common=d.Real)

# The result is bool.
PREDICATE = Rule(d.bool_, compute=COMMON)
REAL_PREDICATE = PREDICATE._replace(common=d.Real)
LOGICAL = Rule(d.bool_)

# Bool and integers become int64, so that sums do not overflow.
ACCUMULATE = Rule(PROMOTED(COMMON, d.int64))

# A real size of floating or complex values.
MAGNITUDE = Rule(COMPLEX_TO_REAL(COMMON), compute=COMMON, common=d.Inexact)

# Values and their positions.
REAL_WITH_INDICES = REAL.with_extra(d.int64)

"""The type functions that users write in their own signatures.

The mypy plugin gives them meaning. Everywhere else they are `Any`, so no editor raises an alarm.
"""

from typing import Any, TypeVar

from typing_extensions import TypeAliasType

_A = TypeVar("_A")
_B = TypeVar("_B")

Promoted = TypeAliasType("Promoted", Any, type_params=(_A, _B))
"""The dtype that two dtypes promote to, as `promote_types` gives it."""

FloatPromoted = TypeAliasType("FloatPromoted", Any, type_params=(_A,))
"""Float32 for Bool and the integers; any other dtype is kept."""

ComplexToReal = TypeAliasType("ComplexToReal", Any, type_params=(_A,))
"""The dtype of a complex dtype's parts; any other dtype is kept."""

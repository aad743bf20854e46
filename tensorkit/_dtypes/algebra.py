"""Simplifies dtype terms whose variables range over known sets of dtypes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, reduce
from itertools import product
from math import prod
from typing import TypeAlias

from tensorkit._dtypes.classes import ALL, FAMILIES, DType
from tensorkit._dtypes.terms import PROMOTED, Apply, Term, Variable, spell, substitute

# The dtypes that each variable allows, by position.
Domains: TypeAlias = tuple[tuple[DType, ...], ...]
Table: TypeAlias = tuple[DType, ...]

# Four unbounded variables. Larger terms are simplified by algebra alone.
_MAX_ROWS = 13**4


def variables(term: Term) -> list[int]:
    if isinstance(term, Apply):
        return sorted({position for part in term.arguments for position in variables(part)})
    return [term.position] if isinstance(term, Variable) else []


def is_tabulable(domains: Domains) -> bool:
    return prod(map(len, domains)) <= _MAX_ROWS


def table(term: Term, domains: Domains) -> Table:
    """The term's value for every choice of dtypes."""
    if isinstance(term, Apply):
        columns = [table(part, domains) for part in term.arguments]
        return tuple(map(term.function.compute, *columns))
    if isinstance(term, Variable):
        run = prod(map(len, domains[term.position + 1 :]))
        cycle = tuple(dtype for dtype in domains[term.position] for _ in range(run))
        return cycle * prod(map(len, domains[: term.position]))
    return (term,) * prod(map(len, domains))


def compact(term: Term, domains: Domains) -> tuple[Term, Domains, list[int]]:
    """Renumber the variables that the term uses from zero. Also gives their old positions."""
    used = variables(term)
    renumbered = [Variable(used.index(old) if old in used else 0) for old in range(len(domains))]
    return substitute(term, renumbered), tuple(domains[old] for old in used), used


@cache
def values(term: Term, domains: Domains) -> frozenset[DType]:
    """The dtypes that the term can take, or a superset where it has too many variables."""
    small, small_domains, _ = compact(term, domains)
    if is_tabulable(small_domains) or not isinstance(term, Apply):
        return frozenset(table(small, small_domains))
    choices = product(*[values(part, domains) for part in term.arguments])
    return frozenset(term.function.compute(*choice) for choice in choices)


def family(term: Term, domains: Domains) -> type[DType]:
    """The narrowest family that holds every value of the term."""
    taken = values(term, domains)
    return next(f for f in reversed(FAMILIES) if all(isinstance(dtype, f) for dtype in taken))


def _same(a: Term, b: Term, domains: Domains) -> bool:
    pair, pair_domains, _ = compact(PROMOTED(a, b), domains)
    if not is_tabulable(pair_domains):
        return False
    assert isinstance(pair, Apply)
    return table(pair.arguments[0], pair_domains) == table(pair.arguments[1], pair_domains)


def _promoted_parts(term: Term) -> list[Term]:
    if isinstance(term, Apply) and term.function is PROMOTED:
        return [leaf for part in term.arguments for leaf in _promoted_parts(part)]
    return [term]


def _join(parts: Sequence[Term]) -> Term:
    return reduce(PROMOTED, parts[1:], parts[0])


def _simplify_promotion(term: Apply, domains: Domains) -> Term:
    # Promoted is associative, commutative and idempotent: flatten, sort, drop what adds nothing.
    names = [f"{position:03}" for position in range(len(domains))]
    parts = sorted(
        set(_promoted_parts(term)),
        key=lambda part: (isinstance(part, DType), variables(part), spell(part, names)),
    )
    for part in sorted(parts, key=lambda part: -len(spell(part, names))):
        rest = [other for other in parts if other != part]
        if rest and (
            _same(_join(rest), _join(parts), domains)
            or any(_same(other, PROMOTED(other, part), domains) for other in rest)
        ):
            parts = rest
    return _join(parts)


@cache
def simplify(term: Term, domains: Domains) -> Term:
    """An equal term that is no larger. A constant term becomes its dtype."""
    if not isinstance(term, Apply):
        return term
    term = term.function(*[simplify(part, domains) for part in term.arguments])
    if term.function.arity == 1:
        (argument,) = term.arguments
        if all(term.function.compute(dtype) is dtype for dtype in values(argument, domains)):
            return argument
    taken = values(term, domains)
    for candidate in [*map(Variable, variables(term)), *term.arguments]:
        if _same(candidate, term, domains):
            return candidate
    if len(taken) == 1:
        return next(dtype for dtype in ALL if dtype in taken)
    return _simplify_promotion(term, domains) if term.function is PROMOTED else term

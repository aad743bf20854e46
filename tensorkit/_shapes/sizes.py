"""The length of one dimension: an int, a polynomial in names, or UNKNOWN.

A hard name, from an annotation, stands for any size, so two different ones clash. A soft name is
an int that nobody declared: it cancels against itself, and clashes with nothing.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Final, NamedTuple, NoReturn, TypeAlias, TypeVar

if TYPE_CHECKING:
    from fractions import Fraction

_T = TypeVar("_T")

# A size past these is UNKNOWN, so that no loop or annotation can make arithmetic slow.
_MAX_TERMS = 32
_MAX_WEIGHT = 256
_MAX_COEFFICIENT = 1 << 128


class Undecided(Exception):
    """A rule needed something that is not known."""


class _Open:
    """A value that is not known to be any one int."""

    __slots__ = ()

    def _undecided(self, *others: object) -> NoReturn:
        raise Undecided

    __bool__ = __index__ = __lt__ = __le__ = __gt__ = __ge__ = __mod__ = __rmod__ = _undecided

    def __iter__(self) -> NoReturn:
        raise Undecided

    def __add__(self, other: Dim) -> Dim:
        return _add(self, other)

    def __sub__(self, other: Dim) -> Dim:
        return _add(self, -other)

    def __rsub__(self, other: Dim) -> Dim:
        return _add(-self, other)

    def __neg__(self) -> Dim:
        return _multiply(self, -1)

    def __mul__(self, other: Dim) -> Dim:
        return _multiply(self, other)

    def __floordiv__(self, other: Dim) -> Dim:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _floor_divide(other, self)

    __radd__ = __add__
    __rmul__ = __mul__


class Unknown(_Open):
    """Anything at all. Test for it with `is`: its truth value raises `Undecided`."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "_"


UNKNOWN: Final = Unknown()


class Name(NamedTuple):
    text: str
    is_soft: bool = False
    # Keeps apart soft names that read the same, such as a variable before and after a loop.
    tag: object = None

    def __str__(self) -> str:
        return self.text


class Floor(NamedTuple):
    numerator: Dim
    denominator: Dim

    def __str__(self) -> str:
        return f"{_operand(self.numerator, '+-')}//{_operand(self.denominator, '+-*/')}"


_Atom: TypeAlias = Name | Floor
_Monomial: TypeAlias = frozenset[tuple[_Atom, int]]
_ONE: _Monomial = frozenset()


class Symbolic(_Open):
    """A sum of terms over an int. That int and negative powers come only from exact division."""

    __slots__ = ("_hash", "denominator", "name", "terms", "weight")

    def __init__(self, terms: Mapping[_Monomial, int], denominator: int = 1) -> None:
        self.terms, self.denominator = terms, denominator
        self._hash = hash((frozenset(terms.items()), denominator))
        self.weight: int = sum(
            [abs(power) * _weight_of(atom) for monomial in terms for atom, power in monomial]
        )
        # Most sizes are one name and nothing else, which needs no arithmetic.
        self.name: Name | None = None
        if self.weight == denominator == len(terms) == 1 and 1 in terms.values():
            (((atom, power),),) = terms
            self.name = atom if power == 1 and isinstance(atom, Name) else None

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Symbolic)
            and self.terms == other.terms
            and self.denominator == other.denominator
        )

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        below: dict[_Atom, int] = {}
        for atom, power in [factor for monomial in self.terms for factor in monomial]:
            if power < 0:
                below[atom] = max(below.get(atom, 0), -power)
        divisor = _polynomial({frozenset(below.items()): self.denominator})
        if divisor != 1:
            return str(Floor(self * divisor, divisor))
        terms = [(n < 0, not m, _spelled(m, abs(n))) for m, n in self.terms.items()]
        return "".join(["+-"[minus] + text for minus, _, text in sorted(terms)]).lstrip("+")


Dim: TypeAlias = "int | _Open"


def _weight_of(atom: _Atom) -> int:
    if isinstance(atom, Name):
        return 1
    return 1 + sum([x.weight for x in atom if isinstance(x, Symbolic)])


def _operand(size: Dim, looser: str) -> str:
    text = str(size)
    return f"({text})" if any(sign in text for sign in looser) else text


def _spelled(monomial: _Monomial, coefficient: int) -> str:
    atoms = sorted([str(atom) for atom, power in monomial for _ in range(power)])
    factors = [str(coefficient)] * (coefficient != 1 or not atoms) + atoms
    return "*".join([f"({x})" if "//" in x and len(factors) > 1 else x for x in factors])


def _of_atom(atom: _Atom) -> Dim:
    size = Symbolic({frozenset([(atom, 1)]): 1})
    return size if size.weight <= _MAX_WEIGHT else UNKNOWN


def named(text: str) -> Dim:
    return _of_atom(Name(text))


def soft(text: str, tag: object = None) -> Dim:
    return _of_atom(Name(text, True, tag))


def _parts(size: Dim) -> tuple[Mapping[_Monomial, int], int]:
    if isinstance(size, Symbolic):
        return size.terms, size.denominator
    assert isinstance(size, int)
    return {_ONE: size} if size else {}, 1


def _polynomial(terms: Mapping[_Monomial, int], denominator: int = 1) -> Dim:
    common = math.gcd(denominator, *terms.values()) * (1 if denominator > 0 else -1)
    terms, denominator = {m: n // common for m, n in terms.items() if n}, denominator // common
    if terms.keys() <= {_ONE}:
        return terms.get(_ONE, 0) if denominator == 1 else UNKNOWN
    if len(terms) > _MAX_TERMS or max(denominator, *map(abs, terms.values())) > _MAX_COEFFICIENT:
        return UNKNOWN
    size = Symbolic(terms, denominator)
    return size if size.weight <= _MAX_WEIGHT else UNKNOWN


def _are_known(a: object, b: object) -> bool:
    return isinstance(a, (int, Symbolic)) and isinstance(b, (int, Symbolic))


def _add(a: Dim, b: Dim) -> Dim:
    if not _are_known(a, b):
        return UNKNOWN
    if a == 0 or b == 0:
        return b if a == 0 else a
    (left, p), (right, q) = _parts(a), _parts(b)
    return _polynomial(
        {m: left.get(m, 0) * q + right.get(m, 0) * p for m in {*left, *right}}, p * q
    )


def _times(left: _Monomial, right: _Monomial, sign: int = 1) -> _Monomial:
    powers = dict(left)
    for atom, power in right:
        powers[atom] = powers.get(atom, 0) + sign * power
    return frozenset([factor for factor in powers.items() if factor[1]])


def _multiply(a: Dim, b: Dim) -> Dim:
    if not _are_known(a, b):
        return UNKNOWN
    if a == 1 or b == 1:
        return b if a == 1 else a
    (left, p), (right, q) = _parts(a), _parts(b)
    terms: dict[_Monomial, int] = {}
    for m, x in left.items():
        for n, y in right.items():
            monomial = _times(m, n)
            terms[monomial] = terms.get(monomial, 0) + x * y
    return _polynomial(terms, p * q)


def divide_exactly(a: Dim, b: Dim) -> Dim:
    """The quotient, where the program would have failed if there were a remainder."""
    if isinstance(a, int) and isinstance(b, int):
        return a // b if b and not a % b else UNKNOWN
    if not _are_known(a, b) or b == 0:
        return UNKNOWN
    if b == 1:
        return a
    (left, p), (right, q) = _parts(a), _parts(b)
    divisor, n = next(iter(right.items()))
    if len(right) == 1:
        return _polynomial({_times(m, divisor, -1): x * q for m, x in left.items()}, p * n)
    for m, x in left.items():  # It may be a single term.
        if (quotient := _polynomial({_times(m, divisor, -1): x * q}, p * n)) * b == a:
            return quotient
    return _of_atom(Floor(a, b))


def _is_whole(size: Dim) -> bool:
    terms, denominator = _parts(size)
    return denominator == 1 and all(power > 0 for m in terms for _, power in m)


def _floor_divide(a: Dim, b: Dim) -> Dim:
    if not _are_known(a, b) or b == 0:
        return UNKNOWN
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    quotient = divide_exactly(a, b)
    if b == 1 or (quotient is not UNKNOWN and _is_whole(quotient)):
        return quotient
    if isinstance(b, int) and b > 0 and _is_whole(a):
        # One spelling for equal sizes: multiples of the divisor leave the floor.
        terms = _parts(a)[0]
        whole = {m: n // b for m, n in terms.items() if n % b == 0 or not m}
        rest = a - _polynomial(whole) * b
        return _polynomial(whole) + (0 if isinstance(rest, int) else _of_atom(Floor(rest, b)))
    return _of_atom(Floor(a, b))


def product(sizes: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for size in sizes:
        total *= size
    return total


def names_in(size: Dim) -> Iterator[Name]:
    if isinstance(size, Symbolic):
        for atom in {atom for monomial in size.terms for atom, _ in monomial}:
            if isinstance(atom, Name):
                yield atom
            else:
                yield from names_in(atom.numerator)
                yield from names_in(atom.denominator)


def is_firm(size: Dim) -> bool:
    """Whether it is made of ints and hard names alone."""
    return size is not UNKNOWN and not any(name.is_soft for name in names_in(size))


def _rebuilt(size: Dim, value_of: Callable[[Name], Dim], divide: Callable[[Dim, Dim], Dim]) -> Dim:
    if not isinstance(size, Symbolic):
        return size
    if size.name is not None:
        return value_of(size.name)
    # Over one denominator, as no single term need be whole.
    above: Dim = 0
    below: Dim = 1
    for monomial, coefficient in size.terms.items():
        term: Dim = coefficient
        divisor: Dim = 1
        for atom, power in monomial:
            if isinstance(atom, Name):
                value = value_of(atom)
            else:
                value = divide(*[_rebuilt(part, value_of, divide) for part in atom])
            for _ in range(abs(power)):
                term, divisor = (term * value, divisor) if power > 0 else (term, divisor * value)
        above, below = above * divisor + term * below, below * divisor
    return divide_exactly(above, below * size.denominator)


def substitute(size: Dim, value_of: Callable[[Name], Dim | None]) -> Dim:
    """Replace all names at once. One for which `value_of` gives None stays."""

    def replaced(name: Name) -> Dim:
        value = value_of(name)
        return _of_atom(name) if value is None else value

    return _rebuilt(size, replaced, _floor_divide)


def without_remainders(size: Dim) -> Dim:
    """With each `//` taken as exact."""

    def divide(a: Dim, b: Dim) -> Dim:
        return a // b if isinstance(a, int) and isinstance(b, int) else divide_exactly(a, b)

    return _rebuilt(size, _of_atom, divide)


def _sampled(size: Dim, offset: int, rounds: bool) -> Fraction:
    """Its value where each name is `offset` above a large, very divisible number of its own."""
    from fractions import Fraction  # Only the plugin comes here, and it is slow to import.

    terms, denominator = _parts(size)
    total = Fraction(0)
    for monomial, coefficient in terms.items():
        term = Fraction(coefficient, denominator)
        for atom, power in monomial:
            if isinstance(atom, Name):
                value = Fraction((zlib.crc32(atom.text.encode()) + 1) * (720720 << 12) + offset)
            else:
                above, below = [_sampled(part, offset, rounds) for part in atom]
                floors = rounds and isinstance(atom.denominator, int)
                value = Fraction(above // below) if floors else above / below
            term *= value**power
        total += term
    return total


def differ(a: Dim, b: Dim) -> bool:
    """Whether they are provably different. Sizes that agree whenever `n` is even are not."""
    if a == b:
        return False
    gap = a - b
    if isinstance(gap, int):
        return gap != 0
    if not is_firm(gap):
        return False
    try:
        return all(_sampled(gap, *reading) for reading in [(0, False), (0, True), (1, True)])
    except ZeroDivisionError:
        return False


def less(a: Dim, b: Dim) -> bool:
    """Whether `a` is below `b` whatever the names stand for."""
    gap = a - b
    return isinstance(gap, int) and gap < 0


def at_most(a: Dim, b: Dim) -> bool:
    """Whether `a` is at most `b` once the names are large enough."""
    gap = b - a
    if not isinstance(gap, int) and is_firm(gap):
        gap = without_remainders(gap)
    if isinstance(gap, Symbolic):
        return is_firm(gap) and all(n > 0 for monomial, n in gap.terms.items() if monomial)
    return isinstance(gap, int) and gap >= 0


def smaller(a: Dim, b: Dim) -> Dim:
    """The lesser of two sizes, which is soft unless it is plain which that is."""
    if a is UNKNOWN or b is UNKNOWN:
        return UNKNOWN
    # A name is at least 1, but may be below any other number.
    can_order = isinstance(a, int) == isinstance(b, int) or a in (0, 1) or b in (0, 1)
    if can_order and (at_most(a, b) or at_most(b, a)):
        return a if at_most(a, b) else b
    return soft("min({}, {})".format(*sorted(map(str, (a, b)))), frozenset((a, b)))


def ceil_divide(a: Dim, b: Dim) -> Dim:
    return (a + b - 1) // b


def firmer(a: Dim, b: Dim) -> Dim:
    """Of two sizes that must be equal, the one that says more."""
    if isinstance(a, int) or b is UNKNOWN:
        return a
    return b if isinstance(b, int) or a is UNKNOWN or (is_firm(b) and not is_firm(a)) else a


def either(a: Dim, b: Dim) -> Dim:
    """A size that is right on both of two paths. One of them may have proved a `//` exact."""
    if a == b:
        return a
    for floored, exact in [(a, b), (b, a)]:
        if (
            isinstance(exact, Symbolic)
            and not _is_whole(exact)
            and without_remainders(floored) == exact
        ):
            return floored
    return UNKNOWN


def known(value: _T) -> _T:
    """An option that a rule must know to go on."""
    if isinstance(value, _Open):
        raise Undecided
    return value


def int_of(size: Dim) -> int:
    if not isinstance(size, int):
        raise Undecided
    return size

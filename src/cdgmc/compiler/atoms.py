"""Exact algebra on linear atoms."""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from fractions import Fraction

from cdgmc.compiler.limits import check_number
from cdgmc.plan.steps import EQUALITIES, STRICT, TOLERANCE_SIGN, Atom, Exact, magnitude

Terms = tuple[tuple[str, int], ...]

_LARGEST_ROOM = Fraction(10**300)
_MOST_ROOM_COLUMNS = 32
_FLOAT32_INTEGERS = 2**24


def plain(value: Exact) -> Exact:
    """Whole numbers as `int`, which is faster and prints shorter."""
    return value.numerator if value.denominator == 1 else value


def add_terms(*scaled: tuple[Exact, Iterable[tuple[str, Exact]]]) -> dict[str, Exact]:
    """The sum of factor * terms, without the columns that cancel."""
    total: dict[str, Exact] = {}
    for factor, terms in scaled:
        for name, value in terms:
            total[name] = total.get(name, 0) + factor * value
    return {name: value for name, value in total.items() if value}


def opposite(terms: Terms) -> Terms:
    return tuple((name, -value) for name, value in terms)


def on_grid(terms: Iterable[tuple[str, Exact]], grids: Container[str]) -> bool:
    return all(name in grids for name, _ in terms)


def make_atom(
    terms: Mapping[str, Exact], constant: Exact, relation: str, grids: Container[str]
) -> Atom | bool:
    """The canonical atom: coprime whole coefficients, and tightened if it reads only grids."""
    if not terms:
        if relation in EQUALITIES:
            return constant == 0
        return constant > 0 if relation in STRICT else constant >= 0
    multiple = math.lcm(*(value.denominator for value in terms.values()))
    whole = sorted((name, int(value * multiple)) for name, value in terms.items())
    divisor = math.gcd(*(value for _, value in whole))
    if relation in EQUALITIES and whole[0][1] < 0:
        divisor = -divisor
    reduced = tuple((name, value // divisor) for name, value in whole)
    constant = plain(Fraction(constant * multiple, divisor))
    check_number(constant.numerator, constant.denominator, *(value for _, value in reduced))
    if not on_grid(reduced, grids):
        return Atom(reduced, constant, "~=" if relation in EQUALITIES else relation)
    if relation in EQUALITIES:
        return constant.denominator == 1 and Atom(reduced, constant, "==")
    tightened = math.ceil(constant) - 1 if relation in STRICT else math.floor(constant)
    return Atom(reduced, tightened, ">=")


def implies(first: Atom, second: Atom) -> bool:
    """Whether `first` implies `second` by their constants alone, tolerances included."""
    if second.relation in EQUALITIES:
        return first.comparison == second.comparison
    if first.relation in EQUALITIES:
        return any(implies(half, second) for half in first.halves())
    if first.terms != second.terms:
        return False
    if TOLERANCE_SIGN[first.relation] > TOLERANCE_SIGN[second.relation]:
        return False
    if first.constant != second.constant:
        return first.constant < second.constant
    return first.relation in STRICT or second.relation not in STRICT


def excludes(first: Atom, second: Atom) -> bool:
    """Whether two inequalities on opposite terms leave no real value between them."""
    room = first.constant + second.constant
    return room < 0 or (room == 0 and (first.relation in STRICT or second.relation in STRICT))


def cancel(pivot: Atom, other: Atom, column: str, grids: Container[str]) -> Atom | bool:
    """Eliminate `column` from `other`. `pivot` is an equality, or bounds the opposite side."""
    in_pivot, in_other = pivot.coefficient(column), other.coefficient(column)
    pivot_factor, other_factor = -in_other if in_pivot > 0 else in_other, abs(in_pivot)
    terms = add_terms((pivot_factor, pivot.terms), (other_factor, other.terms))
    constant = pivot_factor * pivot.constant + other_factor * other.constant
    atom = make_atom(terms, constant, _joint_relation(pivot, other, column in grids), grids)
    if isinstance(atom, bool) or TOLERANCE_SIGN[atom.relation] > 0 or on_grid(atom.terms, grids):
        return atom
    rounds = column not in grids and not _is_a_float(pivot, grids) and not _is_a_float(other, grids)
    shrink = Fraction(atom.terms[0][1], terms[atom.terms[0][0]])
    room: dict[str, float] = defaultdict(float)
    for factor, parent in ((pivot_factor, pivot), (other_factor, other)):
        rounded = (*parent.terms, ("", parent.constant)) if rounds else ()
        scale = float(min(abs(factor * shrink), _LARGEST_ROOM))
        for name, weight in (*parent.room, *rounded):
            room[name] += min(scale * min(max(weight, -weight), 1e300), 1e300)
    in_a_chain = column not in grids and _is_a_link(pivot, grids) and _is_a_link(other, grids)
    between = pivot.between + other.between if in_a_chain else 0
    if in_a_chain and pivot.relation in STRICT and other.relation in STRICT:
        between += 1  # the cancelled column's own float
    return atom._replace(room=_shortened(room), between=between)


def _shortened(room: Mapping[str, float]) -> tuple[tuple[str, float], ...]:
    """Only long chains have more columns, and where their bounds bind those are of one size."""
    named = sorted((weight, name) for name, weight in room.items() if name and weight)
    dropped, kept = named[:-_MOST_ROOM_COLUMNS], named[-_MOST_ROOM_COLUMNS:]
    share = sum(weight for weight, _ in dropped) / max(len(kept), 1)
    constant = [("", room[""])] if room.get("") else []
    return (*constant, *sorted((name, weight + share) for weight, name in kept))


def _joint_relation(pivot: Atom, other: Atom, cancels_a_grid: bool) -> str:
    if other.relation in EQUALITIES:
        return "=="
    relations = pivot.relation, other.relation
    for strict in (">>", ">"):
        if strict in relations:
            return strict
    # A grid's bounds can leave a single point, which a float reaches only by the tolerance.
    enough = any if cancels_a_grid else all
    return "~>=" if enough(TOLERANCE_SIGN[relation] > 0 for relation in relations) else ">="


def _is_a_link(atom: Atom, grids: Container[str]) -> bool:
    """Whether it compares a real column with a constant or with another real column."""
    if TOLERANCE_SIGN[atom.relation] or any(name in grids for name, _ in atom.terms):
        return False
    weights = sorted(value for _, value in atom.terms)
    return len(weights) == 1 or (weights == [-1, 1] and atom.constant == 0)


def _is_a_float(atom: Atom, grids: Container[str]) -> bool:
    """Whether a column can sit exactly on this bound: another column, or a small whole number."""
    small = atom.constant.denominator == 1 and magnitude(atom.constant) <= _FLOAT32_INTEGERS
    return small and atom.relation == ">=" and not atom.room and _is_a_link(atom, grids)

"""What a dead end teaches: a clause on the earlier columns.

Every valid row meets that clause, and the present values do not. So a walk that follows its
lessons skips nothing that could have been completed, and still makes the least change.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from itertools import pairwise, product
from typing import NamedTuple

from cdgmc.plan.numbers import NumberFormat
from cdgmc.plan.steps import Atom, Clause, Exact
from cdgmc.runtime.exact.placing import Interval, Placement, holds, limit_of
from cdgmc.runtime.exact.wedge import Ramp, first_in_wedge

# A split rules out few values of the last column but many of those before it, and a leap does
# the opposite. So a column leaps only after this many lessons.
_SPLITS_BEFORE_A_LEAP = 4


class Demand(NamedTuple):
    """A weighted sum of columns must rise by `rise` from its present value."""

    terms: dict[str, Exact]
    rise: Exact
    strict: bool = False
    tolerance: Exact = 0  # the equality tolerance has taken this much off the rise

    def plus(self, other: "Demand") -> "Demand":
        terms = {n: self.terms.get(n, 0) + other.terms.get(n, 0) for n in self.terms | other.terms}
        return Demand(
            {name: weight for name, weight in terms.items() if weight},
            self.rise + other.rise,
            self.strict or other.strict,
            self.tolerance + other.tolerance,
        )

    def times(self, factor: Exact) -> "Demand":
        terms = {name: weight * factor for name, weight in self.terms.items()}
        return Demand(terms, self.rise * factor, self.strict, self.tolerance * factor)

    def raised(self, amount: Exact) -> "Demand":
        return self._replace(rise=self.rise + amount)

    @property
    def least_whole_rise(self) -> int:
        return math.floor(self.rise) + 1 if self.strict else math.ceil(self.rise)


class Lessons:
    """`earlier` holds the placements that led to a dead end, in order."""

    def __init__(
        self,
        earlier: Mapping[str, Placement],
        values: Mapping[str, Exact],
        formats: Mapping[str, NumberFormat],
        may_leap: bool,
    ) -> None:
        self._may_leap = may_leap
        self._earlier, self._values, self._formats = earlier, values, formats

    def from_dead_end(self, dead_end: Placement) -> Clause | None:
        """None if the column's only values lie beyond the largest float.

        Its forbidden intervals overlap from end to end. For it to have a value, an earlier column
        must switch one of them off, or two neighbours must draw apart.
        """
        cover = dead_end.cover()
        if cover is None:
            return None
        column = dead_end.step.column
        clauses = [interval.clause for interval in cover]
        guards = (a for clause in clauses for a in clause.atoms if not a.coefficient(column))
        halves = (half for guard in guards for half in guard.halves())
        atoms = [half for half in halves if not holds(half, self._values, self._formats)]
        for below, above in pairwise(cover):
            lowers, uppers = self._limits(below, column, 1), self._limits(above, column, -1)
            for lower, upper in product(lowers, uppers):
                demands = self._to_make_room(dead_end, lower, upper)
                atoms += (self._atom(demand) for demand in demands if demand.terms)
        rules = {rule for clause in clauses for rule in clause.rules}
        rules.update(dead_end.step.lattice.rules if dead_end.step.lattice else ())
        return Clause(_weakest_atoms(atoms), tuple(sorted(rules)), derived=True)

    def _limits(self, interval: Interval, column: str, sign: int) -> Iterator[Demand]:
        """Its lower or upper limits: sign * column, plus each sum's rise, must reach it."""
        for atom in interval.clause.atoms:
            if (weight := sign * atom.coefficient(column)) > 0:
                limit = limit_of(atom, column, self._values, self._formats)
                terms = {n: Fraction(value, weight) for n, value in atom.terms if n != column}
                yield Demand(dict(terms), limit.edge, limit.strict, limit.aim - limit.edge)

    def _to_make_room(self, dead_end: Placement, lower: Demand, upper: Demand) -> list[Demand]:
        """One of these must be met for a value to lie between the two limits."""
        both = lower.plus(upper)
        above = dead_end.storable(1, lower.rise, lower.strict)
        negated_below = dead_end.storable(-1, -lower.rise, not lower.strict)
        if both.least_whole_rise > 0 or above is None or negated_below is None:
            return [both]  # the limits cross
        # They lie between two neighbouring values, which a lattice carries along with its offset.
        lattice, spacing = dead_end.step.lattice, above + negated_below
        offset = dict(lattice.terms if lattice else ())
        lower = lower.plus(Demand(offset, -above))
        upper = upper.plus(Demand(offset, -above).times(-1))
        if not dead_end.step.scale:
            return [lower.raised(spacing), upper]
        return self._on_grid(lower.times(Fraction(1, spacing)), upper.times(Fraction(1, spacing)))

    def _on_grid(self, lower: Demand, upper: Demand) -> list[Demand]:
        """The limits are on a whole number, and lie between its values -1 and 0."""
        split = [lower.raised(1), upper]
        read = [name for name in self._earlier if name in lower.terms or name in upper.terms]
        if not (self._may_leap and read) or not self._formats[read[-1]].scale:
            return split
        if len(read) > 1 and len(self._earlier[read[-1]].lessons) < _SPLITS_BEFORE_A_LEAP:
            return split
        return self._leap(lower, upper, read[-1])

    def _leap(self, lower: Demand, upper: Demand, column: str) -> list[Demand]:
        """`column` goes to where the limits hold a whole number, or other columns shift them."""
        ramps, rests = [], []
        for limit in (lower, upper):
            slope = Fraction(limit.terms.get(column, 0))
            rest = limit.plus(Demand({column: -slope}, 0)).times(slope.denominator)
            ramps.append(Ramp(-rest.least_whole_rise, slope.numerator, slope.denominator))
            rests.append(rest)
        leaps = []
        for sign in (1, -1):
            facing = (ramp._replace(slope=sign * ramp.slope) for ramp in ramps)
            if (distance := first_in_wedge(*facing)) is not None:
                leaps.append(Demand({column: sign}, distance))
        if not leaps and column not in lower.plus(upper).terms:
            # Parallel limits are limits on one whole number again, and it too has no value.
            return self._on_grid(rests[0].raised(ramps[0].start), rests[1].raised(-ramps[0].start))
        return leaps + [rest.raised(1 - rest.least_whole_rise) for rest in rests]

    def _atom(self, demand: Demand) -> Atom:
        multiple = math.lcm(*(weight.denominator for weight in demand.terms.values()))
        divisor = math.gcd(*(int(weight * multiple) for weight in demand.terms.values()))
        demand = demand.times(Fraction(multiple, divisor))
        terms = tuple(sorted((name, int(weight)) for name, weight in demand.terms.items()))
        present = sum(weight * self._values[name] for name, weight in terms)
        if all(self._formats[name].scale for name, _ in terms):
            return Atom(terms, -present - demand.least_whole_rise, ">=")
        # A value that moves should land on the solution, and not on the edge of its tolerance.
        constant = -present - demand.rise - max(demand.tolerance, 0)
        tolerant = Atom(terms, constant, "~>=")
        may_lean = demand.tolerance > 0 and not demand.strict
        if may_lean and not holds(tolerant, self._values, self._formats):
            return tolerant
        return Atom(terms, constant, ">" if demand.strict else ">=")


def _weakest_atoms(atoms: Iterable[Atom]) -> tuple[Atom, ...]:
    """Of inequalities that differ only in their constants, the one that asks least."""
    ascending = sorted(atoms, key=lambda atom: atom.constant)
    return tuple({(atom.terms, atom.relation): atom for atom in ascending}.values())

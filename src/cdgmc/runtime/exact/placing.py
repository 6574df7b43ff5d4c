"""One step of a plan in exact arithmetic. This is the definition that the fast passes follow."""

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import NamedTuple

from cdgmc.plan.numbers import NumberFormat
from cdgmc.plan.steps import (
    STRICT,
    TOLERANCE_SIGN,
    Atom,
    Clause,
    Exact,
    Step,
    magnitude,
)

# What set a column's value, for the gradient. From FIRST_BOUND on, its step's bounds in turn.
UNMOVED, CONSTANT, FIRST_BOUND = 0, 1, 2


class Margin(NamedTuple):
    times: Fraction
    size: Exact  # taken for every column, since the later ones have no value yet


class Limit(NamedTuple):
    """sign * column >= edge, or > if strict. Upper limits are lower limits on the negation."""

    edge: Exact
    strict: bool
    aim: Exact  # the edge without its tolerance: where a moved value should land
    pick: int
    atom: Atom

    def allows(self, oriented: Exact) -> bool:
        return oriented > self.edge or (oriented == self.edge and not self.strict)


class Interval(NamedTuple):
    """The values that one clause forbids: those that pass none of its limits."""

    clause: Clause
    limits: dict[int, Limit]  # by sign

    def forbids(self, value: Exact) -> bool:
        return not any(limit.allows(sign * value) for sign, limit in self.limits.items())


def tolerance_of(atom: Atom, formats: Mapping[str, NumberFormat]) -> float:
    if not TOLERANCE_SIGN[atom.relation]:
        return 0.0
    reals = (formats[name].epsilon for name, _ in atom.terms if not formats[name].scale)
    return TOLERANCE_SIGN[atom.relation] * len(atom.terms) * max(reals, default=0.0)


def margin_of(
    atom: Atom, column: str, formats: Mapping[str, NumberFormat]
) -> tuple[float, list[tuple[str, float]]]:
    """One unit of margin on `column`: a constant, and weights for the sizes of columns."""
    target = formats[column]
    if target.scale or atom.relation == "~>=":
        return 0.0, []
    room = {name: w * float(Fraction(1, abs(atom.coefficient(column)))) for name, w in atom.room}
    # A strict bound at zero would else be met by a float too small to compute with.
    strict_room = 1 if atom.relation in STRICT else 0
    constant = (sum(room.values()) + strict_room) * target.near_zero
    constant += room.pop("", 0.0) * target.epsilon
    return constant, [(name, weight * formats[name].epsilon) for name, weight in room.items()]


def limit_of(
    atom: Atom,
    column: str,
    values: Mapping[str, Exact],
    formats: Mapping[str, NumberFormat],
    margin: Margin | None = None,
    pick: int = CONSTANT,
) -> Limit:
    parts = [atom.constant, *(value * values[n] for n, value in atom.terms if n != column)]
    weight = abs(atom.coefficient(column))
    edge = aim = Fraction(-sum(parts), weight)
    if tolerance := Fraction(tolerance_of(atom, formats)):
        # The tolerance grows with the column's own size, so solve for the column once more.
        edge -= tolerance * sum(map(magnitude, parts)) / weight
        edge /= 1 + tolerance if edge > 0 else 1 - tolerance
    if margin:
        constant, weights = margin_of(atom, column, formats)
        edge += margin.times * (
            Fraction(constant) + margin.size * Fraction(sum(w for _, w in weights))
        )
    return Limit(edge, atom.relation in STRICT, aim, pick, atom)


def holds(atom: Atom, values: Mapping[str, Exact], formats: Mapping[str, NumberFormat]) -> bool:
    column = atom.terms[0][0]
    return all(
        limit_of(half, column, values, formats).allows(
            values[column] if half.terms[0][1] > 0 else -values[column]
        )
        for half in atom.halves()
    )


class Placement:
    """The values that one column may take, given the earlier ones."""

    def __init__(
        self, step: Step, values: Mapping[str, Exact], formats: Mapping[str, NumberFormat]
    ):
        self.step, self._values, self._formats = step, values, formats
        self.format = formats[step.column]
        self._may_lean = True
        self._planned: list[Interval] = []  # from the step's own clauses
        self.lessons: list[Interval] = []  # from dead ends of later columns
        self.forbidden: list[Interval] = []  # both, with the lessons merged
        self.blockers: list[Interval] = []  # those that the search for a value ran into

    def restrict(self, margin: Margin | None, with_derived: bool) -> None:
        column, pick = self.step.column, FIRST_BOUND
        self._may_lean = with_derived
        for clause in self.step.clauses:
            bounds = [atom for atom in clause.atoms if atom.coefficient(column)]
            guards = (atom for atom in clause.atoms if atom not in bounds)
            if (with_derived or not clause.derived) and not any(
                holds(guard, self._values, self._formats) for guard in guards
            ):
                self._planned.append(self._forbidden_by(clause, enumerate(bounds, pick), margin))
            pick += len(bounds)
        self.forbidden = list(self._planned)

    def learn(self, lesson: Clause) -> None:
        """Add a clause of inequalities that the last value of `nearest` breaks."""
        bounds = ((CONSTANT, atom) for atom in lesson.atoms if atom.coefficient(self.step.column))
        interval = self._forbidden_by(lesson, bounds, margin=None)
        self.lessons.append(interval)
        # Values are tried outwards, so all between two that failed fail too: the intervals merge.
        if len(self.lessons) > 1 and not self.step.category:
            last = self.forbidden.pop()
            signs = interval.limits.keys() & last.limits.keys()
            limits = {sign: max(interval.limits[sign], last.limits[sign]) for sign in signs}
            interval = Interval(lesson, limits)
        self.forbidden.append(interval)

    def _forbidden_by(
        self, clause: Clause, bounds: Iterable[tuple[int, Atom]], margin: Margin | None
    ) -> Interval:
        limits: dict[int, Limit] = {}
        for pick, atom in bounds:
            sign = 1 if atom.coefficient(self.step.column) > 0 else -1
            limit = limit_of(atom, self.step.column, self._values, self._formats, margin, pick)
            limits[sign] = min(limit, limits.get(sign, limit))
        return Interval(clause, limits)

    def cover(self) -> list[Interval] | None:
        """Intervals that together forbid every value, lowest first. None if there are no such."""
        every = [*self._planned, *self.lessons]
        entered = [interval for interval in every if -1 not in interval.limits]
        ahead = [interval for interval in every if -1 in interval.limits]
        ahead.sort(key=lambda interval: interval.limits[-1])
        chain: list[Interval] = []
        while entered:
            if endless := [interval for interval in entered if 1 not in interval.limits]:
                return [*chain, endless[0]]
            chain.append(max(entered, key=lambda interval: interval.limits[1]))
            top = chain[-1].limits[1]
            after = self.storable(1, top.edge, top.strict)
            entered = []
            while ahead and after is not None and not ahead[-1].limits[-1].allows(-after):
                interval = ahead.pop()
                if interval.forbids(after):
                    entered.append(interval)
        return None

    def allows(self, value: Exact) -> bool:
        return not any(interval.forbids(value) for interval in self.forbidden)

    def nearest(self, start: Exact) -> tuple[Exact, int] | None:
        """The allowed value nearest to `start` and what set it, or None if there is none."""
        rounded = self.format.nearest(start) if self.step.scale else start
        if self.step.fixed:
            self.blockers = [interval for interval in self.forbidden if interval.forbids(start)]
            return (start, UNMOVED) if rounded == start and not self.blockers else None
        if not self.step.lattice and self.allows(rounded):
            return rounded, UNMOVED
        if self.step.category:
            first = self._push(1, 0, self.forbidden)
            return first and (first[0], CONSTANT)
        # A value may stay by the equality tolerance, but moves by it only as a last resort.
        found = self._either_way(start, [self._tightened(interval) for interval in self.forbidden])
        if not found and self._may_lean:
            self.blockers.clear()
            found = self._either_way(start, self.forbidden)
        return found

    def _tightened(self, interval: Interval) -> Interval:
        limits = {
            sign: limit._replace(edge=max(limit.edge, self.format.nearest(limit.aim)))
            if limit.aim > limit.edge
            else limit
            for sign, limit in interval.limits.items()
        }
        return Interval(interval.clause, limits)

    def _either_way(self, start: Exact, intervals: list[Interval]) -> tuple[Exact, int] | None:
        found = filter(None, [self._push(sign, start, intervals) for sign in (-1, 1)])
        return min(found, key=lambda placed: magnitude(placed[0] - start), default=None)

    def storable(self, sign: int, edge: Exact, strict: bool) -> Exact | None:
        """The least oriented value from `edge` on that the column can hold."""
        least = self.format.at_least(edge, strict)
        if least is None or not (lattice := self.step.lattice):
            return least
        offset = sign * (lattice.constant + sum(v * self._values[n] for n, v in lattice.terms))
        strides = Fraction(edge - offset, lattice.stride)
        whole = math.floor(strides) + 1 if strict else math.ceil(strides)
        before = self.format.nearest(offset + (whole - 1) * lattice.stride)
        if before >= least:  # that point lies short of the edge, but its float does not
            return before
        return max(least, self.format.nearest(offset + whole * lattice.stride))

    def _push(self, sign: int, start: Exact, intervals: list[Interval]) -> tuple[Exact, int] | None:
        is_free = not self.step.scale and not self.step.lattice
        value = sign * start if is_free else self.storable(sign, sign * start, strict=False)
        pick = UNMOVED
        while value is not None:
            inside = [interval for interval in intervals if interval.forbids(sign * value)]
            if not inside:
                return sign * value, pick
            if closed := [interval for interval in inside if sign not in interval.limits]:
                self.blockers.append(closed[0])
                return None
            self.blockers.append(max(inside, key=lambda interval: interval.limits[sign]))
            limit = self.blockers[-1].limits[sign]
            value, pick = self.storable(sign, limit.edge, limit.strict), limit.pick
            if value is not None and limit.aim > limit.edge and not self.step.lattice:
                landing = self.format.nearest(limit.aim)
                value = landing if landing > value and self.allows(sign * landing) else value
        return None

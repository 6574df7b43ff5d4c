"""Correct one row in exact arithmetic. Only rows that a fast pass cannot settle come here."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import chain, product
from typing import NamedTuple

from cdgmc.compiler.portable.formats import Format
from cdgmc.compiler.portable.placing import CONSTANT, FIRST_BOUND, Margin, Placement, holds
from cdgmc.compiler.portable.plan import (
    EQUALITIES,
    MARGINS,
    SHARES,
    Atom,
    Clause,
    Exact,
    Group,
    Plan,
    magnitude,
)
from cdgmc.errors import RowError

_SEARCH_EFFORT = 100_000  # clause evaluations, in the search by pinning
_MOST_WALKS = 400
_MOST_LESSONS = 32
_PINS = 10

Lesson = Callable[[Placement, Mapping[str, Exact]], Clause | None]


class Walk(NamedTuple):
    values: dict[str, Exact]
    picks: list[int]
    dead_end: Placement | None


class RowSolver:
    """Corrects one group of one row."""

    def __init__(
        self, plan: Plan, group: Group, formats: Mapping[str, Format], row: Mapping[str, Exact]
    ) -> None:
        self._plan, self._group, self._row = plan, group, row
        self._formats = {step.column: formats[step.column] for step in group.steps}
        self._position = {step.column: index for index, step in enumerate(group.steps)}
        self._pinned: dict[str, Exact] = {}
        size = sum(len(step.clauses) + 1 for step in group.steps)
        self._walks_allowed = max(10, min(_MOST_WALKS, _SEARCH_EFFORT // size))

    def solve(self, row_name: str) -> Walk:
        first = self._walk(with_derived=not self._group.written_first)
        if first.dead_end and self._group.written_first:
            first = self._walk()
        if not first.dead_end:
            return first
        found = None if first.dead_end.step.fixed else self._search(first) or self._from_witness()
        if found:
            return found
        raise RowError(f"{row_name} cannot be corrected: {self._reason(first.dead_end)}")

    def _walk(
        self, extra: Sequence[Clause] = (), margin: Margin | None = None, with_derived: bool = True
    ) -> Walk:
        values = dict(self._pinned)
        picks: list[int] = []
        added: dict[str, list[Clause]] = {}
        for clause in extra:
            added.setdefault(self._last_column(clause), []).append(clause)
        for step in self._group.steps:
            step = step if with_derived else step._replace(lattice=None)
            clauses = [*step.clauses, *added.get(step.column, ())]
            for share in SHARES if margin and not step.fixed else (0,):
                own = margin._replace(times=margin.times * Fraction(share)) if margin else None
                placement = Placement(step, values, self._formats)
                placement.restrict(clauses, own, with_derived)
                if placed := placement.nearest(self._row[step.column]):
                    break
            if placed is None:
                return Walk(values, picks, placement)
            values[step.column] = placed[0]
            is_own = placed[1] < FIRST_BOUND or placed[1] - FIRST_BOUND < len(list(step.bounds()))
            picks.append(placed[1] if is_own else CONSTANT)
        return Walk(values, picks, None)

    def _last_column(self, clause: Clause) -> str:
        names = [name for atom in clause.atoms for name, _ in atom.terms if name in self._position]
        return max(names, key=self._position.__getitem__)

    def _search(self, first: Walk) -> Walk | None:
        size = max(map(magnitude, [*self._row.values(), *first.values.values()]))
        attempts = chain(
            (self._learn(first, lesson, [])[0] for lesson in (self._exclusion, self._widening)),
            (self._walk(margin=Margin(Fraction(times), size)) for times in MARGINS),
        )
        found = next((walk for walk in attempts if not walk.dead_end), None)
        return found or self._search_by_pinning(first)

    def _learn(self, walk: Walk, lesson: Lesson, known: list[Clause]) -> tuple[Walk, list[Clause]]:
        """Add a clause on the earlier columns for each dead end, until a walk gets through."""
        for _ in range(_MOST_LESSONS):
            if not walk.dead_end or (clause := lesson(walk.dead_end, walk.values)) is None:
                break
            known = [*known, clause]
            walk = self._walk(known)
        return walk, known

    def _exclusion(self, dead_end: Placement, values: Mapping[str, Exact]) -> Clause | None:
        """On grids, rule out just the values that led here. This keeps the change the least."""
        terms = [term for gap in dead_end.blockers for a in gap.clause.atoms for term in a.terms]
        offset = dead_end.step.lattice.terms if dead_end.step.lattice else ()
        blamed = sorted({name for name, _ in (*terms, *offset)} - {dead_end.step.column})
        if not blamed or not all(self._formats[name].scale for name in blamed):
            return None
        atoms = (Atom(((n, sign),), -sign * values[n], ">") for n in blamed for sign in (1, -1))
        return Clause(tuple(atoms), ())

    def _widening(self, dead_end: Placement, values: Mapping[str, Exact]) -> Clause | None:
        """Ask for enough room between the two closest opposite limits to hold a stored value."""
        column = dead_end.step.column
        lows, highs = (
            [gap.limits[sign] for gap in dead_end.blockers if sign in gap.limits]
            for sign in (1, -1)
        )
        for low, high in sorted(
            product(lows, highs), key=lambda two: magnitude(two[0].aim + two[1].aim)
        ):
            terms: dict[str, Exact] = {}
            for atom in (low.atom, high.atom):
                for name, value in atom.terms:
                    terms[name] = terms.get(name, 0) + Fraction(
                        value, abs(atom.coefficient(column))
                    )
            terms = {name: value for name, value in terms.items() if value}
            above = dead_end.storable(1, max(low.aim, -high.aim), True)
            below = dead_end.storable(-1, max(-low.aim, high.aim), True)
            if self._position.keys() & terms and above is not None and below is not None:
                room = -high.aim - low.aim
                wanted = dead_end.step.lattice.stride if dead_end.step.lattice else 1
                wanted = wanted if dead_end.step.scale else above + below
                constant = room - wanted - sum(value * values[n] for n, value in terms.items())
                multiple = math.lcm(*(value.denominator for value in terms.values()))
                whole = tuple((name, int(value * multiple)) for name, value in terms.items())
                return Clause((Atom(whole, constant * multiple, ">="),), ())
        return None

    def _widening_reals(self, dead_end: Placement, values: Mapping[str, Exact]) -> Clause | None:
        return None if dead_end.step.scale else self._widening(dead_end, values)

    def _search_by_pinning(self, start: Walk) -> Walk | None:
        """Give the stuck column a value beside its gap, and make the earlier columns fit it."""
        pending: list[tuple[Walk, list[Clause]]] = [(start, [])]
        walks = 0
        while pending:
            walk, extra = pending.pop()
            if not walk.dead_end:
                return walk
            if walks < self._walks_allowed and not walk.dead_end.step.fixed:
                options = [extra + clauses for clauses in self._pins(walk.dead_end)]
                tried = [
                    self._learn(self._walk(each), self._widening_reals, each) for each in options
                ]
                pending += sorted(tried, key=lambda each: self._change(each[0]), reverse=True)
                walks += sum(
                    1 + len(new) - len(old) for (_, new), old in zip(tried, options, strict=True)
                )
        return None

    def _pins(self, dead_end: Placement) -> Iterator[list[Clause]]:
        column = dead_end.step.column
        candidates: set[Exact] = set()
        for sign, limit in (each for gap in dead_end.blockers for each in gap.limits.items()):
            for direction in (1, -1):
                value = dead_end.storable(direction, direction * sign * limit.aim, False)
                for _ in range(_PINS // 2):
                    if value is not None:
                        candidates.add(direction * value)
                        value = dead_end.storable(direction, value, True)

        def miss(value: Exact) -> Exact:
            """How far it is from meeting the clauses that stood in the way."""
            shortfalls = (
                min((each.edge - sign * value for sign, each in gap.limits.items()), default=0)
                for gap in dead_end.blockers
            )
            return max(shortfalls)

        for value in sorted(sorted(candidates), key=miss)[:_PINS]:
            alias = f"{column}\n{len(self._pinned)}"  # no column's name holds a line break
            self._pinned[alias], self._formats[alias] = value, dead_end.format
            pinned = (self._pin(gap.clause, column, alias) for gap in dead_end.gaps)
            clauses = [clause for clause in pinned if clause is not None]
            if all(clause.atoms for clause in clauses):
                yield clauses

    def _pin(self, clause: Clause, column: str, alias: str) -> Clause | None:
        """What `clause` asks of the earlier columns once `column` is pinned; None if nothing."""
        atoms = []
        for atom in (atom for atom in clause.atoms if atom.relation not in EQUALITIES):
            terms = tuple((alias if name == column else name, value) for name, value in atom.terms)
            if any(name in self._position for name, _ in terms):
                atoms.append(atom._replace(terms=terms))
            elif holds(atom._replace(terms=terms), self._pinned, self._formats):
                return None
        return Clause(tuple(atoms), ())

    def _change(self, walk: Walk) -> tuple[bool, list[Exact]]:
        placed = [name for name in self._position if name in walk.values]
        return bool(walk.dead_end), [
            magnitude(walk.values[name] - self._row[name]) for name in placed
        ]

    def _from_witness(self) -> Walk | None:
        if self._group.witness is None:
            return None
        self._row = {
            step.column: self._row[step.column]
            if step.fixed
            else self._formats[step.column].nearest(value)
            for step, value in zip(self._group.steps, self._group.witness, strict=True)
        }
        walk = self._walk()
        found = self._search(walk) if walk.dead_end else walk
        return found and found._replace(picks=[CONSTANT] * len(found.picks))

    def _reason(self, dead_end: Placement) -> str:
        step = dead_end.step
        indices = {rule for gap in dead_end.blockers for rule in gap.clause.rules}
        if not indices and step.type_rule is not None:
            indices = {step.type_rule}
        rules = self._plan.name_rules(tuple(sorted(indices))) or "its type"
        if step.fixed:
            return f"column {step.column!r} is fixed, and its value conflicts with {rules}"
        kind = "value on its grid" if step.scale else "float"
        advice = "; use float64" if dead_end.format.narrow and not step.scale else ""
        return f"column {step.column!r} has no {kind} that satisfies {rules}{advice}"


def check_capacity(plan: Plan, column: str, steps: Exact, own: Format, row_name: str) -> None:
    """Refuse a grid value that its float cannot tell from its neighbours."""
    if own.scale and magnitude(steps) > own.most_steps:
        declared = next(step.type_rule for step in plan.steps() if step.column == column)
        grid = "its grid" if declared is None else plan.name_rules((declared,))
        raise RowError(
            f"{row_name} cannot be corrected: column {column!r} would pass "
            f"{own.most_steps / own.scale:.16g}, where float{32 if own.narrow else 64} is too "
            f"coarse for {grid}; {'use float64' if own.narrow else 'declare it real'}"
        )


def solve_stored(
    plan: Plan, group: Group, formats: Mapping[str, Format], stored: Sequence[float], index: int
) -> tuple[list[float], list[int]]:
    """Correct a group's floats in one row of a tensor."""
    names = [step.column for step in group.steps]
    row = {name: formats[name].value(each) for name, each in zip(names, stored, strict=True)}
    walk = RowSolver(plan, group, formats, row).solve(f"row {index}")
    corrected = []
    for name, before in zip(names, stored, strict=True):
        value = walk.values[name]
        check_capacity(plan, name, value, formats[name], f"row {index}")
        corrected.append(before if value == row[name] else formats[name].stored(value))
    return corrected, walk.picks

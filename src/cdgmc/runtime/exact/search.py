"""Correct one row in exact arithmetic. Only rows that a fast pass cannot settle come here."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import chain, islice
from typing import NamedTuple

from cdgmc.errors import RowError
from cdgmc.plan.numbers import NumberFormat
from cdgmc.plan.steps import MARGINS, SHARES, Exact, Group, Plan, Step, magnitude
from cdgmc.runtime.exact.lessons import Lessons
from cdgmc.runtime.exact.placing import Margin, Placement

_MOST_DEAD_ENDS = 10_000  # in each search for one row: some seconds


class Walk(NamedTuple):
    values: dict[str, Exact]
    picks: list[int]
    dead_end: Placement | None


class RowSolver:
    """Corrects one group of one row."""

    def __init__(
        self,
        plan: Plan,
        group: Group,
        formats: Mapping[str, NumberFormat],
        row: Mapping[str, Exact],
    ) -> None:
        self._plan, self._group, self._formats, self._row = plan, group, formats, row

    def solve(self, row_name: str) -> Walk:
        walk = self._walk(with_derived=not self._group.written_first)
        if walk.dead_end and self._group.written_first:
            walk = self._walk()
        if not walk.dead_end:
            return walk
        if not walk.dead_end.step.scale:  # as in the fast passes, so that all give one result
            size = max(map(magnitude, [*self._row.values(), *walk.values.values()]))
            for times in MARGINS:
                roomier = self._walk(Margin(Fraction(times), size))
                if not roomier.dead_end:
                    return roomier
        return self._race(walk.dead_end, f"{row_name} cannot be corrected")

    def _race(self, dead_end: Placement, failure: str) -> Walk:
        """Two searches in turn, which agree on the result but not on how soon they find it.

        Lattices and leaps suit columns with many values. With few, trying each tells more.
        """
        steps = self._group.steps
        plain = [step._replace(lattice=None) if step.scale else step for step in steps]
        leaping, stepping = self._search(steps, may_leap=True), self._search(plain, may_leap=False)
        searches = zip(leaping, stepping, strict=False)
        for outcome in islice(chain.from_iterable(searches), 2 * _MOST_DEAD_ENDS):
            if outcome and not outcome.dead_end:
                return outcome
            if outcome and outcome.dead_end:
                blamed = outcome.dead_end if outcome.dead_end.step.fixed else dead_end
                raise RowError(f"{failure}: {self._reason(blamed)}")
        raise RowError(
            f"{failure}: {self._reason(dead_end)}, and {_MOST_DEAD_ENDS:,} changes to the earlier "
            "columns gave it none; loosen these rules, or try another order"
        )

    def _walk(self, margin: Margin | None = None, with_derived: bool = True) -> Walk:
        values: dict[str, Exact] = {}
        picks: list[int] = []
        for step in self._group.steps:
            step = step if with_derived else step._replace(lattice=None)
            for share in SHARES if margin and not step.fixed else (0,):
                reduced = margin._replace(times=margin.times * Fraction(share)) if margin else None
                placement = Placement(step, values, self._formats)
                placement.restrict(reduced, with_derived)
                if placed := placement.nearest(self._row[step.column]):
                    break
            if placed is None:
                return Walk(values, picks, placement)
            values[step.column] = placed[0]
            picks.append(placed[1])
        return Walk(values, picks, None)

    def _search(self, steps: Sequence[Step], may_leap: bool) -> Iterator[Walk | None]:
        """Walk, and from each dead end go back to the last column that its lesson reads.

        Yields None at each of those, and then the least change or a dead end with no way out.
        """
        values: dict[str, Exact] = {}
        picks: dict[str, int] = {}
        path: dict[str, Placement] = {}  # of the columns that have a value, in order
        placement = None
        while len(path) < len(steps):
            if placement is None:
                placement = Placement(steps[len(path)], values, self._formats)
                placement.restrict(margin=None, with_derived=True)
            column = placement.step.column
            if placed := placement.nearest(self._row[column]):
                values[column], picks[column] = placed
                path[column], placement = placement, None
                continue
            lessons = Lessons(path, values, self._formats, may_leap)
            lesson = None if placement.step.fixed else lessons.from_dead_end(placement)
            if lesson is None or not lesson.atoms:
                yield Walk(values, [], placement)
                return
            yield None
            read = {name for atom in lesson.atoms for name, _ in atom.terms}
            column, placement = path.popitem()
            while column not in read:
                column, placement = path.popitem()
            placement.learn(lesson)
        yield Walk(values, [picks[step.column] for step in steps], None)

    def _reason(self, dead_end: Placement) -> str:
        step = dead_end.step
        indices = {rule for interval in dead_end.blockers for rule in interval.clause.rules}
        indices.update(step.lattice.rules if step.lattice else ())
        if not indices and step.type_rule is not None:
            indices = {step.type_rule}
        rules = self._plan.name_rules(tuple(sorted(indices))) or "its type"
        if step.fixed:
            return f"column {step.column!r} is fixed, and its value conflicts with {rules}"
        kind = "value on its grid" if step.scale else "float"
        advice = "; use float64" if dead_end.format.narrow and not step.scale else ""
        return f"column {step.column!r} has no {kind} that satisfies {rules}{advice}"


def check_capacity(
    plan: Plan, column: str, steps: Exact, number_format: NumberFormat, row_name: str
) -> None:
    """Refuse a grid value that its float cannot tell from its neighbours."""
    if number_format.scale and magnitude(steps) > number_format.most_steps:
        declared = next(step.type_rule for step in plan.steps() if step.column == column)
        grid = "its grid" if declared is None else plan.name_rules((declared,))
        largest, narrow = number_format.most_steps / number_format.scale, number_format.narrow
        raise RowError(
            f"{row_name} cannot be corrected: column {column!r} would pass {largest:.16g}, "
            f"where float{32 if narrow else 64} is too coarse for {grid}; "
            f"{'use float64' if narrow else 'declare it real'}"
        )


def solve_stored(
    plan: Plan,
    group: Group,
    formats: Mapping[str, NumberFormat],
    stored: Sequence[float],
    index: int,
) -> tuple[list[float], list[int]]:
    """Correct a group's floats in one row of a tensor."""
    names = [step.column for step in group.steps]
    row = {name: formats[name].value(cell) for name, cell in zip(names, stored, strict=True)}
    walk = RowSolver(plan, group, formats, row).solve(f"row {index}")
    corrected = []
    for name, before in zip(names, stored, strict=True):
        value = walk.values[name]
        check_capacity(plan, name, value, formats[name], f"row {index}")
        corrected.append(before if value == row[name] else formats[name].stored(value))
    return corrected, walk.picks

"""A plan in floats, for given column formats. Both fast passes start from this form."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

from cdgmc.plan.numbers import NumberFormat
from cdgmc.plan.steps import STRICT, Atom, Clause, Exact, Plan, Step
from cdgmc.runtime.exact.placing import CONSTANT, FIRST_BOUND, limit_of, margin_of, tolerance_of

UNIT_ROUNDOFF = 2.0**-53
_SMALL_WEIGHTS = 2.0**26  # times a float32, still exact in float64
_MOST_BETWEEN = 8  # longer strict chains get their room from margins
UNDERFLOW = 2e-323  # covers the error of a division whose result is subnormal


class Bound(NamedTuple):
    """divisor * sign * column >= sum(weights * sources) + offset. Columns are slot numbers.

    Its edge is the last value that it allows, and its landing is where a moved value goes. The two
    differ only by the equality tolerance.
    """

    column: int
    sign: int
    strict: bool
    sources: tuple[int, ...]
    weights: tuple[float, ...]
    offset: float
    divisor: float
    rounded: bool  # the numbers above are too long for floats
    tolerance: float
    # One unit of margin is `margin` plus `room`'s weights times the sizes of those columns.
    margin: float
    room: tuple[tuple[int, float], ...]
    is_copy: bool  # the edge is another column's value, or `skip` floats past it
    skip: int
    # Known in advance only without sources.
    edge: float
    landing: float


class Test(NamedTuple):
    """A clause. It is met if all bounds of one guard hold, or one lower or upper bound does."""

    guards: tuple[tuple[Bound, ...], ...]
    bounds: tuple[Bound, ...]
    first_pick: int
    derived: bool
    reads: tuple[int, ...]

    @property
    def is_hole(self) -> bool:
        return len({bound.sign for bound in self.bounds}) == 2


class Strides(NamedTuple):
    """A lattice. The default allows every whole number."""

    sources: tuple[int, ...] = ()
    weights: tuple[float, ...] = ()
    constant: float = 0.0
    stride: float = 1.0
    reads: tuple[int, ...] = ()


class Slot(NamedTuple):
    """A column's step."""

    step: Step
    format: NumberFormat
    group: int
    level: int  # it reads only columns of lower levels; no clause moves a column of level 0
    tests: tuple[Test, ...]
    lattice: Strides | None
    safe_steps: float  # float64 arithmetic on its grid is exact up to here
    slopes: dict[int, list[tuple[int, float]]]  # by pick: the derivative by each source
    equation: int  # the pick of an equality that determines the column, or 0
    written_only: bool = False  # its derived clauses are left out


def lower(plan: Plan, formats: Mapping[str, NumberFormat]) -> list[Slot]:
    """The steps, sorted so that those which can be taken together are neighbours."""
    levels: dict[str, int] = {}
    for step in plan.steps():
        read = [name for clause in step.clauses for atom in clause.atoms for name, _ in atom.terms]
        read += [name for name, _ in step.lattice.terms] if step.lattice else []
        highest = max((levels.get(name, 0) for name in read), default=0)
        levels[step.column] = highest + 1 if step.clauses or step.lattice else highest
    steps = [(step, number) for number, group in enumerate(plan.groups) for step in group.steps]
    steps.sort(key=lambda pair: (levels[pair[0].column], *step_shape(pair[0])))
    lowering = Lowering(formats, {step.column: slot for slot, (step, _) in enumerate(steps)})
    return [lowering.slot(step, group, levels[step.column]) for step, group in steps]


def step_shape(step: Step) -> tuple[bool, bool, bool]:
    """Whether it has holes, a lattice, and is a category: each takes its own vector code."""
    sides = (
        {atom.coefficient(step.column) for atom in clause.atoms} - {0} for clause in step.clauses
    )
    return any(min(side) < 0 < max(side) for side in sides), bool(step.lattice), step.category


def error_factors(bound: Bound) -> tuple[float, float]:
    """An edge computed in floats is off by at most these times its terms' sizes and its value."""
    # Each condition that holds counts as one more rounding.
    in_sum = len(bound.sources) + bool(bound.offset) + bound.rounded + 0.01
    shifted = bool(bound.tolerance or bound.margin)
    after_sum = (bound.divisor != 1) + bound.rounded + shifted + 1.01
    by_size = (in_sum * UNIT_ROUNDOFF + 3 * bound.tolerance**2) / bound.divisor
    return by_size, after_sum * UNIT_ROUNDOFF


def is_plain(bound: Bound) -> bool:
    """Whether its sum can be exact in floats, given suitable values."""
    small = sum(map(abs, bound.weights)) + bound.divisor < _SMALL_WEIGHTS
    return small and not bound.rounded and not bound.tolerance


def _as_float(value: Exact) -> float:
    """Overflow gives NaN, which sends the row to exact arithmetic."""
    try:
        return float(value)
    except OverflowError:
        return math.nan


class Lowering:
    def __init__(self, formats: Mapping[str, NumberFormat], slots: dict[str, int]) -> None:
        self._formats, self._slots = formats, slots
        # Floats between two columns can be counted only if all columns have the same floats.
        reals = {number_format for number_format in formats.values() if not number_format.scale}
        self._one_format = len(reals) == 1 and not reals.pop().long

    def slot(self, step: Step, group: int, level: int) -> Slot:
        target = self._formats[step.column]
        tests, pick = [], FIRST_BOUND
        for clause in step.clauses:
            tests.append(self._test(clause, step, pick))
            pick += len(tests[-1].bounds)
        lattice = None
        if strides := step.lattice:
            sources = tuple(self._slots[name] for name, _ in strides.terms)
            weights = tuple(_as_float(value) for _, value in strides.terms)
            constant, stride = _as_float(strides.constant), _as_float(strides.stride)
            reads = tuple(self._slots[name] for name in strides.reads)
            lattice = Strides(sources, weights, constant, stride, reads)
        safe_steps = min(target.most_steps, 2**53 - 1 if target.scale == 1 else 2**51)
        slopes, equation = self._derivatives(step)
        return Slot(
            step=step,
            format=target,
            group=group,
            level=level,
            tests=tuple(tests),
            lattice=lattice,
            safe_steps=safe_steps,
            slopes=slopes,
            equation=equation,
        )

    def _derivatives(self, step: Step) -> tuple[dict[int, list[tuple[int, float]]], int]:
        slopes, equation = {}, 0
        if step.fixed or step.category:
            return {}, 0
        alone = {clause.atoms[0].expression for clause in step.clauses if len(clause.atoms) == 1}
        for pick, (clause, atom) in enumerate(step.bounds(), FIRST_BOUND):
            in_units = {
                name: value * (self._formats[name].scale or 1) for name, value in atom.terms
            }
            divisor = atom.coefficient(step.column) * (step.scale or 1)
            slopes[pick] = [
                (self._slots[name], _as_float(Fraction(-value, divisor)))
                for name, value in in_units.items()
                if name != step.column
            ]
            if len(clause.atoms) == 1 and atom.flipped(">=").expression in alone:
                equation = equation or (pick if slopes[pick] else CONSTANT)
        return slopes, equation

    def _test(self, clause: Clause, step: Step, first_pick: int) -> Test:
        guards, bounds = [], []
        for atom in clause.atoms:
            if atom.coefficient(step.column):
                bounds.append(self.bound(atom, step.column, with_margin=not step.fixed))
            else:
                guards.append(self.guard(atom))
        reads = tuple(sorted(self._slots[name] for name in clause.reads))
        return Test(tuple(guards), tuple(bounds), first_pick, clause.derived, reads)

    def guard(self, atom: Atom) -> tuple[Bound, ...]:
        """Bounds that all hold exactly when the atom does."""
        # A real column's edge need not be known as closely as a grid column's.
        column, _ = min(atom.terms, key=lambda term: bool(self._formats[term[0]].scale))
        return tuple(self.bound(half, column) for half in atom.halves())

    def bound(self, atom: Atom, column: str, with_margin: bool = False) -> Bound:
        target, coefficient = self._formats[column], atom.coefficient(column)
        sign, multiple = (1 if coefficient > 0 else -1), atom.constant.denominator
        others = [(name, -value * multiple) for name, value in atom.terms if name != column]
        whole = [*(v for _, v in others), -atom.constant.numerator, abs(coefficient) * multiple]
        *weights, offset, divisor = map(_as_float, whole)
        tolerance = tolerance_of(atom, self._formats)
        margin, room = margin_of(atom, column, self._formats) if with_margin else (0.0, [])
        is_copy = len(others) == 1 and whole == [sign, 0, 1] and not tolerance and not target.long
        between = atom.between if self._one_format and atom.between <= _MOST_BETWEEN else 0
        edge, landing = (0.0, 0.0) if others else self._constant_edge(atom, column, between)
        return Bound(
            column=self._slots[column],
            sign=sign,
            strict=atom.relation in STRICT,
            sources=tuple(self._slots[name] for name, _ in others),
            weights=tuple(weights),
            offset=offset,
            divisor=divisor,
            rounded=[*weights, offset, divisor] != whole,
            tolerance=tolerance,
            margin=margin,
            room=tuple((self._slots[name], weight) for name, weight in room),
            is_copy=is_copy and self._formats[others[0][0]] == target,
            skip=between + 1 if atom.relation in STRICT else between,
            edge=sign * edge + 0.0,
            landing=sign * landing + 0.0,
        )

    def _constant_edge(self, atom: Atom, column: str, between: int) -> tuple[float, float]:
        target = self._formats[column]
        limit = limit_of(atom, column, {}, self._formats)
        edge = target.at_least(limit.edge, limit.strict)
        for _ in range(between):
            edge = None if edge is None else target.at_least(edge, strict=True)
        if edge is None:
            return math.inf, math.inf
        landing = max(edge, target.nearest(limit.aim))
        in_floats = NumberFormat(narrow=False) if target.scale else target
        return in_floats.stored(edge), in_floats.stored(landing)

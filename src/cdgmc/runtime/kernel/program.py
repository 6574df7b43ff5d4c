"""A lowered plan as the flat tables that the kernel reads."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cdgmc.plan.numbers import NumberFormat
from cdgmc.plan.steps import Plan
from cdgmc.runtime.lowering import Bound, Slot, Strides, Test, error_factors, is_plain

CONSTANT_EDGE, COPIED_EDGE, SUMMED_EDGE = range(3)

# A column's register holds its value, in steps if it has a grid. The next hold the value as
# given, what set it, and its size in the attempt before. Groups take turns in the same registers,
# which keeps them in the cache.
GIVEN, PICK, SIZE, REGISTERS_A_COLUMN = 1, 2, 3, 4
REGISTERS_A_HOLE = 6  # after a group's columns: edge, landing and pick at its top and its bottom


def _record(integers: str, floats: str = "") -> np.dtype[np.void]:
    fields = [(name, np.float64) for name in floats.split()]
    return np.dtype(fields + [(name, np.int32) for name in integers.split()], align=True)


# `x` and `x_end` delimit rows of another table. `fuzz` is how far a float may be from the decimal
# that it stands for, relative to its size.
_GROUP = _record("steps steps_end written_first has_margins")
_STEP = _record(
    "register first_hole slot position narrow moves simple loose fixed category equation "
    "lowers uppers holes tests_end lattice lattice_end slopes slopes_end",
    "scale safe_steps lattice_constant stride",
)
_TEST = _record("derived reads reads_end guards bounds bounds_end")
_BOUND = _record(
    "kind register strict skip on_grid narrow plain spelled short ends_guard pick "
    "terms terms_end room_end",
    "sign edge landing offset divisor tolerance margin size_error aim_error fuzz spread",
)
_TERM = _record("register pick", "weight fuzz")


class Program(NamedTuple):
    groups: np.ndarray
    steps: np.ndarray  # group by group, in the plan's order
    tests: np.ndarray
    bounds: np.ndarray
    terms: np.ndarray


def _is_simple(test: Test) -> bool:
    """Whether a clause is one plain bound, as nearly all linear rules are."""
    return not test.guards and len(test.bounds) == 1 and not test.bounds[0].tolerance


def _is_spelled(number_format: NumberFormat) -> bool:
    """Whether a float stands for a decimal that it only comes close to."""
    return number_format.as_written and not number_format.scale


class Assembler:
    """Collects the tables. `formats` is indexed by slot."""

    def __init__(self, formats: Sequence[NumberFormat]) -> None:
        self._formats = formats
        self._registers = {slot: slot for slot in range(len(formats))}
        self._rows: dict[np.dtype[np.void], list[dict[str, Any]]] = {
            kind: [] for kind in (_GROUP, _STEP, _TEST, _BOUND, _TERM)
        }

    def program(self) -> Program:
        return Program(
            *(
                np.array([tuple(row.get(n, 0) for n in kind.names or ()) for row in rows], kind)
                for kind, rows in self._rows.items()
            )
        )

    def add_plan(self, plan: Plan, slots: Sequence[Slot], positions: Sequence[int]) -> None:
        slot_of = {slot.step.column: number for number, slot in enumerate(slots)}
        for group in plan.groups:
            members = [slot_of[step.column] for step in group.steps]
            first = self._count(_STEP)
            self._registers = {member: REGISTERS_A_COLUMN * n for n, member in enumerate(members)}
            for member in members:
                self._add_step(slots[member], member, positions)
            tests = (test for member in members for test in slots[member].tests)
            self._add(
                _GROUP,
                steps=first,
                steps_end=self._count(_STEP),
                written_first=group.written_first,
                has_margins=any(bound.margin for test in tests for bound in test.bounds),
            )

    def add_guard(self, guard: Sequence[Bound]) -> None:
        for bound in guard:
            self._add_bound(bound, ends_guard=bound is guard[-1])

    def _add(self, table: np.dtype[np.void], /, **fields: Any) -> None:
        self._rows[table].append(fields)

    def _count(self, table: np.dtype[np.void]) -> int:
        return len(self._rows[table])

    def _add_terms(self, terms: Sequence[tuple[int, float]]) -> tuple[int, int]:
        for slot, weight in terms:
            self._add(_TERM, register=self._registers[slot], weight=weight, fuzz=self._fuzz(slot))
        return self._count(_TERM) - len(terms), self._count(_TERM)

    def _fuzz(self, slot: int) -> float:
        return 0.5001 * self._formats[slot].epsilon if _is_spelled(self._formats[slot]) else 0.0

    def _add_step(self, slot: Slot, number: int, positions: Sequence[int]) -> None:
        starts = {}
        for kind, signs in (("lowers", {1}), ("uppers", {-1}), ("holes", {1, -1})):
            starts[kind] = self._count(_TEST)
            for test in slot.tests:
                if {bound.sign for bound in test.bounds} == signs:
                    self._add_test(test)
        strides = slot.lattice or Strides(stride=0.0)
        # A column that the lattice only rests on has weight 0: if missing, it makes the offset NaN.
        offset = [*zip(strides.sources, strides.weights, strict=True)]
        lattice, lattice_end = self._add_terms(offset + [(read, 0.0) for read in strides.reads])
        for pick, slopes in slot.slopes.items():
            for source, slope in slopes:  # the backward pass works on the rows themselves
                self._add(_TERM, register=positions[source], weight=slope, pick=pick)
        self._add(
            _STEP,
            slot=number,
            position=positions[number],
            register=self._registers[number],
            first_hole=REGISTERS_A_COLUMN * len(self._registers),
            narrow=slot.format.narrow,
            moves=bool(slot.level or slot.step.scale),
            simple=all(map(_is_simple, slot.tests))
            and not (slot.step.category or slot.lattice or slot.format.long),
            loose=any(b.tolerance > 0 for test in slot.tests for b in test.bounds),
            fixed=slot.step.fixed,
            category=slot.step.category,
            equation=slot.equation,
            scale=slot.step.scale,
            safe_steps=slot.safe_steps,
            **starts,
            tests_end=self._count(_TEST),
            lattice=lattice,
            lattice_end=lattice_end,
            lattice_constant=strides.constant,
            stride=strides.stride,
            slopes=lattice_end,
            slopes_end=self._count(_TERM),
        )

    def _add_test(self, test: Test) -> None:
        reads, reads_end = self._add_terms([(slot, 0.0) for slot in test.reads])
        guards = self._count(_BOUND)
        for guard in test.guards:
            self.add_guard(guard)
        bounds = self._count(_BOUND)
        for pick, bound in enumerate(test.bounds, test.first_pick):
            self._add_bound(bound, pick=pick)
        self._add(
            _TEST,
            derived=test.derived,
            reads=reads,
            reads_end=reads_end,
            guards=guards,
            bounds=bounds,
            bounds_end=self._count(_BOUND),
        )

    def _add_bound(self, bound: Bound, **role: int) -> None:
        target = self._formats[bound.column]
        read = [self._formats[slot] for slot in (bound.column, *bound.sources)]
        spelled = list(filter(_is_spelled, read))
        terms, terms_end = self._add_terms(list(zip(bound.sources, bound.weights, strict=True)))
        kind = SUMMED_EDGE if bound.sources or target.long else CONSTANT_EDGE
        size_error, aim_error = error_factors(bound)
        self._add(
            _BOUND,
            **role,
            kind=COPIED_EDGE if bound.is_copy else kind,
            register=self._registers[bound.column],
            sign=bound.sign,
            strict=bound.strict,
            skip=bound.skip,
            on_grid=bool(target.scale),
            narrow=target.narrow,
            plain=is_plain(bound),
            spelled=bool(spelled),
            short=not any(column.narrow or column.long for column in spelled),
            terms=terms,
            terms_end=terms_end,
            edge=bound.sign * bound.edge,
            landing=bound.sign * bound.landing,
            offset=bound.offset,
            divisor=bound.divisor,
            tolerance=bound.tolerance,
            margin=bound.margin,
            room_end=self._add_terms(bound.room)[1],
            size_error=size_error,
            aim_error=aim_error,
            fuzz=self._fuzz(bound.column),
            spread=16 * (sum(map(abs, bound.weights)) + 1 + bound.divisor),
        )

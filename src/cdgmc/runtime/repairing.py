"""Correct the rows of a table."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cdgmc.compiler.bound import BoundRules
from cdgmc.errors import DataError, RowError
from cdgmc.grammar.source import RuleError
from cdgmc.grammar.spelling import quote
from cdgmc.plan.steps import Exact, Group, Plan, Step, magnitude
from cdgmc.runtime.block import Block
from cdgmc.runtime.checking import Checker
from cdgmc.runtime.exact.search import RowSolver, check_capacity
from cdgmc.runtime.kernel import masks
from cdgmc.runtime.kernel.entry import correct_columns
from cdgmc.runtime.kernel.program import Assembler, Program
from cdgmc.runtime.lowering import lower
from cdgmc.runtime.partial_dates import choose_days
from cdgmc.runtime.patterns import Patterns
from cdgmc.runtime.reports import ColumnChange, RepairReport
from cdgmc.tables.columns.base import Column
from cdgmc.tables.columns.labels import Labels

_FIRST_PATTERNS = 16  # planned before stuck rows are tried again; doubled each round

Found = dict[str, list[tuple[np.ndarray, np.ndarray]]]  # by column: rows and their new values


class Repairs(NamedTuple):
    cells: dict[str, tuple[np.ndarray, pa.Array]]  # by column: ascending rows and their new cells
    rejected: np.ndarray  # the rows that cannot be repaired
    report: RepairReport


class Repairer:
    def __init__(
        self, rules: BoundRules, columns: Sequence[Column], each_row_alone: bool = False
    ) -> None:
        """With `each_row_alone`, a row is repaired or rejected whatever the other rows hold."""
        self._each_row_alone = each_row_alone
        self._too_large: set[tuple[int, frozenset[str]]] = set()
        self._columns = {column.reading.name: column for column in columns}
        self._formats = {name: column.format for name, column in self._columns.items()}
        self._rules, self._plan = rules, rules.plan
        self._group_of = {
            step.column: number
            for number, group in enumerate(self._plan.groups)
            for step in group.steps
        }
        self._fixed = rules.document.fixed
        self._names = list(self._group_of)
        self._patterns = Patterns(rules.system, self._plan)
        self._program = self._assemble(self._plan)
        self._slow_path = threading.Lock()  # it plans, and z3 serves one thread at a time

    def repair(self, block: Block, set_aside: bool) -> Repairs:
        found: Found = defaultdict(list)
        respelled = {
            name: cells.respell(self._columns[name])
            for name, cells in block.cells.items()
            if isinstance(cells, Labels) and name not in self._fixed
        }
        periods = {name: block.floats[name] for name in block.leeway}
        if periods:
            self._choose_days(block)
        stuck, undecided = self._run(block, None, found)
        for name, rows in block.inexact.items():
            if len(rows):
                undecided[self._group_of[name], rows] = True
        rejected: list[int] = []
        if stuck.any() or undecided.any():
            with self._slow_path:
                stuck &= ~undecided
                if not self._each_row_alone:  # it pools the plans of all rows' patterns
                    self._retry_with_patterns(block, stuck, undecided, found)
                rejected = self._solve_exactly(block, stuck | undecided, found, set_aside)
        for name, rows in respelled.items():
            for moved, _ in found[name]:
                rows = np.setdiff1d(rows, moved)
            if len(rows):
                found[name].append((rows, block.floats[name][rows].astype(np.int64)))
        for name, first in periods.items():  # a partial date that covers its new value stays
            last = first + block.leeway[name]
            outside = [(new < first[rows]) | (new > last[rows]) for rows, new in found[name]]
            found[name] = [
                (rows[kept], new[kept])
                for (rows, new), kept in zip(found[name], outside, strict=True)
            ]
        return self._finish(block, found, np.array(rejected, np.intp))

    @cached_property
    def _checker(self) -> Checker:
        return Checker(self._rules, list(self._columns.values()))

    def _choose_days(self, block: Block) -> None:
        is_broken = np.zeros((len(self._plan.groups), block.rows), bool)
        for index, rows in self._checker.check(block).violating.items():
            for name in self._rules.document.statements[index].columns():
                is_broken[self._group_of[name]] |= masks.unpack(rows)[: block.rows]
        for number in {self._group_of[name] for name in block.leeway}:
            group = [step.column for step in self._plan.groups[number].steps]
            choose_days(block, group, is_broken[number])

    def _assemble(self, plan: Plan) -> Program:
        slots = lower(plan, self._formats)
        positions = {name: position for position, name in enumerate(self._names)}
        assembler = Assembler([slot.format for slot in slots])
        assembler.add_plan(plan, slots, [positions[slot.step.column] for slot in slots])
        return assembler.program()

    def _run(
        self, block: Block, wanted: np.ndarray | None, found: Found
    ) -> tuple[np.ndarray, np.ndarray]:
        """Run the kernel on all rows, or on those that `wanted` marks for each group."""
        rows = None if wanted is None else np.flatnonzero(wanted.any(0))
        count = block.rows if rows is None else len(rows)
        matrix = block.matrix(self._names, rows)
        changed, *failed = correct_columns(matrix, count, *self._program)
        stuck, undecided = (masks.unpack(mask)[:, :count] for mask in failed)
        for name, values, words in zip(self._names, matrix, changed, strict=True):
            if not words.any():
                continue
            moved = masks.rows_in(words)
            if wanted is not None and rows is not None:
                moved = moved[wanted[self._group_of[name], rows[moved]]]
            scale, new = self._formats[name].scale, values[moved]
            new = np.rint(new * scale).astype(np.int64) if scale else new
            found[name].append((moved if rows is None else rows[moved], new))
        if wanted is None:
            return stuck, undecided
        everywhere = np.zeros((2, *wanted.shape), bool)
        everywhere[:, :, rows] = stuck, undecided
        return everywhere[0] & wanted, everywhere[1] & wanted

    def _retry_with_patterns(
        self, block: Block, stuck: np.ndarray, undecided: np.ndarray, found: Found
    ) -> None:
        """Plan the missing patterns of stuck rows, a few at a time, and try those rows again."""
        most, program = _FIRST_PATTERNS, None
        while stuck.any():
            before = len(self._patterns.planned)
            for number, missing in self._patterns_of(block, stuck):
                self._patterns.groups(number, missing)
                if len(self._patterns.planned) - before >= most:
                    break
            if len(self._patterns.planned) > before:
                self._program = self._assemble(self._patterns.pooled_plan())
            elif program is self._program or not before:
                return
            # Also without new patterns: another thread may have planned these since the first run.
            most, program = 2 * most, self._program
            stuck[:], doubtful = self._run(block, stuck, found)
            undecided |= doubtful

    def _patterns_of(self, block: Block, rows: np.ndarray) -> Iterator[tuple[int, frozenset[str]]]:
        for number in np.flatnonzero(rows.any(1)).tolist():
            names = [step.column for step in self._plan.groups[number].steps]
            chosen = np.flatnonzero(rows[number])
            gaps = np.isnan([block.floats[name][chosen] for name in names])
            for pattern in gaps.T[gaps.any(0)]:
                yield number, frozenset(compress(names, pattern))

    def _solve_exactly(
        self, block: Block, cases: np.ndarray, found: Found, set_aside: bool
    ) -> list[int]:
        solved: dict[str, dict[int, float | int]] = defaultdict(dict)
        rejected = []
        for row, number in np.argwhere(cases.T).tolist():
            try:
                for name, value in self._solve_row(block, row, number):
                    solved[name][row] = value
            except RowError:
                if not set_aside:
                    raise
                rejected.append(row)
        for name, number in self._group_of.items():
            for position, (rows, new) in enumerate(found[name]):
                kept = ~cases[number, rows]
                found[name][position] = rows[kept], new[kept]
            if cells := solved[name]:
                found[name].append((np.array(list(cells)), np.array(list(cells.values()))))
        return sorted(set(rejected))

    def _solve_row(self, block: Block, row: int, number: int) -> Iterator[tuple[str, float | int]]:
        names = [step.column for step in self._plan.groups[number].steps]
        missing = frozenset(name for name in names if np.isnan(block.floats[name][row]))
        given: dict[str, Exact] = {
            name: block.exact(name, row) for name in names if name not in missing
        }
        label = f"row {block.first_row + row + 1}"
        for group in self._groups(number, missing, label):
            values = RowSolver(self._plan, group, self._formats, given).solve(label).values
            for step in group.steps:
                name = step.column
                if values[name] == given[name]:
                    continue
                storage, value = self._formats[name], values[name]
                if pa.types.is_floating(block.cells[name].array.type):
                    check_capacity(self._plan, name, value, storage, label)
                elif storage.scale and magnitude(value) >= 2**63:
                    raise RowError(f"{label} cannot be corrected: column {name!r} would pass 2^63")
                yield name, int(value) if storage.scale else storage.stored(value)

    def _groups(self, number: int, missing: frozenset[str], label: str) -> list[Group]:
        if (number, missing) not in self._too_large:
            try:
                return self._patterns.groups(number, missing)
            except RuleError:
                if not self._each_row_alone:
                    raise
                self._too_large.add((number, missing))
        raise RowError(f"{label} cannot be corrected: its missing cells need too large a plan")

    def _finish(self, block: Block, found: Found, rejected: np.ndarray) -> Repairs:
        cells, changes = {}, {}
        touched = np.zeros(block.rows, bool)
        for step in self._plan.steps():
            if not found[step.column]:
                continue
            name, column = step.column, self._columns[step.column]
            rows, new = map(np.concatenate, zip(*found[name], strict=True))
            if len(found[name]) > 1 or len(rejected):
                kept = np.flatnonzero(~np.isin(rows, rejected))
                kept = kept[np.argsort(rows[kept])]
                rows, new = rows[kept], new[kept]
            if len(rows):
                self._refuse_coarser_step(step)
                cells[name] = rows, block.cells[name].encode(rows, new, column)
                distances = np.abs(new / (column.format.scale or 1) - block.floats[name][rows])
                changes[name] = ColumnChange.of(column.type, distances)
                touched[rows] = True
        set_aside = tuple((rejected + block.first_row).tolist())
        return Repairs(
            cells, rejected, RepairReport(block.rows, int(touched.sum()), changes, set_aside)
        )

    def _refuse_coarser_step(self, step: Step) -> None:
        reads = sorted(step.lattice.reads) if step.lattice else []
        guessed = [
            name for name in reads if self._columns[name].inferred and self._formats[name].scale
        ]
        if step.lattice and guessed:
            last = quote(max(guessed, key=self._plan.order.index))
            raise DataError(
                f"{self._plan.name_rules(step.lattice.rules)} would push column {step.column!r} "
                f"onto a coarser step than its own, because the data holds {last} on a grid; "
                f"allow for rounding with `within`, or declare `real {last}`; "
                "to accept the coarser step, declare the columns' grids"
            )

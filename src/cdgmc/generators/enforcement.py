"""Rules applied to a model's columns: the one place where generators check and correct rows."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np
import pyarrow as pa

from cdgmc.compiler.bound import BoundRules, bind
from cdgmc.compiler.clauses import Formula
from cdgmc.compiler.limits import Budget
from cdgmc.compiler.system import System
from cdgmc.compiler.types import declared_type
from cdgmc.errors import CdgmcError, CdgmcWarning, DataError
from cdgmc.grammar.document import Document, combine
from cdgmc.grammar.source import RulesTooLarge
from cdgmc.plan.steps import Exact, Plan
from cdgmc.runtime.block import Block
from cdgmc.runtime.jobs import checker_for, repairer_for, report_on
from cdgmc.runtime.kernel import masks
from cdgmc.runtime.patterns import Patterns
from cdgmc.runtime.repairing import Repairer, Repairs
from cdgmc.runtime.reports import CheckReport
from cdgmc.tables.columns.base import Cells, Column, Profile, types_of
from cdgmc.tables.columns.times import DATE_LENGTH, period_around
from cdgmc.tables.fields import PRESENT, Field, Values
from cdgmc.tables.header import locate
from cdgmc.tables.styles import Styles

INVALID_ROW_CHOICES = ("repair", "drop", "error")
_SUSPICIOUS_SHARE = 0.25
_MOST_PATTERNS = 16  # of missing cells, for each group of columns


def _common_patterns(gaps: np.ndarray, min_count: int) -> list[np.ndarray]:
    """Of (columns, rows) flags: the pattern with no gap, and the commonest others."""
    packed = np.ascontiguousarray(np.packbits(gaps, axis=0).T)
    _, firsts, counts = np.unique(
        packed.view(f"V{packed.shape[1]}"), return_index=True, return_counts=True
    )
    commonest = np.argsort(-counts, kind="stable")[:_MOST_PATTERNS]
    return [np.zeros(len(gaps), bool), *gaps.T[firsts[commonest[counts[commonest] >= min_count]]]]


class Floats(Cells):
    """A column that is already numbers. `lengths` are those that its times are written with."""

    def __init__(self, values: np.ndarray, column: Column, lengths: np.ndarray | None) -> None:
        super().__init__(pa.array([], pa.float64()), column.reading, 0)
        self._values, self._leeway = values, None
        if lengths is not None and (lengths < DATE_LENGTH).any():
            self._values, last = period_around(values, lengths, column.type.unit)
            self._leeway = np.nan_to_num(last - self._values)

    def leeway(self, column: Column) -> np.ndarray | None:
        return self._leeway

    def profile(self) -> Profile:
        return Profile()

    def floats(self, column: Column) -> np.ndarray:
        return self._values

    def exact(self, row: int, column: Column) -> Exact:
        return column.format.value(float(self._values[row]))

    def encode(self, rows: np.ndarray, values: np.ndarray, column: Column) -> pa.Array:
        return pa.array(values / (column.format.scale or 1))


class Enforcement:
    def __init__(
        self, documents: Sequence[Document], fields: Sequence[Field], order: Sequence[str] = ()
    ) -> None:
        """Nothing is fixed: in a generator `fixed` only means first in the order."""
        self.document = document = combine(documents, order)
        self._fields = fields
        self.positions = locate(document, [str(field.name) for field in fields])
        labels = document.labels_in_rules
        self.columns = tuple(
            self._column(name, fields[position], labels.get(name, []))
            for name, position in self.positions.items()
        )

    def _column(self, name: str, field: Field, labels: list[str]) -> Column:
        fitted = field.column.type
        if field.identifier is not None:
            raise DataError(f"column {name!r} gets fresh identifiers, so no rule can apply to it")
        if declared := declared_type(self.document, name):
            is_in_seconds = (
                declared.kind == fitted.kind and fitted.is_temporal and declared.step == 1
            )
            is_flag = fitted.limits == (0, 1) and declared.kind == "number"
            is_same = (declared.kind, declared.step, declared.labels) == (
                fitted.kind,
                fitted.step,
                fitted.labels,
            )
            if not (is_same or is_in_seconds or is_flag):
                raise DataError(f"the model was fitted with another type for column {name!r}")
        codes = set(self.document.missing_codes.get(name, ()))
        if fitted.kind == "number" and not codes.issubset(field.column.reading.missing_codes):
            raise DataError(f"the model was fitted without these `missing` codes in {name!r}")
        absent = [label for label in labels if label not in fitted.labels]
        if field.is_category and absent:
            raise DataError(
                f"the model has no label {absent[0]!r} in column {name!r}; it keeps only those "
                "that enough training rows share"
            )
        return field.column._replace(reading=field.column.reading._replace(name=name))

    @property
    def bound(self) -> BoundRules:
        return bind(self.document, types_of(self.columns))

    def plan(self) -> Plan:
        """For a layer on these columns' values."""
        return bind(self.document, types_of(self.columns), avoid_codes=False).plan

    def plan_within(
        self, ranges: Mapping[int, tuple[Exact, Exact]], table: Values, min_count: int
    ) -> Plan:
        """The plan, with the bounds that keep later columns in these ranges of steps.

        Which bounds follow depends on the missing cells, so the common patterns are planned.
        """
        plan = self.plan()
        types = {
            name: column.type._replace(limits=ranges.get(position))
            for (name, position), column in zip(self.positions.items(), self.columns, strict=True)
        }
        system = System(self.document, types, Budget())
        system.normalise(self.document.statements, [])
        system.expand(avoid_codes=False)
        patterns = Patterns(system, plan)
        for number, group in enumerate(plan.groups):
            names = [step.column for step in group.steps]
            gaps = table.states[[self.positions[name] for name in names]] != PRESENT
            try:
                for pattern in _common_patterns(gaps, min_count):
                    patterns.plan_pattern(number, frozenset(compress(names, pattern)))
            except RulesTooLarge:
                message = (
                    f"the rules around column {names[-1]!r} are too large to compile together with "
                    "the columns' ranges, so a value that they decide may leave its real range"
                )
                warnings.warn(message, CdgmcWarning, stacklevel=2)
        return patterns.pooled_plan()

    def check(self, table: Values) -> CheckReport:
        verdicts = checker_for(self.document, self.columns).check(self.block(table))
        return report_on(self.document, self.columns, [verdicts])

    def repair(self, table: Values, each_row_alone: bool = False) -> Repairs:
        """Correct `table` in place, except for the rows that are `rejected`."""
        if each_row_alone:
            repairer = Repairer(self.bound, self.columns, each_row_alone)
        else:
            repairer = repairer_for(self.document, self.columns)
        repairs = repairer.repair(self.block(table), set_aside=True)
        for name, (rows, cells) in repairs.cells.items():
            table.values[self.positions[name], rows] = cells.to_numpy()
        return repairs

    def true_in(self, table: Values) -> np.ndarray:
        """The rows in which every rule is true, and not just unknown."""
        rows = masks.pack(np.ones(table.rows, bool))
        judge = checker_for(self.document, self.columns).judge
        for violating, skipped, _ in judge.judge(self.block(table), rows).values():
            rows = rows & ~violating & ~skipped
        return masks.rows_in(rows)

    def needed_columns(self) -> set[int]:
        """Those that cannot be missing in a row where every rule is true."""

        def needed(formula: Formula) -> set[str]:
            parts = [needed(part) for part in formula.parts if isinstance(part, Formula)]
            if formula.reads or not parts:
                return set(formula.reads)
            return set.union(*parts) if formula.every else set.intersection(*parts)

        formulas = self.bound.system.formulas
        return {self.positions[name] for rule in formulas.values() for name in needed(rule)}

    def block(self, table: Values) -> Block:
        cells = {}
        for (name, position), column in zip(self.positions.items(), self.columns, strict=True):
            field, is_present = self._fields[position], table.states[position] == PRESENT
            lengths = None if field.styles is None else Styles(field, self._fields, table).lengths
            cells[name] = Floats(
                np.where(is_present, table.values[position], np.nan), column, lengths
            )
        return Block(cells, self.columns, table.rows, 0)

    def clean(self, table: Values, choice: str | None) -> tuple[Values, str | None]:
        """The training rows, with those that break a rule repaired or dropped, and what to say."""
        report = self.check(table)
        if not report.violating_rows:
            return table, None
        broken = [rule for rule in report.rules if rule.violations]
        counts = "; ".join(
            f"line {rule.line} ({rule.text[:80]}): {rule.violations:,}" for rule in broken[:10]
        )
        found = (
            f"{report.violating_rows:,} of {report.rows:,} training rows break a rule ({counts})"
        )
        worst = max(broken, key=lambda rule: rule.violations)
        if choice == "error":
            raise DataError(found)
        if choice is None and worst.violations > _SUSPICIOUS_SHARE * report.rows:
            ties = (
                ", mostly by ties that >= would allow" if 2 * worst.ties > worst.violations else ""
            )
            raise CdgmcError(
                f"line {worst.line} ({worst.text}) fails on {worst.violations / report.rows:.0%} "
                f"of the training rows{ties}, so the rule is probably wrong. Correct it, or choose "
                "what to do with those rows: --invalid-rows repair or drop (`invalid_rows=`)"
            )
        lost = report.failing_rows() if choice == "drop" else self.repair(table).rejected
        if table.rows - len(lost) < 2:
            raise DataError(f"{found}, which leaves too few to learn from")
        done = "dropped" if choice == "drop" else "repaired"
        but = f", except {len(lost):,} that were dropped" if len(lost) and choice != "drop" else ""
        kept = table.take(np.setdiff1d(np.arange(table.rows), lost)) if len(lost) else table
        return kept, f"{found} and were {done}{but}"

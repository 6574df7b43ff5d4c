"""What `check` and `repair` found. Reports hold counts and row numbers, never cell values."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cdgmc.compiler.types import SECONDS_A_DAY, ColumnType
from cdgmc.grammar.source import printable
from cdgmc.plan.steps import Rule
from cdgmc.runtime.kernel import masks

if TYPE_CHECKING:
    import pandas as pd


class Verdicts(NamedTuple):
    """The findings in consecutive rows, by statement."""

    rows: int
    violating: Mapping[int, np.ndarray]  # masks
    skipped: Mapping[int, int]
    ties: Mapping[int, int]


@dataclass(frozen=True)
class RuleResult:
    """What `Rules.check` found of one rule.

    Attributes
    ----------
    line : int
        Where the rule stands.
    text : str
        The rule, on one line.
    violations : int
        The rows in which it is false.
    skipped : int
        The rows in which a missing cell or a partial date leaves it unknown.
    ties : int
        The violations that >= or <= in place of > or < would allow.

    Examples
    --------
    >>> import cdgmc, pandas as pd
    >>> frame = pd.DataFrame({"low": [1, 5], "high": [2, 3]})
    >>> report = cdgmc.compile("high >= low").check(frame)
    >>> report.rules[0].text, report.rules[0].violations
    ('high >= low', 1)
    """

    line: int
    text: str
    violations: int
    skipped: int
    ties: int
    _parts: Sequence[tuple[int, np.ndarray]] = field(repr=False, compare=False)

    def failing_rows(self, most: int | None = None) -> np.ndarray:
        """Find the rows that break this rule.

        Parameters
        ----------
        most : int, optional
            How many to give at most.

        Returns
        -------
        numpy.ndarray
            Their positions, counted from 0 as `DataFrame.iloc` does.

        Examples
        --------
        >>> import cdgmc, pandas as pd
        >>> frame = pd.DataFrame({"low": [1, 5], "high": [2, 3]})
        >>> report = cdgmc.compile("high >= low").check(frame)
        >>> report.rules[0].failing_rows().tolist()
        [1]
        """
        found = [np.empty(0, np.intp)]
        for start, words in self._parts:
            found.append(start + masks.rows_in(words))
            if most is not None and sum(map(len, found)) >= most:
                break
        return np.concatenate(found)[:most]


class CheckReport:
    """What `Rules.check` found.

    Attributes
    ----------
    rows, violating_rows : int
        All rows, and those that break a rule.
    cvr : float
        The share of rows that break a rule.
    cvc : float
        The share of rules that some row breaks.
    scvc : float
        The share of rules that the average row breaks.
    rules : list of RuleResult
        Every rule, and each declared type that a cell breaks.

    Examples
    --------
    >>> import cdgmc, pandas as pd
    >>> frame = pd.DataFrame({"low": [1, 5], "high": [2, 3]})
    >>> report = cdgmc.compile("high >= low").check(frame)
    >>> report.violating_rows, report.cvr
    (1, 0.5)
    """

    def __init__(
        self, statements: Sequence[Rule], listed: Collection[int], parts: Iterable[Verdicts]
    ) -> None:
        parts = list(parts)
        *starts, self.rows = np.cumsum([0, *(part.rows for part in parts)]).tolist()
        self.rules: list[RuleResult] = []
        for index in sorted({*listed, *(index for part in parts for index in part.violating)}):
            violating = [part.violating[index] for part in parts]
            result = RuleResult(
                *statements[index],
                violations=sum(map(masks.count, violating)),
                skipped=sum(part.skipped.get(index, 0) for part in parts),
                ties=sum(part.ties.get(index, 0) for part in parts),
                _parts=list(zip(starts, violating, strict=True)),
            )
            if index in listed or result.violations:  # a declared type is listed once it is broken
                self.rules.append(result)
        any_rule = [
            np.bitwise_or.reduce(
                [np.zeros(masks.blocks_for(p.rows), np.int64), *p.violating.values()]
            )
            for p in parts
        ]
        self.violating_rows = sum(map(masks.count, any_rule))
        self._any = RuleResult(
            0, "", self.violating_rows, 0, 0, list(zip(starts, any_rule, strict=True))
        )
        self.cvr: float = self.violating_rows / max(self.rows, 1)
        self.cvc = sum(rule.violations > 0 for rule in self.rules) / max(len(self.rules), 1)
        self.scvc: float = sum(r.violations for r in self.rules) / max(
            self.rows * len(self.rules), 1
        )

    def failing_rows(self, most: int | None = None) -> np.ndarray:
        """Find the rows that break any rule.

        Parameters
        ----------
        most : int, optional
            How many to give at most.

        Returns
        -------
        numpy.ndarray
            Their positions, counted from 0 as `DataFrame.iloc` does.

        Examples
        --------
        >>> import cdgmc, pandas as pd
        >>> frame = pd.DataFrame({"low": [1, 5], "high": [2, 3]})
        >>> report = cdgmc.compile("high >= low").check(frame)
        >>> frame.iloc[report.failing_rows()]
           low  high
        1    5     3
        """
        return self._any.failing_rows(most)

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each rule."""
        import pandas as pd

        names = ["line", "text", "violations", "skipped", "ties"]
        return pd.DataFrame(
            [[getattr(rule, n) for n in names] for rule in self.rules], columns=names
        )

    def to_dict(self, most_rows: int = 100) -> dict[str, Any]:
        """Give the report as `check --json` prints it.

        Parameters
        ----------
        most_rows : int, default=100
            How many failing rows to list for each rule.

        Returns
        -------
        dict
            Its row numbers count from 1.

        Examples
        --------
        >>> import cdgmc, pandas as pd
        >>> frame = pd.DataFrame({"low": [1, 5], "high": [2, 3]})
        >>> report = cdgmc.compile("high >= low").check(frame)
        >>> report.to_dict()["failing_rows"]
        [2]
        """
        rules = [
            {key: value for key, value in vars(rule).items() if not key.startswith("_")}
            | {"failing_rows": (rule.failing_rows(most_rows) + 1).tolist()}
            for rule in self.rules
        ]
        totals = {n: getattr(self, n) for n in ("rows", "violating_rows", "cvr", "cvc", "scvc")}
        failing = (self.failing_rows(most_rows) + 1).tolist()
        return totals | {"failing_rows": failing, "rules": rules}

    def describe(self, most_rows: int = 10) -> str:
        """Give the report as `check` prints it.

        Parameters
        ----------
        most_rows : int, default=10
            How many failing rows to list for each rule.

        Returns
        -------
        str
            It lists the broken rules, and counts the others.

        Examples
        --------
        >>> import cdgmc, pandas as pd
        >>> frame = pd.DataFrame({"low": [1, 5], "high": [2, 3]})
        >>> report = cdgmc.compile("high >= low").check(frame)
        >>> report.describe().splitlines()[0][:24]
        '1 of 2 rows break a rule'
        """
        lines = [
            f"{self.violating_rows:,} of {self.rows:,} rows break a rule "
            f"(CVR {self.cvr:.2%}, CVC {self.cvc:.2%}, sCVC {self.scvc:.2%})",
        ]
        broken = [rule for rule in self.rules if rule.violations]
        if broken:
            lines += ["", "line  violations    skipped  rule"]
        for rule in broken:
            lines.append(f"{rule.line:>4} {rule.violations:>11,} {rule.skipped:>10,}  {rule.text}")
            shown = _row_list(rule.failing_rows(most_rows).tolist(), rule.violations)
            lines.append(f"{'':29}rows {shown}")
            if rule.ties:
                how = "only" if rule.ties == rule.violations else f"in {rule.ties:,} rows"
                lines.append(f"{'':29}fails {how} on ties: >= or <= would allow them")
        if unbroken := [rule for rule in self.rules if not rule.violations]:
            lines += ["", self._count_of(unbroken)]
        return "\n".join(map(printable, lines))

    def _count_of(self, unbroken: Sequence[RuleResult]) -> str:
        text = f"{len(unbroken):,} of {len(self.rules):,} rules are broken by no row"
        if skipping := sum(rule.skipped > 0 for rule in unbroken):
            text += f"; {skipping:,} of them skipped rows with missing cells"
        if untested := [str(rule.line) for rule in unbroken if rule.skipped == self.rows > 0]:
            text += f", and no row could be judged on line {', '.join(untested)}"
        return text

    __str__ = __repr__ = describe


class ColumnChange(NamedTuple):
    cells: int
    total: float  # of the distances that they moved
    largest: float
    unit: str  # days, seconds, labels (where distance means nothing), or none for numbers

    @classmethod
    def of(cls, column: ColumnType, distances: np.ndarray) -> "ColumnChange":
        if column.kind == "category":
            return cls(len(distances), 0.0, 0.0, "labels")
        unit, size = "", 1.0
        if column.is_temporal:
            is_days = column.step == SECONDS_A_DAY
            unit, size = ("days", 1.0) if is_days else ("seconds", float(column.step or 1))
        return cls(
            len(distances), size * float(distances.sum()), size * float(distances.max()), unit
        )

    @property
    def mean(self) -> float:
        return self.total / self.cells


@dataclass(frozen=True)
class RepairReport:
    """What a repair changed.

    Attributes
    ----------
    rows, rows_changed, cells_changed : int
        Counts.
    columns : mapping of str to ColumnChange
        For each changed column: `cells`, and their `mean` and `largest` change in its `unit`.
    set_aside : tuple of int
        The positions of the rows that cannot be repaired, from 0.

    Examples
    --------
    >>> import cdgmc, pandas as pd
    >>> frame = pd.DataFrame({"low": [1, 5], "high": [2, 3]})
    >>> report = cdgmc.compile("high >= low").repair_with_report(frame).report
    >>> report.rows_changed, report.columns["high"].largest
    (1, 2.0)
    """

    rows: int = 0
    rows_changed: int = 0
    columns: Mapping[str, ColumnChange] = field(default_factory=dict)
    set_aside: tuple[int, ...] = ()

    @property
    def cells_changed(self) -> int:
        return sum(change.cells for change in self.columns.values())

    def __add__(self, other: "RepairReport") -> "RepairReport":
        columns = dict(self.columns)
        for name, new in other.columns.items():
            cells, total, largest, unit = columns.get(name, (0, 0.0, 0.0, new.unit))
            columns[name] = ColumnChange(
                cells + new.cells, total + new.total, max(largest, new.largest), unit
            )
        changed = self.rows_changed + other.rows_changed
        return RepairReport(
            self.rows + other.rows, changed, columns, self.set_aside + other.set_aside
        )

    def to_dict(self) -> dict[str, Any]:
        """Give the report as `repair --json` prints it.

        Returns
        -------
        dict
            Its row numbers count from 1.

        Examples
        --------
        >>> import cdgmc, pandas as pd
        >>> frame = pd.DataFrame({"low": [1, 5], "high": [2, 3]})
        >>> report = cdgmc.compile("high >= low").repair_with_report(frame).report
        >>> report.to_dict()["columns"]["high"]["max_change"]
        2.0
        """
        columns = {
            name: {"cells": c.cells, "mean_change": c.mean, "max_change": c.largest, "unit": c.unit}
            for name, c in self.columns.items()
        }
        totals = {name: getattr(self, name) for name in ("rows", "rows_changed", "cells_changed")}
        return totals | {"columns": columns, "set_aside": [row + 1 for row in self.set_aside]}

    def __str__(self) -> str:
        lines = [
            f"{self.rows_changed:,} of {self.rows:,} rows changed, in {self.cells_changed:,} cells"
        ]
        if self.columns:
            lines += ["", "     cells  mean change   max change  column"]
        for name, change in self.columns.items():
            sizes = f"{change.mean:>12.6g} {change.largest:>12.6g}"
            sizes = " " * len(sizes) if change.unit == "labels" else sizes
            lines.append(
                f"{change.cells:>10,} {sizes}  {name}{change.unit and f' ({change.unit})'}"
            )
        if self.set_aside:
            shown = _row_list(self.set_aside[:10], len(self.set_aside))
            lines += [
                "",
                f"{len(self.set_aside):,} set aside as they cannot be repaired: rows {shown}",
            ]
        return "\n".join(map(printable, lines))


def _row_list(positions: Sequence[int], total: int) -> str:
    numbers = [str(position + 1) for position in positions]
    return ", ".join([*numbers, "..."] if total > len(numbers) else numbers)

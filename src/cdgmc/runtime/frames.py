"""Repair a table in memory."""

from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from cdgmc.grammar.document import Document
from cdgmc.runtime.jobs import Job
from cdgmc.runtime.reports import RepairReport
from cdgmc.tables.columns.base import Column
from cdgmc.tables.formats.base import Changes, Sink
from cdgmc.tables.formats.memory import MemoryTable, joined_changes


class Repaired(NamedTuple):
    r"""The result of `Rules.repair_with_report`.

    Attributes
    ----------
    frame : DataFrame or Table
        The valid rows.
    report : RepairReport
        What changed.
    rejected : DataFrame or Table
        The rows that were set aside, as they came.

    Examples
    --------
    >>> import cdgmc, pandas as pd
    >>> frame = pd.DataFrame({"low": [1, 5], "high": [2, 3]})
    >>> rules = cdgmc.compile("fixed low\nlow <= 3")
    >>> result = rules.repair_with_report(frame, set_aside=True)
    >>> len(result.frame), result.rejected.index.tolist()
    (1, [1])
    """

    frame: Any
    report: RepairReport
    rejected: Any


def repair_frame(
    document: Document,
    table: MemoryTable,
    set_aside: bool,
    columns: tuple[Column, ...] | None = None,
) -> Repaired:
    pieces: list[Changes] = []

    def collect() -> Sink:
        pieces.clear()  # the job starts again if a late row changes the types
        return nullcontext(pieces.append)

    # The report names the rejected rows, so nothing need collect them.
    discard = (lambda: nullcontext(lambda _: None)) if set_aside else None
    report = Job(document, table, columns).repair(collect, discard)
    rejected = np.array(report.set_aside, np.intp)
    kept = np.setdiff1d(np.arange(table.rows), rejected) if len(rejected) else slice(None)
    return Repaired(
        table.changed(joined_changes(pieces), kept),
        report,
        table.changed({}, rejected if len(rejected) else slice(0)),
    )

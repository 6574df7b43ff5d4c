"""Check and repair pandas DataFrames."""

from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import pandas as pd

from cdgmc.grammar.document import Document
from cdgmc.runtime.jobs import Job
from cdgmc.runtime.reports import RepairReport
from cdgmc.tables.columns.base import Column
from cdgmc.tables.formats.frames import FrameSink, FrameTable


class Repaired(NamedTuple):
    frame: pd.DataFrame
    report: RepairReport
    rejected: pd.DataFrame  # the rows that were set aside, as they came


def repair_frame(
    document: Document,
    table: FrameTable,
    set_aside: bool,
    columns: tuple[Column, ...] | None = None,
) -> Repaired:
    sink = FrameSink(table.frame)
    # The report names the rejected rows, so nothing need collect them.
    discard = (lambda: nullcontext(lambda _: None)) if set_aside else None
    report = Job(document, table, columns).repair(sink.open, discard)
    frame, rejected = sink.result(), list(report.set_aside)
    if rejected:
        frame = frame.iloc[np.setdiff1d(np.arange(len(frame)), rejected)]
    return Repaired(frame, report, table.frame.iloc[rejected])

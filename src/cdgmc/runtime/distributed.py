"""Check and repair Dask DataFrames. Types are settled over all partitions, as for one table."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import dask
import pandas as pd

from cdgmc.errors import CdgmcError
from cdgmc.grammar.document import Document
from cdgmc.runtime.frames import repair_frame
from cdgmc.runtime.jobs import Job, Profiles, add_profiles, repairer_for, report_on, with_kinds
from cdgmc.runtime.reports import CheckReport, Verdicts
from cdgmc.tables.columns.base import Column, Profile, Reading
from cdgmc.tables.columns.inference import settle, warn_of_absent_labels
from cdgmc.tables.formats.frames import FrameTable
from cdgmc.tables.options import Options

_delayed: Any = dask.delayed  # type: ignore[attr-defined]
_compute: Any = dask.compute  # type: ignore[attr-defined]


class Partitions:
    def __init__(self, document: Document, frame: Any, options: Options) -> None:
        self._document, self._frame, self._options = document, frame, options
        readings = Job(document, FrameTable(frame._meta, options)).readings
        self._parts = frame.to_delayed()
        surveys = (_delayed(self._survey_alone)(part, readings) for part in self._parts)
        sizes, found = zip(*_compute(*surveys), strict=True)
        self._starts = [0, *accumulate(sizes)]
        profiles = dict.fromkeys(readings, Profile())
        for part, start, surveyed in zip(self._parts, self._starts, found, strict=False):
            known = with_kinds(readings, profiles)
            if surveyed is None or any(
                surveyed[name].kind not in (None, reading.kind)
                for name, reading in known.items()
                if profiles[name].kind
            ):
                # Now that its place and the columns' kinds are known, an error names the right row.
                surveyed = _delayed(self._survey)(part, known, start).compute()
            profiles = add_profiles(profiles, surveyed)
        self._columns: tuple[Column, ...] = settle(document, readings, profiles)
        warn_of_absent_labels(document, profiles)

    def check(self) -> CheckReport:
        jobs = map(_delayed(self._check), self._parts, self._starts)
        parts = [part for verdicts in _compute(*jobs) for part in verdicts]
        return report_on(self._document, self._columns, parts)

    def repair(self) -> Any:
        """A lazy frame. Rules that cannot be solved in these types fail now, and rows later."""
        repairer_for(self._document, self._columns)
        return self._frame.map_partitions(
            self._repair, meta=self._frame._meta, enforce_metadata=False
        )

    def __getstate__(self) -> dict[str, Any]:
        """Workers need the rules and the types, not the graph."""
        return {key: value for key, value in vars(self).items() if key not in ("_frame", "_parts")}

    def _survey(self, part: pd.DataFrame, readings: Mapping[str, Reading], start: int) -> Profiles:
        return Job(self._document, FrameTable(part, self._options, start)).survey(readings)

    def _survey_alone(
        self, part: pd.DataFrame, readings: Mapping[str, Reading]
    ) -> tuple[int, Profiles | None]:
        try:
            return len(part), self._survey(part, readings, 0)
        except CdgmcError:
            return len(part), None

    def _check(self, part: pd.DataFrame, start: int) -> list[Verdicts]:
        return Job(self._document, FrameTable(part, self._options, start), self._columns).verdicts()

    def _repair(self, part: pd.DataFrame, partition_info: Any = None) -> Any:
        start = self._starts[partition_info["number"]]
        table = FrameTable(part, self._options, start)
        return repair_frame(self._document, table, False, self._columns).frame

"""Columns of dates and timestamps, stored as such or as text."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.compiler.atoms import plain
from cdgmc.compiler.types import DIGIT_FORMATS, SECONDS_A_DAY
from cdgmc.grammar.spelling import spell_number
from cdgmc.plan.steps import Exact
from cdgmc.tables.columns.base import (
    MISSING_TEXT,
    Cells,
    Column,
    Profile,
    Reading,
    first_failure,
    mask,
    matches,
    without_gaps,
)

MISSING_TIMES = (*MISSING_TEXT, "none", "nat", "<na>")
ISO = r"^\d{4}-\d\d-\d\d(?:(?P<mark>[T ])(?P<clock>\d\d:[\d:.]+)(?P<zone>Z|[-+]\d\d:?(?:\d\d)?)?)?$"
YEAR = r"^(?:1[89]|2[01])\d\d$"  # others, such as 9999, stand for "unknown"
MONTH = r"^(?:1[89]|2[01])\d\d-(?:0[1-9]|1[0-2])$"
OFFSET = r"^.*?(Z|[-+]\d\d:?(?:\d\d)?|)$"
DATE_LENGTH = len("2020-01-31")
TICKS: dict[str, Exact] = {
    "s": 1,
    "ms": Fraction(1, 10**3),
    "us": Fraction(1, 10**6),
    "ns": Fraction(1, 10**9),
}
_YEARS_1_TO_9999 = (-62_135_596_800, 253_402_300_799)


class Times(Cells):
    """A column whose Arrow type is a date or a timestamp."""

    def __init__(self, array: pa.Array, reading: Reading, first_row: int) -> None:
        super().__init__(array, reading, first_row)
        self.moments = self._parse()
        self._tick: Exact = TICKS[self.moments.type.unit]
        self._ticks = self.moments.cast(pa.int64()).fill_null(0).to_numpy()

    def _parse(self) -> pa.Array:
        return (
            self.array.cast(pa.timestamp("s")) if pa.types.is_date(self.array.type) else self.array
        )

    def _finest_step(self) -> Exact:
        return SECONDS_A_DAY if pa.types.is_date(self.array.type) else self._tick

    def _zones(self) -> frozenset[tzinfo | None]:
        return frozenset({pa.scalar(0, pa.timestamp("s", self.moments.type.tz)).as_py().tzinfo})

    def _date_formats(self) -> frozenset[str] | None:
        return None

    def profile(self) -> Profile:
        finest = self._finest_step()
        steps = (SECONDS_A_DAY, max(finest, 1), *TICKS.values())
        step = next(step for step in steps if not (self._ticks % int(step / self._tick)).any())
        return Profile(
            "time",
            time_step=step,
            finest_step=self._tick if finest == 60 else finest,
            zones=self._zones(),
            date_formats=self._date_formats(),
        )

    def _ticks_a_step(self, column: Column) -> int:
        return int(Fraction(column.type.step or 1, self._tick))

    def floats(self, column: Column) -> np.ndarray:
        whole, rest = np.divmod(self._ticks, self._ticks_a_step(column))
        steps = whole + rest / self._ticks_a_step(column)
        if self.moments.null_count:
            steps[mask(self.moments.is_null())] = np.nan
        return np.asarray(steps)

    def inexact_rows(self, column: Column) -> np.ndarray:
        if column.inferred and self._ticks_a_step(column) > 1:
            return super().inexact_rows(column)
        steps = self.floats(column)
        hidden_rest = (self._ticks % self._ticks_a_step(column) != 0) & (steps == np.rint(steps))
        return np.flatnonzero(hidden_rest | (np.abs(steps) >= 2.0**53))

    def exact(self, row: int, column: Column) -> Exact:
        return plain(Fraction(int(self._ticks[row]), self._ticks_a_step(column)))

    def _moments_at(self, rows: np.ndarray, steps: np.ndarray, column: Column) -> pa.Array:
        seconds, most = steps * float(column.type.step or 1), float((2**63 - 1) * self._tick)
        low, high = max(-most, _YEARS_1_TO_9999[0]), min(most, _YEARS_1_TO_9999[1])
        if (outside := (seconds < low) | (seconds > high)).any():
            raise self.refuse(int(rows[outside][0]), "the corrected time is out of range")
        return pa.array(steps * self._ticks_a_step(column)).cast(self.moments.type)

    def encode(self, rows: np.ndarray, values: np.ndarray, column: Column) -> pa.Array:
        return self._moments_at(rows, values, column).cast(self.array.type)


class IsoTimes(Times):
    """ISO 8601 text. A corrected cell keeps its own separator, precision and offset.

    A partial date, such as 2003 or 2012-06, is read as its first day, and has leeway to its last.
    """

    def _parse(self) -> pa.Array:
        self.written = text = time_text(self.array, self.reading)
        self._has_partial = (pc.min(pc.binary_length(text)).as_py() or DATE_LENGTH) < DATE_LENGTH
        for pattern, ending in ((YEAR, "-01-01"), (MONTH, "-01")) if self._has_partial else ():
            text = pc.replace_substring_regex(text, pattern, rf"\0{ending}")
        self._text = text
        first = re.match(ISO, text.drop_null()[0].as_py()) if text.null_count < len(text) else None
        zone = "UTC" if first and first["zone"] else None
        self._longest = pc.max(pc.binary_length(text)).as_py() or 0
        if zone:
            self._offsets = pc.unique(pc.utf8_slice_codeunits(text, -6)).drop_null().to_pylist()
        is_fine = self._longest > 26 and pc.any(pc.match_substring_regex(text, r"\.\d{7}")).as_py()
        kind = pa.timestamp("ns" if is_fine else "us", zone)
        try:
            return text.cast(kind)
        except pa.ArrowInvalid:
            raise self.refuse(
                first_failure(text, kind),
                "the cell is not a date written like the others, which are ISO 8601 "
                f"{'with' if zone else 'without'} a zone offset",
            ) from None

    def profile(self) -> Profile:
        return replace(super().profile(), has_partial_dates=self._has_partial)

    def leeway(self, column: Column) -> np.ndarray | None:
        if not self._has_partial:
            return None
        lengths = pc.binary_length(self.written).fill_null(DATE_LENGTH).to_numpy()
        first, last = period_around(self.floats(column), lengths, column.type.unit)
        return np.asarray(np.nan_to_num(last - first))

    def _finest_step(self) -> Exact:
        return 60 if self._longest == len("2020-01-01 00:00") else self._tick

    def _zones(self) -> frozenset[tzinfo | None]:
        if self.moments.type.tz is None:
            return frozenset({None})
        return frozenset(timezone(offset_of(ending)) for ending in self._offsets)

    def encode(self, rows: np.ndarray, values: np.ndarray, column: Column) -> pa.Array:
        moments = self._moments_at(rows, values, column).cast(pa.int64())
        parts = pc.extract_regex(self._text.take(rows), ISO)
        clock_length = pc.binary_length(parts.field("clock")).cast(pa.string())
        styles = pc.binary_join_element_wise(
            parts.field("mark"), clock_length, parts.field("zone"), "|"
        )
        step = column.type.step or 1
        needed = {SECONDS_A_DAY: 0, 60: 5, 1: 8}.get(int(step), 8 + len(str(step.denominator)))
        result = pa.nulls(len(rows), pa.string())
        usual_mark = "T" if matches(self._text[:1000], "T").any() else " "
        for style in pc.unique(styles).to_pylist():
            mark, length, zone = style.split("|")
            chosen = pc.equal(styles, style)
            shift = int(Fraction(int(offset_of(zone).total_seconds()), self._tick))
            local = pc.add(moments.filter(chosen), shift).cast(pa.timestamp(self.moments.type.unit))
            clock = max(int(length), needed)
            width = DATE_LENGTH + 1 + clock if clock else DATE_LENGTH  # a space precedes a clock
            text = pc.utf8_slice_codeunits(local.cast(pa.string()), 0, width)
            text = pc.binary_join_element_wise(
                pc.replace_substring(text, " ", mark or usual_mark), zone, ""
            )
            result = pc.replace_with_mask(result, chosen, text)
        return result.cast(self.array.type)


def time_text(array: pa.Array, reading: Reading) -> pa.Array:
    if pa.types.is_floating(array.type):  # whole numbers, in a column with gaps
        array = pc.if_else(pc.is_nan(array), None, array)
        array = array.cast(pa.int64()) if _are_whole(array) else array
    if pa.types.is_decimal(array.type) and array.type.scale:
        array = pc.replace_substring_regex(array.cast(pa.string()), r"^(0)E-\d+$|\.0+$", r"\1")
    codes = list(map(spell_number, reading.missing_codes))
    zeros = ["0" * length for length in DIGIT_FORMATS] if "0" in codes else []
    return without_gaps(array, [*MISSING_TIMES, *codes, *zeros])


def _are_whole(floats: pa.Array) -> bool:
    fits = pc.and_(pc.equal(pc.round(floats), floats), pc.less(pc.abs(floats), 2.0**53))
    return not fits.false_count


def seconds_of_each(text: pa.Array, date_format: str | None) -> np.ndarray:
    """Each trimmed cell on its own, in whole seconds, and NaN where it is no time.

    Not with pandas or Arrow: there one cell can change how the others are read, or stop them.
    """

    def seconds_of(cell: str) -> float:
        try:
            if form := date_format or (cell.isdigit() and DIGIT_FORMATS[len(cell)]):
                moment = datetime.strptime(cell, form)
            else:
                moment = datetime.fromisoformat(cell)
        except ValueError:
            return np.nan
        return moment.replace(microsecond=0, tzinfo=moment.tzinfo or UTC).timestamp()

    if not date_format:
        text = pc.if_else(matches(text, rf"{ISO}|^(19|2[01])\d{{6}}(\d{{6}})?$"), text, None)
    elif "%f" in date_format:  # which takes at most six digits
        text = pc.replace_substring_regex(text, r"(\d[.,]\d{6})\d+", r"\1")
    spellings = text.dictionary_encode()
    seconds = pa.array(map(seconds_of, spellings.dictionary.to_pylist()), pa.float64())
    return np.array(seconds.take(spellings.indices).to_numpy(zero_copy_only=False))


def period_around(
    steps: np.ndarray, lengths: np.ndarray, step: Exact
) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last step that times stand for, if they are written with these lengths."""
    first, last, steps_a_day = steps.copy(), steps.copy(), float(SECONDS_A_DAY / step)
    for length, unit in ((len("2020"), "M8[Y]"), (len("2020-01"), "M8[M]")):
        rows = (lengths == length) & ~np.isnan(steps)
        period = (steps[rows] // steps_a_day).astype(np.int64).astype("M8[D]").astype(unit)
        first[rows] = period.astype("M8[D]").astype(np.int64) * steps_a_day
        last[rows] = (period + 1).astype("M8[D]").astype(np.int64) * steps_a_day - 1
    return first, last


def offsets_written(times: pa.Array) -> pa.Array:
    """The offset that each ends in, or "". Pass no dates without a clock."""
    return pc.replace_substring_regex(times, OFFSET, r"\1")


def offset_of(ending: str) -> timedelta:
    found = re.search(r"[-+]\d\d:?(\d\d)?$", ending)
    moment = datetime.fromisoformat(f"2000-01-01T00:00{found[0]}") if found else datetime.now(UTC)
    return moment.utcoffset() or timedelta()

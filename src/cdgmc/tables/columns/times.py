"""Columns of dates and timestamps, stored as such or as text."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from fractions import Fraction
from typing import TYPE_CHECKING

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

if TYPE_CHECKING:
    import pandas as pd

MISSING_TIMES = (*MISSING_TEXT, "none", "nat", "<na>")
ISO = r"^\d{4}-\d\d-\d\d(?:(?P<mark>[T ])(?P<clock>\d\d:[\d:.]+)(?P<zone>Z|[-+]\d\d:?(?:\d\d)?)?)?$"
YEAR = r"^(?:1[89]|2[01])\d\d$"  # others, such as 9999, stand for "unknown"
MONTH = r"^(?:1[89]|2[01])\d\d-(?:0[1-9]|1[0-2])$"
DATE_LENGTH = len("2020-01-31")
_DIGIT_DATE = re.compile(
    r"((?:19|2[01])\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
    r"(?:[0-2]\d[0-5]\d(?:[0-5]\d)?)?)(\.0)?"  # pandas adds .0 in a column with gaps
)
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
        for style in pc.unique(styles).to_pylist():
            mark, length, zone = style.split("|")
            chosen = pc.equal(styles, style)
            shift = int(Fraction(int(offset_of(zone).total_seconds()), self._tick))
            local = pc.add(moments.filter(chosen), shift).cast(pa.timestamp(self.moments.type.unit))
            clock = max(int(length), needed)
            width = DATE_LENGTH + 1 + clock if clock else DATE_LENGTH  # a space precedes a clock
            text = pc.utf8_slice_codeunits(local.cast(pa.string()), 0, width)
            text = pc.binary_join_element_wise(
                pc.replace_substring(text, " ", mark or " "), zone, ""
            )
            result = pc.replace_with_mask(result, chosen, text)
        return result.cast(self.array.type)


class SpelledTimes(Times):
    """Dates in any other spelling. pandas proposes formats, and the cells rule some out."""

    def _parse(self) -> pa.Array:
        encoded = time_text(self.array, self.reading).dictionary_encode()
        self._spellings = spellings = encoded.dictionary.to_pylist()
        given, digits = self.reading.date_format, digit_format_of(spellings)
        if digits and not re.fullmatch("(%[a-zA-Z])+", given or ""):  # that is for other columns
            given = digits
        parsed = {}
        for form in [given] if given else date_formats_of(spellings[:20]):
            try:
                parsed[form] = _read_as(form, spellings)
            except (ValueError, re.error) as error:
                raise self.refuse(0, f"the date format {form!r} is not valid") from error
        fitting = {form: moments for form, moments in parsed.items() if not moments.hasnans}
        if not fitting:
            worst = max((int(moments.isna().argmax()) for moments in parsed.values()), default=0)
            like = "a date written like the others" if parsed else "a date in a known format"
            reason = f"the cell is not {like}; to name the format pass --date-format, as %d/%m/%y"
            if digits:
                reason = (
                    "the cell is not a date such as 20200131, as most are; declare it as a "
                    "`missing` code, or give the column the type integer"
                )
            raise self.refuse(pc.index(encoded.indices, worst).as_py(), reason)
        self._formats = frozenset(fitting)
        self._format = min(fitting)
        kind = pa.timestamp("us", "UTC" if "%z" in self._format.lower() else None)
        self._distinct = pa.array(fitting[self._format]).cast(kind)
        return self._distinct.take(encoded.indices)

    def _finest_step(self) -> Exact:
        steps = {"%f": self._tick, "%S": 1, "%M": 60}
        return next((step for code, step in steps.items() if code in self._format), SECONDS_A_DAY)

    def _date_formats(self) -> frozenset[str] | None:
        return self._formats

    def encode(self, rows: np.ndarray, values: np.ndarray, column: Column) -> pa.Array:
        encoded = self._moments_at(rows, values, column).dictionary_encode()
        examples = list(zip(self._spellings[:200], self._distinct[:200].to_pylist(), strict=True))
        # New times are in UTC, under the name that the cells give it.
        form = self._format.replace("%Z", "GMT" if "GMT" in self._spellings[0] else "UTC")
        # If some cells leave out a leading zero, as in 1/5/2020, so do the new ones.
        bare = min(
            ("", "dm", "dmHI", "HI"),
            key=lambda codes: sum(_spell(moment, form, codes) != text for text, moment in examples),
        )
        texts = [_spell(moment, form, bare) for moment in encoded.dictionary.to_pylist()]
        read_back = pa.array(_read_as(self._format, texts)).cast(encoded.dictionary.type)
        if not (is_same := mask(pc.equal(read_back, encoded.dictionary))).all():
            row = rows[pc.index(encoded.indices, int(is_same.argmin())).as_py()]
            raise self.refuse(int(row), f"the corrected time cannot be written as {self._format}")
        return pa.array(texts, pa.string()).cast(self.array.type).take(encoded.indices)


def _read_as(form: str, spellings: list[str]) -> "pd.DatetimeIndex":
    import pandas as pd

    if form.removesuffix(".0") in DIGIT_FORMATS.values():  # pandas would also take 2020131
        length = len(datetime(2000, 1, 1).strftime(form))
        spellings = [text if len(text) == length else "" for text in spellings]
    return pd.to_datetime(spellings, format=form, errors="coerce", utc=True)


def time_text(array: pa.Array, reading: Reading) -> pa.Array:
    if pa.types.is_floating(array.type):  # whole numbers, in a column with gaps
        array = pc.if_else(pc.is_nan(array), None, array)
        array = array.cast(pa.int64()) if _are_whole(array) else array
    return without_gaps(array, [*MISSING_TIMES, *map(spell_number, reading.missing_codes)])


def _are_whole(floats: pa.Array) -> bool:
    fits = pc.and_(pc.equal(pc.round(floats), floats), pc.less(pc.abs(floats), 2.0**53))
    return not fits.false_count


def seconds_of_each(text: pa.Array, date_format: str | None) -> np.ndarray:
    """Each trimmed cell on its own, in whole seconds, and NaN where it is no time.

    Not with pandas or Arrow: there one cell can change how the others are read, or stop them.
    """

    def seconds_of(cell: str) -> float:
        try:
            if date_format:
                moment = datetime.strptime(cell, date_format)
            else:
                moment = datetime.fromisoformat(cell)
        except ValueError:
            return np.nan
        return moment.replace(microsecond=0, tzinfo=moment.tzinfo or UTC).timestamp()

    if not date_format:
        text = pc.if_else(matches(text, rf"{ISO}|^(19|2[01])\d{{6}}$"), text, None)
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


def digit_format_of(spellings: Sequence[str]) -> str | None:
    """The format, if nearly all of the first cells are dates such as 20200131."""
    sample = list(dict.fromkeys(spellings[:200]))
    found = filter(None, map(_DIGIT_DATE.fullmatch, sample))
    formats = Counter(DIGIT_FORMATS[len(date[1])] + (date[2] or "") for date in found)
    # One odd value, such as 0 for "never", is no reason to doubt the others.
    enough = min(0.9 * len(sample), max(len(sample) - 1, 2))
    return next((form for form, count in formats.most_common(1) if count >= enough), None)


def date_formats_of(spellings: list[str]) -> set[str]:
    from pandas.tseries.api import guess_datetime_format

    with warnings.catch_warnings(action="ignore"):
        guesses = {
            guess_datetime_format(text, day_first)
            for text in spellings
            for day_first in (False, True)
        }
    # Nobody writes year, day, month.
    return {
        form
        for form in guesses
        if form and "%d" in form and "%Y" in form and not re.match(r"%Y\W*%d", form)
    }


def _spell(moment: datetime, form: str, without_zero: str) -> str:
    for code in without_zero:
        form = form.replace(f"%{code}", str(int(moment.strftime(f"%{code}"))))
    return moment.strftime(form)


def offset_of(ending: str) -> timedelta:
    found = re.search(r"[-+]\d\d:?(\d\d)?$", ending)
    moment = datetime.fromisoformat(f"2000-01-01T00:00{found[0]}") if found else datetime.now(UTC)
    return moment.utcoffset() or timedelta()

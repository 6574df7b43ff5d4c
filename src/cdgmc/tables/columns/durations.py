"""Columns of durations and of times of day, which are durations since midnight."""

from dataclasses import replace
from datetime import tzinfo
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.compiler.types import SECONDS_A_DAY, ColumnType
from cdgmc.plan.steps import Exact
from cdgmc.tables.columns.base import Column, Profile, mask, matches
from cdgmc.tables.columns.times import TICKS, Times, time_text

# As clocks, spreadsheets, pandas and Python write them: 8:30 PM, 26:00:00, -1 days +23:00:00.
DURATION = (
    r"^(?P<sign>-?)(?:(?P<days>\d{1,5}) days?(?P<joint>,? ?)\+?)?"
    r"(?:(?P<hours>\d{1,6}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d)(?:\.(?P<fraction>\d{1,9}))?)?"
    r"(?P<half>[ \x{202f}]?[AaPp][Mm])?)?$"
)
_BILLION = 10**9


def are_durations(text: pa.Array) -> np.ndarray:
    is_no_clock = matches(text, r"^(-|\d+ |1[3-9]|[2-9]\d|\d{3}).*[Mm]$")  # such as 13:00 PM
    return np.asarray(matches(text, DURATION) & matches(text, r"\d") & ~is_no_clock)


def nanoseconds_of(text: pa.Array) -> pa.Array:
    """Each trimmed cell on its own, and null where it is no duration."""
    parts = _parts(text)

    def count(digits: pa.Array) -> np.ndarray:
        return np.asarray(pc.utf8_lpad(digits, 1, "0").cast(pa.int64()).to_numpy())

    hours = count(parts["hours"])
    hours = np.where(matches(parts["half"], "."), hours % 12, hours)
    hours += 12 * matches(parts["half"], "[Pp]")
    clock = ((hours * 60 + count(parts["minutes"])) * 60 + count(parts["seconds"])) * _BILLION
    clock += count(pc.utf8_rpad(parts["fraction"], 9, "0"))
    sign, days = np.where(matches(parts["sign"], "-"), -1, 1), count(parts["days"])
    # Before days the minus is theirs alone: -1 day, 23:00:00 is minus one hour.
    total = np.where(days > 0, sign * days * SECONDS_A_DAY * _BILLION + clock, sign * clock)
    return pa.array(total, pa.duration("ns"), mask=~are_durations(text))


def _parts(text: pa.Array) -> dict[str, pa.Array]:
    found = pc.extract_regex(text, DURATION)
    return {
        name: part.fill_null("")
        for name, part in zip(found.type.names, found.flatten(), strict=True)
    }


class Spelling(NamedTuple):
    """How a column writes its durations. The default is that of pandas."""

    joint: str | None = " "  # between the days and the clock; None if hours go past 23
    hour_digits: int = 2
    clock_parts: int = 3  # 0 for whole days, 2 without seconds
    fraction_digits: int = 0
    halves: tuple[str, str] | None = None  # such as " AM" and " PM"

    @classmethod
    def of(cls, text: pa.Array) -> "Spelling":
        seen = {name: set(part.unique().to_pylist()) - {""} for name, part in _parts(text).items()}
        half = min(seen["half"], default="")
        morning = half.replace("P", "A").replace("p", "a")
        is_padded = not (half or any("," in joint for joint in seen["joint"]))  # as is usual there
        if early := [hour for hour in seen["hours"] if int(hour) < 10]:
            is_padded = min(map(len, early)) > 1
        clock_parts = 2 if seen["hours"] else 0
        return cls(
            joint=min(seen["joint"], default=" ") if seen["days"] else None,
            hour_digits=2 if is_padded else 1,
            clock_parts=3 if seen["seconds"] else clock_parts,
            fraction_digits=max(map(len, seen["fraction"]), default=0),
            halves=(morning, morning.replace("A", "P").replace("a", "p")) if half else None,
        )

    def spell(self, nanoseconds: int) -> str:
        """With more parts than usual where the value needs them."""
        if self.joint is None:
            return ("-" if nanoseconds < 0 else "") + self._clock(abs(nanoseconds))
        days, rest = divmod(nanoseconds, SECONDS_A_DAY * _BILLION)
        if not (rest or self.clock_parts):
            return f"{days} days"
        if not self.joint.startswith(","):
            return f"{days} days {'+' if days < 0 else ''}{self._clock(rest)}"
        word = "day" if abs(days) == 1 else "days"
        start = f"{days} {word}, " if days else ""
        return start + self._clock(rest)

    def _clock(self, nanoseconds: int) -> str:
        seconds, fraction = divmod(nanoseconds, _BILLION)
        hours, half = seconds // 3600, ""
        if self.halves and hours < 24:
            hours, half = hours % 12 or 12, self.halves[hours // 12]
        digits = f"{fraction:09}".rstrip("0").ljust(self.fraction_digits, "0")
        text = f"{hours:0{self.hour_digits}}:{seconds // 60 % 60:02}"
        if self.clock_parts != 2 or seconds % 60 or digits:
            text += f":{seconds % 60:02}.{digits}".rstrip(".")
        return text + half

    def spell_all(self, durations: pa.Array) -> pa.Array:
        distinct = durations.cast(pa.int64()).dictionary_encode()
        tick = int(TICKS[durations.type.unit] * _BILLION)
        texts = [self.spell(ticks * tick) for ticks in distinct.dictionary.to_pylist()]
        return pa.array(texts, pa.string()).take(distinct.indices)


class Durations(Times):
    """A column whose Arrow type is a duration or a time of day."""

    def _parse(self) -> pa.Array:
        return recounted(self.array, pa.duration(self.array.type.unit))

    def _zones(self) -> frozenset[tzinfo | None]:
        return frozenset()

    def _exceeds_a_day(self) -> bool:
        return bool(pa.types.is_duration(self.array.type))

    def profile(self) -> Profile:
        return replace(
            super().profile(),
            kind="duration",
            exceeds_a_day=self._exceeds_a_day(),
            is_stored_as_clock=pa.types.is_time(self.array.type),
        )

    def encode(self, rows: np.ndarray, values: np.ndarray, column: Column) -> pa.Array:
        return recounted(self._moments_at(rows, values, column), self.array.type)


class WrittenDurations(Durations):
    """Two parts are hours and minutes, and so are bare digits such as 0830."""

    def _parse(self) -> pa.Array:
        self._text = time_text(self.array, self.reading)
        distinct = self._text.dictionary_encode()
        self._spellings = distinct.dictionary
        self._bare_digits = 0
        if len(self._spellings) and matches(self._spellings, r"^\d{1,6}$").all():
            self._bare_digits = 6 if matches(self._spellings, r"\d{5}").any() else 4
            padded = pc.utf8_lpad(self._spellings, self._bare_digits, "0")
            self._spellings = pc.utf8_rtrim(pc.replace_substring_regex(padded, "..", r"\0:"), ":")
        durations = nanoseconds_of(self._spellings).take(distinct.indices)
        if (unread := mask(pc.and_(self._text.is_valid(), durations.is_null()))).any():
            reason = "the cell is not a time or duration such as 08:30, 8:30:15 PM or 2 days 08:30"
            raise self.refuse(int(unread.argmax()), reason)
        return durations

    def _finest_step(self) -> Exact:
        return self._tick if matches(self._spellings, r":.*:").any() else 60

    def _exceeds_a_day(self) -> bool:
        is_outside = (self._ticks < 0) | (self._ticks >= SECONDS_A_DAY * _BILLION)
        return bool(is_outside.any() or matches(self._spellings, "day").any())

    def encode(self, rows: np.ndarray, values: np.ndarray, column: Column) -> pa.Array:
        durations = self._moments_at(rows, values, column)
        texts = Spelling.of(self._spellings).spell_all(durations)
        if self._bare_digits:
            texts = pc.replace_substring(texts, ":", "")
            if (misfits := ~matches(texts, rf"^\d{{{self._bare_digits}}}$")).any():
                reason = f"the corrected time does not fit in {self._bare_digits} digits"
                raise self.refuse(int(rows[misfits][0]), reason)
        return texts.cast(self.array.type)


def as_temporal(array: pa.Array, column_type: ColumnType) -> pa.Array:
    """Timestamps or durations in the Arrow type that suits their column."""
    unit = "ns" if column_type.unit * 10**6 < 1 else "us"
    if column_type.kind == "time":
        is_date = column_type.step == SECONDS_A_DAY
        return array.cast(pa.date32() if is_date else pa.timestamp(unit, column_type.zone))
    durations = array.cast(pa.duration(unit))
    return recounted(durations, pa.time64(unit)) if column_type.limits else durations


def recounted(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Arrow turns a time of day into a duration, or back, only by way of an integer as wide."""
    integers = {32: pa.int32(), 64: pa.int64()}
    return array.cast(integers[array.type.bit_width]).cast(integers[kind.bit_width]).cast(kind)

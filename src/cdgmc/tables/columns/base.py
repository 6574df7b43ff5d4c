"""What the readers of numbers, times and labels share."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, tzinfo
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.compiler.types import ColumnType
from cdgmc.errors import DataError
from cdgmc.plan.numbers import NumberFormat
from cdgmc.plan.steps import Exact

MOST_PLACES = 6
# In place of a decimal mark, for a file that may well set off thousands with a point.
UNSURE = "?"
MISSING_TEXT = ("", "na", "n/a", "nan", "null", "?")


@dataclass(frozen=True)
class SeveralOffsets(tzinfo):
    """It reads and writes as UTC, but unlike UTC it cannot stand beside times with no zone."""

    def utcoffset(self, moment: datetime | None) -> timedelta:
        return timedelta()

    dst = utcoffset

    def tzname(self, moment: datetime | None) -> str:
        return "UTC"


class Reading(NamedTuple):
    """How to read a column's cells."""

    name: str
    kind: str | None = None  # number, boolean, time, duration or category; None if only gaps so far
    decimal: str | None = None  # None: a point, though nothing in the table has shown that
    date_format: str | None = None  # None: ISO 8601, or whatever the cells show
    missing_codes: tuple[Fraction, ...] = ()
    may_be_text: bool = False  # it is only ever compared with another column for equality
    declared: ColumnType | None = None  # other than in the rules
    has_partial_dates: bool = False


class Column(NamedTuple):
    """A column with its type settled."""

    reading: Reading
    type: ColumnType
    format: NumberFormat
    inferred: bool  # its grid comes from the data


@dataclass(frozen=True)
class Profile:
    """What some rows show of a column's type. Adding two gives the profile of all their rows."""

    kind: str | None = None
    places: int = 0  # past MOST_PLACES the column is real
    largest: float = 0.0
    long: bool = False
    narrow: bool = False
    stored_places: int | None = None  # the storage type itself has this grid
    limits: tuple[int, int] | None = None
    time_step: Exact | None = None  # the coarsest that the cells lie on, in seconds
    finest_step: Exact = 0  # that the storage can hold
    zones: frozenset[tzinfo | None] = frozenset()
    date_formats: frozenset[str] | None = None  # that fit every cell; None for ISO 8601
    labels: Counter[str] = field(default_factory=Counter)
    units: frozenset[str] = frozenset()  # currency and per cent signs; "" for a number with none
    has_doubtful_mark: bool = False  # as in 1,234, which could be a little more than 1
    shows_decimal_point: bool = False
    has_partial_dates: bool = False
    exceeds_a_day: bool = False  # so the durations are no times of day
    is_stored_as_clock: bool = False

    def __add__(self, other: "Profile") -> "Profile":
        if self.kind is None or other.kind is None:
            return self if self.kind else other
        formats = None
        if self.date_formats is not None or other.date_formats is not None:
            formats = frozenset(self.date_formats or ()) & frozenset(other.date_formats or ())
        return replace(
            self,
            places=max(self.places, other.places),
            largest=max(self.largest, other.largest),
            long=self.long or other.long,
            time_step=min(filter(None, (self.time_step, other.time_step)), default=None),
            finest_step=max(self.finest_step, other.finest_step),
            zones=self.zones | other.zones,
            date_formats=formats,
            labels=self.labels + other.labels,
            units=self.units | other.units,
            has_doubtful_mark=self.has_doubtful_mark or other.has_doubtful_mark,
            shows_decimal_point=self.shows_decimal_point or other.shows_decimal_point,
            has_partial_dates=self.has_partial_dates or other.has_partial_dates,
            exceeds_a_day=self.exceeds_a_day or other.exceeds_a_day,
        )

    @property
    def zone(self) -> tzinfo | None:
        return SeveralOffsets() if len(self.zones) > 1 else next(iter(self.zones), None)


class Cells(ABC):
    """Consecutive cells of one column."""

    def __init__(self, array: pa.Array, reading: Reading, first_row: int) -> None:
        self.array, self.reading, self.first_row = array, reading, first_row

    @abstractmethod
    def profile(self) -> Profile: ...

    @abstractmethod
    def floats(self, column: Column) -> np.ndarray:
        """Numbers as they are, times in steps and labels as codes. NaN is missing."""

    def inexact_rows(self, column: Column) -> np.ndarray:
        """The rows that the kernel would misjudge from their floats."""
        return np.empty(0, np.intp)

    def leeway(self, column: Column) -> np.ndarray | None:
        """If some cells are partial dates: how many steps past its float each could lie."""
        return None

    @abstractmethod
    def exact(self, row: int, column: Column) -> Exact:
        """A cell that is not missing, counted in steps if the column has a grid."""

    @abstractmethod
    def encode(self, rows: np.ndarray, values: np.ndarray, column: Column) -> pa.Array:
        """New cells for `rows`, from int64 steps on a grid and from floats otherwise."""

    def refuse(self, row: int, reason: str) -> DataError:
        return DataError(f"row {self.first_row + row + 1}, column {self.reading.name!r}: {reason}")


def plain_array(array: pa.Array) -> pa.Array:
    """Without the encodings that most of Arrow's functions do not take."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    return array.cast(pa.string()) if array.type == pa.string_view() else array


def stored_as(cells: pa.Array, kind: pa.DataType, name: object, advice: str) -> pa.Array:
    try:
        return cells.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        message = f"column {name!r} is stored as {kind}, which cannot hold its new values"
        raise DataError(f"{message}; {advice}") from None


def is_text(array: pa.Array) -> bool:
    return bool(array.type in (pa.string(), pa.large_string(), pa.string_view()))


def mask(flags: pa.Array) -> np.ndarray:
    return np.asarray(flags.fill_null(False).to_numpy(zero_copy_only=False))


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return mask(pc.match_substring_regex(text, pattern))


def without_gaps(array: pa.Array, gaps: Collection[str]) -> pa.Array:
    """Trimmed text, with null for each of `gaps` in any letter case."""
    text = pc.utf8_trim_whitespace(array.cast(pa.string()))
    is_gap = pc.is_in(pc.ascii_lower(text), pa.array(gaps, pa.string()))
    return pc.if_else(is_gap, None, text) if is_gap.true_count else text


def first_failure(text: pa.Array, kind: pa.DataType) -> int:
    """The first row that cannot be cast, found by halving."""
    low, high = 0, len(text)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            text[low:middle].cast(kind)
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low


def types_of(columns: Iterable[Column]) -> dict[str, ColumnType]:
    return {column.reading.name: column.type for column in columns}

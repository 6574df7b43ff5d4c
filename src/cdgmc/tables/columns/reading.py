"""Tell what a column holds, and so choose its reader. Every command does it here."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.errors import DataError
from cdgmc.plan.steps import Exact
from cdgmc.tables.columns.amounts import is_amount
from cdgmc.tables.columns.base import Cells, Column, Profile, Reading, is_text, matches, plain_array
from cdgmc.tables.columns.durations import Durations, WrittenDurations, are_durations
from cdgmc.tables.columns.labels import Labels
from cdgmc.tables.columns.numbers import (
    NUMBER,
    TRUTH_WORDS,
    Numbers,
    WrittenBooleans,
    WrittenNumbers,
)
from cdgmc.tables.columns.spelled_times import (
    YEAR_LAST,
    SpelledTimes,
    date_formats_of,
    digit_format_of,
)
from cdgmc.tables.columns.times import ISO, MONTH, YEAR, IsoTimes, Times, time_text

_SAMPLE = 20
_FEW_LABELS = 10
A_CODE = r"^(0\d+|\d{16,})$"  # such as 007, or a card number
A_DATE = r"^(\d\d?|\d{4})[-/.](\d\d?|[A-Za-z]{3})[-/.]\d\d(\d\d)?( |$)"


class Gaps(Cells):
    """Cells that are all missing, and so say nothing about the column's type."""

    def profile(self) -> Profile:
        return Profile()

    def floats(self, column: Column) -> np.ndarray:
        return np.full(len(self.array), np.nan)

    def exact(self, row: int, column: Column) -> Exact:
        raise AssertionError("a missing cell is never judged")

    def encode(self, rows: np.ndarray, values: np.ndarray, column: Column) -> pa.Array:
        raise AssertionError("a missing cell is never changed")


def read_cells(array: pa.Array, reading: Reading, first_row: int) -> Cells:
    array = plain_array(array)
    if array.null_count == len(array):
        return Gaps(array, reading, first_row)
    reader = _text_reader(array, reading) if is_text(array) else _typed_reader(array, reading)
    return reader(array, reading, first_row)


def read_unknown(array: pa.Array, reading: Reading) -> Cells:
    """A whole column that no rule or type tells of. It may be labels, however it starts."""
    if not is_text(array):
        return read_cells(array, reading, 0)
    as_labels = reading._replace(kind="category")
    if matches(array, A_CODE).any():
        kind = _kind_of_padded_digits(time_text(array, reading).drop_null().unique())
        return read_cells(array, reading._replace(kind=kind), 0)
    try:
        cells, problem = read_cells(array, reading, 0), None
    except DataError as error:
        cells, problem = read_cells(array, as_labels, 0), error
    if not isinstance(cells, Labels | WrittenDurations | IsoTimes):
        return cells
    distinct = time_text(array, reading).drop_null().unique()[:1000]

    def mostly(fits: np.ndarray, fewest: int) -> bool:
        return len(fits) > fewest and fits.mean() > 0.9

    if not isinstance(cells, Labels):
        # A few values such as 1:40, `30 days` or 2011-12 are as likely titres, terms or seasons.
        are_short = matches(distinct, rf"^\d+:\d\d$|days?$|{MONTH}").all()
        return (
            read_cells(array, as_labels, 0) if are_short and len(distinct) <= _FEW_LABELS else cells
        )
    if problem and matches(distinct, f"{ISO}|{MONTH}|{YEAR}").all():  # it starts with bare years
        with suppress(DataError):
            return IsoTimes(array, reading, 0)
    if problem:  # many numbers or dates that cannot be read are a mistake to point out, not labels
        is_number = np.array(list(map(is_amount, distinct.to_pylist())), bool)
        if mostly(matches(distinct, r"^[^\pL]*$"), 50) or mostly(is_number, 20):
            raise DataError(f"{problem}. If the column holds labels, give it the type category")
    if mostly(matches(distinct, A_DATE), 20):
        return read_cells(array, reading._replace(kind="time"), 0)
    return cells


def _kind_of_padded_digits(distinct: pa.Array) -> str:
    """Codes, unless they are dates or times."""
    if digit_format_of(distinct[: 10 * _SAMPLE].to_pylist()):
        return "time"
    if len(distinct) > _SAMPLE and matches(distinct, YEAR_LAST).all():
        return "time"
    return "duration" if _are_bare_clocks(distinct) else "category"


def _are_bare_clocks(cells: pa.Array) -> bool:
    """Times such as 0830 or 083015, too many for chance, and unlike a month and a day."""
    spread = np.arange(0, len(cells), len(cells) // 500 + 1)  # the first ones may all be early
    distinct = set(cells.take(spread).to_pylist())
    if len(distinct) <= 50 or len(set(map(len, distinct))) > 1:
        return False
    if not all(re.fullmatch(r"([01]\d|2[0-3])([0-5]\d){1,2}", cell) for cell in distinct):
        return False
    hours, minutes = {cell[:2] for cell in distinct}, {cell[2:4] for cell in distinct}
    # Codes such as 0952 could also be a year and its week, but no year has more than 53 weeks.
    return len(hours) > 2 and min(hours) < "10" and max(minutes) > "53"


def _typed_reader(array: pa.Array, reading: Reading) -> type[Cells]:
    kind, stored = reading.kind, array.type
    is_number = pa.types.is_integer(stored) or stored in (pa.float32(), pa.float64(), pa.bool_())
    if (is_number or pa.types.is_decimal(stored)) and kind == "category":
        return Labels
    if pa.types.is_integer(stored) and kind == "duration":
        return WrittenDurations
    is_wide = is_number and stored.bit_width >= 32 and stored != pa.float32()
    is_wide |= pa.types.is_decimal(stored)
    if is_wide and kind in (None, "time") and _has_digit_dates(array, reading):
        return SpelledTimes
    if pa.types.is_floating(stored) and pc.all(pc.is_nan(array)).as_py():
        return Gaps
    if (is_number or pa.types.is_decimal(stored)) and kind in (None, "number", "boolean"):
        return Numbers if is_number else WrittenNumbers
    if (pa.types.is_date(stored) or pa.types.is_timestamp(stored)) and kind in (None, "time"):
        return Times
    if (pa.types.is_duration(stored) or pa.types.is_time(stored)) and kind in (None, "duration"):
        return Durations
    wanted = {
        "time": "dates",
        "duration": "durations",
        "category": "labels",
        None: "numbers, dates or labels",
    }
    raise DataError(
        f"column {reading.name!r} is stored as {stored}, but cdgmc needs "
        f"{wanted.get(kind, 'numbers')}; convert it, or change its declared type"
    )


def _text_reader(array: pa.Array, reading: Reading) -> type[Cells]:
    if reading.kind == "category":
        return Labels
    sample = _first_cells(array, reading)
    cells = sample[:_SAMPLE]
    if not cells:
        return WrittenNumbers if reading.kind in ("number", "boolean") else Gaps

    def mostly(votes: Iterable[object]) -> bool:
        return 2 * sum(map(bool, votes)) >= len(cells)

    if reading.kind == "duration":
        return WrittenDurations
    may_be_clocks = reading.kind is None and len(cells[0]) in (4, 6) and cells[0].isdigit()
    if may_be_clocks and _are_bare_clocks(time_text(array, reading).drop_null()):
        return WrittenDurations
    if reading.kind in (None, "time"):
        has_dates = reading.kind or any(re.match(f"{ISO}|{MONTH}", cell) for cell in sample)
        if has_dates and mostly(re.match(f"{ISO}|{MONTH}|{YEAR}", cell) for cell in cells):
            return IsoTimes
        if digit_format_of(sample):
            return SpelledTimes
    if reading.kind != "time":
        if reading.kind == "boolean" or mostly(cell.lower() in TRUTH_WORDS for cell in cells):
            return WrittenBooleans
        if reading.kind == "number" or mostly(re.match(NUMBER, c) or is_amount(c) for c in cells):
            return WrittenNumbers
        if mostly(are_durations(pa.array(cells))):
            return WrittenDurations
    is_dated = mostly(re.match(r"\w+([-/.]|,? )\w+([-/.]|,? )\d+", cell) for cell in cells)
    if reading.date_format and mostly(_fits(cell, reading.date_format) for cell in cells):
        return SpelledTimes
    if reading.kind == "time" or date_formats_of(cells) or (is_dated and not reading.may_be_text):
        return SpelledTimes
    return Labels if reading.may_be_text else WrittenNumbers


def _has_digit_dates(numbers: pa.Array, reading: Reading) -> bool:
    largest = pc.max(numbers[: 10 * _SAMPLE].cast(pa.float64(), safe=False)).as_py()
    if reading.kind is None and largest is not None and largest < 19_000_000:
        return False  # as nearly always, and much sooner
    cells = _first_cells(numbers, reading)
    return bool(cells and (reading.kind == "time" or digit_format_of(cells)))


def _first_cells(array: pa.Array, reading: Reading) -> list[str]:
    """Of those that are not missing."""
    count = 10 * _SAMPLE
    cells = time_text(array[:count], reading).drop_null() or time_text(array, reading).drop_null()
    return list(cells[:count].to_pylist())


def _fits(cell: str, date_format: str) -> bool:
    try:
        return bool(datetime.strptime(cell, date_format))
    except (ValueError, re.error):
        return False

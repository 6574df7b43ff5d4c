"""Choose the reader for a column from the rules, its storage type and its first cells."""

import re
from collections.abc import Iterable
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.errors import DataError
from cdgmc.plan.steps import Exact
from cdgmc.tables.columns.base import Cells, Column, Profile, Reading, is_text, plain_array
from cdgmc.tables.columns.labels import Labels
from cdgmc.tables.columns.numbers import (
    NUMBER,
    TRUTH_WORDS,
    Numbers,
    WrittenBooleans,
    WrittenNumbers,
)
from cdgmc.tables.columns.times import (
    IsoTimes,
    SpelledTimes,
    Times,
    date_formats_of,
    is_iso,
    time_text,
)

_SAMPLE = 20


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


def _typed_reader(array: pa.Array, reading: Reading) -> type[Cells]:
    kind, stored = reading.kind, array.type
    is_number = pa.types.is_integer(stored) or stored in (pa.float32(), pa.float64(), pa.bool_())
    if is_number and kind == "category":
        return Labels
    if (is_number or pa.types.is_decimal(stored)) and kind in (None, "number", "boolean"):
        if pa.types.is_floating(stored) and pc.all(pc.is_nan(array)).as_py():
            return Gaps
        return Numbers if is_number else WrittenNumbers
    if (pa.types.is_date(stored) or pa.types.is_timestamp(stored)) and kind in (None, "time"):
        return Times
    if pa.types.is_floating(stored) and pc.all(pc.is_nan(array)).as_py():
        return Gaps
    wanted = {"time": "dates", "category": "labels", None: "numbers, dates or labels"}
    raise DataError(
        f"column {reading.name!r} is stored as {stored}, but cdgmc needs "
        f"{wanted.get(kind, 'numbers')}; convert it, or change its declared type"
    )


def _text_reader(array: pa.Array, reading: Reading) -> type[Cells]:
    if reading.kind == "category":
        return Labels
    sample = time_text(array[: 10 * _SAMPLE], reading).drop_null()
    cells = (sample or time_text(array, reading).drop_null())[:_SAMPLE].to_pylist()
    if not cells:
        return Gaps if reading.kind in (None, "time") else WrittenNumbers

    def mostly(votes: Iterable[object]) -> bool:
        return 2 * sum(map(bool, votes)) >= len(cells)

    if reading.kind != "time":
        if reading.kind == "boolean" or mostly(cell.lower() in TRUTH_WORDS for cell in cells):
            return WrittenBooleans
        if reading.kind == "number" or mostly(re.match(NUMBER, cell) for cell in cells):
            return WrittenNumbers
    if mostly(map(is_iso, cells)):
        return IsoTimes
    is_dated = mostly(re.match(r"\w+([-/.]|,? )\w+([-/.]|,? )\d+", cell) for cell in cells)
    if reading.date_format and mostly(_fits(cell, reading.date_format) for cell in cells):
        return SpelledTimes
    if reading.kind == "time" or date_formats_of(cells) or (is_dated and not reading.may_be_text):
        return SpelledTimes
    return Labels if reading.may_be_text else WrittenNumbers


def _fits(cell: str, date_format: str) -> bool:
    try:
        return bool(datetime.strptime(cell, date_format))
    except (ValueError, re.error):
        return False

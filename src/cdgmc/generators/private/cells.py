"""Read each cell on its own. Nothing here fails, or lets one row change how another is read."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.compiler.types import SECONDS_A_DAY
from cdgmc.errors import CdgmcError, DataError
from cdgmc.grammar.building import MAX_PLACES
from cdgmc.tables.columns.base import MOST_PLACES, is_text, mask, matches, plain_array, without_gaps
from cdgmc.tables.columns.durations import nanoseconds_of, recounted
from cdgmc.tables.columns.numbers import TRUTH_WORDS, off_grid, plain_numbers
from cdgmc.tables.columns.times import MISSING_TIMES, TICKS, seconds_of_each
from cdgmc.tables.formats.memory import MemoryTable

NUMBER_FORMS = ("integer", *(f"decimal({n})" for n in range(1, MOST_PLACES + 1)), "real")
TIME_FORMS = ("date", "datetime", "zoned")
_UNITS = ("$", "£", "€", "%")
# In each family a later form can hold the cells of an earlier one.
COMMON_FAMILIES = [NUMBER_FORMS, TIME_FORMS, ("boolean",), ("category",), ("spelled date",)]
RARER_FAMILIES = [
    ("minutes", "time", "duration"),
    ("digit date",),
    ("digit time",),
    *(tuple(f"{form} in {unit}" for form in NUMBER_FORMS) for unit in _UNITS),
]
FORMS = [form for family in (*COMMON_FAMILIES, *RARER_FAMILIES) for form in family]
_TYPES = {"zoned": "datetime", "digit date": "date", "digit time": "datetime", "minutes": "time"}

_LEARNABLE = ("integer", "floating", "decimal", "boolean", "date", "timestamp", "duration", "time")
_A_MADE_UP_TIME = datetime(2000, 1, 2, 3, 4, 5)
_EXAMPLE_FORMATS = {
    "date": "%Y-%m-%d",
    "datetime": "%Y-%m-%d %H:%M:%S",
    "zoned": "%Y-%m-%dT%H:%M:%SZ",
    "digit date": "%Y%m%d",
    "digit time": "%Y%m%d%H%M%S",
    "minutes": "%H:%M",
    "time": "%H:%M:%S",
    "duration": "%H:%M:%S",
}


def type_of(form: str) -> str:
    """By the names that `--type` takes."""
    return _TYPES.get(form, form.partition(" in ")[0])


class RawColumn(NamedTuple):
    array: pa.Array
    decimal: str | None
    date_format: str | None

    def stored_form(self) -> str | None:
        """What the storage type alone says."""
        stored = self.array.type
        if pa.types.is_decimal(stored):
            return f"decimal({stored.scale})" if 0 <= stored.scale <= MAX_PLACES else "real"
        if getattr(stored, "tz", None):
            return "datetime"
        kinds = ("boolean", "integer", "date", "duration", "time")
        return next((kind for kind in kinds if getattr(pa.types, f"is_{kind}")(stored)), None)

    def gaps(self) -> np.ndarray:
        cells = self._text() if is_text(self.array) else self.array
        return mask(pc.is_null(cells, nan_is_null=True))

    def forms(self) -> np.ndarray:
        """Each cell's position in FORMS, or -1 if it is missing."""
        found, numbers = np.full(len(self.array), FORMS.index("category")), self.numbers()
        text = self._text() if is_text(self.array) else pa.nulls(len(found), pa.string())
        seconds, spans = self.seconds(), self.durations()
        is_clock = (spans >= 0) & (spans < SECONDS_A_DAY) & ~matches(text, "day")
        has_offset = matches(text, r":\d\d[.\d]*[-+Z]") & (not self.date_format)
        for form, rows in {
            "spelled date": matches(text, r"^\d+[-/.]\w+[-/.]\d+( |$)"),
            "boolean": mask(pc.is_in(pc.ascii_lower(text), pa.array(TRUTH_WORDS))),
            "duration": np.isfinite(spans),
            "time": is_clock,
            "minutes": is_clock & ~matches(text, ":.*:"),
            "datetime": np.isfinite(seconds),
            "date": seconds % SECONDS_A_DAY == 0,
            "zoned": np.isfinite(seconds) & has_offset,
        }.items():
            found[rows] = FORMS.index(form)
        is_number = np.isfinite(numbers) & ~matches(text, r"^0\d+$")  # not a code such as 007
        found[is_number] = FORMS.index("real")
        for places in reversed(range(MOST_PLACES + 1)):
            fits = is_number & (np.abs(numbers) < 1e15 / 10**places)
            found[fits & ~off_grid(numbers, 10**places, self.array.type == pa.float32())] = places
        for unit in _UNITS:
            found[is_number & mask(pc.match_substring(text, unit))] += FORMS.index(
                f"integer in {unit}"
            )
        found[np.isfinite(seconds) & matches(text, r"^\d{8}$")] = FORMS.index("digit date")
        found[np.isfinite(seconds) & matches(text, r"^\d{14}$")] = FORMS.index("digit time")
        return np.where(self.gaps() | (found >= len(FORMS)), -1, found)

    def numbers(self, truths: bool = False) -> np.ndarray:
        """NaN where a cell is none. With `truths`, true and false are 1 and 0."""
        array = self.array
        if pa.types.is_temporal(array.type):
            return np.full(len(array), np.nan)
        if is_text(array):
            text = self._text()
            for number, word in enumerate(TRUTH_WORDS if truths else ()):
                text = pc.if_else(pc.equal(pc.ascii_lower(text), word), str(number), text)
            array = plain_numbers(text, self.decimal)[0]
        values = array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return np.where(np.isfinite(values), values, np.nan)

    def seconds(self) -> np.ndarray:
        """NaN where a cell is no time. Fractions of a second are dropped."""
        stored = self.array.type
        if pa.types.is_date(stored) or pa.types.is_timestamp(stored):
            whole = self.array.cast(pa.timestamp("s", getattr(stored, "tz", None)), safe=False)
            return np.array(whole.cast(pa.int64()).to_numpy(zero_copy_only=False), float)
        if is_text(self.array) or pa.types.is_integer(stored):
            return seconds_of_each(self._text(), self.date_format)
        return np.full(len(self.array), np.nan)

    def durations(self) -> np.ndarray:
        """In whole seconds, and NaN where a cell is none."""
        spans = nanoseconds_of(self._text()) if is_text(self.array) else self.array
        if not (pa.types.is_duration(spans.type) or pa.types.is_time(spans.type)):
            return np.full(len(spans), np.nan)
        ticks = recounted(spans, pa.int64()).to_numpy(zero_copy_only=False)
        return np.asarray(np.floor(ticks.astype(float) / float(1 / TICKS[spans.type.unit])))

    def labels(self) -> pa.Array:
        gaps = pc.is_null(self.array, nan_is_null=True)
        return pc.utf8_trim_whitespace(pc.if_else(gaps, "", self.array.cast(pa.string())))

    def example(self, form: str, number: int) -> pa.Array:
        """A made-up cell of this form, stored as the column's cells are."""
        stored = self.array.type
        if pa.types.is_duration(stored) or pa.types.is_time(stored):
            return recounted(pa.array([int(1 / TICKS[stored.unit])]), stored)
        if form not in _EXAMPLE_FORMATS and not pa.types.is_temporal(stored):
            return pa.array(["True" if form == "boolean" else self._amount(form, number)]).cast(
                stored
            )
        moment = _A_MADE_UP_TIME if form != "date" else datetime(2000, 1, 2)
        if pa.types.is_temporal(stored):
            return pa.array([moment]).cast(stored, safe=False)
        spelling = (form in TIME_FORMS and self.date_format) or _EXAMPLE_FORMATS[form]
        if not is_text(self.array):
            spelling = _EXAMPLE_FORMATS["digit date" if form == "date" else "digit time"]
        return pa.array([moment.strftime(spelling.replace("%z", "+0000"))]).cast(stored)

    def _amount(self, form: str, number: int) -> str:
        kind, _, unit = form.partition(" in ")
        if not unit:
            return str(number)
        places = 0 if kind == "real" else NUMBER_FORMS.index(kind)
        digits = f"{number:.{places}f}".replace(".", self.decimal or ".")
        return digits + unit if unit == "%" or self.decimal == "," else unit + digits

    def _text(self) -> pa.Array:
        return without_gaps(self.array, MISSING_TIMES)


def raw_column(table: MemoryTable, position: int) -> RawColumn:
    """Only its storage type can be refused."""
    array = plain_array(table.column(position))
    if is_text(array) or pa.types.is_null(array.type):
        array = _valid_text(array)
    elif not any(getattr(pa.types, f"is_{kind}")(array.type) for kind in _LEARNABLE):
        name = table.header[position]
        raise DataError(f"column {name!r} is stored as {array.type}, which a model cannot learn")
    return RawColumn(array, table.decimal, table.date_format)


def _valid_text(array: pa.Array) -> pa.Array:
    """Arrow reads Parquet's text without checking that it is UTF-8."""
    if pa.types.is_null(array.type):
        return array.cast(pa.string())
    try:
        array.validate(full=True)
    except pa.ArrowInvalid:
        cells = array.cast(pa.large_binary()).to_pylist()
        return pa.array([cell and cell.decode(errors="replace") for cell in cells], array.type)
    return array


def refuse_invalid_format(date_format: str) -> None:
    """Beforehand, as a cell that a format cannot read passes in silence."""
    try:
        datetime.strptime(_A_MADE_UP_TIME.replace(tzinfo=UTC).strftime(date_format), date_format)
    except (ValueError, re.error):
        raise CdgmcError(f"the date format {date_format!r} is not valid") from None

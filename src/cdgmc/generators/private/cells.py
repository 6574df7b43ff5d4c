"""Read each cell on its own. Nothing here fails, or lets one row change how another is read."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.compiler.types import SECONDS_A_DAY
from cdgmc.errors import CdgmcError, DataError
from cdgmc.grammar.building import MAX_PLACES
from cdgmc.tables.columns.base import MOST_PLACES, is_text, mask, plain_array, without_gaps
from cdgmc.tables.columns.numbers import TRUTH_WORDS, off_grid
from cdgmc.tables.columns.times import MISSING_TIMES
from cdgmc.tables.formats.memory import MemoryTable

NUMBER_FORMS = ("integer", *(f"decimal({n})" for n in range(1, MOST_PLACES + 1)), "real")
TIME_FORMS = ("date", "datetime", "zoned")
FORMS = (*NUMBER_FORMS, *TIME_FORMS, "boolean", "category", "spelled date")

_LEARNABLE = ("integer", "floating", "decimal", "boolean", "date", "timestamp")
_A_MADE_UP_TIME = datetime(2000, 1, 2, 3, 4, 5)
_EPOCH, _SECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(seconds=1)
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$"
_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?(Z|[-+]\d\d:?(\d\d)?)?)?$"


class RawColumn(NamedTuple):
    array: pa.Array
    decimal: str
    date_format: str | None

    def stored_form(self) -> str | None:
        """What the storage type alone says."""
        stored = self.array.type
        if pa.types.is_decimal(stored):
            return f"decimal({stored.scale})" if 0 <= stored.scale <= MAX_PLACES else "real"
        if getattr(stored, "tz", None):
            return "datetime"
        kinds = (
            kind
            for kind in ("boolean", "integer", "date")
            if getattr(pa.types, f"is_{kind}")(stored)
        )
        return next(kinds, None)

    def gaps(self) -> np.ndarray:
        return mask(
            pc.is_null(self._text() if is_text(self.array) else self.array, nan_is_null=True)
        )

    def forms(self) -> np.ndarray:
        """Each cell's position in FORMS, or -1 if it is missing."""
        found, numbers = np.full(len(self.array), FORMS.index("category")), self.numbers()
        if is_text(self.array):
            text = self._text()
            found[_matches(text, r"^\d+[-/.]\w+[-/.]\d+( |$)")] = FORMS.index("spelled date")
            found[mask(pc.is_in(pc.ascii_lower(text), pa.array(TRUTH_WORDS)))] = FORMS.index(
                "boolean"
            )
            numbers[_matches(text, r"^0\d+$")] = np.nan  # a code such as 007
        seconds = self.seconds()
        found[np.isfinite(seconds)] = FORMS.index("datetime")
        found[seconds % SECONDS_A_DAY == 0] = FORMS.index("date")
        if is_text(self.array) and not self.date_format:
            found[np.isfinite(seconds) & _matches(text, r":\d\d[.\d]*[-+Z]")] = FORMS.index("zoned")
        found[np.isfinite(numbers)] = FORMS.index("real")
        for places in reversed(range(MOST_PLACES + 1)):
            fits = np.abs(numbers) < 1e15 / 10**places
            found[fits & ~off_grid(numbers, 10**places, self.array.type == pa.float32())] = places
        return np.where(self.gaps(), -1, found)

    def numbers(self, truths: bool = False) -> np.ndarray:
        """NaN where a cell is none. With `truths`, true and false are 1 and 0."""
        array = self.array
        if pa.types.is_temporal(array.type):
            return np.full(len(array), np.nan)
        if is_text(array):
            text = pc.replace_substring(pc.ascii_lower(self._text()), self.decimal, ".")
            for number, word in enumerate(TRUTH_WORDS if truths else ()):
                text = pc.if_else(pc.equal(text, word), str(number), text)
            array = pc.if_else(_matches(text, _NUMBER), text, None)
        values = array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return np.where(np.isfinite(values), values, np.nan)

    def seconds(self) -> np.ndarray:
        """NaN where a cell is no time. Fractions of a second are dropped."""
        moments = self.array
        if is_text(moments):
            text = self._text()
            if not self.date_format:
                text = pc.replace_substring_regex(text, r"(:\d\d)\.\d+", r"\1")
                text = pc.if_else(_matches(text, _ISO), text, None)
            elif "%f" in self.date_format:  # which takes at most six digits
                text = pc.replace_substring_regex(text, r"(\d[.,]\d{6})\d+", r"\1")
            # Not pandas: there one cell's offset or precision changes how the others are read.
            spellings = text.dictionary_encode()
            seconds = pa.array(map(self._second, spellings.dictionary.to_pylist()), pa.float64())
            return np.array(seconds.take(spellings.indices).to_numpy(zero_copy_only=False))
        if not (pa.types.is_date(moments.type) or pa.types.is_timestamp(moments.type)):
            return np.full(len(moments), np.nan)
        whole = moments.cast(pa.timestamp("s", getattr(moments.type, "tz", None)), safe=False)
        return np.array(whole.cast(pa.int64()).to_numpy(zero_copy_only=False), float)

    def _second(self, text: str) -> int | None:
        form = self.date_format
        try:
            moment = datetime.strptime(text, form) if form else datetime.fromisoformat(text)
        except ValueError:
            return None
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _SECOND

    def labels(self) -> pa.Array:
        gaps = pc.is_null(self.array, nan_is_null=True)
        return pc.utf8_trim_whitespace(pc.if_else(gaps, "", self.array.cast(pa.string())))

    def example(self, form: str, number: int) -> pa.Array:
        """A made-up cell of this form, stored as the column's cells are."""
        stored = self.array.type
        if form not in TIME_FORMS and not pa.types.is_temporal(stored):
            return pa.array(["True" if form == "boolean" else str(number)]).cast(stored)
        moment = _A_MADE_UP_TIME if form != "date" else datetime(2000, 1, 2)
        if not is_text(self.array):
            return pa.array([moment]).cast(stored, safe=False)
        iso = {"date": "%Y-%m-%d", "datetime": "%Y-%m-%d %H:%M:%S", "zoned": "%Y-%m-%dT%H:%M:%SZ"}
        return pa.array(
            [moment.strftime((self.date_format or iso[form]).replace("%z", "+0000"))], stored
        )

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


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    return mask(pc.match_substring_regex(text, pattern))

"""Dates that are not in ISO 8601: 31/01/2020, 31JAN2020, 20200131."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timezone, tzinfo
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.compiler.types import DIGIT_FORMATS, SECONDS_A_DAY
from cdgmc.grammar.spelling import quote
from cdgmc.plan.steps import Exact
from cdgmc.tables.columns.base import Column, mask
from cdgmc.tables.columns.times import OFFSET, Times, offset_of, offsets_written, time_text

if TYPE_CHECKING:
    import pandas as pd

YEAR_LAST = r"^[0-3]\d[0-3]\d(19|20)\d\d$"  # 31012020, or 01312020
_DIGIT_DATE = re.compile(
    r"((?:19|2[01])\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
    r"(?:[0-2]\d[0-5]\d(?:[0-5]\d)?)?)(\.0)?"  # pandas adds .0 in a column with gaps
)
_PLACEHOLDER = re.compile(r"(0+|9999\d{4,})(\.0)?")  # for "never" or "not yet"
# Those of SAS and HL7, and digits with the year last, which pandas does not guess.
_MORE_FORMATS = {
    r"\d\d[A-Za-z]{3}\d{4}": ["%d%b%Y"],
    r"\d\d[A-Za-z]{3}\d{4}:\d\d:\d\d:\d\d": ["%d%b%Y:%H:%M:%S"],
    r"\d{14}[-+]\d{4}": ["%Y%m%d%H%M%S%z"],
    YEAR_LAST: ["%d%m%Y", "%m%d%Y"],
}


class SpelledTimes(Times):
    """Formats are proposed from the first cells, and the other cells rule some out."""

    def _parse(self) -> pa.Array:
        self.written = time_text(self.array, self.reading)
        encoded = self.written.dictionary_encode()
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
            if digits or spellings[worst].isdigit():
                reason = (
                    "the cell is not a date in digits like the column's first ones; if it means "
                    "no date, blank it or add a rule such as `missing 0 in "
                    f"{quote(self.reading.name)}`; or give the column the type integer or category"
                )
            raise self.refuse(pc.index(encoded.indices, worst).as_py(), reason)
        self._formats = frozenset(fitting)
        self._format = min(fitting)
        kind = pa.timestamp("us", "UTC" if "%z" in self._format.lower() else None)
        self._distinct = pa.array(fitting[self._format]).cast(kind)
        return self._distinct.take(encoded.indices)

    @property
    def has_offsets(self) -> bool:
        return self._format.endswith("%z")

    def _zones(self) -> frozenset[tzinfo | None]:
        if not self.has_offsets:
            return super()._zones()
        endings = offsets_written(self.written).drop_null().unique().to_pylist()
        return frozenset(timezone(offset_of(ending)) for ending in endings)

    def _finest_step(self) -> Exact:
        steps = {"%f": self._tick, "%S": 1, "%M": 60}
        return next((step for code, step in steps.items() if code in self._format), SECONDS_A_DAY)

    def _date_formats(self) -> frozenset[str] | None:
        return self._formats

    def encode(self, rows: np.ndarray, values: np.ndarray, column: Column) -> pa.Array:
        moments = self._moments_at(rows, values, column)
        endings = pa.repeat("", len(rows))
        if self.has_offsets:  # a cell keeps its own
            endings = offsets_written(self.written.take(rows))
        texts = pa.nulls(len(rows), pa.string())
        for ending in endings.unique().to_pylist():
            chosen = pc.equal(endings, ending)
            spelled = self._spell_all(rows[mask(chosen)], moments.filter(chosen), ending)
            texts = pc.replace_with_mask(texts, chosen, spelled)
        return texts.cast(self.array.type)

    def _spell_all(self, rows: np.ndarray, moments: pa.Array, offset: str) -> pa.Array:
        encoded, first = moments.dictionary_encode(), self._spellings[0]
        # Times with a zone's name are written in UTC, under the name that the cells give it.
        form = self._format.replace("%Z", "GMT" if "GMT" in first else "UTC")
        examples = list(zip(self._spellings[:200], self._distinct[:200].to_pylist(), strict=True))

        def misses(without_zero: str) -> int:
            return sum(
                _spell(moment, form, without_zero, re.sub(OFFSET, r"\1", text)).lower()
                != text.lower()
                for text, moment in examples
            )

        # If some cells leave out a leading zero, as in 1/5/2020, so do the new ones.
        bare = min(("", "dm", "dmHI", "HI"), key=misses)
        texts = [_spell(moment, form, bare, offset) for moment in encoded.dictionary.to_pylist()]
        texts = [text.upper() for text in texts] if first.isupper() else texts
        read_back = pa.array(_read_as(self._format, texts)).cast(encoded.dictionary.type)
        if not (is_same := mask(pc.equal(read_back, encoded.dictionary))).all():
            row = rows[pc.index(encoded.indices, int(is_same.argmin())).as_py()]
            raise self.refuse(int(row), f"the corrected time cannot be written as {self._format}")
        return pa.array(texts, pa.string()).take(encoded.indices)


def digit_format_of(spellings: Sequence[str]) -> str | None:
    """The format, if nine in ten of the first different values are dates such as 20200131."""
    sample = {text for text in spellings[:200] if not _PLACEHOLDER.fullmatch(text)}
    dates = list(filter(None, map(_DIGIT_DATE.fullmatch, sorted(sample))))
    # Among a few values, one slip is no reason to doubt the others.
    if not dates or len(dates) < min(0.9 * len(sample), max(len(sample) - 1, 2)):
        return None
    formats = Counter(DIGIT_FORMATS[len(date[1])] + (date[2] or "") for date in dates)
    return formats.most_common(1)[0][0]


def date_formats_of(spellings: list[str]) -> set[str]:
    from pandas.tseries.api import guess_datetime_format

    guesses: set[str | None] = set()
    for text in spellings:
        known = [forms for pattern, forms in _MORE_FORMATS.items() if re.fullmatch(pattern, text)]
        with warnings.catch_warnings(action="ignore"):
            guessed = (guess_datetime_format(text, day_first) for day_first in (False, True))
            guesses.update(known[0] if known else guessed)
    # Nobody writes year, day, month.
    return {
        form
        for form in guesses
        if form and "%d" in form and "%Y" in form and not re.match(r"%Y\W*%d", form)
    }


def _read_as(form: str, spellings: list[str]) -> "pd.DatetimeIndex":
    import pandas as pd

    if form.removesuffix(".0") in DIGIT_FORMATS.values():  # pandas would also take 2020131
        length = len(datetime(2000, 1, 1).strftime(form))
        spellings = [text if len(text) == length else "" for text in spellings]
    return pd.to_datetime(spellings, format=form, errors="coerce", utc=True)


def _spell(moment: datetime, form: str, without_zero: str, offset: str) -> str:
    if form.endswith("%z"):
        moment, form = moment.astimezone(timezone(offset_of(offset))), form[:-2] + offset
    for code in without_zero:
        form = form.replace(f"%{code}", str(int(moment.strftime(f"%{code}"))))
    return moment.strftime(form)

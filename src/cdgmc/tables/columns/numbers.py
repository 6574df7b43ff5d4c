"""Columns of numbers and booleans, stored as such or as text."""

import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.errors import DataError
from cdgmc.grammar.building import MAX_PLACES
from cdgmc.plan.steps import Exact
from cdgmc.tables.columns.amounts import Amounts, Dress, is_amount
from cdgmc.tables.columns.base import (
    MISSING_TEXT,
    MOST_PLACES,
    UNSURE,
    Cells,
    Column,
    Profile,
    Reading,
    is_text,
    mask,
    matches,
    stored_as,
    without_gaps,
)

NUMBER = r"^[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]{1,3})?$"
TRUTH_WORDS = ("false", "true")
_FAITHFUL_DIGITS = 15  # a decimal with no more is the shortest spelling of its float
_EXACT_INTEGERS = 2.0**53


class Numbers(Cells):
    """A column whose Arrow type is a number or a boolean."""

    def __init__(self, array: pa.Array, reading: Reading, first_row: int) -> None:
        super().__init__(array, reading, first_row)
        self.values = self._parse()
        if reading.missing_codes:
            codes = np.array([float(code) for code in reading.missing_codes])
            codes = codes.astype(np.float32) if self._is_narrow else codes
            self.values = np.where(np.isin(self.values, codes), np.nan, self.values)
        extremes = (reduce(self.values, initial=0) for reduce in (np.fmax.reduce, np.fmin.reduce))
        self._largest = float(max(map(abs, extremes)))
        if self._largest == np.inf:
            raise self.refuse(int(np.isinf(self.values).argmax()), "the number is infinite")

    def _parse(self) -> np.ndarray:
        return np.asarray(self.array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))

    @property
    def _is_narrow(self) -> bool:
        return bool(self.array.type == pa.float32())

    def profile(self) -> Profile:
        kind = self.array.type
        if pa.types.is_boolean(kind):
            return Profile("number", stored_places=0, limits=(0, 1))
        if pa.types.is_integer(kind):
            extremes = np.iinfo(kind.to_pandas_dtype())
            limits = None if kind == pa.int64() else (int(extremes.min), int(extremes.max))
            return Profile("number", stored_places=0, limits=limits)
        return Profile("number", self._places(), self._largest, narrow=self._is_narrow)

    def _places(self) -> int:
        places = 0
        for values in (self.values[:200], self.values):  # the head settles most of the search
            while places <= MOST_PLACES and off_grid(values, 10**places, self._is_narrow).any():
                places += 1
        return places

    def floats(self, column: Column) -> np.ndarray:
        return self.values

    def inexact_rows(self, column: Column) -> np.ndarray:
        if self._largest < _EXACT_INTEGERS or not pa.types.is_integer(self.array.type):
            return super().inexact_rows(column)
        return np.flatnonzero(np.abs(self.values) >= _EXACT_INTEGERS)

    def exact(self, row: int, column: Column) -> Exact:
        if pa.types.is_integer(self.array.type):
            return int(self.array[row].as_py()) * (column.format.scale or 1)
        return column.format.value(float(self.values[row]))

    def encode(self, rows: np.ndarray, values: np.ndarray, column: Column) -> pa.Array:
        scale = column.format.scale
        numbers = values / scale if scale > 1 else values
        if pa.types.is_floating(self.array.type):
            return pa.array(numbers.astype(self.array.type.to_pandas_dtype()))
        advice = "convert it to float, or declare it `integer`"
        return stored_as(pa.array(numbers), self.array.type, self.reading.name, advice)


class WrittenNumbers(Numbers):
    """Numbers as text, or of a decimal type. They count as written, digit for digit."""

    def _parse(self) -> np.ndarray:
        self._amounts: Amounts | None = None
        text = self.array.cast(pa.string())
        if not _all_end_in_digits(text):
            text = without_gaps(text, MISSING_TEXT)
        decimal = self.reading.decimal if is_text(self.array) else "."
        try:
            self._text = _with_decimal_point(text, decimal)
            numbers = self._text.cast(pa.float64())
        except pa.ArrowInvalid:
            text = pc.utf8_trim_whitespace(text)
            self._text, self._amounts = plain_numbers(text, decimal)
            if (unread := mask(pc.and_(text.is_valid(), self._text.is_null()))).any():
                raise self._not_a_number(int(unread.argmax())) from None
            numbers = self._text.cast(pa.float64())
        return np.asarray(numbers.to_numpy(zero_copy_only=False))

    def _not_a_number(self, row: int) -> DataError:
        cell = bytes(self.array[row].as_buffer()).decode(errors="replace").strip()
        hint = "only an empty cell, NA, N/A, NaN, NULL and ? count as missing"
        if is_amount(cell) and self.reading.decimal == ",":
            hint = "it has a decimal point, but others have a decimal comma"
        elif is_amount(cell):
            hint = "if its comma is a decimal mark, pass `--decimal ,`"
        elif re.fullmatch(r"[-+]?[\d.,'\s]+", cell):
            hint = "thousands separators must set three digits apart"
        elif re.match(r"\d+:\d|P(T|\d)", cell):
            hint = "a time or duration is written as 08:30, 8:30:15 PM or 2 days 08:30"
        elif re.match(r"\d{4}-", cell):
            hint = "if the column holds dates, declare it `date`"
        elif re.search(r"\d", cell):
            hint = "remove any unit, and write a minus as -"
        return self.refuse(row, f"the cell is not a number; {hint}")

    @cached_property
    def dress(self) -> Dress | None:
        return self._amounts.dress() if self._amounts else None

    def example(self) -> str:
        """A made-up cell that shows the dress, and the decimal places that every cell has."""
        cells = self._text.filter(~np.isnan(self.values))[:1000].to_pylist() or [""]
        places = min(len(re.sub(r"^[^.]*\.?|[eE].*", "", cell)) for cell in cells)
        whole = "-1000000" if self.dress else "0"
        return str(self._as_written(pa.array([f"{whole}.{'0' * places}".rstrip(".")]))[0])

    @cached_property
    def _suspects(self) -> np.ndarray:
        """The rows whose text may say more than their float."""
        rows = np.flatnonzero(mask(pc.greater(pc.binary_length(self._text), _FAITHFUL_DIGITS)))
        shortest = pa.array(self.values[rows]).cast(pa.string())
        differs = mask(pc.not_equal(shortest, self._text.take(rows)))
        return np.asarray(rows[differs & ~np.isnan(self.values[rows])])

    def _unfaithful(self, rows: np.ndarray) -> Iterator[int]:
        for row in rows.tolist():
            if Decimal(self._text[row].as_py()) != Decimal(repr(float(self.values[row]))):
                yield row

    def profile(self) -> Profile:
        if pa.types.is_decimal(self.array.type) and 0 <= self.array.type.scale <= MAX_PLACES:
            return Profile("number", stored_places=self.array.type.scale)
        is_long = next(self._unfaithful(self._suspects), None) is not None
        places = MOST_PLACES + 1 if is_long else self._places()
        profile = Profile("number", places, self._largest, long=is_long)
        if self._amounts:
            profile = replace(
                profile,
                units=self._amounts.units,
                has_doubtful_mark=self._amounts.has_doubtful_mark(),
                shows_decimal_point=self._amounts.shows_decimal_point(),
            )
        else:
            units = frozenset({""} if self._largest else ())
            profile = replace(profile, units=units, shows_decimal_point=places not in (0, 3))
        if self.reading.decimal != UNSURE or "%" in profile.units:
            return profile
        could_group = matches(self._text, r"^[-+]?[1-9]\d{0,2}\.\d{3}$")
        return replace(
            profile,
            has_doubtful_mark=profile.has_doubtful_mark or bool(could_group.any()),
            shows_decimal_point=bool((matches(self._text, r"\.") & ~could_group).any())
            or (bool(self._amounts) and profile.shows_decimal_point),
        )

    def inexact_rows(self, column: Column) -> np.ndarray:
        # The kernel allows for long cells, except where their floats look like exact values.
        suspects = self._suspects
        misleading = ~off_grid(self.values[suspects], column.format.scale or 1, False)
        return np.fromiter(self._unfaithful(suspects[misleading]), np.intp)

    def exact(self, row: int, column: Column) -> Exact:
        written = Decimal(self._text[row].as_py())
        if written and written.adjusted() < -400:
            raise self.refuse(row, "the number is too close to zero to be stored")
        return Fraction(written) * (column.format.scale or 1)

    def encode(self, rows: np.ndarray, values: np.ndarray, column: Column) -> pa.Array:
        scale = column.format.scale
        if scale:
            old = self._text.take(rows)
            text = _zero_padded(_spell_steps(values, scale, old), old)
        else:
            text = pa.array(values).cast(pa.string())
        advice = "widen it, or declare its `decimal` places"
        return stored_as(self._as_written(text), self.array.type, self.reading.name, advice)

    def _as_written(self, plain: pa.Array) -> pa.Array:
        text = plain
        if is_text(self.array) and self.reading.decimal == ",":
            text = pc.replace_substring(text, ".", ",")
        # A number with an exponent stays bare, as no dress fits it.
        return (
            pc.if_else(matches(plain, "e"), text, self.dress.put_on(text)) if self.dress else text
        )


class WrittenBooleans(Numbers):
    """`true` and `false` in any letter case, as 1 and 0."""

    def _parse(self) -> np.ndarray:
        self._text = without_gaps(self.array, MISSING_TEXT)
        codes = pc.index_in(pc.ascii_lower(self._text), pa.array(TRUTH_WORDS))
        if (other := mask(pc.and_(codes.is_null(), self._text.is_valid()))).any():
            raise self.refuse(int(other.argmax()), "the cell is not true or false, as others are")
        return np.asarray(codes.cast(pa.float64()).to_numpy(zero_copy_only=False))

    def profile(self) -> Profile:
        return Profile("boolean", stored_places=0, limits=(0, 1))

    def encode(self, rows: np.ndarray, values: np.ndarray, column: Column) -> pa.Array:
        old, words = self._text.take(rows), pa.array(TRUTH_WORDS).take((values > 0).view(np.int8))
        words = pc.if_else(pc.ascii_is_title(old), pc.ascii_title(words), words)
        return pc.if_else(pc.ascii_is_upper(old), pc.ascii_upper(words), words).cast(
            self.array.type
        )


def plain_numbers(text: pa.Array, decimal: str | None) -> tuple[pa.Array, Amounts | None]:
    """Each trimmed cell on its own as Arrow reads a number, or null; and the amounts, if any."""
    plain = _with_decimal_point(text, decimal)
    is_plain = matches(plain, NUMBER.replace(",", ""))
    if is_plain.sum() + text.null_count == len(text):
        return plain, None
    amounts = Amounts(text, decimal)
    return pc.if_else(is_plain, plain, amounts.plain), amounts


def _with_decimal_point(text: pa.Array, decimal: str | None) -> pa.Array:
    """Beside a decimal comma a point is made unreadable, so that it is not taken for one."""
    if decimal != ",":
        return text
    return pc.replace_substring(pc.replace_substring(text, ".", "'"), ",", ".")


def off_grid(values: np.ndarray, scale: int, narrow: bool) -> np.ndarray:
    """Which values are not the float nearest to a multiple of 1 / scale. NaN is on the grid."""
    with np.errstate(over="ignore"):
        nearest = np.rint(values) if scale == 1 else np.rint(values * scale) / scale
        nearest = nearest.astype(np.float32) if narrow else nearest
    return np.asarray((nearest < values) | (nearest > values))


def _all_end_in_digits(text: pa.Array) -> bool:
    """Whether no cell can be a word for "missing". Much cheaper than looking them up."""
    if text.type != pa.string() or text.null_count or not len(text):
        return False
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    if not np.diff(ends).all():
        return False
    return bool((np.frombuffer(data, np.uint8)[ends[1:] - 1] - ord("0") <= 9).all())


def _zero_padded(new: pa.Array, old: pa.Array) -> pa.Array:
    """To the old cell's width, where that was a whole number with leading zeros."""
    if not pc.any(pc.starts_with(old, "0")).as_py():
        return new
    is_padded = matches(old, r"^0\d+$") & matches(new, r"^\d+$")
    lacking = (pc.binary_length(old).to_numpy() - pc.binary_length(new).to_numpy()).clip(min=0)
    return pc.binary_join_element_wise(pc.binary_repeat("0", lacking * is_padded), new, "")


def _spell_steps(steps: np.ndarray, scale: int, old: pa.Array) -> pa.Array:
    """Grid values with as many decimals as they need, or as the cells that they replace had."""
    places = len(str(scale)) - 1
    point = pc.find_substring(old, ".").to_numpy()
    if scale == 1 and point.max(initial=-1) < 0:
        return pa.array(steps).cast(pa.string())
    shown = np.where(point < 0, 0, pc.binary_length(old).to_numpy() - point - 1)
    padded = mask(pc.ends_with(old, "0")) & ~mask(pc.match_substring(pc.ascii_lower(old), "e"))
    shown = np.where(padded, shown, np.minimum(shown, places))
    whole, fraction = np.divmod(np.abs(steps), scale)
    # Adding `scale` writes the fraction's leading zeros, behind a 1 that is then cut off.
    digits = pc.ascii_rtrim(pa.array(fraction + scale).cast(pa.string()), "0")
    digits = pc.utf8_slice_codeunits(digits, 1)
    needed = pc.binary_length(digits).to_numpy()
    return pc.binary_join_element_wise(
        pc.if_else(steps < 0, "-", ""),
        pa.array(whole).cast(pa.string()),
        pc.if_else(np.maximum(shown, needed) > 0, ".", ""),
        digits,
        pc.binary_repeat("0", np.maximum(shown - needed, 0)),
        "",
    )

"""Numbers that are dressed for people to read: 1,212.25, $12.50, (3.00), 1.234,56 € and 7%."""

import re
from collections import Counter
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.tables.columns.base import matches

MINUS = "\u2212"
_SPACE = "[ \u00a0\u202f]"
_SEPARATORS = " \u00a0\u202f'\u2019"  # of thousands, besides the mark that is not the decimal one
_CURRENCY = "(?:[A-Z]{0,2}[$]|[€£¥₹₩₽₺₪₫₦฿]|USD|EUR|GBP|CHF|JPY|CAD|AUD)"


def amount_pattern(decimal: str | None) -> str:
    """For Python and for Arrow. It also matches a number with no dress."""
    mark, other = (",", ".") if decimal == "," else (".", ",")
    grouped = f"[1-9][0-9]{{0,2}}(?:[{other}{_SEPARATORS}][0-9]{{3}})+"
    return (
        f"^(?P<opening>[-+({MINUS}]?)(?P<prefix>(?:{_CURRENCY}{_SPACE}*)?)(?P<inner>[-({MINUS}]?)"
        f"(?P<whole>{grouped}|[0-9]+)(?P<fraction>(?:[{mark}][0-9]+)?)"
        f"(?P<suffix>(?:{_SPACE}?(?:{_CURRENCY}|%))?)(?P<closing>[)]?)$"
    )


def is_amount(cell: str) -> bool:
    patterns = amount_pattern("."), amount_pattern(","), f"{_CURRENCY}{_SPACE}*-$"
    return any(re.match(pattern, cell) for pattern in patterns)


class Dress(NamedTuple):
    """How a column writes its amounts."""

    prefix: str = ""
    suffix: str = ""
    separator: str = ""
    opening: str = "-"  # a negative amount starts with this, or has `inner` after its prefix
    inner: str = ""

    def put_on(self, plain: pa.Array) -> pa.Array:
        digits = pc.ascii_ltrim(plain, "-")
        while self.separator and matches(digits, r"^\d{4}").any():
            digits = pc.replace_substring_regex(digits, r"^(\d+)(\d{3})", rf"\1{self.separator}\2")
        closing = ")" if "(" in self.opening + self.inner else ""
        positive = pc.binary_join_element_wise(self.prefix, digits, self.suffix, "")
        start = self.opening + self.prefix + self.inner
        negative = pc.binary_join_element_wise(start, digits, self.suffix + closing, "")
        return pc.if_else(pc.starts_with(plain, "-"), negative, positive)


class Amounts:
    """`plain` has the same numbers with no dress and a decimal point, and null for other cells."""

    def __init__(self, text: pa.Array, decimal: str | None) -> None:
        # Excel's accounting format writes zero as a dash. `\10` is the first group and then a 0.
        text = pc.replace_substring_regex(text, f"^({_CURRENCY}{_SPACE}?){_SPACE}*-$", r"\10")
        found = pc.extract_regex(text, amount_pattern(decimal))
        self._parts = parts = dict(zip(found.type.names, found.flatten(), strict=True))
        signs = pc.binary_join_element_wise(parts["opening"], parts["inner"], parts["closing"], "")
        is_negative = pc.is_in(signs, pa.array(["-", MINUS, "()"]))
        plain = pc.binary_join_element_wise(
            pc.if_else(is_negative, "-", ""),
            pc.replace_substring_regex(parts["whole"], "[^0-9]", ""),
            pc.replace_substring(parts["fraction"], ",", "."),
            "",
        )
        self.plain = pc.if_else(
            pc.or_(is_negative, pc.is_in(signs, pa.array(["", "+"]))), plain, None
        )
        self._is_negative = is_negative
        self._digits = pc.binary_join_element_wise(parts["whole"], parts["fraction"], "")
        self._units = pc.binary_join_element_wise(parts["prefix"], parts["suffix"], "")

    @cached_property
    def units(self) -> frozenset[str]:
        """The currencies and percent signs of the cells. A zero needs none."""
        units = self._units.filter(matches(self._digits, "[1-9]")).unique()
        return frozenset(unit.strip() for unit in units.to_pylist())

    def has_doubtful_mark(self) -> bool:
        """Whether a cell would be another number with a decimal comma: 1,234 or 1.234 €."""
        marks = "," if self.units <= {"", "%"} else ",."
        return bool(matches(self._digits, rf"^[1-9]\d{{0,2}}[{marks}]\d{{3}}$").any())

    def shows_decimal_point(self) -> bool:
        if self.units & {"$", "£", "¥"}:
            return True
        certain = r",.*[,.]|^0\.|\d{4}\.|\.(\d\d?|\d{4,})$"
        # Had the comma marked decimals, a column that keeps 1,230 would have written 987,000.
        keeps_zeros = matches(self._digits, r",\d\d0$").any()
        has_bare = matches(self._digits, r"^[1-9]\d*$").any() and "%" not in self.units
        return bool(matches(self._digits, certain).any() or (keeps_zeros and has_bare))

    def dress(self) -> Dress:
        parts = self._parts
        separators = pc.extract_regex(parts["whole"], "(?P<first>[^0-9])").flatten()[0]
        inner = _commonest(parts["inner"].filter(self._is_negative))
        opening = "" if inner else _commonest(parts["opening"].filter(self._is_negative)) or "-"
        prefix, suffix = _commonest(parts["prefix"]), _commonest(parts["suffix"])
        return Dress(prefix, "" if prefix else suffix, _commonest(separators), opening, inner)


def _commonest(text: pa.Array) -> str:
    """Of those that are not empty."""
    counts = Counter({row["values"]: row["counts"] for row in text.value_counts().to_pylist()})
    return next((value for value, _ in counts.most_common() if value), "")

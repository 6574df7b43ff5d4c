"""Cells that are Python objects of any type, as in a spreadsheet or an `object` column."""

from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from cdgmc.errors import DataError
from cdgmc.tables.columns.durations import nanoseconds_of


def as_text(cells: Iterable[Any], decimal: str | None) -> pa.Array:
    """Each cell in its exact spelling, so that the readers of text can take the column."""
    try:
        return pa.array((_spell(cell, decimal) for cell in cells), pa.string())
    except UnicodeError:
        raise DataError("a cell holds a lone surrogate, which is not text") from None


def as_text_or_gaps(cells: Iterable[Any], decimal: str | None) -> pa.Array:
    """Like `as_text`, but a cell that is no single value with a spelling is missing."""
    import pandas as pd

    def spell(cell: Any) -> bytes | None:
        is_single = pd.api.types.is_scalar(cell) or isinstance(cell, Enum | UUID)
        if not is_single or isinstance(cell, bytes):
            return None
        try:
            text = None if pd.isna(cell) else _spell(cell, decimal)
            return None if text is None else text.encode()
        except (ValueError, ArithmeticError):  # too many digits, a surrogate, a signalling NaN
            return None

    return pa.array(map(spell, cells), pa.string())


def _spell(cell: Any, decimal: str | None) -> str | None:
    if isinstance(cell, float | Decimal | np.floating):
        return None if cell != cell else str(cell).replace(".", decimal or ".")
    try:
        return None if cell is None else str(cell)
    except ValueError:
        raise DataError("a cell holds a whole number with too many digits to read") from None


def like(original: Any, text: str) -> Any:
    """The value that `text` spells, as the kind of object that `original` is."""
    if isinstance(original, str):
        return text
    try:
        if isinstance(original, datetime):
            moment = type(original).fromisoformat(text)
            return moment.astimezone(original.tzinfo) if original.tzinfo else moment
        if isinstance(original, date):
            return (datetime if ":" in text else date).fromisoformat(text)
        if isinstance(original, time | timedelta):
            span = nanoseconds_of(pa.array([text])).cast(pa.duration("us"))[0].as_py()
            if span is None:
                return text
            is_clock = isinstance(original, time) and not span.days
            return (datetime.min + span).time() if is_clock else span
        if isinstance(original, bool | np.bool_):
            return {"true": True, "false": False}[text.lower()]
        number = text.replace(",", ".")
        if isinstance(original, Decimal):
            return Decimal(number)
        is_whole = isinstance(original, int | np.integer) and number.lstrip("-").isdigit()
        return int(number) if is_whole else float(number)
    except (KeyError, ValueError, ArithmeticError):
        return text  # a label, in a cell that held something else

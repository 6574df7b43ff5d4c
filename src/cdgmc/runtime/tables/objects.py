"""Cells that are Python objects of any type, as in a spreadsheet or an `object` column."""

from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from cdgmc.errors import DataError


def as_text(cells: Iterable[Any], decimal: str = ".") -> pa.Array:
    """Each cell in its exact spelling, so that the readers of text can take the column."""

    def spell(cell: Any) -> str | None:
        if isinstance(cell, float | Decimal | np.floating):
            return None if cell != cell else str(cell).replace(".", decimal)
        return None if cell is None else str(cell)

    try:
        return pa.array(map(spell, cells), pa.string())
    except UnicodeError:
        raise DataError("a cell holds a lone surrogate, which is not text") from None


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
        if isinstance(original, bool | np.bool_):
            return {"true": True, "false": False}[text.lower()]
        number = text.replace(",", ".")
        if isinstance(original, Decimal):
            return Decimal(number)
        is_whole = isinstance(original, int | np.integer) and number.lstrip("-").isdigit()
        return int(number) if is_whole else float(number)
    except (KeyError, ValueError, ArithmeticError):
        return text  # a label, in a cell that held something else

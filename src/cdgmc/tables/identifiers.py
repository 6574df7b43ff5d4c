"""Columns that name a row rather than describe it. They are never learned."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from cdgmc.errors import CdgmcWarning, DataError
from cdgmc.tables.columns.base import Cells
from cdgmc.tables.fields import Field

MAX_LABELS = 1000


def is_identifier(cells: Cells, field: Field, present: np.ndarray) -> bool:
    count = len(present)
    if field.is_category:
        labels = field.column.type.labels
        sample = labels[:200]
        is_personal = 2 * sum("@" in text or text.count(" ") > 8 for text in sample) > len(sample)
        is_coded = 2 * sum(bool(re.search(r"\d{4}", text)) for text in sample) > len(sample)
        rows_each = count / max(len(labels), 1)
        is_rare = len(labels) > 20 and rows_each < (50 if is_coded or len(labels) > 200 else 4)
        return is_personal or is_rare or len(labels) == count > 2 or len(labels) > MAX_LABELS
    stored = cells.array.type
    is_whole = pa.types.is_integer(stored) or field.template.to_pylist() == ["0"]
    if not is_whole or field.column.type.step != 1 or count < 5:
        return False
    return bool(np.ptp(present) < 1.5 * count and len(np.unique(present)) == count)


def as_identifier(field: Field, present: np.ndarray) -> Field:
    if not field.is_category:
        if field.column.type.kind != "number":
            raise DataError(f"column {field.name!r} cannot be an identifier; make it text")
        # A round number, so that it does not give the largest real one away.
        largest = present.max(initial=0)
        beyond = int(largest + np.spacing(largest))
        unit = 10 ** (len(str(beyond)) - 1)
        return replace(field, identifier=(beyond // unit + 1) * unit)
    prefix = "synthetic-"
    while any(label.startswith(prefix) for label in field.column.type.labels):
        prefix += "x-"
    column = field.column._replace(type=field.column.type._replace(labels=()))
    template = pa.array([prefix], field.template.type)
    return replace(field, column=column, identifier=prefix, template=template)


def warn_of_identifiers(fields: Sequence[Field]) -> None:
    if fresh := [repr(field.name) for field in fields if field.identifier is not None]:
        message = (
            f"not learned, and filled with fresh unique values: {', '.join(fresh)}. These are "
            "taken for identifiers or free text; to learn one, give its "
            "type with --type or `column_types`"
        )
        warnings.warn(message, CdgmcWarning, stacklevel=3)

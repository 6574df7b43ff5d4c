"""Columns that name a row or a person rather than describe one. They are never learned."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from cdgmc.errors import CdgmcWarning, DataError
from cdgmc.tables.columns.base import Cells, is_text
from cdgmc.tables.fields import Field
from cdgmc.tables.identity.fresh import shape_of_numbers, shape_of_text
from cdgmc.tables.identity.headers import key_words, says_code, says_id
from cdgmc.tables.identity.personal import LABELS_READ, is_free_text, is_personal
from cdgmc.tables.identity.recognition import (
    are_dotted_codes,
    is_code,
    is_key,
    is_repeated_key,
    is_surely_key,
    names_rows,
)

FEW_DESCRIPTIONS, MANY_ROWS = 100, 20  # more rows than a note on one person usually has


def role_of(cells: Cells, field: Field, present: np.ndarray) -> str | None:
    """One of personal, identifier and code, or None if the column is what its type says."""
    header, column_type = str(field.name), field.column.type
    if field.is_category:
        return _role_of_labels(field, present)
    if column_type.kind != "number" or column_type.limits == (0, 1) or not len(present):
        return None
    # A database may give its whole numbers ten decimal places.
    may_be_whole = column_type.step == 1 or pa.types.is_decimal(cells.array.type)
    if not may_be_whole or (present % 1).any():
        return None
    if is_personal(header, _first_cells(cells.array)):
        return "personal"
    is_stored_whole = pa.types.is_integer(cells.array.type) or field.template.to_pylist() == ["0"]
    is_stored_whole |= pa.types.is_decimal(cells.array.type)
    words = key_words(header)
    if is_text(cells.array) and field.template[0].as_py().strip("0") not in ("", ".", ","):
        return None  # an amount
    has_gaps = len(present) < len(cells.array)  # which is when pandas makes floats of whole numbers
    if not (is_stored_whole or has_gaps or says_id(words) or says_code(words)):
        return "identifier" if is_repeated_key(header, present) else None
    if is_key(header, present) or is_repeated_key(header, present):
        return "identifier"
    is_short = column_type.step == 1 and np.abs(present).max() < 1e10
    return "code" if is_short and is_code(header, present) else None


def has_dotted_codes(array: pa.Array, header: str) -> bool:
    """Asked before the cells are read, since 250.00 and 250.0 are one number but two codes."""
    may_be_labels = is_text(array) or array.type in (pa.float32(), pa.float64())
    return may_be_labels and are_dotted_codes(header, _first_cells(array))


def _first_cells(array: pa.Array) -> list[str]:
    """The distinct ones, as text."""
    return list(array[: 10 * LABELS_READ].cast(pa.string()).drop_null().unique().to_pylist())


def _role_of_labels(field: Field, present: np.ndarray) -> str | None:
    header, labels = str(field.name), field.column.type.labels
    if is_personal(header, labels):
        return "personal"
    if not is_text(field.template):
        return None
    counts = np.bincount(present.astype(np.intp), minlength=len(labels))
    if is_free_text(labels):
        are_shared = len(labels) <= FEW_DESCRIPTIONS and np.median(counts) >= MANY_ROWS
        return None if are_shared else "identifier"
    return "identifier" if names_rows(header, counts, labels) else None


def as_identifier(
    field: Field, present: np.ndarray, is_personal: bool = False, is_declared: bool = False
) -> Field:
    stored, column_type = field.template.type, field.column.type
    if field.is_category and is_text(field.template):
        may_look_real = is_declared or is_surely_key(
            str(field.name), column_type.labels, len(present)
        )
        shape = shape_of_text(column_type.labels, is_personal or not may_look_real)
        field = field.with_type(column_type._replace(labels=()))
        return replace(field, identifier=shape, template=pa.array([""], stored), spellings=None)
    if column_type.kind != "number":
        raise DataError(f"column {field.name!r} cannot be an identifier; make it text")
    largest = int(column_type.limits[1]) if column_type.limits else None
    if pa.types.is_floating(stored):
        largest = field.column.format._replace(scale=1).most_steps
    if pa.types.is_decimal(stored):  # Arrow casts no int64 to a decimal of under 19 digits
        shape = shape_of_numbers(present, 10 ** (stored.precision - stored.scale) - 1)
        return replace(field, identifier=replace(shape, kind="digits"))
    shape = shape_of_numbers(present, largest)
    return replace(field, identifier=shape, objects="integer")


def warn_of_identifiers(fields: Sequence[Field]) -> None:
    if fresh := [repr(field.name) for field in fields if field.identifier is not None]:
        message = (
            f"not learned, and filled with fresh unique values: {', '.join(fresh)}. These are "
            "taken for identifiers, names, contact details or free text; to learn one, give its "
            "type with --type or `column_types`"
        )
        warnings.warn(message, CdgmcWarning, stacklevel=3)


def refuse_personal(fields: Sequence[Field]) -> None:
    if personal := [field.name for field in fields if field.is_personal]:
        raise personal_in_rules(personal[0])


def personal_in_rules(name: object) -> DataError:
    return DataError(
        f"a rule reads column {name!r}, which seems to hold names or contact details, and no model "
        "keeps those; remove the rule, or if the column holds something else, give it the type "
        "category"
    )

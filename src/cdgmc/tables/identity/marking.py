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
from cdgmc.tables.identity.personal import LABELS_READ, is_free_text, is_personal
from cdgmc.tables.identity.recognition import is_code, is_key, is_repeated_key, names_rows


def role_of(cells: Cells, field: Field, present: np.ndarray) -> str | None:
    """One of personal, identifier and code, or None if the column is what its type says."""
    header, column_type = str(field.name), field.column.type
    if field.is_category:
        counts = np.bincount(present.astype(np.intp), minlength=len(column_type.labels))
        if is_personal(header, column_type.labels):
            return "personal"
        is_unlearnable = is_free_text(column_type.labels) or names_rows(
            header, counts, column_type.labels
        )
        return "identifier" if is_unlearnable else None
    if column_type.name != "integer" or column_type.limits == (0, 1) or not len(present):
        return None
    first_cells = cells.array[: 10 * LABELS_READ].cast(pa.string()).drop_null().unique()
    if is_personal(header, first_cells.to_pylist()):
        return "personal"
    # pandas makes floats of whole numbers only if some are missing.
    is_whole = pa.types.is_integer(cells.array.type) or field.template.to_pylist() == ["0"]
    if not is_whole and len(present) == len(cells.array):
        return None
    if is_text(cells.array) and field.template[0].as_py() not in ("0", "0.0"):
        return None  # an amount
    if is_key(header, present) or is_repeated_key(header, present):
        return "identifier"
    return "code" if is_code(header, present) and np.abs(present).max() < 1e10 else None


def as_identifier(field: Field, present: np.ndarray, is_personal: bool = False) -> Field:
    stored, column_type = field.template.type, field.column.type
    if field.is_category and is_text(field.template):
        shape = shape_of_text(column_type.labels, is_personal)
        field = field.with_type(column_type._replace(labels=()))
        return replace(field, identifier=shape, template=pa.array([""], stored), spellings=None)
    if column_type.kind != "number":
        raise DataError(f"column {field.name!r} cannot be an identifier; make it text")
    largest = int(column_type.limits[1]) if column_type.limits else None
    if pa.types.is_floating(stored):
        largest = field.column.format._replace(scale=1).most_steps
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

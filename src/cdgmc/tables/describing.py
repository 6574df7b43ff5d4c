"""Describe a column that was read, so that new cells can be written like its own."""

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.compiler.types import SECONDS_A_DAY, clock_type
from cdgmc.errors import DataError
from cdgmc.tables.columns.base import Cells, Column, is_text, plain_array
from cdgmc.tables.columns.numbers import WrittenNumbers
from cdgmc.tables.columns.reading import read_cells
from cdgmc.tables.fields import MISSING, PRESENT, Field
from cdgmc.tables.formats.frames import FrameTable
from cdgmc.tables.formats.memory import MemoryTable
from cdgmc.tables.styles import A_MADE_UP_TIME


def describe(name: str, cells: Cells, column: Column) -> tuple[Field, np.ndarray, np.ndarray]:
    """The field, its values and its states."""
    column_type = column.type
    if column_type.is_temporal:  # finer steps would not fit a float
        step = max(column_type.unit, Fraction(1, 10**6))
        column_type = clock_type(step) if column_type.limits else column_type._replace(step=step)
    codes = column.reading.missing_codes if column_type.kind == "number" else ()
    reading = column.reading._replace(
        name=name, missing_codes=codes, may_be_text=False, declared=None
    )
    column = Column(reading, column_type, column.format._replace(long=False), False)
    values = cells.floats(column)
    states = np.isnan(values).astype(np.uint8)
    if codes:
        coded = read_cells(cells.array, reading._replace(missing_codes=()), 0).floats(column)
        for state, code in enumerate(codes, MISSING + 1):
            states[np.isclose(coded, float(code), rtol=1e-7, atol=0) & (states == MISSING)] = state
    gap = None
    if is_text(cells.array) or pa.types.is_integer(cells.array.type):
        gap = _commonest(cells.array.filter(states == MISSING).cast(pa.string()))
    field = Field(name, column, _template(cells, column, states), gap)
    return field, np.where(states == PRESENT, values, 0.0), states


def _commonest(text: pa.Array) -> str | None:
    counted = text.value_counts().to_pylist()
    return max(counted, key=lambda spelling: spelling["counts"])["values"] if counted else None


def _template(cells: Cells, column: Column, states: np.ndarray) -> pa.Array:
    array, column_type = cells.array, column.type
    rows = np.flatnonzero(states != MISSING)
    if not len(rows):
        return pa.nulls(1, array.type)
    if isinstance(cells, WrittenNumbers) and is_text(array):
        return pa.array([cells.example()], array.type)
    if column_type.kind == "number" and not (is_text(array) or pa.types.is_boolean(array.type)):
        return pa.array([0], pa.int8()).cast(pa.string()).cast(array.type)
    seconds = A_MADE_UP_TIME if column_type.kind == "time" else 0
    if column_type.kind == "duration":  # with two days, which shows how those are written
        has_days = is_text(array) and pc.any(pc.match_substring(array, "day")).as_py()
        seconds = A_MADE_UP_TIME % SECONDS_A_DAY + (2 * SECONDS_A_DAY if has_days else 0)
    return cells.encode(rows[:1], np.array([seconds // column_type.unit]), column)


def with_spellings(field: Field, as_written: pa.Array) -> Field:
    """Spaces around a label do not count, but samples have them where most real cells do."""
    if not (field.is_category and is_text(as_written)) or field.identifier:
        return field
    counted = sorted(
        as_written.drop_null().value_counts().to_pylist(), key=lambda row: row["counts"]
    )
    commonest = {row["values"].strip(): row["values"] for row in counted}
    padded = {label: text for label, text in commonest.items() if label and text != label}
    return replace(field, spellings=padded or None)


def with_dtype(field: Field, table: MemoryTable, position: int, sees_cells: bool = True) -> Field:
    """Without `sees_cells`, as in a private fit, only the dtype and the field's labels count."""
    if isinstance(table, FrameTable):
        name, series = table.frame.columns[position], table.frame.iloc[:, position]
        return _with_pandas_dtype(field, name, series if sees_cells else series.iloc[:0])
    if not table.library:
        return field
    cells, categories = table.column(position), None
    if pa.types.is_dictionary(cells.type):
        known, labels = plain_array(cells.dictionary), field.column.type.labels
        kept = []
        if is_text(known) and cells.type.ordered:  # otherwise they stand in the order of the rows
            kept = [text for text in known.drop_null().to_pylist() if text.strip() in labels]
        elif is_text(known):
            kept = sorted((field.spellings or {}).get(label, label) for label in labels)
        categories = kept, bool(cells.type.ordered and kept)
    return replace(field, library=table.library, dtype="arrow", categories=categories)


def _with_pandas_dtype(field: Field, label: Any, series: "pd.Series[Any]") -> Field:
    dtype, categories = series.dtype, None
    if isinstance(dtype, pd.CategoricalDtype):
        is_plain = dtype.categories.dtype.kind in "OUifb" and field.identifier is None
        # An unused category is likely that of a row that was filtered out.
        known = dtype.categories
        is_kept = known.isin(series.unique()) | known.astype(str).isin(field.column.type.labels)
        categories = known[is_kept].tolist() if is_plain else [], bool(dtype.ordered)
    objects = pd.api.types.infer_dtype(series.dropna()) if dtype == np.dtype(object) else "string"
    if objects == "bytes" or (objects == "mixed" and not series.dropna().map(np.isscalar).all()):
        raise DataError(f"column {field.name!r} holds objects that a model cannot learn")
    if isinstance(label, tuple):
        raise DataError("the columns have several levels of names; flatten them")
    return replace(
        field,
        name=int(label) if isinstance(label, int | np.integer) else str(label),
        dtype="arrow" if isinstance(dtype, pd.ArrowDtype) else str(dtype),
        objects=objects,
        categories=categories,
    )

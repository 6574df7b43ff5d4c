"""Read a whole table: what each column is, and its values as numbers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.compiler.types import TYPES, type_named
from cdgmc.errors import CdgmcError, DataError
from cdgmc.grammar.document import Document
from cdgmc.tables.columns.base import Cells, Column, Profile, Reading, is_text
from cdgmc.tables.columns.inference import (
    first_readings,
    settle,
    warn_of_absent_labels,
)
from cdgmc.tables.columns.labels import Labels
from cdgmc.tables.columns.reading import read_cells
from cdgmc.tables.fields import FEWEST_ROWS, MISSING, PRESENT, Field
from cdgmc.tables.formats.frames import FrameTable
from cdgmc.tables.formats.memory import MemoryTable
from cdgmc.tables.header import names_in_rules, position_of
from cdgmc.tables.identifiers import as_identifier, is_identifier

_A_CODE = r"^(0\d+|\d{16,})$"  # such as 007, or a card number
_A_DATE = r"\d\d?[-/.](\d\d?|[A-Za-z]{3})[-/.]\d\d(\d\d)?( |$)"
_AN_AMOUNT = r"[-+]?[$€£¥]? ?\d+(([,']\d{3})*([.,]\d+)?|([.\s]\d{3})+,\d+) ?[%€]?$"
_A_MADE_UP_TIME = 946_782_245  # 2000-01-02 03:04:05, which shows whether zeros are written


class Values(NamedTuple):
    """A table as numbers, column by column: times in steps and labels as codes."""

    values: np.ndarray  # float64 (columns, rows); arbitrary where the state is not PRESENT
    states: np.ndarray  # uint8

    def take(self, rows: Any) -> "Values":
        return Values(self.values[:, rows], self.states[:, rows])

    @staticmethod
    def joined(parts: Sequence["Values"]) -> "Values":
        return parts[0] if len(parts) == 1 else Values(*map(np.hstack, zip(*parts, strict=True)))

    @property
    def rows(self) -> int:
        return int(self.values.shape[1])


def read_table(
    table: MemoryTable, document: Document, column_types: Mapping[str, str]
) -> tuple[list[Field], Values]:
    header, arrays = list(table.header), table.learnable_columns()
    names, ruled = names_in_rules(document, header), set(document.ruled_columns)
    wishes = wishes_by_name(column_types, header, document)
    readings = first_readings(document, table.decimal, table.date_format, names)
    cells: dict[str, Cells] = {}
    profiles: dict[str, Profile] = {}
    for name, array in zip(names, arrays, strict=True):
        cells[name] = _read(array, readings[name], wishes.get(name), name in ruled)
        profiles[name] = cells[name].profile()
    columns = settle(document, {name: each.reading for name, each in cells.items()}, profiles)
    warn_of_absent_labels(document, profiles)
    fields, values, states = [], [], []
    for at, (name, column) in enumerate(zip(names, columns, strict=True)):
        field, own, own_states = _field(header[at], cells[name], column)
        wish = wishes.get(name, "ruled" if name in ruled else None)
        present = own[own_states == PRESENT]
        if wish == "identifier" or (wish is None and is_identifier(cells[name], field, present)):
            field = as_identifier(field, present)
        elif column.format.scale and np.abs(present).max(initial=0) >= 2**53:
            if column.type.kind == "time":
                raise DataError(
                    f"column {header[at]!r} has fractions of a second and a year beyond 1685 to "
                    "2255, which a model cannot learn together; round the times to seconds"
                )
            raise DataError(
                f"column {header[at]!r} has whole numbers beyond 2^53, which a model cannot learn "
                "as numbers; give it the type identifier or category"
            )
        if isinstance(table, FrameTable):
            field = with_dtype(field, table.frame.columns[at], table.frame.iloc[:, at])
        fields.append(field)
        values.append(own)
        states.append(own_states)
    return fields, Values(np.stack(values), np.stack(states))


def wishes_by_name(
    column_types: Mapping[str, str], header: Sequence[str], document: Document
) -> dict[str, str]:
    """The types that the user gave, under the names that the rules use."""
    wishes, names = {}, names_in_rules(document, header)
    for given, kind in column_types.items():
        name = names[position_of(given, header)]
        if kind != "identifier":
            type_named(kind, "identifier")
        if name in document.ruled_columns and (kind == "identifier" or name in document.types):
            raise CdgmcError(f"column {given!r} cannot be {kind}: the rules say otherwise")
        wishes[name] = kind
    return wishes


def _read(array: pa.Array, reading: Reading, wish: str | None, is_ruled: bool) -> Cells:
    as_labels = reading._replace(kind="category")
    if wish in TYPES:
        reading = reading._replace(kind=TYPES[wish].kind, declared=TYPES[wish])
    elif wish and is_text(array):
        reading = as_labels
    if is_ruled or wish or not is_text(array):
        return read_cells(array, reading, 0)
    if pc.any(pc.match_substring_regex(array, _A_CODE)).as_py():
        return read_cells(array, as_labels, 0)
    try:
        cells, problem = read_cells(array, reading, 0), None
    except DataError as error:
        cells, problem = read_cells(array, as_labels, 0), error
    if not isinstance(cells, Labels):
        return cells
    labels = cells.profile().labels

    def mostly(pattern: str, fewest: int) -> bool:
        matching = sum(bool(re.match(pattern, text)) for text in islice(labels, 1000))
        return len(labels) > fewest and matching > 0.9 * min(len(labels), 1000)

    # Many numbers or dates that cannot be read are a mistake to point out, not labels.
    if problem and mostly(r"[\W\d_]*$", 50):
        raise DataError(f"{problem}. If the column holds labels, give it the type category")
    for kind, pattern in (("time", _A_DATE), ("number", _AN_AMOUNT)):
        if mostly(pattern, 20):
            return read_cells(array, reading._replace(kind=kind), 0)
    return cells


def _field(name: str, cells: Cells, column: Column) -> tuple[Field, np.ndarray, np.ndarray]:
    own = column.type
    if own.kind == "time":  # finer steps would not fit a float
        own = own._replace(step=max(own.step or 1, Fraction(1, 10**6)))
    codes = column.reading.missing_codes if own.kind == "number" else ()
    reading = column.reading._replace(
        name=name, missing_codes=codes, may_be_text=False, declared=None
    )
    column = Column(reading, own, column.format._replace(long=False), False)
    values = cells.floats(column)
    states = np.isnan(values).astype(np.uint8)
    array = cells.array
    if codes:
        coded = read_cells(array, reading._replace(missing_codes=()), 0).floats(column)
        for state, code in enumerate(codes, MISSING + 1):
            states[np.isclose(coded, float(code), rtol=1e-7, atol=0) & (states == MISSING)] = state
    gap = None
    if is_text(array) and (states == MISSING).any():
        spellings = pc.value_counts(array.filter(states == MISSING)).to_pylist()
        gap = max(spellings, key=lambda each: each["counts"])["values"]
    field = Field(name, column, _template(cells, column, states), gap)
    return field, np.where(states == PRESENT, values, 0.0), states


def _template(cells: Cells, column: Column, states: np.ndarray) -> pa.Array:
    array, own = cells.array, column.type
    rows = np.flatnonzero(states != MISSING)
    if not len(rows):
        return pa.nulls(1, array.type)
    if is_text(array) and column.reading.kind == "number":
        mark = column.reading.decimal
        shown = {len(text.partition(mark)[2]) for text in array.take(rows[:1000]).to_pylist()}
        places = min(shown) if own.step else 0
        return pa.array(["0" + mark * bool(places) + "0" * places], array.type)
    value = _A_MADE_UP_TIME // (own.step or 1) if own.kind == "time" else 0
    if own.kind == "number" and not (is_text(array) or pa.types.is_boolean(array.type)):
        return pa.array([0], pa.int8()).cast(pa.string()).cast(array.type)
    if own.kind == "time" and is_text(array):
        # In the commonest style: the first row's offset could tell where one person was.
        styles = pc.replace_substring_regex(array.take(rows), r"^[\d-]+([T ]?)[\d:.]*", r"\1")
        numbered = styles.dictionary_encode().indices.to_numpy()
        rows = rows[numbered == np.bincount(numbered).argmax()]
        cell = cells.encode(rows[:1], np.array([value]), column)
        if len(rows) < FEWEST_ROWS:
            return pc.replace_substring_regex(cell, r"(:\d\d)[-+]\d\d(:?)\d\d$", r"\1+00\200")
    return cells.encode(rows[:1], np.array([value]), column)


def with_dtype(field: Field, label: Any, series: "pd.Series[Any]") -> Field:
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

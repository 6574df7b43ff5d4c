"""A column of the training table: its type, and all that is needed to write it the same way."""

import base64
from dataclasses import dataclass, fields
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.compiler.atoms import plain
from cdgmc.compiler.types import SECONDS_A_DAY, ColumnType
from cdgmc.plan.numbers import NumberFormat
from cdgmc.tables.columns.base import Column, Reading, is_text, stored_as
from cdgmc.tables.columns.reading import read_cells
from cdgmc.tables.formats.objects import like

# A cell's state. Beyond MISSING come the column's `missing` codes in turn.
PRESENT, MISSING = 0, 1

FEWEST_ROWS = 5  # that must share a value before a model, a rule or a picture may give it away

OBJECT_EXAMPLES: dict[str, Any] = {
    "boolean": False,
    "integer": 0,
    "floating": 0.0,
    "mixed-integer-float": 0.0,
    "decimal": Decimal(),
    "date": date.min,
    "datetime": datetime.min,
}


@dataclass(frozen=True)
class Field:
    name: str | int
    column: Column
    template: pa.Array  # one made-up cell, of the stored type and in the column's style
    gap: str | None = None  # how the text spells a missing cell
    identifier: str | int | None = None  # the prefix of fresh values, or the first fresh number
    dtype: str | None = None  # in the training frame; None if the table was a file
    objects: str = "string"  # what an `object` column holds
    categories: tuple[list[Any], bool] | None = None  # of a pandas Categorical, and if ordered

    @property
    def is_category(self) -> bool:
        return self.column.type.kind == "category"

    def in_steps(self, values: np.ndarray) -> np.ndarray:
        """Counted in steps if the column has a grid, and else as they are."""
        scale = self.column.format.scale
        return np.asarray(np.rint(values * scale)) if scale else values

    def stored(self, values: np.ndarray, states: np.ndarray, first_row: int) -> pa.Array:
        """The cells as the training table stored them."""
        if self.identifier is not None:
            cells = self._fresh(first_row, len(states))
        elif self.template.null_count or not len(states):
            cells = pa.nulls(len(states), self.template.type)
        else:
            style = pa.repeat(self.template[0], len(states))
            reader = read_cells(style, self.column.reading._replace(missing_codes=()), first_row)
            column, values = self._with_codes(values, states)
            scale = column.format.scale
            steps = np.rint(values * scale).astype(np.int64) if scale else values
            cells = reader.encode(np.arange(len(states)), steps, column)
        gap = pa.scalar(self.gap, cells.type)
        return pc.if_else(states == MISSING, gap, cells) if (states == MISSING).any() else cells

    def typed(self, values: np.ndarray, states: np.ndarray, first_row: int) -> pa.Array:
        """The cells as numbers and times, also where the training table had them as text."""
        own, gaps = self.column.type, states == MISSING
        if not is_text(self.template) or self.is_category or isinstance(self.identifier, str):
            return pc.if_else(gaps, None, self.stored(values, states, first_row))
        if self.identifier is not None:
            return pa.array(np.arange(len(states)) + int(self.identifier) + first_row, mask=gaps)
        column, values = self._with_codes(values, states)
        if own.kind == "time":
            ticks = values.astype(np.int64) * int((own.step or 1) * 10**6)
            moments = pa.array(ticks, pa.timestamp("us", own.zone), mask=gaps)
            return moments.cast(pa.date32()) if own.step == SECONDS_A_DAY else moments
        kind = pa.int64() if column.format.scale == 1 else pa.float64()
        kind = pa.bool_() if column.reading.kind == "boolean" else kind
        return pa.array(values, mask=gaps).cast(kind, safe=False)

    def series(self, values: np.ndarray, states: np.ndarray, first_row: int) -> "pd.Series[Any]":
        """The cells in the training frame's dtype."""
        if self.dtype is None:
            cells = self.typed(values, states, first_row)
            nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
            mapper = nullable.get if self.gap is not None else None
            return pd.Series(cells.to_pandas(date_as_object=False, types_mapper=mapper))
        cells = self.stored(values, states, first_row)
        if self.dtype == "object":
            example = OBJECT_EXAMPLES.get(self.objects, "")
            texts = cells.to_pylist()
            return pd.Series([text and like(example, text) for text in texts], dtype=object)
        if self.dtype == "arrow":
            return pd.Series(pd.arrays.ArrowExtensionArray(cells))
        series: pd.Series[Any] = cells.to_pandas(integer_object_nulls=True)
        if self.categories:
            known, ordered = self.categories
            new = series.dropna().drop_duplicates()
            every = [*known, *new[~new.isin(known)]]
            return pd.Series(pd.Categorical(series, every, ordered))
        if self.dtype == "str":  # it is that already, and pandas 2 would spell a gap as "None"
            return series
        return series.astype(pd.api.types.pandas_dtype(self.dtype))

    def _with_codes(self, values: np.ndarray, states: np.ndarray) -> tuple[Column, np.ndarray]:
        codes = self.column.reading.missing_codes
        fill = np.array([0.0, 0.0, *map(float, codes)])  # a missing cell is blanked afterwards
        column = self.column
        if any((code * column.format.scale).denominator != 1 for code in codes):
            column = column._replace(format=column.format._replace(scale=0))
        return column, np.where(states == PRESENT, values, fill[states])

    def _fresh(self, first_row: int, count: int) -> pa.Array:
        numbers = np.arange(first_row, first_row + count)
        if isinstance(self.identifier, str):
            digits = pa.array(numbers + 1).cast(pa.string())
            cells = pc.binary_join_element_wise(self.identifier, digits, "")
        else:
            cells = pa.array(numbers + int(self.identifier or 0))
        return stored_as(cells, self.template.type, self.name, "widen it before fitting")

    def to_json(self) -> dict[str, Any]:
        reading, own, storage, _ = self.column
        stream = pa.BufferOutputStream()
        batch = pa.record_batch([self.template], ["cell"])
        with pa.ipc.new_stream(stream, batch.schema) as writer:
            writer.write_batch(batch)
        return {each.name: getattr(self, each.name) for each in fields(self)} | {
            "template": base64.b64encode(stream.getvalue()).decode(),
            "column": {
                "read_as": reading.kind,
                "decimal": reading.decimal,
                "date_format": reading.date_format,
                "missing_codes": list(map(str, reading.missing_codes)),
                "kind": own.kind,
                "step": own.step and str(own.step),
                "labels": own.labels,
                "zone": pa.timestamp("s", own.zone).tz,
                "limits": own.limits,
                "float32": storage.narrow,
            },
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Field":
        parts = saved["column"]
        codes = tuple(map(Fraction, parts["missing_codes"]))
        name = str(saved["name"])
        reading = Reading(name, parts["read_as"], parts["decimal"], parts["date_format"], codes)
        own = ColumnType(
            parts["kind"],
            parts["step"] and plain(Fraction(parts["step"])),
            tuple(parts["labels"]),
            zone=pa.scalar(0, pa.timestamp("s", parts["zone"])).as_py().tzinfo,
            limits=parts["limits"] and tuple(parts["limits"]),
        )
        column = Column(reading, own, NumberFormat(parts["float32"], own.scale, True), False)
        template = pa.ipc.open_stream(base64.b64decode(saved["template"])).read_next_batch()[0]
        template.validate(full=True)
        arguments: dict[str, Any] = saved | {"column": column, "template": template}
        return cls(**arguments)

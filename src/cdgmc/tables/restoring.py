"""Write numbers as the training table had them: in its formats, its dtypes and its library."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.compiler.types import SECONDS_A_DAY
from cdgmc.tables.columns.base import Column, is_text, stored_as
from cdgmc.tables.columns.durations import as_temporal
from cdgmc.tables.columns.reading import read_cells
from cdgmc.tables.columns.times import DATE_LENGTH
from cdgmc.tables.fields import MISSING, Field, Values
from cdgmc.tables.formats.objects import like
from cdgmc.tables.styles import Styles, offsets_in

_OBJECT_EXAMPLES: dict[str, Any] = {
    "boolean": False,
    "integer": 0,
    "floating": 0.0,
    "mixed-integer-float": 0.0,
    "decimal": Decimal(),
    "date": date.min,
    "datetime": datetime.min,
    "time": time(),
    "timedelta": timedelta(),
}


class RowWriter:
    """`seed` decides the fresh identifiers."""

    def __init__(self, fields: Sequence[Field], seed: int) -> None:
        self.fields, self.seed = fields, seed
        self.names = [str(field.name) for field in fields if not field.is_hidden]

    def stored(self, table: Values, first_row: int) -> list[pa.Array]:
        """The cells as the training table stored them."""
        return [column.stored() for column in self._columns(table, first_row)]

    def typed(self, table: Values, first_row: int) -> list[pa.Array]:
        """The cells as numbers and times, also where the training table had them as text."""
        return [column.typed() for column in self._columns(table, first_row)]

    def frame(self, table: Values, first_row: int) -> pd.DataFrame:
        columns = {column.field.name: column.series() for column in self._columns(table, first_row)}
        index = pd.RangeIndex(first_row, first_row + table.rows)
        return pd.DataFrame(columns, copy=False).set_axis(index)

    def like_the_input(self, table: Values, first_row: int) -> Any:
        """A pandas frame, unless the model learned a polars frame or an Arrow table."""
        if self.fields[0].library == "pandas":
            return self.frame(table, first_row)
        cells = pa.table([column.arrow() for column in self._columns(table, first_row)], self.names)
        if self.fields[0].library == "arrow":
            return cells
        import polars as pl

        enums: dict[Any, Any] = {}
        for field in self.fields:
            labels, is_ordered = field.categories or ([], False)
            if is_ordered:
                enums[str(field.name)] = pl.Enum(labels)
        return pl.DataFrame(cells).cast(enums)

    def joined(self, parts: Sequence[Any]) -> Any:
        """Results of `like_the_input` as one."""
        if len(parts) == 1:
            return parts[0]
        if self.fields[0].library == "polars":
            import polars as pl

            return pl.concat(parts)
        return pd.concat(parts) if self.fields[0].library == "pandas" else pa.concat_tables(parts)

    def _columns(self, table: Values, first_row: int) -> Iterator["_ColumnWriter"]:
        return (
            _ColumnWriter(self, table, position, first_row) for position in range(len(self.names))
        )


class _ColumnWriter:
    def __init__(self, writer: RowWriter, table: Values, position: int, first_row: int) -> None:
        self.field = field = writer.fields[position]
        self._values, self._states = table.values[position], table.states[position]
        self._gaps, self._first_row = self._states == MISSING, first_row
        self._seed = writer.seed * len(writer.fields) + position  # so that two columns differ
        self._styles = None if field.styles is None else Styles(field, writer.fields, table)

    def stored(self) -> pa.Array:
        field, count = self.field, len(self._states)
        if field.identifier:
            fresh = field.identifier.cells(self._first_row, count, self._seed)
            cells = stored_as(fresh, field.template.type, field.name, "widen it before fitting")
        elif field.template.null_count or not count:
            cells = pa.nulls(count, field.template.type)
        elif self._styles:
            cells = self._in_styles(self._styles)
        else:
            cells = self._encoded(pa.repeat(field.template[0], count))
        if not self._gaps.any():
            return cells
        return pc.if_else(self._gaps, pa.array([field.gap], pa.string()).cast(cells.type)[0], cells)

    def typed(self) -> pa.Array:
        field, column_type = self.field, self.field.column.type
        is_spelled = is_text(field.template)
        if is_spelled and field.objects == "integer" and not field.dtype:
            return self._stored_with_nulls().cast(pa.int64())
        if not is_spelled or field.is_category or field.identifier or self._styles:
            return self._stored_with_nulls()
        column, values = self._with_codes()
        if column_type.is_temporal:
            ticks = values.astype(np.int64) * int(column_type.unit * 10**6)
            kind = (
                pa.timestamp("us", column_type.zone)
                if column_type.kind == "time"
                else pa.duration("us")
            )
            return as_temporal(pa.array(ticks, kind, mask=self._gaps), column_type)
        kind = pa.int64() if column.format.scale == 1 else pa.float64()
        kind = pa.bool_() if column.reading.kind == "boolean" else kind
        return pa.array(values, mask=self._gaps).cast(kind, safe=False)

    def arrow(self) -> pa.Array:
        cells = self.stored()
        if not self.field.categories:
            return cells
        known, is_ordered = self.field.categories
        labels = pa.concat_arrays([pa.array(known).cast(cells.type), cells.drop_null()]).unique()
        return pa.DictionaryArray.from_arrays(
            pc.index_in(cells, labels), labels, ordered=is_ordered
        )

    def series(self) -> "pd.Series[Any]":
        """The cells in the training frame's dtype."""
        field = self.field
        if field.dtype is None:
            nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
            mapper = nullable.get if field.gap is not None else None
            return pd.Series(self.typed().to_pandas(date_as_object=False, types_mapper=mapper))
        if field.dtype == "arrow":
            return pd.Series(pd.arrays.ArrowExtensionArray(self.arrow()))
        cells = self.stored()
        if field.dtype == "object":
            example, distinct = _OBJECT_EXAMPLES.get(field.objects, ""), cells.dictionary_encode()
            objects = [text and like(example, text) for text in distinct.dictionary.to_pylist()]
            indices = distinct.indices.fill_null(len(objects)).to_numpy()
            return pd.Series(np.array([*objects, None], object)[indices], dtype=object)
        series: pd.Series[Any] = cells.to_pandas(integer_object_nulls=True)
        if field.categories:
            known, ordered = field.categories
            new = series.dropna().drop_duplicates()
            return pd.Series(pd.Categorical(series, [*known, *new[~new.isin(known)]], ordered))
        if field.dtype == "str":  # it is that already, and pandas 2 would spell a gap as "None"
            return series
        return series.astype(pd.api.types.pandas_dtype(field.dtype))

    def _stored_with_nulls(self) -> pa.Array:
        return pc.if_else(self._gaps, None, self.stored())

    def _encoded(self, examples: pa.Array) -> pa.Array:
        """Each value in the style of its row's example."""
        column, values = self._with_codes()
        if spellings := self.field.spellings:
            labels = tuple(spellings.get(label, label) for label in column.type.labels)
            column = column._replace(type=column.type._replace(labels=labels))
        reader = read_cells(examples, column.reading._replace(missing_codes=()), self._first_row)
        scale = column.format.scale
        steps = np.rint(values * scale).astype(np.int64) if scale else values
        return reader.encode(np.arange(len(values)), steps, column)

    def _in_styles(self, styles: Styles) -> pa.Array:
        seconds = np.where(self._gaps, 0, self._values) * float(self.field.column.type.unit)
        if self.field.zone:
            styles.follow(offsets_in(self.field.zone, seconds))
        cells = self._encoded(
            pa.array(styles.examples, self.field.template.type).take(styles.chosen)
        )
        for length in {len(example) for example in styles.examples if len(example) <= DATE_LENGTH}:
            is_short = styles.lengths == length
            # A bare date means midnight, so a time that a rule has moved must show.
            if length == DATE_LENGTH:
                is_short &= seconds % SECONDS_A_DAY == 0
            cells = pc.if_else(is_short, pc.utf8_slice_codeunits(cells, 0, length), cells)
        return cells

    def _with_codes(self) -> tuple[Column, np.ndarray]:
        column = self.field.column
        codes = column.reading.missing_codes
        if any((code * column.format.scale).denominator != 1 for code in codes):
            column = column._replace(format=column.format._replace(scale=0))
        # A missing cell is blanked afterwards.
        return column, self.field.with_missing_codes(self._values, self._states)

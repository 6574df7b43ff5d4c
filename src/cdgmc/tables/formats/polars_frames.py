"""A polars DataFrame as a table. Only a user who has polars can pass one."""

from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from cdgmc.errors import DataError
from cdgmc.tables.columns.base import plain_array
from cdgmc.tables.formats.base import Changes
from cdgmc.tables.formats.memory import MemoryTable
from cdgmc.tables.formats.patching import patched
from cdgmc.tables.options import Options


class PolarsTable(MemoryTable):
    library = "polars"

    def __init__(self, frame: pl.DataFrame, options: Options) -> None:
        self._frame, self.header, self.rows = frame.rechunk(), frame.columns, len(frame)
        self.decimal, self.date_format = options.decimal, options.date_format
        self._columns: dict[int, pa.Array] = {}

    def column(self, position: int) -> pa.Array:
        if position not in self._columns:
            series = self._frame.to_series(position)
            if series.dtype == pl.Object or "Int128" in str(series.dtype):  # Arrow has neither
                raise DataError(f"cdgmc cannot read column {series.name!r} of dtype {series.dtype}")
            self._columns[position] = series.to_arrow()
        return self._columns[position]

    def changed(self, changes: Changes, rows: np.ndarray | slice) -> Any:
        result = self._frame
        for position, change in changes.items():
            name, dtype = self.header[position], self._frame.dtypes[position]
            new = pl.Series(name, patched(plain_array(self.column(position)), *change, name))
            if isinstance(dtype, pl.Enum):  # like a Categorical, it gains a label if it must
                labels = pl.concat([dtype.categories, new.drop_nulls()])
                dtype = pl.Enum(labels.unique(maintain_order=True))
            result = result.with_columns(new.cast(dtype))
        return result[rows]

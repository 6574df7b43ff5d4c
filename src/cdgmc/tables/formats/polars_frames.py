"""A polars DataFrame as a table. Only a user who has polars can pass one."""

from typing import Any

import numpy as np
import polars as pl

from cdgmc.errors import DataError
from cdgmc.tables.columns.base import plain_array
from cdgmc.tables.formats.base import Changes
from cdgmc.tables.formats.memory import ArrowTable
from cdgmc.tables.options import Options


class PolarsTable(ArrowTable):
    library = "polars"

    def __init__(self, frame: pl.DataFrame, options: Options) -> None:
        if unreadable := [name for name, dtype in frame.schema.items() if dtype == pl.Object]:
            raise DataError(f"cdgmc cannot read column {unreadable[0]!r}, which holds objects")
        super().__init__(frame.to_arrow(), options.decimal, options.date_format)
        self._frame = frame

    def changed(self, changes: Changes, rows: np.ndarray | slice) -> Any:
        cells, result = super().changed(changes, slice(None)), self._frame.clone()
        for position in changes:
            name, dtype = self.header[position], self._frame.dtypes[position]
            new = pl.Series(name, plain_array(cells.column(position).combine_chunks()))
            if isinstance(dtype, pl.Enum):  # like a Categorical, it gains a label if it must
                dtype = pl.Enum(
                    pl.concat([dtype.categories, new.drop_nulls()]).unique(maintain_order=True)
                )
            result = result.with_columns(new.cast(dtype))
        return result[rows]

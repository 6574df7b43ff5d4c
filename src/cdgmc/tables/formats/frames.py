"""A pandas DataFrame as a table."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cdgmc.errors import DataError
from cdgmc.tables.formats.base import Changes
from cdgmc.tables.formats.memory import MemoryTable
from cdgmc.tables.formats.objects import as_text, as_text_or_gaps, like
from cdgmc.tables.formats.patching import patched
from cdgmc.tables.options import Options

_COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


class FrameTable(MemoryTable):
    def __init__(self, frame: pd.DataFrame, options: Options, first_row: int = 0) -> None:
        self.frame, self.first_row, self.rows = frame, first_row, len(frame)
        self.header = [str(name) for name in frame.columns]
        self.decimal, self.date_format = options.decimal, options.date_format
        self._each_row_alone = options.each_row_alone
        self._columns: dict[int, pa.Array] = {}

    def column(self, position: int) -> pa.Array:
        if position not in self._columns:
            self._columns[position] = self._as_arrow(position)
        return self._columns[position]

    def changed(self, changes: Changes, rows: np.ndarray | slice) -> pd.DataFrame:
        result = self.frame.copy(deep=not _COPIES_ON_WRITE)
        for position, change in changes.items():
            result.isetitem(position, _patched(self.frame.iloc[:, position], *change))
        return result.iloc[rows]

    def _as_arrow(self, position: int) -> pa.Array:
        series = self.frame.iloc[:, position]
        if self._each_row_alone and _holds_objects(series.dtype):
            return as_text_or_gaps(series.to_numpy(object), self.decimal)
        if series.dtype == object:
            return as_text(series.where(series.notna(), None), self.decimal)
        is_plain = isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiu"
        try:
            array = pa.array(series.to_numpy() if is_plain else series)
        except (pa.ArrowException, TypeError):
            name = self.header[position]
            raise DataError(f"cdgmc cannot read column {name!r} of dtype {series.dtype}") from None
        return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _holds_objects(dtype: Any) -> bool:
    if isinstance(dtype, pd.CategoricalDtype):
        return _holds_objects(dtype.categories.dtype)
    if isinstance(dtype, pd.StringDtype):
        return bool(dtype.storage == "python")
    return bool(dtype == np.dtype(object))


def _patched(series: "pd.Series[Any]", rows: np.ndarray, cells: pa.Array) -> Any:
    values: Any = series.array.copy()
    if series.dtype == object:
        values[rows] = np.array(list(map(like, values[rows], cells.to_pylist())), object)
    elif isinstance(series.dtype, pd.ArrowDtype):
        old = pa.table({"old": series})["old"].combine_chunks()
        values = pd.arrays.ArrowExtensionArray(patched(old, rows, cells, series.name))
    elif isinstance(series.dtype, pd.CategoricalDtype):
        new = pd.Index(cells.to_pandas())
        values = values.add_categories(new.difference(values.categories))
        if series.dtype.ordered and series.dtype.categories.is_monotonic_increasing:
            values = values.reorder_categories(values.categories.sort_values())
        values[rows] = new
    else:
        values[rows] = cells.to_pandas().astype(series.dtype).array
    return pd.Series(
        values, series.index, series.dtype if series.dtype == object else None, copy=False
    )

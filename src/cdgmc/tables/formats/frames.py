"""A pandas DataFrame as a table."""

from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cdgmc.errors import DataError
from cdgmc.tables.formats.base import Changes, Chunk, Options, Table
from cdgmc.tables.formats.objects import as_text, as_text_or_gaps, like
from cdgmc.tables.formats.patching import patched

_ROWS_A_CHUNK = 2**16
_COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


class FrameTable(Table):
    def __init__(self, frame: pd.DataFrame, options: Options, first_row: int = 0) -> None:
        self.frame, self._first_row = frame, first_row
        self.header = [str(name) for name in frame.columns]
        self.decimal, self.date_format = options.decimal or ".", options.date_format
        self._each_row_alone = options.each_row_alone
        self.column = cache(self._column)

    def chunks(self) -> Generator[Chunk, None, None]:
        for start in range(0, len(self.frame), _ROWS_A_CHUNK):
            yield FrameChunk(self, start, self._first_row)

    def _column(self, position: int) -> pa.Array:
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


class FrameChunk(Chunk):
    def __init__(self, table: FrameTable, start: int, first_row: int) -> None:
        self._table, self._start = table, start
        self.first_row, self.rows = first_row + start, min(_ROWS_A_CHUNK, len(table.frame) - start)

    def column(self, position: int) -> pa.Array:
        return self._table.column(position).slice(self._start, self.rows)

    def rewritten(self, changes: Changes, keep: np.ndarray | None) -> Any:
        return {at: (rows + self._start, cells) for at, (rows, cells) in changes.items()}


class FrameSink:
    """Collects the changes, and makes the new frame from them. No row is dropped here."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame
        self._pieces: list[Changes] = []

    @contextmanager
    def open(self) -> Iterator[Any]:
        self._pieces.clear()
        yield self._pieces.append

    def result(self) -> pd.DataFrame:
        by_column = defaultdict(list)
        for piece in self._pieces:
            for position, change in piece.items():
                by_column[position].append(change)
        result = self._frame.copy(deep=not _COPIES_ON_WRITE)
        for position, changes in by_column.items():
            rows, cells = zip(*changes, strict=True)
            old = self._frame.iloc[:, position]
            result.isetitem(position, _patched(old, np.concatenate(rows), pa.concat_arrays(cells)))
        return result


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

"""Tables that are in memory: the common part, and Arrow's."""

from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from cdgmc.errors import DataError
from cdgmc.tables.columns.base import plain_array
from cdgmc.tables.formats.base import Changes, Chunk, Table
from cdgmc.tables.formats.csv.encodings import ENCODING_ADVICE
from cdgmc.tables.formats.patching import patched

ROWS_A_CHUNK = 2**16
_NO_CELLS = pa.array([], pa.string())


class MemoryTable(Table):
    rows: int
    first_row: int = 0  # if it is a part of a larger table
    library: str | None = None  # arrow or polars, if the user passed a table of theirs

    @abstractmethod
    def column(self, position: int) -> pa.Array: ...

    @abstractmethod
    def changed(self, changes: Changes, rows: np.ndarray | slice) -> Any:
        """These rows with these changes, as the kind of object that the table came as."""

    def chunks(self) -> Generator[Chunk, None, None]:
        for start in range(0, self.rows, ROWS_A_CHUNK):
            yield _Slice(self, start)

    def learnable_columns(self) -> list[pa.Array]:
        """All columns, unless a model or a measure could not take the table."""
        if not self.header or self.rows < 2:
            raise DataError("the table needs at least one column and two rows")
        if repeated := [name for name, count in Counter(self.header).items() if count > 1]:
            raise DataError(
                f"the table has several columns of one name, {repeated[0]!r}; rename them"
            )
        if any("\ufffd" in name for name in self.header):
            raise DataError(f"the header is not UTF-8 text; {ENCODING_ADVICE}")
        columns = [plain_array(self.column(position)) for position in range(len(self.header))]
        for name, column in zip(self.header, columns, strict=True):
            try:
                column.validate(full=True)  # Arrow reads Parquet's text without a look at it
            except pa.ArrowInvalid:
                raise DataError(f"column {name!r} is not UTF-8 text") from None
        return columns


class ArrowTable(MemoryTable):
    def __init__(self, cells: pa.Table, decimal: str | None, date_format: str | None) -> None:
        self.cells, self.header, self.rows = cells.combine_chunks(), cells.column_names, len(cells)
        self.decimal, self.date_format = decimal, date_format

    def column(self, position: int) -> pa.Array:
        column = self.cells.column(position)
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    def changed(self, changes: Changes, rows: np.ndarray | slice) -> Any:
        table = self.cells
        for position, (changed_rows, cells) in changes.items():
            column = patched(self.column(position), changed_rows, cells, self.header[position])
            table = table.set_column(position, table.field(position), column)
        if isinstance(rows, slice):
            return table[rows]
        # By runs of rows, as `take` does not know every type.
        runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if len(rows) else []
        return pa.concat_tables([table[:0], *(table.slice(run[0], len(run)) for run in runs)])


def in_memory(table: Table) -> MemoryTable:
    """Read a file once, for work that goes over it several times."""
    if isinstance(table, MemoryTable):
        return table
    chunks = list(table.chunks())
    columns = [
        pa.concat_arrays(
            [plain_array(chunk.as_written(position)) for chunk in chunks] or [_NO_CELLS]
        )
        for position in range(len(table.header))
    ]
    return ArrowTable(pa.table(columns, list(table.header)), table.decimal, table.date_format)


def joined_changes(pieces: Iterable[Changes]) -> Changes:
    rows, cells = defaultdict(list), defaultdict(list)
    for piece in pieces:
        for position, (changed_rows, new) in piece.items():
            rows[position].append(changed_rows)
            cells[position].append(new)
    return {key: (np.concatenate(rows[key]), pa.concat_arrays(cells[key])) for key in rows}


class _Slice(Chunk):
    def __init__(self, table: MemoryTable, start: int) -> None:
        self._table, self._start = table, start
        self.first_row, self.rows = table.first_row + start, min(ROWS_A_CHUNK, table.rows - start)

    def column(self, position: int) -> pa.Array:
        return self._table.column(position).slice(self._start, self.rows)

    def rewritten(self, changes: Changes, keep: np.ndarray | None) -> Changes:
        """No row is dropped here, as the report names the rejected ones."""
        return {position: (rows + self._start, new) for position, (rows, new) in changes.items()}

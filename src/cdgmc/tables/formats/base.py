"""What every kind of table offers."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cdgmc.errors import CdgmcWarning
from cdgmc.tables.header import fold

Changes = Mapping[int, tuple[np.ndarray, pa.Array]]  # by column: ascending rows and their new cells
Sink = AbstractContextManager[Callable[[Any], object]]  # takes what `Chunk.rewritten` returns
OpenSink = Callable[[], Sink]


class Chunk(ABC):
    """Consecutive data rows."""

    first_row: int
    rows: int

    @abstractmethod
    def column(self, position: int) -> pa.Array: ...

    def as_written(self, position: int) -> pa.Array:
        """With any spaces around the cells."""
        return self.column(position)

    @abstractmethod
    def rewritten(self, changes: Changes, keep: np.ndarray | None) -> Any:
        """The rows that `keep` marks, or all, with changed cells and the rest as it was."""


class Table(ABC):
    header: Sequence[str]
    decimal: str | None = None  # None if neither the user nor the table has told
    separator: int = ord(",")
    codec: str = "utf-8"
    date_format: str | None = None
    # With `each_row_alone`: how many of the chunks' rows have a cell past the last named column.
    # Counting a row that the chunks leave out would double its effect on a private fit's counts.
    overlong_rows: int = 0

    @abstractmethod
    def chunks(self) -> Generator[Chunk, None, None]:
        """Can be called again. Only the first chunk starts at row 0.

        A file that stores types gives a chunk even if it has no rows, to show them.
        """


class TableFile(Table):
    @abstractmethod
    def sink(self, path: Path) -> Sink:
        """Writes a file like this one."""

    def rejects_sink(self, path: Path) -> Sink:
        """Writes a file that holds nothing of the rows that it is not given."""
        return self.sink(path)


def warn_of_total_row(first_cell: str, row: int) -> None:
    """Pass the last row. A spreadsheet's totals cannot be told from data for certain."""
    if fold(first_cell).rstrip(":") in ("total", "totals", "grand total", "sum"):
        message = f"the last row, {row}, looks like a row of totals, but is read as data"
        warnings.warn(message, CdgmcWarning, stacklevel=2)

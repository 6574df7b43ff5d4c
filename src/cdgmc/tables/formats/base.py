"""What every kind of table offers."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cdgmc.errors import CdgmcWarning
from cdgmc.tables.columns.inference import fold

Changes = Mapping[int, tuple[np.ndarray, pa.Array]]  # by column: ascending rows and their new cells
Sink = AbstractContextManager[Callable[[Any], object]]  # takes what `Chunk.rewritten` returns
OpenSink = Callable[[], Sink]

HEADER_SEARCH_ROWS = 100


class Options(NamedTuple):
    """What a table may leave ambiguous."""

    decimal: str | None = None
    date_format: str | None = None
    sheet: str | None = None
    encoding: str | None = None  # of a CSV file
    # For a private fit: no data row may decide the header, raise an error, or cause a warning.
    each_row_alone: bool = False


class Chunk(ABC):
    """Consecutive data rows."""

    first_row: int
    rows: int

    @abstractmethod
    def column(self, position: int) -> pa.Array: ...

    @abstractmethod
    def rewritten(self, changes: Changes, keep: np.ndarray | None) -> Any:
        """The rows that `keep` marks, or all, with changed cells and the rest as it was."""


class Table(ABC):
    header: Sequence[str]
    decimal: str = "."
    codec: str = "utf-8"
    date_format: str | None = None
    # With `each_row_alone`: how many of the chunks' rows have a cell past the last named column.
    # Counting a row that the chunks leave out would double its effect on a private fit's counts.
    overlong_rows: int = 0

    @abstractmethod
    def chunks(self) -> Generator[Chunk, None, None]:
        """Can be called again. Only the first chunk starts at row 0."""


class TableFile(Table):
    @abstractmethod
    def sink(self, path: Path) -> Sink:
        """Writes a file like this one."""

    def rejects_sink(self, path: Path) -> Sink:
        """Writes a file that holds nothing of the rows that it is not given."""
        return self.sink(path)


def names_in(row: Iterable[str], wanted: Collection[str]) -> int:
    return len(set(map(fold, row)).intersection(map(fold, wanted)))


def header_among(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> int:
    """The first row with the most wanted names. Titles above it fill only a few cells."""
    filled = [sum(map(bool, row)) for row in rows]
    most = max(filled, default=0)
    scores = [
        (names_in(row, wanted), 2 * count > most) for row, count in zip(rows, filled, strict=True)
    ]
    return scores.index(max(scores)) if scores else 0


def warn_of_total_row(first_cell: str, row: int) -> None:
    """Pass the last row. A spreadsheet's totals cannot be told from data for certain."""
    if fold(first_cell).rstrip(":") in ("total", "totals", "grand total", "sum"):
        message = f"the last row, {row}, looks like a row of totals, but is read as data"
        warnings.warn(message, CdgmcWarning, stacklevel=2)

"""A sheet of an Excel workbook as a table."""

from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from openpyxl.utils import get_column_letter

from cdgmc.errors import DataError
from cdgmc.grammar.source import with_suggestion
from cdgmc.tables.formats.base import Changes, Chunk, TableFile, warn_of_total_row
from cdgmc.tables.formats.objects import as_text, like
from cdgmc.tables.formats.xlsx.cells import Flaw, Row, Spreadsheet, open_spreadsheet
from cdgmc.tables.formats.xlsx.editing import Edits, write_edited
from cdgmc.tables.formats.xlsx.excerpt import write_excerpt
from cdgmc.tables.header import HEADER_SEARCH_ROWS, header_among, names_in
from cdgmc.tables.options import Options

_UNCALCULATED = (
    "is a formula that was never calculated; open the workbook in a spreadsheet program, "
    "recalculate it (in LibreOffice with Ctrl+Shift+F9) and save it"
)
_COMPLAINTS = {
    Flaw.NO_RESULT: _UNCALCULATED,
    Flaw.PLACEHOLDER: _UNCALCULATED,
    Flaw.UNREADABLE: "does not hold the kind of value that it claims to; type it in again",
}


class Workbook(TableFile, Chunk):
    """The format cannot be streamed, so the sheet is one chunk."""

    def __init__(self, path: Path, wanted: Collection[str], options: Options) -> None:
        self.path, self.first_row = path, 0
        self.decimal, self.date_format = options.decimal, options.date_format
        with open_spreadsheet(path, options.each_row_alone) as book:
            self._title, self._header_row = _choose_sheet(book, wanted, options)
            rows = book.rows(book.sheets[self._title])
            below = [row for row in rows if row.number > self._header_row.number]
        names, widths = _names(self._header_row), [_width(row.values) for row in below]
        unnamed = 0 if options.each_row_alone else max([1, *widths]) - len(names)
        self.header = [*names, *[""] * unnamed]
        self._rows = [row for row in below if _width(row.values[: len(self.header)])]
        self.rows = len(self._rows)
        self.overlong_rows = sum(_width(row.values) > len(names) for row in self._rows)
        self._ruled = {
            position for position, name in enumerate(self.header) if names_in([name], wanted)
        }
        self._complaints = {} if options.each_row_alone else _complaints([self._header_row, *below])
        if self.rows and not options.each_row_alone:
            warn_of_total_row(str(self._rows[-1].values[0]), self.rows)

    def chunks(self) -> Generator[Chunk, None, None]:
        yield self

    def column(self, position: int) -> pa.Array:
        if position in self._complaints:
            raise DataError(self._complaints[position])
        cells = (row.values[position] if position < len(row.values) else None for row in self._rows)
        return as_text((None if cell == "" else cell for cell in cells), self.decimal)

    def rewritten(self, changes: Changes, keep: np.ndarray | None) -> Edits:
        edits: dict[int, dict[str, Any]] = {}
        for position, (rows, cells) in changes.items():
            for index, text in zip(rows.tolist(), cells.to_pylist(), strict=True):
                row = self._rows[index]
                self._refuse_formulas(row)
                value = like(row.values[position], text)
                edits.setdefault(row.number, {})[get_column_letter(position + 1)] = value
        dropped = [] if keep is None else np.flatnonzero(~keep).tolist()
        return Edits(edits, {self._rows[index].number for index in dropped})

    def _refuse_formulas(self, row: Row) -> None:
        if formulas := row.formulas & self._ruled:
            position = min(formulas)
            raise DataError(
                f"{_cell_name(row, position)} of the ruled column {self.header[position]!r} is a "
                "formula in a row that needs repair; paste the column as values"
            )

    @contextmanager
    def sink(self, path: Path) -> Iterator[Any]:
        pieces: list[Edits] = []
        yield pieces.append
        with open_spreadsheet(self.path) as book:
            write_edited(book, book.sheets[self._title], pieces[0], self._ruled, path)

    @contextmanager
    def rejects_sink(self, path: Path) -> Iterator[Any]:
        """A copy of the workbook would carry the other rows along in its strings and caches."""
        pieces: list[Edits] = []
        yield pieces.append
        rows = [
            self._without_placeholders(row)
            for row in self._rows
            if row.number not in pieces[0].emptied
        ]
        with open_spreadsheet(self.path) as book:
            write_excerpt(book, self._title, [self._header_row, *rows], path)

    def _without_placeholders(self, row: Row) -> Row:
        unknown = {n for n, flaw in row.flaws.items() if flaw is Flaw.PLACEHOLDER}
        unknown &= self._complaints.keys()
        return row._replace(values=[None if n in unknown else v for n, v in enumerate(row.values)])


def _complaints(rows: Sequence[Row]) -> dict[int, str]:
    """Why some columns cannot be read, by position."""
    # A 0 is a true result if the writer supplied other results in that column.
    calculated = {position for row in rows for position in row.formulas - row.flaws.keys()}
    found: dict[int, str] = {}
    for row in rows:
        for position, flaw in row.flaws.items():
            is_result = flaw is Flaw.PLACEHOLDER and position in calculated
            if position not in found and flaw in _COMPLAINTS and not is_result:
                found[position] = f"{_cell_name(row, position)} {_COMPLAINTS[flaw]}"
    return found


def _cell_name(row: Row, position: int) -> str:
    return f"cell {get_column_letter(position + 1)}{row.number}"


def _width(values: Sequence[Any]) -> int:
    """Up to the last filled cell."""
    return next((n for n in range(len(values), 0, -1) if values[n - 1] not in (None, "")), 0)


def _names(row: Row) -> list[str]:
    return ["" if value is None else str(value) for value in row.values[: _width(row.values)]]


class _Header(NamedTuple):
    sheet: str
    row: Row


def _choose_sheet(book: Spreadsheet, wanted: Collection[str], options: Options) -> _Header:
    """The sheet that has the wanted columns."""
    name, titles = options.sheet, list(book.sheets)
    if name is not None and name not in titles:
        raise DataError(with_suggestion(f"the workbook has no sheet {name!r}", name, titles))
    if not titles:
        raise DataError("the workbook has no sheet with cells")
    found = []
    for title in titles if name is None else [name]:
        filled = (row for row in book.rows(book.sheets[title]) if _width(row.values))
        head = list(islice(filled, 1 if options.each_row_alone else HEADER_SEARCH_ROWS))
        if head:
            found.append(_Header(title, head[header_among(list(map(_names, head)), wanted)]))
    if not found:
        return _Header(name or titles[0], Row(0, [], [], set(), {}))
    scores = [names_in(_names(header.row), wanted) for header in found]
    best = [header for header, score in zip(found, scores, strict=True) if score == max(scores)]
    listed = ", ".join(repr(header.sheet) for header in best)
    if len(best) > 1 and max(scores):
        raise DataError(f"the sheets {listed} all have the ruled columns; choose one with --sheet")
    if len(best) > 1 and not wanted:
        raise DataError(f"the workbook has the sheets {listed}; choose one with --sheet")
    return best[0]

"""Excel workbooks. openpyxl reads them, but saving with it would round floats to 16 digits and
drop charts and formula results, so the changed cells are replaced in the sheet's own XML."""

import re
import shutil
import warnings
import zipfile
from bisect import bisect_left
from collections.abc import Collection, Generator, Iterator
from contextlib import closing, contextmanager
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import numpy as np
import openpyxl
import pyarrow as pa
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import to_excel

from cdgmc.errors import DataError
from cdgmc.grammar.source import with_suggestion
from cdgmc.runtime.tables.base import (
    HEADER_SEARCH_ROWS,
    Changes,
    Chunk,
    Options,
    TableFile,
    header_among,
    names_in,
    warn_of_total_row,
)
from cdgmc.runtime.tables.objects import as_text, like

MAX_UNPACKED_BYTES = 2**30

_ROW = re.compile(r'<(?:\w+:)?row\b[^>]*?\br="(\d+)"[^>]*?(?:/>|>.*?</(?:\w+:)?row>)', re.S)
_CELL = re.compile(r'<(\w+:|)c\b([^>]*?\br="([A-Z]+)\d+"[^>]*?)(?:/>|>(.*?)</\1c>)', re.S)
_FORMULA = re.compile(r"<(\w+:)?f[ >/]")

Edits = tuple[dict[int, dict[str, Any]], list[int]]  # new cells by row and letter; dropped rows


class Workbook(TableFile, Chunk):
    """The format cannot be streamed, so the sheet is one chunk."""

    def __init__(self, path: Path, wanted: Collection[str], options: Options) -> None:
        self.path, self.first_row = path, 0
        self.decimal, self.date_format = options.decimal or ".", options.date_format
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise DataError(
                    f"{path} unpacks to more than the limit of 1 GB; use CSV or Parquet"
                )
        with (
            warnings.catch_warnings(action="ignore"),  # of features that openpyxl would not save
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            sheet, at, self.header = _choose_sheet(book, wanted, options.sheet)
            self._epoch, self._member = book.epoch, sheet._worksheet_path
            numbered = enumerate(sheet.iter_rows(min_row=at + 2, values_only=True), at + 2)
            self._cells = {n: row for n, row in numbered if any(c not in (None, "") for c in row)}
        filled = (at for row in self._cells.values() for at, c in enumerate(row) if c is not None)
        self.header = [*self.header, *[""] * (max(filled, default=0) + 1 - len(self.header))]
        self._numbers = list(self._cells)
        self.rows = len(self._numbers)
        self._letters = {
            get_column_letter(at + 1): name
            for at, name in enumerate(self.header)
            if names_in([name], wanted) or not wanted
        }
        self._refuse_uncalculated()
        if self.rows:
            warn_of_total_row(str(self._cells[self._numbers[-1]][0]), self.rows)

    def _refuse_uncalculated(self) -> None:
        """A formula without a stored result would be read as a missing cell."""
        with zipfile.ZipFile(self.path) as archive:
            xml = archive.read(self._member).decode()
        for row in _ROW.finditer(xml) if _FORMULA.search(xml) else ():
            for cell in _CELL.finditer(row[0]):
                _, attributes, letter, content = cell.groups("")
                has_result = re.search(r"v>[^<]", content) or 't="str"' in attributes
                if letter in self._letters and _FORMULA.search(content) and not has_result:
                    raise DataError(
                        f"cell {letter}{row[1]} is a formula with no stored result; open the "
                        "workbook in a spreadsheet program and save it"
                    )

    def chunks(self) -> Generator[Chunk, None, None]:
        yield self

    def objects(self, position: int) -> list[Any]:
        return [row[position] if position < len(row) else None for row in self._cells.values()]

    def column(self, position: int) -> pa.Array:
        return as_text(self.objects(position), self.decimal)

    def rewritten(self, changes: Changes, keep: np.ndarray | None) -> Edits:
        edits: dict[int, dict[str, Any]] = {}
        for position, (rows, cells) in changes.items():
            for row, text in zip(rows.tolist(), cells.to_pylist(), strict=True):
                number = self._numbers[row]
                value = like(self._cells[number][position], text)
                edits.setdefault(number, {})[get_column_letter(position + 1)] = value
        return edits, [] if keep is None else [self._numbers[row] for row in np.flatnonzero(~keep)]

    @contextmanager
    def sink(self, path: Path) -> Iterator[Any]:
        pieces: list[Edits] = []
        yield pieces.append
        with zipfile.ZipFile(self.path) as old, zipfile.ZipFile(path, "w") as new:
            for member in old.infolist():
                with old.open(member) as source, new.open(member, "w") as target:
                    if member.filename == self._member:
                        target.write(self._edit(source.read().decode(), *pieces[0]).encode())
                    else:
                        shutil.copyfileobj(source, target)

    def _edit(self, xml: str, edits: dict[int, dict[str, Any]], dropped: list[int]) -> str:
        # Closing the gaps would break the references in formulas, so there they stay empty.
        gaps = [] if _FORMULA.search(xml) else dropped
        left_to_drop = set(dropped)

        def edit_row(row: re.Match[str]) -> str:
            number = int(row[1])
            if number in left_to_drop:
                left_to_drop.remove(number)
                return ""
            text = row[0]
            if new := edits.get(number):
                text = _CELL.sub(lambda cell: self._edit_cell(cell, number, new), text)
            if shift := bisect_left(gaps, number):
                text = re.sub(rf'(<[^>]*\br="[A-Z]*){number}"', rf'\g<1>{number - shift}"', text)
            return text

        xml = _ROW.sub(edit_row, xml)
        if left_to_drop or any(edits.values()):
            raise DataError(f"{self.path} does not number its cells; save it again, or as CSV")
        return xml

    def _edit_cell(self, cell: re.Match[str], number: int, new: dict[str, Any]) -> str:
        prefix, attributes, letter, content = cell.groups("")
        if letter in self._letters and _FORMULA.search(content):
            raise DataError(
                f"cell {letter}{number} of the ruled column {self._letters[letter]!r} is a formula "
                "in a row that needs repair; paste the column as values"
            )
        if letter not in new:
            return cell[0]
        value = new.pop(letter)
        kind, text = "b" if isinstance(value, bool) else "n", ""
        if isinstance(value, str):
            kind = "inlineStr"
            text = f"<{prefix}is><{prefix}t>{escape(value)}</{prefix}t></{prefix}is>"
        elif isinstance(value, date) and 't="d"' in attributes:
            kind, value = "d", value.isoformat()
        else:
            value = repr(to_excel(value, self._epoch) if isinstance(value, date) else value + 0)
        attributes = re.sub(r'\st="\w+"', "", attributes)
        text = text or f"<{prefix}v>{value}</{prefix}v>"
        return f'<{prefix}c{attributes} t="{kind}">{text}</{prefix}c>'


def _choose_sheet(
    book: Any, wanted: Collection[str], name: str | None
) -> tuple[Any, int, list[str]]:
    """The sheet that has the wanted columns, with its header and the row of that."""
    if name is not None and name not in book.sheetnames:
        raise DataError(
            with_suggestion(f"the workbook has no sheet {name!r}", name, book.sheetnames)
        )
    found = []
    for sheet in book.worksheets if name is None else [book[name]]:
        sheet.reset_dimensions()  # some writers state them wrongly
        head = islice(sheet.iter_rows(values_only=True), HEADER_SEARCH_ROWS)
        rows = [["" if cell is None else str(cell) for cell in row] for row in head] or [[]]
        at = header_among(rows, wanted)
        found.append((names_in(rows[at], wanted), sheet, at, rows[at]))
    most = max(score for score, *_ in found)
    best = [each for each in found if each[0] == most]
    if most and len(best) > 1:
        titles = ", ".join(repr(each[1].title) for each in best)
        raise DataError(f"the sheets {titles} all have the ruled columns; choose one with --sheet")
    if not wanted and len(best := [each for each in best if any(each[3])] or best[:1]) > 1:
        titles = ", ".join(repr(each[1].title) for each in best)
        raise DataError(f"the workbook has the sheets {titles}; choose one with --sheet")
    return best[0][1:]

"""Read the cells of an xlsx file.

openpyxl's own reader stops at a style, a property or a single cell that it does not expect, knows
no Strict Open XML, and gives a formula or its result but not both. So only the parts that hold
cells are read here, by their tags' local names.
"""

import posixpath
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from io import BytesIO
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring, iterparse
from zipfile import BadZipFile, ZipFile

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils import column_index_from_string, range_boundaries
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel, from_ISO8601

from cdgmc.errors import CdgmcError, DataError

MAX_UNPACKED_BYTES = 2**30

_LAST_COLUMN, _LAST_ROW = 2**14, 2**20
_TRUE = ("1", "true")
# Controls, U+FFFE and U+FFFF, and references to surrogates: XML allows none of them.
_FORBIDDEN_CHARACTER = re.compile(
    rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]|\xed[\xa0-\xbf].|&#(x[0-9a-fA-F]+|[0-9]+);"
)


class Flaw(Enum):
    """Why a cell's value may not be data."""

    NO_RESULT = auto()  # a formula without one
    PLACEHOLDER = auto()  # a formula with the result 0, in a workbook that asks to be calculated
    ERROR = auto()  # such as #DIV/0!
    UNREADABLE = auto()


class Row(NamedTuple):
    number: int  # as the spreadsheet shows it
    values: list[Any]  # by position, with None for an empty cell
    styles: list[str | None]
    formulas: set[int]
    flaws: dict[int, Flaw]


class Relation(NamedTuple):
    kind: str  # such as worksheet or comments
    target: str  # a member of the archive, or an address outside it


class Spreadsheet:
    """With `each_row_alone`, a flawed cell is empty, and no cell bears on another."""

    def __init__(self, archive: ZipFile, each_row_alone: bool = False) -> None:
        self.archive, self._each_row_alone = archive, each_row_alone
        self._members = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
        self.book_part = self.related("", "officeDocument")[0]
        book, relations = self.tree(self.book_part), self.relations(self.book_part)
        sheets = {
            sheet.attrib["name"]: relations[identifier]
            for sheet in book.iterfind("{*}sheets/{*}sheet")
            if (identifier := relation_id(sheet))
        }
        self.sheets = {title: to.target for title, to in sheets.items() if to.kind == "worksheet"}
        is_1904 = _settings(book, "workbookPr").get("date1904") in _TRUE
        self.epoch = MAC_EPOCH if is_1904 else WINDOWS_EPOCH
        self._awaits_calculation = _awaits_calculation(_settings(book, "calcPr"))
        self._strings = [
            text_of(item)
            for part in self.related(self.book_part, "sharedStrings")
            for item in self._elements(part, "si")
        ]
        self.number_formats = self._number_formats()
        self._time_styles = {
            style: is_timedelta_format(code)
            for style, code in self.number_formats.items()
            if is_date_format(code)
        }

    def tree(self, part: str) -> Element:
        return fromstring(self.archive.read(part))

    def relations_part(self, part: str) -> str | None:
        folder, name = posixpath.split(part.replace("\\", "/"))
        return self._members.get(posixpath.join(folder, "_rels", f"{name}.rels").lower())

    def relations(self, part: str) -> dict[str, Relation]:
        found, listing = {}, self.relations_part(part)
        for relation in self.tree(listing) if listing else ():
            target = relation.attrib["Target"]
            if relation.get("TargetMode") != "External":
                folder = posixpath.dirname(part.replace("\\", "/"))
                name = posixpath.normpath(posixpath.join(folder, target)).lstrip("/")
                target = self._members.get(name.lower(), name)
            kind = relation.attrib["Type"].rpartition("/")[2]
            found[relation.attrib["Id"]] = Relation(kind, target)
        return found

    def related(self, part: str, kind: str) -> list[str]:
        targets = (to.target for to in self.relations(part).values() if to.kind == kind)
        return [target for target in targets if target in self._members.values()]

    def rows(self, part: str) -> Iterator[Row]:
        number = 0
        ranges: list[tuple[int, int, int, int]] = []  # that one formula fills
        for element in self._elements(part, "row"):
            number = int(float(element.get("r", number + 1)))
            row = self._row(element, number, ranges)
            if self._each_row_alone:
                for position in row.flaws:
                    row.values[position] = None
            else:
                ranges[:] = [bounds for bounds in ranges if bounds[3] >= number]
                for left, _, right, _ in ranges:
                    for position in range(left - 1, right):
                        self._mark_formula(row, position)
            yield row

    def _row(self, element: Element, number: int, ranges: list[tuple[int, int, int, int]]) -> Row:
        row, position = Row(number, [], [], set(), {}), -1
        namespace = element.tag.removesuffix("row")
        value_tag, formula_tag = f"{namespace}v", f"{namespace}f"
        for cell in element.findall(f"{namespace}c"):
            letters = cell.get("r", "").rstrip("0123456789")
            position = column_index_from_string(letters) - 1 if letters else position + 1
            _extend(row, position)
            kind, style = cell.get("t"), cell.get("s", "0")
            row.styles[position] = style
            if kind == "inlineStr":
                row.values[position] = "".join(map(text_of, cell.findall(f"{namespace}is")))
            elif kind in ("str", "e"):
                row.values[position] = cell.findtext(value_tag, "")
            elif text := cell.findtext(value_tag):
                try:
                    row.values[position] = self._value(text, kind, style)
                except (ValueError, IndexError, OverflowError):
                    row.values[position], row.flaws[position] = text, Flaw.UNREADABLE
            if kind == "e":
                row.flaws[position] = Flaw.ERROR
            if (formula := cell.find(formula_tag)) is not None:
                self._mark_formula(row, position)
                if formula.get("t") in ("array", "dataTable") and not self._each_row_alone:
                    ranges.append(bounds_of(formula.attrib["ref"]))
        return row

    def _mark_formula(self, row: Row, position: int) -> None:
        _extend(row, position)
        row.formulas.add(position)
        value = row.values[position]
        if value is None:
            row.flaws[position] = Flaw.NO_RESULT
        elif self._awaits_calculation and self._is_zero(value, row.styles[position]):
            row.flaws[position] = Flaw.PLACEHOLDER

    def _is_zero(self, value: Any, style: str | None) -> bool:
        return value is not False and bool(value == self._value("0", "n", style))

    def _value(self, text: str, kind: str | None, style: str | None) -> Any:
        if kind == "s":
            return self._strings[int(text)]
        if kind == "b":
            return text.lower() in _TRUE
        if kind == "d":
            return from_ISO8601(text)
        number = int(text) if text.lstrip("-").isdigit() else float(text)
        if style not in self._time_styles:
            return number
        try:
            return from_excel(number, self.epoch, self._time_styles[style])
        except (OverflowError, ValueError):
            return number  # no date, whatever its style says

    def _number_formats(self) -> dict[str | None, str]:
        formats: dict[str | None, str] = {}
        for styles in map(self.tree, self.related(self.book_part, "styles")):
            codes = {str(number): code for number, code in BUILTIN_FORMATS.items()} | {
                custom.get("numFmtId"): custom.get("formatCode", "General")
                for custom in styles.iterfind("{*}numFmts/{*}numFmt")
            }
            for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
                formats[str(number)] = codes.get(style.get("numFmtId"), "General")
        return formats

    def _elements(self, part: str, tag: str) -> Iterator[Element]:
        if self._each_row_alone:
            text = _FORBIDDEN_CHARACTER.sub(_allowed_character, self.archive.read(part))
            yield from elements(BytesIO(text), tag)
            return
        with self.archive.open(part) as stream:
            yield from elements(stream, tag)


@contextmanager
def open_spreadsheet(path: Path, each_row_alone: bool = False) -> Iterator[Spreadsheet]:
    """Damage that shows while the block reads the file becomes a `DataError`."""
    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise DataError(
                    f"{path} unpacks to more than the limit of 1 GB; use CSV or Parquet"
                )
            yield Spreadsheet(archive, each_row_alone)
    except CdgmcError:
        raise
    except (
        BadZipFile,
        EOFError,
        LookupError,  # a missing part or attribute
        ParseError,
        RuntimeError,  # zipfile's, for a password or an unknown compression
        ValueError,  # a row or column that has no proper number
        zlib.error,
    ) as error:
        raise DataError(
            f"{path} is not a readable xlsx workbook: it is damaged, has a password, or is of "
            "another format; save it again as xlsx"
        ) from error


def elements(stream: IO[bytes], tag: str) -> Iterator[Element]:
    """Each element with this local name, which is emptied once the next is asked for."""
    ending = f"}}{tag}"
    for _, element in iterparse(stream):
        if element.tag.endswith(ending):
            yield element
            element.clear()


def text_of(element: Element) -> str:
    """Plain or in runs, without phonetic guides."""
    namespace = element.tag[: element.tag.find("}") + 1]
    holders = [element, *element.findall(f"{namespace}r")]
    text = "".join(holder.findtext(f"{namespace}t", "") for holder in holders)
    return text.replace("_x005F_", "_")


def bounds_of(reference: str) -> tuple[int, int, int, int]:
    """The left, top, right and bottom of a cell or range, counted from 1."""
    left, top, right, bottom = range_boundaries(reference)
    return left or 1, top or 1, right or _LAST_COLUMN, bottom or _LAST_ROW


def relation_id(element: Element) -> str | None:
    return next((value for key, value in element.items() if key.endswith("}id")), None)


def _settings(book: Element, tag: str) -> dict[str, str]:
    return next((element.attrib for element in book.iterfind(f"{{*}}{tag}")), {})


def _awaits_calculation(settings: dict[str, str]) -> bool:
    # In manual mode XlsxWriter leaves the flag out, and only its fixed calcId gives it away.
    is_manual = (settings.get("calcId"), settings.get("calcOnSave")) == ("124519", "0")
    return is_manual or settings.get("fullCalcOnLoad") in _TRUE


def _extend(row: Row, position: int) -> None:
    blanks = [None] * (position + 1 - len(row.values))
    row.values.extend(blanks)
    row.styles.extend(blanks)


def _allowed_character(found: re.Match[bytes]) -> bytes:
    reference = found[1] or b"0"
    code = int(reference[1:], 16) if reference.startswith(b"x") else int(reference)
    is_allowed = code in (9, 10, 13) or 32 <= code < 0xD800 or 0xE000 <= code < 0xFFFE
    return found[0] if is_allowed or 0x10000 <= code < 0x110000 else "\ufffd".encode()

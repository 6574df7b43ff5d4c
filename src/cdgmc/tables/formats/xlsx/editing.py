"""Write a copy of a workbook with some cells replaced and some rows emptied.

Saving with openpyxl would round floats to 16 digits and drop charts and formula results, so the
XML is edited as text. No row ever moves, so whatever points at a row still points at that row.
"""

import re
import shutil
from collections.abc import Callable, Collection, Mapping
from copy import copy
from datetime import date, datetime, time, timedelta
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from xml.sax.saxutils import escape, unescape
from zipfile import ZipFile

from openpyxl.formula.tokenizer import TokenizerError
from openpyxl.formula.translate import Translator, TranslatorError
from openpyxl.utils import column_index_from_string, get_column_letter
from openpyxl.utils.datetime import to_excel

from cdgmc.errors import DataError
from cdgmc.tables.formats.xlsx.cells import Spreadsheet, bounds_of, elements

# The groups of _ROW: the start of its tag, the namespace prefix, the number, the content.
# Of _CELL: the prefix, the attributes, the column letter, the content. _FORMULA has no letter.
_ROW = re.compile(r'(<(\w+:|)row\b[^>]*?\br="(\d+)"[^>]*?)(?:/>|>(.*?)</\2row>)', re.S)
_CELL = re.compile(r'<(\w+:|)c\b([^>]*?\br="([A-Z]+)\d+"[^>]*?)(?:/>|>(.*?)</\1c>)', re.S)
_FORMULA = re.compile(r"<(\w+:|)f\b([^>]*?)(?:/>|>(.*?)</\1f>)", re.S)


class Edits(NamedTuple):
    cells: dict[int, dict[str, Any]]  # new values, by row number and column letter
    emptied: set[int]  # row numbers


def write_edited(
    book: Spreadsheet, sheet: str, edits: Edits, ruled: Collection[int], path: Path
) -> None:
    """`sheet` is its part of the archive, and `ruled` holds the positions of the ruled columns."""
    parts = _Parts(book)
    parts[sheet] = _with_new_cells(parts[sheet], edits.cells, book.epoch)
    if edits.emptied:
        parts[sheet] = _hand_down_merged_cells(parts[sheet], edits.emptied, ruled)
        parts[sheet] = _with_empty_rows(parts[sheet], edits.emptied)
        _remove_links(parts, sheet, edits.emptied)
        _remove_comments(parts, sheet, edits.emptied)
        _blank_unused_strings(parts)
        _remove_calculation_chain(parts)
    with ZipFile(path, "w") as new:
        for member in book.archive.infolist():
            if member.filename in parts.removed:
                continue
            with parts.open(member.filename) as source, new.open(copy(member), "w") as target:
                shutil.copyfileobj(source, target)


class _Parts(dict[str, str]):
    """The text of the parts that are being edited."""

    def __init__(self, book: Spreadsheet) -> None:
        self.book = book
        self.removed: set[str] = set()

    def __missing__(self, name: str) -> str:
        return self.book.archive.read(name).decode(errors="surrogateescape")

    def open(self, name: str) -> Any:
        if name in self:
            return BytesIO(self[name].encode(errors="surrogateescape"))
        return self.book.archive.open(name)

    def remove_elements(self, name: str, tag: str, is_unwanted: Callable[[str], object]) -> None:
        self[name] = _element(tag).sub(lambda e: "" if is_unwanted(e[0]) else e[0], self[name])


def _element(tag: str) -> re.Pattern[str]:
    return re.compile(rf"<(\w+:|){tag}(?=[\s/>])[^>]*?(?:/>|>.*?</\1{tag}>)", re.S)


def _attribute(xml: str, name: str) -> str:
    found = re.match(rf"""[^>]*?\s(?:\w+:)?{name}=(["'])(.*?)\1""", xml)
    return found[2] if found else ""


def _rows_of(xml: str) -> range:
    """The rows of the cell or range that an element refers to."""
    _, top, _, bottom = bounds_of(_attribute(xml, "ref"))
    return range(top, bottom + 1)


def _lies_in(xml: str, rows: Collection[int]) -> bool:
    return all(row in rows for row in _rows_of(xml))


def _edit_rows(xml: str, numbers: Collection[int], edit: Callable[[int, str], str]) -> str:
    """Replace the content of these rows."""
    left = set(numbers)

    def edit_row(row: re.Match[str]) -> str:
        opening, prefix, number, content = row.groups("")
        if int(number) not in left:
            return row[0]
        left.remove(int(number))
        return f"{opening}>{edit(int(number), content)}</{prefix}row>"

    xml = _ROW.sub(edit_row, xml) if left else xml
    if left:
        raise _unnumbered()
    return xml


def _unnumbered() -> DataError:
    return DataError("the workbook does not number its cells; save it again, or as CSV")


def _with_new_cells(xml: str, cells: Mapping[int, Mapping[str, Any]], epoch: datetime) -> str:
    def edit(number: int, content: str) -> str:
        new = dict(cells[number])
        content = _CELL.sub(
            lambda cell: _cell(cell, new.pop(cell[3]), epoch) if cell[3] in new else cell[0],
            content,
        )
        if new:
            raise _unnumbered()
        return content

    return _edit_rows(xml, cells, edit)


def _cell(old: re.Match[str], value: Any, epoch: datetime) -> str:
    prefix, attributes = old[1], old[2]
    if isinstance(value, str):
        text = f"<{prefix}is><{prefix}t>{escape(value)}</{prefix}t></{prefix}is>"
        return _retyped(old, "inlineStr", text)
    kind = "b" if isinstance(value, bool) else "n"
    if isinstance(value, date | time) and 't="d"' in attributes:
        kind, text = "d", value.isoformat()
    elif isinstance(value, date | time | timedelta):
        text = repr(to_excel(value, epoch))
    else:
        text = repr(value + 0)  # a boolean as 0 or 1, and -0.0 as 0.0
    return _retyped(old, kind, f"<{prefix}v>{text}</{prefix}v>")


def _retyped(old: re.Match[str], kind: str, content: str) -> str:
    attributes = re.sub(r'\st="\w+"', "", old[2])
    return f'<{old[1]}c{attributes} t="{kind}">{content}</{old[1]}c>'


def _hand_down_merged_cells(xml: str, emptied: set[int], ruled: Collection[int]) -> str:
    """A heading merged over several rows is stored in the first, but belongs to the others too."""
    moves: dict[int, dict[str, int]] = {}  # by new row and column letter: the old row
    if "mergeCell" not in xml:
        return xml
    contents = {int(row[3]): row[4] or "" for row in _ROW.finditer(xml)}

    def shrink(merge: re.Match[str]) -> str:
        reference = _attribute(merge[0], "ref")
        left, top, right, bottom = bounds_of(reference)
        if top not in emptied or left - 1 in ruled:
            return merge[0]
        heir = next(
            (row for row in _rows_of(merge[0]) if row not in emptied and row in contents), None
        )
        if heir is None:
            return merge[0]
        letter = get_column_letter(left)
        moves.setdefault(heir, {})[letter] = top
        return merge[0].replace(reference, f"{letter}{heir}:{get_column_letter(right)}{bottom}")

    def receive(number: int, content: str) -> str:
        cells = {cell[3]: cell[0] for cell in _CELL.finditer(content)}
        for letter, top in moves[number].items():
            for cell in _CELL.finditer(contents[top]):
                if cell[3] == letter:
                    moved = cell[0].replace(f'r="{letter}{top}"', f'r="{letter}{number}"', 1)
                    cells[letter] = _FORMULA.sub("", moved)
        return "".join(cells[letter] for letter in sorted(cells, key=column_index_from_string))

    xml = _element("mergeCell").sub(shrink, xml)
    return _edit_rows(xml, moves, receive)


def _with_empty_rows(xml: str, emptied: set[int]) -> str:
    """Other rows may rely on a formula that only an emptied row spells out."""
    orphaned: dict[str, tuple[str, str]] = {}  # shared formulas by number: the text and its cell

    def empty(number: int, content: str) -> str:
        kept = ""
        for cell in _CELL.finditer(content):
            formula = _FORMULA.search(cell[4] or "")
            if not formula or not _attribute(formula[0], "ref"):
                continue
            if _attribute(formula[0], "t") == "shared":
                orphaned[_attribute(formula[0], "si")] = formula[3], f"{cell[3]}{number}"
            elif not _lies_in(formula[0], emptied):  # an array, which cannot start elsewhere
                kept += _retyped(cell, "str", f"{formula[0]}<{cell[1]}v></{cell[1]}v>")
        return kept

    def spell_out(cell: re.Match[str]) -> str:
        formula = _FORMULA.search(cell[4] or "")
        if not formula:
            return cell[0]
        shared = _attribute(formula[0], "si")
        if shared not in orphaned:
            return cell[0]
        text = _translated(*orphaned[shared], _attribute(cell[0], "r"))
        return cell[0].replace(formula[0], f"<{cell[1]}f>{text}</{cell[1]}f>")

    xml = _edit_rows(xml, emptied, empty)
    return _CELL.sub(spell_out, xml) if orphaned else xml


def _translated(formula: str, origin: str, cell: str) -> str:
    plain = unescape(formula, {"&quot;": '"', "&apos;": "'"})
    try:
        return escape(Translator(f"={plain}", origin).translate_formula(cell)[1:])
    except (TokenizerError, TranslatorError):
        raise DataError(
            f"cell {cell} shares the formula of {origin}, in a rejected row, and cdgmc cannot "
            "rewrite it; paste the column as values"
        ) from None


def _remove_links(parts: _Parts, sheet: str, emptied: set[int]) -> None:
    def relations() -> set[str]:
        return {_attribute(link[0], "id") for link in _element("hyperlink").finditer(parts[sheet])}

    before = relations()
    parts.remove_elements(sheet, "hyperlink", lambda link: _lies_in(link, emptied))
    parts.remove_elements(sheet, "hyperlinks", lambda links: "ref=" not in links)
    if (unused := before - relations()) and (listing := parts.book.relations_part(sheet)):
        parts.remove_elements(listing, "Relationship", lambda to: _attribute(to, "Id") in unused)


def _remove_comments(parts: _Parts, sheet: str, emptied: set[int]) -> None:
    def is_emptied_note(shape: str) -> bool:
        row = re.search(r"<\w+:Row>\s*(\d+)", shape)  # counted from 0
        return 'ObjectType="Note"' in shape and row is not None and int(row[1]) + 1 in emptied

    for kind, tag in (("comments", "comment"), ("threadedComment", "threadedComment")):
        for name in parts.book.related(sheet, kind):
            parts.remove_elements(name, tag, lambda comment: _lies_in(comment, emptied))
    for name in parts.book.related(sheet, "vmlDrawing"):
        parts.remove_elements(name, "shape", is_emptied_note)


def _blank_unused_strings(parts: _Parts) -> None:
    """Blank, and not removed, because cells refer to the others by their place."""
    book = parts.book
    for name in book.related(book.book_part, "sharedStrings"):
        used = set()
        for sheet in book.sheets.values():
            with parts.open(sheet) as stream:
                cells = elements(stream, "c")
                used |= {
                    cell.findtext("{*}v", "").strip() for cell in cells if cell.get("t") == "s"
                }
        parts[name] = _with_strings(parts[name], used)


def _with_strings(xml: str, used: Collection[str]) -> str:
    places = map(str, count())
    return _element("si").sub(
        lambda item: item[0] if next(places) in used else "<{0}si><{0}t/></{0}si>".format(item[1]),
        xml,
    )


def _remove_calculation_chain(parts: _Parts) -> None:
    """Excel calls a workbook damaged if this lists a formula that is gone, and rebuilds it."""
    book = parts.book
    parts.removed.update(book.related(book.book_part, "calcChain"))
    if parts.removed and (listing := book.relations_part(book.book_part)):
        parts.remove_elements(listing, "Relationship", lambda to: "/calcChain" in to)
        parts.remove_elements("[Content_Types].xml", "Override", lambda to: ".calcChain+" in to)

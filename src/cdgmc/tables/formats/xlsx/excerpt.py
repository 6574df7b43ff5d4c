"""Write some rows of a sheet as a new workbook, which holds nothing of the others."""

from collections.abc import Iterator, Sequence
from datetime import date, time, timedelta
from pathlib import Path

import openpyxl
from openpyxl.comments import Comment
from openpyxl.styles.numbers import is_date_format
from openpyxl.utils.datetime import to_excel
from openpyxl.worksheet.hyperlink import Hyperlink

from cdgmc.tables.formats.xlsx.cells import (
    Flaw,
    Row,
    Spreadsheet,
    bounds_of,
    elements,
    relation_id,
    text_of,
)
from cdgmc.tables.writing import fill_cell


def write_excerpt(book: Spreadsheet, title: str, rows: Sequence[Row], path: Path) -> None:
    """Their values, number formats, comments and links. A formula gives its stored result."""
    excerpt = openpyxl.Workbook()
    sheet, part = excerpt.active, book.sheets[title]
    sheet.title, excerpt.epoch = title, book.epoch
    places = {row.number: place for place, row in enumerate(rows, 1)}
    for column, number, comment in _comments(book, part):
        if number in places:
            sheet.cell(places[number], column).comment = comment
    for column, number, target, location in _links(book, part):
        if number in places:
            link = Hyperlink("", location=location, target=target)
            sheet.cell(places[number], column).hyperlink = link
    for place, row in enumerate(rows, 1):
        for position, value in enumerate(row.values):
            cell = sheet.cell(place, position + 1)
            code = book.number_formats.get(row.styles[position], "General")
            if isinstance(value, date | time | timedelta) and is_date_format(code):
                value = to_excel(value, book.epoch)
            cell.number_format = code
            fill_cell(cell, value)
            if row.flaws.get(position) is Flaw.ERROR:
                cell.data_type = "e"
    excerpt.save(path)


def _comments(book: Spreadsheet, part: str) -> Iterator[tuple[int, int, Comment]]:
    for tree in map(book.tree, book.related(part, "comments")):
        authors = {str(n): name.text for n, name in enumerate(tree.iterfind(".//{*}author"))}
        for comment in tree.iterfind("{*}commentList/{*}comment"):
            column, number, _, _ = bounds_of(comment.attrib["ref"])
            text = "".join(map(text_of, comment.iterfind("{*}text")))
            yield column, number, Comment(text, authors.get(comment.get("authorId", "")) or "")


def _links(book: Spreadsheet, part: str) -> Iterator[tuple[int, int, str | None, str | None]]:
    targets = {identifier: to.target for identifier, to in book.relations(part).items()}
    with book.archive.open(part) as stream:
        for link in elements(stream, "hyperlink"):
            column, number, _, _ = bounds_of(link.attrib["ref"])
            yield column, number, targets.get(relation_id(link) or ""), link.get("location")

"""Write Arrow batches as a new table file."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cdgmc.errors import DataError
from cdgmc.extras import needs_extra
from cdgmc.tables.columns.base import is_text
from cdgmc.tables.columns.durations import Spelling
from cdgmc.tables.formats.csv.encodings import from_utf8
from cdgmc.tables.formats.csv.file import compression_of

TEXT_KINDS = ("csv", "tsv")  # every other kind of file stores types
_EXCEL_ROWS, _EXCEL_CHARACTERS, _EXCEL_DIGITS = 1_048_575, 32_767, 15


def write_table(
    path: Path,
    kind: str,
    names: Sequence[str],
    batches: Iterable[Sequence[pa.Array]],
    separator: str = ",",
    codec: str = "utf-8",
) -> None:
    """`kind` is csv, tsv, parquet or xlsx. Each batch has an array for each name."""
    records = (pa.record_batch(list(batch), list(names)) for batch in batches)
    if kind in (*TEXT_KINDS, "xlsx"):
        records = (_refuse_unfit(record, kind) for record in records)
    if kind == "xlsx":
        with needs_extra("xlsx"):
            _write_workbook(path, names, records)
        return
    with pa.output_stream(path, compression=compression_of(path)) as stream:
        if kind == "parquet":
            first = next(records, pa.record_batch([pa.array([], pa.string())] * len(names), names))
            with pq.ParquetWriter(stream, first.schema) as writer:
                for record in chain([first], records):
                    writer.write_batch(record)
            return
        separator = "\t" if kind == "tsv" else separator
        header, write = [pa.array([name]) for name in names], from_utf8(stream.write, codec)
        for columns in chain([header], (record.columns for record in records)):
            write(_lines(columns, separator))


def _refuse_unfit(record: pa.RecordBatch, kind: str) -> pa.RecordBatch:
    for name, column in zip(record.schema.names, record.columns, strict=True):
        if pa.types.is_nested(column.type) or "binary" in str(column.type):
            raise DataError(f"column {name!r} holds {column.type}, which {kind} cannot store")
        if kind == "xlsx" and is_text(column):
            controls = pc.match_substring_regex(column, r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
            if pc.or_(controls, pc.greater(pc.utf8_length(column), _EXCEL_CHARACTERS)).true_count:
                raise DataError(
                    f"column {name!r} has a cell with a control character or more than "
                    f"{_EXCEL_CHARACTERS:,} characters, which xlsx cannot store"
                )
    return record


def _lines(columns: Sequence[pa.Array], separator: str) -> pa.Buffer:
    """Arrow's CSV writer quotes every text cell, which would turn spelled numbers into text."""

    def cells(column: pa.Array) -> pa.Array:
        text = _spelled(column).fill_null("")
        pattern = f'["\r\n{separator}]' + ("|^$" if len(columns) == 1 else "")
        if not is_text(column) and len(columns) > 1:
            return text
        wrap = pc.match_substring_regex(text, pattern)
        if not wrap.true_count:
            return text
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        return pc.if_else(wrap, quoted, text)

    rows = pc.binary_join_element_wise(*map(cells, columns), separator)
    whole = pa.ListArray.from_arrays([0, len(rows)], pc.binary_join_element_wise(rows, "\n", ""))
    return pc.binary_join(whole, "")[0].as_buffer()


def _spelled(column: pa.Array) -> pa.Array:
    if pa.types.is_duration(column.type):
        return Spelling().spell_all(column)
    text = column.cast(pa.string())
    if pa.types.is_time(column.type):
        return pc.replace_substring_regex(text, r"\.0+$", "")
    if not pa.types.is_decimal(column.type):
        return text
    # Arrow spells a small decimal, and zero, with an exponent: 0E-8.
    has_exponent = pc.match_substring(text, "E").fill_null(False)
    odd = text.filter(has_exponent).dictionary_encode()
    plain = [format(Decimal(number), "f") for number in odd.dictionary.to_pylist()]
    return pc.replace_with_mask(text, has_exponent, pa.array(plain, pa.string()).take(odd.indices))


def _write_workbook(path: Path, names: Sequence[str], records: Iterable[pa.RecordBatch]) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils.exceptions import IllegalCharacterError

    batches = []
    for record in records:
        batches.append(record)
        if sum(map(len, batches)) > _EXCEL_ROWS:
            raise DataError(f"a sheet holds at most {_EXCEL_ROWS:,} rows; write CSV or Parquet")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        return value if _fits_excel(value) else fill_cell(WriteOnlyCell(sheet), value)

    try:
        for row in (names, *(row for batch in batches for row in _rows(batch))):
            sheet.append(list(map(cell, row)))
    except IllegalCharacterError:
        raise DataError(
            "a column name holds a control character, which xlsx cannot store"
        ) from None
    book.save(path)


def fill_cell(cell: Any, value: Any) -> Any:
    """Give an openpyxl cell this value, as text only if a spreadsheet would change it."""
    if _fits_excel(value):
        cell.value = value
    elif value == value:
        is_number = isinstance(value, float) and np.isfinite(value)
        if isinstance(value, Decimal):
            is_number = Decimal(f"{float(value):.{_EXCEL_DIGITS}g}") == value
            value = format(value, "f")
        # openpyxl would round a number to 16 digits, and make a formula of text after `=`.
        cell.value = str(value)
        cell.data_type = "n" if is_number else "s"
    return cell


def _fits_excel(value: Any) -> bool:
    if isinstance(value, datetime):
        is_finer = value.microsecond % 1000 or getattr(value, "nanosecond", 0)
        return value.year > 1900 and not (value.tzinfo or is_finer)
    if isinstance(value, time | timedelta):
        return True
    if isinstance(value, date):
        return value.year > 1900
    return value is None or (isinstance(value, int) and abs(value) < 10**_EXCEL_DIGITS)


def _rows(batch: pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
    # A float32 stands for its shortest spelling, which its float64 would not keep.
    wide = (
        column.cast(pa.string()).cast(pa.float64()) if column.type == pa.float32() else column
        for column in batch.columns
    )
    return zip(*(column.to_pylist() for column in wide), strict=True)

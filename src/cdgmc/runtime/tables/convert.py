"""Write a table file in another format."""

from collections.abc import Iterator, Mapping
from datetime import date, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from cdgmc.compiler.types import SECONDS_A_DAY
from cdgmc.errors import DataError
from cdgmc.runtime.columns.base import Column, is_text
from cdgmc.runtime.columns.reading import read_cells
from cdgmc.runtime.columns.times import Times
from cdgmc.runtime.tables.base import Chunk, TableFile
from cdgmc.runtime.tables.delimited import compression_of

_EXCEL_ROWS = 1_048_575
_PLAIN_INTEGER = r"^(0|-?[1-9][0-9]{0,14}|)$"
_PLAIN_NUMBER = r"^(-?(0|[1-9][0-9]{0,8})(\.0|\.[0-9]{0,5}[1-9])?|)$"


def convert(table: TableFile, ruled: Mapping[int, Column], path: Path, kind: str) -> None:
    """Ruled columns get their types. Other text becomes a number only if nothing is lost by it."""
    is_typed = kind in ("parquet", "xlsx")
    numeric = _plain_numbers(table, ruled) if is_typed else {}

    def column(chunk: Chunk, position: int) -> pa.Array:
        array = chunk.column(position)
        if is_text(array) and is_typed and position in ruled:
            return _typed(array, ruled[position], chunk.first_row)
        if position in numeric:
            return pc.if_else(pc.equal(array, ""), None, array).cast(numeric[position])
        return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array

    names = list(table.header)
    batches = (
        pa.record_batch([column(chunk, at) for at in range(len(names))], names)
        for chunk in table.chunks()
    )
    first = next(batches, pa.record_batch([pa.array([], pa.string())] * len(names), names))
    if kind == "xlsx":
        _write_workbook(path, names, [first, *batches])
        return
    with pa.output_stream(path, compression=compression_of(path)) as stream:
        options = pyarrow.csv.WriteOptions(delimiter="\t" if kind == "tsv" else ",")
        with (
            pq.ParquetWriter(stream, first.schema)
            if kind == "parquet"
            else pyarrow.csv.CSVWriter(stream, first.schema, write_options=options)
        ) as writer:
            writer.write_batch(first)
            for batch in batches:
                writer.write_batch(batch)


def _plain_numbers(table: TableFile, ruled: Mapping[int, Column]) -> dict[int, pa.DataType]:
    patterns = {_PLAIN_INTEGER: pa.int64(), _PLAIN_NUMBER: pa.float64()}
    fitting = {at: list(patterns) for at in range(len(table.header)) if at not in ruled}
    for chunk in table.chunks():
        for at, remaining in fitting.items():
            array = chunk.column(at) if remaining else None
            remaining[:] = [
                pattern
                for pattern in remaining
                if is_text(array) and not pc.match_substring_regex(array, pattern).false_count
            ]
    return {at: patterns[remaining[0]] for at, remaining in fitting.items() if remaining}


def _typed(array: pa.Array, column: Column, first_row: int) -> pa.Array:
    own = column.type
    cells = read_cells(array, column.reading, first_row)
    if own.kind == "category" or column.format.long or len(cells.inexact_rows(column)):
        return array
    if own.kind == "time":
        unit = "ns" if (own.step or 1) * 10**6 < 1 else "us"
        kind = pa.date32() if own.step == SECONDS_A_DAY else pa.timestamp(unit, own.zone)
        return cells.moments.cast(kind) if isinstance(cells, Times) else pa.nulls(len(array), kind)
    # Missing codes are cells that need no change, so they stay as they are.
    numbers = read_cells(array, column.reading._replace(missing_codes=()), first_row).floats(column)
    is_whole = own.step == 1 and all(c.denominator == 1 for c in column.reading.missing_codes)
    kind = pa.bool_() if column.reading.kind == "boolean" else pa.int64() if is_whole else None
    return pa.array(numbers, mask=np.isnan(numbers)).cast(kind or pa.float64())


def _write_workbook(path: Path, names: list[str], batches: list[pa.RecordBatch]) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils.exceptions import IllegalCharacterError

    if sum(map(len, batches)) > _EXCEL_ROWS:
        raise DataError(f"a sheet holds at most {_EXCEL_ROWS:,} rows; write CSV or Parquet")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        if value is None or isinstance(value, bool) or value != value:
            return value if value == value else None
        if isinstance(value, float) and np.isfinite(value):
            kind = "n"  # as text, because openpyxl would round it to 16 digits
        elif _fits_excel(value):
            return value
        else:
            kind = "s"  # also what starts with `=`, which must not become a formula
        written = WriteOnlyCell(sheet, str(value))
        written.data_type = kind
        return written

    try:
        for row in (names, *(row for batch in batches for row in _rows(batch))):
            sheet.append(list(map(cell, row)))
    except IllegalCharacterError:
        raise DataError("a cell holds a control character, which xlsx cannot store") from None
    book.save(path)


def _fits_excel(value: Any) -> bool:
    if isinstance(value, datetime):
        is_finer = value.microsecond % 1000 or getattr(value, "nanosecond", 0)
        return value.year > 1900 and not (value.tzinfo or is_finer)
    if isinstance(value, date):
        return value.year > 1900
    return isinstance(value, int) and abs(value) < 10**15


def _rows(batch: pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
    # A float32 stands for its shortest spelling, which its float64 would not keep.
    wide = (
        c.cast(pa.string()).cast(pa.float64()) if c.type == pa.float32() else c
        for c in batch.columns
    )
    return zip(*(column.to_pylist() for column in wide), strict=True)

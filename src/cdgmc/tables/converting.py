"""Write a table file in another format."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.tables.columns.base import Column, is_text, plain_array
from cdgmc.tables.columns.durations import as_temporal
from cdgmc.tables.columns.reading import read_cells
from cdgmc.tables.columns.times import Times
from cdgmc.tables.formats.base import Chunk, TableFile
from cdgmc.tables.writing import TEXT_KINDS, write_table

_PLAIN_INTEGER = r"^(0|-?[1-9][0-9]{0,14}|)$"
_PLAIN_NUMBER = r"^(-?(0|[1-9][0-9]{0,8})(\.0|\.[0-9]{0,5}[1-9])?|)$"


def convert(table: TableFile, ruled: Mapping[int, Column], path: Path, kind: str) -> None:
    """Ruled columns get their types. Other text becomes a number only if nothing is lost by it."""
    is_typed = kind not in TEXT_KINDS
    numeric = _plain_numbers(table, ruled) if is_typed else {}

    def column(chunk: Chunk, position: int) -> pa.Array:
        array = plain_array(chunk.column(position))
        if is_text(array) and is_typed and position in ruled:
            return _typed(array, ruled[position], chunk.first_row)
        if position in numeric:
            return pc.if_else(pc.equal(array, ""), None, array).cast(numeric[position])
        return array

    positions = range(len(table.header))
    batches = ([column(chunk, position) for position in positions] for chunk in table.chunks())
    write_table(path, kind, table.header, batches)


def _plain_numbers(table: TableFile, ruled: Mapping[int, Column]) -> dict[int, pa.DataType]:
    patterns = {_PLAIN_INTEGER: pa.int64(), _PLAIN_NUMBER: pa.float64()}
    fitting = {
        position: list(patterns) for position in range(len(table.header)) if position not in ruled
    }
    for chunk in table.chunks():
        for position, remaining in fitting.items():
            array = plain_array(chunk.column(position)) if remaining else None
            remaining[:] = [
                pattern
                for pattern in remaining
                if is_text(array) and not pc.match_substring_regex(array, pattern).false_count
            ]
    return {
        position: patterns[remaining[0]] for position, remaining in fitting.items() if remaining
    }


def _typed(array: pa.Array, column: Column, first_row: int) -> pa.Array:
    column_type = column.type
    cells = read_cells(array, column.reading, first_row)
    is_text_only = (
        column_type.kind == "category" or column.format.long or column.reading.has_partial_dates
    )
    if is_text_only or len(cells.inexact_rows(column)):
        return array
    if column_type.is_temporal:
        return as_temporal(
            cells.moments if isinstance(cells, Times) else pa.nulls(len(array)), column_type
        )
    # Missing codes are cells that need no change, so they stay as they are.
    numbers = read_cells(array, column.reading._replace(missing_codes=()), first_row).floats(column)
    is_whole = column_type.step == 1 and all(
        code.denominator == 1 for code in column.reading.missing_codes
    )
    kind = pa.int64() if is_whole else pa.float64()
    kind = pa.bool_() if column.reading.kind == "boolean" else kind
    return pa.array(numbers, mask=np.isnan(numbers)).cast(kind)

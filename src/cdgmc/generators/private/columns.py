"""A table's columns, whatever the number of its rows and whatever bytes they hold."""

import pyarrow as pa

from cdgmc.errors import DataError
from cdgmc.generators.private.cells import RawColumn
from cdgmc.tables.columns.base import is_text, plain_array
from cdgmc.tables.formats.base import Table
from cdgmc.tables.formats.frames import FrameTable
from cdgmc.tables.formats.parquet.file import ParquetFile

_LEARNABLE = ("integer", "floating", "decimal", "boolean", "date", "timestamp")


def raw_columns(table: Table) -> list[RawColumn]:
    """Only the header and the storage types can be refused."""
    chunks, columns = list(table.chunks()), []
    for position, name in enumerate(table.header):
        parts = [chunk.column(position) for chunk in chunks] or [_without_rows(table, position)]
        array = pa.concat_arrays(list(map(plain_array, parts)))
        if is_text(array) or pa.types.is_null(array.type):
            array = _valid_text(array)
        elif not any(getattr(pa.types, f"is_{kind}")(array.type) for kind in _LEARNABLE):
            raise DataError(
                f"column {name!r} is stored as {array.type}, which a model cannot learn"
            )
        columns.append(RawColumn(array, table.decimal, table.date_format))
    return columns


def _without_rows(table: Table, position: int) -> pa.Array:
    if isinstance(table, FrameTable):
        return table.column(position)
    if isinstance(table, ParquetFile):
        return pa.nulls(0, table.schema.field(position).type)
    return pa.array([], pa.string())


def _valid_text(array: pa.Array) -> pa.Array:
    """Arrow reads Parquet's text without checking that it is UTF-8."""
    if pa.types.is_null(array.type):
        return array.cast(pa.string())
    try:
        array.validate(full=True)
    except pa.ArrowInvalid:
        cells = array.cast(pa.large_binary()).to_pylist()
        return pa.array([cell and cell.decode(errors="replace") for cell in cells], array.type)
    return array

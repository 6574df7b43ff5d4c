"""Parquet files, and folders of them."""

import json
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cdgmc.errors import DataError
from cdgmc.tables.formats.base import Changes, Chunk, TableFile
from cdgmc.tables.formats.parquet.folders import partition_columns, parts_in
from cdgmc.tables.formats.parquet.int96 import columns_to_read_in_nanoseconds, in_microseconds
from cdgmc.tables.formats.patching import patched
from cdgmc.tables.options import Options

_CELLS_A_CHUNK = 2**21
_DASK_INDEX = "__null_dask_index__"  # Dask stores an index without a name as this column
_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"


class Part:
    """One file. Its INT96 times are in microseconds, except in the columns named.

    Pass None for these if the cells were not looked at, and each is then judged as it is read.
    """

    def __init__(self, path: Path, in_nanoseconds: Collection[str] | None) -> None:
        self._path = path
        self._read_twice = []
        with self._open("us") as coarse, self._open("ns") as fine:
            self.schema, self.metadata = coarse.schema_arrow, coarse.metadata
            for position, field in enumerate(fine.schema_arrow):
                if in_nanoseconds is None and field != self.schema.field(position):
                    self._read_twice.append(position)
                elif field.name in (in_nanoseconds or ()):
                    self._read_twice.append(position)
                    self.schema = self.schema.set(position, field)

    def _open(self, unit: str) -> pq.ParquetFile:
        return pq.ParquetFile(
            self._path, pre_buffer=False, buffer_size=2**18, coerce_int96_timestamp_unit=unit
        )

    def batches(self, rows: int) -> Iterator[pa.RecordBatch]:
        with ExitStack() as stack:
            readings = [
                stack.enter_context(self._open(unit)).iter_batches(rows, use_threads=False)
                for unit in (("us", "ns") if self._read_twice else ("us",))
            ]
            for batch, *fine in zip(*readings, strict=True):
                for position in self._read_twice:
                    field, cells = self.schema.field(position), fine[0].column(position)
                    if cells.type != field.type:
                        cells = in_microseconds(batch.column(position), cells)
                    batch = batch.set_column(position, field, cells)
                yield batch

    def range_index(self) -> tuple[str | None, range] | None:
        """The name and labels of an index that pandas keeps as metadata only."""
        about = self.schema.pandas_metadata or {}
        index = next(iter(about.get("index_columns", ())), None)
        if not isinstance(index, dict):
            return None
        labels = range(index["start"], index["stop"], index["step"])
        return (index["name"], labels) if len(labels) == self.metadata.num_rows else None


class ParquetFile(TableFile):
    """A file, or a folder whose parts are read as one table."""

    def __init__(self, path: Path, options: Options, may_drop_rows: bool) -> None:
        self.decimal, self.date_format = options.decimal, options.date_format
        paths = parts_in(path) if path.is_dir() else [path]
        # A model learns no finer than microseconds, so no cell need decide in a private fit.
        fine, self._unreadable = (
            (None, set()) if options.each_row_alone else columns_to_read_in_nanoseconds(paths)
        )
        self._parts = [Part(part, fine) for part in paths]
        self._writing = _writing_options(self._parts, has_int96_nanoseconds=bool(fine))
        self.schema = _common_schema(self._parts, path)
        partitions = partition_columns(path, paths, options.each_row_alone) if path.is_dir() else {}
        self._partitions = {
            name: cells for name, cells in partitions.items() if name not in self.schema.names
        }
        self._add_partition_fields()
        self.header = [name for name in self.schema.names if name != _DASK_INDEX]
        if _DASK_INDEX in self.schema.names:
            fields = sorted(self.schema, key=lambda field: field.name == _DASK_INDEX)
            self.schema = pa.schema(fields, self.schema.metadata)
        self._index = self._store_index() if may_drop_rows or len(paths) > 1 else None

    def chunks(self) -> Generator[Chunk, None, None]:
        first_row, rows = 0, max(1024, _CELLS_A_CHUNK // max(len(self.header), 8))
        for number, part in enumerate(self._parts):
            labels = self._index[number] if self._index else range(0)
            for batch in part.batches(rows):
                for name, cells in self._partitions.items():
                    batch = batch.append_column(name, pa.repeat(cells[number], len(batch)))
                if self._index:
                    index = pa.array(np.array(labels[: len(batch)], np.int64))
                    batch = batch.append_column(self.schema.names[-1], index)
                    labels = labels[len(batch) :]
                if batch.schema != self.schema:
                    batch = batch.select(self.schema.names).cast(self.schema)
                yield BatchChunk(batch, first_row, self._unreadable)
                first_row += len(batch)
        if not first_row:  # it still shows the columns' types
            yield BatchChunk(pa.RecordBatch.from_pylist([], self.schema), 0, self._unreadable)

    def _add_partition_fields(self) -> None:
        """Spark sees only the columns that its own description of the file lists."""
        metadata = self.schema.metadata or {}
        for name, cells in self._partitions.items():
            if _SPARK_SCHEMA in metadata:
                about = json.loads(metadata[_SPARK_SCHEMA])
                kind = "long" if cells.type == pa.int64() else "string"
                about["fields"].append(
                    {"name": name, "type": kind, "nullable": True, "metadata": {}}
                )
                metadata[_SPARK_SCHEMA] = json.dumps(about)
            self.schema = self.schema.append(pa.field(name, cells.type)).with_metadata(metadata)

    def _store_index(self) -> list[range] | None:
        """Dropping rows or joining parts would make a range index wrong, so it gets a column."""
        indices = (part.range_index() for part in self._parts)
        found = [index for index in indices if index]
        is_plain = all(name is None and rows == range(len(rows)) for name, rows in found)
        if is_plain or len(found) < len(self._parts):
            return None
        about, label = self.schema.pandas_metadata, found[0][0]
        name = label if label not in (None, *self.header) else "__index_level_0__"
        described = {"name": label, "field_name": name, "metadata": None}
        about["columns"].append(described | {"pandas_type": "int64", "numpy_type": "int64"})
        metadata = self.schema.metadata | {b"pandas": json.dumps(about | {"index_columns": [name]})}
        self.schema = self.schema.append(pa.field(name, pa.int64())).with_metadata(metadata)
        return [rows for _, rows in found]

    @contextmanager
    def sink(self, path: Path) -> Iterator[Any]:
        _refuse_unreadable(self._unreadable)
        with pq.ParquetWriter(path, self.schema, **self._writing) as writer:
            yield lambda batch: len(batch) and writer.write_batch(batch)


def _common_schema(parts: Sequence[Part], folder: Path) -> pa.Schema:
    """A part whose cells are all missing, or all whole, may have stored a narrower type."""
    schemas = [part.schema for part in parts]
    if len(schemas) == 1:
        return schemas[0]
    for schema in schemas:
        if odd := set(schema.names) ^ set(schemas[0].names):
            raise DataError(f"only some parts of {folder} have the column {min(odd)!r}")
    return pa.unify_schemas(schemas, promote_options="permissive")


def _writing_options(parts: Sequence[Part], has_int96_nanoseconds: bool) -> dict[str, Any]:
    """As the first part with rows was written."""
    metadata = next((part for part in parts if part.metadata.num_rows), parts[0]).metadata
    groups = [metadata.row_group(0)] if metadata.num_row_groups else []
    stored = [group.column(position) for group in groups for position in range(group.num_columns)]
    codec = stored[0].compression if stored else "snappy"
    # Trying a dictionary where it did not pay is the slowest part of writing.
    dictionaries = [
        column.path_in_schema
        for column in stored
        if (
            column.has_dictionary_page
            and column.data_page_offset - column.dictionary_page_offset
            < column.total_compressed_size / 16
        )
        or column.physical_type == "BYTE_ARRAY"
    ]
    # Arrow writes all times as INT96 or none. Spark reads microseconds either way, but
    # nanoseconds only as INT96.
    has_int96 = any(column.physical_type == "INT96" for column in metadata.schema)
    has_other_times = any(column.logical_type.type == "TIMESTAMP" for column in metadata.schema)
    as_int96 = has_int96_nanoseconds or (has_int96 and not has_other_times)
    return {
        "compression": {"UNCOMPRESSED": "none", "LZ4_RAW": "lz4"}.get(codec, codec),
        "use_dictionary": dictionaries,
        "use_deprecated_int96_timestamps": as_int96,
    }


def _refuse_unreadable(names: Collection[str]) -> None:
    if names:
        raise DataError(
            f"column {min(names)!r} has INT96 times with nanoseconds as well as years outside "
            "1678 to 2261, and cdgmc can keep only one of the two; round it to microseconds"
        )


class BatchChunk(Chunk):
    def __init__(self, batch: pa.RecordBatch, first_row: int, unreadable: set[str]) -> None:
        self._batch, self.first_row, self.rows = batch, first_row, len(batch)
        self._unreadable = unreadable

    def column(self, position: int) -> pa.Array:
        _refuse_unreadable(self._unreadable & {self._batch.field(position).name})
        return self._batch.column(position)

    def rewritten(self, changes: Changes, keep: np.ndarray | None) -> Any:
        columns, schema = self._batch.columns, self._batch.schema
        for position, (rows, cells) in changes.items():
            columns[position] = patched(columns[position], rows, cells, schema.field(position).name)
        batch = pa.RecordBatch.from_arrays(columns, schema=schema)
        return batch if keep is None else batch.filter(keep)

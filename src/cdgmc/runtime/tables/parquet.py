"""Parquet files."""

import json
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cdgmc.runtime.tables.base import Changes, Chunk, Options, TableFile, patched

_CELLS_A_CHUNK = 2**21


class ParquetFile(TableFile):
    def __init__(self, path: Path, options: Options, may_drop_rows: bool) -> None:
        self.path = path
        self.decimal, self.date_format = options.decimal or ".", options.date_format
        with pq.ParquetFile(path) as file:
            self.schema, metadata = file.schema_arrow, file.metadata
        self.header = self.schema.names
        self._index = self._store_index() if may_drop_rows else None
        groups = [metadata.row_group(0)] if metadata.num_row_groups else []
        stored = [group.column(at) for group in groups for at in range(group.num_columns)]
        codec = stored[0].compression if stored else "snappy"
        self._compression = {"UNCOMPRESSED": "none", "LZ4_RAW": "lz4"}.get(codec, codec)
        # Trying a dictionary where it did not pay is the slowest part of writing.
        self._dictionaries = [
            each.path_in_schema
            for each in stored
            if (
                each.has_dictionary_page
                and each.data_page_offset - each.dictionary_page_offset
                < each.total_compressed_size / 16
            )
            or each.physical_type == "BYTE_ARRAY"
        ]

    def chunks(self) -> Generator[Chunk, None, None]:
        first_row, rows = 0, max(1024, _CELLS_A_CHUNK // max(len(self.header), 8))
        with pq.ParquetFile(self.path, pre_buffer=False, buffer_size=2**18) as file:
            for batch in file.iter_batches(rows, use_threads=False):
                if self._index:
                    labels = np.array(self._index[first_row : first_row + len(batch)], np.int64)
                    batch = pa.RecordBatch.from_arrays([*batch.columns, labels], schema=self.schema)
                yield BatchChunk(batch, first_row)
                first_row += len(batch)

    def _store_index(self) -> range | None:
        """pandas keeps a range index as metadata only, which dropping rows would make wrong."""
        about = self.schema.pandas_metadata or {}
        index = next(iter(about.get("index_columns", ())), None)
        if not isinstance(index, dict) or (index["name"], index["start"], index["step"]) == (
            None,
            0,
            1,
        ):
            return None
        name = index["name"] if index["name"] not in (None, *self.header) else "__index_level_0__"
        described = {"name": index["name"], "field_name": name, "metadata": None}
        about["columns"].append(described | {"pandas_type": "int64", "numpy_type": "int64"})
        metadata = self.schema.metadata | {b"pandas": json.dumps(about | {"index_columns": [name]})}
        self.schema = self.schema.append(pa.field(name, pa.int64())).with_metadata(metadata)
        return range(index["start"], index["stop"], index["step"])

    @contextmanager
    def sink(self, path: Path) -> Iterator[Any]:
        with pq.ParquetWriter(
            path, self.schema, compression=self._compression, use_dictionary=self._dictionaries
        ) as writer:
            yield lambda batch: len(batch) and writer.write_batch(batch)


class BatchChunk(Chunk):
    def __init__(self, batch: pa.RecordBatch, first_row: int) -> None:
        self._batch, self.first_row, self.rows = batch, first_row, len(batch)

    def column(self, position: int) -> pa.Array:
        return self._batch.column(position)

    def rewritten(self, changes: Changes, keep: np.ndarray | None) -> Any:
        columns = self._batch.columns
        for position, (rows, cells) in changes.items():
            columns[position] = patched(columns[position], rows, cells)
        batch = pa.RecordBatch.from_arrays(columns, schema=self._batch.schema)
        return batch if keep is None else batch.filter(keep)

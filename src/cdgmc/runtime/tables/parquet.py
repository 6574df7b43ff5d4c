"""Parquet files."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cdgmc.runtime.tables.base import Changes, Chunk, Options, TableFile

_CELLS_A_CHUNK = 2**21


class ParquetFile(TableFile):
    def __init__(self, path: Path, options: Options) -> None:
        self.path = path
        self.decimal, self.date_format = options.decimal or ".", options.date_format
        with pq.ParquetFile(path) as file:
            self.schema, metadata = file.schema_arrow, file.metadata
        self.header = self.schema.names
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
                yield BatchChunk(batch, first_row)
                first_row += len(batch)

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
            # Each row takes its old cell, or a new one from behind the old ones.
            sources = np.arange(self.rows, dtype=np.int32)
            sources[rows] = np.arange(self.rows, self.rows + len(rows))
            old = columns[position]
            new = pc.take(pa.concat_arrays([old.cast(cells.type), cells]), sources)
            is_coded = pa.types.is_dictionary(old.type)
            columns[position] = (new.dictionary_encode() if is_coded else new).cast(old.type)
        batch = pa.RecordBatch.from_arrays(columns, schema=self._batch.schema)
        return batch if keep is None else batch.filter(keep)

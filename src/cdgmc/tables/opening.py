"""Open any table that a user may pass. This is the only place that chooses a format."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from cdgmc.errors import CdgmcError, DataError
from cdgmc.extras import needs_extra
from cdgmc.files import StrPath
from cdgmc.grammar.document import Document
from cdgmc.tables.formats.base import Table, TableFile
from cdgmc.tables.formats.csv.encodings import ENCODING_ADVICE
from cdgmc.tables.formats.memory import ArrowTable, MemoryTable, in_memory
from cdgmc.tables.options import Options

_KINDS = {".csv": "csv", ".txt": "csv", ".tsv": "tsv", ".tab": "tsv"}
_KINDS |= {f"{suffix}.gz": kind for suffix, kind in _KINDS.items()}
_KINDS |= {".parquet": "parquet", ".pq": "parquet", ".xlsx": "xlsx"}


def kind_of(path: StrPath) -> str:
    name = Path(path).name.lower()
    if kind := next((kind for suffix, kind in _KINDS.items() if name.endswith(suffix)), None):
        return kind
    raise CdgmcError(
        f"cannot tell the format of {path}: its name must end in one of {', '.join(_KINDS)}"
    )


def source_kind(path: StrPath) -> str:
    if Path(path).is_dir():
        return "parquet"
    if not Path(path).is_file():
        raise DataError(f"cannot read {path}: there is no such file")
    return kind_of(path)


@contextmanager
def open_table(data: object, document: Document, options: Options) -> Iterator[Table]:
    """A frame, or the file at a path. The rules' names tell a file's header and separator."""
    if not isinstance(data, str | os.PathLike):
        yield memory_table(data, options)
        return
    with reading_errors(data):
        yield open_file(data, document, options)


def load_table(data: object, document: Document, options: Options) -> MemoryTable:
    with open_table(data, document, options) as table:
        return in_memory(table)


def memory_table(data: Any, options: Options) -> MemoryTable:
    if isinstance(data, pa.Table):
        table = ArrowTable(data, options.decimal, options.date_format)
        table.library = "arrow"
        return table
    # Without importing polars, which is loaded already if the data is a frame of its.
    if type(data) is getattr(sys.modules.get("polars"), "DataFrame", None):
        from cdgmc.tables.formats.polars_frames import PolarsTable

        return PolarsTable(data, options)
    import pandas as pd

    from cdgmc.tables.formats.frames import FrameTable

    if not isinstance(data, pd.DataFrame):
        hint = "for a file use repair_file" if isinstance(data, str | os.PathLike) else "convert it"
        raise CdgmcError(
            f"expected a pandas or polars DataFrame or an Arrow Table, not {type(data).__name__}; "
            f"{hint}"
        )
    return FrameTable(data, options)


def open_file(
    path: StrPath, document: Document, options: Options, may_drop_rows: bool = False
) -> TableFile:
    with reading_errors(path):
        kind, wanted = source_kind(path), document.ruled_columns
        if kind == "parquet":
            from cdgmc.tables.formats.parquet.file import ParquetFile

            return ParquetFile(Path(path).absolute(), options, may_drop_rows)
        if kind == "xlsx":
            with needs_extra("xlsx"):
                from cdgmc.tables.formats.xlsx.file import Workbook

            return Workbook(Path(path), wanted, options)
        from cdgmc.tables.formats.csv.file import DelimitedFile

        return DelimitedFile(Path(path), wanted, options)


@contextmanager
def reading_errors(path: StrPath, unless_written: bool = False) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        # A damaged input has no error number; a full disk has one, and names the output instead.
        if unless_written and getattr(error, "errno", None):
            raise
        raise DataError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from None
    except UnicodeError:
        raise DataError(f"{path} is not UTF-8 text; {ENCODING_ADVICE}") from None

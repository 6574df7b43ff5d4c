"""CSV and TSV files, plain or gzipped."""

import re
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cdgmc.errors import DataError
from cdgmc.runtime.columns.inference import fold
from cdgmc.runtime.tables import scanning
from cdgmc.runtime.tables.base import (
    HEADER_SEARCH_ROWS,
    Changes,
    Chunk,
    Options,
    TableFile,
    header_among,
    names_in,
    warn_of_total_row,
)

MAX_ROW_BYTES = 2**26
_CHUNK_BYTES = 2**22
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}$")
_SEPARATORS = b",;\t|"


class Lines:
    """Whole lines of the file, cut into cells."""

    def __init__(self, data: bytes, separator: int, is_last: bool) -> None:
        self.data, self.separator = np.frombuffer(data, np.uint8), separator
        self.starts, self.first_cells = scanning.scan(self.data, separator, is_last)
        self.size = int(self.starts[-1])

    def text(self, cells: np.ndarray) -> pa.Array:
        offsets, text = scanning.extract(self.data, self.starts, cells, self.separator)
        if text.max(initial=0) > 127:
            binary = pa.Array.from_buffers(pa.binary(), len(cells), _buffers(offsets, text))
            return pa.array([cell.decode() for cell in binary.to_pylist()], pa.string())
        return pa.Array.from_buffers(pa.string(), len(cells), _buffers(offsets, text))

    @cached_property
    def head(self) -> list[list[str]]:
        """The first lines, whatever their encoding."""
        firsts = self.first_cells[: HEADER_SEARCH_ROWS + 1].tolist()
        cells = np.arange(firsts[-1], dtype=np.int32)
        offsets, text = scanning.extract(self.data, self.starts, cells, self.separator)
        joined = text.tobytes()
        texts = [joined[a:b].decode(errors="replace") for a, b in pairwise(offsets.tolist())]
        return [texts[first:end] for first, end in pairwise(firsts)]


def _buffers(offsets: np.ndarray, text: np.ndarray) -> list[Any]:
    return [None, pa.py_buffer(offsets), pa.py_buffer(text)]


class DelimitedFile(TableFile):
    def __init__(self, path: Path, wanted: Collection[str], options: Options) -> None:
        self.path, self.date_format = path, options.date_format
        with self._open() as stream:
            head = stream.read(_CHUNK_BYTES)
        if b"\0" in head[:1000]:
            raise DataError(f"{path} is not UTF-8 text; save it as CSV in UTF-8")
        mark = _BYTE_ORDER_MARK if head.startswith(_BYTE_ORDER_MARK) else b""
        lines, at = _split_head(head[len(mark) :], wanted, len(head) < _CHUNK_BYTES)
        self.separator, rows = lines.separator, lines.head
        if not any(map(any, rows)):
            raise DataError(f"{path} has no header row")
        self.header = rows[at]
        if "\ufffd" in "".join(self.header) and not set(wanted) <= set(self.header):
            raise DataError(f"the header of {path} is not UTF-8 text; save it as UTF-8")
        self._preamble = head[: len(mark) + lines.starts[lines.first_cells[at + 1]]]
        self.decimal = options.decimal or self._decimal_mark(rows[at + 1 :], wanted)

    def chunks(self) -> Generator[Chunk, None, None]:
        first_row, rest = 0, b""
        with self._open() as stream:
            stream.read(len(self._preamble))
            while True:
                data = rest + (more := stream.read(_CHUNK_BYTES))
                lines = Lines(data, self.separator, len(more) < _CHUNK_BYTES)
                chunk = DelimitedChunk(lines, self.header, first_row)
                rest = data[lines.size :]
                if len(rest) > MAX_ROW_BYTES or (rest and len(more) < _CHUNK_BYTES):
                    raise DataError(
                        f"row {first_row + chunk.rows + 1} has a quote that is never closed, or "
                        f"is longer than the limit of {MAX_ROW_BYTES >> 20} MB"
                    )
                if chunk.rows and len(more) < _CHUNK_BYTES:
                    warn_of_total_row(chunk.last_rows_first_cell(), first_row + chunk.rows)
                if lines.size:
                    yield chunk
                first_row += chunk.rows
                if len(more) < _CHUNK_BYTES:
                    return

    @contextmanager
    def sink(self, path: Path) -> Iterator[Any]:
        with pa.output_stream(path, compression=compression_of(path)) as stream:
            stream.write(self._preamble)
            yield stream.write

    def _open(self) -> closing[Any]:
        return closing(pa.input_stream(self.path, compression=compression_of(self.path)))

    def _decimal_mark(self, rows: list[list[str]], wanted: Collection[str]) -> str:
        """A comma only on evidence: 1,234 alone could as well be a thousand and more."""
        names = set(map(fold, wanted))
        ruled = [at for at, name in enumerate(self.header) if fold(name) in names or not names]
        samples = [[row[at] for row in rows for at in ruled if at < len(row)]]
        if self.separator == ord(";"):
            samples.append([cell for row in rows for cell in row])
        shown = next((mark for cells in samples for mark in ".," if _shows(mark, cells)), None)
        if not shown and len(samples) > 1 and any(map(_THOUSANDS.match, samples[0])):
            raise DataError(
                f"in {self.path}, a point before three digits could mark decimals or thousands; "
                "pass `--decimal .`, or remove the thousands separators"
            )
        return shown or "."


def _shows(mark: str, cells: Iterable[str]) -> bool:
    pattern = rf"[-+]?(?![1-9]\d{{0,2}}[{mark}]\d{{3}}$)\d*[{mark}]\d+([eE][-+]?\d+)?$"
    return any(map(re.compile(pattern).match, cells))


def compression_of(path: Path) -> str | None:
    return "gzip" if path.suffix.lower() == ".gz" else None


def _split_head(head: bytes, wanted: Collection[str], is_last: bool) -> tuple[Lines, int]:
    """The head of the file under its separator, and the header's line.

    The rules name the columns, so the right separator is the one that brings those names out.
    """

    def fit(lines: Lines) -> tuple[int, bool, float, int]:
        rows = lines.head or [[]]
        header = rows[at := header_among(rows, wanted)]
        below = [len(row) == len(header) for row in rows[at:] if any(row)]
        even = sum(below) / max(len(below), 1)
        return names_in(header, wanted), len(header) > 1 and even > 0.5, even, len(header)

    lines = max((Lines(head, separator, is_last) for separator in _SEPARATORS), key=fit)
    return lines, header_among(lines.head, wanted)


class DelimitedChunk(Chunk):
    def __init__(self, lines: Lines, header: Collection[str], first_row: int) -> None:
        self._lines, self.first_row = lines, first_row
        separator = lines.separator
        filled = scanning.filled_widths(lines.data, lines.starts, lines.first_cells, separator)
        is_data = filled > 0
        self._first_cells = lines.first_cells[:-1][is_data]
        self._widths = np.diff(lines.first_cells)[is_data]
        self.rows = len(self._first_cells)
        named = max((at + 1 for at, name in enumerate(header) if name), default=0)
        if (ragged := (self._widths < named) | (filled[is_data] > len(header))).any():
            row = int(ragged.argmax())
            raise DataError(
                f"row {first_row + row + 1} has {self._widths[row]} cells, but the header has "
                f"{len(header)}; a cell that holds {chr(separator)!r} needs quotes"
            )

    def column(self, position: int) -> pa.Array:
        return self._lines.text(self._first_cells + np.minimum(position, self._widths - 1))

    def last_rows_first_cell(self) -> str:
        start, end = self._lines.starts[self._first_cells[-1] :][:2]
        return self._lines.data[start:end].tobytes().decode(errors="replace").strip('",;|\t\r\n')

    def rewritten(self, changes: Changes, keep: np.ndarray | None) -> Any:
        lines = self._lines
        if not changes and keep is None:
            return pa.py_buffer(lines.data[: lines.size])
        edits, count = np.zeros(len(lines.starts) - 1, np.int32), 0
        for position, (rows, _) in changes.items():
            edits[self._first_cells[rows] + position] = np.arange(count + 1, count + 1 + len(rows))
            count += len(rows)
        for row in () if keep is None else np.flatnonzero(~keep).tolist():
            edits[self._first_cells[row] : self._first_cells[row] + self._widths[row]] = -1
        strings = pa.concat_arrays([*(cells for _, cells in changes.values()), pa.array([""])])
        _, offsets, text = strings.buffers()
        new = np.frombuffer(offsets, np.int32, count + 1), np.frombuffer(text, np.uint8)
        return pa.py_buffer(scanning.splice(lines.data, lines.starts, edits, *new, lines.separator))

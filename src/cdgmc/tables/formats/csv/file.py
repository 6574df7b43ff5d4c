"""CSV and TSV files, plain or gzipped."""

import re
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cdgmc.errors import DataError
from cdgmc.tables.columns.amounts import amount_pattern
from cdgmc.tables.columns.base import UNSURE
from cdgmc.tables.formats.base import Changes, Chunk, TableFile, warn_of_total_row
from cdgmc.tables.formats.csv import scanning
from cdgmc.tables.formats.csv.encodings import ENCODING_ADVICE, as_utf8, codec_of, from_utf8
from cdgmc.tables.formats.csv.lines import Lines
from cdgmc.tables.header import fold, header_among, names_in
from cdgmc.tables.options import Options

MAX_ROW_BYTES = 2**26
_CHUNK_BYTES = 2**22
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}$")
_SEPARATORS = b",;\t|"
_FIRST_FILLED_LINE = re.compile(rb'(?<![^\r\n])[ ",;\t|]*[^\r\n ",;\t|][^\r\n]*')


class DelimitedFile(TableFile):
    def __init__(self, path: Path, wanted: Collection[str], options: Options) -> None:
        self.path, self.date_format = path, options.date_format
        self.codec = codec_of(options.encoding)
        self._separate_chunks: list[DelimitedChunk] | None = None
        if options.each_row_alone:
            self._read_each_row_alone(wanted, options.decimal)
            return
        with self._open() as stream:
            head = stream.read(_CHUNK_BYTES)
        self._whole = head if len(head) < _CHUNK_BYTES else None  # then the file is not read again
        mark = _BYTE_ORDER_MARK if head.startswith(_BYTE_ORDER_MARK) else b""
        self._refuse_binary(head[:1000])
        lines, header_line = _split_head(
            head[len(mark) :], wanted, len(head) < _CHUNK_BYTES, _SEPARATORS
        )
        self._take_header(lines, header_line)
        self._preamble = head[: len(mark) + lines.starts[lines.first_cells[header_line + 1]]]
        self.decimal = options.decimal or self._decimal_mark(lines.head[header_line + 1 :], wanted)

    def _refuse_binary(self, start: bytes) -> None:
        if b"\0" in start:
            raise self._not_text(str(self.path))

    def _take_header(self, lines: Lines, header_line: int) -> None:
        if not any(map(any, lines.head)):
            raise DataError(f"{self.path} has no header row")
        self.separator, self.header = lines.separator, lines.head[header_line]
        if "\ufffd" in "".join(self.header):
            raise self._not_text(f"the header of {self.path}")
        merged = lines.first_merged()
        if merged is not None and merged <= header_line:
            raise _stray_quote(f"the header of {self.path}, or a title above it,")

    def _not_text(self, what: str) -> DataError:
        return DataError(f"{what} is not {self.codec.upper()} text; {ENCODING_ADVICE}")

    def _read_each_row_alone(self, wanted: Collection[str], decimal: str | None) -> None:
        """All at once, as where a row ends must not depend on where a chunk does."""
        with self._open_bytes() as stream:
            data = stream.read().decode(self.codec, "replace").encode(errors="replace")
        data = data.removeprefix(_BYTE_ORDER_MARK)
        found = _FIRST_FILLED_LINE.search(data)
        line, self._preamble = (found[0], data[: found.end()]) if found else (b"", b"")
        self._refuse_binary(line)
        # The order decides only for a header of one name, whose cells may have a decimal comma.
        separators = _SEPARATORS if decimal != "," else b";,\t|"
        if line.count(b'"') % 2 and not all(Lines(line, mark, True).size for mark in separators):
            raise DataError(f"in a private fit the header of {self.path} must be on one line")
        self._take_header(*_split_head(line, wanted, True, separators))
        self.decimal = decimal or ("," if self.separator == ord(";") else ".")
        body, named = memoryview(data)[len(self._preamble) :], _named_width(self.header)
        parts = list(_separate_lines(body, self.separator))
        self._separate_chunks, first_row = [], 0
        for part in parts:
            self._separate_chunks.append(DelimitedChunk(part, first_row))
            first_row += self._separate_chunks[-1].rows
        # A title shows no separator, so the rows under it may have any.
        others = set(separators if len(self.header) == 1 else b"") - {ord(self.decimal or ".")}
        readings = [parts, *(_separate_lines(body, other) for other in others - {self.separator})]
        self.overlong_rows = max(
            sum(int((part.filled_widths > named).sum()) for part in reading) for reading in readings
        )

    def chunks(self) -> Generator[Chunk, None, None]:
        yield from self._stream() if self._separate_chunks is None else self._separate_chunks

    def _stream(self) -> Iterator[Chunk]:
        first_row, rest = 0, b""
        with self._open() if self._whole is None else BytesIO(self._whole) as stream:
            stream.read(len(self._preamble))
            while True:
                more = stream.read(_CHUNK_BYTES)
                data, is_last = rest + more, len(more) < _CHUNK_BYTES
                lines = Lines(data, self.separator, is_last)
                chunk = DelimitedChunk(lines, first_row)
                chunk.refuse_malformed(self.header)
                rest = data[lines.size :]
                if len(rest) > MAX_ROW_BYTES or (rest and is_last):
                    raise DataError(
                        f"row {first_row + chunk.rows + 1} has a quote that is never closed, or "
                        f"is longer than the limit of {MAX_ROW_BYTES >> 20} MB"
                    )
                if chunk.rows and is_last:
                    warn_of_total_row(chunk.last_rows_first_cell(), first_row + chunk.rows)
                if lines.size:
                    yield chunk
                first_row += chunk.rows
                if is_last:
                    return

    @contextmanager
    def sink(self, path: Path) -> Iterator[Any]:
        with pa.output_stream(path, compression=compression_of(path)) as stream:
            write = from_utf8(stream.write, self.codec)
            write(self._preamble)
            yield write

    def _open_bytes(self) -> closing[Any]:
        return closing(pa.input_stream(self.path, compression=compression_of(self.path)))

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with self._open_bytes() as stream, as_utf8(stream, self.codec, self.path) as transcoded:
            yield transcoded

    def _decimal_mark(self, rows: list[list[str]], wanted: Collection[str]) -> str | None:
        """A comma only on evidence: 1,234 alone could as well be a thousand and more."""
        names = set(map(fold, wanted))
        ruled = [
            position
            for position, name in enumerate(self.header)
            if fold(name) in names or not names
        ]
        samples = [[row[position] for row in rows for position in ruled if position < len(row)]]
        if self.separator == ord(";"):
            samples.append([cell for row in rows for cell in row])
        shown = next((mark for cells in samples for mark in ".," if _shows(mark, cells)), None)
        if not shown and len(samples) > 1 and any(map(_THOUSANDS.match, samples[0])):
            raise DataError(
                f"in {self.path}, a point before three digits could mark decimals or thousands; "
                "pass the decimal mark as `--decimal .` or `--decimal ,`"
            )
        # Between semicolons, a point in one column says too little of the others: 01.2020, 4.847.
        return UNSURE if self.separator == ord(";") and shown != "," else shown


def _shows(mark: str, cells: Iterable[str]) -> bool:
    """Whether a cell is a number with this decimal mark, and none with the other."""
    unusual = re.compile(rf"[-+]?\d*[{mark}]\d+[eE][-+]?\d+$|[-+]?[{mark}]\d+$")
    with_it = re.compile(amount_pattern(mark))
    with_other = re.compile(amount_pattern("." if mark == "," else ","))
    return any(
        unusual.match(cell) or (with_it.match(cell) and not with_other.match(cell))
        for cell in cells
        if mark in cell and not re.match(r"0\d", cell)
    )


def compression_of(path: Path) -> str | None:
    return "gzip" if path.suffix.lower() == ".gz" else None


def _split_head(
    head: bytes, wanted: Collection[str], is_last: bool, separators: bytes
) -> tuple[Lines, int]:
    """The head of the file under its separator, and the header's line.

    The rules name the columns, so the right separator is the one that brings those names out.
    """

    def fit(lines: Lines) -> tuple[int, bool, float, int]:
        rows = lines.head or [[]]
        header_line = header_among(rows, wanted)
        header = rows[header_line]
        below = [len(row) == len(header) for row in rows[header_line:] if any(row)]
        even = sum(below) / max(len(below), 1)
        return names_in(header, wanted), len(header) > 1 and even > 0.5, even, len(header)

    lines = max((Lines(head, separator, is_last) for separator in separators), key=fit)
    return lines, header_among(lines.head, wanted)


def _separate_lines(body: memoryview, separator: int) -> Iterator[Lines]:
    """Whole rows, a chunk at a time, without those that are over the limit."""
    data = np.array(body, np.uint8)
    edges = scanning.separate_rows(data, separator, MAX_ROW_BYTES)
    too_long = np.flatnonzero(np.diff(edges) > MAX_ROW_BYTES)
    cuts = edges[np.searchsorted(edges, np.arange(0, len(data), _CHUNK_BYTES))]
    cuts = np.unique(np.r_[cuts, edges[too_long], edges[too_long + 1], len(data)])
    for start, end in pairwise(cuts.tolist()):
        if start not in edges[too_long]:
            yield Lines(data[start:end].tobytes(), separator, True)


def _named_width(header: Sequence[str]) -> int:
    return max((position + 1 for position, name in enumerate(header) if name), default=0)


def _stray_quote(where: str) -> DataError:
    return DataError(
        f"{where} has a cell that starts with a quote, which would swallow the rows below it; "
        "put that cell in quotes, and double the quotes inside it"
    )


class DelimitedChunk(Chunk):
    def __init__(self, lines: Lines, first_row: int) -> None:
        self._lines, self.first_row = lines, first_row
        self._is_data = lines.filled_widths > 0
        self._first_cells = lines.first_cells[:-1][self._is_data]
        self._widths = np.diff(lines.first_cells)[self._is_data]
        self.rows = len(self._first_cells)

    def refuse_malformed(self, header: Sequence[str]) -> None:
        lines = self._lines
        if (merged := lines.first_merged()) is not None:
            raise _stray_quote(f"row {self.first_row + self._is_data[:merged].sum() + 1}")
        is_long = lines.filled_widths[self._is_data] > len(header)
        ragged = (self._widths < _named_width(header)) | is_long
        if ragged.any():
            row = int(ragged.argmax())
            raise DataError(
                f"row {self.first_row + row + 1} has {self._widths[row]} cells, but the header has "
                f"{len(header)}; a cell that holds {chr(lines.separator)!r} needs quotes"
            )

    def column(self, position: int) -> pa.Array:
        return self._lines.text(self._cells_at(position), padded=False)

    def as_written(self, position: int) -> pa.Array:
        return self._lines.text(self._cells_at(position), padded=True)

    def _cells_at(self, position: int) -> np.ndarray:
        return np.where(position < self._widths, self._first_cells + position, -1)

    def last_rows_first_cell(self) -> str:
        cell = self._first_cells[-1]
        start, end = self._lines.starts[cell], self._lines.starts[cell + 1]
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

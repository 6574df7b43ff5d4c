"""The bytes of a CSV file as lines of cells."""

import re
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from cdgmc.tables.formats.csv import scanning
from cdgmc.tables.header import HEADER_SEARCH_ROWS

_NUMBER_OR_DATE = re.compile(rb" *[-+]?\.?\d[-\d.,:/]* *")


class Lines:
    """Whole lines of the file, cut into cells. A quoted cell may hold line breaks."""

    def __init__(self, data: bytes, separator: int, is_last: bool) -> None:
        self.data, self.separator = np.frombuffer(data, np.uint8), separator
        self.starts, self.first_cells, self._spanning = scanning.scan(self.data, separator, is_last)
        self.size = int(self.starts[-1])

    def text(self, cells: np.ndarray, padded: bool) -> pa.Array:
        """Cell -1 is empty. With `padded`, a cell keeps the spaces around it."""
        offsets, text = scanning.extract(self.data, self.starts, cells, self.separator, padded)
        if text.max(initial=0) > 127:
            binary = pa.Array.from_buffers(pa.binary(), len(cells), _buffers(offsets, text))
            return pa.array([cell.decode() for cell in binary.to_pylist()], pa.string())
        return pa.Array.from_buffers(pa.string(), len(cells), _buffers(offsets, text))

    @cached_property
    def head(self) -> list[list[str]]:
        """The first lines, whatever their encoding."""
        firsts = self.first_cells[: HEADER_SEARCH_ROWS + 1].tolist()
        cells = np.arange(firsts[-1], dtype=np.int32)
        offsets, text = scanning.extract(self.data, self.starts, cells, self.separator, False)
        joined = text.tobytes()
        texts = [
            joined[start:end].decode(errors="replace") for start, end in pairwise(offsets.tolist())
        ]
        return [texts[first:end] for first, end in pairwise(firsts)]

    @cached_property
    def filled_widths(self) -> np.ndarray:
        """For each line, how many cells it has up to the last one that is not empty."""
        widths = scanning.filled_widths(self.data, self.starts, self.first_cells, self.separator)
        return np.asarray(widths)

    def first_merged(self) -> int | None:
        """The first line that is really several rows, which stray quotes have joined."""
        complete = np.searchsorted(self._spanning[:, 0], len(self.first_cells) - 1)
        if not complete:
            return None
        lines, closings = self._spanning[:complete].T.copy()
        starts, ends = (self.starts[self.first_cells[lines + side]] for side in (0, 1))
        is_stray, is_even = scanning.judge_quotes(self.data, closings, starts, ends, self.separator)
        for doubtful in np.flatnonzero(is_stray | is_even).tolist():
            text = self.data[starts[doubtful] : ends[doubtful]].tobytes()
            if is_stray[doubtful] or _reads_as_rows(text, bytes([self.separator])):
                return int(lines[doubtful])
        return None


def _buffers(offsets: np.ndarray, text: np.ndarray) -> list[Any]:
    return [None, pa.py_buffer(offsets), pa.py_buffer(text)]


def _reads_as_rows(text: bytes, separator: bytes) -> bool:
    """Whether lines with equally many separators are rows, and not prose such as an address."""
    first, *others = (line.split(separator) for line in text.splitlines() if line)
    for row in others:
        if any(all(map(_NUMBER_OR_DATE.fullmatch, pair)) for pair in zip(first, row, strict=True)):
            return True
    # Prose has a space after a comma, and a tab only as an indent.
    is_prose = separator + b" " in text or not any(row[0] for row in others)
    return not is_prose and (separator == b"\t" or len(others) > 1)

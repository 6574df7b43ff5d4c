"""Find the cells in CSV bytes and splice new ones in.

No CSV library tells where in the file a cell lies, and without that the cells that need no change
cannot be written back byte for byte, with their quotes, padding and line ends.
"""

import numpy as np
from numba import njit

from cdgmc.runtime.machine_code import compiled

_NEWLINE, _RETURN, _SPACE, _QUOTE = b'\n\r "'


@compiled
def scan(data: np.ndarray, separator: int, is_last: bool) -> tuple[np.ndarray, np.ndarray]:
    """Where the cells start, and the number of each complete line's first cell.

    Both end with one more entry. Cell i is data[starts[i]:starts[i + 1]] with its terminator.
    """
    starts, lines = np.empty(len(data) + 2, np.int32), np.empty(len(data) + 2, np.int32)
    starts[0] = lines[0] = cells = count = at = 0
    while at < len(data):
        byte = data[np.uintp(at)]
        at += 1
        # Always stored and only then counted: a branch here would be mispredicted at every cell.
        starts[np.uintp(cells + 1)] = at
        cells += byte == separator
        if byte > _QUOTE:
            continue
        if byte == _QUOTE:
            before = at - 2
            while before >= starts[cells] and data[before] == _SPACE:
                before -= 1
            if before < starts[cells]:
                at = _after_closing(data, at)
        elif byte in (_NEWLINE, _RETURN):
            if byte == _RETURN and at == len(data) and not is_last:
                break
            at += byte == _RETURN and at < len(data) and data[at] == _NEWLINE
            cells, count = cells + 1, count + 1
            starts[cells], lines[count] = at, cells
    if is_last and at == len(data) and starts[lines[count]] < at:
        cells, count = cells + 1, count + 1
        starts[cells], lines[count] = at, cells
    return starts[: lines[count] + 1].copy(), lines[: count + 1].copy()


@njit(inline="always")
def _after_closing(data: np.ndarray, at: int) -> int:
    """Past the end of the data if the quote is not closed."""
    while at < len(data):
        if data[at] == _QUOTE:
            if at + 1 == len(data) or data[at + 1] != _QUOTE:
                break
            at += 1
        at += 1
    return at + 1


@njit(inline="always")
def _content(data: np.ndarray, start: int, end: int, separator: int) -> tuple[int, int, bool]:
    """A cell without its terminator, padding and quotes, and whether it has quotes."""
    end -= end > start and data[end - 1] == separator
    while end > start and data[end - 1] in (_SPACE, _NEWLINE, _RETURN):
        end -= 1
    while start < end and data[start] == _SPACE:
        start += 1
    quoted = end - start > 1 and data[start] == _QUOTE and data[end - 1] == _QUOTE
    return start + quoted, end - quoted, quoted


@compiled
def filled_widths(
    data: np.ndarray, starts: np.ndarray, lines: np.ndarray, separator: int
) -> np.ndarray:
    """For each line, how many cells it has up to the last one that is not empty."""
    widths = np.empty(len(lines) - 1, np.int32)
    for line in range(len(widths)):
        width = count = lines[line + 1] - lines[line]
        while width:
            cell = lines[line] + width - 1
            start, end, quoted = _content(data, starts[cell], starts[cell + 1], separator)
            if start < end or (quoted and count == 1):
                break
            width -= 1
        widths[line] = width
    return widths


@compiled
def extract(
    data: np.ndarray, starts: np.ndarray, cells: np.ndarray, separator: int
) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and bytes of an Arrow string array that holds these cells."""
    offsets, text = np.empty(len(cells) + 1, np.int32), np.empty(len(data), np.uint8)
    offsets[0] = length = 0
    for number in range(len(cells)):
        cell = cells[number]
        at, end, quoted = _content(data, starts[cell], starts[cell + 1], separator)
        while at < end:
            text[np.uintp(length)] = byte = data[np.uintp(at)]
            length += 1
            at += 2 if quoted and byte == _QUOTE else 1
        offsets[number + 1] = length
    return offsets, text[:length].copy()


@compiled
def splice(
    data: np.ndarray,
    starts: np.ndarray,
    edits: np.ndarray,
    offsets: np.ndarray,
    text: np.ndarray,
    separator: int,
) -> np.ndarray:
    """The data with cell i kept if edits[i] is 0, dropped if it is -1, else replaced by that
    string, counted from 1. A new cell keeps the old one's padding and quotes."""
    result = np.empty(starts[-1] + 2 * len(text) + 2 * len(offsets), np.uint8)
    length = copied = 0
    for cell in range(len(edits) + 1):
        if cell < len(edits) and not edits[cell]:
            continue
        start, end, quoted = starts[cell], starts[min(cell + 1, len(edits))], False
        is_new = cell < len(edits) and edits[cell] > 0
        if is_new:
            start, end, quoted = _content(data, start, end, separator)
        for at in range(start - copied):
            result[np.uintp(length + at)] = data[np.uintp(copied + at)]
        length, copied = length + start - copied, end
        if is_new:
            new, wraps = range(offsets[edits[cell] - 1], offsets[edits[cell]]), False
            for at in new:
                wraps |= not quoted and text[at] in (separator, _QUOTE, _NEWLINE, _RETURN)
            result[length] = _QUOTE
            length += wraps
            for at in new:
                result[length] = result[length + 1] = text[at]
                length += 1 + (text[at] == _QUOTE)
            result[length] = _QUOTE
            length += wraps
    return result[:length]

"""Find the cells in CSV bytes and splice new ones in.

No CSV library tells where in the file a cell lies, and without that the cells that need no change
cannot be written back byte for byte, with their quotes, padding and line ends.
"""

import numpy as np
from numba import njit

from cdgmc.machine_code import compiled

_NEWLINE, _RETURN, _SPACE, _QUOTE = b'\n\r "'


@compiled
def scan(
    data: np.ndarray, separator: int, is_last: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where the cells start, and the number of each complete line's first cell.

    Both end with one more entry. Cell i is data[starts[i]:starts[i + 1]] with its terminator.
    The third result has, for each quoted text with a line break, its line and where it ends.
    """
    starts, lines = np.empty(len(data) + 2, np.int32), np.empty(len(data) + 2, np.int32)
    spanning = np.empty((len(data) // 3 + 2, 2), np.int32)
    starts[0] = lines[0] = cells = count = spans = position = 0
    while position < len(data):
        byte = data[np.uintp(position)]
        position += 1
        # Always stored and only then counted: a branch here would be mispredicted at every cell.
        starts[np.uintp(cells + 1)] = position
        cells += byte == separator
        if byte > _QUOTE:
            continue
        if byte == _QUOTE:
            before = position - 2
            while before >= starts[cells] and data[before] == _SPACE:
                before -= 1
            if before < starts[cells]:
                position, has_break = _after_closing(data, position)
                if has_break:
                    spanning[spans, 0], spanning[spans, 1] = count, position
                    spans += 1
        elif byte in (_NEWLINE, _RETURN):
            if byte == _RETURN and position == len(data) and not is_last:
                break
            if byte == _RETURN and position < len(data) and data[position] == _NEWLINE:
                position += 1
            cells, count = cells + 1, count + 1
            starts[cells], lines[count] = position, cells
    if is_last and position == len(data) and starts[lines[count]] < position:
        cells, count = cells + 1, count + 1
        starts[cells], lines[count] = position, cells
    return starts[: lines[count] + 1].copy(), lines[: count + 1].copy(), spanning[:spans].copy()


@njit(inline="always")
def _after_closing(data: np.ndarray, position: int) -> tuple[int, bool]:
    """Past the end of the data if the quote is not closed. Also whether a line ends on the way."""
    has_break = False
    while position < len(data):
        byte = data[np.uintp(position)]
        if byte == _QUOTE:
            if position + 1 == len(data) or data[np.uintp(position + 1)] != _QUOTE:
                break
            position += 1
        has_break |= (byte == _NEWLINE) | (byte == _RETURN)
        position += 1
    return position + 1, has_break


@njit(inline="always")
def _after_spaces(data: np.ndarray, position: int) -> int:
    while position < len(data) and data[position] == _SPACE:
        position += 1
    return position


@njit(inline="always")
def _ends_cell(data: np.ndarray, position: int, separator: int) -> bool:
    if position < len(data):
        return data[position] in (separator, _NEWLINE, _RETURN)
    return position == len(data)


@compiled
def judge_quotes(
    data: np.ndarray, closings: np.ndarray, starts: np.ndarray, ends: np.ndarray, separator: int
) -> tuple[np.ndarray, np.ndarray]:
    """For quoted texts with a line break, and the extents of their rows: whether the closing quote
    lies inside a cell, and whether the row's lines all have the same number of separators."""
    is_stray, is_even = np.zeros(len(closings), np.bool_), np.zeros(len(closings), np.bool_)
    for number in range(len(closings)):
        is_stray[number] = not _ends_cell(data, _after_spaces(data, closings[number]), separator)
        position, end, first = np.int64(starts[number]), ends[number], -1
        while position < end:
            line_start, count = position, 0
            while position < end:
                byte = data[np.uintp(position)]
                if byte <= _RETURN and byte in (_NEWLINE, _RETURN):
                    break
                count += byte == separator
                position += 1
            if position > line_start:
                first = count if first < 0 else first
                is_even[number] = count == first and count > 0
                if not is_even[number]:
                    break
            position += 1
    return is_stray, is_even


@compiled
def separate_rows(data: np.ndarray, separator: int, longest: int) -> np.ndarray:
    """Where the rows start, and the end. Only a well-formed record may span lines.

    In any other line of up to `longest` bytes that leaves a quote open, the quotes are
    overwritten with spaces, so that `scan` finds the same rows.
    """
    row_starts, start = [0], 0
    while start < len(data):
        end = _end_of_record(data, start, separator)
        if end < 0:
            end = start
            while end < len(data) and data[end] not in (_NEWLINE, _RETURN):
                end += 1
            line = data[start:end]
            if len(line) <= longest and len(scan(line, separator, True)[1]) == 1:
                line[line == _QUOTE] = _SPACE
        start = min(end + 1, len(data))
        row_starts.append(start)
    return np.array(row_starts)


@njit(inline="always")
def _end_of_record(data: np.ndarray, position: int, separator: int) -> int:
    """Before its line break; -1 unless quotes stand only around whole cells, or doubled in them."""
    while True:
        position = _after_spaces(data, position)
        if position < len(data) and data[position] == _QUOTE:
            position = _after_spaces(data, _after_closing(data, position + 1)[0])
        else:
            stops = (separator, _QUOTE, _NEWLINE, _RETURN)
            while position < len(data) and data[position] not in stops:
                position += 1
        if not _ends_cell(data, position, separator):
            return -1
        if position == len(data) or data[position] != separator:
            return position
        position += 1


@njit(inline="always")
def _content(data: np.ndarray, start: int, end: int, separator: int) -> tuple[int, int, bool]:
    """A cell without its terminator, padding and quotes, and whether it has quotes."""
    if end > start and data[end - 1] == separator:
        end -= 1
    while end > start and data[end - 1] in (_SPACE, _NEWLINE, _RETURN):
        end -= 1
    while start < end and data[start] == _SPACE:
        start += 1
    quoted = end - start > 1 and data[start] == _QUOTE and data[end - 1] == _QUOTE
    quote_length = 1 if quoted else 0
    return start + quote_length, end - quote_length, quoted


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
    data: np.ndarray, starts: np.ndarray, cells: np.ndarray, separator: int, padded: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and bytes of an Arrow string array that holds these cells; -1 is empty."""
    offsets, text = np.empty(len(cells) + 1, np.int32), np.empty(len(data), np.uint8)
    offsets[0] = length = 0
    for number in range(len(cells)):
        cell = cells[number]
        position, end, quoted = _content(data, starts[max(cell, 0)], starts[cell + 1], separator)
        if padded and not quoted and position < end:
            position = starts[cell]
            while end < starts[cell + 1] and data[end] == _SPACE:
                end += 1
        while position < end:
            text[np.uintp(length)] = byte = data[np.uintp(position)]
            length += 1
            is_doubled = quoted and byte == _QUOTE and data[np.uintp(position + 1)] == _QUOTE
            position += 2 if is_doubled else 1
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
        for position in range(start - copied):
            result[np.uintp(length + position)] = data[np.uintp(copied + position)]
        length, copied = length + start - copied, end
        if is_new:
            new, wraps = range(offsets[edits[cell] - 1], offsets[edits[cell]]), False
            for position in new:
                wraps |= not quoted and text[position] in (separator, _QUOTE, _NEWLINE, _RETURN)
            if wraps:
                result[length] = _QUOTE
                length += 1
            for position in new:
                result[length] = result[length + 1] = text[position]
                length += 2 if text[position] == _QUOTE else 1  # a quote is doubled
            if wraps:
                result[length] = _QUOTE
                length += 1
    return result[:length]

"""Fresh identifiers in the shape of the real ones, of which nothing but the shape is kept."""

import re
from collections import Counter
from collections.abc import Sequence
from math import prod
from string import ascii_lowercase, ascii_uppercase, digits

import numpy as np

from cdgmc.tables.identity.shapes import LARGEST_INTEGER, Shape
from cdgmc.tables.identity.words import share

__all__ = ["Shape", "counting_from", "numbered", "shape_of_numbers", "shape_of_text"]

FEWEST_SHARING = 5  # distinct values, before a prefix or a separator is kept
NEARLY_ALL = 0.95
CELLS_READ = 5000  # for the layout; all are read to keep clear of them
LONGEST_CODE = 128
HUGE_SPACE = 2**100  # chance alone keeps fresh values from real ones

HEX = digits + "abcdef"
UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
PROSE = re.compile(r"[^\W\d]{3} [^\W\d]{3}")
ALPHANUMERIC = re.compile("[0-9A-Za-z]")


def numbered(prefix: str) -> Shape:
    """The prefix and the row's number from 1, whatever the seed."""
    return Shape("numbered", prefix=prefix)


def counting_from(first: int) -> Shape:
    """`first` in the first row and so on, whatever the seed."""
    return Shape("number", first=first)


def shape_of_numbers(values: np.ndarray, largest_allowed: int | None) -> Shape:
    limit = min(LARGEST_INTEGER if largest_allowed is None else largest_allowed, LARGEST_INTEGER)
    top = values.max(initial=0)
    # A large float may have been rounded down from the real key.
    largest = int(top) + (int(np.spacing(top)) if values.dtype.kind == "f" else 0)
    longer = 10 ** len(str(largest))
    # Round numbers, so that they do not give the largest real one away.
    units = max(longer // 10, 10), max(longer // 100, 10)
    coarse, fine = ((largest // unit + 1) * unit for unit in units)
    ranges = [(coarse, longer), (fine, longer), (longer, 10 * longer)]
    for first, end in ranges:
        if (span := min(end, limit + 1) - first) >= max(len(values), 1):
            return Shape("number", first=first, span=span)
    return Shape("number", first=fine, span=max(min(10 * longer, limit + 1) - fine, 1))


def shape_of_text(cells: Sequence[str], is_plainly_fake: bool) -> Shape:
    """`cells` are all the distinct real values."""
    sample = list(cells[:: len(cells) // CELLS_READ + 1])
    if 2 * sum("@" in cell and " " not in cell.strip() for cell in sample) > len(sample):
        return _shapeless(cells, "@example.com")
    if is_plainly_fake or share(PROSE.search, sample) > 0.5:
        return _shapeless(cells)
    if 2 * sum(bool(UUID.fullmatch(cell)) for cell in sample) > len(sample):
        is_upper = 2 * sum(map(str.isupper, sample)) > len(sample)
        marks = {"x": HEX, "y": "89ab"}
        slots = [marks.get(mark, mark) for mark in "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx"]
        return Shape("text", slots=tuple(slot.upper() if is_upper else slot for slot in slots))
    slots = _slots(sample)
    if not slots:
        return _shapeless(cells)
    if prod(map(len, slots)) < HUGE_SPACE:
        slots = _clear_of(cells, slots)
    return Shape("text", slots=tuple(slots))


def _shapeless(cells: Sequence[str], suffix: str = "") -> Shape:
    prefix = "synthetic-"
    while any(cell.startswith(prefix) for cell in cells):
        prefix += "x-"
    return Shape("text", prefix=prefix, slots=(digits,) * 12, suffix=suffix)


def _slots(cells: list[str]) -> list[str]:
    """The characters allowed at each position, or nothing if the cells share no layout."""
    enough = max(FEWEST_SHARING, NEARLY_ALL * len(cells))
    if len(cells) < enough:
        return []
    layouts = [ALPHANUMERIC.sub("x", cell) for cell in cells]
    separators = [re.sub("x+", "x", layout) for layout in layouts]
    usual, sharing = Counter(separators).most_common(1)[0]
    if sharing < enough:
        return []
    candidates = (
        layout for layout, found in zip(layouts, separators, strict=True) if found == usual
    )
    layout, sharing = Counter(candidates).most_common(1)[0]
    has_digits = 2 * sum(bool(re.search("[0-9]", cell)) for cell in cells) > len(cells)
    is_code = has_digits or (sharing >= enough and " " not in layout)
    if not is_code or len(layout) > LONGEST_CODE:
        return []
    alike = [cell for cell, found in zip(cells, layouts, strict=True) if found == layout]
    slots, varying = [], set()
    for position, mark in enumerate(layout):
        common, sharing = Counter(cell[position : position + 1] for cell in cells).most_common(1)[0]
        if mark != "x":
            slots.append(mark)
        elif sharing >= enough and common.isalpha():  # shared digits are part of the numbers
            slots.append(common)
        else:
            seen = [cell[position] for cell in alike]
            slots.append(_classes(seen))
            varying.update(seen)
    for alphabet in (HEX, HEX.upper()):
        if varying <= set(alphabet) and any(len(slot) == 36 for slot in slots):
            return [alphabet if len(slot) > 1 else slot for slot in slots]
    return slots if varying else []


def _classes(seen: list[str]) -> str:
    """Whole classes, since the characters that were seen could spell out a real value."""
    rare = (1 - NEARLY_ALL) * len(seen)
    classes = digits, ascii_uppercase, ascii_lowercase
    return "".join(whole for whole in classes if sum(found in whole for found in seen) > rare)


def _clear_of(cells: Sequence[str], slots: list[str]) -> list[str]:
    """Narrow or lengthen the slots until no real value starts with anything that they spell."""
    free = [position for position, slot in enumerate(slots) if len(slot) > 1]
    unused = {position: _unused(cells, position, slots[position]) for position in free}
    best = max(free, key=lambda position: len(unused[position]) / len(slots[position]))
    if unused[best]:
        return [*slots[:best], unused[best], *slots[best + 1 :]]
    # Every character occurs everywhere, but in a sparse space some opening is still unused.
    for last in free[1:]:
        if prod(map(len, slots[last + 1 :])) < len(cells):
            break
        taken = {cell[: last + 1] for cell in cells}
        for attempt in range(20):
            opening = Shape("text", slots=tuple(slots[: last + 1])).cells(0, 1, attempt)[0].as_py()
            if opening not in taken:
                return [*opening, *slots[last + 1 :]]
    while not (ending := _unused(cells, len(slots), digits)):
        slots = [*slots, digits]
    return [*slots, ending]


def _unused(cells: Sequence[str], position: int, alphabet: str) -> str:
    """Half the alphabet or one character: all the unused ones would tell which are used."""
    used = {cell[position : position + 1] for cell in cells} | {"0"}  # 07 may be read as 7
    upper_half = alphabet[len(alphabet) // 2 :]
    if used.isdisjoint(upper_half):
        return upper_half
    return next((character for character in reversed(alphabet) if character not in used), "")

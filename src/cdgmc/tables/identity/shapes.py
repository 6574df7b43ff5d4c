"""What a column's identifiers look like, and the identifier of any row under any seed."""

import hashlib
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.errors import DataError

LARGEST_INTEGER = 2**63 - 1


@dataclass(frozen=True)
class Shape:
    kind: Literal["text", "number", "digits", "numbered"]  # digits spell a number
    prefix: str = ""
    slots: tuple[str, ...] = ()  # the characters allowed at each position after the prefix
    suffix: str = ""
    first: int = 0  # the smallest number
    span: int = 1  # numbers are shuffled in runs of this length

    @property
    def is_number(self) -> bool:
        return self.kind == "number"

    def cells(self, first_row: int, count: int, seed: int) -> pa.Array:
        """A row's identifier depends on nothing but the row and the seed."""
        if not count:
            return pa.array([], pa.int64() if self.is_number else pa.string())
        rows = np.arange(first_row, first_row + count, dtype=np.uint64)
        if self.kind == "numbered":
            return pc.binary_join_element_wise(self.prefix, _spelled(rows + 1), "")
        if self.kind == "digits":
            return self._numbers(rows, seed).cast(pa.string())
        return self._numbers(rows, seed) if self.is_number else self._texts(rows, seed)

    def _numbers(self, rows: np.ndarray, seed: int) -> pa.Array:
        places = rows % self.span
        offsets = rows - places + _shuffled(places, self.span, f"{seed}")
        if self.first + int(offsets.max()) > LARGEST_INTEGER:
            raise DataError("fresh identifiers do not fit in 64 bits; store the column as text")
        return pa.array(offsets.astype(np.int64) + self.first)

    def _texts(self, rows: np.ndarray, seed: int) -> pa.Array:
        # A slot that allows one character may take several bytes; the others are ASCII.
        alphabets = [
            alphabet
            for slot in (*self.prefix, *self.slots)
            for alphabet in ([slot.encode()] if len(slot) > 1 else map(_byte, slot.encode()))
        ]
        letters = np.empty((len(alphabets), len(rows)), np.uint8)
        groups = _groups(alphabets)
        for number, (positions, size) in enumerate(groups):
            values = _shuffled(rows % size, size, f"{seed} {number}")
            for position in positions:
                alphabet = np.frombuffer(alphabets[position], np.uint8)
                if len(alphabet) == 1:
                    letters[position] = alphabet[0]
                    continue
                rest = values // len(alphabet)
                letters[position] = alphabet[(values - rest * len(alphabet)).view(np.int64)]
                values = rest
        buffers = [None, pa.py_buffer(np.ascontiguousarray(letters.T))]
        fixed = pa.Array.from_buffers(pa.binary(len(alphabets)), len(rows), buffers)
        texts = fixed.cast(pa.binary()).cast(pa.string())
        # The first group alone makes rows unique. Once it is used up, they count its laps too.
        laps = rows // groups[0][1]
        if not laps[-1] and not self.suffix:
            return texts
        endings = pc.if_else(laps > 0, _spelled(laps), "") if laps[-1] else ""
        return pc.binary_join_element_wise(texts, endings, self.suffix, "")

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"slots": list(self.slots)}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Shape":
        arguments: dict[str, Any] = saved | {"slots": tuple(saved["slots"])}
        shape = cls(**arguments)
        are_slots_valid = all(
            len(slot) == 1 or (slot.isascii() and len(set(slot)) == len(slot) > 1)
            for slot in shape.slots
        )
        is_kind_valid = shape.kind in ("number", "digits", "numbered") or (
            shape.kind == "text" and bool(shape.slots)
        )
        if not (is_kind_valid and are_slots_valid and 1 <= shape.span <= LARGEST_INTEGER):
            raise DataError("the saved shape of an identifier is damaged")
        return shape


def _byte(value: int) -> bytes:
    return bytes([value])


def _spelled(numbers: np.ndarray) -> pa.Array:
    return pa.array(numbers).cast(pa.string())


def _groups(alphabets: list[bytes]) -> list[tuple[list[int], int]]:
    """Runs of positions that one integer can fill, from the right, and how many ways they can."""
    groups: list[tuple[list[int], int]] = []
    positions: list[int] = []
    size = 1
    for position in reversed(range(len(alphabets))):
        if size * len(alphabets[position]) > LARGEST_INTEGER:
            groups.append((positions, size))
            positions, size = [], 1
        positions.append(position)
        size *= len(alphabets[position])
    return [*groups, (positions, size)]


def _shuffled(places: np.ndarray, size: int, key: str) -> np.ndarray:
    """Where the key's permutation of range(size) sends the places, without building it."""
    if size == 1:
        return places
    bits = (size - 1).bit_length()
    rounds = np.frombuffer(hashlib.sha512(key.encode()).digest(), "<u8").reshape(4, 2)

    def scrambled(values: np.ndarray) -> np.ndarray:
        # Every step can be undone on numbers of this many bits, so no two values meet.
        values = values.copy()
        for factor, addend in rounds:
            values *= factor | 1
            values += addend
            values &= 2**bits - 1
            values ^= values >> (bits + 1) // 2
        return values

    # A value that lands past the end goes on along its cycle until it is back in range.
    shuffled = scrambled(places)
    outside = np.flatnonzero(shuffled >= size)
    while len(outside):
        shuffled[outside] = moved = scrambled(shuffled[outside])
        outside = outside[moved >= size]
    return shuffled

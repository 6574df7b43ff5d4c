"""Columns of categories."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.grammar.spelling import spell_number
from cdgmc.plan.steps import Exact
from cdgmc.tables.columns.base import Cells, Column, Profile, Reading, mask, stored_as
from cdgmc.tables.header import fold


def label_key(label: str) -> str:
    """The same for spellings such as `Paid off.` and `paid_off`, or `007` and `7.0`."""
    joined = re.sub(r"(?<!\d) | (?!\d)|(?<=[^\W\d])[_-](?=\w)|\.$", "", fold(label))
    return re.sub(r"^0*(\d+)(\.0*)?$", r"\1", joined)


class Labels(Cells):
    """Spaces around a label do not count. Only an empty cell is missing: NA may be a label."""

    def __init__(self, array: pa.Array, reading: Reading, first_row: int) -> None:
        super().__init__(array, reading, first_row)
        if pa.types.is_floating(array.type):
            array = pc.if_else(pc.is_nan(array), None, array)
        encoded = array.cast(pa.string()).dictionary_encode()
        self._labels = [label.strip() for label in encoded.dictionary.to_pylist()] + [""]
        self._indices = encoded.indices.fill_null(len(self._labels) - 1).to_numpy()
        self._gaps = {"", *map(spell_number, reading.missing_codes)}

    def profile(self) -> Profile:
        counts: Counter[str] = Counter()
        for label, count in zip(self._labels, np.bincount(self._indices).tolist(), strict=False):
            if label not in self._gaps:
                counts[label] += count
        return Profile("category", labels=counts)

    def floats(self, column: Column) -> np.ndarray:
        found, known = pa.array(self._labels), [label.strip() for label in column.type.labels]
        # A label that the declaration lacks gets the code after the last, which breaks its range.
        codes = pc.index_in(found, pa.array(known, pa.string())).fill_null(len(known)).to_numpy()
        is_gap = mask(pc.is_in(found, pa.array(self._gaps)))
        self._codes = np.asarray(np.where(is_gap, np.nan, codes)[self._indices])
        return self._codes

    def respell(self, column: Column) -> np.ndarray:
        """Read `Male` as the declared `male` from now on. Returns the rows that this changes."""
        is_unknown = self._codes == len(column.type.labels)
        if not is_unknown.any():
            return np.empty(0, np.intp)
        keys = [label_key(label) for label in column.type.labels]
        counts = Counter(keys)
        meant = {key: code for code, key in enumerate(keys) if counts[key] == 1}
        codes = np.array([meant.get(label_key(label), -1) for label in self._labels])[self._indices]
        rows = np.flatnonzero(is_unknown & (codes >= 0))
        self._codes[rows] = codes[rows]
        return rows

    def exact(self, row: int, column: Column) -> Exact:
        return int(self._codes[row])

    def encode(self, rows: np.ndarray, values: np.ndarray, column: Column) -> pa.Array:
        labels = pa.array(column.type.labels).take(values)
        return stored_as(labels, self.array.type, self.reading.name, "convert it to text")

"""Replace some cells of an Arrow array."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.tables.columns.base import plain_array, stored_as


def patched(old: pa.Array, rows: np.ndarray, cells: pa.Array, name: object) -> pa.Array:
    """`old`, the column `name`, with these cells in these rows."""
    if pa.types.is_dictionary(old.type):
        return _patched_dictionary(old, rows, cells, name)
    # Each row takes its old cell, or a new one from behind the old ones.
    sources = np.arange(len(old))
    sources[rows] = np.arange(len(old), len(old) + len(rows))
    return pa.concat_arrays([plain_array(old), cells]).take(sources).cast(old.type)


def _patched_dictionary(old: pa.Array, rows: np.ndarray, cells: pa.Array, name: object) -> pa.Array:
    """Every label stays, in its order. A new one goes last, unless that order is by value."""
    known = plain_array(old.dictionary)
    labels = pa.concat_arrays([known, cells.filter(pc.invert(pc.is_in(cells, known))).unique()])
    if old.type.ordered and known.equals(known.sort()):
        labels = labels.sort()
    old_codes = pc.index_in(known, labels).take(old.indices)
    codes = patched(old_codes, rows, pc.index_in(cells, labels), name)
    codes = stored_as(codes, old.type.index_type, name, "give its dictionary wider indices")
    return pa.DictionaryArray.from_arrays(
        codes, labels.cast(old.type.value_type), ordered=old.type.ordered
    )

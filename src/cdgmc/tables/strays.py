"""Numbers that lie on a grid, such as cents, but for a few."""

import numpy as np
import pyarrow as pa

from cdgmc.tables.columns.base import MOST_PLACES, is_text
from cdgmc.tables.fields import Field

_MOST_STRAYS = 0.1  # of a column's different values


def places_but_for_strays(field: Field, values: np.ndarray, min_count: int) -> int | None:
    """The decimal places of a coarser grid than the column's, if only strays lie off it.

    Strays are too few to be kept, or lie on no grid nearby, as halves among whole numbers would.
    """
    column_type = field.column.type
    can_stray = is_text(field.template) or pa.types.is_floating(field.template.type)
    is_fine = column_type.kind == "number" and column_type.step != 1
    if field.identifier or not (is_fine and can_stray and len(values)):
        return None
    finest = column_type.places if column_type.step else MOST_PLACES + 1
    levels, counts = np.unique(values, return_counts=True)
    noise = 4 * field.column.format.epsilon * np.abs(levels)

    def strays(places: int) -> np.ndarray:
        return np.asarray(np.abs(levels - np.round(levels, places)) > noise)

    for places in range(finest):
        if noise.max() * 10**places > 1e-2:  # the floats are so coarse that any would seem on it
            break
        off = strays(places)
        are_few = counts[off].sum() < min_count or 2 * strays(places + 2).sum() > off.sum()
        if off.mean() <= _MOST_STRAYS and are_few:
            return places
    return None

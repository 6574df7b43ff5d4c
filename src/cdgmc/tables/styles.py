"""Times that one column writes in several ways: as partial dates, or with several offsets."""

from collections.abc import Sequence
from datetime import tzinfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cdgmc.compiler.types import ColumnType
from cdgmc.plan.numbers import NumberFormat
from cdgmc.tables.columns.base import Cells, Column, Reading
from cdgmc.tables.columns.spelled_times import SpelledTimes
from cdgmc.tables.columns.times import DATE_LENGTH, IsoTimes, offset_of, offsets_written
from cdgmc.tables.fields import PRESENT, Field, Values

A_MADE_UP_TIME = 946_782_245  # 2000-01-02 03:04:05, which shows whether zeros are written


def styles_in(cells: Cells, column: Column) -> tuple[list[str], np.ndarray] | None:
    """A made-up cell in each style, the commonest first, and each row's style."""
    if not (isinstance(cells, IsoTimes) or (isinstance(cells, SpelledTimes) and cells.has_offsets)):
        return None
    # The digits of the date, and the offset. How long a clock is makes no style of its own.
    lengths = pc.binary_length(cells.written)
    has_clock = pc.greater(lengths, DATE_LENGTH)
    keys = pc.if_else(has_clock, offsets_written(cells.written), lengths.cast(pa.string()))
    numbered = keys.dictionary_encode().indices.fill_null(-1).to_numpy()
    _, firsts, counts = np.unique(numbered, return_index=True, return_counts=True)
    rows = firsts[np.argsort(-counts, kind="stable")]
    rows = rows[numbered[rows] >= 0]
    # All show the same clock, which so tells nothing of an offset that is taken out later.
    offsets = (int(offset_of(key).total_seconds()) for key in keys.take(rows).to_pylist())
    made_up = np.array([(A_MADE_UP_TIME - offset) // column.type.unit for offset in offsets])
    examples = cells.encode(rows, made_up, column).to_pylist()
    examples = [
        example[:length] if length <= DATE_LENGTH else example
        for example, length in zip(examples, lengths.take(rows).to_pylist(), strict=True)
    ]
    ranks = np.zeros(len(rows) + 1)  # the last is for missing cells, at -1
    ranks[numbered[rows]] = np.arange(len(rows))
    return examples, ranks[numbered]


def hidden_field(name: str, examples: Sequence[str]) -> Field:
    column_type = ColumnType("category", 1, tuple(examples))
    column = Column(Reading(name, "category"), column_type, NumberFormat(False, 1, True), False)
    return Field(name, column, pa.array(examples[:1]), is_hidden=True)


class Styles:
    """The style of each row of one field."""

    def __init__(self, field: Field, fields: Sequence[Field], table: Values) -> None:
        assert field.styles is not None
        # The field's own template comes last, for a row whose style is blank.
        self.examples = [*fields[field.styles].column.type.labels, field.template[0].as_py()]
        values, states = table.values[field.styles], table.states[field.styles]
        self.chosen = np.where(states == PRESENT, values, len(self.examples) - 1).astype(np.intp)

    @property
    def lengths(self) -> np.ndarray:
        return np.array(list(map(len, self.examples)))[self.chosen]

    @property
    def offsets(self) -> np.ndarray:
        """In seconds."""
        return self._offsets_of_examples()[self.chosen]

    def follow(self, offsets: np.ndarray) -> None:
        """Give each row a style with this offset, where there is one."""
        for number, offset in reversed(list(enumerate(self._offsets_of_examples()))):
            self.chosen[offsets == offset] = number

    def _offsets_of_examples(self) -> np.ndarray:
        return np.array([offset_of(text[DATE_LENGTH:]).total_seconds() for text in self.examples])


def offsets_in(zone: str | tzinfo, seconds: np.ndarray) -> np.ndarray:
    """What a zone's clocks are ahead of UTC at these instants, in seconds."""
    instants = pd.DatetimeIndex(np.floor(seconds).astype(np.int64).astype("M8[s]"))
    local = instants.tz_localize("UTC").tz_convert(zone).tz_localize(None)
    return np.asarray((local - instants).total_seconds())

"""Consecutive rows of the ruled columns, in the form that the kernel takes."""

from collections.abc import Mapping, Sequence

import numpy as np

from cdgmc.plan.steps import Exact
from cdgmc.runtime.kernel import masks
from cdgmc.tables.columns.base import Cells, Column


class Block:
    def __init__(
        self, cells: Mapping[str, Cells], columns: Sequence[Column], rows: int, first_row: int
    ) -> None:
        self.cells, self.rows, self.first_row = cells, rows, first_row
        self.columns = {column.reading.name: column for column in columns}
        self.floats = {name: cells[name].floats(column) for name, column in self.columns.items()}
        self.inexact = {
            name: cells[name].inexact_rows(column) for name, column in self.columns.items()
        }
        leeways = ((name, cells[name].leeway(column)) for name, column in self.columns.items())
        self.leeway = {name: steps for name, steps in leeways if steps is not None}

    def exact(self, name: str, row: int) -> Exact:
        if name in self.leeway and self.leeway[name][row]:
            return int(self.floats[name][row])  # a repair chooses its day
        return self.cells[name].exact(row, self.columns[name])

    def matrix(self, names: Sequence[str], rows: np.ndarray | None = None) -> np.ndarray:
        """A copy of these columns, padded with zeros to whole blocks of the kernel."""
        count = self.rows if rows is None else len(rows)
        matrix = np.empty((len(names), masks.blocks_for(count) * masks.WIDTH))
        matrix[:, count:] = 0
        for target, name in zip(matrix, names, strict=True):
            target[:count] = self.floats[name] if rows is None else self.floats[name][rows]
        return matrix

"""A pass's working matrix. Each of its rows, a register, holds a column, constant or bound."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor

_SPARE_ROWS = 24  # padding that costs less than one more round of calls


class Layout:
    """Hands out the rows."""

    def __init__(self, columns: int, dtype: torch.dtype, device: torch.device) -> None:
        self.dtype, self.device = dtype, device  # of the tensor that is corrected
        self.rows = columns
        self.constants: dict[float, int] = {}

    def take(self, owners: Collection[Any], *indexes: dict[Any, int]) -> slice:
        """A new row for each of `owners`, which is entered in each of `indexes`."""
        first, self.rows = self.rows, self.rows + len(owners)
        for index in indexes:
            index.update((owner, row) for row, owner in enumerate(owners, first))
        return slice(first, self.rows)

    def index(self, rows: Sequence[int]) -> Tensor:
        return torch.tensor(rows, dtype=torch.int64, device=self.device)

    def column(self, values: Sequence[float], dtype: torch.dtype = torch.float64) -> Tensor:
        return torch.tensor(values, dtype=dtype, device=self.device).view(-1, 1)


class Reduction:
    """The maximum or minimum of each of several sets of rows, in a few calls."""

    def __init__(self, layout: Layout, sets: Sequence[Sequence[int]], largest: bool) -> None:
        self._reduce: Callable[[Tensor, int], Tensor] = torch.amax if largest else torch.amin
        # Sets are padded to one length, in several batches if their lengths differ much.
        batches: list[list[int]] = []
        padding = 0
        for number in sorted(range(len(sets)), key=lambda number: -len(sets[number])):
            padding += len(sets[batches[-1][0]]) - len(sets[number]) if batches else 0
            if not batches or padding > _SPARE_ROWS:
                batches.append([])
                padding = 0
            batches[-1].append(number)
        self._batches = []
        for batch in batches:
            length = len(sets[batch[0]])
            batch.sort()
            rows = [
                sets[number][place % len(sets[number])]
                for place in range(length)
                for number in batch
            ]
            self._batches.append((layout.index(rows), length, len(batch)))
        joined = [number for batch in batches for number in batch]
        self._unsort = layout.index(sorted(range(len(sets)), key=joined.__getitem__))

    def __call__(self, matrix: Tensor) -> Tensor:
        results = []
        for rows, length, count in self._batches:
            gathered = matrix.index_select(0, rows)
            if length > 1:
                gathered = self._reduce(gathered.view(length, count, -1), 0)
            results.append(gathered)
        return results[0] if len(results) == 1 else torch.cat(results).index_select(0, self._unsort)

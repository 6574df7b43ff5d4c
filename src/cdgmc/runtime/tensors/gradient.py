"""The backward pass: a moved value hands its gradient to the columns that its bound reads."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor

from cdgmc.runtime.exact.placing import UNMOVED
from cdgmc.runtime.lowering import Slot
from cdgmc.runtime.tensors.registers import Layout


class Slope(NamedTuple):
    """The derivative of slot `owner` by slot `source`, in the rows where `pick` set the owner."""

    owner: int
    pick: int
    source: int
    value: float


class Gradient:
    def __init__(self, slots: Sequence[Slot], dtype: torch.dtype, device: torch.device) -> None:
        layout = Layout(len(slots), dtype, device)
        terms = [
            Slope(number, pick, source, slope)
            for number, slot in reversed(list(enumerate(slots)))
            for pick, slopes in slot.slopes.items()
            for source, slope in slopes
            if slot.equation in (0, pick)
        ]
        self.size = len(terms)
        # An equality sets its column's gradient even in a row that already satisfied it.
        determined = [number for number, slot in enumerate(slots) if slot.equation]
        self._determined = layout.index(determined) if determined else None
        self._equations = layout.column([s.equation for s in slots if s.equation], torch.int32)
        self._owners = layout.index([term.owner for term in terms])
        self._picks = layout.column([term.pick for term in terms], torch.int32)
        self._slopes = layout.column([term.value for term in terms], dtype)
        self._levels = []
        start = 0
        for _, members in groupby(terms, lambda term: slots[term.owner].level):
            sources = layout.index([term.source for term in members])
            rows = slice(start, start + len(sources))
            self._levels.append((rows, self._owners[rows], sources))
            start = rows.stop

    def run(self, gradient: Tensor, picks: Tensor) -> Tensor:
        """From the gradient by the corrected slots, which it overwrites, that by the given ones."""
        if self._determined is not None:
            equations = self._equations.expand(-1, picks.shape[1])
            picks = picks.index_copy(0, self._determined, equations)
        slopes = _equal(picks.index_select(0, self._owners), self._picks) * self._slopes
        for rows, owners, sources in self._levels:
            gradient.index_add_(0, sources, gradient.index_select(0, owners) * slopes[rows])
        return gradient * _equal(picks, UNMOVED)


def _equal(picks: Tensor, value: Tensor | int) -> Tensor:
    """1 or 0, without the slower boolean kernels."""
    return torch.eq(picks, value, out=torch.empty_like(picks))

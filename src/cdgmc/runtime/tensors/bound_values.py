"""Compute the values of one stage's bounds from the earlier columns, for a batch of rows."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from cdgmc.runtime.lowering import Bound, Slot
from cdgmc.runtime.tensors.registers import Layout
from cdgmc.runtime.tensors.sums import Previous, Sums, sum_kind

Flags = list[tuple[Tensor, Tensor]]  # slots, and for each a mask over the batch

_MOST_SUMS = 48  # in one dense product


def needs_arithmetic(bound: Bound, margin: float) -> bool:
    return bool(margin and bound.margin) or (bool(bound.sources) and not bound.is_copy)


class BoundValues:
    """For each bound, a register with its edge and one with its landing. See `Bound`."""

    def __init__(
        self, bounds: Iterable[Bound], slots: Sequence[Slot], layout: Layout, margin: float
    ) -> None:
        self.edge_row: dict[Bound, int] = {}
        self.landing_row: dict[Bound, int] = {}
        beside: list[Bound] = []  # the edge is the next float after another column, or further
        alike: dict[tuple[bool, ...], list[Bound]] = {}
        for bound in dict.fromkeys(bounds):
            if needs_arithmetic(bound, margin):
                on_grid = bool(slots[bound.column].step.scale)
                alike.setdefault((on_grid, *sum_kind(bound, margin)), []).append(bound)
            elif not bound.sources:
                self.edge_row[bound] = layout.constants[bound.edge]
                self.landing_row[bound] = layout.constants[bound.landing]
            elif bound.strict:
                beside.append(bound)
            else:
                self.edge_row[bound] = self.landing_row[bound] = bound.sources[0]
        beside.sort(key=lambda bound: -bound.skip)
        skips = range(1, beside[0].skip) if beside else ()
        self._further = [sum(bound.skip > done for bound in beside) for done in skips]
        self._beside = layout.take(beside, self.edge_row, self.landing_row) if beside else None
        self._beside_sources = layout.index([bound.sources[0] for bound in beside])
        self._beside_towards = layout.column(
            [bound.sign * torch.inf for bound in beside], layout.dtype
        )
        self._sums = []
        for similar in alike.values():
            for start in range(0, len(similar), _MOST_SUMS):
                part = similar[start : start + _MOST_SUMS]
                sums = Sums(part, slots[part[0].column].format, margin, layout)
                edges = layout.take(part, self.edge_row, self.landing_row)
                landings = layout.take(part, self.landing_row) if sums.is_loose else edges
                self._sums.append((sums, edges, landings))

    def fill(self, registers: Tensor, previous: Previous | None, undecided: Flags) -> None:
        if self._beside:
            towards = self._beside_towards
            edges = registers.index_select(0, self._beside_sources).to(towards.dtype)
            edges.nextafter_(towards)
            for count in self._further:
                edges[:count].nextafter_(towards[:count])
            registers[self._beside] = edges
        for sums, rows, landing_rows in self._sums:
            registers[rows], landing, doubts = sums.evaluate(registers, previous)
            if landing is not None:
                registers[landing_rows] = landing
            if doubts is not None:
                undecided.append((sums.columns, doubts))

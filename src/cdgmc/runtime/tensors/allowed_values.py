"""The limits that a wave's clauses set, for a batch of rows."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cdgmc.runtime.lowering import Bound, Test
from cdgmc.runtime.tensors.bound_values import Edges
from cdgmc.runtime.tensors.registers import Layout, Reduction


class Guards:
    """Which clauses are already met by earlier columns."""

    def __init__(self, tests: Sequence[Test], edges: Edges, layout: Layout) -> None:
        guards = {guard: None for test in tests for guard in test.guards}
        bounds = {bound: None for guard in guards for bound in guard}
        guard_rows = {guard: row for row, guard in enumerate(guards)}
        bound_rows = {bound: row for row, bound in enumerate(bounds)}
        pairs = [(bound.column, edges.row[bound])[:: bound.sign] for bound in bounds]
        self._greater, self._lesser = (layout.index(side) for side in zip(*pairs, strict=True))
        self._all = Reduction(layout, [[bound_rows[b] for b in guard] for guard in guards], False)
        self._any = Reduction(layout, [[guard_rows[g] for g in t.guards] for t in tests], True)
        self.row: dict[Test, int] = {}
        self._rows = layout.take(tests, self.row)

    def fill(self, registers: Tensor) -> None:
        """Store +inf for a clause that still binds, and -inf for one that is met."""
        room = registers.index_select(0, self._greater)
        room -= registers.index_select(0, self._lesser)
        room = self._any(self._all(room))
        torch.mul(room.sign_().add_(0.5), -torch.inf, out=registers[self._rows])


class Side:
    """The lower or the upper limits of a wave's columns."""

    def __init__(
        self,
        tests: Sequence[Sequence[Test]],
        sign: int,
        rows: dict[Bound, int],
        binding: dict[Test, int],
        layout: Layout,
    ) -> None:
        def choices(test: Test) -> list[int]:
            return [rows[bound] for bound in test.bounds if bound.sign == sign]

        own = [[test for test in each if choices(test)] for each in tests]
        computed = {t: None for each in own for t in each if t.guards or len(choices(t)) > 1}
        row_of: dict[Test, int] = {}
        self._rows = layout.take(computed, row_of)
        self._sign = sign
        self._weakest = Reduction(layout, list(map(choices, computed)), sign < 0)
        always = layout.constants[torch.inf]
        self._binding = layout.index([binding.get(test, always) for test in computed])
        limits = [[row_of.get(t, choices(t)[0]) for t in each if not t.is_hole] for each in own]
        unbounded = [layout.constants[-sign * torch.inf]]
        self._tightest = Reduction(layout, [each or unbounded for each in limits], sign > 0)
        self.is_limited = any(limits)
        holes = [row_of.get(t, choices(t)[0]) for each in own for t in each if t.is_hole]
        self.holes = layout.index(holes)
        self.has_holes = bool(holes)

    def evaluate(self, registers: Tensor) -> Tensor | None:
        """Each column's tightest limit, or None if no column has one."""
        if len(self._binding):
            binding = registers.index_select(0, self._binding)
            if self._sign > 0:
                torch.minimum(self._weakest(registers), binding, out=registers[self._rows])
            else:
                torch.maximum(self._weakest(registers), binding.neg_(), out=registers[self._rows])
        return self._tightest(registers) if self.is_limited else None


class Limits:
    """Both sides, evaluated."""

    def __init__(self, sides: tuple[Side, Side], registers: Tensor) -> None:
        self.low, self.high = (side.evaluate(registers) for side in sides)
        self.is_limited = self.low is not None or self.high is not None
        if sides[0].has_holes:
            self.tops, self.bottoms = (registers.index_select(0, side.holes) for side in sides)

    def contain(self, values: Tensor) -> Tensor:
        """Which values are finite and within the outer limits."""
        room = values - values
        if self.low is not None:
            room = room.minimum(values - self.low)
        if self.high is not None:
            room = room.minimum(self.high - values)
        return room >= 0

"""The values that a stage's clauses allow, for a batch of rows: an interval, less its holes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cdgmc.runtime.lowering import Bound, Test
from cdgmc.runtime.tensors.registers import Layout, Reduction


class Guards:
    """Which clauses are already met by earlier columns."""

    def __init__(self, tests: Sequence[Test], edge_row: dict[Bound, int], layout: Layout) -> None:
        guards = {guard: None for test in tests for guard in test.guards}
        bounds = {bound: None for guard in guards for bound in guard}
        guard_rows = {guard: row for row, guard in enumerate(guards)}
        bound_rows = {bound: row for row, bound in enumerate(bounds)}
        # A bound holds where its greater row is at least its lesser one.
        self._greater = layout.index([b.column if b.sign > 0 else edge_row[b] for b in bounds])
        self._lesser = layout.index([edge_row[b] if b.sign > 0 else b.column for b in bounds])
        bounds_by_guard = [[bound_rows[bound] for bound in guard] for guard in guards]
        guards_by_test = [[guard_rows[guard] for guard in test.guards] for test in tests]
        self._all = Reduction(layout, bounds_by_guard, largest=False)
        self._any = Reduction(layout, guards_by_test, largest=True)
        self.row: dict[Test, int] = {}
        self._rows = layout.take(tests, self.row)

    def fill(self, registers: Tensor) -> None:
        """Store +inf for a clause that still binds, and -inf for one that is met."""
        room = registers.index_select(0, self._greater)
        room -= registers.index_select(0, self._lesser)
        room = self._any(self._all(room))
        torch.mul(room.sign_().add_(0.5), -torch.inf, out=registers[self._rows])


class OneSidedLimits:
    """The lower limits (sign 1) or the upper limits (sign -1) of a stage's columns."""

    def __init__(
        self,
        tests_by_column: Sequence[Sequence[Test]],
        sign: int,
        rows: dict[Bound, int],
        binding: dict[Test, int],
        layout: Layout,
    ) -> None:
        def choices(test: Test) -> list[int]:
            return [rows[bound] for bound in test.bounds if bound.sign == sign]

        relevant = [[test for test in tests if choices(test)] for tests in tests_by_column]
        every = [test for tests in relevant for test in tests]
        # A clause with one bound and no guard needs no row beside that bound's.
        computed = {test: None for test in every if test.guards or len(choices(test)) > 1}
        row_of = {test: choices(test)[0] for test in every}
        self._rows = layout.take(computed, row_of)
        self._sign = sign
        self._weakest = Reduction(layout, list(map(choices, computed)), largest=sign < 0)
        always = layout.constants[torch.inf]
        self._binding = layout.index([binding.get(test, always) for test in computed])
        limits = [[row_of[test] for test in tests if not test.is_hole] for tests in relevant]
        no_limit = [layout.constants[-sign * torch.inf]]
        self.is_limited = any(limits)
        limits = [column_limits or no_limit for column_limits in limits]
        self._tightest = Reduction(layout, limits, largest=sign > 0)
        holes = [row_of[test] for test in every if test.is_hole]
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


class AllowedValues:
    """From `low` to `high`, but not strictly between a hole's bottom and its top."""

    def __init__(self, lower: OneSidedLimits, upper: OneSidedLimits, registers: Tensor) -> None:
        self.low, self.high = lower.evaluate(registers), upper.evaluate(registers)
        self.is_limited = self.low is not None or self.high is not None
        if lower.has_holes:
            self.tops = registers.index_select(0, lower.holes)
            self.bottoms = registers.index_select(0, upper.holes)

    def contain(self, values: Tensor) -> Tensor:
        """Which values are finite and within the outer limits."""
        room = values - values
        if self.low is not None:
            room = room.minimum(values - self.low)
        if self.high is not None:
            room = room.minimum(self.high - values)
        return room >= 0

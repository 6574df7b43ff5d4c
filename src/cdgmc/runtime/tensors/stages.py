"""A stage: columns that do not read each other, corrected together for a batch of rows."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cdgmc.runtime.lowering import Bound, Slot
from cdgmc.runtime.tensors.allowed_values import AllowedValues, Guards, OneSidedLimits
from cdgmc.runtime.tensors.bound_values import BoundValues, Flags
from cdgmc.runtime.tensors.registers import Layout, Reduction
from cdgmc.runtime.tensors.snapping import Lattices
from cdgmc.runtime.tensors.sums import Previous


class Stage:
    def __init__(self, slots: Sequence[Slot], rows: slice, layout: Layout, margin: float) -> None:
        members = slots[rows]
        tests = [slot.tests for slot in members]
        every = list({test: None for slot in members for test in slot.tests})
        bounds = [b for test in every for part in (test.bounds, *test.guards) for b in part]
        self.bounds = BoundValues(bounds, slots, layout, margin)
        guarded = [test for test in every if test.guards]
        self._guards = Guards(guarded, self.bounds.edge_row, layout) if guarded else None
        self.binding = self._guards.row if self._guards else {}

        def limits_from(rows: dict[Bound, int]) -> tuple[OneSidedLimits, OneSidedLimits]:
            lower = OneSidedLimits(tests, 1, rows, self.binding, layout)
            return lower, OneSidedLimits(tests, -1, rows, self.binding, layout)

        self._limits = limits_from(self.bounds.edge_row)
        is_loose = any(bound.tolerance > 0 for test in every for bound in test.bounds)
        self._landings = limits_from(self.bounds.landing_row) if is_loose else self._limits
        self.rows, self._slots = rows, layout.index(range(rows.start, rows.stop))
        self._scales = layout.column([slot.step.scale or 1 for slot in members])
        self._written_only = layout.column([slot.written_only for slot in members], torch.bool)
        self._is_category = members[0].step.category
        owners = [n for n, slot in enumerate(members) for test in slot.tests if test.is_hole]
        self._hole_owners = layout.index(owners)
        self._has_holes = bool(owners)
        if owners:
            # A column without holes takes the spare last row, which never pushes.
            holes = [
                [hole for hole, owner in enumerate(owners) if owner == member] or [len(owners)]
                for member in range(len(members))
            ]
            self._farthest = Reduction(layout, holes, largest=True)
        self._lattices = Lattices(members, layout) if any(s.lattice for s in members) else None
        self.unsnapped = layout.take(members) if self._lattices else rows

    def run(
        self, registers: Tensor, given: Tensor, previous: Previous | None, undecided: Flags
    ) -> Flags:
        """Correct its rows of `registers`, and say which are stuck. `given` is the input."""
        stuck: Flags = []
        self.bounds.fill(registers, previous, undecided)
        if self._guards:
            self._guards.fill(registers)
        allowed = AllowedValues(*self._limits, registers)
        values, given = registers[self.rows], given[self.rows]
        low, high = allowed.low, allowed.high
        start = values.clone() if self._is_category else values
        if self._lattices and self._has_holes:
            # From inside a hole, the nearer edge need not have the nearer lattice point.
            clamped = values.clamp(low, high) if allowed.is_limited else values
            was_in_a_hole = self._push(clamped, allowed, 1) != clamped
            stuck.append((self._slots, was_in_a_hole & self._lattices.applies))
        if self._landings is self._limits:
            self._move(values, given, allowed)
        else:
            self._move_to_landings(registers, values, given, allowed, stuck)
        if self._is_category and low is not None:
            first = self._push(low, allowed, 1)
            torch.where(values == start, values, first, out=values)
        if self._lattices:
            registers[self.unsnapped] = values
            values.copy_(self._lattices.snap(registers, values, given, allowed))
            stuck.append((self._slots, self._push(values, allowed, 1) != values))
        if self._has_holes or self._lattices:
            stuck.append((self._slots, ~allowed.contain(values)))
        elif low is not None and high is not None and not (high - low).amin().item() >= 0:
            stuck.append((self._slots, ~(low <= high)))
        return stuck

    def _move(self, values: Tensor, given: Tensor, allowed: AllowedValues) -> None:
        """Move `values` in place to the nearest value within the limits and outside the holes."""
        low, high = allowed.low, allowed.high
        if allowed.is_limited:
            values.clamp_(low, high)
        if self._has_holes:
            up, down = (self._push(values, allowed, sign) for sign in (1, -1))
            take_up = given > ((up * 0.5 + down * 0.5) / self._scales).to(given.dtype)
            if low is not None:
                take_up |= down < low
            if high is not None:
                take_up &= up <= high
            torch.where(take_up, up, down, out=values)

    def _move_to_landings(
        self, registers: Tensor, values: Tensor, given: Tensor, allowed: AllowedValues, stuck: Flags
    ) -> None:
        """A value may stay by the equality tolerance, but moves by it only as a last resort."""
        tight, moved = AllowedValues(*self._landings, registers), values.clone()
        stays = allowed.contain(values)
        if self._has_holes:
            stays &= self._push(values, allowed, 1) == values
        self._move(moved, given, tight)
        failed = ~(tight.contain(moved) | stays)
        if failed.any():
            leaning = values.clamp(tight.low, tight.high) if tight.is_limited else values.clone()
            self._move(leaning, given, allowed)
            moved = torch.where(failed, leaning, moved)
            stuck.append((self._slots, failed & self._written_only))
        torch.where(stays, values, moved, out=values)

    def _push(self, values: Tensor, allowed: AllowedValues, sign: int) -> Tensor:
        """The nearest values in one direction that lie in no hole."""
        if not self._has_holes:
            return values
        tops, bottoms = allowed.tops, allowed.bottoms
        exits = tops if sign > 0 else -bottoms
        pushes = exits.new_full((len(exits) + 1, exits.shape[1]), -torch.inf)
        while True:
            by_hole = values.index_select(0, self._hole_owners)
            # 1 inside a hole. On the CPU, arithmetic is several times faster than masks.
            inside = torch.minimum(by_hole - bottoms, tops - by_hole).sign_()
            if not inside.amax().item() > 0:
                return values
            torch.minimum(exits, inside.sub_(0.5).mul_(torch.inf), out=pushes[:-1])
            values = (values * sign).maximum(self._farthest(pushes)) * sign

"""A wave: columns that do not read each other, corrected together for a batch of rows."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cdgmc.runtime.lowering import Bound, Slot
from cdgmc.runtime.tensors.allowed_values import Guards, Limits, Side
from cdgmc.runtime.tensors.bound_values import Edges, Flags
from cdgmc.runtime.tensors.registers import Layout, Reduction
from cdgmc.runtime.tensors.snapping import Lattices
from cdgmc.runtime.tensors.sums import Previous


class Wave:
    def __init__(self, slots: Sequence[Slot], rows: slice, layout: Layout, margin: float) -> None:
        members = slots[rows]
        tests = [slot.tests for slot in members]
        every = list({test: None for each in tests for test in each})
        bounds = [b for test in every for part in (test.bounds, *test.guards) for b in part]
        self.edges = Edges(bounds, slots, layout, margin)
        guarded = [test for test in every if test.guards]
        self._guards = Guards(guarded, self.edges, layout) if guarded else None
        self.binding = self._guards.row if self._guards else {}

        def sides(rows: dict[Bound, int]) -> tuple[Side, Side]:
            lower, upper = (Side(tests, sign, rows, self.binding, layout) for sign in (1, -1))
            return lower, upper

        self._limits = sides(self.edges.row)
        is_loose = any(bound.tolerance > 0 for test in every for bound in test.bounds)
        self._landings = sides(self.edges.landing) if is_loose else self._limits
        self.rows, self._slots = rows, layout.index(range(rows.start, rows.stop))
        self._scales = layout.column([slot.step.scale or 1 for slot in members])
        self._written_only = layout.column([slot.written_only for slot in members], torch.bool)
        self._is_category = members[0].step.category
        owners = [at for at, each in enumerate(tests) for test in each if test.is_hole]
        self._hole_owners = layout.index(owners)
        self._has_holes = bool(owners)
        if owners:
            # A column without holes takes the spare last row, which never pushes.
            holes = [[h for h, o in enumerate(owners) if o == at] for at in range(len(tests))]
            self._farthest = Reduction(layout, [each or [len(owners)] for each in holes], True)
        self._lattices = Lattices(members, layout) if any(s.lattice for s in members) else None
        self.unsnapped = layout.take(members) if self._lattices else rows

    def run(
        self, registers: Tensor, given: Tensor, previous: Previous | None, undecided: Flags
    ) -> Flags:
        """Correct its rows of `registers`, and say which are stuck. `given` is the input."""
        stuck: Flags = []
        self.edges.fill(registers, previous, undecided)
        if self._guards:
            self._guards.fill(registers)
        limits = Limits(self._limits, registers)
        own, given = registers[self.rows], given[self.rows]
        low, high = limits.low, limits.high
        start = own.clone() if self._is_category else own
        if self._lattices and self._has_holes:
            # From inside a hole, the nearer edge need not have the nearer lattice point.
            clamped = own.clamp(low, high) if limits.is_limited else own
            was_in_a_hole = self._push(clamped, limits, 1) != clamped
            stuck.append((self._slots, was_in_a_hole & self._lattices.applies))
        if self._landings is self._limits:
            self._move(own, given, limits)
        else:
            self._move_to_landings(registers, own, given, limits, stuck)
        if self._is_category and low is not None:
            first = self._push(low, limits, 1)
            torch.where(own == start, own, first, out=own)
        if self._lattices:
            registers[self.unsnapped] = own
            own.copy_(self._lattices.snap(registers, own, given, low, high))
            stuck.append((self._slots, self._push(own, limits, 1) != own))
        if self._has_holes or self._lattices:
            stuck.append((self._slots, ~limits.contain(own)))
        elif low is not None and high is not None and not (high - low).amin().item() >= 0:
            stuck.append((self._slots, ~(low <= high)))
        return stuck

    def _move(self, own: Tensor, given: Tensor, limits: Limits) -> None:
        """Move `own` in place to the nearest value within the limits and outside the holes."""
        low, high = limits.low, limits.high
        if limits.is_limited:
            own.clamp_(low, high)
        if self._has_holes:
            up, down = (self._push(own, limits, sign) for sign in (1, -1))
            take_up = given > ((up * 0.5 + down * 0.5) / self._scales).to(given.dtype)
            if low is not None:
                take_up |= down < low
            if high is not None:
                take_up &= up <= high
            torch.where(take_up, up, down, out=own)

    def _move_to_landings(
        self, registers: Tensor, own: Tensor, given: Tensor, limits: Limits, stuck: Flags
    ) -> None:
        """A value may stay by the equality tolerance, but moves by it only as a last resort."""
        tight, moved = Limits(self._landings, registers), own.clone()
        stays = limits.contain(own)
        if self._has_holes:
            stays &= self._push(own, limits, 1) == own
        self._move(moved, given, tight)
        failed = ~(tight.contain(moved) | stays)
        if failed.any():
            leaning = own.clamp(tight.low, tight.high) if tight.is_limited else own.clone()
            self._move(leaning, given, limits)
            moved = torch.where(failed, leaning, moved)
            stuck.append((self._slots, failed & self._written_only))
        torch.where(stays, own, moved, out=own)

    def _push(self, values: Tensor, limits: Limits, sign: int) -> Tensor:
        """The nearest values in one direction that lie in no hole."""
        if not self._has_holes:
            return values
        tops, bottoms = limits.tops, limits.bottoms
        exits = tops if sign > 0 else -bottoms
        pushes = exits.new_full((len(exits) + 1, exits.shape[1]), -torch.inf)
        while True:
            at = values.index_select(0, self._hole_owners)
            # 1 inside a hole. On the CPU, arithmetic is several times faster than masks.
            inside = torch.minimum(at - bottoms, tops - at).sign_()
            if not inside.amax().item() > 0:
                return values
            torch.minimum(exits, inside.sub_(0.5).mul_(torch.inf), out=pushes[:-1])
            values = (values * sign).maximum(self._farthest(pushes)) * sign

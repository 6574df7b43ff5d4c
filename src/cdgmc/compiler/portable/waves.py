"""A wave: columns that do not read each other, corrected together for a batch of rows."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cdgmc.compiler.portable.edges import Edges, Flags
from cdgmc.compiler.portable.lowering import Bound, Slot, Strides, Test
from cdgmc.compiler.portable.registers import Layout, Reduction
from cdgmc.compiler.portable.sums import Previous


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
        self.rows = layout.take(len(tests))

    def fill(self, registers: Tensor) -> None:
        """Store +inf for a clause that still binds, and -inf for one that is met."""
        room = registers.index_select(0, self._greater)
        room -= registers.index_select(0, self._lesser)
        room = self._any(self._all(room))
        torch.mul(room.sign_().add_(0.5), -torch.inf, out=registers[self.rows])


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
        self._rows = layout.take(len(computed))
        self._sign = sign
        row_of = dict(zip(computed, range(self._rows.start, self._rows.stop), strict=True))
        self._weakest = Reduction(layout, list(map(choices, computed)), sign < 0)
        always = layout.constant(torch.inf)
        self._binding = layout.index([binding.get(test, always) for test in computed])
        limits = [[row_of.get(t, choices(t)[0]) for t in each if not t.is_hole] for each in own]
        unbounded = [layout.constant(-sign * torch.inf)]
        self._tightest = Reduction(layout, [each or unbounded for each in limits], sign > 0)
        self.is_limited = any(limits)
        self.holes = layout.index(
            [row_of.get(t, choices(t)[0]) for e in own for t in e if t.is_hole]
        )

    def evaluate(self, registers: Tensor) -> Tensor | None:
        """Each column's tightest limit, or None if no column has one."""
        if len(self._binding):
            binding = registers.index_select(0, self._binding)
            if self._sign > 0:
                torch.minimum(self._weakest(registers), binding, out=registers[self._rows])
            else:
                torch.maximum(self._weakest(registers), binding.neg_(), out=registers[self._rows])
        return self._tightest(registers) if self.is_limited else None


class Wave:
    def __init__(
        self, slots: Sequence[Slot], rows: slice, layout: Layout, margin: float, dtype: torch.dtype
    ) -> None:
        members = slots[rows]
        tests = [slot.tests for slot in members]
        every = list({test: None for each in tests for test in each})
        bounds = [b for test in every for part in (test.bounds, *test.guards) for b in part]
        self.edges = Edges(bounds, slots, layout, margin, dtype)
        guarded = [test for test in every if test.guards]
        self._guards = Guards(guarded, self.edges, layout) if guarded else None
        first_guard = self._guards.rows.start if self._guards else 0
        self.binding = {test: row for row, test in enumerate(guarded, first_guard)}

        def sides(rows: dict[Bound, int]) -> tuple[Side, Side]:
            lower, upper = (Side(tests, sign, rows, self.binding, layout) for sign in (1, -1))
            return lower, upper

        self._limits = sides(self.edges.row)
        is_loose = any(bound.tolerance > 0 for test in every for bound in test.bounds)
        self._landings = sides(self.edges.landing) if is_loose else self._limits
        self.rows, self._slots = rows, layout.index(range(rows.start, rows.stop))
        self._scales = layout.column([slot.step.scale or 1 for slot in members])
        self._is_category = members[0].step.category
        owners = [at for at, each in enumerate(tests) for test in each if test.is_hole]
        self._hole_owners = layout.index(owners)
        self._has_holes = bool(owners)
        if owners:
            # A column without holes takes the spare last row, which never pushes.
            holes = [[h for h, o in enumerate(owners) if o == at] for at in range(len(tests))]
            self._farthest = Reduction(layout, [each or [len(owners)] for each in holes], True)
        self._lattices = Lattices(members, layout) if any(s.lattice for s in members) else None
        self.unsnapped = layout.take(len(members)) if self._lattices else rows

    def run(
        self,
        registers: Tensor,
        given: Tensor,
        previous: Previous | None,
        stuck: Flags,
        undecided: Flags,
    ) -> None:
        """Correct the wave's rows of `registers`. `given` holds the columns as they came."""
        self.edges.fill(registers, previous, undecided)
        if self._guards:
            self._guards.fill(registers)
        lower, upper = self._limits
        low, high = lower.evaluate(registers), upper.evaluate(registers)
        own = registers[self.rows]
        start = own.clone() if self._is_category else own
        if self._landings is not self._limits:
            landings = [side.evaluate(registers) for side in self._landings]
            for limit, landing, outside in zip(
                (low, high), landings, (torch.lt, torch.gt), strict=True
            ):
                if limit is not None and landing is not None:
                    torch.where(outside(own, limit), landing, own, out=own)
        if low is not None or high is not None:
            own.clamp_(low, high)
        if self._has_holes:
            own.copy_(self._leave_holes(registers, own, given[self.rows], low, high))
        if self._is_category and low is not None:
            first = self._push(registers, low, 1) if self._has_holes else low
            torch.where(own == start, own, first, out=own)
        if self._lattices:
            registers[self.unsnapped] = own
            own.copy_(self._lattices.snap(registers, own, given[self.rows], low, high))
            if self._has_holes:
                stuck.append((self._slots, self._push(registers, own, 1) != own))
        if self._has_holes or self._lattices:
            inside = own.clamp(low, high) if low is not None or high is not None else own
            stuck.append((self._slots, (inside != own) | own.isinf()))
        if low is not None and high is not None and not (high - low).amin().item() >= 0:
            stuck.append((self._slots, ~(low <= high)))

    def _leave_holes(
        self, registers: Tensor, own: Tensor, given: Tensor, low: Tensor | None, high: Tensor | None
    ) -> Tensor:
        up, down = self._push(registers, own, 1), self._push(registers, own, -1)
        take_up = given > (up * 0.5 + down * 0.5) / self._scales
        if low is not None:
            take_up |= down < low
        if high is not None:
            take_up &= up <= high
        return torch.where(take_up, up, down)

    def _push(self, registers: Tensor, values: Tensor, sign: int) -> Tensor:
        """The nearest values in one direction that lie in no hole."""
        tops, bottoms = (registers.index_select(0, side.holes) for side in self._limits)
        exits = registers.index_select(0, self._landings[sign < 0].holes) * sign
        pushes = exits.new_full((len(exits) + 1, exits.shape[1]), -torch.inf)
        while True:
            at = values.index_select(0, self._hole_owners)
            # 1 inside a hole. On the CPU, arithmetic is several times faster than masks.
            inside = torch.minimum(at - bottoms, tops - at).sign_()
            if not inside.amax().item() > 0:
                return values
            torch.minimum(exits, inside.sub_(0.5).mul_(torch.inf), out=pushes[:-1])
            values = (values * sign).maximum(self._farthest(pushes)) * sign


class Lattices:
    """Snaps to offset + stride * k. It may be approximate: the equality itself is checked later."""

    def __init__(self, slots: Sequence[Slot], layout: Layout) -> None:
        lattices = [slot.lattice or Strides() for slot in slots]
        self._applies = layout.column([bool(slot.lattice) for slot in slots], torch.bool)
        self._owners = layout.index([at for at, each in enumerate(lattices) for _ in each.sources])
        self._sources = layout.index([source for each in lattices for source in each.sources])
        self._weights = layout.column([weight for each in lattices for weight in each.weights])
        self._constants = layout.column([each.constant for each in lattices])
        self._strides = layout.column([each.stride for each in lattices])
        self._scales = layout.column([slot.step.scale or 1 for slot in slots])
        self._on_grid = layout.column([bool(slot.step.scale) for slot in slots], torch.bool)
        self._narrow = slots[0].format.narrow

    def snap(
        self, registers: Tensor, own: Tensor, given: Tensor, low: Tensor | None, high: Tensor | None
    ) -> Tensor:
        terms = registers.index_select(0, self._sources) * self._weights
        offsets = self._constants.expand_as(own).index_add(0, self._owners, terms)
        offsets = torch.where(self._on_grid, offsets.round(), offsets)
        given = given * self._scales
        wanted = torch.where((given - own).abs() <= 0.5 * self._on_grid, given, own)
        strides = ((wanted - offsets) / self._strides - 0.5).ceil()
        if low is not None:
            strides = strides.maximum(((low - offsets) / self._strides).ceil())
        if high is not None:
            strides = strides.minimum(((high - offsets) / self._strides).floor())
        points = offsets + strides * self._strides
        reals = points.float().double() if self._narrow else points
        return torch.where(self._applies, torch.where(self._on_grid, points.round(), reals), own)

"""One walk through the plan for a batch of rows, in PyTorch."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor

from cdgmc.plan.steps import SHARES
from cdgmc.runtime.lowering import Slot, step_shape
from cdgmc.runtime.tensors.bound_values import Flags, needs_arithmetic
from cdgmc.runtime.tensors.registers import Layout, Reduction
from cdgmc.runtime.tensors.stages import Stage
from cdgmc.runtime.tensors.sums import Previous


class Outcome(NamedTuple):
    values: Tensor  # (slots, rows), in the input's dtype
    picks: Tensor | None  # (slots, rows): what set each value
    stuck: Flags  # no storable value was found
    undecided: Flags  # floats could not tell


class Pass:
    """The stages of a plan, prepared for one margin, dtype and device."""

    def __init__(
        self, slots: Sequence[Slot], margin: float, dtype: torch.dtype, device: torch.device
    ) -> None:
        tests = [test for slot in slots for test in slot.tests]
        bounds = [b for test in tests for part in (test.bounds, *test.guards) for b in part]
        sums = [bound for bound in bounds if needs_arithmetic(bound, margin)]
        constants = [-math.inf, math.inf]
        constants += [bound.offset for bound in sums if bound.offset or not bound.sources]
        constants += [value for b in bounds if not b.sources for value in (b.edge, b.landing)]
        grids = [number for number, slot in enumerate(slots) if slot.step.scale]
        plain = not (sums or grids or any(any(step_shape(slot.step)) for slot in slots))
        self._dtype = dtype if plain else torch.float64
        layout = Layout(len(slots), dtype, device)
        self._constant_rows = layout.take(dict.fromkeys(constants), layout.constants)
        self._constants = layout.column(list(layout.constants), self._dtype)
        self._margin = margin
        self._stages = []
        start = 0
        for (level, _), members in groupby(slots, lambda s: (s.level, step_shape(s.step))):
            rows = slice(start, start + len(list(members)))
            if level:
                self._stages.append(Stage(slots, rows, layout, margin))
            start = rows.stop
        self.size = layout.rows + len(bounds)
        self._rows, self._count, self._is_plain = layout.rows, len(slots), plain
        self._can_overflow = not plain or any(b.strict or math.isinf(b.edge) for b in bounds)
        self._every_slot = layout.index(range(len(slots)))
        self._grids = layout.index(grids) if grids else None
        self._scales = layout.column([slots[number].step.scale for number in grids])
        self._safe_steps = layout.column([slots[number].safe_steps for number in grids])
        self._units = layout.column([slot.step.scale or 1 for slot in slots])
        self._has_decimals = any(slots[number].step.scale > 1 for number in grids)
        fixed = [number for number, slot in enumerate(slots) if slot.step.fixed]
        self._fixed = layout.index(fixed) if fixed else None
        self._picker = Picker(slots, self._stages, layout, self._dtype)

    def run(self, given: Tensor, with_picks: bool, previous: Tensor | None = None) -> Outcome:
        """Correct `given`, which has a row for each slot and a column for each row of data."""
        registers = given.new_empty((self._rows, given.shape[1]), dtype=self._dtype)
        values = registers[: self._count]
        values.copy_(given)
        registers[self._constant_rows] = self._constants
        if self._grids is not None:
            values.index_copy_(0, self._grids, self._steps(values.index_select(0, self._grids)))
        before = values.clone() if with_picks and self._grids is not None else given
        stuck: Flags = []
        undecided: Flags = []
        sizes = previous.abs() * self._units if self._margin and previous is not None else None
        for stage in self._stages:
            if sizes is None:
                stuck += stage.run(registers, given, None, undecided)
            else:
                stuck += self._run_with_margins(stage, registers, given, sizes, undecided)
        picks = self._picker.pick(registers, before) if with_picks else None
        if self._grids is not None:
            steps = values.index_select(0, self._grids)
            if not (steps.abs().amax(1, keepdim=True) <= self._safe_steps).all():
                undecided.append((self._grids, ~(steps.abs() <= self._safe_steps)))
            if self._has_decimals:
                values.index_copy_(0, self._grids, steps.div_(self._scales))
        if not self._is_plain:
            values = values.to(given.dtype)
        if self._can_overflow and not math.isfinite(values.sum().item()):
            stuck.append((self._every_slot, ~values.isfinite()))
        if self._fixed is not None:
            undecided.append((self._fixed, values[self._fixed] != given[self._fixed]))
        return Outcome(values, picks, stuck, undecided)

    @staticmethod
    def _run_with_margins(
        stage: Stage, registers: Tensor, given: Tensor, sizes: Tensor, undecided: Flags
    ) -> Flags:
        start, share = registers[stage.rows].clone(), torch.ones_like(sizes[0])
        failed: Flags = []
        for smaller in SHARES:
            for _, mask in failed:
                share.masked_fill_(mask.any(0), smaller)
            registers[stage.rows] = start
            failed = stage.run(registers, given, Previous(sizes, share), undecided)
            if not any(mask.any() for _, mask in failed):
                break
        return failed

    def _steps(self, values: Tensor) -> Tensor:
        """The nearest grid points, counted in steps. A tie goes to the lower one."""
        if not self._has_decimals:
            below = values.floor()
            return below.add_(values.sub_(below).round_())
        below = (values * self._scales).floor_()
        return below.add_(values.sub_((below + 0.5).div_(self._scales)).sign_().clamp_(min=0))


class Picker:
    """Finds the bound that each moved value landed on."""

    def __init__(
        self, slots: Sequence[Slot], stages: Sequence[Stage], layout: Layout, dtype: torch.dtype
    ) -> None:
        unsnapped = list(range(len(slots)))
        entries = []
        for stage in stages:
            unsnapped[stage.rows] = range(stage.unsnapped.start, stage.unsnapped.stop)
            for slot in slots[stage.rows]:
                entries += [
                    (bound, pick, stage.bounds.landing_row[bound], stage.binding.get(test))
                    for test in slot.tests
                    for pick, bound in enumerate(test.bounds, test.first_pick)
                    if slot.slopes.get(pick) and not slot.equation
                ]
        has_lattices = unsnapped != list(range(len(slots)))
        self._unsnapped = layout.index(unsnapped) if has_lattices else None
        self._count = len(slots)
        self._columns = layout.index([bound.column for bound, *_ in entries])
        self._signed_picks = layout.column(
            [bound.sign * pick for bound, pick, *_ in entries], dtype
        )
        self._landings = layout.index([landing for _, _, landing, _ in entries])
        always = layout.constants[math.inf]
        binding = [always if row is None else row for *_, row in entries]
        self._binding = layout.index(binding) if set(binding) - {always} else None
        candidates = [[number] for number in range(len(slots))]
        for row, (bound, *_) in enumerate(entries, len(slots)):
            candidates[bound.column].append(row)
        self._best = Reduction(layout, candidates, largest=True)

    def pick(self, registers: Tensor, before: Tensor) -> Tensor:
        after = registers[: self._count] if self._unsnapped is None else registers[self._unsnapped]
        direction = (after - before).sign_()
        missed = registers.index_select(0, self._landings)
        missed = missed.sub_(after.index_select(0, self._columns)).sign_().abs_()
        # Positive only for a bound that faces the way the value moved, and that it landed on.
        scores = direction.index_select(0, self._columns).mul_(self._signed_picks)
        scores.addcmul_(scores, missed, value=-1)
        if self._binding is not None:
            scores = scores.minimum(registers.index_select(0, self._binding))
        return self._best(torch.cat((direction.abs_(), scores))).int()

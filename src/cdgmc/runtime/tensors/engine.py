"""Correct a batch: a fast pass, further passes for rows that got stuck, then exact arithmetic."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cdgmc.errors import DataError
from cdgmc.plan.numbers import NumberFormat
from cdgmc.plan.steps import MARGINS, Plan
from cdgmc.runtime.exact.search import solve_stored
from cdgmc.runtime.lowering import Slot, lower
from cdgmc.runtime.tensors.bound_values import Flags
from cdgmc.runtime.tensors.gradient import Gradient
from cdgmc.runtime.tensors.passes import Outcome, Pass

# Values in flight at once: few enough to stay in a CPU's cache, or in a device's memory.
_CPU_VALUES, _DEVICE_VALUES, _FEWEST_ROWS = 500_000, 50_000_000, 512


class Attempt(NamedTuple):
    with_derived: bool
    margin: float = 0


class Engine:
    """A plan prepared for one column layout, dtype and device."""

    def __init__(
        self, plan: Plan, columns: Sequence[str], dtype: torch.dtype, device: torch.device
    ) -> None:
        self.plan, self._dtype, self._device = plan, dtype, device
        narrow = dtype == torch.float32
        self._bits = torch.int32 if narrow else torch.int64
        self.formats = {step.column: NumberFormat(narrow, step.scale) for step in plan.steps()}
        self.slots = lower(plan, self.formats)
        position = {name: index for index, name in enumerate(columns)}
        self.positions = [position[slot.step.column] for slot in self.slots]
        self._slot_of = {slot.step.column: number for number, slot in enumerate(self.slots)}
        self._index = torch.tensor(self.positions, device=device)
        moving = [number for number, slot in enumerate(self.slots) if slot.level or slot.step.scale]
        self._moving = slice(min(moving, default=len(self.slots)), None)
        self._moving_index = self._index[self._moving]
        self._groups = torch.tensor([slot.group for slot in self.slots], device=device)
        self._attempts = [Attempt(with_derived=True)]
        if any(group.written_first for group in plan.groups):
            self._attempts.insert(0, Attempt(with_derived=False))
        if any(b.margin for slot in self.slots for t in slot.tests for b in t.bounds):
            self._attempts += [Attempt(with_derived=True, margin=margin) for margin in MARGINS]
        self._passes: dict[Attempt, Pass] = {}
        self._gradient: Gradient | None = None

    def correct(self, x: Tensor, with_picks: bool) -> tuple[Tensor, Tensor | None]:
        """The corrected rows of a matrix, and if asked what set each value, for `backward`."""
        y = x.clone(memory_format=torch.contiguous_format)
        picks = [
            self._correct_rows(part, start, with_picks)
            for start, part in self._parts(y, self._pass(self._attempts[0]).size)
        ]
        wanted = [part for part in picks if part is not None]
        return y, torch.cat(wanted, 1) if len(wanted) > 1 else picks[0]

    def backward(self, gradient: Tensor, picks: Tensor) -> Tensor:
        if self._gradient is None:
            with torch.inference_mode(False):
                self._gradient = Gradient(self.slots, self._dtype, self._device)
        result = gradient.clone(memory_format=torch.contiguous_format)
        for start, part in self._parts(result, self._gradient.size + len(self.slots)):
            part_picks = picks if part is result else picks[:, start : start + len(part)]
            by_slot = self._gradient.run(self._gather(part), part_picks)
            part.index_copy_(1, self._index, by_slot.t())
        return result

    def solve_exactly(
        self, y: Tensor, picks: Tensor | None, cases: Iterable[Sequence[int]], first_row: int = 0
    ) -> None:
        """Correct the given (row, group) pairs of `y`, which still hold their input, in place."""
        for row, number in cases:
            group = self.plan.groups[number]
            slots = [self._slot_of[step.column] for step in group.steps]
            positions = [self.positions[slot] for slot in slots]
            stored = y[row, positions].tolist()
            self._refuse_non_finite(zip(slots, stored, strict=True), first_row + row)
            values, chosen = solve_stored(self.plan, group, self.formats, stored, first_row + row)
            y[row, positions] = y.new_tensor(values)
            if picks is not None:
                picks[slots, row] = picks.new_tensor(chosen)

    def _refuse_non_finite(self, values: Iterable[tuple[int, float]], row: int) -> None:
        for slot, value in values:
            if not math.isfinite(value):
                name = self.slots[slot].step.column
                raise DataError(f"column {name!r} holds NaN or infinity in row {row}")

    def _parts(self, matrix: Tensor, values_a_row: int) -> list[tuple[int, Tensor]]:
        values = _CPU_VALUES if self._device.type == "cpu" else _DEVICE_VALUES
        rows = max(_FEWEST_ROWS, values // values_a_row)
        if matrix.shape[0] <= rows:
            return [(0, matrix)]
        return [(start, matrix[start : start + rows]) for start in range(0, len(matrix), rows)]

    def _gather(self, rows: Tensor) -> Tensor:
        return rows.t().index_select(0, self._index)

    def _correct_rows(self, y: Tensor, first_row: int, with_picks: bool) -> Tensor | None:
        given = self._gather(y)
        if not math.isfinite(given.sum().item()):
            for row, slot in (~given.t().isfinite()).nonzero()[:1].tolist():
                self._refuse_non_finite([(slot, math.nan)], first_row + row)
        outcome = self._pass(self._attempts[0]).run(given, with_picks)
        values, picks, stuck, undecided = outcome
        left = self._retry(given, outcome) if stuck or undecided else None
        given, values = given[self._moving], values[self._moving]
        # A corrected zero loses the sign that it may have got, but a valid -0.0 keeps its own.
        values.add_(0.0)
        if given.numel() and given.view(self._bits).amin().item() == torch.iinfo(self._bits).min:
            values = torch.where(values == given, given, values)
        y.index_copy_(1, self._moving_index, values.t())
        if left is not None:
            self.solve_exactly(y, picks, left.t().nonzero().tolist(), first_row)
        return picks

    def _retry(self, given: Tensor, outcome: Outcome) -> Tensor | None:
        """Mend `outcome` in place. Groups that are still open get their input back."""
        values, picks = outcome.values, outcome.picks
        undecided = self._by_group(outcome.undecided, given)
        stuck = self._by_group(outcome.stuck, given) & ~undecided
        for attempt in self._attempts[1:]:
            rows = stuck.any(0).nonzero().squeeze(1)
            if not len(rows):
                break
            part, was_stuck = given.index_select(1, rows), stuck.index_select(1, rows)
            again = self._pass(attempt).run(part, picks is not None, values.index_select(1, rows))
            replaced = was_stuck.index_select(0, self._groups)
            for old, new in ((values, again.values), (picks, again.picks)):
                if old is not None and new is not None:
                    old.index_copy_(1, rows, torch.where(replaced, new, old.index_select(1, rows)))
            doubtful = self._by_group(again.undecided, part) & was_stuck
            undecided[:, rows] |= doubtful
            stuck[:, rows] = self._by_group(again.stuck, part) & was_stuck & ~doubtful
        left = stuck | undecided
        if not left.any():
            return None
        torch.where(left.index_select(0, self._groups), given, values, out=values)
        return left

    def _by_group(self, flags: Flags, given: Tensor) -> Tensor:
        merged = given.new_zeros((len(self.plan.groups), given.shape[1]), dtype=torch.bool)
        for slots, mask in flags:
            merged.index_add_(0, self._groups[slots], mask)
        return merged

    def _pass(self, attempt: Attempt) -> Pass:
        if attempt not in self._passes:
            slots = self.slots if attempt.with_derived else list(map(self._written, self.slots))
            # Tensors made in inference mode could not be used in a later training step.
            with torch.inference_mode(False):
                self._passes[attempt] = Pass(slots, attempt.margin, self._dtype, self._device)
        return self._passes[attempt]

    def _written(self, slot: Slot) -> Slot:
        if not self.plan.groups[slot.group].written_first:
            return slot
        return slot._replace(
            tests=tuple(t for t in slot.tests if not t.derived), lattice=None, written_only=True
        )

"""Bounds that are weighted sums of columns, for a batch of rows, with a proven error bound."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cdgmc.plan.numbers import NumberFormat
from cdgmc.runtime.lowering import UNDERFLOW, UNIT_ROUNDOFF, Bound, error_factors, is_plain
from cdgmc.runtime.tensors.registers import Layout


class Previous(NamedTuple):
    """What sets the margins in a further attempt."""

    sizes: Tensor  # of each slot's value in the attempt before
    share: Tensor  # of its margin that each row gets


class Sums:
    """Each bound's edge as a storable value that is certain to satisfy it.

    Where the sum is exact, as it is for whole numbers and nearly all float32 rows, that is the
    last such value. Otherwise it lies inside by the error bound, and a column whose own value
    falls within that error is judged again with about 90 bits.
    """

    def __init__(
        self, bounds: Sequence[Bound], target: NumberFormat, margin: float, layout: Layout
    ) -> None:
        rows = [dict(zip(bound.sources, bound.weights, strict=True)) for bound in bounds]
        for row, bound in zip(rows, bounds, strict=True):
            if bound.offset or not row:
                row[layout.constants[bound.offset]] = 1.0
        self.columns = layout.index([bound.column for bound in bounds])
        self._inputs, self._weights = _dense(rows, layout)
        self._sizes = self._weights.abs()
        self._target = target
        self._signs = layout.column([bound.sign for bound in bounds])
        self._has_uppers = any(bound.sign < 0 for bound in bounds)
        self._divisors = layout.column([bound.divisor for bound in bounds])
        self._divides = any(bound.divisor != 1 for bound in bounds)
        self._strict, self.is_loose, self._is_plain = sum_kind(bounds[0], margin)
        self._spread = 16 * max(
            sum(map(abs, row.values())) + b.divisor for row, b in zip(rows, bounds, strict=True)
        )
        self._size_errors = layout.column([error_factors(bound)[0] for bound in bounds])
        self._aim_errors = layout.column([error_factors(bound)[1] for bound in bounds])
        self._tolerances = layout.column([bound.tolerance for bound in bounds])
        self._margins = layout.column([margin * bound.margin for bound in bounds])
        self._sized, rooms = _dense([dict(b.room if margin else ()) for b in bounds], layout)
        self._rooms = rooms * margin
        self._infinity = layout.column([torch.inf])
        self._narrow_infinity = self._infinity.float()

    def evaluate(
        self, registers: Tensor, previous: Previous | None
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """The edges, where a moved value should land instead, and which values are undecided."""
        inputs = registers.index_select(0, self._inputs)
        total = self._weights @ inputs
        aim = total / self._divisors if self._divides else total
        magnitudes = inputs.abs()
        inexact = None
        if self._is_plain:
            # Multiples of one power of two that span under 53 bits add up without rounding.
            pivot = magnitudes.amax(0).mul_(self._spread)
            lost = (inputs + pivot).sub_(pivot).sub_(inputs).abs_().sum(0)
            if self._divides and not self._target.narrow:
                lost = lost + ((aim + pivot) - pivot - aim).abs_()
                lost += (aim * self._divisors).sub_(total).abs_()
            if not lost.sum().item():
                return self._oriented(self._storable(aim)), None, None
            inexact = lost != 0
        size = self._sizes @ magnitudes
        error = size.clamp(max=UNDERFLOW).addcmul_(size, self._size_errors)
        error.addcmul_(aim.abs(), self._aim_errors)
        edge = aim
        if inexact is not None:
            error *= inexact
        else:
            size /= self._divisors
            shift = size.add_(aim.abs()).mul_(self._tolerances).neg_()
            if previous:
                sizes = previous.sizes.index_select(0, self._sized)
                shift.addcmul_(torch.addmm(self._margins, self._rooms, sizes), previous.share)
            edge = shift.add_(aim)
        certain, possible = self._storable(edge + error), self._storable(edge - error)
        undecided = None
        if not torch.equal(certain, possible) or not certain.sum().isfinite():
            undecided = self._settle(registers, inputs, certain, possible)
        landing = self._oriented(self._nearest(aim).maximum(certain)) if self.is_loose else None
        return self._oriented(certain), landing, undecided

    def _settle(
        self, registers: Tensor, inputs: Tensor, certain: Tensor, possible: Tensor
    ) -> Tensor | None:
        """Lower `certain` to a column's own value where that turns out to satisfy the bound."""
        values = self._oriented(registers.index_select(0, self.columns))
        if self._target.scale:
            # A whole step is more than rounding, so here the edge itself must be known.
            values = values.maximum(possible)
        undecided = ~((values >= certain) | (values < possible)) | certain.isnan()
        rows = undecided.any(0).nonzero().squeeze(1)
        if not len(rows):
            return None
        if self._is_plain:
            values = values[:, rows]
            excess, error = self._excess(inputs[:, rows], values)
            satisfied = (excess > error) if self._strict else (excess >= error)
            violated = (excess <= -error) if self._strict else (excess < -error)
            if self._target.scale:
                violated &= certain[:, rows] == values + 1
            certain[:, rows] = torch.where(undecided[:, rows] & satisfied, values, certain[:, rows])
            undecided[:, rows] &= ~(satisfied | violated)
        return undecided

    def _excess(self, inputs: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """divisor * values - sum, from two slices of bits that add exactly, and its error bound."""
        pivot = inputs.abs().amax(0).maximum(values.abs().amax(0)) * self._spread
        excess = torch.zeros_like(values)
        for _ in range(2):
            high_inputs, high_values = (inputs + pivot) - pivot, (values + pivot) - pivot
            excess += self._divisors * high_values - self._weights @ high_inputs
            inputs, values = inputs - high_inputs, values - high_values
            pivot *= self._spread * 2 * UNIT_ROUNDOFF
        return excess, 2 * (self._sizes @ inputs.abs() + self._divisors * values.abs())

    def _storable(self, edge: Tensor) -> Tensor:
        """The least value of the target's format that reaches `edge`, or passes it if strict."""
        if self._target.scale:
            return edge.floor().add_(1) if self._strict else edge.ceil()
        if not self._target.narrow:
            return edge.nextafter(self._infinity) if self._strict else edge
        near = edge.float()
        short = near.double() <= edge if self._strict else near.double() < edge
        return torch.where(short, near.nextafter(self._narrow_infinity), near).double()

    def _nearest(self, aim: Tensor) -> Tensor:
        if self._target.scale:
            return aim.round()
        return aim.float().double() if self._target.narrow else aim

    def _oriented(self, values: Tensor) -> Tensor:
        return values * self._signs if self._has_uppers else values


def _dense(sums: Sequence[dict[int, float]], layout: Layout) -> tuple[Tensor, Tensor]:
    """The rows that these weighted sums read, and the matrix of their weights."""
    sources = sorted({source for weights in sums for source in weights})
    matrix = layout.column([weights.get(source, 0.0) for weights in sums for source in sources])
    return layout.index(sources), matrix.view(len(sums), len(sources))


def sum_kind(bound: Bound, margin: float) -> tuple[bool, bool, bool]:
    """Whether a bound is strict, loose and plain. Bounds share a `Sums` if they agree in these."""
    shifted = bool(margin and bound.margin)
    return bound.strict, bound.tolerance > 0, is_plain(bound) and not shifted

"""Move a stage's columns onto their lattices."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cdgmc.runtime.lowering import Slot, Strides
from cdgmc.runtime.tensors.allowed_values import AllowedValues
from cdgmc.runtime.tensors.registers import Layout


class Lattices:
    """Snaps to offset + stride * k. It may be approximate: the equality itself is checked later."""

    def __init__(self, slots: Sequence[Slot], layout: Layout) -> None:
        lattices = [slot.lattice or Strides() for slot in slots]
        self.applies = layout.column([bool(slot.lattice) for slot in slots], torch.bool)
        owners = [member for member, lattice in enumerate(lattices) for _ in lattice.sources]
        self._owners = layout.index(owners)
        self._sources = layout.index([source for lattice in lattices for source in lattice.sources])
        self._weights = layout.column([term for lattice in lattices for term in lattice.weights])
        self._constants = layout.column([lattice.constant for lattice in lattices])
        self._strides = layout.column([lattice.stride for lattice in lattices])
        self._scales = layout.column([slot.step.scale or 1 for slot in slots])
        self._on_grid = layout.column([bool(slot.step.scale) for slot in slots], torch.bool)
        roundings = [0 if slot.step.scale else 2 * slot.format.epsilon for slot in slots]
        self._roundings = layout.column(roundings)
        self._narrow = slots[0].format.narrow

    def snap(
        self, registers: Tensor, values: Tensor, given: Tensor, allowed: AllowedValues
    ) -> Tensor:
        terms = registers.index_select(0, self._sources) * self._weights
        offsets = self._constants.expand_as(values).index_add(0, self._owners, terms)
        offsets = torch.where(self._on_grid, offsets.round(), offsets)
        is_stored = (values / self._scales).to(given.dtype) == given
        given = given * self._scales
        # A value that only its grid has moved starts again from where it was.
        was_rounded = ((given - values).abs() <= 0.5 * self._on_grid) & ~is_stored
        wanted = torch.where(was_rounded, given, values)
        strides = ((wanted - offsets) / self._strides - 0.5).ceil()
        # A limit may be a point's own float, rounded past it. If it is not, the row gets stuck.
        if allowed.low is not None:
            strides = strides.maximum(self._strides_to(allowed.low, offsets, -1).ceil())
        if allowed.high is not None:
            strides = strides.minimum(self._strides_to(allowed.high, offsets, 1).floor())
        points = offsets + strides * self._strides
        reals = points.float().double() if self._narrow else points
        return torch.where(self.applies, torch.where(self._on_grid, points.round(), reals), values)

    def _strides_to(self, limits: Tensor, offsets: Tensor, outwards: int) -> Tensor:
        rounding = (limits.abs() + offsets.abs()).clamp_(max=1e300) * self._roundings
        return (limits - offsets + outwards * rounding) / self._strides

"""Move a wave's columns onto their lattices."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cdgmc.runtime.lowering import Slot, Strides
from cdgmc.runtime.tensors.registers import Layout


class Lattices:
    """Snaps to offset + stride * k. It may be approximate: the equality itself is checked later."""

    def __init__(self, slots: Sequence[Slot], layout: Layout) -> None:
        lattices = [slot.lattice or Strides() for slot in slots]
        self.applies = layout.column([bool(slot.lattice) for slot in slots], torch.bool)
        self._owners = layout.index([at for at, each in enumerate(lattices) for _ in each.sources])
        self._sources = layout.index([source for each in lattices for source in each.sources])
        self._weights = layout.column([weight for each in lattices for weight in each.weights])
        self._constants = layout.column([each.constant for each in lattices])
        self._strides = layout.column([each.stride for each in lattices])
        self._scales = layout.column([slot.step.scale or 1 for slot in slots])
        self._on_grid = layout.column([bool(slot.step.scale) for slot in slots], torch.bool)
        self._roundings = layout.column([2 * s.format.epsilon * (not s.step.scale) for s in slots])
        self._narrow = slots[0].format.narrow

    def snap(
        self, registers: Tensor, own: Tensor, given: Tensor, low: Tensor | None, high: Tensor | None
    ) -> Tensor:
        terms = registers.index_select(0, self._sources) * self._weights
        offsets = self._constants.expand_as(own).index_add(0, self._owners, terms)
        offsets = torch.where(self._on_grid, offsets.round(), offsets)
        is_stored = (own / self._scales).to(given.dtype) == given
        given = given * self._scales
        was_rounded = ((given - own).abs() <= 0.5 * self._on_grid) & ~is_stored
        wanted = torch.where(was_rounded, given, own)
        strides = ((wanted - offsets) / self._strides - 0.5).ceil()
        # A limit may be a point's own float, rounded past it. If it is not, the row gets stuck.
        if low is not None:
            strides = strides.maximum(self._strides_to(low, offsets, -1).ceil())
        if high is not None:
            strides = strides.minimum(self._strides_to(high, offsets, 1).floor())
        points = offsets + strides * self._strides
        reals = points.float().double() if self._narrow else points
        return torch.where(self.applies, torch.where(self._on_grid, points.round(), reals), own)

    def _strides_to(self, limits: Tensor, offsets: Tensor, outwards: int) -> Tensor:
        rounding = (limits.abs() + offsets.abs()).clamp_(max=1e300) * self._roundings
        return (limits - offsets + outwards * rounding) / self._strides

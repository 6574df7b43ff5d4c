"""Structure finer than a bin: a rhythm such as weekdays or prices in .99, and a lattice."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr

from cdgmc.generators.encoding.marginal import Marginal

# Periods in grid steps, each with the width at which it is judged.
_PERIODS = {7: 1, 10: 1, 100: 1, 1000: 1, 10_000: 1, 86_400: 3600, 604_800: 3600}
_WORTH_A_PERIOD = 0.03  # nats a row
_FEWEST_VALUES = 20


@dataclass
class FineStructure:
    """Moves the values that are drawn between frequent ones to where such values really lie."""

    period: int = 0
    phases: Marginal | None = None
    lattice: tuple[float, float] | None = None  # its unit and one of its points

    @classmethod
    def learn(
        cls, values: np.ndarray, marginal: Marginal, on_grid: bool, min_count: int
    ) -> "FineStructure":
        start, end = marginal.segment_around(values)
        spread = values[_is_spread(start, end, on_grid)]
        if len(spread) < min_count:
            return cls()
        texture = cls(lattice=_lattice(np.unique(values), on_grid))
        unit = texture.lattice[0] if texture.lattice else 1
        gains = {p: _gain(spread, p, unit) for p in _PERIODS if on_grid and p % unit == 0}
        if gains and max(gains.values()) > _WORTH_A_PERIOD:
            texture.period = max(gains, key=gains.__getitem__)
            phases = spread % texture.period
            texture.phases = Marginal.learn(phases, on_grid=True, bins=1, min_count=min_count)
        return texture

    def nearest(self, values: np.ndarray, marginal: Marginal, on_grid: bool) -> np.ndarray:
        """The closest values that could have been drawn."""
        values = marginal.nearest(values, on_grid)
        start, end = marginal.segment_around(values)
        moved = values
        if self.phases:
            moved = values - values % self.period + self.phases.nearest(values % self.period, True)
        return np.where(_is_spread(start, end, on_grid), self._on_lattice(moved), values)

    def applied(self, values: np.ndarray, marginal: Marginal, on_grid: bool) -> np.ndarray:
        if not (self.phases or self.lattice):
            return values
        start, end = marginal.segment_around(values)
        moved = values
        is_spread = _is_spread(start, end, on_grid)
        if self.phases:
            # Count along the segment in cycles, each weighted by how common its phases are.
            first, last = (self._cycles(self.phases, edge) for edge in (start, end))
            share = (values - start) / np.where(is_spread, end - start, 1)
            whole, part = np.divmod(first + (last - first) * share, 1)
            moved = np.where(last > first, whole * self.period + self.phases.value_at(part), values)
        return np.where(is_spread, self._on_lattice(moved), values)

    def _on_lattice(self, values: np.ndarray) -> np.ndarray:
        if not self.lattice:
            return values
        unit, point = self.lattice
        return np.asarray(point + unit * np.rint((values - point) / unit))

    def _cycles(self, phases: Marginal, values: np.ndarray) -> np.ndarray:
        whole, phase = np.divmod(values + 0.5, self.period)
        return np.asarray(whole + phases.below(phase - 0.5))

    def to_json(self) -> list[Any]:
        return [self.period, self.phases and self.phases.to_json(), self.lattice]

    @classmethod
    def from_json(cls, period: int, phases: Any, lattice: Any) -> "FineStructure":
        return cls(period, phases and Marginal(*phases), lattice)


def _is_spread(start: np.ndarray, end: np.ndarray, on_grid: bool) -> np.ndarray:
    """Whether a segment holds more than a single value."""
    return np.asarray(end - start > (1 if on_grid else 0))


def _gain(values: np.ndarray, period: int, unit: float) -> float:
    """How far the phases are from even, less what chance gives."""
    if np.subtract(*np.quantile(values, [0.9, 0.1])) < 3 * period:
        return 0.0
    width = max(_PERIODS[period], unit)
    counts, places = np.bincount((values % period // width).astype(int)), period / width
    by_chance = np.log1p(places / len(values)) + 5 / len(values)
    return float(np.log(places) - entr(counts / len(values)).sum() - by_chance)


def _lattice(levels: np.ndarray, on_grid: bool) -> tuple[float, float] | None:
    """Such as whole pounds in kilograms. On a grid each point has been rounded."""
    if len(levels) < _FEWEST_VALUES:
        return None
    spacings = np.diff(levels)
    if on_grid and (divisor := np.gcd.reduce(spacings.astype(np.int64))) > 1:
        return float(divisor), float(levels[0] % divisor)
    smallest = np.quantile(spacings, 0.02, method="nearest")
    unit = spacings[np.abs(spacings - smallest) <= (1 if on_grid else 1e-3 * smallest)].mean()
    least_unit = 1.5 if on_grid else 0.0
    if unit < least_unit or np.ptp(levels) > 1e9 * unit:
        return None
    # From the densest place outwards, so that the unit is known well before it must reach far.
    point = levels[np.argmin(levels[8:] - levels[:-8]) + 4]
    nearest = levels[np.argsort(np.abs(levels - point))]
    for count in np.geomspace(5, len(levels), 12).astype(int):
        multiples = np.rint((nearest[:count] - point) / unit)
        if not (unit > 0 and np.ptp(multiples)):
            return None
        unit, shift = np.polyfit(multiples, nearest[:count] - point, 1)
        point += shift
    errors = np.abs(point + unit * multiples - nearest)
    fits = errors <= (0.55 if on_grid else 1e-4 * unit)
    if fits.mean() > 0.98 and unit >= least_unit:
        return float(unit), float(point % unit)
    return None

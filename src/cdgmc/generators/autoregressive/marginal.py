"""One column's distribution, as segments of its axis that are grouped into bins."""

from functools import cached_property
from typing import Any

import numpy as np

from cdgmc.runtime.fields import FEWEST_ROWS

_MOST_FREQUENT_VALUES = 2000
_MOST_SPREAD_SEGMENTS = 128  # a finer histogram would tell who is in it
ROWS_A_BIN = 25


def fewest_rows(rows: int) -> int:
    """That must share a value. A larger table can spare more of its rare ones."""
    return int(np.clip(rows // 1000, FEWEST_ROWS, 2 * FEWEST_ROWS))


class Marginal:
    """A frequent value is a segment of its own. Rarer ones are spread evenly over their stretch.

    A rank is a position from 0 to 1 in this distribution. `cuts` are the ranks between bins.
    """

    def __init__(self, starts: Any, ends: Any, masses: Any, cuts: Any) -> None:
        self.starts, self.ends, self.masses, self.cuts = map(np.array, (starts, ends, masses, cuts))
        self._before = np.cumsum(self.masses) - self.masses
        self._widths = self.ends - self.starts

    @classmethod
    def learn(cls, values: np.ndarray, step: float, bins: int, is_label: bool) -> "Marginal":
        """`step` is 1 for values on a grid, where each one covers a whole step, and else 0."""
        levels, counts = np.unique(values if len(values) else [0.0], return_counts=True)
        fewest = fewest_rows(len(values))
        frequent = counts >= (min(fewest, counts.max()) if is_label else fewest)
        frequent[np.argsort(counts, kind="stable")[:-_MOST_FREQUENT_VALUES]] = False
        if is_label:
            levels, counts, frequent = levels[frequent], counts[frequent], frequent[frequent]
        share = max(fewest, len(values) // _MOST_SPREAD_SEGMENTS)
        stretch = (np.cumsum(counts * ~frequent) - 1) // share
        firsts = np.flatnonzero(np.r_[True, frequent[1:] | frequent[:-1] | (np.diff(stretch) > 0)])
        lasts, is_point = np.r_[firsts[1:], len(levels)] - 1, frequent[firsts]
        # A spread segment reaches a frequent neighbour, or halfway to a spread one.
        left, right = levels[lasts[:-1]] + step / 2, levels[firsts[1:]] - step / 2
        between = np.where(is_point[:-1], left, np.where(is_point[1:], right, left / 2 + right / 2))
        starts = np.where(is_point, levels[firsts] - step / 2, np.r_[levels[0] - step / 2, between])
        ends = np.where(is_point, levels[firsts] + step / 2, np.r_[between, levels[-1] + step / 2])
        # The most extreme values belong to single people, so the ends are drawn in.
        if not is_point[0]:
            starts[0] += (ends[0] - starts[0]) / 4
        if not is_point[-1]:
            ends[-1] -= (ends[-1] - starts[-1]) / 4
        masses = np.add.reduceat(counts, firsts) / counts.sum()
        upto = np.cumsum(masses)[:-1]
        is_cut = np.ones(len(upto), bool)
        if len(masses) > bins and not is_label:
            is_heavy = is_point & (masses * bins > 1)
            # The other bins share the remaining rows, and narrow towards both ends.
            light = masses * ~is_heavy
            middles = (np.cumsum(light) - light / 2) / light.sum()
            count = min(bins - is_heavy.sum(), light.sum() * len(values) / ROWS_A_BIN + 1)
            position = np.floor(np.arccos((1 - 2 * middles).clip(-1, 1)) / np.pi * count)
            is_cut = (np.diff(position) > 0) | is_heavy[1:] | is_heavy[:-1]
        return cls(starts, ends, masses, np.r_[0, upto[is_cut], 1])

    def below(self, values: np.ndarray) -> np.ndarray:
        """The mass strictly below each value."""
        at = np.searchsorted(self.ends, values, "left").clip(max=len(self.masses) - 1)
        return self._rank(at, values, values > self.ends[at])

    def up_to(self, values: np.ndarray) -> np.ndarray:
        at = (np.searchsorted(self.starts, values, "right") - 1).clip(min=0)
        return self._rank(at, values, values >= self.starts[at])

    def rank(self, values: np.ndarray) -> np.ndarray:
        if self._widths.all():  # then no value has mass of its own
            return self.up_to(values)
        return np.asarray((self.below(values) + self.up_to(values)) / 2)

    def value_at(self, ranks: np.ndarray) -> np.ndarray:
        at = self._segment(ranks)
        part = ((ranks - self._before[at]) / self.masses[at]).clip(1e-6, 1 - 1e-6)
        return np.asarray(self.starts[at] + part * self._widths[at])

    def log_score(self, values: np.ndarray) -> np.ndarray:
        """Standardised on a logarithmic scale, where products and ratios are linear."""
        unit, mean, deviation = self._log_scale
        return np.asarray(((np.arcsinh(values / unit) - mean) / deviation).clip(-5, 5))

    @cached_property
    def _log_scale(self) -> tuple[float, float, float]:
        typical = self.value_at(np.linspace(0.005, 0.995, 100))
        sizes = np.abs(typical[typical != 0])
        unit = np.quantile(sizes, 0.02) / 2 if len(sizes) else 1.0
        logs = np.arcsinh(typical / unit)
        return unit, logs.mean(), logs.std() or 1.0

    def segment_around(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        at = self._segment(self.rank(values))
        return self.starts[at], self.ends[at]

    def nearest(self, values: np.ndarray, on_grid: bool) -> np.ndarray:
        """A value between two segments moves to the closer one."""
        after = np.searchsorted(self.starts, values, "right")
        below = self.ends[(after - 1).clip(min=0)] - on_grid / 2
        above = self.starts[after.clip(max=len(self.starts) - 1)] + on_grid / 2
        is_between = (after > 0) & (after < len(self.starts)) & (values > below + on_grid / 2)
        return np.where(is_between, np.where(values - below < above - values, below, above), values)

    def bin_of(self, ranks: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.cuts[1:-1], ranks, "right")

    def surprise(self, values: np.ndarray, finest: float) -> np.ndarray:
        """Minus the log density, with a single value counted as `finest` wide."""
        at = self._segment(self.rank(values))
        return np.asarray(np.log(np.maximum(self._widths[at], finest) / self.masses[at]))

    def to_json(self) -> list[list[float]]:
        return [each.tolist() for each in (self.starts, self.ends, self.masses, self.cuts)]

    def _segment(self, ranks: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._before[1:], ranks, "right")

    def _rank(self, at: np.ndarray, values: np.ndarray, past_a_point: np.ndarray) -> np.ndarray:
        widths = self._widths[at]
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            part = np.where(widths > 0, (values - self.starts[at]) / widths, past_a_point)
        return np.asarray(self._before[at] + self.masses[at] * part.clip(0, 1))

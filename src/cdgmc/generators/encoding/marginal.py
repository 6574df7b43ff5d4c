"""One column's distribution, as segments of its axis that are grouped into bins."""

from functools import cached_property
from typing import Any

import numpy as np

from cdgmc.generators.encoding.round_numbers import round_down, safe_range

_MOST_FREQUENT_VALUES = 2000
_MOST_SPREAD_SEGMENTS = 128  # a finer histogram would tell who is in it
ROWS_A_BIN = 25


class Marginal:
    """A frequent value is a segment of its own. Rarer ones are spread evenly over their stretch.

    A rank is a position from 0 to 1 in this distribution. `cuts` are the ranks between bins.
    """

    def __init__(self, starts: Any, ends: Any, masses: Any, cuts: Any) -> None:
        self.starts, self.ends, self.masses, self.cuts = map(np.array, (starts, ends, masses, cuts))
        self._before = np.cumsum(self.masses) - self.masses
        self._widths = self.ends - self.starts
        self.extent = float(self.ends[-1] - self.starts[0])

    @classmethod
    def of_labels(cls, codes: np.ndarray) -> "Marginal":
        levels, counts = np.unique(codes if len(codes) else [0.0], return_counts=True)
        masses = counts / counts.sum()
        return cls(levels - 0.5, levels + 0.5, masses, np.r_[0, np.cumsum(masses)[:-1], 1])

    @classmethod
    def learn(cls, values: np.ndarray, on_grid: bool, bins: int, min_count: int) -> "Marginal":
        """On a grid each value covers a whole step."""
        ordered = np.sort(values) if len(values) else np.zeros(1)
        starts, ends, counts, is_point = _segments(ordered, on_grid, min_count)
        masses = counts / counts.sum()
        upto = np.cumsum(masses)[:-1]
        is_cut = np.ones(len(upto), bool)
        if len(masses) > bins:
            is_heavy = is_point & (masses * bins > 1)
            # The other bins share the remaining rows, and narrow towards both ends.
            light = np.where(is_heavy, 0.0, masses)
            middles = (np.cumsum(light) - light / 2) / light.sum()
            count = min(bins - is_heavy.sum(), light.sum() * len(values) / ROWS_A_BIN + 1)
            position = np.floor(np.arccos((1 - 2 * middles).clip(-1, 1)) / np.pi * count)
            is_cut = (np.diff(position) > 0) | is_heavy[1:] | is_heavy[:-1]
        return cls(starts, ends, masses, np.r_[0, upto[is_cut], 1])

    def below(self, values: np.ndarray) -> np.ndarray:
        """The mass strictly below each value."""
        segments = np.searchsorted(self.ends, values, "left").clip(max=len(self.masses) - 1)
        return self._rank(segments, values, values > self.ends[segments])

    def up_to(self, values: np.ndarray) -> np.ndarray:
        segments = (np.searchsorted(self.starts, values, "right") - 1).clip(min=0)
        return self._rank(segments, values, values >= self.starts[segments])

    def rank(self, values: np.ndarray) -> np.ndarray:
        if self._widths.all():  # then no value has mass of its own
            return self.up_to(values)
        return np.asarray((self.below(values) + self.up_to(values)) / 2)

    def value_at(self, ranks: np.ndarray) -> np.ndarray:
        segments = self._segment(ranks)
        part = ((ranks - self._before[segments]) / self.masses[segments]).clip(1e-6, 1 - 1e-6)
        return np.asarray(self.starts[segments] + part * self._widths[segments])

    def log_score(self, values: np.ndarray) -> np.ndarray:
        """Standardised on a logarithmic scale, where products and ratios are linear."""
        unit, mean, deviation = self._log_scale
        inside = values.clip(self.starts[0], self.ends[-1])
        return np.asarray(((np.arcsinh(inside / unit) - mean) / deviation).clip(-5, 5))

    @cached_property
    def _log_scale(self) -> tuple[float, float, float]:
        typical = self.value_at(np.linspace(0.005, 0.995, 100))
        sizes = np.abs(typical[typical != 0])
        # With a much smaller unit, the largest values would overflow.
        largest = max(-self.starts[0], self.ends[-1])
        unit = max(np.quantile(sizes, 0.02) / 2, 1e-300 * largest, 5e-324) if len(sizes) else 1.0
        logs = np.arcsinh(typical / unit)
        return unit, logs.mean(), logs.std() or 1.0

    def segment_around(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        segments = self._segment(self.rank(values))
        return self.starts[segments], self.ends[segments]

    def nearest(self, values: np.ndarray, on_grid: bool) -> np.ndarray:
        """A value between two segments moves to the closer one."""
        after = np.searchsorted(self.starts, values, "right")
        half = 0.5 if on_grid else 0.0
        below = self.ends[(after - 1).clip(min=0)] - half
        above = self.starts[after.clip(max=len(self.starts) - 1)] + half
        is_between = (after > 0) & (after < len(self.starts)) & (values > below + half)
        return np.where(is_between, np.where(values - below < above - values, below, above), values)

    def bin_of(self, ranks: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.cuts[1:-1], ranks, "right")

    def surprise(self, values: np.ndarray, finest: float) -> np.ndarray:
        """Minus the log density, with a single value counted as `finest` wide."""
        segments = self._segment(self.rank(values))
        widths = np.maximum(self._widths[segments], finest)
        return np.asarray(np.log(widths / self.masses[segments]))

    def to_json(self) -> list[list[float]]:
        return [array.tolist() for array in (self.starts, self.ends, self.masses, self.cuts)]

    def _segment(self, ranks: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._before[1:], ranks, "right")

    def _rank(
        self, segments: np.ndarray, values: np.ndarray, past_a_point: np.ndarray
    ) -> np.ndarray:
        widths = self._widths[segments]
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            part = np.where(widths > 0, (values - self.starts[segments]) / widths, past_a_point)
        return np.asarray(self._before[segments] + self.masses[segments] * part.clip(0, 1))


def _segments(ordered: np.ndarray, on_grid: bool, min_count: int) -> tuple[np.ndarray, ...]:
    """Their starts, ends and counts, and which are single values.

    Every start and end is beside a frequent value, or is a round number.
    """
    levels, counts = np.unique(ordered, return_counts=True)
    commonest = np.argsort(counts, kind="stable")[-_MOST_FREQUENT_VALUES:]
    points = np.sort(levels[commonest[counts[commonest] >= min_count]])
    low, high = safe_range(ordered, min_count, on_grid)
    points = points if low < high else np.array([low])
    inside, half = ordered.clip(low, high), 0.5 if on_grid else 0.0
    is_rare = ~np.isin(inside, points)
    share = max(min_count, len(ordered) // _MOST_SPREAD_SEGMENTS)
    splits = _splits(inside[is_rare], share, min_count, on_grid)
    fences = np.unique(np.r_[np.r_[low, points, splits] - half, np.r_[high, points] + half])
    between = np.searchsorted(fences[1:-1], inside[is_rare], "right")
    filled, spread_counts = np.unique(between, return_counts=True)
    starts, ends = np.r_[points - half, fences[filled]], np.r_[points + half, fences[filled + 1]]
    counts = np.r_[np.unique(inside[~is_rare], return_counts=True)[1], spread_counts]
    order = np.lexsort((ends, starts))
    return starts[order], ends[order], counts[order], order < len(points)


def _splits(rare: np.ndarray, share: int, min_count: int, on_grid: bool) -> list[float]:
    """Round numbers with about `share` of the sorted values between them, and never too few."""
    reach = max(1, min_count // 2)
    places = np.arange(share, len(rare) - reach, share)
    widths = rare[places + reach] - rare[places - reach]
    candidates = round_down(rare[places + reach][widths > 0], widths[widths > 0], on_grid)
    splits, behind = [], 0
    for split, below in zip(candidates.tolist(), np.searchsorted(rare, candidates), strict=True):
        if min(below - behind, len(rare) - below) >= min_count and split < rare[-1]:
            splits.append(split)
            behind = below
    return splits

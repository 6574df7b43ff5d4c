"""A noisy histogram of one column of numbers, found by zooming in on where its rows are."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_propagation

from cdgmc.generators.private.counting import Counter

ZOOMS = 3
CERTAIN, LIKELY, _PLAUSIBLE = 4.5, 3.0, 1.0  # counts, in deviations of their noise
_MAGNITUDES = 8.0 ** np.arange(-12, 18)
_YEARS = np.r_[-1969, -370, np.arange(-70, 138, 8), 430, 8029] * 365 * 86_400.0  # from 1970


class Histogram(NamedTuple):
    """Cells from `starts` up to but without `ends`. One with no width is a single value."""

    starts: np.ndarray
    ends: np.ndarray
    counts: np.ndarray

    def take(self, cells: np.ndarray) -> "Histogram":
        return Histogram(*(array[cells] for array in self))

    def cell_of(self, values: np.ndarray) -> np.ndarray:
        """-1 for a value in no cell."""
        cells = (np.searchsorted(self.starts, values, "right") - 1).clip(min=0)
        starts, ends = self.starts[cells], self.ends[cells]
        inside = (values == starts) | ((values > starts) & (values < ends))
        return np.where(inside, cells, -1)

    def counted(self, values: np.ndarray, counter: Counter) -> "Histogram":
        return self._replace(counts=counter.cells(self.cell_of(values), len(self.starts)))

    def draw(self, count: int, on_grid: bool, random: np.random.Generator) -> np.ndarray:
        cells = self.take(random.choice(len(self.counts), count, p=self.counts / self.counts.sum()))
        values = cells.starts + random.random(count) * (cells.ends - cells.starts)
        return np.asarray(np.floor(values) if on_grid else values)


def find_range(
    values: np.ndarray, low: float, high: float, grid: bool, seconds: float, counter: Counter
) -> Histogram:
    """The orders of magnitude, or the years, that many rows are in. `seconds` is a time's step."""
    if seconds:
        edges = np.floor(_YEARS / seconds)
    elif grid:
        edges = np.r_[1 - _MAGNITUDES[_MAGNITUDES >= 1], _MAGNITUDES[_MAGNITUDES >= 1]]
    else:
        edges = np.r_[-_MAGNITUDES, 0, _MAGNITUDES]
    edges = np.unique(edges.clip(low, high + 1 if grid else high))
    ends = edges[1:] if grid else np.where(edges[:-1] == 0, 0, edges[1:])
    cells = Histogram(edges[:-1], ends, ends).counted(values, counter)
    noise = counter.deviation
    return cells.take(_with_tails(cells.counts, CERTAIN * noise, LIKELY * noise))


def zoom(parents: Histogram, values: np.ndarray, grid: bool, counter: Counter) -> Histogram:
    """Split each cell. Parts too light to tell from noise share what their parent has left."""
    noise, pieces = counter.deviation, []
    for start, end, count in zip(*parents, strict=True):
        edges = np.linspace(start, end, 1 + int(np.clip(count / (6 * noise), 4, 32)))
        edges = np.unique(np.floor(edges) if grid else edges)
        pieces.append(edges if len(edges) > 1 else edges.repeat(2))
    starts = np.concatenate([edges[:-1] for edges in pieces])
    ends = np.concatenate([edges[1:] for edges in pieces])
    children = Histogram(starts, ends, ends).counted(values, counter)
    families = np.split(children.counts, np.cumsum([len(edges) - 1 for edges in pieces])[:-1])
    for total, counts in zip(parents.counts, families, strict=True):
        is_light = ~_with_tails(counts, LIKELY * noise, _PLAUSIBLE * noise)
        left = total - counts[~is_light].sum()
        is_real = is_light.all() or left > LIKELY * noise * np.sqrt(1 + (~is_light).sum())
        shares = (counts[is_light] - noise).clip(min=noise / 50)
        counts[is_light] = left * shares / (shares.sum() or 1) if is_real else 0
    return children.take(children.counts > 0)


def _with_tails(counts: np.ndarray, heavy: float, light: float) -> np.ndarray:
    """The heavy cells, and the runs of lighter ones that touch them."""
    return np.asarray(binary_propagation(counts > heavy, mask=counts > light))

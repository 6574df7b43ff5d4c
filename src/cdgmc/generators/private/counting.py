"""Noisy counts from OpenDP, whose exact samplers take no seed."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import opendp.prelude

dp: Any = opendp.prelude
dp.enable_features("contrib")

_DEVIATIONS_IN_A_FLOAT = 40  # further out, a Gaussian's density underflows


def noisy_totals(counts: Sequence[int], epsilon: float) -> list[int]:
    """Costs `epsilon`, if a row adds 1 to at most one of the counts."""
    space = dp.vector_domain(dp.atom_domain(T="i64")), dp.l1_distance(T="i64")
    return list(map(int, dp.m.make_laplace(*space, 1 / epsilon)(list(counts))))


class Counter:
    """Each query costs `rho` of zCDP, if a row adds 1 to at most one of its counts."""

    def __init__(self, rho: float) -> None:
        self.deviation = (2 * rho) ** -0.5

    def cells(self, cells: np.ndarray, count: int) -> np.ndarray:
        """How many rows are in each cell from 0 to `count`. Other numbers are not counted."""
        return self._noisy(np.bincount(cells[(cells >= 0) & (cells < count)], minlength=count))

    def frequent(self, counts: Mapping[str, int], delta: float) -> dict[str, float]:
        """The keys whose noisy counts reach `threshold`."""
        keys, threshold = sorted(counts), self.threshold(delta)
        noisy = self._noisy(np.array([counts[key] for key in keys], np.int64)).tolist()
        return {key: count for key, count in zip(keys, noisy, strict=True) if count >= threshold}

    def threshold(self, delta: float) -> int:
        """The least noisy count that a single row reaches with a chance of at most `delta`.

        OpenDP 0.16's own threshold releases one count more than it charges for.
        """
        noise = np.arange(math.ceil(_DEVIATIONS_IN_A_FLOAT * self.deviation) + 2)
        tails = np.exp(-((noise / self.deviation) ** 2) / 2)[::-1].cumsum()[::-1]
        chances = tails / (tails[0] + tails[1])  # that the discrete Gaussian is at least `noise`
        return 1 + int(np.argmax(chances <= delta))

    def _noisy(self, exact: np.ndarray) -> np.ndarray:
        space = dp.vector_domain(dp.atom_domain(T="i64")), dp.l2_distance(T="i64")
        return np.array(dp.m.make_gaussian(*space, self.deviation)(exact.tolist()), float)

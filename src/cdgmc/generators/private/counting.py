"""Noisy counts from OpenDP, whose exact samplers take no seed."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import opendp.prelude
from scipy.special import ndtri

dp: Any = opendp.prelude
dp.enable_features("contrib")


def noisy_total(count: int, epsilon: float) -> int:
    space = dp.atom_domain(T="i64"), dp.absolute_distance(T="i64")
    return int(dp.m.make_laplace(*space, 1 / epsilon)(count))


class Counter:
    """Each query costs `rho` of zCDP, if a row adds 1 to at most one of its counts."""

    def __init__(self, rho: float) -> None:
        self.deviation = (2 * rho) ** -0.5

    def cells(self, cells: np.ndarray, count: int) -> np.ndarray:
        """How many rows are in each cell from 0 to `count`. Other numbers are not counted."""
        exact = np.bincount(cells[(cells >= 0) & (cells < count)], minlength=count)
        space = dp.vector_domain(dp.atom_domain(T="i64")), dp.l2_distance(T="i64")
        return np.array(dp.m.make_gaussian(*space, self.deviation)(exact.tolist()), float)

    def frequent(self, counts: Mapping[str, int], delta: float) -> dict[str, float]:
        """The keys whose noisy counts pass a threshold that a single row passes with `delta`."""
        domain = dp.map_domain(dp.atom_domain(T=str), dp.atom_domain(T="i64"))
        metric = dp.l02inf_distance(dp.absolute_distance(T="i64"))
        threshold = math.ceil(1 - ndtri(delta) * self.deviation)
        while True:
            mechanism = dp.m.make_gaussian_threshold(domain, metric, self.deviation, threshold)
            if mechanism.map((1, 1, 1))[1] <= delta:
                break
            threshold += 1
        keys = list(counts)  # numbered, as OpenDP takes only text without NUL
        found = mechanism({str(at): counts[key] for at, key in enumerate(keys)}) if keys else {}
        return dict(sorted((keys[int(at)], float(count)) for at, count in found.items()))

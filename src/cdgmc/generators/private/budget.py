"""How a private fit divides its budget, and what it has spent."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from opacus.accountants import RDPAccountant
from opacus.accountants.analysis.rdp import compute_rdp, get_privacy_spent
from scipy.optimize import brentq

from cdgmc.errors import CdgmcError
from cdgmc.generators.private.counting import noisy_totals

DEFAULT_EPSILON = 3.0
_ORDERS = np.array([*RDPAccountant.DEFAULT_ALPHAS, 80, 100, 128, 192, 256, 512, 1024])
_COUNTING_SHARE = 0.03  # of epsilon
_CERTAIN_SCALES = 10  # Laplace noise passes this many of its scales once in 44,000 times
_COLUMN_SHARES = 0.1, 0.6  # the least and the most, of the Rényi divergence
_ROWS_A_DEVIATION = 300  # the columns get enough to make their noise this small, if they can


class PrivacyBudget:
    """Counting rows is added to the rest, as it decides the plan. The rest composes by Rényi DP.

    Half of delta pays for the thresholds on labels, and half for turning Rényi DP into epsilon.
    """

    def __init__(
        self,
        epsilon: float | None,
        delta: float | None,
        rows: int,
        overlong_rows: int,
        columns: int,
    ) -> None:
        self._epsilon = epsilon or DEFAULT_EPSILON
        self._counting = _COUNTING_SHARE * self._epsilon
        fitting, overlong = noisy_totals([rows - overlong_rows, overlong_rows], self._counting)
        self.rows = max(fitting + overlong, 2)
        self.most_rows_are_overlong = overlong > max(fitting, _CERTAIN_SCALES / self._counting)
        self.delta = delta or min(1e-5, 10.0 ** -math.ceil(math.log10(20 * self.rows)))
        if self.delta * self.rows >= 1:
            raise CdgmcError("delta must be under 1 / rows, or whole rows could be given away")
        self._left = self._epsilon - self._counting
        if self._epsilon_of(0 * _ORDERS) > self._left / 2:
            raise CdgmcError("epsilon is too small to account for; it must be about 0.05 or more")
        whole = _root(lambda rho: self._epsilon_of(rho * _ORDERS) - self._left)
        wanted = 5 * columns / 2 * (_ROWS_A_DEVIATION / self.rows) ** 2
        self.for_columns = whole * float(np.clip(wanted / whole, *_COLUMN_SHARES))  # as zCDP's rho
        self.parts: dict[str, float] = {}  # of that
        self.steps = 0

    def plan_training(self, rate: float, steps: int, noise: float | None) -> None:
        """Unless it is given, the noise is the least that keeps these steps within epsilon."""

        def one_step(sigma: float) -> np.ndarray:
            return np.asarray(compute_rdp(q=rate, noise_multiplier=sigma, steps=1, orders=_ORDERS))

        def spare(sigma: float) -> float:
            return self._left - self._epsilon_of(columns + steps * one_step(sigma))

        columns = self.for_columns * _ORDERS
        self.rate, self.noise = rate, noise or 1.0001 * _root(spare, 0.05)
        self._one_step = one_step(self.noise)

    def spent(self) -> dict[str, Any]:
        training = self.steps * self._one_step
        parts = {name: rho * _ORDERS for name, rho in self.parts.items()} | {"training": training}
        return {
            "epsilon": self._counting + self._epsilon_of(self.for_columns * _ORDERS + training),
            "delta": self.delta,
            "parts": {"rows": self._counting} | {n: self._epsilon_of(r) for n, r in parts.items()},
            "columns_rho": self.for_columns,
            "noise_multiplier": self.noise,
            "sample_rate": self.rate,
            "steps": self.steps,
        }

    def _epsilon_of(self, divergences: np.ndarray) -> float:
        with warnings.catch_warnings(action="ignore"):  # any order gives a valid bound
            found = get_privacy_spent(orders=_ORDERS, rdp=divergences, delta=self.delta / 2)[0]
        return max(float(found), 0.0)


def _root(rising: Callable[[float], float], least: float = 1e-12) -> float:
    if rising(least) >= 0:
        return least
    return math.exp(brentq(lambda log: rising(math.exp(log)), math.log(least), 15, xtol=1e-5))

"""How one column becomes a network's inputs."""

import warnings
from typing import NamedTuple

import numpy as np

from cdgmc.runtime.fields import PRESENT, Field

SPREADS = 4.0  # a mode's scalar runs from -1 to 1 over this many standard deviations each way
_MIXTURE_SAMPLE = 2000
_LIGHTEST_MODE = 0.005
_MOST_LEVELS = 10


class Code(NamedTuple):
    """A present value is centres[k] + spreads[k] * scalar, for the k of a one-hot group.

    Labels and numbers with few values have no scalar, and a single k needs no group.
    """

    centres: list[float]
    spreads: list[float]  # empty without a scalar
    weights: list[float]
    states: list[int]  # that occur; a one-hot group too if there are several
    low: float = 0.0
    high: float = 0.0

    def scores(self, values: np.ndarray) -> np.ndarray:
        """(values, modes): log-probabilities up to a constant."""
        distances = (values[:, None] - self.centres) / self.spreads * SPREADS
        return np.asarray(np.log(np.divide(self.weights, self.spreads)) - distances**2 / 2)


def learn_code(
    field: Field, values: np.ndarray, states: np.ndarray, modes: int, is_ruled: bool, seed: int
) -> Code:
    """With `modes` of 1 the scalar spans the column's range; with more, a mixture's mode."""
    present, occurring = values[states == PRESENT], np.unique(states).tolist()
    if field.identifier is not None or not len(present):
        return Code([0.0], [], [1.0], occurring)
    levels, counts = np.unique(present, return_counts=True)
    low, high = float(levels[0]), float(levels[-1])
    # A ruled number needs a scalar for the layer to move, unless it is just a flag.
    few = 2 if is_ruled else min(_MOST_LEVELS, max(2, len(present) // 10))
    if field.is_category or len(levels) <= few:
        return Code(levels.tolist(), [], (counts / len(present)).tolist(), occurring, low, high)
    if modes == 1:
        return Code([low / 2 + high / 2], [high / 2 - low / 2], [1.0], occurring, low, high)
    return Code(*_mixture(present, min(modes, len(levels)), seed), occurring, low, high)


def _mixture(
    values: np.ndarray, modes: int, seed: int
) -> tuple[list[float], list[float], list[float]]:
    from sklearn.mixture import BayesianGaussianMixture

    count = min(len(values), _MIXTURE_SAMPLE)
    sample = np.quantile(values, np.linspace(0, 1, count), method="nearest")
    centre, spread = sample.mean(), sample.std()
    mixture = BayesianGaussianMixture(
        n_components=modes,
        covariance_type="spherical",
        weight_concentration_prior=0.001,
        tol=1e-4 * count,
        random_state=seed % 2**32,
    )
    with warnings.catch_warnings(action="ignore"):  # it need not converge fully
        mixture.fit((sample[:, None] - centre) / spread)
    kept = mixture.weights_ > _LIGHTEST_MODE
    return (
        (centre + spread * mixture.means_[kept, 0]).tolist(),
        (SPREADS * spread * np.sqrt(mixture.covariances_[kept])).tolist(),
        mixture.weights_[kept].tolist(),
    )

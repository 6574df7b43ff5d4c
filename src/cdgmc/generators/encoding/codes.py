"""How one column becomes a network's inputs."""

import warnings
from typing import NamedTuple

import numpy as np

from cdgmc.generators.encoding.marginal import Marginal
from cdgmc.generators.encoding.round_numbers import safe_range
from cdgmc.tables.fields import PRESENT, Field

SPREADS = 4.0  # a mode's scalar runs from -1 to 1 over this many standard deviations each way
_MIXTURE_SAMPLE = 2000
_LIGHTEST_MODE = 0.005
MOST_LEVELS = 10  # a column of at most this many numbers is a flag or a code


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
        return np.asarray(np.log(self.weights) - np.log(self.spreads) - distances**2 / 2)


def learn_code(
    field: Field,
    values: np.ndarray,
    states: np.ndarray,
    *,
    modes: int,
    is_ruled: bool,
    min_count: int,
    seed: int,
) -> Code:
    """With `modes` of 1 the scalar spans the column's range; with more, a mixture's mode."""
    present, occurring = np.sort(values[states == PRESENT]), np.unique(states).tolist()
    if field.identifier is not None or not len(present):
        return Code(centres=[0.0], spreads=[], weights=[1.0], states=occurring)
    levels, counts = np.unique(present, return_counts=True)
    # A ruled number needs a scalar for the layer to move, unless it is just a flag.
    few = 2 if is_ruled else min(MOST_LEVELS, max(2, len(present) // 10))
    if field.is_category or (len(levels) <= few and counts.min() >= min_count):
        shares, (low, high) = (counts / len(present)).tolist(), levels[[0, -1]].tolist()
        return Code(
            levels.tolist(), spreads=[], weights=shares, states=occurring, low=low, high=high
        )
    scale = field.column.format.scale
    steps = field.in_steps(present)
    low, high = (end / (scale or 1) for end in safe_range(steps, min_count, bool(scale)))
    if low == high:
        return Code([low], spreads=[], weights=[1.0], states=occurring, low=low, high=high)
    middle, reach = low / 2 + high / 2, high / 2 - low / 2
    if modes == 1:
        return Code([middle], spreads=[reach], weights=[1.0], states=occurring, low=low, high=high)
    # From the histogram and not from the values, or a mode's centre could give one of them away.
    count = min(len(steps), _MIXTURE_SAMPLE)
    marginal = Marginal.learn(steps, bool(scale), 1, min_count)
    typical = marginal.value_at((np.arange(count) + 0.5) / count)
    typical = np.rint(typical) / scale if scale else typical
    scaled = (typical - middle) / reach  # squares of the values could overflow
    centres, spreads, weights = _mixture(scaled, min(modes, len(np.unique(scaled))), seed)
    centres, spreads = middle + reach * centres, reach * spreads
    return Code(centres.tolist(), spreads.tolist(), weights.tolist(), occurring, low, high)


def _mixture(
    sample: np.ndarray, modes: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    from sklearn.mixture import BayesianGaussianMixture

    centre, spread = sample.mean(), sample.std() or 1.0
    mixture = BayesianGaussianMixture(
        n_components=modes,
        covariance_type="spherical",
        weight_concentration_prior=0.001,
        tol=1e-4 * len(sample),
        random_state=seed % 2**32,
    )
    with warnings.catch_warnings(action="ignore"):  # it need not converge fully
        mixture.fit((sample[:, None] - centre) / spread)
    kept = mixture.weights_ > _LIGHTEST_MODE
    return (
        centre + spread * mixture.means_[kept, 0],
        SPREADS * spread * np.sqrt(mixture.covariances_[kept]),
        mixture.weights_[kept],
    )

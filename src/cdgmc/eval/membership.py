"""A shadow-model attack that asks whether a set of records was in the training table."""

from typing import Any

import numpy as np
from scipy.stats import binomtest
from scipy.stats import t as student
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score, roc_curve

from cdgmc.eval.copying import nearest_distances, rank_embedding

SET_SIZE = 50
LOW_FALSE_POSITIVE_RATE = 0.05
_NEIGHBOURS = 10
_LEAST_WEIGHT = 0.2  # a member can only draw synthetic rows towards it


def outliers(rows: np.ndarray) -> np.ndarray:
    """Positions of the most outlying rows by COPOD. Labels are numbered from common to rare."""
    from pyod.models.copod import COPOD

    filled = SimpleImputer(strategy="median").fit_transform(rows[:, ~np.isnan(rows).all(0)])
    scores = COPOD().fit(filled[:, np.ptp(filled, axis=0) > 0]).decision_scores_
    return np.argsort(-scores, kind="stable")[:SET_SIZE]


def traces(
    records: np.ndarray, synthetic: np.ndarray, population: np.ndarray, sizes: list[int]
) -> np.ndarray:
    """(records, 3): how near the nearest rows are, and how common the record's cells are."""
    embed = rank_embedding(population, sizes)
    distances = nearest_distances(embed(records), embed(synthetic), _NEIGHBOURS) + 1e-3
    common = np.zeros(len(records))
    for cells, fake, real, size in zip(records.T, synthetic.T, population.T, sizes, strict=True):
        edges = (
            np.arange(size) if size else np.quantile(np.nan_to_num(real), np.linspace(0, 1, 201))
        )
        counts = np.bincount(np.searchsorted(edges, fake), minlength=len(edges) + 1)
        common += np.log1p(counts[np.searchsorted(edges, cells)])
    return np.stack([-np.log(distances[:, 0]), -np.log(distances.mean(1)), common], 1)


def attack(found: np.ndarray, is_member: np.ndarray, others: np.ndarray) -> dict[str, Any]:
    """`found` is (fits, records, traces), and `others` numbers what else each fit was trained on.

    A fit is scored by how far its traces exceed those of the shadows with the same other rows.
    Each kind of trace counts as much as it tells members apart among the other fits.
    """
    evidence = found.copy()
    for group in np.unique(others):
        evidence[others == group] -= found[others == group].mean(0)
    evidence = _standardised(_standardised(evidence).mean(1))
    gains = evidence * np.where(is_member, 1, -1)[:, None]
    weights = ((gains.sum(0) - gains) / (len(gains) - 1)).clip(min=_LEAST_WEIGHT)
    scores, members = (evidence * weights).sum(1) / weights.sum(1), int(is_member.sum())
    false, true, _ = roc_curve(is_member, scores, drop_intermediate=False)
    auc, rate = roc_auc_score(is_member, scores), true[false <= LOW_FALSE_POSITIVE_RATE].max()
    return {
        "auc": float(auc),
        "auc_interval": _auc_interval(auc, members, len(is_member) - members),
        "tpr": float(rate),
        "tpr_interval": list(map(float, binomtest(round(rate * members), members).proportion_ci())),
    }


def _standardised(deviations: np.ndarray) -> np.ndarray:
    spread = deviations.std(0)
    return np.asarray(deviations / np.where(spread > 1e-9, spread, np.inf))


def _auc_interval(auc: float, positives: int, negatives: int) -> list[float]:
    """Newcombe's 95% score interval, which unlike a bootstrap keeps its width at an AUC of 1."""
    area, others = np.linspace(0, 1, 1001), (positives + negatives) / 2 - 1
    quantile = student.ppf(0.975, positives + negatives - 3)  # the scores share fitted means
    shape = 1 + others * ((1 - area) / (2 - area) + area / (1 + area))
    pairs = positives * negatives
    plausible = np.square(auc - area) <= quantile**2 * area * (1 - area) * shape / pairs
    return [float(area[plausible].min()), float(area[plausible].max())]

"""How closely single columns, and pairs of them, follow the real ones."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import jensenshannon
from scipy.stats import wasserstein_distance
from scipy.stats.contingency import association, crosstab

from cdgmc.eval.tables import Tables, at_most

_BINS, _ROWS_A_BIN = 20, 20
_ROWS_FOR_PAIRS = 20_000


def column_distances(tables: Tables) -> dict[str, dict[str, float | None]]:
    columns = zip(tables.names, tables.sizes, tables.real.T, tables.synthetic.T, strict=True)
    return {
        name: {
            "wasserstein": None if size else _wasserstein(real, fake),
            "jensen_shannon": _jensen_shannon(real, fake, size),
            "missing": float(np.isnan(fake).mean()),
            "real_missing": float(np.isnan(real).mean()),
        }
        for name, size, real, fake in columns
    }


def fidelity(tables: Tables, associations: Sequence[np.ndarray]) -> dict[str, Any]:
    """`associations` are the real and the synthetic matrix."""
    columns = column_distances(tables)
    first, second = np.triu_indices(len(columns), 1)
    real, fake = (matrix[first, second] for matrix in associations)
    differences, names = np.abs(real - fake), tables.names
    worst = [
        {
            "columns": [names[first[pair]], names[second[pair]]],
            "real": float(real[pair]),
            "synthetic": float(fake[pair]),
        }
        for pair in np.argsort(-differences, kind="stable")[:10]
    ]
    return {
        "wasserstein": _mean([column["wasserstein"] for column in columns.values()]),
        "jensen_shannon": _mean([column["jensen_shannon"] for column in columns.values()]),
        "association_difference": _mean(differences.tolist()),
        "worst_pairs": worst,
        "columns": columns,
    }


def associations(rows: np.ndarray, sizes: Sequence[int], seed: int) -> np.ndarray:
    """Pearson's r between numbers, Cramér's V between labels, and else the correlation ratio."""
    frame = pd.DataFrame(at_most(_ROWS_FOR_PAIRS, rows, seed))
    labels = [column for column, size in enumerate(sizes) if size]
    numbers = [column for column, size in enumerate(sizes) if not size]
    centred, codes = frame[numbers] - frame[numbers].mean(), frame[labels].fillna(-1)
    found = np.eye(len(sizes))
    found[np.ix_(numbers, numbers)] = centred.corr()
    for column in labels if numbers else ():
        groups = centred.groupby(codes[column])
        explained = (groups.sum() ** 2 / groups.count()).sum() / (centred**2).sum()
        found[column, numbers] = found[numbers, column] = np.sqrt(explained)
    for one, other in combinations(labels, 2):
        counts = crosstab(codes[one], codes[other]).count
        found[one, other] = found[other, one] = association(counts) if min(counts.shape) > 1 else 0
    return np.nan_to_num(found)


def _wasserstein(real: np.ndarray, fake: np.ndarray) -> float | None:
    """As a share of the real range."""
    real, fake = real[~np.isnan(real)], fake[~np.isnan(fake)]
    if not (len(real) and len(fake)):
        return None
    return float(wasserstein_distance(real, fake) / (np.ptp(real) or 1))


def _jensen_shannon(real: np.ndarray, fake: np.ndarray, size: int) -> float:
    """Over labels or the real quantiles' bins, and missing cells. From 0 to 1."""
    edges, known = np.arange(size, dtype=float), real[~np.isnan(real)]
    if not size and len(known):
        shares = np.linspace(0, 1, np.clip(len(real) // _ROWS_A_BIN, 2, _BINS) + 1)[1:-1]
        edges = np.quantile(known, shares, method="nearest")
        # A common value on an edge, such as 0, has a bin to itself.
        spikes = edges[(known[:, None] == edges).sum(0) >= _ROWS_A_BIN / 2]
        edges = np.union1d(edges, np.nextafter(spikes, np.inf))

    def counts(values: np.ndarray) -> np.ndarray:
        bins = np.where(np.isnan(values), 0, 1 + np.digitize(values, edges))
        return np.bincount(bins, minlength=len(edges) + 2)

    with np.errstate(invalid="ignore"):  # equal shares can round to a divergence below zero
        return float(np.nan_to_num(jensenshannon(counts(real), counts(fake), base=2)))


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None

"""Checks for copied rows. Passing them does not show that a table is private."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.neighbors import NearestNeighbors

from cdgmc.eval.detection import FEWEST_ROWS
from cdgmc.eval.tables import Tables, at_most
from cdgmc.eval.utility import Prediction

Embedding = Callable[[np.ndarray], np.ndarray]

_QUERIES = 3000  # rows that look for their nearest neighbour
_MOST_COMPARED = 50_000
_MOST_LABELS = 50


def copying(tables: Tables, target: int | None, weight: float, seed: int) -> dict[str, Any]:
    real, fake, holdout = tables.real, tables.synthetic, tables.holdout
    risk = ClosestRecord(real, learned_embedding(tables, target, seed), weight, seed)
    known = _hashes(real)
    closer, compared = (None, 0) if holdout is None else _closer(tables, holdout, seed)
    return {
        "exact_copy_share": float(np.isin(_hashes(fake), known).mean()),
        "holdout_exact_copy_share": (
            None if holdout is None else float(np.isin(_hashes(holdout), known).mean())
        ),
        "real_duplicate_share": float(pd.Series(known).duplicated(keep=False).mean()),
        "closer_to_training_share": closer,
        "compared_rows": compared,
        "at_risk_share": risk.share(fake),
        "real_at_risk_share": risk.real_share(),
        "holdout_at_risk_share": None if holdout is None else risk.share(holdout),
        "risk_weight": weight,
        "reused_identifiers": tables.identifiers,
    }


class ClosestRecord:
    """Hermsen and Mandal, section 5. A weight below 1 counts more rows as at risk."""

    def __init__(self, real: np.ndarray, embed: Embedding, weight: float, seed: int) -> None:
        self._real, self._embed, self._weight, self._seed = embed(real), embed, weight, seed
        self._index = _index(self._real)

    def share(self, rows: np.ndarray) -> float:
        """Of rows that are nearer to a real row than that row's own nearest neighbour is."""
        points = self._embed(at_most(_QUERIES, rows, self._seed))
        nearest = self._real[self._index.kneighbors(points, 1, return_distance=False)[:, 0]]
        neighbour = self._real[self._index.kneighbors(nearest, 2, return_distance=False)[:, 1]]
        return self._nearer(points, nearest, neighbour)

    def real_share(self) -> float | None:
        """The same of real rows, each left out in turn. Fresh rows would have about this share."""
        if len(self._real) < 3:
            return None
        queried = at_most(_QUERIES, np.arange(len(self._real)), self._seed)[:, None]
        nearest = self._nearest_besides(queried)
        neighbour = self._nearest_besides(np.hstack([nearest, queried]))
        return self._nearer(*(self._real[found[:, 0]] for found in (queried, nearest, neighbour)))

    def _nearest_besides(self, rows: np.ndarray) -> np.ndarray:
        """To the first of each line's rows, and none of them."""
        points = self._real[rows[:, 0]]
        found = self._index.kneighbors(points, rows.shape[1] + 1, return_distance=False)
        is_other = (found[:, :, None] != rows[:, None]).all(2)
        return np.take_along_axis(found, is_other.argmax(1, keepdims=True), 1)

    def _nearer(self, points: np.ndarray, nearest: np.ndarray, neighbour: np.ndarray) -> float:
        outer, inner = (np.linalg.norm(rows - nearest, axis=1) for rows in (points, neighbour))
        return float((self._weight * outer < inner).mean())


def learned_embedding(tables: Tables, target: int | None, seed: int) -> Embedding:
    """The inputs of a network that predicts the target, or the last column, and that column."""
    column = len(tables.fields) - 1 if target is None else target
    prediction = Prediction(tables, column, seed)
    rows, targets = prediction.examples(tables.real)
    if not prediction.task.sizes or len(targets) < FEWEST_ROWS or not np.ptp(targets):
        return rank_embedding(tables.real, tables.sizes)
    if prediction.task.kind == "regression":
        targets = rankdata(targets) / len(targets)
    # Without labels there is nothing to learn: the inputs are the standardised numbers.
    steps = {} if any(prediction.task.sizes) else {"most_steps": 5}
    network = prediction.task.model("embedding_mlp", **steps).fit(rows, targets)
    last = rank_embedding(tables.real[:, [column]], [tables.sizes[column]])
    return lambda rows: np.hstack([network.embed(prediction.inputs(rows)), last(rows[:, [column]])])


def rank_embedding(reference: np.ndarray, sizes: list[int]) -> Embedding:
    """Numbers as their ranks from 0 to 1, and labels at a distance of 1 from each other."""
    all_knots = list(map(_rank_knots, reference.T))

    def column(values: np.ndarray, knots: tuple[np.ndarray, np.ndarray], size: int) -> np.ndarray:
        if size:  # rarer labels share the places of others
            corners = np.eye(min(size + 1, _MOST_LABELS), dtype=np.float32) * np.float32(0.5**0.5)
            return np.asarray(corners[np.nan_to_num(values + 1).astype(int) % len(corners)])
        scaled = np.interp(values, *knots)
        return np.where(np.isnan(values), -0.5, scaled)[:, None].astype(np.float32)

    return lambda rows: np.hstack(list(map(column, rows.T, all_knots, sizes)))


def _rank_knots(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Only some, or the reference rows would be spaced more evenly than any others."""
    known = np.sort(values[~np.isnan(values)]) if np.isfinite(values).any() else np.zeros(1)
    levels = np.unique(
        known[np.linspace(0, len(known) - 1, np.clip(len(known) // 10, 2, 200), dtype=int)]
    )
    ranks = np.searchsorted(known, levels, "left") + np.searchsorted(known, levels, "right")
    return levels, ranks / (2 * len(known))


def nearest_distances(points: np.ndarray, among: np.ndarray, count: int = 1) -> np.ndarray:
    """(points, count). Computed anew from the rows found, so that equal rows give equal values."""
    found = _index(among).kneighbors(points, min(count, len(among)), return_distance=False)
    return np.asarray(np.linalg.norm(among[found] - points[:, None], axis=2))


def _closer(tables: Tables, holdout: np.ndarray, seed: int) -> tuple[float, int]:
    """The share nearer to training than to an equally large holdout, with ties as halves."""
    count = min(len(tables.real), len(holdout), _MOST_COMPARED)
    both = [at_most(count, rows, seed + 1) for rows in (tables.real, holdout)]
    embed = rank_embedding(np.vstack(both), tables.sizes)
    points = embed(at_most(_QUERIES, tables.synthetic, seed))
    training, fresh = (nearest_distances(points, embed(rows)) for rows in both)
    return float(np.sign(fresh - training).mean(dtype=float) / 2 + 0.5), min(count, len(points))


def _index(points: np.ndarray) -> Any:
    return NearestNeighbors(algorithm="brute").fit(points)


def _hashes(rows: np.ndarray) -> np.ndarray:
    same_zeros_and_gaps = np.where(np.isnan(rows), np.inf, rows + 0.0)
    return pd.util.hash_pandas_object(pd.DataFrame(same_zeros_and_gaps), index=False).to_numpy()

"""How well a model tells synthetic rows from real ones."""

from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from cdgmc.eval.learners import FAMILIES, Examples, Task
from cdgmc.eval.tables import Tables, at_most

FEWEST_ROWS = 10
_MOST_ROWS = 20_000  # of each table
_REGULARISED = {
    "n_estimators": 60,
    "max_depth": 4,
    "learning_rate": 0.1,
    "min_child_weight": 10,
    "reg_lambda": 20,
}


def detection(tables: Tables, full: bool, seed: int) -> dict[str, Any] | None:
    """Against the holdout if there is one: beside training rows, copies would hide themselves."""
    real = tables.real if tables.holdout is None else tables.holdout
    if (mixed := _mixed(real, tables.synthetic, seed)) is None:
        return None
    task, count = Task("binary", tables.sizes, seed), len(mixed.rows)
    train, validation, test = mixed.split(count * 6 // 10, count * 7 // 10)
    return {
        "xgboost_auc": float(roc_auc_score(mixed.targets, _propensities(task, mixed))),
        "against": "real" if tables.holdout is None else "holdout",
        "rows": count // 2,
        **task.scores(FAMILIES["binary"], train, test, validation if full else None),
    }


def pmse(tables: Tables, seed: int) -> float | None:
    """From 0, if the tables cannot be told apart, to 0.25."""
    if (mixed := _mixed(tables.real, tables.synthetic, seed)) is None:
        return None
    chances = _propensities(Task("binary", tables.sizes, seed), mixed, **_REGULARISED)
    return float(np.square(chances - 0.5).mean())


def _mixed(real: np.ndarray, synthetic: np.ndarray, seed: int) -> Examples | None:
    """Equally many rows of each, in turns."""
    count = min(len(real), len(synthetic), _MOST_ROWS)
    if count < FEWEST_ROWS:
        return None
    rows = np.stack([at_most(count, real, seed), at_most(count, synthetic, seed + 1)], 1)
    return Examples(rows.reshape(2 * count, -1), np.tile([0, 1], count))


def _propensities(task: Task, mixed: Examples, **settings: Any) -> np.ndarray:
    model, folds = task.model("xgboost", **settings), StratifiedKFold(3)
    return np.asarray(cross_val_predict(model, *mixed, cv=folds, method="predict_proba")[:, 1])

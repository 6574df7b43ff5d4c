"""Train on synthetic rows and test on real ones, beside the same models trained on real rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cdgmc.errors import CdgmcError
from cdgmc.eval.detection import FEWEST_ROWS
from cdgmc.eval.learners import FAMILIES, Examples, Task
from cdgmc.eval.tables import Tables, at_most

_MOST_ROWS = 100_000
_MOST_TEST_ROWS = 20_000
_MOST_NUMERIC_CLASSES = 10
_MOST_CLASSES = 100


class Prediction:
    """One column from the others."""

    def __init__(self, tables: Tables, column: int, seed: int, kind: str | None = None) -> None:
        self._column, known = column, tables.real[:, column]
        levels, counts = np.unique(known[~np.isnan(known)], return_counts=True)
        is_label = bool(tables.sizes[column])
        kinds = ("classification",) if is_label else ("classification", "regression")
        if kind is not None and kind not in kinds:
            raise CdgmcError("the task is classification or, for a number, regression")
        is_quantity = not is_label and len(levels) > _MOST_NUMERIC_CLASSES
        if kind == "regression" or (kind is None and is_quantity):
            kind = "regression"
        else:
            kind = "binary" if len(levels) <= 2 else "multiclass"
        # From common to rare, so that a binary task's positive class is the rarer one.
        self._classes = levels[np.argsort(-counts, kind="stable")][:_MOST_CLASSES]
        self.task = Task(kind, np.delete(tables.sizes, column).tolist(), seed)

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        return np.delete(rows, self._column, 1)

    def examples(self, rows: np.ndarray, most: int = _MOST_ROWS) -> Examples:
        """In random order, without the rows whose target is missing or not a real class."""
        rows = at_most(most, rows, self.task.seed)
        targets = rows[:, self._column]
        if self.task.kind != "regression" and len(self._classes):
            matches = targets[:, None] == self._classes
            targets = np.where(matches.any(1), matches.argmax(1), np.nan)
        known = ~np.isnan(targets)
        return Examples(self.inputs(rows[known]), targets[known])


def utility(
    tables: Tables,
    prediction: Prediction,
    full: bool = False,
    families: Sequence[str] | None = None,
    baseline: bool = True,
) -> dict[str, Any] | str:
    """The scores, or why there are none."""
    task, real = prediction.task, prediction.examples(tables.real)
    if not task.sizes:
        return "the table has no other column to predict the target from"
    if tables.holdout is None:
        real, test = real.split(len(real.rows) * 4 // 5)
    else:
        test = prediction.examples(tables.holdout, _MOST_TEST_ROWS)
    real, validation = real.split(len(real.rows) * 4 // 5) if full else (real, None)
    fake = prediction.examples(tables.synthetic)
    for role, examples in (("real", real), ("test", test), ("synthetic", fake)):
        if len(examples.rows) < FEWEST_ROWS:
            return f"fewer than {FEWEST_ROWS} {role} rows have one of the real target's values"
    if len(np.unique(test.targets)) < 2:
        return "the target has only one value in the real test rows"
    families = families or (*FAMILIES[task.kind], "embedding_mlp")
    return {
        "task": task.kind,
        "tested_on": "real" if tables.holdout is None else "holdout",
        "test_rows": len(test.rows),
        "one_class": len(np.unique(fake.targets)) < 2,
        "synthetic": task.scores(families, fake, test, validation),
        "real": task.scores(families, real, test, validation) if baseline else None,
    }


def headline(task: str) -> str:
    """The one score of XGBoost that stands for the rest."""
    return "explained_variance" if task == "regression" else "auc"

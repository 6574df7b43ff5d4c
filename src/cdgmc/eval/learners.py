"""The families of models that utility and detection train, and their scores."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import ParameterGrid
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier, XGBRegressor

from cdgmc.eval.embedding import EmbeddingMLP

# Those of Stoian et al., appendix B.4.
FAMILIES = {
    "binary": ("xgboost", "decision_tree", "adaboost", "mlp", "random_forest", "linear"),
    "multiclass": ("xgboost", "decision_tree", "mlp", "random_forest"),
    "regression": ("xgboost", "mlp", "random_forest", "linear"),
}
# The quick protocol takes the first value of each.
_GRIDS: dict[str, dict[str, list[Any]]] = {
    "xgboost": {"max_depth": [6, 3], "learning_rate": [0.3, 0.1]},
    "decision_tree": {"max_depth": [8, 4, 16], "min_samples_leaf": [5, 1]},
    "adaboost": {"n_estimators": [50, 150], "learning_rate": [1.0, 0.3]},
    "mlp": {"hidden_layer_sizes": [(100,), (100, 100)], "alpha": [1e-4, 1e-1]},
    "random_forest": {"max_depth": [12, None], "min_samples_leaf": [3, 1]},
    "linear": {"strength": [1.0, 0.1, 10.0, 100.0]},
    "embedding_mlp": {"epochs": [20, 5, 50]},
}
_QUICK_ROWS = 4000  # for scikit-learn's families, which are the slow ones
_MOST_LABELS = 30


class Examples(NamedTuple):
    rows: np.ndarray
    targets: np.ndarray

    def split(self, *cuts: int) -> list["Examples"]:
        return list(map(Examples, np.split(self.rows, cuts), np.split(self.targets, cuts)))


class Task(NamedTuple):
    """In a binary task class 1 is the positive one."""

    kind: str  # binary, multiclass or regression
    sizes: Sequence[int]  # of the rows' columns, as in `Tables`
    seed: int

    def scores(
        self,
        families: Sequence[str],
        train: Examples,
        test: Examples,
        validation: Examples | None = None,
    ) -> dict[str, Any]:
        """By family, and the mean over the paper's families.

        With `validation` rows each is tuned on them. `train` is in random order.
        """
        found = {}
        for family in families:
            is_cut = validation is None and family not in ("xgboost", "embedding_mlp")
            examples = train.split(_QUICK_ROWS)[0] if is_cut else train
            grid = _GRIDS[family]
            settings = {name: values[0] for name, values in grid.items()}
            if validation is not None:
                settings = max(
                    ParameterGrid(grid),
                    key=lambda tried: self._merit(self._score(family, tried, examples, validation)),
                )
            found[family] = self._score(family, settings, examples, test)
        papers = [scores for family, scores in found.items() if family != "embedding_mlp"]
        mean = {
            name: None if value is None else float(np.mean([row[name] or 0 for row in papers]))
            for name, value in papers[0].items()
        }
        return {"mean": mean, "families": found}

    def model(self, family: str, **settings: Any) -> Any:
        classifies, seed = self.kind != "regression", self.seed
        if family == "embedding_mlp":
            return EmbeddingMLP(self.sizes, classifies, _scaler(), seed, **settings)
        if family == "xgboost":
            types = ["c" if size else "q" for size in self.sizes]
            return (XGBClassifier if classifies else XGBRegressor)(
                enable_categorical=True, feature_types=types, random_state=seed, **settings
            )
        if family == "linear":
            strength = settings["strength"]
            last = (
                LogisticRegression(C=1 / strength, max_iter=200) if classifies else Ridge(strength)
            )
        elif family == "mlp":
            kind = MLPClassifier if classifies else MLPRegressor
            last = kind(max_iter=40, learning_rate_init=3e-3, random_state=seed, **settings)
        elif family == "random_forest":
            kind = RandomForestClassifier if classifies else RandomForestRegressor
            last = kind(n_estimators=50, max_features="sqrt", random_state=seed, **settings)
        else:
            kind = AdaBoostClassifier if family == "adaboost" else DecisionTreeClassifier
            last = kind(random_state=seed, **settings)
        labels = OneHotEncoder(
            handle_unknown="infrequent_if_exist", max_categories=_MOST_LABELS, sparse_output=False
        )
        inputs = make_column_transformer((labels, np.flatnonzero(self.sizes)), remainder=_scaler())
        return make_pipeline(inputs, last)

    def _merit(self, scores: Mapping[str, float | None]) -> float:
        return -(scores["mae"] or 0) if self.kind == "regression" else scores["f1"] or 0

    def _score(
        self, family: str, settings: Mapping[str, Any], train: Examples, test: Examples
    ) -> dict[str, float | None]:
        model = self.model(family, **settings)
        if self.kind == "regression":
            mean, deviation = train.targets.mean(), train.targets.std() or 1.0
            _fit(model, train.rows, (train.targets - mean) / deviation)
            guesses = mean + deviation * _ask(model.predict, test.rows).astype(float)
            return {
                "explained_variance": metrics.explained_variance_score(test.targets, guesses),
                "mae": metrics.mean_absolute_error(test.targets, guesses),
            }
        classes, codes = np.unique(train.targets.astype(int), return_inverse=True)
        chances = np.zeros((len(test.rows), max(classes.max(), int(test.targets.max()), 1) + 1))
        chances[:, classes] = 1 / len(classes)
        if len(classes) > 1 and _fit(model, train.rows, codes):
            chances[:, classes] = _ask(model.predict_proba, test.rows)
        return class_scores(test.targets.astype(int), chances, self.kind == "binary")


def class_scores(truth: np.ndarray, chances: np.ndarray, binary: bool) -> dict[str, float | None]:
    """The weighted F1 is the paper's, which favours rare classes: Σ F1ₖ (1 - pₖ) / (K - 1)."""
    classes, counts = np.unique(truth, return_counts=True)
    if len(classes) < 2:
        return dict.fromkeys(("f1", "weighted_f1", "auc"))
    f1 = metrics.f1_score(truth, chances.argmax(1), labels=classes, average=None, zero_division=0)
    areas = [metrics.roc_auc_score(truth == one, chances[:, one]) for one in classes]
    return {
        "f1": float(f1[1] if binary else f1.mean()),
        "weighted_f1": float(f1 @ (1 - counts / len(truth)) / (len(classes) - 1)),
        "auc": float(areas[1] if binary else np.mean(areas)),
    }


def _scaler() -> Any:
    """Standardised numbers, with a flag for each missing one."""
    fill = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    # A wild synthetic value must not overflow a float32.
    within_reach = FunctionTransformer(np.clip, kw_args={"a_min": -1e4, "a_max": 1e4})
    return make_pipeline(fill, StandardScaler(), within_reach)


def _fit(model: Any, rows: np.ndarray, targets: np.ndarray) -> bool:
    with warnings.catch_warnings(action="ignore"):  # they need not converge fully
        try:
            model.fit(rows, targets)
        except ValueError as error:
            if "worse than random" not in str(error):  # AdaBoost's word for no signal at all
                raise
            return False
    return True


def _ask(method: Any, rows: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # of labels that training did not have
        return np.asarray(method(rows))

"""The split and the measures that the generator benchmarks share."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split
from xgboost import XGBClassifier

import cdgmc

TARGETS = {
    "faults": "faults",
    "heloc": "RiskPerformance",
    "url": "status",
    "adult": "income",
    "bank": "y",
    "lcld": "charged_off",
    "cervical": "Biopsy",
}


def load(data, name, seed, distinct=True):
    """The rules, and an 80/20 split of the distinct rows."""
    frame = pd.read_csv(data / name / "data.csv.gz", na_values=["?"] * (name == "cervical"))
    frame = frame.drop(columns=["instant", "dteday"], errors="ignore")
    frame = frame.drop_duplicates() if distinct else frame
    parts = train_test_split(frame, test_size=0.2, random_state=seed)
    return cdgmc.compile_file(data / name / "rules.cdg"), *(p.reset_index(drop=True) for p in parts)


def _numbers(*frames):
    joined = pd.concat(frames, ignore_index=True)
    for name in joined.select_dtypes(exclude="number"):
        is_time = "datetime" in name
        joined[name] = (
            pd.to_datetime(joined[name]).astype("int64")
            if is_time
            else joined[name].astype("category")
        )
    return joined


def _classifier():
    return XGBClassifier(n_jobs=1, enable_categorical=True)


def detection(holdout, fake):
    """The 3-fold AUC of telling the holdout from as many synthetic rows. 0.5 is ideal."""
    labels = np.repeat([0, 1], len(holdout))
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    rows = _numbers(holdout, fake[: len(holdout)])
    return cross_val_score(_classifier(), rows, labels, cv=folds, scoring="roc_auc").mean()


def utility(name, holdout, fake):
    """The holdout AUC of a model trained on `fake`, averaged over the classes."""
    if (target := TARGETS.get(name)) is None:
        return np.nan
    codes, classes = pd.factorize(fake[target])
    if len(classes) < 2:
        return 0.5
    rows = _numbers(fake, holdout).drop(columns=target)
    chances = _classifier().fit(rows[: len(fake)], codes).predict_proba(rows[len(fake) :])
    chances = pd.DataFrame(chances, columns=classes).reindex(columns=holdout[target].unique())
    return np.mean([roc_auc_score(holdout[target] == c, chances[c].fillna(0)) for c in chances])


def spread(values, digits=3):
    return f"{np.mean(values):.{digits}f} ± {np.std(values):.{digits}f}"

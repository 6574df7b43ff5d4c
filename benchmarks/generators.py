"""Fit CTGAN and TVAE beside the `ctgan` package, with the same sizes and epochs, on one thread.

Needs `pip install ctgan xgboost`. Finished fits are kept in the `--results` file, so a run resumes.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import pandas as pd
import torch
from quality import detection, load, spread, utility
from threadpoolctl import threadpool_limits
from timing import print_header, print_row

from cdgmc.generators import MODELS

EPOCHS = {"faults": 200, "heloc": 40, "adult": 10}


def fit_peer(name, train, rules, epochs, seed):
    import ctgan

    model = getattr(ctgan, name.upper())(epochs=epochs)
    model.set_random_state(seed)
    text = list(train.select_dtypes(exclude="number"))
    few = [column for column in train if train[column].nunique() <= 2]
    model.fit(train.astype(dict.fromkeys(text, object)), list({*text, *few}))
    return model.sample


def fit_ours(constrain):
    def fit(name, train, rules, epochs, seed):
        model = MODELS[name](rules=rules, constrain=constrain, epochs=epochs, random_state=seed)
        model.fit(train)
        return lambda rows: model.sample(rows, random_state=seed)

    return fit


FITS = {"ctgan package": fit_peer, "off": fit_ours("off"), "train": fit_ours("train")}


def measure(data, table, name, kind, seed):
    rules, train, holdout = load(data, table, seed)
    start = time.perf_counter()
    sample = FITS[kind](name, train, rules, EPOCHS[table], seed)
    fit = time.perf_counter() - start
    fake = sample(len(train))
    scores = {"detection": detection(holdout, fake), "utility": utility(table, holdout, fake)}
    return {"fit": fit, "violating": rules.check(fake).cvr} | scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--results", type=Path, required=True)
    parser.add_argument("--kinds", nargs="+", choices=FITS, default=list(FITS))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    seeds = range(arguments.seeds)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    threadpool_limits(1)
    done = json.loads(arguments.results.read_text()) if arguments.results.exists() else {}
    print_header("table", "model", "rules", "fit, s", "detection", "utility", "rows violating")
    for table, name, kind in pd.MultiIndex.from_product(
        [EPOCHS, ["ctgan", "tvae"], arguments.kinds]
    ):
        keys = [f"{table} {name} {kind} {seed}" for seed in seeds]
        for seed, key in zip(seeds, keys, strict=True):
            if key not in done:
                done[key] = measure(arguments.data, table, name, kind, seed)
                arguments.results.write_text(json.dumps(done))
        runs = pd.DataFrame([done[key] for key in keys])
        scores = spread(runs["detection"]), spread(runs["utility"])
        print_row(
            table,
            name,
            kind,
            f"{runs['fit'].mean():.1f}",
            *scores,
            f"{runs['violating'].mean():.1%}",
        )


if __name__ == "__main__":
    main()

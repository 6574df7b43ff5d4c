"""Quality, copying and speed of the default generator, on one thread.

Needs `pip install xgboost`.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from quality import detection, load, spread, utility
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits
from timing import print_header, print_row

import cdgmc
from cdgmc.generators import Autoregressive

TABLES = ["faults", "heloc", "url", "adult", "bike", "bank", "taxi", "news", "lcld", "cervical"]


def closer_to_training(train, holdout, fake):
    """The share of rows nearer to training than to an equally large holdout. 0.5 is ideal."""
    parts = train[: len(holdout)], holdout, fake[:2000]
    joined = pd.concat(parts, ignore_index=True)
    numbers = joined.select_dtypes("number").rank(pct=True).fillna(-1)
    few = [name for name in joined.select_dtypes(exclude="number") if joined[name].nunique() < 99]
    labels = [pd.get_dummies(joined[name]) / 2 for name in few]
    *real, new = np.split(np.hstack([numbers, *labels]), np.cumsum([len(p) for p in parts[:2]]))
    near = [NearestNeighbors(n_neighbors=1).fit(each).kneighbors(new)[0] for each in real]
    return np.mean(near[0] < near[1]) + np.mean(near[0] == near[1]) / 2


def on_a_boundary(rules, frame):
    """For each `>=` or `<=` rule, the share of rows that meet it with equality."""
    lines = [line for line in rules.text.splitlines() if ">=" in line or "<=" in line]
    strict = (cdgmc.compile(line.replace(">=", ">").replace("<=", "<")) for line in lines)
    return np.array([each.check(frame).rules[0].ties / len(frame) for each in strict])


def measure(data, table, seed, **settings):
    rules, train, holdout = load(data, table, seed)
    model = Autoregressive(rules=rules, invalid_rows="repair", random_state=seed, **settings)
    start = time.perf_counter()
    model.fit(train)
    fitted = time.perf_counter()
    fake = model.sample(len(train), random_state=seed)
    rate = len(train) / (time.perf_counter() - fitted)
    boundaries = on_a_boundary(rules, fake) - on_a_boundary(rules, rules.repair(train))
    return {
        "detection": detection(holdout, fake),
        "utility": utility(table, holdout, fake),
        "fit": fitted - start,
        "rate": rate,
        "violating": rules.check(fake).violating_rows,
        "closer": closer_to_training(train, holdout, fake),
        "copies": len(fake.merge(train)) / len(fake),
        "boundary": np.abs(boundaries).max(initial=0),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--constrain", default="train", help="`sample` only clamps afterwards")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    threadpool_limits(1)
    formats = {"fit": ".0f", "rate": ",.0f", "violating": ".0f"}
    formats |= dict.fromkeys(("closer", "copies", "boundary"), ".1%")
    print_header("table", "detection", "utility", "fit, s", "rows/s", *list(formats)[2:])
    for table in arguments.tables:
        runs = pd.DataFrame(
            measure(arguments.data, table, seed, constrain=arguments.constrain)
            for seed in range(arguments.seeds)
        )
        means = (format(runs[name].mean(), form) for name, form in formats.items())
        print_row(table, spread(runs["detection"]), spread(runs["utility"]), *means)


if __name__ == "__main__":
    main()

"""Quality, copying and speed of the default generator beside TabularARGN, on one thread.

Each run is added to the results file, so the same command resumes.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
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
    joined = pd.concat([train, holdout, fake[:2000]], ignore_index=True)
    numbers = joined.select_dtypes("number").rank(pct=True).fillna(-1)
    few = [name for name in joined.select_dtypes(exclude="number") if joined[name].nunique() < 99]
    rows = np.hstack([numbers, *(pd.get_dummies(joined[name]) / 2 for name in few)])
    known, fresh, new = np.split(rows, np.cumsum([len(train), len(holdout)]))
    samples = [known[start:][: len(fresh)] for start in range(0, len(known), len(fresh))][:3]
    near = [NearestNeighbors(n_neighbors=1).fit(e).kneighbors(new)[0] for e in [fresh, *samples]]
    return np.sign(near[0] - near[1:]).mean() / 2 + 0.5


def on_a_boundary(rules, frame, real):
    """For each inequality, the share of rows at a tie, or if it is strict within 1 of a tie."""
    lines = [line for line in rules.text.splitlines() if re.fullmatch(r"[^#]*[<>][^#]*", line)]
    tighter = (
        line.replace(">=", ">").replace("<=", "<") if "=" in line else f"{line} + 1"
        for line in lines
        if "=" in line
        or (">" in line and (real[cdgmc.compile(line).order].dtypes == "int64").all())
    )
    return np.array(
        [cdgmc.compile(each).check(frame).rules[0].ties / len(frame) for each in tighter]
    )


def ours(rules, train, seed, constrain):
    model = Autoregressive(
        rules=rules, constrain=constrain, invalid_rows="repair", random_state=seed
    )
    start = time.perf_counter()
    model.fit(train)
    fitted = time.perf_counter()
    fake = model.sample(len(train), random_state=seed)
    return fake, fitted - start, time.perf_counter() - fitted


def peer(python, train, seed):
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("train.parquet", "fake.parquet")]
        train.to_parquet(files[0])
        command = [python, Path(__file__).with_name("argn.py"), *files, str(seed)]
        printed = subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"})
        fake = pd.read_parquet(files[1])
    numbers = train.select_dtypes("number").columns
    fake = fake.astype(train.dtypes.to_dict() | dict.fromkeys(numbers, float))
    return fake, *map(float, printed.split()[-2:])


def measure(arguments, table, model, seed):
    rules, train, holdout = load(arguments.data, table, seed)
    if model == "argn":
        fake, fit, sampling = peer(arguments.peer, train, seed)
    else:
        fake, fit, sampling = ours(rules, train, seed, model)
    boundaries = on_a_boundary(rules, fake, train) - on_a_boundary(
        rules, rules.repair(train), train
    )
    # `load` drops duplicates, so the copies that fresh rows make are counted before that.
    _, raw_train, raw_holdout = load(arguments.data, table, seed, distinct=False)
    return {
        "detection": detection(holdout, fake),
        "utility": utility(table, holdout, fake),
        "fit, s": fit,
        "rows/s": len(train) / sampling,
        "violating": rules.check(fake).cvr,
        "closer": closer_to_training(train, holdout, fake),
        "copies": len(fake.merge(train)) / len(fake),
        "holdout's copies": len(raw_holdout.merge(raw_train.drop_duplicates())) / len(raw_holdout),
        "boundary": np.abs(boundaries).max(initial=0),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--results", type=Path, required=True)
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--models", nargs="+", default=["train"], help="train, sample (only clamps) or argn"
    )
    parser.add_argument("--peer", help="the Python of the environment that argn.py describes")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    threadpool_limits(1)
    done = json.loads(arguments.results.read_text()) if arguments.results.exists() else {}
    formats = {"fit, s": ".0f", "rows/s": ",.0f"}
    formats |= dict.fromkeys(
        ("violating", "closer", "copies", "holdout's copies", "boundary"), ".1%"
    )
    print_header("table", "model", "detection", "utility", *formats)
    for table in arguments.tables:
        for model in arguments.models:
            own = done.setdefault(f"{table} {model}", [])
            for seed in range(len(own), arguments.seeds):
                own.append(measure(arguments, table, model, seed))
                arguments.results.write_text(json.dumps(done))
            runs = pd.DataFrame(own)
            means = (format(runs[name].mean(), form) for name, form in formats.items())
            print_row(table, model, spread(runs["detection"]), spread(runs["utility"]), *means)


if __name__ == "__main__":
    main()

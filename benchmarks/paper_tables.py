"""The tables of docs/papers.md from a run of examples/paper_study.toml: paper_tables.py FOLDER."""

import sys
from pathlib import Path

import pandas as pd
from timing import print_header, print_row

results = pd.read_csv(Path(sys.argv[1], "results.csv"))
models, tables = results["model"].unique(), results["table"].unique()
grouped = results.groupby(["model", "table", "mode"])

for measure, modes, scale, digits in (
    ("cvr", ["off"], 100, 1),
    ("utility_auc", ["off", "sample", "train"], 1, 3),
    ("detection_auc", ["off", "sample", "train"], 1, 3),
):
    means, spreads = (scale * each for each in (grouped[measure].mean(), grouped[measure].std()))
    print_header(measure, *tables)
    for model in models:
        keys = ([(model, table, mode) for mode in modes] for table in tables)
        cells = ([f"{means[k]:.{digits}f} ± {spreads[k]:.{digits}f}" for k in own] for own in keys)
        print_row(model, *map(" / ".join, cells))

scores = [f"{a}_{b}" for a in ("utility", "detection") for b in ("f1", "weighted_f1", "auc")]
overall = grouped[scores].mean().groupby(["model", "mode"]).mean()
print_header("mean over tables", *scores)
for model in models:
    own = overall.loc[model].loc[["off", "sample", "train"]]
    print_row(model, *(" / ".join(f"{value:.3f}" for value in own[name]) for name in scores))

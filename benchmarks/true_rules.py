"""Whether true rules make the default model's samples worse, on the Ames housing table.

Each run is added to the results file, so the same command resumes.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from quality import detection, spread
from sklearn.model_selection import train_test_split
from timing import print_header, print_row

from cdgmc.generators import Autoregressive

BASEMENT = """
`BsmtFin SF 1` + `BsmtFin SF 2` + `Bsmt Unf SF` == `Total Bsmt SF`
`BsmtFin Type 2` != "Unf" or `BsmtFin SF 2` == 0
"""
TOTAL_FIRST = "order `BsmtFin Type 2`, `Total Bsmt SF`, `BsmtFin SF 1`, `Bsmt Unf SF`"
HOUSE = """
`Gr Liv Area` - `1st Flr SF` == `2nd Flr SF` + `Low Qual Fin SF`
`Year Built` <= min(`Year Remod/Add`, `Yr Sold`)
if `Garage Type` == "NA" then `Garage Area` == 0
if `Fireplace Qu` == "NA" then Fireplaces == 0
if Fireplaces == 0 then `Fireplace Qu` == "NA"
"""
RULES = {"none": None, "basement": BASEMENT + TOTAL_FIRST, "house": BASEMENT + HOUSE}
SAMPLES = 8  # each as large as the holdout


def measure(table, rules, seed):
    train, holdout = train_test_split(table, test_size=0.2, random_state=seed)
    fake = Autoregressive(rules=rules, random_state=seed).fit(train).sample(20_000, random_state=0)
    aucs = [detection(holdout, fake[count * len(holdout) :]) for count in range(SAMPLES)]
    return np.mean(aucs), (fake.isna().mean() - train.isna().mean()).abs().max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--results", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=8)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    table = pd.read_csv(arguments.data / "ames/data.csv.gz", keep_default_na=False, na_values=[""])
    table = table.drop(columns=["Order", "PID"]).replace(r"\s+$", "", regex=True)
    done = json.loads(arguments.results.read_text()) if arguments.results.exists() else {}
    print_header("rules", "detection", "largest error in a missing share")
    for name, rules in RULES.items():
        runs = done.setdefault(name, [])
        for seed in range(len(runs), arguments.seeds):
            runs.append(measure(table, rules, seed))
            arguments.results.write_text(json.dumps(done))
        aucs, errors = zip(*runs, strict=True)
        print_row(name, spread(aucs), f"{max(errors):.2%}")


if __name__ == "__main__":
    main()

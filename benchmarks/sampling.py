"""Milliseconds to sample 1,000 rows without and with rules, on one thread (the paper's Table 4)."""

import warnings
from functools import partial

import torch
from quality import load
from timing import data_folder, print_header, print_row, seconds

from cdgmc.generators import MODELS

TABLES = ["faults", "heloc", "url"]


def milliseconds(model, rules, train, constrain):
    fitted = model(rules=rules, constrain=constrain, invalid_rows="repair", epochs=1).fit(
        train[:1500]
    )
    return f"{1000 * seconds(partial(fitted.sample, 1000)):.0f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    tables = [load(data_folder(__doc__), name, 0)[:2] for name in TABLES]
    print_header("model", *TABLES)
    for name in ("wgan", "tablegan", "ctgan", "tvae", "goggle", "autoregressive"):
        times = (
            [milliseconds(MODELS[name], *t, mode) for mode in ("off", "train")] for t in tables
        )
        print_row(name, *map(" / ".join, times))

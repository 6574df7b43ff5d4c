"""Private training, and the default report, on the adult table."""

import tempfile
import time
import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from quality import detection, load, spread, utility
from timing import command, data_folder, print_header, print_row

from cdgmc.generators import Autoregressive


def fitted(rules, train, **settings):
    """The model, and the seconds of its median epoch."""
    ends = []
    model = Autoregressive(rules=rules, invalid_rows="repair", **settings)
    model.fit(train, callback=lambda _: ends.append(time.perf_counter()))
    return model, np.median(np.diff(ends))


def privately(data):
    print_header("epsilon", "utility", "detection", "an epoch, s")
    for epsilon in (1, 3):
        runs = []
        for seed in range(3):
            rules, train, holdout = load(data, "adult", seed)
            model, epoch = fitted(rules, train, epsilon=epsilon)
            fake = model.sample(len(train))
            runs.append((utility("adult", holdout, fake), detection(holdout, fake), epoch))
        print_row(epsilon, *map(spread, zip(*runs, strict=True)))
    alike = model.automatic_ | {"epochs": 3}
    print_row("none, same sizes", "", "", f"{fitted(rules, train, **alike)[1]:.2f}")
    model, epoch = fitted(rules, train, epochs=3)
    print_row("none", "", "", f"{epoch:.2f}")
    return model, train, holdout


def reports(model, train, holdout):
    print_header("real rows", "evaluate, s", "peak MB")
    Path("rules.cdg").write_text(model.rules.text)
    for times in (1, 10):
        pd.concat([train] * times).to_csv("real.csv", index=False)
        pd.concat([holdout] * times).to_csv("holdout.csv", index=False)
        model.sample_to("fake.csv", times * len(train))
        words = (
            "real.csv fake.csv --holdout holdout.csv --rules rules.cdg --target income -o r.html"
        )
        seconds, megabytes, status = command("-m", "cdgmc", "evaluate", *words.split())
        assert status == 0
        print_row(f"{times * len(train):,}", f"{seconds:.1f}", f"{megabytes:,}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    made = privately(data_folder(__doc__))
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        reports(*made)

"""What the layer costs a generator, and an exact check of every model's rows on every table."""

import gzip
import itertools
import tempfile
import time
import timeit
import warnings
from functools import partial
from pathlib import Path

import torch
from quality import load
from real_tables import read_rows, table_violations
from timing import data_folder, print_header, print_row

import cdgmc
from cdgmc.generators import MODELS

TRAINING_ROWS, SAMPLED_ROWS = 2000, 20_000


def timed(models, train):
    """For each model the least seconds of an epoch and of sampling, taken in turns."""
    epochs, samples = [[] for _ in models], [[] for _ in models]
    for _, (at, model) in itertools.product(range(3), enumerate(models)):
        ends = []
        model.fit(train, callback=lambda _, ends=ends: ends.append(time.perf_counter()))
        epochs[at] += [b - a for a, b in itertools.pairwise(ends)]
        samples[at] += timeit.repeat(partial(model.sample, SAMPLED_ROWS), number=1, repeat=2)
    return [list(map(min, each)) for each in (epochs, samples)]


def cost(data):
    print_header("table", "model", "epoch, ms", "with the rules", "sampling, ms", "with the rules")
    for table, (name, model) in itertools.product(("faults", "heloc", "adult"), MODELS.items()):
        rules, train, _ = load(data, table, 0)
        settings = {"rules": rules, "epochs": 12 if name == "tvae" else 3, "random_state": 0}
        pair = [model(**settings, constrain=mode) for mode in ("off", "train")]
        cells = (
            (f"{1e3 * a:.0f}", f"{b / a - 1:+.0%}") for a, b in timed(pair, train[:TRAINING_ROWS])
        )
        print_row(table, name, *itertools.chain(*cells))


def validity(data, output):
    print_header("table", "violating rows of 1,000 from each model, in `train` and `sample` mode")
    for table in sorted(data.glob("*/data.csv.gz")):
        text = "".join(path.read_text() for path in sorted(table.parent.glob("*.cdg")))
        rules, counts = cdgmc.compile(text), []
        head = output.with_name("head.csv")
        with gzip.open(table, "rt") as file:
            head.write_text("".join(itertools.islice(file, TRAINING_ROWS + 1)))
        for model, mode in itertools.product(MODELS.values(), ("train", "sample")):
            settings = {"rules": rules, "constrain": mode, "invalid_rows": "repair"}
            model(**settings, epochs=1, random_state=0).fit(head).sample_to(output, 1000)
            counts.append(len(table_violations(text.splitlines(), read_rows(output))))
        print_row(table.parent.name, " ".join(map(str, counts)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    cost(folder := data_folder(__doc__))
    with tempfile.TemporaryDirectory() as scratch:
        validity(folder, Path(scratch, "out.csv.gz"))

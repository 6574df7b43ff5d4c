"""Every command and its Python call, on made-up tables that nothing was tuned to.

With --scale: the default model on a million rows and on 500 columns, and `suggest` on 100 columns.
"""

import argparse
import tempfile
import time
import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from timing import command, print_header, print_row

import cdgmc
from cdgmc.generators import Autoregressive
from cdgmc.studies import audit, run_study

STUDY = """
seeds = [0, 1]
settings.epochs = 1
tables.stays = { data = "real.csv", rules = "rules.cdg", target = "died" }
"""
RULES = """
category ward: "day", "heart", "bones"
total == room + drugs
left >= came
if ward == "day" then room == 0
0 <= age <= 120
"""


def stays(rows, more, seed=0):
    """Eight columns of hospital stays, and `more` measurements that share three causes."""
    random = np.random.default_rng(seed)
    ward, nights = random.choice(["day", "heart", "bones"], rows), random.poisson(4, rows)
    came, age = random.integers(18_000, 19_500, rows).astype("M8[D]"), random.integers(0, 99, rows)
    room, drugs = nights * 21_050 * (ward != "day"), random.lognormal(8, 1, rows).astype(int)
    cents = pd.DataFrame({"room": room, "drugs": drugs, "total": room + drugs}) / 100
    causes = np.c_[age / 30, nights / 2, random.normal(size=rows)]
    tests = causes @ np.random.default_rng(0).normal(size=(3, more)) + random.normal(
        size=(rows, more)
    )
    tests = pd.DataFrame(tests.round(2)).add_prefix("test_").mask(random.random(tests.shape) < 0.02)
    died = age + random.normal(0, 20, rows) > 90
    return cents.assign(came=came, left=came + nights, ward=ward, age=age, died=died).join(tests)


def run(words):
    seconds, megabytes, status = command("-m", "cdgmc", *words.split())
    assert status == 0, words
    return f"{seconds:.1f}", f"{megabytes:,.0f}"


def call(function):
    start = time.perf_counter()
    function()
    return f"{time.perf_counter() - start:.2f}"


def every_command(rows, only):
    real, holdout = stays(rows, 7), stays(rows // 4, 7, 1)
    real.to_csv("real.csv", index=False)
    holdout.to_csv("holdout.csv", index=False)
    rules = cdgmc.compile(RULES)
    model, private = (
        Autoregressive(rules=rules, random_state=0),
        Autoregressive(rules=rules, epsilon=3),
    )
    options = {"holdout": holdout, "rules": rules, "target": "died"}
    evaluate = "evaluate real.csv fake.csv --holdout holdout.csv --rules rules.cdg --target died"
    steps = {
        "compile rules.cdg -o layer.py": lambda: cdgmc.compile(RULES).to_python(),
        "explain rules.cdg": lambda: cdgmc.compile(RULES).explain(),
        "suggest real.csv": lambda: cdgmc.suggest(real),
        "check rules.cdg real.csv": lambda: rules.check(real),
        "repair rules.cdg real.csv -o clean.csv": lambda: rules.repair(real),
        "fit real.csv --rules rules.cdg --seed 0 -o model.cdgm": lambda: model.fit(real),
        "fit real.csv --rules rules.cdg --epsilon 3 -o private.cdgm": lambda: private.fit(real),
        f"sample model.cdgm -n {rows} -o fake.csv": lambda: model.sample(rows),
        f"{evaluate} -o report.html": lambda: cdgmc.evaluate(
            real, pd.read_csv("fake.csv"), **options
        ).to_html("report.html"),
        f"study study.toml -o study{rows}": lambda: run_study("study.toml", f"called{rows}"),
        f"audit real.csv --epochs 1 --shadows 8 --target died -o audit{rows}": lambda: audit(
            real, f"audited{rows}", Autoregressive(epochs=1), shadows=8, target="died"
        ),
    }
    for words, function in steps.items():
        name = words.split()[0] + " --epsilon" * ("epsilon" in words)
        if not only or name in only:
            print_row(name, f"{rows:,}", *run(words), call(function))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[2000, 40_000])
    parser.add_argument("--scale", action="store_true")
    parser.add_argument("--only", nargs="+", metavar="COMMAND")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print_header("command", "rows", "seconds", "peak MB", "in Python")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("rules.cdg").write_text(RULES)
        Path("study.toml").write_text(STUDY)
        for rows in arguments.rows:
            every_command(rows, arguments.only)
        fit = "fit real.csv --rules rules.cdg --seed 0 -o model.cdgm"
        large = (100_000, 100, "suggest real.csv"), (5000, 500, fit), (1_000_000, 15, fit)
        for rows, columns, words in large if arguments.scale else ():
            stays(rows, columns - 8).to_csv("real.csv", index=False)
            print_row(f"{words.split()[0]}, {columns} columns", f"{rows:,}", *run(words), "")


if __name__ == "__main__":
    main()

"""Random rules on random tables with gaps, judged by the oracle on the cells as written."""

import csv
import itertools
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import cdgmc
from tests import oracle
from tests.compiler.test_theorems import random_rows, with_implied_equalities
from tests.strategies import systems


def as_written(frame):
    def cell(value):
        return None if pd.isna(value) or value == "" else Fraction(str(value))

    return [{name: cell(value) for name, value in row.items()} for row in frame.to_dict("records")]


def read_back(path):
    if path.suffix == ".csv":
        with path.open(newline="") as file:
            return as_written(pd.DataFrame(list(csv.DictReader(file))))
    return as_written(pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_excel(path))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize(
    "kind", ["strict", "equality", "decimal", "conditional", "conditional integer"]
)
@given(data=st.data())
def test_files_are_valid_when_read_back(tmp_path_factory, kind, suffix, data):
    columns, formulas, steps = data.draw(systems(kind))
    space = oracle.Space(columns, formulas, steps)
    assume(space.allows())
    reals = "".join(f"\nreal {name}" for name in columns if name not in steps)
    rules = cdgmc.compile(oracle.rule_file(columns, formulas, steps) + reals)
    formulas = with_implied_equalities(formulas, space)
    values = random_rows(seed := data.draw(st.integers(0, 2**32)), len(columns), 1, np.float64)
    values[np.random.default_rng(seed).random(values.shape) < 0.2] = np.nan
    frame = pd.DataFrame(values, columns=columns).assign(number=range(len(values)))
    source = tmp_path_factory.mktemp("table") / f"in.{suffix}"
    getattr(frame, f"to_{suffix.replace('xlsx', 'excel')}")(source, index=False)
    rules.repair_file(source, target := source.with_stem("out"))

    before, after = read_back(source), read_back(target)
    for old, new in zip(before, after, strict=True):
        assert oracle.is_valid(formulas, new, steps)
        assert [value is None for value in new.values()] == [
            value is None for value in old.values()
        ]
        assert old == new or not oracle.is_valid(formulas, old, steps)
    invalid = [at for at, row in enumerate(before) if not oracle.is_valid(formulas, row, steps)]
    assert rules.check(source).failing_rows().tolist() == invalid
    assert rules.check(target).violating_rows == 0


@pytest.mark.parametrize("kind", ["integer", "conditional integer"])
@given(data=st.data())
def test_repair_matches_exhaustive_search_in_every_missing_pattern(kind, data):
    columns, formulas, steps = data.draw(systems(kind))
    assume(len(columns) <= 4)
    formulas += [("cmp", {name: sign}, 2, "<=") for name in columns for sign in (1, -1)]
    assume(oracle.Space(columns, formulas, steps).allows())
    rules = cdgmc.compile(oracle.rule_file(columns, formulas, steps))
    random = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    patterns = list(itertools.product([False, True], repeat=len(columns))) * 2
    values = np.where(patterns, np.nan, random.integers(-3, 4, (len(patterns), len(columns))))
    frame = pd.DataFrame(values, columns=columns)
    report = rules.check(frame)
    for result, formula in zip(report.rules, formulas, strict=True):
        verdicts = [oracle.judge(formula, row, steps, 0) for row in as_written(frame)]
        assert (result.violations, result.skipped) == (verdicts.count(False), verdicts.count(None))
    for old, new in zip(as_written(frame), as_written(rules.repair(frame)), strict=True):
        choices = [
            [None] if old[n] is None else sorted(range(-2, 3), key=lambda v, n=n: abs(v - old[n]))
            for n in columns
        ]
        rows = (dict(zip(columns, each, strict=True)) for each in itertools.product(*choices))
        assert new == next(row for row in rows if oracle.is_valid(formulas, row, steps))

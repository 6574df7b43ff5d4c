"""Least change under rules as people write them, for both layers and `repair`, judged by z3."""

from datetime import date, timedelta
from fractions import Fraction
from random import Random

import numpy as np
import pandas as pd
import pytest
import torch
import z3
from hypothesis import assume, given
from hypothesis import strategies as st

import cdgmc
from cdgmc.runtime.exact import search as exact
from tests import oracle
from tests.compiler.test_theorems import layers_of, with_implied_equalities

CENT = Fraction(1, 100)
LABELS = ["low", "mid", "high"]
EPOCH = date(1970, 1, 1)


def between(terms, low, high):
    return "and", ("cmp", terms, low, ">="), ("cmp", terms, high, "<=")


def spelled(terms):
    return " + ".join(f"({weight}) * {name}" for name, weight in terms.items())


class Case:
    """Three numbers, a category `s` and two dates `d` and `e`, under random rules."""

    def __init__(self, kind, seed):
        self.random = random = Random(seed)
        grids = [1, CENT, CENT, None] if kind == "mixed" else [1, CENT, CENT]
        self.steps = {name: Fraction(step) for name in "abc" if (step := random.choice(grids))}
        self.implied_steps = {}
        self.formulas = getattr(self, kind)()
        self.columns = random.sample("abc", 3)
        if kind == "dictionary":
            self.columns = random.sample("abcsde", 6)
        self.fixed = self.columns[: random.choice([0, 0, 0, 1])]
        lines = [oracle.rule_file(self.columns, self.formulas, self.steps)]
        lines += [f"real {name}" for name in "abc" if name not in self.steps]
        lines += [f"fixed {name}" for name in self.fixed]
        if kind == "listed":  # the sum implies it, and without it z3 cannot decide in time
            self.implied_steps = {"c": CENT}
        if kind == "dictionary":
            lines += ['category s: "low", "mid", "high"', "date d, e"]
            self.steps |= dict.fromkeys("sde", Fraction(1))
            self.formulas.append(between({"s": 1}, 0, 2))
        self.text = "\n".join(lines)

    def band(self):
        """Such as a tax that is rounded more finely than its column is."""
        target, *sources = self.random.sample("abc", self.random.choice([2, 2, 3]))
        rates = {name: Fraction(self.random.randint(1, 400), 1000) for name in sources}
        width = self.steps.get(target, CENT) / self.random.choice([3, 20, 100])
        meaning = between({target: -1, **rates}, -width, width)
        rule = "written", f"{target} == {spelled(rates)} within {width}", meaning
        return [rule, ("cmp", {sources[0]: 1}, 0, ">=")]

    def prices(self):
        self.steps = {"a": Fraction(1), "b": Fraction(1), "c": CENT}
        prices = {name: self.random.randint(200, 2000) * CENT for name in "ab"}
        return [("cmp", {"c": -1, **prices}, 0, "=="), *(("cmp", {n: 1}, 0, ">=") for n in "ab")]

    def multiple(self):
        """A lattice and a conditional sum, each beside a gap."""
        self.steps = {"a": CENT, "b": Fraction(1)} | self.random.choice([{}, {"c": CENT}])
        low, stride = self.random.randint(0, 30), self.random.randint(1, 900) * CENT
        sides = (
            ("cmp", {"a": 1}, low, "<="),
            ("cmp", {"a": 1}, low + self.random.randint(1, 30), ">="),
        )
        total = "or", ("cmp", {"c": 1, "a": -1, "b": -1}, 0, "=="), ("cmp", {"c": 1}, 200, ">=")
        return [("cmp", {"a": -1, "b": stride}, 0, "=="), ("or", *sides), total]

    def listed(self):
        """A real sum of cents, one of which has a list of values or a range."""
        self.steps, (low, high) = {"a": CENT, "b": CENT}, sorted(self.random.sample(range(60), 2))
        listing = "or", ("cmp", {"a": 1}, low, "=="), ("cmp", {"a": 1}, high, "==")
        limits = self.random.choice([listing, between({"a": 1}, low, high)])
        return [("cmp", {"c": 1, "a": -1, "b": -1}, 0, "=="), limits]

    def mixed(self):
        self.steps.pop(self.random.choice("abc"), None)
        rules = [self.comparison([">", "<", ">=", "<="]) for _ in range(self.random.randint(2, 4))]
        return rules + self.band() * (self.random.random() < 0.3)

    def dictionary(self):
        def label():
            code, relation = self.random.randrange(3), self.random.choice(["==", "!="])
            return "written", f's {relation} "{LABELS[code]}"', ("cmp", {"s": 1}, code, relation)

        def distance():
            terms, size = self.comparison(["=="])[1], self.random.randint(1, 9)
            relation = self.random.choice(["<=", ">"])
            inside = between(terms, -size, size)
            meaning = inside if relation == "<=" else ("not", inside)
            return "written", f"abs({spelled(terms)}) {relation} {size}", meaning

        def stay():
            days, relation = self.random.randint(0, 9), self.random.choice([">", "<=", "=="])
            meaning = "cmp", {"e": 1, "d": -1}, days, relation
            return "written", f"e - d {relation} {days} days", meaning

        def deadline():
            day = self.random.randint(0, 40)
            return "written", f"e < {EPOCH + timedelta(day)}", ("cmp", {"e": 1}, day, "<")

        makers = [label, distance, stay, deadline, self.comparison, lambda: self.band()[0]]
        parts = [make() for make in self.random.choices(makers, k=6)]
        return [parts[0], parts[1], ("if", *parts[2:4]), ("or", *parts[4:])]

    def comparison(self, relations=(">=", "<", "==", "!=")):
        names = self.random.sample("abc", self.random.randint(1, 2))
        terms = {name: self.random.choice([1, -1, 2, -3, Fraction(1, 2)]) for name in names}
        return "cmp", terms, self.random.randint(-6, 6), self.random.choice(relations)

    def row(self):
        def cell(name):
            if name == "s":
                return self.random.randrange(3)
            value = self.random.uniform(-10, 60)
            return round(value, 0 if self.steps.get(name) == 1 else 2 if name in self.steps else 15)

        return [float(cell(name)) for name in self.columns]


def repaired(rules, columns, row):
    frame = pd.DataFrame([row], columns=columns)
    if "s" not in columns:
        return rules.repair(frame).iloc[0].tolist()
    frame["s"] = [LABELS[int(code)] for code in frame["s"]]
    frame[["d", "e"]] = frame[["d", "e"]].apply(pd.to_datetime, unit="D")
    cells = rules.repair(frame).iloc[0].to_dict()
    cells |= {name: (cells[name].date() - EPOCH).days for name in "de"}
    return [float((cells | {"s": LABELS.index(cells["s"])})[name]) for name in columns]


def assert_least(case, space, before, after):
    rounding = Fraction(1, 10**9)
    for count, name in enumerate(case.columns):
        earlier = {other: after[other] for other in case.columns[:count]}
        if name == "s" and after["s"] != before["s"]:  # it takes the first label that is allowed
            for code in {before["s"], *range(int(after["s"]))}:
                assert not space.has_nearer(earlier, "s", code, Fraction(1, 2))
        elif (distance := abs(after[name] - before[name]) - rounding) > 0:
            assert not space.has_nearer(earlier, name, before[name], distance)


@pytest.mark.filterwarnings("ignore:.*never holds")
@pytest.mark.parametrize("kind", ["band", "prices", "multiple", "listed", "mixed", "dictionary"])
@given(seed=st.integers(0, 2**32))
def test_a_row_gets_its_least_change_unless_a_fixed_cell_forbids_any(kind, seed):
    case = Case(kind, seed)
    space = oracle.Space(case.columns, case.formulas, case.steps | case.implied_steps)
    assume(space.allows())
    formulas = with_implied_equalities(case.formulas, space)
    rules = cdgmc.compile(case.text)
    ways = [
        lambda row, layer=layer: layer(torch.tensor(row, dtype=torch.float64)).tolist()
        for layer in layers_of(rules)
    ]
    for row in (case.row() for _ in range(4)):
        before = oracle.exact_row(case.columns, row, case.steps, np.float64)
        pinned = [space.value[name] == z3.RealVal(before[name]) for name in case.fixed]
        for way in (*ways, None):
            try:
                result = way(row) if way else repaired(rules, case.columns, row)
            except cdgmc.RowError as error:
                assert not space.allows(*pinned)
                assert "line" in str(error)
                continue
            after = oracle.exact_row(case.columns, result, case.steps, np.float64)
            written = after | {n: Fraction(repr(float(after[n]))) for n in "abc"}
            assert oracle.is_valid(formulas, after if way else written, case.steps)
            assert all(after[name] == before[name] for name in case.fixed)
            on_steps = {n: round(after[n] / step) * step for n, step in case.implied_steps.items()}
            assert_least(case, space, before, after | on_steps)


def test_repair_moves_a_real_column_no_further_than_the_layer_does():
    text = "order c2, c0, c1\ndecimal(2) c0\nreal c1, c2\n"
    rules = cdgmc.compile(text + "2*c1 + c2 > -4\nc1 + 0.5*c0 < -4\n-3*c0 <= 5")
    row = pd.DataFrame({"c0": [1.0], "c1": [1.0], "c2": [-1.7954717015437929]})
    assert 2.34 < rules.repair(row)["c2"][0] < 2.34 + 1e-12


def test_a_search_that_runs_too_long_names_the_row_and_the_rule(monkeypatch):
    monkeypatch.setattr(exact, "_MOST_DEAD_ENDS", 2)
    text = "decimal(2) t\nt == 19.99*a + 12.49*b + 9.95*c\ninteger a, b, c\norder t\n"
    rules = cdgmc.compile(text + "a >= 0\nb >= 0\nc >= 0")
    with pytest.raises(cdgmc.RowError, match=r"row 2 .*line 2 \(t == .*2 changes"):
        rules.repair(pd.DataFrame({"t": [9.95, 15.0], "a": 0, "b": 0, "c": 1}))

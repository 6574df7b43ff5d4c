import itertools
import time

import numpy as np
import pandas as pd
import pytest

import cdgmc
from cdgmc.cli.main import main
from cdgmc.mining import suggestion
from cdgmc.mining.candidates import Candidate


def rules_in(text, commented=False):
    lines = (
        line for line in text.splitlines() if ("fails in" if commented else "holds in") in line
    )
    return {line.removeprefix("# ").partition("  #")[0] for line in lines}


@pytest.fixture(scope="module")
def loans():
    random, rows = np.random.default_rng(0), 2000
    monthly, fee, low, gap, more, nights = random.integers(
        0, [[9000], [500], [99], [9], [9], [30]], (6, rows)
    )
    came = pd.to_datetime(random.integers(18_000, 19_000, rows), unit="D")
    plan, previous = random.integers(0, 3, rows), random.poisson(0.5, rows)
    table = pd.DataFrame({"id": range(rows), "monthly": monthly / 100, "fee": fee / 100})
    return table.assign(
        yearly=(12 * monthly + fee) / 100,
        tax=(0.2 * table["monthly"]).round(2),
        low=low,
        middle=np.where(random.random(rows) < 0.2, np.nan, low + gap),
        high=low + gap + more,
        came=came,
        left=came + pd.to_timedelta(nights, "D"),
        nights=nights,
        **{f"plan {n}": (plan == n).astype(int) for n in range(3)},
        previous=previous,
        pdays=np.where(previous > 0, random.integers(1, 400, rows), -1),
        status=np.where(plan == 0, 'said "no"', random.choice(["open", "late"], rows)),
        share=random.random(rows),
        price=np.r_[-5, -6, 7_654_321, random.integers(200_000, 900_000, rows - 3)],
    )


@pytest.fixture(scope="module")
def text(loans):
    return cdgmc.suggest(loans)


def test_it_finds_each_kind_of_rule(text):
    assert rules_in(text) >= {
        "yearly == 12 * monthly + fee",
        "left == came + nights * 1 day",
        "`plan 0` + `plan 1` + `plan 2` == 1",
        "middle >= low",
        "high >= middle",
        "if previous == 0 then pdays == -1",
        'if `plan 0` == 1 then status == "said \\"no\\""',
        "0 <= share <= 1",
    }
    assert any("tax" in rule and "within" in rule for rule in rules_in(text))
    assert "date came, left" in text
    assert "# price >= 0  # fails in 2 of 2,000 rows" in text
    assert "derived from the data" in text.splitlines()[0]


def test_it_leaves_out_scales_implied_rules_and_extremes(text):
    assert not [rule for rule in rules_in(text) if "price" in rule or "id" in rule.split()]
    assert "left >= came" not in text
    assert "7654321" not in text


def test_the_file_holds_and_repairs(loans, text):
    rules = cdgmc.compile(text)
    assert rules.check(loans).violating_rows == 0
    assert rules.check(rules.repair(loans.assign(fee=1.0, high=50))).violating_rows == 0


def test_unrelated_columns_get_no_rule_between_them():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.lognormal(np.arange(12), 1, (1000, 12)).round(1)).add_prefix("x")
    table = table.join(pd.DataFrame(random.random((1000, 12)) < 0.05).astype(int).add_prefix("f"))
    for rule in rules_in(cdgmc.suggest(table)):
        assert len(cdgmc.compile(rule).order) == 1


@pytest.mark.parametrize(
    "table",
    [
        {"a": [1, 2]},
        {"a": [None] * 30, "b": ["x"] * 30},
        {"if": [0.5, 2] * 15, "a\nb >= 1": [1, 2] * 15, "`": ["x\ny", "#"] * 15},
        {"a": [True, False] * 30, "b": [False, True] * 30},
    ],
)
def test_awkward_tables_give_a_file_that_holds(table):
    frame = pd.DataFrame(table)
    assert cdgmc.compile(cdgmc.suggest(frame)).check(frame).violating_rows == 0


@pytest.mark.parametrize("wrong", ["low >= >=", "low * high >= 0", "came >= low"])
def test_a_malformed_proposal_is_an_error(loans, monkeypatch, wrong):
    monkeypatch.setitem(suggestion._SEARCHES, "Sums", lambda _: [Candidate(wrong, 0, 100)])
    with pytest.raises(cdgmc.RuleError):
        cdgmc.suggest(loans[["low", "high", "came"]][:100])


def test_a_rule_that_contradicts_those_on_other_rows_is_shown_as_left_out():
    values, gaps = np.random.default_rng(0).integers([[0], [1]], [[100], [5]], (2, 2000))
    parts = [
        pd.DataFrame({"a": values + 900, "b": values + 900 + gaps})[:50],
        pd.DataFrame({"b": values, "c": values + gaps})[:50],
        pd.DataFrame({"c": values, "a": values + 900}),
    ]
    table = pd.concat(parts, ignore_index=True)
    text = cdgmc.suggest(table)
    assert text.count("# left out: it contradicts") == 1
    assert cdgmc.compile(text).check(table).violating_rows == 0


def test_a_clock_that_jumps_changes_nothing(loans, text, monkeypatch):
    hours = itertools.count(0.0, 3600)
    for clock in ("monotonic", "perf_counter", "process_time"):
        monkeypatch.setattr(time, clock, lambda: next(hours))
    assert cdgmc.suggest(loans) == text
    assert "left out:" not in text
    assert "limit of work" not in text


def test_the_file_says_when_work_ran_out(loans, monkeypatch):
    monkeypatch.setattr(suggestion, "_STEPS_TO_PRUNE", 1000)
    monkeypatch.setattr(suggestion, "_STEPS_TO_COMPILE", 15_000)
    monkeypatch.setattr(suggestion, "_STEPS_A_COLUMN", 0)
    text = cdgmc.suggest(loans)
    assert "# Some rules may follow from others" in text
    assert "# if previous == 0 then pdays == -1  # left out: with the other rules" in text
    assert "0 <= share <= 1" in rules_in(text)
    assert cdgmc.compile(text).check(loans).violating_rows == 0


def test_the_command_keeps_an_edited_file(loans, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loans[["low", "high"]].to_csv("data.csv", index=False)
    command = ["suggest", "data.csv", "-o", "rules.cdg"]
    assert (main(command), main(command), main(["check", "rules.cdg", "data.csv"])) == (0, 0, 0)
    (tmp_path / "rules.cdg").write_text("low >= 1")
    assert main(command) == 2
    assert (tmp_path / "rules.cdg").read_text() == "low >= 1"
    assert main([*command, "--force"]) == 0


def test_an_invoice(tmp_path):
    random = np.random.default_rng(0)
    net, fee = random.lognormal(12, 1, 400).round(2), random.choice([0, 1.5, 2.5], 400)
    issued = pd.to_datetime(random.integers(18_000, 19_000, 400), unit="D")
    dates = {"issued": issued, "due": issued + pd.Timedelta(days=30)}
    table = pd.DataFrame({"net": net, "vat": (0.2 * net).round(2), "fee": fee, **dates})
    table["total"] = (net + table["vat"] + fee).round(2)
    table.to_csv(path := tmp_path / "invoices.csv", index=False, date_format="%d/%m/%y")
    assert rules_in(cdgmc.suggest(path, date_format="%d/%m/%y")) >= {
        "vat == 0.2 * net within 0.005",
        "total == net + vat + fee",
        "due == issued + 30 days",
    }
    with pytest.raises(cdgmc.DataError, match="--date-format"):
        cdgmc.suggest(path)
    assert "decimal(2) net" in cdgmc.suggest(table["net"].map("${:,.2f}".format).to_frame())
    with pytest.raises(cdgmc.DataError, match="the type given"):
        cdgmc.suggest(table, column_types={"net": "integer"})


def test_a_workbook_with_several_sheets_needs_a_choice(loans, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        loans[["fee"]][:30].to_excel(book, sheet_name="fees", index=False)
        loans[["low"]][:30].to_excel(book, sheet_name="lows", index=False)
    with pytest.raises(cdgmc.DataError, match="--sheet"):
        cdgmc.suggest(path)
    assert "integer low" in cdgmc.suggest(path, sheet="lows")

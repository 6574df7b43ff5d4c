import datetime as dt
import itertools
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

import cdgmc
from cdgmc.tables.formats import memory

NAN = np.nan


def compiled(rules):
    return cdgmc.compile(rules.replace("; ", "\n"))


def times(*texts, zone=None):
    return pd.to_datetime(list(texts), format="ISO8601").tz_localize(zone)


def series(dtype, *values):
    return pd.Series(values, dtype=dtype)


def arrow_labels(*labels):
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(labels).dictionary_encode()))


REPAIRS = [
    (
        "order lo, hi; decimal(2) lo, hi; lo < hi",
        {"lo": [1.231], "hi": [1.234]},
        {"lo": [1.23], "hi": [1.24]},
    ),
    ("decimal(2) a", {"a": [1.235, 1.245]}, {"a": [1.23, 1.24]}),
    ("t == a + b", {"a": [0.1], "b": [0.2], "t": [0.3]}, {}),
    ("real a, b, t; t <= a + b; t >= a + b - 1", {"a": [0.1], "b": [0.7], "t": [0.8]}, {}),
    ("b > a", {"a": [1, 5], "b": [3, 2]}, {"b": [3, 6]}),
    ("b > a", {"a": [1.25, 5], "b": [3.01, 2]}, {"b": [3.01, 5.01]}),
    ("real b; b > a", {"a": [5.0], "b": [2.0]}, {"b": [np.nextafter(5, 6)]}),
    (
        "b > a",
        {"a": series("f4", 0.1, 0.5), "b": series("f4", 0.1, 0.7)},
        {"b": series("f4", 0.2, 0.7)},
    ),
    ("b > a", {"a": [2**62], "b": [0]}, {"b": [2**62 + 1]}),
    (
        "a < b",
        {"a": series("u1", 3), "b": series("u1", 0)},
        {"a": series("u1", 0), "b": series("u1", 1)},
    ),
    ("order a; a <= b; b <= c; a <= c", {"a": [5], "b": [NAN], "c": [3]}, {"c": [5]}),
    ("a <= b; b <= c", {"a": [5], "b": [NAN], "c": [3]}, {}),
    ("order a, b, c; a <= b <= c; b <= 4", {"a": [5], "b": [3], "c": [NAN]}, {"a": [4], "b": [4]}),
    (
        "order a, c, b; a <= b; b <= c",
        {"a": [5, 5], "b": [NAN, 1], "c": [3, 3]},
        {"b": [NAN, 5], "c": [3, 5]},
    ),
    ("peak >= max(a, b)", {"peak": [0], "a": [5], "b": [NAN]}, {}),
    (
        "lo <= hi",
        {"lo": series("Int64", 5, None), "hi": series("Int64", 2, 1)},
        {"lo": series("Int64", 2, None)},
    ),
    (
        "lo <= hi",
        {"lo": series("double[pyarrow]", 5, None), "hi": [2, 1]},
        {"lo": series("double[pyarrow]", 2, None)},
    ),
    ("missing -7, -8 in a, b; a <= b", {"a": [-7, 0, 3], "b": [-9, -8, -7]}, {}),
    ("missing -7, -8 in a; a <= b", {"a": [0], "b": [-7]}, {"a": [-9]}),
    ("if n > 0 then flag == true", {"n": [1, 0], "flag": [False, False]}, {"flag": [True, False]}),
    ("a >= b", {"a": [Decimal("1.10"), None], "b": [2.5, 1]}, {"a": [Decimal("2.50"), None]}),
    (
        "a >= b",
        {"a": series(object, 1, "?", "2"), "b": [3, 3, 3]},
        {"a": series(object, 3, "?", "3")},
    ),
    (
        "end >= start",
        {
            "start": ["2020-01-05"] * 5,
            "end": series(object, "2020-01-01", None, NAN, pd.NaT, pd.NA),
        },
        {"end": series(object, "2020-01-05", None, NAN, pd.NaT, pd.NA)},
    ),
    (
        "b > a",
        {"a": [dt.date(2020, 2, 28)], "b": [dt.date(2020, 1, 1)]},
        {"b": [dt.date(2020, 2, 29)]},
    ),
    ("b > a", {"a": times("2020-01-05"), "b": times("2020-01-01")}, {"b": times("2020-01-06")}),
    (
        "b >= a",
        {"a": times("2020-01-05 10:00"), "b": times("2020-01-01")},
        {"b": times("2020-01-06")},
    ),
    (
        "b > a",
        {"a": times("2020-01-05 00:00:00.000000001"), "b": times("2020-01-01 00:00:00.000000007")},
        {"b": times("2020-01-05 00:00:00.000000002")},
    ),
    (
        "b >= a + 1 hour; a >= 2020-01-05",
        {"a": times("2020-01-04 23:30", zone="Asia/Tokyo"), "b": times("2020-01-01", zone="UTC")},
        {"a": times("2020-01-05", zone="Asia/Tokyo"), "b": times("2020-01-04 16:00", zone="UTC")},
    ),
    ("n * 1 day == b - a", {"n": [0], "a": ["2020-01-01"], "b": ["2020-02-01"]}, {"n": [31]}),
    (
        'if s == "closed" then n == 0',
        {"s": ["closed", "new", None], "n": [5, 5, 5]},
        {"n": [0, 5, 5]},
    ),
    (
        'fixed n; if s == "a" then n == 0',
        {"s": series("category", "a", "a", "b", "c", "c"), "n": [0, 1, 1, 1, 1]},
        {"s": series("category", "a", "c", "b", "c", "c")},
    ),
    ('category s: "b", "a"', {"s": ["a", "z"]}, {"s": ["a", "b"]}),
    ("ship == bill", {"ship": ["UK", "FR"], "bill": ["FR", "FR"]}, {"ship": ["FR", "FR"]}),
    ("a >= b; b >= 0", {"a": series("u8", 10**19), "b": [-1]}, {"b": [0]}),
    (
        'category a: "x", "y"',
        {"a": arrow_labels("z", "y", None)},
        {"a": arrow_labels("x", "y", None)},
    ),
    ("AGE >= 0", {" age ": [-1]}, {" age ": [0]}),
]


@pytest.mark.parametrize(("text", "given", "changed"), REPAIRS)
def test_repair(text, given, changed):
    rules, frame = compiled(text), pd.DataFrame(given)
    expected = pd.DataFrame(given | changed).astype(frame.dtypes.to_dict())
    frame.index = expected.index = ["same"] * len(frame)
    before = frame.copy(deep=True)
    repaired = rules.repair(frame)
    assert_frame_equal(repaired, expected, check_exact=True)
    assert_frame_equal(frame, before)
    assert bool(rules.check(frame).violating_rows) == bool(changed)
    assert rules.check(repaired).violating_rows == 0


@pytest.mark.parametrize(
    ("text", "given", "message"),
    [
        ("fixed a, b; a <= b", {"a": [1, 2], "b": [1, 1]}, r"row 2 .*line 2 \(a <= b\)"),
        ("agee >= 0", {"age": [1]}, "did you mean 'age'"),
        ("fixed agee; age >= 0", {"age": [1]}, "no column 'agee'"),
        (
            "a >= 0",
            {"a": ["1", "2", "secret"]},
            "^row 3, column 'a': the cell is not a number; only",
        ),
        ("a >= 0", {"a": [1, np.inf]}, "row 2, column 'a'.*infinite"),
        ("a >= 2020-01-01", {"a": [1]}, "beside a number"),
        ("tax == 0.2 * base", {"tax": [0.21], "base": [1.03]}, "`within`.*`real tax`"),
        ("date a", {"a": times("2020-01-01", zone="Asia/Tokyo")}, "remove the zone"),
        ("0 < a < 1", {"a": [0, 1]}, "`real a`"),
        ("real a; a >= 0.5", {"a": [0]}, "convert it to float"),
        ("a <= b", {"a": ["01/02/2020"], "b": ["03/04/2020"]}, "ambiguous"),
        ("a <= b", {"a": times("2020-01-01", zone="Asia/Tokyo"), "b": times("2020-01-01")}, "zone"),
    ],
)
def test_error(text, given, message):
    with pytest.raises(cdgmc.CdgmcError, match=message):
        compiled(text).repair(pd.DataFrame(given))


def test_check_report():
    rules = compiled("integer c; a < b; a <= b <= c; c >= 0")
    frame = pd.DataFrame({"a": [1, 5, 2, NAN], "b": [1, 3, 3, 0], "c": [2, NAN, 3.5, 1]})
    report = rules.check(frame)
    assert report.table[["line", "violations", "skipped", "ties"]].to_numpy().tolist() == [
        [1, 1, 0, 0],
        [2, 2, 1, 1],
        [3, 1, 1, 0],
        [4, 0, 1, 0],
    ]
    assert (report.violating_rows, report.cvr, report.cvc, report.scvc) == (3, 0.75, 0.75, 0.25)
    assert report.failing_rows().tolist() == [0, 1, 2]
    assert "fails only on ties" in str(rules.check(frame[:1]))
    assert rules.check(frame[:0]).cvr == 0


def test_rows_beyond_repair_can_be_set_aside():
    frame = pd.DataFrame({"a": [1, 9, 1], "b": [2, 2, 2], "c": [-3, -1, -1]})
    result = compiled("fixed a, b; a <= b; c >= 0").repair_with_report(frame, set_aside=True)
    assert result.frame["c"].to_dict() == {0: 0, 2: 0}
    assert_frame_equal(result.rejected, frame[1:2])
    assert (result.report.rows_changed, result.report.set_aside) == (2, (1,))
    assert (result.report.columns["c"].mean, result.report.columns["c"].largest) == (2, 3)


def test_the_order_of_lines_does_not_matter():
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 9, (50, 4)), columns=list("abcd"))
    orders = itertools.permutations(["a <= b", "b <= c", "a <= d"])
    first, *others = (compiled("; ".join(lines)).repair(frame) for lines in orders)
    assert all(first.equals(other) for other in others)


def test_a_label_that_the_data_never_has_is_pointed_out():
    with pytest.warns(cdgmc.CdgmcWarning, match="never holds 'clsoed'; did you mean 'closed'"):
        compiled('if s == "clsoed" then n == 0').check(pd.DataFrame({"s": ["closed"], "n": [1]}))


@pytest.mark.parametrize("text", ["b > a", "a < b < a + 1"])
def test_a_grid_holds_for_the_whole_table(monkeypatch, text):
    monkeypatch.setattr(memory, "ROWS_A_CHUNK", 64)
    frame = pd.DataFrame({"a": [1.0] * 300, "b": [1.0] * 299 + [1.25]})
    assert compiled("order a\n" + text).repair(frame)["b"].tolist() == [1.01] * 299 + [1.25]


@pytest.mark.filterwarnings("ignore:column 'sex'")
def test_another_spelling_of_a_label_is_repaired_to_that_label():
    text = 'category sex: "female", "male", "07"\nfixed births\nif births > 0 then sex == "female"'
    cells = ["Male", " MALE ", "Fe-ma le .", "7.0", "Male", "other", "male"]
    frame = pd.DataFrame({"sex": cells, "births": [0, 0, 0, 0, 2, 0, 0]})
    repaired = cdgmc.compile(text).repair_with_report(frame)
    assert repaired.frame["sex"].tolist() == [
        *["male"] * 2,
        "female",
        "07",
        *["female"] * 2,
        "male",
    ]
    assert repaired.report.cells_changed == 6
    with pytest.raises(cdgmc.RowError, match="fixed"):
        cdgmc.compile(f"{text}\nfixed sex").repair(frame)


@pytest.mark.parametrize("zone", ["UTC", "GMT"])
def test_times_that_end_in_a_zone_name_keep_it(zone):
    frame = pd.DataFrame({"seen": [f"2023-05-{day} 13:32:01 {zone}" for day in (13, 20)]})
    repaired = cdgmc.compile("seen >= 2023-05-15").repair(frame)
    assert repaired["seen"].tolist() == [f"2023-05-15 00:00:00 {zone}", frame["seen"][1]]

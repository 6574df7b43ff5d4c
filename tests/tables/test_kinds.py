"""Each kind of column is read, judged, repaired and written back alike."""

import datetime as dt
import io
from itertools import pairwise
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cdgmc
from cdgmc.tables.formats.csv import file as delimited

ORDERED = cdgmc.compile("order lo, hi\nhi >= lo")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def repaired(rules, text, **options):
    Path("in.csv").write_text(text, "utf-8")
    rules = cdgmc.compile(rules) if isinstance(rules, str) else rules
    rules.repair_file("in.csv", "out.csv", **options)
    assert rules.check("out.csv", **options).violating_rows == 0
    return Path("out.csv").read_text("utf-8")


@pytest.mark.parametrize(
    ("lo", "hi"),
    [
        ("08:30", "07:15"),
        ("8:30:15", "7:15:00"),
        ("1:05 PM", "12:30 PM"),
        ("12:10am", "12:05am"),
        ("26:00:00", "03:00:00"),
        ("-00:10:00", "-01:00:00"),
        ("00:00:01.250", "00:00:00.125"),
        ("2 days 03:00:00", "0 days 01:00:00"),
        ("-1 days +23:00:00", "-3 days +01:00:00"),
        ('"1 day, 2:00:00"', '"-1 day, 23:00:00"'),
        ("5 days", "3 days"),
        ("20230501", "20221231"),
        ("20230501.0", "20221231.0"),
        ("20230501083000", "20230501082959"),
        ('"1,212.25"', '"1,100.55"'),
        ("$12.50", "$3.25"),
        ('"$1,234"', '"$1,000"'),
        ("7%", "5%"),
        ("7.5 %", "2.5 %"),
        ("($3.00)", "($12.00)"),
        ("-$3.00", "-$12.00"),
        ("£-3.00", "£-12.00"),
        ("1'234'567.5", "1'000.5"),
        ("12 500", "11 000"),
    ],
)
def test_a_corrected_cell_is_written_like_its_column(lo, hi):
    assert repaired(ORDERED, f"lo,hi\n{lo},{hi}\n") == f"lo,hi\n{lo},{lo}\n"


def test_european_amounts():
    text = "lo;hi\n1.234,50 €;999,01 €\n1,00 €;2.000,00 €\n"
    assert repaired(ORDERED, text) == text.replace("999,01", "1.234,50")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,234", "987"], "--decimal"),
        (["€1.234", "€2"], "--decimal"),
        (["7,125%", "1%"], "--decimal"),
        (["$5", "€5"], r"mixes \$ and €"),
        (["7%", "0.07"], "with and without %"),
        (["12,34.5", "1.5"], "three digits"),
        (["(5", "1"], "row 1"),
        (["5 kg", "1"], "unit"),
        (["08:30", "13:00 PM"], "row 2"),
        (["08:30", "08:61"], "row 2"),
        (["20200101", "20200102", "20200230"], "row 3.*integer"),
        (["20200101", "20200102", "2020013"], "row 3"),
        (["2020-01-01", "9999"], "row 2"),
    ],
)
def test_what_is_unclear_is_named(cells, message):
    with pytest.raises(cdgmc.DataError, match=message):
        cdgmc.compile("a >= b").check(pd.DataFrame({"a": cells, "b": cells}))


@pytest.mark.parametrize(
    ("cells", "options"),
    [(["1,234", "987"], {"decimal": "."}), (["1,230", "987"], {}), (["1,234", "1,000,000"], {})],
)
def test_thousands_are_read_on_evidence(cells, options):
    report = cdgmc.compile("a >= 900").check(pd.DataFrame({"a": cells}), **options)
    assert report.violating_rows == 0


def test_evidence_counts_from_any_chunk(monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_BYTES", 2048)
    text = "lo,hi\n" + '"1,234","1,235"\n' * 400 + '"1,000,001","1,000,000"\n'
    assert repaired(ORDERED, text).endswith('"1,000,001","1,000,001"\n')


def test_a_time_of_day_stays_within_the_day():
    rules = "end - start >= 2 hours\norder start, end\nstart >= 08:00"
    text = repaired(rules, "start,end\n23:00,23:30\n07:00,12:00\n")
    assert text == "start,end\n21:59,23:59\n08:00,12:00\n"
    assert repaired(f"{rules}\nduration end", "start,end\n23:00,23:30\n").endswith("23:00,25:00\n")


def test_stored_durations_and_clocks_keep_their_dtypes():
    frame = pd.DataFrame(
        {
            "came": pd.to_datetime(["2020-01-01 10:00"] * 2),
            "left": pd.to_datetime(["2020-01-01 12:30"] * 2),
            "stay": pd.to_timedelta(["1h", None]),
            "opens": [dt.time(7), dt.time(9)],
            "waits": pd.Series([dt.timedelta(days=2), dt.timedelta(0)], dtype=object),
        }
    )
    rules = "order came, left\nstay == left - came\nopens >= 08:15\nwaits <= 1 day"
    fixed = cdgmc.compile(rules).repair(frame)
    assert fixed.dtypes.equals(frame.dtypes)
    assert fixed.iloc[0, 2:].tolist() == [pd.Timedelta("150min"), dt.time(8, 15), dt.timedelta(1)]
    assert fixed.iloc[1].equals(frame.iloc[1])


def test_a_workbook_keeps_clocks_and_durations_as_such():
    book = openpyxl.Workbook()
    for row in (["lo", "hi", "took"], [dt.time(9, 30), dt.time(8), dt.timedelta(hours=30)]):
        book.active.append(row)
    book.save("in.xlsx")
    cdgmc.compile("hi >= lo\ntook <= 26 hours").repair_file("in.xlsx", "out.xlsx")
    row = [cell.value for cell in openpyxl.load_workbook("out.xlsx").active[2]]
    assert row == [dt.time(9, 30), dt.time(9, 30), dt.timedelta(hours=26)]


def test_a_converted_file_has_the_types():
    repaired("a >= 01:00\nb >= 1 day\nc >= 0\ndate d", "a,b,c,d\n08:30,2 days,$5.25,2003\n")
    cdgmc.compile("a >= 01:00\nb >= 1 day\nc >= 0\ndate d").repair_file("in.csv", "o.parquet")
    assert pq.read_table("o.parquet").to_pylist() == [
        {"a": dt.time(8, 30), "b": dt.timedelta(2), "c": 5.25, "d": "2003"}
    ]


@pytest.mark.parametrize("dtype", ["int64", "int32", "float64", "str"])
def test_digits_are_dates_in_any_dtype(dtype):
    frame = pd.DataFrame({"came": [20221230, 20230227], "left": [20230102, 20230227]}).astype(dtype)
    fixed = cdgmc.compile("order came\n2 days <= left - came <= 5 days\ncame >= 20220101").repair(
        frame
    )
    assert fixed.equals(frame.assign(left=pd.Series([20230102, 20230301]).astype(dtype)))
    with pytest.raises(cdgmc.RuleError, match="declare their column `integer`"):
        cdgmc.compile("left - came <= 5").check(frame)
    assert cdgmc.compile("integer came, left\nleft - came <= 5").check(frame).violating_rows == 1


PARTIAL = """\
start,end,age
2012,2012-06-15,30
2012-06,2012-06-15,-1
2011,2012-01-01,30
2012-07,2012-06-15,30
2013-03-01,2012,30
2012-12-31,2012,30
"""


def test_a_comparison_that_partial_dates_leave_open_is_unknown():
    frame = pd.read_csv(io.StringIO(PARTIAL))
    for rule, failing, skipped in [
        ("start <= end", [3, 4], 3),
        ("start < end", [3, 4, 5], 2),
        ("start == end", [2, 3, 4], 3),
        ("start != end", [], 3),
        ("start >= 2012-01-01", [2], 0),
        ("if start > end then age < 0", [3, 4], 2),
    ]:
        (result,) = cdgmc.compile(rule).check(frame).rules
        assert (result.failing_rows().tolist(), result.skipped) == (failing, skipped), rule


def test_only_a_certain_violation_is_repaired_and_by_the_least_change():
    lines = repaired("order end, start\nstart <= end\nage >= 0", PARTIAL).splitlines()
    expected = PARTIAL.replace("-1\n", "0\n").splitlines()
    expected[4:6] = "2012-06-15,2012-06-15,30", "2012-12-31,2012,30"
    assert lines == expected


@pytest.mark.filterwarnings("ignore:.*never holds")
def test_polars_frames_and_arrow_tables_come_out_as_themselves():
    frame = pl.DataFrame(
        {
            "lo": pl.Series([5, 1, None], dtype=pl.Int16),
            "hi": [2.5, 3.0, 1.0],
            "size": pl.Series(["s", "l", "s"], dtype=pl.Enum(["s", "m", "l"])),
            "kind": pl.Series(["a", "b", "a"], dtype=pl.Categorical),
            "tags": [[1], [], [2]],
        }
    )
    rules = cdgmc.compile('order lo\nhi >= lo\nif lo == 5 then size == "m" and kind == "b"')
    expected = frame.clone()
    expected[0, "hi"], expected[0, "size"], expected[0, "kind"] = 5.0, "m", "b"
    assert rules.check(frame).violating_rows == 1
    fixed = rules.repair(frame)
    assert fixed.schema == frame.schema and fixed.equals(expected)
    table = pa.concat_tables([frame.to_arrow()] * 2)
    fixed = rules.repair(table)
    assert fixed.schema == table.schema and fixed.to_pylist() == expected.to_dicts() * 2
    result = cdgmc.compile("fixed lo\nlo <= 2").repair_with_report(frame, set_aside=True)
    assert result.frame.equals(frame[1:]) and result.rejected.equals(frame[:1])


@pytest.mark.parametrize("command", ["check", "suggest", "evaluate"])
def test_a_file_is_opened_once(monkeypatch, command):
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 9, (60, 2)), columns=["lo", "hi"])
    frame.assign(id=range(60)).to_csv("in.csv", index=False)
    opened, original = [], pa.input_stream
    monkeypatch.setattr(pa, "input_stream", lambda *a, **k: opened.append(a) or original(*a, **k))
    if command == "evaluate":
        cdgmc.evaluate("in.csv", frame, rules=ORDERED)
    else:
        (ORDERED.check if command == "check" else cdgmc.suggest)("in.csv")
    assert len(opened) == 1


@pytest.mark.parametrize(
    "text", ["a;b\n" + "1;500\n" * 150 + "2;4.847\n", "a;b\n250.01;4.847\n428.5;900\n"]
)
def test_a_point_between_semicolons_is_doubted_wherever_it_stands(text):
    with pytest.raises(cdgmc.DataError, match="--decimal"):
        repaired("b >= 100\na >= 0", text)
    assert repaired("b >= 100", text, decimal=",") == text
    assert "4.847" not in repaired("b >= 100", text + "3;1000.5\n")


@pytest.mark.parametrize(
    ("lo", "hi", "new"),
    [
        ("0930", "0800", "0930"),
        ("07NOV2023:11:28:00", "06NOV2023:09:00:00", "07NOV2023:11:28:00"),
        ("20230101060000+0100", "20221231220000-0500", "20230101000000-0500"),
        ("2023-01-01 06:00:00 +01:00", "2022-12-31 22:00:00 -05:00", "2023-01-01 00:00:00 -05:00"),
        ("USD 5.00", "USD 3.00", "USD 5.00"),
        ("$ 5", "$ -", "$ 5"),
    ],
)
def test_more_spellings(lo, hi, new):
    assert repaired(ORDERED, f"lo,hi\n{lo},{hi}\n") == f"lo,hi\n{lo},{new}\n"


def test_bare_digits_are_a_time_if_declared():
    assert repaired("time a, b\norder a\nb > a", "a,b\n0859,0800\n") == "a,b\n0859,0900\n"


def test_digit_dates_as_decimals_and_with_placeholders():
    days = {"a": [20200131] * 2, "b": [20200101, None]}
    table = pa.table(days).cast(pa.schema(dict.fromkeys(days, pa.decimal128(19, 0))))
    pq.write_table(table, "in.parquet")
    cdgmc.compile("order a\nb > a").repair_file("in.parquet", "out.csv")
    assert Path("out.csv").read_text() == "a,b\n20200131,20200201\n20200131,\n"
    text = "a,b\n20200131,20200101\n20200131,99991231\n20200131,00000000\n"
    assert repaired("order a\nb > a\nmissing 0 in b", text) == text.replace("0101", "0201")


def test_several_offsets_cannot_be_compared_with_no_zone():
    zoned = [f"2023-01-{day:02}T00:00:00-0{4 + day % 2}:00" for day in range(1, 29)]
    frame = pd.DataFrame({"a": zoned, "b": [text[:10] + " 01:00:00" for text in zoned]})
    with pytest.raises(cdgmc.RuleError, match="zone"):
        cdgmc.compile("a >= b").check(frame)
    assert "holds in" not in cdgmc.suggest(frame)


def test_unruled_columns_of_any_type_pass_through():
    table = pa.table({"lo": [2, 9], "hi": [1, 1], "s": pa.array(["x", "y"], pa.string_view())})
    result = cdgmc.compile("fixed lo\nlo <= hi <= 5").repair_with_report(table, set_aside=True)
    assert result.frame.to_pylist() == [{"lo": 2, "hi": 2, "s": "x"}]
    assert result.rejected["s"].to_pylist() == ["y"]
    frame = pl.DataFrame({"lo": [2], "hi": [1], "wide": pl.Series([1], dtype=pl.Int128)})
    assert ORDERED.repair(frame).rows() == [(2, 2, 1)]


def test_bare_times_are_told_also_in_their_order():
    times = [f"{hour:02}{minute:02}" for hour in range(8, 12) for minute in range(60)]
    text = "a,b\n" + "".join(f"{a},{b}\n" for a, b in pairwise(times)) + "1059,1059\n"
    assert repaired("order a\nb > a", text).endswith("1059,1100\n")

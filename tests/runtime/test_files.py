import datetime as dt
import gzip
import subprocess
import sys
import time
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cdgmc
from cdgmc.tables.formats.csv import file as delimited

HI = cdgmc.compile("hi >= lo")


def repaired(tmp_path, content, rules=HI, name="in.csv", **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    rules.repair_file(tmp_path / name, tmp_path / f"out{name}", **options)
    assert rules.check(tmp_path / f"out{name}", **options).violating_rows == 0
    return (tmp_path / f"out{name}").read_bytes()


# In each, <old|new> marks the one cell that changes.
FILES = {
    "other cells": 'id,lo,hi,x,y,z\n007,1.10,<1.00|1.10>,NA,=1+1,"a ""b"",\nc"\n'
    "008,NA,0.01,,,\n009,?,?,,,\n",
    "semicolons": "lo;hi;n\n1,5;<0,25|1,50>;a\n2;3,75;b\n",
    "quoted commas": 'lo,hi\n"1,5",<1|"1,5">\n2,"3,25"\n',
    "tabs": "lo\thi\tnote\n5\t<1|5>\ta,b\n1\t2\tc\n",
    "windows": '\ufeff"lo","hi"\r\n"5","<1|5>"\r\n\r\n,\r\n1,2',
    "title": "Quarterly report\n\n LO , Hi ,n\n5, <1|5> ,a\n1,2,b\n3,4,c\n",
    "padded title": "Report;;\n;;\nlo;hi;n\n5;<1|5>;a\n1;2;b\n",
    "whole floats": "lo,hi\n5.0,<1.0|5.0>\n-1,null\n",
    "negative": "lo,hi\n-0.05,<-3|-0.05>\n0,0.01\n",
    "long digits": "lo,hi\n0.10000000000000000001,<0.1|0.10000000000000002>\n0,0.12345678\n",
    "dates": "lo,hi\n2020-03-01,<2020-01-01|2020-03-01>\n2020-03-01,N/A\n",
    "day first": "lo,hi\n25.03.2020,<01.02.2020|25.03.2020>\n",
    "no zeros": "lo,hi\n3/5/2020,<1/2/2020|3/5/2020>\n1/1/2020,1/25/2020\n",
    "month names": 'lo,hi\n"Mar 15, 2020","<Jan 12, 2020|Mar 15, 2020>"\n',
    "offsets": "lo,hi\n2020-03-01T10:00:00Z,"
    "<2020-01-01T00:00:00+02:00|2020-03-01T12:00:00+02:00>\n",
    "minutes": "lo,hi\n2020-03-01 10:00:30,<2020-01-01 00:07|2020-03-01 10:01>\n",
    "booleans": "lo,hi\nTRUE,<FALSE|TRUE>\nFALSE,\n",
}


def version(template, new):
    before, rest = template.split("<")
    cells, after = rest.split(">")
    return before + cells.split("|")[new] + after


@pytest.mark.parametrize("template", FILES.values(), ids=FILES)
def test_only_the_changed_cell_differs(tmp_path, template):
    assert repaired(tmp_path, version(template, 0)).decode() == version(template, 1)


def test_chunks_may_end_anywhere(tmp_path, monkeypatch):
    head, row = "lo,hi,note\r\n", '5,<1|5>,"a\r\n""b"""\r\n'
    for size in range(40, 60):
        monkeypatch.setattr(delimited, "_CHUNK_BYTES", size)
        assert repaired(tmp_path, head + version(row, 0) * 9).decode() == head + version(row, 1) * 9


def test_a_grid_holds_for_the_whole_file(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_BYTES", 64)
    result = repaired(tmp_path, "lo,hi\n" + "1,1\n" * 99 + "1,1.25\n", cdgmc.compile("hi > lo"))
    assert result.decode() == "lo,hi\n" + "1,1.01\n" * 99 + "1,1.25\n"


def test_gzip(tmp_path):
    result = repaired(tmp_path, gzip.compress(b"lo\thi\n5\t1\n"), name="in.tsv.gz")
    assert gzip.decompress(result) == b"lo\thi\n5\t5\n"


def test_a_new_label_is_quoted_where_it_must_be(tmp_path):
    rules = cdgmc.compile('category s: "a, \\"b\\""')
    assert repaired(tmp_path, "s,n\nz,1\n", rules) == b's,n\n"a, ""b""",1\n'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header"),
        ("lo,hi\n1,2\n3,4\n5\n", "row 3 has 1 cells"),
        ('lo,hi\n1,2\n3,"4\n5,6\n', "quote"),
        ("lo,hi,hi\n1,2,3\n", "2 columns called 'hi'"),
        ('lo,hi\n1,"1,234"\n', "--decimal"),
        ("lo;hi\n1.234;900\n", "decimals or thousands"),
        ("lo;hi\n1,5;1.23,5\n", "thousands"),
        ("lo,hi\n2020-01-01,2020-01-01\n2020-01-01,2020-02-30\n", "row 2, column 'hi'"),
        ("lo,hi\n01/02/2020,03/04/2020\n", "ambiguous.*--date-format"),
        ("lo,hi\n1,2\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_file_is_named_and_leaves_no_output(tmp_path, content, message):
    with pytest.raises(cdgmc.DataError, match=message):
        repaired(tmp_path, content)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.parametrize(
    ("rows", "message"), [("open,1\nTotal,1", "row of totals"), ("open,1\nOPEN,1", "another way")]
)
def test_what_may_be_misread_is_pointed_out(tmp_path, rows, message):
    with pytest.warns(cdgmc.CdgmcWarning, match=message):
        repaired(tmp_path, f"s,n\n{rows}\n", cdgmc.compile('if s == "open" then n > 0'))


def test_options_settle_what_is_ambiguous(tmp_path):
    result = repaired(tmp_path, "lo,hi\n02/01/20,01/02/20\n", date_format="%m/%d/%y")
    assert result == b"lo,hi\n02/01/20,02/01/20\n"


def test_rejected_rows_go_to_their_own_file(tmp_path):
    (tmp_path / "in.csv").write_text("a,b,c\n1,2,-1\n9,2,-1\n1,1,1\n")
    rules = cdgmc.compile("fixed a, b\na <= b\nc >= 0")
    rules.repair_file(tmp_path / "in.csv", tmp_path / "out.csv", rejects=tmp_path / "bad.csv")
    assert (tmp_path / "out.csv").read_text() == "a,b,c\n1,2,0\n1,1,1\n"
    assert (tmp_path / "bad.csv").read_text() == "a,b,c\n9,2,-1\n"


def test_rejecting_rows_keeps_a_range_index(tmp_path):
    source, target, rejects = (tmp_path / f"{name}.parquet" for name in "abc")
    pd.DataFrame({"a": [1, 0, 2]}, pd.RangeIndex(10, 13, name="id")).to_parquet(source)
    cdgmc.compile("fixed a\na > 0").repair_file(source, target, rejects=rejects)
    assert [pd.read_parquet(path).index.tolist() for path in (target, rejects)] == [[10, 12], [11]]


def test_a_formula_without_a_result_is_not_a_missing_cell(tmp_path):
    pd.DataFrame({"lo": [5], "hi": ["=1+1"]}).to_excel(tmp_path / "in.xlsx", index=False)
    with pytest.raises(cdgmc.DataError, match="B2 is a formula"):
        HI.check(tmp_path / "in.xlsx")


def test_parquet_keeps_its_schema(tmp_path):
    def table(hi, end, kind):
        return pa.table(
            {
                "lo": pa.array([0.1, None], pa.float32()),
                "hi": pa.array([Decimal(hi), Decimal("7.00")], pa.decimal128(9, 2)),
                "end": [end, None],
                "kind": pa.array([kind, "b"]).dictionary_encode(),
                "nested": [[1], []],
            },
            metadata={"owner": "ward 4"},
        )

    pq.write_table(table("0.00", dt.date(2019, 1, 1), "a"), tmp_path / "in.parquet")
    rules = cdgmc.compile('hi > lo\nend >= 2020-01-01\nkind != "a"')
    rules.repair_file(tmp_path / "in.parquet", tmp_path / "out.parquet")
    result, expected = (
        pq.read_table(tmp_path / "out.parquet"),
        table("0.11", dt.date(2020, 1, 1), "b"),
    )
    assert result.to_pylist() == expected.to_pylist()
    assert result.schema.equals(pq.read_schema(tmp_path / "in.parquet"), check_metadata=True)


def test_a_workbook_keeps_its_other_cells_and_sheets(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["notes"])
    sheet = book.create_sheet("data")
    day = dt.datetime(2020, 3, 1)
    rows = [
        ["Title"],
        ["lo", "hi", "end", "code", "sum"],
        [5, 1, dt.datetime(2019, 1, 1), "007", "=A3+1"],
    ]
    for row in (*rows, ["5", "1", "NA", "1.10", 2]):
        sheet.append(row)
    book.save(tmp_path / "in.xlsx")
    rules = cdgmc.compile("hi >= lo\nend >= 2020-03-01")
    rules.repair_file(tmp_path / "in.xlsx", tmp_path / "out.xlsx")
    result = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert result.sheetnames == ["Sheet", "data"]
    assert list(result["data"].values)[2:] == [
        (5, 5, day, "007", "=A3+1"),
        ("5", "5", "NA", "1.10", 2),
    ]


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "tsv"])
def test_another_output_format_keeps_text_as_text(tmp_path, suffix):
    (tmp_path / "in.csv").write_text("lo,hi,a,b,c,n\n0.30000000000000004,0,007,1.10,=1+1,3\n")
    HI.repair_file(tmp_path / "in.csv", target := tmp_path / f"out.{suffix}")
    if suffix == "xlsx":
        row = list(openpyxl.load_workbook(target, data_only=True).active.values)[1]
    else:
        frame = (
            pd.read_parquet(target)
            if suffix == "parquet"
            else pd.read_csv(target, sep="\t", dtype=str)
        )
        row = frame.iloc[0].tolist()
    assert list(map(str, row)) == ["0.30000000000000004", "1", "007", "1.10", "=1+1", "3"]
    assert isinstance(row[5], str) == (suffix == "tsv")
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", target.name}


def start_repair(tmp_path, prelude):
    (tmp_path / "r.cdg").write_text("hi >= lo")
    (tmp_path / "in.csv").write_text("lo,hi\n" + "5,1\n" * 100_000)
    (tmp_path / "out.csv").write_text("earlier")
    HI.repair_file(tmp_path / "in.csv", tmp_path / "warm.csv")  # the kernel's cache is written now
    code = f"{prelude}\nfrom cdgmc.cli.main import main\n"
    code += "raise SystemExit(main('repair r.cdg in.csv -o out.csv'.split()))"
    return subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, stderr=subprocess.PIPE)


def assert_intact(tmp_path):
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert (tmp_path / "in.csv").read_text() == "lo,hi\n" + "5,1\n" * 100_000


def test_a_failed_write_leaves_the_files_intact(tmp_path):
    process = start_repair(
        tmp_path, "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (200_000,) * 2)"
    )
    assert b"cannot write out.csv" in process.communicate()[1]
    assert process.returncode == 2
    assert_intact(tmp_path)
    assert not list(tmp_path.glob(".*"))


def test_a_killed_repair_leaves_the_files_intact(tmp_path):
    with start_repair(tmp_path, "import os, time; os.fsync = lambda _: time.sleep(60)") as process:
        while process.poll() is None and not any(p.stat().st_size for p in tmp_path.glob(".*")):
            time.sleep(0.01)
        process.kill()
    assert process.returncode < 0
    assert_intact(tmp_path)

import datetime as dt
import json
import struct
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cdgmc
from cdgmc.cli.main import main
from cdgmc.tables.formats.memory import in_memory
from cdgmc.tables.opening import open_file
from cdgmc.tables.options import Options

HI = cdgmc.compile("hi >= lo")
FAR = [dt.datetime(9999, 12, 31, 23, 59, 59, 999999), dt.datetime(1, 1, 1), None]
FINE = pa.array([10**18 + 123, 1, None], pa.timestamp("ns"))
SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_int96(**columns):
    table = pa.table({"lo": [5, 1, 1], "hi": [1, 2, 3], **columns})
    pq.write_table(
        table,
        "in.parquet",
        use_deprecated_int96_timestamps=True,
        store_schema=False,
        compression="none",
        use_dictionary=False,
    )


def write_raw_int96(folder, *cells):
    """Arrow cannot write these: days from 1970, and nanoseconds into the day."""
    write_int96(time=pa.array([1, 2, 3], pa.timestamp("ns")))
    content = (folder / "in.parquet").read_bytes()
    for marker, (days, nanoseconds) in enumerate(cells, 1):
        old = struct.pack("<qi", marker, 2440588)
        assert content.count(old) == 1
        content = content.replace(old, struct.pack("<qi", nanoseconds, 2440588 + days))
    (folder / "in.parquet").write_bytes(content)


def columns_of(path, **options):
    table = open_file(path, HI.document, Options(**options))
    return dict(zip(table.header, in_memory(table).learnable_columns(), strict=True))


def test_int96_keeps_far_years_in_one_column_and_nanoseconds_in_another():
    write_int96(until=FAR, seen=FINE, nested=[[{"day": FAR[0]}], [], None])
    HI.repair_file("in.parquet", "out.parquet")
    coarse = pq.read_table("out.parquet", coerce_int96_timestamp_unit="us")
    assert coarse["hi"].to_pylist() == [5, 2, 3]
    assert coarse["until"].to_pylist() == FAR
    assert coarse["nested"][0].as_py() == [{"day": FAR[0]}]
    assert pq.read_table("out.parquet")["seen"].chunk(0) == FINE
    stored = [column.physical_type for column in pq.ParquetFile("out.parquet").schema]
    assert stored[2:] == ["INT96"] * 3


def test_int96_is_checked_and_converted_as_written():
    write_int96(until=FAR, seen=FINE)
    assert cdgmc.compile("until >= 2020-01-01").check("in.parquet").failing_rows().tolist() == [1]
    HI.repair_file("in.parquet", "out.csv")
    assert pd.read_csv("out.csv").iloc[0].tolist()[2:] == [
        "9999-12-31 23:59:59.999999",
        "2001-09-09 01:46:40.000000123",
    ]


def test_int96_that_arrow_cannot_hold_is_refused_where_it_matters(tmp_path):
    write_raw_int96(tmp_path, (2932896, 86400 * 10**9 - 1))
    assert HI.check("in.parquet").violating_rows == 1
    for attempt in (
        lambda: HI.repair_file("in.parquet", "out.parquet"),
        lambda: columns_of("in.parquet"),
    ):
        with pytest.raises(cdgmc.DataError, match="'time' has INT96 times with nanoseconds"):
            attempt()
    assert columns_of("in.parquet", each_row_alone=True)["time"][0].as_py() == FAR[0]


@pytest.mark.parametrize("each_row_alone", [False, True])
def test_int96_with_the_negative_time_of_day_of_older_arrow(tmp_path, each_row_alone):
    write_raw_int96(tmp_path, (-365, -3600 * 10**9))
    time = columns_of("in.parquet", each_row_alone=each_row_alone)["time"]
    assert time[0].as_py() == dt.datetime(1968, 12, 31, 23)


def grades():
    labels = ["low", "unused", "mid", "high"]
    return pa.DictionaryArray.from_arrays(
        pa.array([3, 2, None, 0], pa.int8()), labels, ordered=True
    )


@pytest.mark.filterwarnings("ignore:column 'grade' never holds")
@pytest.mark.parametrize(("label", "added"), [("mid", []), ("new", ["new"])])
def test_an_ordered_dictionary_keeps_its_labels(label, added):
    table = pa.table({"grade": grades(), "n": [1, 0, 0, 0]})
    pq.write_table(table, "in.parquet", row_group_size=2)
    rules = cdgmc.compile(f'fixed n\nif n > 0 then grade == "{label}"')
    rules.repair_file("in.parquet", "out.parquet")
    frame = rules.repair(table.to_pandas(types_mapper=pd.ArrowDtype))
    for result in (pq.read_table("out.parquet"), pa.table(frame)):
        column = result["grade"].combine_chunks()
        assert column.type.ordered
        assert column.to_pylist() == [label, "mid", None, "low"]
        assert column.dictionary.to_pylist() == ["low", "unused", "mid", "high", *added]


def test_a_dictionary_in_order_of_value_stays_so():
    sizes = pa.DictionaryArray.from_arrays([0, 2], [1, 2, 9], ordered=True)
    frame = pd.DataFrame({"size": pd.arrays.ArrowExtensionArray(sizes)})
    result = pa.table(cdgmc.compile("size <= 5").repair(frame))["size"].chunk(0)
    assert (result.to_pylist(), result.dictionary.to_pylist()) == ([1, 5], [1, 2, 5, 9])


def test_decimals_are_numbers_unless_a_spreadsheet_would_round_them():
    texts = ["0.00000000", "-0.00000001", "1234.50000000", "1234567890.12345678"]
    amounts = pa.array([*map(Decimal, texts), None], pa.decimal128(20, 8))
    pq.write_table(pa.table({"lo": [0] * 5, "hi": [1] * 5, "amount": amounts}), "in.parquet")
    HI.repair_file("in.parquet", "out.xlsx")
    cells = [cell.value for cell in openpyxl.load_workbook("out.xlsx").active["C"]]
    assert cells[1:] == [0, -1e-8, 1234.5, texts[3], None]
    HI.repair_file("in.parquet", "out.csv")
    written = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    assert written["amount"].tolist() == [*texts, ""]


def write_parts(folder, parts, **metadata):
    for name, columns in parts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns, metadata=metadata or None), folder / name)


@pytest.mark.parametrize("name", ["export", "export.parquet", "export.csv"])
def test_a_folder_is_read_in_the_order_of_its_parts(tmp_path, name):
    parts = {f"part.{n}.parquet": {"lo": [n], "hi": [5], "note": [None]} for n in range(11)}
    parts["part.11.parquet"] = {"hi": [5], "lo": [11], "note": ["last"]}
    write_parts(tmp_path / name, parts | {"_metadata": {"x": [1]}, "_temporary/a": {"x": [1]}})
    for marker in ("_SUCCESS", ".part.0.parquet.crc"):
        (tmp_path / name / marker).touch()
    assert HI.check(name).failing_rows().tolist() == list(range(6, 12))
    cdgmc.compile("fixed lo\nhi >= lo").repair_file(name, "out.parquet")
    assert pq.read_table("out.parquet").to_pydict() == {
        "lo": list(range(12)),
        "hi": [max(n, 5) for n in range(12)],
        "note": [None] * 11 + ["last"],
    }


def test_partitions_are_columns(tmp_path):
    names = ["lo=9/code=007", "lo=10/code=a%2Fb", "lo=__HIVE_DEFAULT_PARTITION__/code=1"]
    spark = {SPARK_SCHEMA.decode(): json.dumps({"type": "struct", "fields": [{"name": "hi"}]})}
    write_parts(tmp_path / "t", {f"{name}/000000_0": {"hi": [9]} for name in names}, **spark)
    cdgmc.compile("fixed hi\nhi >= lo").repair_file("t", "out.parquet")
    result = pq.read_table("out.parquet")
    assert result.to_pydict() == {"hi": [9] * 3, "lo": [9, 9, None], "code": ["007", "a/b", "1"]}
    listed = json.loads(result.schema.metadata[SPARK_SCHEMA])["fields"]
    assert [field["name"] for field in listed] == ["hi", "lo", "code"]
    assert columns_of("t", each_row_alone=True)["lo"].to_pylist() == ["9", "10", None]


@pytest.mark.parametrize("writer", ["dask", "pandas"])
def test_the_index_of_parts_is_kept_but_is_no_column(tmp_path, writer):
    frame = pd.DataFrame({"lo": range(6), "hi": 9})
    if writer == "dask":
        pytest.importorskip("dask.dataframe").from_pandas(frame, 3).to_parquet("t")
    else:
        (tmp_path / "t").mkdir()
        for start in (0, 3):
            frame[start : start + 3].to_parquet(f"t/{start}.parquet")
    assert list(columns_of("t")) == ["lo", "hi"]
    HI.repair_file("t", "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet").rename_axis(None), frame)


def test_suggest_reads_a_folder(tmp_path, capfd):
    parts = {f"{n}.parquet": {"lo": range(n, 99), "hi": range(n + 1, 100)} for n in range(2)}
    write_parts(tmp_path / "t", parts)
    assert main(["suggest", "t"]) == 0
    assert "lo + 1" in capfd.readouterr().out


@pytest.mark.parametrize("target", ["t/0.parquet", "t/new.parquet", "link/a.csv", "far.parquet"])
def test_no_output_lands_among_the_parts(tmp_path, target):
    write_parts(tmp_path, {name: {"lo": [5], "hi": [1]} for name in ("t/0.parquet", "far.parquet")})
    (tmp_path / "link").symlink_to("t")
    (tmp_path / "t/1.parquet").symlink_to("../far.parquet")
    for output, rejects in ((target, None), ("out.csv", target)):
        with pytest.raises(cdgmc.CdgmcError, match="the output would"):
            HI.repair_file("t", output, rejects=rejects)
    assert pd.read_parquet("t")["hi"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("other", "columns", "message"),
    [
        ("1.parquet", {"lo": [1]}, "only some parts .* 'hi'"),
        ("1.parquet", {"lo": [1], "hi": ["a"]}, "hi has incompatible types"),
        ("k=1/1.parquet", {"lo": [1], "hi": [1]}, "not all partitioned"),
        ("_delta_log/0", {"x": [1]}, "Delta table"),
        ("notes.txt", None, "notes.txt is not Parquet"),
    ],
)
def test_a_folder_that_is_no_single_table_is_refused(tmp_path, other, columns, message):
    write_parts(tmp_path / "t", {"0.parquet": {"lo": [1], "hi": [2]}, other: columns or {"x": [1]}})
    if columns is None:
        (tmp_path / "t" / other).write_text("text")
    with pytest.raises(cdgmc.DataError, match=message):
        HI.check("t")

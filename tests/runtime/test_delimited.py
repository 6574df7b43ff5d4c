"""Stray quotes, encodings, and rows that are read alone."""

import csv
import gzip
import io
import random

import pyarrow.parquet as pq
import pytest

import cdgmc
from cdgmc.cli.main import main
from cdgmc.tables.formats.csv import file as delimited
from cdgmc.tables.options import Options

HI = cdgmc.compile("hi >= lo")


def written(tmp_path, content, name="in.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


def opened(tmp_path, content, **options):
    return delimited.DelimitedFile(written(tmp_path, content), (), Options(**options))


def rows_of(table):
    positions = range(len(table.header))
    columns = ([chunk.column(n).to_pylist() for n in positions] for chunk in table.chunks())
    return [list(row) for part in columns for row in zip(*part, strict=True)]


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "rows",
    [
        '1|2|"big/5|1|fine/3|4|a 6" pipe',
        '1|2|"big/5|1|fine/3|4|6"',
        '1|2|"big/5|1|he said "no"',
        '1|2|"big, red//5||6"',
        '1|2|"/5|1|"',
        '1|2|"big/5|1|fine',
    ],
)
def test_a_stray_quote_swallows_no_rows(tmp_path, rows, separator, line_end):
    rows = rows.replace(",", "") if separator == "," else rows
    text = f"lo|hi|note/0|0|ok/{rows}/".replace("|", separator).replace("/", line_end)
    with pytest.raises(cdgmc.DataError, match=r"row 2 has a .*quote"):
        HI.check(written(tmp_path, text))


@pytest.mark.parametrize(
    "text",
    [
        'note\tsex\n"big\tmale\n6"\tfemale\n',
        'sex,note\nmale,"big\nfemale,fine\nmale,6"\n',
        'note\n"big\n6" pipe\n',
        'year\t"note\n2020\t6"\n2021\tfine\n',
    ],
)
def test_a_stray_quote_is_found_among_text_and_in_the_header(tmp_path, text):
    with pytest.raises(cdgmc.DataError, match="starts with a quote"):
        rows_of(opened(tmp_path, text))


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize(
    "cell",
    ["12 Main St\nSpringfield, IL", "Flat\nBath,UK", "if a:\n\tb\n\tc", 'a\n\n"b"\n', "\n", "1\n2"],
)
def test_a_quoted_cell_may_span_lines(tmp_path, separator, cell):
    rows, text = [["1", cell], ["2", "plain"], ["3", cell]], io.StringIO()
    csv.writer(text, delimiter=separator).writerows([["id", "note"], *rows])
    assert rows_of(opened(tmp_path, text.getvalue())) == rows


def test_a_cell_that_a_row_lacks_is_empty(tmp_path):
    assert rows_of(opened(tmp_path, "a,b,\n1,2,\n3,4\n5,6,\n"))[1] == ["3", "4", ""]


def test_a_header_in_another_encoding_needs_the_option(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    written(tmp_path, "lo,hi,Größe\n5,1,groß\n".encode("cp1252"))
    written(tmp_path, "hi >= lo", "rules.cdg")
    command = ["repair", "rules.cdg", "in.csv", "-o", "out.parquet"]
    assert main(command) == 2
    assert "--encoding" in capsys.readouterr().err
    assert main([*command, "--encoding", "cp1252"]) == 0
    assert pq.read_table("out.parquet").to_pylist() == [{"lo": 5, "hi": 5, "Größe": "groß"}]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "utf-8-sig", "UTF8"])
def test_a_repair_keeps_the_encoding(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(delimited, "_CHUNK_BYTES", 41)
    before, after = (("lo,hi,Größe\r\n" + f"5,{hi},€é\r\n" * 30).encode(encoding) for hi in (1, 5))
    source = written(tmp_path, gzip.compress(before), "in.csv.gz")
    HI.repair_file(source, tmp_path / "out.csv", encoding=encoding)
    assert (tmp_path / "out.csv").read_bytes() == after


@pytest.mark.parametrize(
    ("encoding", "message"),
    [
        ("klingon", "not an encoding"),
        ("hex", "not an encoding"),
        ("ascii", "not ascii text; pass another --encoding"),
        ("cp1252", "a character that cp1252 lacks"),
    ],
)
def test_a_wrong_encoding_is_named_and_leaves_no_output(tmp_path, encoding, message):
    source = written(tmp_path, b"s\n\xe9\n")
    with pytest.raises(cdgmc.CdgmcError, match=message):
        cdgmc.compile('category s: "Δ"').repair_file(source, tmp_path / "o.csv", encoding=encoding)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
def test_read_alone_any_line_adds_at_most_its_own_row(tmp_path, monkeypatch, separator):
    monkeypatch.setattr(delimited, "_CHUNK_BYTES", 50)
    monkeypatch.setattr(delimited, "MAX_ROW_BYTES", 200)
    draw, mark = random.Random(0), separator.encode()
    cells = ["1", "x y", "é", 'a"b', '"', f"{separator}x", "a\nb", f"x\n1{separator}2{separator}3"]
    pieces = [b'"', b'"', b'""', mark, mark, b" ", b"a", b"1", b"\0", b"\xff", b"\xc3", b"z" * 150]
    for _ in range(300):
        rows = [draw.choices(cells, k=3) for _ in range(6)]
        lines = []
        for row in [["a", "b", "c"], *rows]:
            csv.writer(text := io.StringIO(), delimiter=separator).writerow(row)
            lines.append(text.getvalue().encode())
        place = draw.randint(0, len(rows))
        lines.insert(1 + place, b"".join(draw.choices(pieces, k=draw.randint(1, 8))) + b"\n")
        table = opened(tmp_path, b"".join(lines), each_row_alone=True)
        found = rows_of(table)
        assert (table.header, table.overlong_rows <= 1) == (["a", "b", "c"], True)
        assert rows in (found, found[:place] + found[place + 1 :])


def test_read_alone_a_row_is_padded_or_cut_to_the_first_line(tmp_path):
    text = '\ufeff\n;;\nname;age;\nAnn\n"Bo;5;6;7\n"C;y";8"\nSum;9'
    table = opened(tmp_path, text, each_row_alone=True)
    assert (table.header, table.overlong_rows, table.decimal) == (["name", "age", ""], 1, ",")
    expected = [["Ann", ""], ["Bo", "5"], ["C;y", '8"'], ["Sum", "9"]]
    assert [row[:2] for row in rows_of(table)] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n,\n", "no header"),
        ('a,"b\nc"\n1,2\n', "on one line"),
        (b"Gr\xf6\xdfe\n1\n", "--encoding"),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding"),
    ],
)
def test_read_alone_only_the_header_can_be_refused(tmp_path, text, message):
    with pytest.raises(cdgmc.DataError, match=message):
        opened(tmp_path, text, each_row_alone=True)

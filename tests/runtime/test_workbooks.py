import datetime as dt
import re
import zipfile
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from openpyxl.comments import Comment
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.table import Table
from openpyxl.xml.constants import ARC_CONTENT_TYPES, REL_NS, SHARED_STRINGS, SHEET_MAIN_NS

import cdgmc
from cdgmc.tables.formats.frames import FrameTable
from cdgmc.tables.formats.memory import in_memory
from cdgmc.tables.opening import open_file
from cdgmc.tables.options import Options

HI = cdgmc.compile("hi >= lo")
REJECTING = cdgmc.compile("fixed lo, hi\nhi >= lo")
SHEET, BOOK = "xl/worksheets/sheet1.xml", "xl/workbook.xml"
LISTING = "xl/_rels/workbook.xml.rels"
ALONE = Options(each_row_alone=True)


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def book_of(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def parts_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def write_parts(parts):
    with zipfile.ZipFile("in.xlsx", "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)


def save(book, calculated=True, **cells):
    """With the XML of some cells replaced, after the `<c r="A1"` that opens them."""
    book.calculation.fullCalcOnLoad = not calculated
    book.save("in.xlsx")
    parts = parts_of("in.xlsx")
    for name, xml in cells.items():
        new = f'<c r="{name}"{xml}</c>'
        parts[SHEET], count = re.subn(rf'<c r="{name}".*?</c>', new, parts[SHEET])
        assert count == 1
    write_parts(parts)


def share_strings():
    """As Excel stores text. openpyxl puts it in the cells."""
    parts, items = parts_of("in.xlsx"), []

    def share(cell):
        items.append(f"<si>{cell[1]}</si>")
        return f't="s"><v>{len(items) - 1}</v>'

    parts = {n: re.sub('t="inlineStr"><is>(.*?)</is>', share, xml) for n, xml in parts.items()}
    assert items
    parts["xl/sharedStrings.xml"] = f'<sst xmlns="{SHEET_MAIN_NS}">{"".join(items)}</sst>'
    link = f'<Relationship Id="s" Type="{REL_NS}/sharedStrings" Target="sharedStrings.xml"/>'
    kind = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{SHARED_STRINGS}"/>'
    parts[LISTING] = parts[LISTING].replace("</Relationships>", f"{link}</Relationships>")
    parts[ARC_CONTENT_TYPES] = parts[ARC_CONTENT_TYPES].replace("</Types>", f"{kind}</Types>")
    write_parts(parts)


def everything_in(path):
    return "".join(parts_of(path).values())


def reject(**options):
    REJECTING.repair_file("in.xlsx", "out.xlsx", rejects="bad.xlsx", **options)
    return openpyxl.load_workbook("out.xlsx"), openpyxl.load_workbook("bad.xlsx")


def read(options, rules=HI):
    table = open_file("in.xlsx", rules.document, options)
    return table, [column.to_pylist() for column in in_memory(table).learnable_columns()]


def people():
    day = dt.datetime(2020, 3, 1, 12)
    rows = [["Ann", 1, 2, day], ["Bob", 9, 0.1 + 0.2, day], ["Cyd", 3, 4, day]]
    book = book_of(["name", "lo", "hi", "seen"], *rows)
    sheet = book.active
    sheet.title = "people"
    for cell in sheet["A"][1:]:
        cell.comment = Comment(f"about {cell.value}", "nurse")
        cell.hyperlink = f"https://example.org/{cell.value}"
    sheet["D3"].number_format = "dd/mm/yy hh:mm"
    sheet.add_table(Table(displayName="People", ref="A1:D4"))
    sheet.add_data_validation(DataValidation("whole", sqref="B4"))
    sheet.merge_cells("E4:F4")
    book.defined_names["last"] = DefinedName("last", attr_text="people!$A$4")
    book.create_sheet("summary").append(["=people!A4", "Dee"])
    save(book, C3="><v>0.30000000000000004</v>")
    share_strings()


def test_whatever_points_at_a_row_stays_with_it():
    people()
    clean, _ = reject()
    sheet = clean["people"]
    assert [cell.value for cell in sheet["A"]] == ["name", "Ann", None, "Cyd"]
    assert sheet["A4"].comment.text == "about Cyd"
    assert sheet["A4"].hyperlink.target == "https://example.org/Cyd"
    assert sheet.tables["People"].ref == "A1:D4"
    assert str(sheet.merged_cells) == "E4:F4"
    assert str(sheet.data_validations.dataValidation[0].sqref) == "B4"
    assert clean.defined_names["last"].attr_text == "people!$A$4"
    assert list(clean["summary"].values) == [("=people!A4", "Dee")]
    assert REJECTING.check("out.xlsx").rows == 2


def test_a_rejected_row_takes_all_that_is_its_own_and_nothing_else():
    people()
    _, rejects = reject(sheet="people")
    assert "Bob" not in everything_in("out.xlsx")
    assert everything_in("out.xlsx").count('ObjectType="Note"') == 2
    assert not re.search("Ann|Cyd|Dee", everything_in("bad.xlsx"))
    sheet = rejects["people"]
    assert list(sheet.values) == [
        ("name", "lo", "hi", "seen"),
        ("Bob", 9, 0.1 + 0.2, dt.datetime(2020, 3, 1, 12)),
    ]
    assert sheet["A2"].comment.text == "about Bob"
    assert sheet["A2"].hyperlink.target == "https://example.org/Bob"
    assert sheet["D2"].number_format == "dd/mm/yy hh:mm"


def test_formulas_outlive_the_rejected_row_that_spelled_them():
    save(
        book_of(["lo", "hi", "gap", "twice"], [9, 1, 0, 0], [1, 2, 0, 0], [1, 3, 0, 0]),
        C2='><f t="shared" ref="C2:C4" si="0">IF(A2&lt;$B$2,0,B2-A2)</f><v>-8</v>',
        C3='><f t="shared" si="0"/><v>1</v>',
        C4='><f t="shared" si="0"></f><v>2</v>',
        D2='><f t="array" ref="D2:D4">2*A2:A4</f><v>18</v>',
    )
    parts = parts_of("in.xlsx")
    link = '<Relationship Id="c" Type="http://example.org/calcChain" Target="calcChain.xml"/>'
    parts[LISTING] = parts[LISTING].replace("</Relationships>", f"{link}</Relationships>")
    write_parts(parts | {"xl/calcChain.xml": '<calcChain><c r="C2" i="1"/></calcChain>'})
    clean, rejects = reject()
    formulas = [cell.value for cell in clean.active["C"][1:]]
    assert formulas == [None, "=IF(A3<$B$2,0,B3-A3)", "=IF(A4<$B$2,0,B4-A4)"]
    assert clean.active["D2"].value.ref == "D2:D4"
    assert "calcChain" not in everything_in("out.xlsx")
    assert REJECTING.check("out.xlsx").rows == 2
    assert list(rejects.active.values)[1:] == [(9, 1, -8, 18)]


def test_a_merged_heading_outlives_its_first_row():
    book = book_of(["ward", "lo", "hi"], ["East", 9, 1], [None, 1, 2], [None, 1, 3])
    book.active.merge_cells("A2:A4")
    save(book)
    clean, _ = reject()
    assert list(clean.active.values)[1:3] == [(None, None, None), ("East", 1, 2)]
    assert str(clean.active.merged_cells) == "A3:A4"


@pytest.mark.parametrize("kind", ["array", "dataTable"])
def test_a_cell_that_a_formula_elsewhere_fills_is_not_overwritten(kind):
    book = book_of(["lo", "x", "hi"], [1, 0, 2], [5, 0, 2], [5, 0, 2])
    save(book, B2=f'><f t="{kind}" ref="B2:C3">2</f><v>2</v>')
    with pytest.raises(cdgmc.DataError, match=r"cell C3 .* is a formula"):
        HI.repair_file("in.xlsx", "out.xlsx")
    save(book, B2=f'><f t="{kind}" ref="B2:C2">2</f><v>2</v>')
    assert HI.repair_file("in.xlsx", "out.xlsx").rows_changed == 2


ZERO = "><f>A2+1</f><v>0</v>"


@pytest.mark.parametrize("is_manual", [False, True])
def test_the_zero_that_stands_in_for_a_result_is_not_data(is_manual):
    book = book_of(["lo", "hi"], [5, 0])
    book.calculation.calcOnSave = not is_manual
    save(book, calculated=is_manual, B2=ZERO)
    with pytest.raises(cdgmc.DataError, match="B2 is a formula that was never calculated"):
        HI.check("in.xlsx")


def test_a_stand_in_outside_the_rules_stops_only_what_reads_it():
    save(book_of(["lo", "hi", "sum"], [5, 1, 0], [1, 2, 3]), calculated=False, C2=ZERO)
    assert list(reject()[1].active.values)[1] == (5, 1, None)
    for attempt in (lambda: HI.repair_file("in.xlsx", "out.csv"), lambda: read(Options())):
        with pytest.raises(cdgmc.DataError, match="C2 is a formula that was never calculated"):
            attempt()


@pytest.mark.parametrize(("calculated", "other"), [(True, 0), (False, 7)])
def test_a_calculated_zero_is_data(calculated, other):
    book = book_of(["lo", "hi"], [5, 0], [0, 0])
    save(book, calculated, B2=ZERO, B3=f"><f>A3</f><v>{other}</v>")
    assert HI.check("in.xlsx").failing_rows().tolist() == [0]


def test_strict_open_xml_is_read_and_repaired():
    book = book_of(["lo", "hi", "name"], [dt.date(2020, 3, 1), dt.date(2020, 1, 1), "Ann"])
    book.iso_dates = True
    save(book)
    share_strings()
    old = r"http://schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006"
    new = "http://purl.oclc.org/ooxml"
    write_parts({name: re.sub(old, rf"{new}/\1", xml) for name, xml in parts_of("in.xlsx").items()})
    HI.repair_file("in.xlsx", "out.xlsx")
    assert f"{new}/spreadsheetml/main" in parts_of("out.xlsx")[SHEET]
    assert parts_of("out.xlsx")[SHEET].count("<v>2020-03-01</v>") == 2
    HI.repair_file("in.xlsx", "out.csv")
    assert Path("out.csv").read_text() == "lo,hi,name\n2020-03-01,2020-03-01,Ann\n"


@pytest.mark.parametrize(
    ("part", "old", "new"),
    [
        ("xl/styles.xml", "<fill>", "<fill/><fill>"),
        ("xl/styles.xml", '<family val="2"', '<family val="34"'),
        ("docProps/core.xml", 'W3CDTF">', 'W3CDTF">about '),
        (SHEET, "<sheetView ", '<sheetView windowWidth="1" '),
        (BOOK, "<workbookView ", '<workbookView WindowWidth="1" '),
        (LISTING, "sheet1.xml", "Sheet1.xml"),
    ],
)
def test_oddities_outside_the_cells_make_no_difference(part, old, new):
    save(book_of(["lo", "hi"], [5, 1]))
    parts = parts_of("in.xlsx")
    assert old in parts[part]
    write_parts(parts | {part: parts[part].replace(old, new)})
    assert HI.repair_file("in.xlsx", "out.xlsx").rows_changed == 1
    assert HI.check("out.xlsx").violating_rows == 0


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        ("><v>secret</v>", "cell B2 does not hold"),
        (' t="s"><v>99</v>', "cell B2 does not hold"),
        ("><v>1", "not a readable xlsx"),
    ],
)
def test_a_damaged_workbook_is_named(xml, message):
    save(book_of(["lo", "hi"], [5, 1]), B2=xml)
    with pytest.raises(cdgmc.DataError, match=message) as error:
        HI.check("in.xlsx")
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    "row", [["lo", "hi", "x", "y"], ["Total", 1, None, 7], [None, None, None, 7]]
)
def test_no_row_decides_the_header_of_a_private_fit(row):
    book = book_of([], ["name", "lo"], ["Ann", 1], ["Bob", 2], row)
    for line in (["notes"], ["lo", "hi"]):
        (book["other"] if "other" in book else book.create_sheet("other")).append(line)
    save(book)
    table, columns = read(ALONE)
    # A row with nothing under the header is no row, and so adds to neither count.
    assert (table.header, table.overlong_rows) == (["name", "lo"], int(row[0] is not None))
    assert [column[:2] for column in columns] == [["Ann", "Bob"], ["1", "2"]]


@pytest.mark.parametrize(
    "xml",
    [
        ZERO,
        "><f>A2</f><v></v>",
        '><f t="array" ref="B2:B3">A2:A3</f><v>0</v>',
        '><f t="array" ref="?">A2</f>',
        ' t="e"><v>#DIV/0!</v>',
        "><v>many</v>",
        f"><v>{'9' * 5000}</v>",
        ' t="d"><v>2020-13-45</v>',
        ' t="s"><v>99</v>',
    ],
    ids=lambda xml: xml[:30],
)
def test_an_odd_cell_is_empty_in_a_private_fit(xml):
    save(book_of(["lo", "hi"], [1, 2], [3, 0]), calculated=False, B2=xml)
    assert read(ALONE)[1] == [["1", "3"], [None, "0"]]


@pytest.mark.parametrize("character", ["&#55296;", "&#x1;", "\x01", "\uffff"])
def test_a_character_that_xml_forbids_does_not_end_a_private_fit(character):
    text = f' t="inlineStr"><is><t>&#233;{character}</t></is>'
    save(book_of(["lo", "hi"], [1, 2], [3, 4]), B2=text)
    assert read(ALONE)[1] == [["1", "3"], ["é\ufffd", "4"]]


@pytest.mark.parametrize(
    "odd",
    ["\ud800", [1, 2], {"a": 1}, b"\xff", 10**5000, Decimal("sNaN"), pd.NA],
    ids=lambda odd: type(odd).__name__,
)
def test_an_odd_object_in_a_frame_is_missing_in_a_private_fit(odd):
    frame = pd.DataFrame({"x": pd.Series([1, odd, 2.5, "a", True], dtype=object)})
    assert FrameTable(frame, ALONE).column(0).to_pylist() == ["1", None, "2.5", "a", "True"]


def test_other_dtypes_that_hold_objects_are_read_cell_by_cell():
    mixed = pd.Categorical.from_codes([0, 1], pd.Index(["a", b"b"], dtype=object))
    frame = pd.DataFrame({"text": pd.array(["a", "\ud800"], "string[python]"), "mixed": mixed})
    table = FrameTable(frame, ALONE)
    assert [table.column(position).to_pylist() for position in (0, 1)] == [["a", None]] * 2

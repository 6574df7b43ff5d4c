"""What becomes of whole columns: fresh values, labels or numbers."""

import re
from string import ascii_uppercase, digits

import numpy as np
import pyarrow as pa
import pytest

import cdgmc
from cdgmc.tables.fields import Field
from cdgmc.tables.formats.memory import ArrowTable
from cdgmc.tables.loading import read_table
from cdgmc.tables.restoring import RowWriter

RANDOM = np.random.default_rng(0)
SEVEN_DIGITS = RANDOM.choice(9 * 10**6, 150, replace=False) + 10**6
SURNAMES = ["Smith", "Jones", "Garcia", "Miller", "Davis", "Lopez", "Wilson", "Moore", "Lee", "Kim"]
SURNAMES += [
    start + end
    for start in ("Ash", "Brad", "Craw", "Hal", "Win")
    for end in ("by", "ford", "ley", "ton")
]
ICD9 = ["250.00", "250.0", "401.9", "428.0", "486", "786.50"]
STORED = [pa.int64(), pa.float64(), pa.decimal128(10, 0)]


def read(header, cells, rules="", **column_types):
    """The field, and the cells as a model that copied every row would write them."""
    table = ArrowTable(pa.table({header: cells}), None, None)
    fields, values = read_table(table, cdgmc.compile(rules).document, column_types)
    field = Field.from_json(fields[0].to_json())
    return field, RowWriter([field], 0).stored(values, 0)[0]


def verdict(header, cells, rules=""):
    field, _ = read(header, cells, rules)
    return "identifier" if field.identifier else field.column.type.name


def stored(numbers, kind):
    return pa.array(numbers).cast(pa.string()).cast(kind)


@pytest.mark.parametrize("kind", [*STORED, pa.decimal128(7, 0), pa.float32()], ids=str)
def test_record_numbers_are_fresh_in_their_stored_type(kind):
    real = stored(np.repeat(SEVEN_DIGITS // 2, 8), kind)
    _, fresh = read("MRN", real)
    assert fresh.type == kind and len(fresh.unique()) == len(real)
    assert set(fresh.to_pylist()).isdisjoint(real.to_pylist())


def test_floats_can_be_keys_or_codes():
    assert verdict("MRN", [f"{number}.0" for number in SEVEN_DIGITS] * 8) == "identifier"
    assert verdict("zip", np.repeat(SEVEN_DIGITS // 100, 8).astype(float)) == "category"
    assert verdict("CSN", np.repeat(SEVEN_DIGITS, 8).astype(float)) == "identifier"
    assert verdict("load", np.arange(200.0)) == "integer"


@pytest.mark.parametrize("header", ["Hospital Number", "hosp_no", "Insurance Policy", "HAR", "x"])
def test_long_numbers_with_a_few_rows_are_keys(header):
    assert verdict(header, np.repeat(SEVEN_DIGITS, 8)) == "identifier"
    assert verdict(header, np.repeat(RANDOM.integers(10**8, 31 * 10**8, 150), 8)) == "identifier"


def test_amounts_and_times_on_several_rows_are_no_keys():
    for header, numbers in [
        ("income", SEVEN_DIGITS),
        ("loan", SEVEN_DIGITS),
        ("x", SEVEN_DIGITS // 1000 * 1000),
        ("x", RANDOM.lognormal(14.5, 0.8, 150).astype(int)),
        ("x", 1_700_000_000 + SEVEN_DIGITS),
    ]:
        assert verdict(header, np.repeat(numbers, 8)) == "integer"
    assert verdict("product_id", np.repeat(SEVEN_DIGITS, 8)) == "category"


@pytest.mark.parametrize("header", ["MRN", "patient_id", "Subject No", "Medical Record Number"])
def test_a_persons_header_needs_no_count(header):
    assert verdict(header, np.repeat(np.arange(1, 19), 60)) == "identifier"
    assert verdict(header, [f"P{number}" for number in range(18)] * 60) == "identifier"
    assert verdict(header, [0, 1] * 60) == "integer"
    for labels in (["Y", "N"], ["passport", "driving licence"]):
        assert verdict(header, labels * 60) == "category"


@pytest.mark.parametrize("header", ["num_patients", "member_no", "mrn_count", "patient_days"])
def test_counts_of_people_are_no_keys(header):
    assert verdict(header, np.repeat(np.arange(1, 9), 60)) == "integer"


@pytest.mark.parametrize("header", ["Medicare Number", "MBI"])
def test_long_codes_of_letters_and_digits(header):
    alphabets = {"9": list(digits), "A": list(ascii_uppercase), "-": ["-"]}
    codes = [
        "".join(RANDOM.choice(alphabets[mark]) for mark in "9AA9-AA9-AA99") for _ in range(150)
    ]
    assert verdict(header, codes * 8) == "identifier"


@pytest.mark.parametrize("header", ["PAT_LAST", "PT_LAST_NM", "Last", "Family", "x"])
def test_surnames(header):
    assert verdict(header, SURNAMES * 8) == "identifier"


def test_addresses_with_any_street_ending():
    streets = [f"{7 * row + 3} {name} Common" for row, name in enumerate(SURNAMES)]
    for header in ("ADD_LINE_1", "ADD1", "Home", "Residence"):
        assert verdict(header, streets * 8) == "identifier"
    assert (
        verdict("x", [*streets, *(f"{street} Suite 5" for street in streets[:6])] * 8)
        == "identifier"
    )
    assert verdict("x", [f"{year} Honda Civic" for year in range(1990, 2020)] * 8) == "category"
    assert (
        verdict("Family", ["Rosaceae", "Poaceae", "Fabaceae", "Apiaceae", "Pinaceae"] * 8)
        == "category"
    )


@pytest.mark.parametrize(
    "note",
    ["call back on 617-555-01{:02}", "spoke to Mary Quigley, bed {}", "SEEN BY JOHN SMITH {}"],
)
def test_notes_that_mention_people(note):
    harmless = ["no issues"] * 500 + [
        "left early",
        "needs a follow-up",
        "Stevens Johnson syndrome",
    ] * 9
    assert verdict("comment", harmless) == "category"
    assert verdict("comment", harmless + [note.format(row) for row in range(3)] * 9) == "identifier"


def test_long_descriptions_are_labels_if_many_rows_share_them():
    texts = [
        f"Type 2 diabetes mellitus with chronic disease of the kidney, stage {stage}"
        for stage in range(8)
    ]
    assert verdict("dx_desc", texts * 100) == "category"
    assert all(cell.startswith("synthetic-") for cell in read("ref", texts * 2)[1].to_pylist())


@pytest.mark.parametrize("layout", ["{}/{}", "PT{}H{}M", "{}h {}m"])
def test_composite_measurements_never_get_lookalikes(layout):
    cells = [layout.format(*pair) for pair in RANDOM.integers([100, 50], [160, 90], (1200, 2))]
    assert verdict("x", cells) == "category"
    assert read("x", sorted(set(cells)))[1][0].as_py().startswith("synthetic-")


def test_fresh_text_looks_real_only_if_it_is_surely_an_identifier():
    codes = [f"K-{number}" for number in SEVEN_DIGITS]
    for _, fresh in (
        read("x", codes),
        read("ref", codes * 2),
        read("x", codes * 2, x="identifier"),
    ):
        assert re.fullmatch(r"K-\d+", fresh[0].as_py())
    assert read("x", codes * 2)[1][0].as_py().startswith("synthetic-")


@pytest.mark.parametrize("header", ["ICD9", "dx_code", "diag_1", "Primary Diagnosis"])
def test_diagnosis_codes_stay_as_written(header):
    for cells in (ICD9 * 9, [*ICD9, "V58.61"] * 9, [*map(float, ICD9), None] * 9, [4019, 486] * 9):
        field, written = read(header, cells)
        assert field.is_category and written.to_pylist() == cells


def test_other_decimals_and_ruled_codes_are_numbers():
    assert verdict("age_at_diagnosis", ICD9 * 9) == "decimal(1)"
    assert verdict("ICD9", ICD9 * 9, "ICD9 >= 100") == "decimal(1)"


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("CSN", [f"{number}123.00" for number in SEVEN_DIGITS]),
        ("Entered By", ["rgreen", "mchang", "HOSP\\jsmith"]),
        ("note", ["stable", "seen", "daughter Robin informed", "SON PETER CALLED"]),
    ],
)
def test_more_ways_to_name_a_person(header, cells):
    assert verdict(header, cells * 8) == "identifier"

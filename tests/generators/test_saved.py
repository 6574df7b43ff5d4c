"""Files of every format version must keep opening. Never write these again; add new ones."""

from pathlib import Path

import pytest

import cdgmc
from tests.generators.tables import RULES, accounts

FILES = sorted(Path(__file__).with_name("saved").glob("*.cdgm"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_it_opens_and_keeps_its_rules(path):
    fake = cdgmc.load(path).sample(100, random_state=0)
    assert fake.dtypes.equals(accounts(60).astype({"end": "M8[us]"}).dtypes)  # as it was when saved
    assert fake["a"].nunique() > 1
    assert cdgmc.compile(RULES).check(fake).violating_rows == 0


def sample_from(name):
    fake = cdgmc.load(FILES[0].with_name("more") / name).sample(100, random_state=0)
    assert cdgmc.compile(RULES).check(fake).violating_rows == 0
    return fake


def test_identifiers_of_version_2_are_counted_as_they_were():
    fake = sample_from("identifiers-2.cdgm")
    assert fake["number"].tolist() == list(range(200, 300))
    assert fake["code"].tolist() == [f"synthetic-{n}" for n in range(1, 101)]


def test_the_kinds_of_column_of_version_3():
    fake = sample_from("kinds-3.cdgm")
    assert fake["number"].is_unique and fake["code"].is_unique
    assert set(fake["seen"].str[10:]) == {" 00:00:00+01:00", " 00:00:00+02:00"}
    assert set(fake["onset"].str.len()) == {7, 10}
    assert fake["until"].max() == "9999-12-31"
    assert fake["opens"].str.fullmatch(r"\d\d:\d\d").all()
    assert fake["paid"].str.fullmatch(r"\$\d,\d{3}\.\d\d").all()

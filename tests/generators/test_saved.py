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

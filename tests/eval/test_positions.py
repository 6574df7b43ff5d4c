import numpy as np
import pandas as pd
import pytest

import cdgmc

PISHIELD = "ordering y_0 y_1 y_2 y_3\ny_2 - y_1 >= 0"


def table(seed, broken=0):
    low, gap, other = np.random.default_rng(seed).random((3, 60)).round(3)
    high = np.where(np.arange(60) < broken, low - 1, low + gap / 10)
    keys = [f"k{seed}-{row}" for row in range(60)]
    return pd.DataFrame({"id": keys, "lo": low, "hi": high, "other": 9 + other})


def figures(real, fake, rules):
    found = cdgmc.evaluate(real, fake, rules=rules, column_types={"id": "identifier"})["rules"]
    return found["violating_rows"], found["real"], found["rules"][0]["boundary"]


@pytest.fixture(scope="module")
def expected():
    return figures(table(0), table(1, broken=7), "hi - lo >= 0")


@pytest.mark.parametrize(
    ("rules", "columns"),
    [
        (PISHIELD, "id lo hi other"),
        (PISHIELD, "other hi lo id"),
        (PISHIELD, "lo hi other"),
        ("fixed id\nhi - lo >= 0", "other hi lo"),
    ],
)
def test_rules_read_the_columns_that_they_mean_in_the_real_table(expected, rules, columns):
    assert expected[0] == 7
    assert figures(table(0), table(1, broken=7)[columns.split()], rules) == expected


def test_a_file_in_another_order_and_case(expected, tmp_path):
    fake = table(1, broken=7)[["hi", "other", "lo"]].rename(columns=str.upper)
    fake.to_parquet(path := tmp_path / "fake.parquet")
    assert figures(table(0), path, PISHIELD) == expected


def test_one_column_does_not_stand_for_two():
    with pytest.raises(cdgmc.DataError, match="called both 'lo' and 'LO'"):
        cdgmc.evaluate(table(0).assign(LO=table(2)["lo"]), table(1))

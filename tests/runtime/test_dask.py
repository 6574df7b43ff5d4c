import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal

import cdgmc

RULES = cdgmc.compile('hi > lo\nif status == "closed" then hi <= 5')


@pytest.fixture(scope="module", autouse=True)
def two_workers():
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster):
        yield


def test_results_equal_those_of_pandas():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(0, 9, (400, 2)).astype(float), columns=["lo", "hi"])
    frame.loc[:150, "lo"] = np.nan
    frame.loc[399, "hi"] = 0.25  # only the last partition shows that the grid is cents
    frame["status"] = random.choice(["open", "closed"], 400)
    partitioned = dd.from_pandas(frame, npartitions=4)
    assert RULES.check(partitioned).to_dict() == RULES.check(frame).to_dict()
    repaired = RULES.repair(partitioned).compute()
    assert_frame_equal(repaired, RULES.repair(partitioned.compute()), check_exact=True)
    assert RULES.check(repaired).violating_rows == 0


def test_errors_name_the_row_in_the_whole_table():
    frame = pd.DataFrame({"a": ["1"] * 9 + ["x"], "b": [1] * 9 + [-1]})
    with pytest.raises(cdgmc.DataError, match="row 10, column 'a'"):
        cdgmc.compile("a >= 0").check(dd.from_pandas(frame, npartitions=10))
    with pytest.raises(cdgmc.RowError, match="row 10 "):
        cdgmc.compile("fixed b\nb >= 0").repair(dd.from_pandas(frame, npartitions=3)).compute()

"""Types, formats, identifiers, invalid rows, orders and files. One model stands for all."""

import datetime as dt
import json
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import safetensors.torch
from pandas.testing import assert_frame_equal
from sklearn.mixture import BayesianGaussianMixture

import cdgmc
from cdgmc.cli import model_commands
from cdgmc.cli.main import main
from cdgmc.generators import MODELS, TVAE, Encoder, sampling
from cdgmc.generators.training import orders
from tests.generators.tables import RULES, accounts


def fit(data, **settings):
    return TVAE(**{"epochs": 1, "random_state": 0} | settings).fit(data)


def reloaded(model, tmp_path):
    model.save(tmp_path / "model.cdgm")
    return cdgmc.load(tmp_path / "model.cdgm")


def test_dtypes_come_back(tmp_path):
    n = pd.Series(np.random.default_rng(0).integers(0, 90, 200))
    some = n.where(n > 20)
    real = pd.DataFrame(
        {
            "int8": n.astype("int8"),
            "nullable": some.astype("Int64"),
            "float32": (n / 7).astype("float32"),
            "arrow": some.astype("double[pyarrow]"),
            "flag": n > 40,
            "maybe": (n > 40).astype("boolean").where(n > 20),
            "grade": pd.Categorical.from_codes(n % 3, ["low", "mid", "high"], ordered=True),
            "text": (n % 4).map("k{}".format).where(n > 20),
            "zoned": pd.to_datetime(some * 10**7, unit="s", utc=True).dt.tz_convert("Asia/Tokyo"),
            "day": [dt.date(2020, 1, 1) + dt.timedelta(each) for each in n],
            "money": [Decimal(each) / 4 for each in n],
            "decimal": pd.array(
                [Decimal(each) / 4 for each in n], pd.ArrowDtype(pa.decimal128(6, 2))
            ),
            7: n / 100,
        }
    )
    fake = reloaded(fit(real), tmp_path).sample(300)
    assert fake.dtypes.equals(real.dtypes)
    assert fake.isna().any().equals(real.isna().any())
    assert {type(fake[name][0]) for name in ("day", "money")} == {dt.date, Decimal}
    assert (fake[7] == fake[7].round(2)).all()
    assert fake["int8"].between(0, 89).all()
    assert fit(real).sample(0).dtypes.equals(real.dtypes)


def test_a_file_comes_back_in_its_formats(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = (
        f"{n % 28 + 1:02}.03.2020;{n % 37},{n % 4 * 25:02};{'NA' if n % 5 else n % 13};00{n % 3};"
        f'{"TRUE" if n % 2 else "FALSE"};"a;{n % 2}";{-7 if n % 3 else n % 40}\n'
        for n in range(300)
    )
    (tmp_path / "in.csv").write_text("day;fee;visits;code;paid;kind;late\n" + "".join(rows))
    (tmp_path / "r.cdg").write_text("missing -7 in late\nlate >= 0\nfee >= 0")
    assert (
        main(["fit", "in.csv", "-o", "m.cdgm", "--rules", "r.cdg", "--epochs", "1", "--seed", "0"])
        == 0
    )
    assert main(["sample", "m.cdgm", "-n", "200", "-o", "out.csv", "--where", "fee >= 5"]) == 0
    header, *lines = (tmp_path / "out.csv").read_text().splitlines()
    assert (header, len(lines)) == ("day;fee;visits;code;paid;kind;late", 200)
    pattern = r'\d\d\.03\.2020;\d+,\d\d;(NA|\d+);00\d;(TRUE|FALSE);"a;[01]";(-7|\d+)'
    assert all(re.fullmatch(pattern, line) for line in lines)
    assert any(line.endswith("-7") for line in lines)
    assert main(["sample", "m.cdgm", "-n", "9", "-o", "out.parquet"]) == 0
    for typed in (cdgmc.load("m.cdgm").sample(9), pd.read_parquet("out.parquet")):
        assert [typed[name].dtype.kind for name in ("fee", "paid", "late")] == ["f", "b", "i"]


def test_identifiers_are_fresh_and_not_stored(tmp_path):
    n = np.arange(50_000)
    real = pd.DataFrame(
        {"id": n + 1, "mail": [f"p{each}@clinic.test" for each in n], "age": n % 90}
    )
    real = real.assign(ruled=n, spread=n * 7, share=n / 1.0, day=pd.to_datetime(n, unit="D"))
    with pytest.warns(cdgmc.CdgmcWarning, match=r"fresh unique values: 'id', 'mail'\."):
        model = fit(real, rules="ruled >= 0", modes=1)
    fake = reloaded(model, tmp_path).sample(40_000)
    for name in ("id", "mail"):
        assert fake[name].is_unique
        assert not fake[name].isin(real[name]).any()
    assert b"clinic" not in (tmp_path / "model.cdgm").read_bytes()


def test_repeated_identifiers_are_not_learned_either():
    real = accounts(600).assign(patient=[f"P{n % 60:05}" for n in range(600)])
    with pytest.warns(cdgmc.CdgmcWarning, match="values: 'patient'"):
        assert not fit(real).sample(99)["patient"].isin(real["patient"]).any()


def test_a_short_fit_keeps_the_shares():
    fake = fit(accounts(200).assign(kind=["a"] * 190 + ["b"] * 10)).sample(2000, random_state=0)
    assert 0.01 < (fake["kind"] == "b").mean() < 0.12


def test_the_training_file_is_not_overwritten(tmp_path):
    accounts(50).to_csv(path := tmp_path / "real.csv", index=False)
    with pytest.raises(cdgmc.CdgmcError, match="would overwrite"):
        fit(path).sample_to(path, 2)


def test_mixtures_are_fitted_on_a_bounded_sample(monkeypatch):
    sizes, original = [], BayesianGaussianMixture.fit
    monkeypatch.setattr(
        BayesianGaussianMixture, "fit", lambda *a: sizes.append(len(a[1])) or original(*a)
    )
    Encoder.fit(pd.DataFrame({"x": np.random.default_rng(0).normal(size=500_000)}), modes=10)
    assert sizes == [2000]


def test_a_type_can_be_overridden():
    real = pd.DataFrame(
        {"year": range(1990, 2020), "zip": [10115, 80331, 20095] * 10, "key": [5, 99] * 15}
    )
    with pytest.warns(cdgmc.CdgmcWarning, match=r"values: 'key'\."):
        model = fit(real, column_types={"year": "integer", "zip": "category", "key": "identifier"})
    fake = model.sample(50)
    assert fake["year"].between(1990, 2019).all()
    assert set(fake["zip"]) <= set(real["zip"])
    assert fake["key"].is_unique


def test_real_rows_that_break_a_rule():
    real = accounts(1000)
    real.loc[:9, "t"] = 987.65
    for choice, done in ((None, "repaired"), ("drop", "dropped")):
        with pytest.warns(cdgmc.CdgmcWarning, match=f"^10 of 1,000 .*were {done}") as caught:
            assert fit(real, rules=RULES, invalid_rows=choice).encoder_.codes[3].high < 200
        assert "987" not in str(caught[0].message)
    with pytest.raises(cdgmc.DataError, match="10 of 1,000"):
        fit(real, rules=RULES, invalid_rows="error")
    with pytest.raises(cdgmc.CdgmcError, match=r"33% .*ties.*--invalid-rows"):
        fit(real, rules="balance > 0")


def test_fixed_only_means_first():
    model = fit(accounts(200), rules="fixed t\nt == a + b + c\nt >= 0")
    assert model.order_[0] == "t"
    assert len(model.sample(20, rules="t <= 1")) == 20


@pytest.mark.filterwarnings("ignore:.*never holds")
@pytest.mark.parametrize("order", orders.ORDERS[1:])
def test_each_order_ranks_all_ruled_columns(order):
    model = fit(accounts(200), rules=RULES, order=order)
    assert sorted(model.order_) == sorted(accounts(2).columns)
    assert cdgmc.compile(RULES).check(model.sample(2000)).violating_rows == 0


def test_orders_put_well_learned_columns_and_causes_first():
    random = np.random.default_rng(0)
    real = random.normal(size=(3, 1000))
    real[0] += real[1] + real[2]
    table = sampling.Values(real, np.zeros(real.shape, np.uint8))
    poor = table._replace(values=np.vstack([random.normal(3, 1, 1000), real[1:]]))
    for order in ("corr", "kde", "wasserstein", "causal"):
        chosen = orders.choose_order(
            order, {"a": 0, "b": 1, "c": 2}, "abc", table, lambda _: poor, 0
        )
        assert chosen[-1] == "a"
    graph = {"a": ["t"], "b": ["a"]}
    assert fit(accounts(50), rules=RULES, order=graph).order_ == ["t", "a", "b"]


def test_streams_files_and_dask_give_the_same_rows(tmp_path, monkeypatch):
    from distributed import Client, LocalCluster

    model, count = fit(accounts(200), rules=RULES), sampling.ROWS_A_PART * 2 + 5
    options = {"random_state": 3, "where": "a >= 10"}
    expected = model.sample(count, **options)
    model.sample_to(tmp_path / "out.parquet", count, **options)
    assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), expected, check_dtype=False)
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster):
        model.sample_dask(count, **options).to_parquet(tmp_path / "parts")
    assert len(list((tmp_path / "parts").iterdir())) == 3
    assert_frame_equal(
        pd.read_parquet(tmp_path / "parts").rename_axis(None),
        expected,
        check_exact=True,
        check_dtype=False,
    )


def test_a_damaged_or_newer_file_gets_a_clear_error(tmp_path):
    fit(accounts(50)).save(path := tmp_path / "model.cdgm")
    whole = path.read_bytes()
    for content in (
        b"",
        whole[:-9],
        whole[:-1] + bytes([whole[-1] ^ 1]),
        whole.replace(b"open", b"opex"),
    ):
        path.write_bytes(content)
        with pytest.raises(cdgmc.CdgmcError, match="damaged"):
            cdgmc.load(path)
    path.write_bytes(safetensors.torch.save({}, {"cdgmc": json.dumps({"version": 99})}))
    with pytest.raises(cdgmc.CdgmcError, match="upgrade"):
        cdgmc.load(path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epochs": 0, "constrain": "yes"}, "constrain must be one of.*epochs must"),
        ({"device": "abacus"}, "device"),
        ({"column_types": {"balanse": "real"}}, "did you mean 'balance'"),
        ({"rules": "a < b\nb < a"}, "contradict"),
        ({"rules": RULES, "order": {"a": ["b"], "b": ["a"]}}, "cycle"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(cdgmc.CdgmcError, match=message):
        fit(accounts(50), **settings)


def test_the_command_offers_every_model_and_order():
    assert tuple(MODELS) == model_commands.MODEL_NAMES
    assert model_commands.ORDER_NAMES == orders.ORDERS


def test_a_sample_has_the_training_files_encoding(tmp_path):
    real = accounts(60).assign(Größe=["groß", "süß"] * 30)
    real.to_csv(tmp_path / "real.csv", index=False, encoding="cp1252")
    model = TVAE(epochs=1).fit(tmp_path / "real.csv", encoding="cp1252")
    reloaded(model, tmp_path).sample_to(tmp_path / "fake.csv", 200)
    assert set(pd.read_csv(tmp_path / "fake.csv", encoding="cp1252")["Größe"]) == {"groß", "süß"}


def test_a_whole_row_model_keeps_totals_near_their_range_under_a_price_list():
    adults, kids = np.random.default_rng(0).integers(0, 4, (2, 200))
    real = pd.DataFrame(
        {"adults": adults, "kids": kids, "total": (1999 * adults + 1249 * kids) / 100}
    )
    rules = "integer adults, kids\ndecimal(2) total\norder total\nadults >= 0\nkids >= 0\n"
    fitted = fit(real, rules=rules + "total == 19.99*adults + 12.49*kids")
    assert fitted.sample(300, random_state=0)["total"].max() < real["total"].max() + 12.49

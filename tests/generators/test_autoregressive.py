import numpy as np
import pandas as pd
import pytest

import cdgmc
from cdgmc.generators import Autoregressive

RULES = 'order status, low\nhigh >= low\nlow not in {20, 21}\nif status == "closed" then high <= 40'


@pytest.fixture(scope="module")
def real():
    random = np.random.default_rng(0)
    closed = random.random(3000) < 0.3
    low = random.choice([n for n in range(35) if n not in (20, 21)], 3000)
    high = low + np.where(random.random(3000) < 0.2, 0, random.integers(1, 30, 3000))
    size = random.normal(size=3000)
    return pd.DataFrame(
        {
            "status": np.where(closed, "closed", "open"),
            "low": low,
            "high": np.where(closed, np.minimum(high, 40), high),
            "fee": np.where(closed, random.integers(100, 999, 3000) / 100, np.nan),
            "size": size,
            "weight": (size + random.normal(0, 0.5, 3000)).round(3),
            "inches": random.integers(0, 150, 3000) * 2.54,
        }
    )


@pytest.fixture(scope="module")
def model(real):
    return Autoregressive(rules=RULES, random_state=0).fit(real)


def test_it_stops_by_itself(model):
    assert len(model.history_) < model.automatic_["epochs"]


def test_the_share_on_a_boundary_is_the_real_one(real, model):
    fake = model.sample(5000, random_state=0)
    for on_it in (
        lambda t: t["high"] == t["low"],
        lambda t: t["high"] == 40,
        lambda t: t["low"] == 19,
    ):
        assert on_it(fake).mean() == pytest.approx(on_it(real).mean(), abs=0.025)


def test_a_missing_cell_keeps_its_link(model):
    fake = model.sample(2000, random_state=0)
    assert (fake["fee"].isna() == (fake["status"] == "open")).mean() > 0.99


def test_frequent_values_return_and_single_ones_do_not(real, model):
    fake = model.sample(20_000, random_state=0)
    assert fake["inches"].isin(real["inches"].round(2)).mean() > 0.99
    assert not fake["size"].isin(real["size"]).any()


def test_lattices_and_rhythms_survive_where_values_rarely_repeat(tmp_path):
    random = np.random.default_rng(0)
    days = pd.bdate_range("2010-01-01", periods=3000)
    pounds = random.normal(3000, 400, (2, 800)).round()
    real = pd.DataFrame(
        {
            "kilos": (pounds[0] * 0.45359237).round(2),
            "exact": pounds[1] * 0.45359237,
            "price": random.integers(5, 2000, 800) + 0.99,
            "day": random.choice(days, 800),
            "slot": random.choice(days, 800)
            + pd.to_timedelta(random.integers(32, 68, 800) * 900, "s"),
            "plain": random.integers(0, 9999, 800),
        }
    )
    Autoregressive(epochs=1, random_state=0).fit(real).save(tmp_path / "model.cdgm")
    fake = cdgmc.load(tmp_path / "model.cdgm").sample(2000, random_state=0)
    for name, places in (("kilos", 0.006), ("exact", 1e-6)):
        assert ((fake[name] / 0.45359237).round() * 0.45359237 - fake[name]).abs().max() < places
    assert ((fake["price"] * 100).round() % 100 == 99).all()
    assert (fake["day"].dt.day_of_week < 5).mean() > 0.99
    assert fake["slot"].dt.hour.between(8, 16).mean() > 0.95
    assert (fake["slot"].dt.minute % 15 == 0).all()
    assert fake["plain"].isin(real["plain"]).mean() < 0.15


def test_a_rare_condition_on_a_late_column_moves_the_earlier_ones(model):
    fake = model.sample(500, where="weight == 1.5", random_state=0)
    assert (fake["weight"] == 1.5).all()
    assert fake["size"].is_unique
    # For these two normal columns, size given weight 1.5 has mean 1.2 and deviation 0.45.
    assert fake["size"].mean() == pytest.approx(1.2, abs=0.15)
    assert fake["size"].std() == pytest.approx(0.45, abs=0.12)


def test_a_difference_stays_in_its_real_range():
    came, nights = np.random.default_rng(0).integers(0, [[900], [40]], (2, 300))
    stays = pd.DataFrame({"came": came, "left": came + nights, "nights": nights})
    fitted = Autoregressive(rules="nights == left - came", epochs=1, random_state=0).fit(stays)
    assert fitted.sample(500, random_state=0)["nights"].between(0, 39).all()


def test_a_condition_without_support_is_an_error(model):
    with pytest.raises(cdgmc.CdgmcError, match="too little support"):
        model.sample(5, where="weight >= 50")


def test_a_sum_with_a_missing_term_does_not_pile_on_its_range():
    random = np.random.default_rng(0)
    fee, base = random.integers(1, 9000, (2, 500))
    real = pd.DataFrame({"fee": np.where(base % 4, fee, np.nan), "base": base, "total": fee + base})
    fitted = Autoregressive(rules="total == fee + base", epochs=1, random_state=0).fit(real)
    assert fitted.sample(3000, random_state=0)["total"].value_counts().max() < 10


def test_a_distance_from_a_bound_ends_on_a_weekday():
    days = pd.bdate_range("2022-01-03", periods=420)
    came, stay = np.random.default_rng(0).integers(0, [[400], [10]], (2, 1000))
    real = pd.DataFrame({"came": days[came], "left": days[came + stay]})
    fitted = Autoregressive(rules="left >= came", epochs=1, random_state=0).fit(real)
    assert (fitted.sample(2000, random_state=0)["left"].dt.day_of_week < 5).mean() > 0.99


@pytest.mark.filterwarnings("ignore:left out")
def test_a_tight_rule_is_not_escaped_by_a_blank():
    random = np.random.default_rng(0)
    first, rest, second = random.integers(0, 900, (3, 1500)) * (random.random((3, 1500)) < 0.7)
    kind = np.where(random.random(1500) < 0.85, "none", "some")
    second = np.where(kind == "none", 0, second + 1)
    real = pd.DataFrame({"first": first, "rest": rest, "second": second}, dtype=float)
    real = real.assign(total=real.sum(axis=1), kind=kind)
    real.loc[:1, "second"] = real.loc[2:150, "rest"] = np.nan
    rules = 'total == first + rest + second\nif kind == "none" then second == 0\n'
    fitted = Autoregressive(
        rules=rules + "order kind, total, first, rest", epochs=3, random_state=0
    )
    fake = fitted.fit(real).sample(5000, random_state=0)
    assert (fake.isna().mean() - real.isna().mean()).abs().max() < 0.01
    assert (fake["kind"] == "none").mean() == pytest.approx(0.85, abs=0.02)


@pytest.mark.filterwarnings("ignore:left out")
@pytest.mark.parametrize("first", ["code", "city"])
def test_a_rule_for_each_code_piles_no_rows_on_one_label(first):
    random = np.random.default_rng(0)
    codes = np.sort(random.choice(np.arange(10_000, 99_000), 80, replace=False))
    picked = random.permutation(80)[np.minimum(random.zipf(1.3, 800), random.integers(1, 80, 800))]
    real = pd.DataFrame({"code": codes[picked], "city": [f"c{n}" for n in picked]})
    pairs = real.drop_duplicates().itertuples(index=False)
    rules = "".join(f'if code == {code} then city == "{city}"\n' for code, city in pairs)
    fitted = Autoregressive(rules=f"{rules}order {first}", epochs=10, random_state=0).fit(real)
    shares = fitted.sample(5000, random_state=0)["city"].value_counts(normalize=True)
    assert shares.sub(real["city"].value_counts(normalize=True), fill_value=0).max() < 0.05


def test_a_rare_condition_on_a_column_with_gaps(model):
    for where in ("fee == 2.02", "fee == 2.02 or fee == 7.77"):
        fake = model.sample(200, where=where, random_state=0)
        assert fake["fee"].isin([2.02, 7.77]).all()
        assert (fake["status"] == "closed").mean() > 0.9


@pytest.mark.filterwarnings("ignore:.*break a rule")
@pytest.mark.parametrize(("rule", "usual"), [("x > 0", 0.0), ("x >= 0", 1 / 3)])
def test_a_real_column_that_sits_on_one_value(rule, usual):
    random = np.random.default_rng(0)
    x = np.where(np.arange(200) < (200 if usual else 30), usual, random.uniform(1, 50, 200))
    real = pd.DataFrame({"x": x, "y": random.normal(size=200)})
    fake = (
        Autoregressive(rules=rule, epochs=1, random_state=0).fit(real).sample(500, random_state=0)
    )
    assert (fake["x"] > 0).all()
    assert (fake["x"] < 1).mean() == pytest.approx((x < 1).mean(), abs=0.06)


def test_times_that_end_in_a_zone_name(tmp_path):
    seen = pd.Timestamp("2023-01-01") + pd.to_timedelta(np.arange(100) * 99_991, "s")
    real = pd.DataFrame({"seen": seen.strftime("%Y-%m-%d %H:%M:%S UTC")})
    fake = Autoregressive(epochs=1).fit(real).sample(50)
    assert fake["seen"].str.fullmatch(r"2023-\d\d-\d\d \d\d:\d\d:\d\d UTC").all()


def test_ranges_hold_where_no_row_could_have_all_its_cells():
    random = np.random.default_rng(0)
    age, more = random.integers(0, 60, 1500), random.integers(0, 6, 1500)
    babies = np.where(age > 20, random.integers(0, 4, 1500), np.nan)
    real = pd.DataFrame({"age": age, "pregnancies": babies + more, "babies": babies})
    real["length"] = np.where(age <= 3, random.integers(45, 110, 1500), np.nan)
    rules = "if length > 0 then age <= 3\nbabies <= pregnancies\nif pregnancies >= 0 then age > 20"
    fake = (
        Autoregressive(rules=rules, epochs=2, random_state=0).fit(real).sample(9000, random_state=0)
    )
    assert (fake.min() >= real.min()).all()
    assert (fake.max() <= real.max()).all()
    assert (fake.isna().mean() - real.isna().mean()).abs().max() < 0.02

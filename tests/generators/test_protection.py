"""What only a few rows have is in no model's file and in none of its samples."""

import json
import re
import warnings

import numpy as np
import pandas as pd
import pytest
import safetensors
from hypothesis import given
from hypothesis import strategies as st

import cdgmc
from cdgmc.cli.main import main
from cdgmc.generators import TVAE, Autoregressive, Encoder
from cdgmc.generators.encoding.marginal import Marginal
from tests.generators.test_contract import PLAIN, quick

every_model = pytest.mark.parametrize("model", PLAIN.values(), ids=PLAIN)
pytestmark = pytest.mark.filterwarnings("ignore:(left out|an outcome|not learned|.*never holds)")


def staff(top=987_654.32, first_birth="1901-02-03"):
    random = np.random.default_rng(0)
    salary = random.lognormal(10.5, 0.4, 200).round(2)
    born = pd.to_datetime(random.integers(-7000, 11_000, 200), unit="D").to_numpy().copy()
    salary[0], born[1] = top, np.datetime64(first_birth)
    bonus = (salary * random.uniform(0, 0.2, 200)).round(2)
    return pd.DataFrame({"salary": salary, "bonus": bonus, "born": born})


def stored(model, tmp_path):
    model.save(tmp_path / "model.cdgm")
    with safetensors.safe_open(tmp_path / "model.cdgm", "pt") as file:
        return json.loads(json.loads(file.metadata()["cdgmc"])["content"])


@every_model
@pytest.mark.parametrize("rules", [None, "0 <= bonus <= salary\nborn <= 2010-01-01"])
def test_nothing_stored_about_the_columns_turns_on_an_extreme_value(model, rules, tmp_path):
    tables = staff(), staff(543_210.98, "1922-11-30")
    one, other = (quick(model, rules=rules).fit(table) for table in tables)
    assert stored(one, tmp_path)["encoder"] == stored(other, tmp_path)["encoder"]
    fake, real = one.sample(3000, random_state=0), tables[0]
    assert fake["salary"].max() <= real["salary"].nlargest(5).min()
    assert fake["born"].min() >= real["born"].nsmallest(5).max()


@given(st.integers(0, 2**32), st.booleans())
def test_no_edge_of_a_histogram_follows_one_value(seed, on_grid):
    random = np.random.default_rng(seed)
    values = random.lognormal(16, 1, random.integers(10, 400))
    values = values.round() if on_grid else values
    marginal = Marginal.learn(values, on_grid, 8, 5)
    nudged = Marginal.learn(values + 1, on_grid, 8, 5)
    assert (marginal.masses * len(values)).round().min() >= 5
    assert marginal.to_json() == nudged.to_json()


@every_model
@pytest.mark.parametrize("dtype", ["str", "category"])
def test_rare_labels_are_nowhere(model, dtype, tmp_path):
    real = staff().assign(
        job=["astronaut", *["clerk", "nurse"] * 99, "nurse"],
        note=["has gout"] * 3 + [None] * 197,
        kin=[f"Person {n // 3}" for n in range(45)] + [None] * 155,
        ward=[1, 2] * 99 + [2, 771_177],
    )
    if dtype == "category":
        real = real.astype(dict.fromkeys(["job", "note", "kin", "ward"], dtype))
    fitted = quick(model, rules='if note == "retired" then bonus == 0').fit(real)
    content = json.dumps(stored(fitted, tmp_path))
    assert not re.search("astronaut|gout|Person|771177", content)
    fake = cdgmc.load(tmp_path / "model.cdgm").sample(2000, random_state=0)
    assert fake[["note", "kin"]].isna().all(axis=None)
    for name, kept in (("job", {"clerk", "nurse"}), ("ward", {1, 2})):
        assert set(fake[name]) == kept
        assert dtype != "category" or set(fake[name].cat.categories) == kept


def test_a_column_of_rare_labels_is_fresh_or_blank_and_fit_says_so(tmp_path):
    names = [f"Person {n // 3}" for n in range(45)]
    real = staff()[:45].assign(name=names, kin=names, signed=names[::-1])
    with pytest.warns(cdgmc.CdgmcWarning) as caught:
        fitted = quick(Autoregressive, rules="kin == kin or signed != kin").fit(real)
    assert "'name': 15 of 15 labels, in 100% of rows; the column gets fresh" in str(
        caught[0].message
    )
    assert "'kin': 15 of 15 labels, in 100% of rows; the column is always blank" in str(
        caught[0].message
    )
    assert "Person" not in json.dumps(stored(fitted, tmp_path))
    fake = cdgmc.load(tmp_path / "model.cdgm").sample(50)
    assert fake["name"].is_unique
    assert fake[["kin", "signed"]].isna().all(axis=None)


def test_a_few_common_labels_do_not_take_the_rows_of_a_long_tail():
    real = staff().assign(town=["Leeds"] * 20 + [f"t{n // 3}" for n in range(180)])
    fake = quick(Autoregressive, column_types={"town": "category"}).fit(real).sample(2000)
    assert (fake["town"] == "Leeds").mean() == pytest.approx(0.1, abs=0.04)


def test_a_label_that_the_rules_name_is_known_but_not_learned():
    real = staff().assign(job=["pilot", *["clerk"] * 199])
    fitted = quick(TVAE, rules='category job: "pilot", "clerk"').fit(
        real.astype({"job": "category"})
    )
    fake = fitted.sample(2000, random_state=0)
    assert set(fake["job"]) == {"clerk"}
    assert list(fake["job"].cat.categories) == ["clerk", "pilot"]


@pytest.mark.parametrize("outcome", [("died", "alive"), (1, 0), (True, False)])
def test_fit_says_first_that_an_outcome_vanishes(outcome, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    warnings.simplefilter("default")  # pytest restores the filters
    towns = [f"town {n % 10}" for n in range(196)] + ["Rye", "Rye", "Ely", "Wick"]
    real = staff().assign(id=range(200), town=towns, end=[outcome[0]] * 3 + [outcome[1]] * 197)
    real.to_csv("real.csv", index=False)
    command = ["fit", "real.csv", "-o", "model.cdgm", "--epochs", "1", "--seed", "0"]
    assert main(command) == 0
    first, end, town, *_ = capsys.readouterr().err.splitlines()
    assert first.startswith("warning: an outcome vanishes from 'end', as fewer than 5 rows")
    assert re.match(r"  'end': 1 of 2 (labels|values), in 1.5% of rows", end)
    assert town.startswith("  'town': 3 of 13 labels, in 2% of rows")
    assert main([*command, "--min-count", "3"]) == 0
    assert "'end'" not in capsys.readouterr().err
    assert set(cdgmc.load("model.cdgm").sample(2000, random_state=0)["end"]) == set(outcome)


def test_a_higher_threshold_draws_the_range_further_in():
    fake = quick(TVAE, min_count=30).fit(staff()).sample(2000)
    assert fake["salary"].max() <= staff()["salary"].nlargest(30).min()
    with pytest.raises(cdgmc.DataError, match=r"has 20 rows.*--min-count"):
        quick(TVAE, min_count=30).fit(staff()[:20])


def test_an_encoder_for_another_model_is_protected_too():
    encoder = Encoder.fit(staff().assign(job=["astronaut"] + ["clerk"] * 199))[0]
    assert not re.search("astronaut|987654", json.dumps(encoder.to_json()))


def test_fresh_keys_do_not_tell_the_last_real_one():
    fits = (quick(TVAE).fit(staff().assign(id=range(n, n + 200))) for n in (4100, 4500))
    first, second = (fitted.sample(50, random_state=0)["id"] for fitted in fits)
    assert first.equals(second) and first.between(5000, 9999).all()


@every_model
@pytest.mark.parametrize("size", [1e-300, 1e299])
def test_tiny_and_huge_numbers(model, size):
    real = pd.DataFrame({"x": np.random.default_rng(0).uniform(-1, 1, 200) * size})
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        fake = quick(model).fit(real).sample(200, random_state=0)
    assert fake["x"].between(-size, size).all()
    assert fake["x"].nunique() > 50
    with pytest.raises(cdgmc.DataError, match="'x' has a number beyond"):
        quick(model).fit(real / size * 1e308)


def test_the_training_table_is_not_overwritten_by_a_saved_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    staff().to_csv(table := tmp_path / "train.csv", index=False)
    content, before = stored(quick(TVAE).fit(table), tmp_path), table.read_bytes()
    assert str(tmp_path) not in json.dumps(content)
    command = ["sample", "model.cdgm", "-n", "5", "-o", "train.csv"]
    assert main(command) == 2
    assert "--force" in capsys.readouterr().err
    assert table.read_bytes() == before
    assert main([*command, "--force"]) == 0
    assert len(pd.read_csv(table)) == 5


@pytest.mark.parametrize("model", [Autoregressive, TVAE])
def test_a_missing_code_needs_no_rule_and_hides_no_extreme(model):
    real = staff().drop(columns="bonus")
    real.loc[100:119, "salary"] = 9_999_999
    fake = quick(model, rules="missing 9999999 in Salary").fit(real).sample(3000, random_state=0)
    is_coded = fake["salary"] == 9_999_999
    assert is_coded.mean() == pytest.approx(0.1, abs=0.05)
    assert fake["salary"][~is_coded].max() <= real["salary"].nlargest(25).min()


def test_a_mixture_does_not_follow_one_of_few_values(tmp_path):
    def codes(middle):
        real = staff().assign(dose=[101.37, 150.55, middle, 240.12, 333.33] + [None] * 195)
        return stored(quick(TVAE).fit(real), tmp_path)["encoder"]["codes"]

    assert codes(191.19) == codes(190.01)


def test_the_first_rows_offset_is_not_kept():
    seen = [f"2020-03-{1 + n % 28:02}T{n % 24:02}:{n % 59:02}:00+01:00" for n in range(199)]
    real = staff().assign(seen=["2020-03-02T10:00:00+05:45", *seen])
    assert quick(TVAE).fit(real).sample(50)["seen"].str.endswith("+01:00").all()


@pytest.mark.parametrize("offsets", [["+05:45"], [f"+0{hour}:45" for hour in range(6)]])
def test_a_rare_offset_is_not_stored(offsets):
    seen = [f"2020-03-1{day}T10:00:00{offset}" for day, offset in enumerate(offsets)]
    encoder = quick(TVAE).fit(staff().assign(seen=pd.Series(seen))).encoder_
    field = encoder.fields[encoder.columns.index("seen")]
    assert field.template[0].as_py() == "2000-01-02T03:04:05+00:00"
    assert field.to_json()["column"]["zone"] == "UTC"
    assert ":45" not in json.dumps(encoder.to_json())

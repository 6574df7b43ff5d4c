"""What every generator must do."""

import hashlib
import pickle
import random
import subprocess
import sys
from contextlib import nullcontext
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from pandas.testing import assert_frame_equal
from sklearn.base import clone

import cdgmc
from cdgmc.generators import MODELS, TVAE, Autoregressive
from tests.generators.tables import RULES, accounts, exact

# A private fit needs more rows and takes no seed, so test_privacy.py has its contract.
PLAIN = {name: model for name, model in MODELS.items() if not model().is_private}
pytestmark = pytest.mark.parametrize("model", PLAIN.values(), ids=PLAIN)


def quick(model, **settings):
    return model(**{"epochs": 1, "batch_size": 100, "random_state": 0} | settings)


@pytest.mark.parametrize("constrain", ["train", "sample"])
def test_exactly_the_rows_asked_and_all_valid(model, constrain):
    real = accounts(400)
    fake = quick(model, rules=RULES, constrain=constrain).fit(real).sample(500, random_state=0)
    assert fake.dtypes.equals(real.dtypes)
    assert list(fake.index) == list(range(500))
    a, b, c, t, balance = (exact(fake[name]) for name in ("a", "b", "c", "t", "balance"))
    assert (t == a + b + c).all()
    assert (a <= b).all()
    assert (t % Fraction(1, 100) == 0).all()
    assert (balance[fake["status"] == "closed"] == 0).all()
    assert not (fake["end"] < fake["start"]).any()


def test_without_rules_rows_may_break_them(model):
    fake = quick(model, rules=RULES, constrain="off").fit(accounts(400)).sample(200, random_state=0)
    assert cdgmc.compile(RULES).check(fake).violating_rows > 100


def test_conditions_and_further_rules(model):
    real = accounts(400)
    real[["a", "b", "c", "t"]] = (real[["a", "b", "c", "t"]] * 4).round(2)
    fitted = quick(model, rules=RULES).fit(real)
    for name in "ab":
        with nullcontext() if model is Autoregressive else pytest.warns(match="moved"):
            fake = fitted.sample(50, where=f"{name} == 100", random_state=0)
        assert fake[name].tolist() == [100] * 50
        assert (fake["a"] <= fake["b"]).all()
    with pytest.raises(cdgmc.RuleError, match="a <= b"):
        fitted.sample(5, where="a == 100 and b == 90")
    dated = fitted.sample(300, where='end >= 2000-01-01 and status == "open"', rules="c <= 3")
    assert len(dated) == dated["end"].count() == (dated["status"] == "open").sum() == 300
    assert dated["c"].max() <= 3


def test_it_learns_a_dependence_and_the_shares(model):
    generator = np.random.default_rng(0)
    x, closed = generator.normal(size=1000), generator.random(1000) < 0.3
    real = pd.DataFrame({"x": x, "y": x + generator.normal(0, 0.3, 1000)})
    real["lo"] = np.where(generator.random(1000) < 0.5, np.nan, generator.integers(0, 50, 1000))
    real["hi"] = np.where(generator.random(1000) < 0.5, np.nan, generator.integers(50, 99, 1000))
    real["balance"] = np.where(closed, 0, generator.integers(1, 500, 1000))
    real["rare"] = (generator.random(1000) < 0.05).astype(int)
    real["status"] = np.where(closed, "closed", "open")
    rules = 'lo <= hi\nif status == "closed" then balance == 0'
    settings = {"epochs": 120, "learning_rate": 1e-3, "hidden": (64, 64), "channels": 8, "pack": 2}
    settings |= {"latent": 16} if model is TVAE else {}
    known = {name: value for name, value in settings.items() if name in model().get_params()}
    fake = quick(model, rules=rules, **known).fit(real).sample(2000, random_state=0)
    assert fake["x"].corr(fake["y"]) > 0.5
    assert 0.2 < (fake["status"] == "closed").mean() < 0.4
    patterns = fake[["lo", "hi"]].isna().value_counts(normalize=True)
    assert len(patterns) == 4
    assert patterns.between(0.13, 0.37).all()
    assert set(fake["rare"]) == {0, 1}


@pytest.mark.filterwarnings("ignore:left out")
@pytest.mark.parametrize("rows", [7, 501])
def test_awkward_tables(model, rows):
    real = accounts(rows).assign(nothing=np.nan, same=3, word="x")
    fake = quick(model, rules=RULES, batch_size=500).fit(real).sample(20)
    assert fake["nothing"].isna().all()
    assert fake[["same", "word"]].drop_duplicates().to_numpy().tolist() == [[3, "x"]]
    for names in (["t"], ["status"]):
        assert quick(model, min_count=3).fit(real[names]).sample(3).shape == (3, 1)


def test_seeds_decide_everything_and_global_generators_are_untouched(model):
    def global_state():
        return pickle.dumps(
            (random.getstate(), np.random.get_state(), torch.get_rng_state().tolist())
        )

    before = global_state()
    first = quick(model, rules=RULES, epochs=5)
    fits = [
        each.fit(accounts(200))
        for each in (first, clone(first), clone(first).set_params(random_state=1))
    ]
    same, again, other = (each.sample(50, random_state=5) for each in fits)
    assert_frame_equal(same, again, check_exact=True)
    assert not same.equals(other)
    assert not same.equals(first.sample(50, random_state=6))
    assert global_state() == before


def test_a_new_process_fits_and_loads_the_same(model, tmp_path):
    fitted = quick(model, rules=cdgmc.compile(RULES)).fit(accounts(200))
    fitted.save(tmp_path / "model.cdgm")
    assert safetensors.torch.load_file(tmp_path / "model.cdgm")  # a format that cannot hold code
    code = f"""
import hashlib, cdgmc, torch
from cdgmc.generators import {model.__name__} as Model
from tests.generators.tables import RULES, accounts
torch.set_num_threads(1)
again = Model(rules=RULES, epochs=1, batch_size=100, random_state=0).fit(accounts(200))
for each in again, cdgmc.load({str(tmp_path / "model.cdgm")!r}):
    print(hashlib.sha256(each.sample(50, random_state=1).to_csv().encode()).hexdigest())
"""
    expected = hashlib.sha256(fitted.sample(50, random_state=1).to_csv().encode()).hexdigest()
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True).split() == [expected] * 2
    )


def test_an_interrupted_fit_resumes_to_the_same_model(model, tmp_path):
    def interrupt(epoch):
        assert len(epoch.model.sample(3)) == 3
        raise KeyboardInterrupt

    real, checkpoint, seen = accounts(200), tmp_path / "checkpoint", []
    with pytest.raises(KeyboardInterrupt):
        quick(model, rules=RULES, epochs=3).fit(real, checkpoint=checkpoint, callback=interrupt)
    resumed = quick(model, rules=RULES, epochs=3)
    resumed.fit(real, checkpoint=checkpoint, callback=lambda epoch: seen.append(epoch.number))
    whole = quick(model, rules=RULES, epochs=3).fit(real)
    assert seen == [2, 3]
    assert_frame_equal(
        *(each.sample(50, random_state=0) for each in (resumed, whole)), check_exact=True
    )
    with pytest.raises(cdgmc.CdgmcError, match="other data"):
        resumed.fit(real[:100], checkpoint=checkpoint)


@pytest.mark.parametrize("constrain", ["train", "off"])
def test_a_diverged_fit_is_an_error(model, constrain):
    diverging = quick(model, rules=RULES, constrain=constrain, epochs=5, learning_rate=1e30)
    with pytest.raises(cdgmc.CdgmcError, match="diverged"):
        diverging.fit(accounts(400))
    with pytest.raises(cdgmc.CdgmcError, match="not fitted"):
        diverging.sample(1)


def test_the_layer_changes_what_is_learned(model):
    trained, plain = (
        quick(model, rules=RULES, constrain=mode).fit(accounts(200)).sample(20, random_state=0)
        for mode in ("train", "sample")
    )
    assert not trained.equals(plain)

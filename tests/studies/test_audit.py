import json
from dataclasses import dataclass

import numpy as np
import pytest

from cdgmc.cli.main import main
from cdgmc.eval.membership import attack
from cdgmc.generators import TVAE, Epoch
from cdgmc.studies import audit
from tests.eval.tables import patients, shuffled


@dataclass(kw_only=True, eq=False, repr=False)
class Copier(TVAE):
    """Returns its training rows, and in the third epoch their shuffled columns."""

    privacy_ = None

    def fit(self, data, callback, **options):
        for number in range(1, self.epochs + 1):
            self.rows_ = shuffled(data) if number == 3 else data
            callback(Epoch(number, {}, self))

    def sample(self, n, random_state):
        return self.rows_.sample(n, replace=True, random_state=random_state)


class Ignorer(Copier):
    def sample(self, n, random_state):
        return patients(n, 100 + random_state)


def test_a_copier_is_caught_and_its_collapse_flagged(tmp_path):
    found = audit(
        patients(600, 0), tmp_path, Copier(epochs=3), every=2, target="died", repeats=1, jobs=1
    )
    copying, collapsed = found["epochs"]
    for name in ("outliers", "random"):
        assert copying[name]["auc"] == copying[name]["tpr"] == 1
        assert 0.5 < copying[name]["auc_interval"][0] < 0.9
    assert (copying["collapsed"], collapsed["collapsed"]) == (False, True)
    assert found["recommended_epoch"] == 2
    assert copying["xgboost"]["mean"] == pytest.approx(found["baseline"]["xgboost"], abs=0.05)
    assert "collapsed" in (tmp_path / "report.html").read_text()


def test_a_generator_that_ignores_its_data_is_not_caught(tmp_path):
    found = audit(patients(400, 0), tmp_path, Ignorer(epochs=1), shadows=96, repeats=1, jobs=1)
    for name in ("outliers", "random"):
        assert found["epochs"][0][name]["auc"] == pytest.approx(0.5, abs=0.13)


def test_the_interval_covers_guessing_as_often_as_it_claims():
    random, fits = np.random.default_rng(0), np.arange(16)
    runs = [
        attack(random.normal(size=(16, 50, 3)), fits % 2 > 0, fits // 2 % 2) for _ in range(300)
    ]
    assert np.mean([run["auc"] for run in runs]) == pytest.approx(0.5, abs=0.04)
    assert np.mean([run["auc_interval"][0] > 0.5 for run in runs]) < 0.05


def test_the_command_states_epsilon(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    patients(1500, 0)[["low", "ward"]].to_csv("data.csv", index=False)
    options = "--epsilon 8 --epochs 1 --batch-size 600 --shadows 8 --repeats 1 --jobs 1"
    assert main(["audit", "data.csv", "-o", "out", *options.split()]) == 0
    assert 7.9 < json.loads((tmp_path / "out/audit.json").read_text())["privacy"]["epsilon"] <= 8
    assert "ε = <b>8</b>" in (tmp_path / "out/report.html").read_text()

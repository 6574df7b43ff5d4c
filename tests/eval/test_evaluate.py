import base64
import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import jensenshannon
from scipy.stats import wasserstein_distance

import cdgmc
from cdgmc.cli.main import main
from cdgmc.eval.copying import ClosestRecord
from cdgmc.eval.fidelity import associations
from cdgmc.eval.learners import class_scores
from tests.eval.tables import RULES, patients, shuffled

REAL, HOLDOUT, FRESH = (patients(1200, seed) for seed in range(3))


def evaluate(fake, **options):
    return cdgmc.evaluate(REAL, fake, **{"holdout": HOLDOUT, "rules": RULES} | options)


def flagged(evaluation):
    return {each["topic"] for each in evaluation["verdict"]["findings"] if each["level"] == "bad"}


@pytest.fixture(scope="module")
def fresh():
    return evaluate(FRESH, target="died")


@pytest.fixture(scope="module")
def broken():
    return evaluate(shuffled(REAL), target="died")


def test_fresh_real_rows_pass(fresh):
    assert fresh["detection"]["xgboost_auc"] == pytest.approx(0.5, abs=0.04)
    assert fresh["privacy"]["closer_to_training_share"] == pytest.approx(0.5, abs=0.04)
    assert fresh["privacy"]["exact_copy_share"] == 0
    assert fresh["fidelity"]["pmse"] < 0.02
    assert fresh["verdict"]["summary"].startswith("No problem")
    fake, real = (fresh["utility"][each]["families"] for each in ("synthetic", "real"))
    assert len(fake) == 7
    assert all(0.85 < scores["auc"] < 1 for each in (fake, real) for scores in each.values())


def test_shuffled_columns_are_flagged_though_a_linear_detector_passes_them(fresh, broken):
    assert flagged(broken) == {"rules", "detection", "utility"}
    assert broken["detection"]["xgboost_auc"] > 0.9
    assert broken["detection"]["families"]["linear"]["auc"] < 0.6
    assert broken["fidelity"]["pmse"] > 5 * fresh["fidelity"]["pmse"]
    assert set(broken["fidelity"]["worst_pairs"][0]["columns"]) == {"low", "high"}
    assert broken["rules"]["cvr"] == (shuffled(REAL).eval("high < low")).mean()
    assert (broken["rules"]["cvc"], broken["rules"]["real"]["cvr"]) == (0.5, 0)


def test_a_copy_is_flagged_also_with_a_little_noise_and_without_a_holdout():
    copy = evaluate(REAL.sample(frac=1, random_state=0))
    assert copy["privacy"]["exact_copy_share"] == copy["privacy"]["closer_to_training_share"] == 1
    blurred = evaluate(REAL.assign(low=REAL["low"] - 0.001), holdout=None)
    assert blurred["privacy"]["exact_copy_share"] == 0
    assert blurred["privacy"]["closer_to_training_share"] is None
    assert "Without a holdout" in repr(blurred)
    assert flagged(copy) == flagged(blurred) == {"copying"}


def test_distances_agree_with_scipy(fresh):
    columns = fresh["fidelity"]["columns"]
    distance = wasserstein_distance(REAL["low"], FRESH["low"]) / np.ptp(REAL["low"])
    assert columns["low"]["wasserstein"] == pytest.approx(distance)
    shares = (each["ward"].value_counts().sort_index() for each in (REAL, FRESH))
    assert columns["ward"]["jensen_shannon"] == pytest.approx(jensenshannon(*shares, base=2))


def test_associations_of_flags_are_all_pearsons_r():
    rows = np.c_[REAL["low"], REAL["died"], REAL["ward"] == "east"].astype(float)
    assert associations(rows, [0, 2, 2], 0) == pytest.approx(np.corrcoef(rows.T))


def test_the_boundary_band_is_the_papers(fresh):
    width = 0.05 * np.hypot(np.ptp(REAL["low"]), np.ptp(REAL["high"]))
    share = fresh["rules"]["rules"][0]["boundary"]["real"]["5%"]
    assert share == (REAL["high"] - REAL["low"] <= width).mean()


def test_weighted_f1_favours_the_rare_class():
    # F1 is 6/7 for class 0, with a share of 0.8, and 2/3 for class 1.
    scores = class_scores(np.array([0, 0, 0, 0, 1]), np.eye(2)[[0, 0, 0, 1, 1]], binary=True)
    assert scores["weighted_f1"] == pytest.approx(0.2 * 6 / 7 + 0.8 * 2 / 3)
    assert scores["f1"] == pytest.approx(2 / 3)


def test_a_lower_weight_puts_more_rows_at_risk():
    real, fake = np.array([[0.0], [1], [10]]), np.array([[-0.5], [-1.1], [18], [30]])
    shares = [ClosestRecord(real, np.asarray, weight, 0).share(fake) for weight in (1, 0.8)]
    assert shares == [0.5, 0.75]


def test_one_class_unseen_labels_and_gaps():
    odd = FRESH[:200].assign(died=0, ward=["north", None] * 100, low=np.nan)
    evaluation = evaluate(odd, target="died")
    assert evaluation["utility"]["one_class"]
    assert evaluation["utility"]["synthetic"]["mean"]["auc"] == 0.5
    assert "utility" in flagged(evaluation)
    json.dumps(evaluation.to_dict(), allow_nan=False)
    constant = cdgmc.evaluate(REAL[:50].assign(died=0), FRESH[:5], target="died")
    assert constant["utility"] is constant["detection"] is None


@pytest.mark.parametrize(("target", "task"), [("high", "regression"), ("grade", "multiclass")])
def test_other_targets_by_the_full_protocol(target, task):
    real, fake = (t[:150].assign(grade=(t["low"] // 3).clip(3, 5)) for t in (REAL, FRESH))
    before = pickle.dumps((np.random.get_state(), torch.get_rng_state().tolist()))
    utility = cdgmc.evaluate(real, fake, target=target, protocol="full")["utility"]
    assert (utility["task"], len(utility["real"]["families"])) == (task, 5)
    assert (
        utility["synthetic"]["mean"]["auc" if task == "multiclass" else "explained_variance"] > 0.6
    )
    assert pickle.dumps((np.random.get_state(), torch.get_rng_state().tolist())) == before


def test_the_page_holds_no_markup_identifier_or_rare_value_of_the_users(tmp_path):
    hostile, label = "<script>alert(1)</script>$x^$", "<b>&</b>"
    real = REAL[:300].assign(email=[f"person{n}@example.org" for n in range(300)])
    real = real.assign(**{hostile: ["lonely-label", *[label] * 299]})
    real.loc[0, ["low", "high"]] = 987_654.0
    evaluation = cdgmc.evaluate(real, real, rules=RULES)
    evaluation.to_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    pictures = b"".join(map(base64.b64decode, re.findall(r'base64,([^"]+)"', page))).decode()
    assert evaluation["privacy"]["reused_identifiers"] == {"email": 1}
    assert "&lt;script&gt;" in page
    assert "&lt;b&gt;&amp;" in pictures
    assert not re.search(r'(src|href)="(?!data:)', page)
    for secret in ("<script>", label, "person1", "lonely-label", "987654", "987,654"):
        assert secret not in page + pictures


def test_the_command_reads_any_format_and_column_order(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    REAL[:200].to_csv("real.csv", sep=";", decimal=",", index=False)
    REAL[:200].iloc[:, ::-1].astype({"low": "float32", "died": bool}).to_parquet("fake.parquet")
    assert main(["evaluate", "real.csv", "fake.parquet", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert {"rules", "fidelity", "detection", "utility", "privacy"} <= found.keys()
    assert found["privacy"]["exact_copy_share"] == 1
    assert main(["evaluate", "real.csv", "fake.parquet", "-o", "real.csv"]) == 2


@pytest.mark.parametrize(
    ("fake", "options", "message"),
    [
        (FRESH.drop(columns="low"), {}, "synthetic table: the table has no column 'low'"),
        (FRESH.assign(low="x"), {}, "synthetic table: row 1, column 'low'"),
        (FRESH[:0], {}, "two rows"),
        (FRESH, {"target": "dead"}, "did you mean 'died'"),
        (FRESH, {"target": "ward", "task": "regression"}, "classification"),
        (pd.Series([1]), {}, "DataFrame"),
    ],
)
def test_bad_input(fake, options, message):
    with pytest.raises(cdgmc.CdgmcError, match=message):
        evaluate(fake, **options)


@pytest.mark.parametrize("columns", [["low"], ["came"], list(REAL)])
def test_small_or_narrow_fresh_tables_pass(columns):
    verdict = cdgmc.evaluate(REAL[columns][:100], FRESH[columns][:100])["verdict"]
    assert verdict["summary"].startswith("No problem")


def test_copies_do_not_hide_behind_the_holdout_a_spelling_or_fresh_rows():
    real = REAL[:400].assign(code=["007", "010"] * 200)
    respelled = real.assign(code=real["code"].astype(float), ward=real["ward"].str.upper())
    found = cdgmc.evaluate(real, respelled, holdout=real[:100])
    assert "100.0% of synthetic rows are exact copies" in repr(found)
    assert "holdout is not fresh" in repr(found)
    half = pd.concat([REAL[:200].assign(high=REAL["high"] + 0.01), FRESH[:200]])
    assert flagged(cdgmc.evaluate(REAL[:400], half)) == {"copying"}

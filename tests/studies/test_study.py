import pandas as pd
import pytest
from distributed import LocalCluster

import cdgmc
from cdgmc.cli.main import main
from cdgmc.studies import run_study, study
from tests.eval.tables import RULES, patients

STUDY = """
models = ["tvae"]
modes = ["off", "sample"]
seeds = [0, 1]

[settings]
epochs = 1
tvae.learning_rate = [0.001, 1e30]

[tables."=ward|a"]
data = "data.csv"
rules = "rules.cdg"
"""


@pytest.fixture
def design(tmp_path):
    patients(100, 0).to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "rules.cdg").write_text(RULES)
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


def test_it_resumes_records_failures_and_writes_summaries(design, tmp_path, monkeypatch):
    started, run = [], study._run

    def interrupted_once(fit, *rest):
        started.append((fit.seed, fit.settings["learning_rate"]))
        if len(started) == 3:
            raise KeyboardInterrupt
        return run(fit, *rest)

    monkeypatch.setattr(study, "_run", interrupted_once)
    command = ["study", str(design), "-o", str(tmp_path / "out"), "--jobs", "1"]
    assert (main(command), main(command)) == (130, 0)
    assert started[3:] == [(0, 1e30), (1, 0.001), (1, 1e30)]
    results = pd.read_csv(tmp_path / "out/results.csv")
    assert results["error"].str.contains("diverged", na=False).sum() == 4
    rates = results.groupby("mode")["cvr"].mean()
    assert rates["off"] > rates["sample"] == 0
    assert set(results["table"]) == {"'=ward|a"}
    summary = (tmp_path / "out/results.md").read_text()
    assert "| tvae sample, learning\\_rate=0.001 | 0.000 ± 0.000 |" in summary
    assert "=ward\\|a" in summary
    assert b"<svg" in (tmp_path / "out/cvr.svg").read_bytes()

    patients(100, 1).to_csv(tmp_path / "data.csv", index=False)
    design.write_text(STUDY.replace("[0, 1]", "[0]").replace(", 1e30", ""))
    main(command)
    assert started[6:] == [(0, 0.001)]


def test_a_dask_cluster_gives_the_local_result(design, tmp_path):
    design.write_text(STUDY.replace("[0, 1]", "[0]").replace(", 1e30", "").replace('"off", ', ""))
    with LocalCluster(
        n_workers=1, threads_per_worker=2, processes=False, dashboard_address=None
    ) as c:
        remote = run_study(design, tmp_path / "dask", scheduler=c.scheduler_address)
        assert any(worker.state.executed_count for worker in c.workers.values())
    local = run_study(design, tmp_path / "local", jobs=1)
    assert remote["wasserstein"].tolist() == local["wasserstein"].tolist()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds", "seed", "did you mean 'seeds'"),
        ("[0, 1]", "5", "must be written like"),
        ('"tvae"', '"vae"', "models are among"),
        ("epochs = 1", "epoch = 1", "did you mean 'epochs'"),
        ("epochs = 1", "epochs = 0", "at least 1"),
        ("data.csv", "none.csv", "no such file"),
        ("epochs = 1", "epochs 1", "not TOML"),
    ],
)
def test_mistakes_stop_it_before_any_fit(design, tmp_path, old, new, message):
    design.write_text(STUDY.replace(old, new, 1))
    with pytest.raises(cdgmc.CdgmcError, match=message):
        run_study(design, tmp_path / "out")
    assert not (tmp_path / "out").exists()

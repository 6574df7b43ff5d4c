import json
import math
import random
from decimal import Decimal

import dp_accounting
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import safetensors
import scipy.stats
import torch

import cdgmc
from cdgmc.cli.main import main
from cdgmc.generators import CTGAN, DPCTGAN, Autoregressive
from cdgmc.generators.models import dpctgan
from cdgmc.generators.private import budget, counting, secret
from cdgmc.generators.private.descent import PrivateDescent
from tests.generators.tables import RULES, accounts

both = pytest.mark.parametrize("model", [Autoregressive, DPCTGAN])


def people(rows=3000):
    random = np.random.default_rng(0)
    age = random.integers(18, 90, rows)
    return pd.DataFrame(
        {
            "age": age,
            "income": (random.uniform(2e4, 6e4, rows) + 300 * age).round(2),
            "job": np.where(age > 64, "retired", random.choice(["clerk", "nurse"], rows)),
        }
    )


def quick(model, **settings):
    return model(**{"epsilon": 8, "epochs": 1, "batch_size": 500, "modes": 2} | settings)


@both
@pytest.mark.filterwarnings("ignore:Full backward hook")
def test_clipped_gradients_match_a_loop_over_rows(model, monkeypatch):
    clipped_sum, shares = PrivateDescent.clipped_sum, []

    def compared(self, parts):
        parts = list(parts)
        expected = list(map(torch.zeros_like, self._parameters))
        for loss in torch.cat([losses() for losses in parts]):
            own = torch.autograd.grad(loss, self._parameters, retain_graph=True)
            shares.append(min(1, self._clip / torch.cat([g.flatten() for g in own]).norm().item()))
            expected = [total + shares[-1] * g for total, g in zip(expected, own, strict=True)]
        found = clipped_sum(self, parts)
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)
        if len(shares) > 250:
            raise KeyboardInterrupt
        return found

    monkeypatch.setattr(PrivateDescent, "clipped_sum", compared)
    settings = {"batch_size": 40, "hidden": (8, 8), "max_grad_norm": 0.1, "learning_rate": 0.05}
    with pytest.raises(KeyboardInterrupt):
        quick(model, rules=RULES, epsilon=30, **settings).fit(accounts(2000))
    assert min(shares) < 0.5


def test_the_noise_has_its_stated_size_and_an_empty_batch_gets_it_too(monkeypatch):
    seen = []
    monkeypatch.setattr(PrivateDescent, "batch", lambda self: self._real.take(slice(0)))
    monkeypatch.setattr(
        torch.optim.AdamW,
        "step",
        lambda self: seen.extend(p.grad.flatten() for p in self.param_groups[0]["params"]),
    )
    spent = quick(Autoregressive, max_grad_norm=2.0, batch_size=1400).fit(people()).privacy_
    expected = 2 * spent["noise_multiplier"] / (spent["sample_rate"] * 3000)
    assert torch.cat(seen).std().item() == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(
    ("model", "settings"),
    [(Autoregressive, {"epsilon": 2}), (DPCTGAN, {"epsilon": None, "noise_multiplier": 1.5})],
)
def test_epsilon_matches_an_independent_account_of_what_ran(model, settings, monkeypatch):
    events, descend = [], PrivateDescent.descend

    def record(owner, name, event):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a: events.append(event(*a)) or original(*a))

    def training(descent, _):
        gaussian = dp_accounting.GaussianDpEvent(descent._budget.noise)
        return dp_accounting.PoissonSampledDpEvent(descent._budget.rate, gaussian)

    record(counting.Counter, "cells", lambda own, *_: dp_accounting.GaussianDpEvent(own.deviation))
    record(PrivateDescent, descend.__name__, training)
    spent = quick(model, epochs=2, **settings).fit(people()).privacy_
    accountant = dp_accounting.rdp.RdpAccountant().compose(dp_accounting.ComposedDpEvent(events))
    expected = spent["parts"]["rows"] + accountant.get_epsilon(spent["delta"] / 2)
    assert spent["epsilon"] == pytest.approx(expected, rel=0.01)
    assert spent["epsilon"] <= (settings["epsilon"] or np.inf)
    assert spent["delta"] < 0.1 / 3000


@both
@pytest.mark.parametrize("source", ["frame", "file"])
def test_one_persons_values_and_the_seed_are_nowhere(model, source, tmp_path):
    real = people()
    real.loc[0, ["income", "job"]] = 987_654_321.123456, "astronaut"
    real = real.astype({"job": "category"})
    if source == "file":
        real.astype(object).mask(real == 20, "twenty").to_csv(
            real := tmp_path / "in.csv", index=False
        )
    fitted = quick(model, rules="0 <= age <= 120", random_state=55_512_345).fit(real)
    fitted.save(tmp_path / "model.cdgm")
    with safetensors.safe_open(tmp_path / "model.cdgm", "pt") as file:
        content = json.loads(file.metadata()["cdgmc"])["content"]
    for value in ("astronaut", "987654321", "twenty", "55512345"):
        assert value not in content
    assert all(set(losses) <= {"generator"} for losses in json.loads(content)["history"])
    loaded = cdgmc.load(tmp_path / "model.cdgm")
    fake = loaded.sample(5000)
    assert loaded.privacy_ == fitted.privacy_
    assert set(fake["job"]) == {"retired", "clerk", "nurse"}
    assert fake["income"].max() < 1e6
    assert (fake["income"] == fake["income"].round(2)).all()


def test_declarations_cost_nothing():
    rules = '0 <= age <= 120\n0 <= income <= 1e5\ndecimal(2) income\ncategory job: "a", "clerk"'
    declared, bare = (quick(Autoregressive, rules=r).fit(people()).privacy_ for r in (rules, None))
    assert bare["parts"].keys() - declared["parts"].keys() == {"types", "ranges"}


@both
def test_rules_hold_and_broken_rows_pass_in_silence(model):
    real = accounts(3000)
    real.loc[:1000, "t"] += 1
    fake = quick(model, rules=RULES).fit(real).sample(300)
    assert fake.dtypes.equals(real.dtypes)
    assert cdgmc.compile(RULES).check(fake).violating_rows == 0


def test_it_learns_with_no_declarations_from_a_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    real = people(4000).assign(
        paid=lambda t: t["age"] > 30, fee=lambda t: t["age"].where(t["paid"])
    )
    real["seen"] = pd.Timestamp("2021-03-01") + pd.to_timedelta(real["age"], "D")
    real["email"] = [f"person{n}@example.org" for n in range(4000)]
    real.to_csv("data.csv", index=False)
    with pytest.warns(cdgmc.CdgmcWarning, match="'email'"):
        fitted = Autoregressive(epsilon=5, epochs=5).fit("data.csv")
    fitted.save("model.cdgm")
    assert main(["sample", "model.cdgm", "-n", "2000", "-o", "fake.csv"]) == 0
    assert "epsilon 5," in capsys.readouterr().out
    fake = pd.read_csv("fake.csv")
    assert fake["age"][fake["job"] == "retired"].mean() > 68
    assert fake["age"][fake["fee"].isna()].median() < 35
    assert fake["seen"].str.fullmatch(r"2021-0[2-6]-\d\d").mean() > 0.95
    assert fake["paid"].dtype == bool


@both
def test_a_seed_does_not_replay_the_noise(model, monkeypatch):
    """Nothing but DP-SGD's own draws is left to tell two fits apart."""
    batches, noises, conditions, make_generator = [], [], [], np.random.default_rng
    batch, descend = PrivateDescent.batch, PrivateDescent.descend

    def numbered_batch(self):
        real, numbers = self._real, torch.arange(len(self._real.hot))
        self._real = real._replace(hot=numbers)
        batches.append(batch(self).hot.tolist())
        self._real = real
        return real.take(slice(100))

    def only_noise(self, parts):
        self._optimizer.step = lambda: noises.append(
            self._parameters[0].grad.flatten()[:4].tolist()
        )
        descend(self, [])

    def record_conditions(self, real):
        conditions.append(with_condition(self, torch.ones_like(real)).flatten().tolist())
        return with_condition(self, real)

    monkeypatch.setattr(budget, "noisy_totals", lambda exact, _: exact)
    monkeypatch.setattr(counting.Counter, "_noisy", lambda _, exact: exact.astype(float))
    monkeypatch.setattr(np.random, "default_rng", lambda seed=0: make_generator(seed))
    monkeypatch.setattr(PrivateDescent, "batch", numbered_batch)
    monkeypatch.setattr(PrivateDescent, "descend", only_noise)
    with_condition = dpctgan._Network._with_condition
    monkeypatch.setattr(dpctgan._Network, "_with_condition", record_conditions)
    for _ in range(2):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(0)
        quick(model, random_state=0, batch_size=100).fit(people(2000)[["job"]])
    assert len(batches) == len(noises) == 40
    for draws in (batches, noises, conditions):
        assert len(set(map(tuple, draws))) == len(draws)


@pytest.fixture
def seeded_bytes(monkeypatch):
    monkeypatch.setattr(secret, "RAND_bytes", np.random.default_rng(0).bytes)


def test_the_noise_is_gaussian_and_its_parts_independent(seeded_bytes):
    noise = secret.gaussian(200_001)
    assert (noise.dtype, len(noise)) == (torch.float32, 200_001)
    assert scipy.stats.kstest(noise, "norm").pvalue > 0.01
    halves = torch.stack([noise[:100_000], noise[100_001:]])
    assert torch.corrcoef(torch.cat([halves, halves**2])).triu(1).abs().max() < 0.015


@pytest.mark.parametrize("byte", [b"\0", b"\xff"])
def test_the_most_extreme_bytes_give_usable_draws(byte, monkeypatch):
    monkeypatch.setattr(secret, "RAND_bytes", lambda count: byte * count)
    assert secret.gaussian(3).isfinite().all()
    assert 0 <= secret.positions(1, 20_000)[0] < 20_000
    assert (np.diff(secret.tossed(1000, 0.1)) > 0).all()


@pytest.mark.parametrize("rate", [0.02, 0.5])
def test_each_row_is_in_a_batch_by_its_own_toss(rate, seeded_bytes):
    picked = np.zeros((4000, 200), bool)
    for row in picked:
        row[secret.tossed(len(row), rate)] = True
    spread = math.sqrt(rate * (1 - rate))
    assert np.abs(picked.mean(0) - rate).max() < 4 * spread / math.sqrt(4000)
    assert picked.sum(1).std() == pytest.approx(spread * math.sqrt(200), rel=0.05)


@both
def test_a_row_whose_gradient_is_not_finite_adds_nothing(model, monkeypatch):
    sums, clipped_sum = [], PrivateDescent.clipped_sum

    def compared(self, parts):
        """On one network and the same other rows, with an input of row 3 spoiled or left out."""
        (losses_of,) = parts
        others = torch.arange(len(losses_of())) != 3
        sums.append(clipped_sum(self, [lambda: losses_of() * others]))
        for poison in (math.nan, math.inf):

            def spoil(_, inputs, poison=poison):
                return *inputs[:-1], inputs[-1].index_fill(self._row_axis, torch.tensor(3), poison)

            with self._layers[0].register_forward_pre_hook(spoil, prepend=True):
                sums.append(clipped_sum(self, [losses_of]))
        raise KeyboardInterrupt

    monkeypatch.setattr(PrivateDescent, "clipped_sum", compared)
    with pytest.raises(KeyboardInterrupt):
        quick(model, epsilon=30, hidden=(8, 8), batch_size=100).fit(people(1000))
    assert any(total.any() for total in sums[0])
    torch.testing.assert_close(sums[1:], [sums[0]] * 2)


@pytest.mark.parametrize("deviation", [0.05, 0.6, 1, 2.5, 40, 3000])
@pytest.mark.parametrize("delta", [0.025, 5e-7, 1e-30])
def test_the_label_threshold_is_the_least_whose_exact_tail_is_within_delta(deviation, delta):
    reach = math.ceil(30 * deviation) + 3
    weights = {k: math.exp(-(k**2) / (2 * deviation**2)) for k in range(-reach, reach + 1)}

    def released(threshold):
        passing = (weight for noise, weight in weights.items() if 1 + noise >= threshold)
        return math.fsum(passing) / math.fsum(weights.values())

    threshold = counting.Counter(0.5 / deviation**2).threshold(delta)
    assert released(threshold) <= delta < released(threshold - 1)


def test_labels_of_one_row_are_released_no_more_often_than_delta():
    counts = dict.fromkeys(map(str, range(20_000)), 1) | {"common": 50}
    released = counting.Counter(0.5).frequent(counts, 0.025)
    assert released.pop("common") > 40
    # The tail is 0.46%, and 5.9% one count lower. Both limits are over 7 deviations away.
    assert 0.001 < len(released) / 20_000 <= 0.025


def test_labels_in_another_encoding_are_pointed_out(tmp_path):
    real, model = people().replace("clerk", "Bäcker"), quick(Autoregressive, batch_size=150)
    real.to_csv(path := tmp_path / "in.csv", index=False, encoding="cp1252")
    with pytest.warns(cdgmc.CdgmcWarning, match="--encoding"):
        model.fit(path)
    assert "Bäcker" in set(model.fit(path, encoding="cp1252").sample(200)["job"])


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (CTGAN(epsilon=1), {}, "cannot be private"),
        (DPCTGAN(epsilon=0), {}, "above 0"),
        (DPCTGAN(epsilon=1, noise_multiplier=1), {}, "either"),
        (DPCTGAN(rules=cdgmc.suggest(people(9))), {}, "mined from the data"),
        (DPCTGAN(order="corr"), {}, "learned from the rows"),
        (DPCTGAN(invalid_rows="error"), {}, "cannot tell"),
        (DPCTGAN(delta=0.01), {}, "under 1 / rows"),
        (DPCTGAN(), {"checkpoint": "state"}, "no checkpoints"),
        (DPCTGAN(), {"date_format": "%Q"}, "date format"),
        (Autoregressive(delta=1e-6), {}, "need epsilon"),
    ],
)
def test_what_would_break_the_guarantee_is_refused(model, options, message):
    with pytest.raises(cdgmc.CdgmcError, match=message):
        model.fit(people(), **options)


def test_stored_types_come_back():
    real = people().assign(
        price=lambda t: pd.array(t["age"].map(Decimal) / 4, pd.ArrowDtype(pa.decimal128(10, 2))),
        seen=lambda t: pd.to_datetime(t["age"] + 18_000, unit="D", utc=True).dt.tz_convert("CET"),
        paid=lambda t: (t["age"] > 40).astype(object),
    )
    fake = quick(Autoregressive).fit(real).sample(200)
    assert fake.dtypes.equals(real.dtypes)
    assert set(fake["paid"]) == {True, False}


def test_one_row_does_not_decide_the_decimal_mark(tmp_path):
    header, *lines = people().to_csv(index=False, sep=";", decimal=",").splitlines()
    (tmp_path / "data.csv").write_text("\n".join([header, "30;1.5;clerk", *lines]))
    assert quick(Autoregressive).fit(tmp_path / "data.csv").sample(200)["income"].median() > 4e4


def test_a_table_of_only_labels_can_be_learned():
    assert len(set(quick(Autoregressive).fit(people()[["job"]]).sample(200)["job"])) == 3


def test_a_small_table_gets_a_warning():
    with pytest.warns(cdgmc.CdgmcWarning, match="small for this budget"):
        quick(Autoregressive, epsilon=2, rules="0 <= age <= 120").fit(people(200)[["age"]])


@pytest.mark.parametrize("rules", [None, "fee >= 0"])
def test_a_blank_column_stays_blank(rules, tmp_path):
    people().assign(fee=None).to_csv(tmp_path / "data.csv", index=False)
    with pytest.warns(cdgmc.CdgmcWarning, match="'fee', so it is always missing"):
        fitted = quick(Autoregressive, rules=rules).fit(tmp_path / "data.csv")
    assert fitted.sample(200)["fee"].isna().all()

"""Each kind of column is sampled as the real table has it."""

import datetime as dt
import json
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import cdgmc
from cdgmc.cli.main import main
from cdgmc.generators import TVAE, Autoregressive

pytestmark = pytest.mark.filterwarnings("ignore::cdgmc.errors.CdgmcWarning")
ROWS = 400
BOTH = pytest.mark.parametrize("kind", [Autoregressive, TVAE])


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def sampled(tmp_path):
    """Fit with one plain column beside these, save and load, and sample."""

    def sample(columns, kind=Autoregressive, through_files=False, **settings):
        real = pd.DataFrame(columns).assign(plain=lambda frame: np.arange(len(frame)) % 7)
        if through_files:
            real.to_csv(tmp_path / "real.csv", index=False)
            real = tmp_path / "real.csv"
        model = kind(**{"epochs": 3, "random_state": 0} | settings).fit(real)
        model.save(tmp_path / "model.cdgm")
        model = cdgmc.load(tmp_path / "model.cdgm")
        if not through_files:
            fake = model.sample(1000, random_state=0)
            assert fake.dtypes.equals(real.dtypes)
            return fake
        for ending in ("parquet", "xlsx", "csv"):
            model.sample_to(tmp_path / f"fake.{ending}", 300, random_state=0)
            rules = cdgmc.compile(settings.get("rules", ""))
            assert rules.check(tmp_path / f"fake.{ending}").violating_rows == 0
        return pd.read_csv(tmp_path / "fake.csv", dtype=str)

    return sample


def days(random):
    return pd.Timestamp("2022-01-01") + pd.to_timedelta(random.integers(0, 700, ROWS), "D")


@BOTH
@pytest.mark.parametrize("through_files", [False, True])
def test_dates_as_digits(sampled, random, kind, through_files):
    booked = days(random).strftime("%Y%m%d").astype(int)
    fake = sampled({"booked": booked}, kind, through_files)["booked"].astype(str)
    assert pd.to_datetime(fake, format="%Y%m%d").between("2022-01-01", "2023-12-31").all()


def test_a_missing_code_among_digit_dates(sampled, random):
    left = np.where(np.arange(ROWS) % 3, days(random).strftime("%Y%m%d").astype(int), 0)
    fake = sampled({"left": left}, rules="missing 0 in left")["left"]
    assert 0.2 < (fake == 0).mean() < 0.5
    assert pd.to_datetime(fake[fake > 0].astype(str), format="%Y%m%d").notna().all()


@BOTH
@pytest.mark.parametrize("form", ["%H:%M:%S", "%H:%M", "%I:%M %p"])
def test_times_of_day(sampled, random, kind, form):
    start = pd.to_datetime(random.integers(8 * 3600, 16 * 3600, ROWS), unit="s")
    end = start + pd.to_timedelta(random.integers(120, 7200, ROWS), "s")
    real = {"start": start.strftime(form), "end": end.strftime(form)}
    fake = sampled(real, kind, True, rules="end > start")
    start, end = (pd.to_datetime(fake[name], format=form) for name in real)
    assert (end > start).all() and start.dt.hour.between(7, 16).all()


@pytest.mark.parametrize("through_files", [False, True])
def test_timedeltas(sampled, random, through_files):
    stay = pd.to_timedelta(random.integers(0, 5000, ROWS), "min")
    came = days(random)
    real = {"came": came, "stay": stay, "left": came + stay}
    fake = sampled(real, through_files=through_files, rules="left == came + stay")
    came, left = pd.to_datetime(fake["came"]), pd.to_datetime(fake["left"])
    assert (came + pd.to_timedelta(fake["stay"]) == left).all()


def test_time_objects(sampled, random):
    real = [dt.time(hour, minute) for hour, minute in random.integers(0, 24, (ROWS, 2))]
    assert {type(cell) for cell in sampled({"at": real})["at"]} == {dt.time}


@BOTH
def test_each_offset_keeps_its_local_hours(sampled, random, kind):
    local = days(random) + pd.to_timedelta(random.integers(9 * 3600, 14 * 3600, ROWS), "s")
    offsets = random.choice(["-05:00", "+00:00", "+09:00"], ROWS)
    real = {"seen": local.strftime("%Y-%m-%d %H:%M:%S") + offsets}
    fake = sampled(real, kind, True, rules="seen >= 2022-01-01")["seen"]
    assert set(fake.str[-6:]) == set(offsets)
    if kind is Autoregressive:
        assert fake.str[11:13].astype(int).between(9, 13).mean() > 0.98


@BOTH
def test_midnights_in_a_zone(sampled, random, kind):
    came = days(random)
    left = came + pd.to_timedelta(random.integers(1, 9, ROWS), "D")
    real = {"came": came.tz_localize("Europe/Berlin"), "left": left.tz_localize("Europe/Berlin")}
    fake = sampled(real, kind, rules="left > came")
    assert (fake["left"] > fake["came"]).all()
    assert all((fake[name] == fake[name].dt.normalize()).all() for name in real)
    written = sampled(real, kind, True, rules="left > came")["left"]
    in_berlin = pd.to_datetime(written, utc=True).dt.tz_convert("Europe/Berlin")
    assert written.equals(in_berlin.astype(str)) and (in_berlin.dt.hour == 0).all()


def test_a_flight_may_land_before_it_starts_by_the_clock(sampled, random):
    leaves = days(random) + pd.to_timedelta(random.integers(0, 86_400, ROWS), "s")
    lands = leaves + pd.Timedelta("3h")
    real = {
        "leaves": leaves.tz_localize("UTC").tz_convert("Asia/Tokyo"),
        "lands": lands.tz_localize("UTC").tz_convert("America/Lima"),
    }
    fake = sampled(real, rules="2 hours <= lands - leaves <= 4 hours")
    assert (fake["lands"] - fake["leaves"] == pd.Timedelta("3h")).mean() > 0.9


@BOTH
def test_partial_dates(sampled, random, kind):
    start = days(random)
    end = start + pd.to_timedelta(random.integers(0, 30, ROWS), "D")
    lengths = random.choice([4, 7, 10], (2, ROWS), p=[0.1, 0.2, 0.7])
    real = {
        name: [text[:length] for text, length in zip(dates.astype(str), kept, strict=True)]
        for name, dates, kept in zip(["start", "end"], [start, end], lengths, strict=True)
    }
    fake = sampled(real, kind, True, rules="start <= end", invalid_rows="error")
    shares = fake["start"].str.len().value_counts(normalize=True)
    assert set(shares.index) == {4, 7, 10}
    assert all(a[: len(b)] <= b[: len(a)] for a, b in zip(fake["start"], fake["end"], strict=True))
    if kind is Autoregressive:
        assert shares[10] == pytest.approx(0.7, abs=0.1)
        assert fake["start"].str.endswith("-01-01").mean() < 0.04


def test_keys_are_new_unique_and_of_the_real_shape(random):
    real = pd.DataFrame(
        {
            "account": 41_000_000 + random.integers(1, 9, ROWS).cumsum(),
            "key": [str(uuid.UUID(bytes=random.bytes(16), version=4)) for _ in range(ROWS)],
            "plain": np.arange(ROWS) % 7,
        }
    )
    model = TVAE(epochs=1).fit(real)
    first, again, second = (model.sample(500, random_state=seed) for seed in (1, 1, 2))
    assert first.equals(again) and first.dtypes.equals(real.dtypes)
    for name in ("account", "key"):
        assert first[name].is_unique and not first[name].isin(real[name]).any()
        assert first[name].isin(second[name]).mean() < 0.01
    assert first["account"].between(10**7, 10**8).all()
    assert {uuid.UUID(key).version for key in first["key"]} == {4}


def test_an_identifier_goes_with_the_rules_that_suggest_wrote(sampled, random):
    real = pd.DataFrame(
        {"badge": random.integers(1, 20, ROWS), "age": random.integers(1, 90, ROWS)}
    )
    rules = cdgmc.suggest(real)
    assert "badge >= 1" in rules
    with pytest.warns(cdgmc.CdgmcWarning, match=r"these lines of the rules are left out: \d+$"):
        fake = sampled(real, rules=rules, column_types={"badge": "identifier"})
    assert fake["badge"].is_unique and (fake["age"] >= 0).all()


@pytest.mark.parametrize("through_files", [False, True])
def test_postal_codes_are_labels_and_years_are_years(sampled, random, through_files):
    real = {"where": random.choice(random.integers(10_000, 99_999, 12), 120)}
    fake = sampled(real | {"year": range(1900, 2020)}, through_files=through_files).astype(int)
    assert set(fake["where"]) <= set(real["where"])
    assert fake["year"].between(1900, 2019).all()


def test_a_condition_names_a_code_as_a_number(random):
    real = pd.DataFrame({"zip": random.choice([10001, 60601, 94105], ROWS)})
    model = TVAE(epochs=1).fit(real)
    assert model.column_types_ == {"zip": "category"}
    assert set(model.sample(50, where="zip in {10001, 94105}")["zip"]) == {10001, 94105}


def test_a_long_tail_keeps_its_common_labels_but_people_are_never_kept(sampled, random, tmp_path):
    towns = ["Springfield"] * 120 + ["Shelbyville"] * 60 + [f"Town {n}" for n in range(220)]
    doctors = random.choice(["Dr. Okafor", "Dr. Lindqvist", "Dr. Tanaka"], ROWS)
    mails = random.choice(["ann@clinic.org", "bob@clinic.org"], ROWS)
    fake = sampled({"city": towns, "seen_by": doctors, "contact": mails})
    assert set(fake["city"].dropna()) == {"Springfield", "Shelbyville"}
    assert fake["contact"].str.endswith("@example.com").all()
    saved = (tmp_path / "model.cdgm").read_bytes() + json.dumps(fake.to_numpy().tolist()).encode()
    assert not any(secret in saved for secret in (b"Okafor", b"clinic", b"Town"))
    with pytest.raises(cdgmc.DataError, match="names or contact details"):
        sampled({"a": doctors, "b": doctors}, rules="a == b")


def test_a_label_keeps_its_spaces(sampled, random):
    real = {"sale": random.choice(["WD ", "New"], ROWS)}
    for through_files in (False, True):
        fake = sampled(real, through_files=through_files, rules='sale in {"WD", "New"}')
        assert set(fake["sale"]) == {"WD ", "New"}


@BOTH
def test_a_few_strays_do_not_cost_a_column_its_cents(sampled, random, kind):
    principal, interest = random.integers(1, 300_000, (2, ROWS)) / 100
    interest[:20] += random.random(20) / 100
    halves = random.integers(0, 900, ROWS) + 0.5 * (np.arange(ROWS) < 20)
    real = {"principal": principal, "interest": interest, "total": principal + interest}
    fake = sampled(real | {"halves": halves}, kind, True, rules="total == principal + interest")
    assert fake[list(real)].stack().str.fullmatch(r"\d+\.\d\d?").all()
    assert not fake["halves"].str.endswith(".0").all()


@pytest.mark.parametrize(
    ("form", "pattern"),
    [
        ("{:,.2f}", r"\d{1,3}(,\d{3})?\.\d\d"),
        ("${:,.2f}", r"\$\d{1,3}(,\d{3})?\.\d\d"),
        ("{:.0f}%", r"\d+%"),
    ],
)
def test_amounts_are_written_back_alike(sampled, random, form, pattern):
    real = list(map(form.format, random.random(ROWS) * 3000))
    for through_files in (False, True):
        fake = sampled({"paid": real}, through_files=through_files, rules="paid <= 3000")["paid"]
        assert fake.str.fullmatch(pattern).all() and fake.nunique() > 200


def test_polars_and_arrow(random, tmp_path):
    frame = pl.DataFrame(
        {
            "n": pl.Series(random.integers(0, 50, ROWS), dtype=pl.UInt8),
            "day": pl.Series(days(random).to_numpy()).cast(pl.Date),
            "at": [dt.time(hour) for hour in random.integers(0, 24, ROWS)],
            "size": pl.Series(random.choice(["s", "l"], ROWS), dtype=pl.Enum(["s", "l"])),
            "kind": pl.Series(random.choice(["a", "b"], ROWS), dtype=pl.Categorical),
            "note": [None, "x"] * (ROWS // 2),
        }
    )
    table = frame.drop("size", "kind").to_arrow()
    table = table.append_column("kind", pa.array(frame["kind"].to_list()).dictionary_encode())
    for real in (frame, table):
        TVAE(epochs=1, rules="n >= 0").fit(real).save(tmp_path / "model.cdgm")
        fake = cdgmc.load(tmp_path / "model.cdgm").sample(40_000)
        assert type(fake) is type(real) and fake.schema == real.schema and len(fake) == 40_000
        assert "n" in cdgmc.suggest(real)
    assert cdgmc.evaluate(frame, fake[:300].append_column("size", [["s"] * 300]))["rows"]


def test_a_private_fit_reads_the_same_kinds(random):
    rows = 3000
    start = pd.to_datetime(random.integers(8 * 3600, 16 * 3600, rows), unit="s")
    real = pd.DataFrame(
        {
            "at": start.strftime("%H:%M"),
            "took": pd.to_timedelta(random.integers(0, 9000, rows), "s"),
            "paid": list(map("${:,.2f}".format, random.random(rows) * 3000)),
            "day": np.resize(days(random).strftime("%Y%m%d"), rows),
            "stamp": start.strftime("20230105%H%M%S"),
            "icd9": random.choice(["250.00", "428.0", "401.9"], rows),
            "doctor": random.choice(["Dr. Okafor", "Dr. Tanaka"], rows),
        }
    )
    fake = Autoregressive(epsilon=50, epochs=1).fit(real).sample(200)
    assert fake.dtypes.equals(real.dtypes)
    assert fake["at"].str.fullmatch(r"\d\d:\d\d").all()
    assert fake["paid"].str.fullmatch(r"\$-?\d+\.\d\d|-\$.*").all()
    assert pd.to_datetime(fake["day"], format="%Y%m%d").notna().all()
    assert pd.to_datetime(fake["stamp"], format="%Y%m%d%H%M%S").notna().all()
    assert set(fake["icd9"]) == set(real["icd9"])
    assert fake["doctor"].str.startswith("synthetic-").all()


def test_fit_says_how_it_read_each_column(random, tmp_path, capsys):
    real = {"day": days(random).strftime("%Y%m%d"), "paid": [f"${n}.50" for n in range(ROWS)]}
    pd.DataFrame(real).to_csv(path := tmp_path / "real.csv", index=False)
    assert main(["fit", str(path), "-o", str(tmp_path / "m.cdgm"), "--epochs", "1"]) == 0
    shown = capsys.readouterr().err
    assert "  date        day (%Y%m%d)\n  decimal(1)  paid (in $)\n" in shown
    assert cdgmc.load(tmp_path / "m.cdgm").column_types_ == {"day": "date", "paid": "decimal(1)"}


def test_the_rules_in_a_model_file_hold_no_value_of_an_identifier(sampled, random, tmp_path):
    real = pd.DataFrame({"ward": random.choice(["AB-1037", "AB-1074"], ROWS)})
    rules = cdgmc.suggest(real.assign(plain=np.arange(ROWS) % 7))
    rules += '# if ward == "AB-1037" then plain == 0\nmissing -1 in ward, plain\norder ward, plain'
    assert rules.count("AB-1037") == 2
    sampled(real, rules=rules, column_types={"ward": "identifier"})
    assert b"AB-10" not in (tmp_path / "model.cdgm").read_bytes()


def test_suggested_rules_leave_strays_to_be_rounded(sampled, random):
    weights = random.integers(400, 1200, ROWS) / 10
    weights[:12] += random.integers(1, 9999, 12) / 100_000
    real = pd.DataFrame({"weight": weights.round(5)})
    fake = sampled(real, TVAE, rules=cdgmc.suggest(real))["weight"]
    assert fake.equals(fake.round(1))


@BOTH
def test_an_open_end_is_not_smeared(sampled, random, kind):
    start = days(random)
    end = np.where(np.arange(ROWS) % 5, (start + pd.Timedelta("9D")).astype(str), "9999-12-31")
    fake = sampled({"start": start.astype(str), "end": end}, kind, True, rules="end >= start")
    assert set(fake["end"][fake["end"] > "2025"]) == {"9999-12-31"}


@pytest.mark.parametrize("form", ["%Y%m%d%H%M%S%z", "%Y-%m-%d %H:%M:%S %z"])
def test_midnights_with_an_offset_in_other_formats(sampled, random, form):
    fake = sampled({"seen": days(random).tz_localize("America/New_York").strftime(form)}, TVAE)
    seen = pd.to_datetime(fake["seen"], format=form, utc=True).dt.tz_convert("America/New_York")
    assert (seen.dt.hour == 0).all() and seen.dt.strftime(form).equals(fake["seen"])


@pytest.mark.parametrize("form", ["%H%M", "%H%M%S", "%m%d%Y", "%d%b%Y:%H:%M:%S"])
def test_times_that_look_like_codes(sampled, random, form):
    seen = days(random) + pd.to_timedelta(random.integers(0, 1440, ROWS), "min")
    fake = sampled({"seen": seen.strftime(form).str.upper()}, through_files=True)["seen"]
    assert pd.to_datetime(fake, format=form).dt.strftime(form).str.upper().equals(fake)


@pytest.mark.parametrize("stored", [pa.float64(), pa.decimal128(19, 0), pa.decimal128(38, 10)])
def test_record_numbers_and_digit_dates_as_a_database_exports_them(random, stored):
    numbers = random.choice(random.integers(6 * 10**9, 7 * 10**9, 50), ROWS)
    cells = {"CSN": numbers, "seen": days(random).strftime("%Y%m%d").astype(int).to_numpy()}
    real = pa.table(cells).cast(pa.schema(dict.fromkeys(cells, stored)))
    fake = TVAE(epochs=1).fit(real).sample(300)
    assert fake.schema == real.schema
    assert not set(map(int, fake["CSN"].to_pylist())) & set(numbers)
    seen = [str(int(cell)) for cell in fake["seen"].to_pylist()]
    assert pd.to_datetime(seen, format="%Y%m%d").notna().all()


def test_one_common_note_with_a_phone_number_is_left_out(sampled, random, tmp_path):
    notes = [*(f"phrase {letter}" for letter in "abcdefg"), "call 617-555-0134"]
    real = pd.DataFrame({"note": random.choice(notes, ROWS)})
    assert "555" not in cdgmc.suggest(real)
    assert set(sampled(real)["note"]) == set(notes[:-1])
    assert b"555-0134" not in (tmp_path / "model.cdgm").read_bytes()


def test_the_commonest_note_with_a_phone_number_is_not_kept_as_the_template(random, tmp_path):
    notes = [*(f"phrase {letter}" for letter in "abcdefg"), *["call 617-555-0134"] * 2]
    TVAE(epochs=1).fit(pd.DataFrame({"note": random.choice(notes, ROWS)})).save(tmp_path / "m.cdgm")
    (field,) = cdgmc.load(tmp_path / "m.cdgm").encoder_.fields
    assert field.template[0].as_py() in notes[:7]


def test_a_month_and_day_is_no_time_and_an_early_placeholder_is_not_smeared(sampled, random):
    seen = days(random)
    real = {
        "code": seen.strftime("%m%d"),
        "left": seen.where(np.arange(ROWS) % 3 > 0, "1900-01-01"),
    }
    fake = sampled(real, TVAE, min_count=2)
    assert set(fake["code"].dropna()) <= set(real["code"])
    assert set(fake["left"][fake["left"] < "2022"]) == {pd.Timestamp("1900-01-01")}

"""One more row, however odd, changes nothing in a private fit but noisy counts.

The fit of a table is recorded. Its neighbour is then given the same noisy answers, and so must ask
the same questions, say the same things, and hand the other rows to training unchanged.
"""

import csv
import io
import random
import warnings
from datetime import date, datetime
from decimal import Decimal
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import cdgmc
from cdgmc.compiler.limits import too_large
from cdgmc.generators import DPCTGAN, Autoregressive
from cdgmc.generators.enforcement import Enforcement
from cdgmc.generators.private import budget, description, secret
from cdgmc.generators.private.cells import RawColumn
from cdgmc.generators.private.counting import Counter
from cdgmc.generators.private.descent import PrivateDescent
from cdgmc.runtime import patterns

RULES = """order low, high, total, rate
0 <= low <= 1000
low <= high
total == low + high
rate <= 1e300 * high"""
ODD_TEXT = [
    *("", " ", "NA", "Sum", "Total:", "now", "today", "true", "007", "+5", ".5", "5.", "-0", "1,5"),
    *("1e308", "-1e308", "1e999", "1e-999", "inf", "9" * 400, str(2**63), str(-(2**63) - 1), "٣"),
    *("2020-01-01T10:00:00+05:00", "2020-01-01T10:00:00.1234567", "2020-01-01T10:00:00+99:99"),
    *("9999-12-31T23:59:59-23:59", "0001-01-01T00:00:00+23:59", "0000-00-00", "2020-02-30"),
    *("31/12/9999 10:00:00.1234567 +0500", '"', 'a"b', "a\n1,2,3,4,5,6,7,8\nb", "\0", "x" * 10**5),
]
ODD_LINES = [
    *(b'1,2,3,4,"open', b'"', b'"a"b","\xc3\xa9"\xc3\xa9"', b"1", b"a,b,c,d,e,f,g,h,i,j,k,l"),
    *(b"Sum,1,2,3,,,,", b"\0\0,\0", b"1,2,3,4,\xff\xfe,\xc3", b"low;high;total;rate", b",,,"),
    *(b"low,high,total,rate,job,seen,spelled,rare,more", b"a\tb\tc\td\te\tf\tg\th\ti\tj\tk"),
]


def table(rows=300):
    draw = np.random.default_rng(0)
    low, gap, hours = draw.integers(0, 500, (3, rows))
    seen = pd.Series(pd.Timestamp("2021-03-01") + pd.to_timedelta(hours, "h"))
    far = np.arange(rows) % 3 == 0
    return pd.DataFrame(
        {
            "low": low,
            "high": low + gap,
            "total": 2 * low + gap + (np.arange(rows) % 10 == 0),
            "rate": np.where(np.arange(rows) % 7 == 0, np.nan, draw.random(rows)),
            "job": draw.choice(["clerk", "nurse, head", 'a "b"\nc'], rows),
            "seen": np.where(far, "9999-12-31", seen.dt.strftime("%Y-%m-%dT%H:%M:%S")),
            "spelled": np.where(
                far, "31/12/9999 00:00:00.0 +0000", seen.dt.strftime("%d/%m/%Y %H:%M:%S.5 +0100")
            ),
            "rare": np.full(rows, np.nan),
        }
    )


class Fit(NamedTuple):
    questions: list  # the exact counts, by cell or label
    told: tuple  # all else that comes out
    rows: np.ndarray | None  # that training got


def fit(data, like=None, model=Autoregressive, options=None, **settings):
    """With no noise on the counts, or with the noise that gives the answers of the fit `like`."""
    questions, rows = [], []

    def answer(exact):
        questions.append(exact)
        return like.questions[len(questions) - 1] if like else exact

    def numbered(exact):
        return list(answer(dict(enumerate(exact))).values())

    def frequent(counter, counts, delta):
        answers = sorted(answer(dict(counts)).items())
        return {label: n for label, n in answers if n >= counter.threshold(delta)}

    def batch(descent):
        rows.append(torch.cat(list(descent._real), 1).numpy())
        return descent._real

    make_generator = np.random.default_rng
    settings = {"rules": RULES, "column_types": {"spelled": "identifier"}} | settings
    fitted = model(epsilon=200, epochs=1, batch_size=1000, hidden=(4,), modes=2, random_state=0)
    with (
        mock.patch.object(budget, "noisy_totals", lambda exact, _: numbered(exact)),
        mock.patch.object(Counter, "_noisy", lambda _, exact: np.array(numbered(exact), float)),
        mock.patch.object(Counter, "frequent", frequent),
        mock.patch.object(PrivateDescent, "batch", batch),
        mock.patch.object(description, "_MADE_UP_ROWS", 400),
        mock.patch.object(secret, "uniform", lambda *shape: np.full(shape, 0.5)),
        mock.patch.object(np.random, "default_rng", lambda seed=0: make_generator(seed)),
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        try:
            fitted.set_params(**settings).fit(data, **options or {})
            outcome = repr((fitted.encoder_.to_json(), fitted.separator_, fitted.privacy_))
        except cdgmc.CdgmcError as error:
            outcome = f"error: {error}"
    said = [str(w.message) for w in caught if not issubclass(w.category, DeprecationWarning)]
    return Fit(questions, (outcome, said), rows[0] if rows else None)


def assert_neighbours(base, other, place):
    assert other.told == base.told
    for before, after in zip(base.questions, other.questions, strict=True):
        assert sum(abs(after.get(key, 0) - before.get(key, 0)) for key in {*before, *after}) <= 1
    if base.rows is not None:
        was_kept = len(other.rows) > len(base.rows)
        rest = np.delete(other.rows, place, 0) if was_kept else other.rows
        np.testing.assert_array_equal(rest, base.rows)


def odd_rows(choices, count):
    """Each choice comes up in each column before any comes up twice."""
    draw = random.Random(0)
    shuffled = {name: draw.sample(cells, len(cells)) for name, cells in choices.items()}
    return [{name: cells[n % len(cells)] for name, cells in shuffled.items()} for n in range(count)]


def line(cells):
    csv.writer(text := io.StringIO(), lineterminator="\n").writerow(cells)
    return text.getvalue().encode()


@pytest.mark.parametrize("spelled", [False, True])
def test_odd_rows_in_a_csv_file(tmp_path, spelled):
    path, real, settings = tmp_path / "in.csv", table(), {}
    odd = [line(row.values()) for row in odd_rows(dict.fromkeys(real, ODD_TEXT), len(ODD_TEXT))]
    odd += [text + b"\n" for text in ODD_LINES]
    if spelled:
        real = real[["spelled"]]
        odd = [line([cell]) for cell in ODD_TEXT if "/" in cell or cell.isalpha()]
        options = {"date_format": "%d/%m/%Y %H:%M:%S.%f %z"}
        settings = {"rules": None, "column_types": {}, "options": options}
    header, body = real.to_csv(index=False).encode().split(b"\n", 1)
    path.write_bytes(header + b"\n" + body)
    base = fit(path, **settings)
    assert len(base.rows) == len(real)
    for number, text in enumerate(odd):
        is_last = text.startswith(b"Sum") or (number % 4 == 3 and text[:-1] not in ODD_LINES)
        path.write_bytes(header + b"\n" + (body + text if is_last else text + body))
        assert_neighbours(base, fit(path, base, **settings), -is_last)


def stored_table(rows=300):
    real = table(rows)
    moments = pa.array(real["low"] * 10**9 + 16 * 10**14)
    return pa.table(
        {name: pa.array(real[name]) for name in ("low", "high", "total", "rate", "rare")}
        | {
            "job": pa.array(real["job"].tolist(), pa.string()),
            "spelled": pa.array(real["spelled"].tolist(), pa.string()),
            "narrow": pa.array(real["low"] / 100).cast(pa.float32(), safe=False),
            "price": pa.array(real["low"]).cast(pa.decimal128(38, 2)),
            "seen": moments.cast(pa.timestamp("us", "Europe/Berlin")),
            "shift": pa.array(real["low"] % 2),
            "day": pa.array(real["low"]).cast(pa.int32()).cast(pa.date32()),
        }
    )


def odd_stored_rows(schema, texts):
    whole = [None, 0, -1, 2**53 + 1, 2**62, 2**63 - 1, -(2**63) + 1, 7]
    real = [None, np.nan, np.inf, -np.inf, 1.7e308, -1.7e308, 5e-324, 0.5]
    choices = dict.fromkeys(("low", "high", "total", "seen", "shift"), whole) | {
        "rate": real,
        "rare": real,
        "job": texts,
        "spelled": texts,
        "narrow": [None, np.inf, 3e38, 1e-45],
        "price": [None, Decimal("9" * 36), Decimal("-0.01")],
        "day": [None, 2**31 - 1, -(2**31)],
    }

    def cell(value, kind):
        if kind == pa.string():
            return pa.array([value], pa.binary()).view(kind)
        return pa.array([value], kind)

    for row in odd_rows(choices, len(whole)):
        yield pa.table([cell(row[field.name], field.type) for field in schema], schema=schema)


@pytest.mark.parametrize(
    ("source", "model", "invalid_rows"),
    [
        ("parquet", Autoregressive, None),
        ("parquet", DPCTGAN, None),
        ("frame", Autoregressive, "drop"),
    ],
)
def test_odd_rows_in_stored_types(tmp_path, source, model, invalid_rows):
    def stored(cells):
        if source == "frame":
            return cells.to_pandas(types_mapper=pd.ArrowDtype)
        pq.write_table(cells, tmp_path / "in.parquet")
        return tmp_path / "in.parquet"

    real = stored_table()
    settings = {
        "model": model,
        "invalid_rows": invalid_rows,
        "rules": f"{RULES}\ndecimal(2) narrow\nnarrow >= 0",
        "column_types": {"spelled": "identifier", "shift": "category"},
    }
    base = fit(stored(real), **settings)
    # A tenth break a rule, and a few more do once they are clipped to the learned range.
    assert len(base.rows) in (range(260, 271) if invalid_rows else [300])
    for row in odd_stored_rows(real.schema, [None, b"", b"\0", b"\xff\xfe", b"x" * 10**5]):
        assert_neighbours(base, fit(stored(pa.concat_tables([row, real])), base, **settings), 0)


ODD_OBJECTS = [
    None,
    "Sum",
    "#DIV/0!",
    1e308,
    10**30,
    True,
    date(1900, 1, 1),
    datetime(9999, 12, 31),
]


def test_odd_rows_in_a_frame_of_objects():
    real = table().astype(object)
    cells = [*ODD_OBJECTS, "\ud800", b"\xff", [1, 2], {}, 10**5000, Decimal("sNaN"), pd.NaT, 1j]
    base = fit(real)
    assert len(base.rows) == len(real)
    for row in odd_rows(dict.fromkeys(real, cells), len(cells)):
        frame = pd.DataFrame(
            {name: pd.Series([row[name], *real[name]], dtype=object) for name in real}
        )
        assert_neighbours(base, fit(frame, base), 0)


def test_odd_rows_in_a_workbook(tmp_path):
    import openpyxl

    def saved(rows):
        book = openpyxl.Workbook()
        for row in [list(real), *rows]:
            book.active.append(row)
        book.save(tmp_path / "in.xlsx")
        return tmp_path / "in.xlsx"

    real = table()
    rows = real.astype(object).where(real.notna(), None).to_numpy().tolist()
    cells = [*ODD_OBJECTS, "=1+1"]
    odd = [list(row.values()) for row in odd_rows(dict.fromkeys(real, cells), len(cells))]
    base = fit(saved(rows))
    assert len(base.rows) == len(real)
    for row in [*odd, list("abcdefghijklmnopqrst"), [*real, "more"], [None] * 30 + [1]]:
        assert_neighbours(base, fit(saved([row, *rows]), base), 0)
    assert_neighbours(base, fit(saved([*rows, ["Sum", 1, 2]]), base), -1)


@pytest.mark.parametrize("source", ["csv", "parquet", "frame"])
@pytest.mark.parametrize("declared", [False, True])
def test_tables_of_no_row_and_of_one(tmp_path, source, declared):
    def first(rows):
        frame, path = table().loc[: rows - 1, ["low", "high"]], tmp_path / f"in.{source}"
        if source != "frame":
            getattr(frame, f"to_{source}")(path, index=False)
        return frame if source == "frame" else path

    rules = "integer low, high\n0 <= low <= 1000\n0 <= high <= 1000\nlow <= high" * declared
    base = fit(first(0), rules=rules, column_types={})
    assert (base.rows is not None) == declared
    for rows in (1, 2):
        base = fit(first(rows - 1), rules=rules, column_types={})
        assert_neighbours(base, fit(first(rows), base, rules=rules, column_types={}), -1)


def test_a_column_with_no_type_until_one_row_fills_it(tmp_path):
    def stored(rare):
        real = pa.table({"low": np.arange(len(rare)), "rare": rare})
        pq.write_table(real, tmp_path / "in.parquet")
        return tmp_path / "in.parquet"

    settings = {"rules": None, "column_types": {}}
    base = fit(stored([None] * 300), **settings)
    assert_neighbours(base, fit(stored([None] * 300 + ["x"]), base, **settings), -1)


# Without `c`, only a plan of its own shows that `a` may be at most 50.
GAPPY = "order a, b, c\nb >= a\nb <= 50\nc >= a\nc <= 40\n0 <= a <= 99\nb >= 0\nc >= 0"


def gappy(*rows):
    plain = [(n % 100, n % 51, n % 41) for n in range(300)]
    return pd.DataFrame([*rows, *plain], columns=list("abc"), dtype=float)


@pytest.fixture
def plans_only_for_repairs(monkeypatch):
    """The model also plans patterns, of its made-up table."""
    monkeypatch.setattr(Enforcement, "plan_within", lambda rules, *_: rules.plan())


@pytest.mark.usefixtures("plans_only_for_repairs")
def test_a_row_whose_blanks_need_too_large_a_plan_is_dropped(monkeypatch):
    tries = mock.Mock(side_effect=too_large("they pass a limit", ["a"]))
    monkeypatch.setattr(patterns, "plan_group", tries)
    settings, blanks = {"rules": GAPPY, "column_types": {}}, [(1, 2, None)] * 100
    base = fit(gappy(*blanks), **settings)
    other = fit(gappy((90, 10, None), *blanks), base, **settings)
    assert_neighbours(base, other, 0)
    assert (len(other.rows), tries.call_count) == (400, 1)
    assert len(fit(gappy(*[(90, 10, None)] * 100), **settings).rows) == 300
    assert tries.call_count == 2


@pytest.mark.usefixtures("plans_only_for_repairs")
def test_no_row_is_repaired_by_the_plans_of_others(monkeypatch):
    monkeypatch.setattr(patterns.Patterns, "pooled_plan", mock.Mock(side_effect=AssertionError))
    found = fit(gappy(*[(90, 10, None), (50, 50, None)] * 50), rules=GAPPY, column_types={})
    assert len(found.rows) == 400
    np.testing.assert_array_equal(found.rows[0], found.rows[1])


def test_a_repair_past_what_can_be_stored_drops_its_row():
    real = pd.DataFrame({"a": np.arange(300) % 50 * 2, "b": np.arange(300) % 7})
    rules = "order a, b\n0 <= a <= 100\nif a == 51 then b >= 1e30"
    settings = {"rules": rules, "column_types": {}}
    base = fit(real, **settings)
    other = fit(pd.concat([pd.DataFrame({"a": [51], "b": [0]}), real]), base, **settings)
    assert len(other.rows) == 300
    assert_neighbours(base, other, 0)


def test_a_row_that_needs_a_coarser_step_ends_nothing():
    base_rows = [(n % 50 * 5, n % 50) for n in range(300)]
    settings = {"rules": "order net, tax\ntax == 0.2 * net", "column_types": {}}
    base = fit(pd.DataFrame(base_rows, columns=["net", "tax"]), **settings)
    other = fit(pd.DataFrame([(101, 3), *base_rows], columns=["net", "tax"]), base, **settings)
    assert len(other.rows) == 301
    assert_neighbours(base, other, 0)


@pytest.mark.parametrize("title", ["Staff", "Staff;;", "Staff, 2020"])
def test_a_title_above_the_header_is_refused_by_a_noisy_count(tmp_path, title):
    text = table()[["low", "high", "total"]].to_csv(index=False, sep="," if "," in title else ";")
    (tmp_path / "in.csv").write_text(f"{title}\n{text}")
    found = fit(tmp_path / "in.csv")
    assert "remove any title" in found.told[0]
    assert found.questions == [{0: 0, 1: 301}]


@pytest.mark.parametrize("date_format", [None, "%Y-%m-%dT%H:%M:%S.%f%z"])
def test_each_time_is_read_alone(date_format):
    cells = [cell for cell in ODD_TEXT if "-" in cell] + ["9999-12-31", "2020-01-01T10:00:00"]
    cells += ["2020-01-01T10:00:00.1234567+05:00", "9999-12-31T00:00:00.0Z"]
    alone = [RawColumn(pa.array([cell]), ".", date_format).seconds()[0] for cell in cells]
    np.testing.assert_array_equal(RawColumn(pa.array(cells), ".", date_format).seconds(), alone)
    assert alone[-2:] == [1_577_854_800, 253_402_214_400]

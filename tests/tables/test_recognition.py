"""Keys, codes and identifiers, as against measurements and labels."""

import uuid

import numpy as np
import pytest

from cdgmc.tables.identity.recognition import is_code, is_key, is_repeated_key, names_rows


def scattered(low, high, count, seed=0):
    return low + np.random.default_rng(seed).choice(high - low, count, replace=False).astype(float)


def long_tail(count):
    return np.maximum(400 // np.arange(1, count + 1), 1)


def test_dense_runs_and_keys_with_gaps_need_no_header():
    assert is_key("col", np.arange(1.0, 31))
    assert is_key("col", scattered(41_000_000, 41_004_000, 800))
    assert is_key("col", np.r_[scattered(0, 2000, 400), scattered(10**9, 10**9 + 2000, 400)])


@pytest.mark.parametrize("header", ["ID", "loan_no", "MRN", "SUBJID", "Kundennummer", "Order #"])
def test_a_header_makes_a_key_of_sparse_numbers(header):
    values = scattered(10**7, 10**8, 200)
    assert is_key(header, values)
    assert is_key(header, np.r_[values, values[:4]])
    assert not is_key(header, np.repeat(values, 3))


@pytest.mark.parametrize("header", ["income", "paid", "lipid", "number_of_cells", "loan"])
def test_a_measurement_that_is_distinct_by_chance_is_no_key(header):
    for seed in range(50):
        values = np.random.default_rng(seed).lognormal(11, 0.5, 200).round()
        assert not is_key(header, values)


def test_times_and_grids_are_no_keys():
    assert not is_key("col", np.arange(1990.0, 2020))
    assert not is_key("Jahr", np.arange(1500.0, 1600))
    assert not is_key("created_at", scattered(1_700_000_000, 1_700_004_000, 800))
    assert not is_key("col", np.arange(20230101.0, 20230129))
    assert not is_key("depth", np.arange(0.0, 5000, 5))
    assert is_key("id", np.arange(1990.0, 2020))


def test_codes():
    postal = np.repeat(scattered(10_000, 99_999, 40), 10)
    for header in ("zip", "Postal Code", "PLZ", "billing_postcode", "col"):
        assert is_code(header, postal)
    assert is_code("col", np.array([202211.0, 202212, 202301] * 5))
    for header in ("product_code", "store_id", "SITEID", "transaction_code"):
        assert is_code(header, np.repeat(np.arange(700.0, 740), 10))


def test_counts_amounts_ages_and_years_are_no_codes():
    random = np.random.default_rng(0)
    assert not is_code("col", random.poisson(20_000, 20_000).astype(float))
    assert not is_code("col", random.integers(10, 90, 900) * 1000.0)
    assert not is_code("col", random.integers(11, 90, 900) * 1000.0 - 1)
    assert not is_code("salary", np.repeat(scattered(10_000, 99_999, 40), 10))
    assert not is_code("zip_population", np.repeat(scattered(10_000, 99_999, 40), 10))
    for header, low in (("age", 18), ("year", 1950), ("paid", 0), ("stay", 0), ("PT", 9)):
        values = random.integers(low, low + 70, 900).astype(float)
        assert not is_code(header, values)
        assert not is_repeated_key(header, values)


@pytest.mark.parametrize("header", ["id", "patient_id", "users_id", "Order No", "customer_code"])
def test_peoples_repeated_keys_are_not_kept_as_labels(header):
    values = np.repeat(np.arange(1.0, 101), 6)
    assert is_repeated_key(header, values)
    assert not is_code(header, values)


@pytest.mark.parametrize("header", ["id", "zip", "col", ""])
def test_an_empty_column_is_nothing(header):
    for recognise in (is_key, is_code, is_repeated_key):
        assert not recognise(header, np.array([]))
    assert not names_rows(header, np.array([], int), [])


@pytest.mark.parametrize("repeats", [1, 5, 50])
def test_codes_of_patients_and_orders_name_rows(repeats):
    counts = np.full(100, repeats)
    assert names_rows("USUBJID", counts, [f"01-701-{1000 + n}" for n in range(100)])
    assert names_rows("patient_id", counts, [f"P{n:03}" for n in range(100)])
    assert names_rows("col", counts, [str(uuid.UUID(int=n * 7**40)) for n in range(100)])


def test_without_a_header_even_counts_tell_people_from_a_vocabulary():
    labels = [f"K-{10_000 + n}" for n in range(600)]
    assert names_rows("col", np.sort(np.random.default_rng(0).geometric(0.2, 600))[::-1], labels)
    assert not names_rows("col", long_tail(600), labels)
    assert names_rows("Customer ID", long_tail(600), labels)


@pytest.mark.parametrize("count", [300, 3000])
def test_common_labels_with_a_long_tail_are_labels(count):
    words = ["".join(chr(97 + int(digit)) for digit in str(n)) for n in range(count)]
    assert not names_rows("job", long_tail(count), words)
    even = np.full(count, 8)
    assert not names_rows("Product ID", even, [f"OFF-{10_000 + n}" for n in range(count)])
    assert not names_rows("col", even, [f"E{n % 100:02}.{n // 100}" for n in range(count)])
    assert not names_rows("col", even, [f"{n * 31:05}" for n in range(count)])


def test_small_sets_of_labels_stay_labels():
    assert not names_rows("id", np.array([1, 1]), ["a", "b"])
    assert not names_rows("site_id", np.full(15, 2), [f"S{1000 + n}" for n in range(15)])
    assert not names_rows("ward_id", np.full(60, 4), [f"W{n}" for n in range(60)])
    assert not names_rows("batch_id", np.full(60, 50), [f"B{1000 + n}" for n in range(60)])

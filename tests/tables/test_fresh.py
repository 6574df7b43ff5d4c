"""Fresh identifiers: their shape, and that they are unique, new and the same in any process."""

import json
import re
import uuid

import numpy as np
import pyarrow as pa
import pytest

from cdgmc.errors import DataError
from cdgmc.tables.identity.fresh import (
    Shape,
    counting_from,
    numbered,
    shape_of_numbers,
    shape_of_text,
)

RANDOM = np.random.default_rng(0)
UUIDS = [str(uuid.UUID(bytes=RANDOM.bytes(16), version=4)) for _ in range(300)]
SYNTHETIC = r"synthetic-\d{12}"
TEXTS = [
    (UUIDS, r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"),
    ([key.upper() for key in UUIDS], r"[0-9A-F-]{36}"),
    ([RANDOM.bytes(6).hex() for _ in range(300)], r"[0-9a-f]{12}"),
    (
        [f"{'US' if n % 5 else 'CA'}-2016-{152_000 + n}" for n in range(300)],
        r"[A-Z]{2}-\d{4}-\d{6}",
    ),
    ([f"P{n:05}" for n in range(300)], r"P\d{5}"),
    ([f"Ü№{n:05}" for n in range(300)], r"Ü№\d{5}"),
    ([f"{n:08}" for n in RANDOM.choice(10**8, 2000, replace=False)], r"\d{8}"),
    ([f"{n:03}" for n in range(1000)], r"\d{4}"),
    ([f"user_{n}" for n in range(1, 1200)], r"user_\d{5}"),
    ([f"p{n}@clinic.test" for n in range(300)], SYNTHETIC + r"@example\.com"),
    (["oak desk", "pine shelf, tall", "lamp", "rug", "chair", ""], SYNTHETIC),
    (["SECRET-1", "SECRET-2", "SECRET-3", "SECRET-4"], SYNTHETIC),
    (["synthetic-1", "b"], r"synthetic-x-\d{12}"),
    ([], SYNTHETIC),
]


def checked(shape, real):
    """The first rows, after testing every guarantee on more rows than a small shape holds."""
    assert Shape.from_json(json.loads(json.dumps(shape.to_json()))) == shape
    cells = shape.cells(0, 20_000, 1)
    cells.validate(full=True)
    assert cells.type == shape.cells(5, 0, 1).type == (pa.int64() if shape.is_number else "string")
    fresh = cells.to_pylist()
    assert len(set(fresh)) == len(fresh)
    assert set(fresh).isdisjoint(real)
    assert shape.cells(4990, 30, 1).to_pylist() == fresh[4990:5020]
    others = shape.cells(0, 20_000, -(2**70)).to_pylist()
    assert np.mean([one == other for one, other in zip(fresh, others, strict=True)]) < 0.5
    return fresh[:50]


@pytest.mark.parametrize(("real", "pattern"), TEXTS, ids=range(len(TEXTS)))
def test_text_keeps_its_shape(real, pattern):
    shape = shape_of_text(real, is_plainly_fake=False)
    assert all(re.fullmatch(pattern, cell) for cell in checked(shape, real))


def test_ragged_codes_are_never_met_however_long_the_fresh_ones_get():
    random = np.random.default_rng(1)
    for largest in (30, 120, 1500, 30_000):
        real = [f"A{n}" for n in np.unique(random.integers(0, largest, largest // 2))]
        real += ["A9991", "A99912"]
        checked(shape_of_text(real, is_plainly_fake=False), real)


def test_personal_text_looks_like_nobody():
    real = [f"202-555-{n:04}" for n in range(100)]
    fresh = checked(shape_of_text(real, is_plainly_fake=True), real)
    assert all(re.fullmatch(SYNTHETIC, cell) for cell in fresh)


def test_the_shape_does_not_depend_on_which_values_were_seen():
    first = shape_of_text([f"QX-{n}" for n in (1203, 1377, 2481, 3950, 4062)], False)
    assert first == shape_of_text([f"QX-{n}" for n in (1111, 2222, 3333, 4444, 1234)], False)
    assert shape_of_numbers(np.array([7, 41_003]), None) == shape_of_numbers(
        np.array([9, 48_250]), None
    )


@pytest.mark.parametrize(
    ("real", "allowed", "low", "high"),
    [
        (np.arange(41_000_000, 41_000_800), None, 50_000_000, 99_999_999),
        (np.arange(93_000.0, 93_500), None, 94_000, 99_999),
        (np.arange(1, 1000), None, 1000, 9999),
        (np.arange(1, 20_001), 32_767, 21_000, 32_767),
        (np.arange(-50, 0), None, 10, 99),
        (2**62 + np.arange(9), 2**64 - 1, 5 * 10**18, 2**63 - 1),
    ],
)
def test_numbers_lie_beyond_the_real_ones(real, allowed, low, high):
    fresh = checked(shape_of_numbers(real, allowed), real.tolist())
    assert low <= min(fresh) < max(fresh) <= high


def test_numbers_past_64_bits_are_refused():
    with pytest.raises(DataError, match="64 bits"):
        shape_of_numbers(np.array([2**63 - 2]), None).cells(0, 3, 0)


def test_old_model_files_keep_their_values():
    assert numbered("synthetic-").cells(9, 2, 5).to_pylist() == ["synthetic-10", "synthetic-11"]
    assert counting_from(900).cells(99, 2, 5).to_pylist() == [999, 1000]


@pytest.mark.parametrize("damage", [{"kind": "other"}, {"span": 0}, {"slots": [""]}, {"slots": []}])
def test_a_damaged_shape_is_refused(damage):
    with pytest.raises(DataError, match="damaged"):
        Shape.from_json(shape_of_text(UUIDS, False).to_json() | damage)

"""Whatever a rule file or a model file holds, it works or a CdgmcError says why not.

Each test counts both outcomes, so refusing everything fails it, as does accepting everything.
"""

import copy
from collections import Counter
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cdgmc
from cdgmc.generators import CTGAN, Autoregressive
from cdgmc.generators.storage import read_file, write_file
from tests.generators.tables import RULES, accounts

TEXT = f"""{RULES}
"label": 0 <= abs(a - 2 * b) / 3 <= max(c, 1e3) or not (t in {{1, -2}})
end - start <= 90 days and start >= 2020-01-01T08:30:00+01:00
c == 0.2 * `a b` within 0.005
decimal(2) a, b
category status: "open", "closed"
missing -7 in c
order a, b
fixed a"""
PIECES = [*TEXT.split(), *"\n\r\t\0\\'`#({[,.-", "\ud800", "\ufeff", "≥", "9" * 99, "1e308", "y_1"]
ODD = [None, True, -1, 0, 1, 3, 10**9, 10**30, 0.5, -1e308, "", "x", [], [0], [[]], {}, [10**9] * 2]


def test_damaged_rules():
    outcomes = Counter()

    @given(st.integers())
    def damage(seed):
        random = Random(seed)
        for _ in range(15):
            words = " \n ".join(random.sample(TEXT.splitlines(), 3)).split(" ")
            for _ in range(random.randint(1, 3)):
                start, pieces = random.randrange(len(words)), random.randint(0, 2)
                words[start : start + random.randint(0, 1)] = random.choices(PIECES, k=pieces)
            try:
                rules = cdgmc.compile(random.choice([" ", " ", ""]).join(words))
            except cdgmc.RuleError as error:
                assert "error: " in str(error)
                outcomes["refused"] += 1
            else:
                assert rules.explain()
                outcomes["compiled"] += 1

    damage()
    assert outcomes["compiled"] >= 5 and outcomes["refused"] >= 100


@pytest.fixture(scope="module", params=[Autoregressive, CTGAN])
def saved(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz") / "model.cdgm"
    request.param(rules=RULES, epochs=1, hidden=(8,), random_state=0).fit(accounts(200)).save(path)
    return path


def test_any_changed_byte_is_refused_or_harmless(saved):
    whole, expected = saved.read_bytes(), cdgmc.load(saved).sample(5, random_state=0)
    chance, damaged, outcomes = Random(0), saved.with_name("bytes.cdgm"), Counter()
    for trial in range(300):
        start = chance.randrange(chance.choice([300, len(whole)]))
        byte, rest = chance.randbytes(1), whole[start + chance.choice([0, 1, 1, 99]) :]
        damaged.write_bytes(whole[:start] + byte + rest if trial else whole)
        try:
            model = cdgmc.load(damaged)
        except cdgmc.CdgmcError as error:
            assert "is damaged" in str(error) or "has format version" in str(error)
            outcomes["refused"] += 1
        else:
            assert model.sample(5, random_state=0).equals(expected)
            outcomes["harmless"] += 1
    assert outcomes["harmless"] >= 1 and outcomes["refused"] >= 280


def with_odd_value(content, random):
    owner = changed = copy.deepcopy(content)
    while True:
        key = random.choice(list(owner) if isinstance(owner, dict) else range(len(owner)))
        key = "encoder" if owner is changed and random.random() < 0.6 else key
        if not (isinstance(owner[key], dict | list) and owner[key]) or random.random() < 0.1:
            owner[key] = random.choice(ODD)
            return changed
        owner = owner[key]


@pytest.mark.filterwarnings("ignore")
def test_odd_content_under_a_correct_checksum(saved):
    content, weights = read_file(saved, "model")
    path, outcomes = saved.with_name("content.cdgm"), Counter()

    @given(st.integers())
    def make_odd(seed):
        random = Random(seed)
        for _ in range(5):
            write_file(path, "model", with_odd_value(content, random), weights)
            try:
                model = cdgmc.load(path)
                assert len(model.sample(20, random_state=0)) == 20
                model.sample_to(saved.with_name("rows.csv"), 20)
            except cdgmc.CdgmcError as error:
                assert "damaged" not in str(error)
                assert error.__cause__ is None or repr(error.__cause__) in str(error)
                outcomes["refused"] += 1
            else:
                outcomes["sampled"] += 1

    make_odd()
    assert outcomes["sampled"] >= 10 and outcomes["refused"] >= 10

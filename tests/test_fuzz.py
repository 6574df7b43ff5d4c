"""Whatever a rule file or a model file holds, only a CdgmcError comes out."""

import copy
import json
from contextlib import suppress
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cdgmc
from cdgmc.generators import CTGAN, Autoregressive
from cdgmc.generators.storage import reading_file, write_file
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


@given(st.integers())
def test_damaged_rules(seed):
    random = Random(seed)
    for _ in range(15):
        words = " \n ".join(random.sample(TEXT.splitlines(), 3)).split(" ")
        for _ in range(random.randint(1, 3)):
            at = random.randrange(len(words))
            words[at : at + random.randint(0, 1)] = random.choices(PIECES, k=random.randint(0, 2))
        with suppress(cdgmc.CdgmcError):
            assert cdgmc.compile(random.choice([" ", " ", ""]).join(words)).explain()


@pytest.fixture(scope="module", params=[Autoregressive, CTGAN])
def saved(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz") / "model.cdgm"
    request.param(rules=RULES, epochs=1, hidden=(8,), random_state=0).fit(accounts(200)).save(path)
    return path


def test_any_changed_byte_is_refused_or_harmless(saved):
    whole, expected = saved.read_bytes(), cdgmc.load(saved).sample(5, random_state=0)
    chance, damaged = Random(0), saved.with_name("bytes.cdgm")
    for _ in range(300):
        at = chance.randrange(chance.choice([300, len(whole)]))
        damaged.write_bytes(
            whole[:at] + chance.randbytes(1) + whole[at + chance.choice([0, 1, 1, 99]) :]
        )
        with suppress(cdgmc.CdgmcError):
            assert cdgmc.load(damaged).sample(5, random_state=0).equals(expected)


@pytest.mark.filterwarnings("ignore")
@given(st.integers())
def test_odd_content_under_a_correct_checksum(saved, seed):
    random = Random(seed)
    with reading_file(saved, "model") as (content, weights):
        path = saved.with_name("content.cdgm")
    for _ in range(5):
        owner = changed = copy.deepcopy(content)
        while True:
            key = random.choice(list(owner) if isinstance(owner, dict) else range(len(owner)))
            key = "encoder" if owner is changed and random.random() < 0.6 else key
            if not (isinstance(owner[key], dict | list) and owner[key]) or random.random() < 0.1:
                break
            owner = owner[key]
        owner[key] = random.choice(ODD)
        write_file(path, "model", json.loads(json.dumps(changed)), weights)
        with suppress(cdgmc.CdgmcError):
            model = cdgmc.load(path)
            assert len(model.sample(20, random_state=0)) == 20
            model.sample_to(saved.with_name("rows.csv"), 20)

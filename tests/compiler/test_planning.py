import random

import pytest
import torch

import cdgmc
from cdgmc.compiler import limits
from cdgmc.grammar.source import RulesContradict, RulesTooLarge
from tests import oracle


def compiled(rules, **options):
    return cdgmc.compile(rules.replace("; ", "\n"), **options)


def size(rules):
    return sum(len(step.clauses) for step in rules.plan.steps())


def sparse_rules(seed, columns, count, width=3):
    generator = random.Random(seed)
    names = [f"x{at}" for at in range(columns)]
    terms = [generator.sample(names, width) for _ in range(count)]
    weights = [{name: generator.choice([-3, -2, -1, 1, 2, 3]) for name in each} for each in terms]
    return names, [("cmp", each, -generator.randint(1, 5), ">=") for each in weights]


@pytest.mark.parametrize(
    ("rules", "order"),
    [
        ("total == a + b; a >= 0; b >= 0; total >= 1", "a b total"),
        ("z == y + x", "x y z"),
        ("if z >= 1 then a >= 1; a <= 9", "z a"),
        ('a == 0 or z == "open"', "z a"),
        ("fixed c; order b; a <= b; b <= c", "c b a"),
        (
            '0 <= y <= a - 16; 18 <= a <= 99; if j == "r" then a >= 55; if j == "s" then y == 0',
            "j a y",
        ),
        ('if z > 5 then a == "big"', "z a"),
        ("t == a + b; t == c + d; if z == 0 then b == 0", "z a c d b t"),
        ("columns p, q, r; r >= p", "p r"),
    ],
)
def test_order(rules, order):
    assert compiled(rules).order == order.split()


def test_the_order_option_replaces_the_declaration():
    assert compiled("order a, b; a <= b", order=["b"]).order == ["b", "a"]
    with pytest.raises(cdgmc.RuleError, match="did you mean 'age'"):
        compiled("age >= 0", order=["agee"])


@pytest.mark.parametrize(
    ("rules", "lines"),
    [
        ("a < b; b < a; c >= 0", (1, 2)),
        ("integer k; 0 < k < 1", (1, 2)),
        ("integer a, b; a < b; b < a", (2, 3)),
        ("integer a, b; a >= 0; 2*a + 2*b == 1", (1, 3)),
        ("a in {1, 5}; a >= 0; a > 1; a < 5", (1, 3, 4)),
        ('category s: "a", "b"; s != "a"; x > 0; s != "b"', (1, 2, 4)),
        ("integer a, e; 0.03 <= b <= 0.04; 0.1*e + b - a == 0", (1, 2, 3)),
        ("integer a, b; 0.4 <= c + 2*a <= 0.5; a - 3*b + c == 100", (1, 2, 3)),
        ("x > 0; 1 > 2", (2,)),
    ],
)
def test_contradiction(rules, lines):
    with pytest.raises(RulesContradict) as raised:
        compiled(rules)
    assert raised.value.lines == lines


@pytest.mark.parametrize(
    "other", ["1 > 2", "0 <= " + "+".join(f"a{n}" for n in range(5001))], ids=len
)
def test_a_mistake_is_not_reported_as_a_contradiction_or_a_limit(other):
    with pytest.raises(cdgmc.RuleError, match="not linear") as raised:
        compiled(f"x * y >= 0; {other}")
    assert type(raised.value) is cdgmc.RuleError


def test_a_chain_has_linearly_many_bounds():
    links = [f"x{at} <= x{at + 1}" for at in range(199)]
    assert size(compiled("; ".join([*links, *(f"0 <= x{at} <= 100" for at in range(200))]))) < 800


def test_many_conditions_do_not_blow_up():
    assert size(compiled("; ".join(f"if a{n} > 0 then b{n} >= a{n}" for n in range(50)))) == 50
    assert size(compiled("; ".join(f"if a == {n} then b{n} >= 1" for n in range(50)))) == 50
    taxes = [f'if s == "s{n}" then tax == 0.0{n % 9 + 1} * p within 0.005' for n in range(30)]
    assert size(compiled("; ".join([*taxes, "decimal(2) tax, p, t; t == p + tax; p >= 0"]))) < 200
    values = ", ".join(str(3 * n) for n in range(30))
    assert size(compiled(f"order a, b; b in {{{values}}}; b >= a")) < 40


@pytest.mark.parametrize("seed", range(3))
def test_pruning_loses_no_bound(seed):
    """With every derived bound in place, each row moves least and no search is needed."""
    names, formulas = sparse_rules(seed, 10, 25)
    rules = cdgmc.compile(oracle.rule_file(names, formulas, {}))
    space = oracle.Space(names, formulas, {})
    x = 10 * torch.randn(10, 10, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    for given, floats in zip(x.tolist(), rules.layer()(x).tolist(), strict=True):
        row = oracle.exact_row(names, floats, {}, float)
        assert oracle.is_valid(formulas, row, {})
        for at, name in enumerate(names):
            nearer = abs(floats[at] - given[at]) - 1e-8
            assert not space.has_nearer({n: row[n] for n in names[:at]}, name, given[at], nearer)


def test_a_wrong_proposal_of_the_lp_is_not_followed(monkeypatch):
    from cdgmc.compiler import redundancy

    text = oracle.rule_file(*sparse_rules(0, 6, 14), {})
    expected = cdgmc.compile(text).plan
    monkeypatch.setattr(redundancy, "_NEGLIGIBLE", 1e9)  # now it proposes every removal
    assert cdgmc.compile(text).plan == expected


def test_what_blows_up_is_refused(monkeypatch):
    with pytest.raises(RulesTooLarge, match="10,000 clauses"):
        compiled(" or ".join(f"(a{n} > 0 and b{n} > 0)" for n in range(30))).layer()
    with pytest.raises(RulesTooLarge, match="5,000 columns"):
        compiled("0 <= " + "+".join(f"a{n}" for n in range(5001)))
    monkeypatch.setattr(limits, "MAX_CLAUSES", 200)
    with pytest.raises(RulesTooLarge, match=r"(?s)connect x0, x1.*limit of 200 bounds.*hint"):
        cdgmc.compile(oracle.rule_file(*sparse_rules(0, 20, 80, 6), {})).layer()


def test_explain():
    text = compiled("order a, b; b - a >= 10; 2*b <= 8; a <= 100").explain()
    assert "Order, most trusted first: a, b" in text
    assert "a <= -6    [derived from lines 2, 3]" in text
    assert "line 4: a <= 100    [follows from lines 2, 3]" in text
    assert "not exact" not in text
    assert "not exact" in compiled("integer x, y; 27 <= 11*x + 13*y <= 45; 7*x >= 9*y").explain()
    assert 'b <= 0 if s == "closed"' in compiled('if s == "closed" then b <= 0').explain()

import itertools
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import cdgmc
from cdgmc.cli.main import main
from cdgmc.compiler import limits
from cdgmc.compiler.bound import bind
from cdgmc.compiler.types import ColumnType
from cdgmc.grammar.document import combine, parse_document
from cdgmc.grammar.source import RulesContradict, RulesTooLarge


@pytest.mark.parametrize("dtype", ["int64", "int32", "uint8", "float32"])
def test_a_dtype_does_not_change_which_cell_moves(dtype):
    rules = cdgmc.compile("a + b <= 10\na + 2 * b <= 14")
    fixed = rules.repair(pd.DataFrame({"a": [8], "b": np.array([8], dtype)}))
    assert fixed.to_numpy().tolist() == [[8, 2]]


def test_bound_rules_have_the_given_types_and_the_one_order():
    rules = cdgmc.compile('integer n\ntotal >= n\nif kind == "a" then total <= 5')
    bound = rules.bind({"Total": "decimal(2)", "n": "real", "kind": "category", "x": "date"})
    names = {name: column.name for name, column in bound.types.items()}
    assert names == {"n": "integer", "total": "decimal(2)", "kind": "category"}
    assert bound.order == rules.order
    with pytest.raises(cdgmc.CdgmcError, match="not a column type"):
        rules.bind({"total": "money"})


def test_rules_too_large_to_eliminate_can_be_checked(monkeypatch):
    monkeypatch.setattr(limits, "MAX_STEPS", 400_000)
    weights = np.random.default_rng(0).integers(-3, 4, (40, 10))
    sums = (" + ".join(f"{w} * x{n}" for n, w in enumerate(row)) for row in weights)
    rules = cdgmc.compile("\n".join(f"{left} >= -9" for left in sums))
    frame = pd.DataFrame(np.random.default_rng(1).integers(-1, 2, (200, 10))).add_prefix("x")
    expected = (frame.to_numpy() @ weights.T < -9).any(1).sum()
    assert 0 < rules.check(frame).violating_rows == expected
    for use in (rules.layer, rules.explain, lambda: rules.repair(frame)):
        with pytest.raises(RulesTooLarge):
            use()


def test_a_rule_with_too_many_clauses_can_be_checked():
    rules = cdgmc.compile(" or ".join(f"(a{n} > 0 and b{n} > 0)" for n in range(15)))
    frame = pd.DataFrame(0, range(3), [f"{x}{n}" for x, n in itertools.product("ab", range(15))])
    frame.loc[1, ["a3", "b3"]] = 1
    assert rules.check(frame).failing_rows().tolist() == [0, 2]


@pytest.mark.parametrize("relation", ["<=", "<", "==", "!="])
def test_a_rule_with_too_many_cases_is_checked_exactly(relation):
    names = [f"x{n}" for n in range(20)]
    norm = " + ".join(f"abs({name})" for name in names)
    rules = cdgmc.compile(f"{norm} - min(x0, max(x1, 0)) {relation} 3")
    tenths = np.random.default_rng(0).integers(-3, 4, (400, 20))
    frame = pd.DataFrame(tenths / 10, columns=names)
    frame.loc[0, "x5"] = np.nan
    left = [Fraction(int(abs(row).sum() - min(row[0], max(row[1], 0))), 10) for row in tenths]
    failing = [n for n in range(1, 400) if not eval(f"left {relation} 3", {"left": left[n]})]
    report = rules.check(frame)
    assert (report.failing_rows().tolist(), report.rules[0].skipped) == (failing, 1)
    with pytest.raises(RulesTooLarge, match="cases"):
        rules.layer()


@pytest.mark.filterwarnings("always")
def test_check_counts_rows_against_rules_that_contradict(tmp_path, capsys):
    (tmp_path / "r.cdg").write_text("a > 5\na < 2\nb >= 0\nc >= 0")
    (tmp_path / "t.csv").write_text("a,b,c\n1,1,\n9,,\n")
    assert main(["check", str(tmp_path / "r.cdg"), str(tmp_path / "t.csv")]) == 1
    out, err = capsys.readouterr()
    assert "lines 1 and 2 contradict" in err
    assert "a > 5" in out
    assert "b >= 0" not in out
    assert "2 of 4 rules are broken by no row; 2 of them skipped" in out
    assert "no row could be judged on line 4" in out


def test_combined_rules_name_each_source():
    documents = [parse_document("\na > 5", "first"), parse_document("a < 2", "second")]
    with pytest.raises(RulesContradict, match=r"(?s)first:2:1.*and in second:\n +1 \| a < 2"):
        bind(combine(documents), {"a": ColumnType()}).plan  # noqa: B018

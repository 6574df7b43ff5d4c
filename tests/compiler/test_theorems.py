"""The paper's theorems on random rules, for both back ends, judged by the oracle."""

from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

import cdgmc
from cdgmc.runtime.tensors.module import PlanLayer
from tests import oracle
from tests.strategies import systems

REAL_KINDS = ["strict", "equality", "thin", "conditional"]
GRID_KINDS = ["integer", "decimal", "mixed", "conditional integer"]
DTYPES = [np.float32, np.float64]


def layers_of(rules):
    """The code that a generated module holds, and the fused kernel."""
    return PlanLayer(rules.plan), rules.layer()


def random_rows(seed, width, magnitude, dtype):
    """Gaussian rows, and rows of few distinct values, where ties are common."""
    random = np.random.default_rng(seed)
    smooth = random.normal(0, 5, (12, width))
    coarse = [random.integers(-3, 4, (6, width)), random.integers(-20, 21, (6, width)) / 10]
    return (np.concatenate([smooth, *coarse]) * float(magnitude)).astype(dtype)


def with_implied_equalities(formulas, space):
    """An inequality that can only hold as an equality is judged as one."""

    def rewrite(formula):
        if formula[0] == "and":
            return "and", *map(rewrite, formula[1:])
        equality = (*formula[:3], "==")
        return equality if formula[0] == "cmp" and space.implies(equality) else formula

    return list(map(rewrite, formulas))


def draw_case(data, kind, dtype):
    largest = 12 if kind in REAL_KINDS else 1 if dtype is np.float32 else 9
    magnitude = Fraction(10) ** data.draw(st.integers(-6 if kind in REAL_KINDS else 0, largest))
    columns, formulas, steps = data.draw(systems(kind, magnitude))
    space = oracle.Space(columns, formulas, steps)
    assume(space.allows())
    rules = cdgmc.compile(oracle.rule_file(columns, formulas, steps))
    x = random_rows(data.draw(st.integers(0, 2**32)), len(columns), magnitude, dtype)
    return columns, with_implied_equalities(formulas, space), steps, space, rules, x


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", REAL_KINDS + GRID_KINDS)
@given(data=st.data())
def test_every_row_complies_and_valid_rows_are_kept(kind, dtype, data):
    """Theorems 3.3 and 3.5. No error is allowed, which is Corollary 3.4: no interval is empty."""
    columns, formulas, steps, _, rules, x = draw_case(data, kind, dtype)

    def valid(floats):
        row = oracle.exact_row(columns, floats.tolist(), steps, dtype)
        return oracle.is_valid(formulas, row, steps, dtype)

    for layer in layers_of(rules):
        y = layer(torch.from_numpy(x)).numpy()
        assert all(map(valid, y))
        # Outputs lie on boundaries, so they and their neighbours are the hardest inputs to judge.
        nudges = np.random.default_rng(0).choice([-np.inf, np.inf], y.shape).astype(dtype)
        hard = np.concatenate([x, y, np.where(x > 0, np.nextafter(y, nudges), y)])
        for before, after in zip(hard, layer(torch.from_numpy(hard)).numpy(), strict=True):
            assert before.tobytes() == after.tobytes() if valid(before) else valid(after)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", [*REAL_KINDS, "integer", "decimal", "conditional integer"])
@given(data=st.data())
def test_each_column_moves_least(kind, dtype, data):
    """Theorem 3.6: given the earlier columns, no nearer value could have been completed."""
    columns, _, steps, space, rules, x = draw_case(data, kind, dtype)
    x = x[::4]
    for layer in layers_of(rules):
        for before, after in zip(x, layer(torch.from_numpy(x)).numpy(), strict=True):
            given_row = oracle.exact_row(columns, before.tolist(), steps, dtype)
            row = oracle.exact_row(columns, after.tolist(), steps, dtype)
            size = max(map(abs, [*given_row.values(), *row.values()]))
            rounding = Fraction(float(np.finfo(dtype).eps)) * size * (1 if steps else 4096)
            for count, name in enumerate(columns):
                earlier = {other: row[other] for other in columns[:count]}
                nearer = abs(row[name] - given_row[name]) - rounding - Fraction(1, 10**25)
                assert nearer <= 0 or not space.has_nearer(earlier, name, given_row[name], nearer)


@pytest.mark.parametrize("kind", ["strict", "equality", "integer", "conditional", "mixed"])
@given(data=st.data())
def test_contradictions_list_a_minimal_set_of_lines(kind, data):
    columns, formulas, steps = data.draw(systems(kind))
    formulas += [("not", formula) for formula in data.draw(systems(kind))[1]]
    columns = list("abcde")
    assume(not oracle.Space(columns, formulas, steps).allows())
    # One rule that reads every column makes them one group, and so one error.
    formulas.append(("or", *(("cmp", dict.fromkeys(columns, 1), c, ">") for c in (-999, -998))))
    with pytest.raises(cdgmc.RuleError) as raised:
        cdgmc.compile(oracle.rule_file(columns, formulas, steps))

    def can_hold(lines):
        grids = dict(s for n, s in enumerate(steps.items(), len(formulas) + 1) if n in lines)
        kept = [formula for n, formula in enumerate(formulas, 1) if n in lines]
        return oracle.Space(columns, kept, grids).allows()

    lines = set(raised.value.lines)
    assert not can_hold(lines)
    assert str(raised.value).count("error:") > 1 or all(can_hold(lines - {n}) for n in lines)


@pytest.mark.parametrize("kind", ["strict", "equality", "integer", "conditional"])
@given(data=st.data())
def test_the_order_of_lines_does_not_matter(kind, data):
    columns, formulas, steps = data.draw(systems(kind))
    assume(oracle.Space(columns, formulas, steps).allows())
    x = torch.from_numpy(random_rows(0, len(columns), 1, np.float64))
    lines = oracle.rule_file(columns, formulas, steps, order=False).split("\n")
    first, second = (cdgmc.compile("\n".join(each)) for each in (lines, lines[::-1]))
    assert first.order == second.order
    assert torch.equal(first.layer()(x), second.layer()(x))

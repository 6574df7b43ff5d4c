import itertools
import os
import random
import subprocess
import sys
import time

import pytest
import z3

import cdgmc
from cdgmc.compiler import limits, solver_work
from cdgmc.compiler.bound import BoundRules
from cdgmc.compiler.system import System
from cdgmc.compiler.types import open_types
from cdgmc.grammar.document import parse_document
from cdgmc.grammar.source import RulesTooLarge
from cdgmc.targets import explain


def sums(seed, columns, count, width, largest=3):
    generator = random.Random(seed)
    return [
        " + ".join(
            f"{generator.choice([-1, 1]) * generator.randint(1, largest)} * x{column}"
            for column in generator.sample(range(columns), width)
        )
        for _ in range(count)
    ]


def integers(count):
    return "integer " + ", ".join(f"x{column}" for column in range(count))


def disjunctions(seed, columns, count):
    sides = sums(seed, columns, 2 * count, 2)
    return [f"{a} >= 1 or {b} >= 2" for a, b in zip(sides[::2], sides[1::2], strict=True)]


def pigeons(count, holes):
    apart = [f"x{a} != x{b}" for a, b in itertools.combinations(range(count), 2)]
    return [integers(count), *(f"1 <= x{column} <= {holes}" for column in range(count)), *apart]


MODEST = "\n".join([*(f"{left} >= -5" for left in sums(0, 6, 12, 3)), *disjunctions(0, 6, 2)])
HARD = {
    "dense": [f"{left} >= -5" for left in sums(0, 12, 60, 6)],
    "disjunctions": disjunctions(1, 12, 30),
    "pigeons": pigeons(14, 13),
    "long integers": [integers(9), *(f"1 <= {left} <= 99" for left in sums(0, 9, 9, 9, 10**12))],
    "list": ["order a, b", "b >= a", f"b in {set(range(0, 2100, 3))}"],
}


def outcome(text, steps=None):
    """The plan or the refusal, and the work that is left then."""
    document, budget = parse_document(text), limits.Budget(steps)
    try:
        return BoundRules(document, open_types(document), budget=budget).plan, budget.left
    except RulesTooLarge as refusal:
        return str(refusal), budget.left


def expanded(document):
    system = System(document, open_types(document), limits.Budget())
    system.normalise(document.statements, [])
    system.expand(avoid_codes=False)
    return system


def test_a_clock_that_jumps_changes_nothing(monkeypatch):
    expected = cdgmc.compile(MODEST)
    explanation, hours = expected.explain(), itertools.count(0.0, 3600)
    for clock in ("monotonic", "perf_counter", "process_time", "time"):
        monkeypatch.setattr(time, clock, lambda: next(hours))
    rules = cdgmc.compile(MODEST)
    assert (rules.plan, rules.explain()) == (expected.plan, explanation)


def test_z3_is_given_no_time_limit(monkeypatch):
    options = set()
    original = z3.Solver.set

    def recording(solver, **given):
        options.update(given)
        original(solver, **given)

    monkeypatch.setattr(z3.Solver, "set", recording)
    cdgmc.compile(f"integer x0\n{MODEST}").explain()
    assert options == {"rlimit", "ctrl_c"}


@pytest.mark.parametrize("kind", HARD)
def test_a_small_limit_refuses_at_the_same_point_twice(kind):
    text = "\n".join(HARD[kind])
    first = outcome(text, 300_000)
    assert "the limit of 300,000 steps of work" in first[0]
    cdgmc.compile(MODEST)
    assert outcome(text, 300_000) == first


def test_the_count_is_the_same_in_a_fresh_process_with_other_hashes():
    code = f"from {__name__} import MODEST, outcome; print(outcome(MODEST)[1])"
    environment = os.environ | {"PYTHONHASHSEED": "77", "PYTHONPATH": os.pathsep.join(sys.path)}
    left = subprocess.check_output([sys.executable, "-c", code], env=environment)
    assert int(left) == outcome(MODEST)[1]


def test_every_limit_gives_the_plan_or_a_refusal():
    text = 'category c: "a", "b"\nif c == "a" then x >= y\nx <= z\nz <= x\ny + z <= 1'
    plan, left = outcome(text, 10**6)
    needed = 10**6 - left
    assert all("steps of work" in outcome(text, steps)[0] for steps in range(1, needed, 47))
    assert outcome(text, needed + 1000)[0] == plan


def test_a_question_in_many_slices_has_the_same_answer(monkeypatch):
    monkeypatch.setattr(solver_work, "_LEAST_PRICE_AHEAD", 1000)
    answers = []
    original = z3.Z3_solver_check_assumptions

    def recording(*arguments):
        answers.append(original(*arguments))
        return answers[-1]

    monkeypatch.setattr(z3, "Z3_solver_check_assumptions", recording)
    for holes in (5, 6):
        document = parse_document("\n".join(pigeons(6, holes)))
        system = expanded(document)
        assert system.solver(system.clauses).satisfiable() == (holes == 6)
    assert z3.Z3_L_UNDEF in answers


def test_z3_reports_every_counter_that_has_a_price():
    bands = (f"1 <= {left} <= 30" for left in sums(0, 5, 5, 5, 99))
    document = parse_document("\n".join([integers(5), *bands, "x0 != 0", "x1 >= 0 or x2 >= 0"]))
    system = expanded(document)
    solver = system.solver(system.clauses)
    solver.satisfiable()
    assert len(solver._metered._counts) == 6


def test_explain_names_its_limit_and_stops_at_the_same_rule_twice(monkeypatch):
    rules = cdgmc.compile("\n".join(f"x >= {-bound}" for bound in range(40)))
    monkeypatch.setattr(explain, "_STEPS_FOR_REDUNDANCY", 10_000)
    text = rules.explain()
    assert "limit of 10,000 steps of work" in text
    assert 0 < text.count("follows from") < 39
    assert rules.explain() == text


def test_a_rule_for_each_postal_code_leaves_room():
    rules = (f'if code == {10_000 + 7 * n} then city == "c{n % 500}"' for n in range(630))
    assert outcome("\n".join(["integer code", *rules]))[1] > 0.9 * limits.MAX_STEPS

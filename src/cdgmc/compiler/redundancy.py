"""Prove that an inequality follows from others: a float LP proposes, exact arithmetic confirms."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import highspy
import numpy as np

from cdgmc.compiler.clauses import weight
from cdgmc.compiler.limits import Budget
from cdgmc.plan.steps import STRICT, Atom

_LARGEST_COST = Fraction(10**15)
_NEGLIGIBLE = 1e-9


class Implications:
    """Writes one atom as a non-negative combination of the others (Farkas' lemma).

    The LP has a row a column and a variable an atom, so its basis stays small, and each question
    changes only the right-hand side, so it starts warm.
    """

    def __init__(self, atoms: Sequence[Atom], budget: Budget) -> None:
        self._atoms, self._budget = atoms, budget
        self._entries = sum(len(atom.terms) for atom in atoms)
        budget.spend(500 + 2 * weight(atoms))
        names = sorted({name for atom in atoms for name, _ in atom.terms})
        self._row_of = {name: row for row, name in enumerate(names)}
        self._rows = np.arange(len(names), dtype=np.int32)
        self._sizes = [max(abs(value) for _, value in atom.terms) for atom in atoms]
        self._costs = [
            float(max(-_LARGEST_COST, min(_LARGEST_COST, Fraction(atom.constant, size))))
            for atom, size in zip(atoms, self._sizes, strict=True)
        ]
        model = highspy.HighsLp()
        model.num_col_, model.num_row_ = len(atoms), len(names)
        model.col_cost_ = np.array(self._costs)
        model.col_lower_, model.col_upper_ = np.zeros(len(atoms)), np.full(len(atoms), math.inf)
        model.row_lower_ = model.row_upper_ = np.zeros(len(names))
        model.a_matrix_.start_ = np.cumsum([0, *(len(atom.terms) for atom in atoms)]).tolist()
        model.a_matrix_.index_ = [self._row_of[name] for atom in atoms for name, _ in atom.terms]
        model.a_matrix_.value_ = [
            value / size
            for atom, size in zip(atoms, self._sizes, strict=True)
            for _, value in atom.terms
        ]
        self._lp: Any = highspy.Highs()  # type: ignore[no-untyped-call]
        self._lp.setOptionValue("output_flag", False)
        self._lp.setOptionValue("presolve", "off")
        self._lp.setOptionValue("simplex_iteration_limit", 10_000)
        self._lp.passModel(model)

    def slack(self, index: int) -> Fraction | None:
        """By how much the other atoms imply this one, or None if that was not proved."""
        target = np.zeros(len(self._rows))
        for name, value in self._atoms[index].terms:
            target[self._row_of[name]] = value / self._sizes[index]
        self.withdraw(index)
        self._lp.changeRowsBounds(len(target), self._rows, target, target)
        self._lp.run()
        iterations = max(self._lp.getInfo().simplex_iteration_count, 0)  # -1 if it failed
        self._budget.spend(150 + (4 + iterations) * (5 + self._entries // 200))
        support = None
        if self._lp.getModelStatus() == highspy.HighsModelStatus.kOptimal:
            cost = self._costs[index]
            if self._lp.getObjectiveValue() <= cost + _NEGLIGIBLE * (1 + abs(cost)):
                _, basis = self._lp.getBasicVariables()
                support = [variable for variable in basis.tolist() if variable >= 0]
        self._lp.changeColBounds(index, 0, math.inf)
        if support is None:
            return None
        others = [self._atoms[variable] for variable in support if variable != index]
        return _confirm(self._atoms[index], others, self._budget)

    def withdraw(self, index: int) -> None:
        """Stop using this atom in proofs."""
        self._lp.changeColBounds(index, 0, 0)


def _confirm(target: Atom, support: Sequence[Atom], budget: Budget) -> Fraction | None:
    # One equation a column: the weights times the support's coefficients give the target's.
    equations: dict[str, dict[int, int]] = {}
    for unknown, atom in [*enumerate(support), (-1, target)]:
        for name, value in atom.terms:
            equations.setdefault(name, {})[unknown] = value
    weights = _solve(list(equations.values()), budget)
    if weights is None or any(factor < 0 for factor in weights.values()):
        return None
    used = [(factor, support[unknown]) for unknown, factor in weights.items() if factor]
    slack = Fraction(target.constant) - sum(factor * atom.constant for factor, atom in used)
    strict_enough = target.relation not in STRICT or any(a.relation in STRICT for _, a in used)
    return slack if slack > 0 or (slack == 0 and strict_enough) else None


def _solve(equations: list[dict[int, int]], budget: Budget) -> dict[int, Fraction] | None:
    """Sparse elimination in integers. Key -1 is the right-hand side; free unknowns are 0."""
    pivots = []
    while equations:
        equations.sort(key=len, reverse=True)
        pivot = equations.pop()
        unknown = max(pivot, default=None)
        if unknown == -1:
            return None
        if unknown is None:
            continue
        pivots.append((unknown, pivot))
        words = max(map(int.bit_length, pivot.values())) // 64
        entries = len(pivot) + sum(len(other) for other in equations if unknown in other)
        budget.spend(10 + len(equations) // 8 + entries * (8 + 2 * words + words**2 // 4) // 8)
        for position, other in enumerate(equations):
            if unknown in other:
                divisor = math.gcd(pivot[unknown], other[unknown])
                keep, take = pivot[unknown] // divisor, other[unknown] // divisor
                merged = {key: keep * value for key, value in other.items()}
                for key, value in pivot.items():
                    merged[key] = merged.get(key, 0) - take * value
                divisor = math.gcd(*merged.values())
                equations[position] = {k: value // divisor for k, value in merged.items() if value}
    solution: dict[int, Fraction] = {}
    for unknown, pivot in reversed(pivots):
        known = sum(value * solution[key] for key, value in pivot.items() if solution.get(key))
        solution[unknown] = Fraction(pivot.get(-1, 0) - known, pivot[unknown])
    return solution

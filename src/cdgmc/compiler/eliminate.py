"""Fourier-Motzkin elimination over clauses: one connected group of columns to its steps."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from cdgmc.compiler import lattice
from cdgmc.compiler.ancestry import Ancestry
from cdgmc.compiler.atoms import cancel, on_grid
from cdgmc.compiler.clauses import (
    canonical,
    columns_of,
    derive,
    disjunction,
    split_equalities,
    subsumes,
    weight,
)
from cdgmc.compiler.limits import check_size
from cdgmc.compiler.system import System
from cdgmc.compiler.working_set import WorkingSet, add_unless_subsumed, is_bound, role
from cdgmc.plan.steps import TOLERANCE_SIGN, Atom, Clause, Group, Lattice, Step


class Elimination:
    """Every written clause stays in the plan, so no pruning here can let a violation through."""

    def __init__(self, system: System, clauses: Iterable[Clause]) -> None:
        self._system, self._grids = system, system.grids
        self.working = WorkingSet(system)
        self._ancestry = Ancestry()
        self._wholes: list[lattice.Whole] = []
        self._clauses = sorted(clauses, key=canonical)
        self._unplaced: dict[str, list[Clause]] = defaultdict(list)
        self._eliminated: set[str] = set()
        self._exact = True
        written = [clause for clause in self._clauses if not clause.derived]
        distinct = {(clause.atoms, clause.reads): clause for clause in reversed(written)}
        for clause in reversed(distinct.values()):
            for name in columns_of(clause):
                self._unplaced[name].append(clause)
        for clause in self._clauses:
            self.working.add(clause)

    def run(self, last_first: Iterable[str]) -> Group:
        steps = [self._eliminate(column) for column in last_first][::-1]
        tolerant = any(
            TOLERANCE_SIGN[atom.relation] for clause in self._clauses for atom in clause.atoms
        )
        derived = any(clause.derived for step in steps for clause in step.clauses)
        written_first = (tolerant and derived) or any(step.lattice for step in steps)
        return Group(tuple(steps), written_first, self._exact)

    def _eliminate(self, column: str) -> Step:
        clauses = self.working.take(column)
        limits = self._limits_of(column, clauses)
        self._eliminated.add(column)
        self._ancestry.eliminate(column)
        wholes = [whole for whole in self._wholes if column in whole.terms]
        self._wholes = [whole for whole in self._wholes if column not in whole.terms]
        grid = [lattice.Whole({column: 1})] if column in self._grids else []
        equations = [clause for clause in clauses if role(clause, column) == "equation"]
        strides = None
        if equations:
            pivot = min(equations, key=lambda clause: _pivot_rank(clause.atoms[0], column))
            self._keep(lattice.substitute(wholes + grid, pivot, column))
            derived = list(self._substitute(pivot, clauses, column))
        else:
            if wholes:
                strides, without = lattice.merge(wholes + grid, column)
                self._keep(without)
            derived = self._resolve(clauses, column, strides)
        self._admit(derived)
        if (equations and derived) or strides:
            self._ancestry.forget()
        kind = self._system.types[column]
        return Step(
            column,
            limits,
            kind.scale,
            fixed=column in self._system.document.fixed,
            category=kind.kind == "category",
            lattice=strides,
            type_rule=self._system.type_rule(column) if kind.step else None,
        )

    def _limits_of(self, column: str, clauses: Sequence[Clause]) -> tuple[Clause, ...]:
        unplaced = self._unplaced.pop(column, ())
        ready = (clause for clause in unplaced if self._eliminated.isdisjoint(columns_of(clause)))
        written = self._split(ready, column)
        self._system.budget.spend(100 + len(written) * sum(clause.derived for clause in clauses))
        derived = [
            clause
            for clause in self._split((clause for clause in clauses if clause.derived), column)
            if any(atom.room for atom in clause.atoms)
            or not any(subsumes(other, clause) for other in written)
        ]
        return (*written, *derived)

    def _split(self, clauses: Iterable[Clause], column: str) -> list[Clause]:
        budget = self._system.budget
        return [
            part
            for clause in clauses
            for part in split_equalities(clause, column, self._grids, budget)
        ]

    def _keep(self, wholes: Iterable[lattice.Whole]) -> None:
        reduced = (whole.reduced(self._grids) for whole in wholes)
        self._wholes += [whole for whole in reduced if whole.terms]

    def _admit(self, derived: Sequence[Clause]) -> None:
        fresh = []
        for clause in sorted(derived, key=canonical):
            if (simpler := self.working.simplified(clause)) is not None:
                self.working.add(simpler)
                fresh.append(simpler)
        check_size(len(self.working))
        if self.working.prune_bounds(fresh):
            self._ancestry.forget()
        self.working.prune_disjunctions(fresh)

    def _substitute(
        self, pivot: Clause, clauses: Sequence[Clause], column: str
    ) -> Iterator[Clause]:
        for clause in clauses:
            self._system.budget.spend(5 * weight(clause.atoms + pivot.atoms * len(clause.atoms)))
            atoms = (
                cancel(pivot.atoms[0], atom, column, self._grids)
                if atom.coefficient(column)
                else atom
                for atom in clause.atoms
            )
            if (kept := disjunction(atoms, self._grids)) is not None:
                yield derive(kept, pivot, clause)

    def _resolve(
        self, clauses: Sequence[Clause], column: str, strides: Lattice | None
    ) -> list[Clause]:
        """The conditions under which `column` has a value.

        It has none exactly when a lower bound, through a chain of overlapping holes, passes an
        upper bound. So lower bounds are carried across holes until nothing new appears.
        """
        by_role: dict[str, list[Clause]] = defaultdict(list)
        grids = self._grids | {column} if strides else self._grids
        for clause in self._split(clauses, column):
            if strides:
                atoms = tuple(
                    lattice.in_strides(atom, column, strides, grids) for atom in clause.atoms
                )
                clause = derive(atoms, clause, Clause((), strides.rules, reads=strides.reads))
            by_role[role(clause, column)].append(clause)
        lowers, uppers = by_role["lower"], by_role["upper"]
        pending = list(lowers) if uppers else []
        while pending and by_role["hole"]:
            lower = pending.pop()
            self._system.budget.spend(len(lowers) // 4)
            for hole in by_role["hole"] if lower in lowers else ():
                check_size(len(lowers))
                higher = self._resolvent(lower, hole, column, grids)
                if higher and add_unless_subsumed(lowers, higher, self._system.budget):
                    pending.append(higher)
        return self._combine(lowers, uppers, column, grids)

    def _combine(
        self, lowers: list[Clause], uppers: list[Clause], column: str, grids: frozenset[str]
    ) -> list[Clause]:
        ancestry = self._ancestry
        # Rounding to a grid makes new bounds that no combination gives, so the test is for reals.
        traced = column not in grids
        upper_lineages = [
            ancestry.of(clause) if traced and is_bound(clause) else None for clause in uppers
        ]
        derived: list[Clause] = []
        for lower in lowers:
            self._system.budget.spend(len(uppers) // 3)
            of_lower = ancestry.of(lower) if traced and is_bound(lower) else None
            for upper, of_upper in zip(uppers, upper_lineages, strict=True):
                lineage = None
                if of_lower and of_upper:
                    lineage = ancestry.combined(of_lower, of_upper)
                    if lineage is None:
                        continue  # others imply this combination
                check_size(len(derived))
                if clause := self._resolvent(lower, upper, column, grids):
                    derived.append(clause)
                    if lineage and is_bound(clause) and not on_grid(clause.atoms[0].terms, grids):
                        rival = self.working.bound_on(clause.atoms[0].terms)
                        ancestry.record(clause, lineage, rival)
        return derived

    def _resolvent(
        self, lower: Clause, other: Clause, column: str, grids: frozenset[str]
    ) -> Clause | None:
        below = [atom for atom in lower.atoms if atom.coefficient(column)]
        above = [atom for atom in other.atoms if atom.coefficient(column) < 0]
        combined = len(above) * weight(below) + len(below) * weight(above)
        self._system.budget.spend(10 + 5 * combined + 2 * (len(lower.atoms) + len(other.atoms)))
        atoms: list[Atom | bool] = [
            *(atom for atom in lower.atoms if atom not in below),
            *(atom for atom in other.atoms if atom not in above),
            *(cancel(low, high, column, grids) for low in below for high in above),
        ]
        if column in grids:
            self._exact &= any(
                all(
                    abs(atom.coefficient(column)) == 1 and on_grid(atom.terms, grids)
                    for atom in side
                )
                for side in (below, above)
            )
        kept = disjunction(atoms, grids)
        return None if kept is None else derive(kept, lower, other)


def _pivot_rank(equation: Atom, column: str) -> tuple[bool, int, int]:
    return equation.relation == "~=", abs(equation.coefficient(column)), len(equation.terms)

"""Exact questions about clauses, answered by z3."""

import math
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from itertools import islice, product

import z3

from cdgmc.compiler.atoms import cancel, on_grid
from cdgmc.compiler.clauses import weight
from cdgmc.compiler.limits import Budget, TooLarge
from cdgmc.compiler.solver_work import MeteredSolver
from cdgmc.plan.steps import EQUALITIES, STRICT, Atom, Clause

_FIRST_TRY_STEPS = 300_000
_MOST_PAIRS = 1000


class Solver:
    """A set of clauses, read without tolerances. Column names never reach z3's parser."""

    def __init__(self, grids: Container[str], budget: Budget) -> None:
        self._grids, self._budget, self._context = grids, budget, budget.z3_context
        self._metered = MeteredSolver(budget)
        self._z3 = self._metered.z3
        self._names: dict[str, str] = {}
        self._undeclared: list[str] = []
        self._clauses: list[Clause] = []
        self._optional: list[Sequence[Clause]] = []
        self._switches: list[z3.BoolRef] = []
        self.last_core: list[int] = []  # after an unsatisfiable question: switches that suffice

    def add(self, clauses: Iterable[Clause]) -> None:
        clauses = list(clauses)
        self._clauses += clauses
        self._assert(self._all(clauses))

    def add_optional(self, clauses: Sequence[Clause]) -> int:
        """Add clauses that count only when the returned switch is passed to a question."""
        switch = len(self._switches)
        self._optional.append(clauses)
        self._undeclared.append(f"(declare-const s{switch} Bool)")
        self._assert(f"(=> s{switch} {self._all(clauses)})")
        self._switches.append(z3.Bool(f"s{switch}", self._context))
        return switch

    def satisfiable(self, switches: Iterable[int] = ()) -> bool:
        return self._decide(sorted(switches), _FIRST_TRY_STEPS)

    def _decide(self, switches: list[int], patience: float) -> bool:
        chosen = [self._switches[switch] for switch in switches]
        can_retry = patience < math.inf and len({name in self._grids for name in self._names}) == 2
        answer = self._metered.check(chosen, patience if can_retry else math.inf)
        if answer == z3.Z3_L_FALSE:
            core = self._z3.unsat_core() if chosen else ()
            self.last_core = sorted(int(literal.decl().name()[1:]) for literal in core)
        elif answer == z3.Z3_L_UNDEF and can_retry:
            self.last_core = switches
            return not self._refuted_without_reals(switches) and self._decide(switches, math.inf)
        if answer == z3.Z3_L_UNDEF:
            raise TooLarge("the solver could not decide whether they can all hold")
        return bool(answer == z3.Z3_L_TRUE)

    def _refuted_without_reals(self, switches: Sequence[int]) -> bool:
        """Branching on integers can run forever while real columns are beside them.

        Eliminating those from the linear clauses leaves bounds that tighten to whole numbers.
        """
        clauses = [*self._clauses, *(c for switch in switches for c in self._optional[switch])]
        atoms = {clause.atoms[0] for clause in clauses if len(clause.atoms) == 1}
        for column in sorted(name for name in self._names if name not in self._grids):
            reading = sorted(atom for atom in atoms if atom.coefficient(column))
            pivots = [atom for atom in reading if atom.relation in EQUALITIES]
            lows = [atom for atom in reading if atom.coefficient(column) > 0]
            highs = [atom for atom in reading if atom.coefficient(column) < 0]
            pairs = product(pivots[:1], reading) if pivots else product(lows, highs)
            tried = list(islice(pairs, _MOST_PAIRS))
            self._budget.spend(len(atoms) + 6 * sum(map(weight, tried)))
            derived = {cancel(*pair, column, self._grids) for pair in tried}
            if False in derived:
                return True
            atoms = atoms.difference(reading) | {new for new in derived if isinstance(new, Atom)}
        wholes = Solver(self._grids, self._budget)
        wholes.add(Clause((atom,), ()) for atom in sorted(atoms))
        return not wholes.satisfiable()

    def implies(self, clauses: Iterable[Clause], switches: Iterable[int] = ()) -> bool:
        negation = f"(not {self._all(clauses)})"
        self._assert("true")  # declares new columns outside the scope that is popped
        self._z3.push()
        self._assert(negation)
        implied = not self.satisfiable(switches)
        self._z3.pop()
        return implied

    def minimal_core(self) -> list[int]:
        """A core that becomes satisfiable without any one of its switches."""
        needed: list[int] = []
        undecided = self.last_core
        with suppress(TooLarge):  # out of work: what is left still conflicts
            while undecided:
                if self.satisfiable(needed + undecided[:-1]):
                    needed.append(undecided.pop())
                else:
                    undecided = sorted(set(self.last_core).intersection(undecided))
        return sorted(needed + undecided)

    def _assert(self, formula: str) -> None:
        self._budget.spend(60)
        self._z3.from_string("".join(self._undeclared) + f"(assert {formula})")
        self._undeclared.clear()

    def _name(self, column: str) -> str:
        if column not in self._names:
            self._names[column] = f"c{len(self._names)}"
            sort = "Int" if column in self._grids else "Real"
            self._undeclared.append(f"(declare-const {self._names[column]} {sort})")
        return self._names[column]

    def _all(self, clauses: Iterable[Clause]) -> str:
        formulas = (f"(or false {' '.join(map(self._atom, clause.atoms))})" for clause in clauses)
        return f"(and true {' '.join(formulas)})"

    def _atom(self, atom: Atom) -> str:
        self._metered.note(atom)
        point = "" if on_grid(atom.terms, self._grids) else ".0"

        def literal(value: int) -> str:
            return f"{value}{point}" if value >= 0 else f"(- {-value}{point})"

        def column(name: str) -> str:
            whole = point and name in self._grids
            return f"(to_real {self._name(name)})" if whole else self._name(name)

        scale = atom.constant.denominator
        terms = " ".join(
            f"(* {literal(value * scale)} {column(name)})" for name, value in atom.terms
        )
        inequality = ">" if atom.relation in STRICT else ">="
        relation = "=" if atom.relation in EQUALITIES else inequality
        return f"({relation} (+ {terms} {literal(0)}) {literal(-atom.constant.numerator)})"

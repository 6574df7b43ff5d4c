"""Exact questions about clauses, answered by z3."""

from collections.abc import Container, Iterable, Sequence
from fractions import Fraction

import z3

from cdgmc.compiler.atoms import on_grid, plain
from cdgmc.compiler.limits import Budget, TooLarge
from cdgmc.compiler.portable.plan import EQUALITIES, STRICT, Atom, Clause, Exact


class Solver:
    """A set of clauses, read without tolerances. Column names never reach z3's parser."""

    def __init__(self, grids: Container[str], budget: Budget, context: z3.Context) -> None:
        self._grids, self._budget, self._context = grids, budget, context
        self._z3 = z3.SimpleSolver(ctx=context)
        self._names: dict[str, str] = {}
        self._undeclared: list[str] = []
        self._switches: list[z3.BoolRef] = []
        self.last_core: list[int] = []  # after an unsatisfiable question: switches that suffice

    def add(self, clauses: Iterable[Clause]) -> None:
        self._assert(self._all(clauses))

    def add_optional(self, clauses: Iterable[Clause]) -> int:
        """Add clauses that count only when the returned switch is passed to a question."""
        switch = len(self._switches)
        self._undeclared.append(f"(declare-const s{switch} Bool)")
        self._assert(f"(=> s{switch} {self._all(clauses)})")
        self._switches.append(z3.Bool(f"s{switch}", self._context))
        return switch

    def satisfiable(self, switches: Iterable[int] = ()) -> bool:
        self._budget.check()
        self.last_core = []
        self._z3.set(timeout=int(1000 * self._budget.seconds_left()) + 1)
        chosen = [self._switches[switch].as_ast() for switch in switches]
        answer = z3.Z3_solver_check_assumptions(
            self._context.ref(), self._z3.solver, len(chosen), (z3.Ast * len(chosen))(*chosen)
        )
        if answer == z3.Z3_L_UNDEF:
            self._budget.check()
            raise TooLarge("the solver could not decide whether they can all hold")
        if answer == z3.Z3_L_FALSE and chosen:
            self.last_core = sorted(int(each.decl().name()[1:]) for each in self._z3.unsat_core())
        return bool(answer == z3.Z3_L_TRUE)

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
        try:
            while undecided:
                if self.satisfiable(needed + undecided[:-1]):
                    needed.append(undecided.pop())
                else:
                    undecided = sorted(set(self.last_core).intersection(undecided))
        except TooLarge:
            pass  # out of time: what is left still conflicts
        return sorted(needed + undecided)

    def point(self, columns: Sequence[str]) -> tuple[Exact, ...]:
        """After a satisfiable question: values that satisfy the clauses."""
        model = self._z3.model()
        values = (
            (z3.Int if name in self._grids else z3.Real)(self._name(name), self._context)
            for name in columns
        )
        return tuple(plain(Fraction(model.eval(each, True).as_string())) for each in values)

    def _assert(self, formula: str) -> None:
        self._z3.from_string("".join(self._undeclared) + f"(assert {formula})")
        self._undeclared.clear()

    def _name(self, column: str) -> str:
        if column not in self._names:
            self._names[column] = f"c{len(self._names)}"
            sort = "Int" if column in self._grids else "Real"
            self._undeclared.append(f"(declare-const {self._names[column]} {sort})")
        return self._names[column]

    def _all(self, clauses: Iterable[Clause]) -> str:
        each = (f"(or false {' '.join(map(self._atom, clause.atoms))})" for clause in clauses)
        return f"(and true {' '.join(each)})"

    def _atom(self, atom: Atom) -> str:
        point = "" if on_grid(atom.terms, self._grids) else ".0"

        def literal(value: int) -> str:
            return f"{value}{point}" if value >= 0 else f"(- {-value}{point})"

        def column(name: str) -> str:
            whole = point and name in self._grids
            return f"(to_real {self._name(name)})" if whole else self._name(name)

        scale = atom.constant.denominator
        terms = " ".join(f"(* {literal(value * scale)} {column(n)})" for n, value in atom.terms)
        relation = "=" if atom.relation in EQUALITIES else ">" if atom.relation in STRICT else ">="
        return f"({relation} (+ {terms} {literal(0)}) {literal(-atom.constant.numerator)})"

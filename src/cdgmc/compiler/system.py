"""A document's rules as formulas and clauses, for given column types."""

import copy
from collections.abc import Iterable, Mapping
from fractions import Fraction

from cdgmc.compiler.clauses import Formula, join, to_clauses
from cdgmc.compiler.expressions import rational
from cdgmc.compiler.limits import (
    MAX_CLAUSES_PER_RULE,
    Budget,
    check_size,
    naming_columns,
    too_large,
)
from cdgmc.compiler.normalise import Normaliser
from cdgmc.compiler.solver import Solver
from cdgmc.compiler.types import ColumnType
from cdgmc.grammar.document import Document
from cdgmc.grammar.parser import one_line
from cdgmc.grammar.source import Problem
from cdgmc.grammar.tree import RuleStatement, Statement
from cdgmc.plan.steps import Atom, Clause, Rule


class System:
    """Index i of `rules` is statement i of the file; limits of a table's own types follow."""

    def __init__(self, document: Document, types: Mapping[str, ColumnType], budget: Budget) -> None:
        self.document, self.types, self.budget = document, types, budget
        self._normaliser = Normaliser(types, budget)
        self.grids = self._normaliser.grids
        spans = [statement.span for statement in document.statements]
        self.rules = [Rule(span.line, one_line(span)) for span in spans]
        self._index = {span: index for index, span in enumerate(spans)}
        self.formulas: dict[int, Formula] = {}  # of the statements that are rules
        self.clauses: list[Clause] = []
        self.equalities: list[Clause] = []  # those that inequalities imply
        self.obstacles: list[Problem] = []  # to making a plan

    def normalise(self, statements: Iterable[Statement], problems: list[Problem]) -> None:
        """Find the formulas of the rules among these statements."""
        for rule in statements:
            if not isinstance(rule, RuleStatement):
                continue
            with naming_columns(rule.columns(), rule.span):
                try:
                    self.formulas[self._index[rule.span]] = self._normaliser.rule(rule)
                except Problem as problem:
                    problems.append(problem)
            if self._normaliser.cases > MAX_CLAUSES_PER_RULE:
                reason = f"one rule has more than {MAX_CLAUSES_PER_RULE:,} cases"
                self.obstacles.append(too_large(reason, rule.columns(), rule.span))

    def expand(self, avoid_codes: bool) -> None:
        """Turn the formulas, the columns' ranges and perhaps their missing codes into clauses."""
        for index, formula in self.formulas.items():
            rule = self.document.statements[index]
            with naming_columns(rule.columns(), rule.span):
                self._add(formula, index)
        with naming_columns(self.types):
            self._add_ranges()
            if avoid_codes:
                self._avoid_missing_codes()

    def with_budget(self, budget: Budget) -> "System":
        """A copy for further work, which may go on in another thread."""
        system = copy.copy(self)
        system.budget = budget
        return system

    def solver(self, clauses: Iterable[Clause] = ()) -> Solver:
        solver = Solver(self.grids, self.budget)
        solver.add(clauses)
        return solver

    def type_rule(self, column: str) -> int | None:
        declared = self.document.types.get(column)
        return None if declared is None else self._index[declared.span]

    def _avoid_missing_codes(self) -> None:
        """In a table, a correction must not land on a value that means "no value"."""
        for name, codes in self.document.missing_codes.items():
            column = self.types.get(name)
            for code, statement in codes.items() if column and column.kind == "number" else ():
                steps = rational(Fraction(code, self.types[name].step or 1))
                formula = self._normaliser.is_code(name, steps, False)
                self._add(formula._replace(reads=frozenset({name})), self._index[statement.span])

    def loosen(self, clauses: Iterable[tuple[Clause, Atom]]) -> None:
        """Give these atoms, which can only hold as equalities, the equality tolerance."""
        changes: dict[int, dict[Atom, Atom]] = {}
        for clause, atom in clauses:
            changes.setdefault(clause.rules[0], {})[atom] = atom._replace(relation="~>=")
        for position, clause in enumerate(self.clauses):
            if change := changes.get(clause.rules[0]):
                atoms = tuple(sorted(change.get(atom, atom) for atom in clause.atoms))
                self.clauses[position] = clause._replace(atoms=atoms)
        for index in changes.keys() & self.formulas.keys():  # a column's range has no formula
            self.formulas[index] = self.formulas[index].replacing(changes[index])

    def _add(self, formula: Formula, index: int) -> None:
        self.clauses += to_clauses(formula, index, self.grids, self.budget)
        check_size(len(self.clauses))

    def _add_ranges(self) -> None:
        for name, column in self.types.items():
            limits = column.limits
            if column.kind == "category":
                limits = 0, len(column.labels) - column.closed
            if limits is None or not (column.closed or column.labels):
                continue
            index = self.type_rule(name) if column.kind != "number" else None
            if index is None:
                index = len(self.rules)
                text = f"the labels in column {name!r} (a `category` declaration can add more)"
                if not column.labels:
                    text = f"the {'time of day in' if column.is_temporal else 'dtype of'} {name!r}"
                self.rules.append(Rule(0, text))
            atoms = Atom(((name, 1),), -limits[0], ">="), Atom(((name, -1),), limits[1], ">=")
            self._add(join(True, atoms)._replace(reads=frozenset({name})), index)

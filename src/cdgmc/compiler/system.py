"""A document's rules as formulas and clauses, for given column types."""

from collections.abc import Iterable, Mapping
from fractions import Fraction

from cdgmc.compiler.clauses import Formula, join, to_clauses
from cdgmc.compiler.expressions import rational
from cdgmc.compiler.limits import Budget, TooLarge, check_size
from cdgmc.compiler.normalise import Normaliser
from cdgmc.compiler.solver import Solver
from cdgmc.compiler.types import ColumnType
from cdgmc.grammar.document import Document
from cdgmc.grammar.parser import Node, one_line
from cdgmc.grammar.source import Problem
from cdgmc.plan.steps import Atom, Clause, Rule


class System:
    """Index i of `rules` is statement i of the file; limits of a table's own types follow."""

    def __init__(
        self,
        document: Document,
        types: Mapping[str, ColumnType],
        budget: Budget,
        problems: list[Problem],
        statements: Iterable[int] | None = None,
    ) -> None:
        self.document, self.types, self.budget = document, types, budget
        source = document.source
        self._normaliser = Normaliser(source, types, budget)
        self.grids = self._normaliser.grids
        self.rules = [Rule(source.line_of(s.span), one_line(source, s.span)) for s in self._all]
        self._index = {statement.span: index for index, statement in enumerate(self._all)}
        self.formulas: dict[int, Formula] = {}  # of the statements that are rules
        self.clauses: list[Clause] = []
        self.equalities: list[Clause] = []  # those that inequalities imply
        for index in range(len(self._all)) if statements is None else statements:
            statement = self._all[index]
            try:
                if statement.kind == "rule":
                    self.formulas[index] = self._normaliser.rule(statement)
                    self._add(self.formulas[index], index)
            except Problem as problem:
                problems.append(problem)
            except TooLarge as reason:
                raise reason.in_group(set(statement.columns()), statement.span) from None
        try:
            self._add_ranges()
        except TooLarge as reason:
            raise reason.in_group(types) from None

    @property
    def _all(self) -> list[Node]:
        return self.document.statements

    def solver(self, clauses: Iterable[Clause] = ()) -> Solver:
        solver = Solver(self.grids, self.budget)
        solver.add(clauses)
        return solver

    def type_rule(self, column: str) -> int | None:
        declared = self.document.types.get(column)
        return None if declared is None else self._index[declared.statement.span]

    def avoid_missing_codes(self) -> None:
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
            index = self.type_rule(name) if column.kind == "category" else None
            if index is None:
                index = len(self.rules)
                text = f"the labels in column {name!r} (a `category` declaration can add more)"
                self.rules.append(Rule(0, text if column.labels else f"the dtype of {name!r}"))
            atoms = Atom(((name, 1),), -limits[0], ">="), Atom(((name, -1),), limits[1], ">=")
            self._add(join(True, atoms)._replace(reads=frozenset({name})), index)

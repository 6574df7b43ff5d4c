"""A rule's syntax tree to a formula over atoms of the form `linear expression >= 0` or `> 0`."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import sympy

from cdgmc.compiler.atoms import make_atom
from cdgmc.compiler.clauses import Formula, join
from cdgmc.compiler.expressions import Arithmetic, Extreme, fraction
from cdgmc.compiler.limits import MAX_CLAUSES_PER_RULE, MAX_COLUMNS_PER_RULE, Budget, TooLarge
from cdgmc.compiler.piecewise import Linear, Piecewise
from cdgmc.compiler.types import ColumnType
from cdgmc.grammar import tree
from cdgmc.grammar.source import Problem, did_you_mean
from cdgmc.grammar.spelling import quote
from cdgmc.plan.steps import Atom

_STEPS_A_TERM = 25
_STEPS_TO_SCALE = 25
_STEPS_A_NODE = 35
_STEPS_A_RULE = 150
_NEGATIONS = {">=": "<", ">": "<=", "<=": ">", "<": ">=", "==": "!=", "!=": "=="}


def _steps_to_evaluate(node: tree.Node) -> int:
    """Without its children. Each factor of a product goes over all the columns in it."""
    if not isinstance(node, tree.Sum | tree.Product | tree.Call):
        return _STEPS_A_NODE
    passes = len(node.factors) - 1 if isinstance(node, tree.Product) else 1
    return _STEPS_A_NODE + _STEPS_TO_SCALE * passes * len(set(node.columns()))


def _count_cases(value: sympy.Expr, extremes: Sequence[Extreme]) -> int:
    counts: dict[sympy.Symbol, int] = {}

    def count(expression: sympy.Expr) -> int:
        return math.prod(counts.get(symbol, 1) for symbol in expression.free_symbols)

    for symbol, options in extremes:
        counts[symbol] = sum(map(count, options))
    return count(value)


def _name(symbol: sympy.Expr) -> str:
    """A call's name has a line break, which no column's name can."""
    return f"\n{symbol.dummy_index}" if symbol.is_Dummy else getattr(symbol, "name", "")


def _linear(value: sympy.Expr) -> Linear:
    weights = value.as_coefficients_dict().items()
    return tuple((_name(symbol), fraction(weight)) for symbol, weight in weights)


class Normaliser:
    def __init__(
        self, types: Mapping[str, ColumnType], budget: Budget, ties_pass: bool = False
    ) -> None:
        """With `ties_pass`, `>` and `<` are read as `>=` and `<=`."""
        self._types, self._budget, self._ties_pass = types, budget, ties_pass
        self.grids = frozenset(name for name, column in types.items() if column.step)
        self.cases = 0  # that the calls in the last rule have

    def rule(self, rule: tree.RuleStatement) -> Formula:
        if len(set(rule.columns())) > MAX_COLUMNS_PER_RULE:
            raise TooLarge(
                f"one rule reads more than the limit of {MAX_COLUMNS_PER_RULE:,} columns"
            )
        self._budget.spend(_STEPS_A_RULE)
        self.cases = 0
        return self._condition(rule.condition, True)

    def _condition(self, node: tree.Condition, holds: bool) -> Formula:
        """The formula for `node`, or for its negation."""
        match node:
            case tree.Not():
                return self._condition(node.condition, not holds)
            case tree.Junction():
                return join(
                    node.every == holds, [self._condition(part, holds) for part in node.parts]
                )
            case tree.Implication(_, premise, conclusion):
                # Choosing the order sets each column of one side against each of the other.
                self._budget.spend(len(set(premise.columns())) * len(set(conclusion.columns())))
                unless = self._condition(premise, not holds)
                return join(not holds, [unless, self._condition(conclusion, holds)])
            case tree.Chain():
                links = zip(pairwise(node.sides), node.relations, strict=True)
                return join(holds, [self._compare(a, op, b, holds) for (a, b), op in links])
            case tree.Member(_, value, options):
                return join(not holds, [self._compare(value, "==", o, holds) for o in options])
            case tree.Within():
                return self._within(node, holds)

    def _compare(self, left: tree.Value, relation: str, right: tree.Value, holds: bool) -> Formula:
        if self._ties_pass and holds and relation in ("<", ">"):
            relation += "="
        relation = relation if holds else _NEGATIONS[relation]
        comparison = tree.Chain(left.span._replace(end=right.span.end), (left, right), (relation,))
        formula = None
        if relation in ("==", "!="):
            formula = self._compare_text(left, right, relation == "==")
        if formula is None:
            arithmetic = self._arithmetic(comparison)
            difference = arithmetic.compare(left, right)
            formula = self._relate(difference.value, relation, arithmetic.extremes)
        return formula._replace(reads=frozenset(comparison.columns()))

    def _arithmetic(self, comparison: tree.Node) -> Arithmetic:
        self._budget.spend(sum(map(_steps_to_evaluate, comparison.walk())))
        return Arithmetic(self._types, comparison)

    def _within(self, node: tree.Within, holds: bool) -> Formula:
        (left, right), width = node.sides, node.distance
        arithmetic = self._arithmetic(node)
        difference = arithmetic.compare(left, right)
        allowed = arithmetic.evaluate(width)
        arithmetic.difference(difference, allowed)
        if allowed.value.is_Rational and allowed.value < 0:
            raise Problem("the distance is negative", width.span, hint="leave out the minus")
        if allowed.value == 0:
            return self._compare(left, "==", right, holds)
        sides = (allowed.value - difference.value, allowed.value + difference.value)
        parts = [self._relate(side, ">=" if holds else "<", arithmetic.extremes) for side in sides]
        return join(holds, parts)._replace(reads=frozenset(node.columns()))

    def _relate(self, value: sympy.Expr, relation: str, extremes: Sequence[Extreme]) -> Formula:
        if relation == "==" and not extremes:
            return join(True, [self._cases_of(value, "==", ())])
        if relation in ("==", "!="):
            half = "~>=" if relation == "==" else ">>"
            halves = [self._inequality(side, half, extremes) for side in (value, -value)]
            return join(relation == "==", halves)
        if relation.startswith("<"):
            value, relation = -value, relation.replace("<", ">")
        return join(True, [self._inequality(value, relation, extremes)])

    def _inequality(
        self, value: sympy.Expr, relation: str, extremes: Sequence[Extreme]
    ) -> Formula | Atom | bool:
        if extremes:
            self.cases += _count_cases(value, extremes)
        if not extremes or self.cases <= MAX_CLAUSES_PER_RULE:
            return self._cases_of(value, relation, extremes)
        calls = tuple((_name(call), tuple(map(_linear, options))) for call, options in extremes)
        return Formula(True, (), piecewise=Piecewise(_linear(value), relation, calls))

    def _cases_of(
        self, value: sympy.Expr, relation: str, extremes: Sequence[Extreme]
    ) -> Formula | Atom | bool:
        """Remove each `max`: it is large enough if any option is, and small enough if all are."""
        coefficients = value.as_coefficients_dict()
        self._budget.spend(_STEPS_A_TERM * (1 + len(coefficients)))
        for position, (symbol, options) in reversed(list(enumerate(extremes))):
            if weight := coefficients.get(symbol):
                cases = (value - weight * symbol + weight * option for option in options)
                inner = extremes[:position]
                return join(bool(weight < 0), [self._cases_of(c, relation, inner) for c in cases])
        constant = fraction(coefficients.pop(sympy.S.One, sympy.S.Zero))
        terms = {symbol.name: fraction(weight) for symbol, weight in coefficients.items() if weight}
        return make_atom(terms, constant, relation, self.grids)

    def _compare_text(self, left: tree.Value, right: tree.Value, equal: bool) -> Formula | None:
        """None if the sides are not text."""
        match left, right:
            case (tree.ColumnName() as column, tree.Label() as label) | (
                tree.Label() as label,
                tree.ColumnName() as column,
            ):
                return self.is_code(column.name, self._code_of(label, column.name), equal)
            case (tree.ColumnName() as column, tree.Number() as code) | (
                tree.Number() as code,
                tree.ColumnName() as column,
            ):
                labels = self._types[column.name].labels
                if any(map(str.isdigit, labels)):  # as in a column of postal codes
                    label = tree.Label(code.span, str(code.value))
                    return self.is_code(column.name, self._code_of(label, column.name), equal)
            case tree.ColumnName(name=first), tree.ColumnName(name=second):
                kinds = {self._types[first].kind, self._types[second].kind}
                if kinds - {"unknown"} == {"category"}:
                    return self._compare_categories(first, second, equal)
        return None

    def _code_of(self, label: tree.Label, column: str) -> int:
        labels = self._types[column].labels
        if self._types[column].kind != "category":
            raise Problem(
                f"{column!r} is compared with text but is not a category",
                label.span,
                hint=f"list its labels in the order of their codes: category {quote(column)}: "
                '"a", "b"; a column name goes in backticks, and a number or date has no quotes',
            )
        self._budget.spend(len(labels) // 50)
        if label.text not in labels:
            hint = did_you_mean(label.text, labels) or "add it to the declaration"
            message = f"{label.text!r} is not a declared label of {column!r}"
            raise Problem(message, label.span, hint=hint)
        return labels.index(label.text)

    def _compare_categories(self, first: str, second: str, equal: bool) -> Formula:
        left, right = self._types[first], self._types[second]
        if not all(side.kind == "category" and side.closed for side in (left, right)):
            return join(True, [])  # decided once a table gives the labels
        if left.labels == right.labels:
            difference = sympy.Symbol(first) - sympy.Symbol(second)
            return self._relate(difference, "==" if equal else "!=", ())
        codes = {label: code for code, label in enumerate(right.labels)}
        cases = []
        for code, label in enumerate(left.labels):
            then = self.is_code(second, codes[label], equal) if label in codes else not equal
            cases.append(join(False, [self.is_code(first, code, False), then]))
        return join(True, cases)

    def is_code(self, column: str, code: int | sympy.Rational, equal: bool) -> Formula:
        """`column == code`, or `!=`, with the column counted in its steps."""
        return self._relate(sympy.Symbol(column) - code, "==" if equal else "!=", ())

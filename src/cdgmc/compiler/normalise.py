"""A rule's syntax tree to a formula over atoms of the form `linear expression >= 0` or `> 0`."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import sympy

from cdgmc.compiler.atoms import make_atom
from cdgmc.compiler.clauses import Formula, join
from cdgmc.compiler.expressions import Arithmetic, Extreme, fraction
from cdgmc.compiler.limits import MAX_CLAUSES_PER_RULE, MAX_COLUMNS_PER_RULE, Budget, TooLarge
from cdgmc.compiler.types import ColumnType
from cdgmc.grammar.parser import Node
from cdgmc.grammar.source import Problem, Source, Span, did_you_mean
from cdgmc.grammar.spelling import quote
from cdgmc.plan.steps import Atom

_STEPS_A_TERM = 25
_STEPS_TO_SCALE = 25
_STEPS_A_NODE = 20
_STEPS_A_RULE = 150
_SPELLINGS = {"=": "==", "≥": ">=", "≤": "<=", "≠": "!="}
_NEGATIONS = {">=": "<", ">": "<=", "<=": ">", "<": ">=", "==": "!=", "!=": "=="}


def relation_of(token: Node) -> str:
    return _SPELLINGS.get(token.text, token.text)


def ungrouped(node: Node) -> Node:
    return ungrouped(node.children[0]) if node.kind == "group" else node


def _steps_to_evaluate(node: Node) -> int:
    """Without its children. Each factor of a product goes over all the columns in it."""
    if node.kind not in ("product", "signed", "sum", "call"):
        return _STEPS_A_NODE
    passes = len(node.children) // 2 if node.kind == "product" else 1
    return _STEPS_A_NODE + _STEPS_TO_SCALE * passes * len(set(node.columns()))


class Normaliser:
    def __init__(
        self,
        source: Source,
        types: Mapping[str, ColumnType],
        budget: Budget,
        ties_pass: bool = False,
    ) -> None:
        """With `ties_pass`, `>` and `<` are read as `>=` and `<=`."""
        self._ties_pass = ties_pass
        self._source, self._types, self._budget = source, types, budget
        self.grids = frozenset(name for name, column in types.items() if column.step)
        self._cases = 0

    def rule(self, rule: Node) -> Formula:
        if len(set(rule.columns())) > MAX_COLUMNS_PER_RULE:
            raise TooLarge(
                f"one rule reads more than the limit of {MAX_COLUMNS_PER_RULE:,} columns"
            )
        self._budget.spend(_STEPS_A_RULE)
        self._cases = 0
        return self._condition(rule.children[-1], True)

    def _condition(self, node: Node, holds: bool) -> Formula:
        """The formula for `node`, or for its negation."""
        parts = node.children
        match node.kind:
            case "group":
                return self._condition(parts[0], holds)
            case "negated":
                return self._condition(parts[0], not holds)
            case "conjunction" | "disjunction":
                every = (node.kind == "conjunction") == holds
                return join(every, [self._condition(part, holds) for part in parts])
            case "implication":
                # Choosing the order sets each column of one side against each of the other.
                self._budget.spend(math.prod(len(set(part.columns())) for part in parts))
                unless = self._condition(parts[0], not holds)
                return join(not holds, [unless, self._condition(parts[1], holds)])
            case "chain":
                links = zip(pairwise(parts[::2]), map(relation_of, parts[1::2]), strict=True)
                return join(holds, [self._compare(a, op, b, holds) for (a, b), op in links])
            case "member" | "not_member":
                among = (node.kind == "member") == holds
                values = parts[1].children
                return join(not among, [self._compare(parts[0], "==", v, among) for v in values])
            case "within":
                return self._within(node, holds)
        raise Problem(
            "this is a value, not a condition",
            node.span,
            hint="compare it with something, as in `a >= 0` or `flag == 1`",
        )

    def _compare(self, left: Node, relation: str, right: Node, holds: bool) -> Formula:
        if self._ties_pass and holds and relation in ("<", ">"):
            relation += "="
        relation = relation if holds else _NEGATIONS[relation]
        comparison = Node("chain", Span(left.span.start, right.span.end), (left, right))
        sides = sorted((ungrouped(left), ungrouped(right)), key=lambda side: side.kind)
        if relation in ("==", "!=") and self._is_about_text(*sides):
            formula = self._compare_text(sides[0], sides[1], relation == "==")
        else:
            arithmetic = self._arithmetic(comparison)
            difference = arithmetic.difference(*map(arithmetic.evaluate, (left, right)))
            formula = self._relate(difference.value, relation, arithmetic.extremes)
        return formula._replace(reads=frozenset(comparison.columns()))

    def _arithmetic(self, comparison: Node) -> Arithmetic:
        self._budget.spend(sum(map(_steps_to_evaluate, comparison.walk())))
        return Arithmetic(self._source, self._types, comparison)

    def _within(self, node: Node, holds: bool) -> Formula:
        left, relation, right, width = node.children
        if relation_of(relation) != "==":
            hint = "write: a == b within 0.01"
            raise Problem("`within` goes with == only", relation.span, hint=hint)
        arithmetic = self._arithmetic(node)
        difference = arithmetic.difference(*map(arithmetic.evaluate, (left, right)))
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
            halves = [self._cases_of(side, half, extremes) for side in (value, -value)]
            return join(relation == "==", halves)
        if relation.startswith("<"):
            value, relation = -value, relation.replace("<", ">")
        return join(True, [self._cases_of(value, relation, extremes)])

    def _cases_of(
        self, value: sympy.Expr, relation: str, extremes: Sequence[Extreme]
    ) -> Formula | Atom | bool:
        """Remove each `max`: it is large enough if any option is, and small enough if all are."""
        coefficients = value.as_coefficients_dict()
        self._budget.spend(_STEPS_A_TERM * (1 + len(coefficients)))
        for position, (symbol, options) in reversed(list(enumerate(extremes))):
            if weight := coefficients.get(symbol):
                self._cases += len(options)
                if self._cases > MAX_CLAUSES_PER_RULE:
                    raise TooLarge(f"one rule has more than {MAX_CLAUSES_PER_RULE:,} cases")
                cases = (value - weight * symbol + weight * option for option in options)
                inner = extremes[:position]
                return join(bool(weight < 0), [self._cases_of(c, relation, inner) for c in cases])
        constant = fraction(coefficients.pop(sympy.S.One, sympy.S.Zero))
        terms = {symbol.name: fraction(weight) for symbol, weight in coefficients.items() if weight}
        return make_atom(terms, constant, relation, self.grids)

    def _is_about_text(self, first: Node, second: Node) -> bool:
        if first.kind != "column" or second.kind not in ("column", "label"):
            return False
        if second.kind == "label":
            return True
        kinds = {self._types[first.text].kind, self._types[second.text].kind}
        return kinds in ({"category"}, {"category", "unknown"})

    def _compare_text(self, column: Node, other: Node, equal: bool) -> Formula:
        own = self._types[column.text]
        if other.kind == "column":
            return self._compare_categories(column.text, other.text, equal)
        if own.kind != "category":
            name = quote(column.text)
            raise Problem(
                f"{column.text!r} is compared with text but is not a category",
                other.span,
                hint=f'list its labels in the order of their codes: category {name}: "a", "b"; '
                "a column name goes in backticks, and a number or date has no quotes",
            )
        self._budget.spend(len(own.labels) // 50)
        if other.text not in own.labels:
            raise Problem(
                f"{other.text!r} is not a declared label of {column.text!r}",
                other.span,
                hint=did_you_mean(other.text, own.labels) or "add it to the declaration",
            )
        return self.is_code(column.text, own.labels.index(other.text), equal)

    def _compare_categories(self, first: str, second: str, equal: bool) -> Formula:
        own, other = self._types[first], self._types[second]
        if not all(each.kind == "category" and each.closed for each in (own, other)):
            return join(True, [])  # decided once a table gives the labels
        if own.labels == other.labels:
            difference = sympy.Symbol(first) - sympy.Symbol(second)
            return self._relate(difference, "==" if equal else "!=", ())
        codes = {label: code for code, label in enumerate(other.labels)}
        cases = []
        for code, label in enumerate(own.labels):
            then = self.is_code(second, codes[label], equal) if label in codes else not equal
            cases.append(join(False, [self.is_code(first, code, False), then]))
        return join(True, cases)

    def is_code(self, column: str, code: int | sympy.Rational, equal: bool) -> Formula:
        """`column == code`, or `!=`, with the column counted in its steps."""
        return self._relate(sympy.Symbol(column) - code, "==" if equal else "!=", ())

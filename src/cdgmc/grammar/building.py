"""Turn Lark's tree of one statement into the typed tree, refusing what has no meaning."""

import re
from collections.abc import Sequence
from datetime import datetime
from fractions import Fraction
from typing import Any

from lark import Token

from cdgmc.grammar import tree
from cdgmc.grammar.source import Problem, Span, did_you_mean

MAX_NESTING = 100
MAX_DIGITS = 100
MAX_EXPONENT = 308
MAX_PLACES = 12

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_RELATIONS = {"=": "==", "≥": ">=", "≤": "<=", "≠": "!="}

Parsed = Any  # a Tree or a Token of Lark's; rules.lark tells which stands where


class Builder:
    def __init__(self, statement: Span) -> None:
        self._statement = statement

    def statement(self, parsed: Parsed) -> tree.Statement:
        self._refuse_deep_nesting(parsed)
        span, parts = self._span(parsed), parsed.children
        if parsed.data == "rule":
            return tree.RuleStatement(span, self._condition(parts[-1]))
        tokens = [column.children[0] for column in parsed.find_data("column")]
        self._refuse_repeats(tokens)
        names = tuple(map(self._column, tokens))
        match parsed.data:
            case "category":
                self._refuse_repeats(parts[1:])
                return tree.Declaration(span, "category", names, tuple(map(_unquoted, parts[1:])))
            case "missing":
                codes = tuple(self._code(self._value(part)) for part in parts[:-1])
                return tree.Declaration(span, "missing", names, codes=codes)
            case "decimal":
                return tree.Declaration(span, f"decimal({self._places(parts[0])})", names)
            case "ordering":
                return tree.Declaration(span, "ordering", names)
        return tree.Declaration(span, str(parts[0]), names)

    def _condition(self, parsed: Parsed) -> tree.Condition:
        span, parts = self._span(parsed), parsed.children
        match parsed.data:
            case "group":
                return self._condition(parts[0])
            case "negated":
                return tree.Not(span, self._condition(parts[0]))
            case "conjunction" | "disjunction":
                every = parsed.data == "conjunction"
                return tree.Junction(span, every, tuple(map(self._condition, parts)))
            case "implication":
                return tree.Implication(span, *map(self._condition, parts))
            case "chain":
                relations = tuple(_RELATIONS.get(sign, str(sign)) for sign in parts[1::2])
                return tree.Chain(span, tuple(map(self._value, parts[::2])), relations)
            case "member" | "not_member":
                options = tuple(map(self._value, parts[1].children))
                member = tree.Member(span, self._value(parts[0]), options)
                return member if parsed.data == "member" else tree.Not(span, member)
            case "within":
                if parts[1] not in ("=", "=="):
                    hint = "write: a == b within 0.01"
                    raise Problem("`within` goes with == only", self._span(parts[1]), hint=hint)
                sides = self._value(parts[0]), self._value(parts[2])
                return tree.Within(span, sides, self._value(parts[3]))
        hint = "compare it with something, as in `a >= 0` or `flag == 1`"
        raise Problem("this is a value, not a condition", span, hint=hint)

    def _value(self, parsed: Parsed) -> tree.Value:
        span, parts = self._span(parsed), parsed.children
        match parsed.data:
            case "group":
                return self._value(parts[0])
            case "column":
                return self._column(parts[0])
            case "number":
                return tree.Number(span, self._number(parts[0]))
            case "true" | "false":
                return tree.Number(span, Fraction(parsed.data == "true"))
            case "label":
                return tree.Label(span, _unquoted(parts[0]))
            case "suffixed":
                return self._suffixed(span, *parts)
            case "date":
                return _moment(span, parts[0])
            case "clock":
                counts = zip(parts[0].split(":"), (3600, 60, 1), strict=False)
                return tree.Duration(span, Fraction(sum(Fraction(n) * unit for n, unit in counts)))
            case "signed":
                return tree.Sum(span, self._operands(parts))
            case "sum":
                return tree.Sum(span, self._operands(["+", *parts]))
            case "product":
                return tree.Product(span, self._operands(["*", *parts]))
            case "call":
                return self._call(span, parts[0], parts[1:])
        hint = "join conditions with `and` or `or`"
        raise Problem("a condition cannot be used as a number", span, hint=hint)

    def _operands(self, parts: Sequence[Parsed]) -> tuple[tuple[int, tree.Value], ...]:
        """Of operators and values in turn."""
        directions = (1 if operator in "+*" else -1 for operator in parts[::2])
        return tuple(zip(directions, map(self._value, parts[1::2]), strict=True))

    def _column(self, token: Token) -> tree.ColumnName:
        if token.type == "NAME" and not token.isidentifier():
            message = f"{str(token)[:40]!r} holds a character that a bare name cannot"
            raise Problem(message, self._span(token), hint="put the name in backticks")
        return tree.ColumnName(self._span(token), _unquoted(token))

    def _number(self, token: Token) -> Fraction:
        digits, _, exponent = token.lower().partition("e")
        if len(token) > MAX_DIGITS or abs(int(exponent or 0)) > MAX_EXPONENT:
            raise Problem(
                f"this number is past the limit of {MAX_DIGITS} digits and exponent "
                f"±{MAX_EXPONENT}",
                self._span(token),
                hint="round it, or change the column's unit",
            )
        return Fraction(digits) * Fraction(10) ** int(exponent or 0)

    def _suffixed(self, span: Span, count: Token, word: Token) -> tree.Value:
        number = tree.Number(self._span(count), self._number(count))
        if re.fullmatch("y_[0-9]+", word):  # PiShield's product
            return tree.Product(span, ((1, number), (1, self._column(word))))
        if word.removesuffix("s") not in _SECONDS:
            hint = (
                f"to multiply write {count} * {word}; "
                "durations are seconds, minutes, hours, days and weeks"
            )
            raise Problem(f"a number is followed by {str(word)!r}", span, hint=hint)
        return tree.Duration(span, number.value * _SECONDS[word.removesuffix("s")])

    def _call(self, span: Span, name: Token, arguments: Sequence[Parsed]) -> tree.Call:
        if name not in tree.FUNCTIONS:
            hint = did_you_mean(name, tree.FUNCTIONS) or f"there are {', '.join(tree.FUNCTIONS)}"
            raise Problem(f"unknown function {str(name)!r}", self._span(name), hint=hint)
        fewest, most = tree.FUNCTIONS[name]
        if not fewest <= len(arguments) <= (most or len(arguments)):
            takes = (
                f"{fewest} or more"
                if most is None
                else " to ".join(map(str, sorted({fewest, most})))
            )
            hint = "a rule reads one row, so no function takes a whole column"
            raise Problem(
                f"{name} takes {takes} argument{'' if most == 1 else 's'}", span, hint=hint
            )
        return tree.Call(span, str(name), tuple(map(self._value, arguments)))

    def _code(self, value: tree.Value) -> Fraction:
        match value:
            case tree.Number():
                return value.value
            case tree.Sum(terms=[(sign, term)]):
                return sign * self._code(term)
        raise Problem("a missing code is a number", value.span, hint="write: missing -7, -8 in a")

    def _places(self, token: Token) -> int:
        places = self._number(token)
        if places not in range(MAX_PLACES + 1):
            message = f"decimal places are a whole number from 0 to {MAX_PLACES}"
            hint = "for more places declare the column `real`"
            raise Problem(message, self._span(token), hint=hint)
        return int(places)

    def _refuse_repeats(self, tokens: Sequence[Token]) -> None:
        first: dict[str, Token] = {}
        for token in tokens:
            if first.setdefault(_unquoted(token), token) is not token:
                message = f"{_unquoted(token)!r} is listed twice"
                raise Problem(message, self._span(token), hint="list it once")

    def _refuse_deep_nesting(self, parsed: Parsed) -> None:
        level = [parsed]
        for _ in range(MAX_NESTING + 1):
            level = [part for node in level for part in node.children if hasattr(part, "children")]
        if level:
            message = f"this is nested deeper than the limit of {MAX_NESTING} levels"
            raise Problem(message, self._span(level[0]), hint="remove brackets, or split the rule")

    def _span(self, parsed: Parsed) -> Span:
        place: Any = parsed if isinstance(parsed, Token) else parsed.meta
        offset = self._statement.start
        return Span(offset + place.start_pos, offset + place.end_pos, self._statement.source)


def _moment(span: Span, text: str) -> tree.Moment:
    try:
        return tree.Moment(span, datetime.fromisoformat(text))
    except ValueError:
        hint = "write a date as YYYY-MM-DD, and a subtraction with spaces"
        raise Problem(f"{text} is not a date", span, hint=hint) from None


def _unquoted(token: Token) -> str:
    if token.type == "QUOTED_NAME":
        return token[1:-1].replace("``", "`")
    if token.type == "STRING":
        return re.sub(r"""\\(["'\\])""", r"\1", token[1:-1])
    return str(token)

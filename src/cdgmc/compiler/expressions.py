"""Arithmetic in a rule to SymPy expressions, with dates and durations in seconds."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from fractions import Fraction
from typing import NamedTuple

import sympy

from cdgmc.compiler.limits import check_number
from cdgmc.compiler.types import DIGIT_FORMATS, ColumnType
from cdgmc.grammar import tree
from cdgmc.grammar.parser import one_line
from cdgmc.grammar.source import Problem
from cdgmc.grammar.spelling import quote
from cdgmc.plan.steps import Exact

_IF_DIGITS = (
    "if digits such as 20200131 or 0830 are no date or time, declare their column `integer`"
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Quantity(NamedTuple):
    value: sympy.Expr
    kind: str  # number, time, or unknown where either would do
    # How many moments it adds up: 1 for a date, 0 for a duration, None if that is not known.
    moments: Exact | None = 0


class Extreme(NamedTuple):
    """A call of `max`. `min` and `abs` are rewritten as one."""

    symbol: sympy.Symbol
    options: tuple[sympy.Expr, ...]


def rational(value: Exact) -> sympy.Rational:
    return sympy.Rational(value.numerator, value.denominator)


def fraction(value: sympy.Rational) -> Fraction:
    return Fraction(value.p, value.q)


class Arithmetic:
    """Evaluates the expressions of one comparison. A column's symbol counts its grid steps."""

    def __init__(self, types: Mapping[str, ColumnType], comparison: tree.Node) -> None:
        self._types, self._comparison = types, comparison
        self.extremes: list[Extreme] = []  # inner calls come first
        self._zones = self._time_zones()

    def evaluate(self, node: tree.Value) -> Quantity:
        match node:
            case tree.ColumnName():
                return self._column(node)
            case tree.Number():
                return Quantity(rational(node.value), "number" if node.value else "unknown")
            case tree.Duration():
                return Quantity(rational(node.seconds), "time")
            case tree.Moment():
                return Quantity(rational(self._seconds(node.value)), "time", 1)
            case tree.Sum():
                return self.add(
                    [_scaled(self.evaluate(term), sign) for sign, term in node.terms], node
                )
            case tree.Product():
                return self._product(node)
            case tree.Call(function="abs" | "min" | "max"):
                return self._extreme(node)
            case tree.Call():
                raise NotImplementedError(f"{node.function} is listed, but has no meaning here")
            case tree.Label():
                raise Problem(
                    "text cannot be used as a number",
                    node.span,
                    hint="a column name goes in backticks and a date has no quotes; "
                    "a label is compared with ==, != or in",
                )

    def compare(self, left: tree.Value, right: tree.Value) -> Quantity:
        """left - right. Beside a date, a number such as 20200131 is a date too."""
        sides = [self.evaluate(left), self.evaluate(right)]
        for side, node in enumerate((left, right)):
            is_beside_a_date = sides[1 - side].moments == 1
            if is_beside_a_date and (day := _as_date(node)):
                sides[side] = Quantity(rational(self._seconds(day)), "time", 1)
        return self.difference(*sides)

    def difference(self, left: Quantity, right: Quantity) -> Quantity:
        result = self.add([left, _scaled(right, -1)], self._comparison)
        if result.moments:
            raise Problem(
                "the two sides are not both dates or both durations",
                self._comparison.span,
                hint="write it like: end - start <= 90 days, or: end >= 2020-01-01; " + _IF_DIGITS,
            )
        return result

    def add(self, parts: Sequence[Quantity], node: tree.Node) -> Quantity:
        counts = [part.moments for part in parts if part.moments is not None]
        moments = sum(counts) if len(counts) == len(parts) else None
        return Quantity(sympy.Add(*(p.value for p in parts)), self._kind(parts, node), moments)

    def _kind(self, parts: Sequence[Quantity], node: tree.Node) -> str:
        kinds = {part.kind for part in parts} - {"unknown"}
        if len(kinds) < 2:
            return kinds.pop() if kinds else "unknown"
        names = self._comparison.columns()
        numbers = [quote(name) for name in names if self._types[name].kind == "number"]
        hint = f"give the number a unit, as in `90 days`; {_IF_DIGITS}"
        if numbers:
            hint = (
                f"if {numbers[0]} holds dates, declare `date {numbers[0]}` or `datetime "
                f"{numbers[0]}`; if it counts days, write `{numbers[0]} * 1 day`; "
                "to subtract numbers, put spaces around the minus"
            )
        raise Problem("a date or duration stands beside a number", node.span, hint=hint)

    def _column(self, node: tree.ColumnName) -> Quantity:
        column = self._types[node.name]
        if column.kind == "category":
            raise Problem(
                f"{node.name!r} holds text, not numbers",
                node.span,
                hint="compare it with a label in quotes, using ==, != or in",
            )
        value = sympy.Symbol(node.name) * rational(column.step or 1)
        moments = {"number": 0, "duration": 0, "time": 1}.get(column.kind)
        return Quantity(value, "time" if column.is_temporal else column.kind, moments)

    def _time_zones(self) -> list[tzinfo]:
        columns = [self._types[name] for name in self._comparison.columns()]
        found = [column.zone for column in columns if column.kind == "time"]
        zones = {str(zone or UTC): zone or UTC for zone in found}
        if len(zones) > 1 and None in found:
            raise Problem(
                "this compares a time that has a zone with one that has none",
                self._comparison.span,
                hint="give both columns a zone, or neither",
            )
        return list(zones.values())

    def _seconds(self, moment: datetime) -> Fraction:
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=self._zones[0] if len(self._zones) == 1 else UTC)
        return Fraction((moment - _EPOCH) // timedelta(microseconds=1), 10**6)

    def _product(self, node: tree.Product) -> Quantity:
        result = self.evaluate(node.factors[0][1])
        for exponent, operand in node.factors[1:]:
            factor, divides = self.evaluate(operand), exponent < 0
            if not factor.value.is_Rational and (divides or not result.value.is_Rational):
                raise Problem(
                    f"`{one_line(node.span)[:200]}` is not linear",
                    node.span,
                    hint="a column can be multiplied or divided only by a number; "
                    "for a ratio, a / b <= 2 with b > 0 is a <= 2 * b",
                )
            if divides and factor.value == 0:
                raise Problem("division by zero", operand.span, hint="this divisor is always 0")
            kind = _product_kind(result, factor, divides, node)
            if divides:
                factor = factor._replace(value=1 / factor.value)
            elif not factor.value.is_Rational:
                result, factor = factor, result
            result = _scaled(result, fraction(factor.value))._replace(kind=kind)
            for coefficient in result.value.as_coefficients_dict().values():
                check_number(coefficient.p, coefficient.q)
        return result

    def _extreme(self, node: tree.Call) -> Quantity:
        options = [self.evaluate(argument) for argument in node.arguments]
        if node.function == "abs":
            options.append(_scaled(options[0], -1))
        moments = {option.moments for option in options} - {None}
        if len(moments) > 1:
            hint = "use only dates, or only durations such as end - start"
            raise Problem(f"{node.function} cannot take these times", node.span, hint=hint)
        sign = -1 if node.function == "min" else 1
        values = tuple(sign * option.value for option in options)
        if all(value.is_Rational for value in values):
            largest = max(values)
        else:
            largest = sympy.Dummy()
            self.extremes.append(Extreme(largest, values))
        return Quantity(sign * largest, self._kind(options, node), next(iter(moments), None))


def _as_date(node: tree.Value) -> datetime | None:
    digits = str(node.value) if isinstance(node, tree.Number) else ""
    try:
        return datetime.strptime(digits, DIGIT_FORMATS[len(digits)])
    except (KeyError, ValueError):
        return None


def _scaled(quantity: Quantity, factor: Exact) -> Quantity:
    if factor == 1:
        return quantity
    moments = None if quantity.moments is None else quantity.moments * factor
    return Quantity(rational(factor) * quantity.value, quantity.kind, moments)


def _product_kind(left: Quantity, right: Quantity, divides: bool, node: tree.Node) -> str:
    if right.kind != "time":
        return left.kind if left.kind == "time" or right.kind == "number" else right.kind
    if divides and left.kind != "number" and not left.moments and not right.moments:
        return "number"
    if divides or left.kind == "time" or (right.moments and not left.value.is_Rational):
        hint = "multiply a duration by a number, or divide it by a duration"
        raise Problem("these times cannot be multiplied or divided", node.span, hint=hint)
    return "time"

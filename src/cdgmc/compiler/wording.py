"""Parts of a plan in the rule language, for `explain` and for comments in generated code."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Context, Decimal, Inexact
from fractions import Fraction

from cdgmc.compiler.portable.plan import (
    EQUALITIES,
    STRICT,
    Atom,
    Clause,
    Exact,
    Lattice,
    Plan,
    magnitude,
)
from cdgmc.compiler.types import SECONDS_A_DAY, ColumnType
from cdgmc.grammar.parser import quote
from cdgmc.grammar.source import printable


def spell_number(value: Exact) -> str:
    context = Context(prec=30, traps=[Inexact])
    try:
        exact = context.divide(Decimal(value.numerator), Decimal(value.denominator))
    except Inexact:
        return str(value)
    return f"{exact:f}" if abs(exact.adjusted()) < 20 else str(exact.normalize(context)).lower()


def spell_lines(plan: Plan, indices: Iterable[int]) -> str:
    lines = [str(plan.rules[index].line) for index in indices if plan.rules[index].line]
    if not lines:
        return "its type"
    return f"line {lines[0]}" if len(lines) == 1 else "lines " + ", ".join(lines)


class Wording:
    def __init__(self, types: Mapping[str, ColumnType]) -> None:
        self._types = types

    def clause(self, clause: Clause, column: str) -> str:
        own = " or ".join(self._atom(a, column) for a in clause.atoms if a.coefficient(column))
        guards = [atom for atom in clause.atoms if not atom.coefficient(column)]
        others = list(dict.fromkeys(self._guard(atom, guards) for atom in guards))
        return printable(own + (" unless " + " or ".join(others) if others else ""))

    def lattice(self, lattice: Lattice, column: str) -> str:
        step = self._step(column)
        offset = self._sum(
            [(n, v * step) for n, v in lattice.terms], lattice.constant * step, column
        )
        stride = self._amount(lattice.stride * step, column)
        text = f"{quote(column)} is a multiple of {stride}"
        return printable(text if offset == "0" else f"{text}, plus {offset}")

    def column_type(self, column: str) -> str:
        own = self._types[column]
        if own.kind == "time":
            return "date" if own.step == SECONDS_A_DAY else "datetime"
        if own.kind == "category":
            return "category"
        if own.step is None:
            return "real"
        return "integer" if own.step == 1 else f"decimal({len(str(own.scale)) - 1})"

    def _step(self, column: str) -> Exact:
        return self._types[column].step or 1

    def _guard(self, atom: Atom, beside: list[Atom]) -> str:
        """An atom, or the `!=` that it is one half of."""
        column = next((name for name, value in atom.terms if value > 0), atom.terms[0][0])
        on_grid = all(self._types[name].step for name, _ in atom.terms)
        point = atom._replace(constant=atom.constant + on_grid, relation="==")
        other = point.flipped(atom.relation)
        if (on_grid or atom.relation == ">>") and other._replace(
            constant=other.constant - on_grid
        ) in beside:
            point = point if point.terms[0][1] > 0 else point.flipped("==")
            return self._atom(point, point.terms[0][0]).replace(" == ", " != ", 1)
        return self._atom(atom, column)

    def _atom(self, atom: Atom, column: str) -> str:
        weight = atom.coefficient(column)
        relation = "==" if atom.relation in EQUALITIES else ">" if weight > 0 else "<"
        if atom.relation not in (*EQUALITIES, *STRICT):
            relation += "="
        factor = Fraction(-self._step(column), weight)
        terms = [(name, value * factor) for name, value in atom.terms if name != column]
        return f"{quote(column)} {relation} {self._sum(terms, atom.constant * factor, column)}"

    def _sum(self, terms: Sequence[tuple[str, Exact]], constant: Exact, column: str) -> str:
        own = self._types[column]
        if not terms and own.kind == "category" and 0 <= constant < len(own.labels):
            return '"' + own.labels[int(constant)] + '"'
        if not terms and own.kind == "time" and magnitude(constant) < 6e10:
            moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=float(constant))
            return moment.isoformat().removesuffix("+00:00").removesuffix("T00:00:00")
        parts = []
        for name, value in terms:
            size = abs(Fraction(value, self._step(name)))
            parts.append((value, ("" if size == 1 else f"{spell_number(size)} * ") + quote(name)))
        if constant or not parts:
            parts.append((constant, self._amount(magnitude(constant), column)))
        text = " ".join(f"{'-' if value < 0 else '+'} {part}" for value, part in parts)
        return text[2:] if text[0] == "+" else "-" + text[2:]

    def _amount(self, value: Exact, column: str) -> str:
        if self._types[column].kind != "time" or not value:
            return spell_number(value)
        days = Fraction(value, SECONDS_A_DAY)
        return f"{days} days" if days.denominator == 1 else f"{spell_number(value)} seconds"

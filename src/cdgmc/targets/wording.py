"""Parts of a plan in the rule language, for `explain` and for comments in generated code."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from fractions import Fraction

from cdgmc.compiler.types import SECONDS_A_DAY, ColumnType
from cdgmc.grammar.source import printable
from cdgmc.grammar.spelling import quote, quote_label, spell_number
from cdgmc.plan.steps import (
    EQUALITIES,
    STRICT,
    Atom,
    Clause,
    Exact,
    Lattice,
    Plan,
    Step,
    magnitude,
)

_NEGATED = {">=": "<", ">": "<=", "==": "!=", "!=": "=="}
_MIRRORED = str.maketrans("<>", "><")


def spell_lines(plan: Plan, indices: Iterable[int]) -> str:
    lines = [str(plan.rules[index].line) for index in indices if plan.rules[index].line]
    if not lines:
        return "its type"
    return f"line {lines[0]}" if len(lines) == 1 else "lines " + ", ".join(lines)


class Wording:
    def __init__(self, types: Mapping[str, ColumnType]) -> None:
        self.types = types

    def step(self, step: Step) -> Iterator[tuple[str, list[Clause]]]:
        """Each statement about the column, with its clauses: the halves of an equality make one."""
        position = 0
        while position < len(step.clauses):
            clauses = list(step.clauses[position : position + 2])
            atoms = _joined(clauses, step.column)
            clauses = clauses if atoms else clauses[:1]
            yield self._clause(atoms or clauses[0].atoms, step.column), clauses
            position += len(clauses)

    def lattice(self, lattice: Lattice, column: str) -> str:
        size = self._size(column, [name for name, _ in lattice.terms])
        terms = [(name, value * size(column) / size(name)) for name, value in lattice.terms]
        offset = _sum(terms, lattice.constant * size(column))
        text = f"{quote(column)} is a multiple of {spell_number(lattice.stride * size(column))}"
        return printable(text if offset == "0" else f"{text}, plus {offset}")

    def _clause(self, atoms: Sequence[Atom], column: str) -> str:
        limits = [atom for atom in atoms if atom.coefficient(column)]
        others = [atom for atom in atoms if atom not in limits]
        conditions = self._phrases(others, None, holds=False)
        text = " or ".join(self._phrases(limits, column, holds=True))
        return printable(f"{text} if {' and '.join(conditions)}" if conditions else text)

    def _phrases(self, atoms: Sequence[Atom], column: str | None, holds: bool) -> list[str]:
        """The atoms of a disjunction, or their negations."""
        on_category: dict[str, list[Atom]] = {}
        phrases = []
        for atom in atoms:
            if len(atom.terms) == 1 and self.types[atom.terms[0][0]].kind == "category":
                on_category.setdefault(atom.terms[0][0], []).append(atom)
                continue
            inequality = ">" if atom.relation in STRICT else ">="
            relation = "==" if atom.relation in EQUALITIES else inequality
            on_grid = all(self.types[name].step for name, _ in atom.terms)
            # `!=` was split into an atom for each side of a point; on a grid, one step from it.
            shift = 1 if on_grid else 0
            point = atom._replace(constant=atom.constant + shift).flipped(atom.relation)
            other_half = point.terms, point.constant - shift, atom.relation
            is_split = any(other.comparison == other_half for other in atoms)
            if (on_grid or atom.relation == ">>") and is_split:
                atom, relation = point, "!="
            subject = column or min(name for name, _ in atom.terms)
            phrases.append(
                self._comparison(atom, relation if holds else _NEGATED[relation], subject)
            )
        labels = [self._labels(name, tests, holds) for name, tests in on_category.items()]
        return list(dict.fromkeys(labels + phrases))

    def _labels(self, column: str, atoms: Sequence[Atom], holds: bool) -> str:
        labels, is_closed = self.types[column].labels, self.types[column].closed

        def is_met(code: int) -> bool:
            values = [(atom.terms[0][1] * code + atom.constant, atom.relation) for atom in atoms]
            met = (value == 0 if relation == "==" else value >= 0 for value, relation in values)
            return any(met) == holds

        inside = [quote_label(label) for code, label in enumerate(labels) if is_met(code)]
        outside = [quote_label(label) for code, label in enumerate(labels) if not is_met(code)]
        by_exclusion = len(outside) < len(inside) if is_closed else is_met(len(labels))
        listed, one, several = (outside, "!=", "not in") if by_exclusion else (inside, "==", "in")
        if not listed and by_exclusion:
            return f"{quote(column)} is one of its labels"
        members = listed[0] if len(listed) == 1 else "{" + ", ".join(listed) + "}"
        return f"{quote(column)} {one if len(listed) == 1 else several} {members}"

    def _comparison(self, atom: Atom, relation: str, column: str) -> str:
        names = [name for name, _ in atom.terms]
        size, weight = self._size(column, names), atom.coefficient(column)
        factor = -size(column) / weight
        terms = [
            (name, value * factor / size(name)) for name, value in atom.terms if name != column
        ]
        right, constant = _sum(terms, atom.constant * factor), atom.constant * factor
        if any(self.types[name].is_temporal for name in names):
            in_days = self._in_days(names)
            seconds = constant * (SECONDS_A_DAY if in_days else 1)
            if not terms and abs(seconds) < 6e10 and self.types[column].kind == "time":
                moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=float(seconds))
                right = moment.isoformat().removesuffix("+00:00").removesuffix("T00:00:00")
            elif constant or len(terms) > 1:
                right += " (in days)" if in_days else " (in seconds)"
        relation = relation.translate(_MIRRORED) if weight < 0 else relation
        return f"{quote(column)} {relation} {right}"

    def _in_days(self, names: Iterable[str]) -> bool:
        return all(
            self.types[name].step == SECONDS_A_DAY for name in names if self.types[name].is_temporal
        )

    def _size(self, column: str, names: Sequence[str]) -> Callable[[str], Fraction]:
        """One step of a column, in the units that a statement about these columns is shown in."""
        unit = SECONDS_A_DAY if self._in_days([column, *names]) else 1
        types = self.types
        return lambda n: Fraction(types[n].step or 1, unit if types[n].is_temporal else 1)


def _joined(clauses: Sequence[Clause], column: str) -> tuple[Atom, ...] | None:
    """The atoms of one clause with an equality, if these two clauses are its halves."""
    if len(clauses) < 2:
        return None
    first, second = clauses
    if first.rules != second.rules or first.derived != second.derived:
        return None
    different = set(first.atoms) ^ set(second.atoms)
    half = next((atom for atom in different if atom.coefficient(column)), None)
    if half is None or half.relation in STRICT or different != {half, half.flipped(half.relation)}:
        return None
    return half._replace(relation="=="), *(atom for atom in first.atoms if atom not in different)


def _sum(terms: Sequence[tuple[str, Exact]], constant: Exact) -> str:
    parts = [
        (
            value,
            ("" if magnitude(value) == 1 else f"{spell_number(magnitude(value))} * ") + quote(name),
        )
        for name, value in terms
    ]
    if constant or not parts:
        parts.append((constant, spell_number(magnitude(constant))))
    text = " ".join(f"{'-' if value < 0 else '+'} {part}" for value, part in parts)
    return text[2:] if text[0] == "+" else "-" + text[2:]

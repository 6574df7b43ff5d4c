"""The plan: for each column in order, the values it may take given the earlier columns."""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

Exact = int | Fraction

# Relations to zero. Those with `~` and `>>` come from `==` and `!=` on real columns: they are
# judged with the equality tolerance n * eps * (sum of the terms' sizes) added or taken away.
TOLERANCE_SIGN = {">=": 0, ">": 0, "==": 0, "~=": 1, "~>=": 1, ">>": -1}
STRICT = (">", ">>")
EQUALITIES = ("==", "~=")

# A derived bound can leave a later column an interval that holds no float. Such a row is walked
# again with the derived bounds drawn in, by each of these multiples of their `room` in turn.
MARGINS = (0.25, 2.0, 32.0, 1024.0)
# Where margins themselves leave a column no value, that step tries these shares of them.
SHARES = (1.0, 0.5, 0.2, 0.0)


def magnitude(value: Exact) -> Exact:
    """`abs`, with a type that a checker can follow."""
    return -value if value < 0 else value


class Atom(NamedTuple):
    """sum(coefficient * column) + constant <relation> 0. A grid column counts in its steps."""

    terms: tuple[tuple[str, int], ...]
    constant: Exact
    relation: str
    # A derived atom must leave room for later columns to be rounded: an amount that grows with
    # the sizes of these columns, by these weights. The name "" stands for the constant 1.
    room: tuple[tuple[str, float], ...] = ()
    between: int = 0  # floats that must lie between its sides: 1 for a < c, from a < b < c

    @property
    def expression(self) -> tuple[tuple[tuple[str, int], ...], Exact]:
        """What it compares with zero."""
        return self.terms, self.constant

    @property
    def comparison(self) -> tuple[tuple[tuple[str, int], ...], Exact, str]:
        """What it says, without the allowances for rounding."""
        return self.terms, self.constant, self.relation

    def coefficient(self, column: str) -> int:
        return next((value for name, value in self.terms if name == column), 0)

    def flipped(self, relation: str) -> "Atom":
        """The atom on the negated expression."""
        return Atom(tuple((name, -value) for name, value in self.terms), -self.constant, relation)

    def halves(self) -> tuple["Atom", ...]:
        """Inequalities that together say the same."""
        if self.relation not in EQUALITIES:
            return (self,)
        relation = ">=" if self.relation == "==" else "~>="
        return Atom(self.terms, self.constant, relation), self.flipped(relation)


class Clause(NamedTuple):
    """Holds when any of its atoms does. A linear rule is a clause of one atom."""

    atoms: tuple[Atom, ...]
    rules: tuple[int, ...]  # where it comes from, as indices into Plan.rules
    derived: bool = False  # implied by other clauses, to keep later columns solvable
    reads: frozenset[str] = frozenset()  # in a table it is void if one of these is missing


class Lattice(NamedTuple):
    """An equality with a grid column allows only offset + stride * k, for whole k."""

    terms: tuple[tuple[str, Exact], ...]  # of the offset
    constant: Exact
    stride: Exact
    rules: tuple[int, ...]
    reads: frozenset[str] = frozenset()


class Step(NamedTuple):
    """Move `column` to the nearest value that meets all clauses, which read no later column."""

    column: str
    clauses: tuple[Clause, ...] = ()
    scale: int = 0  # grid steps per unit; 0 for a real column
    fixed: bool = False
    category: bool = False
    lattice: Lattice | None = None
    type_rule: int | None = None  # the declaration of its grid

    def bounds(self) -> Iterator[tuple[Clause, Atom]]:
        """The atoms that limit this column. All are inequalities."""
        for clause in self.clauses:
            yield from ((clause, atom) for atom in clause.atoms if atom.coefficient(self.column))


class Group(NamedTuple):
    """Columns that rules connect. Each group is corrected on its own."""

    steps: tuple[Step, ...]
    # Derived bounds may exclude a row that is valid by the equality tolerance, so try without.
    written_first: bool = False
    # If elimination over a grid was not exact, a walk can reach a dead end and has to search.
    exact: bool = True


class Rule(NamedTuple):
    line: int  # 0 for a limit that comes from a table's own types
    text: str


class Plan(NamedTuple):
    columns: tuple[str, ...]
    order: tuple[str, ...]
    rules: tuple[Rule, ...]
    groups: tuple[Group, ...]
    positional: bool = False  # PiShield's layout: further columns may follow
    float64_only: tuple[str, ...] = ()

    def steps(self) -> list[Step]:
        return [step for group in self.groups for step in group.steps]

    def name_rules(self, indices: tuple[int, ...]) -> str:
        rules = [self.rules[index] for index in indices]
        names = [f"line {line} ({text[:200]})" if line else text for line, text in rules[:8]]
        return ", ".join(names) + (f" and {len(rules) - 8} more" if len(rules) > 8 else "")

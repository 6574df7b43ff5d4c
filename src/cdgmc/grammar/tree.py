"""The typed tree of a rule file. Every pass and target reads it, and none reads the text."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction

from cdgmc.grammar.source import Span

# The functions of the language, with the fewest and the most arguments that each takes.
FUNCTIONS = {"abs": (1, 1), "min": (2, None), "max": (2, None)}


@dataclass(frozen=True)
class Node:
    span: Span

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, in the order of the text."""
        pending: list[object] = [self]
        while pending:
            part = pending.pop()
            if isinstance(part, Node):
                yield part
                pending.extend(reversed(vars(part).values()))
            elif type(part) is tuple:
                pending.extend(reversed(part))

    def columns(self) -> list[str]:
        return [node.name for node in self.walk() if isinstance(node, ColumnName)]


@dataclass(frozen=True)
class ColumnName(Node):
    name: str


@dataclass(frozen=True)
class Number(Node):
    value: Fraction


@dataclass(frozen=True)
class Duration(Node):
    seconds: Fraction


@dataclass(frozen=True)
class Moment(Node):
    value: datetime


@dataclass(frozen=True)
class Label(Node):
    text: str


@dataclass(frozen=True)
class Sum(Node):
    terms: tuple[tuple[int, "Value"], ...]  # each after its sign, 1 or -1


@dataclass(frozen=True)
class Product(Node):
    factors: tuple[tuple[int, "Value"], ...]  # each after its exponent, which is -1 for a divisor


@dataclass(frozen=True)
class Call(Node):
    function: str
    arguments: tuple["Value", ...]


@dataclass(frozen=True)
class Chain(Node):
    sides: tuple["Value", ...]
    relations: tuple[str, ...]  # between neighbouring sides: <, <=, ==, !=, >= or >


@dataclass(frozen=True)
class Within(Node):
    sides: tuple["Value", "Value"]
    distance: "Value"


@dataclass(frozen=True)
class Member(Node):
    value: "Value"
    options: tuple["Value", ...]


@dataclass(frozen=True)
class Not(Node):
    condition: "Condition"


@dataclass(frozen=True)
class Junction(Node):
    every: bool  # `and` rather than `or`
    parts: tuple["Condition", ...]


@dataclass(frozen=True)
class Implication(Node):
    premise: "Condition"
    conclusion: "Condition"


@dataclass(frozen=True)
class RuleStatement(Node):
    condition: "Condition"


@dataclass(frozen=True)
class Declaration(Node):
    keyword: str  # as written, such as `order`, `missing` or `decimal(2)`
    names: tuple[ColumnName, ...]
    labels: tuple[str, ...] = ()  # of a category
    codes: tuple[Fraction, ...] = ()  # that mean "missing"


Value = ColumnName | Number | Duration | Moment | Label | Sum | Product | Call
Condition = Chain | Within | Member | Not | Junction | Implication
Statement = RuleStatement | Declaration

"""What the compiler knows about a column."""

from datetime import tzinfo
from fractions import Fraction
from typing import NamedTuple

from cdgmc.grammar.document import DeclaredType, Document
from cdgmc.plan.steps import Exact

SECONDS_A_DAY = 86_400


class ColumnType(NamedTuple):
    # `unknown` is a column that only a table can tell apart: it may be a number or a time.
    kind: str = "number"  # number, time, category or unknown
    step: Exact | None = None  # the grid, in units or seconds; None if real
    labels: tuple[str, ...] = ()  # in the order of their codes
    closed: bool = True  # False if further labels may exist
    zone: tzinfo | None = None
    limits: tuple[Exact, Exact] | None = None  # of the storage type, in steps

    @property
    def scale(self) -> int:
        """Steps per stored unit. Times are stored as a count of steps."""
        if self.step is None:
            return 0
        return self.step.denominator if self.kind == "number" else 1


def declared_type(declared: DeclaredType) -> ColumnType:
    return {
        "real": ColumnType(),
        "integer": ColumnType(step=1),
        "decimal": ColumnType(step=Fraction(1, 10**declared.places)),
        "date": ColumnType("time", SECONDS_A_DAY),
        "datetime": ColumnType("time", 1),
        "category": ColumnType("category", 1, declared.labels),
    }[declared.kind]


def tensor_types(document: Document) -> dict[str, ColumnType]:
    """In a tensor an undeclared column is real."""
    declared = {name: declared_type(each) for name, each in document.types.items()}
    return {name: declared.get(name, ColumnType()) for name in document.first_mention}


def labels_in_rules(document: Document) -> dict[str, list[str]]:
    """For each column that a rule compares with text, those labels."""
    found: dict[str, set[str]] = {}
    for node in (node for rule in document.rules for node in rule.walk()):
        if node.kind in ("chain", "member", "not_member"):
            labels = {inner.text for inner in node.walk() if inner.kind == "label"}
            for name in node.columns() if labels else ():
                found.setdefault(name, set()).update(labels)
    return {name: sorted(labels) for name, labels in found.items()}


def open_types(document: Document) -> dict[str, ColumnType]:
    """The loosest types that a table could give, so what contradicts here does in every table."""
    types = tensor_types(document)
    labels = labels_in_rules(document)
    for name in types.keys() - document.types.keys():
        if name in labels:
            types[name] = ColumnType("category", 1, tuple(labels[name]), closed=False)
        else:
            types[name] = ColumnType("unknown")
    return types

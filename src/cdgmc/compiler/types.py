"""What the compiler knows about a column."""

import re
from datetime import tzinfo
from fractions import Fraction
from typing import NamedTuple

from cdgmc.errors import CdgmcError
from cdgmc.grammar.building import MAX_PLACES
from cdgmc.grammar.document import Document
from cdgmc.plan.steps import Exact

SECONDS_A_DAY = 86_400
DIGIT_FORMATS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}  # of dates, by their length


class ColumnType(NamedTuple):
    # `unknown` is a column that only a table can tell apart: it may be a number or a time.
    kind: str = "number"  # number, time, duration, category or unknown
    step: Exact | None = None  # the grid, in units or seconds; None if real
    labels: tuple[str, ...] = ()  # in the order of their codes
    closed: bool = True  # False if further labels may exist
    zone: tzinfo | None = None
    limits: tuple[Exact, Exact] | None = None  # of the storage type or the clock, in steps

    @property
    def scale(self) -> int:
        """Steps per stored unit. Times are stored as a count of steps."""
        if self.step is None:
            return 0
        return self.step.denominator if self.kind == "number" else 1

    @property
    def places(self) -> int:
        """The decimal places of a number on a grid."""
        return len(str(self.scale)) - 1

    @property
    def is_temporal(self) -> bool:
        return self.kind in ("time", "duration")

    @property
    def unit(self) -> Exact:
        """What a stored 1 stands for: the seconds of a step in a time or duration, or else 1."""
        return (self.step or 1) if self.is_temporal else 1

    @property
    def name(self) -> str:
        """The keyword that declares it."""
        if self.kind == "time":
            return "date" if self.step == SECONDS_A_DAY else "datetime"
        if self.kind == "duration":
            return "time" if self.limits else "duration"
        if self.kind == "category":
            return "category"
        if self.step is None:
            return "real"
        return "integer" if self.step == 1 else f"decimal({self.places})"


def clock_type(step: Exact) -> ColumnType:
    """A time of day is a duration since midnight."""
    return ColumnType("duration", step, limits=(0, SECONDS_A_DAY // step - 1))


# By the keywords of declarations, which `--type` takes too.
TYPES = {
    "real": ColumnType(),
    "integer": ColumnType(step=1),
    "date": ColumnType("time", SECONDS_A_DAY),
    "datetime": ColumnType("time", 1),
    "time": clock_type(1),
    "duration": ColumnType("duration", 1),
    "category": ColumnType("category", 1),
} | {f"decimal({n})": ColumnType(step=Fraction(1, 10**n)) for n in range(MAX_PLACES + 1)}


def type_named(name: str, *others: str) -> ColumnType:
    """`others` are further names that the caller takes, for the message."""
    if name not in TYPES:
        known = dict.fromkeys([*(re.sub(r"\d+", "N", keyword) for keyword in TYPES), *others])
        raise CdgmcError(f"{name!r} is not a column type; they are {', '.join(known)}")
    return TYPES[name]


def declared_type(document: Document, column: str) -> ColumnType | None:
    declared = document.types.get(column)
    return TYPES[declared.keyword]._replace(labels=declared.labels) if declared else None


def tensor_types(document: Document) -> dict[str, ColumnType]:
    """In a tensor an undeclared column is real."""
    return {name: declared_type(document, name) or ColumnType() for name in document.first_mention}


def open_types(document: Document) -> dict[str, ColumnType]:
    """The loosest types that a table could give, so what contradicts here does in every table."""
    types = tensor_types(document)
    labels = document.labels_in_rules
    for name in types.keys() - document.types.keys():
        if name in labels:
            types[name] = ColumnType("category", 1, tuple(labels[name]), closed=False)
        else:
            types[name] = ColumnType("unknown")
    return types

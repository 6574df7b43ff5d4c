"""A parsed file: its rules, and its declarations checked against each other."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from cdgmc.grammar.parser import Node, number, parse
from cdgmc.grammar.source import Problem, Source, did_you_mean

MINED = "These rules are derived from the data"  # the start of a file that `suggest` wrote
MAX_PLACES = 12
MAX_POSITION = 100_000


class DeclaredType(NamedTuple):
    kind: str  # real, integer, decimal, date, datetime or category
    statement: Node
    places: int = 0
    labels: tuple[str, ...] = ()


@dataclass(eq=False)
class Document:
    source: Source
    statements: list[Node]
    layout: list[str] = field(default_factory=list)
    order: list[str] = field(default_factory=list)
    fixed: set[str] = field(default_factory=set)
    types: dict[str, DeclaredType] = field(default_factory=dict)
    missing_codes: dict[str, dict[Fraction, Node]] = field(default_factory=dict)
    positional: bool = False  # a PiShield file, where y_i is column i
    first_mention: dict[str, Node] = field(default_factory=dict)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Document) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[str, ...]:
        return self.source.name, self.source.text, *self.order

    @property
    def rules(self) -> list[Node]:
        return [statement for statement in self.statements if statement.kind == "rule"]

    def ruled_columns(self) -> list[str]:
        """The columns that a rule reads or a declared type restricts."""
        ruled = {name for rule in self.rules for name in rule.columns()}
        ruled |= {name for name, declared in self.types.items() if declared.kind != "real"}
        return [name for name in self.first_mention if name in ruled]

    def trusted_first(self) -> list[str]:
        """The `fixed` columns, then the others that `order` lists."""
        listed = {name: position for position, name in enumerate(self.order)}
        fixed = sorted(self.fixed, key=lambda name: (listed.get(name, len(listed)), name))
        return list(dict.fromkeys([*fixed, *listed]))

    def reorder(self, order: Sequence[str]) -> None:
        """Replace the `order` declaration."""
        for position, name in enumerate(order):
            if name not in self.layout:
                hint = did_you_mean(name, self.layout)
                raise Problem(f"the order names {name!r}, which the rules do not", hint=hint)
            if name in order[:position]:
                raise Problem(f"the order names {name!r} twice", hint="list each column once")
        self.order = list(order)


def read_document(source: Source, problems: list[Problem]) -> Document:
    document = Document(source, parse(source, problems))
    for statement in document.statements:
        for node in statement.walk():
            if node.kind == "column":
                document.first_mention.setdefault(node.text, node)
        try:
            if statement.kind != "rule":
                _declare(document, statement)
        except Problem as problem:
            problems.append(problem)
    if document.layout:
        problems += _unlisted(document)
        document.positional = False
    elif document.positional:
        document.layout = _positions(document)
    else:
        document.layout = list(document.first_mention)
    return document


def keyword_of(statement: Node) -> str:
    return statement.children[0].text if statement.kind == "listing" else statement.kind


def _declare(document: Document, statement: Node) -> None:
    columns = [node for node in statement.walk() if node.kind == "column"]
    names = _distinct(columns)
    keyword = keyword_of(statement)
    if keyword in ("columns", "order", "ordering"):
        listed = document.layout if keyword == "columns" else document.order
        if listed:
            raise Problem(
                f"`{keyword}` is declared twice",
                statement.span,
                hint="join the two; in brackets a list may run over several lines",
            )
        listed += names
        document.positional |= keyword == "ordering"
    elif keyword == "fixed":
        document.fixed.update(names)
    elif keyword == "missing":
        codes = dict.fromkeys(map(_code, statement.children[:-1]), statement)
        for name in names:
            document.missing_codes.setdefault(name, {}).update(codes)
    else:
        declared = _declared_type(keyword, statement)
        for column in columns:
            earlier = document.types.setdefault(column.text, declared)
            if earlier._replace(statement=statement) != declared:
                raise Problem(
                    f"{column.text!r} is given two types",
                    column.span,
                    earlier.statement.span,
                    hint="keep one of the declarations",
                )


def _declared_type(keyword: str, statement: Node) -> DeclaredType:
    if keyword == "category":
        return DeclaredType(keyword, statement, labels=tuple(_distinct(statement.children[1:])))
    if keyword != "decimal":
        return DeclaredType(keyword, statement)
    places = number(statement.children[0])
    if places.denominator != 1 or places > MAX_PLACES:
        raise Problem(
            f"decimal places are a whole number from 0 to {MAX_PLACES}",
            statement.children[0].span,
            hint="for more places declare the column `real`",
        )
    return DeclaredType(keyword, statement, int(places))


def _distinct(nodes: Sequence[Node]) -> list[str]:
    seen: dict[str, Node] = {}
    for node in nodes:
        if seen.setdefault(node.text, node) is not node:
            raise Problem(f"{node.text!r} is listed twice", node.span, hint="list it once")
    return list(seen)


def _code(node: Node) -> Fraction:
    if node.kind == "signed":
        return _code(node.children[1]) * (1 if node.children[0].text == "+" else -1)
    if node.kind != "number":
        raise Problem("a missing code is a number", node.span, hint="write: missing -7, -8 in a, b")
    return number(node.children[0])


def _unlisted(document: Document) -> list[Problem]:
    listed = set(document.layout)
    unlisted = [node for name, node in document.first_mention.items() if name not in listed]
    return [
        Problem(
            f"{node.text!r} is not among the declared columns",
            node.span,
            hint=(count < 10 and did_you_mean(node.text, listed)) or "add it to `columns`",
        )
        for count, node in enumerate(unlisted)
    ]


def _positions(document: Document) -> list[str]:
    for name, node in document.first_mention.items():
        if not re.fullmatch("y_(0|[1-9][0-9]{0,8})", name) or int(name[2:]) >= MAX_POSITION:
            raise Problem(
                f"after `ordering`, columns are called y_0 to y_{MAX_POSITION - 1}",
                node.span,
                hint="for named columns write: order a, b, c",
            )
    width = 1 + max(int(name[2:]) for name in document.first_mention)
    return [f"y_{position}" for position in range(width)]

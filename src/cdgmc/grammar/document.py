"""A parsed file: its rules, and its declarations checked against each other."""

import re
from collections.abc import Iterable, Sequence, Set
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import chain

from cdgmc.grammar.parser import one_line, parse
from cdgmc.grammar.source import Problem, Source, collecting, did_you_mean
from cdgmc.grammar.spelling import quote, quote_label, spell_number
from cdgmc.grammar.tree import (
    Chain,
    ColumnName,
    Declaration,
    Label,
    Member,
    RuleStatement,
    Statement,
)

MINED = "These rules are derived from the data"  # the start of a file that `suggest` wrote
MAX_POSITION = 100_000
_ARRANGING = ("columns", "order", "ordering", "fixed")


@dataclass(eq=False)
class Document:
    """Statements, from one source or several, and what their declarations say."""

    sources: tuple[Source, ...]
    statements: list[Statement]
    layout: list[str] = field(default_factory=list)
    order: list[str] = field(default_factory=list)
    fixed: set[str] = field(default_factory=set)
    types: dict[str, Declaration] = field(default_factory=dict)
    missing_codes: dict[str, dict[Fraction, Declaration]] = field(default_factory=dict)
    positional: bool = False  # a PiShield file, where y_i is column i
    first_mention: dict[str, ColumnName] = field(default_factory=dict)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Document) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[object, ...]:
        return self.sources, len(self.statements), *self.order

    @property
    def text(self) -> str:
        return "\n".join(source.text for source in self.sources)

    def collecting(self) -> AbstractContextManager[list[Problem]]:
        return collecting(" + ".join(source.name for source in self.sources))

    @property
    def rules(self) -> list[RuleStatement]:
        return [rule for rule in self.statements if isinstance(rule, RuleStatement)]

    @cached_property
    def ruled_columns(self) -> list[str]:
        """The columns that a rule reads or a declared type restricts."""
        ruled = {name for rule in self.rules for name in rule.columns()}
        ruled |= {name for name, declared in self.types.items() if declared.keyword != "real"}
        return [name for name in self.first_mention if name in ruled]

    @cached_property
    def labels_in_rules(self) -> dict[str, list[str]]:
        """For each column that a rule compares with text, those labels."""
        found: dict[str, set[str]] = {}
        for node in chain.from_iterable(rule.walk() for rule in self.rules):
            if isinstance(node, Chain | Member):
                labels = {inner.text for inner in node.walk() if isinstance(inner, Label)}
                for name in node.columns() if labels else ():
                    found.setdefault(name, set()).update(labels)
        return {name: sorted(labels) for name, labels in found.items()}

    def public_labels(self, column: str) -> Sequence[str]:
        """Those that stand in the rules."""
        declared = self.types[column].labels if column in self.types else ()
        return declared or self.labels_in_rules.get(column, ())

    def without(self, columns: Set[str]) -> "Document":
        """With nothing of these columns, also in its text. Each statement keeps its line."""
        if not columns or self.positional:
            return self
        lines = [""] * (self.text.count("\n") + 1)
        for statement in self.statements:
            if columns.isdisjoint(statement.columns()):
                lines[statement.span.line - 1] = one_line(statement.span)
            elif isinstance(statement, Declaration):
                lines[statement.span.line - 1] = _respelled(statement, columns)
        lines += [f"# {MINED}"] if MINED in self.text else []  # other comments may hold labels
        remaining = parse_document("\n".join(lines), self.sources[0].name)
        remaining.order = [name for name in self.order if name in remaining.first_mention]
        return remaining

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
    return _declared(Document((source,), parse(source, problems)), problems)


def parse_document(text: str, name: str = "<rules>") -> Document:
    """Without asking whether the rules can hold."""
    with collecting(name) as problems:
        return read_document(Source(text, name), problems)


def combine(documents: Sequence[Document], order: Iterable[str] = ()) -> Document:
    """All their rules and types, with this order. No column is fixed."""
    documents = list(dict.fromkeys(documents))
    statements = [
        statement
        for document in documents
        for statement in document.statements
        if isinstance(statement, RuleStatement) or statement.keyword not in _ARRANGING
    ]
    combined = Document(sum((document.sources for document in documents), ()), statements)
    with combined.collecting() as problems:
        _declared(combined, problems)
    combined.positional = any(document.positional for document in documents)
    combined.order = [name for name in dict.fromkeys(order) if name in combined.first_mention]
    return combined


def _declared(document: Document, problems: list[Problem]) -> Document:
    for statement in document.statements:
        for node in statement.walk():
            if isinstance(node, ColumnName):
                document.first_mention.setdefault(node.name, node)
        try:
            if isinstance(statement, Declaration):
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


def _declare(document: Document, statement: Declaration) -> None:
    keyword, names = statement.keyword, statement.columns()
    if keyword in ("columns", "order", "ordering"):
        listed = document.layout if keyword == "columns" else document.order
        if listed:
            hint = "join the two; in brackets a list may run over several lines"
            raise Problem(f"`{keyword}` is declared twice", statement.span, hint=hint)
        listed += names
        document.positional |= keyword == "ordering"
    elif keyword == "fixed":
        document.fixed.update(names)
    elif keyword == "missing":
        codes = dict.fromkeys(statement.codes, statement)
        for name in names:
            document.missing_codes.setdefault(name, {}).update(codes)
    else:
        for column in statement.names:
            earlier = document.types.setdefault(column.name, statement)
            if (earlier.keyword, earlier.labels) != (keyword, statement.labels):
                message, hint = f"{column.name!r} is given two types", "keep one declaration"
                raise Problem(message, column.span, earlier.span, hint=hint)


def _respelled(declaration: Declaration, without: Set[str]) -> str:
    names = ", ".join(quote(name) for name in declaration.columns() if name not in without)
    if not names:
        return ""
    if declaration.codes:
        return f"missing {', '.join(map(spell_number, declaration.codes))} in {names}"
    labels = ", ".join(map(quote_label, declaration.labels))
    return f"{declaration.keyword} ({names})" + (f": {labels}" if labels else "")


def _unlisted(document: Document) -> list[Problem]:
    listed = set(document.layout)
    unlisted = [node for name, node in document.first_mention.items() if name not in listed]
    return [
        Problem(
            f"{node.name!r} is not among the declared columns",
            node.span,
            hint=(count < 10 and did_you_mean(node.name, listed)) or "add it to `columns`",
        )
        for count, node in enumerate(unlisted)
    ]


def _positions(document: Document) -> list[str]:
    for name, node in document.first_mention.items():
        if (
            not re.fullmatch("y_(0|[1-9][0-9]{0,8})", name)
            or int(name.removeprefix("y_")) >= MAX_POSITION
        ):
            raise Problem(
                f"after `ordering`, columns are called y_0 to y_{MAX_POSITION - 1}",
                node.span,
                hint="for named columns write: order a, b, c",
            )
    width = 1 + max(int(name.removeprefix("y_")) for name in document.first_mention)
    return [f"y_{position}" for position in range(width)]

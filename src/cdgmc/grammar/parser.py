"""Cut a file into statements and parse each with the Lark grammar."""

import re
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from cdgmc.grammar.source import Problem, Source, Span
from cdgmc.grammar.spelling import KEYWORDS

MAX_CHARACTERS = 1_000_000
MAX_NESTING = 100
MAX_DIGITS = 100
MAX_EXPONENT = 308


# Quotes and comments are matched so that the brackets inside them do not count.
_PIECE = re.compile(
    r"""#[^\n]*|\n|`[^`\n]*`|"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?|[^\s#`"'(){}]+|\S"""
)
_CHARACTER_HINTS = {
    ";": "write one statement a line",
    "&": "write `and`",
    "|": "write `or`, or abs(...) for an absolute value",
    "!": "write `not`, or `!=`",
    "^": "rules are linear, so they have no powers",
    "%": "write a share as a number, such as 0.05",
    "[": "group with ( ), list values with { }, and put an unusual column name in backticks",
    **dict.fromkeys("`\"'", "this quote is not closed on its line"),
    **dict.fromkeys("“”‘’", 'use straight quotes: "'),  # noqa: RUF001
}


class Node(NamedTuple):
    """A node of the syntax tree. `kind` names its grammar rule or its token."""

    kind: str
    span: Span
    children: tuple["Node", ...] = ()
    text: str = ""

    def walk(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.children))

    def columns(self) -> list[str]:
        return [node.text for node in self.walk() if node.kind == "column"]


def parse(source: Source, problems: list[Problem]) -> list[Node]:
    """The statements that parse. The others are added to `problems`."""
    if len(source.text) > MAX_CHARACTERS:
        raise Problem(
            f"the rules are longer than the limit of {MAX_CHARACTERS:,} characters",
            hint="check that this is a rule file, and split unrelated rules into several files",
        )
    statements = []
    for span in _statement_spans(source.text):
        try:
            statements.append(_parse_statement(source.text, span))
        except Problem as problem:
            problems.append(problem)
    return statements


def number(token: Node) -> Fraction:
    """The exact value of a NUMBER token."""
    digits, _, exponent = token.text.lower().partition("e")
    if len(token.text) > MAX_DIGITS or abs(int(exponent or 0)) > MAX_EXPONENT:
        raise Problem(
            f"this number is past the limit of {MAX_DIGITS} digits and exponent ±{MAX_EXPONENT}",
            token.span,
            hint="round it, or change the column's unit",
        )
    return Fraction(digits) * Fraction(10) ** int(exponent or 0)


def one_line(source: Source, span: Span) -> str:
    """The text of a statement without its comments and line breaks."""
    text = source.text[span.start : span.end]
    bare = _PIECE.sub(lambda piece: "" if piece[0][0] == "#" else piece[0], text)
    return " ".join(line.strip() for line in bare.split("\n") if line.strip())


@cache
def _lark() -> Lark:
    return Lark.open_from_package(
        __package__, "rules.lark", parser="lalr", lexer="basic", propagate_positions=True
    )


def _statement_spans(text: str) -> Iterator[Span]:
    pieces = [piece for piece in _PIECE.finditer(text + "\n") if piece[0][0] != "#"]
    # Only a bracket that is closed continues a line, so a forgotten one hides no later error.
    closed_at: dict[int, int] = {}
    opened = []
    for piece in pieces:
        if piece[0] in ("(", "{"):
            opened.append(piece.start())
        elif piece[0] in (")", "}") and opened:
            closed_at[opened.pop()] = piece.start()
    start, end, continues_to = None, 0, -1
    for piece in pieces:
        if piece[0] != "\n":
            start, end = piece.start() if start is None else start, piece.end()
            continues_to = max(continues_to, closed_at.get(piece.start(), -1))
        elif start is not None and piece.start() > continues_to:
            yield Span(start, end)
            start = None


def _parse_statement(text: str, span: Span) -> Node:
    statement = text[span.start : span.end]
    try:
        return _node(_lark().parse(statement), span.start, 0)
    except UnexpectedCharacters as error:
        at = span.start + (error.pos_in_stream or 0)
        hint = _CHARACTER_HINTS.get(text[at], "put a column name like this in backticks")
        raise Problem(f"unexpected character {text[at]!r}", Span(at, at + 1), hint=hint) from None
    except UnexpectedToken as error:
        raise _syntax_problem(error, statement, span) from None


def _syntax_problem(error: UnexpectedToken, statement: str, span: Span) -> Problem:
    token, accepted = error.token, error.accepts
    if "THEN" in accepted:
        hint = "an `if` needs a `then`"
    elif "RPAR" in accepted or "RBRACE" in accepted:
        hint = "a bracket is still open, or an operator is missing"
    elif "NUMBER" in accepted and "SIGN" in accepted:
        hint = "expected a column, a number or a bracket"
    elif "LBRACE" in accepted:
        hint = "list the values in braces: term in {36, 60}"
    elif "STRING" in accepted or "COLON" in accepted:
        hint = 'a category lists its labels in quotes: category status: "open", "closed"'
    elif "QUOTED_NAME" in accepted:
        hint = "expected a column name"
    elif "COMMA" in accepted:
        hint = "separate names with commas, and put a name with spaces in backticks"
    elif token == ",":
        hint = "write numbers with a decimal point and no thousands separator"
    else:
        hint = "an operator is missing, or a column name with spaces needs backticks"
    if token.type == "$END":
        return Problem("the line ends too early", Span(span.end, span.end + 1), hint=hint)
    if token in KEYWORDS and "QUOTED_NAME" in accepted:
        hint = f"if {token} is a column, put it in backticks"
    elif word := re.search(r"\b(IF|If|THEN|Then|AND|OR|NOT|IN)\b", statement[: token.end_pos]):
        hint = f"keywords are lower case: {word[0].lower()}"
    elif re.search(r"\belse\b", statement[: token.end_pos]):
        hint = "there is no `else`; write a second `if` with the opposite condition"
    elif re.search(r"=[<>]|<>", statement[max(0, token.start_pos - 1) : token.end_pos]):
        hint = "the comparisons are >=, >, <=, <, == and !="
    at = Span(span.start + token.start_pos, span.start + token.end_pos)
    return Problem(f"unexpected {str(token)[:40]!r}", at, hint=hint)


def _node(tree: Tree[Token] | Token, offset: int, depth: int) -> Node:
    if isinstance(tree, Token):
        start = offset + (tree.start_pos or 0)
        span = Span(start, start + len(tree))
        return Node(tree.type, span, text=_token_text(tree, span))
    span = Span(offset + tree.meta.start_pos, offset + tree.meta.end_pos)
    if depth > MAX_NESTING:
        raise Problem(
            f"this is nested deeper than the limit of {MAX_NESTING} levels",
            span,
            hint="remove brackets, or split the rule",
        )
    children = tuple(_node(part, offset, depth + 1) for part in tree.children if part is not None)
    if tree.data in ("column", "label", "date"):
        return Node(str(tree.data), span, text=children[0].text)
    if tree.data == "suffixed" and re.fullmatch("y_[0-9]+", children[1].text):
        count, name = children
        factors = Node("number", count.span, (count,)), name._replace(kind="column")
        return Node("product", span, (factors[0], Node("FACTOR", span, text="*"), factors[1]))
    return Node(str(tree.data), span, children)


def _token_text(token: Token, span: Span) -> str:
    if token.type == "QUOTED_NAME":
        return token[1:-1].replace("``", "`")
    if token.type == "STRING":
        return re.sub(r"""\\(["'\\])""", r"\1", token[1:-1])
    if token.type == "NAME" and not token.isidentifier():
        raise Problem(
            f"{str(token)[:40]!r} holds a character that a bare name cannot",
            span,
            hint="put the name in backticks",
        )
    return str(token)

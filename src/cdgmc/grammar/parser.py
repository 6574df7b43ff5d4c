"""Cut a file into statements and parse each with the Lark grammar."""

import re
from collections.abc import Iterator
from functools import cache

from lark import Lark, UnexpectedCharacters, UnexpectedToken

from cdgmc.grammar.building import Builder
from cdgmc.grammar.source import Problem, Source, Span
from cdgmc.grammar.spelling import KEYWORDS
from cdgmc.grammar.tree import Statement

MAX_CHARACTERS = 1_000_000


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
    "%": "leave out the sign: a cell such as 7% is read as 7",
    "[": "group with ( ), list values with { }, and put an unusual column name in backticks",
    **dict.fromkeys("`\"'", "this quote is not closed on its line"),
    **dict.fromkeys("“”‘’", 'use straight quotes: "'),  # noqa: RUF001
}


def parse(source: Source, problems: list[Problem]) -> list[Statement]:
    """The statements that parse. The others are added to `problems`."""
    if len(source.text) > MAX_CHARACTERS:
        raise Problem(
            f"the rules are longer than the limit of {MAX_CHARACTERS:,} characters",
            hint="check that this is a rule file, and split unrelated rules into several files",
        )
    statements = []
    for span in _statement_spans(source):
        try:
            statements.append(_parse_statement(span))
        except Problem as problem:
            problems.append(problem)
    return statements


def one_line(span: Span) -> str:
    """The text of a statement without its comments and line breaks."""
    text = span.source.text[span.start : span.end]
    bare = _PIECE.sub(lambda piece: "" if piece[0][0] == "#" else piece[0], text)
    return " ".join(line.strip() for line in bare.split("\n") if line.strip())


@cache
def _lark() -> Lark:
    return Lark.open_from_package(
        __package__, "rules.lark", parser="lalr", lexer="basic", propagate_positions=True
    )


def _statement_spans(source: Source) -> Iterator[Span]:
    pieces = [piece for piece in _PIECE.finditer(source.text + "\n") if piece[0][0] != "#"]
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
            yield Span(start, end, source)
            start = None


def _parse_statement(span: Span) -> Statement:
    statement = span.source.text[span.start : span.end]
    try:
        return Builder(span).statement(_lark().parse(statement))
    except UnexpectedCharacters as error:
        start = span.start + (error.pos_in_stream or 0)
        hint = _CHARACTER_HINTS.get(error.char, "put a column name like this in backticks")
        place = Span(start, start + 1, span.source)
        raise Problem(f"unexpected character {error.char!r}", place, hint=hint) from None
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
        return Problem("the line ends too early", span._replace(start=span.end), hint=hint)
    if token in KEYWORDS and "QUOTED_NAME" in accepted:
        hint = f"if {token} is a column, put it in backticks"
    elif word := re.search(r"\b(IF|If|THEN|Then|AND|OR|NOT|IN)\b", statement[: token.end_pos]):
        hint = f"keywords are lower case: {word[0].lower()}"
    elif re.search(r"\belse\b", statement[: token.end_pos]):
        hint = "there is no `else`; write a second `if` with the opposite condition"
    elif re.search(r"=[<>]|<>", statement[max(0, token.start_pos - 1) : token.end_pos]):
        hint = "the comparisons are >=, >, <=, <, == and !="
    place = Span(span.start + token.start_pos, span.start + token.end_pos, span.source)
    return Problem(f"unexpected {str(token)[:40]!r}", place, hint=hint)

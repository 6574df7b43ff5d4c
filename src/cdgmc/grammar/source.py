"""Positions in a rule file, and errors that underline them."""

import bisect
import difflib
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from cdgmc.errors import CdgmcError

MAX_PROBLEMS_SHOWN = 50
_CONTEXT = 80  # characters shown on each side of a span in a long line


@dataclass(frozen=True)
class Source:
    """The text of a rule file and the name to show for it."""

    text: str
    name: str = "<rules>"

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", re.sub(r"\r\n?", "\n", self.text.removeprefix("\ufeff")))

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(newline.end() for newline in re.finditer("\n", self.text))]


class Span(NamedTuple):
    """Character offsets into a source."""

    start: int
    end: int
    source: Source

    @property
    def line(self) -> int:
        return bisect.bisect_right(self.source.line_starts, self.start)

    @property
    def offset_in_line(self) -> int:
        return self.start - self.source.line_starts[self.line - 1]


class RuleError(CdgmcError):
    r"""Rules that cannot be compiled.

    Parameters
    ----------
    message : str
        Every mistake, with its place and a hint.
    lines : tuple of int
        The lines at fault.

    Examples
    --------
    >>> import cdgmc
    >>> try:
    ...     cdgmc.compile("a >= 0\na * b >= 1")
    ... except cdgmc.RuleError as error:
    ...     print(error.lines)
    (2,)
    """

    def __init__(self, message: str, lines: tuple[int, ...] = ()) -> None:
        super().__init__(message)
        self.lines = lines


class RulesContradict(RuleError):
    r"""Rules that are written correctly, but that no row without missing cells can satisfy.

    Examples
    --------
    >>> import cdgmc
    >>> try:
    ...     cdgmc.compile("a > 5\na < 2")
    ... except RulesContradict as error:
    ...     print(error.lines)
    (1, 2)
    """


class RulesTooLarge(RuleError):
    """Rules that pass a limit on compiling before any mistake is found in them.

    Examples
    --------
    >>> import cdgmc
    >>> rules = cdgmc.compile(" or ".join(f"(a{n} > 0 and b{n} > 0)" for n in range(15)))
    >>> try:
    ...     rules.explain()
    ... except RulesTooLarge as error:
    ...     print(error.lines)
    (1,)
    """


class Problem(Exception):
    """One mistake. Passes raise it, and `collecting` gathers all of a file's."""

    def __init__(
        self, message: str, *spans: Span, hint: str = "", kind: type[RuleError] = RuleError
    ) -> None:
        super().__init__(message)
        self.message, self.spans, self.hint, self.kind = message, spans, hint, kind


def printable(text: str) -> str:
    """`text` with whatever could end a line or steer a terminal spelled as an escape."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A hint that names the closest choice, or nothing."""
    by_folded = {choice.casefold(): choice for choice in choices}
    closest = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f"did you mean {by_folded[closest[0]]!r}?" if closest else ""


def with_suggestion(message: str, word: str, choices: Iterable[str]) -> str:
    return f"{message}; {hint}" if (hint := did_you_mean(word, choices)) else message


@contextmanager
def collecting(name: str) -> Iterator[list[Problem]]:
    """Yield a list for the problems of the rules `name`, and raise them together at the end."""
    problems: list[Problem] = []
    try:
        yield problems
    except Problem as fatal:
        problems.append(fatal)
    if not problems:
        return
    problems.sort(key=lambda problem: [span.start for span in problem.spans])
    shown = [_render(problem, name) for problem in problems[:MAX_PROBLEMS_SHOWN]]
    if len(problems) > len(shown):
        shown.append(f"... and {len(problems) - len(shown)} more errors")
    lines = {span.line for problem in problems for span in problem.spans}
    # Whoever catches a special kind must not catch a plain mistake with it.
    precedence = (RuleError, RulesContradict, RulesTooLarge)
    kind = min((problem.kind for problem in problems), key=precedence.index)
    raise kind("\n\n".join(shown), tuple(sorted(lines)))


def _render(problem: Problem, name: str) -> str:
    spans = problem.spans[:MAX_PROBLEMS_SHOWN]
    parts = [printable(f"{_place(spans[0]) if spans else name}: error: {problem.message}")]
    for source, in_source in groupby(spans, key=lambda span: span.source):
        if source != spans[0].source:
            parts.append(printable(f"  and in {source.name}:"))
        parts += map(_underline, in_source)
    if problem.hint:
        parts.append(f"  hint: {printable(problem.hint)}")
    return "\n".join(parts)


def _place(span: Span) -> str:
    return f"{span.source.name}:{span.line}:{span.offset_in_line + 1}"


def _underline(span: Span) -> str:
    start, offset = span.offset_in_line, span.start - span.offset_in_line
    end = min(span.end - offset, start + 2 * _CONTEXT)
    line = span.source.text[offset : offset + end + _CONTEXT].partition("\n")[0].replace("\t", " ")
    before = printable(line[max(0, start - _CONTEXT) : start])
    inside, after = printable(line[start:end]), printable(line[end:])
    marks = " " * _width(before) + "^" * max(1, _width(inside))
    return f"{span.line:>5} | {before}{inside}{after}\n      | {marks}"


def _width(text: str) -> int:
    visible = (char for char in text if unicodedata.category(char) != "Mn")
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in visible)

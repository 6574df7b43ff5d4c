"""Positions in a rule file, and errors that underline them."""

import bisect
import difflib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

from cdgmc.errors import CdgmcError

MAX_PROBLEMS_SHOWN = 50
_CONTEXT = 80  # characters shown on each side of a span in a long line


class Span(NamedTuple):
    """Character offsets into the source."""

    start: int
    end: int


class RuleError(CdgmcError):
    """Rules that cannot be compiled. `lines` are the lines at fault."""

    def __init__(self, message: str, lines: tuple[int, ...] = ()) -> None:
        super().__init__(message)
        self.lines = lines


class RulesContradict(RuleError):
    """Rules that are written correctly, but that no row without missing cells can satisfy."""


class RulesTooLarge(RuleError):
    """Rules that pass a limit on compiling before any mistake is found in them."""


class Problem(Exception):
    """One mistake. Passes raise it, and `Source.collecting` gathers all of a file's."""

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


def _width(text: str) -> int:
    visible = (char for char in text if unicodedata.category(char) != "Mn")
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in visible)


class Source:
    """The text of a rule file and the name to show for it."""

    def __init__(self, text: str, name: str = "<rules>") -> None:
        self.text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
        self.name = name

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(newline.end() for newline in re.finditer("\n", self.text))]

    def line_of(self, span: Span) -> int:
        return bisect.bisect_right(self._line_starts, span.start)

    def error(self, problems: Sequence[Problem]) -> RuleError:
        problems = sorted(problems, key=lambda problem: problem.spans)
        shown = [self._render(problem) for problem in problems[:MAX_PROBLEMS_SHOWN]]
        if len(problems) > len(shown):
            shown.append(f"... and {len(problems) - len(shown)} more errors")
        lines = {self.line_of(span) for problem in problems for span in problem.spans}
        # Whoever catches a special kind must not catch a plain mistake with it.
        precedence = (RuleError, RulesContradict, RulesTooLarge)
        kind = min((problem.kind for problem in problems), key=precedence.index)
        return kind("\n\n".join(shown), tuple(sorted(lines)))

    @contextmanager
    def collecting(self) -> Iterator[list[Problem]]:
        """Yield a list for problems, and raise them as one error when the block ends."""
        problems: list[Problem] = []
        try:
            yield problems
        except Problem as fatal:
            problems.append(fatal)
        if problems:
            raise self.error(problems)

    def _render(self, problem: Problem) -> str:
        place = printable(self.name)
        if problem.spans:
            line = self.line_of(problem.spans[0])
            place += f":{line}:{problem.spans[0].start - self._line_starts[line - 1] + 1}"
        parts = [f"{place}: error: {printable(problem.message)}"]
        parts += map(self._underline, problem.spans[:MAX_PROBLEMS_SHOWN])
        if problem.hint:
            parts.append(f"  hint: {printable(problem.hint)}")
        return "\n".join(parts)

    def _underline(self, span: Span) -> str:
        number = self.line_of(span)
        offset = self._line_starts[number - 1]
        start = span.start - offset
        end = min(span.end - offset, start + 2 * _CONTEXT)
        line = self.text[offset : offset + end + _CONTEXT].partition("\n")[0].replace("\t", " ")
        before = printable(line[max(0, start - _CONTEXT) : start])
        inside, after = printable(line[start:end]), printable(line[end:])
        marks = " " * _width(before) + "^" * max(1, _width(inside))
        return f"{number:>5} | {before}{inside}{after}\n      | {marks}"

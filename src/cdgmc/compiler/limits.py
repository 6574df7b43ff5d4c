"""Limits on compiling. Elimination can grow without bound, and must stop with an explanation."""

import time
from collections.abc import Collection

from cdgmc.grammar.parser import quote
from cdgmc.grammar.source import Problem, RulesTooLarge, Span

MAX_SECONDS = 25
MAX_COLUMNS_PER_RULE = 5_000
MAX_CLAUSES_PER_RULE = 10_000
MAX_CLAUSES = 50_000
MAX_NUMBER_BITS = 4096


class TooLarge(Exception):
    """A limit was passed. The text says which."""

    def in_group(self, columns: Collection[str], *spans: Span) -> Problem:
        names = ", ".join(map(quote, sorted(columns)[:12]))
        if len(columns) > 12:
            names += f", ... ({len(columns)} columns)"
        return Problem(
            f"the rules that connect {names} are too large to compile: {self}",
            *spans,
            hint="try a shorter or another `order`, remove rules that link many of "
            "these columns, or use fewer `and`s inside `or`s",
            kind=RulesTooLarge,
        )


class Budget:
    """The time left for one compilation."""

    def __init__(self, seconds: float | None = None) -> None:
        self._deadline = time.monotonic() + (MAX_SECONDS if seconds is None else seconds)

    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def check(self, clauses: int = 0) -> None:
        if clauses > MAX_CLAUSES:
            raise TooLarge(f"they need more than the limit of {MAX_CLAUSES:,} bounds")
        if self.seconds_left() <= 0:
            raise TooLarge(f"they take longer than the limit of {MAX_SECONDS} seconds")


def check_number(*integers: int) -> None:
    if any(value.bit_length() > MAX_NUMBER_BITS for value in integers):
        raise TooLarge(f"a coefficient is longer than the limit of {MAX_NUMBER_BITS} bits")

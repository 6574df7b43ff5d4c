"""Limits on compiling. Elimination can grow without bound, and must stop with an explanation."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property

import z3

from cdgmc.grammar.source import Problem, RulesTooLarge, Span
from cdgmc.grammar.spelling import quote

MAX_STEPS = 20_000_000
MAX_COLUMNS_PER_RULE = 5_000
MAX_CLAUSES_PER_RULE = 10_000
MAX_CLAUSES = 50_000
MAX_NUMBER_BITS = 4096


class TooLarge(Exception):
    """A limit was passed. The text says which."""


def too_large(reason: str, columns: Iterable[str], *spans: Span) -> Problem:
    every = sorted(set(columns))
    names = ", ".join(map(quote, every[:12]))
    if len(every) > 12:
        names += f", ... ({len(every)} columns)"
    return Problem(
        f"the rules that connect {names} are too large to compile: {reason}",
        *spans,
        hint="try a shorter or another `order`, remove rules that link many of "
        "these columns, or use fewer `and`s inside `or`s",
        kind=RulesTooLarge,
    )


@contextmanager
def naming_columns(columns: Iterable[str], *spans: Span) -> Iterator[None]:
    """A limit that is passed in the block becomes a problem with these columns."""
    try:
        yield
    except TooLarge as reason:
        raise too_large(str(reason), columns, *spans) from None


class Budget:
    """The work left for one compilation, in steps.

    Each pass spends by the size of what it handles, weighted so that a step takes about a
    microsecond. No clock is read, so the same rules stop at the same point on a busy machine.
    """

    def __init__(self, steps: int | None = None) -> None:
        self._limit = self.left = MAX_STEPS if steps is None else steps
        self.z3_units = 0  # how much of the context's count has been paid for

    @cached_property
    def z3_context(self) -> z3.Context:
        """What a context has seen steers its search, so no two budgets share one."""
        return z3.Context()

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left <= 0:
            raise TooLarge(f"they need more than the limit of {self._limit:,} steps of work")


def check_size(clauses: int) -> None:
    if clauses > MAX_CLAUSES:
        raise TooLarge(f"they need more than the limit of {MAX_CLAUSES:,} bounds")


def check_number(*integers: int) -> None:
    if any(value.bit_length() > MAX_NUMBER_BITS for value in integers):
        raise TooLarge(f"a coefficient is longer than the limit of {MAX_NUMBER_BITS} bits")

"""Rules together with their columns' types: the centre that every command works from."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial

from cdgmc.compiler.consistency import check_consistency
from cdgmc.compiler.limits import Budget
from cdgmc.compiler.planner import make_plan
from cdgmc.compiler.system import System
from cdgmc.compiler.types import ColumnType, open_types
from cdgmc.grammar.document import Document
from cdgmc.grammar.source import Problem
from cdgmc.plan.steps import Plan


class BoundRules:
    """Rules together with their columns' types. `Rules.bind` makes them.

    Only a mistake in the rules is refused at once, as judging a row needs just their formulas.
    What keeps them from having a plan waits in `obstacles` until one is asked for.

    Parameters
    ----------
    document : Document
        The parsed rules.
    types : mapping of str to ColumnType
        Of at least the ruled columns.
    find_order : callable, optional
        Gives the columns that must come first. By default those that the rules declare.
    avoid_codes : bool, default=False
        Whether a correction must keep clear of the `missing` codes, as in a table.
    budget : Budget, optional
        The work that compiling may take.
    mistakes : sequence of Problem
        Found earlier, and reported with any that are found here.

    Examples
    --------
    >>> import cdgmc
    >>> bound = cdgmc.compile("2 * half == whole").bind({"half": "integer", "whole": "integer"})
    >>> [step.column for step in bound.plan.steps()]
    ['whole', 'half']
    """

    def __init__(
        self,
        document: Document,
        types: Mapping[str, ColumnType],
        *,
        find_order: Callable[[], Sequence[str]] | None = None,
        avoid_codes: bool = False,
        budget: Budget | None = None,
        mistakes: Sequence[Problem] = (),
    ) -> None:
        self.document, self.types = document, types
        self.system = System(document, types, budget or Budget())
        self.obstacles = self.system.obstacles
        self._find_order = find_order or document.trusted_first
        self._plan: Plan | None = None
        self._planning = threading.Lock()
        with document.collecting() as problems:
            problems += mistakes
            self.system.normalise(document.statements, problems)
            try:
                self.system.expand(avoid_codes)
                check_consistency(self.system, self.obstacles)
            except Problem as too_large:
                self.obstacles.append(too_large)
            if problems:  # all of a file's errors are reported together
                problems += self.obstacles

    @property
    def plan(self) -> Plan:
        """The steps that correct a row, compiled on first use."""
        with self.document.collecting() as problems:
            problems += self.obstacles
        with self._planning:
            self._plan = self._plan or make_plan(self.system, self._find_order())
        return self._plan

    @property
    def order(self) -> list[str]:
        """The ruled columns, most trusted first."""
        return list(self.plan.order)


def bind(
    document: Document, types: Mapping[str, ColumnType], avoid_codes: bool = True
) -> BoundRules:
    """Compiled once for equal arguments. With `avoid_codes`, no correction gives a missing code."""
    return _bind(document, tuple(types.items()), avoid_codes and bool(document.missing_codes))


@lru_cache(maxsize=16)
def _bind(
    document: Document, types: Sequence[tuple[str, ColumnType]], avoid_codes: bool
) -> BoundRules:
    find_order = partial(_order_of, document)
    return BoundRules(document, dict(types), find_order=find_order, avoid_codes=avoid_codes)


@lru_cache(maxsize=16)
def _order_of(document: Document) -> list[str]:
    """From the rules alone, so that how a table is stored cannot change which cell moves."""
    if set(document.ruled_columns) <= set(listed := document.trusted_first()):
        return listed
    return BoundRules(document, open_types(document)).order

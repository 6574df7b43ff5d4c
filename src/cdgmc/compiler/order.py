"""Choose which column to eliminate next. The first eliminated is the last corrected."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from cdgmc.compiler.normalise import ungrouped
from cdgmc.compiler.system import System
from cdgmc.compiler.working_set import WorkingSet
from cdgmc.grammar.parser import Node

# In extra bounds: how many make no difference, and how many it is worth to spare a column.
_NEGLIGIBLE_GROWTH = 16
_SPARING_IS_WORTH = 500


class Wish(NamedTuple):
    """A rule would rather move one of `moved` than any of `kept`. A category moves none."""

    moved: frozenset[str]
    kept: frozenset[str]
    strong: bool


def wishes_by_column(system: System) -> dict[str, list[Wish]]:
    by_column = defaultdict(list)
    for wish in {wish for rule in system.document.rules for wish in _wishes(rule, system)}:
        for name in wish.moved | wish.kept:
            by_column[name].append(wish)
    return by_column


def _wishes(rule: Node, system: System) -> Iterator[Wish]:
    def sparing(kept: Iterable[str], among: Node) -> Iterator[Wish]:
        if spared := frozenset(kept):
            yield from (Wish(frozenset({n}), spared - {n}, True) for n in among.columns())

    for name in rule.columns():
        if system.types[name].kind == "category":
            yield Wish(frozenset(), frozenset({name}), True)
    pending = [rule.children[-1]]
    while pending:
        node = ungrouped(pending.pop())
        if node.kind == "implication":
            yield from sparing(node.children[0].columns(), node.children[1])
            pending.append(node.children[1])
        elif node.kind in ("chain", "within"):
            sides = (frozenset(side.columns()) for side in node.children[::2])
            yield from (Wish(left - right, right, False) for left, right in pairwise(sides))
        elif node.kind in ("conjunction", "disjunction", "negated"):
            pending += node.children


def elimination_order(
    columns: Collection[str],
    leading: Sequence[str],
    working: WorkingSet,
    wishes: dict[str, list[Wish]],
) -> Iterator[str]:
    """The columns, last first. Each choice looks at `working` as the one before left it."""
    free = set(columns).difference(leading)
    spared = {n for n in free for wish in wishes.get(n, ()) if wish.strong and n in wish.kept}
    categories = {n for n in free for wish in wishes.get(n, ()) if wish.strong and not wish.moved}
    open_wishes = {wish for name in free for wish in wishes.get(name, ()) if wish.moved & free}
    waiting = Counter((name, wish.strong) for wish in open_wishes for name in wish.kept)
    wanted = Counter(name for wish in open_wishes for name in wish.moved)

    def rank(name: str) -> tuple[int, int, int, int]:
        growth = _growth(working.roles[name])
        sparing = 2 * (name in spared) + (name in categories) + 2 * bool(waiting[name, True])
        cost = max(growth - _NEGLIGIBLE_GROWTH, 0) + _SPARING_IS_WORTH * sparing
        return cost, waiting[name, True] + waiting[name, False], growth, -wanted[name]

    queue: list[tuple[tuple[int, ...], _Descending]] = []
    changed: Iterable[str] = set(free)
    while free:
        for name in free.intersection(changed):
            heapq.heappush(queue, (rank(name), _Descending(name)))
        while True:
            ranked, name = heapq.heappop(queue)
            if name in free and ranked == rank(name):
                break
        free.remove(name)
        working.touched.clear()
        yield str(name)
        changed = working.touched
        for wish in open_wishes.intersection(w for w in wishes.get(name, ()) if name in w.moved):
            open_wishes.remove(wish)
            waiting.subtract((kept, wish.strong) for kept in wish.kept)
            wanted.subtract(wish.moved)
            changed |= wish.moved | wish.kept
    yield from reversed(leading)


class _Descending(str):
    """Among equals the last name is eliminated first, so that the order reads alphabetically."""

    __slots__ = ()
    __lt__ = str.__gt__


def _growth(roles: Counter[str]) -> int:
    """An estimate of how many clauses eliminating the column adds."""
    if roles["equation"]:
        return 0
    lower, upper = roles["lower"] + roles["points"], roles["upper"] + roles["points"]
    return lower * upper * (1 << min(roles["hole"], 20)) - roles.total()

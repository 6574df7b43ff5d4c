"""Choose which column to eliminate next. The first eliminated is the last corrected."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from cdgmc.compiler.system import System
from cdgmc.compiler.working_set import WorkingSet
from cdgmc.grammar import tree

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


def _wishes(rule: tree.RuleStatement, system: System) -> Iterator[Wish]:
    for name in rule.columns():
        if system.types[name].kind == "category":
            yield Wish(frozenset(), frozenset({name}), True)
    pending = [rule.condition]
    while pending:
        match pending.pop():
            case tree.Implication(_, premise, conclusion):
                spared = frozenset(premise.columns())
                for name in conclusion.columns() if spared else ():
                    yield Wish(frozenset({name}), spared - {name}, True)
                pending.append(conclusion)
            case tree.Chain(sides=sides) | tree.Within(sides=sides):
                columns = (frozenset(side.columns()) for side in sides)
                yield from (Wish(left - right, right, False) for left, right in pairwise(columns))
            case tree.Junction(parts=parts):
                pending += parts
            case tree.Not(condition=condition):
                pending.append(condition)


def elimination_order(
    columns: Collection[str],
    leading: Sequence[str],
    working: WorkingSet,
    wishes: dict[str, list[Wish]],
) -> Iterator[str]:
    """The columns, last first. Each choice looks at `working` as the one before left it."""
    free = set(columns).difference(leading)
    strong = [(name, wish) for name in free for wish in wishes.get(name, ()) if wish.strong]
    spared = {name for name, wish in strong if name in wish.kept}
    categories = {name for name, wish in strong if not wish.moved}
    open_wishes = {wish for name in free for wish in wishes.get(name, ()) if wish.moved & free}
    waiting = Counter((name, wish.strong) for wish in open_wishes for name in wish.kept)
    wanted = Counter(name for wish in open_wishes for name in wish.moved)

    def rank(name: str) -> tuple[int, int, int, int]:
        growth = _growth(working.roles[name])
        sparing = 2 if name in spared else 0
        sparing += 1 if name in categories else 0
        sparing += 2 if waiting[name, True] else 0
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

"""Rules that follow from the others."""

from collections import defaultdict
from collections.abc import Iterator, Set

from cdgmc.compiler.clauses import connected
from cdgmc.compiler.system import System
from cdgmc.plan.steps import Clause


def redundant_rules(
    system: System, with_gaps: Set[str] = frozenset()
) -> Iterator[tuple[int, list[int] | None]]:
    """Rules that can all be removed together, with those that imply each. Later ones go first.

    A rule does not follow from one that a missing cell in another of `with_gaps` would void.
    """
    by_rule: dict[int, list[Clause]] = defaultdict(list)
    for clause in system.clauses:
        by_rule[clause.rules[0]].append(clause)
    yield from dict.fromkeys(system.formulas.keys() - by_rule.keys()).items()
    reads = {
        index: frozenset().union(*(clause.reads for clause in clauses))
        for index, clauses in by_rule.items()
    }
    for group in connected(Clause((), (index,), False, names) for index, names in reads.items()):
        solver = system.solver()
        indices = sorted(whole.rules[0] for whole in group)
        kept = {solver.add_optional(by_rule[index]): index for index in indices}
        for switch, index in reversed(list(kept.items())):
            system.budget.spend(len(kept) // 4)
            risky = with_gaps - reads[index]
            others = [
                other for other, rule in kept.items() if other != switch and not reads[rule] & risky
            ]
            if index in system.formulas and solver.implies(by_rule[index], others):
                yield index, [kept[cause] for cause in solver.last_core]
                del kept[switch]

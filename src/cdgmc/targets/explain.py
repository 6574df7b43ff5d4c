"""Describe a plan to the person who wrote the rules."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Set

from cdgmc.compiler.clauses import connected
from cdgmc.compiler.limits import Budget, TooLarge
from cdgmc.compiler.system import System
from cdgmc.grammar.source import printable
from cdgmc.grammar.spelling import quote
from cdgmc.plan.steps import Clause, Plan, Step
from cdgmc.targets.wording import Wording, spell_lines

_STEPS_FOR_REDUNDANCY = 10_000_000


def explain(system: System, plan: Plan) -> str:
    wording = Wording(system.types)
    steps = {step.column: step for step in plan.steps()}
    lines = ["Order, most trusted first: " + (", ".join(map(quote, plan.order)) or "no columns")]
    for name in plan.order:
        lines += ["", *_describe(steps[name], plan, wording)]
    for group in plan.groups:
        if not group.exact:
            names = ", ".join(quote(step.column) for step in group.steps)
            lines += [
                "",
                f"Elimination on the grids of {names} is not exact, so some rows need a search "
                "for their least change, which takes milliseconds a row.",
            ]
    lines += ["", "Redundant rules:", *(list(_redundant(system, plan)) or ["  none"])]
    return "\n".join(map(printable, lines))


def _describe(step: Step, plan: Plan, wording: Wording) -> Iterator[str]:
    fixed = ", fixed" if step.fixed else ""
    yield f"{quote(step.column)} ({wording.column_type(step.column)}{fixed})"
    described = (
        f"  {text}    [{'derived from ' * first.derived}{spell_lines(plan, first.rules)}]"
        for text, (first, *_) in wording.step(step)
    )
    yield from dict.fromkeys(described)
    if step.lattice:
        origin = spell_lines(plan, step.lattice.rules)
        yield f"  {wording.lattice(step.lattice, step.column)}    [derived from {origin}]"
    elif not step.clauses:
        yield "  no bounds"


def _redundant(system: System, plan: Plan) -> Iterator[str]:
    system = copy.copy(system)
    system.budget, found, unfinished = Budget(_STEPS_FOR_REDUNDANCY), {}, []
    try:
        for index, causes in redundant_rules(system):
            found[index] = (
                "always holds" if causes is None else f"follows from {spell_lines(plan, causes)}"
            )
    except TooLarge:
        unfinished = [
            f"  (the search stopped at its limit of {_STEPS_FOR_REDUNDANCY:,} steps of work)"
        ]
    for index, reason in sorted(found.items()):
        yield f"  line {plan.rules[index].line}: {plan.rules[index].text}    [{reason}]"
    yield from unfinished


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
    reads = {i: frozenset().union(*(c.reads for c in clauses)) for i, clauses in by_rule.items()}
    for group in connected(Clause((), (index,), False, names) for index, names in reads.items()):
        solver = system.solver()
        kept = {
            solver.add_optional(by_rule[i]): i for i in sorted(whole.rules[0] for whole in group)
        }
        for switch, index in reversed(list(kept.items())):
            system.budget.spend(len(kept) // 4)
            risky = with_gaps - reads[index]
            others = [each for each, i in kept.items() if each != switch and not reads[i] & risky]
            if index in system.formulas and solver.implies(by_rule[index], others):
                yield index, [kept[each] for each in solver.last_core]
                del kept[switch]

"""Describe a plan to the person who wrote the rules."""

from collections.abc import Iterator

from cdgmc.compiler.bound import BoundRules
from cdgmc.compiler.implied import redundant_rules
from cdgmc.compiler.limits import Budget, TooLarge
from cdgmc.compiler.system import System
from cdgmc.grammar.source import printable
from cdgmc.grammar.spelling import quote
from cdgmc.plan.steps import Plan, Step
from cdgmc.targets.wording import Wording, spell_lines

_STEPS_FOR_REDUNDANCY = 10_000_000


def explain(rules: BoundRules) -> str:
    system, plan, wording = rules.system, rules.plan, Wording(rules.types)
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
    yield f"{quote(step.column)} ({wording.types[step.column].name}{fixed})"
    described = (
        f"  {text}    [{'derived from ' if first.derived else ''}{spell_lines(plan, first.rules)}]"
        for text, (first, *_) in wording.step(step)
    )
    yield from dict.fromkeys(described)
    if step.lattice:
        origin = spell_lines(plan, step.lattice.rules)
        yield f"  {wording.lattice(step.lattice, step.column)}    [derived from {origin}]"
    elif not step.clauses:
        yield "  no bounds"


def _redundant(system: System, plan: Plan) -> Iterator[str]:
    found, unfinished = {}, []
    try:
        for index, causes in redundant_rules(system.with_budget(Budget(_STEPS_FOR_REDUNDANCY))):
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

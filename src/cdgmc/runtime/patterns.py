"""Plans for rows with missing cells, where rules that read those cells are void."""

from collections.abc import Iterable

from cdgmc.compiler.clauses import connected
from cdgmc.compiler.limits import Budget
from cdgmc.compiler.planner import plan_group
from cdgmc.compiler.system import System
from cdgmc.plan.steps import Clause, Group, Plan


class Patterns:
    """Plans each pattern of missing cells on demand, and pools the bounds that they derive.

    A derived bound is true in every row that has the columns it `reads`. And a walk that gets
    through under true bounds has made the least change, even if it lacked some. So one pooled plan
    serves all rows, and only a pattern in which some row gets stuck is ever compiled.
    """

    def __init__(self, system: System, plan: Plan) -> None:
        self._system, self._plan = system, plan
        self._position = {name: position for position, name in enumerate(plan.order)}
        group_of = {
            step.column: number for number, group in enumerate(plan.groups) for step in group.steps
        }
        self._written: list[list[Clause]] = [[] for _ in plan.groups]
        for clause in system.clauses:
            if clause.reads:
                self._written[group_of[min(clause.reads)]].append(clause)
        self._parts: dict[tuple[Clause, ...], Group] = {}
        self._pooled = {step.column: list(step.clauses) for step in plan.steps()}
        self._tolerant: set[int] = set()
        self.planned: dict[tuple[int, frozenset[str]], list[Group]] = {}

    def groups(self, number: int, missing: frozenset[str]) -> list[Group]:
        """What remains of a group, in parts, when these columns are missing."""
        if not missing:
            return [self._plan.groups[number]]
        return self.plan_pattern(number, missing)

    def plan_pattern(self, number: int, missing: frozenset[str]) -> list[Group]:
        """Also with no column missing, for a system that has more clauses than the plan had."""
        if (number, missing) not in self.planned:
            steps = self._plan.groups[number].steps
            present = (step.column for step in steps if step.column not in missing)
            clauses = [clause for clause in self._written[number] if not clause.reads & missing]
            clauses += [Clause((), (), True, frozenset({name})) for name in present]
            self.planned[number, missing] = [
                self._part(number, part) for part in connected(clauses)
            ]
        return self.planned[number, missing]

    def pooled_plan(self) -> Plan:
        groups = (
            group._replace(
                steps=tuple(
                    step._replace(clauses=tuple(self._pooled[step.column])) for step in group.steps
                ),
                written_first=group.written_first or number in self._tolerant,
            )
            for number, group in enumerate(self._plan.groups)
        )
        return self._plan._replace(groups=tuple(groups))

    def _part(self, number: int, clauses: Iterable[Clause]) -> Group:
        key = tuple(clauses)
        if key not in self._parts:
            system = self._system.with_budget(Budget())
            with system.document.collecting():
                self._parts[key] = part = plan_group(system, key, self._position, {})
            if part.written_first:
                self._tolerant.add(number)
            for step in part.steps:
                pool = self._pooled[step.column]
                for new in step.clauses:
                    if not new.derived:
                        continue
                    if not any(old.atoms == new.atoms and old.reads <= new.reads for old in pool):
                        pool.append(new)
        return self._parts[key]

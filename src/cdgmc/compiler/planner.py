"""Eliminate the columns of each connected group of clauses, which gives the plan."""

from collections.abc import Mapping, Sequence

from cdgmc.compiler.clauses import connected
from cdgmc.compiler.consistency import columns_read
from cdgmc.compiler.eliminate import Elimination
from cdgmc.compiler.limits import check_size, naming_columns
from cdgmc.compiler.order import Wish, elimination_order, wishes_by_column
from cdgmc.compiler.system import System
from cdgmc.plan.steps import Clause, Group, Plan


def make_plan(system: System, trusted_first: Sequence[str]) -> Plan:
    document = system.document
    ruled = document.ruled_columns
    leading = {name: position for position, name in enumerate(trusted_first)}
    # A column that no clause reads still has a step: it may have a grid, and must be finite.
    placeholders = [Clause((), (), True, frozenset({name})) for name in ruled]
    wishes = wishes_by_column(system)
    groups = []
    size = 0
    with document.collecting():
        for clauses in connected([*system.clauses, *system.equalities, *placeholders]):
            groups.append(plan_group(system, clauses, leading, wishes, size))
            size += sum(len(step.clauses) for step in groups[-1].steps)
    chosen = [step.column for group in groups for step in group.steps]
    return Plan(
        columns=tuple(document.layout),
        order=tuple(sorted(chosen, key=lambda name: leading.get(name, len(leading)))),
        rules=tuple(system.rules),
        groups=tuple(groups),
        positional=document.positional,
        float64_only=tuple(
            name for name, line in document.types.items() if line.keyword == "datetime"
        ),
    )


def plan_group(
    system: System,
    clauses: Sequence[Clause],
    leading: Mapping[str, int],
    wishes: dict[str, list[Wish]],
    size_so_far: int = 0,
) -> Group:
    """Eliminate connected clauses. The columns in `leading` come first, by their positions."""
    columns = columns_read(clauses)
    first = sorted(columns & leading.keys(), key=leading.__getitem__)
    with naming_columns(columns):
        elimination = Elimination(system, [clause for clause in clauses if clause.atoms])
        group = elimination.run(elimination_order(columns, first, elimination.working, wishes))
        check_size(size_so_far + sum(len(step.clauses) for step in group.steps))
    return group

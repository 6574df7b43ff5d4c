"""Find contradictions, and inequalities that can only hold as equalities."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from cdgmc.compiler.atoms import make_atom, on_grid
from cdgmc.compiler.clauses import connected, opened_up, weight
from cdgmc.compiler.limits import naming_columns
from cdgmc.compiler.system import System
from cdgmc.compiler.types import ColumnType
from cdgmc.grammar.source import Problem, RulesContradict
from cdgmc.grammar.spelling import quote
from cdgmc.grammar.tree import Declaration
from cdgmc.plan.steps import Atom, Clause

_STEPS_FOR_A_HINT = 1_000_000


def check_consistency(system: System, problems: list[Problem]) -> None:
    """Add contradictions to `problems`, and record implied equalities in `system`."""
    groups = connected(system.clauses)
    widest = max(map(columns_read, groups), key=len, default=frozenset[str]())
    with naming_columns(widest):
        equalities = list(_opposite_pairs(system))
        paired = {clause for clause, _ in equalities}

        def opened(clause: Clause) -> Clause:
            return clause if clause in paired else opened_up(clause, system.grids)

        # Usually one question settles the whole file: is there a row strictly inside all bounds?
        has_interior = system.solver(map(opened, system.clauses)).satisfiable()
    for group in [] if has_interior else groups:
        with naming_columns(columns_read(group)):
            if system.solver(group).satisfiable():
                equalities += _always_tight(system, group, list(map(opened, group)))
            else:
                problems.append(_contradiction(system, group))
    system.loosen(equalities)


def columns_read(clauses: Sequence[Clause]) -> frozenset[str]:
    return frozenset().union(*(clause.reads for clause in clauses))


def _opposite_pairs(system: System) -> Iterator[tuple[Clause, Atom]]:
    """`f >= 0` and `f <= 0` on real columns, under the same condition."""
    present = {frozenset(clause.atoms) for clause in system.clauses}
    mentioned = {atom for clause in system.clauses for atom in clause.atoms}
    for clause in system.clauses:
        for atom in clause.atoms:
            if atom.relation == ">=" and not on_grid(atom.terms, system.grids):
                other = atom.flipped(">=")
                if other in mentioned:
                    system.budget.spend(weight(clause.atoms) // 3)
                    if frozenset(clause.atoms) - {atom} | {other} in present:
                        yield clause, atom


def _always_tight(
    system: System, group: Sequence[Clause], opened: Sequence[Clause]
) -> Iterator[tuple[Clause, Atom]]:
    solver = system.solver(group)
    reads = columns_read(group)  # it takes the other rules to make one an equality
    pairs = zip(group, opened, strict=True)
    suspects = {solver.add_optional([new]): old for old, new in pairs if new is not old}
    while suspects and not solver.satisfiable(suspects):
        for switch in list(solver.last_core):
            clause = suspects.pop(switch)
            if not solver.satisfiable([switch]):
                atom = clause.atoms[0]
                equality = make_atom(dict(atom.terms), atom.constant, "==", system.grids)
                assert isinstance(equality, Atom)
                system.equalities.append(Clause((equality,), clause.rules, True, reads))
                yield clause, atom


def _contradiction(system: System, group: Sequence[Clause]) -> Problem:
    by_rule: dict[int, list[Clause]] = defaultdict(list)
    for clause in group:
        by_rule[clause.rules[0]].append(clause)
    statements = system.document.statements
    solver = system.solver(c for c in group if c.rules[0] >= len(statements))
    written = sorted(index for index in by_rule if index < len(statements))
    solver.satisfiable([solver.add_optional(by_rule[index]) for index in written])
    conflict = [written[switch] for switch in solver.minimal_core()]
    grids = _grids_at_fault(system, conflict)
    declarations = {system.type_rule(name) for name in grids}
    conflict = sorted({*conflict, *(index for index in declarations if index is not None)})
    lines = [str(system.rules[index].line) for index in conflict]
    message = f"no row can satisfy line {lines[0]}"
    if len(lines) > 1:
        message = f"lines {', '.join(lines[:-1])} and {lines[-1]} contradict each other"
    hint = "no row satisfies them all; correct or remove one" if len(lines) > 1 else "correct it"
    if inferred := [quote(name) for name in grids if system.type_rule(name) is None]:
        names = ", ".join(inferred)
        hint = f"the data holds {names} on a grid that is too coarse; declare `real {names}`"
        if any(system.types[name].limits for name in grids):
            hint += ", or use a wider dtype"
    elif implicit := [system.rules[index].text for index in by_rule if index >= len(statements)]:
        hint += f", or look at {implicit[0]}"
    spans = (statements[index].span for index in conflict)
    return Problem(message, *spans, hint=hint, kind=RulesContradict)


def _grids_at_fault(system: System, conflict: Sequence[int]) -> list[str]:
    """Grid columns without whose grids the conflicting rules could hold."""
    statements = system.document.statements
    columns = {name for index in conflict for name in statements[index].columns()}
    by_declaration: dict[object, list[str]] = defaultdict(list)
    for name in sorted(columns & system.grids):
        if system.types[name].kind != "category":
            rule = system.type_rule(name)
            by_declaration[name if rule is None else rule].append(name)
    types = dict(system.types)
    at_fault = []
    for names in by_declaration.values():
        relaxed = types | {name: types[name]._replace(step=None, limits=None) for name in names}
        if system.budget.left < _STEPS_FOR_A_HINT or _can_hold(system, relaxed, conflict):
            at_fault += names
        else:
            types = relaxed
    return at_fault


def _can_hold(system: System, types: Mapping[str, ColumnType], statements: Sequence[int]) -> bool:
    trial = System(system.document, types, system.budget)
    chosen = [system.document.statements[index] for index in statements]
    trial.normalise(chosen, [])
    trial.expand(avoid_codes=any(isinstance(line, Declaration) and line.codes for line in chosen))
    return trial.solver(trial.clauses).satisfiable()

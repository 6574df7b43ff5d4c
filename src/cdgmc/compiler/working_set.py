"""The clauses that remain during elimination, kept free of repeats and implied bounds."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from cdgmc.compiler.atoms import Terms, excludes, implies, on_grid, opposite
from cdgmc.compiler.clauses import canonical, columns_of, derive, subsumes, weight
from cdgmc.compiler.limits import Budget
from cdgmc.compiler.redundancy import Implications
from cdgmc.compiler.system import System
from cdgmc.plan.steps import EQUALITIES, STRICT, Atom, Clause


def role(clause: Clause, column: str) -> str:
    """How a clause limits a column: equation, lower, upper, or either side of a hole."""
    reading = [atom for atom in clause.atoms if atom.coefficient(column)]
    if any(atom.relation in EQUALITIES for atom in reading):
        return "equation" if len(clause.atoms) == 1 else "points"
    sides = {atom.coefficient(column) > 0 for atom in reading}
    if len(sides) == 2:
        return "hole"
    return "lower" if True in sides else "upper"


def is_bound(clause: Clause) -> bool:
    return len(clause.atoms) == 1 and clause.atoms[0].relation not in EQUALITIES


class WorkingSet:
    def __init__(self, system: System) -> None:
        self._system = system
        self._by_column: dict[str, dict[Clause, None]] = defaultdict(dict)
        self._bounds: dict[Terms, Clause] = {}  # the strongest on each expression
        self._present: dict[tuple[Atom, ...], Clause] = {}
        self.roles: dict[str, Counter[str]] = defaultdict(Counter)
        self.touched: set[str] = set()  # columns whose roles changed

    def __len__(self) -> int:
        return len(self._present)

    def __contains__(self, clause: Clause) -> bool:
        return self._present.get(clause.atoms) is clause

    def bound_on(self, terms: Terms) -> Clause | None:
        return self._bounds.get(terms)

    def take(self, column: str) -> list[Clause]:
        """Remove and return the clauses that mention `column`."""
        clauses = sorted(self._by_column[column], key=canonical)
        for clause in clauses:
            self.remove(clause)
        return clauses

    def add(self, clause: Clause) -> None:
        self._system.budget.spend(20 + weight(clause.atoms) * (4 + len(columns_of(clause)) // 20))
        if clause.atoms in self._present or not clause.atoms:
            return
        if is_bound(clause) and not self._makes_room_for(clause):
            return
        self._present[clause.atoms] = clause
        for name in columns_of(clause):
            self._by_column[name][clause] = None
            self.roles[name][role(clause, name)] += 1
            self.touched.add(name)

    def remove(self, clause: Clause) -> None:
        del self._present[clause.atoms]
        if is_bound(clause):
            del self._bounds[clause.atoms[0].terms]
        for name in columns_of(clause):
            del self._by_column[name][clause]
            self.roles[name][role(clause, name)] -= 1
            self.touched.add(name)

    def simplified(self, clause: Clause) -> Clause | None:
        """Without the atoms that a bound rules out; None if a bound makes it true."""
        if len(clause.atoms) == 1:
            return clause
        atoms, reasons = [], []
        for atom in clause.atoms:
            if (same := self._bounds.get(atom.terms)) and implies(same.atoms[0], atom):
                return None
            against = ((half, self._bounds.get(opposite(half.terms))) for half in atom.halves())
            reason = next(
                (bound for half, bound in against if bound and excludes(bound.atoms[0], half)), None
            )
            if reason:
                reasons.append(reason)
            else:
                atoms.append(atom)
        return derive(tuple(atoms), clause, *reasons) if reasons else clause

    def prune_bounds(self, fresh: list[Clause]) -> bool:
        """Remove fresh bounds that others imply. Returns whether one that touches was removed."""
        fresh = [clause for clause in fresh if is_bound(clause) and clause in self]
        bounds = [clause for clause in self._near(fresh) if is_bound(clause)]
        sides = Counter(
            (name, value > 0) for clause in bounds for name, value in clause.atoms[0].terms
        )
        fresh = [
            clause
            for clause in fresh
            if all(sides[name, value > 0] > 1 for name, value in clause.atoms[0].terms)
        ]
        if not fresh:
            return False
        implications = Implications([clause.atoms[0] for clause in bounds], self._system.budget)
        position = {clause.atoms: index for index, clause in enumerate(bounds)}

        def remove_implied(clauses: Iterable[Clause], touching_too: bool) -> Iterator[Clause]:
            for clause in clauses:
                slack = implications.slack(position[clause.atoms])
                if slack or (slack == 0 and touching_too):
                    implications.withdraw(position[clause.atoms])
                    self.remove(clause)
                elif slack == 0:
                    yield clause

        fresh.sort(key=lambda clause: -len(clause.atoms[0].terms))
        touching = list(remove_implied(fresh, touching_too=False))
        # Removing these costs the ancestry filter its history, which pays only if they are many.
        if len(touching) * 8 < len(bounds):
            return False
        list(remove_implied(touching, touching_too=True))
        return True

    def prune_disjunctions(self, fresh: list[Clause]) -> None:
        """Remove fresh clauses with several atoms that others imply."""
        fresh = [clause for clause in fresh if len(clause.atoms) > 1 and clause in self]
        if not fresh:
            return
        unproved = set(fresh)
        solver = self._system.solver(c for c in self._near(fresh) if c not in unproved)
        for clause in sorted(fresh, key=canonical):
            if solver.implies([clause]):
                self.remove(clause)
            else:
                solver.add([clause])

    def _near(self, clauses: list[Clause]) -> list[Clause]:
        columns = set().union(*map(columns_of, clauses))
        near = {clause for name in columns for clause in self._by_column[name]}
        self._system.budget.spend(
            sum(len(self._by_column[name]) for name in columns) + 8 * len(near)
        )
        return sorted(near, key=canonical)

    def _makes_room_for(self, clause: Clause) -> bool:
        atom = clause.atoms[0]
        if rival := self._bounds.get(atom.terms):
            if _strength(rival.atoms[0]) >= _strength(atom):
                return False
            self.remove(rival)
        facing = self._bounds.get(opposite(atom.terms))
        if facing and facing.atoms[0].constant == -atom.constant:
            self.remove(facing)
            relation = "==" if on_grid(atom.terms, self._system.grids) else "~="
            forward = atom if atom.terms[0][1] > 0 else facing.atoms[0]
            self.add(derive((Atom(forward.terms, forward.constant, relation),), clause, facing))
            return False
        self._bounds[atom.terms] = clause
        return True


def _strength(atom: Atom) -> tuple[object, ...]:
    room = sum(weight for _, weight in atom.room)
    return -atom.constant, atom.relation in STRICT, atom.relation != "~>=", atom.between, room


def add_unless_subsumed(clauses: list[Clause], clause: Clause, budget: Budget) -> bool:
    steps_a_comparison = 1 + len(clause.atoms) // 2
    for compared, other in enumerate(clauses, 1):
        if subsumes(other, clause):
            budget.spend(compared * steps_a_comparison)
            return False
    budget.spend(2 * len(clauses) * steps_a_comparison)
    clauses[:] = [other for other in clauses if not subsumes(clause, other)]
    clauses.append(clause)
    return True

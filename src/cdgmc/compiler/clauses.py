"""Formulas, their clause form, and the simplifications that need no solver."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import chain, pairwise, product
from typing import NamedTuple

from cdgmc.compiler.atoms import Terms, implies, on_grid, opposite
from cdgmc.compiler.limits import MAX_CLAUSES_PER_RULE, Budget, TooLarge
from cdgmc.compiler.piecewise import Piecewise
from cdgmc.plan.steps import EQUALITIES, STRICT, TOLERANCE_SIGN, Atom, Clause


class Formula(NamedTuple):
    """`and` or `or` over atoms and formulas. Negations are already pushed into the atoms."""

    every: bool
    parts: tuple["Formula | Atom", ...]
    reads: frozenset[str] = frozenset()  # set on a comparison: unknown if one is missing
    piecewise: Piecewise | None = None  # in place of parts; clauses take it to be true

    def atoms(self) -> Iterator[Atom]:
        for part in self.parts:
            yield from (part,) if isinstance(part, Atom) else part.atoms()

    def replacing(self, atoms: dict[Atom, Atom]) -> "Formula":
        parts = (
            atoms.get(part, part) if isinstance(part, Atom) else part.replacing(atoms)
            for part in self.parts
        )
        return self._replace(parts=tuple(parts))


def join(every: bool, parts: Iterable[Formula | Atom | bool]) -> Formula:
    # An empty `and` is true and an empty `or` is false.
    return Formula(every, tuple(Formula(p, ()) if isinstance(p, bool) else p for p in parts))


def columns_of(clause: Clause) -> set[str]:
    return {name for atom in clause.atoms for name, _ in atom.terms}


def weight(atoms: Iterable[Atom]) -> int:
    """The size that arithmetic on these atoms grows with: their terms, long ones counting more."""
    return sum(
        2 + len(atom.room) // 2 + sum(1 + value.bit_length() // 256 for _, value in atom.terms)
        for atom in atoms
    )


def canonical(clause: Clause) -> tuple[object, ...]:
    """A sort key that does not depend on the order of the file's lines."""
    return len(clause.atoms), clause.atoms, clause.derived, sorted(clause.reads), clause.rules


def disjunction(atoms: Iterable[Atom | bool], grids: Container[str]) -> tuple[Atom, ...] | None:
    """The atoms without those that a weaker one covers; None if one of them always holds."""
    weakest: dict[tuple[object, ...], Atom] = {}
    for atom in atoms:
        if atom is True:
            return None
        if atom is False:
            continue
        is_point = atom.relation in EQUALITIES
        key = atom.comparison if is_point else (atom.terms, TOLERANCE_SIGN[atom.relation])
        if key not in weakest or implies(weakest[key], atom):
            weakest[key] = atom
    for atom in weakest.values() if len(weakest) > 1 else ():
        if atom.relation not in (*EQUALITIES, ">>"):
            for tolerance in (0, 1):
                other = weakest.get((opposite(atom.terms), tolerance))
                if other and _cover_everything(atom, other, grids):
                    return None
    return tuple(sorted(weakest.values()))


def _cover_everything(first: Atom, second: Atom, grids: Container[str]) -> bool:
    overlap = first.constant + second.constant
    if on_grid(first.terms, grids):
        overlap += 1  # no value lies between two neighbouring steps
    return overlap > 0 or (overlap == 0 and not {first.relation, second.relation} <= set(STRICT))


def opened_up(clause: Clause, grids: Container[str]) -> Clause:
    """A lone `>=` on a real column as `>`. Any other clause is returned as it is."""
    if (
        len(clause.atoms) != 1
        or clause.atoms[0].relation != ">="
        or on_grid(clause.atoms[0].terms, grids)
    ):
        return clause
    return clause._replace(atoms=(clause.atoms[0]._replace(relation=">"),))


def derive(atoms: tuple[Atom, ...], *parents: Clause) -> Clause:
    rules = tuple(sorted({rule for parent in parents for rule in parent.rules}))
    return Clause(atoms, rules, True, frozenset().union(*(parent.reads for parent in parents)))


def subsumes(first: Clause, second: Clause) -> bool:
    return all(any(implies(a, b) for b in second.atoms) for a in first.atoms)


def to_clauses(formula: Formula, rule: int, grids: Container[str], budget: Budget) -> list[Clause]:
    """Conjunctive normal form. It keeps three-valued logic: the rule is false iff a clause is."""

    def convert(part: Formula | Atom) -> list[tuple[tuple[Atom, ...], frozenset[str]]]:
        if isinstance(part, Atom):
            return [((part,), frozenset())]
        budget.spend(2 + 2 * len(part.parts))
        part = _by_cases(part) or part
        converted = [convert(inner) for inner in part.parts]
        if part.every:
            count = sum(map(len, converted))
            _check_count(count)
            budget.spend(count * (1 + len(part.reads) // 20))
            return [(atoms, reads | part.reads) for atoms, reads in chain(*converted)]
        single = [clauses[0] for clauses in converted if len(clauses) == 1]
        shared = disjunction((atom for atoms, _ in single for atom in atoms), grids)
        if shared is None or not all(converted):
            return []
        result = [(shared, part.reads.union(*(reads for _, reads in single)))]
        for choices in converted:
            if len(choices) == 1:
                continue  # it is in `shared`
            merged: dict[tuple[tuple[Atom, ...], frozenset[str]], None] = {}
            for (atoms, reads), (more, more_reads) in product(result, choices):
                budget.spend(10 + weight(atoms + more))
                if (joined := disjunction(atoms + more, grids)) is not None:
                    merged[joined, reads | more_reads] = None
                    _check_count(len(merged))
            result = list(merged)
        return result

    return [Clause(atoms, (rule,), False, reads) for atoms, reads in convert(formula)]


def _by_cases(formula: Formula) -> Formula | None:
    """A list of allowed combinations, as what each value of one of their columns requires.

    Multiplied out, n combinations would give 2^n clauses.
    """
    options = [] if formula.every or formula.reads else list(_flattened(formula))
    if len(options) < 4:
        return None
    conjuncts = [
        list(_flattened(option)) if isinstance(option, Formula) and option.every else [option]
        for option in options
    ]
    points = [
        {
            part.parts[0].terms: part
            for part in option
            if isinstance(part, Formula)
            and len(part.parts) == 1
            and isinstance(part.parts[0], Atom)
            and part.parts[0].relation in EQUALITIES
        }
        for option in conjuncts
    ]
    shared = set(points[0]).intersection(*points)
    if not shared or all(len(option) == 1 for option in conjuncts):
        return None
    rests: dict[Formula, list[Formula]] = defaultdict(list)
    for option, equalities in zip(conjuncts, points, strict=True):
        key = equalities[min(shared)]
        rests[key].append(join(True, [part for part in option if part is not key]))
    cases = []
    for key, rest in rests.items():
        atom = next(key.atoms())
        relation, step = (">=", 1) if atom.relation == "==" else (">>", 0)
        sides = (Atom(half.terms, half.constant - step, relation) for half in atom.halves())
        cases.append(join(False, [Formula(False, tuple(sides), key.reads), *rest]))
    # With that column missing, the rule is still false if every combination fails elsewhere.
    anyway = join(False, chain(*rests.values()))
    return join(True, [join(False, list(rests)), *cases, anyway])


def _flattened(formula: Formula) -> Iterator[Formula | Atom]:
    """The parts, with nested formulas of the same kind opened. Comparisons stay whole."""
    if formula.reads:
        yield formula
        return
    for part in formula.parts:
        while isinstance(part, Formula) and len(part.parts) == 1 and not part.reads:
            part = part.parts[0]
        same = isinstance(part, Formula) and part.every == formula.every
        yield from _flattened(part) if isinstance(part, Formula) and same else (part,)


def _check_count(clauses: int) -> None:
    if clauses > MAX_CLAUSES_PER_RULE:
        raise TooLarge(f"one rule expands past the limit of {MAX_CLAUSES_PER_RULE:,} clauses")


def split_equalities(
    clause: Clause, column: str, grids: Container[str], budget: Budget
) -> list[Clause]:
    """Equivalent clauses in which `column` appears in inequalities only."""
    points: dict[Terms, list[Atom]] = defaultdict(list)
    others = []
    for atom in clause.atoms:
        if atom.relation in EQUALITIES and atom.coefficient(column):
            points[atom.terms].append(atom)
        else:
            others.append(atom)
    result = [tuple(others)]
    for parallel in points.values():
        intervals = list(_intervals_around(parallel))
        _check_count(len(result) * len(intervals))
        budget.spend(len(intervals) * sum(10 + weight(atoms) for atoms in result))
        joined = (disjunction(atoms + ends, grids) for atoms, ends in product(result, intervals))
        result = [atoms for atoms in joined if atoms is not None]
    return [clause._replace(atoms=atoms) for atoms in result]


def _intervals_around(points: Sequence[Atom]) -> Iterator[tuple[Atom, ...]]:
    """Being at one of n points is being in none of the n + 1 intervals around them."""
    halves = [atom.halves() for atom in sorted(points, key=lambda atom: -atom.constant)]
    yield (halves[0][0],)
    for (_, at_most), (at_least, _) in pairwise(halves):
        yield at_most, at_least
    yield (halves[-1][1],)


def connected(clauses: Iterable[Clause]) -> list[list[Clause]]:
    """The clauses in groups that read no column in common."""
    # By position, since hashing a wide clause for each of its columns would take quadratic time.
    clauses = list(clauses)
    by_column: dict[str, list[int]] = defaultdict(list)
    for position, clause in enumerate(clauses):
        for name in clause.reads:
            by_column[name].append(position)
    groups = [[clause] for clause in clauses if not clause.reads]
    for start in sorted(by_column):
        group: set[int] = set()
        pending = [start]
        while pending:
            for position in by_column.pop(pending.pop(), ()):
                if position not in group:
                    group.add(position)
                    pending.extend(clauses[position].reads)
        if group:
            groups.append(sorted({clauses[position] for position in group}, key=canonical))
    return groups

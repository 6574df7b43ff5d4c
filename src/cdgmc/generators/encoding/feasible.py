"""The values that a column may take given the earlier ones, in plain floats.

This only shapes a distribution. Rows are still corrected exactly before they leave the model.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cdgmc.generators.encoding.codes import Code
from cdgmc.plan.steps import EQUALITIES, STRICT, Plan
from cdgmc.tables.fields import PRESENT

ROUNDING = 1e-12  # relative to the sizes of a sum's terms

# As JSON keeps them. An atom is [[[column, weight], ...], constant, relation], and a clause is
# {"atoms": [...], "reads": [column, ...]}.
Clauses = list[dict[str, Any]]


class Feasible(NamedTuple):
    """For each row, in grid steps: a closed interval, without some open ones."""

    low: np.ndarray
    high: np.ndarray
    holes: list[tuple[np.ndarray, np.ndarray]]

    def edge(self, side: int) -> np.ndarray:
        return self.high if side < 0 else self.low

    def contains(self, values: np.ndarray) -> np.ndarray:
        inside = (values >= self.low) & (values <= self.high) & np.isfinite(values)
        for bottom, top in self.holes:
            inside &= (values <= bottom) | (values >= top)
        return np.asarray(inside)


def clauses_by_column(
    plan: Plan,
    positions: Mapping[str, int],
    codes: Sequence[Code],
    presence: Mapping[int, int],
    present: Collection[int] = (),
) -> dict[int, Clauses]:
    """A missing cell voids a clause, so for a later column it must be known whether it has one.

    It has none if it is in `present`, and `presence` maps others to the columns that say so.
    """
    rank = {positions[name]: place for place, name in enumerate(plan.order)}
    found: dict[int, Clauses] = {}
    for step in plan.steps():
        column = positions[step.column]
        found[column] = []
        for clause in step.clauses:
            reads = sorted(positions[name] for name in clause.reads)
            later = (other for other in reads if rank[other] > rank[column])
            unsure = [
                other
                for other in later
                if codes[other].states != [PRESENT] and other not in present
            ]
            if not presence.keys() >= set(unsure):
                continue
            atoms = []
            for atom in clause.atoms:
                size = max(abs(weight) for _, weight in atom.terms)
                terms = [[positions[name], weight / size] for name, weight in atom.terms]
                atoms.append([terms, float(atom.constant / size), atom.relation])
            earlier = [other for other in reads if rank[other] < rank[column]]
            found[column].append({"atoms": atoms, "reads": earlier + [presence[c] for c in unsure]})
    return found


def clauses_between(column: int, low: float, high: float) -> Clauses:
    atoms = [[[column, 1.0]], -low, ">="], [[[column, -1.0]], high, ">="]
    return [{"atoms": [atom], "reads": []} for atom in atoms]


def feasible(clauses: Clauses, column: int, steps: np.ndarray, on_grid: bool) -> Feasible:
    """`steps` is (columns, rows), with NaN for a missing cell."""
    rows = steps.shape[1]
    low, high, holes = np.full(rows, -np.inf), np.full(rows, np.inf), []
    for clause in clauses:
        met = np.isnan(steps[clause["reads"]]).any(0)
        edges: dict[int, np.ndarray] = {}
        for terms, constant, relation in clause["atoms"]:
            coefficient = sum(weight for read, weight in terms if read == column)
            total, slack = _sum([term for term in terms if term[0] != column], constant, steps)
            if not coefficient:
                least = slack if relation in STRICT else -slack
                holds = total > least if relation in STRICT else total >= least
                met |= np.abs(total) <= slack if relation in EQUALITIES else holds
                continue
            edge, slack = -total / abs(coefficient), slack / abs(coefficient)
            if on_grid:
                edge = np.floor(edge + slack) + 1 if relation in STRICT else np.ceil(edge - slack)
            elif relation in STRICT:
                edge = np.nextafter(edge + slack, np.inf)
            sign = 1 if coefficient > 0 else -1
            edges[sign] = np.minimum(edges.get(sign, edge), edge)
        edges = {sign: sign * np.where(met, -np.inf, edge) for sign, edge in edges.items()}
        if len(edges) == 2:
            holes.append((edges[-1], edges[1]))
        else:
            low, high = np.maximum(low, edges.get(1, low)), np.minimum(high, edges.get(-1, high))
    # An equality's two sides may cross by a rounding.
    with np.errstate(invalid="ignore"):
        touching = np.abs(high - low) <= ROUNDING * np.minimum(np.abs(low), np.abs(high))
    return Feasible(low, np.where(touching & np.isfinite(low), low, high), holes)


def _sum(
    terms: Sequence[Sequence[Any]], constant: float, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    values = steps[[column for column, _ in terms]]
    weights = np.array([weight for _, weight in terms])
    slack = np.minimum(ROUNDING * (np.abs(weights) @ np.abs(values) + abs(constant)), 1e-3)
    return weights @ values + constant, slack

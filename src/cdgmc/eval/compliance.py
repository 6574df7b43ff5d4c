"""How often rows break the rules, and how many lie near their boundaries."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cdgmc.compiler.bound import bind
from cdgmc.eval.tables import Tables
from cdgmc.grammar.document import Document
from cdgmc.plan.steps import EQUALITIES, STRICT, Atom
from cdgmc.runtime.reports import CheckReport

BANDS = (0.01, 0.05, 0.1)


class Plane(NamedTuple):
    """weights · row + constant, in the units of `Tables`."""

    weights: dict[int, float]
    constant: float
    relation: str

    def value_in(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(rows[:, list(self.weights)] @ list(self.weights.values()) + self.constant)

    def holds(self, rows: np.ndarray) -> np.ndarray:
        total = self.value_in(rows)
        if self.relation in EQUALITIES:
            return np.asarray(np.isclose(total, 0))
        return total > 0 if self.relation in STRICT else total >= 0


class Shape(NamedTuple):
    """A rule in floats, for distances and pictures. Violations are counted exactly elsewhere."""

    line: int
    text: str
    clauses: list[list[Plane]]

    @property
    def columns(self) -> list[int]:
        planes = [plane for clause in self.clauses for plane in clause]
        return sorted({position for plane in planes for position in plane.weights})

    def holds(self, rows: np.ndarray) -> np.ndarray:
        met = [np.any([plane.holds(rows) for plane in clause], 0) for clause in self.clauses]
        return np.asarray(np.all(met, 0))


def shapes(document: Document, tables: Tables) -> list[Shape]:
    """Of the rules on numbers and times."""
    positions = tables.ruled(document)
    types = {name: tables.fields[position].column.type for name, position in positions.items()}
    system = bind(document, types).system

    def plane(atom: Atom) -> Plane:
        weights = {
            positions[name]: weight / float(types[name].step or 1) for name, weight in atom.terms
        }
        return Plane(weights, float(atom.constant), atom.relation)

    found = {index: Shape(*system.rules[index], []) for index in system.formulas}
    for clause in system.clauses:
        if clause.rules[0] in found and clause.atoms:
            found[clause.rules[0]].clauses.append(list(map(plane, clause.atoms)))
    sizes = tables.sizes
    return [
        shape
        for shape in found.values()
        if shape.clauses and not any(sizes[position] for position in shape.columns)
    ]


def compliance(
    real: CheckReport, synthetic: CheckReport, rules: Sequence[Shape], tables: Tables
) -> dict[str, Any]:
    def rates(report: CheckReport) -> dict[str, Any]:
        return {name: getattr(report, name) for name in ("violating_rows", "cvr", "cvc", "scvc")}

    in_real = {(rule.line, rule.text): rule.violations for rule in real.rules}
    boundaries = {shape.line: _boundary(shape, tables) for shape in rules}
    by_rule = [
        {
            "line": rule.line,
            "text": rule.text,
            "violating_share": rule.violations / synthetic.rows,
            "real_violating_share": in_real.get((rule.line, rule.text), 0) / real.rows,
            "boundary": boundaries.get(rule.line),
        }
        for rule in synthetic.rules
    ]
    return rates(synthetic) | {"real": rates(real), "rules": by_rule}


def _boundary(shape: Shape, tables: Tables) -> dict[str, dict[str, float]] | None:
    """The shares of rows in a band around an inequality's boundary (Stoian et al., Table 10)."""
    planes = [plane for clause in shape.clauses for plane in clause]
    if len(planes) > len(shape.clauses) or any(plane.relation in EQUALITIES for plane in planes):
        return None
    ranges = np.fmax.reduce(tables.real) - np.fmin.reduce(tables.real)

    def span(plane: Plane) -> float:
        spans = ranges[list(plane.weights)] * list(plane.weights.values())
        return float(np.linalg.norm(spans)) or 1.0

    def shares(rows: np.ndarray) -> dict[str, float]:
        widths = np.min([np.abs(plane.value_in(rows)) / span(plane) for plane in planes], 0)
        known = max(1, np.isfinite(widths).sum())
        return {f"{band:.0%}": float((widths <= band).sum() / known) for band in BANDS}

    return {"synthetic": shares(tables.synthetic), "real": shares(tables.real)}

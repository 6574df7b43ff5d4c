"""Pairs of columns of which one is never below the other, for a better reason than their scales."""

import re
from collections.abc import Iterator, Sequence

import networkx
import numpy as np

from cdgmc.mining.candidates import NEARLY, Candidate, Variable, sample_of

_SURPRISE = 6  # rows that would break the rule if the two columns were unrelated
_CLOSE = 0.3  # a difference, as a share of the larger value
_RANKS = {"min": 0, "minimum": 0, "low": 0, "avg": 1, "average": 1, "mean": 1}
_RANKS |= {"max": 2, "maximum": 2, "high": 2}


def orderings(variables: Sequence[Variable]) -> Iterator[Candidate]:
    holding, nearly = networkx.DiGraph(), []
    for kind in ("number", "time", "duration"):
        alike = [column for column in variables if column.kind == kind and len(column.levels) > 1]
        sample = sample_of(alike, 1000) if alike else np.empty((0, 0))
        for high, values in zip(alike, sample, strict=True):
            exceptions = (values < sample).sum(1)
            for position in np.flatnonzero(exceptions <= 2 * NEARLY * len(values) + 2):
                low = alike[position]
                if low is high or high.clashes_with(low) or not (found := _ordering(high, low)):
                    continue
                are_known = low in holding and high in holding
                if found.violations:
                    nearly.append(found)
                elif not (are_known and networkx.has_path(holding, low, high)):  # no cycle
                    holding.add_edge(high, low, found=found)
    direct = networkx.transitive_reduction(holding)
    yield from (found for *pair, found in holding.edges.data("found") if direct.has_edge(*pair))
    yield from nearly


def _ordering(high: Variable, low: Variable) -> Candidate | None:
    both = high.present & low.present
    above, below = high.values[both], low.values[both]
    differences, step = above - below, min(high.step, low.step)
    violations = int((differences < 0).sum())
    if len(differences) < 20 or violations > NEARLY * len(differences) or not differences.any():
        return None
    if high.type.name not in ("date", "datetime", "time") and not _are_named_alike(high, low):
        sorts = {(variable.step == 1, variable.is_flag) for variable in (high, low)}
        if len(sorts) > 1 and not set(_words(high)) & set(_words(low)):
            return None
        close = (differences <= _CLOSE * np.maximum(np.abs(above), np.abs(below))) & (below != 0)
        if close.sum() < 1 + len(differences) / 2000 + 3 * violations:
            return None
        by_chance = np.searchsorted(np.sort(above), np.sort(below)).sum() / len(differences)
        if by_chance < _SURPRISE + 20 * violations:
            return None
    # Strict only where ties would have shown, as many rows come within a few steps of one.
    is_strict = differences.min() > 0 and (differences <= 5.5 * step).sum() >= 10
    return Candidate(
        f"{high.name} {'>' if is_strict else '>='} {low.name}", violations, len(differences)
    )


def _are_named_alike(high: Variable, low: Variable) -> bool:
    """As `max_hb` and `min_hb` are, or `age` and `years_employed`."""
    first, second = _words(high), _words(low)
    if first == ["age"] and {"age", "years"} & set(second):
        return True
    differing = [pair for pair in zip(first, second, strict=False) if pair[0] != pair[1]]
    if len(first) != len(second) or len(differing) != 1:
        return False
    return _RANKS.get(differing[0][0], -1) > _RANKS.get(differing[0][1], 3)


def _words(variable: Variable) -> list[str]:
    return re.findall(r"[^\W_]+", variable.name.lower())

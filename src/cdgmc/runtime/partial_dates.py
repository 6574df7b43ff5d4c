"""Rules on partial dates, such as 2003 or 2012-06, which could be any of their days."""

from collections.abc import Collection, Mapping

import numpy as np

from cdgmc.plan.steps import EQUALITIES, STRICT, Atom
from cdgmc.runtime.block import Block

_ROUNDING = 1e-14  # of the terms' sizes, where a sum is not one of whole numbers


def certain_verdicts(
    atom: Atom, in_steps: Mapping[str, np.ndarray], leeway: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows where it reads a partial date; where it holds on every day; and where on none."""
    terms = [(weight * in_steps[name], weight, name) for name, weight in atom.terms]
    low = high = sum(term for term, _, _ in terms) + np.float64(atom.constant)
    size = sum(np.abs(term) for term, _, _ in terms)
    is_whole = (size < 2**52) & np.all([term == np.rint(term) for term, _, _ in terms], 0)
    for _, weight, name in terms:
        reach = weight * leeway.get(name, np.zeros(1))
        low, high = low + np.minimum(reach, 0), high + np.maximum(reach, 0)
    rows, error = np.flatnonzero(low < high), np.where(is_whole, 0, _ROUNDING * size)
    low, high = (low - error)[rows], (high + error)[rows]
    if atom.relation in EQUALITIES:
        return rows, np.zeros(len(rows), bool), (low > 0) | (high < 0)
    return (rows, low > 0, high <= 0) if atom.relation in STRICT else (rows, low >= 0, high < 0)


def choose_days(block: Block, group: Collection[str], is_broken: np.ndarray) -> None:
    """Prepare the rows with a partial date in these connected columns for repair.

    Such a row stays as it is unless it breaks a rule whatever the day. Then the day nearest to the
    row's other times stands for the partial date, as that asks the least of them.
    """
    partial = [name for name in group if name in block.leeway]
    has_partial = np.any([block.leeway[name] > 0 for name in partial], 0)
    units = {name: float(block.columns[name].type.unit) for name in group}
    times = [name for name in group if block.columns[name].type.kind == "time"]
    seconds = {name: block.floats[name] * units[name] for name in times}
    for name in partial:
        others = [seconds[other] for other in times if other != name] or [seconds[name]]
        wanted = np.ma.masked_invalid(others).mean(0).filled(-np.inf) / units[name]
        first = block.floats[name]
        block.floats[name] = np.rint(wanted).clip(first, first + block.leeway[name])
    for name in group:
        block.floats[name] = np.where(has_partial & ~is_broken, np.nan, block.floats[name])

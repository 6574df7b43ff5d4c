"""Flags that exclude each other, and values of one column that fix another."""

from collections.abc import Iterator, Sequence

import numpy as np

from cdgmc.mining.candidates import NEARLY, Candidate, Variable, sample_of
from cdgmc.tables.fields import FEWEST_ROWS

_MOST_LEVELS = 20
_MOST_VALUES = 3000
_MOST_CONDITIONS = 40
_FEWEST_IN_A_GROUP = 20
_SURPRISE = 25.0  # minus the log of the chance that a condition holds by accident


def one_hot_groups(variables: Sequence[Variable]) -> Iterator[Candidate]:
    """Groups grow from each flag onwards, since tables keep their members together."""
    flags = [each for each in variables if each.is_flag]
    on = np.array([each.values == 1 for each in flags], np.float32)
    together, taken = on @ on.T, set[int]()
    for first in (at for at in range(len(flags)) if at not in taken):
        group, exact = [first], None
        for at in range(first + 1, len(flags)):
            if not together[at, group].any():
                group.append(at)
                totals = sum(flags[member].values for member in group)
                if np.nanmin(np.r_[totals, 1]) == 1:
                    exact = group
                    break
        ones = on[group].sum(1)
        by_chance = ones * (ones.sum() - ones) / on.shape[1]
        members = exact or [at for at, n in zip(group, by_chance, strict=True) if n >= 10]
        if len(members) > 1:
            taken.update(members)
            applies = np.all([flags[at].present for at in members], 0)
            text = " + ".join(flags[at].name for at in members) + (" == 1" if exact else " <= 1")
            if applies.sum() >= _FEWEST_IN_A_GROUP:
                yield Candidate(text, 0, int(applies.sum()))


def conditions(variables: Sequence[Variable]) -> Iterator[Candidate]:
    """`if a == 1 then b == 2`, the most surprising first."""
    values = [(at, v) for at, each in enumerate(variables) for v in _common_values(each)]
    if not (values := values[:_MOST_VALUES]):
        return
    owners, levels = map(np.array, zip(*values, strict=True))
    sample = sample_of(variables, 10_000)
    met = (sample[owners] == levels[:, None]).astype(np.float32)
    present = np.isfinite(sample).astype(np.float32)
    sizes, both = (met @ present.T)[:, owners], met @ met.T
    shares = met.sum(1) / present.sum(1)[owners].clip(min=1)
    exceptions, expected = sizes - both, sizes * (1 - shares)
    surprise = -sizes * np.log(shares.clip(min=1e-9)) / (1 + exceptions)
    is_likely = (owners[:, None] != owners) & (sizes >= _FEWEST_IN_A_GROUP) & (surprise > _SURPRISE)
    is_likely &= (exceptions <= NEARLY * sizes) & (exceptions <= expected / 100)
    is_flag = np.array([each.is_flag for each in variables])[owners]
    # Between flags, an ordering or a group says all but this.
    is_likely &= ~np.outer(is_flag, is_flag) | np.outer(levels == 0, levels == 1)
    found = np.argwhere(is_likely)
    for cause, effect in found[np.argsort(-surprise[is_likely], kind="stable")][:_MOST_CONDITIONS]:
        first, second = variables[owners[cause]], variables[owners[effect]]
        text = (
            f"if {first.name} == {first.spell(levels[cause])} "
            f"then {second.name} == {second.spell(levels[effect])}"
        )
        applies = (first.values == levels[cause]) & second.present
        yield Candidate.of(text, second.values == levels[effect], applies)


def _common_values(each: Variable) -> list[float]:
    if each.kind == "time" or len(each.levels) < 2:
        return []
    is_common = each.counts >= max(FEWEST_ROWS, each.counts.sum() / 200)
    if each.kind == "number" and len(each.levels) > _MOST_LEVELS:
        is_common &= each.counts >= max(each.counts.max(), each.counts.sum() / 20)
    if not each.step or each.field.column.format.narrow:
        is_common &= each.levels == each.levels.round()
    return [value for value in each.levels[is_common].tolist() if each.spell(value).isprintable()]

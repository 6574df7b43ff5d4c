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
    flags = [variable for variable in variables if variable.is_flag]
    on = np.array([variable.values == 1 for variable in flags], np.float32)
    together, taken = on @ on.T, set[int]()
    for first in range(len(flags)):
        if first in taken:
            continue
        group, exact = [first], None
        for later in range(first + 1, len(flags)):
            if not together[later, group].any():
                group.append(later)
                totals = sum(flags[member].values for member in group)
                if np.nanmin(np.r_[totals, 1]) == 1:
                    exact = group
                    break
        ones = on[group].sum(1)
        by_chance = ones * (ones.sum() - ones) / on.shape[1]
        members = exact or [member for member, n in zip(group, by_chance, strict=True) if n >= 10]
        if len(members) > 1:
            taken.update(members)
            applies = np.all([flags[member].present for member in members], 0)
            total = " + ".join(flags[member].name for member in members)
            if applies.sum() >= _FEWEST_IN_A_GROUP:
                yield Candidate(
                    f"{total} == 1" if exact else f"{total} <= 1", 0, int(applies.sum())
                )


def conditions(variables: Sequence[Variable]) -> Iterator[Candidate]:
    """`if a == 1 then b == 2`, the most surprising first."""
    common = enumerate(map(_common_values, variables))
    values = [(owner, level) for owner, levels in common for level in levels][:_MOST_VALUES]
    if not values:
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
    is_flag = np.array([variable.is_flag for variable in variables])[owners]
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


def _common_values(variable: Variable) -> list[float]:
    if variable.type.is_temporal or len(variable.levels) < 2:
        return []
    is_common = variable.counts >= max(FEWEST_ROWS, variable.counts.sum() / 200)
    if variable.kind == "number" and len(variable.levels) > _MOST_LEVELS:
        is_common &= variable.counts >= max(variable.counts.max(), variable.counts.sum() / 20)
    if not variable.step or variable.field.column.format.narrow:
        is_common &= variable.levels == variable.levels.round()
    common = variable.levels[is_common].tolist()
    return [value for value in common if variable.spell(value).isprintable()]

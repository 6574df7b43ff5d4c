"""Types, signs and natural ranges. No bound is some row's own extreme value."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from cdgmc.mining.candidates import Candidate, Variable
from cdgmc.tables.fields import FEWEST_ROWS
from cdgmc.tables.strays import places_but_for_strays

_MOST_LABELS = 20
_SCALE_ENDS = (*range(1, 13), 23, 24, 31, 52, 53, 59, 365, 366)  # ratings, calendars and clocks


def declarations(variables: Sequence[Variable]) -> Iterator[str]:
    """A list of labels is declared only if it is short and each has several rows."""
    by_type = defaultdict(list)
    for variable in variables:
        if variable.kind != "category":
            # True and false need no declaration, and one would make a generator copy the strays.
            values = variable.values[variable.present]
            has_strays = places_but_for_strays(variable.field, values, FEWEST_ROWS) is not None
            if variable.type.limits != (0, 1) and not has_strays:
                by_type[variable.type.name].append(variable.name)
        elif len(variable.levels) <= _MOST_LABELS and variable.counts.min() >= FEWEST_ROWS:
            labels = list(map(variable.spell, variable.levels))
            if all(map(str.isprintable, labels)):
                yield f"category {variable.name}: {', '.join(labels)}"
    for kind, names in sorted(by_type.items()):
        lines = [f"{kind} {', '.join(names)}"]
        if len(lines[0]) > 100:
            lines = [f"{kind} (", *(f"    {name}," for name in names), ")"]
        yield "\n".join(lines)


def bounds(variables: Sequence[Variable]) -> Iterator[Candidate]:
    for variable in variables:
        if (
            variable.kind != "number"
            or variable.type.limits == (0, 1)
            or variable.counts.sum() < 20
        ):
            continue
        low, high = _low(variable), _high(variable)
        if low is not None and high is not None:
            text, holds = f"{low} <= {variable.name} <= {high}", variable.values >= low
            both = Candidate.of(text, holds, variable.present)
            if not both.violations:
                yield both
                continue
        if low is not None:
            yield Candidate.of(
                f"{variable.name} >= {low}", variable.values >= low, variable.present
            )
        if high is not None:
            yield Candidate.of(
                f"{variable.name} <= {high}", variable.values <= high, variable.present
            )


def _low(variable: Variable) -> int | None:
    least, is_shared = variable.levels[0], variable.counts[0] >= FEWEST_ROWS
    if (
        is_shared
        and ((least == 1 and variable.step == 1) or least == -1)
        and len(variable.levels) > 1
    ):
        return int(least)
    if -1 < least < -0.9 and variable.levels[-1] <= 1:
        return -1
    return 0 if variable.levels[-1] > 0 or least == 0 else None


def _high(variable: Variable) -> int | None:
    most, rows = variable.levels[-1], variable.counts.sum()
    if most <= 0 and variable.levels[0] < 0:
        return 0
    if variable.is_flag:
        return 1
    is_shared = variable.counts[-1] >= FEWEST_ROWS
    # A scale ends abruptly, whereas a count thins out.
    is_abrupt = (
        is_shared and len(variable.levels) > 2 and variable.counts[-1] >= variable.counts[-2] / 3
    )
    if (
        variable.step == 1
        and most in _SCALE_ENDS
        and is_abrupt
        and variable.counts[-1] > rows / most / 8
    ):
        return int(most)
    near_the_top = variable.counts[variable.levels > 0.95 * most].sum()
    for end, is_likely in (
        (1, variable.step != 1),
        (100, near_the_top > max(FEWEST_ROWS, rows / 100)),
        (255, variable.step == 1 and near_the_top >= FEWEST_ROWS),
    ):
        if is_likely and (0.95 * end < most < end or (most == end and is_shared)):
            return end
    return None

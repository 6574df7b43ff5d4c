"""Types, signs and natural ranges. No bound is some row's own extreme value."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from cdgmc.mining.candidates import Candidate, Variable
from cdgmc.tables.fields import FEWEST_ROWS

_MOST_LABELS = 20
_SCALE_ENDS = (*range(1, 13), 23, 24, 31, 52, 53, 59, 365, 366)  # ratings, calendars and clocks


def declarations(variables: Sequence[Variable]) -> Iterator[str]:
    """A list of labels is declared only if it is short and each has several rows."""
    by_type = defaultdict(list)
    for each in variables:
        if each.kind != "category":
            if each.type.limits != (0, 1):  # true and false need no declaration
                by_type[each.type.name].append(each.name)
        elif len(each.levels) <= _MOST_LABELS and each.counts.min() >= FEWEST_ROWS:
            labels = list(map(each.spell, each.levels))
            if all(map(str.isprintable, labels)):
                yield f"category {each.name}: {', '.join(labels)}"
    for kind, names in sorted(by_type.items()):
        lines = [f"{kind} {', '.join(names)}"]
        if len(lines[0]) > 100:
            lines = [f"{kind} (", *(f"    {name}," for name in names), ")"]
        yield "\n".join(lines)


def bounds(variables: Sequence[Variable]) -> Iterator[Candidate]:
    for each in variables:
        if each.kind != "number" or each.type.limits == (0, 1) or each.counts.sum() < 20:
            continue
        low, high = _low(each), _high(each)
        if low is not None and high is not None:
            text, holds = f"{low} <= {each.name} <= {high}", each.values >= low
            if not (both := Candidate.of(text, holds, each.present)).violations:
                yield both
                continue
        if low is not None:
            yield Candidate.of(f"{each.name} >= {low}", each.values >= low, each.present)
        if high is not None:
            yield Candidate.of(f"{each.name} <= {high}", each.values <= high, each.present)


def _low(each: Variable) -> int | None:
    least, is_shared = each.levels[0], each.counts[0] >= FEWEST_ROWS
    if is_shared and ((least == 1 and each.step == 1) or least == -1) and len(each.levels) > 1:
        return int(least)
    if -1 < least < -0.9 and each.levels[-1] <= 1:
        return -1
    return 0 if each.levels[-1] > 0 or least == 0 else None


def _high(each: Variable) -> int | None:
    most, rows = each.levels[-1], each.counts.sum()
    if most <= 0 and each.levels[0] < 0:
        return 0
    if each.is_flag:
        return 1
    is_shared = each.counts[-1] >= FEWEST_ROWS
    # A scale ends abruptly, whereas a count thins out.
    is_abrupt = is_shared and len(each.levels) > 2 and each.counts[-1] >= each.counts[-2] / 3
    if each.step == 1 and most in _SCALE_ENDS and is_abrupt and each.counts[-1] > rows / most / 8:
        return int(most)
    near_the_top = each.counts[each.levels > 0.95 * most].sum()
    for end, is_likely in (
        (1, each.step != 1),
        (100, near_the_top > max(FEWEST_ROWS, rows / 100)),
        (255, each.step == 1 and near_the_top >= FEWEST_ROWS),
    ):
        if is_likely and (0.95 * end < most < end or (most == end and is_shared)):
            return end
    return None

"""The first whole point between two lines, found without visiting the points before it."""

import math
from fractions import Fraction
from typing import NamedTuple


class Ramp(NamedTuple):
    """floor((start + slope * x) / divisor), for a positive divisor."""

    start: int
    slope: int
    divisor: int

    def total(self, first: int, last: int) -> int:
        """The sum of its values from `first` to `last`, by Euclid's algorithm."""
        count, total = last - first + 1, 0
        start, slope, divisor = self.start + self.slope * first, self.slope, self.divisor
        while count:
            whole_slope, slope = divmod(slope, divisor)
            whole_start, start = divmod(start, divisor)
            total += whole_slope * count * (count - 1) // 2 + whole_start * count
            # What is left counts the points under a flat line, so count them along the other axis.
            count, start = divmod(slope * count + start, divisor)
            slope, divisor = divisor, slope
        return total


def first_in_wedge(one: Ramp, other: Ramp) -> int | None:
    """The least x from 1 on at which the two ramps add up to 0 or more.

    That is where a whole y lies between the lines: -one(x) <= y <= other(x).
    """
    width = Fraction(one.start, one.divisor) + Fraction(other.start, other.divisor)
    opening = Fraction(one.slope, one.divisor) + Fraction(other.slope, other.divisor)
    if opening > 0:  # from where the lines cross to where they are a whole step apart
        first = max(1, math.ceil(-width / opening))
        last = max(first, math.ceil((1 - width) / opening))
    elif opening < 0:
        first, last = 1, math.floor(-width / opening)
    else:  # parallel lines repeat
        first, last = 1, one.divisor if width >= 0 else 0

    def has_points(end: int) -> bool:
        return one.total(first, end) + other.total(first, end) + (end - first + 1) > 0

    if last < first or not has_points(last):
        return None
    while first < last:
        middle = (first + last) // 2
        first, last = (first, middle) if has_points(middle) else (middle + 1, last)
    return first

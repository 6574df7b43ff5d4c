"""The values that a column can store."""

import math
import struct
from fractions import Fraction
from typing import NamedTuple

from cdgmc.plan.steps import Exact

_LARGEST_FLOAT32 = 3.4028234663852886e38
_LARGEST_FLOAT64 = 1.7976931348623157e308


class NumberFormat(NamedTuple):
    """Converts between stored floats and exact values. On a grid the exact value counts steps."""

    narrow: bool  # float32 rather than float64
    scale: int = 0  # grid steps per unit; 0 if real
    as_written: bool = False  # in a table a float stands for its shortest decimal spelling
    long: bool = False  # some cells are written with more digits than their floats keep

    @property
    def epsilon(self) -> float:
        return 2.0**-23 if self.narrow else 2.0**-52

    @property
    def near_zero(self) -> float:
        """Tiny, but far enough from underflow that its multiples keep full precision."""
        return 2.0**-100 if self.narrow else 2.0**-900

    @property
    def most_steps(self) -> int:
        """Up to here the floats lie at least as close together as the grid."""
        return self.scale << (24 if self.narrow else 53) >> (self.scale - 1).bit_length()

    def value(self, stored: float) -> Exact:
        if self.scale:
            steps = round(Fraction(stored) * self.scale)
            if self.stored(steps) == stored:
                return steps
        exact = Fraction(self._spelling(stored) if self.as_written else stored)
        return exact * (self.scale or 1)

    def stored(self, value: Exact) -> float:
        """The nearest finite float."""
        largest = _LARGEST_FLOAT32 if self.narrow else _LARGEST_FLOAT64
        try:
            wide = max(-largest, min(largest, float(Fraction(value, self.scale or 1))))
        except OverflowError:
            wide = largest if value > 0 else -largest
        return _to_float32(wide) if self.narrow else wide

    def nearest(self, value: Exact) -> Exact:
        return math.ceil(value - Fraction(1, 2)) if self.scale else self.value(self.stored(value))

    def at_least(self, edge: Exact, strict: bool) -> Exact | None:
        """The least value that reaches `edge`, or passes it if `strict`. None on overflow."""
        if self.scale:
            return math.floor(edge) + 1 if strict else math.ceil(edge)
        stored = self.stored(edge)
        while math.isfinite(stored):
            value = self.value(stored)
            if value > edge or (value == edge and not strict):
                return value
            stored = self._next(stored)
        return None

    def _next(self, stored: float) -> float:
        if not self.narrow:
            return math.nextafter(stored, math.inf)
        (bits,) = struct.unpack("<i", struct.pack("<f", stored + 0.0))
        return float(struct.unpack("<f", struct.pack("<i", bits + (1 if bits >= 0 else -1)))[0])

    def _spelling(self, stored: float) -> str:
        if not self.narrow:
            return repr(stored)
        spellings = (f"{stored:.{digits}g}" for digits in range(1, 10))
        return next(text for text in spellings if _to_float32(float(text)) == stored)


def _to_float32(wide: float) -> float:
    return float(struct.unpack("f", struct.pack("f", wide))[0])

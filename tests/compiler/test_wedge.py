from random import Random

from hypothesis import given
from hypothesis import strategies as st

from cdgmc.runtime.exact.wedge import Ramp, first_in_wedge


@given(st.integers())
def test_the_first_point_in_a_wedge_is_the_one_that_trying_each_finds(seed):
    random = Random(seed)
    for _ in range(100):
        one, other = (
            Ramp(random.randint(-30, 30), random.randint(-9, 9), random.randint(1, 9)) for _ in "ab"
        )
        points = (
            x
            for x in range(1, 1000)
            if sum((ramp.start + ramp.slope * x) // ramp.divisor for ramp in (one, other)) >= 0
        )
        assert first_in_wedge(one, other) == next(points, None)

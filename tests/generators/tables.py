from fractions import Fraction

import numpy as np
import pandas as pd

RULES = 't == a + b + c\na <= b\nend >= start\nif status == "closed" then balance == 0'


def accounts(rows):
    random = np.random.default_rng(0)
    a, more, c, balance = random.integers(1, 4000, (4, rows))
    closed = np.arange(rows) % 3 == 0
    start = pd.Series(random.integers(18_000, 19_000, rows).astype("M8[D]"))
    end = (start + pd.to_timedelta(random.integers(0, 99, rows), "D")).where(
        np.arange(rows) % 4 > 0
    )
    cents = {"a": a, "b": a + more, "c": c, "t": 2 * a + more + c, "balance": balance * ~closed}
    status = np.where(closed, "closed", "open")
    return (pd.DataFrame(cents) / 100).assign(start=start, end=end, status=status)


def exact(column):
    return column.map(lambda value: Fraction(str(value)))

import numpy as np
import pandas as pd

RULES = "high >= low\nfee >= 0"


def patients(rows, seed):
    random = np.random.default_rng(seed)
    low = random.normal(12, 2, rows).round(2)
    high = (low + random.exponential(0.7, rows)).round(2)
    ward = np.where(low + random.normal(0, 0.5, rows) > 12, "east", "west")
    return pd.DataFrame(
        {
            "low": low,
            "high": high,
            "ward": ward,
            "fee": np.where(ward == "east", np.nan, random.integers(0, 900, rows)),
            "came": pd.to_datetime(random.integers(18_000, 19_000, rows), unit="D"),
            "died": (high + random.normal(0, 1, rows) > 14).astype(int),
        }
    )


def shuffled(frame):
    random = np.random.default_rng(0)
    return frame.apply(lambda column: column.take(random.permutation(len(frame))).to_numpy())

"""Round numbers that stand in for people's values wherever a model stores a place in a column.

Each is a multiple of a power of two that is about as wide as several people's values lie apart. So
it says where those people are together, and no one value can be worked back from it.
"""

import numpy as np


def safe_range(ordered: np.ndarray, min_count: int, on_grid: bool) -> tuple[float, float]:
    """The range of sorted values, drawn in until `min_count` of them reach each end.

    With few values, a third of them is enough. On a grid they count steps.
    """
    top = _safe_top(ordered, min_count, on_grid)
    return 0.0 - _safe_top(-ordered[::-1], min_count, on_grid), top


def _safe_top(ordered: np.ndarray, min_count: int, on_grid: bool) -> float:
    depth = min(min_count, max(2, len(ordered) // 3), len(ordered))
    outer, inner = ordered[-depth], ordered[max(len(ordered) // 2, len(ordered) - 2 * depth)]
    if outer <= inner or (ordered == outer).sum() >= min_count:
        return float(outer)
    return float(round_down(outer, (outer - inner) / 2, on_grid))


def round_down(values: np.ndarray, widths: np.ndarray, on_grid: bool) -> np.ndarray:
    """Round numbers that lie less than `widths` below the values."""
    units = np.maximum(np.ldexp(0.5, np.frexp(widths)[1]), 1.0 if on_grid else 5e-324)
    return np.asarray(np.floor(values / units) * units + 0.0)

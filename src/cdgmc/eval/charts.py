"""The evaluation's pictures. They show no real value or label that only a few rows have."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cdgmc.eval.compliance import Shape
from cdgmc.eval.page import FORBIDDEN, REAL, SYNTHETIC, drawing, shortened, svg
from cdgmc.eval.tables import Tables, at_most
from cdgmc.tables.fields import FEWEST_ROWS, Field

_MOST_COLUMNS, _MOST_RULES, _MOST_BARS, _MOST_POINTS = 48, 8, 8, 2000

Picture = tuple[str, bytes]  # a caption and an SVG file


@drawing()
def distributions(tables: Tables, distances: Mapping[str, Any]) -> list[Picture]:
    """The least faithful columns first."""
    names, pictures = tables.names, []
    for name in sorted(names, key=lambda name: -distances[name]["jensen_shannon"])[:_MOST_COLUMNS]:
        column, figure = names.index(name), Figure((3.3, 1.9))
        field = tables.fields[column]
        axes = figure.add_axes(
            (0.42, 0.14, 0.53, 0.83) if field.is_category else (0.15, 0.14, 0.75, 0.8)
        )
        draw = _bars if field.is_category else _histogram
        draw(axes, field, tables.real[:, column], tables.synthetic[:, column])
        pictures.append((name, svg(figure)))
    return pictures


@drawing()
def heat_maps(names: Sequence[str], real: np.ndarray, synthetic: np.ndarray) -> bytes:
    figure = Figure((11, 4.2), layout="constrained")
    panels = {"real": real, "synthetic": synthetic, "synthetic - real": synthetic - real}
    labels = [shortened(name, 18) for name in names] if len(names) <= 30 else []
    for axes, (title, values) in zip(
        figure.subplots(1, 3, sharey=True), panels.items(), strict=True
    ):
        image = axes.imshow(
            values, "RdBu_r", vmin=-1, vmax=1, interpolation="nearest", aspect="auto"
        )
        axes.set_title(title)
        axes.set_xticks(range(len(labels)), labels, rotation=90, fontsize=7)
        axes.set_yticks(range(len(labels)), labels, fontsize=7)
    figure.colorbar(image, shrink=0.7)
    return svg(figure)


@drawing()
def rule_scatters(tables: Tables, rules: Sequence[Shape], real_rows: bool) -> list[Picture]:
    pairs = [shape for shape in rules if len(shape.columns) == 2]
    pairs.sort(key=lambda shape: shape.holds(tables.synthetic[:10_000]).mean())
    return [(shape.text, _scatter(tables, shape, real_rows)) for shape in pairs[:_MOST_RULES]]


def _scatter(tables: Tables, shape: Shape, real_rows: bool) -> bytes:
    figure, columns = Figure((5.4, 2.7), layout="constrained"), shape.columns
    edges = [_edges(tables.real[:, column], tables.fields[column], 30) for column in columns]
    x, y = (
        np.linspace(bounds[0] - np.ptp(bounds) / 10, bounds[-1] + np.ptp(bounds) / 10, 200)
        for bounds in edges
    )
    grid = np.zeros((len(x) * len(y), max(columns) + 1))
    grid[:, columns] = np.stack(np.meshgrid(x, y), 2).reshape(-1, 2)
    forbidden = np.where(shape.holds(grid), np.nan, 1).reshape(len(y), len(x))
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, title, rows, colour in (
        (left, "real", tables.real, REAL),
        (right, "synthetic", tables.synthetic, SYNTHETIC),
    ):
        extent = x[0], x[-1], y[0], y[-1]
        shade = ListedColormap([FORBIDDEN])
        axes.imshow(forbidden, shade, extent=extent, origin="lower", aspect="auto")
        if axes is right or real_rows:
            points = at_most(_MOST_POINTS, rows[:, columns], 0).T
            axes.scatter(*points, s=4, c=colour, alpha=0.5, linewidths=0, rasterized=True)
        elif (counts := _safe(np.histogramdd(rows[:, columns], edges)[0])).any():
            scale = LogNorm(FEWEST_ROWS / 4, counts.max())
            axes.pcolormesh(*edges, counts.T, cmap="Greys", norm=scale, rasterized=True)
        axes.set(title=title, xlim=extent[:2], ylim=extent[2:])
        axes.set_xlabel(shortened(tables.names[columns[0]], 30))
        _ticks(axes.xaxis, tables.fields[columns[0]])
    left.set_ylabel(shortened(tables.names[columns[1]], 30))
    _ticks(left.yaxis, tables.fields[columns[1]])
    return svg(figure)


def _histogram(axes: Axes, field: Field, real: np.ndarray, fake: np.ndarray) -> None:
    edges = _edges(real, field, 24)
    counts = [np.histogram(values.clip(edges[0], edges[-1]), edges)[0] for values in (real, fake)]
    axes.stairs(_safe(counts[0]) / len(real), edges, fill=True, color=REAL, alpha=0.4)
    axes.stairs(counts[1] / len(fake), edges, color=SYNTHETIC, linewidth=1.5)
    axes.yaxis.set_major_locator(MaxNLocator(3))
    axes.yaxis.set_major_formatter(PercentFormatter(xmax=1, decimals=0))
    _ticks(axes.xaxis, field)


def _bars(axes: Axes, field: Field, real: np.ndarray, fake: np.ndarray) -> None:
    labels = field.column.type.labels
    known, new = (
        np.bincount(codes[codes >= 0].astype(int), minlength=len(labels) + 1)
        for codes in (real, fake)
    )
    commonest = np.argsort(-known, kind="stable")[:_MOST_BARS]
    shown = [code for code in commonest if known[code] >= FEWEST_ROWS]
    names = [*(shortened(labels[code]) for code in shown), "(others)"]
    known, new = (
        np.r_[counts[shown], counts.sum() - counts[shown].sum()] for counts in (known, new)
    )
    has_others = known[-1] or new[-1]
    places = np.arange(len(names) if has_others else len(shown))
    axes.barh(places - 0.2, _safe(known[places]) / len(real), 0.4, color=REAL, alpha=0.5)
    axes.barh(places + 0.2, new[places] / len(fake), 0.4, color=SYNTHETIC)
    axes.set_yticks(places, names[: len(places)], fontsize=8)
    axes.invert_yaxis()
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.xaxis.set_major_formatter(PercentFormatter(xmax=1, decimals=0))


def _safe(counts: np.ndarray) -> np.ndarray:
    return np.where(counts >= FEWEST_ROWS, counts, 0)


def _edges(real: np.ndarray, field: Field, bins: int) -> np.ndarray:
    """Round numbers that span all but the most extreme real values."""
    known = np.sort(real[~np.isnan(real)])
    if len(known) < 2 * FEWEST_ROWS:
        return np.array([0.0, 1.0])
    skipped = max(FEWEST_ROWS - 1, len(known) // 200)
    low, high, step = known[skipped], known[-1 - skipped], float(field.column.type.step or 0)
    if high - low <= bins * step or low == high:
        step = step or abs(low) / 10 or 1.0
        return np.asarray(low + step * np.arange(-0.5, round((high - low) / step) + 1))
    return np.asarray(
        MaxNLocator(bins, steps=[1, 2, 5, 10], integer=step >= 1).tick_values(low, high)
    )


def _ticks(axis: Axis, field: Field) -> None:
    is_time, is_whole = field.column.type.kind == "time", field.column.type.step == 1
    axis.set_major_locator(MaxNLocator(2 if is_time else 4, integer=is_whole))
    if field.column.type.kind == "duration":
        axis.set_major_formatter(lambda seconds, _: str(timedelta(seconds=round(seconds))))
    if is_time:
        axis.set_major_formatter(lambda seconds, _: str(np.datetime64(round(seconds), "s"))[:10])

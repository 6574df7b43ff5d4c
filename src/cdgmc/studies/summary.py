"""A study's results as a CSV file, Markdown tables and plots."""

import json
import re
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from cdgmc.eval.page import drawing, shortened, svg
from cdgmc.files import replacing
from cdgmc.grammar.source import printable

_NAMING = ["table", "model", "mode", "order", "settings", "seed", "error"]
_PLOTTED = ("cvr", "utility_auc", "utility_explained_variance", "detection_auc", "pmse")


def write_summary(results: pd.DataFrame, folder: Path) -> None:
    texts = {name: results[name].map(_never_a_formula, "ignore") for name in ("table", "error")}
    files = {"results.csv": results.assign(**texts).to_csv(index=False).encode()}
    labelled = results.assign(variant=_variants(results))
    done = labelled[labelled["error"].isna()].dropna(axis=1, how="all")
    lines = ["# Study", "", "Each cell is the mean ± standard deviation over seeds."]
    for measure in done.columns.difference([*_NAMING, "variant"], sort=False):
        grouped = done.groupby(["variant", "table"], sort=False)[measure]
        means, spreads = (figure.unstack(sort=False) for figure in (grouped.mean(), grouped.std()))
        lines += ["", f"## {measure}", "", *_table(means, spreads)]
        if measure in _PLOTTED:
            files[f"{measure}.svg"] = _plot(measure, means, spreads)
            lines += ["", f"![{measure}]({measure}.svg)"]
    if len(failed := labelled[labelled["error"].notna()]):
        lines += ["", "## Failed", ""]
        for row in failed.itertuples():
            lines.append(
                "- " + _escaped(f"{row.table}, {row.variant}, seed {row.seed}: {row.error}")
            )
    files["results.md"] = "\n".join([*lines, ""]).encode()
    for name, content in files.items():
        with replacing(folder / name) as partial:
            partial.write_bytes(content)


def _variants(results: pd.DataFrame) -> "pd.Series[str]":
    """Names that give a row's order and settings only where they tell it from another."""
    settings = pd.DataFrame([json.loads(text) for text in results["settings"]], results.index)
    settings = settings.astype(str).assign(order=results["order"])
    varies = settings.groupby([results["table"], results["model"]]).transform("nunique") > 1
    names = results["model"] + " " + results["mode"]
    for name in settings:
        names += (f", {name}=" + settings[name]).where(varies[name], "")
    return names


def _table(means: pd.DataFrame, spreads: pd.DataFrame) -> list[str]:
    def cell(mean: float, spread: float) -> str:
        if pd.isna(mean):
            return ""
        return f"{mean:.3f}" if pd.isna(spread) else f"{mean:.3f} ± {spread:.3f}"

    rows = [["", *map(_escaped, means.columns)], ["---"] * (1 + len(means.columns))]
    rows += [
        [_escaped(name), *map(cell, means.loc[name], spreads.loc[name])] for name in means.index
    ]
    return [f"| {' | '.join(row)} |" for row in rows]


@drawing()
def _plot(measure: str, means: pd.DataFrame, spreads: pd.DataFrame) -> bytes:
    figure = Figure((2.5 + 2.5 * len(means.columns), 1 + 0.25 * len(means)), layout="constrained")
    panels = figure.subplots(1, len(means.columns), sharey=True, squeeze=False)[0]
    for axes, table in zip(panels, means.columns, strict=True):
        axes.errorbar(means[table], range(len(means)), xerr=spreads[table].fillna(0), fmt="o")
        axes.set(title=shortened(table), xlabel=measure)
        axes.grid(alpha=0.3)
    panels[0].set_yticks(range(len(means)), [shortened(name, 50) for name in means.index])
    panels[0].invert_yaxis()
    return svg(figure)


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&!#~$])", r"\\\1", printable(text))


def _never_a_formula(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

"""An audit's curves, verdict and page."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from cdgmc.eval.membership import LOW_FALSE_POSITIVE_RATE, SET_SIZE, attack
from cdgmc.eval.page import drawing, svg, write_page
from cdgmc.eval.verdict import Finding, verdict_of
from cdgmc.studies.runner import Result

SETS = ("outliers", "random")
_COLLAPSED_UTILITY = 0.25  # of what real rows gain over guessing
_COLLAPSED_DISTANCE = 0.4
_GOOD_ENOUGH = 0.03  # of a measure's span, beside its best value


def summarise(
    baseline: Result, fits: Sequence[Result], membership: Sequence[Mapping[str, bool]], every: int
) -> Result:
    longest = max(fit["snapshots"][-1]["epoch"] for fit in fits)
    real, epochs = baseline["figures"], []
    chance = 0.5 if baseline["score"] == "auc" else 0.0
    for epoch in [*range(every, longest, every), longest]:
        # A fit that has stopped stays as it ended.
        shots = [[shot for shot in fit["snapshots"] if shot["epoch"] <= epoch][-1] for fit in fits]
        point: Result = {"epoch": epoch}
        for name in real:
            values = [shot["figures"].get(name, chance) for shot in shots if shot["figures"]]
            point[name] = {"mean": float(np.mean(values)), "range": [min(values), max(values)]}
        found = np.split(np.array([shot["traces"] for shot in shots]), len(SETS), 1)
        included = np.array([[members[name] for members in membership] for name in SETS])
        for number, name in enumerate(SETS):
            point[name] = attack(found[number], included[number], others=included[1 - number])
        gain = real.get("xgboost", chance) - chance
        if gain > 0.05:
            point["quality"] = (point["xgboost"]["mean"] - chance) / gain
        else:
            point["quality"] = 1 - 4 * point["pmse"]["mean"]
        is_useless = gain > 0.05 and point["quality"] < _COLLAPSED_UTILITY
        point["collapsed"] = is_useless or point["jensen_shannon"]["mean"] > _COLLAPSED_DISTANCE
        epochs.append(point)
    sound = [point for point in epochs if not point["collapsed"]]
    best = max((point["quality"] for point in sound), default=0)
    stop = next((point for point in sound if point["quality"] >= best - _GOOD_ENOUGH), None)
    spent = [fit["privacy"] for fit in fits if fit["privacy"]]
    return {
        "verdict": verdict_of(list(_findings(epochs, stop, bool(spent)))),
        "collapsed": epochs[-1]["collapsed"],
        "recommended_epoch": stop and stop["epoch"],
        "privacy": max(spent, key=lambda privacy: privacy["epsilon"], default=None),
        "shadows": len(fits),
        "score": baseline["score"],
        "baseline": real,
        "epochs": epochs,
    }


def _findings(epochs: Sequence[Result], stop: Result | None, is_private: bool) -> Iterator[Finding]:
    last = epochs[-1]
    if last["collapsed"]:
        when = "by the last epoch" if stop else "or never got going"
        yield Finding("training", "bad", f"Training collapsed {when}: the rows are of little use.")
    if stop:
        text = f"Stop at epoch {stop['epoch']}: later ones add little quality, and may leak more."
        yield Finding("training", "good", text)
    for name, words in zip(SETS, ("outlying", "random"), strict=True):
        low, high = last[name]["auc_interval"]
        figure = (
            f"AUC {last[name]['auc']:.2f} at the last epoch, 95% interval {low:.2f} to {high:.2f}"
        )
        question = f"whether a set of {SET_SIZE} {words} records was in training ({figure})"
        if low > 0.5:
            text = f"An attacker who knows all other rows can tell {question}."
            if is_private:
                text += f" Epsilon is for one record, and the set has {SET_SIZE} times that."
            yield Finding("membership", "bad" if last[name]["auc"] > 0.9 else "caution", text)
        elif last[name]["auc"] > 0.85:
            text = f"An attacker may be able to tell {question}; more shadows would settle it."
            yield Finding("membership", "caution", text)
        else:
            text = f"This attack could not tell {question}. That is not proof of privacy."
            yield Finding("membership", "good", text)


def write_report(path: Path, found: Result) -> None:
    write_page(
        path, "audit.html", **found, curves=_curves(found), false_rate=LOW_FALSE_POSITIVE_RATE
    )


@drawing()
def _curves(found: Result) -> bytes:
    points, real = found["epochs"], found["baseline"]

    def curve(name: str, middle: str, band: str) -> list[tuple[float, ...]]:
        return [(point[name][middle], *point[name][band]) for point in points]

    measures: dict[str, Any] = {
        f"utility ({found['score']})": [
            name for name in ("xgboost", "embedding_mlp") if name in real
        ],
        "pMSE": ["pmse"],
        "share of rows at risk": ["at_risk_share"],
    }
    # By title and then by name: each epoch's middle, low and high, and the level to compare with.
    panels = {
        title: {name: (curve(name, "mean", "range"), real[name]) for name in names}
        for title, names in measures.items()
        if names
    }
    for title, key, guess in (
        ("attack: AUC", "auc", 0.5),
        ("attack: true-positive rate", "tpr", LOW_FALSE_POSITIVE_RATE),
    ):
        panels[title] = {name: (curve(name, key, f"{key}_interval"), guess) for name in SETS}
    figure, epochs = Figure((10.5, 5.6), layout="constrained"), [p["epoch"] for p in points]
    for number, (title, curves) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(2, 3, number, title=title, xlabel="epoch")
        for colour, (name, (values, level)) in zip(("C0", "C1"), curves.items(), strict=False):
            middle, low, high = np.transpose(values)
            axes.plot(epochs, middle, ".-", color=colour, label=name.replace("_", " "))
            axes.fill_between(epochs, low, high, color=colour, alpha=0.2, linewidth=0)
            axes.axhline(level, color=colour, linestyle="--", linewidth=1)
        if found["recommended_epoch"]:
            axes.axvline(found["recommended_epoch"], color="grey", linestyle=":")
        if len(curves) > 1:
            axes.legend(frameon=False)
    return svg(figure)

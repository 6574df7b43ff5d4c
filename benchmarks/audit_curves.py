"""Plot the audits that audits.sh wrote: audit_curves.py FOLDER PICTURE.png."""

import json
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

NAMES = ["ctgan", *(f"dpctgan-{noise}" for noise in (0.5, 1, 3, 5))]
NAMES += ["autoregressive", "autoregressive-private"]
TITLES = {
    "xgboost": "utility: XGBoost",
    "embedding_mlp": "utility: embedding MLP",
    "pmse": "pMSE",
    "at_risk_share": "share of rows at risk",
    "outliers": "attack AUC: outliers",
    "random": "attack AUC: random set",
}

figure = Figure((11, 6), layout="constrained")
for axes, (key, title) in zip(figure.subplots(2, 3).flat, TITLES.items(), strict=True):
    for name in NAMES:
        audit = json.loads(Path(sys.argv[1], name, "audit.json").read_text())
        epochs, points = zip(*((each["epoch"], each[key]) for each in audit["epochs"]), strict=True)
        axes.plot(epochs, [each.get("mean", each.get("auc")) for each in points], ".-", label=name)
        if "range" in points[0]:
            axes.fill_between(epochs, *np.transpose([each["range"] for each in points]), alpha=0.2)
    axes.axhline(audit["baseline"].get(key, 0.5), color="grey", linestyle="--")
    axes.set(title=title, xlabel="epoch")
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
figure.savefig(sys.argv[2], dpi=80)

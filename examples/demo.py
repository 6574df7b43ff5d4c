"""Compile rules, then correct real rows that noise has made impossible."""

import runpy
import tempfile
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_breast_cancer

import cdgmc

rules = cdgmc.compile_file(Path(__file__).with_name("breast_cancer.cdg"))
real = load_breast_cancer(as_frame=True).data
noisy = real + np.random.default_rng(0).normal(0, 0.5, real.shape) * real.std().to_numpy()
print(f"Real rows that break a rule: {rules.check(real).violating_rows}")
print(f"\nWith noise, as from a poor generator: {rules.check(noisy)}")

with tempfile.TemporaryDirectory() as folder:
    module = Path(folder, "layer.py")  # what `cdgmc compile` writes
    module.write_text(rules.to_python(), encoding="utf-8")
    layer = runpy.run_path(str(module))["ConstraintLayer"](columns=list(real.columns))
x = torch.tensor(noisy.to_numpy())
y = layer(x)
print(f"\nThe generated layer moved {(x != y).any(1).sum()} rows.")
print(f"Applied again it moves {(layer(y) != y).any(1).sum()}.")

repaired = rules.repair_with_report(noisy)
print(f"\nAs a table: {repaired.report}")
print(f"\nRows that still break a rule: {rules.check(repaired.frame).violating_rows}")

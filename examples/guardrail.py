"""Correct the output of another generator, here scikit-learn's Gaussian mixture."""

from pathlib import Path

import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.mixture import GaussianMixture

import cdgmc

real = load_breast_cancer(as_frame=True).data
rules = cdgmc.compile_file(Path(__file__).with_name("breast_cancer.cdg"))

rows, _ = GaussianMixture(3, random_state=0).fit(real).sample(1000)
theirs = pd.DataFrame(rows, columns=real.columns)
corrected = rules.repair(theirs)

print(f"Rows that break a rule: {rules.check(theirs).violating_rows}")
print(f"After the repair: {rules.check(corrected).violating_rows}")

"""Write train.csv and holdout.csv from the breast cancer table that comes with scikit-learn."""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

cancer = load_breast_cancer(as_frame=True)
table = cancer.data.assign(diagnosis=cancer.target_names[cancer.target])
train, holdout = train_test_split(table, test_size=0.2, random_state=0)
train.to_csv("train.csv", index=False)
holdout.to_csv("holdout.csv", index=False)
